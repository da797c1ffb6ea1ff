"""Delta's column types: which one a field gets, and how values are fitted to one without any change."""

from typing import Any

import polars as pl

from rowmill.connectors.files.exact_casts import exactly
from rowmill.model import frames, nested
from rowmill.model.schema import Field, Type

_STAND_INS: dict[object, pl.DataType] = {
    **dict.fromkeys([pl.Null, pl.Categorical, pl.Enum, pl.Time, pl.Duration], pl.String()),
    **dict.fromkeys([pl.Int128, pl.UInt128], pl.Decimal(38, 0)),
    pl.UInt8: pl.Int16(),
    pl.UInt16: pl.Int32(),
    pl.UInt32: pl.Int64(),
    pl.UInt64: pl.Decimal(20, 0),
    pl.Float16: pl.Float32(),
}
"""For each flat type that Delta lacks, the one that holds its values."""
_NAMES: dict[object, str] = {
    pl.Int8: "byte",
    pl.Int16: "short",
    pl.Int32: "integer",
    pl.Int64: "long",
    pl.Float32: "float",
    pl.Float64: "double",
    pl.List: "array",
}
_CASTS: dict[object, Type] = {
    pl.String: "string",
    pl.Boolean: "boolean",
    pl.Date: "date",
    pl.Datetime: "datetime",
}


def delta_dtype(dtype: Any) -> pl.DataType:
    """Return the type of a new column, or of a member or item of one, for values of `dtype`."""
    if dtype in (frames.JSON, frames.MOMENT):
        return pl.String()
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: delta_dtype(field.dtype) for field in dtype.fields})
    if isinstance(dtype, pl.Map):
        return pl.Map(delta_dtype(dtype.key), delta_dtype(dtype.value))
    if isinstance(dtype, pl.List | pl.Array):
        return pl.List(delta_dtype(dtype.inner))
    if isinstance(dtype, pl.Datetime):
        return frames.IN_UTC if dtype.time_zone else frames.NAIVE
    return _STAND_INS.get(dtype.base_type(), dtype)


def delta_name(dtype: pl.DataType) -> str:
    """Return what Delta calls one of its types."""
    if isinstance(dtype, pl.Decimal):
        return f"decimal({dtype.precision},{dtype.scale})"
    if isinstance(dtype, pl.Datetime):
        return "timestamp" if dtype.time_zone else "timestamp_ntz"
    return _NAMES.get(dtype.base_type(), dtype.base_type().__name__.lower())


def field_of(name: str, dtype: pl.DataType) -> Field | None:
    """Return the field by which text is cast for a column. Bytes and nested values have none."""
    if dtype.is_integer():
        return Field(name, "integer")
    if dtype.is_numeric():
        return Field(name, "number", scale=dtype.scale if isinstance(dtype, pl.Decimal) else None)
    kind = _CASTS.get(dtype.base_type())
    return kind and Field(name, kind)


def fitted(column: pl.Series, dtype: pl.DataType) -> tuple[pl.Series, pl.Series]:
    """Return values in a column's type, and a mask of those that it would change.

    Times must already be of the column's kind: with a zone, or local.
    """
    if dtype == pl.Datetime:
        values = frames.comparable(column).cast(dtype)
        return values, pl.Series(dtype=pl.Boolean).clear(len(column))
    if dtype == pl.Float32 and column.dtype == pl.Float64:
        values = column.cast(dtype)
        is_same = (values.cast(pl.Float64) == column) | (values.cast(pl.String).cast(pl.Float64) == column)
        return values, ~is_same
    return _exactly(column, dtype)


def _exactly(column: pl.Series, dtype: Any) -> tuple[pl.Series, pl.Series]:
    if column.dtype == dtype:
        return column, pl.repeat(False, len(column), eager=True)
    if column.dtype == pl.Struct and nested.is_container(column.dtype) and dtype == pl.Struct:
        given, members = nested.members_of(column), {}
        is_changed = pl.repeat(False, len(column), eager=True)
        for field in dtype.fields:
            member = given.pop(field.name, pl.Series().clear(len(column)))
            members[field.name], is_lost = _exactly(member, field.dtype)
            is_changed |= is_lost
        for unknown in given.values():
            is_changed |= unknown.is_not_null()
        return nested.structs_of(members, column.is_not_null()), is_changed
    if column.dtype in (pl.List, pl.Array) and dtype == pl.List:
        items, lengths = nested.items_of(column)
        items, is_lost = _exactly(items, dtype.inner)
        return nested.lists_of(items, lengths), nested.lists_of(is_lost, lengths).list.any().fill_null(False)
    values = exactly(column, dtype)
    return values, column.is_not_null() & values.is_null()
