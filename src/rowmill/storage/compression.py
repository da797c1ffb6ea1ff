"""gzip and zstd: how each is known, by a name or by its first bytes, and how it is read and written."""

import io
import re
import sys
from abc import ABC, abstractmethod
from typing import Any, BinaryIO, cast

from rowmill.model.errors import RowmillError

HEAD = 4
"""Bytes that tell any of them."""


class Compression(ABC):
    """Streams of one kind can follow each other in a file, and are read as one."""

    name: str
    ending: str
    magic: tuple[bytes, ...]

    @abstractmethod
    def reading(self, file: Any) -> io.BufferedReader:
        """Return a reader, which raises EOFError if the data is cut, and one of `errors` if it is damaged."""

    @abstractmethod
    def errors(self) -> tuple[type[Exception], ...]: ...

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
        return cast(io.BufferedReader, _zstd().ZstdFile(file))

    def errors(self) -> tuple[type[Exception], ...]:
        return (_zstd().ZstdError,)

    def writing(self, file: BinaryIO) -> BinaryIO:
        zstd = _zstd()
        out: BinaryIO = zstd.ZstdFile(file, "wb", options={zstd.CompressionParameter.checksum_flag: 1})
        out.write(b"")  # or an empty output would have no frame
        return out


GZIP, ZSTD = _Gzip(), _Zstd()
BY_NAME: dict[str, Compression] = {each.name: each for each in (GZIP, ZSTD)}

_ENDING = re.compile("|".join(rf"\{each.ending}\Z" for each in BY_NAME.values()), re.IGNORECASE)


def by_ending(name: str) -> Compression | None:
    return next((each for each in BY_NAME.values() if name.lower().endswith(each.ending)), None)


def by_head(head: bytes) -> Compression | None:
    return next((each for each in BY_NAME.values() if head.startswith(each.magic)), None)


def is_undecided(head: bytes) -> bool:
    """More bytes could make it a header."""
    return any(magic[:-1].startswith(head) for each in BY_NAME.values() for magic in each.magic)


def plain_name(name: str) -> str:
    """Return a file's name without the ending of its compression."""
    return _ENDING.sub("", name)


def _zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd
