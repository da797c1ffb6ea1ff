"""Drift: fields that a destination has no column for, and values that its columns are too narrow for."""

from collections.abc import Callable, Collection, Iterable, Mapping

import polars as pl
from msgspec import Struct

from rowmill.model import frames
from rowmill.model.datatypes import DECIMAL_DIGITS
from rowmill.model.message import Public
from rowmill.model.names import folded
from rowmill.model.protocols import Context
from rowmill.model.reject import Fault, Layout
from rowmill.steps.lacking import names_by_record

MAX_FOLLOWED_COLUMNS = 100
"""The most columns that a followed run adds to one destination, since any message can bring new keys."""

Columns = Mapping[str, pl.Series]

_PLAIN_NUMBER = r"^\s*-?(?:0|([1-9][0-9]*))(?:\.([0-9]*[1-9])?0*)?\s*$"
_LOCAL_TIME = r"^\s*[0-9]{4}-[0-9]{2}-[0-9]{2}[T ]([0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?)\s*$"
_SECOND_PLACES = r":[0-9]{2}\.([0-9]{0,5}[1-9])0*(?:[^0-9]|$)"
_INTEGER_BITS: dict[pl.DataType, int] = {pl.Int8(): 8, pl.Int16(): 16, pl.Int32(): 32, pl.Int64(): 64}


class Extent(Struct):
    """What a column needs to hold a run's values. Each part is a maximum, so the batches do not matter."""

    digits: int = 0
    """Before the point, of plain numbers. Codes such as 007, and numbers of over 38 digits, do not count."""
    scale: int = 0
    bits: int = 0
    """Of whole numbers, with their sign. 65 stands for any more than 64."""
    length: int = 0
    """In characters. It is measured only for columns that hold neither numbers nor times."""
    second_places: int = 0
    has_local_times: bool = False
    """Some value is a date with a time of day other than midnight, and without a zone."""

    def see(self, column: pl.Series, *, is_typed: bool) -> None:
        """Take in values on their way to a column, which `is_typed` if it holds numbers or times."""
        if column.dtype == pl.Binary or not frames.comparable(column).count():
            return
        if is_typed and column.dtype.is_integer():
            column = pl.Series([str(column.min()), str(column.max())])
        texts = frames.as_text(column).drop_nulls()
        if not is_typed:
            self.length = max(self.length, _longest(texts))
            return
        is_time = texts.str.contains(":", literal=True)
        self._see_numbers(texts.filter(~is_time))
        times = texts.filter(is_time)
        self.second_places = max(self.second_places, _longest(times.str.extract(_SECOND_PLACES)))
        self.has_local_times |= bool(times.str.extract(_LOCAL_TIME).str.contains("[1-9]").any())

    def _see_numbers(self, texts: pl.Series) -> None:
        numbers = texts.filter(texts.str.contains(_PLAIN_NUMBER)).str.strip_chars()
        parts = numbers.str.extract_groups(_PLAIN_NUMBER).struct.unnest()
        digits, scales = (part.str.len_bytes().fill_null(0) for part in parts)
        is_held = digits + scales <= DECIMAL_DIGITS
        self.digits = max(self.digits, _largest(digits.filter(is_held)))
        self.scale = max(self.scale, _largest(scales.filter(is_held)))
        wholes = numbers.filter(is_held).str.extract("^(-?[0-9]+)").cast(pl.Int64, strict=False)
        if wholes.has_nulls():
            self.bits = 65
        elif len(wholes):
            magnitude = max(_largest(wholes), _largest(~wholes))
            self.bits = max(self.bits, magnitude.bit_length() + 1)


class Survey:
    """Learns from all of a run's batches, before any is stored, what its destination must gain."""

    def __init__(self, columns: Collection[str], typed: Collection[str]) -> None:
        """`columns` are the destination's, and `typed` those of them that hold numbers or times."""
        self._columns, self._typed = set(columns), set(typed)
        self._by_fold = {folded(name): name for name in reversed(list(columns))}
        self.extents: dict[str, Extent] = {}
        """For each of the destination's columns that the records have, what their values need."""
        self.new: dict[str, pl.DataType] = {}
        """The other fields that have a value or a declared type, with one spelling of each."""
        self._unfilled: dict[str, None] = {}
        self._shapes: dict[frozenset[str], None] = {}
        """The sets of new fields in which single records have values, in the input's order."""

    def see(self, columns: Columns, layout: Layout, declared: Collection[str], *, follows: bool) -> None:
        """Take in a batch. `declared` has the fields whose type is known even if they have no value."""
        masks: dict[str, pl.Series] = {}
        for field, values in columns.items():
            name = field if field in self._columns else self._by_fold.get(folded(field), field)
            if name in self._columns:
                self.extents.setdefault(name, Extent()).see(values, is_typed=name in self._typed)
            elif (mask := has_value(values, layout)).any() or field in declared:
                self._by_fold[folded(field)] = name
                self.new.setdefault(name, values.dtype)
                masks[name] = masks.get(name, mask) | mask
            else:
                self._unfilled[field] = None
        if follows and masks:
            self._shapes |= dict.fromkeys(names_by_record(masks, len(next(iter(masks.values())))))

    def note_unfilled(self, context: Context) -> None:
        """Name, in the summary, the new fields that wait for a value to show their type."""
        unfilled = unknown_fields(self._unfilled, self.new)[:MAX_FOLLOWED_COLUMNS]
        context.warn(Public("has no value yet, so no column is added"), unfilled)

    def keep_within(self, room: int, is_allowed: Callable[[str], bool]) -> None:
        """Keep at most `room` new fields, for a followed run. A record gets all that it needs, or none."""
        kept: set[str] = set()
        for shape in self._shapes:
            if len(kept | shape) <= room and all(map(is_allowed, shape - kept)):
                kept |= shape
        self.new = {name: dtype for name, dtype in self.new.items() if name in kept}


def has_value(column: pl.Series, layout: Layout) -> pl.Series:
    """Mark the cells that are not null, nor empty in a format that has no null."""
    if layout.is_untyped and column.dtype == pl.String:
        return column.ne("").fill_null(False)
    return frames.comparable(column).is_not_null()


def unknown_fields(fields: Iterable[str], columns: Iterable[str]) -> list[str]:
    """Return the fields that name no column, in any case or spacing."""
    known = set(map(folded, columns))
    return [name for name in fields if folded(name) not in known]


def set_aside(unknown: Columns, layout: Layout, *, adds: bool) -> dict[int, Fault]:
    """Return a fault for each record that has a value in one of these fields, which have no column.

    `adds` says that they would have got columns, if they could.
    """
    reason = "has a value in a field that has no column"
    if adds:
        reason = "has a field that cannot be added: its name is unfit, or it is past the limit of new columns"
    faults: dict[int, Fault] = {}
    for name, column in unknown.items():
        if len(found := has_value(column, layout).arg_true()):
            faults = dict.fromkeys(found, Fault(reason, detail=ascii(name)[:1000])) | faults
    return faults


def merged(columns: list[pl.Series]) -> pl.Series:
    """Return each record's first value among several spellings of one field."""
    if len(columns) > 1 and (len({each.dtype for each in columns}) > 1 or columns[0].dtype.is_nested()):
        columns = list(map(frames.as_text, columns))
    first, *others = columns
    for other in others:
        first = first.zip_with(first.is_not_null(), other)
    return first


def wider_dtype(dtype: pl.DataType, extent: Extent) -> pl.DataType:
    """Return a type that holds the extent and every value of `dtype`; or `dtype`, if there is none."""
    if (room := _room_of(dtype)) is None:
        return dtype
    if dtype in _INTEGER_BITS and not extent.scale and extent.bits <= 64:
        bits = max(extent.bits, _INTEGER_BITS[dtype])
        return next(kind for kind, size in _INTEGER_BITS.items() if size >= bits)
    digits, scale = max(room[0], extent.digits), max(room[1], extent.scale)
    return pl.Decimal(digits + scale, scale) if digits + scale <= DECIMAL_DIGITS else dtype


def is_widening(old: pl.DataType, new: pl.DataType) -> bool:
    """Whether `wider_dtype` can lead from one type to another."""
    before, after = _room_of(old), _room_of(new)
    if not (before and after) or (old.is_decimal() and new.is_integer()):
        return False
    return before[0] <= after[0] and before[1] <= after[1]


def _room_of(dtype: pl.DataType) -> tuple[int, int] | None:
    """Return how many digits a type has before and after the point. None for one that is never widened."""
    if isinstance(dtype, pl.Decimal):
        return dtype.precision - dtype.scale, dtype.scale
    return (len(str(2 ** (_INTEGER_BITS[dtype] - 1))), 0) if dtype in _INTEGER_BITS else None


def _largest(numbers: pl.Series) -> int:
    return int(numbers.max() or 0)  # type: ignore[arg-type]


def _longest(texts: pl.Series) -> int:
    return _largest(texts.str.len_chars())
