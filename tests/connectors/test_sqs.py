import threading
from collections import Counter

import pytest

import rowmill
from tests.support.loopback import free_port
from tests.support.running import read_jsonl, record, records, start, write
from tests.support.sqs import Refusal, sqs_stub


def test_a_message_carries_its_id_as_an_attribute(moto, queue):
    url = moto.create(queue)
    rowmill.load(write("in.jsonl", [b"", record(2)]), f"sqs://lookup?queue-name={queue}")
    (message,) = moto.drain(url)
    assert message["Body"].encode() == record(2)
    assert message["MessageAttributes"] == {"MessageID": {"DataType": "String", "StringValue": "in.jsonl-2"}}


def test_batches_are_bounded_by_count_and_by_bytes():
    lines = records(25) + records(7, padding=300_000)
    with sqs_stub(lambda entry: None) as stub:
        assert rowmill.load(write("in.jsonl", lines), stub.queue_url).delivered == 32
    assert sorted(stub.taken) == sorted(lines)
    assert max(map(len, stub.calls)) == 10
    assert max(sum(len(entry["MessageBody"]) for entry in call) for call in stub.calls) <= 1 << 20


def test_what_sqs_can_never_take_is_a_reject(moto, queue):
    url = moto.create(queue, MaximumMessageSize="1024")
    lines = [record(1), record(2, padding=960), '{"a": "\uffff"}'.encode(), rb'{"a": "\uffff"}']
    report = rowmill.load(write("in.jsonl", lines), url)
    assert sorted(moto.bodies(url)) == [lines[0], lines[3]]
    assert sorted(
        (each["line"], each["reason"], each["raw"].encode()) for each in read_jsonl(report.reject_file)
    ) == [
        (2, "larger than the queue's limit of 1,024 bytes", lines[1]),
        (3, "holds a character that SQS forbids", lines[2]),
    ]


def test_a_fifo_queue_keeps_equal_records_and_a_second_run(moto, queue):
    url = moto.create(f"{queue}.fifo", FifoQueue="true", ContentBasedDeduplication="true")
    lines = [*records(12), record(1)]
    for _ in range(2):
        rowmill.load(write("in.jsonl", lines), f"{url}?message-group-id=g7")
    found = moto.drain(url)
    assert [message["Body"].encode() for message in found] == lines * 2
    assert {message["Attributes"]["MessageGroupId"] for message in found} == {"g7"}


@pytest.mark.parametrize("verdict", [("InternalError", False), ("RequestThrottled", True), "lose"])
def test_only_the_entries_that_failed_are_sent_again(verdict):
    tries = Counter()

    def judge(entry):
        tries[entry["Id"]] += 1
        return verdict if int(entry["Id"]) % 3 == 0 and tries[entry["Id"]] < 3 else None

    with sqs_stub(judge) as stub:
        assert rowmill.load(write("in.jsonl", records(40)), stub.queue_url).delivered == 40
    assert sorted(stub.taken) == sorted(records(40))


@pytest.mark.parametrize("answer", [(500, "InternalFailure"), (403, "RequestThrottled")])
def test_a_failed_call_is_made_again(answer):
    failures = [Refusal(*answer)] * 2

    def judge(_entry):
        if failures:
            raise failures.pop()

    with sqs_stub(judge) as stub:
        rowmill.load(write("in.jsonl", records(5)), stub.queue_url)
    assert stub.taken == records(5)


def fails_the_entry(entry):
    return ("InvalidMessageContents", True) if '"4"' in entry["MessageBody"] else None


def fails_the_call(entry):
    if '"4"' in entry["MessageBody"]:
        raise Refusal(400, "InvalidMessageContents")


@pytest.mark.parametrize("judge", [fails_the_entry, fails_the_call])
def test_a_message_refused_for_good_is_a_reject_and_the_rest_go_on(judge):
    with sqs_stub(judge) as stub:
        report = rowmill.load(write("in.jsonl", records(6)), stub.queue_url)
    (reject,) = read_jsonl(report.reject_file)
    assert (reject["line"], reject["reason"]) == (4, "SQS refused it: InvalidMessageContents")
    assert stub.taken == [record(number) for number in (1, 2, 3, 5, 6)]


def test_entries_that_always_fail_end_the_run_with_the_true_count():
    with (
        sqs_stub(lambda entry: ("InternalError", False) if entry["Id"] == "2" else None) as stub,
        pytest.raises(rowmill.RowmillError, match=r"InternalError.*gave up after 0\.5 s") as failure,
    ):
        rowmill.load(write("in.jsonl", records(5)), stub.queue_url, timeout=0.5)
    assert (failure.value.report.delivered, failure.value.report.undelivered) == (4, 1)


def test_a_fault_of_the_queue_is_not_blamed_on_records():
    with (
        sqs_stub(lambda entry: ("KmsAccessDenied", True)) as stub,
        pytest.raises(rowmill.RowmillError, match="KmsAccessDenied") as failure,
    ):
        rowmill.load(write("in.jsonl", records(5)), stub.queue_url)
    assert failure.value.report.rejected == 0


def test_an_unreachable_service_ends_the_run():
    with pytest.raises(rowmill.RowmillError, match=r"Could not connect.*gave up"):
        rowmill.load(write("in.jsonl", records(1)), f"http://127.0.0.1:{free_port()}/1/q", timeout=0.5)


def test_an_amazon_queue_url_sets_the_region(moto, queue):
    import boto3

    client = boto3.client("sqs", region_name="eu-west-1", endpoint_url=moto.url)
    url = client.create_queue(QueueName=queue)["QueueUrl"]
    # AWS_ENDPOINT_URL sends the calls to the emulator, whatever host the queue's URL has.
    rowmill.load(write("in.jsonl", records(1)), f"https://sqs.eu-west-1.amazonaws.com/123456789012/{queue}")
    assert client.receive_message(QueueUrl=url)["Messages"][0]["Body"].encode() == record(1)


def test_a_web_address_is_not_taken_for_a_queue():
    with pytest.raises(rowmill.UsageError, match="SQS queue's URL"):
        rowmill.load("in.jsonl", f"http://127.0.0.1:{free_port()}/data/out.jsonl")


def test_a_lookup_at_an_emulators_url_stays_there(_moto, queue):
    url = _moto.create(queue)
    rowmill.load(write("in.jsonl", records(1)), f"{_moto.url}/?queue-name={queue}", timeout=1)
    assert _moto.bodies(url) == records(1)


def test_slow_progress_is_not_an_outage():
    calls = Counter()

    def judge(entry):
        calls[entry["Id"]] += 1
        return ("RequestThrottled", True) if calls[entry["Id"]] <= int(entry["Id"]) else None

    with sqs_stub(judge) as stub:
        assert rowmill.load(write("in.jsonl", records(10)), stub.queue_url, timeout=0.3).delivered == 10


def test_one_signal_ends_a_stalled_call():
    called, release = threading.Event(), threading.Event()

    def judge(_entry):
        called.set()
        release.wait(60)

    with sqs_stub(judge) as stub:
        process = start("load", write("in.jsonl", records(3)), stub.queue_url, "--timeout", 100)
        called.wait(60)
        process.terminate()
        assert process.wait(20) == 1 and b"undelivered  3" in process.stderr.read()
        release.set()
