"""The parts of a folder agree in their columns. DuckDB, which goes by the first part, reads them back."""

import glob
import time
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest

import rowmill
from tests.support import running
from tests.support.loopback import wait_until
from tests.support.running import read_jsonl, write
from tests.support.tables import schema

NOON = datetime(2026, 1, 31, 12)


def add(part, records, folder="out/", **settings):
    settings = {"output_format": "parquet", "max_rejects": "100%"} | settings
    return rowmill.load(records, folder, part=part, **settings)


def schemas():
    return {pq.read_schema(path) for path in Path("out").rglob("*.parquet")}


def column(name):
    return [
        row[name]
        for path in sorted(Path("out").rglob("*.parquet"))
        for row in pq.read_table(path).to_pylist()
    ]


@pytest.mark.parametrize(
    ("first", "fitting", "stored", "unfit"),
    [
        (1, 2.0, 2, 10.5),
        (1, 2, 2, "ten"),
        (1, "2", 2, "02134"),
        (1, 2, 2, 2**70),
        (1, None, None, True),
        (0.5, 2, 2.0, 2**53 + 1),
        (Decimal("0.50"), 0.1, Decimal("0.10"), 0.125),
        (True, False, False, 1),
        (date(2026, 1, 1), "2026-01-31", date(2026, 1, 31), "2026-02-30"),
        (date(2026, 1, 1), date(2026, 1, 31), date(2026, 1, 31), NOON),
        (NOON, NOON, NOON, NOON.replace(tzinfo=UTC)),
        (NOON.replace(tzinfo=UTC), NOON.replace(tzinfo=UTC), NOON.replace(tzinfo=UTC), NOON),
        (NOON.replace(tzinfo=UTC), "2026-01-31T12:00:00Z", NOON.replace(tzinfo=UTC), "soon"),
    ],
)
def test_a_later_value_takes_the_folders_type_or_is_rejected(first, fitting, stored, unfit):
    add("a", [{"v": first}])
    report = add("b", [{"v": unfit}, {"v": fitting}])
    assert len(schemas()) == 1 and column("v") == [first, stored]
    assert [(each["line"], each["field"]) for each in read_jsonl(report.reject_file)] == [(1, "v")]


def test_duckdb_reads_no_rounded_value_from_any_partition():
    add("a", [{"k": "x", "v": 1}], partition_by="k")
    report = add("b", [{"k": "y", "v": 10.5}, {"k": "y", "v": 11}], partition_by="k")
    assert duckdb.sql("select v from 'out/**/*.parquet' order by v").fetchall() == [(1,), (11,)]
    assert (report.delivered, report.rejected) == (1, 1)


def test_a_column_that_was_all_null_is_text_and_takes_any_value():
    add("a", [{"v": None}])
    report = add("b", [{"v": 10.5}, {"v": 3}])
    assert len(schemas()) == 1 and column("v") == [None, "10.5", "3.0"] and report.notes


def test_a_new_column_goes_last_and_keeps_its_type_in_later_parts():
    add("c", [{"Id": 1, "v": 1}])
    add("a", [{"new": 1, "id": 2}])
    assert add("b", [{"new": 1.5}, {"v": 3}]).rejected == 1
    rows = duckdb.sql("from read_parquet('out/*.parquet', union_by_name = true)")
    assert (rows.columns, rows.fetchall()) == (
        ["Id", "v", "new"],
        [(2, None, 1), (None, 3, None), (1, 1, None)],
    )


def test_nested_and_binary_values_fit_only_where_they_do_not_change():
    add("a", pl.DataFrame({"list": [[1]], "text": ["x"]}))
    later = {"list": [[2.0], [2.5], [3.0]], "text": [None, None, b"\xff"]}
    assert add("b", pl.DataFrame(later)).rejected == 2 and column("list") == [[1], [2]]


def test_a_part_that_is_replaced_does_not_bind_its_replacement():
    add("a", [{"v": 1}])
    add("a", [{"v": 1.5}], overwrite=True)
    assert column("v") == [1.5]


def test_of_two_runs_that_give_a_column_two_types_the_later_fails():
    def records():
        add("other", [{"v": 1}])
        yield {"v": 1.5}

    with pytest.raises(rowmill.RowmillError, match="another run has just given v another type"):
        add("mine", records())
    assert column("v") == [1]


def test_the_partitions_of_one_run_agree_on_a_timestamps_zone():
    records = [{"k": "a", "t": None}] * 2500 + [{"k": "b", "t": "2026-01-31T12:00:00Z"}]
    rowmill.load(
        records, "out/", partition_by="k", output_format="parquet", schema=schema(k="string", t="datetime")
    )
    assert len(schemas()) == 1 and column("t")[-1] == NOON.replace(tzinfo=UTC)


def test_csv_parts_have_their_columns_in_one_order():
    add("a", write("a.csv", "x,y,z\n1,2,3\n"), output_format="csv")
    add("b", write("b.csv", "new,z,x\n4,5,6\n"), output_format="csv")
    assert Path("out/part-b-0.csv").read_text() == "x,y,z,new\n6,,5,4\n"


def test_parts_on_s3_agree(bucket):
    add("a", [{"v": 1}], bucket.url("out/"))
    assert add("b", [{"v": 10.5}, {"v": 2.0}], bucket.url("out/")).rejected == 1
    parts = [pl.read_parquet(data)["v"] for data in bucket.all().values()]
    assert [(part.dtype, part.to_list()) for part in parts] == [(pl.Int64, [1]), (pl.Int64, [2])]


def test_the_rounds_of_a_followed_pipe_agree():
    arguments = ["--follow", "--roll-seconds", "1", "--output-format", "parquet"]
    with running.start("load", "-", "out/", *arguments) as process:
        process.stdin.write(b'{"v":1}\n')
        process.stdin.flush()
        while process.poll() is None and not glob.glob("out/*.parquet"):
            time.sleep(0.05)
        process.communicate(b'{"v":10.5}\n{"v":2}\n')
    assert process.returncode == 3 and duckdb.sql("from 'out/*.parquet'").fetchall() == [(1,), (2,)]


def test_a_series_of_parquet_files_agrees_in_type():
    rowmill.load([{"a": 1}], "out.parquet", part="1")
    records = [{"b": NOON, "a": 2.0}, {"b": NOON, "a": 10.5}]
    report = rowmill.load(records, "out.parquet", part="2")
    assert (report.delivered, report.rejected) == (1, 1)
    assert duckdb.sql("SELECT a FROM 'out-*.parquet'").fetchall() == [(1,), (2,)]
    assert pq.read_table("out-2.parquet").to_pylist() == [{"b": NOON, "a": 2}]


def test_a_file_of_a_series_does_not_follow_the_one_that_it_replaces():
    rowmill.load([{"a": 1}], "out.parquet", part="1")
    rowmill.load([{"a": 10.5}], "out.parquet", part="1", overwrite=True)
    assert pq.read_table("out-1.parquet").to_pylist() == [{"a": 10.5}]


def test_the_files_that_follow_rolls_agree_in_type():
    with running.start("load", "-", "out.parquet", "--follow", "--roll-seconds", 1) as process:
        process.stdin.write(b'{"a":1}\n')
        process.stdin.flush()
        wait_until(lambda: list(Path().glob("out-*.parquet")))
        process.communicate(b'{"a":10.5}\n{"a":2}\n')
    assert duckdb.sql("SELECT a FROM 'out-*.parquet' ORDER BY a").fetchall() == [(1,), (2,)]
    assert [reject["raw"] for reject in read_jsonl(*Path().glob("*.rejects.jsonl"))] == ['{"a":10.5}']
