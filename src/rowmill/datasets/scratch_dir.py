"""A job's temporary files are inside its dataset-file's folder, so that a delete takes them too."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import UUID

from sqlalchemy import select

from rowmill.database.datasets import DatasetFile, NightlyFile, Status
from rowmill.database.population import Chain
from rowmill.database.store import Store
from rowmill.datasets import locations
from rowmill.support.files import sync_folder
from rowmill.support.locks import FileLock

ROOM = "work"
LOCK = "job.lock"


@contextmanager
def scratch_dir(store: Store, file_id: UUID) -> Iterator[Path]:
    """An empty folder, which is also the process's temporary one. A file has one job at a time."""
    folder = locations.file_folder(store, file_id)
    with FileLock(folder / LOCK, wait=True, remove=True):
        tidy(store, file_id)
        (room := folder / ROOM).mkdir()
        before, tempfile.tempdir = tempfile.tempdir, str(room)
        try:
            yield room
        finally:
            tempfile.tempdir = before
            tidy(store, file_id)


def snapshot(path: Path, link: Path) -> str | None:
    """The people or the events as they are now, whatever is loaded later. Gives their edition."""
    with suppress(FileNotFoundError):
        os.link(path, link)
    return locations.edition(link)


def publish(*paths: Path) -> None:
    """Move synced files out of the room. They count once the database names them."""
    for path in paths:
        path.replace(kept := path.parent.with_name(path.name))
        sync_folder(str(kept))


def sweep(store: Store) -> None:
    """What killed jobs have left."""
    for room in (store.folder / "files").glob(f"*/{ROOM}"):
        with suppress(OSError, ValueError), FileLock(room.parent / LOCK, remove=True):
            tidy(store, UUID(room.parent.name))


def tidy(store: Store, file_id: UUID) -> None:
    """Leave only what the file's state needs. The room goes last, as it marks a folder for `sweep`."""
    folder = locations.file_folder(store, file_id)
    with store.reading() as session:
        if not (file := session.get(DatasetFile, file_id)) or file.status.startswith("UPLOAD"):
            return
        nights = session.scalars(select(NightlyFile).where(NightlyFile.file_id == file_id))
        needed = {folder / LOCK, *(locations.nightly_path(store, each) for each in nights)}
        if chain := session.get(Chain, file_id):
            needed |= {folder / name for name in (chain.answers, chain.sent) if name}
            needed.add(locations.matched_path(store, file_id))
    if file.status in (Status.MATCHING_IN_PROGRESS, Status.MATCHING_FINISHED):
        needed.add(locations.contacts_path(store, file_id))
    if file.status != Status.VALIDATION_IN_PROGRESS:
        shutil.rmtree(locations.parts_folder(store, file_id), ignore_errors=True)
    for path in set(filter(Path.is_file, folder.glob("*"))) - needed:
        path.unlink(missing_ok=True)
    shutil.rmtree(folder / ROOM, ignore_errors=True)
