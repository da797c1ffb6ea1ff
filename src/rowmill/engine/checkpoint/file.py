"""A run's checkpoint under ROWMILL_HOME, and the lock that keeps a second copy of the run out."""

import os
import time
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from rowmill.engine.ledger import Counts
from rowmill.engine.reject_file import Written
from rowmill.engine.sink_mark import SinkMark
from rowmill.model.errors import RowmillError, os_errors
from rowmill.support import temp_files
from rowmill.support.files import sync_folder
from rowmill.support.home import state_folder
from rowmill.support.locks import FileLock
from rowmill.support.versioned import decode_versioned

VERSION = 2
"""The version of the checkpoint format.

The digests of version 1 cannot be made again, so its runs start from the top.
"""
KEEP_FINISHED_SECONDS = 30 * 24 * 3600


class SourceMark(Struct, frozen=True):
    """Where a `Seekable` source can start again. Positions count the records of all the run's inputs."""

    start: int
    """The position at which the source's records begin."""
    cursor: Any
    position: int
    """The position at the cursor."""


class Checkpoint(Struct, kw_only=True):
    """How far a run has durably got, as it is stored."""

    version: int = VERSION
    inputs: str
    steps: str
    """A digest of the steps, as `inputs` is of the inputs, so that no secret is kept."""
    sinks: list[SinkMark]
    position: int = 0
    """How many records of the inputs are durably dealt with."""
    sources: dict[int, SourceMark] = {}
    """The mark of each `Seekable` source, by the source's number."""
    after_key: Any = None
    """The position of the run's one source, if that `ResumesByKey`."""
    counts: Counts = msgspec.field(default_factory=Counts)
    rejects: Written | None = None
    stats: dict[int, dict[str, int]] = {}
    """What each step has counted, by its number."""
    has_sent: bool = False
    """Records may have reached a sink that cannot give them back."""
    committing: bool = False
    crashed: bool = True
    """False once the run has ended with an error of its own."""


class CheckpointFile:
    """The file of one run's checkpoint. It is locked until `unlock` is called."""

    def __init__(self, key: str) -> None:
        """Take the lock of the run with this key. Raises OSError if the folder cannot be written."""
        os.makedirs(folder := state_folder("checkpoints"), 0o700, exist_ok=True)
        self.path = os.path.join(folder, f"{key}.json")
        self._finished_path = os.path.join(folder, f"{key}.finished")
        try:
            self._lock = FileLock(os.path.join(folder, f"{key}.lock"), remove=True)
        except BlockingIOError:
            raise RowmillError(
                "another copy of this run is going on: wait for it to end, or stop it"
            ) from None

    def read(self, *, finished: bool = False) -> Checkpoint | None:
        """Return the checkpoint of a broken run, or with `finished` the last of one that succeeded."""
        path = self._finished_path if finished else self.path
        with os_errors(f"read the checkpoint {path}"), suppress(FileNotFoundError):
            with open(path, "rb") as file:
                text = file.read()
            return decode_versioned(
                text, Checkpoint, VERSION, f"the checkpoint {path}", "--restart runs from the top"
            )
        return None

    def write(self, checkpoint: Checkpoint, durably: bool) -> None:
        """Replace the checkpoint atomically. With `durably`, wait until it is on disk."""
        with os_errors(f"write the checkpoint {self.path}"):
            with open(f"{self.path}.new", "wb") as file:
                file.write(msgspec.json.encode(checkpoint))
                if durably:
                    file.flush()
                    os.fsync(file.fileno())
            os.replace(file.name, self.path)
        if durably:
            sync_folder(self.path)

    def remove(self) -> None:
        temp_files.remove(f"{self.path}.new")
        with os_errors(f"remove the checkpoint {self.path}"), suppress(FileNotFoundError):
            os.unlink(self.path)

    def keep_as_finished(self) -> None:
        """Keep the checkpoint as that of a finished run, and remove old ones of that kind.

        A run cannot know that it will live to report its success, so `--resume` must be able to find out.
        """
        with os_errors(f"write the checkpoint {self._finished_path}"):
            os.replace(self.path, self._finished_path)
        sync_folder(self.path)
        with suppress(OSError), os.scandir(os.path.dirname(self.path)) as files:
            for file in files:
                if (
                    file.name.endswith(".finished")
                    and time.time() - file.stat().st_mtime > KEEP_FINISHED_SECONDS
                ):
                    os.unlink(file)

    def unlock(self) -> None:
        self._lock.release()
