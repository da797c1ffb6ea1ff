"""What the source of a table needs from a kind of database."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import polars as pl
from msgspec import Struct

from rowmill.connectors.sql.connection import quote
from rowmill.model.errors import UsageError
from rowmill.model.protocols import Context
from rowmill.model.reject import Fault
from rowmill.support.location import Location


class SourceColumn(Struct, frozen=True):
    """One column of a table or query."""

    name: str
    dtype: pl.DataType
    """The column's type in every frame. It may be `frames.JSON`, or Null if only the values can tell."""
    types: tuple[str, ...]
    """See `NativeColumn.types`."""
    required: bool = False
    is_number: bool = False
    """See `NativeColumn.is_number`."""


class Relation(Struct, frozen=True):
    """A table, a view or a query, as its database describes it."""

    name: str | None
    """The table's name in messages and rejects. None for a query."""
    sql: str
    """What follows FROM: a quoted name, or a query in brackets with an alias."""
    columns: Sequence[SourceColumn]
    key: Sequence[str] = ()


class Listed(Struct, frozen=True):
    """A table, or something like one, in a database's catalog."""

    name: str
    """As `Reader.describe_table` takes it."""
    schema: str = ""
    kind: str = "table"
    """Anything else, such as a view, is not taken by `table=*`."""


class Parameter(Struct, frozen=True):
    """A value in a statement, which never becomes SQL by plain formatting."""

    value: object


Sql = Sequence[str | Parameter]
"""The pieces of a statement or condition, in order: SQL, and the values between."""


def sql_of(pieces: Sql, bind: Callable[[object], str]) -> str:
    """Join the pieces. `bind` is called for each value in turn, and gives its marker or literal."""
    return "".join(bind(each.value) if isinstance(each, Parameter) else each for each in pieces)


class OpenTransaction(Struct, frozen=True):
    """Another session's transaction, whose rows a snapshot cannot see yet."""

    id: str
    age: float | None
    """Seconds since it began. None if this user may not know."""
    is_writing: bool


class Select(Struct, frozen=True):
    """The statement that reads a relation."""

    relation: Relation
    where: Sql = ()
    order_by: Sequence[str] = ()
    """Names of columns, which are sorted in ascending order."""

    def sql(self, quote: Callable[[str], str], bind: Callable[[object], str]) -> str:
        """Return the statement. `bind` is called for each value in turn, and gives its marker or literal."""
        names = ", ".join(quote(column.name) for column in self.relation.columns)
        statement = f"SELECT {names} FROM {self.relation.sql}"
        if self.where:
            statement += f" WHERE {sql_of(self.where, bind)}"
        if self.order_by:
            statement += f" ORDER BY {', '.join(map(quote, self.order_by))}"
        return statement


class Cells(Struct, frozen=True):
    """Rows as columns. Each mapping is by the column's name, and rows count from 0."""

    values: Mapping[str, pl.Series]
    """Every column, in its `SourceColumn.dtype`."""
    unheld: Mapping[str, dict[int, str]] = {}
    """See `NativeColumn.unheld`."""
    texts: Mapping[str, pl.Series] = {}
    """See `NativeColumn.texts`."""
    faults: Mapping[int, Fault] = {}
    """The rows that are rejects whatever the destination is. Their bad values belong in `unheld`."""


class Rows(Protocol):
    """Some rows as they came from the database. An implementation must be picklable."""

    def __len__(self) -> int: ...

    def decode(self) -> Cells:
        """Return the rows as columns. This is a pure function, and may run in another thread or process."""


class Reader(ABC):
    """One read-only snapshot of a database."""

    dialect: str
    """See `NativeColumn.dialect`."""
    name: str
    """The database's name in messages. It holds no secret."""
    path: str | None = None
    """The database's file, if it is one."""
    options: dict[str, str]
    """The URL's parameters that are not for the driver."""
    mixes_types = False
    """One column may hold numbers, text and bytes, which sort in that order."""
    shows_transactions = False
    """`open_transactions` tells of those that may commit late."""
    defers_surveys = False
    """Set by a caller that may read no row. A type that only the values tell then comes from a sample."""

    @abstractmethod
    def __init__(self, location: Location) -> None:
        """Take the URL apart, without connecting."""

    @abstractmethod
    def begin(self, context: Context) -> None:
        """Connect, and begin a transaction that cannot write. After `close`, this begins a new snapshot."""

    @abstractmethod
    def catalog(self) -> list[Listed]:
        """Return the users' tables, views and the like."""

    def own_rows(self, relation: Relation, copied: Sequence[Relation]) -> Relation:
        """Return a table without the rows that it shows of other tables, if those are `copied` too."""
        return relation

    @abstractmethod
    def describe_table(self, table: str) -> Relation | None:
        """Describe a table or view, or return None if there is none of this name."""

    @abstractmethod
    def describe_query(self, query: str) -> Relation:
        """Describe a query. Raises unless it is one statement that only reads."""

    def deferred_survey(self, relation: Relation) -> Callable[[], Sequence[SourceColumn]] | None:
        """If a relation's types are from a sample, return the call that finds those of all its rows."""
        return None

    def quote(self, name: str) -> str:
        """Return a column's name as SQL."""
        return quote(name)

    @abstractmethod
    def stream(self, select: Select, rows_a_batch: int) -> Iterator[Rows]:
        """Yield a statement's rows in bounded memory, and raise unless all of them have come."""

    def fetch(self, statement: Sql) -> Sequence[Sequence[Any]]:
        """Return the few rows of a statement, such as a cursor's highest value, as the driver gives them."""
        raise UsageError(f"{self.name} cannot be read by a cursor, or from a key")

    def exact(self, column: str) -> str:
        """Return the SQL by which `fetch` gives a quoted column's value, to be an equal `Parameter` later."""
        return column

    def limit_clause(self, count: int, offset: int) -> str:
        """Return what follows ORDER BY to keep `count` rows, after `offset` others."""
        return f"LIMIT {count} OFFSET {offset}"

    def identity(self) -> str:
        """Return what tells this database from others, however its URL is spelt. It holds no secret."""
        return os.path.realpath(self.path) if self.path else self.name

    def open_transactions(self) -> list[OpenTransaction]:
        """Return the database's other transactions as they are now, not as the snapshot has them."""
        return []

    @abstractmethod
    def close(self) -> None:
        """End the snapshot, even in the middle of a stream. This must be quick, and must not raise."""
