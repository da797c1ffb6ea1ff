"""The thread that takes messages from RabbitMQ, and keeps the connection alive while the run is busy."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing

import pika
from pika.adapters.select_connection import IOLoop
from pika.channel import Channel

from rowmill.connectors.queues.amqp.declaration import NoSuchQueue, depth_of
from rowmill.connectors.queues.amqp.link import Link, Refused, Stopped
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context
from rowmill.support.retry import RetryPolicy, Transient

MAX_MESSAGES = 2000
"""Messages that wait for the run, and that the broker may send at once. A quorum queue allows no more."""
MAX_BYTES = 4 << 20
"""Bytes of the bodies that wait for the run, and of those that the broker may send at once."""
QUIET = 0.1
"""Seconds without a message after which the broker is asked whether it has more."""


class Vanished(RowmillError):
    """Messages are gone from the broker.

    The run may have the only copy of what it took, so it is told only once that is durable.
    """


class Receiver(ABC):
    """Hands messages from its own thread to the run's, and reconnects. A subclass asks for the messages."""

    def __init__(
        self, name: str, parameters: pika.ConnectionParameters, queue: str, context: Context
    ) -> None:
        self.left = 0
        """Messages that the broker had, and would not give, when `take` ended."""
        self._name, self._parameters, self._queue, self._context = name, parameters, queue, context
        self._retry_policy = RetryPolicy(name, context, self._pause)
        self._loop = IOLoop()
        self._thread = threading.Thread(target=self._serve, name="rowmill-amqp", daemon=True)
        self._changed = threading.Condition()
        self._error: Exception | None = None
        self._drained = self._stopping = self._is_cancelled = False
        self._bodies: list[bytes] = []
        self._ids: list[str] = []
        self._bytes = 0
        self._kept = self._durable = 0
        """How many messages are taken, and how many of them the run has made durable."""

    def start(self) -> None:
        self._thread.start()

    def take(self, seconds: float) -> tuple[list[bytes], list[str]] | None:
        """Return the bodies and ids that have come, which may be none. None once the queue is drained."""
        # A moment's wait makes one batch of a burst.
        self._wait_for(lambda: self._drained, 0.02)
        self._wait_for(lambda: bool(self._bodies) or self._drained, seconds)
        with self._changed:
            taken, self._bodies, self._ids, self._bytes = (self._bodies, self._ids), [], [], 0
            if not taken[0] and (self._drained or self._has_last_copy()):
                return None
        self._wake()
        return taken

    @abstractmethod
    def ack(self, durable: int) -> None:
        """Returns once no later run will get the first `durable` messages."""

    def stop(self) -> None:
        """Closes the connection, and so the broker takes back what it held."""
        self._stop_thread(3)

    @abstractmethod
    def _consume(self, link: Link) -> None:
        """Receives on one connection, until that fails or the run stops."""

    def _stop_thread(self, seconds: float | None) -> None:
        self._stopping = True
        if self._thread.is_alive():
            self._wake()
            self._thread.join(seconds)
        if not self._thread.is_alive():
            self._loop.close()

    def _keep(self, body: bytes, name: str | bytes) -> None:
        """Passes a message on to the run. For a run that has reached its limit, the queue is drained."""
        with self._changed:
            self._bodies.append(body)
            self._ids.append(name if isinstance(name, str) else name.decode(errors="backslashreplace"))
            self._bytes += len(body)
            self._kept += 1
            self._drained |= self._is_at_limit
            if len(self._bodies) == 1 or self._drained:
                self._changed.notify_all()

    @property
    def _is_at_limit(self) -> bool:
        return self._kept == self._context.limit

    def _has_room(self) -> bool:
        return len(self._bodies) <= MAX_MESSAGES and self._bytes < MAX_BYTES and not self._is_at_limit

    def _watched_channel(self, link: Link) -> Channel:
        """The link's channel. `_is_cancelled` is set when the broker ends a consumer on it."""
        self._is_cancelled = False
        channel = link.channel()
        channel.add_on_cancel_callback(lambda _: setattr(self, "_is_cancelled", True))
        return channel

    def _depth(self, link: Link) -> int:
        try:
            return depth_of(link, self._name, self._queue)
        except NoSuchQueue:
            raise Vanished.public(f"{self._name}: the queue has vanished, with any unread messages") from None

    def _wait_for(self, condition: Callable[[], bool], seconds: float | None) -> None:
        with self._changed:
            self._changed.wait_for(lambda: bool(self._error) or condition(), seconds)
        if self._error and not self._has_last_copy():
            raise self._error

    def _has_last_copy(self) -> bool:
        return isinstance(self._error, Vanished) and self._durable < self._kept and not self._context.dry_run

    def _wake(self) -> None:
        self._loop.add_callback_threadsafe(lambda: None)

    def _notify(self) -> None:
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
            self._retry_policy.call(self._use_one_connection)
        except Stopped:
            pass
        except Refused as refusal:
            self._error = refusal.as_error(self._name)
        except Exception as error:
            self._error = error
        finally:
            self._loop.deactivate_poller()
            self._notify()

    def _use_one_connection(self) -> None:
        with closing(Link(self._name, self._loop, self._context.timeout, lambda: self._stopping)) as link:
            try:
                link.connect(self._parameters)
                self._depth(link)
                self._consume(link)
            except Refused as refusal:
                if "acknowledgement" in str(refusal) and "timed out" in str(refusal):
                    raise Transient("messages were held past the broker's consumer_timeout") from None
                raise
