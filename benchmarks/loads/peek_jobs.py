"""`rowmill peek --all` beside DuckDB's SUMMARIZE."""

import json

import polars as pl

from benchmarks.loads.jobs import Side, _copy_to, _duckdb
from benchmarks.measure import ROWMILL


def summarize(setting):
    """Both sides profile every row. Their results are each column's name, and an integer column's range."""

    def export_ours(folder):
        columns = json.loads((folder / "peek.json").read_text())["columns"]
        _write_ranges(pl.DataFrame(columns), "integer", folder)

    def export_theirs(folder):
        summary = pl.read_csv(folder / "summary.csv", infer_schema=False)
        _write_ranges(summary.rename({"column_name": "name", "column_type": "type"}), "BIGINT", folder)

    script = '"$0" peek "$1" --all --json > peek.json'
    ours = Side("rowmill", ["sh", "-c", script, ROWMILL, f"../{setting.source.path}"], "out.csv", export_ours)
    query = f"FROM (SUMMARIZE FROM {setting.source.read_in_duckdb()})"
    return ours, _duckdb("out.csv", _copy_to("summary.csv", query), export=export_theirs)


def _write_ranges(columns, integer_type, folder):
    span = pl.when(pl.col("type") == integer_type).then(pl.concat_str("min", "max", separator=" to "))
    columns.select(field="name", span=span).write_csv(folder / "out.csv")
