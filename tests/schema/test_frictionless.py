"""The verdicts on clean files, beside those of `frictionless validate`."""

import csv

import frictionless
import pytest
from frictionless.formats import CsvControl

import rowmill
from tests.support.running import read_jsonl


def rules(kind, **constraints):
    return {"type": kind, "constraints": constraints}


AGREED = [
    ({"type": "integer"}, ["1", "-1", "+1", "007", "1.5", "x", "1e3", "1,234", "", "9007199254740993"]),
    ({"type": "integer", "bareNumber": False}, ["5%", "$5", "x"]),
    ({"type": "number"}, ["1", "-1.5", "1e3", ".5", "5.", "NaN", "INF", "-INF", "x", "1.2.3", "1,234", "$5"]),
    ({"type": "number", "decimalChar": ",", "groupChar": "."}, ["1,5", "1.234,5", "1.234", "x", "1,2,3"]),
    ({"type": "number", "groupChar": ","}, ["1,234", "1,234.5", "1.5"]),
    ({"type": "boolean"}, ["true", "True", "TRUE", "1", "false", "0", "2", "maybe"]),
    ({"type": "boolean", "trueValues": ["Y"], "falseValues": ["N"]}, ["Y", "N", "true", "1"]),
    (
        {"type": "date"},
        ["2024-01-31", "2024-1-3", "2024-02-29", "2023-02-29", "2024-13-01", "03/04/2024", "23-02-03", "x"],
    ),
    ({"type": "date", "format": "%d/%m/%Y"}, ["31/01/2024", "3/4/2024", "01/31/2024", "31.01.2024"]),
    ({"type": "time"}, ["10:00:00", "23:59:59", "10:00:00.5", "25:00:00", "x"]),
    (
        {"type": "datetime"},
        [
            "2024-01-31T10:00:00",
            "2024-01-31T10:00:00Z",
            "2024-01-31 10:00:00+02:00",
            "2024-02-30T10:00:00",
            "x",
        ],
    ),
    ({"type": "year"}, ["2024", "0001", "24", "20245", "x"]),
    ({"type": "array"}, ["[]", "[1, 2]", "{}", "1", "["]),
    ({"type": "object"}, ["{}", '{"a": 1}', "[]", "x"]),
    (
        {"type": "string", "format": "email"},
        ["a@example.com", "a.b+c@mail.example.org", "a", "a@", "a b@example.com", "a@b"],
    ),
    ({"type": "string", "format": "uri"}, ["https://example.com/a?b=c", "mailto:a@example.com", "example"]),
    ({"type": "string", "format": "uuid"}, ["123e4567-e89b-42d3-a456-426614174000", "123", "x" * 36]),
    ({"type": "string", "format": "binary"}, ["YWJj", "YQ==", "YQ"]),
    ({"type": "integer", "missingValues": ["", "NA"]}, ["NA", "", "na"]),
    ({"type": "any", "constraints": {"required": True}, "owner": "x"}, ["x", "1", ""]),
    ({"type": "yearmonth"}, ["2024-01", "2024-1", "2024-13", "2024", "x"]),
    ({"type": "duration"}, ["P1Y2M3DT4H5M6.5S", "PT1H", "-P1D", "P2W", "P", "1 day", "P1H"]),
    ({"type": "geopoint"}, ["90.5, 45.5", "1,2", "181, 0", "0, 91", "1", "x, y"]),
    ({"type": "geopoint", "format": "array"}, ["[90.5, 45.5]", "[1]", "[1, 2, 3]", "1, 2"]),
    ({"type": "geopoint", "format": "object"}, ['{"lon": 1, "lat": 2}', '{"lon": 1}', "[1, 2]"]),
    (
        {"type": "geojson"},
        [
            '{"type": "Point", "coordinates": [1, 2]}',
            '{"type": "Feature", "geometry": null, "properties": {}}',
            '{"type": "Point"}',
            '{"type": "Circle"}',
            "[]",
        ],
    ),
    ({"type": "list", "itemType": "integer"}, ["1,2", "3", "1,x"]),
    (rules("string", required=True), ["a", ""]),
    (rules("integer", unique=True), ["1", "2", "01", "", ""]),
    (rules("integer", minimum=1, maximum=10), ["0", "1", "10", "11", ""]),
    (rules("number", minimum=0.5), ["0.4", "0.5", "INF"]),
    (rules("date", minimum="2024-01-01", maximum="2024-12-31"), ["2023-12-31", "2024-01-01", "2025-01-01"]),
    (rules("time", maximum="12:00:00"), ["12:00:00", "12:00:01"]),
    (rules("string", minLength=2, maxLength=3), ["a", "éé", "abc", "abcd", ""]),
    (rules("array", minLength=1), ["[]", "[1]"]),
    (rules("string", pattern="[a-z]+[0-9]"), ["ab1", "ab", "ab12", "Xab1"]),
    (rules("string", pattern="(?!x)[a-z]+"), ["ab", "xb"]),
    (rules("string", enum=["a", "b"]), ["a", "c", "A"]),
    (rules("integer", enum=[1, 2]), ["1", "02", "3"]),
]

# Each is in docs/schemas.md.
ONLY_ROWMILL_TAKES = [
    ({"type": "integer"}, ["12.0", "1 234"]),
    ({"type": "number"}, ["1.234,5", "1,5", "(5)"]),
    ({"type": "boolean"}, ["yes", "tRUE"]),
    ({"type": "date"}, ["31.01.2024", "31 Jan 2024"]),
    ({"type": "date", "format": "%d/%m/%Y"}, ["2024-01-31"]),
    ({"type": "time"}, ["9:05"]),
    ({"type": "datetime"}, ["2024-01-31", "2024-01-31 10:00"]),
    ({"type": "integer", "missingValues": ["NA"]}, [""]),
]
ONLY_FRICTIONLESS_TAKES = [
    ({"type": "integer"}, ["1_000", "9223372036854775808"]),
    ({"type": "number"}, ["1e999", "12345678901234567.89"]),
    ({"type": "number", "groupChar": ","}, ["1,5"]),
    ({"type": "date", "format": "any"}, ["03/04/2024"]),
    ({"type": "time"}, ["10:00:00Z"]),
    ({"type": "datetime"}, ["2024-01-31T10:00:00.1234567"]),
    (rules("string", pattern="a|b"), ["ax"]),
]


def rejected_lines(fields, rows, **more):
    with open("in.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([[field["name"] for field in fields], *rows])
    descriptor = {"fields": fields, **more}
    dialect = frictionless.Dialect(header_rows=[1], controls=[CsvControl(delimiter=",")])
    resource = frictionless.Resource(
        "in.csv", schema=frictionless.Schema.from_descriptor(descriptor), dialect=dialect, encoding="utf-8"
    )
    theirs = {line for (line,) in resource.validate().flatten(["rowNumber"])}
    report = rowmill.check("in.csv", schema=descriptor, max_rejects="100%")
    return {each["line"] for each in read_jsonl(report.reject_file)} if report.rejected else set(), theirs


def verdicts(field, cells):
    return rejected_lines(
        [{"name": "n", "type": "string"}, {"name": "a", **field}], [["x", cell] for cell in cells]
    )


@pytest.mark.parametrize(("field", "cells"), AGREED, ids=str)
def test_the_verdicts_agree(field, cells):
    ours, theirs = verdicts(field, cells)
    assert ours == theirs and len(ours) < len(cells)


def test_the_verdicts_agree_on_keys_and_ragged_rows():
    fields = [{"name": "a", "type": "integer"}, {"name": "b", "type": "string"}]
    rows = [[1, "x"], [1, "y"], [1, "x"], [2], [3, "x", "y"], [4, "x"]]
    assert rejected_lines(fields, rows, primaryKey=["a", "b"]) == ({4, 5, 6}, {4, 5, 6})


@pytest.mark.parametrize(("field", "cells"), ONLY_ROWMILL_TAKES, ids=str)
def test_only_rowmill_takes_everyday_spellings(field, cells):
    assert verdicts(field, cells) == (set(), set(range(2, len(cells) + 2)))


@pytest.mark.parametrize(("field", "cells"), ONLY_FRICTIONLESS_TAKES, ids=str)
def test_only_frictionless_takes_what_would_be_changed_or_guessed(field, cells):
    assert verdicts(field, cells) == (set(range(2, len(cells) + 2)), set())
