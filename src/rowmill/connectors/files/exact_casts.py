"""Fitting a column to a type that earlier files have, with null for each value that this would change."""

import re
from decimal import Decimal
from itertools import chain
from typing import Any

import polars as pl

from rowmill.model import frames, nested, values
from rowmill.model.columns import Column

_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?")


def exactly(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Return the column in another type, with null for each value that this would change."""
    nulls = pl.Series(dtype=dtype).clear(len(column))
    if not column.count():
        return nulls
    if nested.is_container(dtype):
        return _nested_exactly(frames.to_values(column), dtype, is_text=column.dtype == pl.String)
    if column.dtype == frames.JSON:
        column = frames.as_text(column)
    if dtype == pl.String:
        has_bytes = any(leaf.dtype == pl.Binary for leaf in nested.leaves_of(column))
        return nulls if has_bytes else frames.as_text(column)
    if _casts_within_its_kind(column.dtype, dtype):
        try:
            cast = column.cast(dtype, strict=False)
            return nested.only_where(cast.cast(column.dtype, strict=False) == column, cast)
        except pl.exceptions.PolarsError:
            return nulls
    if dtype.is_numeric() and (column.dtype.is_numeric() or column.dtype == pl.String):
        return _same_numbers(frames.as_text(column), dtype)
    if column.dtype == pl.String and (parsed := _parsed(column, dtype)) is not None:
        return nested.only_where(frames.as_text(parsed) == column, parsed)
    return nulls


def with_new_members(earlier: Any, given: Any) -> pl.DataType:
    """Return the `earlier` type with the new members of `given`.

    A struct may gain them, as a table may gain columns.
    """
    if isinstance(earlier, pl.List) and isinstance(given, pl.List):
        return pl.List(with_new_members(earlier.inner, given.inner))
    if not (isinstance(earlier, pl.Struct) and isinstance(given, pl.Struct)):
        return earlier  # type: ignore[no-any-return]
    old, new = dict(earlier.to_schema()), dict(given.to_schema())
    return pl.Struct(
        {name: with_new_members(each, new.get(name)) for name, each in (old | new | old).items()}
    )


def _nested_exactly(given: list[Any], dtype: Any, *, is_text: bool = False) -> pl.Series:
    """Fit Python values to a struct, list or map, as `exactly` does. With `is_text`, they are JSON text."""
    wanted = list if isinstance(dtype, pl.List | pl.Array) else dict
    given = list(map(_decoded, given)) if is_text else given
    given = [each if isinstance(each, wanted) else None for each in given]
    filled = list(filter(None, given))
    if isinstance(dtype, pl.Struct):
        fields, members = dict(dtype.to_schema()), {}
        fits = pl.Series(
            [each is not None and each.keys() <= fields.keys() for each in given], dtype=pl.Boolean
        )
        for name, inner in fields.items():
            members[name], lost = _values_exactly([(each or {}).get(name) for each in given], inner)
            fits &= ~lost
        return nested.structs_of(members, fits)
    lengths = pl.Series([None if each is None else len(each) for each in given], dtype=pl.UInt32)
    if isinstance(dtype, pl.Map):
        keys, lost_keys = _values_exactly(list(chain.from_iterable(filled)), dtype.key)
        items, lost = _values_exactly(list(chain.from_iterable(map(dict.values, filled))), dtype.value)
        if lost_keys.any():
            return pl.Series(dtype=dtype).clear(len(given))
        fitted = nested.maps_of(keys, items, lengths)
    else:
        items, lost = _values_exactly(list(chain.from_iterable(filled)), dtype.inner)
        fitted = nested.lists_of(items, lengths)
        if isinstance(dtype, pl.Array):
            fitted = nested.only_where(lengths == dtype.size, fitted).cast(dtype)
    return nested.only_where(~nested.lists_of(lost, lengths).list.any(), fitted)


def _values_exactly(given: list[Any], dtype: Any) -> tuple[pl.Series, pl.Series]:
    """Return Python values in a type, and which of them it does not hold."""
    if nested.is_container(dtype):
        fitted = _nested_exactly(given, dtype)
    else:
        column = Column.of(given)[0].values
        fitted = column if column.dtype == dtype else exactly(column, dtype)
    return fitted, pl.Series([each is not None for each in given], dtype=pl.Boolean) & fitted.is_null()


def _decoded(text: str | None) -> Any:
    try:
        return text and values.decode(text)
    except (ValueError, RecursionError):
        return None


def _casts_within_its_kind(old: pl.DataType, new: pl.DataType) -> bool:
    """Whether a value that comes back from a cast as it was is also the same value in between."""
    if isinstance(old, pl.Datetime) and isinstance(new, pl.Datetime):
        return (old.time_zone is None) == (new.time_zone is None)
    if old.is_numeric() and new.is_numeric():
        return old == new or old.is_integer() or new.is_integer()
    texts = (pl.String, pl.Categorical, pl.Enum)
    return old in (new, pl.Null) or old == pl.Duration == new or (old in texts and new in texts)


def _same_numbers(texts: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Numbers are compared by their digits, so 0.1 fits a decimal. Text such as `02134` is no number."""
    numbers = [Decimal(text) if text and _NUMBER.fullmatch(text) else None for text in texts]
    plain = [
        None if number is None else str(int(number)) if number == int(number) else format(number, "f")
        for number in numbers
    ]
    cast = pl.Series(plain, dtype=pl.String).cast(dtype, strict=False)
    pairs = zip(frames.as_text(cast), numbers, strict=True)
    return nested.only_where(
        pl.Series([text is not None and Decimal(text) == number for text, number in pairs]), cast
    )


def _parsed(texts: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    if dtype == pl.Boolean:
        return texts == "true"
    if dtype == pl.Date:
        return texts.str.to_date("%Y-%m-%d", strict=False)
    if dtype == pl.Time:
        return texts.str.to_time(frames.ISO_TIME, strict=False)
    if isinstance(dtype, pl.Datetime):
        form = frames.ISO_DATETIME + ("%#z" if dtype.time_zone else "")
        return texts.str.to_datetime(form, time_unit=dtype.time_unit, time_zone=dtype.time_zone, strict=False)
    return None
