"""`dataset list` while 20 clients upload and a file of 500k contacts is matched, beside its idle time."""

import os
import statistics
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import polars as pl

from benchmarks import population
from benchmarks.measure import ROWMILL, agree, describe_machine, ratio, run
from tests.support import loopback
from tests.support.server import EMAIL, PASSWORD, Server

CLIENTS = 20


def main(folder):
    population.lay_out(folder, 500_000, 500_000)
    pl.read_csv(folder / "contacts.csv", infer_schema=False).head(20_000).write_csv(folder / "some.csv")
    with Server("--nightly", "off", home=folder / "home") as server:
        own = {"AIDENTIFIED_URL": server.url, "AID_EMAIL": EMAIL, "AID_PASSWORD": PASSWORD}
        settings = {"env": server.environment | own, "cwd": folder, "stdout": subprocess.DEVNULL}
        run([ROWMILL, "population", "load", "reference.csv"], **settings)
        api, done, numbers = server.account(), threading.Event(), count()
        api.new_file("first")

        def upload(path, *before):
            file_id = api.new_file(name := f"file {next(numbers)}")
            names = ["--dataset-name", "leads", "--dataset-file-name", name, "--dataset-file-path", path]
            command = [*before, ROWMILL, "aidentified", "dataset-file", "upload", *names]
            subprocess.run(command, stderr=subprocess.PIPE, check=True, **settings)
            return file_id

        def keep_uploading(_):
            """Real clients have machines of their own, so these give way to the server."""
            uploaded = []
            while not done.is_set():
                uploaded.append(upload("some.csv", "nice", "-n", "10"))
            return uploaded

        def timings(go_on):
            request, command = [], []
            while go_on(command):
                for _ in range(10):
                    request.append(seconds(lambda: api.ok("GET", "/v1/dataset/")))
                    time.sleep(0.02)
                listing = [ROWMILL, "aidentified", "dataset", "list"]
                command.append(seconds(lambda: subprocess.run(listing, check=True, **settings)))  # noqa: B023
            return {"the command": command, "its request": request}

        timings(lambda taken: not taken)
        idle = timings(lambda taken: len(taken) < 30)
        large = upload("contacts.csv")
        loopback.wait_until(lambda: api.file(large)["status"] != "VALIDATION_IN_PROGRESS")
        with ThreadPoolExecutor(CLIENTS) as pool:
            uploads = pool.map(keep_uploading, range(CLIENTS))
            try:
                end = time.monotonic() + 40
                busy = timings(
                    lambda _: time.monotonic() < end and api.file(large)["status"].endswith("PROGRESS")
                )
            finally:
                done.set()
            files = [large, *(file_id for each in uploads for file_id in each)]
        show(idle, busy, len(files) - 1)
        for file_id in files:
            while api.file(file_id)["status"].endswith("PROGRESS"):
                time.sleep(1)
        agree("every file was matched", {api.file(each)["status"] for each in files}, {"MATCHING_FINISHED"})
        print("  and every file was matched")


def show(idle, busy, uploads):
    print(f"\n{uploads} uploads of 20k contacts by {CLIENTS} clients, with no error")
    for name, taken in busy.items():
        usual, slow = statistics.median(idle[name]), statistics.quantiles(taken, n=20, method="inclusive")[-1]
        print(f"  {name}: idle median {usual * 1000:.1f} ms, busy p95 {slow * 1000:.1f} ms of {len(taken)}")
        ratio(f"{name}, busy p95 / idle", slow / usual)


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


if __name__ == "__main__":
    describe_machine()
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["HOME"] = temporary
        main(Path(temporary))
