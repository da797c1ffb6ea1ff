"""An upload, from its start to the moment that it is complete and can no longer change."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any
from uuid import UUID

from msgspec import Struct
from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from rowmill.database.base import now
from rowmill.database.datasets import Dataset, DatasetFile, Part, Status
from rowmill.database.refusals import Conflict, NotFound, Refusal, TooLarge
from rowmill.database.store import Store
from rowmill.datasets import locations
from rowmill.datasets.catalog import Catalog
from rowmill.support.files import sync_folder

MAX_PARTS = 10_000
IDLE_UPLOAD = timedelta(days=1)


class Limits(Struct, frozen=True):
    part_bytes: int
    account_bytes: int
    """Of all its uploads."""


class Uploads:
    def __init__(self, catalog: Catalog, limits: Limits) -> None:
        self._catalog, self._store, self._limits = catalog, catalog.store, limits

    @classmethod
    def of_part(cls, store: Store, part_id: UUID, limits: Limits) -> "Uploads":
        """For a request that a signed URL has authorised."""
        with store.reading() as session:
            query = select(Dataset.account_id).join(DatasetFile).join(Part).where(Part.id == part_id)
            if (account_id := session.scalar(query)) is None:
                raise NotFound("there is no such part: its upload was aborted, or it was replaced")
        return cls(Catalog(store, account_id), limits)

    def start(
        self,
        file_id: UUID,
        format: str = "csv",
        reading: Mapping[str, Any] | None = None,
        notes: Sequence[str] = (),
    ) -> DatasetFile:
        """`reading` has passed `checked_reading`. `notes` are those of a client that converted the list."""
        with self._store.writing() as session:
            file = self._file(session, file_id, Status.UPLOAD_NOT_STARTED)
            self._make_folder(file_id)
            file.format, file.reading, file.notes = format, dict(reading or {}), list(notes)
            file.become(Status.UPLOAD_IN_PROGRESS)
        return file

    def announce(self, file_id: UUID, number: int, md5: str) -> Part:
        """A number that is announced again replaces its earlier part."""
        with self._store.writing() as session:
            self._file(session, file_id, Status.UPLOAD_IN_PROGRESS).modified = now()
            if earlier := session.scalar(select(Part).where(Part.file_id == file_id, Part.number == number)):
                session.delete(earlier)
                session.flush()
            session.add(part := Part(file_id=file_id, number=number, md5=md5))
        if earlier:
            locations.part_path(self._store, earlier).unlink(missing_ok=True)
        return part

    def receive(self, part_id: UUID, size: int) -> "Arrival":
        if size > self._limits.part_bytes:
            raise TooLarge(f"a part has at most {self._limits.part_bytes:,} bytes")
        with self._store.writing() as session:
            part = self._part(session, part_id)
            if part.received and size != part.size:
                raise Conflict("this part has arrived already, with another size")
            self._require_account_room(session, size - part.size)
            part.size = size
            return Arrival(part, locations.parts_folder(self._store, part.file_id))

    def keep(self, arrival: "Arrival") -> Part:
        """Once this returns, the part is on disk."""
        size = arrival.prepare_commit()
        with self._store.writing() as session:
            part = self._part(session, arrival.part.id)
            os.replace(arrival.path, path := locations.part_path(self._store, part))
            sync_folder(str(path))
            part.size, part.received = size, True
        return part

    def confirm(self, part_id: UUID, etag: str) -> Part:
        with self._store.writing() as session:
            part = self._part(session, part_id)
            if not part.received:
                raise Conflict("this part's bytes have not arrived")
            if etag.strip('"') != part.md5:
                raise Refusal("that is not this part's ETag")
            part.confirmed = True
        return part

    def complete(self, file_id: UUID) -> DatasetFile:
        with self._store.writing() as session:
            file = self._file(session, file_id, Status.UPLOAD_IN_PROGRESS)
            parts = parts_of(session, file_id)
            ready = {part.number for part in parts if part.confirmed}
            if missing := [str(n) for n in range(1, parts[-1].number + 1 if parts else 0) if n not in ready]:
                raise Conflict(f"these parts are missing or not confirmed: {', '.join(missing[:20])}")
            file.size = sum(part.size for part in parts)
            file.become(Status.VALIDATION_IN_PROGRESS)
        return file

    def abort(self, file_id: UUID) -> DatasetFile:
        with self._store.writing() as session:
            file = self._file(session, file_id, Status.UPLOAD_IN_PROGRESS)
            paths = [locations.part_path(self._store, part) for part in parts_of(session, file_id)]
            session.execute(delete(Part).where(Part.file_id == file_id))
            file.notes = []
            file.become(Status.UPLOAD_NOT_STARTED)
        for path in paths:
            path.unlink(missing_ok=True)
        return file

    def require_room(self, size: int, arriving: int = 0) -> None:
        """For a whole file, beside `arriving` bytes of others. It spares a long upload a late refusal."""
        if size > self._limits.part_bytes:
            raise TooLarge(f"a file that is sent whole has at most {self._limits.part_bytes:,} bytes")
        with self._store.reading() as session:
            self._require_account_room(session, size + arriving)

    def take_whole(self, file_id: UUID, path: Path, format: str, reading: Mapping[str, Any]) -> DatasetFile:
        """A whole upload at once. `path` is synced, on the store's disk, and is moved."""
        with path.open("rb") as content:
            md5 = hashlib.file_digest(content, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
        size = path.stat().st_size
        with self._store.writing() as session:
            file = self._file(session, file_id, Status.UPLOAD_NOT_STARTED)
            self._require_account_room(session, size)
            self._make_folder(file_id)
            session.add(
                part := Part(file_id=file_id, number=1, md5=md5, size=size, received=True, confirmed=True)
            )
            session.flush()
            os.replace(path, destination := locations.part_path(self._store, part))
            sync_folder(str(destination))
            file.format, file.reading, file.size = format, dict(reading), size
            file.become(Status.VALIDATION_IN_PROGRESS)
        return file

    def _make_folder(self, file_id: UUID) -> None:
        folder = locations.parts_folder(self._store, file_id)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        for path in (folder, folder.parent, folder.parent.parent):
            sync_folder(str(path))

    def _require_account_room(self, session: Session, more: int) -> None:
        if self._bytes_used(session) + more > self._limits.account_bytes:
            raise TooLarge(
                f"an account's uploads hold at most {self._limits.account_bytes:,} bytes: delete a file"
            )

    def _file(self, session: Session, file_id: UUID, status: Status) -> DatasetFile:
        file = self._catalog.locked_file(session, file_id)
        if file.status != status:
            advice = {
                Status.UPLOAD_NOT_STARTED: "start its upload first",
                Status.UPLOAD_IN_PROGRESS: "abort that upload first",
            }.get(file.status, "a finished upload cannot change, so make a new dataset-file")
            raise Conflict(f"the dataset-file is {file.status}: {advice}")
        return file

    def _part(self, session: Session, part_id: UUID) -> Part:
        self._catalog.lock(session)
        own = Dataset.account_id == self._catalog.account_id
        if not (
            part := session.scalar(
                select(Part).join(DatasetFile).join(Dataset).where(Part.id == part_id, own)
            )
        ):
            raise NotFound("there is no such part: its upload was aborted, or it was replaced")
        self._file(session, part.file_id, Status.UPLOAD_IN_PROGRESS)
        return part

    def _bytes_used(self, session: Session) -> int:
        own = Dataset.account_id == self._catalog.account_id
        finished = select(func.sum(DatasetFile.size)).join(Dataset).where(own)
        arriving = (
            select(func.sum(Part.size)).join(DatasetFile).join(Dataset).where(own, DatasetFile.size == 0)
        )
        return int(session.scalar(finished) or 0) + int(session.scalar(arriving) or 0)


class Arrival:
    """A part's bytes on their way to disk. Close it in any case."""

    def __init__(self, part: Part, folder: Path) -> None:
        self.part = part
        descriptor, self.path = tempfile.mkstemp(".arriving", dir=folder)
        self._file = open(descriptor, "wb")  # noqa: SIM115
        self._md5 = hashlib.md5(usedforsecurity=False)

    def write(self, data: bytes) -> None:
        self._md5.update(data)
        self._file.write(data)

    def prepare_commit(self) -> int:
        if self._md5.hexdigest() != self.part.md5:
            raise Refusal("the bytes that arrived do not have the part's MD5: send them again")
        self._file.flush()
        os.fsync(self._file.fileno())
        return self._file.tell()

    def close(self) -> None:
        Path(self.path).unlink(missing_ok=True)
        self._file.close()


def parts_of(session: Session, file_id: UUID) -> list[Part]:
    return list(session.scalars(select(Part).where(Part.file_id == file_id).order_by(Part.number)))


def abort_idle(store: Store) -> None:
    """An upload whose client has gone would hold its bytes, and block its file, for ever."""
    idle = (DatasetFile.status == Status.UPLOAD_IN_PROGRESS, DatasetFile.modified < now() - IDLE_UPLOAD)
    with store.writing() as session:
        for file in session.scalars(select(DatasetFile).where(*idle).with_for_update()):
            session.execute(delete(Part).where(Part.file_id == file.id))
            file.become(Status.UPLOAD_NOT_STARTED)
            shutil.rmtree(locations.parts_folder(store, file.id), ignore_errors=True)
