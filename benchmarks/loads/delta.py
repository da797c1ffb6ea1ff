"""Loads into and out of a Delta table, beside Polars' `write_delta` and `scan_delta`."""

import polars as pl

from benchmarks.loads import inputs, jobs


def _write_table(query, path):
    inputs.connect().sql(query).pl().write_delta(path)


TABLE = inputs.Input("in.delta", "", _write_table)


def _polars(code):
    return jobs._python(f"import polars as pl; from polars import *; {code}")


def to_delta(mode):
    """Appends to a new table, or upserts into one that has every second row already."""

    def job(setting):
        rows = inputs.select(setting.source.columns, setting.rows)
        dtypes = dict(inputs.connect().sql(f"FROM ({rows}) LIMIT 0").pl().schema)
        code = f"pl.read_csv('../in.csv', schema={dtypes!r}).write_delta('out'"
        if mode == "upsert":
            how = {"predicate": "s.id = t.id", "source_alias": "s", "target_alias": "t"}
            code += f", mode='merge', delta_merge_options={how!r})"
            code += ".when_matched_update_all().when_not_matched_insert_all().execute("

        def prepare(folder):
            if mode == "upsert":
                inputs.connect().sql(rows).pl().gather_every(2).write_delta(folder / "out")

        def export(folder):
            pl.read_delta(folder / "out").write_parquet(folder / "out.parquet")

        url = "delta:///out?mode=upsert&key=id" if mode == "upsert" else "delta:///out"
        commands = {"rowmill": jobs._load(setting, url), "Polars": _polars(f"{code})")}
        return [jobs.Side(name, each, "out.parquet", export, prepare) for name, each in commands.items()]

    return job


def to_parquet(setting):
    commands = {
        "rowmill": [jobs.ROWMILL, "load", "delta:///../in.delta", "out.parquet"],
        "Polars": _polars("pl.scan_delta('../in.delta').sink_parquet('out.parquet', compression='snappy')"),
    }
    return [jobs.Side(name, command, "out.parquet") for name, command in commands.items()]
