"""CAST, and the way from a result of several types to a column that a batch can hold."""

from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

import msgspec
import polars as pl

from rowmill.model import frames, values
from rowmill.model.datatypes import DECIMAL_DIGITS
from rowmill.model.nested import is_container, only_where
from rowmill.schema.numbers import FLOAT_DIGITS
from rowmill.steps.sql import numbers, times
from rowmill.steps.sql.calls import OVERFLOW, Convert, WrongType, cannot, complete, each_row, refuse
from rowmill.steps.sql.variants import assemble, is_null, is_union, variants

_NOT_A_NUMBER = cannot("text is not a number")
_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True)
_BOOLEANS |= dict.fromkeys(("false", "f", "no", "n", "off", "0"), False)
_ROUNDING = Context(prec=2 * DECIMAL_DIGITS + 2, rounding=ROUND_HALF_UP)


def to_text(column: pl.Series) -> pl.Series:
    dtype = column.dtype
    if dtype == pl.Float64:
        return each_row(repr, pl.String, column)
    if dtype in (pl.Datetime, pl.Time):
        spelt = times.as_clock(column).dt.to_string("%T%.6f" if dtype == pl.Time else "%F %T%.6f")
        spelt = spelt.str.strip_chars_end("0").str.strip_suffix(".")
        return spelt + "+00" if dtype == frames.IN_UTC else spelt
    if dtype == pl.Binary:
        raise WrongType
    if dtype == pl.Duration:
        return frames.as_text(column)
    if dtype == frames.JSON:
        return frames.comparable(column)
    if dtype.is_nested():  # `frames.to_json` spells an exponent in two ways, by what else the column holds
        return frames.comparable(frames.json_of(frames.with_nan_as_text(frames.to_values(column))))
    return (times.as_date(column) if dtype == pl.Date else column).cast(pl.String)


def to_boolean(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        words = column.str.strip_chars().str.to_lowercase()
        read = words.replace_strict(_BOOLEANS, default=None, return_dtype=pl.Boolean).cast(pl.Boolean)
        return complete(read, cannot("text is not true or false"))
    return column if column.dtype == pl.Boolean else numbers.double(column) != 0


def to_double(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return numbers.double(_boolean_as_number(column))
    read = complete(column.str.strip_chars().cast(pl.Float64, strict=False), _NOT_A_NUMBER)
    if read.is_infinite().any():
        refuse(read.is_infinite() & column.str.contains("[0-9]"), OVERFLOW)
    return read


def to_integer(low: int, high: int) -> Convert:
    """The cast to integers from `low` up to, and without, `high`. A double's half goes to the even side."""

    def convert(column: pl.Series) -> pl.Series:
        if column.dtype == pl.String:
            digits = column.str.strip_chars().str.replace(r"\.0*$", "")
            whole = complete(digits.cast(pl.Int128, strict=False), cannot("text is not an integer"))
        else:
            column = _boolean_as_number(column)
            whole = (
                column.round(mode="half_to_even") if column.dtype == pl.Float64 else numbers.rounded(column)
            )
            whole = complete(whole.cast(pl.Int128, strict=False), OVERFLOW)
        refuse((whole < numbers.wide(low)) | (whole >= numbers.wide(high)), OVERFLOW)
        return whole.cast(pl.Int64) if high <= 2**63 else numbers.as_decimal(whole, 0)

    return convert


def to_decimal(precision: int, scale: int) -> Convert:
    """The cast to DECIMAL(precision, scale). A double is rounded from the digits that it is written with."""

    def convert(column: pl.Series) -> pl.Series:
        column = _boolean_as_number(column)
        if column.dtype in (pl.String, pl.Float64):
            column = _read_decimals(column.cast(pl.String).str.strip_chars(), scale)
        column = numbers.as_decimal(numbers.rounded(column, scale), scale)
        complete(column.cast(pl.Decimal(precision, scale), strict=False), OVERFLOW)
        return column

    return convert


def _read_decimals(texts: pl.Series, scale: int) -> pl.Series:
    refuse(~texts.str.contains(r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,4})?$"), _NOT_A_NUMBER)
    refuse(texts.cast(pl.Float64).abs() > 10.0**DECIMAL_DIGITS, OVERFLOW)
    # Polars would round a half to the even side.
    to_round = texts.str.contains(rf"[eE]|\.[0-9]{{{scale + 1}}}").arg_true()
    step = Decimal(1).scaleb(-scale)
    rounded = [f"{Decimal(each).quantize(step, context=_ROUNDING):f}" for each in texts.gather(to_round)]
    return numbers.as_decimal(texts.clone().scatter(to_round, pl.Series(rounded, dtype=pl.String)), scale)


def _boolean_as_number(column: pl.Series) -> pl.Series:
    return column.cast(pl.Int64) if column.dtype == pl.Boolean else column


def parse_json(column: pl.Series) -> pl.Series:
    """The cast to JSON, which reads text and keeps any other value as it is."""
    if column.dtype != pl.String:
        return column
    return frames.as_json(complete(each_row(_compact_json, pl.String, column), cannot("text is not JSON")))


def _compact_json(text: str) -> str | None:
    try:
        values.decode(text)
    except (ValueError, RecursionError):
        return None
    return msgspec.json.format(text, indent=-1)


def for_batch(column: pl.Series, *, widen: bool) -> pl.Series:
    """A result in a type that a batch can hold. A list of JSON values is one JSON value."""
    column = of_one_type(column, widen=widen)
    if _innermost(column.dtype) != frames.JSON:
        return column
    return only_where(~is_null(column), frames.to_json(column))


def own_values(column: pl.Series) -> pl.Series | None:
    """Return a union of flat values as Python objects, which only rows can hold. None for any other column.

    Times beside text are left to `for_batch`, which makes them text, as it does in a table.
    """
    fields = column.struct.unnest().get_columns() if is_union(column) else []
    dtypes = [field.dtype for field in fields]
    has_times = any(dtype.is_temporal() or dtype == frames.MOMENT for dtype in dtypes)
    if not fields or any(map(is_container, dtypes)) or (has_times and pl.String in dtypes):
        return None
    rows = zip(*map(frames.to_values, fields), strict=True)
    return pl.Series(
        [next((each for each in row if each is not None), None) for row in rows], dtype=pl.Object
    )


def _innermost(dtype: Any) -> Any:
    return _innermost(dtype.inner) if isinstance(dtype, pl.List) else dtype


def of_one_type(column: pl.Series, *, widen: bool = True) -> pl.Series:
    """A column in place of a union: of a type that holds every value unchanged, or else JSON.

    Without `widen`, numbers of several types are JSON too, so that an integer stays one beside a double.
    """
    if not is_union(column):
        return column
    fields = [field.alias("") for field in column.struct.unnest()]
    same = (
        _as_moments(fields) or (_as_numbers(fields) if widen else None) or list(map(frames.to_json, fields))
    )
    present = [(~is_null(field)).arg_true() for field in fields]
    return assemble([(at, each.gather(at)) for at, each in zip(present, same, strict=True)], len(column))


def _as_moments(fields: list[pl.Series]) -> list[pl.Series] | None:
    if not all(field.dtype in (frames.NAIVE, frames.IN_UTC, frames.MOMENT) for field in fields):
        return None
    return [field if field.dtype == frames.MOMENT else frames.to_moments(field) for field in fields]


def _as_numbers(fields: list[pl.Series]) -> list[pl.Series] | None:
    if not all(field.dtype.is_numeric() for field in fields):
        return None
    exact = [field for field in fields if not field.dtype.is_float()]
    dtype: pl.DataType = pl.Decimal(DECIMAL_DIGITS, max(map(numbers.scale_of, fields)))
    if len(exact) < len(fields):
        if any((field.to_physical().cast(pl.Float64).abs() >= 10.0**FLOAT_DIGITS).any() for field in exact):
            return None
        return [variants(field)[0].cast(pl.Float64) for field in fields]
    if all(field.dtype.is_integer() and field.dtype not in (pl.UInt64, pl.Int128) for field in fields):
        dtype = pl.Int64()
    widened = [field.cast(dtype, strict=False) for field in fields]
    return widened if [each.count() for each in widened] == [each.count() for each in fields] else None
