"""Following an input, and acknowledging a queue only for what is durable."""

import json
import sqlite3
from pathlib import Path

import polars as pl
import pytest

import rowmill as library
from rowmill.engine.rate_limiter import RateLimiter
from rowmill.formats.base import Decoded
from rowmill.model.batch import Batch, Origin
from rowmill.model.protocols import Source
from rowmill.model.reject import Layout
from tests.support.loopback import wait_until
from tests.support.running import balances, files, read_json, read_jsonl, rowmill, start


class Queue(Source):
    """Gives each burst of messages, then waits. At each ack it notes what `look` sees."""

    name, needs_ack = "queue", False

    def __init__(self, bursts, look=files):
        self.bursts, self.look, self.acks, self.is_closed = bursts, look, [], False

    def splits(self):
        line = 1
        for burst in self.bursts:
            if isinstance(burst, Exception):
                raise burst
            self.consumed += 1 << 20
            origin = Origin(self.name, Layout("jsonl"), burst, len(burst), line)
            line += len(burst)
            yield Decoded(Batch(origin, range(len(burst)), lines=burst), line - 1)
            yield None

    def ack(self, position):
        self.acks.append((position, self.look()))

    def close(self):
        self.is_closed = True


def burst(*numbers):
    return [b'{"id": %d}' % number for number in numbers]


def rows():
    return [number for (number,) in sqlite3.connect("out.db").execute("select id from t")]


def test_a_drained_queue_is_acknowledged_once_its_file_has_its_name():
    library.load(queue := Queue([burst(1), burst(2)]), "out.jsonl")
    assert queue.acks == [(2, ["out.jsonl"])] and queue.is_closed


def test_from_queue_to_queue_it_is_acknowledged_as_it_goes(broker, queue):
    source = Queue([burst(1, 2), burst(3)], lambda: broker.depth(queue))
    library.load(source, f"{broker.url}?queue-name={queue}")
    assert source.acks == [(2, 2), (3, 3)]


def test_a_drain_that_rejects_everything_leaves_it_in_the_queue(broker, queue):
    with pytest.raises(library.RowmillError, match="every record was rejected"):
        library.load(source := Queue([[b"a"], [b"b"]]), f"{broker.url}?queue-name={queue}")
    assert source.acks == [] and source.is_closed


def test_a_drain_whose_filter_has_a_misspelt_name_leaves_everything_in_the_queue():
    with pytest.raises(library.RowmillError, match="no record has a field di"):
        library.load(source := Queue([burst(1), burst(2)]), "-", steps=[library.filter("di > 0")])
    assert source.acks == []


def test_a_drain_that_rightly_drops_everything_is_acknowledged_at_its_end():
    library.load(source := Queue([burst(1), burst(2)]), "-", steps=[library.filter("id > 5")])
    assert [position for position, _ in source.acks] == [2]


def test_a_followed_run_of_only_rejects_ends_with_rejects_as_the_queue_has_let_them_go():
    report = library.load(source := Queue([[b"a"], [b"b"]]), "sqlite:///out.db?table=t", follow=True)
    assert (report.exit_code, source.acks[-1][0], len(read_jsonl(report.reject_file))) == (3, 2, 2)


def test_a_followed_table_commits_at_each_flush_and_keeps_that_when_the_run_fails():
    queue = Queue([burst(1, 2), [b"bad"], burst(3), library.RowmillError("gone")], rows)
    with pytest.raises(library.RowmillError) as failed:
        library.load(queue, "sqlite:///out.db?table=t", follow=True)
    assert queue.acks == [(2, [1, 2]), (3, [1, 2]), (4, [1, 2, 3])]
    report = failed.value.report
    assert (report.delivered, report.rejected, balances(report.outputs[0])) == (3, 1, True)


def test_a_followed_upsert_rejects_a_lone_record_without_its_key_and_goes_on():
    url = "sqlite:///out.db?table=t&mode=upsert"
    library.load(
        [{"id": 1}],
        url,
        schema={"fields": [{"name": "id", "type": "integer"}, {"name": "a"}], "primaryKey": "id"},
    )
    report = library.load(Queue([[b'{"a":"keyless"}'], burst(2)]), url, follow=True)
    assert (rows(), [(each.field, each.count) for each in report.reasons]) == ([1, 2], [("id", 1)])


def test_under_a_rate_a_round_takes_no_more_of_a_backlog_than_it_can_write_in_its_time(monkeypatch):
    class Backlog(Queue):
        def splits(self):
            return filter(None, super().splits())

    monkeypatch.setattr(RateLimiter, "wait", lambda *_: None)
    library.load(
        queue := Backlog([burst(1, 2), burst(3, 4)], rows), "sqlite:///out.db?table=t", follow=True, rate=2
    )
    assert queue.acks == [(2, [1, 2]), (4, [1, 2, 3, 4])]


@pytest.mark.parametrize(
    ("output", "pattern"),
    [("out.csv", "out-*.csv"), ("out.parquet", "out-*.parquet"), ("out/", "out/part-*")],
)
def test_files_roll_by_size_and_a_round_of_rejects_makes_none(output, pattern):
    queue = Queue([burst(1), burst(2), [b"bad"], [b"bad"], burst(3)], lambda: len(list(Path().glob(pattern))))
    library.load(queue, output, follow=True, roll_mib=2)
    read = {"out.csv": pl.read_csv, "out.parquet": pl.read_parquet, "out/": pl.read_ndjson}[output]
    assert sorted(read(path)["id"].to_list() for path in Path().glob(pattern)) == [[1, 2], [3]]
    assert queue.acks == [(2, 1), (4, 1), (5, 2)] and not list(Path().rglob(".*"))


def test_a_pipe_rolls_by_time_and_a_signal_commits_the_last_file():
    with start("load", "-", "out.jsonl", "--follow", "--roll-seconds", 1, "--report", "r.json") as run:
        for count, line in enumerate(burst(1, 2), 1):
            run.stdin.write(line + b"\n")
            run.stdin.flush()
            wait_until(
                lambda count=count: (
                    len(list(Path().glob("*out-*"))) == count and (count == 2 or files()[0][0] != ".")
                )
            )
        run.terminate()
        run.wait()
    assert [read_jsonl(path) for path in sorted(Path().glob("out-*"))] == [
        [json.loads(line)] for line in burst(1, 2)
    ]
    assert read_json("r.json")["delivered"] == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-", "sqlite:///a.db?table=t&mode=replace", "--follow"], "replaced as a whole"),
        (["in.jsonl", "out.jsonl", "--follow"], "a queue or a pipe"),
        (["-", "out.jsonl", "--roll-mib", 1], "need --follow"),
    ],
)
def test_what_cannot_be_followed_is_refused(arguments, message):
    result = rowmill("load", *arguments)
    assert result.returncode == 2 and message in result.stderr


def test_csv_on_stdout_keeps_its_columns_through_every_commit():
    with start("load", "-", "-", "--follow", "--output-format", "csv") as process:
        process.stdin.write(b'{"a":1,"b":2}\n')
        process.stdin.flush()
        assert [process.stdout.readline() for _ in range(2)] == [b"a,b\n", b"1,2\n"]
        stdout, stderr = process.communicate(b'{"b":4,"a":3}\n{"b":6}\n{"a":7,"c":8}\n')
    assert (process.returncode, stdout) == (3, b"3,4\n,6\n") and b"c: is not in the header" in stderr
    assert rowmill("load", "-", "-", "--follow", "--output-format", "parquet").returncode == 2
