"""Fails a run whose input file changes while it is read, since its records would be of two versions."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec import Struct

from rowmill.formats.base import Decoded, WrappedSplit
from rowmill.formats.joinable import Joinable
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Split


class Stamp(Struct, frozen=True):
    """What the system says of a regular file. No write leaves the change time as it was."""

    inode: int
    size: int
    modified: int
    changed: int

    @classmethod
    def of(cls, path: str) -> "Stamp | None":
        with suppress(OSError, ValueError):
            if stat.S_ISREG((status := os.stat(path)).st_mode):
                return cls(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        return None


class Unchanged(Struct, frozen=True):
    """A file as it was at one moment. What is not a regular file, such as a pipe, is never at fault."""

    name: str
    path: str
    stamp: Stamp | None

    @classmethod
    def since_now(cls, name: str, path: str) -> "Unchanged":
        # Another process may have another working folder, and its own /dev/stdin.
        real = os.path.realpath(path)
        return cls(name, real, Stamp.of(real))

    def check(self) -> None:
        """Call it after a read: if it passes, those bytes were the first version's."""
        if self.stamp is None or (now := Stamp.of(self.path)) == self.stamp:
            return
        if now and now.inode == self.stamp.inode and now.size > self.stamp.size:
            raise RowmillError.public(
                f"{self.name} has grown while it was being read: wait until it is complete, or load a copy"
            )
        raise RowmillError.public(
            f"{self.name} was changed, cut or replaced while it was being read. Run again"
        )

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Checks at the end of a block, also one that fails: a change would be the true cause."""
        try:
            yield
        except Exception:
            self.check()
            raise
        self.check()

    def splits(self, splits: Iterator[Split | None]) -> Iterator[Split | None]:
        """Yield the file's splits, of which none is decoded from bytes that came after a change."""
        with self.reading():
            for split in splits:
                self.check()
                has_its_bytes = isinstance(split, Decoded | Joinable)
                yield split if split is None or has_its_bytes else _CheckedSplit(split, self)


class _CheckedSplit(WrappedSplit, frozen=True):
    """A split that may read its bytes only when it is decoded, in any process."""

    file: Unchanged

    def decode(self) -> Batch:
        with self.file.reading():
            return self.split.decode()
