import signal
import struct
import time
from collections import Counter
from contextlib import contextmanager

import pika
import pytest

import rowmill
from rowmill.connectors.queues.amqp.publisher import WINDOW
from tests.support.loopback import free_port, wait_until
from tests.support.running import joined, read_json, read_jsonl, record, records, start, write
from tests.support.web import relay

pytestmark = pytest.mark.usefixtures("broker")


def fails(*arguments, **settings):
    with pytest.raises(rowmill.RowmillError) as failure:
        rowmill.load(*arguments, **settings)
    return failure.value


@contextmanager
def blocked(broker):
    broker.control("set_vm_memory_high_watermark", "0.0000001")
    try:
        yield
    finally:
        broker.control("set_vm_memory_high_watermark", "0.4")


def test_messages_have_senzings_properties(broker, queue):
    rowmill.load(
        write("in.jsonl", [record(1), b"", record(3)]), f"{broker.url}?exchange=x{queue}&queue-name={queue}"
    )
    assert [
        ({k: v for k, v in vars(p).items() if v is not None}, body) for p, body in broker.drain(queue)
    ] == [
        ({"content_type": "text/plain", "delivery_mode": 2, "message_id": f"in.jsonl-{n}"}, record(n))
        for n in (1, 3)
    ]


@pytest.mark.parametrize(("parameter", "durable"), [("", True), ("&durable=false", False)])
def test_what_is_missing_is_created_durable_unless_told_otherwise(broker, queue, parameter, durable):
    rowmill.load(
        write("in.jsonl", records(2)), f"{broker.url}?exchange=x{queue}&queue-name={queue}{parameter}"
    )
    with broker.channel() as channel:  # a declaration that differs would close the channel
        channel.exchange_declare(f"x{queue}", "direct", durable=durable)
        assert channel.queue_declare(queue, durable=durable).method.message_count == 2


@pytest.mark.parametrize("declared", [{}, {"durable": True, "arguments": {"x-queue-type": "quorum"}}])
def test_what_exists_is_used_as_it_is(broker, queue, declared):
    with broker.channel() as channel:
        channel.exchange_declare(f"x{queue}", "topic")
        channel.queue_declare(queue, **declared)
    rowmill.load(
        write("in.jsonl", records(30)), f"{broker.url}?exchange=x{queue}&queue-name={queue}&routing-key=a.b"
    )
    assert broker.bodies(queue) == records(30)


def test_a_user_who_may_only_publish_can(broker, queue):
    with broker.channel() as channel:
        channel.exchange_declare(f"x{queue}")
        channel.queue_declare(queue)
        channel.queue_bind(queue, f"x{queue}", queue)
    broker.control("add_user", queue, "p@ss/w:rd")
    broker.control("set_permissions", queue, "^$", f"^x{queue}$", "^$")
    url = f"amqp://{queue}:p%40ss%2Fw:rd@127.0.0.1:{broker.port}/%2f?exchange=x{queue}&queue-name={queue}"
    assert rowmill.load(write("in.jsonl", records(3)), url).delivered == broker.depth(queue) == 3


def test_the_password_can_come_from_the_environment(broker, queue, monkeypatch):
    url = f"amqp://guest@127.0.0.1:{broker.port}?queue-name={queue}"
    monkeypatch.setenv("ROWMILL_AMQP_PASSWORD", "wrong")
    assert "ACCESS_REFUSED" in str(fails(write("in.jsonl", records(3)), url))
    monkeypatch.setenv("ROWMILL_AMQP_PASSWORD", "guest")
    assert rowmill.load("in.jsonl", url).delivered == 3


def test_an_unknown_virtual_host_fails_without_retries(broker):
    error = fails(write("in.jsonl", records(1)), f"{broker.url}nowhere?queue-name=q")
    assert "vhost nowhere not found" in str(error) and error.report.notices == []


def test_unroutable_messages_are_not_counted_as_delivered(broker):
    error = fails(write("in.jsonl", records(50)), f"{broker.url}?exchange=amq.direct&routing-key=nobody")
    assert "no queue takes messages with routing key 'nobody'" in str(error)
    assert (error.report.delivered, error.report.undelivered) == (0, 50)


def test_tls_is_verified(broker, queue):
    url = f"amqps://127.0.0.1:{broker.tls_port}?queue-name={queue}"
    assert "cacertfile" in str(fails(write("in.jsonl", records(3)), url))
    trusted = f"{url}&cacertfile={broker.ca_file}"
    assert "cannot trust" in str(fails("in.jsonl", f"{trusted}&server_name_indication=other.test"))
    assert rowmill.load("in.jsonl", trusted).delivered == 3
    assert broker.bodies(queue) == records(3)


def test_a_message_too_large_is_a_reject_and_repeats_nothing(broker, queue):
    lines = records(3000)
    lines[1500], lines[2500] = record(1501, padding=2000), record(2501, padding=1500)
    broker.control("eval", "application:set_env(rabbit, max_message_size, 1000).")
    try:
        report = rowmill.load(write("in.jsonl", lines), f"{broker.url}?queue-name={queue}")
    finally:
        broker.control("eval", "application:set_env(rabbit, max_message_size, 134217728).")
    assert broker.bodies(queue) == [line for line in lines if len(line) < 1000]
    assert [
        (each["line"], each["reason"], each["raw"].encode()) for each in read_jsonl(report.reject_file)
    ] == [(line, "larger than the broker's limit of 1,000 bytes", lines[line - 1]) for line in (1501, 2501)]


def full_queue(broker, queue):
    with broker.channel() as channel:
        channel.queue_declare(queue, arguments={"x-max-length": 10, "x-overflow": "reject-publish"})
    return f"{broker.url}?queue-name={queue}"


def test_a_queue_that_stays_full_fails_with_the_true_count(broker, queue):
    error = fails(write("in.jsonl", records(25)), full_queue(broker, queue), timeout=1)
    assert "may be full" in str(error)
    assert (error.report.delivered, error.report.undelivered, broker.depth(queue)) == (10, 15, 10)


def test_nacked_messages_are_sent_again(broker, queue):
    process = start("load", write("in.jsonl", records(35)), full_queue(broker, queue))
    found = []
    with broker.channel() as channel:  # one at a time: a consumer would take more than it counted
        while process.poll() is None:
            found += filter(None, [channel.basic_get(queue, auto_ack=True)[2]])
    assert process.returncode == 0
    assert sorted(found + broker.bodies(queue)) == sorted(records(35))


def test_a_blocked_broker_is_waited_for_but_not_for_ever(broker, queue):
    url = f"{broker.url}?queue-name={queue}"
    with blocked(broker):
        error = fails(write("in.jsonl", records(2000)), url, timeout=1)
        assert "blocked publishers for 1 s (low on memory)" in str(error)
        assert error.report.delivered == 0
        process = start("load", "in.jsonl", f"{url}2")
        assert b"the broker blocks publishers" in process.stderr.readline()
    assert process.wait() == 0
    assert broker.bodies(f"{queue}2") == records(2000)


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_broker_restart_in_mid_run_loses_no_record(broker, queue, ending):
    lines = records(30_000)
    url = f"{broker.url}?exchange=x{queue}&queue-name={queue}"
    process = start(
        "load", write("in.jsonl", lines), url, "--rate", 5000, "--timeout", 100, "--report", "r.json"
    )
    wait_until(lambda: broker.depth(queue) > 1000)
    getattr(broker, ending)()
    assert process.poll() is None
    broker.start()
    assert process.wait() == 0, process.stderr.read()
    found = Counter(broker.bodies(queue))
    assert set(found) == set(lines)
    assert found.total() - len(lines) <= WINDOW
    assert read_json("r.json")["delivered"] == len(lines)


@pytest.mark.parametrize("made_by_consumer", [True, False])
def test_a_transient_queue_lost_in_a_restart_fails_the_run(broker, queue, made_by_consumer):
    def declare():
        with broker.channel() as channel:
            channel.queue_declare(queue)

    if made_by_consumer:
        declare()
    process = start("load", "-", f"{broker.url}?queue-name={queue}&durable={str(made_by_consumer).lower()}")
    process.stdin.write(joined(records(5)))
    process.stdin.flush()
    wait_until(lambda: broker.depth(queue) == 5)
    broker.control("stop_app")
    broker.control("start_app")
    declare()
    _, errors = process.communicate()
    assert process.returncode == 1 and b"the queue vanished" in errors


def test_dropped_connections_lose_no_record(broker, queue):
    reads = iter(range(10**9))
    with relay(broker.port, to_client=lambda data: None if next(reads) % 25 == 24 else data) as port:
        report = rowmill.load(
            write("in.jsonl", records(20_000)), f"amqp://127.0.0.1:{port}?queue-name={queue}"
        )
    assert report.delivered == 20_000 and "retrying" in report.notices[0]
    assert set(broker.bodies(queue)) == set(records(20_000))


def test_a_broker_that_falls_silent_ends_the_run(broker, queue):
    acknowledgement = struct.pack(">HH", 60, 80)
    with relay(broker.port, to_client=lambda data: b"" if acknowledgement in data else data) as port:
        error = fails(write("in.jsonl", records(5)), f"amqp://127.0.0.1:{port}?queue-name={queue}", timeout=1)
    assert "did not answer for 1 s" in str(error) and error.report.undelivered == 5


def test_a_broker_that_refuses_transient_queues_gets_a_durable_one(broker, queue):
    """RabbitMQ 4.3 does; the relay gives its answer in place of this older broker's."""
    close = pika.spec.Connection.Close(
        541, "INTERNAL_ERROR - Feature `transient_nonexcl_queues` is deprecated.", 50, 10
    )
    pending = []

    def to_server(data):
        frame = pika.frame.decode_frame(data)[1]
        method = getattr(frame, "method", None)
        if isinstance(method, pika.spec.Queue.Declare) and not (method.passive or method.durable):
            pending.append(pika.frame.Method(0, close).marshal())
            return pika.frame.Method(frame.channel_number, pika.spec.Basic.Qos()).marshal()
        return data

    with relay(broker.port, to_server, lambda data: pending.pop() if pending else data) as port:
        url = f"amqp://127.0.0.1:{port}?queue-name={queue}&durable=false"
        assert "it will be durable" in rowmill.load(write("in.jsonl", records(2)), url).notices[0]
    with broker.channel() as channel:
        assert channel.queue_declare(queue, durable=True).method.message_count == 2


def test_heartbeats_go_on_while_the_input_is_idle(broker, queue):
    process = start("load", "-", f"{broker.url}?queue-name={queue}&heartbeat=1")
    process.stdin.write(joined([record(1)]))
    process.stdin.flush()
    wait_until(lambda: broker.depth(queue) == 1)
    time.sleep(4)
    _, errors = process.communicate(joined([record(2)]))
    assert process.returncode == 0 and b"retrying" not in errors
    assert broker.bodies(queue) == records(2)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_says_exactly_what_the_queue_has(broker, queue, number):
    process = start(
        "load", write("in.jsonl", records(300_000)), f"{broker.url}?queue-name={queue}", "--report", "r.json"
    )
    wait_until(lambda: broker.depth(queue) > 0)
    process.send_signal(number)
    errors = process.communicate()[1].decode()
    delivered = read_json("r.json")["delivered"]
    assert process.returncode == 1 and "stopped by" in errors and f"{delivered:,}" in errors
    assert broker.bodies(queue) == records(delivered)


def test_a_signal_ends_the_wait_for_an_unreachable_broker():
    process = start("load", write("in.jsonl", records(1)), f"amqp://127.0.0.1:{free_port()}?queue-name=q")
    assert b"retrying" in process.stderr.readline()
    process.terminate()
    assert process.wait(10) == 1 and b"stopped by SIGTERM" in process.stderr.read()


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("", "names no queue"),
        ("?queu-name=a", "did you mean queue-name"),
        ("?queue-name=a&durable=maybe", "durable"),
    ],
)
def test_a_mistaken_url_is_a_usage_error(broker, query, message):
    with pytest.raises(rowmill.UsageError, match=message):
        rowmill.load("in.jsonl", broker.url + query)
