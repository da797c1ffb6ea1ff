"""What cannot be spread says why, and what goes wrong on a cluster leaves no output."""

import json
import logging
import os
import time
from pathlib import Path

import pytest

import rowmill
from rowmill.engine.executors.dask.executor import DaskExecutor
from rowmill.engine.executors.dask.parts import LocalParts, Manifest
from rowmill.engine.executors.dask.scheduler import Scheduler
from rowmill.storage.s3.upload import Upload
from tests.support.dask import Dask
from tests.support.loopback import free_port, wait_until
from tests.support.running import files, joined, read_jsonl, records, start, write
from tests.support.running import rowmill as command

UNIQUE = {"fields": [{"name": "RECORD_ID"}], "primaryKey": "RECORD_ID"}
HELD = """
import os, time
if row["RECORD_ID"] == "9000":
    open(f"{folder}/held-{os.getpid()}", "w").close()
    while not os.path.exists(f"{folder}/go"):
        time.sleep(0.02)
"""


def output():
    return b"".join(path.read_bytes() for path in sorted(Path("out").glob("*.jsonl")))


def ids():
    return [int(json.loads(line)["RECORD_ID"]) for line in output().splitlines()]


def held_job():
    """It stops in mid-run until a file called go appears."""
    write("in.jsonl", [b"{broken", *records(12_000, 30), b"{broken"])
    step = {"code": HELD, "params": {"folder": os.getcwd()}, "parallel": True}
    return write("job.yaml", json.dumps({"source": "in*.jsonl", "steps": [{"apply": step}], "sink": "out/"}))


def holder():
    wait_until(lambda: list(Path().glob("held-*")))
    return int(next(Path().glob("held-*")).name[5:])


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ({"schema": UNIQUE}, "check must see every record to keep RECORD_ID unique"),
        ({"steps": [rowmill.apply(print)]}, "apply may keep state: if it keeps none, mark it parallel"),
        ({"inputs": "-"}, "workers cannot read stdin"),
        ({"inputs": [{"id": 1}]}, "put it on shared storage or S3"),
        ({"inputs": "amqp://127.0.0.1:1?queue-name=q"}, "is a queue"),
        ({"output": "out.jsonl"}, "out.jsonl cannot be written in parts: name a folder"),
        ({"output": "sqlite:///out.db?table=t"}, "cannot be written in parts"),
        ({"rate": 5}, "--rate counts records in one process"),
        ({"cluster": "127.0.0.1:8786"}, "--cluster takes a Dask scheduler"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_what_needs_order_or_one_process_is_refused_before_connecting(settings, told):
    usual = {"inputs": "in.jsonl", "output": "out/", "cluster": f"tcp://127.0.0.1:{free_port()}"}
    with pytest.raises(rowmill.UsageError, match=told):
        rowmill.load(**usual | settings)


@pytest.mark.parametrize(
    ("inputs", "settings", "told"),
    [
        ("in.jsonl", {"output_format": "csv"}, "in.jsonl does not fix them: only two passes"),
        ("*.csv", {"output_format": "csv"}, "change in b.csv: only two passes"),
        ("in.jsonl", {"max_rejects": 0}, "more records were rejected than --max-rejects 0"),
        ("in.jsonl", {"max_rejects": "0.01%"}, "more than --max-rejects 0.01% allows"),
        ("in.jsonl", {"partition_by": "nope"}, "no record has a field nope"),
        ("*.csv", {"partition_by": "id", "max_partitions": 1}, "more than 1 partitions"),
    ],
)
def test_a_failed_run_leaves_the_earlier_output_as_it_was(dask, inputs, settings, told):
    rowmill.load(write("a.csv", "id\n1\n"), "out/")
    write("b.csv", "id,more\n2,3\n")
    write("in.jsonl", [*records(1000), b"{broken"])
    with pytest.raises(rowmill.RowmillError, match=told) as raised:
        rowmill.load(inputs, "out/", overwrite=True, rejects=os.devnull, cluster=dask.url, **settings)
    assert raised.value.report.delivered == 0
    assert files() == ["a.csv", "b.csv", "in.jsonl", "out"] and output() == b'{"id":"1"}\n'


def test_an_s3_commit_that_fails_takes_its_parts_back(dask, bucket, monkeypatch):
    def fail(*_):
        raise rowmill.RowmillError("no manifest")

    rowmill.load(write("old.jsonl", records(1)), bucket.url("out/"))
    before = bucket.all()
    monkeypatch.setattr(Manifest, "write", fail)
    with pytest.raises(rowmill.RowmillError, match="no manifest"):
        rowmill.load(write("in.jsonl", records(700)), bucket.url("out/"), overwrite=True, cluster=dask.url)
    assert bucket.all() == before and bucket.uploads() == []


def test_an_s3_manifest_whose_answer_is_lost_keeps_its_parts(dask, bucket, monkeypatch):
    complete = Upload.complete

    def unanswered(upload, **how):
        complete(upload, **how)
        raise rowmill.RowmillError("no answer")

    monkeypatch.setattr(Upload, "complete", unanswered)
    with pytest.raises(rowmill.RowmillError, match="no answer"):
        rowmill.load(write("in.jsonl", records(700)), bucket.url("out/"), cluster=dask.url)
    stored = bucket.all()
    listed = [f"out/{json.loads(line)['path']}" for line in stored["out/_manifest"].splitlines()[1:]]
    assert sorted(stored) == ["out/_manifest", *listed] and listed


def test_a_commit_that_broke_off_is_made_on_resume_with_each_reject_once(dask, monkeypatch):
    def fail(_):
        raise rowmill.RowmillError("no commit")

    write("in.jsonl", [b"{broken", *records(700)])
    with monkeypatch.context() as patch, pytest.raises(rowmill.RowmillError, match="no commit"):
        patch.setattr(LocalParts, "commit", fail)
        rowmill.load("in.jsonl", "out/", resume=True, cluster=dask.url)
    report = rowmill.load("in.jsonl", "out/", resume=True, cluster=dask.url)
    assert (report.read, report.delivered, report.rejected) == (701, 700, 1)
    assert output() == joined(records(700)) and len(read_jsonl("out.rejects.jsonl")) == 1
    assert files() == ["in.jsonl", "out", "out.rejects.jsonl"]


@pytest.mark.parametrize("on_s3", [False, True])
def test_a_task_that_runs_twice_adds_nothing(dask, bucket, monkeypatch, on_s3):
    def twice(run, number, unit, submit=DaskExecutor._submit):
        run._scheduler.result(submit(run, number, unit), "")
        return submit(run, number, unit)

    monkeypatch.setattr(DaskExecutor, "_submit", twice)
    rowmill.load(write("in.jsonl", records(700)), bucket.url("out/") if on_s3 else "out/", cluster=dask.url)
    stored = b"".join(data for key, data in sorted(bucket.all().items()) if "/part-" in key)
    assert stored + output() == joined(records(700)) and bucket.uploads() == []
    assert files() == ["in.jsonl", "out"][: 2 - on_s3]


def test_a_unit_whose_rejects_were_lost_with_their_worker_is_done_again(dask, monkeypatch):
    answers, fetch = [None], Scheduler.fetch
    monkeypatch.setattr(Scheduler, "fetch", lambda *given: answers.pop() if answers else fetch(*given))
    write("in.jsonl", [b'{"id": 1}', b"{" + b"x" * 2000] * 1500)
    report = rowmill.load("in.jsonl", "out/", encoding="ascii", cluster=dask.url)
    assert not answers and output() == b'{"id": 1}\n' * 1500
    assert [each["line"] for each in read_jsonl(report.reject_file)] == list(range(2, 3001, 2))


def test_an_input_that_workers_cannot_see_is_named(dask, monkeypatch):
    def equip(*given, equip=Scheduler.equip):
        os.unlink("in.jsonl")
        equip(*given)

    monkeypatch.setattr(Scheduler, "equip", equip)
    with pytest.raises(rowmill.RowmillError, match=r"a worker cannot see /.*/in\.jsonl"):
        rowmill.load(write("in.jsonl", records(1)), "out/", cluster=dask.url)
    assert files() == []


def test_an_unreachable_scheduler_is_named_without_a_password():
    url = f"tcp://ann:secret@127.0.0.1:{free_port()}"
    result = command("load", write("in.jsonl", records(1)), "out/", "--cluster", url, "--timeout", 0.3)
    assert result.returncode == 1 and "cannot reach the scheduler tcp://127.0.0.1" in result.stderr
    assert "secret" not in result.stderr and files() == ["in.jsonl"]


def test_a_killed_driver_keeps_no_other_out_and_resume_clears_what_it_left(dask, monkeypatch):
    # The first reject is collected before the shard that holds up its worker is handed out.
    for number in range(20):
        write(f"in-{number:02}.jsonl", "" if number else "{broken\n")
    with start("run", held_job(), "--cluster", dask.url) as first:
        try:
            holder()
            wait_until(Path("out.rejects.jsonl").exists)
            with (
                monkeypatch.context() as elsewhere,
                pytest.raises(rowmill.RowmillError, match="another copy"),
            ):
                elsewhere.setenv("ROWMILL_HOME", f"{os.environ['ROWMILL_HOME']}2")
                rowmill.read_pipeline("job.yaml", cluster=dask.url, resume=False).run()
        finally:
            first.kill()
            first.wait()
            Path("go").touch()
    assert not Path("out").exists()
    report = rowmill.read_pipeline("job.yaml", cluster=dask.url, resume=True).run()
    assert report.notices == ["out/ starts again from the top"] and ids() == list(range(1, 12_001))
    assert [each["line"] for each in read_jsonl("out.rejects.jsonl")] == [1, 1, 12_002]
    assert [name for name in files() if "out" in name] == ["out", "out.rejects.jsonl"]


def test_a_worker_killed_in_mid_run_costs_no_record_and_repeats_none(dask):
    with start("run", held_job(), "--cluster", dask.url) as run:
        try:
            dask.kill_worker([each.pid for each in dask.alive()].index(holder()))
        finally:
            Path("go").touch()
        dask.add_worker()
        assert run.wait() == 3, run.stderr.read()
    assert ids() == list(range(1, 12_001))
    assert [each["line"] for each in read_jsonl("out.rejects.jsonl")] == [1, 12_002]


def test_dask_logs_nothing_of_its_own_during_a_run(dask, monkeypatch):
    log, submit, loud = logging.getLogger("distributed.client"), Scheduler.submit, []

    def listening(*arguments, **how):
        loud.append(log.isEnabledFor(logging.WARNING))
        return submit(*arguments, **how)

    monkeypatch.setattr(Scheduler, "submit", listening)
    rowmill.load(write("in.jsonl", records(1)), "out/", cluster=dask.url)
    assert set(loud) == {False} and log.isEnabledFor(logging.WARNING)


def test_workers_that_are_missing_wrong_or_dying_and_a_lost_scheduler(tmp_path_factory):
    def fails(told, *steps, timeout=30):
        with pytest.raises(rowmill.RowmillError, match=told):
            rowmill.load("in.jsonl", "out/", steps=steps, timeout=timeout, cluster=dask.url)
        assert files() == ["in.jsonl"]

    write("in.jsonl", records(1))
    old = tmp_path_factory.mktemp("old")
    write(old / "rowmill.py", "__version__ = '0.0.1'")
    deadly = rowmill.apply(lambda _: os._exit(1), parallel=True)
    one_retry = {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1"}
    with Dask(tmp_path_factory.mktemp("dask"), workers=0, **one_retry) as dask:
        fails("has had no workers for 2 s", timeout=2)
        dask.add_worker(PYTHONPATH=str(old))
        fails(f"has rowmill 0.0.1: install rowmill=={rowmill.__version__}")
        dask.kill_worker()
        for _ in range(3):
            dask.add_worker(wait=False)
        dask.wait()
        fails("one worker after another died while working on in.jsonl", deadly)
        fails("every worker of .* died while working on in.jsonl", deadly, timeout=2)
        dask.add_worker()
        pid = dask.scheduler.pid
        fails(
            "lost the scheduler",
            rowmill.apply(lambda _: (os.kill(pid, 9), time.sleep(60)), parallel=True),
            timeout=2,
        )
