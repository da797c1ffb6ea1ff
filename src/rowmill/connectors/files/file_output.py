"""One file being written in one format, plain or compressed."""

from contextlib import suppress
from typing import Any, BinaryIO

from rowmill.formats.base import Writer
from rowmill.model.protocols import Context
from rowmill.storage.compression import Compression
from rowmill.support.interrupts import Stop


class FileOutput:
    """The caller opens and closes `file`."""

    def __init__(
        self, file: BinaryIO, writer: Writer, compression: Compression | None, context: Context
    ) -> None:
        self._file = file
        self._writer = writer
        self._compression = compression
        self._out = self._new_stream()
        writer.start(self._out, context)

    def write(self, payload: Any) -> None:
        self._writer.write(payload)

    def end_stream(self) -> bool:
        """So that the file can be cut here and added to. Says whether this stream has had any bytes."""
        has_bytes = self._out.tell() > 0
        if self._out is not self._file:
            self._out.close()
        return has_bytes

    def begin_stream(self) -> None:
        self._out = self._writer.out = self._new_stream()

    def finish(self) -> None:
        self._writer.finish()
        if self._out is not self._file:
            self._out.close()

    def abort(self) -> None:
        self._writer.abort()
        if self._out is not self._file:
            with suppress(OSError, ValueError, Stop):
                self._out.close()

    def _new_stream(self) -> BinaryIO:
        return self._compression.writing(self._file) if self._compression else self._file
