"""RabbitMQ streams, which are read by offset and keep their messages."""

import os
import shutil
from pathlib import Path

import pytest

import rowmill
from rowmill.connectors.queues.amqp.stream_offset import Cursor, CursorFile
from tests.support.loopback import wait_until
from tests.support.queues import Rabbit, once, without_spaces
from tests.support.running import joined, read_jsonl, record, records, start, write

SHORT_RETENTION = {"x-max-length-bytes": 3000, "x-stream-max-segment-size-bytes": 1000}


def stream(broker, queue, **more):
    return Rabbit(broker, queue, arguments={"x-queue-type": "stream"} | more)


def drained(url, name):
    rowmill.load(url, name)
    return Path(name).read_bytes().splitlines()


def followed():
    return [line for path in sorted(Path().glob("out-*")) for line in path.read_bytes().splitlines()]


def test_a_stream_is_read_from_its_start_and_each_later_run_reads_what_is_new(broker, queue):
    source, lines = stream(broker, queue), records(5003)
    assert drained(source.url, "empty.jsonl") == []
    source.put(lines[:5000])
    assert drained(source.url, "first.jsonl") == lines[:5000]
    assert drained(source.url, "none.jsonl") == []
    source.put(lines[5000:])
    assert drained(source.url, "second.jsonl") == lines[5000:]
    assert drained(f"{source.url}&group=other", "all.jsonl") == lines


def test_neither_a_check_nor_a_failed_run_moves_the_offset(broker, queue):
    source = stream(broker, queue)
    source.put([*records(5), b"not JSON"], with_ids=False)
    assert rowmill.check(source.url).delivered == 5
    with pytest.raises(rowmill.RowmillError, match="max-rejects"):
        rowmill.load(source.url, "out.jsonl", max_rejects=0)
    assert rowmill.load(source.url, "out.jsonl", rejects="r.jsonl").delivered == 5
    assert read_jsonl("r.jsonl")[0]["message_id"] == f"{queue}@5"


def test_a_user_who_may_only_read_can_drain_a_stream(broker, queue):
    stream(broker, queue).put(records(5))
    assert drained(f"{broker.add_reader(queue)}?queue-name={queue}", "out.jsonl") == records(5)


def test_a_followed_stream_gives_every_message_once_across_a_reconnect_and_a_restart(broker, queue):
    source, lines = stream(broker, queue), records(5010)
    source.put(lines[:1000])
    with start("load", source.url, "out.jsonl", "--follow", "--roll-seconds", 1) as run:
        wait_until(followed)
        source.put(lines[1000:3000])
        broker.control("close_all_connections", "on purpose")
        source.put(lines[3000:5000])
        wait_until(lambda: len(followed()) >= 5000)
        run.terminate()
        assert run.wait() == 0
    source.put(lines[5000:])
    assert followed() + drained(source.url, "rest.jsonl") == lines


def test_a_broker_restart_in_a_drain_of_a_stream_neither_loses_nor_repeats(broker, queue):
    source = stream(broker, queue)
    source.put(lines := [*records(4000), *[record(1)] * 4000], with_ids=False)
    restart = once(lambda: (broker.control("stop_app"), broker.control("start_app")))
    report = rowmill.load(source.url, "out.jsonl", steps=[restart], timeout=90)
    assert without_spaces("out.jsonl") == joined(lines).replace(b" ", b"")
    assert "retrying" in report.notices[0]


def test_messages_that_retention_deleted_unread_fail_the_run(broker, queue):
    source, lines = stream(broker, queue, **SHORT_RETENTION), records(2)
    source.put(lines)
    drained(source.url, "first.jsonl")
    # A segment at a time: RabbitMQ 3.10's retention crashes if they follow each other too quickly.
    while rowmill.check(f"{source.url}&group=new").delivered > len(lines) - 3:
        lines.append(b'{"n": %d, "padding": "%s"}' % (len(lines), b"x" * 1200))
        source.put(lines[-1:])
    with pytest.raises(rowmill.RowmillError, match=r"offsets 2 to \d+ were deleted.*skip-deleted=true"):
        rowmill.load(source.url, "out.jsonl")
    report = rowmill.load(f"{source.url}&skip-deleted=true", "out.jsonl")
    assert "were deleted" in report.notices[0] and 0 < report.delivered < len(lines) - 2
    assert Path("out.jsonl").read_bytes() == joined(lines[-report.delivered :])
    assert drained(source.url, "none.jsonl") == []


@pytest.mark.parametrize("count", [2, 9])
def test_a_stream_that_was_made_again_is_read_from_its_start(broker, queue, count):
    source, lines = stream(broker, queue), records(5 + count)
    source.put(lines[:5])
    drained(source.url, "first.jsonl")
    with broker.channel() as channel:
        channel.queue_delete(queue)
    stream(broker, queue).put(lines[5:])
    assert drained(source.url, "second.jsonl") == lines[5:]


def test_a_stream_is_not_read_where_its_offset_cannot_be_kept(broker, queue, monkeypatch):
    monkeypatch.setenv("ROWMILL_HOME", str(write("a-file", [])))
    with pytest.raises(rowmill.RowmillError, match="ROWMILL_HOME"):
        rowmill.load(stream(broker, queue).url, "out.jsonl")


def test_an_offset_of_version_1_is_found_and_knows_its_message():
    shutil.copytree(
        Path(__file__).parents[1] / "stored/stream-offset-1", os.environ["ROWMILL_HOME"], dirs_exist_ok=True
    )
    assert CursorFile("127.0.0.1", 5672, "/", "events", "nightly").read() == Cursor.at(
        41, "m-41", b'{"n":41}'
    )
