"""Declared tables in a SQLite file."""

import re
from urllib import parse

import polars as pl

from rowmill.connectors.sql.connection import column_definitions, listed, quote
from rowmill.connectors.sql.session import SqlSession, required
from rowmill.connectors.sql.sqlite.connection import SqliteConnection, storable
from rowmill.model import frames, spelling
from rowmill.model.batch import rows_without
from rowmill.model.errors import RowmillError, text_of
from rowmill.model.message import Message, Public
from rowmill.model.protocols import Context
from rowmill.model.reject import Fault
from rowmill.model.tables import Table
from rowmill.schema.table_frames import dtype_of_sql

_TYPES = {pl.Float64: "REAL", pl.Boolean: "BOOLEAN", pl.Binary: "BLOB", pl.List: "JSON TEXT"}
_TYPES |= {pl.Date: "DATE", pl.Time: "TIME", pl.Datetime: "DATETIME", pl.String: "TEXT"}
# SQLite keeps a table's CREATE as it was written, so a comment there can say whose the table is.
_OWNER = re.compile(r"/\* namespace (\S+) \*/")
_NO_NAN = "SQLite would store NaN as null: make it None, as nanIsNULL does, or use another output"
_CHILDREN = """
    SELECT DISTINCT child.name FROM sqlite_master AS child, pragma_foreign_key_list(child.name) AS link
    WHERE child.type = 'table' AND (link."table" = ?1 COLLATE NOCASE OR child.name = ?1 COLLATE NOCASE)
"""


class SqliteSession(SqlSession):
    dialect = "sqlite"
    database: SqliteConnection

    def begin(self, context: Context) -> None:
        # With foreign keys on, dropping a table would delete other tables' rows. They are checked at the end.
        self.database.enforces_foreign_keys = False
        super().begin(context)
        made = self.database.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'")
        self.owners = {
            name.lower(): parse.unquote(found[1]) for name, text in made if (found := _OWNER.search(text))
        }
        """The namespace of each table, both in lower case."""
        self.declared = {table.name.lower(): table for table in context.tables}
        for name, table in self.declared.items():
            if (owner := self.owners.setdefault(name, table.namespace.lower())) != table.namespace.lower():
                raise RowmillError.public(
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
        for child in {child for name in self.declared for (child,) in execute(_CHILDREN, (name,))}:
            count, parent = execute("SELECT count(*), parent FROM pragma_foreign_key_check(?)", (child,))[0]
            if count:
                raise RowmillError.public(
                    f"{self.database.name}: {count:,} rows of {child} would break its foreign key to {parent}"
                )
        for view, error in self._broken_views().items():
            if view not in self._broken_before:
                raise RowmillError(Message("{}, so the view {} would not work", text_of(error), Public(view)))

    def insert(self, table: Table, frame: pl.DataFrame, upsert: bool) -> dict[int, Fault]:
        faults: dict[int, Fault] = {}
        for name, column in frames.columns_of(frame).items():
            if column.dtype.is_float():
                faults |= dict.fromkeys(column.is_nan().arg_true(), Fault(_NO_NAN, name))
        key = list(table.schema.primary_key) if upsert else []
        kept = rows_without(frame.height, sorted(faults))
        rows = _storable(frames.without(frame, faults))
        return faults | {
            kept[at]: each for at, each in self.database.insert_rows(table.name, rows, key).items()
        }

    def repeats(self, table: Table, frame: pl.DataFrame) -> dict[int, bool]:
        marks = {name: f"?{number}" for number, name in enumerate(frame.columns, 1)}
        key = table.schema.primary_key
        query = (
            f"SELECT ({listed(frame.columns)}) IS ({', '.join(marks.values())}) FROM {self.target(table)} "
        )
        query += f"WHERE ({listed(key)}) = ({', '.join(marks[name] for name in key)})"
        with self.database.explained():
            execute = self.database.driver.execute
            found = [execute(query, row).fetchone() for row in _storable(frame).rows()]
        return {index: bool(row[0]) for index, row in enumerate(found) if row}

    def _drop(self, table: Table) -> None:
        self.database.execute(f"DROP {self._kind(table)} {self.target(table)}")

    def _create(self, table: Table) -> None:
        if table.is_view:
            return
        key = table.schema.primary_key
        # A lone INTEGER key would be the row's number, which SQLite makes up in place of a null.
        types = {
            name: _TYPES.get(
                dtype_of_sql(table.sql_types[name]).base_type(), "INT" if key == (name,) else "INTEGER"
            )
            for name in table.schema.names
        }
        parts = column_definitions(types, key, [*key, *required(table)])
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


def _storable(frame: pl.DataFrame) -> pl.DataFrame:
    columns = frames.columns_of(frame)
    return frames.frame_of({name: storable(each, spelling.as_text) for name, each in columns.items()})
