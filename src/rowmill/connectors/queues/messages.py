"""Messages and their ids, and the thread-safe account of those that are unconfirmed."""

import hashlib
import threading
from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct

from rowmill.model.batch import Origin
from rowmill.model.protocols import EncodedBatch, WriteResult
from rowmill.model.reject import Fault
from rowmill.support.interrupts import interruptible

MAX_ID_LENGTH = 255
MAX_SOURCE_LENGTH = 220
"""Bytes of the source's name in a message id, which AMQP limits to 255 with the line number."""
LAST_CONFIRMS = 2.0
"""Seconds for which a stopped run waits for the confirms of what it had sent."""
MAX_BYTES = 8 << 20
"""Unconfirmed bytes past which the run waits."""


class Message(Struct, gc=False):
    id: str
    body: bytes
    origin: Origin
    row: int


class Messages:
    """Ids are `SOURCE-LINE`; further records from one line get `SOURCE-LINE.2` and so on.

    Where records have a table, ids begin with `TABLE:`. A record from a queue keeps its message's id.
    A database's row gets `SOURCE@DIGEST-LINE`, since the next run may give its number to another row.
    """

    def __init__(self) -> None:
        self._last: dict[str | None, tuple[str, int, int]] = {}

    def state(self) -> list[Any]:
        """Return the state of the ids for a checkpoint, which may fall between two records of one line."""
        return list(self._last.items())

    def carry_on(self, state: list[Any]) -> None:
        self._last = {table: tuple(last) for table, last in state}

    def __call__(self, encoded: EncodedBatch[list[bytes]]) -> list[Message]:
        origin = encoded.origin
        source, previous, repeat = self._last.get(origin.table, ("", 0, 0))
        start = _start(origin.table, source)
        rows, is_sql = encoded.rows, origin.layout.format == "sql"
        is_plain = origin.source == source and not (
            origin.table or origin.ids or origin.sources or origin.lines or is_sql
        )
        if is_plain and len(set(rows)) == len(rows) > 0 and origin.line(rows[0]) > previous:
            # Each record has a line to itself, as most have.
            ids = [f"{start}-{line}" for line in map(origin.first_line.__add__, rows)]
            self._last[None] = (source, origin.line(rows[-1]), 1)
            return list(map(Message, ids, encoded.payload, [origin] * len(rows), rows))
        made = []
        for row, body in zip(encoded.rows, encoded.payload, strict=True):
            if (own := origin.source_of(row)) != source:
                source, start, previous, repeat = own, _start(origin.table, own), 0, 0
            line = origin.line(row)
            if line < previous and origin.table:  # a row that code has added: it counts on from the last id
                line = previous
            previous, repeat = line, repeat + 1 if line == previous else 1
            digest = f"@{hashlib.sha256(body).hexdigest()[:12]}" if is_sql else ""
            first = origin.ids[row] if origin.ids else f"{start}{digest}-{line}"
            if origin.ids and (repeat > 1 or len(first.encode()) > MAX_ID_LENGTH):
                first = _start(None, first)
            made.append(Message(f"{first}.{repeat}" if repeat > 1 else first, body, origin, row))
        self._last[origin.table] = (source, previous, repeat)
        return made


def _start(table: str | None, source: str) -> str:
    """Return the start of a message id. Of a long name only the end is kept, after a digest of it all."""
    source = f"{table}:{source}" if table else source
    name = source.encode()
    if len(name) <= MAX_SOURCE_LENGTH:
        return source
    return f"{hashlib.sha256(name).hexdigest()[:16]}~{name[17 - MAX_SOURCE_LENGTH :].decode(errors='ignore')}"


class InFlight:
    """Counts messages from the moment that the run hands them over until a sending thread settles them."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._result = WriteResult()
        self._error: Exception | None = None
        self._count = 0
        self._bytes = 0

    def add(self, added: list[Message]) -> None:
        with self._changed:
            self._count += len(added)
            self._bytes += sum(len(message.body) for message in added)

    def confirm(self, confirmed: Iterable[Message]) -> None:
        with self._changed:
            for message in confirmed:
                self._result.confirmed[message.origin.table] += 1
                self._count -= 1
                self._bytes -= len(message.body)
            self._changed.notify_all()

    def refuse(self, message: Message, fault: Fault) -> None:
        with self._changed:
            self._result.refused.append(message.origin.reject(message.row, fault))
            self._count -= 1
            self._bytes -= len(message.body)
            self._changed.notify_all()

    def fail(self, error: Exception) -> None:
        with self._changed:
            self._error = self._error or error
            self._changed.notify_all()

    def wait_for(self, condition: Callable[[], bool]) -> None:
        """Wait until a condition holds. Raises what a sending thread has failed with."""
        while True:
            with self._changed:
                if self._error:
                    raise self._error
                if condition():
                    return
                self._changed.wait(0.1)
            with interruptible():
                pass

    def wait_until_at_most(self, count: int) -> WriteResult:
        self.wait_for(lambda: self._count <= count and self._bytes <= MAX_BYTES)
        return self.take_result()

    def take_result(self) -> WriteResult:
        with self._changed:
            result, self._result = self._result, WriteResult()
        return result
