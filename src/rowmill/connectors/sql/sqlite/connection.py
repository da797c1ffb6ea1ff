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
from rowmill.connectors.sql.stored_values import MIXED
from rowmill.model import frames, nested
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.message import Message, Public
from rowmill.model.protocols import Context
from rowmill.model.reject import Fault
from rowmill.support.files import require_folder
from rowmill.support.location import Location, readable
from rowmill.support.retry import RetryPolicy, Transient

MAX_PARAMETERS = 8000
"""How many values go in one statement, at most."""
CELLS_A_SLICE = 100_000
"""How many values are Python objects at one time."""
CACHE_KIB = 32_000

_ABOUT_A_ROW = (sqlite3.IntegrityError, sqlite3.DataError, OverflowError)
_BEFORE_THE_KEY = (sqlite3.SQLITE_CONSTRAINT_NOTNULL, sqlite3.SQLITE_CONSTRAINT_CHECK)
"""SQLite tests these on the row to insert, before it finds that an upsert will keep a stored row's values."""

_BROKEN_TEXT = os.urandom(16)
"""The driver cannot bind text that is not UTF-8. It goes as a blob that begins with these bytes."""
_MAYBE_BROKEN = (
    f"(SELECT CASE WHEN substr(v, 1, 16) = X'{_BROKEN_TEXT.hex()}' THEN CAST(substr(v, 17) AS TEXT) "
    "ELSE v END FROM (SELECT ? AS v))"
)

Watched = Literal["view", "table"] | None
"""What is inserted into, if its triggers may discard a row. Rows then go one at a time, to tell which."""


class SqliteConnection(Connection):
    isolates_readers = True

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
        self.execute(f"PRAGMA cache_size = -{CACHE_KIB}")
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
        self, table: str, frame: pl.DataFrame, upsert_key: list[str], watched: Watched = None
    ) -> dict[int, Fault]:
        """Insert or upsert rows whose columns are `storable`, and return the faults of those refused.

        Many rows go in one statement. If SQLite refuses it, it is undone, and they go one by one.
        """
        limit = min(MAX_PARAMETERS, self.driver.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER))
        width, count = frame.width, max(limit // frame.width, 1)
        faults: dict[int, Fault] = {}
        broken = [each.name for each in frame if each.dtype == MIXED and each.struct["broken text"].count()]
        if broken and self.driver.execute("PRAGMA encoding").fetchone() != ("UTF-8",):
            raise RowmillError.public(f"{self.name} is in UTF-16, and {broken[0]} has text that is not UTF-8")
        statement = _insert(table, frame.columns, upsert_key, count, broken)
        for start, values in flat_chunks(frame, count):
            is_whole = len(values) == count * width and not watched
            if not (is_whole and self._try_insert(statement, values, count)):
                rows = [values[at : at + width] for at in range(0, len(values), width)]
                refused = self.insert_each(table, frame.columns, rows, upsert_key, watched, broken)
                faults |= {start + index: fault for index, fault in refused.items()}
        return faults

    def _try_insert(self, statement: str, values: list[Any], count: int) -> bool:
        """Store all the rows or none. Without a savepoint, a wrong type would leave the rows before it."""
        with self.explained():
            cursor = self.driver.execute("SAVEPOINT attempt")
            try:
                is_stored = cursor.execute(statement, values).rowcount == count
            except _ABOUT_A_ROW:
                if not cursor.connection.in_transaction:  # a trigger has rolled everything back
                    raise
                is_stored = False
            if not is_stored:
                cursor.execute("ROLLBACK TO attempt")
            cursor.execute("RELEASE attempt")
        return is_stored

    def insert_each(
        self,
        table: str,
        names: list[str],
        rows: Sequence[Sequence[Any]],
        key: list[str],
        watched: Watched,
        broken: Collection[str] = (),
    ) -> dict[int, Fault]:
        """Insert or upsert one row at a time, and return the faults of those that were refused.

        The `broken` columns may have text that is not UTF-8, as `bindable` gives it.
        """
        statement, faults = _insert(table, names, key, 1, broken), {}
        rest, cursor = iter(rows), self.driver.cursor()
        update = key and _update(table, names, key, broken)
        with self.explained():
            while left := length_hint(rest):
                count, before = 1 if watched else left, cursor.connection.total_changes
                try:
                    try:
                        cursor.executemany(statement, islice(rest, count))
                    except sqlite3.IntegrityError as error:
                        row = rows[-1 - length_hint(rest)]
                        is_early = error.sqlite_errorcode in _BEFORE_THE_KEY
                        if not (update and is_early and cursor.execute(update, row).rowcount):
                            raise
                        continue
                except _ABOUT_A_ROW as error:
                    if not cursor.connection.in_transaction:  # a trigger has rolled everything back
                        raise
                    faults[len(rows) - 1 - length_hint(rest)] = _fault(error)
                else:
                    # What the triggers of a view store is not in the statement's own count.
                    stored = (
                        cursor.connection.total_changes - before if watched == "view" else cursor.rowcount
                    )
                    if stored < count and watched and self._follows:
                        faults[len(rows) - 1 - length_hint(rest)] = PASSED_OVER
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


def storable(column: pl.Series, as_text: Callable[[pl.Series], pl.Series] = frames.as_text) -> pl.Series:
    """Return a column in a type that SQLite has. A value of any other type goes `as_text`."""
    dtype = column.dtype
    if dtype == pl.Boolean:  # the driver binds an integer far faster
        return column.cast(pl.Int8)
    if dtype == frames.JSON:  # a string keeps its quotes
        return frames.comparable(column)
    is_native = dtype.is_integer() or dtype.is_float() or dtype in (pl.String, pl.Binary)
    return column if is_native else as_text(column)


def bindable(column: pl.Series) -> list[Any]:
    """Return the values of a `storable` column, or of one that a SQLite source has stored."""
    if column.dtype != MIXED:
        return frames.to_values(column)
    values: list[Any] = [None] * len(column)
    for storage_class, each in nested.members_of(column).items():
        for row, value in zip(each.is_not_null().arg_true(), each.drop_nulls(), strict=True):
            values[row] = _BROKEN_TEXT + value if storage_class == "broken text" else value
    return values


def flat_chunks(frame: pl.DataFrame, count: int) -> Iterator[tuple[int, list[Any]]]:
    """Yield the values of each `count` rows, row after row, with the index of the first row."""
    width = frame.width
    step = count * max(CELLS_A_SLICE // (count * width), 1)
    for start in range(0, frame.height, step):
        some = frame.slice(start, step)
        values: list[Any] = [None] * (some.height * width)
        for position, column in enumerate(some.get_columns()):
            values[position::width] = bindable(column)
        for row in range(0, some.height, count):
            yield start + row, values[row * width : (row + count) * width]


def _insert(table: str, names: list[str], key: list[str], count: int, broken: Collection[str]) -> str:
    """Return the statement that inserts `count` rows, or with a `key` upserts them."""
    markers = ", ".join(_MAYBE_BROKEN if name in broken else "?" for name in names)
    rows = ", ".join([f"({markers})"] * count)
    values = f"({listed(names)}) VALUES {rows}" if names else "DEFAULT VALUES"
    # OR ABORT overrules a table's own ON CONFLICT IGNORE or REPLACE, which would lose rows silently.
    return f"INSERT OR ABORT INTO {quote(table)} {values}{on_conflict(names, key)}"


def _update(table: str, names: list[str], key: list[str], broken: Collection[str]) -> str:
    """Return the statement that updates a row by its key. It takes the same parameters as the insert."""
    pairs = {
        name: f"{quote(name)} = " + (_MAYBE_BROKEN if name in broken else "?").replace("?", f"?{number}")
        for number, name in enumerate(names, 1)
    }
    changes = [pair for name, pair in pairs.items() if name not in key] or [pairs[key[0]]]
    found = " AND ".join(pairs[name] for name in key)
    return f"UPDATE OR ABORT {quote(table)} SET {', '.join(changes)} WHERE {found}"
