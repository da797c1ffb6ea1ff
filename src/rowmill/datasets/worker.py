"""Starts a job for each file that waits. It does no work itself, so a thread of the server is enough."""

import logging
import os
import subprocess
import threading
import time
from bisect import bisect
from collections import Counter
from uuid import UUID

from sqlalchemy import select

from rowmill.database.datasets import DatasetFile
from rowmill.database.store import Store
from rowmill.datasets import job, locations, nightly, scratch_dir, uploads
from rowmill.datasets.failures import ERROR_STATES, fail
from rowmill.support.location import scrub

LOOK_EVERY = 0.1
SWEEP_EVERY = 60
LANES = (4 << 20, 128 << 20)
"""Bytes that part small, middling and large uploads. One of each runs at a time, the oldest first."""
TRIES = 3
PAUSE_AFTER_CRASH = 1.0
PAUSE_WHEN_FULL = 15.0

log = logging.getLogger("rowmill")


def work(store: Store, at: str, stopping: threading.Event) -> None:
    if at != "off":
        nightly.schedule(store, at)
    jobs, next_sweep, pause = Jobs(store), 0.0, 0.0
    while not stopping.wait(pause):
        try:
            if time.monotonic() >= next_sweep:
                next_sweep = time.monotonic() + SWEEP_EVERY
                locations.sweep(store)
                scratch_dir.sweep(store)
                uploads.abort_idle(store)
            jobs.look()
            pause = LOOK_EVERY
        except Exception as error:
            log.error("files wait: %s", scrub(str(error)).partition("\n")[0])
            pause = PAUSE_WHEN_FULL


class Jobs:
    """Failed tries are counted only here, so a kill of the whole server is none."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._running: dict[int, tuple[UUID, subprocess.Popen[bytes]]] = {}
        self._crashes = Counter[UUID]()
        self._not_before: dict[UUID, float] = {}

    def look(self) -> None:
        for lane, (file_id, process) in list(self._running.items()):
            if not locations.file_folder(self._store, file_id).exists():
                process.kill()
            if process.poll() is not None:
                process.communicate()
                del self._running[lane]
                self._ended(file_id, process.returncode)
        query = select(DatasetFile.id, DatasetFile.size).where(DatasetFile.status.in_(ERROR_STATES))
        with self._store.reading() as session:
            waiting = session.execute(query.order_by(DatasetFile.modified)).all()
        for file_id, size in waiting:
            lane = bisect(LANES, size)
            if lane not in self._running and self._not_before.get(file_id, 0) <= time.monotonic():
                self._running[lane] = file_id, job.start(self._store, "match", file_id)

    def _ended(self, file_id: UUID, code: int) -> None:
        if code == os.EX_TEMPFAIL:
            log.warning("dataset-file %s waits for disk space or for the database", file_id)
            self._not_before[file_id] = time.monotonic() + PAUSE_WHEN_FULL
            return
        self._crashes[file_id] += 1
        is_gone = not locations.file_folder(self._store, file_id).exists()
        if code and not is_gone and self._crashes[file_id] < TRIES:
            self._not_before[file_id] = time.monotonic() + PAUSE_AFTER_CRASH
            return
        del self._crashes[file_id]
        self._not_before.pop(file_id, None)
        if is_gone:  # as a rule it was deleted, and there is nobody to tell
            fail(self._store, file_id, "the server no longer has this file's bytes: upload it again")
        elif code:
            log.error("dataset-file %s is given up: its last job ended with %d", file_id, code)
            why = (
                "it may have run out of memory: upload the list in smaller files"
                if code < 0
                else "see its log"
            )
            fail(self._store, file_id, f"the server failed {TRIES} times on this file; {why}")
            scratch_dir.tidy(self._store, file_id)
