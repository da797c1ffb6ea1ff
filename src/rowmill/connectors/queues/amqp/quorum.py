"""Takes messages from a quorum queue, and keeps its delivery limit from destroying those that go back.

A quorum queue counts each time that a message is returned unacknowledged, and drops the message when the
count passes the limit. A policy can set the limit, and then no AMQP client can learn it.
"""

import os
import tempfile
from contextlib import suppress
from itertools import pairwise
from typing import Any

import pika
from msgspec import Struct

from rowmill.connectors.queues.amqp.consumer import Consumer
from rowmill.connectors.queues.amqp.link import Link, Refused, Stopped
from rowmill.connectors.queues.amqp.receiver import QUIET
from rowmill.model.errors import RowmillError, os_errors
from rowmill.model.message import Public
from rowmill.model.protocols import Context
from rowmill.support.files import sync_folder
from rowmill.support.home import state_folder
from rowmill.support.retry import Transient
from rowmill.support.spool import new_spool

NO_LIMIT = -1
COPIES_AT_ONCE = 200

# The broker's own counts must start again, and CC and BCC would route a copy to other queues.
_UNCOPIED_HEADERS = ("x-delivery-count", "x-acquired-count", "CC", "BCC")


def limit_to_assume(name: str, stated: int | None, declared: int | None, dry_run: bool) -> int | None:
    """The lowest delivery limit that the queue may have, or None. Refuses a run that cannot be made safe.

    `stated` is the URL's `delivery-limit`, and `declared` is the queue's `x-delivery-limit` argument.
    """
    if stated is None and dry_run:
        raise RowmillError.public(
            f"{name} is a quorum queue: each look at a message counts towards a delivery limit, past which "
            "the broker drops it. Load the queue into a file and look at that, or add &delivery-limit=N "
            "to the URL, with the queue's limit or -1 for none"
        )
    if stated is None and declared == 0:
        raise RowmillError.public(
            f"{name} has a delivery limit of 0, so a lost connection would destroy the messages on their "
            "way. Raise the limit, or add &delivery-limit=0 to the URL to accept that"
        )
    limits = [1 if stated is None else stated, NO_LIMIT if declared is None else declared]
    return min((limit for limit in limits if limit >= 0), default=None)


class _AtRisk(Struct, gc=False):
    """A message that the broker may drop if it is returned once more."""

    position: int
    """How many messages must be durable for this one to be."""
    hashed: int
    offset: int
    """Where the spool has its properties and body."""


class QuorumConsumer(Consumer):
    """Spools the messages that are at their limit. If the run ends without them, copies take their place."""

    def __init__(
        self, name: str, parameters: pika.ConnectionParameters, queue: str, context: Context, limit: int
    ) -> None:
        super().__init__(name, parameters, queue, context)
        self._limit = limit
        self._spool = new_spool(encrypted=context.redacts)
        self._held: dict[int, _AtRisk] = {}
        """The held messages, by delivery tag on the present channel."""
        self._orphans: dict[int, list[_AtRisk]] = {}
        """The messages that a lost channel held and that have not come back, by hash."""
        self._unconfirmed: set[int] = set()
        self._is_copy_refused = False

    def stop(self) -> None:
        self._stop_thread(None)  # each of its waits ends at the run's timeout
        try:
            if remaining := self._undelivered():
                self._save([message for _, message in remaining])
        except RowmillError as error:
            self._context.log(Public(f"{self._name}: the broker may drop messages at their limit; {error}"))
        finally:
            self._spool.close()

    def _consume(self, link: Link) -> None:
        for message in self._held.values():
            self._orphans.setdefault(message.hashed, []).append(message)
        self._held = {}
        try:
            super()._consume(link)
        except Stopped:
            link.outlast_stop()
            with suppress(Refused, Transient):  # `stop` saves what is left
                self._replace_undelivered(link)
            raise

    def _on_message(self, channel: object, method: Any, properties: Any, body: bytes) -> None:
        super()._on_message(channel, method, properties, body)
        returns = (properties.headers or {}).get("x-delivery-count")
        if (returns if isinstance(returns, int) else 0) < self._limit:
            return
        hashed = hash((properties.message_id, body))
        if method.redelivered and self._orphans.get(hashed):
            self._orphans[hashed].pop()
        offset = self._spool.put((properties, body))
        self._held[method.delivery_tag] = _AtRisk(self._tags.count, hashed, offset)

    def _undelivered(self) -> list[tuple[int | None, _AtRisk]]:
        """The messages at risk that are not durable, in the order received, with their delivery tags."""
        every: list[tuple[int | None, _AtRisk]] = list(self._held.items())
        every += [(None, message) for equal in self._orphans.values() for message in equal]
        every.sort(key=lambda each: each[1].offset)
        return [(tag, message) for tag, message in every if message.position > self._durable]

    def _replace_undelivered(self, link: Link) -> None:
        """Publishes a copy of each message at risk, and acknowledges the original once that is confirmed."""
        channel = link.channel()
        if not self._drained or self._is_at_limit:
            self._receive_what_is_on_its_way(link)
        if not (undelivered := self._undelivered()):
            return
        for consumer in channel.consumer_tags:
            link.call("basic_cancel", consumer)
        link.call("confirm_delivery", self._on_confirm)
        # The broker holds back a burst of acks, and forgets them if the channel closes first. The last
        # copy goes alone, since its confirmation comes only when the broker has caught up.
        starts = [*range(0, len(undelivered) - 1, COPIES_AT_ONCE), len(undelivered) - 1]
        for start, stop in pairwise([*starts, len(undelivered)]):
            batch = undelivered[start:stop]
            self._unconfirmed = set(range(start + 1, stop + 1))
            for _, message in batch:
                properties, body = self._spool.get(message.offset)
                channel.basic_publish("", self._queue, body, _for_a_copy(properties))
            link.wait(lambda: not self._unconfirmed)
            if self._is_copy_refused:
                return
            for tag, message in batch:
                if tag is None:
                    self._orphans[message.hashed].remove(message)
                else:
                    channel.basic_ack(tag)
                    del self._held[tag]
        self._depth(link)  # an ack has no reply, but the next one follows it
        self._context.log(
            Public(
                f"{self._name}: {len(undelivered):,} undelivered messages may have reached the delivery "
                "limit, so they were published again, at the end of the queue"
            )
        )

    def _receive_what_is_on_its_way(self, link: Link) -> None:
        """pika returns whatever comes for a cancelled consumer, so the broker must have finished sending."""
        count = None
        while count != len(self._held):
            count = len(self._held)
            self._depth(link)
            link.pause(2 * QUIET)
            self._depth(link)

    def _on_confirm(self, frame: Any) -> None:
        method = frame.method
        self._is_copy_refused |= isinstance(method, pika.spec.Basic.Nack)
        first = 0 if method.multiple else method.delivery_tag
        self._unconfirmed = {each for each in self._unconfirmed if not first <= each <= method.delivery_tag}

    def _save(self, messages: list[_AtRisk]) -> None:
        """The last resort, when the broker is unreachable or takes no copies."""
        problem = f"{len(messages):,} undelivered messages could not be published again"
        if self._context.redacts:
            raise RowmillError.public(f"{problem}, and a run that encrypts writes none of them to a file")
        folder = state_folder("undelivered")
        with os_errors(f"save them in {folder}"):
            os.makedirs(folder, 0o700, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=folder, suffix=".jsonl", delete=False) as file:
                for message in messages:
                    file.write(self._spool.get(message.offset)[1].rstrip() + b"\n")
                file.flush()
                os.fsync(file.fileno())
        sync_folder(file.name)
        self._context.log(
            Public(
                f"{self._name}: {problem}, and the broker may drop them at its delivery limit. "
                f"They are saved in {file.name}"
            )
        )


def _for_a_copy(properties: pika.BasicProperties) -> pika.BasicProperties:
    headers = properties.headers or {}
    properties.headers = {key: value for key, value in headers.items() if key not in _UNCOPIED_HEADERS}
    properties.user_id = None  # the broker refuses any but the publisher's own
    return properties
