"""A transaction in any kind of database, and the SQL that all kinds spell alike."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from typing import Any, Self

from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context
from rowmill.model.reject import Fault
from rowmill.support.location import Location

Lacking = Sequence[frozenset[str]]
"""For each row, the columns that its record lacked. Empty if no record lacked any."""


class Forbidden(RowmillError):
    """The user lacks a privilege. The transaction can go on."""


class PassedOver(RowmillError):
    """The database stored fewer rows than it was given, and gave no reason."""


PASSED_OVER = Fault("the database passed over it without a reason, as a trigger or rule can")


class Connection(ABC):
    """One transaction, which `begin` starts."""

    name: str
    """The database's name in messages. It holds no secret."""
    path: str | None = None
    isolates_readers = False
    """A source of the same run can read a snapshot of the file while this transaction writes."""
    database_id: str
    """Equal only for two connections that would be alike. It may hold a secret."""

    @classmethod
    @abstractmethod
    def at(cls, location: Location) -> tuple[Self, dict[str, str]]:
        """Return a connection that has not begun, and the URL's parameters that are not for the driver."""

    def named(self, name: str) -> Self:
        """Return a handle on the transaction, which must have begun, whose messages have this name."""
        handle = copy(self)
        handle.name = name
        return handle

    def is_like(self, other: "Connection", context: Context) -> bool:
        """Whether another connection could stand in for this one. Neither has begun."""
        return self.database_id == other.database_id

    @abstractmethod
    def begin(self, context: Context, defer_constraints: bool) -> None:
        """Begin the transaction. Constraints wait only if deferred, so that a row at fault can be found."""

    def check_constraints(self) -> None:  # noqa: B027
        """Check the constraints that were deferred."""

    @abstractmethod
    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Run a statement, and return its rows. Parameters are marked ?, after the last quoted name."""

    @abstractmethod
    def commit(self) -> None: ...

    @abstractmethod
    def cancel(self) -> None:
        """Stop a statement that another thread is running. Never raises."""

    @abstractmethod
    def close(self) -> None:
        """Undoes whatever is not committed. Never raises."""


def quote(name: str) -> str:
    if not name or "\0" in name:
        raise RowmillError.public(f"a table or column cannot be called {name!r}: rename it")
    return '"' + name.replace('"', '""') + '"'


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(quote, names))


def column_definitions(
    types: Mapping[str, str], key: Sequence[str], required: Collection[str], unique: Collection[str] = ()
) -> list[str]:
    """Return what goes between the brackets of a CREATE TABLE."""
    parts = [
        f"{quote(name)} {kind}{' NOT NULL' * (name in required)}{' UNIQUE' * (name in unique)}"
        for name, kind in types.items()
    ]
    return [*parts, f"PRIMARY KEY ({listed(key)})"] if key else parts


def on_conflict(names: Sequence[str], key: list[str]) -> str:
    if not key:
        return ""
    changed = [name for name in names if name not in key] or key[:1]
    updates = ", ".join(f"{quote(name)} = excluded.{quote(name)}" for name in changed)
    return f" ON CONFLICT ({listed(key)}) DO UPDATE SET {updates}"


def unaccounted(name: str, count: int) -> PassedOver:
    return PassedOver.public(f"{name} passed over {count:,} rows without a reason, as a trigger or rule can")
