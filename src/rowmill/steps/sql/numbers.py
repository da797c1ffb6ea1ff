"""Arithmetic on integers, decimals and doubles. Polars lets the first wrap around and rounds the second."""

import math
import operator
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Context, Decimal

import polars as pl

from rowmill.model.datatypes import DECIMAL_DIGITS
from rowmill.steps.sql.calls import (
    DIVISION_BY_ZERO,
    NO_NUMBER,
    OVERFLOW,
    WrongType,
    cannot,
    complete,
    each_row,
    refuse,
)

Operation = Callable[[pl.Series, pl.Series], pl.Series]

_EXACT = Context(prec=400, rounding=ROUND_HALF_UP)
_MAX_UNSCALED = 10.0**DECIMAL_DIGITS * (1 - 1e-14)


def number(column: pl.Series) -> pl.Series:
    if not column.dtype.is_numeric():
        raise WrongType
    return column


def double(column: pl.Series) -> pl.Series:
    return number(column).cast(pl.Float64)


def integer(column: pl.Series) -> pl.Series:
    """A parameter that takes a whole number of any type."""
    if number(column).dtype != pl.Int64:
        refuse(column != floor(column), cannot("a whole number is needed"))
    return complete(column.cast(pl.Int64, strict=False), OVERFLOW)


def count(column: pl.Series) -> pl.Series:
    """A parameter that takes a position or a length, which is limited so that sums of them cannot wrap."""
    return integer(column).clip(-(2**31) + 1, 2**31 - 1)


def decimal_places(places: int) -> int:
    if abs(places) > DECIMAL_DIGITS:
        raise ValueError(f"the places must be between -{DECIMAL_DIGITS} and {DECIMAL_DIGITS}")
    return places


def scale_of(column: pl.Series) -> int:
    return column.dtype.scale if isinstance(column.dtype, pl.Decimal) else 0


def finite(result: pl.Series, *arguments: pl.Series) -> pl.Series:
    """Refuse a NaN or an infinity that was made from finite numbers."""
    is_bad = ~result.is_finite()
    if is_bad.any():
        for argument in arguments:
            is_bad &= argument.is_finite()
        refuse(is_bad, NO_NUMBER)
    return result


def on_doubles(function: Callable[..., pl.Series]) -> Callable[[pl.Series], pl.Series]:
    """The body of a function of one double."""
    return lambda value: finite(function(double(value)), double(value))


def by_libm(function: Callable[..., float]) -> Callable[..., pl.Series]:
    """A function of `math` on series, where Polars' own is inexact: its `log10(1000)` is less than 3."""

    def or_nan(*arguments: float) -> float:
        try:
            return function(*arguments)
        except (ValueError, OverflowError):
            return math.nan

    return lambda *columns: each_row(or_nan, pl.Float64, *columns)


def add(left: pl.Series, right: pl.Series) -> pl.Series:
    return _arithmetic(operator.add, left, right)


def subtract(left: pl.Series, right: pl.Series) -> pl.Series:
    return _arithmetic(operator.sub, left, right)


def multiply(left: pl.Series, right: pl.Series) -> pl.Series:
    return _arithmetic(operator.mul, left, right)


def negate(value: pl.Series) -> pl.Series:
    if number(value).dtype == pl.Int64:
        refuse(value == -(2**63), OVERFLOW)
    return -value


def absolute(value: pl.Series) -> pl.Series:
    return negate(value).abs()


def divide(left: pl.Series, right: pl.Series) -> pl.Series:
    left, right = double(left), double(right)
    refuse(right == 0, DIVISION_BY_ZERO)
    return finite(quotient(left, right), left, right)


def quotient(left: pl.Series, right: pl.Series) -> pl.Series:
    """Divide doubles. Polars multiplies by the reciprocal of a lone divisor, which is not exact."""
    return each_row(operator.truediv, pl.Float64, left, right) if len(right) == 1 else left / right


def whole_quotient(left: pl.Series, right: pl.Series) -> pl.Series:
    """The quotient without its fraction."""
    if _has_double(left, right):
        return divide(left, right).truncate()
    dividend, divisor, _ = _unscaled_pair(left, right)
    refuse(divisor == 0, DIVISION_BY_ZERO)
    whole = dividend.abs() // divisor.abs() * dividend.sign() * divisor.sign()
    return _scaled(whole, 0, left, right)


def remainder(left: pl.Series, right: pl.Series) -> pl.Series:
    """The remainder, which has the sign of the dividend."""
    refuse(double(right) == 0, DIVISION_BY_ZERO)
    if _has_double(left, right):
        refuse(double(left).is_infinite(), NO_NUMBER)
        return each_row(math.fmod, pl.Float64, double(left), double(right))
    dividend, divisor, scale = _unscaled_pair(left, right)
    return _scaled(dividend.abs() % divisor.abs() * dividend.sign(), scale, left, right)


def power(base: pl.Series, exponent: pl.Series) -> pl.Series:
    base, exponent = double(base), double(exponent)
    return finite(by_libm(math.pow)(base, exponent), base, exponent)


def logarithm(first: pl.Series, second: pl.Series | None = None) -> pl.Series:
    """Return a logarithm: `log(x)` has the base 10, and `log(base, x)` the one given."""
    log10 = on_doubles(by_libm(math.log10))
    return log10(first) if second is None else divide(log10(second), log10(first))


def arctangent(y: pl.Series, x: pl.Series) -> pl.Series:
    return pl.select(pl.arctan2(pl.lit(double(y)), pl.lit(double(x)))).to_series()


def sign(value: pl.Series) -> pl.Series:
    return complete(double(value).sign().cast(pl.Int64, strict=False), NO_NUMBER)


def floor(value: pl.Series) -> pl.Series:
    if number(value).dtype != pl.Decimal:
        return value.floor()
    return _scaled(value.to_physical() // _power_of_ten(scale_of(value)), 0, value)


def ceiling(value: pl.Series) -> pl.Series:
    return -floor(-value) if number(value).dtype == pl.Decimal else value.ceil()


def rounded(value: pl.Series, places: int = 0) -> pl.Series:
    """Round half away from zero."""
    if number(value).dtype != pl.Float64:
        return _drop_digits(value, places, round_up=True)
    # Scaling is inexact, so Python rounds the values that it leaves near a half, or without a fraction.
    scaled = _shifted(value, places)
    result = _shifted(scaled.round(mode="half_away_from_zero"), -places)
    is_clear = (scaled.abs() < 1e9) & ((scaled - scaled.floor() - 0.5).abs() > 1e-6) & (abs(places) <= 22)
    unsure = (~is_clear & value.is_finite()).arg_true()
    step = Decimal(1).scaleb(-places)
    exact = [float(Decimal(each).quantize(step, context=_EXACT)) for each in value.gather(unsure)]
    return result.scatter(unsure, pl.Series(exact, dtype=pl.Float64))


def truncated(value: pl.Series, places: int = 0) -> pl.Series:
    """Round towards zero. A double that shows no more places is left alone, though 0.29 is a little less."""
    if number(value).dtype != pl.Float64:
        return _drop_digits(value, places, round_up=False)
    scaled = _shifted(value, places)
    is_done = (_shifted(scaled.round(), -places) == value) | (scaled.abs() >= 2.0**53)
    return value.zip_with(is_done, _shifted(scaled.truncate(), -places))


def as_decimal(column: pl.Series, scale: int) -> pl.Series:
    """An integer or a decimal, given at least as many places as it has."""
    return complete(column.cast(pl.Decimal(DECIMAL_DIGITS, scale), strict=False), OVERFLOW)


def _has_double(left: pl.Series, right: pl.Series) -> bool:
    return pl.Float64 in (number(left).dtype, number(right).dtype)


def _arithmetic(operation: Operation, left: pl.Series, right: pl.Series) -> pl.Series:
    if _has_double(left, right):
        left, right = double(left), double(right)
        return finite(operation(left, right), left, right)
    if operation is operator.mul:
        one, other, scale = _unscaled(left), _unscaled(right), scale_of(left) + scale_of(right)
    else:
        one, other, scale = _unscaled_pair(left, right)
    if pl.Decimal in (left.dtype, right.dtype):  # then even 128 bits can wrap around
        estimate = operation(one.cast(pl.Float64), other.cast(pl.Float64))
        refuse((estimate.abs() > _MAX_UNSCALED) | (scale > DECIMAL_DIGITS), OVERFLOW)
    return _scaled(operation(one, other), min(scale, DECIMAL_DIGITS), left, right)


def _unscaled(column: pl.Series) -> pl.Series:
    """The digits of an integer or a decimal, as a 128-bit integer."""
    return column.to_physical().cast(pl.Int128)


def _unscaled_pair(left: pl.Series, right: pl.Series) -> tuple[pl.Series, pl.Series, int]:
    scale = max(scale_of(left), scale_of(right))
    if scale:
        left, right = as_decimal(left, scale), as_decimal(right, scale)
    return _unscaled(left), _unscaled(right), scale


def _scaled(digits: pl.Series, scale: int, *operands: pl.Series) -> pl.Series:
    """The inverse of `_unscaled`. The result is an integer if every operand was."""
    if all(each.dtype == pl.Int64 for each in operands):
        return complete(digits.cast(pl.Int64, strict=False), OVERFLOW)
    unit = pl.Series([Decimal(1).scaleb(-scale)], dtype=pl.Decimal(DECIMAL_DIGITS, scale))
    return as_decimal(digits, 0) * unit


def _drop_digits(value: pl.Series, places: int, *, round_up: bool) -> pl.Series:
    dropped = scale_of(value) - places
    if dropped <= 0:
        return value
    digits = _unscaled(value)
    kept = digits.abs() // _power_of_ten(min(dropped - 1, DECIMAL_DIGITS))
    kept = (kept + wide(5 if round_up else 0)) // wide(10)
    return _scaled(kept * digits.sign() * _power_of_ten(max(-places, 0)), max(places, 0), value)


def wide(value: int) -> pl.Series:
    """A constant for arithmetic with 128-bit integers, which Polars does not mix with Python's."""
    return pl.Series([value], dtype=pl.Int128)


def _power_of_ten(exponent: int) -> pl.Series:
    return wide(10**exponent)


def _shifted(value: pl.Series, places: int) -> pl.Series:
    if places >= 0:
        return value * 10.0**places
    return quotient(value, pl.repeat(10.0**-places, len(value), eager=True))
