"""One file being written in one format, plain or gzip."""

from contextlib import suppress
from typing import Any, BinaryIO, cast

from rowmill.core.interrupts import Stop
from rowmill.core.protocols import Context
from rowmill.formats.base import Writer


class FileOutput:
    """The caller opens and closes `file`."""

    def __init__(self, file: BinaryIO, writer: Writer, gzip: bool, context: Context) -> None:
        self._file = self._out = file
        self._writer = writer
        if gzip:
            from zlib_ng.gzip_ng import GzipNGFile

            self._out = cast(BinaryIO, GzipNGFile("", "wb", 6, file, mtime=0))  # type: ignore[no-untyped-call]
        writer.start(self._out, context)

    def write(self, payload: Any) -> None:
        self._writer.write(payload)

    def finish(self) -> None:
        self._writer.finish()
        if self._out is not self._file:
            self._out.close()

    def abort(self) -> None:
        self._writer.abort()
        if self._out is not self._file:
            with suppress(OSError, ValueError, Stop):
                self._out.close()
