"""What a session does in any kind of database."""

import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import IO, Any

import polars as pl
from msgspec import Struct

from rowmill.connectors.sql import statements
from rowmill.connectors.sql.database import Connection
from rowmill.connectors.sql.dbapi import UserConnection
from rowmill.connectors.sql.statements import Parameters
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.protocols import Context
from rowmill.model.reject import Fault
from rowmill.model.tables import Session, StatementFailed, Table

_BEGINS_OR_COMMITS = re.compile(r"(BEGIN|START|COMMIT|END)\b", re.IGNORECASE)
_GIVES_UP = re.compile(r"(ROLLBACK|ABORT|PREPARE\s+TRANSACTION)\b(?!.*\bTO\b)", re.IGNORECASE | re.DOTALL)


class Result(Struct):
    names: list[str] = []
    rows: list[tuple[Any, ...]] = []
    count: int = -1
    """Rows that the statement gave or changed."""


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

    def run_script(self, script: str, forgiving: bool = False) -> None:
        for statement in statements.split(script):
            try:
                self._run_within(statement, {})
            except RowmillError:
                if not forgiving:
                    raise
                self.context.warn("SQL that failed, where that is allowed", [statements.excerpt(statement)])

    def query(self, statement: str, parameters: Parameters = None) -> tuple[list[str], list[tuple[Any, ...]]]:
        result = self.run(statement, parameters)
        return result.names, result.rows

    @property
    def connection(self) -> UserConnection:
        return UserConnection(self)

    def run(self, text: str, parameters: Parameters = None) -> Result:
        """The result is that of the last statement."""
        result, marked = Result(), dict[str, Any]()
        for statement in statements.split(statements.bound(text, parameters, self._marker(marked))):
            result = self._run_within(statement, marked)
        return result

    def _run_within(self, statement: str, marked: dict[str, Any]) -> Result:
        """The run is one transaction, whatever a script says."""
        if _BEGINS_OR_COMMITS.match(statement):
            return Result()
        if _GIVES_UP.match(statement):
            raise RowmillError(
                f"{statements.excerpt(statement)} would end the run's one transaction: use a savepoint"
            )
        try:
            return self._run(statement, marked)
        except RowmillError as error:
            raise StatementFailed(f"{error}, in {statements.excerpt(statement)}") from error

    @abstractmethod
    def target(self, table: Table) -> str:
        """Its name, for SQL."""

    @abstractmethod
    def insert(self, table: Table, frame: pl.DataFrame, upsert: bool) -> dict[int, Fault]:
        """Stores every row but those that it gives a fault for."""

    @abstractmethod
    def repeats(self, table: Table, frame: pl.DataFrame) -> dict[int, bool]:
        """For each row whose key the table has, whether the two rows are equal."""

    @abstractmethod
    def copy(self, statement: str, file: IO[Any]) -> int:
        """A user's COPY, from or to `file`. Gives the number of rows."""

    @abstractmethod
    def prepare_commit(self) -> None:
        """Fails if the run would leave a view or foreign key broken."""

    @abstractmethod
    def _drop(self, table: Table) -> None: ...

    @abstractmethod
    def _create(self, table: Table) -> None: ...

    @abstractmethod
    def _marker(self, marked: dict[str, Any]) -> Callable[[Any], str]:
        """What gives a value's SQL: a literal, or the name under which it puts the value in `marked`."""

    @abstractmethod
    def _run(self, statement: str, marked: dict[str, Any]) -> Result: ...


def required(table: Table) -> Sequence[str]:
    return [field.name for field in table.schema.fields if field.constraints.required]
