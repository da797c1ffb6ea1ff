"""Commit policies: a run commits once at its end, or again and again as it goes."""

import os
import time
from collections.abc import Sequence

from rowmill.engine.follow_options import FollowOptions
from rowmill.engine.routes import Route
from rowmill.formats.base import MIB
from rowmill.model.errors import UsageError
from rowmill.model.protocols import Source
from rowmill.model.protocols.capabilities import Acknowledging, Succeeding

COMMIT_SECONDS = 1.0
"""The time between the commits of a busy run that writes no file."""


class CommitPolicy:
    """Commits once, at the end of the run."""

    def add(self, records: int) -> bool:
        """Count records that are about to be delivered. Return True if they are the first since a commit."""
        return False

    def is_due(self, *, idle: bool) -> bool:
        """Whether the run should commit now. `idle` says that the source is waiting for input."""
        return False

    def committed(self) -> None:
        """Take note that the sinks have committed, and the source is acknowledged."""


class RollingCommits(CommitPolicy):
    """Commits by time and size. Each commit has files of its own, and one transaction."""

    def __init__(
        self, options: FollowOptions, sources: Sequence[Source], routes: Sequence[Route], rate: float | None
    ) -> None:
        self._options, self._sources, self._rate = options, sources, rate
        self._writes_files = any(route.sink.spec.rolls for route in routes)
        self._began: float | None = None
        self._records = self._committed_bytes = 0

    def add(self, records: int) -> bool:
        self._records += records
        if is_first := self._began is None:
            self._began = time.monotonic()
        return is_first

    def is_due(self, *, idle: bool) -> bool:
        if self._began is None:
            return False
        if idle and needs_ack(self._sources):
            return True
        # Records that wait for a second pass are paced only at the commit.
        age = max(time.monotonic() - self._began, self._records / self._rate if self._rate else 0)
        if not self._writes_files:
            return idle or age >= COMMIT_SECONDS
        size = self._bytes_read() - self._committed_bytes
        return age >= self._options.roll_seconds or size >= self._options.roll_mib * MIB

    def committed(self) -> None:
        self._began, self._committed_bytes, self._records = None, self._bytes_read(), 0

    def _bytes_read(self) -> int:
        return sum(source.consumed for source in self._sources)


def needs_ack(sources: Sequence[Source]) -> bool:
    """Whether a queue will give no more until it is acknowledged."""
    return any(isinstance(source, Acknowledging) and source.needs_ack for source in sources)


def renewed(route: Route, label: str) -> Route:
    """Return the route with the sink of its next commit. `label` goes into the names of its files."""
    sink, spec = route.sink, route.sink.spec
    if not spec.atomic:
        if spec.typed:
            raise UsageError(f"--follow never ends {sink.name}, and its format cannot be read before its end")
        return route
    if spec.replaces or route.factory is None:
        raise UsageError(
            f"--follow adds to its output again and again, and {sink.name} is replaced as a whole"
        )
    new = route.remade(part=label) if spec.rolls else route.remade()
    if isinstance(new.sink, Succeeding) and isinstance(sink, Succeeding):
        new.sink.succeed(sink)
    return new


def new_label() -> str:
    """Make a label for files. Labels sort by time, and two runs never make the same one."""
    now = time.time()
    return (
        f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime(now))}{int(now % 1 * 1000):03}Z-{os.urandom(3).hex()}"
    )
