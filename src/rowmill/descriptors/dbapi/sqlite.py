"""Users' SQL in SQLite. It has no schemas, so NAMESPACE.NAME becomes NAME."""

import re
from collections.abc import Callable
from datetime import date, time
from decimal import Decimal
from typing import IO, Any

from rowmill.connectors.sql.sqlite.connection import SqliteConnection
from rowmill.connectors.sql.sqlite.session import SqliteSession
from rowmill.descriptors.dbapi import sqlite_copy, statements
from rowmill.descriptors.dbapi.connection import Result
from rowmill.descriptors.dbapi.script_session import ScriptSession
from rowmill.model import spelling, values

# PostgreSQL's usual way of writing a view, which SQLite cannot read.
_VIEW = re.compile(
    rf"CREATE\s+(OR\s+REPLACE\s+)?(?:MATERIALIZED\s+)?VIEW\s+({statements.NAME})(.*?\bAS)\b\s*(\(?)",
    re.IGNORECASE | re.DOTALL,
)


class Scripts(ScriptSession):
    session: SqliteSession
    database: SqliteConnection

    def copy(self, statement: str, file: IO[Any]) -> int:
        with self.connection.savepoint():
            return sqlite_copy.copy(self.database, statements.requalified(statement, self._prefix), file)

    def _marker(self, marked: dict[str, Any]) -> Callable[[Any], str]:
        def mark(value: Any) -> str:
            marked[name := f"p{len(marked)}"] = _parameter(values.plain(value))
            return f":{name}"

        return mark

    def _run(self, statement: str, marked: dict[str, Any]) -> Result:
        statement = statements.requalified(statement, self._prefix)
        if view := _VIEW.match(statement):
            replacing, name, columns, bracket = view.groups()
            if replacing:
                self.database.execute(f"DROP VIEW IF EXISTS {name}")
            statement = (
                f"CREATE VIEW {name}{columns} {bracket and 'SELECT * FROM ('}{statement[view.end() :]}"
            )
        with self.database.explained():
            cursor = self.database.driver.execute(statement, marked)
            rows = cursor.fetchall()
        names = [column[0] for column in cursor.description or ()]
        return Result(names, rows, len(rows) if names else cursor.rowcount)

    def _prefix(self, first: str, second: str) -> str | None:
        first, second = first.lower(), second.lower()
        if second in self.session.owners:
            return "" if self.session.owners[second] == first else None
        # A table may be called like its namespace, and then this may be one of its columns.
        table = self.session.declared.get(first)
        is_column = table is not None and second in map(str.lower, table.schema.names)
        return "" if first in self.session.owners.values() and not is_column else None


def _parameter(value: Any) -> Any:
    """As a column of its type holds it."""
    if isinstance(value, list):
        return values.text_of(spelling.spelt(value))
    if isinstance(value, date | time):
        return value.isoformat()
    return str(value) if isinstance(value, Decimal) else value
