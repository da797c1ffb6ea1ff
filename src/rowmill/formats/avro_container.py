"""Avro's object container file: a header, then compressed blocks that each end in the file's sync marker."""

import bz2
import lzma
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from zlib_ng import zlib_ng

from rowmill.formats.byte_feed import ByteFeed, Waiting
from rowmill.formats.typed_frames import UnreadableFile
from rowmill.storage.compression import zstd_module

MAX_BLOCK_BYTES = 256 << 20
MAX_HEADER_BYTES = 16 << 20
MAGIC = b"Obj\x01"
SYNC_SIZE = 16
_MAX_LONG_BYTES = 10
_TOO_LARGE = f"it has a block of more than {MAX_BLOCK_BYTES >> 20} MiB, or is damaged"


class Header(NamedTuple):
    schema: bytes
    codec: bytes
    sync: bytes

    def encoded(self) -> bytes:
        entries = (b"avro.schema", self.schema, b"avro.codec", self.codec)
        metadata = b"".join(encode_long(len(each)) + each for each in entries)
        return MAGIC + encode_long(2) + metadata + encode_long(0) + self.sync


class Block(NamedTuple):
    records: int
    data: bytes

    def encoded(self, sync: bytes) -> bytes:
        return b"".join([encode_long(self.records), encode_long(len(self.data)), self.data, sync])


def encode_long(number: int) -> bytes:
    """Encode a number that is not negative."""
    encoded, zigzag = bytearray(), number << 1
    while zigzag > 0x7F:
        encoded.append(zigzag & 0x7F | 0x80)
        zigzag >>= 7
    return bytes([*encoded, zigzag])


def decode_long(data: bytes, at: int) -> tuple[int, int]:
    """Return the number that begins at an offset, and where it ends. Raises `IndexError` past the data."""
    zigzag = shift = 0
    while (byte := data[at]) & 0x80:
        zigzag |= (byte & 0x7F) << shift
        shift, at = shift + 7, at + 1
        if shift > 63:
            break
    if (zigzag := zigzag | byte << shift) >> 64:
        raise UnreadableFile("it is damaged: a number has more than 64 bits")
    return (zigzag >> 1) ^ -(zigzag & 1), at + 1


def read_header(feed: ByteFeed) -> Waiting[Header]:
    if (yield from feed.peek(len(MAGIC))) != MAGIC:
        raise UnreadableFile("it does not begin as an Avro container file does")
    yield from feed.take(len(MAGIC))
    texts, room = list[bytes](), MAX_HEADER_BYTES
    while count := (yield from _long(feed)):
        if count < 0:  # then the entries' size in bytes follows
            yield from _long(feed)
        for _ in range(2 * abs(count)):
            size = yield from _long(feed)
            if size < 0 or (room := room - size - 100) < 0:  # an entry takes room even if it is empty
                raise UnreadableFile(f"its header has more than {MAX_HEADER_BYTES >> 20} MiB, or is damaged")
            texts.append((yield from feed.take(size)))
    metadata = dict(zip(texts[::2], texts[1::2], strict=True))
    if (codec := metadata.get(b"avro.codec", b"null")) not in _CODECS:
        raise UnreadableFile(f"its codec is not one of Avro's own: {b', '.join(_CODECS).decode()}")
    return Header(metadata.get(b"avro.schema", b""), codec, (yield from feed.take(SYNC_SIZE)))


def read_blocks(feed: ByteFeed, header: Header) -> Iterator[Block | None]:
    """Yield each block, inflated, and None while the input waits."""
    while (yield from feed.peek(1)):
        records = yield from _long(feed)
        size = yield from _long(feed)
        if records < 0 or not 0 <= size <= MAX_BLOCK_BYTES:
            raise UnreadableFile(_TOO_LARGE)
        stored = yield from feed.take(size)
        if (yield from feed.take(SYNC_SIZE)) != header.sync:
            raise UnreadableFile("it is damaged: a block does not end in the file's sync marker")
        yield Block(records, _CODECS[header.codec](stored))


def _long(feed: ByteFeed) -> Waiting[int]:
    stored = yield from feed.take(1)
    while stored[-1] & 0x80 and len(stored) < _MAX_LONG_BYTES:
        stored += yield from feed.take(1)
    return decode_long(stored, 0)[0]


def _inflated(decompressor: Any, errors: Any, stored: bytes) -> bytes:
    try:
        data = decompressor.decompress(stored, MAX_BLOCK_BYTES + 1)
    except errors:
        raise UnreadableFile("it is damaged: a block cannot be inflated") from None
    if not decompressor.eof or len(data) > MAX_BLOCK_BYTES:
        raise UnreadableFile(_TOO_LARGE)
    return bytes(data)


def _snappy(stored: bytes) -> bytes:
    """Inflate a block of Snappy, which ends in the CRC-32 of its data."""
    import cramjam

    try:
        if cramjam.snappy.decompress_raw_len(stored[:-4]) > MAX_BLOCK_BYTES:
            raise UnreadableFile(_TOO_LARGE)
        data = bytes(cramjam.snappy.decompress_raw(stored[:-4]))
    except cramjam.DecompressionError:
        raise UnreadableFile("it is damaged: a block cannot be inflated") from None
    if zlib_ng.crc32(data).to_bytes(4) != stored[-4:]:
        raise UnreadableFile("it is damaged: a block does not have its checksum")
    return data


_CODECS: dict[bytes, Callable[[bytes], bytes]] = {
    b"null": lambda stored: stored,
    b"deflate": lambda stored: _inflated(zlib_ng.decompressobj(-15), zlib_ng.error, stored),
    b"snappy": _snappy,
    b"bzip2": lambda stored: _inflated(bz2.BZ2Decompressor(), OSError, stored),
    b"xz": lambda stored: _inflated(lzma.LZMADecompressor(memlimit=MAX_BLOCK_BYTES), lzma.LZMAError, stored),
    b"zstandard": lambda stored: _inflated(zstd_module().ZstdDecompressor(), zstd_module().ZstdError, stored),
}
