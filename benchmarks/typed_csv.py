"""A dirty CSV file, typed, to Parquet: beside DuckDB and dlt; and its memory at ten times the size."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import polars as pl

from benchmarks import orders
from benchmarks.measure import ROWMILL, agree, describe_machine, fresh, ratio, run, side_by_side

ROWS, DLT_ROWS = 2_000_000, 100_000

DUCKDB = f"""
import duckdb
duckdb.sql('SET enable_progress_bar = false')
duckdb.sql('''
    COPY (FROM read_csv('in.csv', header = true, auto_detect = false, store_rejects = true,
        columns = {orders.SQL_COLUMNS}))
    TO 'duckdb.parquet'
''')
duckdb.sql("COPY reject_errors TO 'duckdb.rejects.jsonl' (FORMAT json)")
"""
DLT = f"""
import csv, dlt
kinds = dict(integer="bigint", string="text", number="double", boolean="bool", date="date")
kinds["datetime"] = "timestamp"
columns = {{field["name"]: {{"data_type": kinds[field["type"]]}} for field in {orders.FIELDS}}}

@dlt.resource(name="orders", columns=columns, schema_contract={{"data_type": "discard_row"}})
def rows():
    with open("in.csv", encoding="utf-8", newline="") as file:
        yield from (row for row in csv.DictReader(file) if None not in row and None not in row.values())

place = dlt.destinations.filesystem("dlt-out")
dlt.pipeline("orders", pipelines_dir="dlt-state", destination=place).run(rows(), loader_file_format="parquet")
"""


def rejected_lines(folder):
    with open(folder / "rowmill.rejects.jsonl", "rb") as file:
        return [json.loads(line)["line"] for line in file]


def main(folder):
    def load():
        fresh(folder, "rowmill*")
        return run(
            [ROWMILL, "load", "in.csv", "rowmill.parquet", "--schema", "schema.json"],
            cwd=folder,
            succeeds=(3,),
        )

    def duckdb():
        fresh(folder, "duckdb*")
        return run([sys.executable, "-c", DUCKDB], cwd=folder)

    def dlt():
        for old in folder.glob("dlt-*"):
            shutil.rmtree(old)
        quiet = os.environ | {"RUNTIME__DLTHUB_TELEMETRY": "false", "HOME": str(folder)}
        return run([sys.executable, "-c", DLT], cwd=folder, env=quiet)

    orders.write(folder, DLT_ROWS)
    (slow,) = side_by_side(f"{DLT_ROWS:,} rows", {"dlt": dlt}, rounds=3).values()
    load()
    ids = [
        sorted(pl.read_parquet(folder / name)["id"]) for name in ("rowmill.parquet", "dlt-out/**/*.parquet")
    ]
    agree("rowmill, dlt", *ids)

    bad = orders.write(folder, ROWS)
    title = f"2M rows, {(folder / 'in.csv').stat().st_size / 1e6:.0f} MB, {len(bad):,} to reject"
    ours, theirs = side_by_side(
        title, {"rowmill load": load, "DuckDB store_rejects": duckdb}, rounds=7
    ).values()
    agree(
        "rowmill, DuckDB",
        pl.read_parquet(folder / "rowmill.parquet").equals(pl.read_parquet(folder / "duckdb.parquet")),
        True,
    )
    agree("the lines of the rejects", rejected_lines(folder), bad)
    ratio("CPU, rowmill / DuckDB", ours.cpu / theirs.cpu, at_most=1.25)
    ratio("wall, rowmill / DuckDB", ours.wall / theirs.wall, at_most=1)
    ratio("rows a CPU second, rowmill / dlt", (ROWS / ours.cpu) / (DLT_ROWS / slow.cpu), at_least=10)

    bad = orders.write(folder, 10 * ROWS)
    (large,) = side_by_side("20M rows", {"rowmill load": load}, rounds=1).values()
    agree("the lines of the rejects", rejected_lines(folder), bad)
    ratio("memory, 20M / 2M", large.tree_mb / ours.tree_mb, at_most=1.2)
    ratio("MB at 20M", large.tree_mb, at_most=400)


if __name__ == "__main__":
    describe_machine()
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
