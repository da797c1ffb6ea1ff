"""RabbitMQ as a source. A message stays with the broker until `ack`."""

from collections.abc import Iterator
from typing import Any

import pika

from rowmill.connectors.queues.amqp.consumer import Consumer, Poller
from rowmill.connectors.queues.amqp.declaration import declaration_of
from rowmill.connectors.queues.amqp.quorum import QuorumConsumer, limit_to_assume
from rowmill.connectors.queues.amqp.receiver import Receiver
from rowmill.connectors.queues.amqp.stream import StreamReader
from rowmill.connectors.queues.amqp.url import (
    AmqpSourceOptions,
    address_of,
    name_of,
    options_of,
    parameters_of,
)
from rowmill.connectors.queues.source import PAUSE, QueueSource, split_options
from rowmill.connectors.read_options import refuse_unused_options
from rowmill.model.errors import UsageError
from rowmill.model.protocols import Context, Split
from rowmill.support.location import Location


class AmqpSource(QueueSource):
    Options = AmqpSourceOptions

    def __init__(self, location: Location, **options: Any) -> None:
        refuse_unused_options([location.text], location.query)
        reading, own = split_options(location.query | options, str(location))
        self._location, self._options = location, options_of(AmqpSourceOptions, location, own)
        if not self._options.queue_name:
            raise UsageError(f"{location} names no queue: add ?queue-name=NAME")
        super().__init__(name_of(location, self._options), reading)
        self._receiver: Receiver | None = None

    def open(self, context: Context) -> None:
        super().open(context)
        parameters = parameters_of(self._location, self._options, context)
        self._receiver = self._receiver_for(parameters, context)
        self.address = address_of(parameters, self._options.queue_name)

    def splits(self) -> Iterator[Split | None]:
        assert self._receiver is not None
        self._receiver.start()  # only now, so that a run whose sinks do not open takes no message
        while (taken := self._receiver.take(PAUSE)) is not None:
            bodies, ids = taken
            yield self.split(bodies, ids, self.count + len(bodies)) if bodies else None
        if self._receiver.left:
            self.cannot_hold_more(self.count, self._receiver.left)

    def ack(self, position: object) -> None:
        assert self._receiver is not None and isinstance(position, int)
        self._receiver.ack(position)

    def close(self) -> None:
        if self._receiver:
            self._receiver.stop()

    def _receiver_for(self, parameters: pika.ConnectionParameters, context: Context) -> Receiver:
        name, options, queue = self.name, self._options, self._options.queue_name
        declared = declaration_of(name, parameters, queue, context)
        if declared.type == "stream":
            return StreamReader(name, parameters, options, context)
        if declared.type == "quorum":
            limit = limit_to_assume(name, options.delivery_limit, declared.delivery_limit, context.dry_run)
            if limit is not None:
                return QuorumConsumer(name, parameters, queue, context, limit)
        assumed = options.auto_delete and declared.type == "classic"  # no other type can be auto-delete
        may_vanish = assumed if declared.auto_delete is None else declared.auto_delete
        kind = Poller if may_vanish else Consumer
        return kind(name, parameters, queue, context)
