"""An incremental run with nothing new, on a large indexed table and on a small one."""

import argparse
import os
import sqlite3
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import rowmill
from benchmarks.measure import ROWMILL, agree, describe_machine, ratio, run, side_by_side
from tests.support.postgres import PostgreSQL

SMALL = 1000
_NUMBERS = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {})"
_TIMES = {
    "PostgreSQL": "timestamp '2020-01-01' + n / 3 * interval '1 second'",
    "SQLite": "datetime('2020-01-01', (n / 3) || ' seconds')",
}


def in_sqlite(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute(statement)


def copied(kind, execute, source, destination, rows):
    """Fill a table in which three rows share each time, copy it, and return the arguments of that copy."""
    table = f"orders_{rows}"
    execute(f"CREATE TABLE {table} (id integer PRIMARY KEY, note text, updated_at timestamp)")
    execute(
        f"{_NUMBERS.format(rows)} INSERT INTO {table} SELECT n, 'order ' || n, {_TIMES[kind]} FROM numbers"
    )
    execute(f"CREATE INDEX {table}_time ON {table} (updated_at)")
    execute(f"ANALYZE {table}")
    arguments = f"{source}?table={table}&cursor=updated_at", f"{destination}?table=copy_{rows}"
    agree("the first copy", rowmill.load(*arguments).delivered, rows)
    return arguments


def compare(kind, execute, source, destination, rows, rounds):
    copies = {size: copied(kind, execute, source, destination, size) for size in (SMALL, rows)}
    contenders = {
        f"{size:,} rows": partial(run, [ROWMILL, "load", "--quiet", *arguments], watch_memory=False)
        for size, arguments in copies.items()
    }
    small, large = side_by_side(f"{kind} to {kind}, with nothing new", contenders, rounds).values()
    agree("the rows that are new", 0, *(rowmill.load(*arguments).read for arguments in copies.values()))
    ratio(f"wall, {rows:,} rows / {SMALL:,}", large.wall / small.wall)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.incremental", description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000, help="the rows of the large table")
    parser.add_argument("--rounds", type=int, default=9, help="take the median of this many runs")
    given = parser.parse_args()
    describe_machine()
    with tempfile.TemporaryDirectory() as temporary, PostgreSQL(fsync=True) as server:
        folder, sizes = Path(temporary), (given.rows, given.rounds)
        os.environ["ROWMILL_HOME"] = str(folder / "home")
        server.sql("CREATE DATABASE copies")
        compare("PostgreSQL", server.sql, server.url, f"{server.url.rpartition('/')[0]}/copies", *sizes)
        source, destination = (f"sqlite:///{folder / name}" for name in ("source.db", "copies.db"))
        compare("SQLite", partial(in_sqlite, folder / "source.db"), source, destination, *sizes)


if __name__ == "__main__":
    main()
