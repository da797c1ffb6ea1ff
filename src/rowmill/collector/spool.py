"""A schema's batches that have been acknowledged and not yet delivered.

The server appends to the one segment that is open. A closed segment never changes, so delivering it twice
gives the same logs under the same names. A batch is a line: a checksum, then base64 or ciphertext.
"""

import os
import shutil
import time
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import UTC, datetime
from pathlib import Path
from zlib import crc32

import msgspec

from rowmill.database.store import Store
from rowmill.formats.base import MIB
from rowmill.model.errors import RowmillError, os_errors
from rowmill.model.names import safe_name
from rowmill.support.files import sync_folder
from rowmill.support.keys import KeyRing, Undecryptable, looks_encrypted

VERSION = 1
FULL_SEGMENT = 16 * MIB
SPARE_DISK = 128 * MIB
"""Left free, since delivering needs room too."""

_OPEN, _CLOSED = ".open", ".segment"
_STAMP = "%Y%m%dT%H%M%S%fZ"


class Arrival(msgspec.Struct, frozen=True):
    """A batch as it came, and what the server knows of it."""

    body: bytes
    token: str
    ip: str
    host: str
    time: datetime
    version: int = VERSION


class _Versioned(msgspec.Struct):
    """All that a batch of any release is sure to have."""

    version: int


class LogSpool:
    def __init__(self, store: Store, schema_id: str) -> None:
        self._store = store
        self.folder = store.folder / "logs" / safe_name(schema_id)
        self.rejects = self.folder / "rejects"

    def make(self) -> None:
        with os_errors(f"make the folder {self.folder}"):
            self.folder.mkdir(parents=True, exist_ok=True)
        for folder in (self.folder, self.folder.parent):
            sync_folder(str(folder))

    def append(self, arrivals: Sequence[Arrival], keys: KeyRing | None, max_bytes: int) -> None:
        """They are on disk when it returns. If it raises, none is kept."""
        # The first line end parts them from a line that a crash left unfinished.
        data = b"\n".join([b"", *(_line(each, keys) for each in arrivals), b""])
        with self._locked(), os_errors(f"write in {self.folder}"):
            if self.waiting_bytes() >= max_bytes:
                raise RowmillError(f"{max_bytes // MIB:,} MiB are waiting, the limit of --max-waiting-mib")
            if shutil.disk_usage(self.folder).free < SPARE_DISK + len(data):
                raise RowmillError(f"the disk of {self.folder} is nearly full")
            name = f"{datetime.now(UTC):{_STAMP}}-{os.urandom(4).hex()}{_OPEN}"
            path = next(self.folder.glob(f"*{_OPEN}"), self.folder / name)
            if _append(path, data) >= FULL_SEGMENT:
                _close(path)

    def waiting_bytes(self) -> int:
        size = 0
        for path in self.folder.glob("*"):
            with suppress(FileNotFoundError):  # delivered meanwhile
                size += path.stat().st_size if path.suffix in (_OPEN, _CLOSED) else 0
        return size

    def next_segment(self, age: float) -> Path | None:
        """The oldest. The open one is closed only when no other waits, and it is `age` seconds old."""
        if closed := min(self.folder.glob(f"*{_CLOSED}"), default=None):
            return closed
        for path in self.folder.glob(f"*{_OPEN}"):
            if not 0 <= time.time() - _begun(path).timestamp() < age:
                with self._locked(), suppress(FileNotFoundError):  # it filled up meanwhile
                    return _close(path)
        return None

    def reject_file(self, segment: Path) -> Path:
        """One for each day, so that old ones can be deleted while the server adds to the newest."""
        return self.rejects / f"{_begun(segment):%Y-%m-%d}.jsonl"

    def _locked(self) -> AbstractContextManager[object]:
        return self._store.locked(str(self.folder / "spool"))


def read_segment(path: Path, keys: KeyRing | None) -> Iterator[Arrival | bytes]:
    """A line that is cut or damaged comes as it is."""
    with os_errors(f"read {path}"), path.open("rb") as file:
        for line in filter(None, map(bytes.strip, file)):
            checksum, _, text = line.partition(b" ")
            yield _arrival(text.decode(), keys, path) if text and checksum == _checksum(text) else line


def _begun(segment: Path) -> datetime:
    return datetime.strptime(segment.stem.partition("-")[0], _STAMP).replace(tzinfo=UTC)


def _line(arrival: Arrival, keys: KeyRing | None) -> bytes:
    packed = msgspec.msgpack.encode(arrival)
    text = keys.encrypt_bytes(packed).encode() if keys else b64encode(packed)
    return b"%b %b" % (_checksum(text), text)


def _arrival(text: str, keys: KeyRing | None, path: Path) -> Arrival:
    try:
        packed = keys.decrypt_bytes(text) if keys and looks_encrypted(text) else b64decode(text)
    except Undecryptable as error:
        raise RowmillError(f"{path} {error}: restore the key file") from None
    if msgspec.msgpack.decode(packed, type=_Versioned).version > VERSION:
        raise RowmillError(f"{path} was written by a newer rowmill: upgrade")
    return msgspec.msgpack.decode(packed, type=Arrival)


def _checksum(text: bytes) -> bytes:
    return b"%08x" % crc32(text)


def _append(path: Path, data: bytes) -> int:
    """Gives the new size."""
    with path.open("ab", buffering=0) as file:
        start, rest = file.tell(), memoryview(data)
        if not start:
            sync_folder(str(path))
        try:
            while rest:
                rest = rest[file.write(rest) :]
            os.fsync(file.fileno())
        except OSError:
            file.truncate(start)
            raise
    return start + len(data)


def _close(path: Path) -> Path:
    closed = path.rename(path.with_suffix(_CLOSED))
    sync_folder(str(closed))
    return closed
