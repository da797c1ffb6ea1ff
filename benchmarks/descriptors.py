"""A resource descriptor to JSON Lines, beside DaCHS without its database; then ten times the rows.

DACHS_RUNNER names a program that runs a descriptor in DaCHS and prints {"table": ..., "row": ...} lines or,
with --count, only how many there are.
"""

import json
import os
import shutil
import tempfile
from datetime import datetime, timedelta
from pathlib import Path
from subprocess import DEVNULL

from benchmarks.measure import ROWMILL, agree, describe_machine, ratio, run, side_by_side, writing


def lay_out(folder, count):
    (folder / "data").mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("stars.rd"), folder / "q.rd")
    with open(folder / "data/in.csv", "w") as file:
        file.write("id,name,ra,dec,mag,seen,good,plx_mas\n")
        for n in range(count):
            seen = datetime(2020, 1, 1) + timedelta(seconds=157 * n)
            mag = "" if n % 10 == 0 else f"{5 + n % 1500 / 100:.2f}"
            file.write(
                f"{n}, star {n},{n * 7919 % 360000 / 1000:.3f},{n * 104729 % 180000 / 1000 - 90:.3f},"
                f"{mag},{seen.isoformat()},{'true' if n % 3 else 'false'},{n % 5000 / 10:.1f}\n"
            )
    return writing(folder, "out/*", ROWMILL, "rd", "import", "q.rd", "--to", "out")


def beside_dachs(folder, ours, runner):
    def printing():
        with open(folder / "dachs.jsonl", "wb") as output:
            return run([runner, "q.rd"], cwd=folder, stdout=output)

    contenders = {
        "rowmill": ours,
        "DaCHS, to JSON Lines": printing,
        "DaCHS, only counting": lambda: run([runner, "--count", "q.rd"], cwd=folder, stdout=DEVNULL),
    }
    figures, *peers = side_by_side("200k rows of CSV", contenders, rounds=5).values()
    with open(folder / "out/main.jsonl") as mine, open(folder / "dachs.jsonl") as theirs:
        agree("rowmill, DaCHS", list(map(json.loads, mine)), [json.loads(line)["row"] for line in theirs])
    for name, peer in zip(list(contenders)[1:], peers, strict=True):
        ratio(f"wall, {name} / rowmill", peer.wall / figures.wall)


def main():
    describe_machine()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        contenders = {
            f"{count:,} rows": lay_out(folder / str(count), count) for count in (200_000, 2_000_000)
        }
        if runner := os.environ.get("DACHS_RUNNER"):
            beside_dachs(folder / "200000", contenders["200,000 rows"], runner)
        else:
            print("DACHS_RUNNER is not set, so there is no comparison with DaCHS")
        small, large = side_by_side("Ten times the rows", contenders, rounds=3).values()
        ratio("memory, 2M / 200k", large.tree_mb / small.tree_mb)


if __name__ == "__main__":
    main()
