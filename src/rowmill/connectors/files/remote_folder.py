"""A folder in a store that cannot replace one at a stroke. Markers tell readers whether it is whole."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, BinaryIO

from msgspec import structs

from rowmill.connectors.files.earlier_output import EarlierFile
from rowmill.connectors.files.folder_store import FolderStore
from rowmill.connectors.files.names import OWN_FILE, SUCCESS
from rowmill.connectors.files.remote_listing import REPLACING, earlier_file
from rowmill.model.errors import RowmillError, os_errors
from rowmill.model.protocols import Context
from rowmill.storage.store import LAST_CALLS, Exists, Store, store_class
from rowmill.support import temp_files
from rowmill.support.interrupts import interruptible
from rowmill.support.location import Location

if TYPE_CHECKING:
    from rowmill.storage.fsspec_store import FsspecStore

_UNFINISHED_UPLOAD = re.compile(r"\.rowmill-[\w-]+\.part")


class MarkedFolder(FolderStore):
    """What folders on S3 and on fsspec's stores share. A subclass's `open` sets `_bucket` and `_context`."""

    _bucket: Store
    _context: Context

    def __init__(self, location: Location, name: str, part: str | None) -> None:
        self.name, self._part = name, part
        key = location.key.rstrip("/")
        self._prefix = key and f"{key}/"
        self._placed: list[str] = []
        """The keys that a commit which fails can take back."""

    def earlier_files(self, format_of: Callable[[str], str | None]) -> Iterator[EarlierFile]:
        for stored, modified in self._bucket.dated_under(self._prefix):
            if format := format_of(stored.key.rpartition("/")[2]):
                yield earlier_file(self._bucket, stored, format, modified)

    def files_called(self, names: Sequence[str], format: str) -> list[EarlierFile]:
        found = {stored.key: stored for stored in self._bucket.under(self._prefix, depth=0)}
        keys = (self._prefix + name for name in names)
        return [earlier_file(self._bucket, found[key], format) for key in keys if key in found]

    def _old_keys(self) -> set[str]:
        """Return the keys that this run replaces. Raises unless it may replace them."""
        keys = set()
        for stored in self._bucket.under(self._prefix) if self._part is None else ():
            name = stored.key.rpartition("/")[2]
            is_marker = stored.key.removeprefix(self._prefix) in (SUCCESS, REPLACING)
            if not (is_marker or OWN_FILE.fullmatch(name) or _UNFINISHED_UPLOAD.fullmatch(name)):
                raise RowmillError.public(
                    f"{self.name} holds {self._bucket.noun}s that rowmill did not make, such as {name}: "
                    "name another"
                )
            keys.add(stored.key)
        if keys and not self._context.overwrite:
            raise Exists.at(self.name)
        return keys


class FsspecFolder(MarkedFolder):
    """A folder over SFTP, or at Google or Azure. Its files wait on the local disk until the commit."""

    _bucket: "FsspecStore"

    def __init__(self, location: Location, name: str, part: str | None) -> None:
        super().__init__(location, name, part)
        self._location, self._store_class = location, store_class(location)
        self._waiting: dict[str, str] = {}
        """The local file for each key."""
        self._local: str | None = None

    def open(self, context: Context) -> None:
        self._context, self._bucket = context, self._store_class.at(self._location, context)
        self._local = os.path.join(tempfile.gettempdir(), f"rowmill-{os.urandom(8).hex()}")
        with interruptible():
            self._bucket.require_folder(self._prefix.rstrip("/"))
            self._old_keys()
        with os_errors(f"write in {tempfile.gettempdir()} (TMPDIR names another folder)"):
            os.mkdir(temp_files.announce(self._local), 0o700)

    @contextmanager
    def create(self, folder: str, file_name: Callable[[int], str]) -> Iterator[BinaryIO]:
        assert self._local is not None
        path = os.path.join(self._local, f"{os.path.basename(self._local)}-{len(self._waiting)}")
        self._waiting[f"{self._prefix}{folder and folder + '/'}{file_name(0)}"] = path
        with os_errors(f"write in {self._local} (TMPDIR names another folder)"), open(path, "xb") as file:
            yield file

    def commit(self) -> None:
        store, old, only_if_absent = self._bucket, self._old_keys(), not self._context.overwrite
        marker, replacing = self._prefix + SUCCESS, self._prefix + REPLACING
        all_new = only_if_absent or (not old and self._part is None)
        if self._part is None:  # uploads take long, so a new folder is marked too
            store.put(replacing, b"", only_if_absent=only_if_absent)
            self._placed += [replacing] if all_new else []
            store.delete(old & {marker})
        for key, path in self._waiting.items():
            store.upload(path, key, only_if_absent=only_if_absent)
            self._placed += [key] if all_new else []
        if self._part is None:
            store.delete(old - {marker, replacing, *self._waiting})
            store.delete([replacing])
            store.put(marker, b"", only_if_absent=only_if_absent)
        self._placed = []
        self.abort()

    def abort(self) -> None:
        if self._local is None:
            return
        temp_files.remove(self._local)
        self._bucket.close()
        if self._placed:
            hasty = structs.replace(self._context, timeout=min(self._context.timeout, LAST_CALLS))
            store = self._store_class.at(self._location, hasty)
            with suppress(RowmillError):
                store.delete(reversed(self._placed))  # the marker goes last
            store.close()
