"""--for-spreadsheet: a byte-order mark at the start of each file, and no text that runs as a formula."""

import csv
import gzip
from codecs import BOM_UTF8
from pathlib import Path

import pytest

import rowmill
from rowmill.model.protocols import Context
from tests.support import running
from tests.support.running import make_sink, write

RECORDS = [
    {"@who": "Zoë", "note": "=1+1", "count": -5, "text": "-5"},
    {"@who": "@Bob", "note": '=HYPERLINK("x","y")', "count": 7, "text": "+1 202 555 0177"},
]
ROWS = [
    ["'@who", "note", "count", "text"],
    ["Zoë", "'=1+1", "-5", "-5"],
    ["'@Bob", '\'=HYPERLINK("x","y")', "7", "+1 202 555 0177"],
]


def rows_of(content, delimiter=","):
    assert content.startswith(BOM_UTF8) and content.count(BOM_UTF8) == 1
    return list(csv.reader(content.decode("utf-8-sig").splitlines(keepends=True), delimiter=delimiter))


def test_a_file_has_one_mark_and_guarded_text_but_its_numbers_are_as_they_were():
    rowmill.load(RECORDS, ["out.csv", "out.tsv", "out.csv.gz"], for_spreadsheet=True)
    assert rows_of(Path("out.csv").read_bytes()) == rows_of(Path("out.tsv").read_bytes(), "\t") == ROWS
    assert gzip.decompress(Path("out.csv.gz").read_bytes()) == Path("out.csv").read_bytes()


def test_a_pipeline_file_guards_only_the_sink_that_asks_for_it():
    rowmill.load(RECORDS, "in.jsonl")
    write("p.yaml", "source: in.jsonl\nsinks: [{path: '-', format: csv, for-spreadsheet: true}, plain.csv]")
    assert rows_of(running.rowmill("run", "p.yaml").stdout) == ROWS
    assert Path("plain.csv").read_text().startswith("@who,note,count,text\nZoë,=1+1,")


def test_each_file_of_a_folder_has_the_mark_and_a_later_part_the_same_columns():
    for part in "ab":
        rowmill.load(
            RECORDS, "out/", output_format="csv", partition_by="count", part=part, for_spreadsheet=True
        )
    found = [rows_of(path.read_bytes()) for path in sorted(Path("out").rglob("*.csv"))]
    assert found == [ROWS[:2]] * 2 + [ROWS[::2]] * 2


def test_a_resumed_file_gets_no_second_mark_and_is_not_resumed_without_the_guard():
    context = Context(print, print)
    first = make_sink("out.csv", for_spreadsheet=True)
    first.open(context)
    first._output.write((b"a\n", b"1\n"))
    state = first.checkpoint()
    first.suspend()
    assert not make_sink("out.csv").resume(context, state)
    second = make_sink("out.csv", for_spreadsheet=True)
    assert second.resume(context, state)
    second._output.write((b"a\n", b"2\n"))
    second.prepare_commit()
    second.commit()
    assert rows_of(Path("out.csv").read_bytes()) == [["a"], ["1"], ["2"]]


@pytest.mark.parametrize("output", ["out.jsonl", "out.xlsx", "out/", "-", "sqlite:///out.db?table=t"])
def test_another_format_is_refused(output):
    with pytest.raises(rowmill.UsageError, match=r"for[-_]spreadsheet"):
        rowmill.load(RECORDS, output, for_spreadsheet=True)
    assert running.files() == []


def test_exported_rejects_are_guarded_and_their_stray_quotes_swallow_nothing():
    content = '@a;b\np;q\n=1+1;-5;é\n"oops;=2\nx; y;"z"\n'.encode("cp1252")
    report = rowmill.load(write("in.csv", content), "out.csv", encoding="cp1252", header_row=1, max_rejects=9)
    done = rowmill.export_rejects(report.reject_file, "mend.csv", for_spreadsheet=True)
    assert rows_of(Path("mend.csv").read_bytes(), ";") == [
        ["'@a", "b"],
        ["'=1+1", "-5", "é"],
        ['"oops', "'=2"],
        ["", ""],
        ["x", " y", "z"],
    ]
    assert "without --encoding" in done.warnings[1] and "apostrophe" in done.warnings[2]


def test_rejects_of_another_format_are_not_exported_for_a_spreadsheet():
    report = rowmill.load(write("in.jsonl", "{}\n{\n"), "out.jsonl", max_rejects=9)
    with pytest.raises(rowmill.UsageError, match="these rejects are jsonl"):
        rowmill.export_rejects(report.reject_file, "mend.jsonl", for_spreadsheet=True)


def test_an_object_in_a_bucket_is_as_a_file_is(bucket):
    rowmill.load(RECORDS, bucket.url("out.csv"), for_spreadsheet=True)
    assert rows_of(bucket.get("out.csv")) == ROWS
