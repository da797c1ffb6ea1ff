"""Loads from a PostgreSQL table, beside psql, ConnectorX and dlt."""

import shlex
import subprocess
import sys

from benchmarks.loads.jobs import Side, _create_table
from benchmarks.measure import ROWMILL
from tests.support.postgres import PROGRAMS

_CONNECTORX = """
import connectorx
from pyarrow import parquet
parquet.write_table(connectorx.read_sql({url!r}, "SELECT * FROM origin", return_type="arrow"), "out.parquet")
"""
_DLT = """
import os
os.environ |= {{"RUNTIME__DLTHUB_TELEMETRY": "false", "DLT_DATA_DIR": "state"}}
import dlt
from dlt.sources.sql_database import sql_table
destination = dlt.destinations.postgres({url!r})
pipeline = dlt.pipeline("bench", pipelines_dir="state", destination=destination, dataset_name="copied")
table = sql_table({url!r}, table="origin", backend="connectorx")
pipeline.run(table, table_name="orders", loader_file_format="parquet")
"""


def _psql(setting, *statements):
    flags = [f"--command={statement}" for statement in statements]
    return [PROGRAMS / "psql", setting.postgres().url, "--quiet", "--set=ON_ERROR_STOP=1", *flags]


def _running(command):
    return lambda folder: subprocess.run(command, cwd=folder, check=True)


def _origin(setting):
    """Put the case's CSV file in the table `origin`, and return the table's URL."""
    statements = [
        "SET client_min_messages = warning; DROP TABLE IF EXISTS origin",
        _create_table("origin", setting.source, has_key=False),
        f"\\copy origin FROM {setting.source.path} CSV HEADER",
        "VACUUM (FREEZE, ANALYZE) origin",
        "CHECKPOINT",
    ]
    _running(_psql(setting, *statements))(setting.folder)
    return f"{setting.postgres().url}?table=origin"


def to_parquet(setting):
    code = _CONNECTORX.format(url=setting.postgres().url)
    ours = Side("rowmill", [ROWMILL, "load", _origin(setting), "out.parquet"], "out.parquet")
    return ours, Side("ConnectorX", [sys.executable, "-c", code], "out.parquet")


def to_postgresql(setting):
    """Each side makes the table. Both tables are on one server."""
    url = setting.postgres().url
    reading = _psql(setting, "COPY origin TO STDOUT")
    writing = _psql(setting, "CREATE TABLE copied.orders (LIKE origin)", "COPY copied.orders FROM STDIN")
    commands = {
        "rowmill": [ROWMILL, "load", _origin(setting), f"{url}?table=copied.orders"],
        "psql": ["sh", "-c", " | ".join(shlex.join(map(str, each)) for each in (reading, writing))],
        "dlt": [sys.executable, "-c", _DLT.format(url=url.replace("@", ":unused@"))],  # it demands a password
    }
    clear = "SET client_min_messages = warning; DROP SCHEMA IF EXISTS copied CASCADE; CREATE SCHEMA copied"
    prepare = _running(_psql(setting, clear, "CHECKPOINT"))
    export = _running(_psql(setting, "SET TimeZone = UTC", "\\copy copied.orders TO out.csv CSV HEADER"))
    return [Side(name, command, "out.csv", export, prepare) for name, command in commands.items()]
