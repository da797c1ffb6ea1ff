"""A member of an archive, and what the readers of both kinds of archive share."""

import io
import threading
from collections.abc import Callable, Iterator

from msgspec import Struct

from rowmill.model.errors import RowmillError
from rowmill.support.location import readable
from rowmill.support.scratch_file import Window

MAX_MEMBERS = 250_000
MAX_LISTING_BYTES = 32 << 20
"""The limit of a zip's directory, and of all the names in a tar."""
BLOCK = 1 << 20


class Member(Struct, frozen=True):
    """A file or link in an archive. Folders are not members."""

    path: str
    """The member's path in the archive. It is only matched and shown, and never opened."""
    size: int
    stored: range
    """The offsets of the member's bytes in the archive."""
    blocks: Callable[[], Iterator[bytes]]
    """A function that yields the content, and raises `RowmillError` if it is damaged."""
    is_file: bool = True
    """False for a link or a device, which has no content."""
    refusal: str | None = None
    """Why the content cannot be read, as the rest of a sentence that begins with the member's name."""

    def offset_after(self, count: int) -> int:
        """Estimate how far into the archive the first `count` bytes of the content reach."""
        return self.stored.start + len(self.stored) * count // max(self.size, 1)


class ArchiveFile:
    """An archive's seekable bytes, which any thread may read."""

    def __init__(self, name: str, file: io.RawIOBase) -> None:
        self.name, self._file = name, file
        self._lock = threading.Lock()
        self.size = file.seek(0, io.SEEK_END)

    def read(self, offset: int, count: int) -> bytes:
        if not 0 <= offset < self.size:
            return b""
        with self._lock:
            self._file.seek(offset)
            return self._file.read(count) or b""

    def blocks(self, start: int, end: int, size: int = BLOCK) -> Iterator[bytes]:
        return (self.read(offset, min(size, end - offset)) for offset in range(start, end, size))

    def name_of(self, path: str) -> str:
        """Return a member's name in messages and rejects."""
        return f"{self.name}/{shown(path)}"

    def damaged(self, how: str) -> RowmillError:
        return RowmillError.public(f"{self.name} is cut short or damaged: {how}. Get it again")

    def too_large(self) -> RowmillError:
        return RowmillError.public(
            f"{self.name} lists more than rowmill reads ({MAX_MEMBERS:,} members, with "
            f"{MAX_LISTING_BYTES >> 20} MiB of names): unpack it, and load its files"
        )


class ListingView(Window):
    """An archive as a file for `zipfile` and `tarfile`, which ask for as many bytes as a header says."""

    def __init__(self, archive: ArchiveFile, max_read: int) -> None:
        super().__init__(archive.read, archive.size)
        self._archive, self._max_read = archive, max_read

    def read(self, count: int = -1, /) -> bytes:
        left = max(self._archive.size - self.tell(), 0)
        if (count := left if count < 0 else min(count, left)) > self._max_read:
            raise self._archive.too_large()
        return super().read(count) or b""


def normal_path(name: str) -> str:
    """Return a member's path without the `/` or `./` with which some programs begin it."""
    return "/".join(part for part in name.split("/") if part not in ("", "."))


def shown(path: str) -> str:
    """Return a member's path as text that cannot control a terminal."""
    if path.isprintable():
        return path
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in readable(path))
