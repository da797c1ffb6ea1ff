"""`--cluster` on loopback: 2 workers against 1, the driver's memory, and what a unit costs the driver and the
scheduler."""

import hashlib
import os
import shutil
import tempfile
from pathlib import Path

import psutil

from benchmarks.measure import ROWMILL, agree, describe_machine, ratio, run, side_by_side
from tests.support.dask import Dask

BUSY = """
source: small.jsonl
steps:
  - apply:
      parallel: true
      code: |
        total = row["id"]
        for number in range(2000):
            total = (total * 31 + number) % 1000003
        row["sum"] = total
sink: out/
"""
RECORDS, FEW, MANY = 250_000, 100, 700


def main():
    describe_machine()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["ROWMILL_HOME"] = str(folder / "home")
        lay_out(folder)
        with Dask(folder / "one", workers=1) as one, Dask(folder / "two", workers=2) as two:
            compare_workers(folder, one, two)
            measure_driver(folder, two)


def lay_out(folder):
    block = b"".join(b'{"id": %d, "note": "%s"}\n' % (number, b"x" * 175) for number in range(RECORDS))
    (folder / "busy.yaml").write_text(BUSY)
    (folder / "small.jsonl").write_bytes(block)
    with open(folder / "large.jsonl", "wb") as file:
        file.writelines([block] * 10)
    for count in (FEW, MANY):
        (folder / str(count)).mkdir()
        for number in range(count):
            (folder / f"{count}/{number}.jsonl").write_text('{"id": 1}\n')


def spread(folder, dask, *command):
    shutil.rmtree(folder / "out", ignore_errors=True)
    return run([ROWMILL, *command, "--cluster", dask.url], cwd=folder)


def cpu_of(processes):
    return sum(sum(psutil.Process(each.pid).cpu_times()[:2]) for each in processes)


def compare_workers(folder, one, two):
    digests = []

    def busy(dask):
        figures, digest = spread(folder, dask, "run", "busy.yaml"), hashlib.sha256()
        for path in sorted(folder.glob("out/*.jsonl")):
            digest.update(path.read_bytes())
        digests.append(digest.digest())
        return figures

    for dask in (one, two):  # a worker imports rowmill once in its life
        spread(folder, dask, "load", f"{FEW}/*", "out/")
    contenders = {"1 worker": lambda: busy(one), "2 workers": lambda: busy(two)}
    title = f"{RECORDS:,} records through CPU-bound Python; CPU and memory are the driver's"
    workers = [*one.workers, *two.workers]
    before = [cpu_of([each]) for each in workers]
    slow, fast = side_by_side(title, contenders, rounds=1).values()
    spent = [cpu_of([each]) - earlier for each, earlier in zip(workers, before, strict=True)]
    print("  the workers' CPU s: {:.1f} alone; {:.1f} and {:.1f} together".format(*spent))
    agree("1 and 2 workers", *digests)
    ratio("wall, 1 worker / 2 workers", slow.wall / fast.wall)


def measure_driver(folder, dask):
    def load(pattern):
        before = cpu_of([dask.scheduler]), cpu_of(dask.workers)
        figures = spread(folder, dask, "load", pattern, "out/")
        spent[pattern] = figures.cpu, cpu_of([dask.scheduler]) - before[0], cpu_of(dask.workers) - before[1]
        return figures

    def show(what, less, more, count):
        costs = [1000 * (high - low) / count for low, high in zip(spent[less], spent[more], strict=True)]
        print("  CPU ms for each {}: driver {:.2f}, scheduler {:.2f}, workers {:.2f}".format(what, *costs))

    spent, mib = {}, (folder / "small.jsonl").stat().st_size / 2**20
    inputs = {f"{mib:.0f} MiB": "small.jsonl", f"{10 * mib:.0f} MiB": "large.jsonl"}
    inputs |= {f"{count:,} tiny units": f"{count}/*" for count in (FEW, MANY)}
    contenders = {name: lambda pattern=pattern: load(pattern) for name, pattern in inputs.items()}
    small, large, few, many = side_by_side("The driver of a plain copy", contenders, rounds=1).values()
    ratio("memory, 10x / 1x the input", large.process_mb / small.process_mb)
    ratio(f"memory, {MANY:,} / {FEW:,} units", many.process_mb / few.process_mb)
    show("unit", f"{FEW}/*", f"{MANY}/*", MANY - FEW)
    show("1 MiB chunk in a unit", "small.jsonl", "large.jsonl", 9 * mib)


if __name__ == "__main__":
    main()
