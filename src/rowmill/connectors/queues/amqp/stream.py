"""Reads a RabbitMQ stream by offset. An acknowledgement removes nothing, and only asks for more messages."""

import time
from collections import deque
from typing import Any

import pika

from rowmill.connectors.queues.amqp.link import Link
from rowmill.connectors.queues.amqp.receiver import MAX_BYTES, MAX_MESSAGES, QUIET, Receiver, Vanished
from rowmill.connectors.queues.amqp.stream_offset import Cursor, CursorFile
from rowmill.connectors.queues.amqp.url import AmqpSourceOptions
from rowmill.model.message import Public
from rowmill.model.protocols import Context
from rowmill.support.retry import Transient

EMPTY_AFTER = 1.0
"""Seconds without a first message after which a stream that counts none is taken to be empty."""
RECREATED_AFTER = 6.0
"""The same, for a stream that has had messages before. The broker counts them every 5 seconds."""

_OFFSET = "x-stream-offset"
_Message = tuple[int, str | bytes, bytes]
"""A message's offset, id and body."""


class StreamReader(Receiver):
    """Starts after the group's last message, or else at the first that the stream has."""

    def __init__(
        self, name: str, parameters: pika.ConnectionParameters, options: AmqpSourceOptions, context: Context
    ) -> None:
        super().__init__(name, parameters, options.queue_name, context)
        self._options = options
        self._file = CursorFile(
            parameters.host, parameters.port, parameters.virtual_host, options.queue_name, options.group
        )
        self._cursor = self._file.read()
        """Where this connection began."""
        self._last: _Message | None = None
        """The last message that was passed on to the run."""
        self._cursors: deque[tuple[int, Cursor]] = deque()
        """For each batch that is not yet durable, the count of messages and the cursor at its end."""
        self._arrived: deque[_Message] = deque()
        self._tag = 0
        if not context.dry_run:
            self._file.require_writable()
        if self._cursor:
            context.add_finding(
                Public(
                    f"{name} is a stream: group {options.group} continues after "
                    f"offset {self._cursor.offset:,}"
                )
            )

    def take(self, seconds: float) -> tuple[list[bytes], list[str]] | None:
        with self._changed:  # so that `_last` is the last of this batch
            taken = super().take(seconds)
            if taken and taken[0] and self._last:
                self._cursors.append((self._kept, Cursor.at(*self._last)))
        return taken

    def ack(self, durable: int) -> None:
        cursor = None
        while self._cursors and self._cursors[0][0] <= durable:
            _, cursor = self._cursors.popleft()
        if cursor:
            self._file.write(cursor)
        self._durable = durable
        if isinstance(self._error, Vanished) and not self._has_last_copy():
            raise self._error

    def _consume(self, link: Link) -> None:
        if self._last:
            self._cursor = Cursor.at(*self._last)
        newest = self._peek(link, "last")
        if self._cursor and not self._is_same_stream(link, self._cursor, newest):
            self._context.log(
                Public(
                    f"{self._name} no longer has the message that was last read at offset "
                    f"{self._cursor.offset:,}, as when a stream is made again, so it is read from its start"
                )
            )
            self._cursor = None
        self._read(link, newest)

    def _is_same_stream(self, link: Link, cursor: Cursor, newest: _Message | None) -> bool:
        if newest is None:
            return False
        # An offset before the newest chunk is sure to give a message: its own, or the first that is left.
        found = self._peek(link, cursor.offset, is_sure=cursor.offset <= newest[0])
        return found is not None and (found[0] > cursor.offset or Cursor.at(*found) == cursor)

    def _read(self, link: Link, newest: _Message | None) -> None:
        expected = self._cursor.offset + 1 if self._cursor else None
        channel = self._watched_channel(link)
        self._arrived.clear()
        self._tag = acked = quiet_rounds = 0
        size = len(newest[2]) if newest else 4096
        link.call("basic_qos", prefetch_count=max(min(MAX_MESSAGES // 2, MAX_BYTES // (size + 1)), 1))
        start = "first" if expected is None else expected
        link.call("basic_consume", self._queue, self._on_message, arguments={_OFFSET: start})
        heard = time.monotonic()
        while not self._drained:
            link.pause(QUIET, unless=lambda: self._is_cancelled or (bool(self._arrived) and self._has_room()))
            if self._is_cancelled:
                raise Transient("the broker cancelled the consumer")
            if self._arrived:
                heard, quiet_rounds = time.monotonic(), 0
                expected = self._pass_on(link, expected)
            elif not self._context.follow:
                self._depth(link)  # what the broker has sent by now comes before the reply
                quiet_rounds = 0 if self._arrived else quiet_rounds + 1
            if self._tag > acked and not self._arrived:
                acked = self._tag
                channel.basic_ack(acked, multiple=True)
            # The stream's count of messages lags by seconds, so only offsets show that it is read.
            is_behind = newest is not None and (expected or 0) <= newest[0]
            if is_behind and time.monotonic() - heard > self._context.timeout:
                raise Transient("the stream has more messages, but gives none")
            if self._tag or not is_behind:
                self._retry_policy.progress()
            self._drained |= quiet_rounds >= 2 and not is_behind
        self._notify()

    def _pass_on(self, link: Link, expected: int | None) -> int | None:
        """Give the run the messages that it has room for, and return the offset that should come next."""
        while self._arrived and self._has_room():
            offset, name, body = message = self._arrived.popleft()
            if expected is not None and offset > expected:
                self._check_gap(link, expected, offset)
            with self._changed:
                self._keep(body, name)
                self._last = message
            expected = offset + 1
        return expected

    def _check_gap(self, link: Link, expected: int, offset: int) -> None:
        """The broker's own records take offsets too, so a gap is a loss only where the stream now begins."""
        first = self._peek(link, "first", is_sure=True)
        if first is None or first[0] <= expected:
            return
        told = f"{self._name}: offsets {expected:,} to {offset - 1:,} were deleted before they were read"
        if not self._options.skip_deleted:
            raise Vanished.public(
                f"{told}. To go on without them, add &skip-deleted=true to the URL for one run"
            )
        self._context.log(Public(told))

    def _peek(self, link: Link, start: int | str, is_sure: bool = False) -> _Message | None:
        """The first message from `start`, on a channel of its own. `is_sure` says that there is one."""
        found: list[_Message] = []

        def on_message(_channel: object, _method: object, properties: Any, body: bytes) -> None:
            found.append(self._message(properties, body))

        channel = link.new_channel()
        channel.basic_qos(prefetch_count=1, callback=lambda _: None)
        channel.basic_consume(self._queue, on_message, arguments={_OFFSET: start})
        link.pause(RECREATED_AFTER if self._cursor else EMPTY_AFTER, unless=lambda: bool(found))
        if not found and (is_sure or self._counts_message_at(link, start)):
            link.wait(lambda: bool(found))
        channel.close()
        return found[0] if found else None

    def _counts_message_at(self, link: Link, start: int | str) -> bool:
        """The stream's count can lag, but never shows a message that has not been written."""
        return self._depth(link) > (start if isinstance(start, int) else 0)

    def _on_message(self, _channel: object, method: Any, properties: Any, body: bytes) -> None:
        self._tag = method.delivery_tag
        self._arrived.append(self._message(properties, body))

    def _message(self, properties: Any, body: bytes) -> _Message:
        offset = int(properties.headers[_OFFSET])
        return offset, properties.message_id or f"{self._queue}@{offset}", body
