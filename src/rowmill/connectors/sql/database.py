"""What the database sinks need of one kind of database."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import polars as pl
from msgspec import Struct

from rowmill.core.errors import RowmillError
from rowmill.core.protocols import Context
from rowmill.core.reject import Fault
from rowmill.core.schema.model import Field


class Table(Struct):
    columns: dict[str, Field | None]
    """Each column's type as rowmill would cast to it; None where the database must read the text."""
    key: list[str]
    cascades_to: list[str]
    """Tables whose rows change when a row of this one is deleted."""


class Forbidden(RowmillError):
    """The user lacks a privilege. The transaction can go on."""


class Connection(ABC):
    """One transaction, which `begin` starts."""

    name: str
    """For messages: holds no secret."""
    path: str | None = None

    @abstractmethod
    def begin(self, context: Context, defer_constraints: bool) -> None:
        """Constraints that can wait otherwise do not, so that the row at fault can be found."""

    def check_constraints(self) -> None:  # noqa: B027
        """Those that have waited."""

    @abstractmethod
    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Parameters are marked ?, after the last quoted name."""

    @abstractmethod
    def commit(self) -> None: ...

    @abstractmethod
    def cancel(self) -> None:
        """Stop a statement that another thread is running. Never raises."""

    @abstractmethod
    def close(self) -> None:
        """Undoes whatever is not committed. Never raises."""


class Database(Connection):
    """One table, in a transaction that keeps other loads of the table waiting."""

    table: str
    """The table's own name, as the list of loads has it."""

    def create_shared(self, statement: str) -> None:
        """For a table that loads of other tables use too."""
        self.execute(statement)

    def extend_shared(self, table: str, columns: Sequence[str]) -> None:
        """Adds columns, each given as its name and type, to a table that `create_shared` made."""
        for column in columns:
            self.execute(f"ALTER TABLE {table} ADD COLUMN {column}")

    @abstractmethod
    def qualified(self, table: str) -> str:
        """For SQL: a table that lives beside this one."""

    @abstractmethod
    def describe(self, table: str) -> Table | None: ...

    @abstractmethod
    def type_name(self, dtype: pl.DataType) -> str: ...

    @abstractmethod
    def prepare(self, frame: pl.DataFrame, context: Context) -> pl.DataFrame:
        """The frame with its times as the database can hold them."""

    @abstractmethod
    def insert(self, frame: pl.DataFrame, upsert_key: list[str]) -> dict[int, Fault]:
        """Stores every row but those that it gives a fault for."""


def quote(name: str) -> str:
    if not name or "\0" in name:
        raise RowmillError(f"a table or column cannot be called {name!r}: rename it")
    return '"' + name.replace('"', '""') + '"'


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(quote, names))


def on_conflict(names: Sequence[str], key: list[str]) -> str:
    if not key:
        return ""
    changed = [name for name in names if name not in key] or key[:1]
    updates = ", ".join(f"{quote(name)} = excluded.{quote(name)}" for name in changed)
    return f" ON CONFLICT ({listed(key)}) DO UPDATE SET {updates}"


def unaccounted(name: str, count: int) -> RowmillError:
    return RowmillError(f"{name} passed over {count:,} rows without a reason, as a trigger or rule can")
