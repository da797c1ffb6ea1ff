"""The facts in a Parquet footer that Polars does not give: physical types, and the row groups' counts.

The footer is the struct `FileMetaData` of parquet.thrift, in Thrift's compact protocol. Structs are read
here as dicts by field id.
"""

import io
import os
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import IO, Any, NamedTuple

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_SCHEMA, _NUM_ROWS, _ROW_GROUPS = 2, 3, 4  # of FileMetaData
_TYPE, _NUM_CHILDREN, _CONVERTED_TYPE, _LOGICAL_TYPE = 1, 5, 6, 10  # of SchemaElement
_GROUP_ROWS = 3  # of RowGroup
_INT96 = 3  # of Type
_TIMESTAMPS = 9, 10  # of ConvertedType
_MAGIC = b"PAR1"
_TRAILER = 8
"""Bytes after the footer: its length, and the magic."""
_BLOCK = 1 << 20


class DamagedFooter(ValueError):
    pass


class Leaf(NamedTuple):
    is_int96: bool
    is_legacy_utc: bool
    """It is a timestamp from before logical types, which the format defines as an instant in UTC."""


class Footer:
    """The footer of an open file. It is parsed only as far as it is asked, since row groups can be many."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        end = file.seek(-_TRAILER, os.SEEK_END)
        length = int.from_bytes(file.read(4), "little")
        self._start = file.seek(end - length)
        self._data = file.read(length)
        file.seek(0)

    @cached_property
    def stated_rows(self) -> int:
        """The count for the whole file, which some writers get wrong."""
        return int(self._field(_NUM_ROWS)[0])

    @cached_property
    def rows(self) -> int:
        """The sum of the row groups' counts."""
        return sum(group[_GROUP_ROWS] for group in self._field(_ROW_GROUPS)[0])

    def leaves(self) -> list[list[Leaf]]:
        """For each column, its leaves, depth first."""
        elements = iter(self._field(_SCHEMA)[0])

        def leaves(element: dict[int, Any]) -> list[Leaf]:
            if element.get(_NUM_CHILDREN):
                return [leaf for child in islice(elements, element[_NUM_CHILDREN]) for leaf in leaves(child)]
            is_legacy_utc = element.get(_CONVERTED_TYPE) in _TIMESTAMPS and _LOGICAL_TYPE not in element
            return [Leaf(element.get(_TYPE) == _INT96, is_legacy_utc)]

        root = next(elements)
        return [leaves(column) for column in islice(elements, root.get(_NUM_CHILDREN, 0))]

    def copy_with_true_count(self, out: IO[bytes]) -> None:
        """Write the whole file to `out`, with `rows` in place of `stated_rows`."""
        _, start, end = self._field(_NUM_ROWS)
        footer = self._data[:start] + _varint(self.rows << 1) + self._data[end:]
        self._file.seek(0)
        for offset in range(0, self._start, _BLOCK):
            out.write(self._file.read(min(_BLOCK, self._start - offset)))
        out.write(footer + len(footer).to_bytes(4, "little") + _MAGIC)
        out.seek(0)

    def _field(self, wanted: int) -> tuple[Any, int, int]:
        """A field of the footer: its value, and the offsets at which that starts and ends."""
        data = io.BytesIO(self._data)
        for number, kind in _field_headers(data):
            start = data.tell()
            value = _field_value(data, kind)
            if number == wanted:
                return value, start, data.tell()
        raise DamagedFooter("its footer lacks a required field")


def _field_headers(data: io.BytesIO) -> Iterator[tuple[int, int]]:
    """The id and type of each field of a struct. The caller reads the value before it asks for the next."""
    number = 0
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
