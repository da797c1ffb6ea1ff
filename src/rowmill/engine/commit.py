"""When a run that reads a queue, or follows its input, makes what it has so far final."""

import os
import time
from collections.abc import Sequence
from typing import Any, Protocol, Self, runtime_checkable

from rowmill.engine.follow_options import FollowOptions
from rowmill.formats.base import MIB
from rowmill.model.errors import UsageError
from rowmill.model.protocols import Sink, Source

EVERY = 1.0
"""Seconds between the commits of a busy run that writes no file."""


class CommitPolicy:
    """A round begins with its first record. Each gets files of its own, and one transaction."""

    def __init__(
        self,
        options: FollowOptions,
        sources: Sequence[Source],
        sinks: Sequence[Sink[Any]],
        rate: float | None,
    ) -> None:
        self._options, self._sources, self._rate = options, sources, rate
        self.records = 0
        """That this round has taken."""
        self._rolls = any(sink.rolls for sink in sinks)
        self._began: float | None = None
        self._consumed = 0

    def begin(self) -> bool:
        """Unless one is going on."""
        is_new, self._began = self._began is None, self._began or time.monotonic()
        return is_new

    def is_over(self, *, waiting: bool) -> bool:
        if self._began is None:
            return False
        if waiting and self.is_forced():
            return True
        # Records that wait for a second pass are paced only once their round is over.
        age = max(time.monotonic() - self._began, self.records / self._rate if self._rate else 0)
        if not self._rolls:
            return waiting or age >= EVERY
        return (
            age >= self._options.roll_seconds or self._read() - self._consumed >= self._options.roll_mib * MIB
        )

    def is_forced(self) -> bool:
        return any(source.needs_ack for source in self._sources)

    def end(self) -> None:
        self._began, self._consumed, self.records = None, self._read(), 0

    def _read(self) -> int:
        return sum(source.consumed for source in self._sources)


@runtime_checkable
class Succeeding(Protocol):
    """A sink that must know what the sink of the round before has learnt about the records."""

    def succeed(self, previous: Self) -> None:
        """Called before `open`."""


def renewed(sink: Sink[Any], label: str) -> Sink[Any]:
    """The sink of one round."""
    if not sink.atomic:
        if sink.typed:
            raise UsageError(f"--follow never ends {sink.name}, and its format cannot be read before its end")
        return sink
    if sink.replaces or sink.remake is None:
        raise UsageError(
            f"--follow adds to its output again and again, and {sink.name} is replaced as a whole"
        )
    new = sink.remake(part=label) if sink.rolls else sink.remake()
    new.remake = sink.remake
    if isinstance(new, Succeeding) and isinstance(sink, Succeeding):
        new.succeed(sink)
    return new


def new_label() -> str:
    """Labels sort by time, and two runs never make the same one."""
    now = time.time()
    return (
        f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime(now))}{int(now % 1 * 1000):03}Z-{os.urandom(3).hex()}"
    )
