"""The driver's connection to Dask. Every wait here ends, with an answer or with an error that says why."""

import logging
import pickle
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, wait
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count
from typing import Any

import dask
from distributed import Client, KilledWorker

from rowmill.model.errors import RowmillError
from rowmill.support.interrupts import interruptible, sleep
from rowmill.support.location import Location, scrub
from rowmill.version import __version__

POLL_SECONDS = 0.5
"""Seconds between looks at which workers there are."""
LAST_CALLS = 3
"""Seconds for which a run that is ending waits for the cluster."""

Task = Any
"""A future of Dask's."""


class Scheduler:
    """A client of a Dask scheduler, which gives orders to its workers.

    An order is a picklable function, which a worker calls with the run's job spec.
    """

    def __init__(self, location: Location, timeout: float, run: str) -> None:
        self.name = f"{location.scheme}://{location.host}"
        self._timeout, self._run = timeout, run
        self._numbers = count()
        self._entry = _entry()
        self._cleanup = ExitStack()
        self._job_spec: Task = None
        self._workers: dict[str, int] = {}
        self._polled_at = 0.0

    @property
    def threads(self) -> int:
        """How many threads the workers have now, and at least 1. Workers come and go."""
        if time.monotonic() - self._polled_at > POLL_SECONDS:
            self._poll_workers()
        return max(sum(self._workers.values()), 1)

    def connect(self, outputs: Sequence[str]) -> set[str]:
        """Connect, and return the names of the scheduler's clients.

        `outputs` are digests, which two runs at once cannot share.
        """
        # Dask logs tracebacks for what is told here in a line, and gives its client a level of its own.
        for log in map(logging.getLogger, ("distributed", "distributed.client")):
            self._cleanup.callback(log.setLevel, log.level)
            log.setLevel(logging.CRITICAL + 1)
        self._cleanup.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module=r"distributed\.")
        # Or the client would keep its last thousand messages.
        self._cleanup.enter_context(dask.config.set({"distributed.admin.low-level-log-length": 0}))
        name = "-".join(["rowmill", self._run, *outputs])
        try:
            client = partial(Client, self.name, timeout=self._timeout, name=name, set_as_default=False)
            self._client: Any = _within(self._timeout, client)
        except Exception as error:
            advice = "Check its address, and that dask scheduler is running"
            if self.name.startswith("tls"):
                advice += "; certificates come from Dask's settings under distributed.comm.tls"
            raise RowmillError.public(
                f"cannot reach the scheduler {self.name} ({_reason(error)}). {advice}"
            ) from error
        self._cleanup.callback(_call_briefly, self._client.close)
        # The scheduler lists its clients as they came, and forgets one as soon as its connection ends.
        clients = self._ask(
            self._client.run_on_scheduler, lambda dask_scheduler: list(dask_scheduler.clients)
        )
        if any(self._run not in next(each for each in clients if output in each) for output in outputs):
            raise RowmillError("another copy of this run is going on: wait for it to end, or stop it")
        return set(clients)

    def equip(self, job_spec: bytes, order: Callable[..., object]) -> None:
        """Wait for a worker, and give `order` to each. Dask brings the job spec to those that join later."""
        deadline = time.monotonic() + self._timeout
        while not self._poll_workers():
            if time.monotonic() > deadline:
                raise RowmillError.public(
                    f"the scheduler {self.name} has had no workers for {self._timeout:g} s: "
                    f"start some with dask worker {self.name}, or raise --timeout"
                )
            sleep(0.1)
        self._job_spec = self._client.submit(bytes, job_spec, key=f"rowmill-job-spec-{self._run}")
        tasks = [
            self.submit("prepare", order, workers=[each], allow_other_workers=True) for each in self._workers
        ]
        for task in tasks:
            self.result(task, "preparing the steps")

    def submit(self, kind: str, order: Callable[..., object], **placing: Any) -> Task:
        """Submit an order as a task. `placing` has Dask's options, such as `priority` and `workers`."""
        # Dask holds the tasks of a large group back until a thread is free, so none waits behind a slow one.
        key = (f"rowmill-{kind}-{self._run}", next(self._numbers))
        placing = {"priority": 1} | placing
        return self._client.submit(
            self._entry, __version__, pickle.dumps(order), self._job_spec, key=key, **placing
        )

    def result(self, task: Task, doing: str) -> Any:
        """Wait for a task's result. `doing` describes the task in an error.

        Dask runs a task again if its worker dies, and gives up when it has been on four that did.
        """
        answer, seen = _started(task.result), time.monotonic()
        advice = "Look in the workers' logs: they may have run out of memory, or a step may be ending them"
        while not _is_done(answer, POLL_SECONDS):
            if self._poll_workers():
                seen = time.monotonic()
            elif time.monotonic() - seen >= self._timeout:
                raise RowmillError.public(
                    f"every worker of {self.name} died while {doing}, and none came back. {advice}"
                )
        try:
            return _unpacked(answer.result())
        except KilledWorker:
            raise RowmillError.public(f"one worker after another died while {doing}. {advice}") from None
        except (CancelledError, OSError) as error:
            raise self._lost(error) from error

    def fetch(self, worker: str, order: Callable[..., object]) -> Any:
        """Run an order on one worker at once, even if it is busy. Return None if the worker is gone."""
        with suppress(OSError):
            return _unpacked(_within(self._timeout, partial(self._call, order, [worker]))[worker])
        return None

    def close(self, order: Callable[..., object]) -> None:
        """Cancel the run's tasks, give the workers their last `order`, and disconnect."""
        with self._cleanup:
            if self._job_spec is not None and self._client.status == "running":
                _call_briefly(partial(self._client.cancel, [self._job_spec]))  # and with it every task
                _call_briefly(partial(self._call, order, None))

    def _call(self, order: Callable[..., object], workers: list[str] | None) -> Any:
        return self._client.run(self._entry, __version__, pickle.dumps(order), workers=workers)

    def _poll_workers(self) -> bool:
        self._workers, self._polled_at = self._ask(self._client.nthreads), time.monotonic()
        return bool(self._workers)

    def _ask(self, question: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return _within(self._timeout, partial(question, *arguments))
        except Exception as error:
            raise self._lost(error) from error

    def _lost(self, error: BaseException) -> RowmillError:
        return RowmillError.public(
            f"lost the scheduler {self.name} ({_reason(error)}). Run again when it is back"
        )


def _entry() -> Callable[..., object]:
    """Return the function that runs an order on a worker, after checking rowmill's version there.

    A nested function is pickled with its code, so a scheduler or worker without rowmill can take it.
    """

    def entry(version: str, order: bytes, *job_spec: bytes) -> object:
        from importlib import import_module

        from distributed import get_worker

        try:
            own = import_module("rowmill").__version__  # the worker's, which may be of any release
        except ImportError:
            own = ""
        if own != version:
            return get_worker().address, own
        from rowmill.engine.executors.dask.worker import obey

        return obey(order, *job_spec)

    return entry


def _unpacked(answer: bytes | tuple[str, str]) -> Any:
    if not isinstance(answer, bytes):
        has = f"rowmill {answer[1]}" if answer[1] else "no rowmill"
        raise RowmillError.public(
            f"the worker {answer[0]} has {has}: install rowmill=={__version__} on every worker"
        )
    if isinstance(value := pickle.loads(answer), BaseException):
        raise value
    return value


def _started(call: Callable[[], Any]) -> Future[Any]:
    """Start a call on a daemon thread, as Dask's own calls wait for ever on a peer that has gone silent."""
    answer: Future[Any] = Future()

    def serve() -> None:
        try:
            answer.set_result(call())
        except BaseException as error:
            answer.set_exception(error)

    threading.Thread(target=serve, name="rowmill-dask", daemon=True).start()
    return answer


def _is_done(answer: Future[Any], seconds: float) -> bool:
    with interruptible():
        return bool(wait([answer], seconds).done)


def _within(seconds: float, call: Callable[[], Any]) -> Any:
    if not _is_done(answer := _started(call), seconds):
        raise TimeoutError(f"no answer in {seconds:g} s")
    return answer.result()


def _call_briefly(call: Callable[[], Any]) -> None:
    wait([_started(call)], LAST_CALLS)


def _reason(error: BaseException) -> str:
    return scrub(str(error).strip().partition("\n")[0].rstrip(".")) or type(error).__name__
