"""Records with very many different keys are worked on in batches of a bounded number of cells."""

import json
import sqlite3
import tracemalloc
from contextlib import closing

import polars as pl
import pyarrow.parquet as pq
import pytest

import rowmill
from rowmill.engine import two_pass, wanted
from rowmill.formats import parquet_writer
from rowmill.steps.check import Check
from tests.support import running
from tests.support.running import read_jsonl, write

VALUES = [7, "text", 1.5, True, {"inner": [1]}]


def sparse(count, keys):
    return [{"id": number, f"k{number % keys}": VALUES[number % keys % 5]} for number in range(count)]


def written(records):
    return write("in.jsonl", "\n".join(map(json.dumps, records)))


def peak_of(work):
    """The most bytes that Python objects took while it ran."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def table_in(output):
    if output.startswith("sqlite"):
        with closing(sqlite3.connect("out.db")) as connection:
            return connection.execute("SELECT * FROM t").fetchall()
    rowmill.load(output, "back.jsonl", overwrite=True)
    return read_jsonl("back.jsonl")


@pytest.mark.parametrize(
    "output", ["out.csv", "out.parquet", "out.xlsx", "sqlite:///out.db?table=t&mode=replace"]
)
def test_a_table_is_the_same_when_its_batches_are_cut_by_cells(output, monkeypatch):
    records = sparse(120, 40)
    rowmill.load(
        written([dict.fromkeys(["id", *(f"k{key}" for key in range(40))]) | each for each in records]), output
    )
    dense = table_in(output)
    monkeypatch.setattr(two_pass, "MAX_CELLS", 1000)
    monkeypatch.setattr(two_pass, "MAX_TYPED_CELLS", 1000)
    sizes, as_table = [], two_pass.TwoPass._as_table

    def measuring(self, batch, *rest):
        sizes.append(len(batch))
        return as_table(self, batch, *rest)

    monkeypatch.setattr(two_pass.TwoPass, "_as_table", measuring)
    assert rowmill.load(written(records), output, overwrite=True).delivered == 120
    assert table_in(output) == dense and max(sizes) == 1000 // 41


def test_a_sparse_record_that_cannot_be_written_is_the_one_rejected():
    records = sparse(60, 30)
    records[45]["k15"] = object()
    assert rowmill.load(records, "out.parquet").rejected == 1
    assert pl.read_parquet("out.parquet")["id"].to_list() == [*range(45), *range(46, 60)]


@pytest.mark.parametrize(
    "work", [rowmill.infer_schema, lambda name, **limit: rowmill.load(name, "o.csv", **limit)]
)
def test_too_many_keys_are_refused_before_any_column_is_made(work):
    def refused():
        with pytest.raises(rowmill.RowmillError, match="--max-columns"):
            work("in.jsonl", max_columns=3000)

    written(sparse(4000, 4000))
    assert peak_of(refused) < 4000 * 4000 * 8 / 2


def test_a_followed_input_rejects_the_record_that_would_pass_the_limit():
    lines = b'{"a":1}\n{"b":1,"c":1}\n{"a":2}\n'
    arguments = ["load", "-", "sqlite:///out.db?table=t", "--follow", "--max-columns", "2"]
    assert running.rowmill(*arguments, input=lines).returncode == 3
    assert table_in("sqlite") == [(1,), (2,)]


def test_a_report_on_thousands_of_keys_makes_no_cell_for_an_absent_one():
    name = written(sparse(4000, 4000))
    assert peak_of(lambda: rowmill.load(name, "out.jsonl", report="report.html")) < 4000 * 4000 * 8 / 2


def test_a_check_against_very_many_fields_gets_small_batches_and_keeps_the_lines(monkeypatch):
    monkeypatch.setattr(wanted, "MAX_CELLS", 6000)
    sizes, process = [], Check.process

    def measuring(self, batch):
        sizes.append(len(batch))
        return process(self, batch)

    monkeypatch.setattr(Check, "process", measuring)
    fields = [{"name": f"k{number}", "type": "integer"} for number in range(600)]
    records = [{f"k{number}": "x" if number == 25 else number} for number in range(35)]
    report = rowmill.check(written(records), schema={"fields": fields})
    assert sizes == [10, 10, 10, 5] and [each["line"] for each in read_jsonl(report.reject_file)] == [26]


def test_the_members_of_structs_in_lists_count_as_cells(monkeypatch):
    monkeypatch.setattr(two_pass, "MAX_TYPED_CELLS", 1000)
    monkeypatch.setattr(parquet_writer, "MAX_CELLS_A_ROW_GROUP", 2000)
    sizes, write_frame = [], parquet_writer.ParquetWriter.write

    def measuring(self, frame):
        sizes.append(frame.height)
        write_frame(self, frame)

    monkeypatch.setattr(parquet_writer.ParquetWriter, "write", measuring)
    rowmill.load(written([{"items": [{f"k{key}": 1} for key in range(10)]}] * 60), "out.parquet")
    assert sizes == [10] * 6 and pq.ParquetFile("out.parquet").num_row_groups == 3
