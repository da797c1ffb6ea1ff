"""The facts in a Parquet footer that Polars does not give: physical and logical types, and counts.

The footer is the struct `FileMetaData` of parquet.thrift, in Thrift's compact protocol. Structs are read
here as dicts by field id.
"""

import base64
import io
import os
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from typing import IO, Any, NamedTuple

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_SCHEMA, _NUM_ROWS, _ROW_GROUPS, _KEY_VALUES = 2, 3, 4, 5  # of FileMetaData
_TYPE, _TYPE_LENGTH, _NUM_CHILDREN, _CONVERTED_TYPE, _LOGICAL_TYPE = 1, 2, 5, 6, 10  # of SchemaElement
_CHUNKS, _GROUP_ROWS = 1, 3  # of RowGroup
_CHUNK_METADATA = 3  # of ColumnChunk
_NUM_VALUES, _STATISTICS = 5, 12  # of ColumnMetaData
_MAX_VALUE = 5  # of Statistics
_INT96, _FIXED_BYTES = 3, 7  # of Type
_MAPS, _LIST_TYPE, _TIMES, _TIMESTAMPS, _INTERVAL = (1, 2), 3, (7, 8), (9, 10), 21  # of ConvertedType
_LOGICAL_MAP, _LOGICAL_TIME, _LOGICAL_UUID = 2, 7, 14  # of LogicalType
_ARROW_SCHEMA = re.compile(rb"\x18\x0cARROW:schema\x18")
_OFFSET_ZONE = re.compile(rb"\x06\0\0\0[+-](?:[0-9]{2}:(?!00)[0-9]{2})\0")
"""Matches a zone such as +05:30 in an Arrow schema, on which Polars panics."""
_UTC_ZONE = b"\x03\0\0\0UTC\0\0\0\0"
_MAGIC = b"PAR1"
_TRAILER = 8
"""Bytes after the footer: its length, and the magic."""
_BLOCK = 1 << 20


class DamagedFooter(ValueError):
    pass


class Leaf(NamedTuple):
    is_int96: bool
    is_legacy_utc: bool
    """The leaf is a timestamp from before logical types, which the format defines as an instant in UTC."""
    is_uuid: bool
    is_interval: bool
    ticks_a_day: int | None
    """For a time of day, how many of its unit a day has."""


Fields = dict[int, tuple[int, bytes]]
"""A struct as it is stored: the type and the bytes of each field, by its id."""


class Footer:
    """The footer of an open file. It is parsed only as far as it is asked, since row groups can be many."""

    def __init__(self, file: IO[bytes], earlier: "Footer | None" = None) -> None:
        """Read a file's footer. A schema that an `earlier` footer has too is not parsed again."""
        self._file = file
        end = file.seek(-_TRAILER, os.SEEK_END)
        length = int.from_bytes(file.read(4), "little")
        if file.read(4) != _MAGIC or length > end:
            raise DamagedFooter("it does not end as a Parquet file does")
        self.start = file.seek(end - length)
        self._data = file.read(length)
        file.seek(0)
        self._unparsed, self._fields = io.BytesIO(self._data), dict[int, Any]()
        self._through_schema = b""
        if earlier and earlier._through_schema and self._data.startswith(earlier._through_schema):
            self._through_schema, self._fields[_SCHEMA] = earlier._through_schema, earlier._fields[_SCHEMA]
            self.leaves = earlier.leaves
            self._unparsed.seek(len(self._through_schema))
        self._headers = _field_headers(self._unparsed, after=_SCHEMA if self._fields else 0)

    @cached_property
    def stated_rows(self) -> int:
        """The count for the whole file, which some writers get wrong."""
        return int(self._field(_NUM_ROWS))

    @cached_property
    def rows(self) -> int:
        """The sum of the row groups' counts."""
        return sum(group[_GROUP_ROWS] for group in self._groups)

    @cached_property
    def leaves(self) -> list[list[Leaf]]:
        """The leaves of each column, depth first."""
        elements = iter(self._field(_SCHEMA))

        def leaves(element: dict[int, Any]) -> list[Leaf]:
            if element.get(_NUM_CHILDREN):
                return [leaf for child in islice(elements, element[_NUM_CHILDREN]) for leaf in leaves(child)]
            converted, logical = element.get(_CONVERTED_TYPE), element.get(_LOGICAL_TYPE, {})
            leaf = Leaf(
                is_int96=element.get(_TYPE) == _INT96,
                is_legacy_utc=converted in _TIMESTAMPS and not logical,
                is_uuid=_LOGICAL_UUID in logical,
                is_interval=converted == _INTERVAL,
                ticks_a_day=_ticks_a_day(converted, logical),
            )
            return [leaf]

        root = next(elements)
        return [leaves(column) for column in islice(elements, root.get(_NUM_CHILDREN, 0))]

    @property
    def types(self) -> bytes:
        """All that decides the columns and their types, as it is stored. Empty if that cannot be told."""
        self._field(_SCHEMA)
        return self._through_schema and self._through_schema + self._arrow_schema

    @cached_property
    def _arrow_schema(self) -> bytes:
        found = _ARROW_SCHEMA.search(self._data)  # quicker than parsing the row groups, which come before it
        return _value(io.BytesIO(self._data[found.end() :]), _BINARY) if found else b""

    def stored_values(self, leaf: int) -> int:
        """Count a leaf's values, with one for each null or empty list. Leaves are numbered depth first."""
        return sum(chunk.get(_NUM_VALUES, 0) for chunk in self._chunks(leaf))

    def greatest(self, leaf: int) -> int:
        """Return the greatest value of a leaf of integers, as far as the file has statistics."""
        bounds = (chunk.get(_STATISTICS, {}).get(_MAX_VALUE, b"") for chunk in self._chunks(leaf))
        return max((int.from_bytes(bound, "little", signed=True) for bound in bounds), default=0)

    def mended(self) -> bytes | None:
        """Return a footer with which Polars can read the file, or None if it can with this one.

        That footer has the true count of rows, intervals as plain bytes, and UTC for a zone such as +05:30.
        """
        has_intervals = any(leaf.is_interval for column in self.leaves for leaf in column)
        data = self._data
        if text := self._arrow_schema:
            schema, count = _OFFSET_ZONE.subn(_UTC_ZONE, base64.b64decode(text))
            data = data.replace(text, base64.b64encode(schema)) if count else data
        if data is self._data and not has_intervals and (self.stated_rows or not self.rows):
            return None
        fields = _raw_fields(io.BytesIO(data)) | {_NUM_ROWS: (_I64, _varint(self.rows << 1))}
        return _struct(_with_elements(fields, _without_interval) if has_intervals else fields)

    def plain(self) -> bytes:
        """Return a footer with which Polars drops no value: maps are lists, times are integers, and
        INT96 is its 12 bytes.
        """
        fields = _raw_fields(io.BytesIO(self.mended() or self._data))
        return _struct(_with_elements(fields, _as_stored))

    def copy_with(self, footer: bytes, out: IO[bytes]) -> None:
        """Write the whole file to `out`, with another footer."""
        self._file.seek(0)
        for offset in range(0, self.start, _BLOCK):
            out.write(self._file.read(min(_BLOCK, self.start - offset)))
        out.write(footer + len(footer).to_bytes(4, "little") + _MAGIC)
        out.seek(0)
        self._file.seek(0)

    @cached_property
    def _groups(self) -> list[dict[int, Any]]:
        return list(self._field(_ROW_GROUPS))

    def _chunks(self, leaf: int) -> Iterator[dict[int, Any]]:
        return (group[_CHUNKS][leaf].get(_CHUNK_METADATA, {}) for group in self._groups)

    def _field(self, wanted: int) -> Any:
        """Return a field of the footer. Parsing goes on from where it last stopped."""
        while wanted not in self._fields:
            if (header := next(self._headers, None)) is None:
                raise DamagedFooter("its footer lacks a required field")
            number, kind = header
            self._fields.setdefault(number, _field_value(self._unparsed, kind))
            if number == _SCHEMA and max(self._fields) == _SCHEMA:
                self._through_schema = self._data[: self._unparsed.tell()]
        return self._fields[wanted]


def _ticks_a_day(converted: int | None, logical: dict[int, Any]) -> int | None:
    if _LOGICAL_TIME in logical:
        (unit,) = logical[_LOGICAL_TIME][2]  # 1 for milliseconds, 2 for microseconds, 3 for nanoseconds
    elif converted in _TIMES:
        unit = _TIMES.index(converted) + 1
    else:
        return None
    return int(86_400 * 1000**unit)


def _with_elements(fields: Fields, change: Callable[[Fields, dict[int, Any]], Fields]) -> Fields:
    """Return a footer with each element of its schema changed, and no Arrow schema to contradict that."""
    data = io.BytesIO(stored := fields[_SCHEMA][1])
    size = _byte(data) // 16
    count = _unsigned(data) if size == 15 else size
    parts = [stored[: data.tell()]]
    for _ in range(count):
        element = _raw_fields(data)
        parts.append(_struct(change(element, _value(io.BytesIO(_struct(element)), _STRUCT))))
    kept = {number: field for number, field in fields.items() if number != _KEY_VALUES}
    return kept | {_SCHEMA: (_LIST, b"".join(parts))}


def _without_interval(stored: Fields, element: dict[int, Any]) -> Fields:
    return _unannotated(stored) if element.get(_CONVERTED_TYPE) == _INTERVAL else stored


def _as_stored(stored: Fields, element: dict[int, Any]) -> Fields:
    converted, logical = element.get(_CONVERTED_TYPE), element.get(_LOGICAL_TYPE, {})
    if element.get(_TYPE) == _INT96:
        return stored | {_TYPE: (_I32, _varint(_FIXED_BYTES << 1)), _TYPE_LENGTH: (_I32, _varint(12 << 1))}
    if converted in _MAPS or _LOGICAL_MAP in logical:
        has_entries = element.get(_NUM_CHILDREN) == 1  # some writers also mark the entries as a map
        return _unannotated(stored) | (
            {_CONVERTED_TYPE: (_I32, _varint(_LIST_TYPE << 1))} if has_entries else {}
        )
    return _unannotated(stored) if _ticks_a_day(converted, logical) else stored


def _unannotated(element: Fields) -> Fields:
    return {
        number: field for number, field in element.items() if number not in (_CONVERTED_TYPE, _LOGICAL_TYPE)
    }


def _raw_fields(data: io.BytesIO) -> Fields:
    fields = {}
    for number, kind in _field_headers(data):
        start = data.tell()
        _field_value(data, kind)
        fields[number] = kind, data.getvalue()[start : data.tell()]
    return fields


def _struct(fields: Fields) -> bytes:
    """Encode a Thrift struct. Each field's header is in the long form, which has its whole id."""
    parts = [bytes([kind]) + _varint(number << 1) + value for number, (kind, value) in sorted(fields.items())]
    return b"".join([*parts, b"\0"])


def _field_headers(data: io.BytesIO, after: int = 0) -> Iterator[tuple[int, int]]:
    """The id and type of each field of a struct. The caller reads the value before it asks for the next."""
    number = after
    while header := _byte(data):
        step, kind = divmod(header, 16)
        number = number + step if step else _signed(data)
        yield number, kind


def _field_value(data: io.BytesIO, kind: int) -> Any:
    """A boolean field has its value in its header."""
    return kind == _TRUE if kind in (_TRUE, _FALSE) else _value(data, kind)


def _value(data: io.BytesIO, kind: int) -> Any:
    if kind in (_I16, _I32, _I64):
        return _signed(data)
    if kind == _BINARY:
        return data.read(_unsigned(data))
    if kind == _STRUCT:
        return {number: _field_value(data, inner) for number, inner in _field_headers(data)}
    if kind in (_LIST, _SET):
        size, inner = divmod(_byte(data), 16)
        return [_value(data, inner) for _ in range(_unsigned(data) if size == 15 else size)]
    if kind in (_TRUE, _FALSE, _BYTE):
        return _byte(data)
    if kind == _DOUBLE:
        return bytes(_byte(data) for _ in range(8))
    raise DamagedFooter(f"its footer has a value of the unexpected type {kind}")


def _byte(data: io.BytesIO) -> int:
    if not (byte := data.read(1)):
        raise DamagedFooter("its footer ends early")
    return byte[0]


def _unsigned(data: io.BytesIO) -> int:
    number = shift = 0
    while (byte := _byte(data)) & 0x80:
        number |= (byte & 0x7F) << shift
        shift += 7
    return number | byte << shift


def _signed(data: io.BytesIO) -> int:
    zigzag = _unsigned(data)
    return -(zigzag + 1) // 2 if zigzag % 2 else zigzag // 2


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])
