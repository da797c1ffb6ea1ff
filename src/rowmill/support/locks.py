"""Locks on files, which keep other processes and threads out and end with the process that holds them."""

import os
import sys
from contextlib import suppress
from typing import Any, Self

# Most runs take a lock as they start, and filelock takes some 25 times as long to import.
import locket

_held: dict["FileLock", Any] = {}
"""The only reference to each of locket's locks, and so to its open file."""

if hasattr(os, "register_at_fork"):
    # A forked worker shares its parent's locks until it closes their files, and may outlive the parent.
    os.register_at_fork(after_in_child=_held.clear)


class FileLock:
    """An exclusive lock, held from its creation until `release` or the end of its `with` block.

    The file at `path` is created and kept empty. If another holds the lock and `wait` is false, this
    raises BlockingIOError. With `remove`, the file is deleted when the lock is released.
    """

    def __init__(self, path: str | os.PathLike[str], *, wait: bool = False, remove: bool = False) -> None:
        self._path, self._remove = os.path.abspath(path), remove
        lock = locket.lock_file(self._path, timeout=None if wait else 0)
        while True:
            with open(self._path, "ab") as file:
                try:
                    lock.acquire()
                except locket.LockError:
                    raise BlockingIOError(f"{self._path} is locked") from None
                if os.fstat(file.fileno()).st_nlink:
                    break
            lock.release()  # the last holder deleted the file meanwhile, so this lock keeps nobody out
        _held[self] = lock

    def release(self) -> None:
        """Let go of the lock. A second call does nothing."""
        if (lock := _held.pop(self, None)) is None:
            return
        if sys.platform == "win32":  # an open file cannot be deleted there
            lock.release()
            self._delete_file()
        else:
            self._delete_file()
            lock.release()

    def _delete_file(self) -> None:
        if self._remove:
            with suppress(OSError):
                os.unlink(self._path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_failure: object) -> None:
        self.release()
