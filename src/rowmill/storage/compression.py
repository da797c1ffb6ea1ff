"""gzip, zstd, bzip2 and xz: how each is known, by a name or its first bytes, and is read and written."""

import io
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, BinaryIO, cast

from rowmill.model.errors import RowmillError

HEAD = 10
"""Bytes that tell any of them."""
MAX_LZMA_MEMORY = 257 << 20
"""Enough for a dictionary of 256 MiB, which is four times that of `xz -9`."""

_READ_SIZE = 1 << 16


class DamagedData(Exception):
    """Compressed data that its decompressor refuses."""


class Compression(ABC):
    """Streams of one kind can follow each other in a file, and are read as one."""

    name: str
    ending: str
    magic: tuple[bytes, ...]

    @abstractmethod
    def reading(self, file: Any) -> io.BufferedReader:
        """Return a reader, which raises EOFError if the data is cut, and one of `errors` if it is damaged."""

    def errors(self) -> tuple[type[Exception], ...]:
        return (DamagedData,)

    @abstractmethod
    def writing(self, file: BinaryIO) -> BinaryIO:
        """Return a writer of one stream, with a checksum. Closing it leaves `file` open."""

    def require(self, name: str, head: bytes) -> None:
        if not head.startswith(self.magic):
            raise RowmillError.public(
                f"{name} should be {self.name}, but has no {self.name} header: get it again, or rename it"
            )


class _Gzip(Compression):
    name, ending, magic = "gzip", ".gz", (b"\x1f\x8b",)

    def reading(self, file: Any) -> io.BufferedReader:
        from zlib_ng.gzip_ng import GzipNGFile

        return cast(io.BufferedReader, GzipNGFile(fileobj=file, mode="rb"))  # type: ignore[no-untyped-call]

    def errors(self) -> tuple[type[Exception], ...]:
        from zlib_ng import gzip_ng, zlib_ng

        return gzip_ng.BadGzipFile, zlib_ng.error  # type: ignore[return-value]

    def writing(self, file: BinaryIO) -> BinaryIO:
        from zlib_ng.gzip_ng import GzipNGFile

        return cast(BinaryIO, GzipNGFile("", "wb", 6, file, mtime=0))  # type: ignore[no-untyped-call]


class _Zstd(Compression):
    name, ending = "zstd", ".zst"
    # A frame, or one of the sixteen kinds of skippable frame, with which pzstd begins.
    magic = (b"\x28\xb5\x2f\xfd", *(bytes([0x50 + kind]) + b"\x2a\x4d\x18" for kind in range(16)))

    def reading(self, file: Any) -> io.BufferedReader:
        return cast(io.BufferedReader, zstd_module().ZstdFile(file))

    def errors(self) -> tuple[type[Exception], ...]:
        return (zstd_module().ZstdError,)

    def writing(self, file: BinaryIO) -> BinaryIO:
        zstd = zstd_module()
        out: BinaryIO = zstd.ZstdFile(file, "wb", options={zstd.CompressionParameter.checksum_flag: 1})
        out.write(b"")  # or an empty output would have no frame
        return out


class _Bzip2(Compression):
    name, ending = "bzip2", ".bz2"
    # Text can begin with BZh too, so the mark of the first block, or of an empty stream's end, must follow.
    magic = tuple(
        b"BZh%d%b" % (level, mark) for level in range(1, 10) for mark in (b"1AY&SY", b"\x17rE8P\x90")
    )

    def reading(self, file: Any) -> io.BufferedReader:
        import bz2

        return io.BufferedReader(_Streams(file, bz2.BZ2Decompressor, OSError))

    def writing(self, file: BinaryIO) -> BinaryIO:
        import bz2

        return cast(BinaryIO, bz2.BZ2File(file, "wb"))


class _Xz(Compression):
    name, ending, magic = "xz", ".xz", (b"\xfd7zXZ\x00",)

    def reading(self, file: Any) -> io.BufferedReader:
        import lzma

        start = partial(lzma.LZMADecompressor, lzma.FORMAT_XZ, MAX_LZMA_MEMORY)
        return io.BufferedReader(_Streams(file, start, lzma.LZMAError))

    def writing(self, file: BinaryIO) -> BinaryIO:
        import lzma

        return cast(BinaryIO, lzma.LZMAFile(file, "wb"))


class _Streams(io.RawIOBase):
    """The content of compressed streams that follow each other, with only zeros between and after them.

    Python's `BZ2File` and `LZMAFile` take a damaged later stream for the end, and so lose it without a word.
    """

    def __init__(self, file: Any, start: Callable[[], Any], error: type[Exception]) -> None:
        """`start` makes the decompressor of one stream, which raises `error`."""
        self._file, self._start, self._error = file, start, error
        self._decompressor = start()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        content = b""
        while not content:
            data = b""
            if self._decompressor.eof:
                if not (data := self._after_padding()):
                    return 0
                self._decompressor = self._start()
            elif self._decompressor.needs_input and not (data := self._file.read1(_READ_SIZE)):
                raise EOFError
            try:
                content = self._decompressor.decompress(data, len(buffer))
            except self._error as error:
                raise DamagedData(error) from None
        buffer[: len(content)] = content
        return len(content)

    def _after_padding(self) -> bytes:
        """Return the first bytes of the next stream, or none at the end of the file."""
        data: bytes = self._decompressor.unused_data.lstrip(b"\0")
        while not data and (more := self._file.read1(_READ_SIZE)):
            data = more.lstrip(b"\0")
        return data


GZIP, ZSTD, BZIP2, XZ = _Gzip(), _Zstd(), _Bzip2(), _Xz()
BY_NAME: dict[str, Compression] = {each.name: each for each in (GZIP, ZSTD, BZIP2, XZ)}
_MAGICS = tuple(magic for each in BY_NAME.values() for magic in each.magic)

_ENDING = re.compile("|".join(rf"\{each.ending}\Z" for each in BY_NAME.values()), re.IGNORECASE)


def by_ending(name: str) -> Compression | None:
    return next((each for each in BY_NAME.values() if name.lower().endswith(each.ending)), None)


def by_head(head: bytes) -> Compression | None:
    return next((each for each in BY_NAME.values() if head.startswith(each.magic)), None)


def is_undecided(head: bytes) -> bool:
    """More bytes could make it a header."""
    return any(magic[:-1].startswith(head) for magic in _MAGICS)


def plain_name(name: str) -> str:
    """Return a file's name without the ending of its compression."""
    return _ENDING.sub("", name)


def zstd_module() -> Any:
    """Return the zstd module of this version of Python."""
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd
