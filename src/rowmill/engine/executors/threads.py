"""Threads that run the job on splits of columns, on which Polars works without holding the GIL."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future

from rowmill.engine.job import Job, Piece, begun
from rowmill.model.protocols import Split
from rowmill.support.threads import ThreadPool

Begun = Future[Iterator[Piece]]


class Threads:
    """A pool of threads. Tasks must be taken in the order in which they were submitted.

    Each split in flight has a copy of the steps to itself. The copies take turns, so that what one has learnt
    from its earlier splits never depends on timing.
    """

    def __init__(self, job: Job, count: int) -> None:
        """Take a job that has not been prepared."""
        self.in_flight = count
        """How many splits may wait to be taken before another is submitted."""
        self._jobs = deque(job.copy() for _ in range(count + 1))
        for each in self._jobs:
            each.prepare()
        self._pool = ThreadPool(count, "rowmill-job")

    def submit(self, split: Split) -> Begun:
        self._jobs.rotate()
        return self._pool.submit(begun, self._jobs[0].pieces(split))

    def is_due(self, task: Begun) -> bool:
        """Say no, so that a new split is submitted for each that is taken, and no thread runs dry."""
        return False

    def take(self, task: Begun) -> Iterator[Piece]:
        """Return the pieces of a task's result. The caller makes any after the first, which bounds memory."""
        return task.result()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
