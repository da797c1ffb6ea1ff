"""Threads that run the job on splits of columns, on which Polars works without holding the GIL."""

from collections.abc import Iterator
from concurrent.futures import Future
from itertools import chain
from queue import Empty, SimpleQueue

from rowmill.engine.job import Job, Piece
from rowmill.model.protocols import Split
from rowmill.support.threads import ThreadPool

Begun = Future[tuple[Piece, Iterator[Piece], Job]]
"""A split's first piece, its other pieces, and the copy of the job that makes them."""


class Threads:
    """A pool of threads. Each split in flight has a copy of the steps to itself."""

    def __init__(self, job: Job, count: int) -> None:
        """Take a job that has not been prepared."""
        self.in_flight = count
        """How many splits may wait to be taken."""
        self._job = job
        self._idle_jobs: SimpleQueue[Job] = SimpleQueue()
        self._pool = ThreadPool(count, "rowmill-job")

    def submit(self, split: Split) -> Begun:
        return self._pool.submit(self._begin, split)

    def is_done(self, task: Begun) -> bool:
        return task.done()

    def take(self, task: Begun) -> Iterator[Piece]:
        """Yield the pieces of a task's result. Any after the first are made here, to bound their memory."""
        first, others, job = task.result()
        yield from chain([first], others)
        self._idle_jobs.put(job)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _begin(self, split: Split) -> tuple[Piece, Iterator[Piece], Job]:
        try:
            job = self._idle_jobs.get_nowait()
        except Empty:
            (job := self._job.copy()).prepare()
        pieces = job.pieces(split)
        return next(pieces), pieces, job
