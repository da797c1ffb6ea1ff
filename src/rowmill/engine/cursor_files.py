"""Cursors under ROWMILL_HOME, for the sinks that cannot commit one themselves."""

import glob
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from rowmill.model.errors import os_errors
from rowmill.model.protocols import Context
from rowmill.support.digest import digest_of
from rowmill.support.files import AtomicFile
from rowmill.support.home import state_folder
from rowmill.support.locks import FileLock
from rowmill.support.retry import RetryPolicy, Transient
from rowmill.support.versioned import decode_versioned

VERSION = 1


class Pending(Struct, frozen=True):
    """A cursor whose sink had begun to commit."""

    cursor: str
    part: str | None
    """The label of the files that the sink was adding."""
    token: Any
    """What `Recoverable.commit_token` gave."""


class CursorEntry(Struct, frozen=True, kw_only=True):
    """The content of a cursor's file."""

    version: int = VERSION
    destination: str
    """The destination's name, which is the same from any working folder."""
    table: str | None
    cursor: str | None = None
    pending: Pending | None = None


class CursorFile:
    """One cursor of one destination."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.key = os.path.basename(path).removesuffix(".json")
        self._lock: FileLock | None = None

    @classmethod
    def of(cls, destination: object, table: str | None, key: str) -> "CursorFile":
        """Return the file for a key. `destination` is any value that tells the destination from others."""
        return cls(os.path.join(state_folder("cursors"), digest_of(destination, table), f"{key}.json"))

    @classmethod
    def all(cls) -> Iterator["CursorFile"]:
        return map(cls, sorted(glob.glob(os.path.join(glob.escape(state_folder("cursors")), "*", "*.json"))))

    def siblings(self) -> Iterator["CursorFile"]:
        """Yield the other cursors of the same destination and table."""
        paths = glob.glob(os.path.join(glob.escape(os.path.dirname(self.path)), "*.json"))
        return (CursorFile(path) for path in sorted(paths) if path != self.path)

    def lock(self, name: str, context: Context) -> None:
        """Keep other runs out until `unlock`. One that is going on is waited for, within the timeout."""

        def attempt() -> FileLock:
            try:
                return FileLock(f"{self.path}.lock", remove=True)
            except BlockingIOError:
                raise Transient("another run is using its cursor") from None

        with os_errors(f"keep cursors in {state_folder('cursors')} (ROWMILL_HOME names another folder)"):
            os.makedirs(state_folder("cursors"), 0o700, exist_ok=True)
            os.makedirs(os.path.dirname(self.path), exist_ok=True)
            self._lock = RetryPolicy(name, context).call(attempt)

    def unlock(self) -> None:
        if self._lock:
            self._lock.release()

    def read(self) -> CursorEntry | None:
        with os_errors(f"read the cursor {self.path}"), suppress(FileNotFoundError):
            with open(self.path, "rb") as file:
                text = file.read()
            advice = "without it, a run reads every row again"
            return decode_versioned(text, CursorEntry, VERSION, f"the cursor {self.path}", advice)
        return None

    def write(self, entry: CursorEntry) -> None:
        with os_errors(f"write the cursor {self.path}"), AtomicFile(self.path, True, private=True) as file:
            file.file.write(msgspec.json.encode(entry))
            file.commit()

    def remove(self) -> None:
        with os_errors(f"remove the cursor {self.path}"), suppress(FileNotFoundError):
            os.unlink(self.path)
