"""Follows the fields that a record lacked through steps, so that an upsert keeps their stored values."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import TYPE_CHECKING

from rowmill.model.batch import Batch
from rowmill.model.names import match_names

if TYPE_CHECKING:
    import polars as pl


def mark_derived(batch: Batch, name: str, inputs: Iterable[str]) -> None:
    """Call this before the field `name` is set to a function of the fields `inputs`.

    If the result is null, a record counts as lacking it when it lacked an input, and no input was an
    explicit null.
    """
    if batch.columns is not None and not batch.lacked:
        return
    import polars as pl

    fields = batch.fields(list(inputs))
    lacked = explicit = pl.repeat(False, len(batch), eager=True)
    for key, column in fields.items():
        is_null, lacking = column.spread(len(batch)).values.is_null(), batch.lacking(key, column)
        if lacking is not None:
            lacked, is_null = lacked | (is_null & lacking), is_null & ~lacking
        explicit = explicit | is_null
    name = match_names([name], batch.names()).get(name, name)
    batch.lacked = {key: mask for key, mask in batch.lacked.items() if key != name}
    if (lacked := lacked & ~explicit).any():
        batch.lacked[name] = lacked


def names_by_record(masks: Mapping[str, pl.Series], size: int) -> list[frozenset[str]]:
    """Return, for each of `size` records, the names whose mask is true for it."""
    if not masks:
        return [frozenset()] * size
    from rowmill.model import frames

    rows = frames.frame_of(dict(masks)).rows()
    names = {row: frozenset(compress(masks, row)) for row in set(rows)}
    return [names[row] for row in rows]


def lacked_by_record(batch: Batch) -> list[frozenset[str]]:
    return names_by_record(batch.lacked, len(batch))


def masks_of(names: Sequence[frozenset[str]]) -> dict[str, pl.Series]:
    """Return the masks from which `names_by_record` gives these names."""
    import polars as pl

    every = frozenset[str]().union(*set(names))
    return {name: pl.Series([name in each for each in names]) for name in sorted(every)}
