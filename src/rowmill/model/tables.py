"""Tables that a source declares, and the database session through which it has them built."""

from abc import ABC, abstractmethod
from typing import Any, Literal

from msgspec import Struct

from rowmill.model.errors import RowmillError
from rowmill.model.schema import Schema


class ForeignKey(Struct, frozen=True):
    columns: tuple[str, ...]
    namespace: str
    table: str
    references: tuple[str, ...]


class Table(Struct, eq=False):
    """Batches name it in `origin.table`. They are frames with its columns, unless a step changes them."""

    name: str
    namespace: str
    """The database schema that it belongs in, where the database has schemas."""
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
    """Only a database has it, and no batch names it."""
    rebuilt: bool = True
    """What an earlier run left in it is replaced, not added to."""
    on_repeat: Literal["refuse", "drop", "replace", "check"] = "refuse"
    """For a row whose key the database has from before. `check` drops an equal row and refuses another."""
    params: dict[str, Any] = {}
    """Values that hold for the whole table. They are final when the source ends."""

    @property
    def is_stored(self) -> bool:
        """Its rows are a result of the run, at any destination."""
        return not (self.is_view or self.temporary)


class StatementFailed(RowmillError):
    """The database refused it, and the transaction can go on."""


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
        """With its primary key. For a view, only the namespace is made."""

    @abstractmethod
    def finish(self, table: Table) -> None:
        """A table that `create` made has all its rows."""
