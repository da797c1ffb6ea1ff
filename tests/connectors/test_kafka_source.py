import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition

import rowmill as library
from rowmill.engine.pipeline import make_source
from rowmill.model.protocols import Context
from rowmill.support.keys import KeyRing
from tests.support import logs
from tests.support.kafka import FETCH, OFFSET_COMMIT, Kafka
from tests.support.kafka_gate import gate
from tests.support.loopback import wait_until
from tests.support.running import balances, joined, read_jsonl, records, start, write

# The mock makes each rebalance last a second less than a session.
GROUP = "group=g&session.timeout.ms=1500&heartbeat.interval.ms=100&fetch.wait.max.ms=20"


@pytest.fixture
def url(kafka):
    return f"{kafka.create('t', 2)}?{GROUP}"


def following(url):
    source = make_source(url)
    source.open(Context(log=[].append, warn=print, follow=True))
    return closing(source)


def take(splits, count):
    """The next records, and the position after them."""
    found = []
    while len(found) < count:
        if split := next(splits):
            found += split.decode().json_lines()
    return found, split.position


def test_a_new_group_reads_from_the_start_and_the_next_run_reads_only_what_is_new(kafka, url):
    kafka.send("t", records(6000))
    library.load(url, "a.jsonl")
    assert Path("a.jsonl").read_bytes() == joined(records(6000))
    assert kafka.committed("t", "g") == [6000, 0]
    kafka.send("t", records(2), partition=1)
    library.load(url, "b.jsonl")
    assert Path("b.jsonl").read_bytes() == joined(records(2))


@pytest.mark.parametrize(
    ("query", "encrypts", "keys"),
    [("", False, [b"k1", None]), ("?key=n", False, [b"1", b"2"]), ("", True, [None, None])],
)
def test_from_topic_to_topic_a_message_keeps_its_key_unless_the_run_encrypts(
    kafka, url, query, encrypts, keys
):
    producer = Producer(kafka.settings())
    for number, key in enumerate([b"k0", b"k1", None]):
        producer.produce("t", b'{"n": %d}' % number, key, partition=0)
    producer.flush(30)
    steps = [
        library.filter("n > 0"),
        *([library.encrypt("n", key_file=KeyRing([bytes(64)]))] if encrypts else []),
    ]
    library.load(url, kafka.create("out") + query, steps=steps)
    assert [message.key() for message in kafka.messages("out")] == keys


def test_an_empty_topic_is_drained(url):
    assert library.load(url, "out.jsonl").delivered == 0


def test_a_transactional_topic_is_drained(kafka, url):
    producer = Producer(kafka.settings(**{"transactional.id": "x"}))
    producer.list_topics("t", 30)
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce("t", b"{}", partition=0)
    producer.commit_transaction(30)
    assert library.load(url, "out.jsonl").delivered == 1


def test_tombstones_are_dropped_and_a_reject_names_its_partition_and_offset(kafka, url):
    kafka.send("t", [b'{"a": 1}', None, b"not JSON", b"", None], partition=1)
    report = library.load(url, "out.jsonl", rejects="r.jsonl")
    assert (report.delivered, report.dropped, report.rejected) == (1, 2, 2) and balances(report.outputs[0])
    found = [(each["source"].rpartition("/")[2], each["line"]) for each in read_jsonl("r.jsonl")]
    assert found == [("t partition 1", 2), ("t partition 1", 3)]
    assert kafka.committed("t", "g") == [0, 5]


def test_neither_a_check_nor_a_failed_run_moves_the_group(kafka, url):
    kafka.send("t", [*records(2), b"bad"])
    assert library.check(url).rejected == 1
    with pytest.raises(library.RowmillError, match="--max-rejects 0"):
        library.load(url, "out.jsonl", max_rejects=0)
    assert kafka.committed("t", "g") == [0, 0]


def test_topic_to_topic_keeps_a_messages_id_or_makes_one_of_its_place(kafka, url):
    library.load(write("in.jsonl", records(1)), url.partition("?")[0] + "?key=DATA_SOURCE")
    (first,) = kafka.messages("t")
    kafka.send("t", [b"{}"], first.partition())
    library.load(url, kafka.create("u"))
    assert kafka.ids("u") == [dict(first.headers())["message-id"].decode(), f"t-{first.partition()}@1"]


def test_a_topic_cannot_be_its_own_output(url):
    with pytest.raises(library.UsageError):
        library.load(url, url.partition("?")[0])


def place_group(kafka, offset):
    with closing(Consumer(kafka.settings(**{"group.id": "g"}))) as earlier:
        earlier.commit(offsets=[TopicPartition("t", 0, offset)], asynchronous=False)


@pytest.mark.parametrize("follow", [False, True])
def test_messages_that_were_deleted_unread_fail_the_run(kafka, url, follow):
    kafka.send("t", records(5))
    place_group(kafka, 1)
    kafka.expire("t", 0, 3)
    with pytest.raises(library.RowmillError, match=r"offsets 1 to 2 were deleted.*skip-deleted=true"):
        library.load(url, "out.jsonl", follow=follow)
    assert kafka.committed("t", "g") == [1, 0] and not list(Path().glob("out*"))


def test_a_topic_that_was_made_again_and_is_still_empty_loses_nothing_later(kafka, url):
    place_group(kafka, 2)
    assert library.load(url, "empty.jsonl").delivered == 0
    kafka.send("t", records(5))
    assert library.load(url, "out.jsonl").delivered == 5


@pytest.mark.parametrize(
    ("offset", "told"), [(1, "offsets 1 to 2 were deleted"), (9, "ends before the group's offset 9")]
)
def test_an_offset_that_the_partition_no_longer_has_is_told(kafka, url, offset, told):
    kafka.send("t", records(5))
    place_group(kafka, offset)
    kafka.expire("t", 0, 3)
    report = library.load(f"{url}&skip-deleted=true", "out.jsonl")
    assert told in report.notices[0] and report.delivered == 2
    assert kafka.committed("t", "g") == [5, 0]


def test_an_open_transaction_behind_the_groups_offset_does_not_rewind_the_group():
    with Kafka(brokers=1) as kafka:
        kafka.create("t")
        kafka.send("t", records(5))
        place_group(kafka, 5)
        with gate(kafka, stable=2) as host:
            assert library.check(f"kafka://{host}/t?group=new").delivered == 2
            report = library.load(f"kafka://{host}/t?{GROUP}", "out.jsonl")
        assert (report.delivered, report.notices, kafka.committed("t", "g")) == (0, [], [5])


def test_retention_that_overtakes_a_run_fails_it_once_what_it_took_is_durable(kafka, url):
    kafka.send("t", records(1))
    with following(url) as source:
        splits = source.splits()
        _, position = take(splits, 1)
        kafka.fail(FETCH, *[KafkaError.NOT_LEADER_FOR_PARTITION] * 6)  # so that fetching falls behind
        wait_until(lambda: next(splits) is None)
        kafka.send("t", records(4)[1:])
        kafka.expire("t", 0, 3)
        assert not any(splits)
        with pytest.raises(library.RowmillError, match="offsets 1 to 2 were deleted"):
            source.ack(position)
    assert kafka.committed("t", "g") == [1, 0]


def test_a_commit_that_is_refused_in_a_rebalance_is_made_after_it(kafka, url):
    kafka.send("t", records(3))
    kafka.fail(OFFSET_COMMIT, KafkaError.REBALANCE_IN_PROGRESS, KafkaError.ILLEGAL_GENERATION)
    assert library.load(url, "out.jsonl").delivered == 3
    assert kafka.committed("t", "g") == [3, 0]


def test_a_member_that_was_too_slow_rejoins_and_neither_loses_nor_repeats(kafka, url):
    kafka.send("t", records(3))
    with following(f"{url}&max.poll.interval.ms=1500") as source:
        splits = source.splits()
        first, position = take(splits, 3)
        kafka.send("t", records(5)[3:])
        time.sleep(2.2)
        assert kafka.committed("t", "g") == [0, 0]
        source.ack(position)
        assert kafka.committed("t", "g") == [3, 0]
        assert first + take(splits, 2)[0] == records(5)


def test_a_member_that_joins_gets_what_the_first_had_not_acknowledged(kafka, url):
    for partition in (0, 1):
        kafka.send("t", records(3), partition)
    with following(url) as source, ThreadPoolExecutor() as pool:
        splits = source.splits()
        take(splits, 6)
        second = pool.submit(library.load, url, "out.jsonl")
        wait_until(lambda: next(splits) is None and second.done())
        assert second.result().delivered == 3 and sorted(kafka.committed("t", "g")) == [0, 3]


def test_a_followed_cluster_that_stays_away_fails_the_run(kafka, url):
    kafka.send("t", records(1))
    source = make_source(url)
    with closing(source), pytest.raises(library.RowmillError, match="gave up after 1 s"):
        source.open(Context(log=print, warn=print, follow=True, timeout=1))
        splits = source.splits()
        take(splits, 1)
        kafka.down()
        take(splits, 1)


def test_a_run_that_is_killed_before_its_commit_loses_nothing(kafka, url):
    kafka.send("t", records(100))
    with start("load", url, "out.jsonl", "--follow", "--roll-seconds", 600) as run:
        wait_until(lambda: any(Path().glob(".out-*Z-*")) and time.sleep(0.3) is None)
        run.kill()
    assert kafka.committed("t", "g") == [0, 0] and not list(Path().glob("out*"))
    library.load(url, "out.jsonl")
    assert Path("out.jsonl").read_bytes() == joined(records(100))


def test_logs_are_followed_into_hourly_partitions(kafka, url):
    write("shop.yaml", json.dumps(logs.schema()))
    times = ["20261201143000123", "20261201153000123"]
    with start("shuttle", "convert", "shop.yaml", url, "table/", "--follow", "--roll-seconds", 1) as run:
        for count, (form, moment) in enumerate(zip([logs.server, logs.client], times, strict=True), 1):
            kafka.send("t", [form(log_time=moment)])
            wait_until(lambda count=count: run.poll() is not None or kafka.committed("t", "g") == [count, 0])
        run.terminate()
        assert run.wait() == 0, run.stderr.read()
    stored = sorted(Path("table").glob("*/*.tsv"))
    assert [path.parent.name[-10:] for path in stored] == [moment[:10] for moment in times]
    assert [path.read_bytes() for path in stored] == [logs.server(log_time=each) + b"\n" for each in times]


def test_a_source_needs_a_group_and_cannot_be_made_to_commit_by_itself(url):
    with pytest.raises(library.UsageError, match="group=NAME"):
        make_source(url.partition("?")[0])
    with pytest.raises(library.UsageError, match="cannot be set"):
        make_source(f"{url}&enable.auto.commit=true")
