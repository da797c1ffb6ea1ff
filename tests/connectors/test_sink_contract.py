"""What every sink must do. A new sink needs a fixture here, named in DESTINATIONS."""

import gzip
import json
import pickle
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

import rowmill
from rowmill.core import registry
from rowmill.core.protocols import Context
from rowmill.engine.job import encode
from rowmill.engine.pipeline import make_sink
from rowmill.formats.base import ReadOptions
from rowmill.formats.jsonl import decode_lines
from tests.support.running import balances, files, joined, write

DESTINATIONS = ["plain_file", "gzip_file", "standard_output", "rabbitmq_queue", "sqs_queue", "sqs_fifo_queue"]
TEXTS = ["plain", "é ß 雪 🌾", 'a "quote", a \\ and a ; too', "=1+1", "two\nlines\tand a tab", "00123", "NA"]
RECORDS = [{"id": f"r{number}", "text": TEXTS[number % len(TEXTS)]} for number in range(45)]
LINES = [json.dumps(record, ensure_ascii=False).encode() for record in RECORDS]


def destination(location, read, ordered=True):
    return SimpleNamespace(location=location, read=read, ordered=ordered)


def parsed(lines):
    return [json.loads(line) for line in lines]


def if_there(name, read):
    return lambda: read(Path(name)) if Path(name).exists() else []


@pytest.fixture
def plain_file():
    return destination(
        "out.jsonl", if_there("out.jsonl", lambda path: parsed(path.read_bytes().splitlines()))
    )


@pytest.fixture
def gzip_file():
    read = if_there("out.jsonl.gz", lambda path: parsed(gzip.decompress(path.read_bytes()).splitlines()))
    return destination("out.jsonl.gz", read)


@pytest.fixture
def standard_output(capfdbinary):
    return destination("-", lambda: parsed(capfdbinary.readouterr().out.splitlines()))


@pytest.fixture
def rabbitmq_queue(broker, queue):
    return destination(f"{broker.url}?queue-name={queue}", lambda: parsed(broker.bodies(queue)))


@pytest.fixture
def sqs_queue(moto, queue):
    url = moto.create(queue)
    return destination(url, lambda: parsed(moto.bodies(url)), ordered=False)


@pytest.fixture
def sqs_fifo_queue(moto, queue):
    url = moto.create(f"{queue}.fifo", FifoQueue="true")
    return destination(f"sqs://lookup?queue-name={queue}.fifo", lambda: parsed(moto.bodies(url)))


@pytest.fixture(params=DESTINATIONS)
def target(request):
    return request.getfixturevalue(request.param)


def opened(target):
    sink = make_sink(target.location)
    sink.open(Context(notify=print))
    return sink


def batch_of(lines):
    return decode_lines("test", joined(lines), ReadOptions())


def parcel_for(sink, lines):
    return encode(batch_of(lines), [sink.encoder()]).encoded[0].parcel


def confirmed(receipts):
    return sum((receipt.confirmed for receipt in receipts), Counter()).total()


def test_every_built_in_sink_and_format_is_under_contract(request):
    locations = [request.getfixturevalue(name).location for name in DESTINATIONS]
    built_in = {registry.find("sink", scheme) for scheme in registry.built_in("sink")}
    assert {type(make_sink(location)) for location in locations} == built_in
    assert all(any(each.endswith(f".{name}") for each in locations) for name in registry.built_in("writer"))


def test_each_record_arrives_once_and_unchanged(target):
    inputs = [write("a.jsonl", LINES[:20]), write("b.jsonl", [*LINES[20:], b"not JSON"])]
    report = rowmill.load(inputs, target.location)
    found = target.read()
    assert (found if target.ordered else sorted(found, key=RECORDS.index)) == RECORDS
    assert (report.delivered, report.rejected, report.undelivered) == (45, 1, 0)
    assert all(balances(output) and output.committed for output in report.outputs)


def test_an_empty_input_is_a_success(target):
    report = rowmill.load(write("in.jsonl", b""), target.location)
    assert (report.exit_code, report.delivered, target.read()) == (0, 0, [])


def test_flush_leaves_no_record_unanswered(target):
    sink = opened(target)
    for lines in (LINES[:1], [], LINES[1:]):
        assert confirmed([sink.write(parcel_for(sink, lines)), sink.flush()]) == len(lines)
    assert confirmed([sink.flush()]) == 0
    sink.commit()
    assert len(target.read()) == len(LINES)


def test_abort_tells_the_truth_about_what_stays(target):
    sink = opened(target)
    receipts = [sink.write(parcel_for(sink, LINES[:20])), sink.flush()]
    receipts += [sink.write(parcel_for(sink, LINES[20:])), sink.abort()]
    assert len(target.read()) == (0 if sink.atomic else confirmed(receipts))
    assert not [name for name in files() if name.endswith(".part")]


def test_abort_is_safe_before_open(target):
    assert confirmed([make_sink(target.location).abort()]) == 0


def test_the_encoder_works_the_same_in_another_process(target):
    sink = opened(target)
    batch = batch_of(LINES)
    outcome = encode(batch, [pickle.loads(pickle.dumps(sink.encoder()))])
    assert batch.json_lines() == LINES
    assert confirmed([sink.write(pickle.loads(pickle.dumps(outcome.encoded[0].parcel))), sink.flush()]) == 45
    sink.commit()
    assert sorted(target.read(), key=RECORDS.index) == RECORDS


def test_a_failed_run_counts_what_the_destination_has(target):
    inputs = [write("a.jsonl", LINES), write("b.jsonl", [b"bad", *LINES])]
    with pytest.raises(rowmill.RowmillError, match="--max-rejects 0") as failure:
        rowmill.load(inputs, target.location, max_rejects=0)
    (output,) = failure.value.report.outputs
    assert balances(output) and not output.committed
    assert output.delivered == len(target.read()) <= 45


def test_its_name_holds_no_password(target):
    assert "guest" not in make_sink(target.location).name
