"""The executor of one machine: it runs the job inline, and in worker processes where that pays."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from copy import copy
from itertools import chain
from typing import TYPE_CHECKING

from msgspec import structs

from rowmill.engine.executors.base import SplitFilter, SplitResult
from rowmill.engine.job import Encoder, Job, LineCounter, Piece
from rowmill.engine.plan import Plan
from rowmill.formats.base import BLOCK, Decoded
from rowmill.model.protocols import Context, Source, Split

if TYPE_CHECKING:
    from rowmill.engine.executors.pool import Pool, Task

MIN_POOL_BYTES = 32 << 20
"""Below this much input, starting workers takes longer than it saves."""
MAX_AUTO_WORKERS = 8
"""The most workers that `auto` starts. The main process cannot keep up with more."""


class LocalExecutor:
    """Runs the job on this machine.

    The main process is one of the workers: it takes a split itself whenever the others are busy.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._is_heavy = any(step.spec.cpu_heavy for _, step in plan.executor_steps)
        self._pool: Pool | None = None
        self._in_flight: deque[tuple[Source, Split, Task | Iterator[Piece]]] = deque()
        self._splits = 0
        self._lines = LineCounter()
        if plan.settings.workers != "auto":
            self._workers = plan.settings.workers
        elif self._is_heavy or (plan.encodes_early and all(sink.spec.cpu_bound for sink in plan.sinks)):
            self._workers = min(_cores(), MAX_AUTO_WORKERS)
        else:
            self._workers = 1

    def open(self, source_context: Context, sink_context: Context) -> None:
        self._size = sum(source.size or 0 for source in self._plan.sources)

    def results(
        self, encoders: Sequence[Encoder], wanted: SplitFilter
    ) -> Generator[SplitResult | None, None, None]:
        plan = self._plan
        keep_texts = any(sink.spec.refuses for sink in plan.sinks)
        job = Job(plan.executor_steps, encoders if plan.encodes_early else None, keep_texts)
        # What `prepare` builds need not be picklable, so workers get the steps as they are before it.
        for_workers = structs.replace(job, steps=[(number, copy(step)) for number, step in job.steps])
        job.prepare()
        for source in plan.sources:
            for split in wanted(source.splits()):
                if split is None:
                    yield from self._collect(leave=0)
                    yield None
                    continue
                if self._pool is None and self._is_worth_a_pool(source, split):
                    from rowmill.engine.executors.pool import Pool

                    self._pool = Pool(for_workers, self._workers - 1)
                work = (self._pool and self._pool.submit(split)) or _begun(job.pieces(split))
                self._in_flight.append((source, split, work))
                yield from self._collect(leave=2 * self._pool.capacity if self._pool else 0)
        yield from self._collect(leave=0)
        self.close()

    def fraction(self) -> float | None:
        sizes = [source.size for source in self._plan.sources]
        if None in sizes:
            return None
        consumed = sum(source.consumed for source in self._plan.sources)
        return min(consumed / max(sum(filter(None, sizes)), 1), 1)

    def close(self) -> None:
        if self._pool:
            self._pool.close()
            self._pool = None

    def _is_worth_a_pool(self, source: Source, split: Split) -> bool:
        """Count a split, and say whether workers should start now.

        A stream, or a compressed file, shows its size only as it goes.
        """
        self._splits += 1
        if self._workers == 1:
            return False
        if self._plan.settings.workers != "auto" or self._is_heavy:
            return self._splits > 1
        is_undecoded = source.spec.cpu_bound and not isinstance(split, Decoded)
        return is_undecoded and max(self._size, self._splits * BLOCK) >= MIN_POOL_BYTES

    def _collect(self, leave: int) -> Iterator[SplitResult]:
        """Yield the results that are ready, and wait for more until only `leave` are in flight."""
        while self._in_flight:
            source, split, work = self._in_flight[0]
            if not isinstance(work, Iterator):
                assert self._pool is not None
                if len(self._in_flight) <= leave and not self._pool.is_done(work):
                    return
                work = self._pool.take(work)
            self._in_flight.popleft()
            yield SplitResult(source, split.position, self._numbered(work, split.continues))

    def _numbered(self, pieces: Iterator[Piece], continues: bool) -> Iterator[Piece]:
        for index, piece in enumerate(pieces):
            self._lines.number(piece.records, continues, is_first_piece=not index)
            yield piece


def _begun(pieces: Iterator[Piece]) -> Iterator[Piece]:
    """Do the work of the first piece now, while the workers do theirs."""
    return chain([next(pieces)], pieces)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
