"""A prefix in S3 as a store. All its objects are uploaded first, and then appear one by one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import BinaryIO, cast

from rowmill.connectors.files.earlier_output import EarlierFile
from rowmill.connectors.files.folder_store import FolderStore
from rowmill.connectors.files.names import OWN_FILE, SUCCESS
from rowmill.connectors.files.s3_listing import REPLACING, earlier_file
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context
from rowmill.storage.s3.bucket import Bucket, Exists, bucket_and_key
from rowmill.storage.s3.staging import LAST_CALLS, UploadStaging
from rowmill.storage.s3.upload import Upload
from rowmill.support.interrupts import interruptible
from rowmill.support.location import Location


class S3Folder(FolderStore):
    def __init__(self, location: Location, name: str, part: str | None) -> None:
        self.name, self._part = name, part
        self._bucket_name, key = bucket_and_key(location)
        self._prefix = key.rstrip("/") and f"{key.rstrip('/')}/"
        self._staging: UploadStaging | None = None
        self._uploads: list[Upload] = []
        self._placed: list[str] = []
        """The keys that a commit which fails can take back."""

    def open(self, context: Context) -> None:
        self._context = context
        self._bucket = Bucket(self._bucket_name, context.timeout, context.log)
        with interruptible():
            self._staging = UploadStaging.new(self._bucket, self._prefix)
            self._old_keys()
        # Nothing is written until the end, so this is how to learn now whether it may be.
        Upload.begin(self._staging, self._prefix + SUCCESS).cancel()

    @contextmanager
    def create(self, folder: str, file_name: Callable[[int], str]) -> Iterator[BinaryIO]:
        assert self._staging is not None
        upload = Upload.begin(self._staging, f"{self._prefix}{folder and folder + '/'}{file_name(0)}")
        self._uploads.append(upload)
        yield cast(BinaryIO, upload)
        upload.prepare_commit()

    def prepare_commit(self) -> None:
        assert self._staging is not None
        self._staging.wait()

    def commit(self) -> None:
        assert self._staging is not None
        old, marker = self._old_keys(), self._prefix + SUCCESS
        self._begin_replacing(old)
        all_new = not self._context.overwrite or (not old and self._part is None)
        for upload in self._uploads:
            self._staging.send(partial(self._complete, upload, can_undo=all_new))
        self._staging.wait()
        for key in old - {marker, self._prefix + REPLACING, *(upload.key for upload in self._uploads)}:
            self._staging.send(partial(self._bucket.delete, [key]))
        self._staging.wait()
        self._end_replacing(old)
        if self._part is None:
            self._bucket.put(marker, b"", only_if_absent=not self._context.overwrite)
        self._staging.remove()

    def abort(self) -> None:
        if self._staging:
            self._staging.abort()
        for upload in self._uploads:
            upload.close()
        with suppress(RowmillError):
            Bucket(self._bucket_name, LAST_CALLS).delete(self._placed)

    def _begin_replacing(self, old: set[str]) -> None:
        """Tells readers that the folder is no longer whole."""
        if old:
            self._bucket.put(self._prefix + REPLACING, b"")
        self._bucket.delete(old & {self._prefix + SUCCESS})

    def _end_replacing(self, old: set[str]) -> None:
        if old:
            self._bucket.delete([self._prefix + REPLACING])

    def earlier_files(self, format_of: Callable[[str], str | None]) -> Iterator[EarlierFile]:
        for stored, modified in self._bucket.dated_under(self._prefix):
            if format := format_of(stored.key.rpartition("/")[2]):
                yield earlier_file(self._bucket, stored, format, modified)

    def _complete(self, upload: Upload, *, can_undo: bool) -> None:
        upload.complete(only_if_absent=not self._context.overwrite)
        if can_undo:
            self._placed.append(upload.key)

    def _old_keys(self) -> set[str]:
        """Return the keys that this run replaces. Raises unless it may replace them."""
        keys = set()
        for stored in self._bucket.under(self._prefix) if self._part is None else ():
            name = stored.key.rpartition("/")[2]
            if not OWN_FILE.fullmatch(name) and stored.key.removeprefix(self._prefix) not in (
                SUCCESS,
                REPLACING,
            ):
                raise RowmillError.public(
                    f"{self.name} holds objects that rowmill did not make, such as {name}: name another"
                )
            keys.add(stored.key)
        if keys and not self._context.overwrite:
            raise Exists.at(self.name)
        return keys
