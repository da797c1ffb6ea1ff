"""The framing of Arrow IPC, read only so far as to know that a batch is whole and how large it will be.

pyarrow inflates a buffer to whatever size it claims, and takes a stream that is cut between two batches for
a complete one. Metadata is in FlatBuffers, as Arrow's Message.fbs and File.fbs define it.
"""

import os
import struct
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

from rowmill.formats.byte_feed import ByteFeed, Waiting
from rowmill.formats.typed_frames import UnreadableFile

MAX_BATCH_BYTES = 1 << 30
MAX_METADATA_BYTES = 64 << 20
FILE_MAGIC = b"ARROW1"
SCHEMA, DICTIONARY, RECORD_BATCH = 1, 2, 3  # of MessageHeader

_HEADER_TYPE, _HEADER, _BODY_LENGTH = 1, 2, 3  # of Message
_LENGTH, _NODES, _BUFFERS, _COMPRESSION = 0, 1, 2, 3  # of RecordBatch
_DATA = 1  # of DictionaryBatch
_DICTIONARIES, _RECORD_BATCHES = 2, 3  # of Footer
_CONTINUATION = b"\xff\xff\xff\xff"
_BYTES_A_VALUE = 8
"""What a value counts as at least, since billions of nulls can be stored in no bytes."""
_DAMAGED = "its metadata is damaged"
_TOO_LARGE = f"it has a record batch of more than {MAX_BATCH_BYTES >> 30} GiB: write it in smaller batches"


class _Table(NamedTuple):
    """A table of FlatBuffers, whose fields go by number."""

    data: bytes
    start: int

    @classmethod
    def root(cls, data: bytes) -> "_Table":
        return cls(data, _number(data, "<I", 0))

    def number(self, field: int, code: str) -> int:
        return _number(self.data, code, at) if (at := self.position(field)) else 0

    def table(self, field: int) -> "_Table":
        return _Table(self.data, self.position(field) + self.number(field, "<I"))

    def structs(self, field: int, code: str) -> list[tuple[Any, ...]]:
        if not self.position(field):
            return []
        start = self.table(field).start
        size = _number(self.data, "<I", start) * struct.calcsize(code)
        if start + 4 + size > len(self.data):
            raise UnreadableFile(_DAMAGED)
        return list(struct.iter_unpack(code, self.data[start + 4 : start + 4 + size]))

    def position(self, field: int) -> int:
        """Return where a field is, or 0 if the table lacks it."""
        vtable, entry = self.start - _number(self.data, "<i", self.start), 4 + 2 * field
        offset = _number(self.data, "<H", vtable + entry) if entry < _number(self.data, "<H", vtable) else 0
        return offset and self.start + offset


def _number(data: bytes, code: str, at: int) -> int:
    if not 0 <= at <= len(data) - struct.calcsize(code):
        raise UnreadableFile(_DAMAGED)
    return int(struct.unpack_from(code, data, at)[0])


class Message(NamedTuple):
    kind: int
    parts: tuple[bytes, ...]
    """The message as it was stored."""


def next_message(feed: ByteFeed) -> Waiting[Message | None]:
    """Return a stream's next message, or None for the mark that ends it."""
    prefix = yield from feed.take(4)
    if prefix == _CONTINUATION:  # which writers before Arrow 0.15 leave out
        prefix += yield from feed.take(4)
    if not (length := int.from_bytes(prefix[-4:], "little")):
        return None
    if length > MAX_METADATA_BYTES:
        raise UnreadableFile("it is damaged, or in another format")
    message = _Table.root(metadata := (yield from feed.take(length)))
    body = yield from feed.take(_body_length(message))
    _check_size(message, 0, lambda offset, count: body[offset : offset + count])
    return Message(message.number(_HEADER_TYPE, "<B"), (prefix, metadata, body))


def check_file(file: IO[bytes]) -> None:
    """Raise `UnreadableFile` if a file in the file format is cut, or has a batch that is too large."""
    size = file.seek(0, os.SEEK_END)

    def read(offset: int, count: int) -> bytes:
        if not (0 <= offset <= offset + count <= size and count <= MAX_METADATA_BYTES):
            raise UnreadableFile(_DAMAGED)
        file.seek(offset)
        return file.read(count)

    if size < 18 or not (trailer := read(size - 10, 10)).endswith(FILE_MAGIC):
        raise UnreadableFile("it does not end as an Arrow file does, so it may be cut short. Get it again")
    length = int.from_bytes(trailer[:4], "little")
    for offset, metadata_length, body_length in _blocks(_Table.root(read(size - 10 - length, length))):
        stored = read(offset, metadata_length)
        message = _Table.root(stored[8:] if stored.startswith(_CONTINUATION) else stored[4:])
        if _body_length(message) != body_length:
            raise UnreadableFile(_DAMAGED)
        _check_size(message, offset + metadata_length, read)


def _blocks(footer: _Table) -> Iterator[tuple[Any, ...]]:
    for field in (_DICTIONARIES, _RECORD_BATCHES):
        yield from footer.structs(field, "<qi4xq")


def _body_length(message: _Table) -> int:
    if not 0 <= (length := message.number(_BODY_LENGTH, "<q")) <= MAX_BATCH_BYTES:
        raise UnreadableFile(_TOO_LARGE if length > 0 else _DAMAGED)
    return length


def _check_size(message: _Table, body: int, read: Callable[[int, int], bytes]) -> None:
    """Raise if a batch would be too large in memory. A compressed buffer begins with its inflated size.

    `read` takes an offset and a count, and the message's body begins at the offset `body`.
    """
    if (kind := message.number(_HEADER_TYPE, "<B")) not in (DICTIONARY, RECORD_BATCH):
        return
    batch = message.table(_HEADER) if kind == RECORD_BATCH else message.table(_HEADER).table(_DATA)
    values = sum(abs(length) for length, _ in batch.structs(_NODES, "<qq"))
    inflated = 0
    if batch.position(_COMPRESSION):
        starts = (offset for offset, length in batch.structs(_BUFFERS, "<qq") if length)
        inflated = sum(abs(int.from_bytes(read(body + each, 8), "little", signed=True)) for each in starts)
    if inflated > MAX_BATCH_BYTES:
        raise UnreadableFile(_TOO_LARGE)
    check_values(max(values, batch.number(_LENGTH, "<q")))


def check_values(count: int) -> None:
    """Raise if a batch cannot have so many values."""
    if _BYTES_A_VALUE * count > MAX_BATCH_BYTES:
        raise UnreadableFile(_TOO_LARGE)
