"""The classes through which the database source and sink use MySQL and MariaDB."""

from rowmill.connectors.sql.dialect import Dialect
from rowmill.connectors.sql.mysql.connection import MysqlConnection
from rowmill.connectors.sql.mysql.reader import MysqlReader
from rowmill.connectors.sql.mysql.target import MysqlTarget

DIALECT = Dialect(MysqlConnection, MysqlTarget, reader=MysqlReader)
