"""What a place for remote files does: S3, SFTP, Google Cloud Storage or Azure Blob Storage."""

import io
from collections.abc import Iterable, Iterator
from typing import Any, Protocol, Self

from msgspec import Struct

from rowmill.config import registry
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context
from rowmill.support.location import Location

LAST_CALLS = 5
"""Seconds for which a run that is giving up waits for a store."""
_STORES = {
    "s3": ("storage.s3.bucket", "Bucket"),
    "sftp": ("storage.sftp", "SftpStore"),
    "gs": ("storage.gcs", "GcsStore"),
    "az": ("storage.azure", "AzureStore"),
}


class Stored(Struct, frozen=True):
    """One version of a remote file."""

    key: str
    size: int
    etag: str
    """Text that changes when the file does."""


class Refused(RowmillError):
    """A store's own answer, which trying again would not change."""

    status = 0


class Exists(RowmillError):
    @classmethod
    def at(cls, url: str) -> "Exists":
        return cls.public(f"{url} already exists: pass --overwrite to replace it")


class Store(Protocol):
    """The files of one bucket, container or server. A key is a URL's path without its first slash."""

    noun: str = "object"
    """What the store's users call one of its files."""

    @classmethod
    def at(cls, location: Location, context: Context) -> Self:
        """Return the store that a location is in. It connects at its first call."""

    def url(self, key: str) -> str:
        """Return a key's name in messages, which holds no secret."""

    def head(self, key: str) -> Stored | None:
        """Return the file that has this key, if there is one."""

    def dated_under(self, prefix: str, *, depth: int | None = None) -> Iterator[tuple[Stored, float]]:
        """Yield the files whose keys begin so, each with the time at which it was written.

        Those that are more than `depth` folders further down may be left out, and with 0 they are.
        """

    def under(self, prefix: str, *, depth: int | None = None) -> Iterator[Stored]:
        """Return what `dated_under` does, without the times."""
        return (stored for stored, _ in self.dated_under(prefix, depth=depth))

    def open(self, stored: Stored, offset: int = 0) -> io.RawIOBase:
        """Open a file from an offset. A read fails unless its bytes are of this version."""

    def put(self, key: str, data: bytes, *, only_if_absent: bool = False) -> None:
        """Write a small file, which appears whole."""

    def delete(self, keys: Iterable[str]) -> None:
        """Remove those of these files that exist."""

    def close(self) -> None:
        """Let go of any connection. No call may follow."""
        return


def store_class(location: Location) -> Any:
    """Import the kind of `Store` that a location is in, or say which extra is missing."""
    return registry.import_part(*_STORES[location.scheme], f"{location.scheme}://")


def changed(url: str) -> RowmillError:
    return RowmillError.public(f"{url} was changed or deleted while it was being read. Run again")
