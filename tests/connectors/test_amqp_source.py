import time
from pathlib import Path

import pytest

import rowmill
from rowmill.connectors.queues.amqp.consumer import Tags
from rowmill.model.protocols import Step
from tests.support.queues import Rabbit, Sqs, once, without_spaces
from tests.support.running import joined, record, records


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_one_file_takes_more_messages_than_any_prefetch_limit_in_order(broker, queue, kind):
    source = Rabbit(broker, queue, arguments={"x-queue-type": kind})
    source.put(records(5000))
    rowmill.load(source.url, "out.jsonl")
    assert Path("out.jsonl").read_bytes() == joined(records(5000)) and source.left() == []


def test_a_broker_restart_in_a_drain_neither_loses_nor_repeats(broker, queue):
    source = Rabbit(broker, queue)
    source.put(lines := [*records(300), *[record(1)] * 300], with_ids=False)
    restart = once(lambda: (broker.control("stop_app"), broker.control("start_app")))
    report = rowmill.load(source.url, "out.jsonl", steps=[restart])
    assert without_spaces("out.jsonl") == joined(lines).replace(b" ", b"") and source.left() == []
    assert "retrying" in report.notices[0]


def test_a_connection_lost_before_the_ack_is_made_again_for_it(broker, queue):
    class Late(Step):
        def process(self, batch):
            return batch

        def summarise(self, stats, report):
            broker.control("close_all_connections", "on purpose")

    source = Rabbit(broker, queue)
    source.put(records(100))
    assert rowmill.load(source.url, "out.jsonl", steps=[Late()]).delivered == 100
    assert source.left() == []


def test_the_tags_of_a_lost_channel_are_never_acknowledged():
    tags = Tags()
    assert [tags.add(hashed, False) for hashed in (7, 7, 8)] == [True] * 3
    tags.lose_channel()
    assert not tags.is_due(3)
    assert [tags.add(7, True) for _ in range(3)] == [False, False, True]
    assert tags.settle(3) == 2


def test_heartbeats_go_on_while_the_run_is_busy(broker, queue):
    source = Rabbit(broker, queue)
    source.put(records(2))
    report = rowmill.load(f"{source.url}&heartbeat=1", "out.jsonl", steps=[once(lambda: time.sleep(3.2))])
    assert (report.delivered, report.notices, source.left()) == (2, [], [])


def test_a_queue_that_another_consumer_has_to_itself_fails_the_run(broker, queue):
    source = Rabbit(broker, queue, arguments={"x-single-active-consumer": True})
    with broker.channel() as channel:
        channel.basic_qos(prefetch_count=1)
        channel.basic_consume(queue, lambda *_: None)
        source.put(records(3))
        with pytest.raises(rowmill.RowmillError, match="keeps back about 2"):
            rowmill.load(source.url, "out.jsonl", timeout=1)


def test_what_was_taken_from_a_queue_that_vanishes_is_committed_before_the_run_fails(broker, queue):
    def delete():
        with broker.channel() as channel:
            channel.queue_delete(queue)

    source = Rabbit(broker, queue)
    source.put(records(5))
    with pytest.raises(rowmill.RowmillError, match=r"vanished.*Already committed"):
        rowmill.load(source.url, "out.jsonl", steps=[once(delete)], follow=True)
    assert [len(path.read_bytes().splitlines()) for path in Path().glob("out-*")] == [5]


def test_an_auto_delete_queue_outlasts_a_check_and_a_failed_run(broker, queue):
    source = Rabbit(broker, queue, auto_delete=True, arguments={"x-message-ttl": 600_000})
    source.put([*records(20), b"not JSON"])
    assert rowmill.check(source.url).delivered == 20
    with pytest.raises(rowmill.RowmillError, match="max-rejects"):
        rowmill.load(source.url, "out.jsonl", max_rejects=0)
    assert rowmill.load(source.url, "out.jsonl").rejected == 1
    assert Path("out.jsonl").read_bytes() == joined(records(20)) and source.left() == []


def test_an_auto_delete_queue_outlasts_a_check_by_a_user_who_may_not_inspect_it(broker, queue):
    source = Rabbit(broker, queue, auto_delete=True)
    source.put(records(20))
    url = f"{broker.add_reader(queue)}?queue-name={queue}"
    assert [rowmill.check(url).delivered for _ in range(2)] == [20, 20]
    assert rowmill.check(f"{url}&auto-delete=false").delivered == 20  # as a consumer, which takes it along
    with pytest.raises(rowmill.RowmillError, match="no such queue"):
        rowmill.check(url)


def test_equal_messages_without_ids_all_reach_a_fifo_queue_over_tls(broker, moto, queue):
    source, sink = Rabbit(broker, queue), Sqs(moto, f"{queue}.fifo", FifoQueue="true")
    source.put([record(1)] * 3, with_ids=False)
    rowmill.load(
        f"amqps://127.0.0.1:{broker.tls_port}?queue-name={queue}&cacertfile={broker.ca_file}", sink.url
    )
    ids = [message["MessageAttributes"]["MessageID"]["StringValue"] for message in moto.drain(sink.url)]
    assert len(ids) == 3 and ids[0].startswith("sha256:")
