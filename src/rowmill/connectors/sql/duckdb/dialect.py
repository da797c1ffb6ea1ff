"""The classes through which the database source and sink use DuckDB."""

from rowmill.connectors.sql.dialect import Dialect
from rowmill.connectors.sql.duckdb.connection import DuckConnection
from rowmill.connectors.sql.duckdb.reader import DuckReader
from rowmill.connectors.sql.duckdb.target import DuckTarget

DIALECT = Dialect(DuckConnection, DuckTarget, None, DuckReader)
