"""A typed CSV file into PostgreSQL, beside psql's \\copy."""

import tempfile
from pathlib import Path

from benchmarks import orders
from benchmarks.measure import ROWMILL, agree, describe_machine, ratio, run, side_by_side
from tests.support.postgres import PROGRAMS, PostgreSQL


def main(folder, server):
    def into(table, *command):
        def contender():
            columns = ", ".join(f"{name} {kind}" for name, kind in orders.SQL_COLUMNS.items())
            server.sql(
                f"DROP TABLE IF EXISTS {table}; "
                f"CREATE TABLE {table} ({columns}) WITH (autovacuum_enabled = off)"
            )
            server.sql("CHECKPOINT")
            return run(command, cwd=folder)

        return contender

    orders.write(folder, 1_000_000, dirty=False)
    contenders = {
        "rowmill load": into(
            "ours", ROWMILL, "load", "in.csv", f"{server.url}?table=ours", "--schema", "schema.json"
        ),
        "psql \\copy": into(
            "theirs", PROGRAMS / "psql", server.url, "-qc", "\\copy theirs FROM in.csv CSV HEADER"
        ),
    }
    ours, theirs = side_by_side("1M rows of ten columns; CPU is the client's", contenders, rounds=5).values()
    sums = (
        server.sql(f"SELECT count(*), sum(hashtext(t::text)) FROM {table} t") for table in ("ours", "theirs")
    )
    agree("the two tables", *sums)
    ratio("wall, rowmill / psql", ours.wall / theirs.wall, at_most=2)


if __name__ == "__main__":
    describe_machine()
    with tempfile.TemporaryDirectory() as temporary, PostgreSQL(fsync=True) as postgres:
        main(Path(temporary), postgres)
