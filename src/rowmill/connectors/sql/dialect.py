"""The kinds of database. Each is a package, whose `dialect.DIALECT` names its three classes."""

from msgspec import Struct

from rowmill.config import registry
from rowmill.connectors.sql.connection import Connection
from rowmill.connectors.sql.session import SqlSession
from rowmill.connectors.sql.target import Target
from rowmill.support.location import Location

_PACKAGES = {"sqlite": "sqlite", "postgresql": "postgres", "postgres": "postgres"}


class Dialect(Struct, frozen=True):
    connection: type[Connection]
    target: type[Target]
    """Loads the one table that a URL names."""
    session: type[SqlSession]
    """Builds and loads the tables that a source declares."""


def dialect_of(location: Location) -> Dialect:
    module = f"connectors.sql.{_PACKAGES[location.scheme]}.dialect"
    dialect: Dialect = registry.import_part(module, "DIALECT", f"the {location.scheme} sink")
    return dialect
