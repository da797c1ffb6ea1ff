import os
import shutil
import subprocess
import sys

import pytest

from rowmill.datasets import job, locations, nightly, worker
from tests.support.lists import BOB, HEADER, day, on_both_databases
from tests.support.loopback import wait_until
from tests.support.running import start
from tests.support.server import Server

ROWS = 10_000
SHORT, LONG = f"{HEADER}\n{BOB}\n", f"{HEADER}\n" + f"{BOB}\n" * ROWS
ENDLESS = "input()"


def is_writing(lists, file, name):
    return any(locations.file_folder(lists.store, file.id).glob(f"work/.{name}*"))


@pytest.fixture
def scripted(monkeypatch):
    """For each file, the Python that its next jobs run. After those, it gets real ones."""
    scripts, real = {}, job.start

    def start(store, kind, *arguments, **pipes):
        if codes := scripts.get(arguments[kind == "night"]):
            return subprocess.Popen([sys.executable, "-c", codes.pop(0)], stdin=subprocess.PIPE, **pipes)
        return real(store, kind, *arguments, **pipes)

    monkeypatch.setattr(job, "start", start)
    monkeypatch.setattr(worker, "PAUSE_AFTER_CRASH", 0)
    monkeypatch.setattr(worker, "PAUSE_WHEN_FULL", 0)
    return scripts


def settle(jobs, lists, file):
    wait_until(lambda: jobs.look() or not lists.catalog.file(file.id).status.endswith("PROGRESS"))
    return lists.catalog.file(file.id)


def drain(jobs):
    wait_until(lambda: jobs.look() or not jobs._running)


@on_both_databases
def test_a_kill_in_validation_matching_or_a_night_loses_nothing(lists, database):
    lists.people()
    file = lists.upload(LONG)
    with Server("--nightly", "off", database=database) as server:
        for name in ("contacts", "matched"):
            wait_until(lambda name=name: is_writing(lists, file, name))
            server.kill()
            assert lists.catalog.file(file.id).status.endswith("PROGRESS")
            server.start()
        wait_until(lambda: lists.catalog.file(file.id).status == "MATCHING_FINISHED")
    assert len(lists.download(file)) == ROWS

    lists.people("id,segment\np1,platinum\n", incremental=True)
    lists.events("person_id,type,date\np1,Sale,2026-01-02\n")
    with start("population", "nightly", "--date", day(1)) as night:
        wait_until(lambda: is_writing(lists, file, "answers"))
        night.kill()
    assert [len(rows) for rows in lists.night(file, 2)] == [ROWS, ROWS]
    assert [name for name in lists.names(file) if str(day(1)) in name or name in ("work", "parts")] == []


def test_a_job_that_keeps_crashing_ends_in_an_error_and_a_full_disk_does_not(lists, scripted):
    lists.people()
    crashing, waiting, jobs = lists.upload(SHORT), lists.upload(SHORT), worker.Jobs(lists.store)
    scripted[crashing.id] = ["import os; os.kill(os.getpid(), 9)"] * worker.TRIES
    scripted[waiting.id] = [f"exit({os.EX_TEMPFAIL})"] * (worker.TRIES + 1)
    assert settle(jobs, lists, waiting).status == "MATCHING_FINISHED"
    assert "memory" in settle(jobs, lists, crashing).error_message
    drain(jobs)
    assert lists.names(crashing) == []


def test_a_small_file_passes_a_large_one_whose_delete_ends_its_job(lists, scripted, monkeypatch):
    monkeypatch.setattr(worker, "LANES", (1000,))
    lists.people()
    large, small, jobs = lists.upload(LONG), lists.upload(SHORT), worker.Jobs(lists.store)
    scripted[large.id] = [ENDLESS]
    assert settle(jobs, lists, small).status == "MATCHING_FINISHED"
    lists.catalog.delete_file(large.id)
    drain(jobs)
    assert [path.name for path in (lists.store.folder / "files").iterdir()] == [str(small.id)]


def test_a_file_whose_bytes_are_lost_says_so(lists, scripted):
    file = lists.upload(SHORT)
    shutil.rmtree(locations.file_folder(lists.store, file.id))
    scripted[file.id] = [ENDLESS] * worker.TRIES
    assert "upload it again" in settle(worker.Jobs(lists.store), lists, file).error_message


def test_a_file_deleted_in_the_middle_of_its_job_leaves_no_bytes(lists):
    lists.people()
    file = lists.upload(LONG)
    with job.start(lists.store, "match", file.id) as process:
        wait_until(lambda: is_writing(lists, file, "matched"))
        lists.catalog.delete_file(file.id)
        process.wait()
    assert list((lists.store.folder / "files").iterdir()) == []


def test_a_file_that_crashes_a_night_stops_no_other(lists, scripted):
    lists.people()
    crashing, _ = lists.matched(SHORT), lists.matched(f"{SHORT}{BOB}\n")
    scripted[crashing.id] = ["exit(7)"]
    night = nightly.run(lists.store, day(1))
    assert night.files == 1 and [str(crashing.id) in each for each in night.failures] == [True]
