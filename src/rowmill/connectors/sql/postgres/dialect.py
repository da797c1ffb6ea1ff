"""The classes through which the database source and sink use PostgreSQL."""

from rowmill.connectors.sql.dialect import Dialect
from rowmill.connectors.sql.postgres.connection import PostgresConnection
from rowmill.connectors.sql.postgres.reader import PostgresReader
from rowmill.connectors.sql.postgres.session import PostgresSession
from rowmill.connectors.sql.postgres.target import PostgresTarget

DIALECT = Dialect(PostgresConnection, PostgresTarget, PostgresSession, PostgresReader)
