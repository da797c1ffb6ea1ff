"""S3 as a sink: one object, sent in parts while the run goes on, which appears at the commit."""

from typing import Any, BinaryIO, cast

import msgspec

from rowmill.connectors.files.file_output import FileOutput
from rowmill.connectors.files.remote_sink import RemoteFileSink
from rowmill.model.protocols import Context, EncodedBatch, WriteResult
from rowmill.storage.s3.bucket import Bucket
from rowmill.storage.s3.staging import UploadStaging
from rowmill.storage.s3.upload import Mark, Upload
from rowmill.support.interrupts import interruptible
from rowmill.support.location import Location


class S3Sink(RemoteFileSink):
    def __init__(self, location: Location, *, part: str | None = None, **options: Any) -> None:
        super().__init__(location, part, options)
        self._bucket_name = location.host
        self._staging: UploadStaging | None = None
        self._upload: Upload | None = None

    def open(self, context: Context) -> None:
        with interruptible():
            self._staging = UploadStaging.new(self._connect(context), self._series)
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

    def _sync(self) -> list[Any]:
        assert self._upload and self._staging
        with interruptible():
            return [self._staging.folder, msgspec.to_builtins(self._upload.checkpoint())]

    def _reopen(self, context: Context, state: list[Any]) -> bool:
        with interruptible():
            bucket = self._connect(context)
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

    def _connect(self, context: Context) -> Bucket:
        bucket = Bucket(self._bucket_name, context.timeout, context.log)
        self._check(bucket, context)
        return bucket

    def _start(self, upload: Upload, context: Context) -> None:
        self._upload = upload
        self._output = FileOutput(cast(BinaryIO, upload), self._writer, self._compression, context)
