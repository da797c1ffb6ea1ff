"""Datasets and their files, by name."""

import os
import tempfile
import time
from collections.abc import Callable
from datetime import date
from typing import Any, Literal

from rowmill.client import downloads
from rowmill.client.api import Answer, Api, field, link
from rowmill.client.parts import Parts
from rowmill.client.progress import Progress, Silence
from rowmill.client.transport import Refused
from rowmill.formats.base import MIB
from rowmill.matching.options import Logic
from rowmill.model.errors import RowmillError, UsageError, os_errors
from rowmill.model.protocols import Context
from rowmill.support.interrupts import Stop
from rowmill.support.retry import MAX_PAUSE

DEFAULT_URL = "http://127.0.0.1:8400"
MIN_PART_MIB = 5
ABORT_SECONDS = 5
MAX_NOTES, MAX_NOTE_LENGTH = 100, 2000
"""The API's limits on the notes that come with an upload."""

Nightly = Literal["delta", "trigger"]
FilePath = str | os.PathLike[str]

_DATASETS, _FILES = "/v1/dataset/", "/v1/dataset-file/"
_NIGHTLY = {"delta": "/v1/dataset-delta-file/", "trigger": "/v1/trigger-file/"}
_NOT_STARTED, _UPLOADING = "UPLOAD_NOT_STARTED", "UPLOAD_IN_PROGRESS"


class MatchingClient:
    """Methods return the server's objects whole, and raise `RowmillError`.

    The first three arguments default to AIDENTIFIED_URL, AID_EMAIL and AID_PASSWORD. `timeout` is how many
    seconds the server may be silent or failing.
    """

    def __init__(
        self,
        url: str | None = None,
        email: str | None = None,
        password: str | None = None,
        *,
        timeout: float = 30,
        progress: Progress | None = None,
    ) -> None:
        if not 0 < timeout < 1e9:
            raise UsageError(f"--timeout takes a number above 0; not {timeout}", "timeout")
        self._progress = progress or Silence()
        self._context = Context(self._progress.notice, lambda _topic, _items: None, timeout=timeout)
        self._api = Api(
            url or os.environ.get("AIDENTIFIED_URL") or DEFAULT_URL,
            email or os.environ.get("AID_EMAIL"),
            password or os.environ.get("AID_PASSWORD"),
            self._context,
        )

    def token(self, *, fresh: bool = False) -> str:
        return self._api.token(fresh=fresh)

    def datasets(self) -> list[Answer]:
        return list(self._api.results(_DATASETS))

    def create_dataset(self, name: str) -> Answer:
        return self._create(_DATASETS, {"name": name}, lambda: self._named(_DATASETS, name))

    def delete_dataset(self, name: str) -> None:
        path = f"{_DATASETS}{self._dataset_id(name)}/"
        self._api.call("DELETE", path, outcome=lambda: None if self._named(_DATASETS, name) else {})

    def files(self, dataset: str) -> list[Answer]:
        return list(self._api.results(_FILES, dataset_name=dataset))

    def file(self, dataset: str, name: str) -> Answer:
        if not (found := self._files_named(dataset, name)):
            raise RowmillError(f"No dataset file with name '{name}' found in dataset '{dataset}'")
        return found[0]

    def create_file(
        self,
        dataset: str,
        name: str,
        *,
        match_logic: Logic = "OPPORTUNISTIC",
        include_households: bool = False,
    ) -> Answer:
        wanted = {"dataset_id": self._dataset_id(dataset), "name": name}
        wanted |= {"include_households": include_households, "match_logic": match_logic}
        return self._create(_FILES, wanted, lambda: self._files_named(dataset, name))

    def delete_file(self, dataset: str, name: str) -> None:
        path = _path(self.file(dataset, name))
        self._api.call("DELETE", path, outcome=lambda: None if self._files_named(dataset, name) else {})

    def upload(
        self,
        dataset: str,
        name: str,
        path: FilePath,
        *,
        validate: bool = True,
        part_mib: int = 100,
        concurrent_uploads: int = 4,
        **reading: Any,
    ) -> Answer:
        """`path` is a list, or `-` for stdin; `reading` takes the options of `rowmill.load`.

        The returned file's `notes` say what was passed over, such as a title or other sheets. An upload that
        fails, or is interrupted, is aborted.
        """
        from rowmill.client.contact_list import translate  # only an upload waits for Polars to load
        from rowmill.client.translation import READING

        if part_mib < MIN_PART_MIB:
            raise RowmillError(f"--upload-part-size must be greater than 5 Mb, or exactly 5; not {part_mib}")
        if concurrent_uploads < 1:
            raise UsageError(f"--concurrent-uploads takes a number from 1; not {concurrent_uploads}")
        with os_errors("use the temporary folder"), tempfile.TemporaryFile() as content:
            verdicts, notes = translate(os.fspath(path), content, validate, reading, self._progress)
            file = self.file(dataset, name)
            verdicts.require(file.get("match_logic"))
            parts = Parts(self._api, field(file, "dataset_file_id"), content, part_mib * MIB, self._progress)
            upload = {"reading": READING, "notes": [_storable(note) for note in notes[:MAX_NOTES]]}
            return self._send(file, upload, lambda: parts.send(concurrent_uploads))

    def abort(self, dataset: str, name: str) -> Answer:
        file = self.file(dataset, name)
        return _steer(self._api, file, "abort", lambda now: now == _NOT_STARTED != file.get("status"))

    def wait(self, dataset: str, name: str) -> Answer:
        """Until it is matched. Raises, with the server's message, if it never will be."""
        path, pause = _path(self.file(dataset, name)), 0.05
        while (status := field(file := self._api.call("GET", path), "status")).endswith("_IN_PROGRESS"):
            self._progress.advance(status, None)
            time.sleep(pause := min(1.15 * pause, MAX_PAUSE))
        if status != "MATCHING_FINISHED":
            raise RowmillError(_state(file))
        self._show_notes(file)
        return file

    def download(self, dataset: str, name: str, path: FilePath, *, wait: bool = False) -> None:
        """The matched list replaces `path` once all of it has come. `-` is stdout."""

        def find_url() -> str:
            file = (
                self.wait(dataset, name) if wait else self._api.call("GET", _path(self.file(dataset, name)))
            )
            if not file.get("download_url"):
                raise RowmillError(f"Dataset file is not ready for download. {_state(file)}")
            self._show_notes(file)
            return link(file, "download_url")

        downloads.save(find_url, os.fspath(path), self._context, self._progress)

    def nightly_files(self, kind: Nightly, dataset: str, name: str) -> list[Answer]:
        return list(self._api.results(_NIGHTLY[kind], dataset_name=dataset, dataset_file_name=name))

    def download_nightly(
        self, kind: Nightly, dataset: str, name: str, path: FilePath, file_date: date | None = None
    ) -> None:
        """Without a date, the newest."""

        def find_url() -> str:
            days = {field(each, "file_date"): each for each in self.nightly_files(kind, dataset, name)[::-1]}
            newest = max(days, default=None)
            if not (found := days.get(file_date.isoformat() if file_date else newest)):
                known = f"the newest {kind} file is of {newest}" if days else f"there is no {kind} file yet"
                raise RowmillError(f"No file found{f' for date {file_date}' if file_date else ''}: {known}")
            return link(found, "download_url")

        downloads.save(find_url, os.fspath(path), self._context, self._progress)

    def _show_notes(self, file: Answer) -> None:
        for note in file.get("notes") or ():
            self._progress.notice(str(note))

    def _named(self, path: str, name: str, **filters: str) -> list[Answer]:
        """The name is checked, lest a server's loose filter have something else deleted."""
        found = self._api.results(path, **filters, name=name)
        return [each for each in found if each.get("name", name) == name]

    def _files_named(self, dataset: str, name: str) -> list[Answer]:
        return self._named(_FILES, name, dataset_name=dataset)

    def _dataset_id(self, name: str) -> Any:
        if not (found := self._named(_DATASETS, name)):
            raise RowmillError(f"No dataset with name '{name}' found")
        return field(found[0], "dataset_id")

    def _create(self, path: str, wanted: Answer, namesakes: Callable[[], list[Answer]]) -> Answer:
        before = len(namesakes())
        return self._api.call("POST", path, wanted, lambda: next(iter(namesakes()[before:]), None))

    def _send(self, file: Answer, upload: Answer, send_parts: Callable[[], None]) -> Answer:
        is_free = file.get("status", _NOT_STARTED) == _NOT_STARTED
        is_ours = is_free
        try:
            try:
                _steer(self._api, file, "initiate", lambda now: is_free and now == _UPLOADING, upload)
            except Refused:  # an upload in progress is somebody else's
                is_ours = False
                raise
            is_ours = True
            send_parts()
            return _steer(self._api, file, "complete", lambda now: now not in (_NOT_STARTED, _UPLOADING))
        except BaseException:
            if is_ours:
                self._give_up(file)
            raise

    def _give_up(self, file: Answer) -> None:
        """Never raises, since the failure that led here is the one to tell."""
        try:
            _steer(self._api.hurried(ABORT_SECONDS), file, "abort", lambda now: now == _NOT_STARTED)
        except (RowmillError, Stop, KeyboardInterrupt) as error:
            self._progress.notice(f"the upload could not be aborted; try dataset-file abort ({error})")


def _storable(note: str) -> str:
    """Escapes what is not Unicode, as in a file's name, and cuts the note to the API's limit."""
    return note.encode(errors="backslashreplace").decode()[:MAX_NOTE_LENGTH]


def _path(file: Answer) -> str:
    return f"{_FILES}{field(file, 'dataset_file_id')}/"


def _steer(
    api: Api, file: Answer, verb: str, has_happened: Callable[[str], bool], body: Answer | None = None
) -> Answer:
    """If the answer is lost, `has_happened` tells from the status whether the request was too."""

    def outcome() -> Answer | None:
        now = api.call("GET", _path(file))
        return now if has_happened(field(now, "status")) else None

    return api.call("POST", f"{_path(file)}{verb}-upload/", body, outcome)


def _state(file: Answer) -> str:
    status = str(file.get("status"))
    advice = "upload it first" if status == _NOT_STARTED else "--wait waits for it"
    told = file.get("error_message") or (advice if not status.endswith("_ERROR") else "no reason was given")
    return f"The dataset-file is {status}: {told}"
