"""Files that appear whole or not at all, and those that can only be written straight through."""

import io
import os
import re
import select
import stat
from contextlib import suppress
from functools import partial
from typing import Any, Self

from rowmill.model.errors import RowmillError, os_errors
from rowmill.support import temp_files
from rowmill.support.interrupts import interruptible
from rowmill.support.location import readable

WRITE_BACK = 8 << 20


class AtomicFile:
    """A file that is written under a temporary name beside `path`. `commit` syncs it and renames it."""

    def __init__(
        self, path: str, overwrite: bool, private: bool = False, begun: tuple[str, int] | None = None
    ) -> None:
        """Begin the file. `begun` carries on an earlier one: its `temporary`, and how many bytes to keep."""
        self._name = readable(path)
        self._path = os.path.realpath(path)
        self._overwrite = overwrite
        require_folder(path)
        exists = os.path.exists(self._path)
        if exists and not overwrite:
            raise self._exists()
        with os_errors(f"write {self._name}"):
            self.temporary, self._written_back = begun or (temporary_beside(self._path), 0)
            opener = partial(os.open, mode=0o600 if private else 0o666)
            self.file = open(self.temporary, "r+b" if begun else "xb", opener=opener)  # noqa: SIM115
            if begun:
                self.file.truncate(self.file.seek(self._written_back))
            elif exists:
                os.chmod(self.temporary, stat.S_IMODE(os.stat(self._path).st_mode))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Discard the file, unless the block has committed it."""
        self.discard()

    def write_back(self) -> None:
        """Have the system start on what is written so far, so that the final sync has little left to do."""
        start, end = self._written_back, self.file.tell()
        if end - start >= WRITE_BACK and hasattr(os, "posix_fadvise"):
            os.posix_fadvise(self.file.fileno(), start, end - start, os.POSIX_FADV_DONTNEED)
            self._written_back = end

    def sync(self) -> int:
        """Wait until what is written is on disk, and return its size."""
        with os_errors(f"write {self._name}"):
            self.file.flush()
            os.fsync(self.file.fileno())
        return self.file.tell()

    def prepare_commit(self) -> None:
        if not self.file.closed:
            self.sync()
            with os_errors(f"write {self._name}"):
                self.file.close()

    def commit(self) -> None:
        self.prepare_commit()
        with os_errors(f"write {self._name}"):
            if self._overwrite:
                os.replace(self.temporary, self._path)
            else:
                self._take_free_name()
        sync_folder(self._path)

    def discard(self) -> None:
        """Close and remove the temporary file. After a commit this does nothing."""
        with suppress(OSError):
            self.file.close()
        with suppress(OSError):
            os.unlink(self.temporary)

    def _take_free_name(self) -> None:
        """Unlike a rename, a link fails if another program has made the file meanwhile."""
        try:
            os.link(self.temporary, self._path)
        except OSError:  # or the file system has no links
            if os.path.exists(self._path):
                raise self._exists() from None
            os.rename(self.temporary, self._path)
        else:
            os.unlink(self.temporary)

    def _exists(self) -> RowmillError:
        return RowmillError.public(f"{self._name} already exists: pass --overwrite to replace it")


def temporary_beside(path: str) -> str:
    """Return a name for a file or folder that will take the place of `path`, which is absolute."""
    folder, base = os.path.split(path)
    return temp_files.announce(os.path.join(folder, f".{base[:50]}.{os.urandom(4).hex()}.part"))


def identity_of(path: str | None) -> list[int] | None:
    """Return what a file or folder keeps when it is renamed."""
    with suppress(OSError):
        return [(status := os.stat(path or "")).st_ino, status.st_mtime_ns]
    return None


def require_folder(path: str, name: str | None = None) -> None:
    """Fail unless a file could be made at `path`."""
    folder = os.path.dirname(path) or "."
    if not os.path.isdir(folder):
        raise RowmillError.public(
            f"cannot write {name or readable(path)}: there is no folder {readable(folder)}. Make it first"
        )
    if os.path.isdir(path):
        raise RowmillError.public(f"cannot write {readable(path)}: it is a folder. Name a file in it")


def version_of(path: str) -> tuple[int, int] | None:
    """Return a file's size and time, or None if it is not a regular file, and so may never be the same."""
    with suppress(OSError):
        if stat.S_ISREG((status := os.stat(path)).st_mode):
            return status.st_size, status.st_mtime_ns
    return None


def is_special(path: str) -> bool:
    """Whether a path can be written to but not replaced: a device, a named pipe or an open descriptor."""
    if _descriptor(path) is not None:
        return True
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def _descriptor(path: str) -> int | None:
    if number := re.fullmatch(r"/(?:dev|proc/self)/fd/([0-9]+)", path):
        return int(number[1])
    return {"/dev/stdin": 0, "/dev/stdout": 1, "/dev/stderr": 2}.get(path)


class DirectFile(io.RawIOBase):
    """Writes straight through to a special file, whose reader may keep it waiting."""

    def __init__(self, path: str) -> None:
        self.lines_cut_off = 0
        """The whole lines that got through, of a write that failed."""
        self._number = -1
        descriptor = _descriptor(path)
        with interruptible():
            self._number = os.open(path, os.O_WRONLY) if descriptor is None else os.dup(descriptor)

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        view, done = memoryview(data).cast("B"), 0
        try:
            while done < len(view):
                # Wait here, not in the write: there a signal would lose the count of what went out.
                if os.name == "posix":
                    with interruptible():
                        wait_for(self._number, select.POLLOUT)
                done += os.write(self._number, view[done:])
        except BaseException:
            self.lines_cut_off = bytes(view[:done]).count(b"\n")
            raise
        return done

    def close(self) -> None:
        if not self.closed and self._number >= 0:
            os.close(self._number)
        super().close()


def wait_for(descriptor: int, event: int) -> None:
    """Wait for an event on a file descriptor. `select` would fail in a program with 1,024 files open."""
    poll = select.poll()
    poll.register(descriptor, event)
    poll.poll()


def sync_folder(path: str) -> None:
    """Make a file's name durable, where the system can."""
    with suppress(OSError):
        folder = os.open(os.path.dirname(path) or ".", os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
