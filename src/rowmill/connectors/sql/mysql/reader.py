"""A read-only snapshot of a MySQL database, from which rows come unbuffered."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace
from pymysql.constants import ER

from rowmill.connectors.sql.mysql import results
from rowmill.connectors.sql.mysql.columns import TEXTS, Column, describe
from rowmill.connectors.sql.mysql.decoding import SentRows, dtype_of
from rowmill.connectors.sql.mysql.link import Link, code_of
from rowmill.connectors.sql.mysql.login import Login
from rowmill.connectors.sql.mysql.open_transactions import open_transactions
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
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.message import Public
from rowmill.model.protocols import Context
from rowmill.support.location import Location

_SETTINGS = (
    "SET sql_mode = '', sql_notes = 0",  # notes would take the places of warnings
    "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
    "START TRANSACTION WITH CONSISTENT SNAPSHOT",
)
_TABLES = """
    SELECT table_name, table_schema,
           IF(table_type IN ('BASE TABLE', 'SYSTEM VERSIONED'), 'table', lower(table_type))
    FROM information_schema.tables WHERE table_schema = database() ORDER BY 1
"""
_IDENTITY = "SELECT concat_ws(' ', @@hostname, @@port, @@datadir, database())"
# A FLOAT's own text has only six digits.
_EXPRESSIONS = {"float": "({} + 0e0)", "bit": "CAST({} AS UNSIGNED)"}
# ENUM and SET are sorted by their numbers, so those must be what is compared.
_COMPARABLE = _EXPRESSIONS | {"enum": "({} + 0)", "set": "({} + 0)", "time": "CAST({} AS CHAR)"}
_NEVER_LOST = ("utf", "ucs2", "latin1_", "binary")
"""How the collations begin whose every character reaches a client as it is."""
# The server sends ? for any other character. Such a text comes as FF, which is not UTF-8, and its bytes.
_CHECKED_TEXT = """IF(
    char_length(replace(CONVERT({0} USING utf8mb4), '?', '')) < char_length(replace({0}, '?', '')),
    concat(x'ff', CAST({0} AS BINARY)), CONVERT({0} USING utf8mb4)
)"""


class MysqlReader(Reader):
    dialect = "mysql"
    shows_transactions = True

    def __init__(self, location: Location) -> None:
        self._login, self.options = Login.at(location)
        self.name = str(location)
        self._links: list[Link] = []

    def begin(self, context: Context) -> None:
        self._context = context
        self._link = Link.open(self.name, self._login, context, _SETTINGS)
        self._links.append(self._link)
        self._columns: dict[str, dict[str, Column]] = {}
        """For each relation that was described, by its SQL, its columns."""

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def catalog(self) -> list[Listed]:
        return [Listed(*each) for each in self._link.execute(_TABLES)]

    def describe_table(self, table: str) -> Relation | None:
        database, found = self._login.database, describe(self._link, self._login.database, table)
        if found is None and "." in table:
            database, name = table.split(".", 1)
            found = describe(self._link, database, name)
        if found is None:
            return None
        if found.engine and not found.has_transactions:
            self._context.warn(
                Public("read outside the snapshot, as its engine has no transactions"), [table]
            )
        sql = f"{self.quote(database)}.{self.quote(found.name)}"
        return self._relation(table, sql, list(found.columns.items()), found.key)

    def describe_query(self, query: str) -> Relation:
        # The query means what it does in the server's own client, where "a" may be text or a name.
        self._link.execute("SET sql_mode = @@global.sql_mode")
        query = query.rstrip("; \t\r\n")
        if re.search(r"\border\s+by\b", query, re.IGNORECASE):
            try:  # MariaDB ignores the order of a query in brackets, unless it has a LIMIT
                return self._bracketed(f"{query}\nLIMIT {2**63 - 1}")
            except RowmillError as error:
                if code_of(error.__cause__) != ER.PARSE_ERROR:  # as for a query that has its own LIMIT
                    raise
        return self._bracketed(query)

    def _bracketed(self, query: str) -> Relation:
        """Describe a query in brackets, where the server takes nothing but one SELECT."""
        sql = f"({query}\n) AS `query`"
        self._link.execute(f"SELECT * FROM {sql} LIMIT 0")
        columns = results.last_columns(self._link.driver)
        # A result names only the session's character set. A row of nulls has the columns' own.
        asked = ", ".join(f"collation(`none`.{self.quote(name)})" for name, _ in columns)
        (collations,) = self._link.execute(
            f"SELECT {asked} FROM (SELECT 1) AS `1` LEFT JOIN (SELECT * FROM {sql} LIMIT 0) AS `none` ON TRUE"
        )
        for at, (name, column) in enumerate(columns):
            if column.kind in TEXTS and not collations[at].startswith(_NEVER_LOST):
                columns[at] = name, replace(column, collation=collations[at])
        return self._relation(None, sql, columns, [])

    def stream(self, select: Select, rows_a_batch: int) -> Iterator[Rows]:
        driver, known = self._link.driver, self._columns[select.relation.sql]
        columns = [(column.name, known[column.name]) for column in select.relation.columns]

        def expression(name: str) -> str:
            return _form_of(known[name]).format(self.quote(name))

        statement = replace(select, order_by=()).sql(expression, driver.escape)
        if select.order_by:  # an expression would have neither its column's collation nor its index
            statement += f" ORDER BY {', '.join(map(self.quote, select.order_by))}"
        with self._link.explained():
            for packets in results.row_packets(driver, statement, rows_a_batch):
                yield SentRows(packets, columns)
        # With only a warning, MySQL cuts a GROUP_CONCAT short, and makes null of what it cannot compute.
        if warnings := [text for _, _, text in self._link.execute("SHOW WARNINGS LIMIT 3")]:
            self._context.warn(Public("the database has warned about the query"), warnings)

    def fetch(self, statement: Sql) -> Sequence[Sequence[Any]]:
        return self._link.execute(sql_of(statement, self._link.driver.escape))

    def exact(self, column: str) -> str:
        described = (each for columns in self._columns.values() for each in columns.items())
        forms = {_COMPARABLE.get(kind.kind, "{}") for name, kind in described if self.quote(name) == column}
        if len(forms) > 1:
            raise UsageError(f"{self.name} has columns {column} of unlike types: read their tables apart")
        return forms.pop().format(column)

    def identity(self) -> str:
        return str(self._link.execute(_IDENTITY)[0][0])

    def open_transactions(self) -> list[OpenTransaction]:
        return open_transactions(self._link)

    def close(self) -> None:
        while self._links:
            self._links.pop().close()

    def _relation(
        self, name: str | None, sql: str, columns: Sequence[tuple[str, Column]], key: list[str]
    ) -> Relation:
        self._columns[sql] = dict(columns)
        described = []
        for each, column in columns:
            dtype = dtype_of(column)
            is_number = column.kind == "decimal" and not dtype.is_decimal()
            described.append(SourceColumn(each, dtype, (column.spelling,), column.required, is_number))
        return Relation(name, sql, described, key)


def _form_of(column: Column) -> str:
    """Return the expression that reads a column without loss, with braces in place of its name."""
    if column.kind in TEXTS and column.collation and not column.collation.startswith(_NEVER_LOST):
        return _CHECKED_TEXT
    return _EXPRESSIONS.get(column.kind, "{}")
