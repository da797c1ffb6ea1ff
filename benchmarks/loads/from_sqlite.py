"""A load from a SQLite table, beside ConnectorX, which also gives dates and booleans their types."""

import subprocess
import sys

from benchmarks.loads.jobs import Side, _create_table
from benchmarks.measure import ROWMILL

_CONNECTORX = """
import connectorx
from pyarrow import parquet
parquet.write_table(connectorx.read_sql({url!r}, "SELECT * FROM origin", return_type="arrow"), "out.parquet")
"""


def to_parquet(setting):
    statements = [
        "DROP TABLE IF EXISTS origin",
        _create_table("origin", setting.source, has_key=False),
        f".import --csv --skip 1 {setting.source.path} origin",
        "UPDATE origin SET paid = paid = 'true', note = nullif(note, '')",
    ]
    subprocess.run(["sqlite3", "-bail", "origin.db", *statements], cwd=setting.folder, check=True)
    path = setting.folder / "origin.db"
    ours = [ROWMILL, "load", f"sqlite:///{path}?table=origin", "out.parquet"]
    theirs = [sys.executable, "-c", _CONNECTORX.format(url=f"sqlite://{path}")]
    return Side("rowmill", ours, "out.parquet"), Side("ConnectorX", theirs, "out.parquet")
