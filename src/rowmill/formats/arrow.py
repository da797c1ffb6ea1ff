"""Reading Arrow IPC, in its file format or its stream format. A record's line is its number."""

import io
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from typing import IO, Any

import polars as pl
import pyarrow as pa

from rowmill.formats import arrow_messages
from rowmill.formats.arrow_types import column_of
from rowmill.formats.base import BLOCK, Decoded, Input, Reader
from rowmill.formats.byte_feed import ByteFeed
from rowmill.formats.typed_frames import (
    POLARS_ERRORS,
    UnreadableFile,
    check_width,
    frame_batch,
    rows_a_batch,
    unreadable,
)
from rowmill.model import frames
from rowmill.model.protocols import Split
from rowmill.model.reject import Fault
from rowmill.support.scratch_file import ScratchFile

MAX_HELD_BYTES = 16 * BLOCK
_FEATHER_1 = b"FEA1"
_REPEATED_KEY = "has a map with a repeated key, which rowmill cannot carry"
_READ_ERRORS = (*POLARS_ERRORS, pa.ArrowException, OSError, ValueError)

Pieces = Iterator[Any]
"""An input's schema and then its record batches, with None wherever the input waits."""


class ArrowReader(Reader):
    """The first bytes tell the two formats apart, whatever the file's name."""

    def splits(self, data: Input) -> Iterator[Split | None]:
        try:
            yield from self._splits(data.name, self._pieces(data))
        except _READ_ERRORS as error:
            raise unreadable(data.name, "Arrow", error) from error

    def _pieces(self, data: Input) -> Pieces:
        feed = ByteFeed(data.blocks())
        head = yield from feed.peek(len(arrow_messages.FILE_MAGIC))
        if head.startswith(_FEATHER_1):
            raise UnreadableFile("it is Feather version 1: write it again as version 2")
        if head != arrow_messages.FILE_MAGIC:
            yield from _stream_pieces(feed)
        elif data.plain_file:
            with data.as_file() as file:
                for piece in _file_pieces(file):
                    data.consumed = file.tell()
                    yield piece
        else:  # dictionaries may follow the batches that use them
            with closing(ScratchFile(data.name, encrypted=self.context.redacts)) as copy:
                for block in feed.rest():
                    copy.append(block)
                yield from _file_pieces(io.BufferedReader(copy.open()))

    def _splits(self, name: str, pieces: Pieces) -> Iterator[Split | None]:
        """Yield splits of about one size, whatever the sizes of the record batches."""
        while (schema := next(pieces)) is None:
            yield None
        check_width(name, len(schema), self.options.max_columns)
        if len(set(schema.names)) < len(schema):
            raise UnreadableFile("it has two columns of one name")
        line, size = 1, rows_a_batch(len(schema))
        for table in _joined(pieces, schema, size):
            if table is None:
                yield None
                continue
            if table.num_rows and not schema.names:
                raise UnreadableFile("its records have no fields")
            table.validate(full=True)
            for start in range(0, max(table.num_rows, line == 1), size):
                yield (split := self._split(name, table.slice(start, size), line))
                line += split.batch.origin.span

    def _split(self, name: str, table: Any, line: int) -> Decoded:
        columns, faults = dict[str, pl.Series](), dict[int, Fault]()
        for field, stored in zip(table.column_names, table.columns, strict=True):
            columns[field], lost = column_of(stored)
            faults = dict.fromkeys(lost, Fault(_REPEATED_KEY, field)) | faults
        batch = frame_batch(name, "arrow", frames.frame_of(columns), line, one_input=self.context.one_input)
        batch.reject(faults)
        return Decoded(batch, line)


def _joined(batches: Pieces, schema: Any, rows: int) -> Iterator[Any]:
    """Yield tables of at least `rows`, but for what precedes a wait, and the last, which may be empty."""
    held, held_rows, held_bytes = list[Any](), 0, 0
    for batch in batches:
        if batch is not None and batch.num_rows:
            held.append(batch)
            held_rows += batch.num_rows
            held_bytes += batch.get_total_buffer_size()
        if held and (batch is None or held_rows >= rows or held_bytes > MAX_HELD_BYTES):
            yield pa.Table.from_batches(held, schema)
            held, held_rows, held_bytes = [], 0, 0
        if batch is None:
            yield None
    yield pa.Table.from_batches(held, schema)


def _file_pieces(file: IO[bytes]) -> Pieces:
    arrow_messages.check_file(file)
    reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
    yield reader.schema
    yield from map(reader.get_batch, range(reader.num_record_batches))


def _stream_pieces(feed: ByteFeed) -> Pieces:
    """Yield the pieces of a stream, or of several of one schema that follow one another."""
    checked, schema, reader = _Checked(), None, None
    while reader or schema is None or (yield from feed.peek(1)):
        if (message := (yield from arrow_messages.next_message(feed))) is None:
            if reader is None:
                raise UnreadableFile("it is damaged, or in another format")
            checked, reader = _Checked(), None
            continue
        checked.parts += filter(None, message.parts)
        if reader is None:
            reader = pa.ipc.open_stream(checked, options=pa.ipc.IpcReadOptions(use_threads=False))
            if schema is None:
                yield (schema := reader.schema)
            elif reader.schema != schema:
                raise UnreadableFile("it has a second stream, with other columns or types")
        elif message.kind == arrow_messages.RECORD_BATCH:
            yield from _one_batch(reader)
        elif message.kind != arrow_messages.DICTIONARY:
            raise UnreadableFile("it has a message that is neither a record batch nor a dictionary")


def _one_batch(reader: Any) -> Pieces:
    try:
        yield reader.read_next_batch()
    except StopIteration:
        raise UnreadableFile("it has a record batch before the dictionaries that it needs") from None


class _Checked(io.RawIOBase):
    """The file from which pyarrow reads a stream. It holds the whole messages that have come so far."""

    def __init__(self) -> None:
        self.parts: deque[bytes] = deque()

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        """Return bytes of one part. pyarrow never asks for more than a part at a time."""
        part = self.parts.popleft() if self.parts else b""
        if 0 <= size < len(part):
            self.parts.appendleft(part[size:])
        return part[:size] if size >= 0 else part
