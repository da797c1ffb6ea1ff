"""Loads of a DuckDB table, beside DuckDB's own."""

import duckdb

from benchmarks.loads.jobs import Side, _create_table, _duckdb, _load, _old_rows

FILE = "out.duckdb"


def _execute(folder, statement):
    with duckdb.connect(folder / FILE) as connection:
        connection.execute(statement)


def _export(folder):
    _execute(folder, f"COPY (FROM orders ORDER BY id) TO '{folder}/out.parquet'")


def _sides(setting, mode, statement, **more):
    command = _load(setting, f"duckdb:///{FILE}?table=orders&mode={mode}")
    theirs = _duckdb("out.parquet", statement, database=FILE, export=_export, **more)
    return Side("rowmill", command, "out.parquet", _export, **more), theirs


def new_table(setting):
    return _sides(setting, "append", f"CREATE TABLE orders AS FROM {setting.source.read_in_duckdb()}")


def upsert(setting):
    create, old_rows = _create_table("orders", setting.source, has_key=True), _old_rows(setting)

    def prepare(folder):
        _execute(folder, f"{create}; COPY orders FROM '{folder / old_rows}' (HEADER)")

    statement = f"INSERT OR REPLACE INTO orders FROM {setting.source.read_in_duckdb()}"
    return _sides(setting, "upsert", statement, prepare=prepare)
