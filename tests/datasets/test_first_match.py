import errno
import json
from pathlib import Path

import pytest

import rowmill
from rowmill.datasets import first_match
from rowmill.datasets.failures import fail, will_pass
from rowmill.datasets.frame_file import FrameSink
from rowmill.model.errors import RowmillError
from tests.support.lists import BOB, HEADER, PEOPLE, WEI, as_csv, on_both_databases, rows_of
from tests.support.running import write


@on_both_databases
def test_a_download_is_what_rowmill_match_gives_with_the_contacts_numbered(lists):
    lists.people()
    contacts = f"{HEADER},zip\n{BOB},00501\nNo,Body,,\n{WEI},02186\n"
    file = lists.matched(contacts, households=True)
    rowmill.match(write("in.csv", contacts), "out.csv", reference="people.csv", include_households=True)
    rows = lists.download(file)
    assert [row.pop("contact_row") for row in rows] == ["1", "1", "2", "3"]
    assert rows == rows_of("out.csv")
    assert file.summary["contacts"] == 3 and file.summary["charts"]["Match status"]["matched"] == 2
    assert lists.names(file) == ["answers.frames", "contacts.frames", "matched.csv"]


@pytest.mark.parametrize("first", ["first_name", "\ufefffirst_name", '"\ufeff""first_name"""'])
def test_parts_are_joined_before_they_are_decoded(lists, first):
    lists.people()
    content = f"{first},last_name,email\r\nZoë,Å,z@example.org\r\n".encode()
    cuts = [2, content.index("ë".encode()) + 1]
    (row,) = lists.download(lists.matched(content[: cuts[0]], content[cuts[0] : cuts[1]], content[cuts[1] :]))
    assert list(row.items())[:2] == [("first_name", "Zoë"), ("last_name", "Å")]


@pytest.mark.parametrize("format", ["xlsx", "parquet", "jsonl", "json", "tsv"])
def test_other_formats_match_as_csv_does(lists, format):
    lists.people()
    rowmill.load(write("in.csv", contacts := f"{HEADER},code\n{BOB},007\n"), f"list.{format}")
    file = lists.matched(Path(f"list.{format}").read_bytes(), format=format)
    assert lists.download(file) == lists.download(lists.matched(contacts))


def test_extra_columns_pass_through_untouched(lists):
    lists.people()
    own = {"*": "007", "^a$": " padded ", "first_name": "Wei", "note": 'a,b,c,d,e,f\n"g",h,i,j,k,l'}
    own |= {"last_name": "Okafor", "email": "wei@example.net"}
    (row,) = lists.download(file := lists.matched(as_csv([own]), multiline=True))
    assert list(row.items())[:6] == list(own.items())
    lists.people("id,segment\np3,new\n", incremental=True)
    lists.events("person_id,type,date\np3,Sale,2026-01-02\n")
    assert [list(rows[0].items())[:6] for rows in lists.night(file, 1)] == [list(own.items())] * 2


def test_a_result_that_is_uploaded_again_keeps_its_old_answers_aside(lists):
    lists.people()
    (first,) = lists.download(lists.matched(f"{HEADER}\n{BOB}\n"))
    (again,) = lists.download(lists.matched(as_csv([first])))
    assert {name: again[name] for name in first} == first
    assert (again["input_contact_row"], again["input_ref_segment"]) == ("1", "gold")


def test_formulas_stay_text_and_negative_numbers_stay_numbers(lists):
    lists.people(PEOPLE.replace("gold", "=1+1"))
    kept, guarded = ["-5", "-1,200.50", "-1e3", "a=b"], ["=A1", "+A1", "-2+3", "@x", "\t1", " =1", "-"]
    own = dict(zip(HEADER.split(","), BOB.split(","), strict=True))
    rows = lists.download(lists.matched(as_csv([own | {"=cell": cell} for cell in kept + guarded])))
    assert [row["'=cell"] for row in rows] == kept + [f"'{cell}" for cell in guarded]
    assert rows[0]["ref_segment"] == "'=1+1"


@pytest.mark.parametrize(
    ("parts", "format", "told"),
    [
        ([], "csv", ["empty"]),
        ([f"{HEADER}\n,b,c\n{BOB}\na,b\n"], "csv", ["line 2: first_name", "line 4: has 2 fields"]),
        ([f"{HEADER}\nJos\xe9,b,c\n".encode("cp1252")], "csv", ["line 2", "UTF-8"]),
        ([f"{HEADER}\n" + ",b,c\n" * 2000], "csv", ["line 21:", "not read"]),
        (["a\0,b\n1,2\n"], "csv", ["the file"]),
        (["not a workbook"], "xlsx", ["the file"]),
        (["not Parquet"], "parquet", ["the file"]),
        ([json.dumps([1, 2])], "json", ["line 1"]),
    ],
    ids=["no parts", "rows", "encoding", "many", "nul", "xlsx", "parquet", "json"],
)
def test_a_bad_upload_is_told_its_faults_and_leaves_no_bytes(lists, parts, format, told):
    file = lists.matched(*parts, format=format)
    assert file.status == "VALIDATION_ERROR" and lists.names(file) == []
    assert [each for each in told if each not in file.error_message] == []


@on_both_databases
def test_a_message_names_no_path_and_fits_the_database(lists):
    file = lists.upload(HEADER)
    fail(lists.store, file.id, f"cannot read {lists.store.folder}/files/{file.id}/work/input: \0")
    assert lists.catalog.file(file.id).error_message == "cannot read the file: \\0"


def test_without_a_population_matching_says_what_to_do(lists):
    file = lists.matched(f"{HEADER}\n{BOB}\n")
    assert file.status == "MATCHING_ERROR" and "rowmill population load" in file.error_message


def test_a_full_disk_leaves_the_file_to_be_tried_again(lists, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    lists.people()
    file = lists.upload(f"{HEADER}\n{BOB}\n")
    with monkeypatch.context() as patch, pytest.raises(RowmillError) as raised:
        patch.setattr(FrameSink, "write", full)
        first_match.advance(lists.store, file.id)
    assert will_pass(raised.value) and lists.names(file) == ["parts"]
    first_match.advance(lists.store, file.id)
    assert lists.download(file)[0]["match_id"] == "p1"


def as_jsonl(*records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


NAMES = {"first_name": "Wei", "last_name": "Okafor"}


@pytest.mark.parametrize("format", ["json", "jsonl"])
def test_a_json_key_of_mixed_types_keeps_its_texts(lists, format):
    lists.people()
    records = [NAMES | {"zip": each} for each in (10001, "02186", True)]
    file = lists.matched(json.dumps(records) if format == "json" else as_jsonl(*records), format=format)
    assert [row["zip"] for row in lists.download(file)] == ["10001", "02186", "true"]


@pytest.mark.parametrize("step", [1, -1], ids=["last", "first"])
def test_one_json_record_anywhere_can_bring_a_needed_key(lists, step):
    lists.people()
    records = [NAMES | {"note": "n" * 50_000}] * 100 + [NAMES | {"email": "wei@example.net"}]
    file = lists.matched(as_jsonl(*records[::step]), format="jsonl")
    assert file.error_message is None and file.summary["contacts"] == len(records)


@pytest.mark.parametrize(
    ("text", "format", "told"),
    [
        ("[]", "json", "empty"),
        (as_jsonl({}), "jsonl", "line 1: first_name: is required"),
        (as_jsonl(NAMES), "jsonl", "a column besides id and the names"),
    ],
)
def test_json_is_held_to_the_rules_of_a_header(lists, text, format, told):
    file = lists.matched(text, format=format)
    assert file.status == "VALIDATION_ERROR" and told in file.error_message
