"""Converting a column to a type that holds all its values, as `unify` finds one."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import polars as pl

from rowmill.model import datatypes as dt
from rowmill.model import frames, nested
from rowmill.model.columns import Column
from rowmill.model.polars_types import to_polars

_READ_BY_POLARS = (pl.String, pl.Boolean, pl.Int64, pl.Float64)


def convert(column: Column, target: dt.DataType) -> pl.Series:
    """Return the values of a column in the type `target`, which is its own or one unified with it."""
    given, dtype = column.values, to_polars(target)
    if given.dtype == dtype:
        return given
    if given.null_count() == len(given):
        return pl.Series(dtype=dtype).clear(len(given))
    if dtype == frames.JSON:
        return frames.to_json(given)
    # Polars' decoder forces any value into the type that it is given, and takes the first of a repeated key.
    # Neither matters for text that `Column.of` has written, from values that it has found the type of.
    if given.dtype == frames.JSON and column.type and _is_read_by_polars(dtype):
        return frames.comparable(given).str.json_decode(dtype)
    if dt.is_nested(target):
        return _convert_nested(given, target)
    if dtype == frames.MOMENT:
        return frames.to_moments(given)
    if given.dtype == frames.JSON or given.dtype.is_decimal() or given.dtype.is_float():
        return frames.as_text(given).cast(dtype)  # the digits, as a Float32's 0.1 is not a Float64's
    return frames.comparable(given).cast(dtype)


def _is_read_by_polars(dtype: Any) -> bool:
    if isinstance(dtype, pl.List):
        return _is_read_by_polars(dtype.inner)
    if isinstance(dtype, pl.Struct) and nested.is_container(dtype):
        return all(_is_read_by_polars(field.dtype) for field in dtype.fields)
    return dtype in _READ_BY_POLARS


def _column_of(given: Sequence[Any]) -> Column:
    return Column.of(given, from_json=True)[0]


def _convert_nested(given: pl.Series, target: dt.DataType) -> pl.Series:
    if isinstance(target, dt.Struct):
        members, nulls = _members(given, list(target.fields)), Column(pl.Series().clear(len(given)))
        converted = {name: convert(members.get(name, nulls), kind) for name, kind in target.fields.items()}
        return nested.structs_of(converted, given.is_not_null())
    if isinstance(target, dt.List):
        items, lengths = _items(given)
        return nested.lists_of(convert(items, target.item), lengths)
    assert isinstance(target, dt.Map)
    keys, items, lengths = _entries(given)
    return nested.maps_of(convert(keys, target.key), convert(items, target.value), lengths)


def _members(objects: pl.Series, names: list[str]) -> dict[str, Column]:
    if objects.dtype != frames.JSON:
        return {name: Column(member) for name, member in nested.members_of(objects).items()}
    decoded = [each or {} for each in frames.to_values(objects)]
    return {name: _column_of([each.get(name) for each in decoded]) for name in names}


def _items(arrays: pl.Series) -> tuple[Column, pl.Series]:
    if arrays.dtype != frames.JSON:
        items, lengths = nested.items_of(arrays)
        return Column(items), lengths
    decoded = frames.to_values(arrays)
    return _column_of(list(chain.from_iterable(filter(None, decoded)))), _lengths(decoded)


def _entries(objects: pl.Series) -> tuple[Column, Column, pl.Series]:
    if isinstance(objects.dtype, pl.Map):
        entries, lengths = nested.items_of(objects)
        keys, members = nested.members_of(entries).values()
        return Column(keys), Column(members), lengths
    decoded = frames.to_values(frames.to_json(objects))
    filled = list(filter(None, decoded))
    names = _column_of(list(chain.from_iterable(filled)))
    return names, _column_of(list(chain.from_iterable(map(dict.values, filled)))), _lengths(decoded)


def _lengths(decoded: list[Any]) -> pl.Series:
    return pl.Series([None if each is None else len(each) for each in decoded], dtype=pl.UInt32)
