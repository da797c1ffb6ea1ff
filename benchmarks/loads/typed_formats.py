"""The loads of Arrow and Avro. DuckDB needs extensions for both, so the peer is Polars."""

import sys

import fastavro
import polars as pl

from benchmarks.loads import inputs, jobs

_READ = {
    "in.parquet": "pl.scan_parquet('../in.parquet')",
    "in.arrow": "pl.scan_ipc('../in.arrow')",
    "in.avro": "pl.read_avro('../in.avro').lazy()",
}
_WRITE = {
    "parquet": "sink_parquet('out.parquet', compression='snappy')",
    "arrow": "sink_ipc('out.arrow')",
    "avro": "collect().write_avro('out.avro', 'deflate', 'Row')",
}


def _write_arrow(query, path):
    inputs.connect().sql(query).pl().write_ipc(path, compression="lz4", compat_level=pl.CompatLevel.oldest())


def _write_avro(query, path):
    """Polars gives the schema, and fastavro the small blocks that other programs write."""
    inputs.connect().sql(query).pl().write_avro(whole := path.with_suffix(".whole"), name="Row")
    with open(whole, "rb") as source, open(path, "wb") as out:
        records = fastavro.reader(source)
        fastavro.writer(out, records.writer_schema, records, codec="deflate")


ARROW = inputs.Input("in.arrow", "", _write_arrow)
AVRO = inputs.Input("in.avro", "", _write_avro)


def _export(extension):
    def export(folder):
        if extension != "parquet":
            read = pl.read_ipc if extension == "arrow" else pl.read_avro
            read(folder / f"out.{extension}").write_parquet(folder / "out.parquet")

    return export


def to_file(extension):
    def job(setting):
        path = setting.source.path
        code = f"import polars as pl; {_READ[path]}.{_WRITE[extension]}"
        commands = {
            "rowmill": [jobs.ROWMILL, "load", f"../{path}", f"out.{extension}"],
            "Polars": [sys.executable, "-c", code],
        }
        return [jobs.Side(name, each, "out.parquet", _export(extension)) for name, each in commands.items()]

    return job
