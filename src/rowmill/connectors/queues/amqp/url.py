"""What an AMQP URL says, for the sink and the source alike: its options, the login and TLS."""

import os
import socket
import ssl
from contextlib import suppress
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import unquote

import pika
from msgspec import Meta

from rowmill.config.options import Options, parse_options
from rowmill.model.errors import UsageError, os_errors
from rowmill.model.protocols import Context
from rowmill.support.location import Location

_Short = Annotated[int, Meta(ge=0, le=65535)]


class AmqpOptions(Options, frozen=True):
    queue_name: Annotated[str, Meta(description="The queue; an output creates it if need be.")] = ""
    exchange: Annotated[str, Meta(description="Default: none, so straight to the queue.")] = ""
    routing_key: Annotated[str | None, Meta(description="Default: the queue's name.")] = None
    durable: Annotated[bool, Meta(description="Whether what is created survives a broker restart.")] = True
    heartbeat: Annotated[_Short, Meta(description="Seconds.")] = 10
    connection_timeout: Annotated[int, Meta(gt=0, description="Milliseconds.")] = 30_000
    channel_max: Annotated[_Short, Meta(description="0 leaves it to the broker.")] = 0
    auth_mechanism: Annotated[
        Literal["plain", "amqplain", "external"], Meta(description="external logs in by certificate.")
    ] = "plain"
    cacertfile: Annotated[str | None, Meta(description="Authorities to trust; default: the system's.")] = None
    certfile: Annotated[str | None, Meta(description="A client certificate.")] = None
    keyfile: Annotated[str | None, Meta(description="Its key.")] = None
    server_name_indication: Annotated[
        str | None, Meta(description="The name on the broker's certificate; default: the host.")
    ] = None


class AmqpSourceOptions(AmqpOptions, frozen=True):
    delivery_limit: Annotated[
        Annotated[int, Meta(ge=-1)] | None,
        Meta(description="The delivery limit that a quorum queue is known to have; -1 for none."),
    ] = None
    auto_delete: Annotated[
        bool,
        Meta(description="Whether to take a classic queue for auto-delete, if the user cannot find out."),
    ] = True
    group: Annotated[str, Meta(description="The name under which a stream's offset is kept.")] = "default"
    skip_deleted: Annotated[
        bool, Meta(description="Go on past messages that a stream deleted before the group read them.")
    ] = False


Chosen = TypeVar("Chosen", bound=AmqpOptions)


def options_of(kind: type[Chosen], location: Location, given: dict[str, Any]) -> Chosen:
    if isinstance(mechanism := given.get("auth_mechanism"), str):
        given = given | {"auth_mechanism": mechanism.lower()}
    chosen = parse_options(kind, given, str(location))
    if (
        max(len(name.encode()) for name in (chosen.exchange, chosen.queue_name, chosen.routing_key or ""))
        > 255
    ):
        raise UsageError(f"{location}: a queue, exchange or routing key has at most 255 bytes")
    return chosen


def name_of(location: Location, chosen: AmqpOptions) -> str:
    target = f"queue {chosen.queue_name}" if chosen.queue_name else f"exchange {chosen.exchange}"
    return f"{str(location).removesuffix('/')} ({target})"


def address_of(parameters: pika.ConnectionParameters, queue: str) -> str:
    host = parameters.host
    with suppress(OSError):
        host = socket.gethostbyname(host)
    return f"amqp://{host}:{parameters.port}/{parameters.virtual_host!r}/{queue}"


def parameters_of(location: Location, chosen: AmqpOptions, context: Context) -> pika.ConnectionParameters:
    url = location.url
    host = url.hostname or "localhost"
    password = unquote(url.password) if url.password else os.environ.get("ROWMILL_AMQP_PASSWORD", "guest")
    login = pika.PlainCredentials(unquote(url.username or "guest"), password)
    secure = location.scheme == "amqps"
    seconds = min(chosen.connection_timeout / 1000, context.timeout)
    return pika.ConnectionParameters(
        host=host,
        port=url.port or (5671 if secure else 5672),
        virtual_host=unquote(url.path[1:]) or "/",
        credentials=pika.credentials.ExternalCredentials() if chosen.auth_mechanism == "external" else login,
        heartbeat=chosen.heartbeat,
        channel_max=chosen.channel_max or pika.ConnectionParameters.DEFAULT_CHANNEL_MAX,
        socket_timeout=seconds,
        stack_timeout=seconds,
        blocked_connection_timeout=context.timeout,
        ssl_options=pika.SSLOptions(_tls(chosen), chosen.server_name_indication or host) if secure else None,
        client_properties={"connection_name": "rowmill"},
    )


def _tls(chosen: AmqpOptions) -> ssl.SSLContext:
    with os_errors(f"load cacertfile {chosen.cacertfile}"):
        tls = ssl.create_default_context(cafile=chosen.cacertfile)
    if chosen.certfile:
        with os_errors(f"load certfile {chosen.certfile} and its key"):
            tls.load_cert_chain(chosen.certfile, chosen.keyfile)
    return tls
