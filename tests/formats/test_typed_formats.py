"""Arrow and Avro work with what Parquet works with: rejects, schemas, folders, series and workers."""

import io
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import fastavro
import polars as pl
import pyarrow as pa
import pytest

import rowmill
from rowmill.config import registry
from rowmill.formats.base import ReadOptions
from rowmill.model.protocols import Context
from tests.support.running import read_jsonl, write

READERS = {
    "arrow": lambda data: pa.ipc.open_file(data).read_all().to_pylist(),
    "arrows": lambda data: pa.ipc.open_stream(data).read_all().to_pylist(),
    "avro": lambda data: list(fastavro.reader(io.BytesIO(data))),
}
pytestmark = pytest.mark.parametrize("format", READERS)


def rows_of(path):
    return READERS[Path(path).suffix[1:]](Path(path).read_bytes())


def test_rejects_have_their_numbers_and_are_exported_with_their_types(format):
    numbers = pl.int_range(1, 120_001, eager=True)
    rowmill.load(pl.DataFrame({"n": numbers, "raw": b"\xff", "price": Decimal("1.10")}), f"in.{format}")
    check = rowmill.assert_that(rule="n % 55000 > 0")
    report = rowmill.load(f"in.{format}", "out.parquet", steps=[check])
    assert [each["line"] for each in read_jsonl(report.reject_file)] == [55_000, 110_000]
    rowmill.export_rejects(report.reject_file, f"fix.{format}")
    assert rows_of(f"fix.{format}") == [
        {"n": n, "raw": b"\xff", "price": Decimal("1.10")} for n in (55_000, 110_000)
    ]


def test_csv_gets_detected_types_and_typed_input_takes_a_schema(format):
    rowmill.load(write("in.csv", "zip,n,day\n02134,1,2024-01-31\n10115,,\n"), f"out.{format}")
    first = {"zip": "02134", "n": 1, "day": date(2024, 1, 31)}
    assert rows_of(f"out.{format}") == [first, {"zip": "10115", "n": None, "day": None}]
    fields = [{"name": "zip"}, {"name": "n", "type": "integer", "constraints": {"required": True}}]
    schema = {"fields": [*fields, {"name": "day", "type": "date"}]}
    report = rowmill.load(f"out.{format}", f"checked.{format}", schema=schema)
    assert (rows_of(f"checked.{format}"), report.rejected) == ([first], 1)


def test_a_table_without_rows_keeps_its_columns(format):
    rowmill.load(write("in.csv", "a,b\n"), f"out.{format}")
    rowmill.load(f"out.{format}", "out.csv")
    assert Path("out.csv").read_text() == "a,b\n"
    rowmill.load(write("in.jsonl", ""), f"none.{format}")
    assert rows_of(f"none.{format}") == list(rowmill.read(f"none.{format}")) == []


def test_a_timestamp_column_waits_for_the_value_that_gives_its_zone(format):
    moment = datetime(2024, 1, 1, tzinfo=UTC)
    rows = [*[{"at": None}] * 6000, {"at": moment}, {"at": datetime(2024, 1, 1)}]
    assert rowmill.load(rows, f"out.{format}").rejected == 1
    assert rows_of(f"out.{format}") == rows[:-1]


def test_parts_that_join_a_folder_take_its_types(format):
    settings = {"output_format": format, "partition_by": "k"}
    rowmill.load([{"k": "a", "unit n": 1}, {"k": "b", "unit n": 2}], "out/", part="p", **settings)
    report = rowmill.load(
        [{"k": "a", "unit n": 3.0}, {"k": "a", "unit n": 3.5}], "out/", part="q", **settings
    )
    assert report.rejected == 1
    assert repr(list(rows_of(f"out/k=a/part-q-0.{format}")[0].values())) == "['a', 3]"
    assert [each["unit n"] for each in rowmill.read(f"out/**/*.{format}")] == [1, 3, 2]


def test_a_file_that_joins_a_series_takes_its_types(format):
    rowmill.load([{"n": 1}], f"out.{format}", part="p")
    assert rowmill.load([{"n": 2.0}, {"n": 2.5}], f"out.{format}", part="q").rejected == 1
    assert repr(rows_of(f"out-q.{format}")) == "[{'n': 2}]"


def test_a_partitions_column_is_in_the_exported_rejects(format):
    Path("in/k=7").mkdir(parents=True)
    rowmill.load([{"n": 1}], f"in/k=7/a.{format}")
    report = rowmill.load(
        f"in/*/*.{format}", "out.jsonl", steps=[rowmill.assert_that(rule="n > 1")], max_rejects=5
    )
    rowmill.export_rejects(report.reject_file, f"fix.{format}")
    assert rows_of(f"fix.{format}") == [{"n": 1, "k": 7}]


def test_records_of_a_pipe_are_given_before_it_ends(format):
    class Pipe:
        name, plain_file = "stdin", None

        def blocks(self):
            for start in range(0, len(content), 7):
                yield from (content[start : start + 7], b"")
            raise TimeoutError

    rowmill.load([{"n": 1}], name := "in.avro" if format == "avro" else "in.arrows")
    content = Path(name).read_bytes()
    reader = registry.find("reader", format)(ReadOptions(), Context(print, print))
    assert next(filter(None, reader.splits(Pipe()))).decode().dicts() == [{"n": 1}]


def test_under_another_extension_the_format_is_named(format):
    rowmill.load([{"n": 1}], "in.csv", output_format=format)
    with pytest.raises(rowmill.RowmillError, match=r"is not text, but (an )?A.*--format"):
        rowmill.check("in.csv")
