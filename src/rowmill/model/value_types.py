"""Finding the type of a column of Python values. The vectorised code is tested against this definition."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from math import isfinite
from operator import attrgetter
from typing import Any

from rowmill.model import datatypes as dt
from rowmill.model import values
from rowmill.model.values import RawNumber

MAX_DEPTH = 20
"""Arrays and objects below this depth stay JSON, since readers of Parquet limit how deep a type may be."""
OWN_KEYS = ("rowmill json", "rowmill clock")
"""The first fields of rowmill's own struct types. A struct of the data must not pass for one of those."""
NANOSECOND_YEARS = range(1678, 2262)
MAX_NANOSECOND_DAYS = 106_000

_SIMPLE: dict[type, dt.DataType] = {
    str: dt.String(),
    bool: dt.Boolean(),
    float: dt.Float(),
    bytes: dt.Binary(),
    date: dt.Date(),
    time: dt.Time(),
}
_MAX_DURATION = timedelta(microseconds=2**63 - 1)


def basic(value: Any) -> Any:
    """Return a value in a type that `type_of` knows: itself, or what its JSON stands for.

    Raises one of `values.UNWRITABLE` for a value that has no text.
    """
    value = values.plain(value)
    if value is None or (kind := type(value)) is float:
        return value
    encoded = values.encode(value)
    is_known = kind in _SIMPLE or kind in (int, RawNumber, Decimal, datetime, timedelta)
    if (kind is time and value.tzinfo) or (kind is timedelta and abs(value) > _MAX_DURATION):
        is_known = False
    return value if is_known else values.decode(encoded)


def kinds_in(column: Sequence[Any]) -> set[type]:
    """Return the Python types of the values that are not None."""
    return set(map(type, column)) - {type(None)}


def type_of(column: Sequence[Any], kinds: set[type] | None = None, depth: int = 0) -> dt.DataType:
    """Return the narrowest type that holds these `basic` values exactly.

    Args:
        column: The values, with None for null.
        kinds: What `kinds_in` gives for them, if the caller has it.
        depth: How many arrays and objects they are inside.
    """
    kinds = kinds_in(column) if kinds is None else kinds
    found: list[dt.DataType] = []
    for kind in kinds:
        if kind in _SIMPLE:
            found.append(_SIMPLE[kind])
        elif kind in (dict, list) and (len(kinds) > 1 or depth >= MAX_DEPTH):
            found.append(dt.Json())
        else:
            found.append(_type_of_kind(kind, [value for value in column if type(value) is kind], depth))
    return dt.unify_all(found)


def type_of_range(least: int, greatest: int) -> dt.DataType:
    """Return the type of whole numbers between two bounds."""
    largest = max(-least, greatest)
    digits, fits_float = Decimal(largest).adjusted() + 1, largest <= 2**53
    if least >= -(2**63) and greatest < 2**63:
        return dt.Integer(digits, fits_float)
    return dt.exact_numbers(digits, 0, fits_float=fits_float)


def _type_of_kind(kind: type, column: list[Any], depth: int) -> dt.DataType:
    if kind is int:
        return type_of_range(min(column), max(column))
    if kind is RawNumber:
        return dt.Float() if all(_fits_float(number.text) for number in column) else dt.Json("numbers")
    if kind is Decimal:
        return _type_of_decimals(set(map(str, column)))
    if kind is datetime:
        zone = dt.OFFSETS if any(map(attrgetter("tzinfo"), column)) else None
        years = set(map(attrgetter("year"), column))
        return dt.Datetime("us", zone, all(year in NANOSECOND_YEARS for year in years))
    if kind is timedelta:
        return dt.Duration("us", max(-min(column), max(column)).days < MAX_NANOSECOND_DAYS)
    if kind is list:
        return dt.List(type_of(list(chain.from_iterable(column)), depth=depth + 1))
    return _type_of_objects(column, depth + 1)


def _type_of_objects(objects: list[dict[str, Any]], depth: int) -> dt.DataType:
    names = dict.fromkeys(chain.from_iterable(objects))
    if not names.keys().isdisjoint(OWN_KEYS):
        return dt.Json()
    if len(names) > dt.MAX_STRUCT_FIELDS:
        members = list(chain.from_iterable(map(dict.values, objects)))
        return dt.Map(dt.String(), type_of(members, depth=depth))
    return dt.object_of({name: type_of([each.get(name) for each in objects], depth=depth) for name in names})


def _type_of_decimals(texts: set[str]) -> dt.DataType:
    fits_float = all(map(_fits_float, texts))
    parts = [Decimal(text).as_tuple() for text in texts]
    digits = max(max(len(part.digits) + int(part.exponent), 1) for part in parts)
    scale = max(max(-int(part.exponent), 0) for part in parts)
    return dt.exact_numbers(digits, scale, fits_float=fits_float)


def _fits_float(text: str) -> bool:
    if len(text) <= 15 and "e" not in text and "E" not in text:
        return True
    try:
        return len(text) < 100 and isfinite(float(text)) and values.survives_a_float(text)
    except ArithmeticError:  # an exponent beyond even Decimal
        return False
