"""Declared tables in a SQLite file. It has no schemas, so NAMESPACE.NAME in users' SQL becomes NAME."""

import re
from collections.abc import Callable
from datetime import date, time
from decimal import Decimal
from typing import IO, Any
from urllib import parse

import polars as pl

from rowmill.config.options import parse_options
from rowmill.connectors.sql import sqlite_copy, statements
from rowmill.connectors.sql.database import listed, quote
from rowmill.connectors.sql.options import TablesOptions
from rowmill.connectors.sql.session import Result, SqlSession, required
from rowmill.connectors.sql.sqlite_connection import SqliteConnection, path_of
from rowmill.connectors.sql.tables_sink import TablesSink
from rowmill.model import frames, spelling, values
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context
from rowmill.model.reject import Fault
from rowmill.model.tables import Table
from rowmill.schema.table_frames import dtype_of_sql
from rowmill.support.location import Location, readable

_TYPES = {pl.Float64: "REAL", pl.Boolean: "BOOLEAN", pl.Binary: "BLOB", pl.List: "JSON TEXT"}
_TYPES |= {pl.Date: "DATE", pl.Time: "TIME", pl.Datetime: "DATETIME", pl.String: "TEXT"}
# SQLite keeps a table's CREATE as it was written, so a comment there can say whose the table is.
_OWNER = re.compile(r"/\* namespace (\S+) \*/")
# PostgreSQL's usual way of writing a view, which SQLite cannot read.
_VIEW = re.compile(
    rf"CREATE\s+(OR\s+REPLACE\s+)?(?:MATERIALIZED\s+)?VIEW\s+({statements.NAME})(.*?\bAS)\b\s*(\(?)",
    re.IGNORECASE | re.DOTALL,
)
_CHILDREN = """
    SELECT DISTINCT child.name FROM sqlite_master AS child, pragma_foreign_key_list(child.name) AS link
    WHERE child.type = 'table' AND (link."table" = ?1 COLLATE NOCASE OR child.name = ?1 COLLATE NOCASE)
"""


class SqliteTablesSink(TablesSink):
    def __init__(self, location: Location, **options: Any) -> None:
        path = path_of(location)
        chosen = parse_options(TablesOptions, location.query | options, readable(path))
        # With foreign keys on, dropping a table would delete other tables' rows. They are checked at the end.
        super().__init__(SqliteSession(SqliteConnection(readable(path), path, foreign_keys=False)), chosen)


class SqliteSession(SqlSession):
    database: SqliteConnection

    def begin(self, context: Context) -> None:
        super().begin(context)
        made = self.database.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'")
        self._owners = {
            name.lower(): parse.unquote(found[1]) for name, text in made if (found := _OWNER.search(text))
        }
        self._declared = {table.name.lower(): table for table in context.tables}
        for name, table in self._declared.items():
            if (owner := self._owners.setdefault(name, table.namespace.lower())) != table.namespace.lower():
                raise RowmillError(
                    f"{self.database.name} has a table {name} from {owner}, and SQLite has no schemas "
                    f"to keep {table.namespace}.{name} apart from it: name another file"
                )
        self._broken_before = self._broken_views()

    def target(self, table: Table) -> str:
        return quote(table.name)

    def exists(self, table: Table) -> bool:
        return self._kind(table) is not None

    def finish(self, table: Table) -> None:
        """SQLite has a table's foreign keys from its creation on."""

    def prepare_commit(self) -> None:
        execute = self.database.execute
        for child in {child for name in self._declared for (child,) in execute(_CHILDREN, (name,))}:
            count, parent = execute("SELECT count(*), parent FROM pragma_foreign_key_check(?)", (child,))[0]
            if count:
                raise RowmillError(
                    f"{self.database.name}: {count:,} rows of {child} would break its foreign key to {parent}"
                )
        for view, error in self._broken_views().items():
            if view not in self._broken_before:
                raise RowmillError(f"{error}, so the view {view} would not work")

    def insert(self, table: Table, frame: pl.DataFrame, upsert: bool) -> dict[int, Fault]:
        """SQLite has no NaN. It is stored as a missing number, and so a required column refuses it."""
        faults: dict[int, Fault] = {}
        needed = required(table)
        for name, column in frames.columns_of(frame).items():
            if not (column.dtype.is_float() and len(indexes := column.is_nan().arg_true())):
                continue
            if name in needed:
                faults |= dict.fromkeys(
                    indexes, Fault("is required, and SQLite would store NaN as null", name)
                )
            else:
                self.context.warn("has NaN, which SQLite stores as NULL", [f"{table.name}.{name}"])
        key = list(table.schema.primary_key) if upsert else []
        return faults | self.database.insert_rows(table.name, frame.columns, _rows(frame), key, faults)

    def repeats(self, table: Table, frame: pl.DataFrame) -> dict[int, bool]:
        marks = {name: f"?{number}" for number, name in enumerate(frame.columns, 1)}
        key = table.schema.primary_key
        query = (
            f"SELECT ({listed(frame.columns)}) IS ({', '.join(marks.values())}) FROM {self.target(table)} "
        )
        query += f"WHERE ({listed(key)}) = ({', '.join(marks[name] for name in key)})"
        with self.database.explained():
            execute = self.database.driver.execute
            found = [execute(query, row).fetchone() for row in _rows(frame)]
        return {index: bool(row[0]) for index, row in enumerate(found) if row}

    def copy(self, statement: str, file: IO[Any]) -> int:
        with self.connection.savepoint():
            return sqlite_copy.copy(self.database, statements.requalified(statement, self._prefix), file)

    def _drop(self, table: Table) -> None:
        self.database.execute(f"DROP {self._kind(table)} {self.target(table)}")

    def _create(self, table: Table) -> None:
        if table.is_view:
            return
        parts, key, needed = [], table.schema.primary_key, required(table)
        for name in table.schema.names:
            # A lone INTEGER key would be the row's number, which SQLite makes up in place of a null.
            whole = "INT" if key == (name,) else "INTEGER"
            kind = _TYPES.get(dtype_of_sql(table.sql_types[name]).base_type(), whole)
            not_null = name in key or name in needed
            parts.append(f"{quote(name)} {kind}{' NOT NULL' * not_null}")
        parts += [f"PRIMARY KEY ({listed(key)})"] if key else []
        parts += [
            f"FOREIGN KEY ({listed(each.columns)}) REFERENCES {quote(each.table)} ({listed(each.references)})"
            for each in table.foreign_keys
        ]
        self.database.execute(
            f"CREATE {'TEMP ' * table.temporary}TABLE {self.target(table)} "
            f"(/* namespace {parse.quote(table.namespace.lower())} */ {', '.join(parts)})"
        )

    def _kind(self, table: Table) -> str | None:
        found = self.database.execute(
            f"SELECT type FROM sqlite_{'temp_' * table.temporary}master "
            "WHERE name = ? COLLATE NOCASE AND type IN ('table', 'view')",
            (table.name,),
        )
        return found[0][0] if found else None

    def _broken_views(self) -> dict[str, RowmillError]:
        """SQLite looks at a view only when it is used."""
        broken = {}
        for (view,) in self.database.execute("SELECT name FROM sqlite_master WHERE type = 'view'"):
            try:
                self.database.execute(f"SELECT * FROM {quote(view)} LIMIT 0")
            except RowmillError as error:
                broken[view] = error
        return broken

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
        if second in self._owners:
            return "" if self._owners[second] == first else None
        # A table may be called like its namespace, and then this may be one of its columns.
        table = self._declared.get(first)
        is_column = table is not None and second in map(str.lower, table.schema.names)
        return "" if first in self._owners.values() and not is_column else None


def _rows(frame: pl.DataFrame) -> list[tuple[Any, ...]]:
    columns = (
        each if each.dtype.is_numeric() or each.dtype in (pl.Boolean, pl.Binary) else spelling.as_text(each)
        for each in frames.columns_of(frame).values()
    )
    return list(zip(*(each.to_list() for each in columns), strict=True))


def _parameter(value: Any) -> Any:
    """As a column of its type holds it."""
    if isinstance(value, list):
        return values.text_of(spelling.spelt(value))
    if isinstance(value, date | time):
        return value.isoformat()
    return str(value) if isinstance(value, Decimal) else value
