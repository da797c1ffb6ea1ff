"""Delta Lake as a kind of database, in which each folder is a database of one table."""

from rowmill.connectors.sql.delta.connection import DeltaConnection
from rowmill.connectors.sql.delta.reader import DeltaReader
from rowmill.connectors.sql.delta.target import DeltaTarget
from rowmill.connectors.sql.dialect import Dialect

DIALECT = Dialect(DeltaConnection, DeltaTarget, None, DeltaReader)
