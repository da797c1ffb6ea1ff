"""What an AMQP client can learn of an existing queue, without taking a message from it.

AMQP has no request for a queue's type or arguments. RabbitMQ names them only when it refuses a request
that does not fit the queue, so these functions make such requests. None of them changes the queue.
"""

import re
from contextlib import closing
from typing import Any

import pika
from msgspec import Struct
from pika.adapters.select_connection import IOLoop

from rowmill.connectors.queues.amqp.link import ACCESS_REFUSED, NOT_FOUND, Link, Refused
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context
from rowmill.support.interrupts import interruptible
from rowmill.support.retry import RetryPolicy, Transient

_DIFFERENCE = re.compile(
    r"inequivalent arg '([\w-]+)'.* current is (?:the value )?'(.*?)'(?: of type '(\w+)')?$"
)
_NAMED_TYPE = re.compile(r"of queue type rabbit_(\w+)_queue")


class Declaration(Struct, frozen=True):
    """How a queue was declared. What a policy adds to that is hidden from AMQP clients."""

    type: str
    """`classic`, `quorum` or `stream`."""
    auto_delete: bool | None
    """None if the user may not find out."""
    delivery_limit: int | None


class NoSuchQueue(RowmillError):
    pass


def depth_of(link: Link, name: str, queue: str) -> int:
    """Return the number of messages that wait in `queue`. `name` is for errors."""
    try:
        return int(link.call("queue_declare", queue, passive=True).method.message_count)
    except Refused as refusal:
        if refusal.code != NOT_FOUND:
            raise
        if "no queue" not in str(refusal):  # it exists, but its node has not come up yet
            raise Transient(f"the broker said {refusal}") from None
        raise NoSuchQueue.public(
            f"{name}: there is no such queue. Create it, or check its name and the vhost"
        ) from None


def declaration_of(
    name: str, parameters: pika.ConnectionParameters, queue: str, context: Context
) -> Declaration:
    """Asks the broker on a connection of its own. Fails if there is no such queue."""

    def check_for_signals() -> bool:
        with interruptible():
            return False

    def attempt() -> Declaration:
        with closing(Link(name, loop, context.timeout, check_for_signals)) as link:
            link.connect(parameters)
            depth_of(link, name, queue)
            found = _declared_values(link, queue)
            kind = found.get("x-queue-type") or _consumed_type(link, queue)
            return Declaration(kind, found.get("auto_delete"), found.get("x-delivery-limit"))

    with closing(IOLoop()) as loop:
        loop.activate_poller()
        try:
            return RetryPolicy(name, context).call(attempt)
        except Refused as refusal:
            raise refusal.as_error(name) from None
        finally:
            loop.deactivate_poller()


def _declared_values(link: Link, queue: str) -> dict[str, Any]:
    """Learn a queue's settings by declaring it: each refusal names one difference.

    A user who may not declare the queue learns none.
    """
    flags = {"durable": True, "auto_delete": False}
    arguments: dict[str, Any] = {}
    while True:
        try:
            link.call("queue_declare", queue, arguments=arguments, **flags)
            break
        except Refused as refusal:
            if not (difference := _DIFFERENCE.search(str(refusal))):
                return {} if refusal.code == ACCESS_REFUSED else flags | arguments
        key, text, kind = difference.groups()
        known = flags if key in flags else arguments
        value = _typed(text, "bool" if key in flags else kind)
        if known.get(key) == value:
            break
        known[key] = value
    return flags | arguments


def _typed(text: str, kind: str | None) -> Any:
    if kind == "bool":
        return text == "true"
    return int(text) if kind != "longstr" and re.fullmatch(r"-?[0-9]+", text) else text


def _consumed_type(link: Link, queue: str) -> str:
    """A stream refuses a consumer with no prefetch limit, and other queues refuse one with an offset."""
    if link.rabbitmq_version() < (3, 10):  # it might accept this consumer, and send it messages
        return "classic"
    link.call("basic_qos", prefetch_count=0)
    try:
        link.call("basic_consume", queue, lambda *_: None, arguments={"x-stream-offset": "next"})
    except Refused as refusal:
        if named := _NAMED_TYPE.search(str(refusal)):
            return named[1]
        if "prefetch count is not set" in str(refusal):
            return "stream"
        raise
    return "classic"
