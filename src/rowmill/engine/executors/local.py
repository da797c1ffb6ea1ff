"""The executor of one machine: it runs the job inline, and in threads or processes where that pays."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rowmill.engine.executors.base import SplitFilter, SplitResult
from rowmill.engine.job import Encoder, Job, LineCounter, Piece, begun
from rowmill.engine.plan import Plan
from rowmill.formats.base import BLOCK, BLOCKS_AS_COLUMNS, Decoded, PythonSplit, WrappedSplit
from rowmill.model.protocols import Context, Source, Split

if TYPE_CHECKING:
    from rowmill.engine.executors.pool import Pool
    from rowmill.engine.executors.threads import Threads

MIN_POOL_BYTES = 32 << 20
"""Below this much input, starting workers takes longer than it saves."""
MAX_AUTO_WORKERS = 8
"""The most workers that `auto` starts. The main process cannot keep up with more."""
MAX_THREADS = 4
"""Each thread holds a batch in memory, and all need the GIL between their calls to Polars."""
MIN_THREAD_CELLS = 20_000
"""The time of a smaller batch goes to Python, not to Polars."""


class LocalExecutor:
    """Runs the job on this machine.

    Work on columns runs in threads. Work on lines or dicts holds the GIL, so it needs processes. The main
    process is one of those: it takes a split itself whenever the others are busy. Unless the plan shows what
    kind of work the job is, the first split runs inline to find out.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._is_heavy = any(step.spec.cpu_heavy for _, step in plan.executor_steps)
        self._pool: Pool | Threads | None = None
        self._in_flight: deque[tuple[Source, Split, Any]] = deque()
        self._splits = 0
        self._cells = 0
        """How many cells the last piece had in columns."""
        self._lines = LineCounter()

    def open(self, source_context: Context, sink_context: Context) -> None:
        self._size = sum(source.size or 0 for source in self._plan.sources)

    def results(
        self, encoders: Sequence[Encoder], wanted: SplitFilter
    ) -> Generator[SplitResult | None, None, None]:
        plan = self._plan
        keep_texts = any(sink.spec.refuses for sink in plan.sinks)
        makes_columns = plan.as_columns and all(sink.spec.tabular for sink in plan.sinks)
        early = encoders if plan.encodes_fixed_early else None
        job = Job(plan.executor_steps, early, keep_texts, makes_columns, not plan.encodes_early)
        unprepared = job.copy()  # what `prepare` builds need not be picklable, or safe to share
        job.prepare()
        if makes_columns and self._size > 2 * BLOCK * BLOCKS_AS_COLUMNS:  # no need to see the first split
            self._cells = MIN_THREAD_CELLS
        for source in plan.sources:
            for split in wanted(source.splits()):
                if split is None:
                    yield from self._collect(leave=0)
                    yield None
                    continue
                self._splits += 1
                if self._pool is None and (self._splits > 1 or self._cells):
                    self._pool = self._new_pool(unprepared, source, split)
                work = (self._pool and self._pool.submit(split)) or begun(job.pieces(split))
                self._in_flight.append((source, split, work))
                yield from self._collect(leave=self._pool.in_flight if self._pool else 0)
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

    def _new_pool(self, job: Job, source: Source, split: Split) -> Pool | Threads | None:
        """Return the workers that should start now, if any."""
        if (processes := self._processes(source, split)) > 1:
            from rowmill.engine.executors.pool import Pool

            blocks = BLOCKS_AS_COLUMNS if self._plan.as_columns and _is_python(split) else 1
            return Pool(job, processes - 1, blocks * BLOCK)
        is_worth_threads = self._cells >= MIN_THREAD_CELLS and not self._plan.small_batches
        if is_worth_threads and source.spec.cpu_bound and not self._is_heavy and _cores() > 1:
            from rowmill.engine.executors.threads import Threads

            return Threads(job, min(_cores(), MAX_THREADS))
        return None

    def _processes(self, source: Source, split: Split) -> int:
        """Return how many processes should work. A stream or a compressed file shows its size as it goes."""
        plan = self._plan
        if plan.settings.workers != "auto":
            return plan.settings.workers
        is_python = _is_python(split)
        holds_gil = source.spec.cpu_bound and (is_python or not (self._cells or isinstance(split, Decoded)))
        is_large = max(self._size, self._splits * BLOCK) >= MIN_POOL_BYTES
        is_most_work = plan.encodes_early or any(step.spec.by_row for _, step in plan.executor_steps)
        sets_the_pace = (is_python or is_most_work) and all(sink.spec.cpu_bound for sink in plan.sinks)
        pays = self._is_heavy or (holds_gil and is_large and sets_the_pace)
        return min(_cores(), MAX_AUTO_WORKERS) if pays else 1

    def _collect(self, leave: int) -> Iterator[SplitResult]:
        """Yield the results that are ready, and wait for more until only `leave` are in flight."""
        while self._in_flight:
            source, split, work = self._in_flight[0]
            if not isinstance(work, Iterator):
                assert self._pool is not None
                if len(self._in_flight) <= leave and not self._pool.is_due(work):
                    return
                work = self._pool.take(work)
            self._in_flight.popleft()
            yield SplitResult(source, split.position, self._numbered(work, split.continues))

    def _numbered(self, pieces: Iterator[Piece], continues: bool) -> Iterator[Piece]:
        for index, piece in enumerate(pieces):
            self._lines.number(piece.records, continues, is_first_piece=not index)
            self._cells = piece.cells
            yield piece


def _is_python(split: Split) -> bool:
    return _is_python(split.split) if isinstance(split, WrappedSplit) else isinstance(split, PythonSplit)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
