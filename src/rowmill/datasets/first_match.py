"""Takes a complete upload through validation and matching. After a kill, a state is begun again."""

from collections.abc import Callable
from pathlib import Path
from uuid import UUID

from rowmill.database.datasets import DatasetFile, Status
from rowmill.database.population import Chain
from rowmill.database.store import Store
from rowmill.datasets import answers, locations, uploads
from rowmill.datasets.download import DownloadSink
from rowmill.datasets.failures import fail, is_about_the_records
from rowmill.datasets.frame_file import FrameSink
from rowmill.datasets.scratch_dir import publish, scratch_dir, snapshot
from rowmill.datasets.validation import validate
from rowmill.formats.formula_guard import GUARD_VERSION
from rowmill.model.errors import RowmillError

NO_POPULATION = (
    "the server has no population to match against. Its operator loads one with rowmill population load "
    "FILE; then delete this dataset-file and upload it again"
)


def advance(store: Store, file_id: UUID) -> None:
    stages: dict[Status, Callable[[Store, DatasetFile, Path], None]] = {
        Status.VALIDATION_IN_PROGRESS: _validate,
        Status.MATCHING_IN_PROGRESS: _match,
    }
    for status, stage in stages.items():
        with scratch_dir(store, file_id) as room:
            with store.reading() as session:
                file = session.get_one(DatasetFile, file_id)
            try:
                if file.status == status:
                    stage(store, file, room)
            except RowmillError as error:
                if not is_about_the_records(error):
                    raise
                fail(store, file_id, str(error))


def _validate(store: Store, file: DatasetFile, room: Path) -> None:
    with store.reading() as session:
        parts = [locations.part_path(store, part) for part in uploads.parts_of(session, file.id)]
    notes = validate(file, parts, contacts := room / locations.contacts_path(store, file.id).name)
    publish(contacts)
    with store.writing() as session:
        file = session.get_one(DatasetFile, file.id, with_for_update=True)
        file.notes = list(dict.fromkeys([*file.notes, *notes]))
        file.become(Status.MATCHING_IN_PROGRESS)


def _match(store: Store, file: DatasetFile, room: Path) -> None:
    if not (edition := snapshot(locations.people_path(store), people := room / "population")):
        raise RowmillError(NO_POPULATION)
    download, kept = room / locations.matched_path(store, file.id).name, room / "answers.frames"
    sinks = [DownloadSink(download), FrameSink(kept)]
    report = answers.match(file, locations.contacts_path(store, file.id), people, sinks)
    publish(download, kept)
    with store.writing() as session:
        file = session.get_one(DatasetFile, file.id, with_for_update=True)
        file.summary = {"contacts": report.read, "charts": report.charts, "findings": report.findings}
        file.become(Status.MATCHING_FINISHED)
        session.add(Chain(file_id=file.id, people=edition, answers=kept.name, guard_version=GUARD_VERSION))
