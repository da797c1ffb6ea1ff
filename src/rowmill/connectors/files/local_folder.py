"""A local folder as a store. It is written under another name, and then renamed."""

import os
import shutil
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from rowmill.connectors.files.earlier_output import EarlierFile
from rowmill.connectors.files.folder_store import FolderStore
from rowmill.connectors.files.names import OWN_FILE
from rowmill.connectors.files.staged import StagedLocally
from rowmill.model.errors import RowmillError, os_errors
from rowmill.model.protocols import Context
from rowmill.support import temp_files
from rowmill.support.files import AtomicFile, require_folder, sync_folder, temporary_beside
from rowmill.support.location import Location
from rowmill.support.threads import ThreadPool

SYNC_THREADS = 16
"""A file system makes many files durable in one write to its journal, if they are synced at once."""
MAX_UNSYNCED = 64


class LocalFolder(StagedLocally, FolderStore):
    path: str
    max_writers = 2

    def __init__(self, location: Location, name: str, part: str | None) -> None:
        self.name, self._part = name, part
        self.path = location.path.rstrip("/") or "/"
        self._made_folder = False
        self._naming = threading.Lock()
        self._threads = ThreadPool(SYNC_THREADS, "rowmill-sync")
        self._syncing: deque[Future[None]] = deque()
        self._placed: dict[str, str | None] = {}
        """While files are being added: each new one, and a second name of the one that it replaced."""

    def open(self, context: Context) -> None:
        self._context = context
        self._real = os.path.realpath(self.path)
        if os.path.isfile(self._real):
            raise RowmillError.public(f"{self.name} is a file, and the output is a folder")
        if self._part is not None:
            self._open_part()
            return
        self._check_replaceable()
        temporary = temporary_beside(self._real)
        require_folder(temporary, self.name)
        with os_errors(f"write {self.name}"):
            os.mkdir(temporary)
            self.temporary = temporary
            if os.path.isdir(self._real):
                shutil.copymode(self._real, temporary)

    @contextmanager
    def create(self, folder: str, file_name: Callable[[int], str]) -> Iterator[BinaryIO]:
        folder = os.path.join(str(self.temporary), folder)
        with os_errors(f"write {self.name}"):
            os.makedirs(folder, exist_ok=True)
            # Where file names ignore letter case, two values can share a folder.
            with self._naming:
                path = os.path.join(folder, file_name(len(os.listdir(folder))))
                file = open(path, "xb")  # noqa: SIM115
            with file:
                yield file
                file.flush()
                self._syncing.append(self._threads.submit(_sync, os.dup(file.fileno()), path))
            if len(self._syncing) > MAX_UNSYNCED:
                self._syncing.popleft().result()

    def prepare_commit(self) -> None:
        with os_errors(f"write {self.name}"):
            for each in self._syncing:
                each.result()
        self._threads.shutdown()

    def commit(self) -> None:
        assert self.temporary is not None
        if self._part is not None:
            self._commit_part(self.temporary)
            return
        self._check_replaceable()
        old = f"{self.temporary}.old"
        with os_errors(f"write {self.name}"):
            if os.path.exists(self._real):
                os.rename(self._real, old)
            os.rename(self.temporary, self._real)
        sync_folder(self._real)
        shutil.rmtree(old, ignore_errors=True)

    def commit_token(self) -> Any:
        """A part has none, as its files are moved one by one. A resumed run writes them again."""
        return super().commit_token() if self._part is None else None

    def clear(self, temporary: str | None) -> None:
        """Clear up after a crash.

        One between the commit's two renames left the old folder under another name.
        """
        if temporary and not os.path.exists(real := os.path.realpath(self.path)):
            with suppress(OSError):
                os.rename(f"{temporary}.old", real)
        super().clear(temporary and f"{temporary}.old")
        super().clear(temporary)

    def abort(self) -> None:
        self._threads.shutdown(wait=False)
        for path, old in self._placed.items():
            with suppress(OSError):
                if old:
                    os.replace(old, path)
                else:
                    os.unlink(path)
        if self.temporary:
            with suppress(OSError):  # a commit that failed between its two renames
                os.rename(f"{self.temporary}.old", self._real)
            shutil.rmtree(self.temporary, ignore_errors=True)
        if self._made_folder:
            with suppress(OSError):  # another run has added its part
                os.rmdir(self._real)

    def earlier_files(self, format_of: Callable[[str], str | None]) -> Iterator[EarlierFile]:
        for folder, inner, names in os.walk(self._real):
            inner[:] = [name for name in inner if not name.startswith(".")]
            for name in names:
                if format := format_of(name):
                    yield EarlierFile.local(os.path.join(folder, name), format)

    def files_called(self, names: Sequence[str], format: str) -> list[EarlierFile]:
        paths = (os.path.join(self.path, name) for name in names)
        return [EarlierFile.local(path, format) for path in paths if os.path.exists(path)]

    def _open_part(self) -> None:
        """Query engines pass over a hidden folder. Its name is fixed, so a repeat clears what a kill left."""
        temporary = os.path.join(self._real, f".{self._part}.part")
        if self.is_part_random:
            temp_files.announce(temporary)
        if not os.path.isdir(self._real):
            require_folder(self.path, self.name)
        with os_errors(f"write {self.name}"):
            with suppress(FileExistsError):
                os.mkdir(self._real)
                self._made_folder = True
                sync_folder(self._real)
            shutil.rmtree(temporary, ignore_errors=True)
            os.makedirs(temporary)  # a run that failed may just have taken the folder back
        self.temporary = temporary

    def _commit_part(self, temporary: str) -> None:
        """Move each file into the folder. Until the last is there, `abort` can take them all back."""
        made = [os.path.join(folder, name) for folder, _, names in os.walk(temporary) for name in names]
        with os_errors(f"write {self.name}"):
            for name in (
                () if self._context.overwrite else (os.path.relpath(each, temporary) for each in made)
            ):
                if os.path.isfile(os.path.join(self._real, name)):
                    advice = "name another --part, or " * os.path.basename(name).startswith("part-")
                    raise RowmillError.public(f"{self.name}{name} already exists: {advice}pass --overwrite")
            for each in made:
                self._place(each, os.path.realpath(self._real + each.removeprefix(temporary)))
        placed, self._placed = self._placed, {}
        for old in filter(None, placed.values()):
            with suppress(OSError):
                os.unlink(old)
        shutil.rmtree(temporary, ignore_errors=True)

    def _place(self, made: str, path: str) -> None:
        """Move a file to `path`, or copy it if a link leads out of the folder, perhaps to another disk."""
        os.makedirs(os.path.dirname(path), exist_ok=True)
        sync_folder(os.path.dirname(path))
        begun = (made, os.path.getsize(made)) if path.startswith(os.path.join(self._real, "")) else None
        with AtomicFile(path, self._context.overwrite, begun=begun) as file:
            if not begun:
                with open(made, "rb") as content:
                    shutil.copyfileobj(content, file.file)
            if os.path.exists(path):
                old = f"{file.temporary}.old"
                shutil.copymode(path, file.temporary)
                try:
                    os.link(path, old)
                except OSError:  # the file system has no links
                    shutil.copy2(path, old)
                self._placed[path] = old
            file.commit()
        self._placed.setdefault(path, None)

    def _check_replaceable(self) -> None:
        names = [name for _, _, names in os.walk(self._real) for name in names]
        if foreign := [name for name in names if not OWN_FILE.fullmatch(name)]:
            raise RowmillError.public(
                f"{self.name} holds files that rowmill did not make, such as {foreign[0]}: name another"
            )
        if names and not self._context.overwrite:
            raise RowmillError.public(f"{self.name} already exists: pass --overwrite to replace it")


def _sync(descriptor: int, path: str) -> None:
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
    sync_folder(path)
