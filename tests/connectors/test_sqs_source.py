import json
import time
from pathlib import Path

import pytest

import rowmill
from rowmill.connectors.sqs import source as sqs_source
from tests.support.loopback import wait_until
from tests.support.queues import Sqs
from tests.support.running import files, joined, record, records, start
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
