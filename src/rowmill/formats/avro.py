"""Reading Avro container files, some blocks at a time. A record's line is its number."""

import io
from collections.abc import Iterator
from itertools import count

import msgspec
import polars as pl
from msgspec import Struct

from rowmill.formats.avro_container import SYNC_SIZE, Block, Header, encode_long, read_blocks, read_header
from rowmill.formats.avro_schema import Type, parse_schema
from rowmill.formats.avro_types import may_lose_values, meant, plain_schema, record_schema
from rowmill.formats.avro_values import DAMAGED_BLOCK, MAX_VALUES_OF_NO_BYTES, separate
from rowmill.formats.base import BLOCK, Input, Reader
from rowmill.formats.byte_feed import ByteFeed
from rowmill.formats.typed_frames import (
    POLARS_ERRORS,
    UnreadableFile,
    check_width,
    count_values,
    frame_batch,
    rows_a_batch,
    unreadable,
)
from rowmill.model import frames, nested
from rowmill.model.batch import Batch
from rowmill.model.protocols import Split
from rowmill.model.reject import Fault

MAX_TYPES = 200_000
MAX_VALUES_A_BLOCK = 1 << 27
MAX_HELD_BYTES = 8 * BLOCK
_PADDING = bytes(1 << 14)
"""Polars panics, and prints that it did, if a damaged length leads past the end of its data."""
_LOST = "has a map with a repeated key, or a time or decimal that is out of its type's range"


class _Blocks(Struct, frozen=True):
    name: str
    header: Header
    blocks: list[Block]
    position: int
    """The number of the first record."""
    one_input: bool
    continues = False

    def decode(self) -> Batch:
        try:
            frame, faults = _decode(self.header, self.blocks)
        except (*POLARS_ERRORS, UnreadableFile) as error:
            raise unreadable(self.name, "Avro", error) from error
        batch = frame_batch(self.name, "avro", frame, self.position, one_input=self.one_input)
        batch.reject(faults)
        return batch


class AvroReader(Reader):
    def splits(self, data: Input) -> Iterator[Split | None]:
        try:
            yield from self._splits(data.name, ByteFeed(data.blocks()))
        except UnreadableFile as error:
            raise unreadable(data.name, "Avro", error) from error

    def _splits(self, name: str, feed: ByteFeed) -> Iterator[Split | None]:
        header = yield from read_header(feed)
        root = parse_schema(header.schema)
        check_width(name, len(root.names), self.options.max_columns)
        if (types := sum(each.count if each.is_regular else 1 for each in root.children)) > MAX_TYPES:
            raise UnreadableFile(f"its schema has more than {MAX_TYPES:,} types")
        held, rows, size, line = list[Block](), 0, 0, 1
        for block in read_blocks(feed, header):
            if block is not None and (block.records or block.data):
                _check_count(block, types)
                held.append(block)
                rows, size = rows + block.records, size + len(block.data)
            if held and (block is None or rows >= rows_a_batch(types) or size > MAX_HELD_BYTES):
                yield _Blocks(name, header, held, line, self.context.one_input)
                held, rows, size, line = [], 0, 0, line + rows
            if block is None:
                yield None
        if held or line == 1:  # a table without rows still has its columns
            yield _Blocks(name, header, held, line, self.context.one_input)


def _check_count(block: Block, types: int) -> None:
    if not types:
        raise UnreadableFile("its records have no fields")
    if not 0 < block.records <= len(block.data) + MAX_VALUES_OF_NO_BYTES:
        raise UnreadableFile(DAMAGED_BLOCK)
    if block.records * types > MAX_VALUES_A_BLOCK:
        raise UnreadableFile(f"it has a block of more than {MAX_VALUES_A_BLOCK:,} values")


def _decode(header: Header, blocks: list[Block]) -> tuple[pl.DataFrame, dict[int, Fault]]:
    root = parse_schema(header.schema)
    fields = dict(zip(root.names, root.children, strict=True))
    regular = {name: kind for name, kind in fields.items() if kind.is_regular}
    nulls = pl.Series().clear(sum(each.records for each in blocks))
    columns, lost = dict.fromkeys(fields, nulls), list[tuple[int, str]]()
    if not regular or any(name not in regular and kind.kind != "null" for name, kind in fields.items()):
        separated = separate(root, blocks)
        columns |= separated.columns
        lost, blocks = separated.lost, [separated.rest]
    plain_columns = _plain_columns(list(regular.values()), blocks, header.sync) if regular else []
    for (name, kind), plain in zip(regular.items(), plain_columns, strict=True):
        columns[name] = meant(kind, plain)
        if may_lose_values(kind):
            lost += [(row, name) for row in (count_values(columns[name]) != count_values(plain)).arg_true()]
    return frames.frame_of(columns), {row: Fault(_LOST, name) for row, name in reversed(lost)}


def _plain_columns(kinds: list[Type], blocks: list[Block], sync: bytes) -> list[pl.Series]:
    """Decode records with Polars, which does not notice if they take fewer bytes than their block has.

    So each block is given to it as one value: an array of the records, and then the sync marker, which it
    finds only if they end where the block does.
    """
    numbers = count()
    record = record_schema([plain_schema(each, numbers) for each in kinds], numbers)
    marker = {"type": "fixed", "name": "sync", "size": SYNC_SIZE}
    schema = record_schema([{"type": "array", "items": record}, marker], numbers)
    filled = [each for each in blocks if each.records]
    parts = [part for each in filled for part in (encode_long(each.records), each.data, b"\0", sync)]
    file = Header(msgspec.json.encode(schema), b"null", sync).encoded()
    file += Block(len(filled), b"".join([*parts, _PADDING])).encoded(sync) if filled else b""
    try:
        arrays, markers = pl.read_avro(io.BytesIO(file)).get_columns()
    except (*POLARS_ERRORS, OSError):
        raise UnreadableFile(DAMAGED_BLOCK) from None
    records, lengths = nested.items_of(arrays)
    if set(markers) - {sync} or lengths.to_list() != [each.records for each in filled]:
        raise UnreadableFile(DAMAGED_BLOCK)
    return list(nested.members_of(records).values())
