"""The types of columns, and `unify`, which finds the type that holds the values of two others.

This module does not import Polars: `polars_types` translates to and from it.
"""

from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Literal, cast

import msgspec

DECIMAL_DIGITS = 38
MAX_STRUCT_FIELDS = 200
"""An object with more different keys is taken for a map, whose keys are data."""
MAX_STRUCT_LEAVES = 2000
"""An object with more fields at all depths together stays JSON, since each would cost a column."""
OFFSETS = "offsets"
"""The `zone` of times that each keep the offset that they were written with, or none."""

TimeUnit = Literal["ms", "us", "ns"]


class DataType(msgspec.Struct, frozen=True):
    """The type of a column.

    Some types also say how large their values are, which decides what other types can hold them.
    """


class Null(DataType, frozen=True):
    """The type of a column that has no values."""


class Boolean(DataType, frozen=True):
    """True or false."""


class String(DataType, frozen=True):
    """Unicode text."""


class Binary(DataType, frozen=True):
    """Bytes."""


class Date(DataType, frozen=True):
    """A calendar day."""


class Time(DataType, frozen=True):
    """A time of day, without a zone."""


class Float(DataType, frozen=True):
    """A 64-bit floating-point number."""


class Integer(DataType, frozen=True):
    """Whole numbers that fit 64 bits."""

    digits: int = 19
    fits_float: bool = False


class Decimal(DataType, frozen=True):
    """Exact numbers, with up to `digits` before the point and `scale` after it."""

    digits: int
    scale: int
    fits_float: bool = False


class Datetime(DataType, frozen=True):
    """A date with a time of day."""

    unit: TimeUnit = "us"
    zone: str | None = None
    """An IANA name, `OFFSETS`, or None for local times."""
    fits_nanoseconds: bool = False
    """All values are in the years from 1678 to 2261, which 64 bits of nanoseconds reach."""


class Duration(DataType, frozen=True):
    """A length of time."""

    unit: TimeUnit = "us"
    fits_nanoseconds: bool = False


class List(DataType, frozen=True):
    """An array whose items have one type."""

    item: DataType


class Struct(DataType, frozen=True):
    """An object with a fixed set of keys, each with its own type."""

    fields: dict[str, DataType]


class Map(DataType, frozen=True):
    """An object whose keys are data, and whose values have one type."""

    key: DataType
    value: DataType


class Json(DataType, frozen=True):
    """Values that have no one type, each held as its JSON text."""

    holds: Literal["nested", "numbers", "mixed"] = "nested"
    """What the values are: arrays and objects, numbers that no numeric type holds exactly, or anything."""


def unify(old: DataType, new: DataType) -> DataType:
    """Return the narrowest type that holds the values of both types, and changes none.

    >>> unify(List(Integer(3, fits_float=True)), List(Float()))
    List(item=Float())
    >>> unify(String(), Boolean())
    Json(holds='mixed')
    """
    if isinstance(old, Null):
        return new
    if isinstance(new, Null) or (old == new and not isinstance(old, Struct)):
        return old
    if is_number(old) and is_number(new):
        return _unify_numbers(old, new)
    if is_nested(old) and is_nested(new):
        return _unify_nested(old, new)
    if isinstance(old, Datetime | Duration) and isinstance(new, type(old)):
        return _unify_times(old, new)
    return Json("mixed")


def unify_all(kinds: Iterable[DataType]) -> DataType:
    """Return the narrowest type that holds the values of all the given types."""
    return reduce(unify, kinds, cast(DataType, Null()))


def is_number(kind: DataType) -> bool:
    return isinstance(kind, Integer | Decimal | Float) or kind == Json("numbers")


def is_nested(kind: DataType) -> bool:
    """Whether the values are arrays or objects."""
    return isinstance(kind, List | Struct | Map) or kind == Json("nested")


def leaves(kind: DataType) -> list[DataType]:
    """Return the flat types inside a type, depth first. A map's keys are left out."""
    match kind:
        case Struct(fields):
            return [leaf for field in fields.values() for leaf in leaves(field)]
        case List(inner) | Map(_, inner):
            return leaves(inner)
    return [kind]


def exact_numbers(digits: int, scale: int, *, fits_float: bool) -> DataType:
    """Return the type of exact numbers with so many digits before and after the point."""
    if digits + scale <= DECIMAL_DIGITS:
        return Decimal(digits, scale, fits_float)
    return Float() if fits_float else Json("numbers")


def object_of(fields: Mapping[str, DataType]) -> DataType:
    """Return the type of objects that have these keys between them: a struct, or a map if they are many."""
    struct = Struct(dict(fields))
    if len(fields) > MAX_STRUCT_FIELDS:
        return _as_map(struct) or struct
    return struct if len(leaves(struct)) <= MAX_STRUCT_LEAVES else Json()


def _as_map(kind: DataType) -> Map | None:
    """A struct's values reach a map by way of JSON, so one with dates or bytes cannot become a map."""
    if not isinstance(kind, Struct):
        return kind if isinstance(kind, Map) else None
    if any(isinstance(leaf, Binary | Date | Time | Datetime | Duration) for leaf in leaves(kind)):
        return None
    return Map(String(), unify_all(kind.fields.values()))


def _unify_numbers(old: DataType, new: DataType) -> DataType:
    exact = [each for each in (old, new) if isinstance(each, Integer | Decimal)]
    fits_float = all(each.fits_float for each in exact) and Json("numbers") not in (old, new)
    if len(exact) < 2:
        return Float() if fits_float else Json("numbers")
    digits = max(each.digits for each in exact)
    scales = [each.scale for each in exact if isinstance(each, Decimal)]
    return (
        exact_numbers(digits, max(scales), fits_float=fits_float) if scales else Integer(digits, fits_float)
    )


def _unify_nested(old: DataType, new: DataType) -> DataType:
    if isinstance(old, List) and isinstance(new, List):
        return List(unify(old.item, new.item))
    if isinstance(old, Struct) and isinstance(new, Struct):
        both = {name: unify(old.fields.get(name, Null()), field) for name, field in new.fields.items()}
        return object_of(old.fields | both)
    old_map, new_map = _as_map(old), _as_map(new)
    if old_map and new_map and not isinstance(key := unify(old_map.key, new_map.key), Json):
        return Map(key, unify(old_map.value, new_map.value))
    return Json()


def _unify_times(old: Datetime | Duration, new: Datetime | Duration) -> DataType:
    fits = old.fits_nanoseconds and new.fits_nanoseconds
    unit: TimeUnit = old.unit if old.unit == new.unit else "ns" if "ns" in (old.unit, new.unit) else "us"
    if unit == "ns" and not fits:
        return Json("mixed")
    if isinstance(old, Duration) or isinstance(new, Duration):
        return Duration(unit, fits)
    if old.zone == new.zone:
        return Datetime(unit, old.zone, fits)
    return Json("mixed") if unit == "ns" else Datetime("us", OFFSETS, fits)
