"""Finds the columns of records that have no schema, and a type for each that changes no value."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from itertools import chain
from math import isfinite
from typing import Any, NamedTuple

import polars as pl

from rowmill.model import frames, values
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError
from rowmill.model.reject import Fault
from rowmill.model.values import RawNumber, Record
from rowmill.schema.numbers import DECIMAL_DIGITS, survives_a_float

_DENSE_ENOUGH = 4
"""Whole columns are quicker to make while they have up to this many cells for each value."""
_KINDS: dict[type, str] = {str: "text", bool: "boolean", date: "date", time: "time", datetime: "datetime"}
_KINDS |= dict.fromkeys((int, float, RawNumber, Decimal), "number") | dict.fromkeys((dict, list), "nested")
_DTYPES = {"text": pl.String(), "boolean": pl.Boolean(), "date": pl.Date(), "time": pl.Time()}
_DTYPES |= {"datetime": frames.NAIVE, "nested": frames.JSON}


def names_in(records: Iterable[Record]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(records)))


def check_width(width: int, max_columns: int) -> None:
    """Raises if records with `width` different fields are past the limit."""
    if width > max_columns:
        raise RowmillError(f"the records have more than {max_columns:,} fields, the limit of --max-columns")


def basic_columns(batch: Batch, names: Sequence[str] | None = None) -> dict[str, list[Any]]:
    """Each field's values, of the types above only. A record with a value that has no text is rejected."""
    records = batch.dicts()
    columns, faults = {}, dict[int, Fault]()
    for name in _all_names(batch) if names is None else names:
        columns[name] = [record.get(name) for record in records]
        faults |= _make_basic(name, columns[name], batch.is_raw)
    if faults:
        batch.reject(faults)
        return basic_columns(batch, names)
    return {name: column for name, column in columns.items() if isinstance(name, str)}


class SparseColumn(NamedTuple):
    """A field's values, with the index of the record that each is from."""

    indexes: Sequence[int]
    values: list[Any]


def sparse_columns(batch: Batch) -> dict[str, SparseColumn]:
    """As `basic_columns`, but it may leave out the records that lack a field.

    So it costs in proportion to the values that the records have, however many different keys there are.
    """
    records, names = batch.dicts(), _all_names(batch)
    if len(names) * len(records) <= _DENSE_ENOUGH * sum(map(len, records)):
        dense = basic_columns(batch, names)
        return {name: SparseColumn(range(len(column)), column) for name, column in dense.items()}
    indexes: dict[str, list[int]] = {name: [] for name in names}
    for index, record in enumerate(records):
        for name in record:
            indexes[name].append(index)
    columns, faults = {}, dict[int, Fault]()
    for name, places in indexes.items():
        columns[name] = SparseColumn(places, [records[index][name] for index in places])
        for place, fault in _make_basic(name, columns[name].values, batch.is_raw).items():
            faults[places[place]] = fault
    if faults:
        batch.reject(faults)
        return sparse_columns(batch)
    return {name: column for name, column in columns.items() if isinstance(name, str)}


def spread(column: pl.Series, indexes: Sequence[int], size: int) -> pl.Series:
    """A column of `size` values, with those of `column` at `indexes` and null elsewhere."""
    if len(indexes) == size:
        return column
    places: list[int | None] = [None] * size
    for place, index in enumerate(indexes):
        places[index] = place
    return column.gather(pl.Series(places, dtype=pl.UInt32))


def _all_names(batch: Batch) -> list[str]:
    return list(dict.fromkeys([*(batch.columns or ()), *names_in(batch.dicts())]))


def _make_basic(name: object, column: list[Any], is_raw: bool) -> dict[int, Fault]:
    """Changes the values of `column` to basic ones in place, and gives the faults of those that have none."""
    kinds = set(map(type, column)) - {type(None), bool, int, float, RawNumber, date, datetime}
    faults = {}
    if (
        kinds - {str, *([dict, list] if is_raw else [])}
        or not isinstance(name, str)
        or (kinds and not is_raw and not _is_unicode(column))
    ):
        for index, value in enumerate(column):
            try:
                column[index] = basic(value) if isinstance(name, str) or value is None else _bad_name(name)
            except values.UNWRITABLE as error:
                faults[index] = Fault(f"cannot be written: {error}", str(name))
    return faults


def _is_unicode(column: list[Any]) -> bool:
    try:
        "".join([value for value in column if type(value) is str]).encode()
    except UnicodeEncodeError:
        return False
    return True


def _bad_name(name: object) -> Any:
    raise TypeError(f"a field's name must be a string, not {type(name).__name__}")


def basic(value: Any) -> Any:
    value = values.plain(value)
    if value is None or type(value) is float:
        return value
    encoded = values.encode(value)
    known = type(value) in _KINDS and not (type(value) is time and value.tzinfo)
    return value if known else values.decode(encoded)


class Column:
    """What has been seen in one field."""

    def __init__(self) -> None:
        self.kinds: set[str] = set()
        self._number_types: set[type] = set()
        self._fits_float = True
        self._fits_integer = True
        self._whole_digits = self._places = 0

    def see(self, column: list[Any]) -> None:
        types = set(map(type, column)) - {type(None)}
        self.kinds |= {_KINDS[each] for each in types}
        self._number_types |= {each for each in types if _KINDS[each] == "number"}
        if int in types:
            whole = [value for value in column if type(value) is int]
            self._fits_integer &= min(whole) >= -(2**63) and max(whole) < 2**63
            self._fits_float &= max(-min(whole), max(whole)) <= 2**53
            self._whole_digits = max(self._whole_digits, Decimal(max(-min(whole), max(whole))).adjusted() + 1)
        if types & {RawNumber, Decimal}:
            for text in {str(values.text_of(each)) for each in column if type(each) in (RawNumber, Decimal)}:
                self._see_digits(text)

    def _see_digits(self, text: str) -> None:
        if len(text) > 15 or "e" in text.lower():
            self._fits_float &= len(text) < 100 and isfinite(float(text)) and _survives(text)
        whole, _, places = text.lstrip("-").partition(".")
        too_many = DECIMAL_DIGITS * ("e" in text.lower())
        self._whole_digits = max(self._whole_digits, len(whole) + too_many)
        self._places = max(self._places, len(places))

    def dtype(self) -> pl.DataType | None:
        """None where only text holds every value."""
        if len(self.kinds) != 1:
            return None if self.kinds else pl.Null()
        if self.kinds != {"number"}:
            return _DTYPES[next(iter(self.kinds))]
        if self._number_types == {int} and self._fits_integer:
            return pl.Int64()
        if self._number_types <= {int, Decimal} and self._whole_digits + self._places <= DECIMAL_DIGITS:
            return pl.Decimal(DECIMAL_DIGITS, self._places)
        return pl.Float64() if self._fits_float else None


def _survives(text: str) -> bool:
    try:
        return survives_a_float(text)
    except ArithmeticError:  # an exponent beyond even Decimal
        return False


def to_series(column: list[Any], dtype: pl.DataType) -> pl.Series:
    """For values that `Column` found to fit `dtype`."""
    if dtype == pl.String or dtype == frames.JSON:
        texts = column if set(map(type, column)) <= {str, type(None)} else list(map(values.text_of, column))
        series = pl.Series(texts, dtype=pl.String)
        return series if dtype == pl.String else frames.as_json(series)
    if dtype == frames.NAIVE:
        clocks = pl.Series([value and value.replace(tzinfo=None) for value in column], dtype=dtype)
        zones = [value and value.utcoffset() for value in column]
        offsets = [None if zone is None else int(zone.total_seconds()) for zone in zones]
        return frames.as_moments(clocks, pl.Series(offsets, dtype=pl.Int32))
    if dtype == pl.Float64 or dtype == pl.Decimal:
        kind = float if dtype == pl.Float64 else Decimal
        column = [None if value is None else kind(value) for value in column]
    return pl.Series(column, dtype=dtype)
