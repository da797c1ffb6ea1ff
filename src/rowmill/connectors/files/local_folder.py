"""A local folder as a store. It is written under another name, and then renamed."""

import glob
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from rowmill.connectors.files.earlier_output import EarlierFile
from rowmill.connectors.files.folder_store import FolderStore
from rowmill.connectors.files.names import OWN_FILE
from rowmill.connectors.files.staged import StagedLocally
from rowmill.model.errors import RowmillError, os_errors
from rowmill.model.protocols import Context
from rowmill.support.files import require_folder, sync_folder, temporary_beside
from rowmill.support.location import Location


class LocalFolder(StagedLocally, FolderStore):
    path: str

    def __init__(self, location: Location, name: str, part: str | None) -> None:
        self.name, self._part = name, part
        self.path = location.path.rstrip("/") or "/"
        self._made_folder = False

    def open(self, context: Context) -> None:
        self._context = context
        self._real = os.path.realpath(self.path)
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
            path = os.path.join(folder, file_name(len(os.listdir(folder))))
            with open(path, "xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
        sync_folder(path)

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

    def _open_part(self) -> None:
        """Query engines pass over a hidden folder. Its name is fixed, so a repeat clears what a kill left."""
        temporary = os.path.join(self._real, f".{self._part}.part")
        with os_errors(f"write {self.name}"):
            with suppress(FileExistsError):
                os.mkdir(self._real)
                self._made_folder = True
                sync_folder(self._real)
            shutil.rmtree(temporary, ignore_errors=True)
            os.makedirs(temporary)  # a run that failed may just have taken the folder back
        self.temporary = temporary

    def _commit_part(self, temporary: str) -> None:
        with os_errors(f"write {self.name}"):
            for made in (
                () if self._context.overwrite else glob.glob("**/part-*", root_dir=temporary, recursive=True)
            ):
                if os.path.isfile(os.path.join(self._real, made)):
                    raise RowmillError.public(
                        f"{self.name}{made} already exists: name another --part, or pass --overwrite"
                    )
            for made, _, names in os.walk(temporary):
                folder = os.path.normpath(os.path.join(self._real, os.path.relpath(made, temporary)))
                os.makedirs(folder, exist_ok=True)
                sync_folder(folder)
                for name in names:
                    os.replace(os.path.join(made, name), path := os.path.join(folder, name))
                    sync_folder(path)
        shutil.rmtree(temporary, ignore_errors=True)

    def _check_replaceable(self) -> None:
        if os.path.isfile(self._real):
            raise RowmillError.public(f"{self.name} is a file, and the output is a folder")
        names = [name for _, _, names in os.walk(self._real) for name in names]
        if foreign := [name for name in names if not OWN_FILE.fullmatch(name)]:
            raise RowmillError.public(
                f"{self.name} holds files that rowmill did not make, such as {foreign[0]}: name another"
            )
        if names and not self._context.overwrite:
            raise RowmillError.public(f"{self.name} already exists: pass --overwrite to replace it")
