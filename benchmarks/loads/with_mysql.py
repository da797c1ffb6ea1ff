"""Loads into and out of MariaDB, beside its client's LOAD DATA and ConnectorX."""

import atexit
import subprocess
import sys
from contextlib import ExitStack
from functools import cache

import rowmill
from benchmarks.loads.from_postgresql import _CONNECTORX
from benchmarks.loads.jobs import Side, _load
from benchmarks.measure import ROWMILL
from tests.support.mariadb import MariaDB

_TYPES = {"VARCHAR": "text", "TIMESTAMP": "datetime(6)"}


@cache
def _server():
    running = ExitStack()
    atexit.register(running.close)
    return running.enter_context(MariaDB("--innodb-buffer-pool-size=1G", fsync=True))


def _create(table, source):
    columns = ", ".join(f"{name} {_TYPES.get(each.type, each.type)}" for name, each in source.columns.items())
    _server().sql(
        f"DROP TABLE IF EXISTS {table}, _rowmill_loads", f"CREATE TABLE {table} ({columns}) CHARSET utf8mb4"
    )


def _load_data(table, source, path):
    """Return the client's command. LOAD DATA reads neither `true` nor an empty cell by itself."""
    targets, assignments = [], []
    for name, column in source.columns.items():
        is_plain = column.type != "BOOLEAN" and "NULL" not in column.value.upper()
        targets.append(name if is_plain else f"@{name}")
        if not is_plain:
            assignments.append(f"{name} = nullif(@{name}, '')" + " = 'true'" * (column.type == "BOOLEAN"))
    statement = (
        f"LOAD DATA LOCAL INFILE '{path}' INTO TABLE {table} CHARACTER SET utf8mb4 FIELDS TERMINATED BY ',' "
        f"OPTIONALLY ENCLOSED BY '\"' ESCAPED BY '' IGNORE 1 LINES "
        f"({', '.join(targets)}) SET {', '.join(assignments)}"
    )
    return _server().client("--local-infile", "--execute", statement)


def to_mysql(setting):
    """Both sides append to a table that exists."""
    url, source = f"{_server().url}?table=orders", setting.source
    commands = {
        "rowmill": _load(setting, url),
        "LOAD DATA": _load_data("orders", source, f"../{source.path}"),
    }

    def export(folder):
        rowmill.load(url, folder / "out.parquet")

    return [
        Side(name, command, "out.parquet", export, lambda folder: _create("orders", source))
        for name, command in commands.items()
    ]


def to_parquet(setting):
    url, source = _server().url, setting.source
    _create("origin", source)
    subprocess.run(_load_data("origin", source, source.path), cwd=setting.folder, check=True)
    ours = Side("rowmill", [ROWMILL, "load", f"{url}?table=origin", "out.parquet"], "out.parquet")
    return ours, Side("ConnectorX", [sys.executable, "-c", _CONNECTORX.format(url=url)], "out.parquet")
