"""The tables that a source builds, and what loading them needs from a kind of database."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence

import polars as pl

from rowmill.connectors.sql.connection import Connection
from rowmill.model import frames
from rowmill.model.errors import UsageError
from rowmill.model.protocols import Context, EncodedBatch, WriteResult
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
            if table.is_stored and table.name not in self.made and self._has_rows(table):
                self.replaced.add(table.name)
            self._drop(table)

    def create(self, table: Table) -> None:
        self._create(table)
        self.made.add(table.name)

    def write(self, table: Table, encoded: EncodedBatch[pl.DataFrame]) -> WriteResult:
        left = self._store(table, encoded.payload) if encoded.rows else {}
        refused = [encoded.origin.reject(encoded.rows[at], fault) for at, fault in left.items() if fault]
        stored, dropped = len(encoded.rows) - len(left), len(left) - len(refused)
        return WriteResult(Counter({table.name: stored}), refused, Counter({table.name: dropped}))

    def has_emptied_a_table(self) -> bool:
        """Whether a rebuilt table is left empty. A script may have filled it, with no record read."""
        return not all(self._has_rows(each) for each in self.context.tables if each.name in self.replaced)

    def _has_rows(self, table: Table) -> bool:
        return bool(self.database.execute(f"SELECT 1 FROM {self.target(table)} LIMIT 1"))

    def _store(self, table: Table, frame: pl.DataFrame) -> dict[int, Fault | None]:
        """The rows that were not stored: each with its fault, or None if it was dropped."""
        keyed = bool(table.schema.primary_key)
        if not keyed or table.on_repeat == "replace":
            return dict(self.insert(table, frame, upsert=keyed))
        # Asking first is far quicker than having each repeat refused.
        left = {} if table.name in self.made else self._repeated(table, frame)
        going = [index for index in range(frame.height) if index not in left]
        faults = self.insert(table, frame[going] if left else frame, upsert=False) if going else {}
        if refused := [going[position] for position in faults]:
            left |= zip(refused, faults.values(), strict=True)
            left |= {
                refused[position]: each for position, each in self._repeated(table, frame[refused]).items()
            }
        return left

    def _repeated(self, table: Table, frame: pl.DataFrame) -> dict[int, Fault | None]:
        found = self.repeats(table, frame)
        columns, key = frames.columns_of(frame), table.schema.primary_key
        texts = [frames.as_text(columns[name]) for name in key] if found else []
        reason = f"the database has {'another' if table.on_repeat == 'check' else 'a'} row with this key"
        return {
            index: None
            if table.on_repeat == "drop" or (table.on_repeat == "check" and equal)
            else Fault(reason, ", ".join(key), ", ".join(str(each[index]) for each in texts))
            for index, equal in found.items()
        }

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
