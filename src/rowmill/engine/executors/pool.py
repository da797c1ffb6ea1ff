"""Worker processes that run the job on splits, beside the main process.

Splits and results travel through shared memory, and the main process needs no thread to serve them.
`ProcessPoolExecutor` does both through pipes and threads, and starves while the main process works.
"""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from types import SimpleNamespace
from typing import Any

from msgspec import Struct

from rowmill.engine.job import Job, Piece
from rowmill.model.errors import RowmillError
from rowmill.model.message import Message
from rowmill.model.protocols import Split
from rowmill.support.interrupts import SIGNALS

SLOTS_EACH = 3


class Task(Struct):
    """A split in flight: the pipe of its worker, and its slot of shared memory."""

    pipe: Connection
    slot: int


class Pool:
    """A pool of worker processes. Tasks must be taken in the order in which they were submitted."""

    def __init__(self, job: Job, workers: int, split_bytes: int) -> None:
        """Each split in flight gets a slot of shared memory, of twice the usual `split_bytes`."""
        self.capacity = SLOTS_EACH * workers
        self.in_flight = 2 * self.capacity
        """How many splits may wait to be taken, with those that the main process has done meanwhile."""
        try:
            pickled = pickle.dumps(job)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise RowmillError(
                Message("a step cannot be sent to workers ({}): pass --workers 1", error)
            ) from error
        context: Any = multiprocessing.get_context("fork" if _may_fork() else "spawn")
        memory = context.RawArray("B", self.capacity * 2 * split_bytes)
        self._slots = _slots(memory, self.capacity)
        self._pipes: list[Connection] = []
        self._processes = []
        self._submitted = self._taken = 0
        for _ in range(workers):
            ours, theirs = context.Pipe()
            self._pipes.append(ours)
            arguments = (pickled, memory, self.capacity, theirs, self._pipes)
            process = context.Process(target=_serve, args=arguments, daemon=True)
            with _signals_held():
                process.start()
                self._processes.append(process)
            theirs.close()

    def submit(self, split: Split) -> Task | None:
        """Give a split to a worker. Return None if all have enough to do, or it does not fit a slot."""
        if self._submitted - self._taken == self.capacity:
            return None
        task = Task(self._pipes[self._submitted % len(self._pipes)], self._submitted % self.capacity)
        if isinstance(_pack(split, self._slots[task.slot]), bytes):
            return None
        self._submitted += 1
        with _worker_alive():
            task.pipe.send(task.slot)
        return task

    def is_due(self, task: Task) -> bool:
        """Whether to take a task before another must be submitted: as soon as it is done."""
        with _worker_alive():
            return task.pipe.poll()

    def take(self, task: Task) -> Iterator[Piece]:
        """Yield the pieces of a task's result. Take them all before anything else is asked of the pool."""
        self._taken += 1
        has_more = True
        while has_more:
            with _worker_alive():
                overflow, has_more = task.pipe.recv()
            result: Piece | Exception = pickle.loads(overflow or self._slots[task.slot])
            if isinstance(result, Exception):
                raise result
            yield result

    def close(self) -> None:
        """Kill the workers. They hold nothing worth saving, and one may be stuck in a user's code."""
        for process in self._processes:
            process.kill()
        for process, pipe in zip(self._processes, self._pipes, strict=False):
            process.join()
            pipe.close()


def _may_fork() -> bool:
    """Whether workers can be forked, which makes them ready at once.

    A process that is forked beside other threads, such as Polars's, can hang.
    """
    return sys.platform == "linux" and len(os.listdir("/proc/self/task")) == threading.active_count() == 1


@contextmanager
def _signals_held() -> Iterator[None]:
    """Block signals while a worker starts.

    It inherits the mask, so that Ctrl-C cannot hit it before it has learnt to ignore it.
    """
    if os.name != "posix":
        yield
        return
    from multiprocessing import resource_tracker

    if not _may_fork():
        resource_tracker.ensure_running()  # its start would lift the mask
    before = signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _worker_alive() -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError) as error:
        raise RowmillError(
            "a worker process died. It may have run out of memory: try --workers 1. "
            "A script that uses workers needs the guard if __name__ == '__main__'"
        ) from error


def _slots(shared: Any, count: int) -> list[memoryview]:
    memory = memoryview(shared).cast("B")
    size = len(memory) // count
    return [memory[start : start + size] for start in range(0, len(memory), size)]


def _pack(value: object, slot: memoryview) -> bytes | None:
    """Pickle `value` into its slot; or, if it does not fit, give the pickle."""
    pieces: list[bytes] = []  # a pickler hands large byte strings to its file without copying them
    pickle.dump(value, SimpleNamespace(write=pieces.append), protocol=4)
    if sum(map(len, pieces)) > len(slot):
        return b"".join(pieces)
    free = slot
    for piece in pieces:
        free[: len(piece)] = piece
        free = free[len(piece) :]
    return None


def _serve(
    pickled_job: bytes, shared: Any, count: int, pipe: Connection, inherited: list[Connection]
) -> None:
    """Run the job on each split that comes, in a worker, until the main process closes the pipe or dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if os.name == "posix":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
    for other_end in inherited:
        other_end.close()
    slots = _slots(shared, count)
    job: Job | None = None
    with suppress(EOFError, OSError):
        while True:
            slot = slots[pipe.recv()]
            try:
                if job is None:
                    job = pickle.loads(pickled_job)
                    job.prepare()
                pieces = job.pieces(pickle.loads(slot))
                last = next(pieces)
                for piece in pieces:  # the pipe holds the worker back until the main process wants more
                    pipe.send((pickle.dumps(last), True))
                    last = piece
                overflow = _pack(last, slot)
            except Exception as error:
                failure = error if isinstance(error, RowmillError) else RuntimeError(repr(error))
                failure.add_note(f"In a worker process:\n{traceback.format_exc()}")
                overflow = pickle.dumps(failure)
            pipe.send((overflow, False))
