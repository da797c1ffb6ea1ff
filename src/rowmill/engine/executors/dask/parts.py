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
from rowmill.connectors.files.file import MANIFEST
from rowmill.connectors.files.folder import FolderSink, PartitionedSink
from rowmill.engine.executors.dask.part_writer import Columns, Part, Staged, Store, Target, same_columns
from rowmill.engine.plan import output_id
from rowmill.model.errors import RowmillError, os_errors
from rowmill.model.protocols import Context, EncodedBatch, Sink, WriteResult
from rowmill.support.digest import digest_of
from rowmill.support.files import sync_folder
from rowmill.support.location import Location, readable

VERSION = 1
_OPEN = "open"
"""A file among the attempts, for as long as their run wants more."""


class PartsSink(PartitionedSink):
    """Its encoded batches are only counts. The list of parts waits in a temporary file."""

    target: Target | None = None
    """Known after `open`, which a sink that had committed before a crash is spared."""

    def __init__(self, location: Location, run: str, **options: Any) -> None:
        super().__init__(location, **options)
        self._run, self._given = run, options
        self._columns: Columns | None = None
        self._list: BinaryIO | None = None
        self._records = self._count = 0

    def write(self, encoded: EncodedBatch[Any]) -> WriteResult:
        self._records += len(encoded.rows)
        return WriteResult.for_all(encoded)

    def accept(self, staged: Staged, source: str) -> None:
        self._seen |= staged.fields
        self._columns = same_columns(self.name, self._columns, staged.columns, source)
        self._places |= {os.path.dirname(part.path): [] for part in staged.parts}
        self._check_partitions()
        self._count += len(staged.parts)
        with os_errors(f"list the parts of {self.name} in {tempfile.gettempdir()}"):
            self._list = self._list or tempfile.TemporaryFile(prefix="rowmill-")  # noqa: SIM115
            self._list.write(msgspec.json.Encoder().encode_lines(staged.parts))

    def _aim(self, store: Store, mark: str = "") -> None:
        self.target = Target(self.name, self._given, store, mark)

    def _parts(self) -> Iterator[Part]:
        if self._list:
            self._list.seek(0)
            yield from map(msgspec.json.Decoder(Part).decode, self._list)

    def _write_manifest(self, file: BinaryIO) -> None:
        head = {"version": VERSION, "format": self.format, "records": self._records, "parts": self._count}
        file.write(msgspec.json.encode(head) + b"\n")
        for part in self._parts():
            file.write(msgspec.json.encode({"path": part.path, "bytes": part.size}) + b"\n")

    def _close_list(self) -> None:
        if self._list:
            with suppress(OSError):
                self._list.close()


class Attempts(Struct):
    """A hidden folder beside the output."""

    folder: str

    def check(self) -> None:
        if not os.path.exists(os.path.join(self.folder, _OPEN)):
            place = readable(os.path.dirname(self.folder))
            raise RowmillError(f"a worker cannot see {place} as it is here: write to storage that all share")

    @contextmanager
    def create(self, part: Part, attempt: str) -> Iterator[BinaryIO]:
        self.check()
        part.ticket = f"{attempt}-{os.path.basename(part.path)}.wait"
        with open(os.path.join(self.folder, part.ticket), "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())


class LocalParts(PartsSink, FolderSink):
    """Parts that are taken move into the temporary folder, which gets the output's name at the commit."""

    _attempts: str | None = None

    def open(self, context: Context) -> None:
        super().open(context)
        parent, base = os.path.split(self._real)
        stem = os.path.join(parent, f".{base[:50]}.{digest(self)[:8]}")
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
        self._aim(Attempts(self._attempts))

    def accept(self, staged: Staged, source: str) -> None:
        super().accept(staged, source)
        with os_errors(f"write {self.name}"):
            for part in staged.parts:
                path = os.path.join(str(self.temporary), part.path)
                os.makedirs(os.path.dirname(path), exist_ok=True)
                os.rename(os.path.join(str(self._attempts), part.ticket), path)

    def prepare_commit(self) -> None:
        self._check_fields()
        temporary = str(self.temporary)
        with os_errors(f"write {self.name}"):
            for part in self._parts():  # a network file system can lose what a worker thought it had written
                if os.path.getsize(os.path.join(temporary, part.path)) != part.size:
                    raise RowmillError(f"{self.name}{part.path} is not as its worker wrote it. Run again")
            with open(os.path.join(temporary, MANIFEST), "xb") as file:
                self._write_manifest(file)
                file.flush()
                os.fsync(file.fileno())
        for folder, _, _ in os.walk(temporary):
            sync_folder(os.path.join(folder, MANIFEST))

    def commit(self) -> None:
        super().commit()
        self._clear()

    def abort(self) -> WriteResult:
        self._clear()
        return super().abort()

    def _clear(self) -> None:
        self._close_list()
        if self._attempts:
            with suppress(OSError):
                os.unlink(os.path.join(self._attempts, _OPEN))
            for _ in range(2):  # a worker may have been just past its check
                shutil.rmtree(self._attempts, ignore_errors=True)


def in_parts(sink: Sink[Any], run: str) -> Sink[Any]:
    if not isinstance(sink, PartitionedSink):
        return sink
    location, options = sink.made_from
    if isinstance(sink, FolderSink):
        return LocalParts(location, run, **options)
    parts: Sink[Any] = registry.import_part("engine.executors.dask.s3_parts", "S3Parts", "S3")(
        location, run, **options
    )
    return parts


def digest(sink: Sink[Any]) -> str:
    """Tells one output from another, from any working folder."""
    return digest_of(*output_id(sink))
