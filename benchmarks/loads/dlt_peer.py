"""dlt as a second peer, by its fastest path: Arrow batches to Parquet, and on to PostgreSQL by ADBC."""

import subprocess
import sys

from benchmarks.loads.jobs import Side
from tests.support.postgres import PROGRAMS

_ARROW_TYPES = {
    "BIGINT": "int64",
    "VARCHAR": "string",
    "DOUBLE": "double",
    "BOOLEAN": "bool",
    "DATE": "date32",
    "TIMESTAMP": "timestamp[us]",
}
_READERS = {
    "in.csv": """
from pyarrow import csv
converting = csv.ConvertOptions(column_types=types, strings_can_be_null=True)
batches = csv.open_csv("../in.csv", csv.ReadOptions(block_size=1 << 24), convert_options=converting)
""",
    "in.jsonl": """
from pyarrow import json
# Arrow's JSON reader has no dates.
schema = pyarrow.schema({name: kind.replace("date32", "timestamp[s]") for name, kind in types.items()})
parsing = json.ParseOptions(explicit_schema=schema)
batches = json.open_json("../in.jsonl", json.ReadOptions(block_size=1 << 24), parsing)
""",
}
_LOAD = """
import os
os.environ |= {{"RUNTIME__DLTHUB_TELEMETRY": "false", "DLT_DATA_DIR": "state"}}
import dlt, pyarrow
types = {types}
{reader}
pipeline = dlt.pipeline("bench", pipelines_dir="state", destination={destination}, dataset_name="peer")
pipeline.run(iter(batches), table_name="orders", loader_file_format="parquet")
"""


def _command(source, destination):
    """Without a schema Arrow detects the types, but it must be told to keep the postcodes' zeros."""
    types = {name: _ARROW_TYPES[kind] for name, kind in source.types().items()}
    types = types if source.has_schema else {"postcode": "string"}
    code = _LOAD.format(types=types, reader=_READERS[source.path], destination=destination)
    return [sys.executable, "-c", code]


def _to_parquet(setting):
    command = _command(setting.source, "dlt.destinations.filesystem('out')")
    return Side("dlt", command, "out/peer/orders/*.parquet")


def _to_postgresql(setting):
    url = setting.postgres().url

    def psql(*statements):
        command = [
            PROGRAMS / "psql",
            url,
            "--quiet",
            "--set=ON_ERROR_STOP=1",
            *(f"--command={each}" for each in statements),
        ]
        return lambda folder: subprocess.run(command, cwd=folder, check=True)

    export = psql("SET TimeZone = UTC", "\\copy peer.orders TO out.csv CSV HEADER")
    prepare = psql("SET client_min_messages = warning; DROP SCHEMA IF EXISTS peer CASCADE; CHECKPOINT")
    with_password = url.replace("@", ":unused@")  # dlt demands one
    command = _command(setting.source, f"dlt.destinations.postgres({with_password!r})")
    return Side("dlt", command, "out.csv", export, prepare)


def beside(job):
    """Adds dlt's side to a job that loads a Parquet file or PostgreSQL."""

    def with_dlt(setting):
        ours, theirs = job(setting)
        return ours, theirs, (_to_postgresql if theirs.name == "psql" else _to_parquet)(setting)

    return with_dlt
