"""What holds for every queue as a source, on a real RabbitMQ and on moto."""

import sqlite3
from pathlib import Path

import pytest

import rowmill as library
from rowmill.connectors.queues.messages import Messages
from rowmill.connectors.queues.source import Bodies
from rowmill.engine.pipeline import source_class
from rowmill.formats.base import ReadOptions
from rowmill.model.protocols import EncodedBatch
from rowmill.shuttle.logs.reader import unbatched
from rowmill.support.location import Location
from tests.support.loopback import wait_until
from tests.support.queues import Rabbit, Sqs
from tests.support.running import files, read_jsonl, record, records, rowmill, start, write


@pytest.fixture(params=["rabbitmq", "sqs"])
def source(request, queue, monkeypatch):
    if request.param == "rabbitmq":
        return Rabbit(request.getfixturevalue("broker"), queue)
    monkeypatch.setattr("rowmill.connectors.queues.sqs.source.EMPTY_POLLS", 0)
    for module in ("sqs.source", "sqs.held"):  # moto's queues are not thread-safe
        monkeypatch.setattr(f"rowmill.connectors.queues.{module}.CALLS", 1)
    return Sqs(request.getfixturevalue("moto"), queue)


def decoded(body, are_logs=False, **options):
    return Bodies("q", [body], ["m"], 1, 1, ReadOptions(**options), are_logs).decode()


def lines_of(pattern):
    return sorted(line for path in Path().glob(pattern) for line in path.read_bytes().splitlines())


@pytest.mark.parametrize(
    ("body", "settings", "line"),
    [
        (b'{"a":  1.10}\n', {}, b'{"a":  1.10}'),
        (b'{\r\n  "a": "x\\n y",\n  "b": [\n 1\n]\n}', {}, b'{"a": "x\\n y","b": [1]}'),
        (b"\xef\xbb\xbf{}", {}, b"{}"),
        ('{"a": "é"}'.encode("utf-16"), {"encoding": "utf-16"}, '{"a": "é"}'.encode()),
        (b"\t\tlogin\t{}\n", {"are_logs": True}, b"\t\tlogin\t{}"),
    ],
)
def test_a_message_becomes_one_line(body, settings, line):
    assert decoded(body, **settings).raw_lines() == [line]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b"", "is empty"),
        (b" \xff\x00\n", "not UTF-8"),
        (b'{"a": "x\ny"}', "several lines"),
        (b"{}\n{}", "several lines"),
        (b"[1]", "not a JSON object"),
        (b'{"a": "%s"}' % (b"x" * 100_000), "longer than"),
        (b'{"a":' * 300 + b"1" + b"}" * 300, "nested more than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_message_that_is_no_record_is_a_reject_with_all_of_its_body(body, reason):
    batch = decoded(body, max_record_bytes=90_000)
    assert batch.json_lines() == []
    (reject,) = batch.rejects
    assert (reject.raw, reject.message_id, reject.truncated) == (body, "m", False)
    assert reason in reject.fault.reason


def test_each_log_of_a_message_has_its_id():
    batch = unbatched(Bodies("q", [b"[{}, {}]", b"{}"], ["a", "b"], 1, 2, ReadOptions(), True).decode())
    made = Messages()(EncodedBatch(batch.raw_lines(), batch.origin, batch.rows))
    assert [message.id for message in made] == ["a", "a.2", "b"]


def test_a_drain_into_a_file_empties_the_queue_and_its_rejects_can_be_exported(source):
    source.put([*records(25), b"not\njson"])
    report = library.load(source.url, "out.jsonl")
    assert lines_of("out.jsonl") == sorted(records(25)) and source.left() == []
    assert [each["message_id"] for each in read_jsonl(report.reject_file)] == ["m26"]
    library.export_rejects(report.reject_file, "back.jsonl")
    assert Path("back.jsonl").read_bytes() == b"not\njson\n"


def test_a_drain_into_a_table(source):
    source.put(records(12))
    library.load(source.url, "sqlite:///out.db?table=t")
    assert sqlite3.connect("out.db").execute("select count(distinct RECORD_ID) from t").fetchone() == (12,)
    assert source.left() == []


def test_from_queue_to_queue_a_message_keeps_its_id(source, broker, queue):
    source.put(records(3))
    library.load(
        source.url, f"{broker.url}?queue-name={queue}.out", steps=[library.rowfilter(lambda r: [r, r])]
    )
    ids = sorted(properties.message_id for properties, _ in broker.drain(f"{queue}.out"))
    assert ids == ["m1", "m1.2", "m2", "m2.2", "m3", "m3.2"] and source.left() == []


def test_a_failed_run_gives_its_messages_back_at_once(source):
    source.put([*records(3), b"bad"])
    with pytest.raises(library.RowmillError, match="max-rejects"):
        library.load(source.url, "out.jsonl", max_rejects=0)
    assert sorted(source.left()) == sorted([*records(3), b"bad"]) and "out.jsonl" not in files()


@pytest.mark.parametrize("look", [library.check, library.infer_schema])
def test_looking_at_a_queue_leaves_it_as_it_was(source, look):
    source.put(records(12))
    assert look(source.url)
    assert sorted(source.left()) == sorted(records(12))


def test_a_dry_run_leaves_the_queue_as_it_was(source):
    source.put(records(3))
    result = rowmill("run", write("p.yaml", f"source: {source.url}\nsink: out.jsonl\n"), "--dry-run")
    assert b"RECORD_ID" in result.stdout and sorted(source.left()) == records(3)


def test_a_queue_cannot_be_its_own_output(source):
    source.put(records(1))
    with pytest.raises(library.RowmillError, match="both an input and an output"):
        library.load(source.url, source.other_spelling)
    assert source.left() == records(1)


def test_a_missing_queue_is_an_error_and_is_not_created(source, queue):
    for _ in range(2):
        with pytest.raises(library.RowmillError, match="no such queue"):
            library.load(source.url.replace(queue, f"{queue}x"), "out.jsonl")
    assert files() == []


def test_a_followed_queue_loses_nothing_to_a_kill_and_a_signal_ends_the_run_well(source):
    def follow(seconds):
        return start("load", source.brief_url, "out.jsonl", "--follow", "--roll-seconds", seconds)

    source.put(records(3))
    with follow(600) as before_the_commit:
        wait_until(lambda: source.waiting() == 0)
        before_the_commit.kill()
    assert lines_of("out-*") == []
    with follow(1) as after_the_commit:
        wait_until(lambda: len(lines_of("out-*")) == 3 and source.is_settled())
        after_the_commit.kill()
    source.put([record(4)])
    with start("load", source.url, "-", "--follow") as run:
        assert run.stdout.readline() == record(4) + b"\n"
        run.terminate()
        assert run.wait() == 0
    assert lines_of("out-*") == records(3) and source.is_settled()


@pytest.mark.parametrize(
    ("url", "kind"),
    [
        ("https://sqs.eu-west-1.amazonaws.com/123456789012/orders.fifo", "SqsSource"),
        ("https://eu-west-1.queue.amazonaws.com/123456789012/orders", "SqsSource"),
        ("http://127.0.0.1:4566/000000000000/orders", "SqsSource"),
        ("sqs+http://127.0.0.1:9324/queue/orders", "SqsSource"),
        ("http://127.0.0.1:4566/000000000000/orders.csv", "HttpSource"),
        ("https://example.com/202401311200/orders", "HttpSource"),
        ("https://sqs.s3.amazonaws.com/123456789012/orders", "HttpSource"),
    ],
)
def test_a_queues_url_is_told_from_a_download(url, kind, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:4566")
    assert source_class(Location(url)).__name__ == kind
