"""What an upserting sink and the steps before it need to know of each other."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from msgspec import Struct


class Upsert(Struct, frozen=True):
    """A run in which a later record with the same key updates an earlier one."""

    key: tuple[str, ...]
    """The columns by which the sinks find a row. Empty if the schema's key will be theirs."""
    is_everywhere: bool
    """Every sink of the run upserts, so none needs a repeated key to be rejected."""


@runtime_checkable
class Upserting(Protocol):
    """A sink that may update rows by their key."""

    def upsert_key(self) -> Sequence[str] | None:
        """After `open`: None unless it upserts, and otherwise what `Upsert.key` describes."""


@runtime_checkable
class BeforeUpsert(Protocol):
    """A step that works differently if its records are upserted."""

    def expect_upsert(self, upsert: Upsert | None) -> None:
        """Called before `prepare`, and again after each commit of a followed run. None if no sink upserts."""
