"""What the sink of declared tables needs from a kind of database."""

from abc import abstractmethod
from collections.abc import Sequence

import polars as pl

from rowmill.connectors.sql.connection import Connection
from rowmill.model.errors import UsageError
from rowmill.model.protocols import Context
from rowmill.model.reject import Fault
from rowmill.model.tables import Session, Table


class SqlSession(Session):
    def __init__(self, database: Connection) -> None:
        self.database = database
        self.made: set[str] = set()
        """Tables that this run has created."""
        self.replaced: set[str] = set()
        """Tables that had rows from before, and that this run has dropped."""

    def begin(self, context: Context) -> None:
        self.context = context
        seen: dict[str, Table] = {}
        for table in context.tables:
            if (other := seen.setdefault(self.target(table).lower(), table)) is not table:
                raise UsageError(
                    f"{self.database.name} takes {other.name} and {table.name} for one table: rename one"
                )
        # A table's rows may arrive before those that they refer to.
        self.database.begin(context, defer_constraints=True)

    def drop(self, table: Table) -> None:
        if self.exists(table):
            is_from_before = table.is_stored and table.name not in self.made
            if is_from_before and self.database.execute(f"SELECT 1 FROM {self.target(table)} LIMIT 1"):
                self.replaced.add(table.name)
            self._drop(table)

    def create(self, table: Table) -> None:
        self._create(table)
        self.made.add(table.name)

    @abstractmethod
    def target(self, table: Table) -> str:
        """Return a table's name as SQL spells it."""

    @abstractmethod
    def insert(self, table: Table, frame: pl.DataFrame, upsert: bool) -> dict[int, Fault]:
        """Stores every row but those that it gives a fault for."""

    @abstractmethod
    def repeats(self, table: Table, frame: pl.DataFrame) -> dict[int, bool]:
        """Return, for each row whose key the table has, whether the two rows are equal."""

    @abstractmethod
    def prepare_commit(self) -> None:
        """Raise if the run would leave a view or foreign key broken."""

    @abstractmethod
    def _drop(self, table: Table) -> None: ...

    @abstractmethod
    def _create(self, table: Table) -> None: ...


def required(table: Table) -> Sequence[str]:
    return [field.name for field in table.schema.fields if field.constraints.required]
