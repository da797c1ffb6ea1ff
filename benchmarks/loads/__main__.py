"""Everyday loads, each beside the fastest ordinary way to do it without rowmill."""

import argparse
import os
import shutil
import statistics
import tempfile
from contextlib import ExitStack
from fnmatch import fnmatch
from functools import cache, partial
from pathlib import Path

from benchmarks.loads.cases import CASES
from benchmarks.loads.inputs import connect, select
from benchmarks.loads.jobs import Setting
from benchmarks.measure import agree, describe_machine, run, side_by_side
from tests.support.postgres import PostgreSQL

MIN_ROWS = 100
EXIT_WITH_REJECTS = 3


def fingerprint(path, columns):
    """A result's column names, its number of rows, and a sum of their hashes, in any order.

    Cells are cast to the types of the input's `columns`, since each side chooses how to store a value.
    """
    if path.name.endswith((".csv", ".csv.gz")):
        reader = f"read_csv('{path}', header = true, all_varchar = true, delim = ',', quote = '\"')"
    else:
        reader = f"'{path}'"
    connection = connect()
    names = sorted(connection.sql(f"FROM {reader}").columns)
    cells = []
    for name in names:
        column = columns.get(name)
        if column and column.is_nested:
            cells.append(f"{name}::JSON::{column.type}")
        else:
            cells.append(f"nullif({name}::VARCHAR, '')::{column.type if column else 'VARCHAR'}")
    return names, *connection.execute(
        f"SELECT count(*), sum(hash({', '.join(cells)})) FROM {reader}"
    ).fetchone()


def time_side(side, setting, results):
    """Runs one side in an empty folder, and on its first run adds its result's fingerprint to `results`."""
    folder = setting.folder / side.name
    folder.mkdir()
    os.environ["ROWMILL_HOME"] = str(folder / "home")
    side.prepare(folder)
    figures = run(
        side.command, cwd=folder, succeeds=(0, EXIT_WITH_REJECTS) if side.name == "rowmill" else (0,)
    )
    if (own_timing := folder / "seconds").exists():
        figures.wall = float(own_timing.read_text())
    if side.name not in results:
        side.export(folder)
        results[side.name] = fingerprint(folder / side.result, setting.source.columns)
    shutil.rmtree(folder)
    return figures


def measure(case, scale, rounds, postgres):
    """Returns the peer's name, and rowmill's wall time as a multiple of the peer's."""
    rows = max(MIN_ROWS, round(case.rows * scale))
    with tempfile.TemporaryDirectory() as temporary:
        setting = Setting(case.source, rows, Path(temporary), postgres)
        case.source.write(select(case.source.columns, rows), setting.folder / case.source.path)
        ours, theirs = case.job(setting)
        results = {}
        contenders = {side.name: partial(time_side, side, setting, results) for side in (ours, theirs)}
        figures = side_by_side(f"{case.name}, {rows:,} rows", contenders, rounds)
    agree(f"{case.name}: {results}", *results.values())
    return theirs.name, figures[ours.name].wall / figures[theirs.name].wall


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.loads", description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiply each case's rows by this")
    parser.add_argument("--rounds", type=int, default=3, help="take the median of this many runs")
    parser.add_argument(
        "--only", nargs="+", default=["*"], metavar="GLOB", help="run the cases of these names"
    )
    arguments = parser.parse_args()
    for pattern in arguments.only:
        if not any(fnmatch(case.name, pattern) for case in CASES):
            parser.error(f"no case matches {pattern}. The cases: {', '.join(case.name for case in CASES)}")
    cases = [case for case in CASES if any(fnmatch(case.name, pattern) for pattern in arguments.only)]

    describe_machine()
    peers, ratios = {}, {}
    with ExitStack() as servers:
        postgres = cache(lambda: servers.enter_context(PostgreSQL(fsync=True)))
        for case in cases:
            peers[case.name], ratios[case.name] = measure(case, arguments.scale, arguments.rounds, postgres)

    print("\nWall time, rowmill / peer")
    for name, ratio in ratios.items():
        print(f"  {name:28}{ratio:9.2f}  {peers[name]}")
    best, worst = min(ratios, key=ratios.get), max(ratios, key=ratios.get)
    print(f"\n  {f'geometric mean of {len(ratios)}':28}{statistics.geometric_mean(ratios.values()):9.2f}")
    print(f"  {'best':28}{ratios[best]:9.2f}  {best}")
    print(f"  {'worst':28}{ratios[worst]:9.2f}  {worst}")


if __name__ == "__main__":
    main()
