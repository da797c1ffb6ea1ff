"""Field lineage: which fields of a batch were made from which, so that `encrypt` can follow a mark."""

from collections.abc import Mapping

from msgspec import Struct

ANY_KEY = ("\0",)
"""The target of a value that has become a key, at whatever depth. The key may follow, in lower case."""
MEMORY = ("\1",)
"""Stands for whatever users' Python keeps between records, as a target and as a source."""


class Copy(Struct, frozen=True):
    """A field whose values come from other fields. Each field is given as the keys that lead to it."""

    target: tuple[str, ...]
    sources: tuple[tuple[str, ...], ...]
    rows: tuple[frozenset[int], ...] | None = None
    """For each source, the rows of the batch's origin for which this holds. None if it holds for all."""


class Renaming(Struct, frozen=True):
    """Fields that were given new names all at once, as old: new."""

    names: dict[str, str]


Lineage = tuple[Copy | Renaming, ...]
"""What was done to a batch's fields, in order."""


def copies_of(sources: Mapping[str, str]) -> Lineage:
    """Return the lineage of top-level fields that each stand for one other, given as copy: original."""
    return tuple(Copy((target,), ((source,),)) for target, source in sources.items())
