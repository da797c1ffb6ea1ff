import csv
import os
import shutil
from pathlib import Path

import polars as pl
import pytest

import rowmill as library
from rowmill.matching import index_file, matcher
from tests.matching.support import ROBERT, matched, strangers, without
from tests.support.running import files, read_json, read_jsonl, rowmill, write

EXAMPLES = Path(__file__).parents[2] / "examples/match"
STATUSES = ["matched", "none", "matched", "ambiguous"]


@pytest.fixture(autouse=True)
def examples():
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)


def match(*flags, contacts="contacts.csv", reference="people.csv"):
    return rowmill("match", contacts, "out.csv", "--reference", reference, *flags)


def rows(name="out.csv"):
    with open(name, newline="") as file:
        return list(csv.DictReader(file))


def test_every_row_comes_out_in_order_with_attributes_only_where_matched():
    result = match()
    assert result.returncode == 0
    assert "Name (full_name), E-mail (email), Mobile (phone), Address (address)" in result.stderr
    found, given = rows(), rows("contacts.csv")
    assert [{key: row[key] for key in given[0]} for row in found] == given
    assert list(found[0])[5:10] == [
        "match_status",
        "match_id",
        "match_confidence",
        "match_reason",
        "ref_first_name",
    ]
    assert [row["match_status"] for row in found] == STATUSES
    assert [(row["match_id"], row["ref_zip"]) for row in found] == [
        ("p1", "97024"),
        ("", ""),
        ("p3", "02186"),
        ("p4", ""),
    ]
    assert found[1]["match_confidence"] == ""


def test_households_follow_their_contact_and_count_as_added():
    assert match("--include-households", "--report", "report.json", "--quiet").stderr == ""
    assert [(row["id"], row["match_status"], row["match_id"], row["ref_segment"]) for row in rows()[:3]] == [
        ("c1", "matched", "p1", "gold"),
        ("c1", "household", "p2", "silver"),
        ("c2", "none", "", ""),
    ]
    assert [read_json("report.json")[key] for key in ("read", "added", "delivered")] == [4, 1, 5]


def test_colleagues_are_no_household():
    people = [
        {"id": name, "name": f"{name} Quist", "Work Address": "1 Tower Road"} for name in ("Ann", "Zoltan")
    ]
    assert [each.status for each in matched(without(people[0]), people, include_households=True)] == [
        "matched"
    ]


@pytest.mark.parametrize("ending", ["jsonl", "json", "parquet", "xlsx"])
def test_any_format_gives_the_same_answers(ending):
    for name in ("contacts", "people"):
        library.load(f"{name}.csv", f"{name}.{ending}")
    match()
    expected = Path("out.csv").read_bytes()
    assert match("--overwrite", contacts=f"contacts.{ending}", reference=f"people.{ending}").returncode == 0
    assert rows() == list(csv.DictReader(expected.decode().splitlines()))


def test_a_file_of_empty_contacts_among_others_comes_out_whole():
    inputs = [write("a.jsonl", "{}\n{}\n"), write("b.jsonl", '{"name": "Wei Okafor"}\n')]
    assert [each.status for each in matched(inputs, "people.csv")] == ["none", "none", "matched"]


def test_a_bad_contact_is_a_reject_and_no_contacts_is_no_failure():
    write("bad.csv", "name,email\nWei Okafor,wei@example.net\na,b,c\n")
    assert (match(contacts="bad.csv").returncode, len(rows())) == (3, 1)
    assert match("--overwrite", contacts=write("none.csv", "name,email\n")).returncode == 0
    assert Path("out.csv").read_text().startswith("name,email,match_status")


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        ("name,email\n\nAnn Ray,\nWei Okafor,wei@example.net\n", [], "4"),
        ("Key;name\nk7;Wei Okafor\n", ["--reference-id", "key"], "k7"),
        ("ID,name\n007,Wéi Okafor\n", ["--reference-option", "encoding=cp1252"], "007"),
    ],
)
def test_the_id_is_a_column_or_else_the_line(text, flags, expected):
    assert match(*flags, reference=write("other.csv", text.encode("cp1252"))).returncode == 0
    assert rows()[2]["match_id"] == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,name\na,A B\na,C D\n", 'line 3: id "a" is also at line 2'),
        ("id,name\na,A B\n,C D\n", "line 3: id is empty"),
        ("id,name\na,A B\nc,E F\nb,C,D\n", "the reference: other.csv, line 4: has 3 fields"),
        ("id,name\n", "has no records"),
    ],
)
def test_a_reference_with_a_fault_is_refused(text, message):
    result = match(reference=write("other.csv", text))
    assert (result.returncode, message in result.stderr, "out.csv" in files()) == (1, True, False)


def test_the_output_cannot_replace_the_reference():
    assert (
        rowmill("match", "contacts.csv", "people.csv", "--reference", "people.csv", "--overwrite").returncode
        == 2
    )


def test_explain_shows_candidates_and_weights():
    def explained(name):
        return rowmill("match", "contacts.csv", "--reference", "people.csv", "--explain", name)

    before = files()
    text = explained("c1").stdout.decode()
    assert text.startswith("contact c1, line 2: matched")
    weights = {
        words: float(bits)
        for bits, words in (
            line.split(maxsplit=1) for line in text.splitlines() if line[:14].strip()[:1] in ("+", "-")
        )
    }
    assert weights["same email"] > weights["Bob is a nickname of Robert"] > 0 > weights["address differs"]
    assert all(
        words in explained("c2").stdout.decode()
        for words in ("p1:", "p2:", "an unlisted housemate", "a stranger")
    )
    assert (explained("c9").returncode, files()) == (1, before)


def test_the_page_has_a_chart_of_confidence():
    match("--report", "report.html")
    chart = (
        Path("report.html")
        .read_text()
        .partition("Confidence of the best candidate")[2]
        .partition("</table>")[0]
    )
    assert (chart.count("<tr>"), chart.count('class="bar"') >= 2) == (11, True)


def test_a_pipeline_file_has_a_match_step():
    write(
        "pipeline.yaml",
        "source: contacts.csv\nsteps:\n  - match: {reference: people.csv, fields: {phone: Mobile}}\n"
        "  - filter: match_status = 'matched'\nsink: out.jsonl\n",
    )
    assert b"match_reason" in rowmill("run", "pipeline.yaml", "--dry-run").stdout
    assert rowmill("run", "pipeline.yaml").returncode == 0
    assert [row["match_id"] for row in read_jsonl("out.jsonl")] == ["p1", "p3"]


def test_the_answers_do_not_depend_on_how_the_input_is_cut(monkeypatch):
    people = strangers(300)
    contacts = [
        without(each) | ({"last_name": "Other"} if n % 7 == 0 else {}) for n, each in enumerate(people)
    ]
    monkeypatch.setattr("rowmill.matching.step.SAMPLE_SIZE", 120)
    whole = [each.row for each in matched(contacts, people)]
    parts = [write(f"part{n}.csv", pl.DataFrame(contacts[n : n + 50]).write_csv()) for n in range(0, 300, 50)]
    monkeypatch.setattr(matcher, "AT_ONCE", 17)
    assert [each.row for each in matched(parts, people)] == whole


def test_an_index_stands_for_its_reference():
    match("--include-households")
    expected = Path("out.csv").read_bytes()
    assert rowmill("match", "--reference", "people.csv", "--save-index", "people.index").returncode == 0
    os.remove("people.csv")
    assert match("--include-households", "--overwrite", reference="people.index").returncode == 0
    assert Path("out.csv").read_bytes() == expected
    assert os.stat("people.index").st_mode & 0o777 == 0o600


@pytest.mark.parametrize("change", ["nothing", "rules", "fields"])
def test_an_index_keeps_its_records_whole_and_is_prepared_again_under_other_rules(change, monkeypatch):
    person = ROBERT | {"score": 2.5, "tags": ["a"], "note": "", "gone": None, "c7": "rl@example.com"}
    library.index_reference([person, *strangers(5)], "people.index")
    monkeypatch.setattr(index_file, "DERIVATION", index_file.DERIVATION + (change == "rules"))
    contact = without(ROBERT) | {"email": "rl@example.com"}
    [found] = matched(contact, "people.index", fields={"email": "c7"} if change == "fields" else {})
    assert {key: found.row[f"ref_{key}"] for key in without(person)} == without(person)
    assert found.reason.startswith("same email" if change == "fields" else "same first name")


def test_an_index_is_refused_once_the_content_of_its_reference_has_changed():
    library.index_reference("people.csv", "people.index")
    people = Path("people.csv").read_bytes()
    os.utime("people.csv", (0, 0))
    assert library.match("contacts.csv", "same.csv", reference="people.index").delivered == 4
    write("people.csv", people.replace(b"1", b"2"))
    with pytest.raises(library.RowmillError, match=r"people\.csv has changed.*--save-index"):
        library.match("contacts.csv", "stale.csv", reference="people.index")


def test_an_index_of_version_1_still_opens():
    assert match(reference=Path(__file__).parents[1] / "stored/0.1.0/people.index").returncode == 0
    assert [row["match_status"] for row in rows()] == STATUSES


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-200], "cut short"),
        (lambda data: data.replace(b'"version":1', b'"version":2'), "newer rowmill"),
    ],
)
def test_an_index_that_cannot_be_read_says_why(damage, message):
    library.index_reference("people.csv", "people.index")
    result = match(reference=write("other.index", damage(Path("people.index").read_bytes())))
    assert (result.returncode, message in result.stderr) == (1, True)
