"""Typed and nested values that are easy to change on the way, one example each."""

import json
import sqlite3
import uuid
from contextlib import closing
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowmill
from tests.parity.model import load, load_from
from tests.parity.outputs import new_name
from tests.support.running import write

TYPED_SOURCES = ["jsonl", "json", "dicts", "parquet", "arrow", "polars", "pandas"]
NANOSECONDS = 1_700_000_000_123_456_789
MAP = pa.map_(pa.string(), pa.int64())


def parquet_of(column):
    pq.write_table(pa.table({"id": range(1, len(column) + 1), "v": column}), "in.parquet")
    return "in.parquet"


def assert_exact_or_rejected(path, is_exact):
    """Requires record 1 to be delivered, and record 2 to be either one reject or exact."""
    result = load(path)
    assert result.rows[0]["id"] == 1
    if result.rejects:
        assert [reject["line"] for reject in result.rejects] == [2]
    else:
        assert is_exact(result.rows[1]["v"]), result.rows[1]


def test_numbers_from_csv_compare_as_numbers_in_sqlite():
    rowmill.load(write("in.csv", "city,temp\nOslo,9.4\nLima,35.6\n"), "sqlite:///out.db?table=t")
    with closing(sqlite3.connect("out.db")) as connection:
        assert connection.execute("SELECT max(temp) FROM t").fetchone() == (35.6,)


def test_numbers_from_csv_compare_as_numbers_in_parquet():
    rows = load(write("in.csv", "city,temp\nOslo,9.4\nLima,35.6\n"), "parquet").rows
    assert str(max(row["temp"] for row in rows)) == "35.6"


@pytest.mark.parametrize("source", TYPED_SOURCES)
def test_sql_finds_an_item_in_a_list(source):
    table = [{"tags": ["x"]}, {"tags": ["y"]}]
    assert load_from(source, table, steps=[rowmill.filter("'x' = any(tags)")]).rows == table[:1]


@pytest.mark.parametrize("source", TYPED_SOURCES)
def test_sql_gives_the_length_of_a_list(source):
    rows = load_from(source, [{"tags": ["x"]}], steps=[rowmill.derive(n="length(tags)")]).rows
    assert rows == [{"tags": ["x"], "n": 1}]


@pytest.mark.parametrize("source", TYPED_SOURCES)
def test_sql_reads_a_dotted_path(source):
    rows = load_from(source, [{"u": {"id": 7}}], steps=[rowmill.derive(n="u.id")]).rows
    assert rows == [{"u": {"id": 7}, "n": 7}]


@pytest.mark.parametrize("source", TYPED_SOURCES)
def test_sql_matches_a_name_in_any_letter_case(source):
    table = [{"Amount": 1}, {"Amount": 2}]
    assert load_from(source, table, steps=[rowmill.filter("amount > 1")]).rows == table[1:]


@pytest.mark.parametrize("source", [*TYPED_SOURCES[1:], "csv", "xlsx"])
def test_arithmetic_on_text_ends_as_it_does_from_json_lines(source):
    table = [{"id": 1, "x": "a"}, {"id": 2, "x": None}, {"id": 3, "x": "b"}]
    step = rowmill.derive(y="nullif(x, '') * 2")  # CSV holds the null as empty text

    def outcome(source):
        try:
            result = load_from(source, table, steps=[step])
        except rowmill.RowmillError:
            return "the run fails"
        return len(result.rows), [(reject["field"], reject["reason"]) for reject in result.rejects]

    assert outcome(source) == outcome("jsonl")


PARQUET_COLUMNS = {
    "list": pa.array([[1, None], []]),
    "struct": pa.array([{"a": 1, "b": "x"}, None]),
    "map": pa.array([[("a", 1)], []], MAP),
    "bytes": pa.array([b"\x00\xff", b""]),
    "duration": pa.array([1_500_000, None], pa.duration("us")),
    "nanoseconds": pa.array([NANOSECONDS, None], pa.timestamp("ns")),
    "decimal": pa.array([Decimal("1.10"), None], pa.decimal128(9, 2)),
    "int16": pa.array([1, None], pa.int16()),
    "date": pa.array([date(2024, 2, 29), None]),
}


def add_one(row):
    row["id"] += 1


@pytest.mark.parametrize("column", PARQUET_COLUMNS)
def test_apply_between_parquet_files_keeps_the_type_of_an_untouched_field(column):
    rowmill.load(parquet_of(PARQUET_COLUMNS[column]), "out.parquet", steps=[rowmill.apply(add_one)])

    def typed_values(path):
        # DuckDB goes by Parquet's own types, and so does not tell Arrow's `list` from its `large_list`.
        return duckdb.execute("SELECT typeof(v), v::VARCHAR FROM read_parquet(?)", [path]).fetchall()

    written = pq.read_table("out.parquet").to_pydict()
    assert written == {"id": [2, 3], "v": PARQUET_COLUMNS[column].to_pylist()}
    assert typed_values("out.parquet") == typed_values("in.parquet")


AN_ID = uuid.UUID("12345678-9abc-def0-1234-56789abcdef0")
EDGES = {
    "nanoseconds in a struct": (
        pa.array([None, {"at": NANOSECONDS}], pa.struct({"at": pa.timestamp("ns")})),
        lambda value: value == {"at": "2023-11-14T22:13:20.123456789"},
    ),
    "a duration of 999 ns": (
        pa.array([None, 999], pa.duration("ns")),
        lambda value: value in ("PT0.000000999S", "P0DT0.000000999S"),
    ),
    "the last nanosecond of a day": (
        pa.array([None, 86_400 * 10**9 - 1], pa.time64("ns")),
        lambda value: value == "23:59:59.999999999",
    ),
    "a map with a repeated key": (
        pa.array([None, [("a", 111), ("a", 222)]], MAP),
        lambda value: "111" in json.dumps(value) and "222" in json.dumps(value),
    ),
    "a UUID": (pa.array([None, AN_ID.bytes], pa.uuid()), lambda value: value == str(AN_ID)),
    "a zone of +05:30": (
        pa.array([None, 0], pa.timestamp("us", "+05:30")),
        lambda value: datetime.fromisoformat(value) == datetime.fromisoformat("1970-01-01T05:30+05:30"),
    ),
    "a year past 9999 in a struct": (
        pa.array([None, {"end": 253_402_300_800 * 10**6}], pa.struct({"end": pa.timestamp("us")})),
        lambda value: value["end"].lstrip("+0") == "10000-01-01T00:00:00",
    ),
}


@pytest.mark.parametrize("edge", EDGES)
def test_a_parquet_value_reaches_json_exactly_or_is_one_reject(edge):
    column, is_exact = EDGES[edge]
    assert_exact_or_rejected(parquet_of(column), is_exact)


@pytest.mark.parametrize("sink", ["jsonl", "csv", "sqlite", "xlsx"])
def test_nan_in_a_list_is_one_reject_where_lists_are_json(sink):
    result = load(parquet_of(pa.array([[1.5], [1.5, float("nan")]])), sink)
    assert [reject["line"] for reject in result.rejects] == [2]


def test_the_last_nanosecond_of_a_day_is_not_rounded_in_postgresql(postgres):
    table = new_name()
    path = parquet_of(pa.array([0, 86_400 * 10**9 - 1], pa.time64("ns")))

    report = rowmill.load(path, f"{postgres.url}?table={table}")

    stored = [value for (value,) in postgres.sql(f"SELECT v::text FROM {table} WHERE id = 2")]
    assert (stored, report.rejected) in [(["23:59:59.999999999"], 0), ([], 1)]


DUCKDB_VALUES = {"INTERVAL '1 month 2 days'": ["P1M2D", "P1M2DT0S"], "DATE 'infinity'": ["infinity"]}


@pytest.mark.parametrize("literal", DUCKDB_VALUES)
def test_a_value_that_duckdb_wrote_reaches_json_exactly_or_is_one_reject(literal):
    path = Path("in.parquet").absolute()
    duckdb.execute(f"COPY (FROM (VALUES (1, NULL), (2, {literal})) t(id, v)) TO '{path}'")
    assert_exact_or_rejected(path, lambda value: value in DUCKDB_VALUES[literal])
