"""Keeps a descriptor's timed jobs to their times, in UTC."""

import logging
import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.combining import OrTrigger
from apscheduler.triggers.cron import CronTrigger
from apscheduler.triggers.interval import IntervalTrigger

from rowmill.descriptors import jobs
from rowmill.descriptors.descriptor import Descriptor
from rowmill.descriptors.jobs import Job
from rowmill.model.errors import RowmillError, UsageError
from rowmill.support.interrupts import Stop, interruptible

Log = Callable[[str, RowmillError | None], None]


class Schedule:
    """A job that fails is told of and tried again at its next time; one that is still running is skipped."""

    def __init__(self, rd: Descriptor, log: Log, database: str | None) -> None:
        self._jobs, self._log = jobs.of(rd), log
        self._transaction = partial(jobs.transaction, rd, database)
        self._turn = threading.Lock() if database else nullcontext()
        """Jobs that share a database run one at a time."""
        if all(job.on for job in self._jobs):
            raise UsageError(f"{rd.node.place.file} has no <execute> with every or at")
        self.failures = 0
        self._running = {job: threading.Lock() for job in self._jobs}
        # Jobs get threads of their own, so that a long one holds up neither the others nor a stop.
        self._scheduler = BackgroundScheduler(timezone=UTC, executors={"default": {"type": "debug"}})
        logging.getLogger("apscheduler").setLevel(logging.ERROR)

    def start(self) -> None:
        with self._transaction():
            for job in self._jobs:
                if job.on:
                    job.run()
                else:
                    job.set_up()
        now = datetime.now(UTC)
        for job in self._jobs:
            if not job.on:
                times = trigger_of(job, now)
                first = times.get_next_fire_time(None, now)
                self._scheduler.add_job(
                    self._begin, times, [job], next_run_time=first, misfire_grace_time=None, coalesce=True
                )
                self._log(f"{job.title}: first run at {first:%Y-%m-%d %H:%M:%S} UTC", None)
        self._scheduler.start()

    def stop(self) -> None:
        """Starts no more jobs, and waits for those that are running."""
        if self._scheduler.running:
            self._scheduler.shutdown()
        for job, lock in self._running.items():
            if lock.locked():
                self._log(f"{job.title}: waiting for it to end; a second signal cuts it short", None)
            lock.acquire()

    def _begin(self, job: Job) -> None:
        if self._running[job].acquire(blocking=False):
            threading.Thread(target=self._run, args=[job], daemon=True).start()
        else:
            self._log(f"{job.title}: skipped, as its last run has not ended", None)

    def _run(self, job: Job) -> None:
        try:
            with self._turn, self._transaction():
                self._log(f"{job.title}: started", None)
                job.run()
            self._log(f"{job.title}: done", None)
        except RowmillError as error:
            self.failures += 1
            self._log(f"{job.title}: failed", error)
        finally:
            self._running[job].release()


def keep_schedule(rd: Descriptor, log: Log, database: str | None = None) -> bool:
    """Until a signal comes. True if no run failed."""
    schedule = Schedule(rd, log, database)
    with suppress(Stop), interruptible():
        schedule.start()
        threading.Event().wait()
    try:
        schedule.stop()
    except Stop as stop:
        raise stop.as_error() from None
    return not schedule.failures


def trigger_of(job: Job, now: datetime) -> Any:
    """A job's first run is after a tenth of its interval or, if that is negative, at once."""
    if job.at:
        return OrTrigger([CronTrigger(timezone=UTC, **fields) for fields in job.at])
    first = now + timedelta(seconds=max(job.every, 0) / 10)
    return IntervalTrigger(seconds=abs(job.every), start_date=first, timezone=UTC)
