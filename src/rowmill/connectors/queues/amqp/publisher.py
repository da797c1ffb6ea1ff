"""The thread that publishes to RabbitMQ: a window of unconfirmed messages, resent after a reconnect."""

import re
import threading
import time
from collections import deque
from contextlib import closing
from itertools import takewhile
from typing import Any

import pika
from msgspec import Struct
from pika.adapters.select_connection import IOLoop

from rowmill.connectors.queues.amqp.link import ACCESS_REFUSED, NOT_FOUND, BrokerDown, Link, Refused, Stopped
from rowmill.connectors.queues.messages import LAST_CONFIRMS, InFlight, Message
from rowmill.model.errors import RowmillError
from rowmill.model.message import Public
from rowmill.model.protocols import Context
from rowmill.model.reject import Fault
from rowmill.support.retry import RetryPolicy, Transient

WINDOW = 1000
"""The most messages that are unconfirmed at once, and so the most that a lost connection can repeat."""

_TOO_LARGE = re.compile(r"larger than (?:configured )?max size (\d+)")


class AmqpRoute(Struct, frozen=True):
    exchange: str
    queue: str
    key: str
    durable: bool


class Publisher:
    def __init__(
        self, name: str, parameters: pika.ConnectionParameters, route: AmqpRoute, context: Context
    ) -> None:
        self.in_flight = InFlight()
        self._name = name
        self._parameters = parameters
        self._route = route
        self._context = context
        self._retry_policy = RetryPolicy(name, context, self._pause)
        self._loop = IOLoop()
        self._thread = threading.Thread(target=self._serve, name="rowmill-amqp", daemon=True)
        self._stop_at: float | None = None
        self._waiting: deque[Message] = deque()
        self._sent: dict[int, Message] = {}
        """Unconfirmed messages by delivery tag, in the order sent."""
        self._not_stored: list[Message] = []
        self._returned: set[str] = set()
        self._ready = False
        self._any_confirmed = False
        self._transient = False
        self._longest_sent = 0
        self._size_limit: int | None = None

    def start(self) -> None:
        """Returns once the queue is known to be there."""
        self._thread.start()
        self.in_flight.wait_for(lambda: self._ready)

    def send(self, messages: list[Message]) -> None:
        self.in_flight.add(messages)
        self._waiting.extend(messages)
        self._wake()

    def stop(self) -> None:
        if self._thread.is_alive():
            self._stop_at = time.monotonic()
            self._wake()
            self._thread.join(LAST_CONFIRMS + 3)
        if not self._thread.is_alive():
            self._loop.close()

    def _wake(self) -> None:
        self._loop.add_callback_threadsafe(lambda: None)

    def _stopped(self) -> bool:
        if self._stop_at is None:
            return False
        return not self._sent or time.monotonic() > self._stop_at + LAST_CONFIRMS

    def _pause(self, seconds: float) -> None:
        """Between connections. With nothing to send, and nothing at risk, there is no outage to count."""
        until = time.monotonic() + seconds
        while (idle := self._ready and not self._waiting and not self._transient) or time.monotonic() < until:
            if self._stop_at:
                raise Stopped
            if idle:
                self._retry_policy.progress()
            time.sleep(0.02)

    def _serve(self) -> None:
        try:
            self._loop.activate_poller()
            self._retry_policy.call(self._attempt)
        except Stopped:
            pass
        except Refused as refusal:
            self.in_flight.fail(refusal.as_error(self._name))
        except Exception as error:
            self.in_flight.fail(error)
        finally:
            self._loop.deactivate_poller()

    def _attempt(self) -> None:
        try:
            self._use_one_connection()
        except BrokerDown:
            # A consumer may declare the queue again before this reconnects, so its loss would not show.
            if self._transient and self._any_confirmed:
                raise self._vanished() from None
            raise

    def _vanished(self) -> RowmillError:
        return RowmillError.public(
            f"{self._name}: the queue vanished during the run, with any messages still in it. "
            "A queue that is not durable does not survive a broker restart: use a durable one, and run again"
        )

    def _use_one_connection(self) -> None:
        with closing(Link(self._name, self._loop, self._context.timeout, self._stopped)) as link:
            link.connect(self._parameters)
            self._declare(link)
            if not self._ready:
                self._ready = True
                self._retry_policy.progress()
                self.in_flight.confirm(())  # wakes `start`
            while True:
                try:
                    self._publish(link)
                except Refused as refusal:
                    if not (too_large := _TOO_LARGE.search(str(refusal))):
                        raise
                    self._size_limit = int(too_large[1])
                finally:
                    self._waiting.extendleft(reversed([*self._not_stored, *self._sent.values()]))
                    self._not_stored, self._sent = [], {}

    def _declare(self, link: Link) -> None:
        """What exists is used as it is: declaring it again with other arguments would close the channel."""
        exchange, queue, durable = self._route.exchange, self._route.queue, self._route.durable
        had_exchange = not exchange or self._exists(link, "exchange", exchange)
        had_queue = not queue or self._exists(link, "queue", queue)
        if not had_queue and self._any_confirmed:
            raise self._vanished()
        if not had_exchange:
            link.call("exchange_declare", exchange, "direct", durable=durable)
        if not had_queue:
            self._create_queue(link)
        if queue and not self._any_confirmed:
            self._transient = self._is_transient(link) if had_queue else not durable
            if self._transient:
                self._context.log(Public(f"queue {queue} is not durable: a broker restart will remove it"))
        if exchange and queue:
            try:
                link.call("queue_bind", queue, exchange, self._route.key)
            except Refused as refusal:
                # A user who may only publish cannot bind; `mandatory` will tell if a binding is missing.
                if not (refusal.code == ACCESS_REFUSED and had_exchange and had_queue):
                    raise

    def _exists(self, link: Link, kind: str, name: str) -> bool:
        try:
            link.call(f"{kind}_declare", name, passive=True)
        except Refused as refusal:
            if refusal.code == ACCESS_REFUSED:
                return True
            if refusal.code != NOT_FOUND:
                raise
            if f"no {kind}" not in str(refusal):  # it exists, but its node has not come up yet
                raise Transient(f"the broker said {refusal}") from None
            return False
        return True

    def _is_transient(self, link: Link) -> bool:
        """AMQP can tell only by refusing to declare the queue again as durable; nothing changes."""
        try:
            link.call("queue_declare", self._route.queue, durable=True)
        except Refused as refusal:
            return "arg 'durable'" in str(refusal)
        return False

    def _create_queue(self, link: Link) -> None:
        route = self._route
        try:
            link.call("queue_declare", route.queue, durable=route.durable)
        except Refused as refusal:
            # RabbitMQ 4.3 and later close the connection on a transient queue.
            if route.durable or "transient_nonexcl_queues" not in str(refusal):
                raise
            self._route = AmqpRoute(route.exchange, route.queue, route.key, durable=True)
            raise Transient("the broker allows no transient queue, so it will be durable") from None

    def _publish(self, link: Link) -> None:
        """Publishes on one channel, until that raises."""
        link.call("confirm_delivery", self._on_confirm)
        channel = link.channel()
        channel.add_on_return_callback(
            lambda _c, _m, properties, _b: self._returned.add(str(properties.message_id))
        )
        properties = pika.BasicProperties(content_type="text/plain", delivery_mode=2)
        tag = 0
        while True:
            self._wait_for_room(link)
            while self._waiting and len(self._sent) < WINDOW:
                message = self._waiting[0]
                if self._size_limit is not None and len(message.body) > self._size_limit:
                    fault = Fault(f"larger than the broker's limit of {self._size_limit:,} bytes")
                    self.in_flight.refuse(self._waiting.popleft(), fault)
                    continue
                if self._must_go_first(message) and self._sent:
                    break
                self._longest_sent = max(self._longest_sent, len(message.body))
                tag += 1
                self._sent[tag] = self._waiting.popleft()
                properties.message_id = message.id
                properties.headers = {"table": table} if (table := message.origin.table) else None
                channel.basic_publish(self._route.exchange, self._route.key, message.body, properties, True)

    def _must_go_first(self, message: Message) -> bool:
        """A message that is too large closes the channel, and the confirms of those before it are lost.

        So one that is longer than all before waits for them, and its refusal repeats nothing.
        """
        return self._size_limit is None and len(message.body) > self._longest_sent

    def _wait_for_room(self, link: Link) -> None:
        blocked = None
        while True:
            if link.blocked and not blocked:
                self._context.log(
                    Public(
                        f"{self._name}: the broker blocks publishers ({link.blocked}); "
                        f"waiting for up to {self._context.timeout:g} s"
                    )
                )
            blocked = link.blocked
            if self._returned and not self._sent:
                raise RowmillError.public(
                    f"{self._name}: no queue takes messages with routing key '{self._route.key}'. "
                    "Check the queue and its binding, or add queue-name=NAME"
                )
            if self._not_stored and not self._sent:
                raise Transient("the broker did not store messages (basic.nack): the queue may be full")
            if self._has_room():
                return
            state = (len(self._sent), blocked)
            link.wait(
                lambda state=state: self._has_room() or (len(self._sent), link.blocked) != state,  # type: ignore[misc]
                for_broker=bool(self._sent),
            )

    def _has_room(self) -> bool:
        if not self._waiting or self._stop_at or self._not_stored or self._returned:
            return False
        return len(self._sent) <= (0 if self._must_go_first(self._waiting[0]) else WINDOW // 2)

    def _on_confirm(self, frame: Any) -> None:
        last = frame.method.delivery_tag
        tags = list(takewhile(last.__ge__, self._sent)) if frame.method.multiple else [last]
        settled = [self._sent.pop(tag) for tag in tags if tag in self._sent]
        if isinstance(frame.method, pika.spec.Basic.Nack):
            self._not_stored += settled
            return
        if self._returned:  # RabbitMQ acks unroutable messages too, after returning them.
            settled = [message for message in settled if message.id not in self._returned]
        if settled:
            self._any_confirmed = True
            self._retry_policy.progress()
            self.in_flight.confirm(settled)
