"""A read-only snapshot of a PostgreSQL database, from which rows come by COPY."""

from collections.abc import Iterator
from contextlib import suppress

import psycopg
from psycopg import errors, pq, sql

from rowmill.connectors.sql.connection import quote
from rowmill.connectors.sql.postgres.connection import PostgresConnection
from rowmill.connectors.sql.postgres.decoding import CopiedRows, dtype_of
from rowmill.connectors.sql.postgres.types import ColumnType, TypeCatalog
from rowmill.connectors.sql.reader import Reader, Relation, Rows, Select, SourceColumn
from rowmill.model.protocols import Context
from rowmill.support.location import Location

MAX_BATCH_BYTES = 8 << 20

# Each value then has one text, whatever the server's, the database's and the user's settings are.
_SETTINGS = """
    SET LOCAL DateStyle = 'ISO, YMD'; SET LOCAL TimeZone = 'UTC'; SET LOCAL IntervalStyle = 'iso_8601';
    SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = 'hex'; SET LOCAL lc_monetary = 'C';
    SET LOCAL xmloption = 'content'; SET LOCAL synchronize_seqscans = off
"""
_TABLES = """
    SELECT CASE WHEN pg_table_is_visible(c.oid) AND relname NOT LIKE '%.%' THEN relname::text
                ELSE nspname || '.' || relname END
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p') AND NOT relispartition AND nspname !~ '^pg_'
    AND nspname <> 'information_schema' ORDER BY 1
"""
_HOME = """
    SELECT c.oid, nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE c.oid = to_regclass(?)
"""
# An index's INCLUDE columns follow its key in indkey, which counts from 0.
_COLUMNS = """
    SELECT attname, atttypid, atttypmod, attnotnull,
           array_position((indkey::smallint[])[0:indnkeyatts - 1], attnum)
    FROM pg_attribute LEFT JOIN pg_index ON indrelid = attrelid AND indisprimary
    WHERE attrelid = ?::oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""


class PostgresReader(Reader):
    dialect = "postgres"

    def __init__(self, location: Location) -> None:
        self._connection, self.options = PostgresConnection.at(location)
        self.name = self._connection.name

    def begin(self, context: Context) -> None:
        self._context = context
        self._connection.begin_reading(context, _SETTINGS)
        self._catalog = TypeCatalog(self._connection)
        self._types: dict[str, dict[str, ColumnType]] = {}
        """For each relation that was described, by its SQL, the type of each column."""

    def table_names(self) -> list[str]:
        return [name for (name,) in self._connection.execute(_TABLES)]

    def describe_table(self, table: str) -> Relation | None:
        given = ".".join(quote(part) for part in table.split(".", 1))
        # An unquoted name in CREATE TABLE is stored in lower case.
        for spelling in (given, given.lower(), quote(table)):
            if home := self._connection.execute(_HOME, (spelling,)):
                break
        else:
            return None
        ((oid, schema, name),) = home
        columns = self._connection.execute(_COLUMNS, (oid,))
        places = {column: place for column, *_, place in columns if place is not None}
        key = sorted(places, key=places.__getitem__)
        return self._relation(table, f"{quote(schema)}.{quote(name)}", [each[:4] for each in columns], key)

    def describe_query(self, query: str) -> Relation:
        query = query.rstrip("; \t\r\n")
        self._prepare(query)  # alone, so that it cannot close the bracket that it is put in
        bracketed = f"({query}\n) AS query"
        found = self._prepare(f"SELECT * FROM {bracketed}")
        columns = [
            ((found.fname(at) or b"").decode(), found.ftype(at), found.fmod(at), False)
            for at in range(found.nfields)
        ]
        return self._relation(None, bracketed, columns, [])

    def stream(self, select: Select, rows_a_batch: int) -> Iterator[Rows]:
        driver, types = self._connection.driver, self._types[select.relation.sql]
        columns = [(column.name, types[column.name]) for column in select.relation.columns]
        statement = select.sql(quote, lambda value: sql.Literal(value).as_string(driver))
        with self._connection.explained(), driver.cursor().copy(f"COPY ({statement}) TO STDOUT") as copy:
            text, count = bytearray(), 0
            for row in copy:
                text += row
                count += 1
                if count == rows_a_batch or len(text) > MAX_BATCH_BYTES:
                    yield CopiedRows(bytes(text), count, columns)
                    text, count = bytearray(), 0
        if count:
            yield CopiedRows(bytes(text), count, columns)

    def close(self) -> None:
        with suppress(psycopg.Error):
            self._connection.close()

    def _prepare(self, query: str) -> pq.abc.PGresult:
        """Describe a statement without running it. The server refuses to prepare several at once."""
        connection = self._connection.driver.pgconn
        with self._connection.explained():
            result = connection.prepare(b"", query.encode())
            if result.status == pq.ExecStatus.COMMAND_OK:
                result = connection.describe_prepared(b"")
            if result.status != pq.ExecStatus.COMMAND_OK:
                raise errors.error_from_result(result)
        return result

    def _relation(
        self, name: str | None, sql: str, columns: list[tuple[str, int, int, bool]], key: list[str]
    ) -> Relation:
        """Return a relation whose columns are each given as name, type, modifier, and whether NOT NULL."""
        types = self._types[sql] = {
            column: self._catalog.resolve(oid, modifier) for column, oid, modifier, _ in columns
        }
        described = [
            SourceColumn(column, dtype_of(types[column]), types[column].spellings, required)
            for column, _, _, required in columns
        ]
        return Relation(name, sql, described, key)
