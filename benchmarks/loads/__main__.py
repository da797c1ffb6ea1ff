"""Everyday loads, each beside the fastest ordinary way to do it without rowmill."""

import argparse
import os
import shutil
import statistics
import tempfile
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatch
from functools import cache, partial
from pathlib import Path

from benchmarks.loads.cases import CASES
from benchmarks.loads.inputs import connect, select
from benchmarks.loads.jobs import WITHOUT, Setting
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


@contextmanager
def laid_out(case, rows, postgres):
    """Writes a case's input, and gives a contender for each side, and the fingerprints of those that ran."""
    with tempfile.TemporaryDirectory() as temporary:
        setting, results = Setting(case.source, rows, Path(temporary), postgres), {}
        case.source.write(select(case.source.columns, rows), setting.folder / case.source.path)
        yield {side.name: partial(time_side, side, setting, results) for side in case.job(setting)}, results


def compare_times(case, rows, rounds, postgres):
    """Returns rowmill's wall time as a multiple of each peer's."""
    with laid_out(case, rows, postgres) as (contenders, results):
        figures = side_by_side(f"{case.name}, {rows:,} rows", contenders, rounds)
    agree(f"{case.name}: {results}", *results.values())
    ours = figures.pop("rowmill")
    return {peer: ours.wall / theirs.wall for peer, theirs in figures.items()}


def compare_memory(case, rows, rounds, postgres):
    """Returns rowmill's peak memory in MB, and that for ten times the rows."""
    peaks = []
    for size in (rows, 10 * rows):
        with laid_out(case, size, postgres) as (contenders, _):
            figures = side_by_side(f"{case.name}, {size:,} rows", {"rowmill": contenders["rowmill"]}, rounds)
        peaks.append(figures["rowmill"].tree_mb)
    return peaks


def show_times(ratios):
    """The mean is of each load's first peer, unless that is rowmill itself."""
    print("\nWall time, rowmill / peer")
    for name, by_peer in ratios.items():
        print(
            f"  {name:28}" + "".join(f"{ratio:9.2f}  {peer:10}" for peer, ratio in by_peer.items()).rstrip()
        )
    firsts = {
        name: next(iter(by_peer.values())) for name, by_peer in ratios.items() if WITHOUT not in by_peer
    }
    if not firsts:
        return
    best, worst = min(firsts, key=firsts.get), max(firsts, key=firsts.get)
    print(f"\n  {f'geometric mean of {len(firsts)}':28}{statistics.geometric_mean(firsts.values()):9.2f}")
    print(f"  {'best':28}{firsts[best]:9.2f}  {best}")
    print(f"  {'worst':28}{firsts[worst]:9.2f}  {worst}")


def show_memory(peaks):
    print("\nPeak MB, and at ten times the rows")
    for name, (small, large) in peaks.items():
        print(f"  {name:28}{small:9.0f}{large:9.0f}{large / small:9.2f} times")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.loads", description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiply each case's rows by this")
    parser.add_argument("--rounds", type=int, default=3, help="take the median of this many runs")
    parser.add_argument(
        "--only", nargs="+", default=["*"], metavar="GLOB", help="run the cases of these names"
    )
    parser.add_argument(
        "--memory", action="store_true", help="run only rowmill, and again on ten times the rows"
    )
    arguments = parser.parse_args()
    for pattern in arguments.only:
        if not any(fnmatch(case.name, pattern) for case in CASES):
            parser.error(f"no case matches {pattern}. The cases: {', '.join(case.name for case in CASES)}")
    cases = [case for case in CASES if any(fnmatch(case.name, pattern) for pattern in arguments.only)]

    describe_machine()
    compare, show = (compare_memory, show_memory) if arguments.memory else (compare_times, show_times)
    found = {}
    with ExitStack() as servers:
        postgres = cache(lambda: servers.enter_context(PostgreSQL(fsync=True)))
        for case in cases:
            rows = max(MIN_ROWS, round(case.rows * arguments.scale))
            found[case.name] = compare(case, rows, arguments.rounds, postgres)
    show(found)


if __name__ == "__main__":
    main()
