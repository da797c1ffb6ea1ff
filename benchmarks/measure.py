"""Times commands in turn, whole process trees included, and prints them side by side."""

import compileall
import hashlib
import os
import platform
import resource
import statistics
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import rowmill

ROWMILL = str(Path(sys.executable).with_name("rowmill"))


@dataclass
class Figures:
    wall: float
    cpu: float
    tree_mb: float
    """Each process's peak resident memory, added up."""
    process_mb: float
    """The largest of those peaks."""


def describe_machine():
    compileall.compile_dir(Path(rowmill.__file__).parent, quiet=1)  # as an installed package is
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")


def run(command, *, succeeds=(0,), watch_memory=True, **settings):
    peaks = {}
    finished = threading.Event()

    def watch(root):
        while not finished.wait(0.02):
            family = [root]
            with suppress(OSError, IndexError):
                for pid in family:
                    status = Path(f"/proc/{pid}/status").read_text()
                    peaks[pid] = int(status.split("VmHWM:")[1].split()[0]) / 1024
                    family += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())

    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, **settings)
    if watch_memory:
        threading.Thread(target=watch, args=(process.pid,), daemon=True).start()
    errors = process.communicate()[1]
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    finished.set()
    if process.returncode not in succeeds:
        sys.exit(f"{command} failed:\n{errors.decode()[-2000:]}")
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return Figures(wall, cpu, sum(peaks.values()), max(peaks.values(), default=0))


def side_by_side(title, contenders, rounds):
    """Runs each contender once a round, and gives the medians."""
    taken = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            os.sync()
            taken[name].append(contender())
    print(f"\n{title} (median of {rounds})")
    print(f"  {'':28}{'wall s':>9}{'CPU s':>9}{'tree MB':>9}{'process MB':>12}")
    medians = {}
    for name, runs in taken.items():
        columns = zip(*(vars(each).values() for each in runs), strict=True)
        figures = medians[name] = Figures(*map(statistics.median, columns))
        memory = f"{figures.tree_mb:9.0f}{figures.process_mb:12.0f}" if figures.tree_mb else ""
        print(f"  {name:28}{figures.wall:9.3f}{figures.cpu:9.2f}{memory}")
    return medians


def ratio(what, value):
    print(f"  {what}: {value:.2f}")


def agree(what, *results):
    if any(result != results[0] for result in results):
        sys.exit(f"the outputs differ: {what}")


def digest(path):
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fresh(folder, pattern):
    for path in folder.glob(pattern):
        path.unlink()


def writing(folder, output, *command):
    """A contender that runs in `folder`, each time without its last output."""

    def contender():
        fresh(folder, output)
        return run(command, cwd=folder)

    return contender
