"""What a DuckDB database says of its tables."""

from typing import Any

from msgspec import Struct

from rowmill.connectors.sql.connection import quote
from rowmill.connectors.sql.duckdb.connection import DuckConnection
from rowmill.connectors.sql.duckdb.types import ColumnType, identity

DEFAULT_SCHEMA = "main"

_RELATIONS = """
    SELECT schema_name, table_name, false FROM duckdb_tables() WHERE database_name = current_database()
    UNION ALL SELECT schema_name, view_name, true FROM duckdb_views()
    WHERE database_name = current_database() AND NOT internal ORDER BY ALL
"""


class Place(Struct, frozen=True):
    """Where a table or view is, or would be."""

    catalog: str
    schema: str
    table: str
    is_view: bool = False

    @property
    def sql(self) -> str:
        # Without the catalog, a schema that is called like the file would be ambiguous.
        return ".".join(map(quote, (self.catalog, self.schema, self.table)))

    @property
    def name(self) -> str:
        """The name that a URL gives."""
        is_plain = self.schema == DEFAULT_SCHEMA and "." not in self.table
        return self.table if is_plain else f"{self.schema}.{self.table}"


class Column(Struct, frozen=True):
    kind: ColumnType
    is_required: bool
    default: str | None
    """As SQL. For a generated column, its expression."""
    is_generated: bool
    comment: str | None


def places(connection: DuckConnection) -> list[Place]:
    """Return the database's tables and views."""
    return [Place(connection.catalog, *row) for row in connection.execute(_RELATIONS)]


def place_of(connection: DuckConnection, name: str) -> Place:
    """Return the place of `[SCHEMA.]TABLE`, spelt as the database has it."""
    schema, _, table = name.partition(".") if "." in name else (DEFAULT_SCHEMA, "", name)
    wanted = Place(connection.catalog, schema, table)
    return next((each for each in places(connection) if identity(each.sql) == identity(wanted.sql)), wanted)


def about(connection: DuckConnection, place: Place, listing: str, values: str, more: str = "") -> list[Any]:
    """Return a table's rows in one of DuckDB's listings, such as `columns`. `more` continues the WHERE."""
    return connection.execute(
        f"SELECT {values} FROM duckdb_{listing}() "
        f"WHERE database_name = ? AND schema_name = ? AND table_name = ? {more}",
        (place.catalog, place.schema, place.table),
    )


def types_of(connection: DuckConnection, query: str) -> list[tuple[str, ColumnType]]:
    """Return the name and type of each column of a query, which is not run."""
    with connection.explained():
        relation = connection.driver.sql(query)
        return list(zip(relation.columns, map(ColumnType.of, relation.types), strict=True))


def columns_of(connection: DuckConnection, place: Place) -> dict[str, Column]:
    """Return a table's columns, or none if it does not exist."""
    values = "NOT is_nullable, column_default, is_generated, comment"
    rows = about(connection, place, "columns", values, "ORDER BY column_index")
    types = types_of(connection, f"FROM {place.sql}") if rows else []
    return {name: Column(kind, *row) for (name, kind), row in zip(types, rows, strict=True)}


def keys_of(connection: DuckConnection, place: Place, kind: str) -> list[list[str]]:
    """Return the columns of each of a table's constraints of a kind: `PRIMARY KEY` or `UNIQUE`."""
    found = about(
        connection, place, "constraints", "constraint_column_names", f"AND constraint_type = '{kind}'"
    )
    return [names for (names,) in found]


def primary_key(connection: DuckConnection, place: Place) -> list[str]:
    return next(iter(keys_of(connection, place, "PRIMARY KEY")), [])
