"""What a database says of a column. It travels with the field until a step changes that field."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from rowmill.model.reject import Fault
from rowmill.model.schema import Constraints, Field, Schema

if TYPE_CHECKING:
    import polars as pl

_UNHELD = "has a value that only text, or its own kind of database, can hold"
_NOT_TEXT = "has bytes that only its own kind of database can hold in this column"
_WITH_INFINITE_TIMES = {"duckdb", "postgres"}


class NumberText(str):
    """The text of an unheld value that is a number, and stays one in JSON."""


class NotText(str):
    """How a message shows an unheld value that no text can stand for, such as a blob among strings."""


class NativeColumn(Struct, frozen=True):
    """A column as its source declares it, and what a batch's frame cannot say of its values."""

    dialect: str
    """The kind of database, as its package in `connectors/sql` is called."""
    types: tuple[str, ...]
    """The column's type as that database spells it, and then other types that hold its values as they are."""
    required: bool = False
    key_place: tuple[int, int] | None = None
    """The column's index in the primary key, and the number of columns in that key."""
    texts: pl.Series | None = None
    """The database's own text for each row of the batch's origin, if the reader has it."""
    unheld: dict[int, str] = {}
    """By row of the origin, the text of each value that the frame's type cannot hold, such as an infinite
    date. The frame has null in its place."""
    is_number: bool = False
    """If the frame's column is JSON, it holds numbers too wide for a decimal, which a table gets as text."""

    def is_left_to(self, dialect: str | None) -> bool:
        """Whether a sink of this dialect may hold unheld values, and so rejects the others itself."""
        return dialect == self.dialect or {dialect, self.dialect} == _WITH_INFINITE_TIMES

    def unheld_at(self, rows: Sequence[int]) -> dict[int, str]:
        """Return the unheld values of these rows of the origin, by their index in `rows`."""
        unheld = self.unheld
        return {index: unheld[row] for index, row in enumerate(rows) if row in unheld} if unheld else {}

    def faults(self, name: str, rows: Sequence[int]) -> dict[int, Fault]:
        """Return a fault for each of these rows whose value is unheld, by its index in `rows`."""
        return {
            index: Fault(_NOT_TEXT if isinstance(text, NotText) else _UNHELD, name, text[:200])
            for index, text in self.unheld_at(rows).items()
        }


def schema_of(natives: Mapping[str, NativeColumn]) -> Schema:
    """Return the NOT NULL columns as a schema, with the primary key unless that has lost a column."""
    fields = (
        Field(name, "any", constraints=Constraints(required=each.required)) for name, each in natives.items()
    )
    places = sorted((each.key_place, name) for name, each in natives.items() if each.key_place)
    is_whole = all(size == len(places) for (_, size), _ in places)
    return Schema(tuple(fields), tuple(name for _, name in places) if is_whole else ())
