"""`rowmill move` into a durable RabbitMQ queue, beside two bare pika programs."""

import sys
import tempfile
import warnings
from pathlib import Path

from benchmarks import senzing_records
from benchmarks.measure import ROWMILL, agree, describe_machine, ratio, run, side_by_side
from tests.support.rabbitmq import RabbitMQ

COUNT = 100_000

SHARED = """
import sys, pika
lines = enumerate(open("in.jsonl", "rb"), 1)
parameters = pika.URLParameters(sys.argv[1])

def publish(channel, number, line):
    properties = pika.BasicProperties("text/plain", delivery_mode=2, message_id=f"in.jsonl-{number}")
    channel.basic_publish("x", "q", line[:-1], properties, mandatory=True)
"""
EACH = """
with pika.BlockingConnection(parameters) as connection:
    channel = connection.channel()
    channel.confirm_delivery()
    for number, line in lines:
        publish(channel, number, line)
"""
WINDOW = """
from itertools import islice, takewhile
unconfirmed = {}

def fill(channel):
    for number, line in islice(lines, 1000 - len(unconfirmed)):
        publish(channel, number, line)
        unconfirmed[number] = None
    if not unconfirmed:
        connection.close()

def opened(channel):
    def confirmed(frame):
        last = frame.method.delivery_tag
        for tag in list(takewhile(last.__ge__, unconfirmed)) if frame.method.multiple else [last]:
            del unconfirmed[tag]
        if len(unconfirmed) <= 500:
            fill(channel)

    channel.confirm_delivery(confirmed, lambda _: fill(channel))

connection = pika.SelectConnection(
    parameters,
    lambda connection: connection.channel(on_open_callback=opened),
    on_close_callback=lambda connection, _: connection.ioloop.stop(),
)
connection.ioloop.start()
"""


def main(folder, broker):
    senzing_records.write(folder / "in.jsonl", COUNT, bad_every=0)
    lines = (folder / "in.jsonl").read_bytes().splitlines()

    def into_a_new_queue(*command):
        def contender():
            with broker.channel() as channel:
                channel.exchange_declare("x", durable=True)
                channel.queue_delete("q")
                channel.queue_declare("q", durable=True)
                channel.queue_bind("q", "x", "q")
            figures = run(command, cwd=folder)
            agree("the queue and the file", broker.bodies("q"), lines)
            return figures

        return contender

    output = f"{broker.url}?exchange=x&queue-name=q"
    contenders = {
        "rowmill move": into_a_new_queue(ROWMILL, "move", "--input-url", "in.jsonl", "--output-url", output),
        "pika, window of 1,000": into_a_new_queue(sys.executable, "-c", SHARED + WINDOW, broker.url),
    }
    title = f"{COUNT:,} records to a durable queue"
    ours, window = side_by_side(title, contenders, rounds=5).values()
    slow = {"pika, confirming each": into_a_new_queue(sys.executable, "-c", SHARED + EACH, broker.url)}
    (each,) = side_by_side(title, slow, rounds=1).values()
    ratio("rate, rowmill / pika with a window", window.wall / ours.wall)
    ratio("rate, rowmill / pika confirming each", each.wall / ours.wall)


if __name__ == "__main__":
    warnings.simplefilter("ignore", DeprecationWarning)
    describe_machine()
    with tempfile.TemporaryDirectory() as temporary, RabbitMQ(Path(temporary)) as server:
        main(Path(temporary), server)
