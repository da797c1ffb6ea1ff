"""The tables of a source, and the database session through which a source has its own tables built."""

from abc import ABC, abstractmethod
from typing import Any, Literal

from msgspec import Struct

from rowmill.model.errors import RowmillError
from rowmill.model.schema import Schema

TableSet = Literal["one", "named", "built"]
"""What tables a source has: only `MAIN_TABLE`; `named` ones, which a database loads as it would any input;
or named ones that the source has `built` itself, through a database's `Session`."""


class ForeignKey(Struct, frozen=True):
    """Columns of a declared table that refer to the columns `references` of another table."""

    columns: tuple[str, ...]
    namespace: str
    table: str
    references: tuple[str, ...]


class Table(Struct, eq=False):
    """One of a source's tables.

    Its batches name it in `origin.table`, and are frames with its columns unless a step changes them.
    """

    name: str
    namespace: str
    """The database schema that the table belongs in, where the database has schemas."""
    schema: Schema
    sql_types: dict[str, str]
    """Each column's type, as PostgreSQL spells it."""
    annotations: dict[str, dict[str, str]] = {}
    """For each column, the ucd, utype and xtype that a VOTable gives it."""
    exact_names: frozenset[str] = frozenset()
    """Columns that SQL must quote. PostgreSQL has the others in lower case, so that scripts find them."""
    foreign_keys: tuple[ForeignKey, ...] = ()
    temporary: bool = False
    is_view: bool = False
    """The table is a view: only a database has it, and no batch names it."""
    on_repeat: Literal["refuse", "drop", "replace", "check"] = "refuse"
    """What to do with a row whose key the database has from before.

    `check` drops an equal row and refuses another.
    """
    params: dict[str, Any] = {}
    """Values that hold for the whole table. They are final when the source ends."""

    @property
    def is_stored(self) -> bool:
        """Whether the table's rows are a result of the run, at any destination."""
        return not (self.is_view or self.temporary)


MAIN_TABLE = Table("", "", Schema(()), {})
"""The table of a source that has just one. Its destination names it, and its batches give its columns.

Batches, rejects and reports have None for its name.
"""


class StatementFailed(RowmillError):
    """The database refused a statement, and the transaction can go on."""


class Session(ABC):
    """A database sink's one transaction. A source uses it only when all that it has yielded is flushed."""

    dialect: str
    """The kind of database, as its package in `connectors/sql` is called."""

    @abstractmethod
    def exists(self, table: Table) -> bool: ...

    @abstractmethod
    def drop(self, table: Table) -> None: ...

    @abstractmethod
    def create(self, table: Table) -> None:
        """Create a table with its primary key. For a view, only the namespace is made."""

    @abstractmethod
    def finish(self, table: Table) -> None:
        """Complete a table that `create` made, now that it has all its rows."""
