"""The thread that takes messages from RabbitMQ, and keeps the connection alive while the run is busy."""

import hashlib
import threading
import time
from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from typing import Any, cast

import pika
from pika.adapters.select_connection import IOLoop

from rowmill.connectors.amqp.link import NOT_FOUND, Link, Refused, Stopped
from rowmill.core.errors import RowmillError
from rowmill.core.interrupts import interruptible
from rowmill.core.protocols import Context
from rowmill.core.retry import Patience, Transient

FIRST_GRANT, MOST_GRANT = 8, 2000
"""Messages that the broker may send at once. A quorum queue allows no more than the second."""
MOST_BYTES = 4 << 20
"""Of one grant, as the last messages' sizes suggest; and of bodies that wait for the run."""
QUIET = 0.1
"""Seconds without a message after which the broker is asked whether it has more."""


class Vanished(RowmillError):
    """The run has the only copy of what it took, so it is told only once that is durable."""


class Tags:
    """The account of unacknowledged messages, which outlasts a channel though its delivery tags do not.

    The broker sends again all that a lost channel held. The run has those already, so each is known by a
    hash and only its new tag is kept.
    """

    def __init__(self) -> None:
        self.count = 0
        """Messages passed on to the run."""
        self.acked = 0
        """The last tag that was acknowledged on this channel."""
        self.lost: Counter[int] = Counter()
        self._hashes = array("q")
        self._positions = array("Q")
        """For each tag after `acked`, how many messages must be durable for it to be acknowledged."""

    @property
    def last(self) -> int:
        """A channel's tags count from 1."""
        return self.acked + len(self._positions)

    def add(self, hashed: int, redelivered: bool) -> bool:
        """Whether it is new to the run."""
        is_new = not (redelivered and hashed in self.lost)
        if is_new:
            self.count += 1
        elif (others := self.lost.pop(hashed) - 1) > 0:
            self.lost[hashed] = others
        self._hashes.append(hashed)
        self._positions.append(self.count)
        return is_new

    def is_due(self, durable: int) -> bool:
        return bool(self._positions) and self._positions[0] <= durable

    def settle(self, durable: int) -> int:
        """The tag to acknowledge, with all before it."""
        count = bisect_right(self._positions, durable)
        del self._hashes[:count], self._positions[:count]
        self.acked += count
        return self.acked

    def lose_channel(self) -> None:
        self.lost.update(self._hashes)
        del self._hashes[:], self._positions[:]
        self.acked = 0


class Consumer:
    """The prefetch limit is per consumer, and one that is cancelled leaves its messages with the channel.

    So each consumer is a grant: when it is used up and the run wants more, another takes its place. That
    bounds the bodies in memory, and not the messages that wait for a commit.
    """

    def __init__(
        self, name: str, parameters: pika.ConnectionParameters, queue: str, context: Context
    ) -> None:
        self.left = 0
        """Messages that the broker had, and would not give, when `take` ended."""
        self._name, self._parameters, self._queue, self._context = name, parameters, queue, context
        self._patience = Patience(name, context, self._pause)
        self._loop = IOLoop()
        self._thread = threading.Thread(target=self._serve, name="rowmill-amqp", daemon=True)
        self._changed = threading.Condition()
        self._error: Exception | None = None
        self._ready = self._wanted = self._drained = self._stopping = False
        self._bodies: list[bytes] = []
        self._ids: list[str] = []
        self._bytes = self._largest = 0
        self._tags = Tags()
        self._kept = self._durable = self._settled = 0
        """How many messages are taken, made durable by the run, and acknowledged."""
        self._consumer, self._grant, self._granted_at = "", 0, 0
        """The tag of the present consumer, its prefetch limit, and the last delivery tag before it."""

    def start(self) -> None:
        """Returns once the queue is known to be there. Nothing is received until `take`."""
        self._thread.start()
        while not self._wait_for(lambda: self._ready, 0.1):
            with interruptible():
                pass

    def take(self, seconds: float) -> tuple[list[bytes], list[str]] | None:
        """The bodies and ids that have come, which may be none. None once the queue is drained."""
        self._wanted = True
        self._wake()
        # A moment's wait makes one batch of a burst.
        self._wait_for(lambda: self._drained, 0.02)
        self._wait_for(lambda: bool(self._bodies) or self._drained, seconds)
        with self._changed:
            taken, self._bodies, self._ids, self._bytes = (self._bodies, self._ids), [], [], 0
            if not taken[0] and (self._drained or self._has_last_copy()):
                return None
        self._wake()
        return taken

    def ack(self, durable: int) -> None:
        """Returns once the broker has the acknowledgement of the first `durable` messages."""
        self._durable = durable
        self._wake()
        self._wait_for(lambda: self._settled >= durable, None)

    def stop(self) -> None:
        """The broker takes back what the connection held."""
        self._stopping = True
        if self._thread.is_alive():
            self._wake()
            self._thread.join(3)
        if not self._thread.is_alive():
            self._loop.close()

    def _wait_for(self, condition: Callable[[], bool], seconds: float | None) -> bool:
        with self._changed:
            met = self._changed.wait_for(lambda: bool(self._error) or condition(), seconds)
        if self._error and not self._has_last_copy():
            raise self._error
        return met

    def _has_last_copy(self) -> bool:
        return (
            isinstance(self._error, Vanished) and self._durable < self._kept and not self._context.only_looks
        )

    def _wake(self) -> None:
        self._loop.add_callback_threadsafe(lambda: None)

    def _tell(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _pause(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            if self._stopping:
                raise Stopped
            time.sleep(0.02)

    def _serve(self) -> None:
        try:
            self._loop.activate_poller()
            self._patience.call(self._use_one_connection)
        except Stopped:
            pass
        except Refused as refusal:
            self._error = refusal.as_error(self._name)
        except Exception as error:
            self._error = error
        finally:
            self._loop.deactivate_poller()
            self._tell()

    def _use_one_connection(self) -> None:
        with closing(Link(self._name, self._loop, self._context.timeout, lambda: self._stopping)) as link:
            try:
                link.connect(self._parameters)
                self._depth(link)
                if not self._ready:
                    self._mind_auto_delete(link)
                    self._ready = True
                    self._tell()
                self._consume(link)
            except Refused as refusal:
                if "acknowledgement" in str(refusal) and "timed out" in str(refusal):
                    raise Transient("messages were held past the broker's consumer_timeout") from None
                raise

    def _depth(self, link: Link) -> int:
        try:
            return int(link.call("queue_declare", self._queue, passive=True).method.message_count)
        except Refused as refusal:
            if refusal.code != NOT_FOUND:
                raise
            if "no queue" not in str(refusal):  # it exists, but its node has not come up yet
                raise Transient(f"the broker said {refusal}") from None
            if self._ready:
                raise Vanished(f"{self._name}: the queue has vanished, with any unread messages") from None
            raise RowmillError(
                f"{self._name}: there is no such queue. Create it, or check its name and the vhost"
            ) from None

    def _mind_auto_delete(self, link: Link) -> None:
        """AMQP can tell only by refusing to declare the queue again without that; nothing changes."""
        for durable in (True, False):
            try:
                link.call("queue_declare", self._queue, durable=durable)
            except Refused as refusal:
                if "arg 'auto_delete'" in str(refusal):
                    problem = f"{self._name} is auto-delete, so the broker removes it when this run ends"
                    if self._context.only_looks:
                        raise RowmillError(f"{problem}: its messages cannot be looked at and left") from None
                    self._context.notify(f"{problem}, with any messages that are not delivered")
                if "arg 'durable'" in str(refusal):
                    continue
            return

    def _consume(self, link: Link) -> None:
        tags = self._tags
        tags.lose_channel()
        self._consumer, self._grant, self._granted_at = "", 0, 0
        self._is_cancelled, self._heard, self._empties = False, time.monotonic(), 0
        channel = link.channel()  # a tag means nothing on any other
        channel.add_on_cancel_callback(lambda _: setattr(self, "_is_cancelled", True))
        while True:
            durable = self._durable
            if self._is_cancelled:
                raise Transient("the broker cancelled the consumer")
            if tags.is_due(durable):
                channel.basic_ack(tags.settle(durable), multiple=True)
                self._depth(link)  # an ack has no reply, but the next one follows it
            elif self._can_settle(durable):
                self._settled = durable
                self._tell()
            elif self._can_grant():
                self._renew(link)
            else:
                seen, asks_at = tags.last, time.monotonic() + QUIET
                link.wait(lambda at=asks_at: self._has_work() or time.monotonic() > at, for_broker=False)  # type: ignore[misc]
                if tags.last != seen or not self._credit():
                    self._heard, self._empties = time.monotonic(), 0
                elif not self._has_work() and (tags.lost or not (self._context.follow or self._drained)):
                    self._look_for_the_end(link)
            if not tags.lost:
                self._patience.progress()

    def _has_work(self) -> bool:
        return (
            self._is_cancelled
            or self._tags.is_due(self._durable)
            or self._can_settle(self._durable)
            or self._can_grant()
        )

    def _can_settle(self, durable: int) -> bool:
        """The last ack waits for what a lost connection held, or the next run would get that again."""
        return self._settled < durable and not (self._drained and self._tags.lost)

    def _credit(self) -> int:
        return self._grant - (self._tags.last - max(self._tags.acked, self._granted_at))

    def _can_grant(self) -> bool:
        """Only once the last grant is used up: pika rejects what comes for a cancelled consumer."""
        if self._credit() > 0:
            return False
        if self._drained:
            return bool(self._tags.lost)
        return self._wanted and len(self._bodies) <= MOST_GRANT and self._bytes < MOST_BYTES

    def _renew(self, link: Link) -> None:
        """The old consumer goes last, or an auto-delete queue would go with it."""
        old = self._consumer
        self._grant = max(
            min(8 * self._grant or FIRST_GRANT, MOST_GRANT, MOST_BYTES // (self._largest + 1)), 1
        )
        self._granted_at, self._largest = self._tags.last, 0
        link.call("basic_qos", prefetch_count=self._grant)
        self._consumer = link.call("basic_consume", self._queue, self._on_message).method.consumer_tag
        if old:
            link.call("basic_cancel", old)

    def _look_for_the_end(self, link: Link) -> None:
        """The count leaves out what is on its way, so it must be 0 twice with nothing between."""
        tags, timeout = self._tags, self._context.timeout
        seen, depth = tags.last, self._depth(link)
        self._empties = 0 if depth or tags.last != seen else self._empties + 1
        quiet = time.monotonic() - self._heard
        if tags.last != seen or (self._empties < 2 and quiet < timeout):
            return
        if tags.lost:
            # The broker gives up on a silent connection after two heartbeats.
            if quiet < min(timeout, 3 * (cast(int, self._parameters.heartbeat) or timeout)):
                return
            self._context.notify(
                f"{self._name}: {tags.lost.total():,} messages have not come back since the connection "
                "was lost. This run has them, and another may get them too"
            )
            tags.lost.clear()
        if not (self._context.follow or self._drained):
            self.left, self._drained = depth, True
            self._tell()

    def _on_message(self, _channel: object, method: Any, properties: Any, body: bytes) -> None:
        name = properties.message_id or f"sha256:{hashlib.sha256(body).hexdigest()}"
        self._largest = max(self._largest, len(body))
        if self._tags.add(hash((name, body)), method.redelivered):
            with self._changed:
                if not self._drained:  # it is never acknowledged, and so goes back
                    self._bodies.append(body)
                    self._ids.append(
                        name if isinstance(name, str) else name.decode(errors="backslashreplace")
                    )
                    self._bytes += len(body)
                    self._kept += 1
                    if len(self._bodies) == 1:
                        self._changed.notify_all()
