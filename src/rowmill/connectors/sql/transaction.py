"""The one transaction in which a run loads all its tables of one database."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from rowmill.connectors.sql.connection import Connection
from rowmill.connectors.sql.session import SqlSession
from rowmill.connectors.sql.table_load import TableLoad
from rowmill.model.errors import UsageError
from rowmill.model.protocols import Context
from rowmill.support.interrupts import interruptible

Result = TypeVar("Result")


class Transaction:
    """A transaction that sinks share.

    Each calls `begin`, `commit` or `abort`, and the first call does the work.
    """

    def __init__(self, connection: Connection, session: SqlSession | None) -> None:
        self.connection, self._session = connection, session
        self.loads: list[TableLoad] = []
        self._is_open = False
        self._has_committed: bool | None = None
        self._running: Future[Any] | None = None

    def begin(self, context: Context) -> None:
        if self._is_open:
            return
        self._open(context)
        self._find_ancestors()
        replaced = {load.target.identity for load in self.loads if load.replaces}
        for load in sorted(self.loads, key=lambda load: len(load.ancestors), reverse=True):
            load.clear(replaced)

    def submit(self, work: Callable[[], Result]) -> Future[Result]:
        """Use the connection on another thread. Nothing else may use it before `wait` has returned."""
        future = self._running = Future[Result]()

        def run() -> None:
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        return future

    def wait(self) -> None:
        """Return when the connection is free, or raise what the submitted work has raised."""
        if self._running:
            with interruptible():
                self._running.result()

    def commit_token(self) -> Any:
        """Name a new entry of a load ledger. Only an append makes one: the other modes can be repeated."""
        for position, load in enumerate(self.loads):
            if added := load.ledger.last_added:
                return [*added, load.ledger.count(*added), position]
        return None

    def has_committed(self, context: Context, token: Any) -> bool:
        if self._has_committed is None:
            digest, when, count, position = token
            self._open(context)
            self._has_committed = self.loads[position].ledger.count(digest, when) >= count
            self.abort()
        return self._has_committed

    def commit(self) -> None:
        if self._is_open:
            self.connection.commit()
            self._close()

    def abort(self) -> None:
        if self._is_open:
            self.connection.cancel()
            if self._running:
                with suppress(TimeoutError):
                    self._running.exception(timeout=2)
            self._close()

    def _open(self, context: Context) -> None:
        self._is_open = True
        if self._session:
            self._session.begin(context)
            context.sessions.append(self._session)
        else:
            self.connection.begin(context, defer_constraints=any(load.replaces for load in self.loads))
        seen: dict[str, str] = {}
        # Runs that lock their tables in one order cannot deadlock.
        for load in sorted(self.loads, key=lambda load: load.target.table.lower()):
            load.target.wait = self.wait
            load.open(self.connection, context)
            target, given = load.target, load.target.options.table
            if (other := seen.get(target.identity)) and target.is_named_by_source and other != given:
                raise UsageError.public(f"{self.connection.name} takes {other} and {given} for one table")
            if other:
                raise UsageError.public(f"{target.name} can be only one sink of a run")
            seen[target.identity] = given

    def _close(self) -> None:
        self._is_open = False
        self.connection.close()

    def _find_ancestors(self) -> None:
        by_identity = {load.target.identity: load for load in self.loads}
        for ancestor in self.loads:
            parents = [ancestor]
            while parents:
                for child in parents.pop().children:
                    if (load := by_identity.get(child.identity)) and ancestor not in load.ancestors:
                        load.ancestors.add(ancestor)
                        parents.append(load)
