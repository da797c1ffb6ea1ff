"""`rowmill aidentified` beside aidentified-matching-api 1.2.0; a small match; the memory for a 1 GB list."""

import os
import random
import sys
import tempfile
import threading
import time
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path

import psutil

from benchmarks import measure
from rowmill.datasets import locations
from tests.support import loopback
from tests.support.server import EMAIL, PASSWORD, Server

OURS = [measure.ROWMILL, "aidentified"]
ORIGINAL = [Path(measure.ROWMILL).with_name("aidentified_match")]
HEADER = "id,first_name,last_name,street_address_1,city,state,postal_code,email,phone,company"
PEOPLE = "id,first_name,last_name,email\np1,Ann,Lindqvist,ann1@example.com\n"
FIRST_NAMES = ["Ann", "Bo", "Chloé", "Dmitri", "Eve"]
LAST_NAMES = ["Lindqvist", "Okafor", "Müller", "Tanaka", "O'Neill"]


def write_contacts(path, rows, notes=0):
    """`notes` is the width of one more column."""
    dice = random.Random(1)
    with open(path, "w", encoding="utf-8") as file:
        file.write(f"{HEADER}{',notes' * bool(notes)}\n")
        for number in range(rows):
            first, last = dice.choice(FIRST_NAMES), dice.choice(LAST_NAMES)
            company = '"Acme, Inc."' if number % 10 == 0 else "Initech Systems"
            file.write(
                f"c{dice.getrandbits(48):012x},{first},{last},{number % 9000} Elm Street,Springfield,OH,"
                f"{number % 99999:05},ann{number}@example.com,614{number:07},{company}"
                f"{',' + dice.randbytes(notes // 2).hex() if notes else ''}\n"
            )


@contextmanager
def serving(home):
    """A server with a population of one, which the environment names to both clients."""
    with Server("--nightly", "off", home=home) as server, closing(server.account()) as api:
        (people := home / "people.csv").write_text(PEOPLE)
        measure.run([measure.ROWMILL, "population", "load", people], env=server.environment)
        os.environ.update(AIDENTIFIED_URL=server.url, AID_EMAIL=EMAIL, AID_PASSWORD=PASSWORD)
        yield server, api


@contextmanager
def watching(pid):
    """Gives peaks of resident memory in MB: of that process, and of its whole tree at one moment."""
    peaks, finished, root = {"process": 0, "tree": 0}, threading.Event(), psutil.Process(pid)

    def watch():
        while not finished.wait(0.05):
            with suppress(psutil.Error):
                sizes = [each.memory_info().rss / 2**20 for each in (root, *root.children(recursive=True))]
                peaks.update(process=max(peaks["process"], sizes[0]), tree=max(peaks["tree"], sum(sizes)))

    threading.Thread(target=watch, daemon=True).start()
    yield peaks
    finished.set()


def transfer(client, verb, name, path, *flags):
    names = ["--dataset-name", "leads", "--dataset-file-name", name, "--dataset-file-path", path]
    with open(os.devnull, "wb") as nowhere:
        return measure.run([*client, "dataset-file", verb, *names, *flags], stdout=nowhere)


def compare_cpu(folder):
    write_contacts(path := folder / "500k.csv", 500_000)
    received, numbers = [], count()

    def contender(client):
        def upload():
            file_id = api.new_file(name := f"file {next(numbers)}")
            figures = transfer(client, "upload", name, path)
            while api.file(file_id)["status"].endswith("IN_PROGRESS"):
                time.sleep(0.5)
            received.append(measure.digest(locations.matched_path(server.store, file_id)))
            return figures

        return upload

    with serving(folder / "cpu") as (server, api):
        contenders = {"rowmill aidentified": contender(OURS), "aidentified_match": contender(ORIGINAL)}
        ours, theirs = measure.side_by_side("Upload 500k rows, validated", contenders, rounds=3).values()
    measure.agree("the rows that the server got", *received)
    measure.ratio("CPU time, rowmill / the original", ours.cpu / theirs.cpu)


def match_a_few(folder):
    """From the start of the upload to the end of the download, beside the same match with no server."""
    write_contacts(path := folder / "few.csv", 100)
    numbers, home = count(), folder / "few"

    def on_the_server():
        api.new_file(name := f"file {next(numbers)}")
        sent = transfer(OURS, "upload", name, path)
        got = transfer(OURS, "download", name, folder / f"{name}.csv", "--wait")
        return measure.Figures(sent.wall + got.wall, sent.cpu + got.cpu, 0, 0)

    local = [measure.ROWMILL, "match", path, "local.csv", "--reference", home / "people.csv"]
    with serving(home) as (_, api):
        contenders = {
            "the server": on_the_server,
            "rowmill match": measure.writing(folder, "local.csv", *local),
        }
        served, alone = measure.side_by_side("Match 100 contacts", contenders, rounds=7).values()
    measure.ratio("wall, the server / rowmill match", served.wall / alone.wall)


def measure_memory(folder):
    write_contacts(path := folder / "1gb.csv", 1_000_000, notes=900)
    print(f"\nUpload and download {path.stat().st_size / 1e9:.2f} GB: peak MB")
    with serving(folder / "memory") as (server, api):
        file_id = api.new_file("large")
        for verb, place, flags in [("upload", path, []), ("download", folder / "matched.csv", ["--wait"])]:
            with watching(server.process.pid) as peaks:
                figures = transfer(OURS, verb, "large", place, *flags)
            measure.ratio(f"{verb}, the client", figures.tree_mb)
            measure.ratio(f"{verb}, the server's request process", peaks["process"])
            matching = ", with validation and matching" * bool(flags)
            measure.ratio(f"{verb}, the server's whole tree{matching}", peaks["tree"])
        stored = locations.matched_path(server.store, file_id)
        measure.agree("the download, the server's file", *map(measure.digest, (place, stored)))


if __name__ == "__main__":
    measure.describe_machine()
    with tempfile.TemporaryDirectory() as temporary:
        for variable, value in loopback.environment(Path(temporary)).items():
            if value is None:
                os.environ.pop(variable, None)
            else:
                os.environ[variable] = value
        for part in (match_a_few, compare_cpu, measure_memory):
            if part.__name__ in sys.argv or not sys.argv[1:]:
                part(Path(temporary))
