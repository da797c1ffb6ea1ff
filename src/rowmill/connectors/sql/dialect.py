"""The kinds of database. Each is a package, whose `dialect.DIALECT` names its classes."""

from msgspec import Struct

from rowmill.config import registry
from rowmill.connectors.sql.connection import Connection
from rowmill.connectors.sql.reader import Reader
from rowmill.connectors.sql.session import SqlSession
from rowmill.connectors.sql.target import Target
from rowmill.model.errors import UsageError
from rowmill.support.location import Location


class Dialect(Struct, frozen=True):
    connection: type[Connection]
    target: type[Target]
    """Loads one table."""
    session: type[SqlSession] | None = None
    """Loads the tables that a source builds."""
    reader: type[Reader] | None = None
    """Reads tables and queries."""


def dialect_of(location: Location) -> Dialect:
    module = f"connectors.sql.{registry.DIALECTS[location.scheme]}.dialect"
    dialect: Dialect = registry.import_part(module, "DIALECT", f"a {location.scheme} URL")
    return dialect


def reader_of(location: Location) -> Reader:
    """Return the reader of the database at a location. It has not connected."""
    if location.scheme not in registry.DIALECTS:
        what = f"a {location.scheme} URL"
        generic: type[Reader] = registry.import_part(
            "connectors.sql.generic.reader", "GenericReader", what, "sqlalchemy"
        )
        return generic(location)
    if (reader := dialect_of(location).reader) is None:
        raise UsageError(f"a {location.scheme} database cannot be an input")
    return reader(location)
