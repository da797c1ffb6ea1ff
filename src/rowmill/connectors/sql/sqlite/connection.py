"""A transaction in a SQLite file."""

import os
import sqlite3
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from operator import length_hint
from typing import Any, Literal, Self

import polars as pl

from rowmill.connectors.sql.connection import PASSED_OVER, Connection, listed, on_conflict, quote, unaccounted
from rowmill.model import frames
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.message import Message, Public
from rowmill.model.protocols import Context
from rowmill.model.reject import Fault
from rowmill.support.files import require_folder
from rowmill.support.location import Location, readable
from rowmill.support.retry import RetryPolicy, Transient

_BEFORE_THE_KEY = (sqlite3.SQLITE_CONSTRAINT_NOTNULL, sqlite3.SQLITE_CONSTRAINT_CHECK)
"""SQLite tests these on the row to insert, before it finds that an upsert will keep a stored row's values."""

Watched = Literal["view", "table"] | None
"""What is inserted into, if its triggers may discard a row. Rows then go one at a time, to tell which."""


class SqliteConnection(Connection):
    def __init__(self, name: str, path: str) -> None:
        self.name = name
        self.path = self._path = path
        self.database_id = os.path.realpath(path)
        self.enforces_foreign_keys = True
        self._connection: sqlite3.Connection | None = None
        self._made = self._begun = False

    @classmethod
    def at(cls, location: Location) -> tuple[Self, dict[str, str]]:
        path = location.path[1:]
        if location.host or path in ("", ":memory:"):
            raise UsageError(
                "a SQLite URL is sqlite:///FILE[?table=NAME], with a fourth slash for an absolute path"
            )
        return cls(readable(path), path), location.query

    @property
    def driver(self) -> sqlite3.Connection:
        assert self._connection is not None
        if self._begun and not self._connection.in_transaction:
            raise RowmillError.public(f"{self.name}: a statement or trigger has rolled the whole run back")
        return self._connection

    def begin(self, context: Context, defer_constraints: bool) -> None:
        require_folder(self._path)
        self._retry_policy = RetryPolicy(self.name, context)
        self._follows = context.follow
        self._made, self._begun = not os.path.exists(self._path), False
        with self.explained():
            self._connection = sqlite3.connect(
                self._path, timeout=0.1, isolation_level=None, check_same_thread=False
            )
        self.execute(f"PRAGMA foreign_keys = {int(self.enforces_foreign_keys)}")
        self.execute("BEGIN IMMEDIATE")
        self._begun = True
        self.execute(f"PRAGMA defer_foreign_keys = {int(defer_constraints)}")

    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        def once() -> list[Any]:
            with self.explained():
                return self.driver.execute(statement, parameters).fetchall()

        self._retry_policy.progress()
        return self._retry_policy.call(once)

    def insert_rows(
        self,
        table: str,
        names: list[str],
        rows: list[tuple[Any, ...]],
        upsert_key: list[str],
        unfit: Collection[int] = (),
        watched: Watched = None,
    ) -> dict[int, Fault]:
        """Insert or upsert rows, and return the faults of those that were refused."""
        indexes, faults = [index for index in range(len(rows)) if index not in unfit], {}
        # OR ABORT overrules a table's own ON CONFLICT IGNORE or REPLACE, which would lose rows silently.
        statement = f"INSERT OR ABORT INTO {quote(table)} "
        statement += (
            f"({listed(names)}) VALUES ({', '.join('?' * len(names))})" if names else "DEFAULT VALUES"
        )
        statement += on_conflict(names, upsert_key)
        rest, cursor = iter(indexes), self.driver.cursor()
        update = upsert_key and _update(table, names, upsert_key)
        with self.explained():
            while left := length_hint(rest):
                count, before = 1 if watched else left, cursor.connection.total_changes
                try:
                    try:
                        cursor.executemany(statement, map(rows.__getitem__, islice(rest, count)))
                    except sqlite3.IntegrityError as error:
                        row = rows[indexes[-1 - length_hint(rest)]]
                        is_early = error.sqlite_errorcode in _BEFORE_THE_KEY
                        if not (update and is_early and cursor.execute(update, row).rowcount):
                            raise
                        continue
                except (sqlite3.IntegrityError, sqlite3.DataError, OverflowError) as error:
                    if not cursor.connection.in_transaction:  # a trigger has rolled everything back
                        raise
                    faults[indexes[-1 - length_hint(rest)]] = _fault(error)
                else:
                    # What the triggers of a view store is not in the statement's own count.
                    stored = (
                        cursor.connection.total_changes - before if watched == "view" else cursor.rowcount
                    )
                    if stored < count and watched and self._follows:
                        faults[indexes[-1 - length_hint(rest)]] = PASSED_OVER
                    elif stored < count:
                        raise unaccounted(self.name, count - stored)
        return faults

    def commit(self) -> None:
        self.execute("COMMIT")
        self._made = False

    def cancel(self) -> None:
        if self._connection:
            with suppress(sqlite3.Error):
                self._connection.interrupt()

    def close(self) -> None:
        if self._connection:
            with suppress(sqlite3.Error, OSError):
                self._connection.close()
                if self._made and not os.path.getsize(self._path):
                    os.unlink(self._path)

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
                raise Transient("another program has the database locked") from error
            advice = ". Name another file" * (getattr(error, "sqlite_errorname", "") == "SQLITE_NOTADB")
            told = str(error) if _may_quote(error) else Public(error)
            raise RowmillError(Message("{}: {}{}", Public(self.name), told, Public(advice))) from error


def _may_quote(error: Exception) -> bool:
    """Whether an error's text may hold a value: SQL, such as a trigger's, can have made it."""
    return getattr(error, "sqlite_errorname", "SQLITE_ERROR") in ("SQLITE_ERROR", "SQLITE_CONSTRAINT_TRIGGER")


def _fault(error: Exception) -> Fault:
    is_secret = isinstance(error, sqlite3.Error) and _may_quote(error)
    return Fault(f"the database refused it: {error}", has_secret_reason=is_secret)


def rows_of(
    frame: pl.DataFrame, as_text: Callable[[pl.Series], pl.Series] = frames.as_text
) -> list[tuple[Any, ...]]:
    """Return a frame's rows as parameters. A value of a type that SQLite lacks goes `as_text`."""

    def values(column: pl.Series) -> list[Any]:
        dtype = column.dtype
        is_native = dtype.is_integer() or dtype.is_float() or dtype in (pl.String, pl.Boolean, pl.Binary)
        return frames.to_values(column) if is_native else as_text(column).to_list()

    return list(zip(*map(values, frames.columns_of(frame).values()), strict=True))


def _update(table: str, names: list[str], key: list[str]) -> str:
    """Return the statement that updates a row by its key. It takes the same parameters as the insert."""
    pairs = {name: f"{quote(name)} = ?{number}" for number, name in enumerate(names, 1)}
    changes = [pair for name, pair in pairs.items() if name not in key] or [pairs[key[0]]]
    found = " AND ".join(pairs[name] for name in key)
    return f"UPDATE OR ABORT {quote(table)} SET {', '.join(changes)} WHERE {found}"
