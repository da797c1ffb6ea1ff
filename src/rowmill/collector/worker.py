"""Delivering what waits. Each schema has a thread, so that a destination which is down holds up no other."""

import logging
import threading
import time
from contextlib import suppress
from pathlib import Path

from sqlalchemy import update
from sqlalchemy.exc import SQLAlchemyError

from rowmill.collector.published import published, told
from rowmill.collector.reject_folder import RejectFolder
from rowmill.collector.spool import LogSpool
from rowmill.database.base import now
from rowmill.database.logs import Publication
from rowmill.database.store import Store

LOOK_EVERY = 0.5
MAX_PAUSE = 30
EXPIRE_EVERY = 3600

log = logging.getLogger("rowmill")


def work(store: Store) -> None:
    couriers: dict[str, Courier] = {}
    while True:
        with suppress(SQLAlchemyError):  # /health tells of a database that is down
            for publication in published(store):
                name = publication.schema_id
                couriers.setdefault(name, Courier(store, name)).look(publication)
        time.sleep(LOOK_EVERY)


class Courier:
    """Takes one schema's segments to its output, oldest first."""

    def __init__(self, store: Store, schema_id: str) -> None:
        self._store, self._schema_id = store, schema_id
        self._spool = LogSpool(store, schema_id)
        self._thread = threading.Thread()
        self._pause = self._resting_until = self._next_expiry = 0.0

    def look(self, publication: Publication) -> None:
        if not self._thread.is_alive() and time.monotonic() >= self._resting_until:
            self._thread = threading.Thread(target=self.catch_up, args=(publication.every,), daemon=True)
            self._thread.start()

    def catch_up(self, age: float) -> None:
        """Until no segment is due, or one fails."""
        try:
            self._expire_rejects()
            while segment := self._spool.next_segment(age):
                self._deliver(segment)
                self._pause = 0
        except Exception as error:
            self._pause = min(2 * self._pause or 1, MAX_PAUSE)
            self._resting_until = time.monotonic() + self._pause
            self._record(told(error))

    def _expire_rejects(self) -> None:
        if time.monotonic() >= self._next_expiry:
            self._next_expiry = time.monotonic() + EXPIRE_EVERY
            RejectFolder(self._store, self._publication()).expire()

    def _publication(self) -> Publication:
        (publication,) = (each for each in published(self._store) if each.schema_id == self._schema_id)
        return publication

    def _deliver(self, segment: Path) -> None:
        from rowmill.collector.delivery import deliver  # a server that gets no logs need not load Polars

        # Read once the segment is closed, so that it has the key and the revision of every log in it.
        publication = self._publication()
        deliver(self._store, publication, segment)
        if publication.error:
            log.info("logs of %s are delivered again", self._schema_id)

    def _record(self, error: str) -> None:
        log.error("logs of %s wait, and are tried again in %g s: %s", self._schema_id, self._pause, error)
        mine = update(Publication).where(Publication.schema_id == self._schema_id)
        with suppress(SQLAlchemyError), self._store.writing() as session:
            session.execute(mine.values(error=error, error_time=now()))
