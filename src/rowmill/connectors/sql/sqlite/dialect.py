"""The classes through which the database source and sinks use SQLite."""

from rowmill.connectors.sql.dialect import Dialect
from rowmill.connectors.sql.sqlite.connection import SqliteConnection
from rowmill.connectors.sql.sqlite.reader import SqliteReader
from rowmill.connectors.sql.sqlite.session import SqliteSession
from rowmill.connectors.sql.sqlite.target import SqliteTarget

DIALECT = Dialect(SqliteConnection, SqliteTarget, SqliteSession, SqliteReader)
