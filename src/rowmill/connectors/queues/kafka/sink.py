"""Kafka as a sink: one message for each record, delivered once every in-sync replica has it."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import repeat
from types import MethodType
from typing import Annotated, Any

from confluent_kafka import KafkaError, KafkaException, Producer
from msgspec import Meta, Struct, structs

from rowmill.connectors.queues.kafka.cluster import ID_HEADER, Cluster, KafkaOptions, quiet_seconds
from rowmill.connectors.queues.messages import LAST_CONFIRMS, Message
from rowmill.connectors.queues.sink import QueueSink
from rowmill.model.batch import Batch
from rowmill.model.message import Public
from rowmill.model.protocols import Context, EncodedBatch, WriteResult
from rowmill.model.reject import Fault
from rowmill.model.values import text_of
from rowmill.support.interrupts import interruptible
from rowmill.support.location import Location
from rowmill.support.retry import RetryPolicy

SETTINGS = {
    "enable.idempotence": True,
    "partitioner": "murmur2_random",  # Java's; librdkafka's own is CRC32
    "message.timeout.ms": 0,  # the run's timeout counts from the last progress instead
    "queue.buffering.max.kbytes": 32 << 10,
}
SMALL_BATCH = 16_384
"""Bytes, as Java's producer has it. A longer message then has a batch to itself."""

_ANY = -1
"""The partition number that leaves the choice to the partitioner."""
_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
_Keyed = tuple[Message, bytes | None]


class KafkaSinkOptions(KafkaOptions, frozen=True):
    key: Annotated[
        Annotated[str, Meta(min_length=1)] | None, Meta(description="The field that is the message's key.")
    ] = None


class Records(Struct):
    bodies: list[bytes]
    keys: list[bytes] | None = None


class KafkaSink(QueueSink[Records]):
    Options = KafkaSinkOptions
    spec = structs.replace(QueueSink.spec, max_resent=50_000)

    def __init__(self, location: Location, **options: Any) -> None:
        super().__init__()
        self._cluster = Cluster(location, KafkaSinkOptions, options)
        self.name = self._cluster.name
        self._producer: Producer | None = None
        self._receipt = WriteResult()
        self._unanswered = 0
        self._too_large: list[_Keyed] = []
        self._error: KafkaError | None = None
        self._has_small_batches = False

    def open(self, context: Context) -> None:
        self._context = context
        self._connect(SETTINGS)

    def encoder(self) -> Callable[[Batch], Records]:
        return partial(_encode, self._cluster.options.key)

    def write(self, encoded: EncodedBatch[Records]) -> WriteResult:
        messages = self._messages(EncodedBatch(encoded.payload.bodies, encoded.origin, encoded.rows))
        keys: Sequence[bytes | None] | None = encoded.payload.keys
        if keys is None and (kept := encoded.origin.keys):
            keys = [kept[row] for row in encoded.rows]
        self._send(zip(messages, keys or repeat(None), strict=False))
        self._poll(0)
        return self.flush() if self._too_large else self._take_receipt()

    def flush(self) -> WriteResult:
        self._wait_until_at_most(0)
        if self._too_large and not self._has_small_batches:
            self._has_small_batches = True
            self._context.log(
                Public(
                    f"{self.name}: the broker refused a batch for its size; "
                    "its records are sent again in smaller ones, perhaps after later records"
                )
            )
            self._cluster.tuning.pop("batch.size", None)
            self._connect(SETTINGS | {"batch.size": SMALL_BATCH})
        self._find_the_too_large()
        return self._take_receipt()

    def commit(self) -> None:
        self._producer = None

    def abort(self) -> WriteResult:
        producer, self._producer = self._producer, None
        if producer is not None:
            with suppress(KafkaException):
                producer.purge(in_flight=False, blocking=False)
                producer.flush(LAST_CONFIRMS)
                producer.purge(blocking=False)
                producer.poll(0)
        return self._take_receipt()

    def _connect(self, settings: dict[str, Any]) -> None:
        self._producer = self._cluster.client(Producer, settings)
        # librdkafka asks for its producer id when a broker that it has learnt of gives metadata, or else
        # after half a second. The first answer comes from the address in the URL.
        for _ in range(2):
            self._cluster.partitions(self._producer, self._context, self._poll)
        self.address = self._cluster.address

    def _send(self, messages: Iterable[_Keyed]) -> None:
        assert self._producer is not None
        produce, topic, on_report = self._producer.produce, self._cluster.topic, self._on_report
        for keyed in messages:
            message, key = keyed
            headers: Any = [(ID_HEADER, message.id)]
            if table := message.origin.table:
                headers.append(("table", table))
            while True:
                try:
                    # Keywords, and a partial in place of the method, would take a fifth of the run.
                    produce(topic, message.body, key, _ANY, MethodType(on_report, keyed), None, 0, headers)
                    self._unanswered += 1
                except BufferError:
                    if self._unanswered:
                        self._wait_until_at_most(self._unanswered // 2)
                        continue
                    self._refuse(message, "larger than queue.buffering.max.kbytes")
                except KafkaException as error:
                    if error.args[0].code() not in _TOO_LARGE:
                        self._poll(0)  # which raises the cause of a fatal error
                        raise self._cluster.failure(error.args[0]) from None
                    limit = int(self._cluster.tuning.get("message.max.bytes", 1_000_000))
                    self._refuse(message, f"larger than the {limit:,} bytes of message.max.bytes")
                break

    def _on_report(self, keyed: _Keyed, error: KafkaError | None, _: object) -> None:
        self._unanswered -= 1
        if error is None:
            self._receipt.confirmed[keyed[0].origin.table] += 1
        elif error.code() in _TOO_LARGE:
            self._too_large.append(keyed)
        elif self._error is None:
            self._error = error

    def _find_the_too_large(self) -> None:
        """The broker refuses a whole batch, so only a message that is refused by itself is to blame."""
        refused, self._too_large = self._too_large, []
        middle = len(refused) // 2
        for half in filter(None, (refused[:middle], refused[middle:])):
            self._send(half)
            self._wait_until_at_most(0)
            if len(half) == 1 and self._too_large:
                self._refuse(self._too_large.pop()[0], "larger than the topic's max.message.bytes")
            self._find_the_too_large()

    def _refuse(self, message: Message, reason: str) -> None:
        fault = Fault(reason, detail=f"{len(message.body):,} bytes")
        self._receipt.refused.append(message.origin.reject(message.row, fault))

    def _wait_until_at_most(self, count: int) -> None:
        retry_policy = RetryPolicy(self.name, self._context)
        while self._unanswered > count:
            retry_policy.call(self._wait_for_a_report)
            retry_policy.progress()

    def _wait_for_a_report(self) -> None:
        before, until = self._unanswered, time.monotonic() + quiet_seconds(self._context)
        while self._unanswered == before:
            with interruptible():
                pass
            self._poll(0.05)
            if self._unanswered == before and (self._cluster.is_down or time.monotonic() > until):
                raise self._cluster.silence()
        self._cluster.recovered()

    def _poll(self, seconds: float) -> None:
        """Takes the delivery reports that have come. While `flush` waits, no message lingers for a batch."""
        assert self._producer is not None
        try:
            self._producer.flush(seconds) if seconds else self._producer.poll(0)
        except KafkaException as error:
            self._error = error.args[0]
        if self._error is not None:
            raise self._cluster.failure(self._error)

    def _take_receipt(self) -> WriteResult:
        write_result, self._receipt = self._receipt, WriteResult()
        return write_result


def _encode(field: str | None, batch: Batch) -> Records:
    if field is None:
        return Records(batch.messages())
    fault = Fault("is the message's key, so it needs a text or a number", field)
    values = [record.get(field) for record in batch.dicts()]
    batch.reject({at: fault for at, value in enumerate(values) if isinstance(value, dict | list | None)})
    bodies = batch.messages()
    # 7 and "7" are one key, whether they came from JSON or CSV.
    return Records(bodies, [str(text_of(record[field])).encode() for record in batch.dicts()])
