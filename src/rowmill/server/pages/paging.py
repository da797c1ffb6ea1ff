"""One page of a long list."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

from fastapi import Query
from msgspec import Struct

from rowmill.datasets.catalog import Page

Number = Annotated[int, Query(ge=1, le=10_000_000)]
Search = Annotated[str, Query(max_length=200)]


class Listing(Struct, frozen=True):
    rows: Sequence[Any]
    number: int
    first: int
    """The first row's number, from 1."""
    has_next: bool
    total: int | None
    """None where only reading everything would tell."""


def counted(fetch: Callable[[slice], Page[Any]], number: int, size: int) -> Listing:
    start = (number - 1) * size
    total, rows = fetch(slice(start, start + size))
    return Listing(rows, number, start + 1, start + size < total, total)


def last_first(fetch: Callable[[slice], Page[Any]], number: int, size: int) -> Listing:
    total, _ = fetch(slice(0, 0))

    def from_the_end(part: slice) -> Page[Any]:
        return total, fetch(slice(max(total - part.stop, 0), max(total - part.start, 0)))[1][::-1]

    return counted(from_the_end, number, size)


def scanned(fetch: Callable[[slice], Sequence[Any]], number: int, size: int, total: int | None) -> Listing:
    """It asks for one row more than it shows, to know whether there is a next page."""
    start = (number - 1) * size
    rows = fetch(slice(start, start + size + 1))
    if 0 < len(rows) <= size:
        total = start + len(rows)
    return Listing(rows[:size], number, start + 1, len(rows) > size, total)
