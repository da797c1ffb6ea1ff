"""Amazon SQS as a source. A message stays hidden in its queue until `ack` deletes it."""

import time
from collections.abc import Generator, Iterator
from concurrent.futures import Future, wait
from functools import partial
from typing import Annotated, Any

from msgspec import Meta

from rowmill.config.options import parse_options
from rowmill.connectors.queues.source import PAUSE, QueueSource, split_options
from rowmill.connectors.queues.sqs.held import Held
from rowmill.connectors.queues.sqs.queue import (
    CALLS,
    MAX_ENTRIES,
    RedrivePolicy,
    Refused,
    SqsOptions,
    SqsQueue,
)
from rowmill.connectors.read_options import refuse_unused_options
from rowmill.model.errors import RowmillError
from rowmill.model.message import Public
from rowmill.model.protocols import Context, Split
from rowmill.support.interrupts import interruptible
from rowmill.support.location import Location
from rowmill.support.retry import RetryPolicy
from rowmill.support.threads import ThreadPool

POLL = 1
"""Seconds. A longer poll that outlived the run would take messages, and hide them."""
EMPTY_POLLS = 2
"""How many polls in a row must be empty before SQS's counts are believed.

It takes twice as many if the counts may not be asked for.
"""
MAX_HELD = 100_000
"""SQS allows about 120,000 in flight, and past that a long poll is empty and says nothing."""
COUNT_TIMEOUTS = 4
"""How many times `--timeout` a count may take to settle. AWS says that it takes at least a minute."""

_WAITING, _IN_FLIGHT, _DELAYED = _COUNTS = [
    f"ApproximateNumberOfMessages{kind}" for kind in ("", "NotVisible", "Delayed")
]


class SqsSourceOptions(SqsOptions, frozen=True):
    visibility_timeout: Annotated[
        int, Meta(ge=1, le=43_200, description="Seconds for which a message is hidden at a time.")
    ] = 30
    allow_redrive: Annotated[
        bool, Meta(description="Let a run that only looks count towards the queue's maxReceiveCount.")
    ] = False


class SqsSource(QueueSource):
    Options = SqsSourceOptions

    def __init__(self, location: Location, **options: Any) -> None:
        refuse_unused_options([location.text], location.query)
        reading, own = split_options(location.query | options, str(location))
        self._options = parse_options(SqsSourceOptions, own, str(location))
        self._queue = SqsQueue(location, self._options.queue_name)
        super().__init__(self._queue.name, reading)
        self._held: Held | None = None
        self._receivers = ThreadPool(CALLS, "rowmill-sqs")
        self._calls: list[Future[list[dict[str, Any]]]] = []
        self._is_over_limit = False
        self._redrive: RedrivePolicy | None = None

    def open(self, context: Context) -> None:
        super().open(context)
        with interruptible():
            self._queue.open(context, POLL)
            waiting = self._counts().get(_WAITING, 0)  # fails if there is no such queue
            self._redrive = RetryPolicy(self.name, context).call(self._queue.redrive_policy)
        if context.dry_run and not self._options.allow_redrive:
            self._refuse_redrive()
        if waiting > MAX_HELD and not (context.acks_as_it_goes or context.dry_run):
            context.log(
                Public(f"{self.name} has about {waiting:,} messages: over 120,000 will need --follow")
            )
        self.address = self._queue.address
        self._held = Held(self._queue, self._options.visibility_timeout, context)

    def splits(self) -> Iterator[Split | None]:
        assert self._held is not None
        polls, quiet_since = 0, time.monotonic()
        messages: list[dict[str, Any]] = []
        while True:
            # Only a long poll asks every server; short ones are quicker while messages come.
            calls = min(1 + 2 * len(messages) // MAX_ENTRIES, CALLS)
            messages = yield from self._receive(POLL if polls else 0, calls)
            if messages:
                polls, quiet_since = 0, time.monotonic()
                bodies = [message["Body"].encode() for message in messages]
                yield self.split(bodies, list(map(_id_of, messages)), self.count + len(messages))
                continue
            had_to_wait = self.needs_ack = self._is_stuck()
            yield None
            self.needs_ack = False
            if had_to_wait and not self._held:
                polls = 0
            elif polls >= EMPTY_POLLS and not self.context.follow and self._is_drained(polls, quiet_since):
                return
            else:
                polls += 1

    def ack(self, position: object) -> None:
        assert self._held is not None and isinstance(position, int)
        self._held.delete(position)

    def close(self) -> None:
        self._receivers.shutdown(wait=False)
        if self._held is not None:
            wait(self._calls, POLL + 1)
            for call in self._calls:
                if call.done() and not call.exception():
                    for message in call.result():
                        self._held.add(message)
            self._held.give_back()
            self._queue.close()
            self._warn_of_redrive(self._held)

    def _refuse_redrive(self) -> None:
        """A look is a receive like any other, and SQS moves a message that has had too many."""
        if self._redrive is None:
            problem = "may have a dead-letter queue (telling needs sqs:GetQueueAttributes)"
        elif self._redrive.dead_letter_target_arn:
            problem = (
                f"moves a message to a dead-letter queue after {self._redrive.max_receive_count} receives"
            )
        else:
            return
        raise RowmillError.public(
            f"{self.name} {problem}, and each look at a message counts towards that. Load the queue into "
            "a file and look at that, or add allow-redrive=true to the URL's parameters"
        )

    def _warn_of_redrive(self, held: Held) -> None:
        policy = self._redrive
        if policy and policy.dead_letter_target_arn and (count := held.received(policy.max_receive_count)):
            self.context.log(
                Public(
                    f"{self.name}: {count:,} undelivered messages have reached the queue's maxReceiveCount, "
                    f"so SQS will move them to {policy.dead_letter_target_arn}. Load them from there"
                )
            )

    def _receive(self, seconds: int, calls: int) -> Generator[None, None, list[dict[str, Any]]]:
        """The messages that are new. One call at a time keeps a FIFO queue in order."""
        held = self._held
        assert held is not None
        if len(held) >= MAX_HELD and self.context.acks_as_it_goes:
            return []
        self._is_over_limit = False
        wanted = MAX_ENTRIES * (1 if self._queue.is_fifo else calls)
        if self.context.limit:
            wanted = min(wanted, self.context.limit - self.count)
        self._calls = [
            self._receivers.submit(
                RetryPolicy(self.name, self.context, held.pause).call,
                partial(self._call, seconds, min(wanted - asked, MAX_ENTRIES)),
            )
            for asked in range(0, wanted, MAX_ENTRIES)
        ]
        while wait(self._calls, PAUSE).not_done:
            yield None
        new = [message for call in self._calls for message in call.result() if held.add(message)]
        self._calls = []
        return new

    def _call(self, seconds: int, count: int) -> Any:
        try:
            return self._queue.call(
                "receive_message",
                QueueUrl=self._queue.url,
                MaxNumberOfMessages=count,
                WaitTimeSeconds=seconds,
                VisibilityTimeout=self._options.visibility_timeout,
                MessageAttributeNames=["MessageID"],
                AttributeNames=["ApproximateReceiveCount"],
            ).get("Messages", [])
        except Refused as refusal:
            if not refusal.code.endswith("OverLimit"):
                raise
            self._is_over_limit = True
            time.sleep(seconds)
            return []

    def _is_stuck(self) -> bool:
        """Whether what the run holds may be why nothing came. In a FIFO queue it blocks its group."""
        assert self._held is not None
        if not self._held:
            return False
        if self._is_over_limit or len(self._held) >= MAX_HELD:
            return True
        # Counts lag, and only a file that would otherwise roll for nothing is worth asking them for.
        return self._queue.is_fifo and (not self.context.follow or self._counts().get(_WAITING, 1) > 0)

    def _is_drained(self, polls: int, quiet_since: float) -> bool:
        """Neither an empty receive nor a count can be trusted alone, and counts lag."""
        assert self._held is not None
        if not (counts := self._counts()):
            if polls >= 2 * EMPTY_POLLS and self._is_stuck():
                self.context.log(Public(f"{self.name} may have more: telling needs sqs:GetQueueAttributes"))
            return polls >= 2 * EMPTY_POLLS
        waiting = counts.get(_WAITING, 0)
        held, is_stuck = len(self._held), self._is_stuck()
        in_flight = counts.get(_IN_FLIGHT, held)
        # Counts that lag still show some of the held messages as waiting, or not at all.
        uncounted = max(held - in_flight, 0)
        if is_stuck:  # only the counts can tell a blocked queue from an empty one
            is_unsure, retry_policy = bool(waiting or uncounted), COUNT_TIMEOUTS * self.context.timeout
        else:
            is_unsure, retry_policy = bool(waiting), self.context.timeout
        if is_unsure and time.monotonic() - quiet_since < retry_policy:
            return False
        if (unread := waiting - uncounted) > 0 and is_stuck:
            self.cannot_hold_more(held, unread)
        elif unread > 0:
            self.context.log(Public(f"{self.name} counts about {unread:,} more messages, but gives none"))
        hidden = max(in_flight - held, 0) + counts.get(_DELAYED, 0)
        if hidden:
            self.context.log(
                Public(
                    f"{self.name} counts about {hidden:,} messages that are delayed, or hidden by another "
                    "consumer or a run that was killed: a later run can take them"
                )
            )
        return True

    def _counts(self) -> dict[str, int]:
        return RetryPolicy(self.name, self.context).call(partial(self._queue.attributes, *_COUNTS))


def _id_of(message: dict[str, Any]) -> str:
    """The one that rowmill's sink gave it, or else SQS's own."""
    given = message.get("MessageAttributes", {}).get("MessageID", {}).get("StringValue")
    return str(given or message["MessageId"])
