"""How long the command takes to start, beside a Python that does nothing."""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import senzing_records
from benchmarks.measure import ROWMILL, agree, describe_machine, digest, fresh, ratio, run, side_by_side


def main(folder):
    def timed(*command):
        def contender():
            fresh(folder, "out*")
            return run(command, cwd=folder, stdout=subprocess.DEVNULL, watch_memory=False)

        return contender

    senzing_records.write(folder / "in.jsonl", 100, bad_every=0)
    contenders = {
        "python -c pass": timed(sys.executable, "-c", "pass"),
        "rowmill --help": timed(ROWMILL, "--help"),
        "rowmill move, 100 records": timed(
            ROWMILL, "move", "--input-url", "in.jsonl", "--output-url", "out.jsonl"
        ),
    }
    bare, help_page, move = side_by_side("Start-up", contenders, rounds=31).values()
    agree("input and output", digest(folder / "in.jsonl"), digest(folder / "out.jsonl"))
    ratio("wall, --help / bare Python", help_page.wall / bare.wall)
    ratio("wall, 100 records / bare Python", move.wall / bare.wall)


if __name__ == "__main__":
    describe_machine()
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
