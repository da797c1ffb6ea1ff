"""A quorum queue drops a message that is returned too often. No run may bring that about."""

import re
from pathlib import Path

import pika
import pytest

import rowmill as library
from tests.support.loopback import wait_until
from tests.support.queues import Rabbit, once, without_spaces
from tests.support.running import joined, record, records, rowmill, write

BAD = b"not JSON"


def quorum(broker, queue, limit=None, **more):
    declared = {} if limit is None else {"x-delivery-limit": limit}
    return Rabbit(broker, queue, arguments={"x-queue-type": "quorum"} | declared | more)


def fail(url, **settings):
    """A run that takes messages, and delivers none. Gives its report."""
    with pytest.raises(library.RowmillError, match="max-rejects") as caught:
        library.load(url, "out.jsonl", max_rejects=0, **settings)
    return caught.value.report


def remaining(source, count):
    """A quorum queue takes its messages back a moment after their connection has closed."""
    wait_until(lambda: source.waiting() == count, 20)
    return source.broker.drain(source.name)


@pytest.mark.parametrize("command", [["check"], ["schema", "infer"], ["run", "--dry-run"]])
def test_a_look_at_a_quorum_queue_is_refused_before_any_delivery(broker, queue, command):
    source = quorum(broker, queue, 0)
    source.put(records(3))
    pipeline = write("p.yaml", [f"source: {source.url}".encode(), b"sink: out.jsonl"])
    result = rowmill(*command, pipeline if "run" in command else source.url)
    assert result.returncode == 1 and "delivery-limit=N" in result.stderr
    assert source.left() == records(3)


def test_a_user_who_may_only_read_learns_that_it_is_a_quorum_queue(broker, queue):
    source = quorum(broker, queue, 0)
    source.put(records(3))
    with pytest.raises(library.RowmillError, match="is a quorum queue"):
        library.check(f"{broker.add_reader(queue)}?queue-name={queue}")
    assert source.left() == records(3)


@pytest.mark.parametrize(("limit", "stated"), [(None, -1), (2, 2), (1, -1)])
def test_looks_with_a_stated_limit_leave_every_message(broker, queue, limit, stated):
    source = quorum(broker, queue, limit)
    source.put(records(30))
    for _ in range(4):
        assert library.check(f"{source.url}&delivery-limit={stated}").delivered == 30
    assert sorted(body for _, body in remaining(source, 30)) == sorted(records(30))


@pytest.mark.parametrize("set_by", ["argument", "policy"])
def test_failed_runs_past_the_delivery_limit_leave_every_message(broker, queue, set_by):
    if set_by == "policy":
        broker.control("set_policy", queue, f"^{queue}$", '{"delivery-limit": 1}')
    source = quorum(broker, queue, 1 if set_by == "argument" else None)
    source.put(bodies := [BAD, *records(3000)])
    for _ in range(5):
        fail(source.url)
    assert sorted(body for _, body in remaining(source, len(bodies))) == sorted(bodies)


def test_a_copy_takes_the_place_of_its_original_however_many_go_at_once(broker, queue):
    source = quorum(broker, queue, 2)
    source.put(bodies := [*records(399), BAD])
    for _ in range(8):
        fail(source.url)
    assert sorted(body for _, body in remaining(source, len(bodies))) == sorted(bodies)


def test_a_message_is_published_again_only_at_its_limit_and_keeps_its_properties(broker, queue):
    source = quorum(broker, queue, 2)
    with broker.channel() as channel:
        channel.confirm_delivery()
        channel.basic_publish("", queue, BAD, pika.BasicProperties(message_id="m", headers={"tenant": 7}))
    told = [fail(f"{source.url}&delivery-limit=2").notices for _ in range(3)]
    assert told[:2] == [[], []] and "published again" in told[2][0]
    [(properties, body)] = remaining(source, 1)
    assert (body, properties.message_id, properties.headers["tenant"]) == (BAD, "m", 7)


def test_a_run_whose_sink_cannot_open_takes_no_message(broker, queue):
    source = quorum(broker, queue, 0)
    source.put(records(3))
    with pytest.raises(library.RowmillError, match="already exists"):
        library.load(f"{source.url}&delivery-limit=0", write("out.jsonl", [record(9)]))
    assert source.left() == records(3)


def test_a_limit_of_0_is_refused_whatever_other_arguments_the_queue_has(broker, queue):
    source = quorum(broker, queue, 0, **{"x-dead-letter-exchange": "", "x-max-length": 100})
    source.put(records(3))
    with pytest.raises(library.RowmillError, match="delivery limit of 0"):
        library.load(source.url, "out.jsonl")
    assert source.left() == records(3)


@pytest.mark.parametrize("then_fails", [False, True])
def test_messages_that_a_lost_connection_took_past_the_limit_are_not_lost(broker, queue, then_fails):
    def lose_connection():
        broker.control("close_all_connections", "on purpose")
        wait_until(source.is_settled)
        if then_fails:
            wait_until(lambda: queue in broker.control("list_consumers"))
            raise KeyboardInterrupt

    source = quorum(broker, queue, 1)
    source.put([BAD, *records(4)])
    fail(source.url)
    url, steps = f"{source.url}&heartbeat=1", [once(lose_connection)]
    if then_fails:
        with pytest.raises(KeyboardInterrupt):
            library.load(url, "out.jsonl", steps=steps)
        assert [body for _, body in remaining(source, 5)] == [BAD, *records(4)]
    else:
        assert library.load(url, "out.jsonl", steps=steps).rejected == 1
        assert without_spaces("out.jsonl") == joined(records(4)).replace(b" ", b"")


def test_messages_that_cannot_be_published_again_are_saved_in_a_file(broker, queue):
    quorum(broker, queue, 1).put(bodies := [BAD, *records(4)])
    url = f"{broker.add_reader(queue)}?queue-name={queue}"
    fail(url)
    saved = re.search("saved in (.*)", fail(url).notices[0])
    assert Path(saved[1]).read_bytes() == joined(bodies)
