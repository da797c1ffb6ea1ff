"""SQLite: `sqlite:///relative.db?table=T`, or four slashes for an absolute path."""

import re
from typing import Any

import polars as pl

from rowmill.connectors.sql.database import Database, Table, quote
from rowmill.connectors.sql.options import SqlOptions
from rowmill.connectors.sql.sink import SqlSink
from rowmill.connectors.sql.sqlite_connection import SqliteConnection, path_of
from rowmill.core import frames
from rowmill.core.errors import RowmillError
from rowmill.core.location import Location, readable
from rowmill.core.options import parse_options
from rowmill.core.protocols import Context
from rowmill.core.reject import Fault
from rowmill.core.schema.model import Field, Type

# The first that a declared type matches, much as SQLite itself decides.
_TYPES: list[tuple[str, Type]] = [
    ("INT", "integer"),
    ("CHAR|CLOB|TEXT|BLOB|^$|^ANY$", "string"),
    ("REAL|FLOA|DOUB|NUMERIC|DECIMAL", "number"),
    ("BOOL", "boolean"),
    ("DATETIME|TIMESTAMP", "datetime"),
    ("DATE", "date"),
    ("TIME", "time"),
]


class SqliteSink(SqlSink):
    def __init__(self, location: Location, **options: Any) -> None:
        path = path_of(location)
        chosen = parse_options(SqlOptions, location.query | options, readable(path))
        super().__init__(Sqlite(path, chosen.table), chosen)


class Sqlite(SqliteConnection, Database):
    def __init__(self, path: str, table: str) -> None:
        super().__init__(f"{readable(path)} (table {table})", path, foreign_keys=True)
        self.table = table

    def begin(self, context: Context, defer_constraints: bool) -> None:
        super().begin(context, defer_constraints)
        spelt = self.execute("SELECT name FROM sqlite_master WHERE name = ? COLLATE NOCASE", (self.table,))
        self.table = spelt[0][0] if spelt else self.table

    def qualified(self, table: str) -> str:
        return quote(table)

    def describe(self, table: str) -> Table | None:
        if not (columns := self.execute("SELECT name, upper(type), pk FROM pragma_table_info(?)", (table,))):
            return None
        children = self.execute(
            "SELECT DISTINCT child.name FROM sqlite_master AS child, "
            "pragma_foreign_key_list(child.name) AS link "
            'WHERE link."table" = ?1 COLLATE NOCASE AND child.name <> ?1 '
            "AND link.on_delete NOT IN ('NO ACTION', 'RESTRICT')",
            (table,),
        )
        kinds = {
            name: next((kind for shape, kind in _TYPES if re.search(shape, declared)), None)
            for name, declared, _ in columns
        }
        if table == self.table:
            self._numeric = {name for name, kind in kinds.items() if kind is None}
        key = [name for name, _, place in sorted(columns, key=lambda column: column[2]) if place]
        return Table(
            {name: kind and Field(name, kind) for name, kind in kinds.items()},
            key,
            [row[0] for row in children],
        )

    def type_name(self, dtype: pl.DataType) -> str:
        if dtype.is_integer() or dtype.is_float():
            return "INTEGER" if dtype.is_integer() else "REAL"
        names = {
            pl.Boolean: "BOOLEAN",
            pl.Date: "DATE",
            pl.Time: "TIME",
            pl.Datetime: "DATETIME",
            pl.Binary: "BLOB",
        }
        # SQLite would turn a decimal into a float, so it is text.
        return "DATETIME" if dtype == frames.MOMENT else names.get(dtype.base_type(), "TEXT")

    def prepare(self, frame: pl.DataFrame, context: Context) -> pl.DataFrame:
        """Times are ISO 8601 text, each with its zone."""
        lowered = [name.encode().lower() for name in frame.columns]
        if len(set(lowered)) < len(lowered):
            twice = next(name for name in frame.columns if lowered.count(name.encode().lower()) > 1)
            raise RowmillError(
                f"SQLite takes two fields for one column, {twice}, whatever their case: rename one"
            )
        return frame

    def insert(self, frame: pl.DataFrame, upsert_key: list[str]) -> dict[int, Fault]:
        columns = frames.columns_of(frame)
        not_a_number = Fault("SQLite would store NaN as null")
        faults = {
            index: not_a_number
            for each in columns.values()
            if each.dtype.is_float()
            for index in each.is_nan().arg_true()
        }
        for name in self._numeric.intersection(columns):  # a type that SQLite does not know is numeric
            if columns[name].dtype == pl.String:
                texts = columns[name]
                number = texts.str.strip_chars().cast(pl.Float64, strict=False)
                same = (number.cast(pl.String) == texts) | texts.str.contains("^(0|-?[1-9][0-9]{0,17})$")
                fault = Fault("SQLite would store it as another number: declare the column TEXT", name)
                faults |= dict.fromkeys((number.is_finite() & ~same).arg_true(), fault)
        rows = list(zip(*map(_values, columns.values()), strict=True))
        return faults | self.insert_rows(self.table, frame.columns, rows, upsert_key, faults)


def _values(column: pl.Series) -> list[Any]:
    dtype = column.dtype
    native = dtype.is_integer() or dtype.is_float() or dtype in (pl.String, pl.Boolean, pl.Binary)
    return frames.to_values(column) if native else frames.as_text(column).to_list()
