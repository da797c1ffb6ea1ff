"""The shards into which inputs are cut, and how a worker reads one. The readers are a local run's."""

import io
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any

from msgspec import Struct, structs

from rowmill.connectors.files.hive import with_partition
from rowmill.connectors.files.stream import SharedFile, Stream
from rowmill.formats.base import BLOCK, MIB, format_of
from rowmill.formats.jsonl import ByteRange, Decode, JsonLinesReader, Lines
from rowmill.model.errors import os_errors
from rowmill.model.protocols import Context, Split
from rowmill.model.reject import TYPED_FORMATS
from rowmill.storage.archives import kinds
from rowmill.storage.compression import by_ending

MIN_SHARD_BYTES, MAX_SHARD_BYTES = MIB // 4, 64 * MIB
SHARDS_PER_THREAD = 32
"""Enough shards that the last keeps the others waiting for only a small share of the run."""


class Shard(Struct, frozen=True):
    """The input of one task: a whole file, or in a subclass a range of one."""

    file: SharedFile

    def __str__(self) -> str:
        return self.file.name

    def splits(self, context: Context) -> Iterator[Split | None]:
        """Yield the shard's splits, with the fields of the partition that its file is in."""
        return with_partition(self.stored_splits(context), self.file.partition)

    def stored_splits(self, context: Context) -> Iterator[Split | None]:
        """Yield the splits as the reader gives them, without the partition's fields."""
        return self._stream().splits(self.file.path, self.file.options, context)

    def _stream(self) -> Stream:
        file = self.file
        return Stream(
            file.name,
            partial(file.open_at, 0),
            waits=False,
            plain_file=file.plain_file,
            must_be=by_ending(file.path),
        )


class LinesBetween(Shard, frozen=True):
    """The lines that begin between two offsets. The worker finds them, so the driver reads nothing."""

    start: int
    end: int
    decode: Decode

    def __str__(self) -> str:
        return f"bytes {self.start:,} to {self.end:,} of {self.file.name}"

    def stored_splits(self, context: Context) -> Iterator[Split | None]:
        position = max(self.start - 1, 0)
        with os_errors(f"read {self.file.name}"), io.BufferedReader(self.file.open_at(position)) as file:
            while self.start and position < self.end and (passed := file.readline(BLOCK)):
                position += len(passed)
                if passed.endswith(b"\n"):
                    break
            reader = JsonLinesReader(self.file.options, context, self.decode)
            yield from reader.between(self.file.name, _whole_lines(file, self.end - position), position)


class RowsBetween(Shard, frozen=True):
    """A range of the rows of a Parquet file. Only the row groups that hold them are read."""

    start: int
    end: int

    def __str__(self) -> str:
        return f"rows {self.start + 1:,} to {self.end:,} of {self.file.name}"

    def stored_splits(self, context: Context) -> Iterator[Split | None]:
        from rowmill.formats.parquet import ParquetReader

        return ParquetReader(self.file.options, context).splits(self._stream(), slice(self.start, self.end))


def shard_size(total: int, threads: int) -> int:
    """Return the bytes of a shard, for an input of `total` bytes."""
    return min(max(total // (threads * SHARDS_PER_THREAD), MIN_SHARD_BYTES), MAX_SHARD_BYTES)


def survey(file: SharedFile, context: Context) -> Decode | int | None:
    """Return how a file's lines are decoded, or how many rows it has, or None if it cannot be cut.

    This runs on a worker.
    """
    if file.options.members or kinds.by_ending(file.path):
        return None
    format = file.options.format or format_of(file.path)
    if format == "parquet" and file.plain_file:
        from rowmill.formats.parquet import rows_in

        return rows_in(file.plain_file)
    if format in (*TYPED_FORMATS, "csv", "xlsx", "xlsb", "xltx", "xls", "ods") or file.options.encoding:
        return None
    splits: Any = Shard(file).stored_splits(structs.replace(context, log=lambda _: None))
    with closing(splits):
        first = next(filter(None, splits), None)
    if isinstance(first, Lines):
        # What was inflated, or had its line ends changed, is not what is stored.
        with os_errors(f"read {file.name}"), io.BufferedReader(file.open_at(0)) as stored:
            return first.decode_lines if stored.read(len(first.data)) == first.data else None
    return first.decode_lines if isinstance(first, ByteRange) else None


def cut(file: SharedFile, found: Decode | int, size: int) -> Iterator[tuple[Shard, float]]:
    """Yield a file's shards, each with its share of the bytes, which is about `size`.

    `found` is what `survey` returned for the file.
    """
    extent = found if isinstance(found, int) else file.size
    count = min(-(-file.size // size), extent)
    for number in range(count):
        start, end = extent * number // count, extent * (number + 1) // count
        shard = (
            RowsBetween(file, start, end) if isinstance(found, int) else LinesBetween(file, start, end, found)
        )
        yield shard, file.size / count


def _whole_lines(file: io.BufferedIOBase, size: int) -> Iterator[bytes]:
    """Yield the next `size` bytes of a file, and the rest of the last line."""
    block = b"\n"
    while size > 0 and (block := file.read(min(BLOCK, size))):
        size -= len(block)
        if size <= 0 and not block.endswith(b"\n"):
            block += file.readline(BLOCK)
        yield block
    while not block.endswith(b"\n") and (block := file.readline(BLOCK)):
        yield block
