"""Decoding Avro one value at a time, for the columns that have no one type: unions and recursive records.

Such a column is JSON, in which each value keeps its own type. fastavro is not used for this, as it limits
neither how deep a value is nested nor how many items of no bytes an array claims.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

import msgspec
import polars as pl

from rowmill.formats.avro_container import Block, decode_long
from rowmill.formats.avro_schema import Type
from rowmill.formats.avro_types import meant
from rowmill.formats.typed_frames import UnreadableFile
from rowmill.model import frames, nested

MAX_VALUE_DEPTH = 200
MAX_VALUES_A_BYTE = 16
MAX_VALUES_OF_NO_BYTES = 1 << 20
"""Blocks may have this many values beyond `MAX_VALUES_A_BYTE`. Only nulls and empty records take no bytes."""
DAMAGED_BLOCK = "it is damaged: a block does not hold the records that it claims"
_FLOATS = {"float": struct.Struct("<f"), "double": struct.Struct("<d")}
_PLAIN_TYPES = {"float": pl.Float32, "int": pl.Int64, "long": pl.Int64}


class _Later:
    """A value of a logical type, which `meant` converts along with the others of that type."""

    __slots__ = ("place", "value")

    def __init__(self, value: Any, place: tuple[int, str]) -> None:
        self.value, self.place = value, place


_encode_lines = msgspec.json.Encoder(enc_hook=attrgetter("value"), decimal_format="number").encode_lines


class ValueDecoder:
    """Decodes values from `data`, each from where the last one ended."""

    def __init__(self, data: bytes) -> None:
        self.data, self.at = data, 0
        self.place = 0, ""
        """The row and the column that are being decoded."""
        self.lost: list[tuple[int, str]] = []
        """The places of the values that could not be kept."""
        self.later: dict[Type, list[_Later]] = defaultdict(list)
        self._room = MAX_VALUES_A_BYTE * len(data) + MAX_VALUES_OF_NO_BYTES

    def decode(self, kind: Type, depth: int = 0) -> Any:
        name = kind.kind
        while name in ("union", "reference"):
            kind = kind.children[self._index(len(kind.children)) if name == "union" else 0]
            name = kind.kind
        if name in ("record", "array", "map"):
            if depth >= MAX_VALUE_DEPTH:
                raise UnreadableFile(f"it has a value that is nested more than {MAX_VALUE_DEPTH} deep")
            return self.container(kind, depth + 1)
        value = self._leaf(kind)
        if kind.logical or name == "float":
            self.later[kind].append(value := _Later(value, self.place))
        return value

    def container(self, kind: Type, depth: int) -> Any:
        if kind.kind == "record":
            self.count(len(kind.children))
            return {
                name: self.decode(each, depth) for name, each in zip(kind.names, kind.children, strict=True)
            }
        if kind.kind == "array":
            return [self.decode(kind.children[0], depth) for _ in self.items()]
        entries = [(self._bytes().decode(), self.decode(kind.children[0], depth)) for _ in self.items()]
        if len(found := dict(entries)) < len(entries):
            self.lost.append(self.place)
        return found

    def items(self) -> Iterator[int]:
        """Yield once before each item of an array or map, which come in blocks."""
        while count := self._long():
            if count < 0:  # then the block's size in bytes follows
                self._long()
            self.count(abs(count))
            yield from range(abs(count))

    def count(self, more: int) -> None:
        """Count values that are about to be decoded, and raise if the data cannot well have so many."""
        self._room -= more
        if self._room < 0:
            raise UnreadableFile("it claims millions of values that take no bytes, or is damaged")

    def _leaf(self, kind: Type) -> Any:
        match kind.kind:
            case "string":
                return self._bytes().decode()
            case "long" | "int":
                return self._long()
            case "null":
                return None
            case "boolean":
                return self._take(1) != b"\0"
            case "double" | "float":
                (number,) = _FLOATS[kind.kind].unpack(self._take(_FLOATS[kind.kind].size))
                return number if kind.kind == "float" else frames.with_nan_as_text(number)
            case "enum":
                return kind.names[self._index(len(kind.names))]
        return self._bytes() if kind.kind == "bytes" else self._take(kind.size)

    def _long(self) -> int:
        number, self.at = decode_long(self.data, self.at)
        return number

    def _index(self, choices: int) -> int:
        if not 0 <= (index := self._long()) < choices:
            raise UnreadableFile(DAMAGED_BLOCK)
        return index

    def _bytes(self) -> bytes:
        return self._take(self._long())

    def _take(self, size: int) -> bytes:
        if not 0 <= size <= len(self.data) - self.at:
            raise UnreadableFile(DAMAGED_BLOCK)
        self.at += size
        return self.data[self.at - size : self.at]


class Separated(msgspec.Struct):
    columns: dict[str, pl.Series]
    """The columns that are not regular, as JSON."""
    lost: list[tuple[int, str]]
    rest: Block
    """The records with only their other fields."""


def separate(root: Type, blocks: list[Block]) -> Separated:
    """Decode the fields that are not regular, and take them out of the records."""
    decoder, row, end, rest = ValueDecoder(b"".join(each.data for each in blocks)), 0, 0, bytearray()
    fields = list(zip(root.names, root.children, strict=True))
    found: dict[str, list[Any]] = {name: [] for name, kind in fields if not kind.is_regular}
    try:
        for block in blocks:
            decoder.count(block.records * len(fields))
            for _ in range(block.records):
                for name, kind in fields:
                    start, decoder.place = decoder.at, (row, name)
                    value = decoder.decode(kind)
                    if kind.is_regular:
                        rest += decoder.data[start : decoder.at]
                    else:
                        found[name].append(value)
                row += 1
            if decoder.at != (end := end + len(block.data)):
                raise UnreadableFile(DAMAGED_BLOCK)
    except (IndexError, UnicodeDecodeError):
        raise UnreadableFile(DAMAGED_BLOCK) from None
    for kind, later in decoder.later.items():
        decoder.lost += _convert(kind, [each for each in later if each.place[1] in found])
    columns = {name: _as_json(each) for name, each in found.items()}
    return Separated(columns, decoder.lost, Block(row, bytes(rest)))


def _as_json(decoded: list[Any]) -> pl.Series:
    texts = frames.lines_of(_encode_lines(decoded))
    return frames.as_json(nested.only_where(texts != "null", texts))


def _convert(kind: Type, later: list[_Later]) -> list[tuple[int, str]]:
    """Give each value what it means, and return the places of those that their type cannot have."""
    plain = pl.Series([each.value for each in later], dtype=_PLAIN_TYPES.get(kind.kind, pl.Binary))
    for each, value in zip(later, frames.to_values(meant(kind, plain)), strict=True):
        each.value = frames.with_nan_as_text(value)
    return [each.place for each in later if each.value is None]
