"""Amazon SQS as a sink: one message for each record, delivered once SQS lists it as successful."""

import hashlib
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from queue import SimpleQueue
from typing import Annotated, Any

import boto3
from botocore import exceptions
from botocore.config import Config
from msgspec import Meta

from rowmill.connectors.messages import LAST_CONFIRMS, InFlight, Message, Messages
from rowmill.core.batch import Batch
from rowmill.core.errors import RowmillError, UsageError
from rowmill.core.interrupts import interruptible
from rowmill.core.location import Location, scrub
from rowmill.core.options import Options, parse_options
from rowmill.core.protocols import Context, Parcel, Receipt, Sink
from rowmill.core.reject import Fault
from rowmill.core.retry import Patience, Transient

MOST_ENTRIES = 10
MOST_BYTES = 1 << 20
"""For one message, and for a batch in all."""
SENDERS = 8

_AWS_HOST = re.compile(
    r"(?:.*\.)?sqs(?:-fips)?\.([a-z0-9-]+)\.(?:vpce\.)?(?:amazonaws\.com(?:\.cn)?|api\.aws)"
)
_QUEUE_PATH = re.compile(r"(/[\w-]+)*/([0-9]+|queue)/[\w-]{1,80}(\.fifo)?/?")
# In UTF-8: control characters, U+FFFE and U+FFFF. Surrogates cannot occur in valid UTF-8.
_FORBIDDEN = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|\xef\xbf[\xbe\xbf]")
_ABOUT_THE_QUEUE = ("Kms", "KMS", "AccessDenied")
_NO_QUEUE = ("NonExistentQueue", "QueueDoesNotExist")


class SqsOptions(Options, frozen=True):
    queue_name: Annotated[str, Meta(description="Looks the queue up by name.")] = ""
    message_group_id: Annotated[str, Meta(pattern=r"^[!-~]{1,128}$", description="For a FIFO queue.")] = (
        "rowmill"
    )


class _Unfit(Exception):
    """SQS refused a whole call because of a message in it."""


class SqsSink(Sink[list[bytes]]):
    Options = SqsOptions
    refuses = many_tables = True
    gains_from_workers = False
    window = 5_000

    def __init__(self, location: Location, **options: Any) -> None:
        self._options = parse_options(SqsOptions, location.query | options, str(location))
        self._location = location
        if not self._options.queue_name:
            if location.scheme == "sqs":
                raise UsageError(f"{location} names no queue: add ?queue-name=NAME")
            if not _QUEUE_PATH.fullmatch(location.url.path):
                raise UsageError(
                    f"an HTTP output must be an SQS queue's URL, ending /ACCOUNT/NAME; {location} is not"
                )
        self._queue = self._options.queue_name or location.url.path.rstrip("/").rpartition("/")[2]
        self.name = f"{location} (queue {self._queue})" if self._options.queue_name else str(location)
        self._fifo = self._queue.endswith(".fifo")
        self._in_flight = InFlight()
        self._messages = Messages()
        self._stopping = threading.Event()
        self._calls: SimpleQueue[dict[int, Message] | None] = SimpleQueue()
        self._senders: list[threading.Thread] = []
        self._run_id = os.urandom(16).hex()
        self._sent = 0

    def open(self, context: Context) -> None:
        self._context = context
        with interruptible():
            self._client = self._connect()
            self._url = str(self._location)
            patience = Patience(self.name, context)
            if self._options.queue_name:
                self._url = patience.call(partial(self._call, "get_queue_url", QueueName=self._queue))[
                    "QueueUrl"
                ]
            self._size_limit = patience.call(self._ask_size_limit)
        # One sender keeps a FIFO queue in order. Daemons, so that a stalled call cannot hold up an exit.
        for _ in range(1 if self._fifo else SENDERS):
            self._senders.append(threading.Thread(target=self._serve, name="rowmill-sqs", daemon=True))
            self._senders[-1].start()

    def encoder(self) -> Callable[[Batch], list[bytes]]:
        return _allowed_bodies

    def write(self, parcel: Parcel[list[bytes]]) -> Receipt:
        made = self._messages(parcel)
        self._in_flight.add(made)
        for group in self._groups(made):
            self._calls.put(dict(enumerate(group, self._sent)))
            self._sent += len(group)
        return self._in_flight.wait_until_at_most(2 * SENDERS * MOST_ENTRIES)

    def flush(self) -> Receipt:
        return self._in_flight.wait_until_at_most(0)

    def checkpoint(self) -> Any:
        return [self._messages.state(), self._run_id, self._sent]

    def resume(self, context: Context, state: Any) -> bool:
        """With the same deduplication ids, so that a FIFO queue drops the repeats."""
        messages, self._run_id, self._sent = state
        self._messages.carry_on(messages)
        return super().resume(context, state)

    def commit(self) -> None:
        self._stop()
        self._client.close()

    def abort(self) -> Receipt:
        self._stop()
        return self._in_flight.receipt()

    def _stop(self) -> None:
        self._stopping.set()
        for _ in self._senders:
            self._calls.put(None)
        deadline = time.monotonic() + LAST_CONFIRMS
        for sender in self._senders:
            sender.join(max(deadline - time.monotonic(), 0))

    def _serve(self) -> None:
        while (pending := self._calls.get()) and not self._stopping.is_set():
            self._deliver(pending)

    def _connect(self) -> Any:
        host = self._location.url.hostname or ""
        region = aws[1] if (aws := _AWS_HOST.fullmatch(host)) else None
        # A queue URL of an emulator or another vendor must not send records to Amazon.
        foreign = self._location.scheme != "sqs" and not aws and not host.endswith(".amazonaws.com")
        own_endpoint = foreign and host != "lookup"
        timeout = self._context.timeout
        config = Config(connect_timeout=timeout, read_timeout=timeout, retries={"total_max_attempts": 1})
        endpoint = f"{self._location.scheme}://{self._location.host}" if own_endpoint else None
        try:
            return boto3.Session().client("sqs", region_name=region, endpoint_url=endpoint, config=config)
        except exceptions.NoRegionError:
            raise RowmillError(f"{self.name}: no AWS region is set. Set AWS_DEFAULT_REGION") from None
        except (exceptions.BotoCoreError, ValueError) as error:
            raise RowmillError(f"{self.name}: {scrub(str(error))}") from error

    def _ask_size_limit(self) -> int:
        try:
            reply = self._call(
                "get_queue_attributes", QueueUrl=self._url, AttributeNames=["MaximumMessageSize"]
            )
        except RowmillError as error:
            if "AccessDenied" not in str(error):  # permission to send is all that a sender needs
                raise
            return MOST_BYTES
        return int(reply.get("Attributes", {}).get("MaximumMessageSize", MOST_BYTES))

    def _groups(self, made: list[Message]) -> Iterator[list[Message]]:
        group: list[Message] = []
        total = 0
        for message in made:
            size = len(message.body) + len("MessageID" + "String") + len(message.id.encode())
            if message.origin.table:
                size += len("table" + "String") + len(message.origin.table.encode())
            if size > self._size_limit:
                limit = f"larger than the queue's limit of {self._size_limit:,} bytes"
                self._in_flight.refuse(message, Fault(limit, detail=f"{size:,} with its message id"))
                continue
            if len(group) == MOST_ENTRIES or (group and total + size > MOST_BYTES):
                yield group
                group, total = [], 0
            group.append(message)
            total += size
        if group:
            yield group

    def _deliver(self, pending: dict[int, Message]) -> None:
        """Runs on a sender's thread. `pending` is keyed by each message's number in the run."""
        try:
            patience = Patience(self.name, self._context, self._pause)
            patience.call(partial(self._send, pending, patience))
        except _Unfit as refusal:
            if len(pending) == 1:
                self._in_flight.refuse(pending.popitem()[1], refusal.args[0])
            for number, message in pending.items():
                self._deliver({number: message})
        except Exception as error:
            self._in_flight.fail(error)
            self._stopping.set()

    def _send(self, pending: dict[int, Message], patience: Patience) -> None:
        """One call. What is settled leaves `pending`, so that a retry sends only the rest."""
        if self._stopping.is_set():
            raise RowmillError(f"{self.name}: stopped")
        entries = [self._entry(number, message) for number, message in pending.items()]
        reply = self._call("send_message_batch", QueueUrl=self._url, Entries=entries)
        self._in_flight.confirm([pending.pop(int(entry["Id"])) for entry in reply.get("Successful", ())])
        if reply.get("Successful"):
            patience.progress()
        problem = "no result"
        for entry in reply.get("Failed", ()):
            code, text = entry.get("Code", ""), entry.get("Message")
            if not entry.get("SenderFault") or "Throttl" in code:
                problem = code
            elif code.startswith(_ABOUT_THE_QUEUE):
                raise RowmillError(f"{self.name} refused: {code}: {text}")
            else:
                self._in_flight.refuse(
                    pending.pop(int(entry["Id"])), Fault(f"SQS refused it: {code}", detail=text)
                )
        if pending:
            raise Transient(f"SQS did not take some messages ({problem})")

    def _entry(self, number: int, message: Message) -> dict[str, Any]:
        attributes = {"MessageID": {"DataType": "String", "StringValue": message.id}}
        if message.origin.table:
            attributes["table"] = {"DataType": "String", "StringValue": message.origin.table}
        entry = {"Id": str(number), "MessageBody": message.body.decode(), "MessageAttributes": attributes}
        if self._fifo:
            # SQS accepts and drops an id that it saw in the last five minutes, so no two runs may share one.
            once = hashlib.sha256(f"{self._run_id}-{number}".encode()).hexdigest()
            entry |= {"MessageGroupId": self._options.message_group_id, "MessageDeduplicationId": once}
        return entry

    def _call(self, method: str, **arguments: Any) -> Any:
        try:
            return getattr(self._client, method)(**arguments)
        except exceptions.ClientError as error:
            code, text = error.response["Error"].get("Code", ""), error.response["Error"].get("Message", "")
            status = error.response["ResponseMetadata"].get("HTTPStatusCode", 0)
            if status >= 500 or status == 429 or "Throttl" in code:
                raise Transient(f"SQS answered {code}") from error
            if code.endswith(_NO_QUEUE):
                raise RowmillError(
                    f"{self.name}: there is no such queue in region {self._client.meta.region_name}. "
                    "Create it, or check its name and the AWS account"
                ) from error
            if method == "send_message_batch" and _about_the_message(code, text):
                raise _Unfit(Fault(f"SQS refused it: {code.rpartition('.')[2]}", detail=text)) from error
            raise RowmillError(f"{self.name} refused: {code}: {text}") from error
        except exceptions.NoCredentialsError:
            raise RowmillError(
                f"{self.name}: no AWS credentials. "
                "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            ) from None
        except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
            raise Transient(scrub(str(error)).replace('"', "")) from error
        except exceptions.BotoCoreError as error:
            raise RowmillError(f"{self.name}: {scrub(str(error))}") from error

    def _pause(self, seconds: float) -> None:
        self._stopping.wait(seconds)


def _about_the_message(code: str, text: str) -> bool:
    """InvalidParameterValue stands both for a message that is too long and for a fault of every call."""
    if code.endswith("InvalidParameterValue"):
        return re.search("shorter than|bytes|character", text) is not None
    return code.endswith(("InvalidMessageContents", "BatchRequestTooLong"))


def _allowed_bodies(batch: Batch) -> list[bytes]:
    bodies = batch.messages()
    faults = {
        index: Fault("holds a character that SQS forbids", detail=f"U+{ord(found[0].decode()):04X}")
        for index, body in enumerate(bodies)
        if (found := _FORBIDDEN.search(body))
    }
    batch.reject(faults)
    return [body for index, body in enumerate(bodies) if index not in faults] if faults else bodies
