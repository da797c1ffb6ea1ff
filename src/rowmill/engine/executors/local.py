"""Runs the job on each split, inline or in workers, and gives the results back in input order."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from copy import copy
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from rowmill.engine.job import Job, Outcome, renumber
from rowmill.formats.base import BLOCK, Decoded
from rowmill.model.batch import Batch
from rowmill.model.protocols import Source, Split

if TYPE_CHECKING:
    from rowmill.engine.executors.pool import Pool, Task

Workers = int | Literal["auto"]
Cut = Callable[[Iterator[Split | None]], Iterator[Split | None]]
Pieces = tuple[Batch | Outcome, Iterator[Batch | Outcome]]
"""The first piece of a result, and the others."""

WORTH_A_POOL = 32 << 20
"""Bytes of input below which starting workers takes longer than it saves."""
MAX_AUTO_WORKERS = 8
"""More than the main process can keep up with."""


class Done(Struct):
    source: Source
    position: object
    result: Batch | Outcome
    rest: Iterator[Batch | Outcome]
    """The result's further pieces, if a step has made many records. Take them all before the next split's."""


class Dispatcher:
    """The main process is one of the workers: it takes a split itself whenever the others are busy."""

    def __init__(self, job: Job, workers: Workers) -> None:
        self._job = job
        # What `prepare` builds need not be picklable, so workers get the steps as they are before it.
        self._unprepared = Job(list(map(copy, job.steps)), job.encoders, job.keep_texts)
        self._auto = workers == "auto"
        self._workers = min(_cores(), MAX_AUTO_WORKERS) if workers == "auto" else workers
        self._pool: Pool | None = None
        self._in_flight: deque[tuple[Source, Split, Task | Pieces]] = deque()
        self._splits = 0
        self._next_line = 1

    def results(self, sources: Sequence[Source], cut: Cut = iter) -> Generator[Done | None, None, None]:
        """None says that everything read so far has been given out, and the source is waiting."""
        self._job.prepare()
        size = sum(source.size or 0 for source in sources)
        try:
            for source in sources:
                for split in cut(source.splits()):
                    if split is None:
                        yield from self._collect(leave=0)
                        yield None
                    else:
                        pool = self._pool_for(source, split, size)
                        work = (pool and pool.submit(split)) or _begun(self._job.pieces(split))
                        self._in_flight.append((source, split, work))
                        yield from self._collect(leave=2 * pool.capacity if pool else 0)
            yield from self._collect(leave=0)
        finally:
            if self._pool:
                self._pool.close()

    def _pool_for(self, source: Source, split: Split, size: int) -> Pool | None:
        """`size` was known at the start. A stream, or a compressed file, shows its size as it goes."""
        self._splits += 1
        if self._auto and not any(step.heavy for step in self._job.steps):
            undecoded = source.gains_from_workers and not isinstance(split, Decoded)
            large = undecoded and max(size, self._splits * BLOCK) >= WORTH_A_POOL
        else:
            large = self._splits > 1
        if self._pool is None and self._workers > 1 and large:
            from rowmill.engine.executors.pool import Pool

            self._pool = Pool(self._unprepared, self._workers - 1)
        return self._pool

    def _collect(self, leave: int) -> Iterator[Done]:
        while self._in_flight:
            source, split, work = self._in_flight[0]
            if not isinstance(work, tuple):
                assert self._pool is not None
                if len(self._in_flight) <= leave and not self._pool.is_done(work):
                    return
                work = _begun(self._pool.take(work))
            self._in_flight.popleft()
            yield self._done(source, split, work)

    def _done(self, source: Source, split: Split, pieces: Pieces) -> Done:
        result, rest = pieces
        if split.continues:
            renumber(result, self._next_line)
            rest = _renumbered(rest, self._next_line)
        self._next_line = result.origin.first_line + result.origin.span
        return Done(source, split.position, result, rest)


def _begun(pieces: Iterator[Batch | Outcome]) -> Pieces:
    return next(pieces), pieces


def _renumbered(pieces: Iterator[Batch | Outcome], first_line: int) -> Iterator[Batch | Outcome]:
    for piece in pieces:
        renumber(piece, first_line)
        yield piece


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
