"""Parts on S3. A worker uploads its own, and leaves them incomplete, which no reader can see.

The commit completes those that the driver has taken. Nothing is copied, and the others are aborted.
"""

import io
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from typing import BinaryIO

from msgspec import Struct

from rowmill.connectors.files.names import MANIFEST, SUCCESS
from rowmill.connectors.files.remote_listing import REPLACING
from rowmill.connectors.files.s3_folder import S3Folder
from rowmill.engine.executors.dask.part_writer import Part
from rowmill.engine.executors.dask.parts import Manifest
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context
from rowmill.storage.s3.bucket import WRITER, Bucket
from rowmill.storage.s3.upload import part_size, writing
from rowmill.storage.store import LAST_CALLS, Exists, Refused
from rowmill.support.interrupts import interruptible
from rowmill.support.location import Location

_OF_A_CLUSTER = re.compile(r"([^/]*=[^/]*/)*part-[0-9]+-[0-9a-f]{12}-[0-9]+\.[^/]+")


class Uploads(Struct):
    """The store of an output on S3: multipart uploads that are not completed yet."""

    bucket: Bucket
    prefix: str
    run: str
    beacon: str
    """The id of an upload that the driver holds open while its run wants more."""

    def check(self) -> None:
        try:
            self.bucket.call("list_parts", Key=self.prefix + MANIFEST, UploadId=self.beacon)
        except Refused as refusal:
            raise RowmillError.public(
                f"a worker cannot see {self.bucket.url(self.prefix)} as it is here: each needs its own "
                f"AWS settings. {refusal}"
            ) from refusal

    @contextmanager
    def create(self, part: Part, attempt: str) -> Iterator[BinaryIO]:
        with tempfile.TemporaryFile(prefix="rowmill-") as file:
            yield file
            file.seek(0)
            key, etags = self.prefix + part.path, list[str]()
            created = self.bucket.call("create_multipart_upload", Key=key, Metadata={WRITER: self.run})
            upload = created["UploadId"]
            call = partial(self.bucket.call, Key=key, UploadId=upload)
            try:
                self.check()
                for number in count(1):
                    data = file.read(part_size(number, equal=self.bucket.needs_equal_parts()))
                    if etags and not data:
                        break
                    checksum = self.bucket.checksum(io.BytesIO(data))
                    etags.append(call("upload_part", PartNumber=number, Body=data, **checksum)["ETag"])
            except RowmillError:
                with suppress(RowmillError):
                    call("abort_multipart_upload")
                raise
            part.ticket = upload, etags


class S3Parts(S3Folder):
    """A folder of parts on S3, whose commit completes the workers' uploads."""

    _beacon: str | None = None
    _can_undo = _was_whole = _marks_replacing = False

    def __init__(self, location: Location, name: str, manifest: Manifest, run: str) -> None:
        super().__init__(location, name, None)
        self._manifest, self._run, self.mark = manifest, run, f"-{run}"

    def open(self, context: Context) -> None:
        super().open(context)
        with interruptible():
            self._abort_uploads(self._bucket)
            beacon = self._bucket.call("create_multipart_upload", Key=self._prefix + MANIFEST)["UploadId"]
        self.for_workers = Uploads(self._bucket, self._prefix, self._run, beacon)
        self._beacon = beacon

    def take(self, parts: list[Part]) -> None:
        """Do nothing: the parts' uploads stay as they are, until the commit completes them."""

    def commit(self) -> None:
        """Publish the parts and the manifest. An earlier output stays whole until every new part is there."""
        assert self._staging is not None
        old, marker, manifest = self._old_keys(), self._prefix + SUCCESS, self._prefix + MANIFEST
        self._can_undo, self._was_whole = True, marker in old
        self._marks_replacing = bool(old) and self._prefix + REPLACING not in old
        self._begin_replacing(old)
        for part in self._manifest.parts():
            self._staging.send(partial(self._publish, part))
        self._staging.wait()
        try:
            with writing(self._bucket, manifest, only_if_absent=not self._context.overwrite) as file:
                self._manifest.write(file)
                self._can_undo = False  # S3 may take the manifest, and its answer be lost
        except (Refused, Exists):
            self._can_undo = True
            raise
        for key in old - {marker, manifest, self._prefix + REPLACING}:
            self._staging.send(partial(self._bucket.delete, [key]))
        self._staging.wait()
        self._end_replacing(old)
        self._bucket.put(marker, b"")
        self._staging.remove()
        self._clear()

    def abort(self) -> None:
        super().abort()
        self._clear()

    def _publish(self, part: Part) -> None:
        upload, etags = part.ticket
        pieces = [{"PartNumber": number, "ETag": etag} for number, etag in enumerate(etags, 1)]
        request = {"UploadId": upload, "MultipartUpload": {"Parts": pieces}}
        self._bucket.publish(
            "complete_multipart_upload", self._prefix + part.path, self._run, False, **request
        )

    def _clear(self) -> None:
        """Abort the open uploads, and undo a half-done commit.

        What S3 cannot be told now is left to the next run.
        """
        self._manifest.close()
        hasty = Bucket(self._bucket_name, LAST_CALLS)
        with suppress(RowmillError):
            if self._beacon:  # first, so that no worker leaves an upload after the listing
                with suppress(Refused):
                    hasty.call("abort_multipart_upload", Key=self._prefix + MANIFEST, UploadId=self._beacon)
                self._abort_uploads(hasty)
            if self._can_undo:
                hasty.delete(each.key for each in hasty.under(self._prefix) if self._run in each.key)
                if self._marks_replacing:
                    hasty.delete([self._prefix + REPLACING])
                if self._was_whole:
                    hasty.put(self._prefix + SUCCESS, b"")

    def _abort_uploads(self, bucket: Bucket) -> None:
        request = {"Prefix": self._prefix}
        while True:
            page = bucket.call("list_multipart_uploads", **request)
            for each in page.get("Uploads", ()):
                name = each["Key"].removeprefix(self._prefix)
                if name == MANIFEST or _OF_A_CLUSTER.fullmatch(name):
                    with suppress(Refused):
                        bucket.call("abort_multipart_upload", Key=each["Key"], UploadId=each["UploadId"])
            if not page.get("IsTruncated"):
                return
            request["KeyMarker"] = page["NextKeyMarker"]
            if not bucket.is_directory:
                request["UploadIdMarker"] = page["NextUploadIdMarker"]
