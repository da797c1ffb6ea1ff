"""Columns whose values are of several types.

An expression works on each value according to that value's own type. `variants` splits a column into one
series for each type in it, and `assemble` joins results again. A column of several types is held as a
union: a struct with a field for each type, of which at most one is set in a row.
"""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache, reduce
from itertools import chain
from operator import and_

import polars as pl

from rowmill.model import frames
from rowmill.model.columns import Column
from rowmill.model.datatypes import DECIMAL_DIGITS
from rowmill.model.nested import only_where
from rowmill.steps.sql import json_values

Part = tuple[pl.Series, pl.Series]
"""Indexes in ascending order, and a value for each."""

_VARIANT = "rowmill variant "
_TYPE_NAMES: dict[type, str] = {
    pl.String: "text",
    pl.Int64: "an integer",
    pl.Float64: "a double",
    pl.Decimal: "a decimal",
}
_TYPE_NAMES |= {pl.Boolean: "a boolean", pl.Date: "a date", pl.Time: "a time", pl.Datetime: "a timestamp"}
_TYPE_NAMES |= {pl.Duration: "an interval", pl.Binary: "bytes", pl.List: "a list"}


def type_name(column: pl.Series) -> str:
    """The type of a variant, as a message names it."""
    if column.dtype == frames.JSON:
        return "a JSON object or an outsize number"
    return _TYPE_NAMES.get(column.dtype.base_type(), "an object")


def nulls(size: int) -> pl.Series:
    return pl.Series(dtype=pl.Null).clear(size)


@lru_cache(maxsize=8)
def indexes(size: int) -> pl.Series:
    """The numbers from 0, in a series that callers share and must not change."""
    return pl.int_range(size, dtype=pl.UInt32, eager=True)


def is_union(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.Struct) and column.struct.fields[:1] == [f"{_VARIANT}0"]


def is_null(column: pl.Series) -> pl.Series:
    """Whether each value is null, which JSON's `null` is too."""
    if is_union(column):
        return reduce(and_, map(is_null, column.struct.unnest()))
    if column.dtype == frames.JSON:
        return (frames.comparable(column) == "null").fill_null(True)
    return frames.comparable(column).is_null()


def operand(column: Column, size: int) -> pl.Series:
    """Return a field's value for each of `size` records, in its own type whatever is beside it."""
    if column.mixed is None:
        return column.spread(size).values
    groups: dict[object, dict[int, object]] = {}
    for index, value in zip(column.indexes or range(size), column.mixed, strict=True):
        kind = value.as_tuple().exponent if isinstance(value, Decimal) else type(value)
        groups.setdefault(kind, {})[index] = value
    parts = [
        (pl.Series(list(group), dtype=pl.UInt32), Column.of(list(group.values()))[0].values)
        for group in groups.values()
    ]
    return assemble(parts, size)


def variants(column: pl.Series) -> list[pl.Series]:
    """Return a series for each type in the column, as long as the column, and null where another type is.

    Each is in the one form that functions know for its type, such as Int64 for every integer.
    """
    if is_union(column):
        return [variant for field in column.struct.unnest() for variant in variants(field.alias(""))]
    if column.dtype == frames.JSON:
        return [spread(values, at, len(column)) for at, values in json_values.by_type(column)]
    if column.dtype == frames.MOMENT:
        instants, has_zone = frames.comparable(column), column.struct.unnest().to_series(1).is_not_null()
        both = only_where(~has_zone, instants), only_where(has_zone, instants).cast(frames.IN_UTC)
        return [each for each in both if each.count()]
    return [] if column.dtype == pl.Null else [_in_working_type(column)]


def _in_working_type(column: pl.Series) -> pl.Series:
    dtype = column.dtype
    if dtype in (pl.UInt64, pl.Int128):
        return column.cast(pl.Decimal(DECIMAL_DIGITS, 0))
    if dtype.is_integer():
        return column.cast(pl.Int64)
    if dtype.is_float() and dtype != pl.Float64:  # by its digits, so that 0.1 stays 0.1
        return column.cast(pl.String).cast(pl.Float64)
    if isinstance(dtype, pl.Decimal):
        return column.cast(pl.Decimal(DECIMAL_DIGITS, dtype.scale))
    if isinstance(dtype, pl.Datetime):
        return column.cast(frames.IN_UTC if dtype.time_zone else frames.NAIVE)
    if isinstance(dtype, pl.Duration):
        return column.cast(pl.Duration("us"))
    if isinstance(dtype, pl.Array):
        return column.arr.to_list()
    return column.cast(pl.String) if dtype in (pl.Categorical, pl.Enum) else column


def spread(values: pl.Series, at: pl.Series, size: int) -> pl.Series:
    """A column of `size` values, with `values` at the indexes `at` and null elsewhere."""
    if len(at) == size:
        return values
    return values.gather(_positions(at, size))


def assemble(parts: Iterable[Part], size: int) -> pl.Series:
    """Return one column from parts that share no index. It is a union if their types differ."""
    by_type: dict[pl.DataType, list[Part]] = {}
    for at, values in chain.from_iterable(map(_of_one_type, parts)):
        by_type.setdefault(values.dtype, []).append((at, values))
    columns = [_joined(same, size) for same in by_type.values()]
    if len(columns) > 1:
        return pl.DataFrame({f"{_VARIANT}{number}": each for number, each in enumerate(columns)}).to_struct(
            ""
        )
    return columns[0].alias("") if columns else nulls(size)


def first_present(columns: Sequence[pl.Series], size: int) -> pl.Series:
    """Return, for each row, the first of its values in these columns that is not null."""
    parts, is_open = [], pl.repeat(True, size, eager=True)
    for column in columns:
        missing = is_null(column)
        at = (is_open & ~missing).arg_true()
        parts.append((at, column.gather(at)))
        is_open &= missing
    return assemble(parts, size)


def _of_one_type(part: Part) -> Iterator[Part]:
    at, values = part
    if is_union(values):
        for field in values.struct.unnest():
            is_set = ~is_null(field)
            yield at.filter(is_set), field.filter(is_set)
    elif values.dtype != pl.Null:
        yield part


def _joined(parts: Sequence[Part], size: int) -> pl.Series:
    if len(parts) == 1:
        return spread(parts[0][1], parts[0][0], size)
    at, values = pl.concat([at for at, _ in parts]), pl.concat([values for _, values in parts])
    return values.gather(_positions(at, size))


def _positions(at: pl.Series, size: int) -> pl.Series:
    return pl.Series(dtype=pl.UInt32).clear(size).scatter(at, indexes(len(at)))
