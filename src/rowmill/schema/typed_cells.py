"""Columns that have their field's type already, and so need not be read from their text."""

import re

import polars as pl

from rowmill.model import frames, time_limits
from rowmill.model.schema import Field
from rowmill.schema.cells import dtype_of

_MAY_BE_A_VALUE = re.compile("[0-9]|^(?:true|false|NaN|-?inf)$")
_MAX_EXACT_FLOAT = 2**53


def passed_through(field: Field, given: pl.Series) -> pl.Series | None:
    """Return the column that casting the text of typed values would give, or None if only that can tell."""
    if any(map(_MAY_BE_A_VALUE.search, field.missing_values)):
        return None
    dtype, wanted = given.dtype, dtype_of(field)
    if field.type in ("integer", "number", "boolean") and dtype == wanted:
        return given
    if field.type in ("integer", "number") and dtype.is_integer():
        column = given.cast(wanted, strict=False)
        is_exact = wanted != pl.Float64 or (column.abs() < _MAX_EXACT_FLOAT).all()
        return column if is_exact and column.null_count() == given.null_count() else None
    if isinstance(dtype, pl.Decimal) and isinstance(wanted, pl.Decimal) and dtype.scale == wanted.scale:
        return given.cast(wanted)
    if dtype == frames.MOMENT and field.type == "datetime":
        clocks, offsets = given.struct.unnest()
        is_spelt = (offsets % 60 == 0).all() and not time_limits.beyond_python(clocks).any()
        return frames.as_moments(clocks, offsets).alias("") if is_spelt else None
    is_utc = getattr(dtype, "time_zone", None) == "UTC"
    is_local = dtype.is_temporal() and getattr(dtype, "time_zone", None) is None
    if not (is_utc or is_local) or dtype.base_type() != wanted.base_type():
        return None
    if time_limits.beyond_python(given).any():
        return None
    return frames.to_moments(given) if is_utc and given.count() else given.cast(wanted)
