"""Fixed-width text."""

import gzip
import io
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated

import pytest

import rowmill
from rowmill.engine.repair import export_rejects
from rowmill.formats import base
from rowmill.model.errors import RowmillError
from rowmill.schema.diff import diff_schemas
from tests.parity.model import load
from tests.support.running import write


def schema(*fields):
    return {"fields": [dict(zip(["name", "type", "width"], field, strict=False)) for field in fields]}


PEOPLE = schema(("name", "string", 8), ("amount", "integer", 6), ("city", "string", 7))
SUMS = schema(("name", "string", 6), ("amount", "integer", 5))
LINES = ["Ann         12Paris  ", "Zoë Li    -340Köln   ", "Bob           Rome   "]
ROWS = [
    {"name": "Ann", "amount": 12, "city": "Paris"},
    {"name": "Zoë Li", "amount": -340, "city": "Köln"},
    {"name": "Bob", "amount": None, "city": "Rome"},
]
TEXT = "".join(line + "\n" for line in LINES)
HEADER, RULE = "NAME    AMOUNTCity\n", "------- ----- ------\n"


def read(content, fields=PEOPLE, **options):
    return load(write("in.txt", content), format="fixed", schema=fields, **options)


def faults(result):
    return [(each["line"], each["reason"].split(",")[0].split(":")[0]) for each in result.rejects]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (TEXT, {}),
        (TEXT.rstrip(), {}),
        ("\n".join(map(str.rstrip, LINES)), {}),
        (TEXT.replace("\n", "     \n"), {}),
        (TEXT.replace("\n", "\r\n"), {}),
        (TEXT.replace("\n", "\r"), {}),
        ("\ufeff" + TEXT.replace("\nBob", "\n\ufeffBob"), {}),
        (TEXT + "\x1a", {}),
        (TEXT[:-1] + "\x1a", {}),
        ("\n" + TEXT.replace("\n", "\n  \n\f\n"), {}),
        (HEADER + TEXT, {}),
        (HEADER + RULE + TEXT, {}),
        ("name amount city\n" + TEXT, {}),
        ("Who     How much\n" + RULE + TEXT, {}),
        ("Report\n\n" + HEADER + RULE + TEXT, {"header_row": 3}),
        ("Who\n" + TEXT + "\n(3 rows)\n\nEnd\n\n", {"header_row": 1, "skip_footer": 2}),
        (TEXT.encode("cp1252"), {"encoding": "cp1252"}),
        (TEXT.encode("utf-16"), {"encoding": "utf-16"}),
        (TEXT.encode("cp037"), {"encoding": "cp037"}),
        (TEXT.replace("\n", "\x85").encode("cp037"), {"encoding": "cp037"}),
        ("".join(LINES).encode("cp037"), {"encoding": "cp037"}),
        (gzip.compress(TEXT.encode(), mtime=0), {}),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_records(content, options):
    result = read(content, **options)
    assert (result.rows, result.rejects) == (ROWS, [])


def test_keep_padding_gives_whole_cells_even_of_a_stripped_line():
    texts = schema(("a", "string", 4), ("b", "string", 3))
    assert read(" é  x\n", texts, keep_padding=True).rows == [{"a": " é  ", "b": "x  "}]


def test_text_past_the_last_field_is_a_reject():
    result = read(TEXT + "Cy           1Antwerpen\n")
    assert (result.rows, faults(result)) == (ROWS, [(4, "has text past the last field")])


@pytest.mark.parametrize(
    "lines",
    [
        ["Ann      12", "Bob     345", "Cy      67"],
        ["Ann", "Cy      67"],
        ["Ann   00012", "Cy    0067"],
        ["Ann   12345", "Bob   23456", "Cy    6789"],
        ["Ann   12   ", "Bob   345  ", "Cy    67"],
    ],
)
def test_a_line_cut_inside_a_number_is_a_reject(lines):
    result = read("\n".join(lines), SUMS)
    assert faults(result) == [(len(lines), "the line ends inside this field")]
    assert result.rejects[0]["field"] == "amount"


@pytest.mark.parametrize(
    "lines",
    [
        ["Ann   12345", "Bob   7", "Cy    67"],
        ["Ann    1234", "Bob    7", "Cy     67"],
        ["Ann     12", "Bob      7", "Cy     670"],
    ],
)
def test_numbers_with_stripped_spaces_after_them_are_whole(lines):
    result = read("\n".join([*lines, "Di"]), SUMS)
    assert [row["amount"] for row in result.rows] == [*(int(line[6:]) for line in lines), None]


def test_a_line_cut_inside_a_date_is_a_reject():
    days = {"fields": [{"name": "day", "type": "date", "format": "%Y%m%d", "width": 8}]}
    result = read("20240115\n20240116\n2024011\n", days)
    assert faults(result) == [(3, "the line ends inside this field")]


def test_a_line_shifted_by_a_tab_is_a_reject():
    result = read("Ann\t12\nA\tb      12\nCy       12\t\n", SUMS)
    assert ([row["name"] for row in result.rows], faults(result)) == (["A\tb", "Cy"], [(1, "has a tab")])


@pytest.mark.parametrize("strip", [bytes, bytes.rstrip])
@pytest.mark.parametrize(("name", "encoding"), [("Zoë", "utf-8"), ("山田", "utf-8"), ("山田", "shift_jis")])
def test_a_line_padded_by_bytes_is_a_reject(name, encoding, strip):
    texts = schema(("name", "string", 8), ("city", "string", 9))
    lines = [strip(each.encode(encoding).ljust(8) + b"Paris    ") for each in ("Ann", name)]
    result = read(lines, texts, encoding=encoding)
    assert faults(result) == [(2, "seems to have its widths in bytes")]


def test_a_stripped_line_that_has_as_many_bytes_as_the_widths_is_read_by_characters():
    assert read("Ann         12Paris\nZoë         34Berlin\n").rows[1]["city"] == "Berlin"


def test_totals_and_a_repeated_header_are_rejects():
    text = "name  amount\nAnn      12\nname  amount\nTotal    12\n"
    assert faults(read(text, SUMS)) == [(3, "repeats the header"), (4, "looks like totals")]
    assert read(text, SUMS, skip_footer=0).rows[-1] == {"name": "Total", "amount": 12}


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (TEXT, {"fields": None}, "needs --schema"),
        (TEXT, {"fields": schema(("a", "string", 2), ("town", "string"))}, "has none for town"),
        (TEXT, {"fields": schema(("a", "string", 0))}, "field a: width is a number of characters"),
        ("Report\n" + HEADER + TEXT, {}, "Pass --header-row 2"),
        ("city name amount\n" + TEXT, {}, "in another order"),
        (TEXT, {"header_row": 9}, "line 9, which --header-row names, is missing"),
        ((TEXT * 2).encode("cp1252"), {}, "such as --encoding cp1252"),
        (TEXT.encode("utf-16"), {}, "pass --encoding utf-16"),
        (TEXT.encode("cp037"), {}, "pass --encoding cp037"),
        ("x".join(LINES).encode("cp037"), {"encoding": "cp037"}, "whole records of 21 characters"),
        (TEXT, {"separator": ";"}, "--separator does not apply"),
    ],
)
def test_what_cannot_be_read_gets_one_message(content, options, message):
    with pytest.raises(RowmillError, match=message):
        read(content, **options)


def test_exported_rejects_are_the_lines_as_they_were():
    bad = ["Zoë       many Köln  \n", "Cy           1Antwerpen\n"]
    result = read((HEADER + RULE + bad[0] + TEXT + bad[1]).encode("cp037"), encoding="cp037")
    export_rejects(result.report.reject_file, "mend.txt")
    assert Path("mend.txt").read_bytes().decode("cp037") == HEADER + "".join(bad)


@pytest.mark.parametrize("workers", [1, 2])
def test_lines_stay_true_over_many_splits(workers, monkeypatch):
    monkeypatch.setattr(base, "BLOCK", 1000)
    monkeypatch.setattr("rowmill.connectors.files.stream.BLOCK", 1000)
    result = read(HEADER + (TEXT * 100 + "\nbad\tx\n") * 4 + "end\n", skip_footer=1, workers=workers)
    assert (result.rows, result.report.dropped) == (ROWS * 400, 1)
    assert [each["line"] for each in result.rejects] == [303, 605, 907, 1209]


def test_each_file_of_a_glob_has_its_own_header_lines_and_partition():
    for year, top in [(2025, HEADER), (2026, "")]:
        Path(f"year={year}").mkdir()
        write(f"year={year}/a.txt", top + TEXT + "bad\tx\n")
    result = load("*/a.txt", format="fixed", schema=PEOPLE, extra_columns="keep")
    assert result.rows == [row | {"year": year} for year in ("2025", "2026") for row in ROWS]
    assert [(each["line"], each["raw"]) for each in result.rejects] == [(5, "bad\tx"), (4, "bad\tx")]


def test_a_class_gives_widths_to_a_run_with_steps():
    @dataclass
    class Visit:
        name: Annotated[str, {"width": 4}]
        day: Annotated[date, {"width": 10}]

    file = io.BytesIO(b"Ann 2026-01-31\nBob 2026-02-01\n")
    found = rowmill.read(file, format="fixed", schema=Visit, steps=[rowmill.filter("name = 'Bob'")])
    assert list(found) == [{"name": "Bob", "day": date(2026, 2, 1)}]


def test_a_change_that_moves_fields_is_breaking():
    a, b, c = ("a", "string", 2), ("b", "string", 3), ("c", "string", 1)

    def changes(*fields):
        return [(each.what, each.breaking) for each in diff_schemas(schema(a, b), schema(*fields))]

    assert changes(a, ("b", "string", 4)) == [("width was 3, is 4", True)]
    assert changes(b, a) == [("the order of fields was a, b, is b, a", True)]
    assert changes(a, c, b) == [("added, optional, and moves the fields after it", True)]
    assert changes(a, b, c) == [("added, optional", False)]
