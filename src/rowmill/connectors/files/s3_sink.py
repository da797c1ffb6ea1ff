"""S3 as a sink: one object, sent in parts while the run goes on, which appears at the commit."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO, cast

import msgspec

from rowmill.connectors.files.earlier_output import EarlierFile
from rowmill.connectors.files.file_output import FileOutput
from rowmill.connectors.files.file_sink import OneFileSink
from rowmill.connectors.files.names import around_part, with_part
from rowmill.connectors.files.s3_listing import earlier_file
from rowmill.model.protocols import Context, EncodedBatch, SinkSpec, WriteResult
from rowmill.storage.s3.bucket import Bucket, Exists, Refused, bucket_and_key
from rowmill.storage.s3.staging import UploadStaging
from rowmill.storage.s3.upload import Mark, Upload
from rowmill.support.interrupts import interruptible
from rowmill.support.location import Location


class S3Sink(OneFileSink):
    def __init__(self, location: Location, *, part: str | None = None, **options: Any) -> None:
        self._bucket_name, self._series = bucket_and_key(location)
        self._key = with_part(self._series, part)
        super().__init__(str(location), self._key, part, SinkSpec(commit="atomic", rolls=True), options)
        self._staging: UploadStaging | None = None
        self._upload: Upload | None = None

    def open(self, context: Context) -> None:
        with interruptible():
            self._staging = UploadStaging.new(self._check(context), self._series)
            self._join_series(context)
        self._start(Upload.begin(self._staging, self._key), context)

    def write(self, encoded: EncodedBatch[Any]) -> WriteResult:
        with interruptible():
            return super().write(encoded)

    def prepare_commit(self) -> None:
        assert self._output and self._upload and self._staging
        with interruptible():
            self._output.finish()
            self._upload.prepare_commit()
            self._staging.wait()

    def commit_token(self) -> Any:
        return self._upload and self._upload.writer

    def has_committed(self, context: Context, token: Any) -> bool:
        bucket = Bucket(self._bucket_name, context.timeout, context.log)
        with interruptible():
            UploadStaging.new(bucket, self._series).remove()  # an upload that is aborted cannot complete late
            return bucket.is_written_by(self._key, token)

    def commit(self) -> None:
        assert self._upload and self._staging
        if self._wanted:
            self._upload.complete(only_if_absent=not self._overwrite)
            self._staging.remove()
        else:
            self.abort()

    def suspend(self) -> WriteResult:
        assert self._staging is not None
        self._staging.release()
        return self.abort()

    def abort(self) -> WriteResult:
        if self._staging:
            self._staging.abort()
        if self._output:
            self._output.abort()
        if self._upload:
            self._upload.close()
        return WriteResult()

    def _others_in_series(self) -> Iterator[EarlierFile]:
        assert self._staging is not None
        bucket, (start, end) = self._staging.bucket, around_part(self._series)
        for stored, modified in bucket.dated_under(start, deep=False):
            if stored.key != self._key and stored.key.endswith(end):
                yield earlier_file(bucket, stored, self.format, modified)

    def _replaces_records(self) -> bool:
        assert self._staging is not None
        bucket = self._staging.bucket
        try:
            with interruptible():
                stored = bucket.head(self._key) if self._overwrite else None
                return stored is not None and earlier_file(bucket, stored, self.format).has_records()
        except Refused:  # the account may not read, so there is no telling
            return True

    def _sync(self) -> list[Any]:
        assert self._upload and self._staging
        with interruptible():
            return [self._staging.folder, msgspec.to_builtins(self._upload.checkpoint())]

    def _reopen(self, context: Context, state: list[Any]) -> bool:
        with interruptible():
            bucket = self._check(context)
            try:
                staging = UploadStaging(bucket, state[0])
            except OSError:
                return False
            upload = None
            try:
                upload = Upload.carry_on(staging, self._key, msgspec.convert(state[1], Mark))
            finally:
                if upload is None:
                    staging.release()
        if upload:
            self._staging = staging
            self._start(upload, context)
        return upload is not None

    def _check(self, context: Context) -> Bucket:
        bucket = Bucket(self._bucket_name, context.timeout, context.log)
        self._overwrite = context.overwrite
        with suppress(Refused):  # a writer may not be allowed to read, and the commit makes sure anyway
            if not context.overwrite and bucket.head(self._key):
                raise Exists.at(bucket.url(self._key))
        return bucket

    def _start(self, upload: Upload, context: Context) -> None:
        self._upload = upload
        self._output = FileOutput(cast(BinaryIO, upload), self._writer, self._compression, context)
