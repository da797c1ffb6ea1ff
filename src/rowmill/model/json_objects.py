"""Taking apart the objects in a column of JSON, by column, as lines of JSON are taken apart."""

from collections.abc import Sequence

import polars as pl
from msgspec import structs

from rowmill.model import frames, json_columns, json_records
from rowmill.model.columns import Column
from rowmill.model.line_column import LineColumn
from rowmill.model.records import some

MIN_OBJECTS = 1000
"""Fewer objects than this are decoded more quickly one by one."""


def members_of(given: pl.Series) -> dict[str, Column] | None:
    """Return a column for each key of the objects among some values. None if Python must decode them."""
    if given.dtype != frames.JSON or (is_object := _are_objects(given)).sum() < MIN_OBJECTS:
        return None
    objects = _chosen(given, is_object)
    decoded = json_records.decode(LineColumn(frames.comparable(objects.values)))
    if not decoded or decoded.faults:
        return None
    members, _ = decoded.records.columns(None, None, spells_nan=False)
    return {key: reindexed(member, objects.indexes) for key, member in members.items()}


def without_objects(given: pl.Series) -> Column | None:
    """Return the values that are not objects, in the type that they have alone. None if none is an object."""
    if given.dtype != frames.JSON or not (is_object := _are_objects(given)).any():
        return None
    others = _chosen(given, ~is_object)
    column, _ = json_columns.column_of(frames.comparable(others.values))
    return reindexed(column, others.indexes)


def reindexed(column: Column, indexes: Sequence[int] | None) -> Column:
    """Return a column that was made from another's values, for the records that those are from."""
    if indexes is None:
        return column
    own = indexes if column.indexes is None else some(indexes, list(column.indexes))
    return structs.replace(column, indexes=own)


def _are_objects(given: pl.Series) -> pl.Series:
    return frames.comparable(given).str.strip_chars_start().str.starts_with("{").fill_null(False)


def _chosen(given: pl.Series, is_chosen: pl.Series) -> Column:
    return (
        Column(given) if is_chosen.all() else Column(given.filter(is_chosen), is_chosen.arg_true().to_list())
    )
