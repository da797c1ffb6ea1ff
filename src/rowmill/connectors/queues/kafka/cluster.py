"""What Kafka's sink and source share: the URL, the login, and what librdkafka says of its connections."""

import logging
import os
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Generic, Literal, TypeVar
from urllib.parse import unquote

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from msgspec import Meta

from rowmill.config.options import Options, parse_options
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.protocols import Context
from rowmill.support.interrupts import interruptible
from rowmill.support.location import Location
from rowmill.support.retry import RetryPolicy, Transient

ID_HEADER = "message-id"

_TOPIC = re.compile(r"[A-Za-z0-9._-]{1,249}")
# A list of what is allowed, as librdkafka has several names for most of what must not change.
_TUNING = re.compile(
    r"(batch|broker\.address|client|compression|connections|fetch|queue\.buffering|queued|reconnect|socket)\..+"
    r"|(heartbeat\.interval|linger|max\.poll\.interval|request\.timeout|session\.timeout|metadata\.max\.age)\.ms"
    r"|(receive\.)?message\.max\.bytes|max\.partition\.fetch\.bytes|sticky\.partitioning\.linger\.ms"
    r"|allow\.auto\.create\.topics|check\.crcs|group\.instance\.id"
    r"|ssl\.(crl\.location|key\.password|keystore\.(location|password))"
)
_NOISE = re.compile(r"^\w+://|/(bootstrap|\d+)(?=:)| \(after \d+ms in state.*")


class KafkaOptions(Options, frozen=True):
    tls: Annotated[bool | None, Meta(description="Default: on if there is a user or a certificate.")] = None
    mechanism: Annotated[
        Literal["plain", "scram-sha-256", "scram-sha-512"], Meta(description="How a user logs in.")
    ] = "plain"
    cacertfile: Annotated[str | None, Meta(description="Authorities to trust; default: the system's.")] = None
    certfile: Annotated[str | None, Meta(description="A client certificate.")] = None
    keyfile: Annotated[str | None, Meta(description="Its key; default: in certfile.")] = None


Chosen = TypeVar("Chosen", bound=KafkaOptions)
Client = TypeVar("Client", Producer, Consumer)


def quiet_seconds(context: Context) -> float:
    """Return how long to wait for an answer before telling the user."""
    return min(3, context.timeout / 4)


class Cluster(Generic[Chosen]):
    """One topic of a Kafka cluster. An option with a dot in its name is a setting of librdkafka's."""

    def __init__(self, location: Location, kind: type[Chosen], options: Mapping[str, Any]) -> None:
        self.name, self.topic = str(location), location.path[1:]
        if not all(location.host.split(",")) or not _TOPIC.fullmatch(self.topic):
            raise UsageError(
                f"{self.name} must be kafka://HOST:PORT/TOPIC, where a topic has letters, digits and . _ -"
            )
        given = location.query | dict(options)
        self.tuning = {name: given.pop(name) for name in list(given) if "." in name}
        if fixed := [name for name in self.tuning if not _TUNING.fullmatch(name)]:
            raise UsageError(
                f"{self.name}: {fixed[0]} cannot be set: only settings that tune the client can, "
                "and none that its guarantees or its login rest on"
            )
        if isinstance(mechanism := given.get("mechanism"), str):
            given["mechanism"] = mechanism.lower()
        self.options = parse_options(kind, given, self.name)
        self._connection = {"bootstrap.servers": location.host} | self._security(location, given)
        self.address: str | None = None
        self.is_down = False
        """No broker could be reached, at some time since the last `silence`."""
        self._trouble: str | None = None
        self._refusal: str | None = None

    def client(self, kind: type[Client], defaults: Mapping[str, Any]) -> Client:
        own = {
            "client.id": "rowmill",
            "allow.auto.create.topics": False,
            "socket.keepalive.enable": True,
            "socket.nagle.disable": True,
            "reconnect.backoff.max.ms": 2000,
            "error_cb": self.hear,
            "log_level": 0,
            "logger": logging.Logger("librdkafka", logging.CRITICAL + 1),
        }
        try:
            return kind(own | dict(defaults) | self.tuning | self._connection)
        except KafkaException as error:
            raise UsageError(f"{self.name}: {self.words(error.args[0])}") from None

    def partitions(
        self, client: Producer | Consumer, context: Context, poll: Callable[[float], object]
    ) -> list[int]:
        """Return the topic's partitions.

        A wrong login or topic fails at once. `poll` lets the client report what has gone wrong.
        """

        def look() -> list[int]:
            # The call sits out its time even after a refusal, so the first ones are short.
            for share in (0.1, 0.3, 1):
                try:
                    with interruptible():
                        found = client.list_topics(self.topic, share * quiet_seconds(context))
                except KafkaException:
                    poll(0)
                    if self._refusal:
                        raise RowmillError.public(f"{self.name}: {self._refusal}") from None
                    if self.is_down:
                        break
                else:
                    brokers = sorted(f"{each.host}:{each.port}" for each in found.brokers.values())
                    self.address = f"kafka {brokers} {self.topic}"
                    return self._numbers(found.topics[self.topic])
            raise self.silence()

        return RetryPolicy(self.name, context).call(look)

    def hear(self, error: KafkaError) -> None:
        """librdkafka reconnects by itself, so these only explain a wait."""
        if error.code() == KafkaError._ALL_BROKERS_DOWN:
            self.is_down = True
            return
        words = self._trouble = self.words(error)
        if error.code() == KafkaError._AUTHENTICATION and not re.search("transport|[Tt]imed out", words):
            self._refusal = f"the login was refused ({words}). Check the user, password and mechanism"
        elif error.code() == KafkaError._SSL and "certificate" in words:
            self._refusal = f"TLS failed ({words}). Check the host's name, cacertfile and certfile"

    def silence(self) -> Transient:
        self.is_down = False
        causes = [self._trouble] if self._trouble else []
        if not (self.address or re.search("Connect to|resolve", self._trouble or "")):
            # A broker that disagrees about TLS just hangs up.
            is_secure = self._connection["security.protocol"].endswith("ssl")
            causes.append("if it has no TLS, add tls=false" if is_secure else "if it has TLS, add tls=true")
        return Transient(f"no answer ({'; '.join(causes)})" if causes else "no answer")

    def recovered(self) -> None:
        self.is_down, self._trouble, self._refusal = False, None, None

    def failure(self, error: KafkaError) -> RowmillError:
        if error.code() in (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC):
            return RowmillError.public(
                f"{self.name}: there is no topic {self.topic}. Create it, or check its name"
            )
        advice = ". Check the user's permissions" if "AUTHORIZATION" in error.name() else ""
        return RowmillError.public(f"{self.name}: {self.words(error)}{advice}")

    def words(self, error: KafkaError) -> str:
        return _NOISE.sub("", error.str()).strip()

    def _numbers(self, topic: Any) -> list[int]:
        if topic.error and topic.error.code() != KafkaError.LEADER_NOT_AVAILABLE:
            raise self.failure(topic.error)
        if not topic.partitions:
            raise Transient("the topic has no leader yet")
        self.recovered()
        return sorted(topic.partitions)

    def _security(self, location: Location, given: Mapping[str, Any]) -> dict[str, Any]:
        chosen, user = self.options, unquote(location.url.username or "")
        files = {
            "ssl.ca.location": chosen.cacertfile,
            "ssl.certificate.location": chosen.certfile,
            "ssl.key.location": chosen.keyfile or chosen.certfile,
        }
        settings: dict[str, Any] = {name: path for name, path in files.items() if path}
        has_certificate = any(name.startswith("ssl.") for name in [*settings, *self.tuning])
        if chosen.tls is False and has_certificate:
            raise UsageError(f"{self.name}: a certificate is of no use with tls=false")
        tls = bool(user or has_certificate) if chosen.tls is None else chosen.tls
        if tls:
            settings["ssl.endpoint.identification.algorithm"] = "https"
            if trusted := os.environ.get("SSL_CERT_FILE"):
                settings.setdefault("ssl.ca.location", trusted)
        if user:
            password = unquote(location.url.password or "") or os.environ.get("ROWMILL_KAFKA_PASSWORD")
            if not password:
                raise UsageError(f"{self.name} has a user and no password: set ROWMILL_KAFKA_PASSWORD")
            mechanism = chosen.mechanism.upper()
            settings |= {"sasl.mechanism": mechanism, "sasl.username": user, "sasl.password": password}
        elif "mechanism" in given or location.url.password:
            raise UsageError(f"{self.name} has no user to log in: write kafka://USER@HOST:PORT/TOPIC")
        return settings | {"security.protocol": "sasl_" * bool(user) + ("ssl" if tls else "plaintext")}
