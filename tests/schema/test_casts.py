import time
from decimal import Decimal

import polars as pl
import pytest

from rowmill.model import frames
from rowmill.model.reject import Fault
from rowmill.schema.casts import Cells, cast
from rowmill.schema.table_schema import load_schema
from tests.support.tables import loaded, schema

INTEGER, NUMBER, DATE, TIME, DATETIME, BOOLEAN = (
    {"type": kind} for kind in ("integer", "number", "date", "time", "datetime", "boolean")
)
MONEY = NUMBER | {"scale": 2}
GERMAN = NUMBER | {"decimalChar": ",", "groupChar": "."}
DAY_FIRST = DATE | {"format": "%d/%m/%Y"}


def read(settings, *texts):
    (field,) = load_schema(schema(a=settings)).fields
    column, faults = cast(field, Cells(pl.Series(texts, dtype=pl.String)))
    return [faults.get(index, text) for index, text in enumerate(frames.as_text(column))]


READ = [
    (
        INTEGER,
        {
            "007": "7",
            "+5": "5",
            " 7 ": "7",
            "12.0": "12",
            "12,00": "12",
            "1,234,567": "1234567",
            "1 234": "1234",
        },
    ),
    (
        INTEGER,
        {
            "9007199254740993": "9007199254740993",
            "(5)": "-5",
            "5-": "-5",
            "\u22125": "-5",
            "": None,
            " ": None,
        },
    ),
    (INTEGER | {"groupChar": ","}, {"1,234": "1234", "1.000": "1"}),
    (
        NUMBER,
        {
            "1.234": "1.234",
            "1,5": "1.5",
            "0,234": "0.234",
            "1234,567": "1234.567",
            "1.234,5": "1234.5",
            ".5": "0.5",
        },
    ),
    (
        NUMBER,
        {
            "1,234.5": "1234.5",
            "1\xa0234,567": "1234.567",
            "1'234.5": "1234.5",
            "1,23,456": "123456.0",
            "1e3": "1000.0",
        },
    ),
    (
        NUMBER,
        {
            "NaN": "NaN",
            "-INF": "-inf",
            "0.30000000000000004": "0.30000000000000004",
            "1.000000000000000056e-01": "0.1",
        },
    ),
    (NUMBER | {"floatNumber": True}, {"3.14159265358979323846": "3.141592653589793"}),
    (
        NUMBER | {"bareNumber": False},
        {
            "$1,234.50": "1234.5",
            "-€5": "-5.0",
            "95 %": "95.0",
            "($5)": "-5.0",
            "Rs.5": "5.0",
            "5,00- EUR": "-5.0",
            "\u20135": "-5.0",
        },
    ),
    (NUMBER | {"decimalChar": ","}, {"1.234": "1234.0", "1,234": "1.234"}),
    (NUMBER, {"1,990E+01": "19.9"}),
    (MONEY, {"1.990E+01": "19.90"}),
    (GERMAN, {"1.234": "1234.0", "1,234": "1.234", "-1.234.567,5": "-1234567.5"}),
    (
        MONEY,
        {"12345678901234567.89": "12345678901234567.89", "1.5": "1.50", "1.5000": "1.50", "1e2": "100.00"},
    ),
    (BOOLEAN, {"TRUE": "true", "0": "false", "Yes": "true", "n": "false"}),
    (BOOLEAN | {"trueValues": ["ja"], "falseValues": ["nein"]}, {"JA": "true", "nein": "false"}),
    (
        DATE,
        dict.fromkeys(
            ["2024-01-31", "31.01.2024", "1/31/2024", "2024/1/31", "20240131", "31 Jan 2024"], "2024-01-31"
        ),
    ),
    (DATE, dict.fromkeys(["31-JAN-2024", "Wed, January 31st, 2024", "2024-01-31 00:00:00"], "2024-01-31")),
    (DATE, {"04/04/2024": "2024-04-04", "0999-01-01": "0999-01-01"}),
    (DAY_FIRST, {"03/04/2024": "2024-04-03", "3/4/2024": "2024-04-03", "2024-04-03": "2024-04-03"}),
    (TIME, {"9:05": "09:05:00", "12:30 AM": "00:30:00", "1:02:03.5 pm": "13:02:03.500"}),
    (
        DATETIME,
        dict.fromkeys(
            ["2024-01-31 10:00", "31.01.2024 10:00:00", "Jan 31, 2024, 10:00 AM"], "2024-01-31T10:00:00"
        ),
    ),
    (
        DATETIME,
        {
            "2024-01-31T10:00:00Z": "2024-01-31T10:00:00Z",
            "2024-01-31 10:00:00.25 -0330": "2024-01-31T10:00:00.250-03:30",
        },
    ),
    (DATETIME, {"2024-03-31T02:30:00": "2024-03-31T02:30:00", "2024-01-31": "2024-01-31T00:00:00"}),
    (DATETIME | {"format": "%d/%m/%y %H:%M%z"}, {"03/04/24 10:00+0200": "2024-04-03T10:00:00+02:00"}),
    ({"type": "year"}, {"2024": "2024", "2024.0": "2024"}),
    ({"type": "array"}, {"[1.10, {}]": "[1.10,{}]"}),
    (INTEGER | {"missingValues": ["NA", "-1"]}, {"NA": None, "-1": None, "": None}),
]
REJECTED = [
    (INTEGER, ["1.5", "1,5", "1_000", "0x10", "1,2,3", "true", "--1", "NaN"], "not an integer"),
    (INTEGER, ["1,234", "1.234", "1.000"], "two ways: set decimalChar or groupChar"),
    (INTEGER, ["1.23457E+11"], "may have rounded"),
    (INTEGER, ["9223372036854775808", "1" * 23], "too large"),
    (INTEGER, ["NA", "n/a"], "missingValues"),
    (NUMBER, ["1,234"], "two ways: set decimalChar or groupChar"),
    (NUMBER, ["1e999", "1e-999"], "out of the range"),
    (NUMBER, ["12345678901234567.89", "9007199254740993"], "set scale"),
    (NUMBER, ["$5", "5%"], "bareNumber"),
    (NUMBER, ["1.2.3", "12,34.5", "1 2", "e5", "."], "not a number"),
    (GERMAN, ["1.5", "1,234.5"], "not a number"),
    (MONEY, ["0.005"], "more than 2 decimal places"),
    (MONEY, ["1.500"], "two ways"),
    (NUMBER | {"decimalChar": ",", "groupChar": " "}, ["1.234", "2.5"], "not a number"),
    (NUMBER | {"bareNumber": False}, ["100 CR", "$1.2M", "<5", "USD.50"], "not a number"),
    (DATE | {"format": "%Y%m%d"}, ["1112024", "2024111"], "in the format"),
    (MONEY, ["1e40", "NaN"], ""),
    (BOOLEAN, ["2", "maybe"], "trueValues"),
    (BOOLEAN | {"trueValues": ["ja"], "falseValues": ["nein"]}, ["true"], "trueValues"),
    (DATE, ["03/04/2024", "03.04.2024", "3-4-2024"], "two ways: set format"),
    (DATE, ["23-02-03", "31/01/24", "31-Jan-24"], "two digits: set format"),
    (DATE, ["2024-02-30", "0000-01-01", "13/13/2024", "31 Foo 2024", "2024"], "not a date"),
    (DATE, ["45322"], "spreadsheet's day number"),
    (DATE, ["2024-01-31 10:00"], "has a time of day"),
    (DAY_FIRST, ["12/31/2024", "31.01.2024"], "in the format %d/%m/%Y"),
    (TIME, ["24:00:00", "13:00 PM", "23:59:60"], "not a time"),
    (TIME, ["10:00:00Z"], "zone"),
    (DATETIME, ["2024-01-31T23:59:60", "2024-01-31T25:00:00", "2024-01-31 10:00 EST"], "not a date and time"),
    (DATETIME | {"format": "%d/%m/%Y %H:%M%z"}, ["31/01/2024 10:00+020030"], "offset with seconds"),
    (DATETIME, ["2024-01-31T10:00:00.1234567"], "microsecond"),
    ({"type": "object"}, ["[]", "{", "1"], "not a JSON object"),
]


@pytest.mark.parametrize(("field", "cells"), READ)
def test_a_spelling_with_one_reading_is_read(field, cells):
    assert dict(zip(cells, read(field, *cells), strict=True)) == cells
    assert {text: read(field, text)[0] for text in cells} == cells


@pytest.mark.parametrize(("field", "cells", "reason"), REJECTED)
def test_anything_else_is_rejected_with_the_setting_that_decides(field, cells, reason):
    assert [
        each for each in read(field, *cells) if not (isinstance(each, Fault) and reason in each.reason)
    ] == []


def test_the_time_zone_of_the_machine_changes_nothing(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "America/New_York")
        time.tzset()
        result = loaded("t\n2024-03-10 02:30\n", schema=schema(t="datetime"))
    time.tzset()
    assert result.records == [{"t": "2024-03-10T02:30:00"}]


@pytest.mark.parametrize(
    ("format", "text", "result"),
    [
        ("%s", "1700000000", "2023-11-14T22:13:20Z"),
        ("%s", "1700000000.000001", "2023-11-14T22:13:20.000001Z"),
        ("%s", "-0.5", "1969-12-31T23:59:59.500Z"),
        ("%s", "253402300799.999999000", "9999-12-31T23:59:59.999999Z"),
        ("%s", "2024-04-01T00:00:00Z", "2024-04-01T00:00:00Z"),
        ("%Q", "1700000000123", "2023-11-14T22:13:20.123Z"),
        ("%Q", "-86400000.001", "1969-12-30T23:59:59.999999Z"),
        ("%s", "1700000000123", "if it counts milliseconds, set format to %Q"),
        ("%s", "1.0000001", "finer than a microsecond"),
        ("%s", "1.7E+09", "not a date and time in the format %s"),
        ("%Q", "9" * 30, "outside the years 1 to 9999"),
    ],
)
def test_a_count_since_1970_is_an_exact_time_in_utc(format, text, result):
    (found,) = read(DATETIME | {"format": format}, text)
    assert result in found.reason if isinstance(found, Fault) else found == result


def test_a_count_since_1970_may_be_a_json_number_or_a_date():
    content = '{"t":1700000000.25,"d":86400000}\n{"t":1.7e9,"d":"0"}\n{"t":"5","d":86400001}'
    fields = schema(t=DATETIME | {"format": "%s", "timezone": "Asia/Tokyo"}, d=DATE | {"format": "%Q"})
    result = loaded(content, "in.jsonl", schema=fields)
    assert result.records == [
        {"t": "2023-11-14T22:13:20.250Z", "d": "1970-01-02"},
        {"t": "2023-11-14T22:13:20Z", "d": "1970-01-01"},
    ]
    assert result.faults == [(3, "has a time of day: make the field a datetime")]


def test_json_values_are_not_read_as_spelt_text():
    content = '{"n":1.234,"b":true,"s":12.50}\n{"n":"1.234","b":"ja","s":"x"}'
    fields = schema(n=GERMAN, b=BOOLEAN | {"trueValues": ["ja"]}, s="string")
    assert [list(each.values()) for each in loaded(content, "in.jsonl", schema=fields).records] == [
        [Decimal("1.234"), True, "12.50"],
        [1234, True, "x"],
    ]
