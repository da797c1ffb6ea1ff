"""Kafka as a source: a member of a consumer group, whose offsets only `ack` moves."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import Annotated, Any, TypeVar

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaError, KafkaException, TopicPartition
from msgspec import Meta, Struct

from rowmill.connectors.queues.kafka.cluster import ID_HEADER, Cluster, KafkaOptions, quiet_seconds
from rowmill.connectors.queues.source import QueueSource, split_options
from rowmill.formats.base import MIB
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.message import Public
from rowmill.model.protocols import Context, Split
from rowmill.support import interrupts
from rowmill.support.location import Location
from rowmill.support.retry import RetryPolicy, Transient

T = TypeVar("T")

SETTINGS: dict[str, Any] = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",
    "enable.partition.eof": True,
    "isolation.level": "read_committed",
    "session.timeout.ms": 10_000,  # for so long, a killed run keeps its partitions from the next
    "heartbeat.interval.ms": 1000,
    "queued.max.messages.kbytes": 16 << 10,
    "fetch.queue.backoff.ms": 10,
}
MAX_MESSAGES = 5000
GATHER = 0.2
"""Seconds for which a split waits for more messages."""
LEAVE = 2.0
"""Seconds for which the end of a run waits to leave the group."""

# Any other error fails the run: after some, librdkafka goes on past messages that it could not read.
_PASSING = {
    KafkaError._ASSIGNMENT_LOST,
    KafkaError._MAX_POLL_EXCEEDED,
    KafkaError._TIMED_OUT,
    KafkaError._TIMED_OUT_QUEUE,
    KafkaError._TRANSPORT,
    KafkaError._ALL_BROKERS_DOWN,
    KafkaError._RESOLVE,
    KafkaError._WAIT_COORD,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR,
    KafkaError.ILLEGAL_GENERATION,
    KafkaError.REBALANCE_IN_PROGRESS,
    KafkaError.UNKNOWN_MEMBER_ID,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError.REQUEST_TIMED_OUT,
}


class KafkaSourceOptions(KafkaOptions, frozen=True):
    group: Annotated[str, Meta(description="The consumer group, which remembers how far it has read.")] = ""
    skip_deleted: Annotated[
        bool, Meta(description="Go on past messages that were deleted before the group read them.")
    ] = False


class _Taken(Struct):
    """Messages that are not yet in a split."""

    bodies: list[bytes] = []
    ids: list[str] = []
    keys: list[bytes | None] = []
    partitions: list[int] = []
    offsets: list[int] = []
    size: int = 0
    tombstones: int = 0


class _KafkaSplit(Struct, frozen=True):
    """A split whose records have their partition as their source, and their offset as their line."""

    bodies: Split
    keys: list[bytes | None] | None
    partitions: list[int]
    offsets: list[int]
    tombstones: int
    position: object
    continues: bool = False

    def decode(self) -> Batch:
        batch = self.bodies.decode()
        origin = batch.origin
        names = {number: f"{origin.source} partition {number}" for number in set(self.partitions)}
        sources = [names[number] for number in self.partitions]
        for reject in batch.rejects:
            row = reject.line - origin.first_line
            reject.source, reject.line = sources[row], self.offsets[row]
        origin.sources, origin.lines, origin.first_line = sources, self.offsets, 0
        origin.keys = self.keys
        if self.tombstones:
            batch.read += self.tombstones
            batch.dropped += self.tombstones
            batch.warn("tombstones, which have no value, count as dropped", [origin.source])
        return batch


class KafkaSource(QueueSource):
    Options = KafkaSourceOptions

    def __init__(self, location: Location, **options: Any) -> None:
        reading, options = split_options(options, str(location))
        self._cluster = Cluster(location, KafkaSourceOptions, options)
        super().__init__(self._cluster.name, reading)
        self._group = self._cluster.options.group
        if not self._group:
            raise UsageError(f"{self.name} needs a consumer group to keep its place: add ?group=NAME")
        self._is_open = False
        self._taken = _Taken()
        self._next: dict[int, int] = {}
        """By partition, the offset after what this run has taken. It outlasts a rebalance."""
        self._floors: dict[int, int] | None = None
        """For each partition that is this run's, the group's offset when it came. None in a rebalance."""
        self._ends: dict[int, int] = {}
        """Where each partition ended when it was first assigned."""
        self._unfinished: set[int] = set()
        self._moved: dict[int, int] = {}
        """Where partitions now start that no longer have the group's offset."""
        self._losses: dict[int, str] = {}
        """Messages about deleted offsets, by partition.

        They fail the run, but only once what it took is durable, since it may have the last copy.
        """
        self._unacked: object = None
        """The last split's position, until it is acknowledged."""
        self._has_ended = False

    def open(self, context: Context) -> None:
        super().open(context)
        own = {"group.id": self._group, "socket.timeout.ms": int(min(max(context.timeout, 2), 300) * 1000)}
        self._settings = SETTINGS | own
        self._consumer = self._cluster.client(Consumer, self._settings)
        self._is_open = True
        self._partitions = self._cluster.partitions(self._consumer, context, self._poll)
        self.address = self._cluster.address

    def splits(self) -> Iterator[Split | None]:
        self._join()
        idle = unchecked = 0.0
        while True:
            was_joining = self._floors is None
            has_news = self._gather() or (was_joining and self._floors is not None)
            if self._moved and not self.context.dry_run:
                # No message may follow, and the old offset would skip some once the partition has grown.
                moved, self._moved = self._moved, {}
                self._commit(moved)
            taken, self._taken = self._taken, _Taken()
            if taken.bodies or taken.tombstones:
                bodies = self.split(taken.bodies, taken.ids, None)
                self._unacked = dict(self._next)
                # A key is often the very value that the run encrypts.
                keys = None if self.context.redacts else taken.keys
                yield _KafkaSplit(
                    bodies, keys, taken.partitions, taken.offsets, taken.tombstones, self._unacked
                )
            elif not self._is_drained():
                yield None
            if self._is_drained() and not self._taken.bodies:
                break
            idle, unchecked = (0, 0) if has_news else (idle + GATHER, unchecked + GATHER)
            if unchecked >= quiet_seconds(self.context):  # an outage looks just like a quiet topic
                unchecked = 0
                self._cluster.partitions(self._consumer, self.context, self._poll)
            self._check_wait(idle)
        self._has_ended = True
        self._fail_for_losses()
        if others := sorted(set(self._partitions) - set(self._floors or ())):
            self.context.warn(
                Public(f"partitions left to other members of group {self._group}"), map(str, others)
            )

    def ack(self, position: object) -> None:
        assert isinstance(position, dict)
        self._commit(position)
        if position == self._unacked:
            self._unacked = None
        self._fail_for_losses()

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            leaving = threading.Thread(target=self._leave, name="rowmill-kafka", daemon=True)
            leaving.start()
            leaving.join(LEAVE)

    def _commit(self, position: dict[int, int]) -> None:
        def commit() -> None:
            if (floors := self._floors) is None:
                raise Transient(f"group {self._group} is rebalancing")
            ahead = [
                self._at(at, offset) for at, offset in position.items() if offset > floors.get(at, offset)
            ]
            if ahead:
                self._offsets(self._consumer.commit(offsets=ahead, asynchronous=False))

        # Only polling gets a member back into its group.
        self._patiently(commit, lambda seconds: interrupts.sleep(seconds * self._poll(seconds)))

    def _fail_for_losses(self) -> None:
        if self._losses and self._has_ended and (self._unacked is None or self.context.dry_run):
            raise RowmillError.public(
                f"{self.name} {'; '.join(self._losses.values())}. "
                "To go on without them, add &skip-deleted=true to the URL for one run"
            )

    def _leave(self) -> None:
        with suppress(KafkaException):
            self._consumer.close()

    def _join(self) -> None:
        if self.context.dry_run:  # a member would take partitions from those that do the work
            self._on_assign(self._consumer, [self._at(number) for number in self._partitions])
        else:
            self._consumer.subscribe([self._cluster.topic], self._on_assign, self._on_revoke)

    def _is_drained(self) -> bool:
        return bool(self._losses) or not (self.context.follow or self._floors is None or self._unfinished)

    def _check_wait(self, idle: float) -> None:
        """The cluster answers, but that does not say that the group or a partition's leader does."""
        session = float((SETTINGS | self._cluster.tuning)["session.timeout.ms"]) / 1000
        if self._floors is None and idle > self.context.timeout + session:
            problem = f"group {self._group} has not shared out its partitions"
        elif self._floors and self._unfinished and not self.context.follow and idle > self.context.timeout:
            problem = f"partition {min(self._unfinished)} has more messages, but gives none"
        else:
            return
        raise RowmillError.public(
            f"{self.name}: {problem}; gave up after {idle:.0f} s. --timeout waits longer"
        )

    def _gather(self) -> bool:
        """Whether anything came."""
        taken, until, has_news = self._taken, time.monotonic() + GATHER, False
        limit = self.context.limit
        wanted = min(limit - self.count, MAX_MESSAGES) if limit else MAX_MESSAGES
        while len(taken.bodies) < wanted and taken.size < MIB and not self._is_drained():
            if (left := until - time.monotonic()) <= 0:
                break
            has_news |= self._poll(min(left, 0.05))
        return has_news

    def _poll(self, seconds: float) -> bool:
        """Takes one message, if there is one. The callbacks of a rebalance run in here."""
        try:
            message: Any = self._consumer.poll(seconds)
        except KafkaException as error:
            raise self._cluster.failure(error.args[0]) from None
        if message is None:
            return False
        partition, offset, taken = message.partition(), message.offset(), self._taken
        if (problem := message.error()) is not None:
            return self._on_event(problem, partition, offset)
        self._next[partition] = offset + 1
        if offset + 1 >= self._ends[partition]:
            self._unfinished.discard(partition)
        if (body := message.value()) is None:
            taken.tombstones += 1
            return True
        given = dict(message.headers() or ()).get(ID_HEADER)
        taken.ids.append(
            given.decode(errors="backslashreplace")
            if given
            else f"{self._cluster.topic}-{partition}@{offset}"
        )
        taken.bodies.append(body)
        taken.keys.append(message.key())
        taken.partitions.append(partition)
        taken.offsets.append(offset)
        taken.size += len(body)
        return True

    def _on_event(self, event: KafkaError, partition: int, offset: int) -> bool:
        if event.code() == KafkaError._PARTITION_EOF:
            # The last offsets may hold no message: a transaction's marker, or what compaction removed.
            self._next[partition] = max(self._next[partition], offset)
            self._unfinished.discard(partition)
            return True
        if event.code() == KafkaError._AUTO_OFFSET_RESET:  # the next assignment finds out what is gone
            self._floors = None
            self._consumer.unsubscribe()
            self._join()
        elif event.code() in _PASSING:
            self._cluster.hear(event)
        else:
            raise self._cluster.failure(event)
        return False

    def _on_assign(self, consumer: Consumer, assigned: list[TopicPartition]) -> None:
        numbers, timeout = [each.partition for each in assigned], self.context.timeout

        def ask(question: Callable[..., list[TopicPartition]], offset: int) -> dict[int, int]:
            positions = [self._at(number, offset) for number in numbers]
            return self._patiently(lambda: self._offsets(question(positions, timeout))) if positions else {}

        floors = ask(consumer.committed, OFFSET_END)
        firsts = ask(consumer.offsets_for_times, OFFSET_BEGINNING)
        ends = ask(consumer.offsets_for_times, OFFSET_END)
        starts = {number: max(floors[number], self._next.get(number, -1)) for number in numbers}
        # `ends` are the last stable offsets. An open transaction can hold them behind a valid start.
        log_ends = ends
        if any(starts[number] > ends[number] for number in numbers):
            uncommitted = self._settings | {"isolation.level": "read_uncommitted"}
            with closing(self._cluster.client(Consumer, uncommitted)) as observer:
                log_ends = ask(observer.offsets_for_times, OFFSET_END)
        for number in numbers:
            self._next[number] = self._start(number, starts[number], firsts[number], log_ends[number])
            if starts[number] > log_ends[number]:
                floors[number] = -1
            self._ends[number] = min(self._ends.get(number, ends[number]), ends[number])
        consumer.assign([] if self._losses else [self._at(number, self._next[number]) for number in numbers])
        self._unfinished = {number for number in numbers if self._next[number] < self._ends[number]}
        self._floors = floors

    def _on_revoke(self, _consumer: Consumer, _revoked: list[TopicPartition]) -> None:
        self._floors = None

    def _start(self, partition: int, wanted: int, first: int, end: int) -> int:
        """Return the offset at which to start a partition. `wanted` is negative for a new group."""
        if wanted < 0 or first <= wanted <= end:
            return max(wanted, first)
        if wanted > end:
            told = f"it ends before the group's offset {wanted:,}, so it is read from its start"
        else:
            told = f"offsets {wanted:,} to {first - 1:,} were deleted before they were read"
            if not self._cluster.options.skip_deleted:
                self._losses[partition] = f"partition {partition}: {told}"
                return wanted
            self.context.warn("partitions with messages that are gone unread", [str(partition)])
        self.context.log(Public(f"{self.name} partition {partition}: {told}"))
        self._moved[partition] = first
        return first

    def _at(self, partition: int, offset: int = OFFSET_END) -> TopicPartition:
        return TopicPartition(self._cluster.topic, partition, offset)

    def _offsets(self, answers: list[TopicPartition]) -> dict[int, int]:
        if errors := [each.error for each in answers if each.error]:
            raise KafkaException(errors[0])
        return {each.partition: each.offset for each in answers}

    def _patiently(self, work: Callable[[], T], pause: Callable[[float], None] = interrupts.sleep) -> T:
        def attempt() -> T:
            try:
                return work()
            except KafkaException as error:
                if error.args[0].code() in _PASSING:
                    raise Transient(self._cluster.words(error.args[0])) from None
                raise self._cluster.failure(error.args[0]) from None

        return RetryPolicy(self.name, self.context, pause).call(attempt)
