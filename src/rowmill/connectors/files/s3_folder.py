"""A prefix in S3 as a store. All its objects are uploaded first, and then appear one by one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import BinaryIO, cast

from rowmill.connectors.files.names import SUCCESS
from rowmill.connectors.files.remote_folder import MarkedFolder
from rowmill.connectors.files.remote_listing import REPLACING
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context
from rowmill.storage.s3.bucket import Bucket
from rowmill.storage.s3.staging import UploadStaging
from rowmill.storage.s3.upload import Upload
from rowmill.storage.store import LAST_CALLS
from rowmill.support.interrupts import interruptible
from rowmill.support.location import Location


class S3Folder(MarkedFolder):
    _bucket: Bucket

    def __init__(self, location: Location, name: str, part: str | None) -> None:
        super().__init__(location, name, part)
        self._bucket_name = location.host
        self._staging: UploadStaging | None = None
        self._uploads: list[Upload] = []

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

    def _complete(self, upload: Upload, *, can_undo: bool) -> None:
        upload.complete(only_if_absent=not self._context.overwrite)
        if can_undo:
            self._placed.append(upload.key)
