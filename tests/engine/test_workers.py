import gzip
import json
import os
import signal
import threading
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import pytest

from rowmill import RowmillError, derive, load, senzing
from rowmill.engine.executors import local, pool
from rowmill.formats import base
from rowmill.model.protocols import Step
from tests.support.loopback import wait_until
from tests.support.running import files, joined, read_jsonl, record, rowmill, start, write


def mixed(count):
    kinds = {0: b"bad", 1: b""}
    return [kinds.get(number % 997, record(number, padding=number % 300)) for number in range(1, count + 1)]


@pytest.mark.parametrize("name", ["in.jsonl", "in.jsonl.gz"])
def test_workers_keep_the_order_and_the_true_lines(name):
    lines = mixed(50_000)
    lines[20_000] = record(0, padding=3 << 20)  # too large for shared memory
    write(name, gzip.compress(joined(lines), 1) if name.endswith("gz") else lines)
    assert rowmill("load", name, name, "out.jsonl", "--workers", 3).returncode == 3
    assert Path("out.jsonl").read_bytes() == joined(line for line in lines if line.startswith(b"{")) * 2
    assert [each["line"] for each in read_jsonl("out.rejects.jsonl")] == list(range(997, 50_001, 997)) * 2


class NoteThread(Step):
    def __init__(self, failing_line=None):
        self.threads, self.failing_line = set(), failing_line

    def process(self, batch):
        self.threads.add(threading.current_thread().name)
        if self.failing_line in batch.origin.texts:
            raise RowmillError("the step has failed")
        return batch


@pytest.fixture
def many_splits(monkeypatch):
    monkeypatch.setattr(base, "BLOCKS_AS_COLUMNS", 1)
    monkeypatch.setattr(local, "_cores", lambda: 3)
    monkeypatch.setattr(local, "MIN_THREAD_CELLS", 1)
    return mixed(30_000)


@pytest.mark.parametrize("name", ["in.jsonl", "in.jsonl.gz"])
def test_threads_keep_the_order_and_the_true_lines(name, many_splits):
    write(name, gzip.compress(joined(many_splits), 1) if name.endswith("gz") else many_splits)
    report = load(name, "out.parquet", steps=[step := NoteThread(), derive(one="1")])
    records = [json.loads(line) | {"one": 1} for line in many_splits if line.startswith(b"{")]
    assert pq.read_table("out.parquet").to_pylist() == records
    assert [each["line"] for each in read_jsonl("out.rejects.jsonl")] == list(range(997, 30_001, 997))
    assert report.read == len(records) + 30
    assert step.threads == {"MainThread", "rowmill-job"}


def test_an_error_on_a_thread_fails_the_run_and_ends_the_threads(many_splits):
    with pytest.raises(RowmillError, match="the step has failed"):
        load(write("in.jsonl", many_splits), "out.parquet", steps=[NoteThread(many_splits[20_000])])
    assert not Path("out.parquet").exists()
    assert "rowmill-job" not in {thread.name for thread in threading.enumerate()}


def test_large_xml_is_decoded_in_worker_processes(monkeypatch):
    taken, take = [], pool.Pool.take
    monkeypatch.setattr(pool.Pool, "take", lambda self, task: taken.append(task) or take(self, task))
    monkeypatch.setattr(local, "_cores", lambda: 2)
    monkeypatch.setattr(local, "MIN_POOL_BYTES", 1)
    items = [f'<i n="{number}">{"&" if number == 12_000 else "x" * 1000}</i>' for number in range(13_000)]
    report = load(
        write("in.xml", "\n".join(["<r>", *items, "</r>"])), "out.parquet", workers="auto", records_key="i"
    )
    assert len(taken) > 1
    assert pq.read_table("out.parquet")["n"].to_pylist() == [n for n in range(13_000) if n != 12_000]
    assert [(reason.count, reason.line) for reason in report.reasons] == [(1, 12_002)]


def test_the_senzing_rule_runs_in_workers_of_a_library_call():
    report = load(write("in.jsonl", [*mixed(30_000), b"{}"]), "out.jsonl", steps=[senzing()], workers=2)
    assert [(reason.count, reason.line) for reason in report.reasons] == [(30, 997), (1, 30_001)]


def test_message_ids_have_true_lines_with_workers(broker, queue):
    lines = mixed(20_000)
    rowmill("load", write("in.jsonl", lines), f"{broker.url}?queue-name={queue}", "--workers", 2)
    assert [(properties.message_id, body) for properties, body in broker.drain(queue)] == [
        (f"in.jsonl-{number}", line) for number, line in enumerate(lines, 1) if line.startswith(b"{")
    ]


@pytest.fixture
def busy():
    """A run with workers that waits for more input."""
    process = start("load", "-", "out.jsonl", "--workers", 2, start_new_session=True)
    process.stdin.write(joined(mixed(30_000)))
    process.stdin.flush()

    def workers():
        return [
            child
            for child in psutil.Process(process.pid).children()
            if "resource_tracker" not in str(child.cmdline())
        ]

    wait_until(workers)
    process.workers = workers()
    yield process
    process.kill()


def ended(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_the_whole_group_ends_the_run_cleanly(busy, number):
    os.killpg(busy.pid, number)
    assert busy.wait(20) == 1
    errors = busy.stderr.read().decode()
    assert "error: stopped by" in errors and "Traceback" not in errors and "Warning" not in errors
    assert ["delivered", "0"] in [line.split() for line in errors.splitlines()]
    assert set(files()) <= {"out.rejects.jsonl", "out.undelivered.jsonl"} and all(map(ended, busy.workers))


def test_a_worker_that_dies_fails_the_run(busy):
    busy.workers[0].kill()
    _, errors = busy.communicate(joined(mixed(30_000)))
    assert busy.returncode == 1 and b"a worker process died" in errors and "out.jsonl" not in files()


def test_workers_do_not_outlive_a_killed_run(busy):
    busy.kill()
    wait_until(lambda: all(map(ended, busy.workers)), 20)
    assert "out.jsonl" not in files()
