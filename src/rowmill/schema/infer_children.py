"""The members and items that an inferred schema declares, from the types that a load finds for them."""

import polars as pl
from msgspec import structs

from rowmill.model import datatypes as dt
from rowmill.model import frames, nested, time_limits
from rowmill.model.columns import Column
from rowmill.model.schema import Field, Type

_TYPES: dict[type, Type] = {
    dt.Boolean: "boolean",
    dt.Integer: "integer",
    dt.Float: "number",
    dt.Date: "date",
    dt.Time: "time",
    dt.Struct: "object",
    dt.Map: "object",
    dt.List: "array",
}


def declarable_type(column: Column) -> dt.DataType:
    """Return a column's type if it is nested, and if a schema's casts can read every value in it."""
    given = column.values
    if given.null_count() == len(given):
        return dt.Null()
    if given.dtype != frames.JSON and not nested.is_container(given.dtype):
        return dt.Json("mixed")
    return dt.Json() if any(map(_has_unreadable_time, nested.leaves_of(given))) else column.data_type()


def with_children(field: Field, kind: dt.DataType) -> Field:
    """Return the field with the members or items of this type. A map's keys are data, so it has none."""
    match field.type, kind:
        case "object", dt.Struct(members) if "" not in members:  # a field needs a name
            return structs.replace(field, fields=tuple(map(_child, members, members.values())))
        case "array", dt.List(item):
            return structs.replace(field, array_item=_child(field.name, item))
    return field


def _child(name: str, kind: dt.DataType) -> Field:
    match kind:
        case dt.String() | dt.Null():
            return Field(name, "string", keeps_empty=True)
        case dt.Decimal(_, scale) if scale < dt.DECIMAL_DIGITS:
            return Field(name, "number", scale=scale)
        case dt.Datetime(_, zone):
            return Field(name, "datetime", timezone=None if zone in (None, dt.OFFSETS) else "UTC")
    if type(kind) in _TYPES:
        return with_children(Field(name, _TYPES[type(kind)]), kind)
    return Field(name, "any", keeps_empty=True)


def _has_unreadable_time(leaf: pl.Series) -> bool:
    return leaf.dtype.is_temporal() and time_limits.beyond_python(leaf).any()
