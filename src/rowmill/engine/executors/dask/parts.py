"""The driver's side of a folder of parts: it takes one attempt at each shard, and commits them together."""

import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

import msgspec
from msgspec import Struct

from rowmill.config import registry
from rowmill.connectors.files.folder import FolderSink
from rowmill.connectors.files.local_folder import LocalFolder
from rowmill.connectors.files.names import MANIFEST
from rowmill.engine.executors.dask.part_writer import Columns, Part, PartsTarget, Staged, Store, same_columns
from rowmill.engine.plan import output_id
from rowmill.model.errors import RowmillError, os_errors
from rowmill.model.protocols import Context, EncodedBatch, Sink, WriteResult
from rowmill.support.digest import digest_of
from rowmill.support.files import sync_folder
from rowmill.support.location import Location, readable

VERSION = 1
_OPEN = "open"
"""The name of a file that stays among the attempts for as long as their run wants more."""


class Manifest:
    """The list of the parts that the driver has taken. It waits in a temporary file."""

    def __init__(self, folder: str, format: str) -> None:
        self._folder, self._format = folder, format
        self._list: BinaryIO | None = None
        self.records = self._count = 0

    def add(self, parts: list[Part]) -> None:
        self._count += len(parts)
        with os_errors(f"list the parts of {self._folder} in {tempfile.gettempdir()}"):
            self._list = self._list or tempfile.TemporaryFile(prefix="rowmill-")  # noqa: SIM115
            self._list.write(msgspec.json.Encoder().encode_lines(parts))

    def parts(self) -> Iterator[Part]:
        if self._list:
            self._list.seek(0)
            yield from map(msgspec.json.Decoder(Part).decode, self._list)

    def write(self, file: BinaryIO) -> None:
        head = {"version": VERSION, "format": self._format, "records": self.records, "parts": self._count}
        file.write(msgspec.json.encode(head) + b"\n")
        for part in self.parts():
            file.write(msgspec.json.encode({"path": part.path, "bytes": part.size}) + b"\n")

    def close(self) -> None:
        if self._list:
            with suppress(OSError):
                self._list.close()


class PartsSink(FolderSink):
    """A folder whose files the workers write, so its encoded batches are only counts."""

    target: PartsTarget | None = None
    """What workers need to write parts.

    `open` sets it, and is not called if the sink committed before a crash.
    """

    def __init__(self, location: Location, run: str, **options: Any) -> None:
        super().__init__(location, **options)
        self._columns: Columns | None = None
        self._manifest = Manifest(self.name, self.format)
        if location.scheme == "file":
            self._parts_store = LocalParts(location, self.name, self._manifest, digest(self))
        else:
            kind = registry.import_part("engine.executors.dask.s3_parts", "S3Parts", "S3")
            self._parts_store = kind(location, self.name, self._manifest, run)
        self._store = self._parts_store

    def open(self, context: Context) -> None:
        super().open(context)
        _, options = self.made_from
        self.target = PartsTarget(self.name, options, self._parts_store.for_workers, self._parts_store.mark)

    def write(self, encoded: EncodedBatch[Any]) -> WriteResult:
        self._manifest.records += len(encoded.rows)
        return WriteResult.for_all(encoded)

    def accept(self, staged: Staged, source: str) -> None:
        """Take the parts of one attempt at a shard into the output."""
        self._columns = same_columns(self.name, self._columns, staged.columns, source)
        self._partitions.add((os.path.dirname(part.path) for part in staged.parts), staged.fields)
        self._manifest.add(staged.parts)
        self._parts_store.take(staged.parts)

    def prepare_commit(self) -> None:
        self._partitions.check_fields()
        self._store.prepare_commit()


class Attempts(Struct):
    """The store of a local output: a hidden folder beside it."""

    folder: str

    def check(self) -> None:
        if not os.path.exists(os.path.join(self.folder, _OPEN)):
            parent = readable(os.path.dirname(self.folder))
            raise RowmillError.public(
                f"a worker cannot see {parent} as it is here: write to storage that all share"
            )

    @contextmanager
    def create(self, part: Part, attempt: str) -> Iterator[BinaryIO]:
        self.check()
        part.ticket = f"{attempt}-{os.path.basename(part.path)}.wait"
        with open(os.path.join(self.folder, part.ticket), "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())


class LocalParts(LocalFolder):
    """A local folder of parts.

    Parts that are taken move into the temporary folder, which gets the output's name at the commit.
    """

    mark = ""

    def __init__(self, location: Location, name: str, manifest: Manifest, output_digest: str) -> None:
        super().__init__(location, name, None)
        self._manifest, self._output_digest = manifest, output_digest
        self._attempts: str | None = None

    def open(self, context: Context) -> None:
        super().open(context)
        parent, base = os.path.split(self._real)
        stem = os.path.join(parent, f".{base[:50]}.{self._output_digest[:8]}")
        for left in glob.glob(f"{glob.escape(stem)}.*.attempts"):
            shutil.rmtree(
                os.path.join(parent, f".{base[:50]}.{left.split('.')[-2]}.part"), ignore_errors=True
            )
            shutil.rmtree(left, ignore_errors=True)
        self._attempts = f"{stem}.{str(self.temporary).split('.')[-2]}.attempts"
        with os_errors(f"write {self.name}"):
            os.mkdir(self._attempts)
            shutil.copymode(str(self.temporary), self._attempts)
            open(os.path.join(self._attempts, _OPEN), "x").close()
        self.for_workers: Store = Attempts(self._attempts)

    def take(self, parts: list[Part]) -> None:
        with os_errors(f"write {self.name}"):
            for part in parts:
                path = os.path.join(str(self.temporary), part.path)
                os.makedirs(os.path.dirname(path), exist_ok=True)
                os.rename(os.path.join(str(self._attempts), part.ticket), path)

    def prepare_commit(self) -> None:
        temporary = str(self.temporary)
        with os_errors(f"write {self.name}"):
            # A network file system can lose what a worker thought it had written.
            for part in self._manifest.parts():
                if os.path.getsize(os.path.join(temporary, part.path)) != part.size:
                    raise RowmillError.public(
                        f"{self.name}{part.path} is not as its worker wrote it. Run again"
                    )
            with open(os.path.join(temporary, MANIFEST), "xb") as file:
                self._manifest.write(file)
                file.flush()
                os.fsync(file.fileno())
        for folder, _, _ in os.walk(temporary):
            sync_folder(os.path.join(folder, MANIFEST))

    def commit(self) -> None:
        super().commit()
        self._clear()

    def abort(self) -> None:
        self._clear()
        super().abort()

    def _clear(self) -> None:
        self._manifest.close()
        if self._attempts:
            with suppress(OSError):
                os.unlink(os.path.join(self._attempts, _OPEN))
            for _ in range(2):  # a worker may have been just past its check
                shutil.rmtree(self._attempts, ignore_errors=True)


def in_parts(sink: Sink[Any], run: str) -> Sink[Any]:
    """Return the `PartsSink` for a folder sink, and any other sink as it is."""
    if not isinstance(sink, FolderSink):
        return sink
    location, options = sink.made_from
    return PartsSink(location, run, **options)


def digest(sink: Sink[Any]) -> str:
    """Return a digest that identifies a sink's output, from any working folder."""
    return digest_of(*output_id(sink))
