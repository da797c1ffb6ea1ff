"""One commit to a Delta table, with the state that rowmill keeps beside the table.

The state, which is the load ledger and the cursors, is a small SQLite database. Each version of it is a
file of its own, and the application transaction of a Delta commit says which one counts. So the state
changes with the rows or not at all, and outlasts the log's clean-up, which drops the commits' metadata.
"""

import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any, Self

from deltalake import CommitProperties, DeltaTable, Transaction

from rowmill.connectors.sql.connection import Connection
from rowmill.connectors.sql.delta.options import TABLE
from rowmill.connectors.sql.delta.place import Place, place_at
from rowmill.model.errors import RowmillError, os_errors
from rowmill.model.protocols import Context
from rowmill.support.digest import digest_of
from rowmill.support.home import state_folder
from rowmill.support.location import Location
from rowmill.support.locks import FileLock
from rowmill.support.retry import RetryPolicy, Transient

APP_ID = "rowmill"
COMMIT_TAG = "rowmill.commit"
MAX_COMMITS_SEARCHED = 100
STATE_FOLDER = "_rowmill"
"""VACUUM and readers pass over a folder whose name begins with an underscore."""

Writer = Callable[[Place, CommitProperties], None]
"""Makes the Delta commit, in a place and with these properties."""


class DeltaConnection(Connection):
    """Its SQL runs on the state. The table's rows are left to the `Writer` that `writer` gives."""

    def __init__(self, place: Place) -> None:
        self.place, self.name, self.path = place, place.name, place.path
        self.database_id = str(id(self))
        self.table: DeltaTable | None = None
        """The version that the run began with."""
        self.writer: Callable[[bool], Writer | None] = lambda _: None
        """Takes whether the state has changed, and returns None if there is nothing to commit."""
        self.resources = ExitStack()
        """What is released when the transaction ends."""

    @classmethod
    def at(cls, location: Location) -> tuple[Self, dict[str, str]]:
        return cls(place_at(location)), location.query | {"table": TABLE}

    def begin(self, context: Context, defer_constraints: bool) -> None:
        RetryPolicy(self.name, context).call(self._lock)
        self.place.connect(context)
        self.table = self.place.table()
        if self.table is None:
            self.place.require_room()
        self._version = self._state_version(self.table)
        self._state = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        self.resources.callback(self._state.close)
        if self._version is not None:
            self._read_state(_state_file(self._version))

    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self.place.explained("use the load ledger of"):
            return self._state.execute(statement, parameters).fetchall()

    def check_constraints(self) -> None:
        """Find a conflict, which the commit would find too, before any file is written."""
        if self.table is None or self._state.total_changes:
            latest = self.place.table()
            if (latest and self.table is None) or self._state_version(latest) != self._version:
                raise self.place.conflict()

    def commit(self) -> None:
        if not (write := self.writer(bool(self._state.total_changes))):
            return
        if self.table:
            self._commit_in(self.place, write)
        else:
            with self.place.creating() as place:
                self._commit_in(place, write)

    def cancel(self) -> None:
        """No statement takes long."""

    def close(self) -> None:
        self.resources.close()

    def _lock(self) -> None:
        """Keep this user's other runs on this machine waiting. Any other writer is found by the commit."""
        with os_errors(f"lock {self.name}"):
            os.makedirs(folder := state_folder("delta-locks"), 0o700, exist_ok=True)
            try:
                lock = FileLock(os.path.join(folder, digest_of(self.place.uri)), remove=True)
            except BlockingIOError:
                raise Transient("another run is loading it") from None
        self.resources.enter_context(lock)

    def _state_version(self, table: DeltaTable | None) -> int | None:
        with self.place.explained("read"):
            return table.transaction_version(APP_ID) if table else None

    def _read_state(self, name: str) -> None:
        if content := self.place.read(name):
            self._state.deserialize(content)
        elif self._state_version(self.place.table()) != self._version:
            raise self.place.conflict()
        elif content is None:
            raise RowmillError.public(
                f"{self.name} has lost {name}, which lists what it has been loaded with. "
                "Put it back, or make an empty file of that name to begin a new list"
            )

    def _commit_in(self, place: Place, write: Writer) -> None:
        first_version = self.table.version() + 1 if self.table else 0
        # A second try at making a table would add to the one that another program has just made.
        tag, retries = os.urandom(16).hex(), None if self.table else 0
        properties = CommitProperties({COMMIT_TAG: tag}, retries)
        # Versions rise, so a file below the one that counts is of no use to any run.
        version = max(time.time_ns(), (self._version or 0) + 1 + int.from_bytes(os.urandom(3)))
        if has_new_state := self._state.total_changes:
            place.write(_state_file(version), self._state.serialize())
            properties.app_transactions = [Transaction(APP_ID, version)]
        try:
            with place.explained("write"):
                write(place, properties)
        except RowmillError:
            # The commit may stand all the same: its answer was lost, or the checkpoint after it failed.
            if not self._has_commit(place, tag):
                if place.path:  # S3 might yet carry out a request that has timed out
                    place.delete(_state_file(version))
                raise
        place.sync(first_version)
        with suppress(RowmillError):
            for name in place.names_in(STATE_FOLDER) if has_new_state else ():
                if name < _state_file(version):
                    place.delete(name)

    def _has_commit(self, place: Place, tag: str) -> bool:
        with suppress(RowmillError), place.explained("read"):
            if latest := place.table():
                return any(commit.get(COMMIT_TAG) == tag for commit in latest.history(MAX_COMMITS_SEARCHED))
        return False


def _state_file(version: int) -> str:
    return f"{STATE_FOLDER}/{version:020}.sqlite"
