"""What `senzing-tools move` gets wrong, and rowmill must not."""

import gzip
import re
import signal
import struct
import threading
import time
from pathlib import Path

import pytest

from tests.support.loopback import free_port, wait_until
from tests.support.running import files, joined, read_jsonl, record, records, rowmill, start, write
from tests.support.sqs import sqs_stub
from tests.support.web import http_server, relay

DATA = joined(records(5000))


def move(source, output="-", *more, **settings):
    return rowmill("move", "--input-url", source, "--output-url", output, *more, **settings)


def error_of(result):
    (error,) = re.findall(r"^move: error: (.*)", result.stderr, re.MULTILINE)
    assert result.returncode == 1
    return error


def test_01_a_long_line_does_not_end_the_read():
    data = joined([record(1), record(2, padding=65_536), record(3, padding=3 << 20), record(4)])
    assert move(write("in.jsonl", data)).stdout == move("-", input=data).stdout == data


def test_02_a_cut_gzip_or_http_body_fails_and_leaves_no_output():
    packed = gzip.compress(DATA)
    assert "cut short" in error_of(move(write("in.gz", packed[: len(packed) // 2]), "out.jsonl"))
    with http_server(lambda request: request.reply(DATA, cut_at=len(joined(records(100))))) as server:
        assert "before the end of the body" in error_of(move(f"{server.url}/in.jsonl", "out.jsonl"))
    assert files() == ["in.gz"]


def test_03_sqs_failures_are_resent_and_large_and_fifo_batches_work(moto, queue):
    failures = [("InternalError", False)] * 7
    with sqs_stub(lambda entry: failures.pop() if failures else None) as stub:
        assert move(write("in.jsonl", records(10)), stub.queue_url).returncode == 0
    assert sorted(stub.taken) == sorted(records(10))
    url, large = moto.create(f"{queue}.fifo", FifoQueue="true"), records(10, padding=150_000)
    assert move(write("in.jsonl", large), url).returncode == 0
    assert moto.bodies(url) == large


def test_04_what_hangs_the_original_ends(broker, queue):
    assert move(write("in.jsonl", DATA), broker.url).returncode == 0
    assert broker.bodies("senzing-rabbitmq-queue") == records(5000)
    with broker.channel() as channel:
        channel.queue_declare(queue, durable=True)
    assert move("in.jsonl", f"{broker.url}?exchange=x{queue}&queue-name={queue}&unknown=1").returncode == 0
    assert broker.depth(queue) == 5000
    with open("in.jsonl", "rb") as file:
        assert rowmill("move", stdin=file).stdout == DATA
    assert "already exists" in error_of(move("in.jsonl", write("out.jsonl", b"old")))


def test_05_nothing_is_retried_for_ever(broker, moto):
    write("in.jsonl", DATA)
    assert "Connection refused" in error_of(
        move("in.jsonl", f"amqp://127.0.0.1:{free_port()}", "--timeout=1")
    )
    assert "password" in error_of(move("in.jsonl", f"amqp://guest:wrong@127.0.0.1:{broker.port}"))
    assert "no such queue" in error_of(move("in.jsonl", "sqs://lookup?queue-name=absent"))
    release = threading.Event()

    def stall(request):
        request.reply(DATA, cut_at=1000, ETag='"a"')
        release.wait(60)

    with http_server(stall) as server:
        result = move(f"{server.url}/in.jsonl", "out.jsonl", "--timeout=0.5")
        release.set()
    assert "sent nothing for 0.5 s" in error_of(result) and files() == ["in.jsonl"]


def test_06_confirmed_messages_survive_a_broker_restart(broker, queue):
    move(write("in.jsonl", DATA), f"{broker.url}?exchange=x{queue}&queue-name={queue}")
    broker.control("stop_app")
    broker.control("start_app")
    assert broker.bodies(queue) == records(5000)


def test_07_a_late_confirm_repeats_nothing_and_an_unroutable_message_is_noticed(broker, queue):
    delays = [1.5, 1.5]

    def delay(data):
        time.sleep(delays.pop() if delays and struct.pack(">HH", 60, 80) in data else 0)
        return data

    with relay(broker.port, to_client=delay) as port:
        assert move(write("in.jsonl", DATA), f"amqp://127.0.0.1:{port}?queue-name={queue}").returncode == 0
    assert not delays and broker.bodies(queue) == records(5000)
    process = start("move", "--output-url", f"{broker.url}?exchange=x{queue}&queue-name={queue}")
    process.stdin.write(joined(records(1)))
    process.stdin.flush()
    wait_until(lambda: broker.depth(queue) == 1)
    with broker.channel() as channel:
        channel.queue_unbind(queue, f"x{queue}", queue)
    errors = process.communicate(DATA)[1].decode()
    assert process.returncode == 1 and "no queue takes" in errors and re.search(r" delivered +1\n", errors)


@pytest.mark.parametrize("style", ["--json-output=true", "--json-output=false"])
def test_08_no_secret_is_logged_or_put_in_a_message_id(broker, queue, style):
    with http_server(lambda request: request.reply(joined([record(1), b"bad"]))) as server:
        source = server.url.replace("//", "//ann:SECRET@") + "/in.jsonl?signature=SECRET"
        more = [style, "--log-level=TRACE", "--debug", "--report=r.json"]
        logs = (
            move(source, f"amqp://guest:SECRET@127.0.0.1:{broker.port}", *more).stderr
            + Path("r.json").read_text()
        )
        logs += move(source, f"{broker.url}?queue-name={queue}", *more).stderr
    assert "SECRET" not in logs + "".join(Path(name).read_text() for name in files()) and ":guest" not in logs
    assert [properties.message_id for properties, _ in broker.drain(queue)] == [f"{server.url}/in.jsonl-1"]


def test_09_a_long_message_id_keeps_its_line_number(broker, queue):
    for first in "ab":
        folder = Path(first * 100, "é" * 100, "d" * 100)
        folder.mkdir(parents=True)
        move(write(folder / "in.jsonl", records(2)), f"{broker.url}?queue-name={queue}")
    ids = [properties.message_id for properties, _ in broker.drain(queue)]
    assert [each[-11:] for each in ids] == ["/in.jsonl-1", "/in.jsonl-2"] * 2
    assert len(set(ids)) == 4 and max(len(each.encode()) for each in ids) <= 255


def test_10_stdout_holds_only_records():
    assert move("-", "-", "--record-monitor=1", input=DATA + b"bad\n").stdout == DATA


def test_11_the_input_type_does_not_overrule_a_name():
    assert move(write("in.gz", gzip.compress(DATA)), "out.gz", "--input-file-type=JSONL").returncode == 0
    assert gzip.decompress(Path("out.gz").read_bytes()) == DATA
    assert error_of(move(write("in.jsonl", b"a,b\n1,2\n"))) == "every record was rejected"


@pytest.mark.parametrize("layers", [0, 1, 2])
def test_12_content_encoding_does_not_confuse_a_gz_url(layers):
    body = DATA
    for _ in range(layers):
        body = gzip.compress(body)
    with http_server(
        lambda request: request.reply(body, Content_Encoding="gzip" if layers else None)
    ) as server:
        assert move(f"{server.url}/in.jsonl.gz?v=1").stdout == DATA
    assert server.requests[0].headers["Accept-Encoding"] == "identity"


def test_13_a_failed_run_does_not_block_its_retry():
    assert move(write("in.gz", gzip.compress(DATA * 10)[:-4]), "out.jsonl").returncode == 1
    result = move(write("in.gz", gzip.compress(DATA)), "out.jsonl")
    assert result.returncode == 0 and "error" not in result.stderr.lower()
    assert files() == ["in.gz", "out.jsonl"]


def test_14_a_byte_order_mark_costs_nothing_and_rejects_are_kept_with_their_reasons():
    bad = ['{"DATA_SOURCE": "A", "RECORD_ID": 7}', '{"DATA_SOURCE": "A" "RECORD_ID": "8"}']
    result = move(write("in.jsonl", [b"\xef\xbb\xbf" + record(1), *map(str.encode, bad)]))
    assert result.stdout == joined(records(1))
    assert [(each["reason"], each["raw"]) for each in read_jsonl("in.rejects.jsonl")] == [
        ("RECORD_ID must be a string, not a number", bad[0]),
        ("JSON-line not well formed: expected ',' or '}'", bad[1]),
    ]


def test_15_record_min_above_record_max_moves_nothing():
    result = move(write("in.jsonl", DATA), "-", "--record-min=5", "--record-max=3")
    assert "is past --record-max" in error_of(result) and result.stdout == b""


@pytest.mark.parametrize("more", [[], ["--rate=40"]])
def test_16_records_sent_counts_records_that_were_confirmed(broker, queue, more):
    write("in.jsonl", [record(1), b"bad", b"", *records(5)])
    result = move("in.jsonl", f"{broker.url}?queue-name={queue}", "--record-monitor=4", *more)
    assert re.findall(r"move: Records sent to queue: (\d+)", result.stderr) == ["2", "6"]


def test_16_the_log_level_and_the_format_hint_work():
    write("in.jsonl", [record(1), b"bad"])
    assert move("in.jsonl", "-", "--log-level=ERROR").stderr == ""
    assert move("in.jsonl", "-", "--log-level=warn").stderr.startswith("move: Error validating line 2")
    assert "--input-file-type" in error_of(move(write("in.json", DATA), "-", "--log-level=PANIC"))


@pytest.mark.parametrize(
    ("number", "name"), [(signal.SIGINT, "Ctrl-C"), (signal.SIGTERM, "SIGTERM"), (signal.SIGHUP, "SIGHUP")]
)
def test_16_a_signal_ends_the_run_and_says_what_was_delivered(number, name):
    process = start("move")
    process.stdin.write(joined(records(3)))
    process.stdin.flush()
    assert [process.stdout.readline() for _ in range(3)] == [line + b"\n" for line in records(3)]
    process.send_signal(number)
    assert process.wait(20) == 1
    errors = process.stderr.read().decode()
    assert "  delivered  3\n" in errors and errors.endswith(f"move: error: stopped by {name}\n")
