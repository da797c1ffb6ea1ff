"""One file being written in one format, plain or compressed."""

from codecs import BOM_UTF8
from contextlib import suppress
from typing import Annotated, Any, BinaryIO, Literal

from msgspec import Meta

from rowmill.config import registry
from rowmill.config.options import Options
from rowmill.formats.base import Writer
from rowmill.model.errors import UsageError
from rowmill.model.protocols import Context
from rowmill.storage.archives import kinds
from rowmill.storage.compression import BY_NAME, Compression, by_ending
from rowmill.support.interrupts import Stop


class FileSinkOptions(Options, frozen=True):
    format: Annotated[str | None, Meta(description="The output's format, if its name does not tell.")] = None
    compression: Annotated[
        Literal["gzip", "zstd", "bzip2", "xz", "none"] | None,
        Meta(description="Default: as the name ends, .gz, .zst, .bz2 or .xz."),
    ] = None
    allow_shrink: Annotated[bool, Meta(description="Let an empty input replace an output's records.")] = False
    for_spreadsheet: Annotated[
        bool,
        Meta(description="Write CSV or TSV with a byte-order mark, and guard text that is like a formula."),
    ] = False

    def compression_of(self, name: str = "") -> Compression | None:
        if kinds.by_ending(name):
            raise UsageError("rowmill writes no zip or tar: end the output's name in .gz, .zst, .bz2 or .xz")
        return BY_NAME.get(self.compression) if self.compression else by_ending(name)


def writer_for(format: str, compression: Compression | None, for_spreadsheet: bool) -> Writer:
    if compression and format in ("parquet", "avro", "xlsx"):
        raise UsageError(f"{format} is compressed already: leave out {compression.ending}")
    writer: Writer = registry.find("writer", format)()
    if for_spreadsheet:
        from rowmill.formats.csv_writer import CsvWriter

        if not isinstance(writer, CsvWriter):
            raise UsageError(f"--for-spreadsheet applies to CSV and TSV, not to {format}", "for-spreadsheet")
        writer.mark, writer.guards_formulas = BOM_UTF8, True
    return writer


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
        """End the compressed stream, so that the file can be cut here and added to.

        Return whether the stream has had any bytes.
        """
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
