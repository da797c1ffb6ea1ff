"""The cursors and load ledgers that a database keeps, for `rowmill state`."""

from contextlib import AbstractContextManager, ExitStack
from typing import Self

from rowmill.connectors.sql import cursor_table, loads
from rowmill.connectors.sql.dialect import dialect_of
from rowmill.connectors.sql.options import SqlOptions
from rowmill.connectors.sql.target import Target
from rowmill.model.protocols import Context
from rowmill.support.location import Location


class DatabaseState(AbstractContextManager["DatabaseState"]):
    """One transaction on the state of the URL's table. Without one, or with `*`, it is of every table."""

    def __init__(self, location: Location, context: Context) -> None:
        self._dialect, self._context = dialect_of(location), context
        self._connection, query = self._dialect.connection.at(location)
        self._table = query.get("table") or "*"

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            cleanup.callback(self._connection.close)
            self._connection.begin(self._context, defer_constraints=False)
            self.targets = [self._open(self._table)]
            if self._table == "*" or self._table.endswith(".*"):
                names = self._table_names(self.targets[0])
                self.targets = [self._open(self._table.removesuffix("*") + name) for name in names]
            cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def name_of(self, target: Target) -> str:
        return f"{self._connection.name} (table {target.table})"

    def loads(self, target: Target) -> list[tuple[str, str]]:
        """Return the name and time of each input that a table has had."""
        query = (
            f"SELECT source, loaded_at FROM {target.qualified(loads.TABLE)} WHERE table_name = ? ORDER BY 2"
        )
        return target.connection.execute(query, (target.table,)) if target.describe(loads.TABLE) else []

    def forget_loads(self, target: Target) -> None:
        loads.LoadLedger(target, self._context).forget()

    def commit(self) -> None:
        self._connection.commit()

    def _open(self, table: str) -> Target:
        target = self._dialect.target(self._connection.name, SqlOptions(table=table))
        target.wait = lambda: None
        target.open(self._connection, self._context)
        return target

    def _table_names(self, beside: Target) -> list[str]:
        """Return the tables that have any state, in the order in which loads lock them."""
        kept = [beside.qualified(each) for each in (cursor_table.TABLE, loads.TABLE) if beside.describe(each)]
        rows = [row for each in kept for row in beside.connection.execute(f"SELECT table_name FROM {each}")]
        return sorted({name for (name,) in rows}, key=str.lower)
