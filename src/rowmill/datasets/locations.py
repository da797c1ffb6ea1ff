"""Where a dataset-file's bytes are. Paths are made of ids alone, never of names."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from uuid import UUID

from sqlalchemy import select

from rowmill.database.datasets import DatasetFile, NightlyFile, Part
from rowmill.database.store import Store


def file_folder(store: Store, file_id: UUID) -> Path:
    """Only the start of an upload makes it, so that nothing is written once its file is deleted."""
    return store.folder / "files" / str(file_id)


def parts_folder(store: Store, file_id: UUID) -> Path:
    return file_folder(store, file_id) / "parts"


def part_path(store: Store, part: Part) -> Path:
    return parts_folder(store, part.file_id) / str(part.id)


def matched_path(store: Store, file_id: UUID) -> Path:
    return file_folder(store, file_id) / "matched.csv"


def nightly_path(store: Store, nightly: NightlyFile) -> Path:
    return file_folder(store, nightly.file_id) / f"{nightly.kind}-{nightly.day}.csv"


def contacts_path(store: Store, file_id: UUID) -> Path:
    return file_folder(store, file_id) / "contacts.frames"


def people_path(store: Store) -> Path:
    return store.folder / "population" / "people.index"


def events_path(store: Store) -> Path:
    return store.folder / "population" / "events.parquet"


def edition(path: Path) -> str | None:
    """Of the people or the events, which are replaced whole, and only by something that differs."""
    with suppress(FileNotFoundError):
        found = path.stat()
        return f"{found.st_mtime_ns} {found.st_size}"
    return None


def remove_bytes(store: Store, file_ids: Iterable[UUID]) -> None:
    """After their rows are gone. The rename stops a job that is still writing there from adding more."""
    for file_id in file_ids:
        folder = file_folder(store, file_id)
        with suppress(OSError):
            folder = folder.rename(folder.with_suffix(".deleted"))
        shutil.rmtree(folder, ignore_errors=True)


def sweep(store: Store) -> None:
    """Finish the deletes that a crash cut short."""
    folders = list((store.folder / "files").glob("*"))
    with store.reading() as session:
        known = set(map(str, session.scalars(select(DatasetFile.id))))
    for folder in folders:
        if folder.name not in known:
            shutil.rmtree(folder, ignore_errors=True)
