import json
import time
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest

import rowmill
from rowmill.connectors.queues.sqs import source as sqs_source
from rowmill.connectors.queues.sqs.queue import SqsQueue
from rowmill.model.protocols import Context
from rowmill.support.location import Location
from rowmill.support.sqs_url import is_queue_url
from tests.support.loopback import wait_until
from tests.support.queues import Sqs
from tests.support.running import files, joined, record, records, start, write
from tests.support.sqs import sqs_stub
from tests.support.web import http_server


@pytest.fixture
def fifo(moto, queue):
    source = Sqs(moto, f"{queue}.fifo", FifoQueue="true")
    source.put(records(25))
    return source


@pytest.fixture(autouse=True)
def _without_long_polls(monkeypatch):
    monkeypatch.setattr(sqs_source, "EMPTY_POLLS", 0)


def test_a_fifo_group_goes_to_a_queue_in_order(fifo, broker, queue):
    rowmill.load(fifo.url, f"{broker.url}?queue-name={queue}")
    assert broker.bodies(queue) == records(25) and fifo.left() == []


def test_a_fifo_group_that_blocks_a_drain_into_one_file_fails_it_and_is_left(fifo):
    with pytest.raises(rowmill.RowmillError, match=r"gave 10 messages.* about 15 .*--follow"):
        rowmill.load(fifo.url, "out.jsonl", timeout=1)
    assert files() == [] and fifo.left() == records(25)


def test_a_check_says_how_much_of_a_fifo_queue_it_could_not_see(fifo):
    assert "about 15, which were not read" in rowmill.check(fifo.url, timeout=1).notices[0]


def test_a_followed_fifo_group_rolls_its_file_as_soon_as_it_blocks(fifo):
    with start("load", fifo.url, "out.jsonl", "--follow", "--roll-seconds", 600) as run:
        wait_until(lambda: fifo.waiting() == 0 and len(list(Path().glob("*out-*"))) == 3)
        run.terminate()
        assert run.wait() == 0
    assert b"".join(path.read_bytes() for path in sorted(Path().glob("out-*"))) == joined(records(25))


def test_messages_stay_hidden_while_the_run_is_busy(moto, queue):
    def slow(row):
        time.sleep(2.5)
        return {"visible": source.waiting()}

    source = Sqs(moto, queue)
    source.put(records(1))
    rowmill.load(f"{source.url}?visibility-timeout=2", "out.jsonl", steps=[rowmill.apply(slow)])
    assert json.loads(Path("out.jsonl").read_text()) == {"visible": 0} and source.left() == []


def test_messages_that_another_consumer_hides_are_mentioned(moto, queue):
    source = Sqs(moto, queue)
    source.put(records(2))
    moto.client.receive_message(QueueUrl=source.url)
    report = rowmill.load(source.url, "out.jsonl")
    assert report.delivered == 1 and "about 1 messages that are delayed, or hidden" in report.notices[0]


def test_empty_receives_failures_and_repeats_do_not_spoil_a_drain(monkeypatch):
    def message(handle):
        return {"Messages": [{"MessageId": "a", "ReceiptHandle": handle, "Body": record(1).decode()}]}

    receives, deleted = [{}, {}, {}, 503, message("old"), message("new")], []

    def answer(request):
        asked = request.json()
        if entries := asked.get("Entries"):
            deleted.extend(entry["ReceiptHandle"] for entry in entries)
            failure = {"Id": "0", "Code": "InternalError", "SenderFault": False}
            reply = {"Failed": [failure]} if len(deleted) == 1 else {"Successful": [{"Id": "0"}]}
        elif "WaitTimeSeconds" in asked:
            reply = receives.pop(0) if receives else {}
        else:
            reply = {"Attributes": {"ApproximateNumberOfMessages": str(len(receives))}}
        return request.reply(b"{}", 503) if reply == 503 else request.reply(json.dumps(reply).encode())

    with http_server(answer) as server:
        rowmill.load(f"sqs+{server.url}/123456789012/stub", "out.jsonl")
    assert Path("out.jsonl").read_bytes() == joined(records(1)) and deleted == ["new", "new"]


def drain_with_counts(monkeypatch, counts_at):
    """Drains a FIFO stub that gives 10 messages. Each poll takes 5 s of a clock, which `counts_at` gets."""
    clock, polls = SimpleNamespace(now=0), count()
    monkeypatch.setattr(sqs_source, "time", SimpleNamespace(monotonic=lambda: clock.now))
    messages = [{"MessageId": str(n), "ReceiptHandle": "h", "Body": record(n).decode()} for n in range(10)]

    def answer(request):
        asked = request.json()
        if entries := asked.get("Entries"):
            reply = {"Successful": [{"Id": entry["Id"]} for entry in entries]}
        elif "WaitTimeSeconds" in asked:
            clock.now += 5
            reply = {} if next(polls) else {"Messages": messages}
        else:
            names = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
            reply = {"Attributes": dict(zip(names, map(str, counts_at(clock.now)), strict=True))}
        return request.reply(json.dumps(reply).encode())

    with http_server(answer) as server:
        return rowmill.load(f"sqs+{server.url}/123456789012/stub.fifo", "out.jsonl")


@pytest.mark.parametrize(("stale", "seconds"), [((10, 0), 90), ((10, 10), 90), ((10, 0), 9999)])
def test_counts_that_lag_do_not_fail_a_fully_read_fifo_queue(monkeypatch, stale, seconds):
    report = drain_with_counts(monkeypatch, lambda now: stale if now < seconds else (0, 10))
    assert (report.delivered, report.notices) == (10, [])


def test_counts_that_lag_do_not_pass_a_blocked_fifo_queue_off_as_drained(monkeypatch):
    with pytest.raises(rowmill.RowmillError, match="keeps back about 15"):
        drain_with_counts(monkeypatch, lambda now: (0, 0) if now < 90 else (15, 10))


@pytest.fixture
def redriven(moto, queue):
    """A queue of 3 messages that allows 2 receives."""
    moto.create(f"{queue}-dead")
    target = f"arn:aws:sqs:us-east-1:123456789012:{queue}-dead"
    source = Sqs(moto, queue, RedrivePolicy=json.dumps({"deadLetterTargetArn": target, "maxReceiveCount": 2}))
    source.put([*records(2), b"not JSON"])
    return source


@pytest.mark.parametrize("look", [rowmill.check, rowmill.infer_schema])
def test_a_look_at_a_queue_with_a_redrive_policy_is_refused_before_any_receive(redriven, look):
    for _ in range(3):
        with pytest.raises(rowmill.RowmillError, match=r"after 2 receives.*allow-redrive=true"):
            look(redriven.url)
    assert rowmill.check(f"{redriven.url}?allow-redrive=true").delivered == 2
    assert len(redriven.left()) == 3


def test_a_look_is_refused_where_the_redrive_policy_cannot_be_read():
    with sqs_stub(None) as server, pytest.raises(rowmill.RowmillError, match="GetQueueAttributes"):
        rowmill.check(f"sqs+{server.queue_url}")


def test_a_run_whose_sink_cannot_open_receives_nothing(redriven):
    for _ in range(3):
        with pytest.raises(rowmill.RowmillError, match="already exists"):
            rowmill.load(redriven.url, write("out.jsonl", records(1)))
    assert len(redriven.left()) == 3


def test_the_failed_run_that_uses_up_the_receives_names_the_dead_letter_queue(redriven, moto, queue):
    told = []
    for _ in range(2):
        with pytest.raises(rowmill.RowmillError) as caught:
            rowmill.load(redriven.url, "out.jsonl", max_rejects=0)
        told.append(caught.value.report.notices)
    assert told[0] == [] and "3 undelivered messages" in told[1][0] and f"{queue}-dead" in told[1][0]
    assert redriven.left() == [] and len(moto.bodies(f"{redriven.url}-dead")) == 3


@pytest.mark.parametrize(
    ("host", "region", "endpoint"),
    [
        ("sqs.eu-west-1.amazonaws.com", "eu-west-1", None),
        ("queue.amazonaws.com", "us-east-1", "sqs.us-east-1.amazonaws.com"),
        ("eu-west-1.queue.amazonaws.com", "eu-west-1", "sqs.eu-west-1.amazonaws.com"),
        ("cn-north-1.queue.amazonaws.com.cn", "cn-north-1", "sqs.cn-north-1.amazonaws.com.cn"),
        ("sqs-fips.us-east-2.amazonaws.com", "us-east-2", None),
        ("vpce-0a1b-c2d3.sqs.us-west-2.vpce.amazonaws.com", "us-west-2", None),
        ("sqs.eu-west-1.api.aws", "eu-west-1", None),
        ("sqs.eusc-de-east-1.amazonaws.eu", "eusc-de-east-1", None),
    ],
)
def test_a_queue_url_keeps_its_region_and_host(monkeypatch, host, region, endpoint):
    """Opening a queue by its URL makes a client, and no call."""
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "ap-south-1")
    opened = SqsQueue(location := Location(f"https://{host}/123456789012/orders"), "")
    opened.open(Context(log=print, warn=print))
    meta = opened._client.meta
    assert is_queue_url(location)
    assert (meta.region_name, meta.endpoint_url) == (region, f"https://{endpoint or host}")
