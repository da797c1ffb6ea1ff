"""What the sink of one table needs from a kind of database."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal

import polars as pl
from msgspec import Struct

from rowmill.connectors.drift import Extent
from rowmill.connectors.sql.connection import Connection, Lacking, column_definitions, quote
from rowmill.connectors.sql.options import SqlOptions
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context
from rowmill.model.reject import Fault
from rowmill.model.schema import Field

ZONE_ADVICE = "set timezone, such as timezone=UTC in the URL, to the zone of the times without one"

TimeKind = Literal["zoned", "local"]
"""What a timestamp column holds."""


NO_TIMES_YET = "rowmill: its first value decides whether it has a time zone"
"""The comment on a timestamp column that rowmill creates. Later runs read it, so it must not change."""
INFERRED = "rowmill inferred these types"
"""The comment on a table that was made without a schema."""


class TableInfo(Struct):
    columns: dict[str, Field | None]
    """Each column's type as rowmill would cast to it; None where the database must read the text."""
    key: list[str]
    defaulted: frozenset[str]
    """The columns that may be given something other than null when an insert leaves them out."""
    numeric: frozenset[str]
    """The columns in which the database reads text as a number."""
    json_typed: frozenset[str] = frozenset()
    """The columns in which the database reads text as JSON."""
    is_inferred: bool = False
    """rowmill made the table without a schema, so nobody has said that its numbers cannot be codes."""
    generated: Sequence[str] = ()
    """The columns that the database computes. They are not among `columns`."""

    @property
    def text_columns(self) -> list[str]:
        return [name for name, field in self.columns.items() if field and field.type == "string"]

    @property
    def clock_columns(self) -> list[str]:
        """The columns that hold a time of day alone."""
        return [name for name, field in self.columns.items() if field and field.type == "time"]

    @property
    def typed_columns(self) -> list[str]:
        """The columns that hold numbers or times."""
        typed = ("integer", "number", "date", "datetime")
        return [
            name
            for name, field in self.columns.items()
            if name in self.numeric or (field and field.type in typed)
        ]


class Child(Struct, frozen=True):
    """A table that has a foreign key to another."""

    name: str
    identity: str
    """See `Target.identity`."""
    cascades: bool
    """The child's rows change when a row of its parent is deleted."""


class Target(ABC):
    """One table, as its kind of database loads it."""

    dialect: str | None = None
    """Set if the database makes columns of its own source's types. See `NativeColumn.dialect`."""
    max_columns: int
    nested: Literal["json", "arrays", "native"] = "json"
    """See `SinkSpec.nested`."""
    exact_decimals = False
    is_named_by_source = False
    """The table has its source's name, so a schema in that name may be missing, and is no other database."""
    connection: Connection
    wait: Callable[[], None]
    """Returns when no batch is being stored. Call it before a query, except in `insert` and `upsert`."""

    def __init__(self, name: str, options: SqlOptions) -> None:
        self.name, self.options = name, options
        self.table = options.table
        """After `open`: the table's own name, as the load ledger has it."""

    @abstractmethod
    def open(self, connection: Any, context: Context) -> None:
        """Find the table in a transaction that has begun, and keep other loads of it waiting."""

    @property
    def sql_name(self) -> str:
        return self.qualified(self.table)

    @property
    def identity(self) -> str:
        """Return a value that is equal for two names of one table. Call `open` first."""
        return self.column_identity(self.sql_name)

    @abstractmethod
    def children(self) -> list[Child]:
        """Return the other tables that have a foreign key to this one."""

    def count(self) -> int:
        return int(self.connection.execute(f"SELECT count(*) FROM {self.sql_name}")[0][0])

    def delete_rows(self) -> None:
        # Unlike TRUNCATE, it lets readers see the old rows until the commit.
        self.connection.execute(f"DELETE FROM {self.sql_name}")

    def prepare_commit(self) -> None:
        """Do the work that was put off, and raise if the table cannot be committed."""
        self.connection.check_constraints()

    def create_shared(self, statement: str) -> None:
        """Create a table that loads of other tables use too."""
        self.connection.execute(statement)

    def extend_shared(self, table: str, columns: Sequence[str]) -> None:
        """Adds columns, each given as its name and type, to a table that `create_shared` made."""
        for column in columns:
            self.connection.execute(f"ALTER TABLE {table} ADD COLUMN {column}")

    @abstractmethod
    def qualified(self, table: str) -> str:
        """Return the name, as SQL spells it, of a table that lives beside this one."""

    @abstractmethod
    def describe(self, table: str) -> TableInfo | None: ...

    @abstractmethod
    def type_name(self, dtype: pl.DataType) -> str: ...

    def native_type_name(self, types: Sequence[str]) -> str:
        """Return a new column's type, given the `NativeColumn.types` of a source of this `dialect`."""
        return types[0]

    def takes_text_of(self, column: str, types: Sequence[str]) -> bool:
        """Whether a column stores, unchanged, this `dialect`'s text of any value of a source's `types`."""
        return False

    def takes_as_it_is(self, column: str, dtype: pl.DataType) -> bool:
        """Whether a column stores every value of a type unchanged, so that they need no cast and no `fit`."""
        return False

    @abstractmethod
    def check_names(self, names: Sequence[str]) -> None:
        """Raise unless a new table can have these columns."""

    def allows_name(self, name: str) -> bool:
        """Whether a new table can have a column of this name."""
        try:
            self.check_names([name])
            quote(name)
        except RowmillError:
            return False
        return True

    def column_identity(self, name: str) -> str:
        """Equal for two names that the database takes for one column."""
        return name

    def column_definitions(
        self, types: Mapping[str, str], key: Sequence[str], required: Collection[str], unique: Collection[str]
    ) -> list[str]:
        """Return what goes between the brackets of the table's CREATE TABLE."""
        return column_definitions(types, key, required, unique)

    def create(
        self, definitions: Sequence[str], dtypes: dict[str, pl.DataType], *, is_inferred: bool
    ) -> None:
        """Create the table, for columns of these types."""
        comment = f"/* {INFERRED} */ " if is_inferred else ""
        self.connection.execute(f"CREATE TABLE {self.sql_name} ({comment}{', '.join(definitions)})")

    def unique_keys(self) -> list[list[str]]:
        """Return the columns of each unique constraint or index by which an upsert can find a row."""
        return []

    def add_column(self, name: str, dtype: pl.DataType | None, type_name: str) -> None:
        """Add a column before any row is stored. `dtype` is None if the type is a source's own."""
        self.connection.execute(f"ALTER TABLE {self.sql_name} ADD COLUMN {quote(name)} {type_name}")

    def widen_column(self, name: str, extent: Extent) -> tuple[str, str] | None:
        """Before any row is stored, give a column a type that holds `extent` and changes no stored value.

        Return its old and its new type; or None if it needs no other, or there is none.
        """
        return None

    def is_known_empty(self) -> bool:
        """Whether the table has no rows. Raises `Forbidden` for a user who may only insert."""
        return not self.connection.execute(f"SELECT 1 FROM {self.sql_name} LIMIT 1")

    @abstractmethod
    def time_kind(self, column: str, first: TimeKind) -> TimeKind:
        """What a timestamp column holds. One that is still open to either kind takes that of `first`."""

    @abstractmethod
    def fit(self, name: str, column: pl.Series) -> tuple[pl.Series, dict[int, Fault]]:
        """Return values as they are to be sent to this column, and the faults of those it would change."""

    @abstractmethod
    def insert(self, frame: pl.DataFrame, lacking: Lacking) -> dict[int, Fault]:
        """Stores the rows in order, and gives the faults of those that were refused.

        A column that a row lacks gets its default.
        """

    @abstractmethod
    def upsert(self, frame: pl.DataFrame, key: list[str]) -> dict[int, Fault]:
        """Stores every row but those that it gives a fault for."""
