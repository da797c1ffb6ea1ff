"""One table in PostgreSQL."""

import re
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import polars as pl

from rowmill.connectors.sql.database import (
    Database,
    Table,
    listed,
    on_conflict,
    quote,
)
from rowmill.connectors.sql.options import SqlOptions
from rowmill.connectors.sql.postgres_connection import Merge, PostgresConnection, check_length, login_of
from rowmill.connectors.sql.sink import SqlSink
from rowmill.core import frames
from rowmill.core.location import Location
from rowmill.core.options import parse_options
from rowmill.core.protocols import Context
from rowmill.core.reject import Fault
from rowmill.core.schema.model import Field, Type
from rowmill.core.schema.numbers import DECIMAL_DIGITS
from rowmill.core.typed_table import TypedTable

STAGE = "pg_temp.rowmill_stage"

_TYPES: dict[str, Type] = {
    "smallint": "integer",
    "integer": "integer",
    "bigint": "integer",
    "boolean": "boolean",
}
_TYPES |= {"real": "number", "double precision": "number", "date": "date", "time without time zone": "time"}
_TYPES |= {"timestamp without time zone": "datetime", "timestamp with time zone": "datetime"}
_TYPES |= {"text": "string", "character varying": "string", "character": "string"}
_NAMES = {
    pl.Boolean: "boolean",
    pl.Date: "date",
    pl.Time: "time",
    pl.Binary: "bytea",
    pl.UInt64: "numeric(20)",
}

_COLUMNS = """
    SELECT attname, format_type(coalesce(nullif(typbasetype, 0), atttypid), greatest(atttypmod, typtypmod)),
           array_position(indkey::smallint[], attnum)
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
    LEFT JOIN pg_index ON indrelid = attrelid AND indisprimary
    WHERE attrelid = to_regclass(?) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
# The columns that a constraint could refuse if an insert left them out, and what such an insert gives them.
_CONSTRAINED = """
    SELECT attname, concat('(', coalesce(pg_get_expr(adbin, adrelid), typdefault, 'NULL'), ')::',
                           format_type(atttypid, atttypmod))
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
    LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
    WHERE attrelid = to_regclass(?) AND attnum > 0 AND attgenerated = '' AND attidentity = ''
    AND (attnotnull AND adbin IS NULL OR EXISTS (
        SELECT FROM pg_constraint WHERE conrelid = attrelid AND contype = 'c' AND attnum = ANY (conkey)))
"""
_CASCADES = """
    SELECT DISTINCT conrelid::regclass::text FROM pg_constraint
    WHERE confrelid = to_regclass(?) AND conrelid <> confrelid AND confdeltype NOT IN ('a', 'r')
"""
_HOME = (
    "SELECT nspname, relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE "
    "pg_class.oid = to_regclass(?)"
)


class PostgresSink(SqlSink):
    def __init__(self, location: Location, **options: Any) -> None:
        login, ours = login_of(location)
        chosen = parse_options(SqlOptions, ours | options, str(location))
        super().__init__(Postgres(f"{location} (table {chosen.table})", login, chosen.table), chosen)


class Postgres(PostgresConnection, Database):
    def __init__(self, name: str, login: dict[str, str], table: str) -> None:
        super().__init__(name, login)
        self._schema, _, self.table = table.partition(".") if "." in table else ("", "", table)
        self._times: TypedTable | None = None
        self._staged = False

    def begin(self, context: Context, defer_constraints: bool) -> None:
        super().begin(context, defer_constraints)
        self._context = context
        given = ".".join(quote(part) for part in (self._schema, self.table) if part)
        # An unquoted name in CREATE TABLE is stored in lower case.
        if home := self.execute(_HOME, (given,)) or self.execute(_HOME, (given.lower(),)):
            self._schema, self.table = home[0]
        self._schema = self._schema or self.execute("SELECT coalesce(current_schema(), 'public')")[0][0]
        check_length([self.table])
        self.lock(self.qualified(self.table))

    def create_shared(self, statement: str) -> None:
        """In a transaction of its own: in this one, it would keep the others waiting, and then fail them."""
        with closing(PostgresConnection(self.name, self._login)) as brief:
            brief.begin(self._context, defer_constraints=False)
            brief.lock(statement)
            brief.execute(statement)
            brief.commit()

    def extend_shared(self, table: str, columns: Sequence[str]) -> None:
        added = ", ".join(f"ADD COLUMN IF NOT EXISTS {column}" for column in columns)
        self.create_shared(f"ALTER TABLE {table} {added}")

    def qualified(self, table: str) -> str:
        return f"{quote(self._schema)}.{quote(table)}"

    def describe(self, table: str) -> Table | None:
        if not (columns := self.execute(_COLUMNS, (self.qualified(table),))):
            return None
        if table == self.table:
            self._declared = {name: declared for name, declared, _ in columns}
        key = [name for _, name in sorted((place, name) for name, _, place in columns if place is not None)]
        children = [row[0] for row in self.execute(_CASCADES, (self.qualified(table),))]
        return Table({name: _field(name, declared) for name, declared, _ in columns}, key, children)

    def type_name(self, dtype: pl.DataType) -> str:
        if isinstance(dtype, pl.Datetime):
            return "timestamptz" if dtype.time_zone else "timestamp"
        if isinstance(dtype, pl.Decimal):
            return f"numeric({dtype.precision}, {dtype.scale})"
        other = "bigint" if dtype.is_integer() else "double precision" if dtype.is_float() else "text"
        return "jsonb" if dtype.is_nested() else _NAMES.get(dtype.base_type(), other)

    def prepare(self, frame: pl.DataFrame, context: Context) -> pl.DataFrame:
        check_length(frame.columns)
        times = self._times = self._times or TypedTable(context)
        columns = frames.columns_of(frame).items()
        return frames.frame_of(
            {
                name: each if each.dtype == frames.JSON else times.fit_column(name, each)
                for name, each in columns
            }
        )

    def insert(self, frame: pl.DataFrame, upsert_key: list[str]) -> dict[int, Fault]:
        target, names = self.qualified(self.table), listed(frame.columns)
        if upsert_key and not self._staged:
            self.execute(f"CREATE TEMP TABLE {STAGE} ON COMMIT DROP AS SELECT * FROM {target} LIMIT 0")
            self._constrained: dict[str, str] = dict(self.execute(_CONSTRAINED, (target,)))
            self._staged = True
        copy = f"COPY {STAGE if upsert_key else target} ({names}) FROM STDIN (FORMAT csv)"
        merge = Merge(STAGE, self._upsert(frame.columns, upsert_key)) if upsert_key else None
        faults = self._rounded(frame)
        return faults | self.copy_rows(frame, copy, merge, faults)

    def _upsert(self, names: list[str], key: list[str]) -> str:
        """PostgreSQL checks the row to insert before it finds the key, so that row borrows stored values."""
        target = self.qualified(self.table)
        borrowed = {
            name: f"CASE WHEN stored.{quote(key[0])} IS NULL THEN {default} ELSE stored.{quote(name)} END"
            for name, default in self._constrained.items()
            if name not in names
        }
        values = ", ".join([*(f"given.{quote(name)}" for name in names), *borrowed.values()])
        join = f" LEFT JOIN {target} AS stored USING ({listed(key)})" if borrowed else ""
        return (
            f"INSERT INTO {target} ({listed([*names, *borrowed])}) OVERRIDING SYSTEM VALUE "
            f"SELECT {values} FROM {STAGE} AS given{join}{on_conflict(names, key)}"
        )

    def _rounded(self, frame: pl.DataFrame) -> dict[int, Fault]:
        """The values that their columns would round."""
        faults: dict[int, Fault] = {}
        for name, column in frames.columns_of(frame).items():
            declared = self._declared[name]
            if declared == "real":
                changed = column.cast(pl.Float32).cast(pl.String).cast(pl.Float64) != column
            elif places := re.match(r"time(?:stamp)?\(([0-5])\)", declared):
                changed = column.dt.microsecond() % 10 ** (6 - int(places[1])) != 0
            else:
                continue
            faults |= dict.fromkeys(
                changed.arg_true(), Fault(f"has more digits than its column, {declared}", name)
            )
        return faults


def _field(name: str, declared: str) -> Field | None:
    if (sized := re.fullmatch(r"numeric\(([0-9]+),([0-9]+)\)", declared)) and int(sized[1]) <= DECIMAL_DIGITS:
        return Field(name, "number", scale=min(int(sized[2]), DECIMAL_DIGITS - 1))
    if declared == "money":
        return Field(name, "number", scale=2)
    kind = _TYPES.get(re.sub(r"\(.*\)", "", declared))
    return kind and Field(name, kind)
