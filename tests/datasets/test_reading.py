"""An upload, and a load of people or events, get the checks and notes of `rowmill load`."""

import pytest

import rowmill
from tests.support import running
from tests.support.lists import BOB, HEADER, TWO_STRAY_QUOTES, WEI, on_both_databases, two_sheets
from tests.support.running import write


@on_both_databases
@pytest.mark.parametrize("active", [0, 1])
def test_a_sheet_that_was_not_read_is_named_and_can_be_chosen(lists, active):
    lists.people()
    file = lists.matched(two_sheets(active), format="xlsx")
    (row,), (note,) = lists.download(file), file.notes
    assert "East" in note and "West" in note
    other = lists.matched(
        two_sheets(active), format="xlsx", sheet="West" if row["first_name"] == "Bob" else 1
    )
    assert {row["first_name"], lists.download(other)[0]["first_name"]} == {"Bob", "Wei"}


def test_rows_between_two_stray_quotes_are_a_fault(lists):
    file = lists.matched(TWO_STRAY_QUOTES)
    assert file.status == "VALIDATION_ERROR"
    assert "line 2: looks like rows merged by two stray quotes" in file.error_message


def test_a_totals_row_is_a_fault_unless_the_upload_drops_it(lists):
    lists.people()
    content = f"{HEADER}\n{BOB}\nTotal,1,1\n"
    assert "line 3: looks like totals" in lists.matched(content).error_message
    file = lists.matched(content, skip_footer=1)
    assert len(lists.download(file)) == 1 and "Total" in file.notes[0]


def test_the_notes_are_those_of_rowmill_load(lists):
    lists.people()
    content = f"Leads of May\n\n{HEADER},email\n{BOB},\n\n{WEI},\n"
    expected = rowmill.load(write("in.csv", content), "out.jsonl").notes
    assert "Leads of May" in str(expected) and "email_2" in str(expected)
    assert lists.matched(content).notes == [note.replace("in.csv", "the file") for note in expected]


def test_a_refusal_has_the_notes_too(lists):
    file = lists.matched(two_sheets(), format="xlsx", logic="ADDRESS")
    assert "street_address_1" in file.error_message and "West" in file.error_message


@pytest.mark.parametrize(
    ("command", "header", "row"),
    [
        ("load", "id,last_name,email", "p1,Lee,a@example.org"),
        ("events", "person_id,type,date", "p1,Sale,2026-01-02"),
    ],
)
def test_a_load_of_people_or_events_tells_its_title_totals_and_merged_rows(command, header, row):
    merged = 'p2,"x,y\n' + f"{row}\n" * 49 + 'p3,x",y\n'
    write("in.csv", f"Export of May\n\n{header}\n{row}\n{merged}Total,,3\n")
    result = running.rowmill("population", command, "in.csv")
    told = result.stderr
    assert result.returncode == 3
    assert [
        each for each in ("Export of May", "two stray quotes", "looks like totals") if each not in told
    ] == []
