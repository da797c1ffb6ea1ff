"""Comparing values, which must be of one kind."""

import operator
from collections.abc import Callable
from contextlib import suppress

import polars as pl

from rowmill.model import frames, values
from rowmill.model.datatypes import DECIMAL_DIGITS
from rowmill.steps.sql import casts, numbers, times
from rowmill.steps.sql.calls import LITERAL, Function, Invalid, WrongType

Comparison = Callable[[pl.Series, pl.Series], pl.Series]


def comparing(comparison: Comparison) -> Function:
    """The function for an operator such as `operator.lt`."""

    def body(left: pl.Series, right: pl.Series) -> pl.Series:
        if left.dtype.is_nested() and right.dtype.is_nested() and comparison in (operator.eq, operator.ne):
            return pl.Series(list(map(comparison, _as_json(left), _as_json(right))), dtype=pl.Boolean)
        if left.dtype != right.dtype:  # a literal is read once, not once for each row
            left, right = (each.head(1) if each.name == LITERAL else each for each in (left, right))
        return comparison(*_comparable(left, right))

    return Function(body)


EQUAL = comparing(operator.eq)


def is_among(choices: pl.Series) -> Function:
    """The function for `value IN (choices)`, where the choices are literals of one type."""

    def body(value: pl.Series) -> pl.Series:
        value, given = _comparable(value, choices)
        if value.dtype != given.dtype:
            common = pl.Decimal(DECIMAL_DIGITS, max(map(numbers.scale_of, (value, given))))
            value, given = value.cast(common, strict=False), given.cast(common, strict=False)
        return value.is_in(given.implode()).fill_null(False)

    return Function(body)


def _as_json(column: pl.Series) -> list[object]:
    return list(map(values.decode, frames.comparable(frames.to_json(column))))


def _comparable(left: pl.Series, right: pl.Series) -> tuple[pl.Series, pl.Series]:
    if left.dtype == pl.String and right.dtype != pl.String:
        left = _read_as(left, right)
    elif right.dtype == pl.String and left.dtype != pl.String:
        right = _read_as(right, left)
    if left.dtype.is_numeric() and right.dtype.is_numeric():
        if pl.Float64 in (left.dtype, right.dtype):
            return numbers.double(left), numbers.double(right)
        return left, right
    if left.dtype != right.dtype and times.is_moment(left) and times.is_moment(right):
        return times.as_instant(left), times.as_instant(right)
    if left.dtype != right.dtype or left.dtype.is_nested():
        raise WrongType
    return left, right


def _read_as(texts: pl.Series, other: pl.Series) -> pl.Series:
    """Any text is read as a date or time beside one. Only a literal is read as a number or a boolean."""
    read = times.as_instant if times.is_moment(other) else times.as_time if other.dtype == pl.Time else None
    if texts.name != LITERAL:
        if read is None:
            raise WrongType
        return read(texts)
    if other.dtype.is_numeric():
        integers = texts.cast(pl.Int64, strict=False)
        if not integers.has_nulls():
            return integers
        read = casts.to_double
    elif other.dtype == pl.Boolean:
        read = casts.to_boolean
    with suppress(Invalid):
        if read:
            return read(texts)
    raise WrongType
