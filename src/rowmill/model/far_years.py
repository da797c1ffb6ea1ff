"""Dates and timestamps whose year has no spelling in four digits, which is all that RFC 3339 allows."""

import polars as pl

from rowmill.model import frames, nested, time_limits, values
from rowmill.model.reject import Fault

_REASON = "has a year outside 0000 to 9999, which this output cannot hold"


def has_far_years(column: pl.Series) -> bool:
    """Whether a column has such a value at any depth."""
    if "Date" not in str(column.dtype):  # which spares taking it apart
        return False
    return any(_is_far(leaf).any() for leaf in nested.leaves_of(column))


def faults_of(frame: pl.DataFrame) -> dict[int, Fault]:
    """Return a fault for each row that has such a value, by its index."""
    faults: dict[int, Fault] = {}
    for name, column in frames.columns_of(frame).items():
        if has_far_years(column):
            rows = nested.any_leaf(column, _is_far).arg_true()
            texts = map(values.quoted, frames.as_text(column.gather(rows)))
            faults = {row: Fault(_REASON, name, text) for row, text in zip(rows, texts, strict=True)} | faults
    return faults


def _is_far(leaf: pl.Series) -> pl.Series:
    if leaf.dtype in (pl.Date, pl.Datetime):
        return time_limits.beyond_four_digits(leaf)
    return pl.repeat(False, len(leaf), eager=True)
