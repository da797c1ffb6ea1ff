"""The quick ways of reading CSV give what parsing one record at a time gives."""

import csv
import io
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rowmill
from rowmill.connectors.files import stream
from rowmill.formats import csv as csv_format
from rowmill.formats import csv_dialect, csv_rows
from rowmill.formats.base import ReadOptions
from rowmill.formats.csv_dialect import CsvDialect
from rowmill.formats.csv_lines import PlainLines
from rowmill.formats.csv_rows import RowReader, Shape
from rowmill.formats.header import Columns
from rowmill.model.batch import Origin
from rowmill.model.protocols import Context
from tests.support.running import write
from tests.support.tables import loaded

OPTIONS = st.sampled_from(
    [{}, {"multiline": True}, {"escape": "\\"}, {"quote": "'"}, {"quote": "none"}, {"keep_padding": True}]
).map(lambda given: ReadOptions(**given))
MARKS = [b"x", b"N", b"n", b" ", b",", b'"', b"'", b"\n", b"\r\n", b"\\", "é".encode()]
RARE = [b"\r", b"\xff", b"\0", b"\x1a", b"\xef\xbb\xbf", b"\t"]
TEXT = st.lists(st.sampled_from(MARKS * 8 + RARE), max_size=4).map(b"".join)
PADDING = st.sampled_from([b"", b"", b" "])
QUOTED = st.builds(
    lambda text, mark: mark + text.replace(mark, mark * 2) + mark, TEXT, st.sampled_from([b'"', b"'"])
)
BARE = st.sampled_from([b"", b"x", b"a", b"b", b'5"x', b"\\N", b"a\\nb", b"\\,"])
CELL = st.tuples(PADDING, st.one_of(QUOTED, BARE, QUOTED, BARE, TEXT), PADDING).map(b"".join)
LINE = st.tuples(st.lists(CELL, min_size=1, max_size=3).map(b",".join), st.sampled_from([b"\n", b"\r\n"]))
BODY = st.lists(LINE.map(b"".join), min_size=1, max_size=15).map(b"".join)


SHAPES = [Shape(2, 2, 2), Shape(2, 2, 3), Shape(2, 3, 2), Shape(2, 3, 3, omits=True)]


def read(data, options, shape=Shape(2, 2, 2), final=True):  # noqa: B008
    columns = Columns("in", ["a", "b", "c"], shape.columns, options, Context(print, print))
    rows = RowReader(CsvDialect(",", options), shape, columns, "a,b", options)
    batch, used, blank = rows.read(data, origin := Origin("in", rows.layout, (), 0), final)
    records = [(row, origin.texts[row], cells) for row, cells in zip(batch.rows, batch.dicts(), strict=True)]
    return records, sorted(batch.rejects, key=lambda reject: reject.line), used, sorted(blank), origin.span


@settings(max_examples=100, deadline=None)
@given(BODY, OPTIONS, st.sampled_from(SHAPES), st.booleans())
def test_proven_records_are_what_the_parser_makes_of_them(data, options, shape, final):
    with (
        patch.object(csv_rows, "MIN_ODD_LINES", 1),
        patch.object(PlainLines, "_has_long_quotes", return_value=len(data) % 2),
        patch.object(
            PlainLines, "_has_padding", return_value=len(data) % 3 == 0 and not options.keep_padding
        ),
    ):
        quick = read(data, options, shape, final)
    split = PlainLines.split

    def nothing_plain(self, data):
        lines = split(self, data)
        lines.is_plain &= False
        return lines

    with patch.object(PlainLines, "split", nothing_plain):
        assert quick == read(data, options, shape, final)


@settings(max_examples=150, deadline=None)
@given(BODY, OPTIONS)
def test_no_record_reaches_past_a_records_end_wherever_it_begins(data, options):
    dialect = CsvDialect(",", options)
    starts = [0, *(index + 1 for index, byte in enumerate(data) if byte == ord("\n"))]
    with patch.object(csv_dialect, "_WINDOW", 3):
        ends = {dialect.record_end(data, start) for start in starts}
    for start in starts[:-1]:
        parsed = dialect.parse(data, start, 1000)
        assert not [
            end
            for end in ends
            if start < end and (end < parsed.end or (parsed.open_ended and end == len(data)))
        ]


@pytest.mark.parametrize(
    ("line", "options", "cells"),
    [
        ('1,"two\r\nlines"', {}, ["1", "two\r\nlines"]),
        ("1,x\r\r", {}, ["1", "x"]),
        (" 1 , x", {}, ["1", "x"]),
        ('1, "x, y"', {}, ["1", "x, y"]),
        ('1,5" disk', {}, ["1", '5" disk']),
        (r'\N,"a \"b\"\n"', {"escape": "\\"}, [None, 'a "b"\n']),
        ("1,'it''s, \"x\"'", {"quote": "'"}, ["1", 'it\'s, "x"']),
        ("1,2,3", {}, []),
    ],
)
def test_ordinary_spellings_are_not_parsed_one_by_one(line, options, cells):
    with patch.object(RowReader, "_judge", side_effect=AssertionError):
        records, rejects, *_ = read(f"{line}\n".encode() * 400, ReadOptions(**options))
    assert len(records if cells != [] else rejects) == 400
    assert cells == [] or list(records[-1][2].values()) == cells


def test_blank_rows_and_lines_are_counted_across_blocks(monkeypatch):
    monkeypatch.setattr(csv_format, "BLOCK", 2000)
    monkeypatch.setattr(stream, "BLOCK", 2000)
    result = loaded("id,note\n" + '1,"x\ny"\r\n\n2,z\r' * 1001 + "3\n")
    assert result.notes == "blank rows skipped: 1,001 in in.csv"
    assert (len(result.records), result.faults) == (2002, [(4006, "has 1 field, the header has 2")])


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("last", [["4000", "plain"], ["4000", "two\nlines"]])
def test_a_few_odd_records_among_many_keep_their_places(line_end, last):
    odd = {
        0: ["0", "two\nlines"],
        1: ["short"],
        700: ["700", "a\n\nb"],
        701: ["1", "2", "3"],
        3000: ["x", '5"\n'],
    }
    rows = [*(odd.get(number, [str(number), "a, b"]) for number in range(4000)), last]
    csv.writer(text := io.StringIO(), lineterminator=line_end).writerows([["id", "name"], *rows])
    result = rowmill.read(write("in.csv", text.getvalue().removesuffix(line_end)), header_row=1)
    assert [list(each.values()) for each in result] == [row for row in rows if len(row) == 2]
    assert [each.line for each in result.rejects] == [4, 706]
