"""Arrow's arrays as Polars' columns, also those of the types that Polars lacks or would change."""

import re
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from rowmill.formats.arrow_messages import check_values
from rowmill.formats.typed_frames import (
    MAX_DECIMAL_DIGITS,
    UnreadableFile,
    count_slots,
    count_values,
    interval_text,
    uuid_texts,
)
from rowmill.model import frames, nested
from rowmill.model.datatypes import DECIMAL_DIGITS

_OFFSET_ZONE = re.compile(r"[+-][0-9]{2}:?[0-9]{2}")


def column_of(stored: Any) -> tuple[pl.Series, list[int]]:
    """Return a chunked array as a column, and the indexes of the rows in which a map repeats a key."""
    if _is_plain(stored.type):
        return pl.Series(stored).rechunk(), []
    chunks = stored.chunks or [pa.nulls(0, stored.type)]
    column = pl.concat([_series(each, as_maps=True) for each in chunks], rechunk=True)
    if "map<" not in str(stored.type):
        return column, []
    entries = pl.concat([_series(each, as_maps=False) for each in chunks])
    return column, (count_values(column) != count_values(entries)).arg_true().to_list()


def _is_plain(kind: Any) -> bool:
    """Whether Polars takes an array of this type as it is."""
    if types.is_struct(kind):
        is_named = 0 < kind.num_fields == len({field.name for field in kind})
        return is_named and all(_is_plain(field.type) for field in kind)
    if types.is_list(kind) or types.is_large_list(kind):
        return _is_plain(kind.value_type)
    if types.is_decimal(kind):
        return bool(kind.bit_width <= 128 and 0 <= kind.scale <= kind.precision)
    if types.is_timestamp(kind) or types.is_duration(kind):
        return kind.unit != "s" and not _OFFSET_ZONE.fullmatch(getattr(kind, "tz", None) or "")
    return not (
        types.is_nested(kind)
        or types.is_dictionary(kind)
        or types.is_run_end_encoded(kind)
        or types.is_interval(kind)
        or types.is_date64(kind)
        or types.is_fixed_size_binary(kind)
        or isinstance(kind, pa.BaseExtensionType)
    )


def _series(array: Any, as_maps: bool) -> pl.Series:
    """Return an array's values. Without `as_maps`, a map is the list of its entries, which may repeat."""
    kind = array.type
    if _is_plain(kind):
        return pl.Series(array)
    if isinstance(kind, pa.BaseExtensionType):
        return _extension(kind.extension_name, _series(array.storage, as_maps))
    if types.is_dictionary(kind):
        return _repeated(_series(array.dictionary, as_maps), pl.Series(array.indices))
    if types.is_run_end_encoded(kind):
        rows = pl.int_range(array.offset, array.offset + len(array), eager=True)
        runs = pl.Series(array.run_ends).cast(pl.Int64).search_sorted(rows, side="right")
        return _repeated(_series(array.values, as_maps), runs)
    if types.is_struct(kind):
        return _structs(array, as_maps)
    if types.is_union(kind):
        return _union(array)
    if types.is_map(kind):
        entries = pa.struct([kind.key_field.with_name("key"), kind.item_field.with_name("value")])
        lists = _series(array.view(pa.list_(entries)), as_maps)
        key, value = (field.dtype for field in lists.dtype.inner.fields)  # type: ignore[attr-defined]
        return lists.cast(pl.Map(key, value)) if as_maps else lists
    if types.is_nested(kind):
        lengths = pl.Series(pc.list_value_length(array))
        check_values(int(lengths.cast(pl.Int64).sum()))  # the lists of a list view may share their items
        return nested.lists_of(_series(array.flatten(), as_maps), lengths)
    return _leaf(array)


def _repeated(values: pl.Series, indexes: pl.Series) -> pl.Series:
    """Return the values at these indexes, unless that would copy too many items of lists."""
    if values.dtype.is_nested():
        check_values(int(count_slots(values).gather(indexes).sum()))
    return values.gather(indexes)


def _extension(name: str, stored: pl.Series) -> pl.Series:
    if name == "arrow.uuid":
        return uuid_texts(stored)
    return stored != 0 if name == "arrow.bool8" else stored


def _structs(array: Any, as_maps: bool) -> pl.Series:
    is_valid = pl.Series(array.is_valid())
    if not array.type.num_fields:
        return frames.as_json(is_valid.replace_strict({True: "{}", False: None}, return_dtype=pl.String))
    names = [field.name for field in array.type]
    if len(set(names)) < len(names):
        raise UnreadableFile("it has a struct with two fields of one name")
    members = {name: _series(array.field(number), as_maps) for number, name in enumerate(names)}
    return nested.structs_of(members, is_valid)


def _union(array: Any) -> pl.Series:
    """Return a union's values as JSON, in which each keeps its own type."""
    array = array.take(pa.array(range(len(array)), pa.int64()))  # pyarrow gives a slice's codes unsliced
    texts = pl.Series(dtype=pl.String).clear(len(array))
    for number, code in enumerate(array.type.type_codes):
        rows = (pl.Series(array.type_codes) == code).arg_true()
        positions = pl.Series(array.offsets).gather(rows) if array.type.mode == "dense" else rows
        branch = _repeated(_series(array.field(number), as_maps=True), positions)
        if branch.count():
            texts = texts.scatter(rows, frames.comparable(frames.to_json(branch)))
    return frames.as_json(texts)


def _leaf(array: Any) -> pl.Series:
    kind = array.type
    if types.is_timestamp(kind):  # Polars lacks seconds and zones such as +05:30, and lets ticks overflow
        zone = "UTC" if _OFFSET_ZONE.fullmatch(kind.tz or "") else kind.tz
        return pl.Series(array.cast(pa.timestamp("ms" if kind.unit == "s" else kind.unit, zone)))
    if types.is_duration(kind):
        return pl.Series(array.cast(pa.duration("ms")))
    if types.is_date64(kind):
        return pl.Series(array.cast(pa.date32()))
    if types.is_fixed_size_binary(kind):
        return pl.Series(array.cast(pa.large_binary()))
    if types.is_decimal(kind):
        if abs(kind.scale) > MAX_DECIMAL_DIGITS:
            raise UnreadableFile(f"it has a decimal whose scale is more than {MAX_DECIMAL_DIGITS:,}")
        scale = max(kind.scale, 0)
        if (digits := max(kind.precision - kind.scale, 0) + scale) <= DECIMAL_DIGITS:
            return pl.Series(array.cast(pa.decimal128(digits, scale)))
        return pl.Series(
            [None if each is None else f"{each:f}" for each in array.to_pylist()], dtype=pl.String
        )
    if kind != pa.month_day_nano_interval():
        raise UnreadableFile(f"it has a column of the type {kind}, which pyarrow cannot give to Python")
    texts = [None if each is None else interval_text(*each) for each in array.to_pylist()]
    return pl.Series(texts, dtype=pl.String)
