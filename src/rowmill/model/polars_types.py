"""Translating between rowmill's types and Polars'."""

import polars as pl

from rowmill.model import datatypes as dt
from rowmill.model import frames, nested, value_types
from rowmill.model.time_limits import NANOSECONDS

_FLAT: dict[dt.DataType, pl.DataType] = {
    dt.Null(): pl.Null(),
    dt.Boolean(): pl.Boolean(),
    dt.String(): pl.String(),
    dt.Binary(): pl.Binary(),
    dt.Date(): pl.Date(),
    dt.Time(): pl.Time(),
    dt.Float(): pl.Float64(),
}
_FROM_POLARS = {dtype: kind for kind, dtype in _FLAT.items()}


def to_polars(kind: dt.DataType) -> pl.DataType:
    """Return the Polars type in which values of this type are held."""
    match kind:
        case dt.Integer():
            return pl.Int64()
        case dt.Decimal(_, scale):
            return pl.Decimal(dt.DECIMAL_DIGITS, scale)
        case dt.Datetime(unit, zone):
            return frames.MOMENT if zone == dt.OFFSETS else pl.Datetime(unit, zone)
        case dt.Duration(unit):
            return pl.Duration(unit)
        case dt.List(item):
            return pl.List(to_polars(item))
        case dt.Map(key, value):
            return pl.Map(to_polars(key), to_polars(value))
        case dt.Struct(fields) if fields:
            return pl.Struct({name: to_polars(field) for name, field in fields.items()})
        case dt.Struct() | dt.Json():  # Parquet has no struct without fields
            return frames.JSON
    return _FLAT[kind]


def type_of(column: pl.Series) -> dt.DataType:
    """Return the narrowest type that holds a column's values. A column of nulls has the type `Null`."""
    dtype = column.dtype
    if column.null_count() == len(column):
        return dt.Null()
    if nested.is_container(dtype):
        return _type_of_container(column)
    if dtype in (frames.JSON, frames.MOMENT, pl.Decimal, pl.Object):
        return value_types.type_of(list(map(value_types.basic, frames.to_values(column))))
    if dtype.is_integer():
        return value_types.type_of_range(column.min(), column.max())  # type: ignore[arg-type]
    if isinstance(dtype, pl.Datetime | pl.Duration):
        return _type_of_times(column, dtype)
    return dt.Float() if dtype.is_float() else _FROM_POLARS.get(dtype, dt.String())


def _type_of_container(column: pl.Series) -> dt.DataType:
    if isinstance(column.dtype, pl.Struct):
        return dt.Struct({name: type_of(member) for name, member in nested.members_of(column).items()})
    items, _ = nested.items_of(column)
    if isinstance(column.dtype, pl.Map):
        return dt.Map(*map(type_of, nested.members_of(items).values()))
    return dt.List(type_of(items))


def _type_of_times(column: pl.Series, dtype: pl.Datetime | pl.Duration) -> dt.DataType:
    ticks = column.to_physical()
    largest = max(-int(ticks.min()), int(ticks.max()))  # type: ignore[arg-type]
    microseconds = largest * NANOSECONDS[dtype.time_unit] // 1000
    if microseconds >= 2**63:
        return dt.Json("mixed")
    fits_nanoseconds = microseconds * 1000 < 2**63
    is_finer = dtype.time_unit == "ns" and (ticks % 1000 != 0).any()
    unit: dt.TimeUnit = "ns" if is_finer else "us"
    if isinstance(dtype, pl.Duration):
        return dt.Duration(unit, fits_nanoseconds)
    return dt.Datetime(unit, dtype.time_zone, fits_nanoseconds)
