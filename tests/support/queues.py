"""A queue to read from, the same to a test whoever serves it. Messages have the ids m1, m2 and so on."""

from pathlib import Path

import pika

import rowmill


def once(action):
    """A step that does this at its first record."""
    waiting = [action]

    def step(row):
        while waiting:
            waiting.pop()()
        return row

    return rowmill.apply(step)


def without_spaces(name):
    return Path(name).read_bytes().replace(b" ", b"")


class Rabbit:
    def __init__(self, broker, name, **declaration):
        self.broker, self.name = broker, name
        self.url = self.brief_url = f"{broker.url}?queue-name={name}"
        self.other_spelling = f"amqp://localhost:{broker.port}/%2f?queue-name={name}"
        with broker.channel() as channel:
            channel.queue_declare(name, durable=True, **declaration)

    def put(self, bodies, with_ids=True):
        with self.broker.channel() as channel:
            for number, body in enumerate(bodies, 1):
                if number == len(bodies):
                    channel.confirm_delivery()
                properties = pika.BasicProperties(
                    message_id=f"m{number}" if with_ids else None, delivery_mode=2
                )
                channel.basic_publish("", self.name, body, properties)

    def waiting(self):
        return self.broker.depth(self.name)

    def is_settled(self):
        """No message waits, and none is held."""
        return f"{self.name}\t0\n" in self.broker.control("list_queues", "name", "messages")

    def left(self):
        return self.broker.bodies(self.name)


class Sqs:
    def __init__(self, moto, name, **attributes):
        self.moto, self.url = moto, moto.create(name, **attributes)
        self.brief_url = f"{self.url}?visibility-timeout=1"
        self.other_spelling = f"sqs://lookup?queue-name={name}"

    def put(self, bodies):
        entries = [
            {
                "Id": str(number),
                "MessageBody": body.decode(),
                "MessageAttributes": {"MessageID": {"DataType": "String", "StringValue": f"m{number}"}},
            }
            | ({"MessageGroupId": "g", "MessageDeduplicationId": str(number)} if ".fifo" in self.url else {})
            for number, body in enumerate(bodies, 1)
        ]
        for at in range(0, len(entries), 10):
            self.moto.client.send_message_batch(QueueUrl=self.url, Entries=entries[at : at + 10])

    def waiting(self):
        return self._count("")

    def is_settled(self):
        return self._count("") == self._count("NotVisible") == 0

    def left(self):
        assert self._count("NotVisible") == 0
        return self.moto.bodies(self.url)

    def _count(self, kind):
        name = f"ApproximateNumberOfMessages{kind}"
        return int(
            self.moto.client.get_queue_attributes(QueueUrl=self.url, AttributeNames=[name])["Attributes"][
                name
            ]
        )
