"""One SQS queue: where it is, and calls to it whose failures are put into words."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any
from urllib.parse import urlsplit

import msgspec
from botocore import exceptions
from msgspec import Meta, Struct

from rowmill.config.options import Options
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.message import Message, Public
from rowmill.model.protocols import Context
from rowmill.storage.aws import make_client, sdk_errors
from rowmill.support.location import Location
from rowmill.support.retry import RetryPolicy, Transient
from rowmill.support.sqs_url import endpoint_of, is_on_aws, region_of

MAX_ENTRIES = 10
CALLS = 8
"""How many calls are made at one time."""

_QUEUE_PATH = re.compile(r"(/[\w-]+)*/([0-9]+|queue)/[\w-]{1,80}(\.fifo)?/?")
_NO_QUEUE = ("NonExistentQueue", "QueueDoesNotExist")


class SqsOptions(Options, frozen=True):
    queue_name: Annotated[str, Meta(description="Looks the queue up by name.")] = ""
    message_group_id: Annotated[str, Meta(pattern=r"^[!-~]{1,128}$", description="For a FIFO queue.")] = (
        "rowmill"
    )


class RedrivePolicy(Struct, frozen=True, rename="camel"):
    """SQS moves a message to the dead-letter queue once it has been received too often."""

    dead_letter_target_arn: str = ""
    """Empty if the queue has no such policy."""
    max_receive_count: int = 10


class Refused(RowmillError):
    """SQS's own answer to a call."""

    code = text = ""


class SqsQueue:
    def __init__(self, location: Location, queue_name: str) -> None:
        if location.scheme.startswith("sqs+"):
            location = Location(location.text[len("sqs+") :])
        self._location, self._queue_name = location, queue_name
        if not queue_name:
            if location.scheme == "sqs":
                raise UsageError(f"{location} names no queue: add ?queue-name=NAME")
            if not _QUEUE_PATH.fullmatch(location.url.path):
                raise UsageError(
                    f"an HTTP output must be an SQS queue's URL, ending /ACCOUNT/NAME; {location} is not"
                )
        self.name = f"{location} (queue {queue_name})" if queue_name else str(location)
        self.is_fifo = (queue_name or location.url.path.rstrip("/")).endswith(".fifo")

    def open(self, context: Context, longest_poll: float = 0) -> None:
        self._context = context
        self._client = self._connect(longest_poll)
        self.url = str(self._location)
        if self._queue_name:
            look_up = partial(self.call, "get_queue_url", QueueName=self._queue_name)
            self.url = RetryPolicy(self.name, context).call(look_up)["QueueUrl"]

    @property
    def address(self) -> str:
        """The queue's identity. On AWS, a queue is the same through each endpoint of its region."""
        meta = self._client.meta
        site = meta.region_name if is_on_aws(meta.endpoint_url) else meta.endpoint_url.rstrip("/")
        return f"{site}{urlsplit(self.url).path.rstrip('/')}"

    def close(self) -> None:
        self._client.close()

    def attributes(self, *names: str) -> dict[str, int]:
        """Empty without permission to ask, which neither sending nor receiving needs."""
        return {name: int(value) for name, value in (self._ask(names) or {}).items() if name in names}

    def redrive_policy(self) -> RedrivePolicy | None:
        """Return the queue's redrive policy, or None without permission to ask."""
        if (found := self._ask(["RedrivePolicy"])) is None:
            return None
        return msgspec.json.decode(found.get("RedrivePolicy") or "{}", type=RedrivePolicy, strict=False)

    def call(self, method: str, **arguments: Any) -> Any:
        try:
            with sdk_errors(self.name):
                return getattr(self._client, method)(**arguments)
        except exceptions.ClientError as error:
            code, text = error.response["Error"].get("Code", ""), error.response["Error"].get("Message", "")
            status = error.response["ResponseMetadata"].get("HTTPStatusCode", 0)
            if status >= 500 or status == 429 or "Throttl" in code:
                raise Transient(f"SQS answered {code}") from error
            if code.endswith(_NO_QUEUE):
                raise RowmillError.public(
                    f"{self.name}: there is no such queue in region {self._client.meta.region_name}. "
                    "Create it, or check its name and the AWS account"
                ) from error
            refusal = Refused(Message("{} refused: {}: {}", Public(self.name), Public(code), text))
            refusal.code, refusal.text = code, text
            raise refusal from error

    def _ask(self, names: Sequence[str]) -> dict[str, str] | None:
        try:
            reply = self.call("get_queue_attributes", QueueUrl=self.url, AttributeNames=names)
        except Refused as refusal:
            if "AccessDenied" not in refusal.code:
                raise
            return None
        return dict(reply.get("Attributes", {}))

    def _connect(self, longest_poll: float) -> Any:
        config: dict[str, Any] = {"region_name": region_of(self._location), "max_pool_connections": 2 * CALLS}
        config["read_timeout"] = self._context.timeout + longest_poll
        return make_client("sqs", self.name, self._context.timeout, endpoint_of(self._location), **config)
