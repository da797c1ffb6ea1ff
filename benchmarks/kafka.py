"""`rowmill load` into librdkafka's mock cluster, beside a bare confluent-kafka loop."""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks import senzing_records
from benchmarks.measure import ROWMILL, agree, describe_machine, ratio, run, side_by_side
from rowmill.connectors.queues.kafka.sink import SETTINGS
from tests.support.kafka import Kafka

COUNT = 1_000_000

BARE = f"""
import sys
from confluent_kafka import Producer

producer = Producer({SETTINGS!r} | {{"bootstrap.servers": sys.argv[1], "socket.nagle.disable": True}})
delivered = 0

def report(error, message):
    global delivered
    if error is None:
        delivered += 1

for number, line in enumerate(open("in.jsonl", "rb"), 1):
    headers = [("message-id", f"in.jsonl-{{number}}")]
    while True:
        try:
            producer.produce("t", line[:-1], on_delivery=report, headers=headers)
            break
        except BufferError:
            producer.poll(0.1)
    if number % 1000 == 0:
        producer.poll(0)
sys.exit(producer.flush() or delivered != number)
"""


def main(folder):
    senzing_records.write(folder / "in.jsonl", COUNT, bad_every=0)

    def into_a_new_topic(command):
        def contender():
            with Kafka() as cluster:
                url = cluster.create("t", partitions=4)
                figures = run(command(url, cluster.servers), cwd=folder)
                agree("the topic's offsets and the file", sum(end for _, end in cluster.spans("t")), COUNT)
            return figures

        return contender

    contenders = {
        "rowmill load": into_a_new_topic(lambda url, _: [ROWMILL, "load", "in.jsonl", url]),
        "confluent-kafka": into_a_new_topic(lambda _, servers: [sys.executable, "-c", BARE, servers]),
    }
    ours, bare = side_by_side(f"{COUNT:,} records to 4 partitions", contenders, rounds=5).values()
    ratio("rate, rowmill / a bare loop", bare.wall / ours.wall)


if __name__ == "__main__":
    describe_machine()
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["ROWMILL_HOME"] = temporary
        main(Path(temporary))
