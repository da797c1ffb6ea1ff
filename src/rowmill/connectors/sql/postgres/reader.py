"""A read-only snapshot of a PostgreSQL database, from which rows come by COPY."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import structs
from psycopg import sql
from psycopg.pq import ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult

from rowmill.connectors.sql.connection import Forbidden, quote
from rowmill.connectors.sql.postgres.connection import PostgresConnection
from rowmill.connectors.sql.postgres.copy_out import copy_out, require
from rowmill.connectors.sql.postgres.decoding import CopiedRows, dtype_of
from rowmill.connectors.sql.postgres.types import ColumnType, TypeCatalog
from rowmill.connectors.sql.reader import (
    Listed,
    OpenTransaction,
    Reader,
    Relation,
    Rows,
    Select,
    SourceColumn,
    Sql,
    sql_of,
)
from rowmill.model.errors import RowmillError
from rowmill.model.message import Public
from rowmill.model.protocols import Context
from rowmill.support.location import Location

MAX_SNAPSHOTS = 5

# Each value then has one text, whatever the server's, the database's and the user's settings are.
_SETTINGS = """
    SET LOCAL DateStyle = 'ISO, YMD'; SET LOCAL TimeZone = 'UTC'; SET LOCAL IntervalStyle = 'iso_8601';
    SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = 'hex'; SET LOCAL lc_monetary = 'C';
    SET LOCAL synchronize_seqscans = off
"""
_TABLES = """
    SELECT CASE WHEN pg_table_is_visible(c.oid) AND relname NOT LIKE '%.%' THEN relname::text
                ELSE nspname || '.' || relname END, nspname::text,
           CASE WHEN relispartition THEN 'partition, read with its table'
                WHEN relkind IN ('v', 'm') THEN 'view'
                WHEN relkind = 'f' THEN 'foreign table' ELSE 'table' END
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^pg_' AND nspname <> 'information_schema'
    ORDER BY 1
"""
_HEIRS = """
    SELECT nspname, heir.relname FROM pg_inherits JOIN pg_class c ON c.oid = inhparent
    JOIN pg_class heir ON heir.oid = inhrelid JOIN pg_namespace n ON n.oid = heir.relnamespace
    WHERE c.oid = to_regclass(?) AND c.relkind = 'r' ORDER BY 1, 2
"""
_HOME = """
    SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE c.oid = to_regclass(?) AND relkind IN ('r', 'p', 'v', 'm', 'f')
"""
# An index's INCLUDE columns follow its key in indkey, which counts from 0.
_COLUMNS = """
    SELECT attname, atttypid, atttypmod, attnotnull,
           array_position((indkey::smallint[])[0:indnkeyatts - 1], attnum)
    FROM pg_attribute LEFT JOIN pg_index ON indrelid = attrelid AND indisprimary
    WHERE attrelid = to_regclass(?) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
# The catalog is read in the snapshot, and the function tells of the present.
_IS_STALE = """
    SELECT FROM pg_locks LEFT JOIN pg_class c ON c.oid = relation
    WHERE pid = pg_backend_pid() AND locktype = 'relation'
    AND (c.oid IS NULL OR relkind <> 'i' AND relfilenode NOT IN (0, pg_relation_filenode(relation))) LIMIT 1
"""
_IDENTITY = "SELECT system_identifier, current_database() FROM pg_control_system()"
# Any user may see every lock, but only some may see when another's transaction began. Drawing from a sequence
# takes the same lock as a write. A prepared transaction has no process, and autovacuum has no user.
# This run's own sink has by now written only to its ledger and cursors.
_OPEN_TRANSACTIONS = """
    SELECT virtualtransaction, extract(epoch FROM clock_timestamp() - min(xact_start))::float8,
           bool_or(mode = 'RowExclusiveLock' AND coalesce(relname !~ '^_rowmill_', true))
    FROM pg_locks LEFT JOIN pg_stat_activity USING (pid) LEFT JOIN pg_class ON pg_class.oid = relation
    WHERE locktype IN ('virtualxid', 'relation') AND pid IS DISTINCT FROM pg_backend_pid()
    AND (datname = current_database() AND usesysid IS NOT NULL
         OR pid IS NULL AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))
    GROUP BY 1
"""


class PostgresReader(Reader):
    dialect = "postgres"
    shows_transactions = True

    def __init__(self, location: Location) -> None:
        self._connection, self.options = PostgresConnection.at(location)
        self.name = self._connection.name
        self._has_streamed = False

    def begin(self, context: Context) -> None:
        self._context, self._has_streamed = context, False
        self._connection.begin_reading(context, _SETTINGS)
        self._catalog = TypeCatalog(self._connection)
        self._types: dict[str, dict[str, ColumnType]] = {}
        """For each relation that was described, by its SQL, the type of each column."""

    def catalog(self) -> list[Listed]:
        return [Listed(*each) for each in self._connection.execute(_TABLES)]

    def own_rows(self, relation: Relation, copied: Sequence[Relation]) -> Relation:
        heirs = [".".join(map(quote, each)) for each in self._connection.execute(_HEIRS, (relation.sql,))]
        names = {each.sql for each in copied} if heirs else set()
        if names.isdisjoint(heirs):
            return relation
        if left_out := [name for name in heirs if name not in names]:
            raise RowmillError.public(
                f"{self.name}: only some of the tables that inherit from {relation.name} are named, so rows "
                f"would come twice or not at all. Name all or none of them: add {', '.join(left_out)}"
            )
        self._types[only := f"ONLY {relation.sql}"] = self._types[relation.sql]
        key = _key_of(self._connection.execute(_COLUMNS, (relation.sql,)))
        return structs.replace(relation, sql=only, key=key)

    def describe_table(self, table: str) -> Relation | None:
        given = ".".join(quote(part) for part in table.split(".", 1))
        # An unquoted name in CREATE TABLE is stored in lower case.
        for spelling in (given, given.lower(), quote(table)):
            if home := self._connection.execute(_HOME, (spelling,)):
                break
        else:
            return None
        self._hold(name := ".".join(map(quote, home[0])))
        columns = self._connection.execute(_COLUMNS, (name,))
        # A primary key does not hold for the rows of the tables that inherit from this one.
        key = [] if self._connection.execute(_HEIRS, (name,)) else _key_of(columns)
        return self._relation(table, name, [each[:4] for each in columns], key)

    def describe_query(self, query: str) -> Relation:
        query = query.rstrip("; \t\r\n")
        self._prepare(query)  # alone, so that it cannot close the bracket that it is put in
        bracketed = f"({query}\n) AS query"
        try:
            self._prepare(f"SELECT * FROM {bracketed}")
        except RowmillError as error:
            raise RowmillError.public(f"{self.name}: the query must be a SELECT that only reads") from error
        self._hold(bracketed)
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
        self._has_streamed = True
        with self._connection.explained():
            for text, count in copy_out(driver.pgconn, statement, rows_a_batch):
                yield CopiedRows(text, count, columns)

    def fetch(self, statement: Sql) -> Sequence[Sequence[Any]]:
        driver = self._connection.driver
        return self._connection.execute(sql_of(statement, lambda value: sql.Literal(value).as_string(driver)))

    def exact(self, column: str) -> str:
        return f"{column}::text"

    def identity(self) -> str:
        try:
            return "{} {}".format(*self._connection.execute(_IDENTITY)[0])
        except Forbidden:
            return self.name

    def open_transactions(self) -> list[OpenTransaction]:
        return [OpenTransaction(*row) for row in self._connection.execute(_OPEN_TRANSACTIONS)]

    def close(self) -> None:
        if self._has_streamed and self._connection.driver.info.transaction_status == TransactionStatus.ACTIVE:
            self._connection.cancel()  # or the server would work on until it has a row to send
        self._connection.close()

    def _hold(self, relation: str) -> None:
        """Lock a relation's tables against TRUNCATE and ALTER, and name one whose rows are partly hidden.

        To a snapshot that is older than either, a table looks empty. So the snapshot is taken again if one
        was committed between it and the lock, as happens when the lock had to be waited for.
        """
        execute = self._connection.execute
        execute(plan := f"EXPLAIN SELECT * FROM {relation}")
        snapshots = 1
        while execute(_IS_STALE):
            if self._has_streamed or snapshots == MAX_SNAPSHOTS:
                raise RowmillError.public(f"{self.name}: a table was rewritten as the run began. Run again")
            snapshots += 1
            self._connection.close()
            self._connection.begin_reading(self._context, _SETTINGS)
            for each in (*self._types, relation):
                execute(f"EXPLAIN SELECT * FROM {each}")
        try:
            execute(f"SET LOCAL row_security = off; {plan}; SET LOCAL row_security = on")
        except Forbidden as error:
            topic = Public("row-level security may hide rows from this user")
            self._context.warn(topic, [str(error).rpartition("table ")[2]])

    def _prepare(self, query: str) -> PGresult:
        """Describe a statement without running it. The server refuses to prepare several at once."""
        connection = self._connection.driver.pgconn
        with self._connection.explained():
            require(connection.prepare(b"", query.encode()), ExecStatus.COMMAND_OK)
            return require(connection.describe_prepared(b""), ExecStatus.COMMAND_OK)

    def _relation(
        self, name: str | None, sql: str, columns: list[tuple[str, int, int, bool]], key: list[str]
    ) -> Relation:
        """Return a relation whose columns are each given as name, type, modifier, and whether NOT NULL."""
        types = self._types[sql] = {
            column: self._catalog.resolve(oid, modifier) for column, oid, modifier, _ in columns
        }
        described = []
        for column, _, _, required in columns:
            kind = types[column]
            described.append(
                SourceColumn(column, dtype_of(kind), kind.spellings, required, kind.name == "numeric")
            )
        return Relation(name, sql, described, key)


def _key_of(columns: Sequence[Sequence[Any]]) -> list[str]:
    """Return the primary key's columns in order, from the rows of `_COLUMNS`."""
    places = {column: place for column, *_, place in columns if place is not None}
    return sorted(places, key=places.__getitem__)
