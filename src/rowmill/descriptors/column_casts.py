"""A column's values as a typed series. Polars casts those for which it gives what Python would."""

from collections.abc import Callable, Sequence
from datetime import date
from types import NoneType
from typing import Any

import polars as pl

from rowmill.descriptors.column_types import ColumnType
from rowmill.descriptors.last_cast import MAX_REAL
from rowmill.schema.table_frames import dtype_of_sql

_NATIVE: dict[str, type] = dict.fromkeys(["smallint", "integer", "bigint"], int)
_NATIVE |= {"real": float, "double precision": float, "boolean": bool, "date": date}
_DAY = r"^[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}"
_TRUTHS = {spell(str(value)): value for value in (True, False) for spell in (str, str.lower, str.upper)}
_TRUTHS |= {"t": True, "f": False, "T": True, "F": False, "1": True, "0": False, "yes": True, "no": False}


def typed(values: Sequence[Any], kind: ColumnType, is_mapped: bool) -> tuple[pl.Series, dict[int, Exception]]:
    """With the errors by index. `is_mapped` says that the cast of a bodiless map is still to be made."""
    dtype, first = dtype_of_sql(kind.sql), kind.first()
    cast = (lambda value: kind.finished(first(value))) if is_mapped else kind.finished
    errors: dict[int, Exception] = {}
    if (quick := _quickly(values, kind, dtype, is_mapped)) is None:
        return pl.Series(_one_by_one(values, range(len(values)), cast, errors), dtype=dtype), errors
    series, doubtful = quick
    if doubtful is not None and len(indexes := doubtful.arg_true()):
        slow = _one_by_one(values, indexes.to_list(), cast, errors)
        series = series.scatter(indexes, pl.Series(slow, dtype=dtype))
    return series, errors


def _quickly(
    values: Sequence[Any], kind: ColumnType, dtype: pl.DataType, is_mapped: bool
) -> tuple[pl.Series, pl.Series | None] | None:
    """The series, and where it may be wrong."""
    kinds = set(map(type, values)) - {NoneType}
    try:
        if not kinds:
            return pl.repeat(None, len(values), dtype=dtype, eager=True), None
        if kinds == {str}:
            texts = pl.Series(values, dtype=pl.String)
        elif kinds == {_NATIVE.get(kind.sql)}:
            return _in_range(pl.Series(values, dtype=dtype), kind, None)
        else:
            return None
    except (TypeError, OverflowError, UnicodeError):
        return None
    if dtype == pl.String:
        plain = kind.longest is None and kind.written != "smoc"
        return (texts, None) if plain and not texts.str.contains("\0", literal=True).any() else None
    if (series := _parsed(texts, dtype)) is None:
        return None
    if series.null_count() == texts.null_count():
        return _in_range(series, kind, None)
    return _in_range(series, kind, series.is_null() & (texts != "" if is_mapped else texts.is_not_null()))


def _parsed(texts: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    """Null for all but the plainest spellings."""
    if dtype.is_numeric():
        return texts.cast(dtype, strict=False)
    if dtype == pl.Boolean:
        return texts.replace_strict(_TRUTHS, default=None, return_dtype=pl.Boolean)
    if dtype == pl.Date:
        return _only(texts, f"{_DAY}$").str.to_date("%Y-%m-%d", strict=False)
    if dtype == pl.Datetime:
        plain = _only(texts, rf"{_DAY}T[0-9]{{2}}:[0-9]{{2}}:[0-5][0-9]$")
        return plain.str.to_datetime("%Y-%m-%dT%H:%M:%S", time_unit="us", strict=False, cache=False)
    return None


def _only(texts: pl.Series, pattern: str) -> pl.Series:
    fits = texts.str.contains(pattern)
    return texts if fits.all() else texts.set(~fits.fill_null(True), None)


def _in_range(
    series: pl.Series, kind: ColumnType, doubtful: pl.Series | None
) -> tuple[pl.Series, pl.Series | None]:
    if not series.dtype.is_float():
        return series, doubtful
    large = series.abs() > MAX_REAL if kind.sql == "real" else series.is_infinite()
    return series, large if doubtful is None else doubtful | large


def _one_by_one(
    values: Sequence[Any], indexes: Sequence[int], cast: Callable[[Any], Any], errors: dict[int, Exception]
) -> list[Any]:
    done = []
    for index in indexes:
        try:
            done.append(cast(values[index]))
        except Exception as error:  # a value of users' own making may raise anything
            done.append(None)
            errors[index] = error
    return done
