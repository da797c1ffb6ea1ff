"""Globs whose headers have changed: a schema's aliases, and rename."""

import json
from pathlib import Path

import openpyxl
import polars as pl
import pytest

import rowmill
from rowmill.schema.diff import diff_schemas
from rowmill.support.keys import generate_key

SCHEMA = {"fields": [{"name": "id", "type": "integer"}, {"name": "email", "aliases": ["mail", "Address"]}]}
WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "jsonl": pl.DataFrame.write_ndjson,
    "json": pl.DataFrame.write_json,
    "parquet": pl.DataFrame.write_parquet,
    "xlsx": lambda frame, path: rowmill.load(frame, path),
}


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def loaded(inputs, **settings):
    report = rowmill.load(inputs, "out.jsonl", overwrite=True, **settings)
    return list(map(json.loads, Path("out.jsonl").read_text().splitlines())), report


@pytest.mark.parametrize("format", WRITERS)
def test_a_glob_with_old_and_new_names_loads(format):
    for number, name in enumerate(["mail", "ADDRESS", "email"]):
        WRITERS[format](pl.DataFrame({"id": [number], name: [f"m{number}"]}), f"in{number}.{format}")
    records, report = loaded(f"in*.{format}", schema=SCHEMA)
    assert records == [{"id": number, "email": f"m{number}"} for number in range(3)]
    assert not report.notes


@pytest.mark.parametrize("copies", [1, 300])
@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet"])
def test_two_names_with_different_values_reject_the_record(format, copies):
    both = {"id": [1, 2, 3, 4], "mail": ["a", None, "c", "d"], "email": [None, "b", "c", "other"]}
    WRITERS[format](pl.concat([pl.DataFrame(both)] * copies), f"in.{format}")
    records, report = loaded(f"in.{format}", schema=SCHEMA)
    assert records == [{"id": 1, "email": "a"}, {"id": 2, "email": "b"}, {"id": 3, "email": "c"}] * copies
    assert [(each.field, each.detail, each.count) for each in report.reasons] == [
        ("email", "d and other", copies)
    ]


def test_aliases_help_to_find_the_header_and_the_sheets():
    Path("in.csv").write_text("made,by\nid,mail\n1,a\n")
    assert loaded("in.csv", schema=SCHEMA)[0] == [{"id": 1, "email": "a"}]
    book = openpyxl.Workbook()
    for header in (["what", "why"], ["id", "email"], ["id", "Address"]):
        sheet = book.create_sheet()
        sheet.append(header)
        sheet.append([1, header[1]])
    book.save("in.xlsx")
    assert [each["email"] for each in loaded("in.xlsx", schema=SCHEMA, sheet="*")[0]] == ["email", "Address"]


def test_members_of_objects_take_aliases():
    schema = {"fields": [{"name": "who", "type": "object", "fields": SCHEMA["fields"][1:]}]}
    given = [{"who": {"mail": "a"}}, {"who": {"email": "b"}}, {"who": {"mail": "x", "email": "c"}}]
    records, report = loaded(given, schema=schema)
    assert [each["who"]["email"] for each in records] == ["a", "b", "c"]
    assert report.notes == ["left out, outside the schema: who.mail"]


def test_an_alias_cannot_name_two_fields():
    with pytest.raises(rowmill.RowmillError, match="its alias ID is also a name of id"):
        rowmill.validate({"fields": [{"name": "id"}, {"name": "number", "aliases": "ID"}]})


@pytest.mark.parametrize("marked", ["email", "mail"])
def test_encrypt_takes_a_field_by_either_name(marked):
    generate_key("keys.json")
    Path("in1.csv").write_text("id,mail\n1,secret\n")
    Path("in2.csv").write_text("id,email\n2,secret\n")
    steps = [rowmill.encrypt([marked], key_file="keys.json")]
    records, _ = loaded("in*.csv", schema=SCHEMA, steps=steps)
    assert len(records) == 2
    assert "secret" not in str(records)


def test_encrypt_before_the_check_cannot_miss_an_alias():
    generate_key("keys.json")
    steps = [rowmill.encrypt(["email"], key_file="keys.json"), rowmill.validate(SCHEMA)]
    with pytest.raises(rowmill.RowmillError, match="put encrypt after the check"):
        loaded([{"id": 1, "email": "a"}, {"id": 2, "mail": "secret"}], steps=steps)


def test_diff_knows_aliases():
    def changes(old, new):
        return [
            (each.field, each.what, each.breaking)
            for each in diff_schemas({"fields": [old]}, {"fields": [new]})
        ]

    plain, aliased = {"name": "email"}, {"name": "email", "aliases": ["mail"]}
    assert changes(plain, aliased) == [("email", "aliases was none, is mail", False)]
    assert changes(aliased, plain) == [("email", "aliases was mail, is none", True)]
    assert changes({"name": "mail"}, aliased) == [
        ("mail", "renamed to email: inputs still load, and outputs get the new name", True)
    ]


def test_rename_needs_its_name_in_only_some_input():
    Path("in1.csv").write_text("id,email\n1,a\n")
    Path("in2.csv").write_text("id,mail\n2,b\n")
    records, _ = loaded("in*.csv", steps=[rowmill.rename({"mail": "email"})])
    assert records == [{"id": "1", "email": "a"}, {"id": "2", "email": "b"}]
    with pytest.raises(rowmill.RowmillError, match="no record has a field maill: did you mean mail"):
        rowmill.load("in*.csv", "typo.jsonl", steps=[rowmill.rename({"maill": "email"})])
    assert not Path("typo.jsonl").exists()
