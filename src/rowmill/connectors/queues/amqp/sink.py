"""RabbitMQ as a sink: one persistent message for each record, delivered once the broker confirms it."""

from collections.abc import Callable
from typing import Any

from msgspec import structs

from rowmill.connectors.queues.amqp.publisher import WINDOW, AmqpRoute, Publisher
from rowmill.connectors.queues.amqp.url import AmqpOptions, address_of, name_of, options_of, parameters_of
from rowmill.connectors.queues.sink import QueueSink
from rowmill.model.batch import Batch
from rowmill.model.errors import UsageError
from rowmill.model.protocols import Context, EncodedBatch, WriteResult
from rowmill.support.location import Location


class AmqpSink(QueueSink[list[bytes]]):
    Options = AmqpOptions

    def __init__(self, location: Location, **options: Any) -> None:
        super().__init__()
        chosen = self._options = options_of(AmqpOptions, location, location.query | options)
        if not chosen.queue_name and not chosen.exchange:
            raise UsageError(f"{location} names no queue: add ?queue-name=NAME")
        key = chosen.routing_key if chosen.exchange and chosen.routing_key else chosen.queue_name
        self._route = AmqpRoute(chosen.exchange, chosen.queue_name, key, chosen.durable)
        self._location = location
        self._publisher: Publisher | None = None
        self.name = name_of(location, chosen)
        self.spec = structs.replace(self.spec, sink_id=f"{self.name} {self._route}")

    def open(self, context: Context) -> None:
        parameters = parameters_of(self._location, self._options, context)
        publisher = self._publisher = Publisher(self.name, parameters, self._route, context)
        self._in_flight = publisher.in_flight
        publisher.start()
        self.address = address_of(parameters, self._route.queue)

    def encoder(self) -> Callable[[Batch], list[bytes]]:
        return Batch.messages

    def write(self, encoded: EncodedBatch[list[bytes]]) -> WriteResult:
        assert self._publisher is not None
        self._publisher.send(self._messages(encoded))
        return self._in_flight.wait_until_at_most(2 * WINDOW)

    def flush(self) -> WriteResult:
        return self._in_flight.wait_until_at_most(0)

    def commit(self) -> None:
        assert self._publisher is not None
        self._publisher.stop()

    def abort(self) -> WriteResult:
        if self._publisher is None:
            return WriteResult()
        self._publisher.stop()
        return self._in_flight.take_result()
