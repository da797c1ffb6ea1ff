"""Where a Delta table is, and how `deltalake` and rowmill reach its files."""

import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from urllib.parse import unquote

from deltalake import DeltaTable
from deltalake.exceptions import CommitFailedError, TableNotFoundError

from rowmill.config import registry
from rowmill.model.errors import RowmillError, UsageError, first_line_of, os_errors
from rowmill.model.message import Message, Public
from rowmill.model.protocols import Context
from rowmill.support import temp_files
from rowmill.support.files import AtomicFile, sync_folder, temporary_beside
from rowmill.support.location import Location, readable, scrub


class Place(ABC):
    """The folder of one table, which need not exist. A file's name is its path within that folder."""

    name: str
    """The table's name in messages."""
    uri: str
    """What `deltalake` calls the folder. It is the same from any working folder."""
    path: str | None = None
    """The folder as the user named it, if it is local."""

    def connect(self, context: Context) -> None:  # noqa: B027
        """Take the run's settings, before any other call."""

    def storage_options(self) -> dict[str, str]:
        """Return what `deltalake` needs to reach the folder."""
        return {}

    def table(self, version: int | None = None) -> DeltaTable | None:
        """Return a version of the table, by default the latest, or None if there is no table."""
        with self.explained("read"), suppress(TableNotFoundError):
            return DeltaTable(self.uri, version, self.storage_options())
        return None

    def renewed(self, table: DeltaTable) -> DeltaTable:
        """Return the same version of the table, with a login that has not expired during the run."""
        return table

    @abstractmethod
    def require_room(self) -> None:
        """Raise unless a new table can be made here."""

    @contextmanager
    def creating(self) -> Iterator["Place"]:
        """Give the place in which to write a new table, which is here by the end of the block."""
        yield self

    @abstractmethod
    def names_in(self, folder: str) -> list[str]:
        """Return the names of the files in one of the table's subfolders."""

    @abstractmethod
    def read(self, name: str) -> bytes | None:
        """Return a small file's content, or None if it does not exist."""

    @abstractmethod
    def write(self, name: str, data: bytes) -> None:
        """Write a small file durably."""

    @abstractmethod
    def delete(self, name: str) -> None: ...

    def sync(self, first_version: int) -> None:  # noqa: B027
        """Make the commits from this version on durable, if the store has not."""

    @contextmanager
    def explained(self, verb: str) -> Iterator[None]:
        """Turn the errors of `deltalake`, some of which are a plain `Exception`, into rowmill's."""
        try:
            yield
        except RowmillError:
            raise
        except Exception as error:
            if isinstance(error, CommitFailedError) or "table already exists" in str(error):
                raise self.conflict() from error
            reason = scrub(first_line_of(error))
            raise RowmillError(
                Message("cannot {} {}: {}", Public(verb), Public(self.name), reason)
            ) from error

    def conflict(self) -> RowmillError:
        return RowmillError.public(
            f"another program has written to {self.name} meanwhile, so nothing is committed. Run again"
        )

    def occupied(self) -> RowmillError:
        return RowmillError.public(f"{self.name} has files, but no Delta table: name a new or empty folder")


class LocalPlace(Place):
    def __init__(self, name: str, path: str) -> None:
        self.name, self.path, self.uri = name, path, os.path.realpath(path)
        if re.search(r"%[0-9A-Fa-f]{2}|[][|\\\x00-\x1f]", self.uri) or readable(self.uri) != self.uri:
            raise UsageError(
                f"{name}: deltalake misreads a path with [, ], |, \\, %XX or odd bytes: rename it"
            )

    def require_room(self) -> None:
        if not os.path.isdir(folder := os.path.dirname(self.uri)):
            raise RowmillError.public(
                f"cannot write {self.name}: there is no folder {folder}. "
                "Make it first, or give an absolute path a fourth slash: delta:////PATH"
            )
        with os_errors(f"write {self.name}"), suppress(FileNotFoundError):
            if os.listdir(self.uri):
                raise self.occupied()

    @contextmanager
    def creating(self) -> Iterator[Place]:
        temporary = temporary_beside(self.uri)
        try:
            yield LocalPlace(self.name, temporary)
            if os.path.isdir(self.uri) and os.listdir(self.uri):
                raise self.conflict()
            with os_errors(f"write {self.name}"):
                os.rename(temporary, self.uri)
                sync_folder(self.uri)
        finally:
            temp_files.remove(temporary)

    def names_in(self, folder: str) -> list[str]:
        return [f"{folder}/{path.name}" for path in Path(self.uri, folder).glob("*")]

    def read(self, name: str) -> bytes | None:
        with os_errors(f"read {self.name}"), suppress(FileNotFoundError):
            return Path(self.uri, name).read_bytes()
        return None

    def write(self, name: str, data: bytes) -> None:
        path = Path(self.uri, name)
        with os_errors(f"write {self.name}"):
            path.parent.mkdir(parents=True, exist_ok=True)
            with AtomicFile(str(path), overwrite=True) as output:
                output.file.write(data)
                output.commit()

    def delete(self, name: str) -> None:
        temp_files.remove(os.path.join(self.uri, name))

    def sync(self, first_version: int) -> None:
        """`deltalake` syncs nothing, and a queue's messages are acknowledged after the commit."""
        for version in count(first_version):
            if not (commit := self.read(name := f"_delta_log/{version:020}.json")):
                return
            actions = map(json.loads, commit.splitlines())
            names = [unquote(each["add"]["path"]) for each in actions if "add" in each]
            paths = [os.path.join(self.uri, each) for each in (*names, name)]
            with os_errors(f"write {self.name}"):
                for path in paths:
                    with open(path, "rb") as file:
                        os.fsync(file.fileno())
                    sync_folder(path)


def place_at(location: Location) -> Place:
    """Return the place that a `delta` or `delta+s3` URL names. Nothing is touched yet."""
    path = location.path[1:].rstrip("/")
    if location.scheme == "delta+s3":
        place: Place = registry.import_part("connectors.sql.delta.s3_place", "S3Place", "delta+s3://")(
            location
        )
        return place
    if location.host or not path:
        raise UsageError(
            "a Delta Lake URL is delta:///FOLDER, with a fourth slash for an absolute path, "
            "or delta+s3://BUCKET/PREFIX"
        )
    return LocalPlace(readable(path), path)
