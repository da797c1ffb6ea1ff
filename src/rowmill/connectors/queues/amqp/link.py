"""One AMQP connection, with pika's callbacks turned into calls that wait."""

import re
import ssl
import time
from collections.abc import Callable
from typing import Any

import pika
from pika import exceptions
from pika.adapters.select_connection import IOLoop
from pika.channel import Channel

from rowmill.model.errors import RowmillError
from rowmill.support.retry import Transient

ACCESS_REFUSED, NOT_FOUND = 403, 404


class Refused(Exception):
    """The broker closed the channel or the connection, and said why."""

    def __init__(self, code: int, text: str) -> None:
        super().__init__(text)
        self.code = code

    def as_error(self, name: str) -> RowmillError:
        advice = ". Check the user, password and permissions" if self.code == ACCESS_REFUSED else ""
        return RowmillError.public(f"{name} refused: {str(self).rstrip('.')}{advice}")


class BrokerDown(Transient):
    """The broker is shutting down, or nothing listens at its address."""


class Stopped(Exception):
    """The link's owner no longer wants it."""


class Link:
    """Serves the socket, and so the heartbeats, only while one of its methods waits."""

    def __init__(self, name: str, loop: IOLoop, timeout: float, stopped: Callable[[], bool]) -> None:
        self.blocked: str | None = None
        """The broker's reason, while it reads nothing from publishers."""
        self._name = name
        self._loop = loop
        self._timeout = timeout
        self._stopped = stopped
        self._connection: pika.SelectConnection | None = None
        self._channel: Channel | None = None
        self._ended: BaseException | None = None

    def connect(self, parameters: pika.ConnectionParameters) -> None:
        def ended(_connection: object, error: BaseException) -> None:
            self._ended = error

        connection = self._connection = pika.SelectConnection(
            parameters, on_open_error_callback=ended, on_close_callback=ended, custom_ioloop=self._loop
        )
        self.wait(lambda: connection.is_open)
        connection.add_on_connection_blocked_callback(lambda _, frame: self._block(str(frame.method.reason)))
        connection.add_on_connection_unblocked_callback(lambda _, frame: self._block(None))

    def rabbitmq_version(self) -> tuple[int, ...]:
        """Return the broker's major and minor version. Empty if it is not RabbitMQ."""
        assert self._connection is not None
        about = self._connection.server_properties or {}
        if "RabbitMQ" not in str(about.get("product")):
            return ()
        return tuple(map(int, re.findall("[0-9]+", str(about.get("version")))[:2]))

    def outlast_stop(self) -> None:
        """Lets the link's methods wait again after `Stopped`, for work that must precede the close."""
        self._stopped = lambda: False

    def channel(self) -> Channel:
        """Return the open channel; a new one after the broker has closed the last."""
        if self._channel is None or not self._channel.is_open:
            self._channel = self.new_channel()
        return self._channel

    def new_channel(self) -> Channel:
        """Return a further channel, which `call` does not use."""

        def closed(_channel: Channel, error: BaseException) -> None:
            if isinstance(error, exceptions.ChannelClosedByBroker):
                self._ended = error

        assert self._connection is not None
        channel: Channel = self._connection.channel()
        channel.add_on_close_callback(closed)
        self.wait(lambda: channel.is_open)
        return channel

    def call(self, method: str, *arguments: Any, **named: Any) -> Any:
        """Call a channel's method, and wait for the broker's reply."""
        replies: list[object] = []
        getattr(self.channel(), method)(*arguments, callback=replies.append, **named)
        self.wait(lambda: bool(replies))
        return replies[0]

    def wait(self, done: Callable[[], bool], *, for_broker: bool = True) -> None:
        """Wait until `done`. Raises if the channel or connection ends or, with `for_broker`, if the broker
        stays silent.
        """
        deadline = time.monotonic() + self._timeout
        while True:
            if self._ended:
                error, self._ended = self._ended, None
                raise self._explain(error) from error
            if done():
                return
            if self._stopped():
                raise Stopped
            if self.blocked or not for_broker:  # pika bounds the time spent blocked
                deadline = time.monotonic() + self._timeout
            elif time.monotonic() > deadline + 0.5:
                raise Transient(f"the broker did not answer for {self._timeout:g} s")
            self._turn()

    def pause(self, seconds: float, unless: Callable[[], bool] = lambda: False) -> None:
        """Serves the socket for so long, or until `unless` holds."""
        until = time.monotonic() + seconds
        self.wait(lambda: unless() or time.monotonic() > until, for_broker=False)

    def close(self) -> None:
        if (connection := self._connection) is None:
            return
        if not (connection.is_closed or connection.is_closing):
            connection.close()
        for retry_policy in (0 if self.blocked else 1.0, 0.5):
            deadline = time.monotonic() + retry_policy
            while not connection.is_closed and time.monotonic() < deadline:
                self._turn()
            if not connection.is_closed and connection._transport is not None:
                # pika has no public way to drop a connection whose peer does not answer.
                connection._terminate_stream(exceptions.ConnectionClosedByClient(200, "dropped"))

    def _turn(self) -> None:
        tick = self._loop.call_later(0.1, lambda: None)
        self._loop.poll()
        self._loop.process_timeouts()
        self._loop.remove_timeout(tick)

    def _block(self, reason: str | None) -> None:
        self.blocked = reason

    def _explain(self, error: BaseException) -> Exception:
        if isinstance(error, exceptions.ConnectionBlockedTimeout):
            return RowmillError.public(
                f"{self._name}: the broker has blocked publishers for {self._timeout:g} s ({self.blocked}). "
                "Free its memory or disk, or wait longer with --timeout"
            )
        cause = _root(error)
        if isinstance(cause, ssl.SSLCertVerificationError):
            return RowmillError.public(
                f"cannot trust {self._name}: {cause.verify_message}. "
                "For a private authority, add cacertfile=FILE"
            )
        if isinstance(cause, ssl.SSLError) and not isinstance(cause, ssl.SSLEOFError):
            return RowmillError.public(
                f"{self._name}: TLS failed ({cause.reason}). Check the port and certfile"
            )
        if isinstance(cause, exceptions.ChannelClosedByBroker | exceptions.ConnectionClosedByBroker):
            # 320: the broker is shutting down, or an operator closed the connection.
            if cause.reply_code == 320 or "is down" in cause.reply_text:
                kind = BrokerDown if "shutdown" in cause.reply_text else Transient
                return kind(f"the broker said {cause.reply_text}")
            return Refused(cause.reply_code, cause.reply_text)
        if isinstance(cause, exceptions.AuthenticationError):
            return Refused(ACCESS_REFUSED, "it does not offer this auth_mechanism")
        if isinstance(cause, exceptions.AMQPHeartbeatTimeout):
            return Transient("the broker's heartbeats stopped")
        reason = getattr(cause, "strerror", None) or ("timed out" if "imeout" in repr(cause) else "closed")
        if isinstance(cause, ConnectionRefusedError):
            return BrokerDown(f"cannot connect ({reason})")
        was_open = isinstance(error, exceptions.StreamLostError)
        return Transient(f"{'the connection was lost' if was_open else 'cannot connect'} ({reason})")


def _root(error: BaseException) -> BaseException:
    """pika wraps the real cause in several ways."""
    inner = [
        *getattr(error, "exceptions", ())[-1:],
        getattr(error, "exception", None),
        *error.args[:1],
        error.__cause__,
    ]
    return next((_root(cause) for cause in inner if isinstance(cause, BaseException)), error)
