"""The facts in a Parquet footer that Polars does not give: physical and logical types, and counts.

The footer is the struct `FileMetaData` of parquet.thrift, in Thrift's compact protocol. Structs are read
here as dicts by field id.
"""

import base64
import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from typing import IO, Any, NamedTuple

from rowmill.formats.typed_frames import MAX_DECIMAL_DIGITS, UnreadableFile
from rowmill.model.datatypes import DECIMAL_DIGITS

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_SCHEMA, _NUM_ROWS, _ROW_GROUPS, _KEY_VALUES = 2, 3, 4, 5  # of FileMetaData
_TYPE, _TYPE_LENGTH, _NUM_CHILDREN, _CONVERTED_TYPE, _LOGICAL_TYPE = 1, 2, 5, 6, 10  # of SchemaElement
_SCALE, _PRECISION = 7, 8  # of SchemaElement
_CHUNKS, _GROUP_ROWS = 1, 3  # of RowGroup
_CHUNK_METADATA = 3  # of ColumnChunk
_ENCODINGS, _NUM_VALUES, _DICTIONARY_OFFSET, _STATISTICS = 2, 5, 11, 12  # of ColumnMetaData
_BYTE_STREAM_SPLIT = 9  # of Encoding
_MAX_VALUE = 5  # of Statistics
_INT96, _FIXED_BYTES = 3, 7  # of Type
_MAPS, _LIST_TYPE, _TIMES, _TIMESTAMPS, _INTERVAL = (1, 2), 3, (7, 8), (9, 10), 21  # of ConvertedType
_DECIMAL, _DATE = 5, 6  # of ConvertedType
_LOGICAL_MAP, _LOGICAL_TIME, _LOGICAL_UUID, _LOGICAL_FLOAT16 = 2, 7, 14, 15  # of LogicalType
_SPLIT_BYTES = re.compile(rb"\x15\x0e\x19[\x15-\xa6][\x00-\x10]{0,9}\x12")
"""Matches the start of a ColumnMetaData of fixed-length bytes with BYTE_STREAM_SPLIT among its encodings."""
_ARROW_SCHEMA = re.compile(rb"\x18\x0cARROW:schema\x18")
_OFFSET_ZONE = re.compile(rb"\x06\0\0\0[+-](?:[0-9]{2}:(?!00)[0-9]{2})\0")
"""Matches a zone such as +05:30 in an Arrow schema, on which Polars panics."""
_UTC_ZONE = b"\x03\0\0\0UTC\0\0\0\0"
_MAGIC, _ENCRYPTED_MAGIC = b"PAR1", b"PARE"
_TRAILER = 8
"""Bytes after the footer: its length, and the magic."""
_BLOCK = 1 << 20


class Leaf(NamedTuple):
    is_int96: bool
    is_legacy_utc: bool
    """The leaf is a timestamp from before logical types, which the format defines as an instant in UTC."""
    is_uuid: bool
    is_interval: bool
    ticks_a_day: int | None
    """For a time of day, how many of its unit a day has."""
    is_date: bool
    wide_scale: int | None
    """For a decimal of more digits than Polars holds, its scale."""

    @property
    def is_read_as_bytes(self) -> bool:
        """Whether the mended footer hides the leaf's type, with which Polars would fail."""
        return self.is_interval or self.wide_scale is not None


Fields = dict[int, tuple[int, bytes]]
"""A struct as it is stored: the type and the bytes of each field, by its id."""


@contextmanager
def _well_formed() -> Iterator[None]:
    """Raise `UnreadableFile` if the footer proves to lack a field, or to have one of another type."""
    try:
        yield
    except UnreadableFile:
        raise
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError, StopIteration, RecursionError):
        raise UnreadableFile("its footer is damaged") from None


class Footer:
    """The footer of an open file. It is parsed only as far as it is asked, since row groups can be many."""

    def __init__(self, file: IO[bytes], earlier: "Footer | None" = None) -> None:
        """Read a file's footer. A schema that an `earlier` footer has too is not parsed again."""
        self._file = file
        end = file.seek(max(file.seek(0, os.SEEK_END) - _TRAILER, 0))
        length = int.from_bytes(file.read(4), "little")
        if (magic := file.read(4)) == _ENCRYPTED_MAGIC:
            raise UnreadableFile("it is encrypted")
        if magic != _MAGIC or length > end:
            raise UnreadableFile("it does not end as a Parquet file does")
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
    @_well_formed()
    def stated_rows(self) -> int:
        """The count for the whole file, which some writers get wrong."""
        return int(self._field(_NUM_ROWS))

    @cached_property
    @_well_formed()
    def rows(self) -> int:
        """The sum of the row groups' counts."""
        return sum(group[_GROUP_ROWS] for group in self._groups)

    @property
    @_well_formed()
    def group_count(self) -> int:
        return len(self._groups)

    @cached_property
    @_well_formed()
    def leaves(self) -> list[list[Leaf]]:
        """The leaves of each column, depth first."""
        elements = iter(self._field(_SCHEMA))

        def leaves(element: dict[int, Any]) -> list[Leaf]:
            if element.get(_NUM_CHILDREN):
                return [leaf for child in islice(elements, element[_NUM_CHILDREN]) for leaf in leaves(child)]
            return [_leaf(element)]

        root = next(elements)
        return [leaves(column) for column in islice(elements, root.get(_NUM_CHILDREN, 0))]

    @property
    @_well_formed()
    def types(self) -> bytes:
        """All that decides the columns and their types, as it is stored. Empty if that cannot be told."""
        self._field(_SCHEMA)
        return self._through_schema and self._through_schema + self._arrow_schema

    @cached_property
    def _arrow_schema(self) -> bytes:
        found = _ARROW_SCHEMA.search(self._data)  # quicker than parsing the row groups, which come before it
        return _value(io.BytesIO(self._data[found.end() :]), _BINARY) if found else b""

    @_well_formed()
    def stored_values(self, leaf: int) -> int:
        """Count a leaf's values, with one for each null or empty list. Leaves are numbered depth first."""
        return sum(chunk.get(_NUM_VALUES, 0) for chunk in self._chunks(leaf))

    @_well_formed()
    def greatest(self, leaf: int) -> int:
        """Return the greatest value of a leaf of integers, as far as the file has statistics."""
        bounds = (chunk.get(_STATISTICS, {}).get(_MAX_VALUE, b"") for chunk in self._chunks(leaf))
        return max((int.from_bytes(bound, "little", signed=True) for bound in bounds), default=0)

    @cached_property
    @_well_formed()
    def has_split_bytes(self) -> bool:
        """Whether bytes of a fixed length are encoded with BYTE_STREAM_SPLIT, which Polars cannot decode.

        A file with INT96 or intervals does not count, as pyarrow could not rewrite those unchanged.
        """
        if not _SPLIT_BYTES.search(self._data):  # quicker than parsing the row groups
            return False
        if any(leaf.is_int96 or leaf.is_interval for column in self.leaves for leaf in column):
            return False
        leaves = (each for each in self._field(_SCHEMA)[1:] if not each.get(_NUM_CHILDREN))
        return any(
            _BYTE_STREAM_SPLIT in chunk.get(_ENCODINGS, ())
            for number, leaf in enumerate(leaves)
            if leaf.get(_TYPE) == _FIXED_BYTES and _LOGICAL_FLOAT16 not in leaf.get(_LOGICAL_TYPE, {})
            for chunk in self._chunks(number)
        )

    @_well_formed()
    def mended(self) -> bytes | None:
        """Return a footer with which Polars can read the file, or None if it can with this one.

        That footer has the true count of rows, UTC for a zone such as +05:30, and the physical types of
        intervals, of wide decimals and of the logical types that Polars does not know.
        """
        has_bytes = any(leaf.is_read_as_bytes for column in self.leaves for leaf in column)
        has_unknown_types = any(map(_is_unknown, self._field(_SCHEMA)))
        data = self._data
        if text := self._arrow_schema:
            schema, count = _OFFSET_ZONE.subn(_UTC_ZONE, base64.b64decode(text))
            data = data.replace(text, base64.b64encode(schema)) if count else data
        is_counted = self.stated_rows or not self.rows
        if data is self._data and is_counted and not (has_bytes or has_unknown_types):
            return None
        fields = _raw_fields(io.BytesIO(data)) | {_NUM_ROWS: (_I64, _varint(self.rows << 1))}
        if has_bytes:  # an Arrow schema would contradict their new type
            fields.pop(_KEY_VALUES, None)
        return _struct(_with_each(fields, _SCHEMA, _with_known_type))

    @_well_formed()
    def without_hints(self) -> bytes:
        """Return the mended footer without the optional fields that follow a column chunk's statistics.

        Dremio keeps data of its own under those ids, and Polars takes it for the standard's. It also gives
        the offset 0 for a dictionary that is not there.
        """

        def chunk(fields: Fields) -> Fields:
            metadata = _raw_fields(io.BytesIO(fields[_CHUNK_METADATA][1]))
            kept = {number: field for number, field in metadata.items() if number <= _STATISTICS}
            if kept.get(_DICTIONARY_OFFSET) == (_I64, _varint(0)):
                del kept[_DICTIONARY_OFFSET]
            return fields | {_CHUNK_METADATA: (_STRUCT, _struct(kept))}

        fields = _raw_fields(io.BytesIO(self.mended() or self._data))
        return _struct(_with_each(fields, _ROW_GROUPS, lambda group: _with_each(group, _CHUNKS, chunk)))

    @_well_formed()
    def plain(self) -> bytes:
        """Return a footer with which Polars drops no value: maps are lists, times are integers, and
        INT96 is its 12 bytes.
        """
        fields = _raw_fields(io.BytesIO(self.without_hints()))
        fields.pop(_KEY_VALUES, None)  # an Arrow schema would contradict the new types
        return _struct(_with_each(fields, _SCHEMA, _as_stored))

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
                raise UnreadableFile("its footer lacks a required field")
            number, kind = header
            self._fields.setdefault(number, _field_value(self._unparsed, kind))
            if number == _SCHEMA and max(self._fields) == _SCHEMA:
                self._through_schema = self._data[: self._unparsed.tell()]
        return self._fields[wanted]


def _leaf(element: dict[int, Any]) -> Leaf:
    converted, logical = element.get(_CONVERTED_TYPE), element.get(_LOGICAL_TYPE, {})
    scale, precision = element.get(_SCALE, 0), element.get(_PRECISION, 0)
    is_wide = converted == _DECIMAL and DECIMAL_DIGITS < precision <= MAX_DECIMAL_DIGITS
    return Leaf(
        is_int96=element.get(_TYPE) == _INT96,
        is_legacy_utc=converted in _TIMESTAMPS and not logical,
        is_uuid=_LOGICAL_UUID in logical,
        is_interval=converted == _INTERVAL,
        ticks_a_day=_ticks_a_day(converted, logical),
        is_date=converted == _DATE,
        wide_scale=scale if is_wide and 0 <= scale <= precision else None,
    )


def _ticks_a_day(converted: int | None, logical: dict[int, Any]) -> int | None:
    if _LOGICAL_TIME in logical:
        (unit,) = logical[_LOGICAL_TIME][2]  # 1 for milliseconds, 2 for microseconds, 3 for nanoseconds
    elif converted in _TIMES:
        unit = _TIMES.index(converted) + 1
    else:
        return None
    return int(86_400 * 1000**unit)


def _with_each(fields: Fields, number: int, change: Callable[[Fields], Fields]) -> Fields:
    """Return a struct with `change` made to each struct of the list that is its field `number`."""
    data = io.BytesIO(stored := fields[number][1])
    size = _byte(data) // 16
    count = _unsigned(data) if size == 15 else size
    parts = [stored[: data.tell()]]
    parts += [_struct(change(_raw_fields(data))) for _ in range(count)]
    return fields | {number: (_LIST, b"".join(parts))}


def _parsed(stored: Fields) -> dict[int, Any]:
    return dict(_value(io.BytesIO(_struct(stored)), _STRUCT))


def _is_unknown(element: dict[int, Any]) -> bool:
    """Whether an element has a logical type from after FLOAT16, as VARIANT and GEOMETRY are."""
    return any(kind > _LOGICAL_FLOAT16 for kind in element.get(_LOGICAL_TYPE, ()))


def _with_known_type(stored: Fields) -> Fields:
    element = _parsed(stored)
    if _is_unknown(element):  # its converted type, if it has one, is there for just such a reader
        return {number: field for number, field in stored.items() if number != _LOGICAL_TYPE}
    return _unannotated(stored) if _leaf(element).is_read_as_bytes else stored


def _as_stored(stored: Fields) -> Fields:
    element = _parsed(stored)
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
    raise UnreadableFile(f"its footer has a value of the unexpected type {kind}")


def _byte(data: io.BytesIO) -> int:
    if not (byte := data.read(1)):
        raise UnreadableFile("its footer ends early")
    return byte[0]


def _unsigned(data: io.BytesIO) -> int:
    number = shift = 0
    while (byte := _byte(data)) & 0x80:
        if shift > 56:
            raise UnreadableFile("its footer has a number of more than 64 bits")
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
