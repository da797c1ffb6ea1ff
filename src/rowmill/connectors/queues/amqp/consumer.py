"""Takes messages from a queue that removes them when they are acknowledged."""

import hashlib
import time
from array import array
from bisect import bisect_right
from collections import Counter
from typing import Any, cast

import pika

from rowmill.connectors.queues.amqp.link import Link
from rowmill.connectors.queues.amqp.receiver import MAX_BYTES, MAX_MESSAGES, QUIET, Receiver
from rowmill.model.message import Public
from rowmill.model.protocols import Context
from rowmill.support.retry import Transient

FIRST_GRANT = 8
"""Messages that the broker may send before their sizes are known."""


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
        """Return the tag to acknowledge, with all before it."""
        count = bisect_right(self._positions, durable)
        del self._hashes[:count], self._positions[:count]
        self.acked += count
        return self.acked

    def lose_channel(self) -> None:
        self.lost.update(self._hashes)
        del self._hashes[:], self._positions[:]
        self.acked = 0


class Consumer(Receiver):
    """The prefetch limit is per consumer, and one that is cancelled leaves its messages with the channel.

    So each consumer is a grant: when it is used up and the run wants more, another takes its place. That
    bounds the bodies in memory, and not the messages that wait for a commit.
    """

    def __init__(
        self, name: str, parameters: pika.ConnectionParameters, queue: str, context: Context
    ) -> None:
        super().__init__(name, parameters, queue, context)
        self._largest = 0
        self._tags = Tags()
        self._settled = 0
        """How many messages are acknowledged."""
        self._consumer, self._grant, self._granted_at = "", 0, 0
        """The tag of the present consumer, its prefetch limit, and the last delivery tag before it."""

    def ack(self, durable: int) -> None:
        self._durable = durable
        self._wake()
        self._wait_for(lambda: self._settled >= durable, None)

    def _consume(self, link: Link) -> None:
        tags = self._tags
        tags.lose_channel()
        self._consumer, self._grant, self._granted_at = "", 0, 0
        self._heard, self._empties = time.monotonic(), 0
        channel = self._watched_channel(link)  # a tag means nothing on any other
        while True:
            durable = self._durable
            if self._is_cancelled:
                raise Transient("the broker cancelled the consumer")
            if tags.is_due(durable):
                channel.basic_ack(tags.settle(durable), multiple=True)
                self._depth(link)  # an ack has no reply, but the next one follows it
            elif self._can_settle(durable):
                self._settled = durable
                self._notify()
            elif self._can_grant():
                self._renew(link)
            else:
                self._wait_for_messages(link)
            if not tags.lost:
                self._retry_policy.progress()

    def _wait_for_messages(self, link: Link) -> None:
        tags = self._tags
        seen = tags.last
        link.pause(QUIET, unless=self._has_work)
        if tags.last != seen or not self._credit():
            self._heard, self._empties = time.monotonic(), 0
        elif not self._has_work() and (tags.lost or not (self._context.follow or self._drained)):
            self._look_for_the_end(link)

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
        """Whether the broker may be granted more messages.

        The last grant must be used up, since pika rejects what comes for a cancelled consumer.
        """
        if self._credit() > 0:
            return False
        if self._drained:
            return bool(self._tags.lost)
        return self._has_room()

    def _renew(self, link: Link) -> None:
        """The old consumer goes last, or an auto-delete queue would go with it."""
        old = self._consumer
        self._grant = max(
            min(8 * self._grant or FIRST_GRANT, MAX_MESSAGES, MAX_BYTES // (self._largest + 1)), 1
        )
        if self._context.limit and not self._tags.lost:  # a message that goes back counts as redelivered
            self._grant = max(min(self._grant, self._context.limit - self._kept), 1)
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
            self._context.log(
                Public(
                    f"{self._name}: {tags.lost.total():,} messages have not come back since the connection "
                    "was lost. This run has them, and another may get them too"
                )
            )
            tags.lost.clear()
        if not (self._context.follow or self._drained):
            self.left, self._drained = depth, True
            self._notify()

    def _on_message(self, _channel: object, method: Any, properties: Any, body: bytes) -> None:
        name = properties.message_id or f"sha256:{hashlib.sha256(body).hexdigest()}"
        self._largest = max(self._largest, len(body))
        is_new = self._tags.add(hash((name, body)), method.redelivered)
        if is_new and not self._drained:  # a later one is never acknowledged, and so goes back
            self._keep(body, name)


class Poller(Consumer):
    """Fetches one message at a time, for an auto-delete queue.

    The broker deletes such a queue, with all its messages, when its last consumer leaves. A client that
    only uses `basic.get` is not a consumer.
    """

    _is_empty = False

    def _consume(self, link: Link) -> None:
        self._is_empty = False
        link.channel().add_callback(self._on_empty, [pika.spec.Basic.GetEmpty], one_shot=False)
        super()._consume(link)

    def _credit(self) -> int:
        """An empty queue is like a grant that is not used up."""
        return int(self._is_empty)

    def _renew(self, link: Link) -> None:
        seen = self._tags.last
        link.channel().basic_get(self._queue, self._on_message)
        link.wait(lambda: self._is_empty or self._tags.last != seen)
        if not self._is_empty:
            self._heard, self._empties = time.monotonic(), 0

    def _wait_for_messages(self, link: Link) -> None:
        super()._wait_for_messages(link)
        self._is_empty = False

    def _on_empty(self, _frame: object) -> None:
        self._is_empty = True
