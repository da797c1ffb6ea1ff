"""The kinds of database. Each is a package, whose `dialect.DIALECT` names its three classes."""

from msgspec import Struct

from rowmill.config import registry
from rowmill.connectors.sql.connection import Connection
from rowmill.connectors.sql.session import SqlSession
from rowmill.connectors.sql.target import Target
from rowmill.support.location import Location


class Dialect(Struct, frozen=True):
    connection: type[Connection]
    target: type[Target]
    """Loads one table."""
    session: type[SqlSession]
    """Loads the tables that a source builds."""


def dialect_of(location: Location) -> Dialect:
    module = f"connectors.sql.{registry.DIALECTS[location.scheme]}.dialect"
    dialect: Dialect = registry.import_part(module, "DIALECT", f"the {location.scheme} sink")
    return dialect
