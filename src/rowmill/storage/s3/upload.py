"""An object written by multipart upload. Each part is a local file until S3 has it, so none is in memory."""

import hashlib
import io
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import Any, BinaryIO, cast

from msgspec import Struct, structs

from rowmill.model.errors import RowmillError, os_errors
from rowmill.storage.s3.bucket import WRITER, Bucket
from rowmill.storage.s3.staging import UploadStaging
from rowmill.storage.store import Refused
from rowmill.support.files import sync_folder

FIRST_PART = 8 << 20
EQUAL_PART = 64 << 20
MAX_PARTS = 10_000


def part_size(number: int, *, equal: bool = False) -> int:
    """Return a part's size. It doubles every thousand parts: to 4 GiB, where S3 allows 5, and to 8.5 TB in
    all.

    For a store that needs `equal` parts, it is enough for 670 GB.
    """
    return EQUAL_PART if equal else FIRST_PART << (number - 1) // 1000


class Mark(Struct, frozen=True):
    """How far an upload has durably come."""

    id: str
    writer: str
    part: int = 1
    """S3 has those before this one, of which `digest` sums up the ETags."""
    digest: str = ""
    size: int = 0
    """The size of the present part's file."""


class Upload(io.RawIOBase):
    """One multipart upload, of which nothing shows until it is complete.

    Call `write`, `prepare_commit`, the staging's `wait`, and then `complete`.
    """

    def __init__(self, staging: UploadStaging, key: str, mark: Mark, etags: dict[int, str]) -> None:
        self.key, self.writer = key, mark.writer
        self._staging, self._bucket = staging, staging.bucket
        self._mark, self._etags, self._number = mark, etags, mark.part
        self._kept = [mark.part] if mark.digest else []
        """The parts whose files the last two checkpoints need: the later may never have been saved."""
        self._written = 0
        self._equal_parts = self._bucket.needs_equal_parts()
        self._file = self._open_part(mark.size)

    @classmethod
    def begin(cls, staging: UploadStaging, key: str) -> "Upload":
        writer = os.urandom(16).hex()
        upload_id = staging.bucket.call("create_multipart_upload", Key=key, Metadata={WRITER: writer})[
            "UploadId"
        ]
        with _local_errors(staging):
            try:
                staging.note(key, upload_id)
            except OSError:  # no later run could know of it
                staging.bucket.call("abort_multipart_upload", Key=key, UploadId=upload_id)
                raise
            return cls(staging, key, Mark(upload_id, writer), {})

    @classmethod
    def carry_on(cls, staging: UploadStaging, key: str, mark: Mark) -> "Upload | None":
        """Resume an upload, or return None if S3 or this machine no longer has all that `mark` stands for."""
        etags: dict[int, str] = {}
        page = {"IsTruncated": True, "NextPartNumberMarker": 0}
        with suppress(Refused, OSError):
            while page.get("IsTruncated"):
                after = page["NextPartNumberMarker"]
                page = staging.bucket.call("list_parts", Key=key, UploadId=mark.id, PartNumberMarker=after)
                parts: Any = page.get("Parts", ())
                if staging.bucket.needs_equal_parts() and any(
                    each["Size"] != EQUAL_PART for each in parts if each["PartNumber"] < mark.part
                ):
                    return None
                etags |= {
                    each["PartNumber"]: each["ETag"] for each in parts if each["PartNumber"] < mark.part
                }
            size = os.path.getsize(os.path.join(staging.folder, f"{mark.writer}.{mark.part}"))
            if _digest(etags) == mark.digest and size >= mark.size:
                return cls(staging, key, mark, etags)
        return None

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._written

    def write(self, data: Any) -> int:
        rest = view = memoryview(data).cast("B")
        with _local_errors(self._staging):
            while rest and not self._staging.stopped:
                if not (room := part_size(self._number, equal=self._equal_parts) - self._file.tell()):
                    self._next_part()
                self._file.write(rest[:room])
                rest = rest[room:]
        self._written += len(view)
        return len(view)

    def checkpoint(self) -> Mark:
        self._staging.wait()
        with _local_errors(self._staging):
            self._file.flush()
            os.fsync(self._file.fileno())
            sync_folder(self._path(self._number))
            old, self._kept = self._kept, [*self._kept[-1:], self._number]
            for number in set(old) - set(self._kept):
                os.unlink(self._path(number))
        return structs.replace(
            self._mark, part=self._number, digest=_digest(self._etags), size=self._file.tell()
        )

    def prepare_commit(self) -> None:
        """Sends the part that is being filled."""
        with _local_errors(self._staging):
            self._file.close()
        self._staging.send(partial(self._send, self._number))

    def complete(self, *, only_if_absent: bool) -> None:
        parts = [{"PartNumber": number, "ETag": self._etags[number]} for number in range(1, self._number + 1)]
        request = {"UploadId": self._mark.id, "MultipartUpload": {"Parts": parts}}
        self._bucket.publish("complete_multipart_upload", self.key, self.writer, only_if_absent, **request)

    def cancel(self) -> None:
        self.close()
        with suppress(Refused):
            self._bucket.call("abort_multipart_upload", Key=self.key, UploadId=self._mark.id)

    def close(self) -> None:
        with suppress(OSError, AttributeError):
            self._file.close()
        super().close()

    def _next_part(self) -> None:
        if self._number == MAX_PARTS:
            raise RowmillError.public(f"{self._bucket.url(self.key)} is too large for S3: use --partition-by")
        self.prepare_commit()
        self._number += 1
        self._file = self._open_part(0)

    def _open_part(self, keep: int) -> BinaryIO:
        file = open(self._path(self._number), "r+b" if keep else "wb")  # noqa: SIM115
        file.truncate(file.seek(keep))
        return file

    def _path(self, number: int) -> str:
        return os.path.join(self._staging.folder, f"{self.writer}.{number}")

    def _send(self, number: int) -> None:
        def attempt() -> Any:
            if self._staging.stopped:
                raise RowmillError.public(f"{self._bucket.url(self.key)}: stopped")
            file.seek(0)
            return self._bucket.attempt("upload_part", Body=file, **request)

        with _local_errors(self._staging):
            with open(self._path(number), "rb") as file:
                request = {"Key": self.key, "UploadId": self._mark.id, "PartNumber": number}
                request |= self._bucket.checksum(file)
                self._etags[number] = self._bucket.retry_policy(self.key).call(attempt)["ETag"]
            if number not in self._kept:
                os.unlink(self._path(number))


@contextmanager
def writing(bucket: Bucket, key: str, *, only_if_absent: bool = False) -> Iterator[BinaryIO]:
    """Open an object of any size for writing. It appears if the block ends well."""
    staging = UploadStaging.new(bucket, key)
    try:
        with Upload.begin(staging, key) as upload:
            yield cast(BinaryIO, upload)
            upload.prepare_commit()
            staging.wait()
            upload.complete(only_if_absent=only_if_absent)
        staging.remove()
    finally:
        staging.abort()


def _local_errors(staging: UploadStaging) -> AbstractContextManager[None]:
    return os_errors(f"keep a part of an upload in {staging.folder}")


def _digest(etags: dict[int, str]) -> str:
    return hashlib.sha256(repr([etags[number].strip('"') for number in sorted(etags)]).encode()).hexdigest()
