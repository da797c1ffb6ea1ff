"""RabbitMQ as a source. A message stays with the broker until `ack`."""

from collections.abc import Iterator
from typing import Any

from rowmill.connectors.amqp.consumer import Consumer
from rowmill.connectors.amqp.url import AmqpOptions, address_of, name_of, options_of, parameters_of
from rowmill.connectors.queue_source import PAUSE, QueueSource, split_options
from rowmill.core.errors import UsageError
from rowmill.core.location import Location
from rowmill.core.protocols import Chunk, Context


class AmqpSource(QueueSource):
    Options = AmqpOptions

    def __init__(self, location: Location, **options: Any) -> None:
        reading, own = split_options(location.query | options, str(location))
        self._location, self._options = location, options_of(location, own)
        if not self._options.queue_name:
            raise UsageError(f"{location} names no queue: add ?queue-name=NAME")
        super().__init__(name_of(location, self._options), reading)
        self._consumer: Consumer | None = None

    def open(self, context: Context) -> None:
        super().open(context)
        queue, parameters = self._options.queue_name, parameters_of(self._location, self._options, context)
        self._consumer = Consumer(self.name, parameters, queue, context)
        self._consumer.start()
        self.address = address_of(parameters, queue)

    def chunks(self) -> Iterator[Chunk | None]:
        assert self._consumer is not None
        while (taken := self._consumer.take(PAUSE)) is not None:
            bodies, ids = taken
            yield self.chunk(bodies, ids, self.count + len(bodies)) if bodies else None
        if self._consumer.left:
            self.cannot_hold_more(self.count, self._consumer.left)

    def ack(self, position: object) -> None:
        assert self._consumer is not None and isinstance(position, int)
        self._consumer.ack(position)

    def close(self) -> None:
        if self._consumer:
            self._consumer.stop()
