"""A rowfilter may yield more rows than memory should hold."""

import tempfile
import tracemalloc

import pytest

import rowmill
from tests.support.bursts import Bursts, rejected_lines
from tests.support.running import balances, read_jsonl, write
from tests.support.running import rowmill as run


def counting(row):
    for number in range(row["count"]):
        row["n"] = number
        yield row
    if row.get("fails"):
        raise ValueError("late")


def refusing_one(row):
    if row["n"] == 25_000:
        raise ValueError("this one")


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr("rowmill.steps.python.MAX_ADDED_ROWS", 10)


@pytest.mark.parametrize("parallel", [False, True])
def test_memory_does_not_grow_with_the_rows_that_one_record_makes(parallel, monkeypatch):
    monkeypatch.setattr("rowmill.steps.python.MAX_ADDED_ROWS", 500)
    steps, peaks = [rowmill.rowfilter(counting, parallel=parallel)], []
    for count in (2_000, 60_000):
        tracemalloc.start()
        report = rowmill.check([{"count": count}], steps=steps, workers=1)
        peaks.append(tracemalloc.get_traced_memory())
        tracemalloc.stop()
        assert report.delivered == count
    assert peaks[1][1] < peaks[0][1] + 1_000_000


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("parallel", [False, True])
def test_a_late_exception_rejects_the_record_and_discards_its_rows(parallel):
    lines = [b"junk", b'{"count": 2}', b'{"count": 50, "fails": true}', b'{"count": 45}', b'{"count": 0}']
    steps = [rowmill.rowfilter(counting, parallel=parallel)]
    report = rowmill.load(write("in.jsonl", [*lines, b'{"count": 1}']), "out.jsonl", steps=steps)
    assert [(each["count"], each["n"]) for each in read_jsonl("out.jsonl")] == [
        (count, number) for count in (2, 45, 1) for number in range(count)
    ]
    assert (report.read, report.added, report.dropped, rejected_lines(report)) == (6, 45, 1, [1, 3])
    assert balances(report.outputs[0]) and "test_rowfilter_pieces.py" in report.reasons[-1].kind


def test_pieces_from_workers_keep_their_order_and_lines():
    padding = b"x" * 700_000
    lines = [b'{"count": %d, "id": %d, "pad": "%s"}' % (26_000, number, padding) for number in range(6)]
    steps = [
        rowmill.apply(without_padding, parallel=True),
        rowmill.rowfilter(counting, parallel=True),
        rowmill.apply(refusing_one, parallel=True),
    ]
    report = rowmill.load(write("in.jsonl", lines), "out.jsonl", steps=steps, workers=2)
    expected = [(each, number) for each in range(6) for number in range(26_000) if number != 25_000]
    assert [(each["id"], each["n"]) for each in read_jsonl("out.jsonl")] == expected
    assert (report.read, rejected_lines(report)) == (6, [1, 2, 3, 4, 5, 6])


def without_padding(row):
    del row["pad"]


@pytest.mark.usefixtures("small_pieces")
def test_a_message_is_acknowledged_only_after_its_last_row():
    def failing_late(row):
        if row["n"] == 40:
            raise SystemExit

    queue = Bursts([{"count": 50}])
    with pytest.raises(rowmill.RowmillError):
        steps = [rowmill.rowfilter(counting, parallel=True), rowmill.apply(failing_late)]
        rowmill.load(queue, "sqlite:///shop.db?table=t", steps=steps, follow=True)
    assert queue.acknowledged == 0


@pytest.mark.usefixtures("small_pieces")
def test_rows_that_wait_are_encrypted_in_a_run_that_encrypts(monkeypatch, tmp_path):
    def kept(**_):
        return open(tmp_path / "spilled", "w+b")

    monkeypatch.setattr(tempfile, "TemporaryFile", kept)
    assert run("shuttle", "keygen", "k.key").returncode == 0
    steps = [rowmill.rowfilter(counting), rowmill.encrypt("email", key_file="k.key")]
    rowmill.load([{"count": 50, "email": "ann@example.org"}], "out.jsonl", steps=steps)
    spilled = (tmp_path / "spilled").read_bytes()
    assert spilled and b"ann@" not in spilled


@pytest.mark.usefixtures("small_pieces")
def test_rows_may_hold_objects_that_cannot_be_pickled():
    def with_functions(row):
        for number in range(50):
            yield {"n": lambda number=number: number}

    steps = [rowmill.rowfilter(with_functions), rowmill.apply(lambda row: {"n": row["n"]()})]
    rowmill.load([{}], "out.jsonl", steps=steps)
    assert [each["n"] for each in read_jsonl("out.jsonl")] == list(range(50))
