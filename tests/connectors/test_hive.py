"""Hive partition folders as columns. DuckDB writes the folders, and says what they hold."""

from datetime import date
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest
import xlsxwriter

import rowmill
from rowmill.engine.repair import export_rejects
from tests.support.running import read_jsonl, write
from tests.support.tables import schema

PLACES = ["a b/+é%=", "NULL", "", None, "__HIVE_DEFAULT_PARTITION__"]
ROWS = [
    {
        "n": str(n),
        "the place": place,
        "zip": ["02134", "10001"][n % 2],
        "year": 2020 + n,
        "day": date(2026, 1, 1 + n),
    }
    for n, place in enumerate(PLACES)
]


def write_lake(format):
    with duckdb.connect() as database:
        database.execute('create table t (n text, "the place" text, zip text, year int, day date)')
        database.executemany("insert into t values (?, ?, ?, ?, ?)", [list(row.values()) for row in ROWS])
        database.execute(f"copy t to 'lake' (format {format}, partition_by (\"the place\", zip, year, day))")


def put(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return write(path, content)


def loaded(inputs, **settings):
    rowmill.load(inputs, "out.jsonl", overwrite=True, **settings)
    return read_jsonl("out.jsonl")


def by_n(records):
    return sorted(records, key=lambda record: record["n"])


def test_a_parquet_lake_has_the_values_and_types_that_duckdb_reads():
    write_lake("parquet")
    rowmill.load("lake/**/*.parquet", "out.parquet")
    assert by_n(pq.read_table("out.parquet").to_pylist()) == ROWS
    ours, theirs = (
        duckdb.sql(f"select zip, year, day from '{name}' order by n")
        for name in ("out.parquet", "lake/**/*.parquet")
    )
    assert (ours.types, ours.fetchall()) == (theirs.types, theirs.fetchall())


@pytest.mark.parametrize("format", ["parquet", "json", "csv"])
@pytest.mark.parametrize("on_s3", [False, True])
def test_partition_folders_are_columns_in_every_format(format, on_s3, request):
    write_lake(format)
    pattern = f"lake/**/*.{format}"
    if on_s3:
        bucket = request.getfixturevalue("bucket")
        for path in Path("lake").rglob("data_*"):
            bucket.put(str(path), path.read_bytes())
        pattern = bucket.url(pattern)
    year = str if format == "csv" else int  # as its other cells are text
    assert by_n(loaded(pattern)) == [
        row | {"day": str(row["day"]), "year": year(row["year"])} for row in ROWS
    ]


def test_a_workbook_and_a_json_array_have_their_partitions():
    put("lake/k=1/a.json", '[\n{"n": "a"}, {}\n]')
    with xlsxwriter.Workbook(put("lake/k=2/b.xlsx", "")) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["n", "m"])
        sheet.write_row(1, 0, ["b", "c"])
    assert loaded("lake/*/*") == [{"n": "a", "k": 1}, {"k": 1}, {"n": "b", "m": "c", "k": 2}]


def test_a_json_record_keeps_its_bytes_in_any_process():
    put("lake/k=1/a.jsonl", '{"x": 1.10 }\n' * 200_000)
    rowmill.load("lake/*/*.jsonl", "out.jsonl", workers=2)
    assert Path("out.jsonl").read_bytes() == b'{"x": 1.10 ,"k":1}\n' * 200_000


@pytest.mark.parametrize(
    "text", ["+1", "1.10", "-0", "1e3", "9223372036854775808", "2026-02-30", "true", "%FF"]
)
def test_a_value_that_a_type_would_change_stays_text(text):
    assert loaded(put(f"k={text}/a.jsonl", "{}")) == [{"k": text}]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("env=prod/lake/y=1/run/m=2/a.jsonl", {"m": 2}),
        ("env=prod/lake/y=1/**/*.jsonl", {"y": 1, "m": 2}),
        ("env=prod/lake/**/*.jsonl", {"y": 1, "m": 2}),
    ],
)
def test_folders_above_the_lake_are_not_partitions(pattern, expected):
    put("env=prod/lake/y=1/run/m=2/a.jsonl", "{}")
    assert loaded(pattern) == [expected]


@pytest.mark.parametrize("format", ["jsonl", "parquet", "csv"])
def test_rowmills_own_folder_reads_back_as_it_was_written(format):
    records = [{"n": "1", "Land": "x" * 200}, {"n": "2", "Land": "007"}, {"n": "3", "Land": ""}]
    records += [{"n": "4"}] if format == "jsonl" else []
    rowmill.load(records, "own/", partition_by="land", output_format=format)
    rowmill.load(records, f"plain.{format}")
    assert by_n(loaded(f"own/**/*.{format}")) == loaded(f"plain.{format}")


def test_sparks_markers_and_uncommitted_attempts_are_not_read():
    put("lake/k=1/part-00000.json", '{"n": 1}')
    put("lake/_temporary/0/attempt_1/k=1/part-00000.json", '{"n": 1}')
    put("lake/_SUCCESS", "")
    assert loaded("lake/**") == [{"n": 1, "k": 1}]


@pytest.mark.parametrize(
    ("ending", "content", "mend"),
    [
        ("csv", "n,m\n1,a\nbad,b\n", ("bad", "2")),
        ("csv", "n,m\n1,a\n2,b,bad\n", (",bad", "")),
        ("jsonl", '{"n":1}\n{"n":"bad","m":"b"}\n', ('"bad"', "2")),
        ("jsonl", '{"n":1}\n\n{"n":bad,"m":"b"}\n', ("bad", "2")),
    ],
)
def test_an_exported_reject_has_its_partition(ending, content, mend):
    fields = schema(n="integer", m="string", k="string")
    report = rowmill.load(put(f"k=x%2C%22y/a.{ending}", content), "first.jsonl", schema=fields)
    export_rejects(report.reject_file, name := f"again.{ending}")
    write(name, Path(name).read_text().replace(*mend))
    assert loaded(name, schema=fields) == [{"n": 2, "m": "b", "k": 'x,"y'}]


def test_a_parquet_reject_has_its_partition():
    write_lake("parquet")
    fields = schema(n={"type": "integer", "constraints": {"minimum": 1}})
    export_rejects(rowmill.load("lake/**/*.parquet", "out.jsonl", schema=fields).reject_file, "again.parquet")
    assert pq.read_table("again.parquet").to_pylist() == ROWS[:1]
