"""Making a column of Python values, such as those of one key of decoded JSON, with nothing lost."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cached_property
from itertools import chain
from math import isfinite
from operator import itemgetter
from typing import Any, Self

import polars as pl
from msgspec import Struct

from rowmill.model import datatypes as dt
from rowmill.model import frames, polars_types, value_types, values
from rowmill.model.values import RawNumber

MAX_CELLS_PER_VALUE = 4
"""Records are scanned once for each key, until they would fill fewer than one cell in so many."""

_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)
_FLAT_KINDS = {str, bool, int, float, RawNumber, bytes, date, datetime}
"""The Python types of which every value is `basic`."""
_REBUILT = (pl.String, pl.Boolean, pl.Int64, pl.Float64, pl.Date, frames.NAIVE, frames.MOMENT, frames.JSON)
"""The types that a column gets again from its Python values alone."""


class Indexes(Sequence[int]):
    """The indexes at which a mask is true. They become Python's numbers only if something asks for them."""

    def __init__(self, mask: pl.Series) -> None:
        self.mask, self._count = mask, int(mask.sum())

    @classmethod
    def of(cls, mask: pl.Series) -> Sequence[int]:
        return cls(mask) if mask.any() else []

    def __reduce__(self) -> tuple[Any, ...]:
        return Indexes, (self.mask,)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, position: Any) -> Any:
        return self._numbers[position]

    def __iter__(self) -> Iterator[int]:
        return iter(self._numbers)

    @cached_property
    def _numbers(self) -> list[int]:
        return self.mask.arg_true().to_list()


class Column(Struct):
    """One field's values. Records that lack the field take no room."""

    values: pl.Series
    """The values, in a flat type if that changes no value's type or digits, or else each as JSON text."""
    indexes: Sequence[int] | None = None
    """The record that each value is from, in order. None if every record has the field."""
    type: dt.DataType | None = None
    """The type that holds the values, if it was found while they were read."""
    is_text: pl.Series | None = None
    """Which values were strings, if some that were not, such as dates, are strings in JSON."""
    mixed: Sequence[Any] | None = None
    """The Python values, if `values` has lost the type of some because of the others beside them."""

    @classmethod
    def of(cls, given: Sequence[Any], *, from_json: bool = False) -> tuple[Self, dict[int, str]]:
        """Return the column, and why each value that no column can hold was made null, by its index.

        Args:
            given: Any Python values.
            from_json: The values were decoded from JSON, so that arrays and objects need no check.
        """
        kinds = value_types.kinds_in(given)
        if kinds <= _FLAT_KINDS or from_json:
            try:
                return cls._of_basic(given, kinds), {}
            except values.UNWRITABLE:  # half a surrogate pair, or an integer too long to write
                pass
        if kinds <= {dict, list} and (text := values.encode_all(given)):
            with suppress(*values.UNWRITABLE):
                return cls._of_basic(values.decode_lines(text), kinds), {}
        basic, problems = [], {}
        for index, value in enumerate(given):
            try:
                basic.append(value_types.basic(value))
            except values.UNWRITABLE as error:
                basic.append(None)
                problems[index] = f"cannot be written: {error}"
        return cls._of_basic(basic, value_types.kinds_in(basic)), problems

    @classmethod
    def of_parts(cls, given: Sequence[Any]) -> Self:
        """Return the column of values that were inside another column's, so that none can be refused.

        NaN inside an array or object becomes text, as it does in `frames.to_json`.
        """
        column, problems = cls.of(given)
        if not problems:
            return column
        return cls.of(
            [frames.with_nan_as_text(each) if at in problems else each for at, each in enumerate(given)]
        )[0]

    @classmethod
    def _of_basic(cls, given: Sequence[Any], kinds: set[Any]) -> Self:
        kind = value_types.type_of(given, kinds)
        if kinds == {datetime}:
            return cls(_datetimes(given, kind), type=kind)
        if kinds == {date}:
            return cls(_dates(given), type=kind)
        floats = (
            [value for value in given if type(value) is float] if len(kinds) > 1 and float in kinds else ()
        )
        has_nan = not all(map(isfinite, floats))
        if has_nan and kind == dt.Float():
            numbers = pl.Series([value and float(value) for value in given], dtype=pl.Float64)
            return cls(numbers, type=kind, mixed=given)
        if len(kinds) <= 1 and _holds_as_written(kind, given, kinds):
            return cls(pl.Series(given, dtype=polars_types.to_polars(kind)), type=kind)
        spelt = list(map(frames.with_nan_as_text, given)) if has_nan else given
        column = cls(frames.json_of(spelt), type=kind)
        if has_nan or not kinds.isdisjoint((date, time, datetime, timedelta, bytes)):
            column.is_text = pl.Series([type(value) is str for value in given])
        if column.is_text is not None or Decimal in kinds:
            column.mixed = given
        return column

    @classmethod
    def nowhere(cls) -> Self:
        """Return the column of a field that no record has."""
        return cls(pl.Series(), [])

    def data_type(self) -> dt.DataType:
        """Return the narrowest type that holds the values."""
        return self.type or polars_types.type_of(self.values)

    def spread(self, size: int) -> Self:
        """Return the column with a value for each of `size` records: null for those that lack the field."""
        if self.indexes is None:
            return self
        positions = pl.Series(dtype=pl.UInt32).clear(size)
        if self.indexes:
            at = self.indexes.mask.arg_true() if isinstance(self.indexes, Indexes) else self.indexes
            positions = positions.scatter(at, pl.int_range(len(at), dtype=pl.UInt32, eager=True))
        is_text = None if self.is_text is None else self.is_text.gather(positions).fill_null(False)
        return type(self)(self.values.gather(positions), None, self.type, is_text)

    def absent(self, size: int) -> pl.Series | None:
        """Return which of `size` records lack the field, or None if none does."""
        if self.indexes is None:
            return None
        if isinstance(self.indexes, Indexes) and len(self.indexes.mask) == size:
            return ~self.indexes.mask
        absent = pl.repeat(True, size, eager=True)
        return absent.scatter(self.indexes, False) if self.indexes else absent


def values_by_key(
    records: Sequence[dict[Any, Any]], keys: Sequence[Any]
) -> dict[Any, tuple[list[int] | None, list[Any]]]:
    """Return, for each key, the indexes of the records that have it, or None for all; and their values.

    The cost is in proportion to the values that the records have, however many different keys there are.
    """
    cells = len(keys) * len(records)
    is_sparse = len(keys) > MAX_CELLS_PER_VALUE and cells > MAX_CELLS_PER_VALUE * sum(map(len, records))
    if is_sparse:
        indexes: dict[Any, list[int]] = {key: [] for key in chain(keys, *records)}
        for index, record in enumerate(records):
            for key in record:
                indexes[key].append(index)
        return {key: (indexes[key], [records[index][key] for index in indexes[key]]) for key in keys}
    found: dict[Any, tuple[list[int] | None, list[Any]]] = {}
    for key in keys:
        try:
            found[key] = None, list(map(itemgetter(key), records))
        except KeyError:
            having = [index for index, record in enumerate(records) if key in record]
            found[key] = having, [records[index][key] for index in having]
    return found


def retyped(given: list[Any], earlier: pl.Series) -> pl.Series | None:
    """Return Python values in the type of the column that they were made from, if it still holds them all.

    Python's types cannot tell a struct from a map, or an Int8 from an Int64, and lack nanoseconds. So the
    values that are as they were are taken from the `earlier` column.
    """
    if all(value is None for value in given):
        return earlier.clear(len(given))
    if earlier.dtype in _REBUILT:
        return None
    # Unlike ==, repr tells 1 from 1.0 and from True, and takes NaN for NaN.
    pairs = zip(map(repr, frames.to_values(earlier)), map(repr, given), strict=True)
    indexes = [index for index, (old, new) in enumerate(pairs) if old != new]
    if not indexes:
        return earlier
    changed = [given[index] for index in indexes]
    try:
        new = pl.Series(changed, dtype=earlier.dtype)
    except (*values.UNWRITABLE, AttributeError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return None
    if new.dtype != earlier.dtype or repr(frames.to_values(new)) != repr(changed):
        return None
    positions = pl.int_range(len(given), eager=True).scatter(
        indexes, range(len(given), len(given) + len(new))
    )
    return pl.concat([earlier, new]).gather(positions)


def _holds_as_written(kind: dt.DataType, given: Sequence[Any], kinds: set[Any]) -> bool:
    """Whether values of one Python type keep their type and their digits in a flat column."""
    if isinstance(kind, dt.Decimal) and kinds == {Decimal}:
        return all(value is None or value.as_tuple().exponent == -kind.scale for value in given)
    return kinds.isdisjoint((RawNumber, Decimal, dict, list)) and not isinstance(kind, dt.Json | dt.Decimal)


def _dates(given: Sequence[Any]) -> pl.Series:
    """Return a column of dates. Polars reads integers several times as fast as Python's dates and times."""
    ordinals = pl.Series([value and value.toordinal() for value in given], dtype=pl.Int32)
    return (ordinals - _EPOCH.toordinal()).cast(pl.Date)


def _clocks(given: Sequence[Any]) -> pl.Series:
    """Return a column of datetimes that have no zone."""
    ticks = [value and (value - _EPOCH) // _MICROSECOND for value in given]
    return pl.Series(ticks, dtype=pl.Int64).cast(frames.NAIVE)


def _datetimes(given: Sequence[Any], kind: dt.DataType) -> pl.Series:
    if polars_types.to_polars(kind) == frames.NAIVE:
        return _clocks(given)
    clocks = _clocks([value and datetime.combine(value, value.time()) for value in given])
    zones = [value and value.utcoffset() for value in given]
    offsets = [None if zone is None else int(zone.total_seconds()) for zone in zones]
    return frames.as_moments(clocks, pl.Series(offsets, dtype=pl.Int32))
