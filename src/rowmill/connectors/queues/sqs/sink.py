"""Amazon SQS as a sink: one message for each record, delivered once SQS lists it as successful."""

import hashlib
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from queue import SimpleQueue
from typing import Any

from msgspec import structs

from rowmill.config.options import parse_options
from rowmill.connectors.queues.messages import LAST_CONFIRMS, InFlight, Message
from rowmill.connectors.queues.sink import QueueSink
from rowmill.connectors.queues.sqs.queue import CALLS, MAX_ENTRIES, Refused, SqsOptions, SqsQueue
from rowmill.model import message as message_text
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context, EncodedBatch, WriteResult
from rowmill.model.reject import Fault
from rowmill.support.interrupts import interruptible
from rowmill.support.location import Location
from rowmill.support.retry import RetryPolicy, Transient

MAX_BYTES = 1 << 20
"""The size limit of one message, and of a batch in all."""

# In UTF-8: control characters, U+FFFE and U+FFFF. Surrogates cannot occur in valid UTF-8.
_FORBIDDEN = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|\xef\xbf[\xbe\xbf]")
_ABOUT_THE_QUEUE = ("Kms", "KMS", "AccessDenied")


class _Unfit(Exception):
    """SQS refused a whole call because of a message in it."""


class SqsSink(QueueSink[list[bytes]]):
    Options = SqsOptions
    spec = structs.replace(QueueSink.spec, max_resent=5_000)

    def __init__(self, location: Location, **options: Any) -> None:
        super().__init__()
        self._options = parse_options(SqsOptions, location.query | options, str(location))
        self._queue = SqsQueue(location, self._options.queue_name)
        self.name = self._queue.name
        self._in_flight = InFlight()
        self._stopping = threading.Event()
        self._calls: SimpleQueue[dict[int, Message] | None] = SimpleQueue()
        self._senders: list[threading.Thread] = []
        self._run_id = os.urandom(16).hex()
        self._sent = 0

    def open(self, context: Context) -> None:
        self._context = context
        with interruptible():
            self._queue.open(context)
            ask = partial(self._queue.attributes, "MaximumMessageSize")
            self._size_limit = RetryPolicy(self.name, context).call(ask).get("MaximumMessageSize", MAX_BYTES)
        self.address = self._queue.address
        # One sender keeps a FIFO queue in order. Daemons, so that a stalled call cannot hold up an exit.
        for _ in range(1 if self._queue.is_fifo else CALLS):
            self._senders.append(threading.Thread(target=self._serve, name="rowmill-sqs", daemon=True))
            self._senders[-1].start()

    def encoder(self) -> Callable[[Batch], list[bytes]]:
        return _allowed_bodies

    def write(self, encoded: EncodedBatch[list[bytes]]) -> WriteResult:
        made = self._messages(encoded)
        self._in_flight.add(made)
        for group in self._groups(made):
            self._calls.put(dict(enumerate(group, self._sent)))
            self._sent += len(group)
        return self._in_flight.wait_until_at_most(2 * CALLS * MAX_ENTRIES)

    def flush(self) -> WriteResult:
        return self._in_flight.wait_until_at_most(0)

    def checkpoint(self) -> Any:
        return [super().checkpoint(), self._run_id, self._sent]

    def resume(self, context: Context, state: Any) -> bool:
        """Carry on with the same deduplication ids, so that a FIFO queue drops the repeats."""
        messages, self._run_id, self._sent = state
        return super().resume(context, messages)

    def commit(self) -> None:
        self._stop()
        self._queue.close()

    def abort(self) -> WriteResult:
        self._stop()
        return self._in_flight.take_result()

    def _stop(self) -> None:
        self._stopping.set()
        for _ in self._senders:
            self._calls.put(None)
        deadline = time.monotonic() + LAST_CONFIRMS
        for sender in self._senders:
            sender.join(max(deadline - time.monotonic(), 0))

    def _serve(self) -> None:
        while (pending := self._calls.get()) and not self._stopping.is_set():
            self._deliver(pending)

    def _groups(self, made: list[Message]) -> Iterator[list[Message]]:
        group: list[Message] = []
        total = 0
        for message in made:
            size = len(message.body) + len("MessageID" + "String") + len(message.id.encode())
            if message.origin.table:
                size += len("table" + "String") + len(message.origin.table.encode())
            if size > self._size_limit:
                limit = f"larger than the queue's limit of {self._size_limit:,} bytes"
                self._in_flight.refuse(message, Fault(limit, detail=f"{size:,} with its message id"))
                continue
            if len(group) == MAX_ENTRIES or (group and total + size > MAX_BYTES):
                yield group
                group, total = [], 0
            group.append(message)
            total += size
        if group:
            yield group

    def _deliver(self, pending: dict[int, Message]) -> None:
        """Runs on a sender's thread. `pending` is keyed by each message's number in the run."""
        try:
            retry_policy = RetryPolicy(self.name, self._context, self._pause)
            retry_policy.call(partial(self._send, pending, retry_policy))
        except _Unfit as refusal:
            if len(pending) == 1:
                self._in_flight.refuse(pending.popitem()[1], refusal.args[0])
            for number, message in pending.items():
                self._deliver({number: message})
        except Exception as error:
            self._in_flight.fail(error)
            self._stopping.set()

    def _send(self, pending: dict[int, Message], retry_policy: RetryPolicy) -> None:
        """Send messages in one call.

        What is settled leaves `pending`, so that a retry sends only the rest.
        """
        if self._stopping.is_set():
            raise RowmillError.public(f"{self.name}: stopped")
        entries = [self._entry(number, message) for number, message in pending.items()]
        try:
            reply = self._queue.call("send_message_batch", QueueUrl=self._queue.url, Entries=entries)
        except Refused as refusal:
            if not _about_the_message(refusal.code, refusal.text):
                raise
            fault = Fault(f"SQS refused it: {refusal.code.rpartition('.')[2]}", detail=refusal.text)
            raise _Unfit(fault) from refusal
        self._in_flight.confirm([pending.pop(int(entry["Id"])) for entry in reply.get("Successful", ())])
        if reply.get("Successful"):
            retry_policy.progress()
        problem = "no result"
        for entry in reply.get("Failed", ()):
            code, text = entry.get("Code", ""), entry.get("Message")
            if not entry.get("SenderFault") or "Throttl" in code:
                problem = code
            elif code.startswith(_ABOUT_THE_QUEUE):
                raise RowmillError(
                    message_text.Message("{}: {}", message_text.Public(f"{self.name} refused: {code}"), text)
                )
            else:
                self._in_flight.refuse(
                    pending.pop(int(entry["Id"])), Fault(f"SQS refused it: {code}", detail=text)
                )
        if pending:
            raise Transient(f"SQS did not take some messages ({problem})")

    def _entry(self, number: int, message: Message) -> dict[str, Any]:
        attributes = {"MessageID": {"DataType": "String", "StringValue": message.id}}
        if message.origin.table:
            attributes["table"] = {"DataType": "String", "StringValue": message.origin.table}
        entry = {"Id": str(number), "MessageBody": message.body.decode(), "MessageAttributes": attributes}
        if self._queue.is_fifo:
            # SQS accepts and drops an id that it saw in the last five minutes, so no two runs may share one.
            # A resumed run of a table that has changed may give the same number to another row.
            once = hashlib.sha256(f"{self._run_id}-{number}-{message.id}".encode()).hexdigest()
            entry |= {"MessageGroupId": self._options.message_group_id, "MessageDeduplicationId": once}
        return entry

    def _pause(self, seconds: float) -> None:
        self._stopping.wait(seconds)


def _about_the_message(code: str, text: str) -> bool:
    """InvalidParameterValue stands both for a message that is too long and for a fault of every call."""
    if code.endswith("InvalidParameterValue"):
        return re.search("shorter than|bytes|character", text) is not None
    return code.endswith(("InvalidMessageContents", "BatchRequestTooLong"))


def _allowed_bodies(batch: Batch) -> list[bytes]:
    bodies = batch.messages()
    faults = {
        index: Fault("holds a character that SQS forbids", detail=f"U+{ord(found[0].decode()):04X}")
        for index, body in enumerate(bodies)
        if (found := _FORBIDDEN.search(body))
    }
    batch.reject(faults)
    return [body for index, body in enumerate(bodies) if index not in faults] if faults else bodies
