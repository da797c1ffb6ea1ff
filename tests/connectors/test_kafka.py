import json
import ssl
from collections import Counter
from pathlib import Path

import pytest
import trustme
from confluent_kafka import KafkaError

import rowmill as library
from rowmill.connectors.queues.kafka.sink import KafkaSink
from rowmill.database.store import Store
from tests.support import logs
from tests.support.collector import Collector
from tests.support.kafka import PRODUCE, Kafka
from tests.support.kafka_gate import gate
from tests.support.loopback import free_port, wait_until
from tests.support.running import balances, make_sink, read_jsonl, record, records, rowmill, start, write

# Apache Kafka's own test of Utils.murmur2.
MURMUR2 = {"21": -973932308, "foobar": -790332482, "abc": 479470107, "a-little-bit-long-string": -985981536}
PASSWORD = "s3cr/t"


@pytest.fixture
def one_broker():
    with Kafka(brokers=1) as cluster:
        cluster.create("t")
        yield cluster


def before_second_record(action):
    """Records from Python, so that the fault comes when the sink is open."""
    yield {"id": 1}
    action()
    yield {"id": 2}


def server_tls(name="127.0.0.1", wants_certificate=False):
    authority = trustme.CA()
    authority.cert_pem.write_to_path("ca.pem")
    authority.issue_cert("client.test").private_key_and_cert_chain_pem.write_to_path("client.pem")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED if wants_certificate else ssl.CERT_NONE
    return tls


def test_move_sends_each_line_as_it_is_with_its_id(kafka):
    url = f"{kafka.create('t')}?compression.type=zstd"
    result = rowmill("move", "--input-url", write("in.jsonl", records(3)), "--output-url", url)
    assert result.returncode == 0 and "ignoring" not in result.stderr
    assert kafka.bodies("t") == records(3)
    assert [each.rpartition("/")[2] for each in kafka.ids("t")] == [f"in.jsonl-{line}" for line in (1, 2, 3)]


def test_keys_go_to_the_partitions_that_java_would_choose(kafka):
    given = [{"k": key} for key in [*MURMUR2, 21]] + [{}, {"k": None}, {"k": [1]}]
    report = library.load(given, f"{kafka.create('t', 7)}?key=k", rejects="r.jsonl")
    found = [(each.key().decode(), each.partition()) for each in kafka.messages("t")]
    assert sorted(found) == sorted((key, (MURMUR2[key] & 0x7FFFFFFF) % 7) for key in [*MURMUR2, "21"])
    assert report.delivered == 5
    assert [(each["line"], each["field"]) for each in read_jsonl("r.jsonl")] == [(6, "k"), (7, "k"), (8, "k")]


def test_logs_keep_their_form_and_can_be_keyed(kafka):
    given = [logs.server(device_id="d1"), logs.client(device_id="d2")]
    library.convert_logs(logs.schema(), write("in.log", given), f"{kafka.create('t')}?key=device_id")
    first, second = kafka.messages("t")
    assert (first.key(), first.value()) == (b"d1", given[0])
    assert (second.key(), json.loads(second.value())) == (b"d2", json.loads(given[1]))


def test_the_collector_delivers_to_a_topic(kafka):
    collector = Collector(store := Store())
    collector.publish(to=kafka.create("t"))
    collector.deliver(logs.client({"word": "a"}))
    store.engine.dispose()
    assert [json.loads(body)["_$body"] for body in kafka.bodies("t")] == [{"word": "a"}]


def test_a_record_past_the_clients_limit_is_a_reject(kafka):
    lines = [record(1), record(2, 1_000_000), record(3)]
    library.load(write("in.jsonl", lines), kafka.create("t"), rejects="r.jsonl")
    (reject,) = read_jsonl("r.jsonl")
    assert reject["line"] == 2 and "1,000,000 bytes" in reject["reason"]
    assert kafka.bodies("t") == lines[::2]


@pytest.mark.parametrize("large", [[], [8, 150]])
def test_of_a_batch_that_the_broker_refuses_only_the_too_large_are_rejects(one_broker, large):
    lines = [record(number, 30_000 if number in large else 200) for number in range(1, 201)]
    with gate(one_broker, largest=20_000) as host:
        report = library.load(write("in.jsonl", lines), f"kafka://{host}/t?linger.ms=1000", rejects="r.jsonl")
    assert sorted(one_broker.bodies("t")) == sorted(line for line in lines if len(line) < 20_000)
    assert (report.delivered, report.rejected) == (200 - len(large), len(large))
    assert not large or [each["line"] for each in read_jsonl("r.jsonl")] == large


def test_errors_that_pass_repeat_and_lose_nothing_even_with_a_small_buffer(kafka):
    kafka.fail(PRODUCE, KafkaError.NOT_ENOUGH_REPLICAS, KafkaError._TRANSPORT, KafkaError.REQUEST_TIMED_OUT)
    library.load(write("in.jsonl", records(500)), f"{kafka.create('t')}?queue.buffering.max.messages=100")
    assert kafka.bodies("t") == records(500)


def test_a_failed_delivery_report_fails_the_run(kafka):
    kafka.fail(PRODUCE, KafkaError.TOPIC_AUTHORIZATION_FAILED)
    with pytest.raises(library.RowmillError, match="Check the user's permissions") as failure:
        library.load([{"id": 1}], kafka.create("t"))
    assert (failure.value.report.delivered, failure.value.report.undelivered) == (0, 1)


def test_a_cluster_that_goes_away_fails_the_run_and_confirms_nothing(kafka):
    with pytest.raises(library.RowmillError, match=r"no answer.*gave up after 1 s") as failure:
        library.load(before_second_record(kafka.down), kafka.create("t"), timeout=1)
    assert failure.value.report.undelivered == 2 and balances(failure.value.report.outputs[0])


def test_an_unreachable_cluster_is_told_in_rowmills_words_alone():
    url = f"kafka://127.0.0.1:{free_port()}/t"
    result = rowmill("load", write("in.jsonl", records(1)), url, "--timeout", 0.5, "--quiet")
    assert result.returncode == 1 and "Connection refused" in result.stderr
    assert all(url in line for line in result.stderr.splitlines())


def test_a_missing_topic_is_made_only_when_asked(kafka):
    url = f"kafka://{kafka.servers}/t"
    with pytest.raises(library.RowmillError, match="there is no topic t"):
        library.load([{"id": 1}], url)
    assert library.load([{"id": 1}], f"{url}?allow.auto.create.topics=true").delivered == 1


def test_a_killed_run_resumes_and_repeats_at_most_a_window_under_the_same_ids(kafka):
    arguments = ["load", write("in.jsonl", records(6000)), kafka.create("t"), "--resume"]
    with start(*arguments, "--rate", 2000) as run:
        wait_until(lambda: kafka.spans("t")[0][1] > 2000)
        run.kill()
    result = rowmill(*arguments)
    assert result.returncode == 0 and "resuming after" in result.stderr
    found = Counter(zip(kafka.ids("t"), kafka.bodies("t"), strict=True))
    assert [body for _, body in found] == records(6000)
    assert found.total() - 6000 <= min(2000, KafkaSink.spec.max_resent)


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("", "must be kafka://HOST:PORT/TOPIC"),
        ("/a/b", "must be kafka://HOST:PORT/TOPIC"),
        (",127.0.0.1:x/t", "cannot be read"),
        ("/t?acks=0", "has no option acks"),
        ("/t?enable.idempotence=false", "cannot be set"),
        ("/t?topic.request.required.acks=0", "cannot be set"),
        ("/t?enable.ssl.certificate.verification=false", "cannot be set"),
        ("/t?mechanism=plain", "has no user"),
        ("/t?tls=false&cacertfile=ca.pem", "no use"),
        ("/t?linger.ms=soon", "linger.ms|queue.buffering.max.ms"),
        ("/t?cacertfile=missing.pem", "ssl.ca.location"),
    ],
)
def test_a_bad_url_is_a_usage_error(kafka, rest, message):
    with pytest.raises(library.UsageError, match=message):
        library.load([{"id": 1}], f"kafka://{kafka.servers}{rest}")


@pytest.mark.parametrize("mechanism", ["plain", "SCRAM-SHA-256", "scram-sha-512"])
def test_a_login_goes_over_tls_and_a_wrong_one_fails_at_once(one_broker, monkeypatch, mechanism):
    monkeypatch.setenv("ROWMILL_KAFKA_PASSWORD", PASSWORD)
    with gate(one_broker, tls=server_tls(), login=("ann", PASSWORD)) as host:
        rest = f"{host}/t?cacertfile=ca.pem&mechanism={mechanism}"
        assert library.load([{"id": 1}], f"kafka://ann@{rest}").delivered == 1
        with pytest.raises(library.RowmillError, match="the login was refused") as failure:
            library.load([{"id": 1}], f"kafka://ann:hunter2@{rest}", timeout=4)
    assert "hunter2" not in str(failure.value) and failure.value.report.notices == []


def test_a_password_goes_in_clear_only_when_asked(one_broker):
    with gate(one_broker, login=("ann", PASSWORD)) as host:
        url = f"kafka://ann:s3cr%2Ft@{host}/t"
        with pytest.raises(library.RowmillError, match="add tls=false"):
            library.load([{"id": 1}], url, timeout=0.5)
        assert library.load([{"id": 1}], f"{url}?tls=false").delivered == 1
    assert "s3cr" not in make_sink(url).name


@pytest.mark.parametrize(("name", "query"), [("127.0.0.1", "tls=true"), ("other.test", "cacertfile=ca.pem")])
def test_a_broker_of_an_unknown_authority_or_another_name_is_refused(one_broker, name, query):
    with (
        gate(one_broker, tls=server_tls(name)) as host,
        pytest.raises(library.RowmillError, match="TLS failed"),
    ):
        library.load([{"id": 1}], f"kafka://{host}/t?{query}", timeout=4)


def test_a_client_certificate_serves_the_sink_and_the_source(one_broker):
    with gate(one_broker, tls=server_tls(wants_certificate=True)) as host:
        url = f"kafka://{host}/t?cacertfile=ca.pem&certfile=client.pem"
        library.load(write("in.jsonl", records(2)), url)
        library.load(f"{url}&group=g", "out.jsonl")
    assert Path("out.jsonl").read_bytes() == Path("in.jsonl").read_bytes()
