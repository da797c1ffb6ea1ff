"""One table in PostgreSQL."""

from collections.abc import Sequence
from contextlib import closing, suppress

import polars as pl

from rowmill.connectors.drift import Extent
from rowmill.connectors.sql.connection import Lacking, listed, quote
from rowmill.connectors.sql.options import SqlOptions
from rowmill.connectors.sql.postgres.connection import PostgresConnection, check_length
from rowmill.connectors.sql.postgres.types import TIMESTAMPTZ, TypeCatalog
from rowmill.connectors.sql.postgres.values import ValueFitter
from rowmill.connectors.sql.postgres.widening import wider_type
from rowmill.connectors.sql.target import INFERRED, NO_TIMES_YET, Child, TableInfo, Target, TimeKind
from rowmill.model import frames, nested
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context
from rowmill.model.reject import Fault

_NAMES = {
    pl.Boolean: "boolean",
    pl.Date: "date",
    pl.Time: "time",
    pl.Binary: "bytea",
    pl.UInt64: "numeric(20)",
}

# An index's INCLUDE columns follow its key in indkey, which counts from 0.
_COLUMNS = """
    SELECT attname, atttypid, atttypmod, array_position((indkey::smallint[])[0:indnkeyatts - 1], attnum),
           atthasdef OR attidentity <> '' OR typdefault IS NOT NULL OR relkind = 'v'
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid JOIN pg_class ON pg_class.oid = attrelid
    LEFT JOIN pg_index ON indrelid = attrelid AND indisprimary
    WHERE attrelid = to_regclass(?) AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum
"""
_REFUSES_COPY = "SELECT relkind = 'v' OR row_security_active(oid) FROM pg_class WHERE oid = to_regclass(?)"
_HIDES_EVERY_ROW = """
    SELECT row_security_active(oid) AND NOT EXISTS (
        SELECT FROM pg_policy, unnest(polroles) AS role
        WHERE polrelid = pg_class.oid AND polcmd IN ('r', '*') AND polpermissive AND polqual IS NOT NULL
        AND CASE WHEN role = 0 THEN true ELSE pg_has_role(role, 'USAGE') END)
    FROM pg_class WHERE oid = to_regclass(?)
"""
_TABLE_COMMENT = "SELECT obj_description(to_regclass(?), 'pg_class')"
_COMMENT = (
    "SELECT col_description(attrelid, attnum) FROM pg_attribute "
    "WHERE attrelid = to_regclass(?) AND attname = ?"
)
_GENERATED = "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(?) AND attgenerated <> ''"
# A delete also reaches the tables that inherit from this one. Its partitions are the table itself.
_CHILDREN = """
    SELECT child::regclass::text, nspname, relname, bool_or(cascades) FROM (
        SELECT confrelid, conrelid, confdeltype NOT IN ('a', 'r') FROM pg_constraint
        UNION ALL
        SELECT inhparent, inhrelid, true FROM pg_inherits JOIN pg_class ON oid = inhrelid
        WHERE NOT relispartition
    ) AS links (parent, child, cascades)
    JOIN pg_class c ON c.oid = child JOIN pg_namespace n ON n.oid = relnamespace
    WHERE parent = to_regclass(?) AND child <> parent GROUP BY 1, 2, 3
"""
_UNIQUE_KEYS = """
    SELECT array_agg(attname::text) FROM pg_index JOIN pg_attribute
    ON attrelid = indrelid AND attnum = ANY ((indkey::smallint[])[0:indnkeyatts - 1])
    WHERE indrelid = to_regclass(?) AND indisunique AND indimmediate AND indisvalid
    AND indpred IS NULL AND indexprs IS NULL GROUP BY indexrelid
"""
_TYPE_AND_COLLATION = """
    SELECT format_type(atttypid, atttypmod),
           (SELECT ' COLLATE ' || collnamespace::regnamespace::text || '.' || quote_ident(collname)
            FROM pg_collation WHERE oid = attcollation)
    FROM pg_attribute WHERE attrelid = to_regclass(?) AND attname = ?
"""
_SCHEMA = "SELECT FROM pg_namespace WHERE nspname = ?"
_HOME = (
    "SELECT nspname, relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE "
    "pg_class.oid = to_regclass(?)"
)


class PostgresTarget(Target):
    dialect = "postgres"
    max_columns = 1600
    nested = "arrays"
    exact_decimals = True
    connection: PostgresConnection

    def __init__(self, name: str, options: SqlOptions) -> None:
        super().__init__(name, options)
        table = options.table
        self._schema, _, self.table = table.partition(".") if "." in table else ("", "", table)

    def open(self, connection: PostgresConnection, context: Context) -> None:
        self.connection, self._context = connection.named(self.name), context
        self._catalog = TypeCatalog(self.connection)
        self._fitter = ValueFitter(self.connection, self.wait, context, self.options.timezone)
        given = ".".join(quote(part) for part in (self._schema, self.table) if part)
        # An unquoted name in CREATE TABLE is stored in lower case.
        if home := self.connection.execute(_HOME, (given,)) or self.connection.execute(
            _HOME, (given.lower(),)
        ):
            self._schema, self.table = home[0]
        self._schema = (
            self._schema or self.connection.execute("SELECT coalesce(current_schema(), 'public')")[0][0]
        )
        check_length([self.table])
        self.connection.lock(self.sql_name)
        # Even with IF NOT EXISTS, CREATE SCHEMA needs a privilege.
        if self.is_named_by_source and not home and not self.connection.execute(_SCHEMA, (self._schema,)):
            self.connection.execute(f"CREATE SCHEMA {quote(self._schema)}")

    def create_shared(self, statement: str) -> None:
        """Create a shared table in its own transaction. In this one, other loads would wait and then fail."""
        with closing(PostgresConnection(self.name, self.connection.login)) as brief:
            brief.begin(self._context, defer_constraints=False)
            if brief.execute("SELECT to_regnamespace(?)", (quote(self._schema),)) == [(None,)]:
                self.connection.execute(statement)  # no other load can see the schema yet
                return
            brief.lock(statement)
            brief.execute(statement)
            brief.commit()

    def extend_shared(self, table: str, columns: Sequence[str]) -> None:
        added = ", ".join(f"ADD COLUMN IF NOT EXISTS {column}" for column in columns)
        self.create_shared(f"ALTER TABLE {table} {added}")

    def qualified(self, table: str) -> str:
        return f"{quote(self._schema)}.{quote(table)}"

    def children(self) -> list[Child]:
        return [
            Child(name, f"{quote(schema)}.{quote(table)}", cascades)
            for name, schema, table, cascades in self.connection.execute(_CHILDREN, (self.sql_name,))
        ]

    def describe(self, table: str) -> TableInfo | None:
        if not (columns := self.connection.execute(_COLUMNS, (self.qualified(table),))):
            return None
        types = {name: self._catalog.resolve(oid, modifier) for name, oid, modifier, _, _ in columns}
        if table == self.table:
            self._types = types
            self._refuses_copy = self.connection.execute(_REFUSES_COPY, (self.qualified(table),))[0][0]
        positions = {name: position for name, _, _, position, _ in columns if position is not None}
        return TableInfo(
            {name: kind.field(name) for name, kind in types.items()},
            sorted(positions, key=positions.__getitem__),
            frozenset(name for name, *_, has_default in columns if has_default),
            frozenset(name for name, kind in types.items() if kind.name == "numeric"),
            frozenset(name for name, kind in types.items() if kind.name in ("json", "jsonb")),
            is_inferred=self.connection.execute(_TABLE_COMMENT, (self.qualified(table),))[0][0] == INFERRED,
            generated=[name for (name,) in self.connection.execute(_GENERATED, (self.qualified(table),))],
        )

    def is_known_empty(self) -> bool:
        hides_every_row = self.connection.execute(_HIDES_EVERY_ROW, (self.sql_name,))[0][0]
        return not hides_every_row and super().is_known_empty()

    def type_name(self, dtype: pl.DataType) -> str:
        if dtype in (pl.Datetime, frames.MOMENT):
            return "timestamptz" if _is_zoned(dtype) else "timestamp"
        if isinstance(dtype, pl.Decimal):
            return f"numeric({dtype.precision}, {dtype.scale})"
        if nested.is_flat_list(dtype):
            return f"{self.type_name(dtype.inner)}[]"  # type: ignore[attr-defined]
        other = "bigint" if dtype.is_integer() else "double precision" if dtype.is_float() else "text"
        return "jsonb" if dtype.is_nested() else _NAMES.get(dtype.base_type(), other)

    def native_type_name(self, types: Sequence[str]) -> str:
        """Return the first of the types that this database has. The last is text."""
        for name in types[:-1]:
            with suppress(RowmillError):  # it lacks the type's schema, or may not use it
                if self.connection.execute("SELECT to_regtype(?)", (name,))[0][0]:
                    return name
        return types[-1]

    def takes_text_of(self, column: str, types: Sequence[str]) -> bool:
        return self._types[column].declared in types

    def check_names(self, names: Sequence[str]) -> None:
        check_length(names)

    def create(
        self, definitions: Sequence[str], dtypes: dict[str, pl.DataType], *, is_inferred: bool
    ) -> None:
        super().create(definitions, dtypes, is_inferred=is_inferred)
        if is_inferred:  # PostgreSQL does not keep the statement's text
            self.connection.execute(f"COMMENT ON TABLE {self.sql_name} IS '{INFERRED}'")
        for name, dtype in dtypes.items():
            self._leave_zone_open(name, dtype)

    def unique_keys(self) -> list[list[str]]:
        return [names for (names,) in self.connection.execute(_UNIQUE_KEYS, (self.sql_name,))]

    def add_column(self, name: str, dtype: pl.DataType | None, type_name: str) -> None:
        super().add_column(name, dtype, type_name)
        self._leave_zone_open(name, dtype)

    def widen_column(self, name: str, extent: Extent) -> tuple[str, str] | None:
        kind = self._types[name]
        if (wider := wider_type(kind, extent)) is None:
            return None
        ((declared, collation),) = self.connection.execute(_TYPE_AND_COLLATION, (self.sql_name, name))
        if declared != kind.declared:  # it is of a domain, whose rules would be lost
            return None
        self.connection.execute(
            f"ALTER TABLE {self.sql_name} ALTER {quote(name)} TYPE {wider}{collation or ''}"
        )
        return declared, wider

    def _leave_zone_open(self, name: str, dtype: pl.DataType | None) -> None:
        if dtype is not None and dtype in (pl.Datetime, frames.MOMENT) and not _is_zoned(dtype):
            self._comment(name, NO_TIMES_YET)

    def time_kind(self, column: str, first: TimeKind) -> TimeKind:
        target, name = self.sql_name, quote(column)
        ((comment,),) = self.connection.execute(_COMMENT, (target, column))
        if self._types[column].name == TIMESTAMPTZ:
            return "zoned"
        if comment != NO_TIMES_YET:
            return "local"
        with suppress(
            RowmillError
        ):  # only its owner can change a table, and not while a view uses the column
            if first == "zoned" and not self.connection.execute(
                f"SELECT FROM {target} WHERE {name} IS NOT NULL LIMIT 1"
            ):
                self.connection.execute(f"ALTER TABLE {target} ALTER {name} TYPE timestamptz")
                self.connection.drop_stage(target)
                self._comment(column, None)
                self.describe(self.table)
                return "zoned"
            self._comment(column, None)
        return "local"

    def fit(self, name: str, column: pl.Series) -> tuple[pl.Series, dict[int, Fault]]:
        return self._fitter.fit(name, column, self._types[name])

    def insert(self, frame: pl.DataFrame, lacking: Lacking) -> dict[int, Fault]:
        if self._refuses_copy or lacking:
            insert = f"INSERT INTO {self.sql_name} ({listed(frame.columns)}) OVERRIDING SYSTEM VALUE"
            return self.connection.insert_rows(frame, insert, lacking)
        return self.connection.copy_rows(frame, self.sql_name, frame.columns)

    def upsert(self, frame: pl.DataFrame, key: list[str]) -> dict[int, Fault]:
        return self.connection.upsert_rows(frame, self.sql_name, frame.columns, key)

    def _comment(self, column: str, comment: str | None) -> None:
        text = f"'{comment}'" if comment else "NULL"
        self.connection.execute(f"COMMENT ON COLUMN {self.sql_name}.{quote(column)} IS {text}")


def _is_zoned(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Datetime) and dtype.time_zone is not None
