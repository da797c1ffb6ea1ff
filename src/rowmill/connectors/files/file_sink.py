"""One file as a sink. It is written whole or not at all."""

import glob
import os
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from msgspec import structs

from rowmill.config import registry
from rowmill.config.options import parse_options
from rowmill.connectors.files.earlier_output import EarlierFile
from rowmill.connectors.files.file_output import FileOutput, FileSinkOptions, writer_for
from rowmill.connectors.files.names import around_part, local_path, with_part
from rowmill.connectors.files.staged import StagedLocally
from rowmill.formats.base import format_of
from rowmill.model.batch import Batch
from rowmill.model.errors import UsageError, os_errors
from rowmill.model.protocols import (
    Context,
    EncodedBatch,
    Sink,
    SinkSpec,
    WriteResult,
)
from rowmill.model.reject import TYPED_FORMATS
from rowmill.support.files import AtomicFile, DirectFile, is_special, sync_folder, version_of
from rowmill.support.location import Location

if TYPE_CHECKING:
    from rowmill.connectors.files.folder_columns import FolderColumns


class OneFileSink(Sink[Any]):
    """Records in one format and compression, wherever the bytes go. `open` sets `_output`."""

    Options = FileSinkOptions

    def __init__(
        self, name: str, path: str, part: str | None, spec: SinkSpec, options: dict[str, Any]
    ) -> None:
        """A `part` is one of a series: `out.csv` becomes `out-PART.csv`, made only if it has records."""
        self.name = name
        self._part, self._wanted = part, part is None
        chosen = parse_options(FileSinkOptions, options, name)
        format = chosen.format or format_of(path) or (None if spec.atomic else "jsonl")
        if format is None and path.lower().endswith(".duckdb"):
            raise UsageError(f"a database needs a URL with its table: 'duckdb:///{name}?table=NAME'")
        if format is None and path.lower().endswith((".db", ".sqlite", ".sqlite3")):
            raise UsageError(f"a database needs a URL with its table: 'sqlite:///{name}?table=NAME'")
        if format is None:
            known = ", ".join(f".{name}" for name in registry.built_in("writer") if format_of(f"a.{name}"))
            raise UsageError(
                f"the name {name} does not tell the output's format: end it in {known}, or in / for a folder"
            )
        self.format = format
        self._compression = chosen.compression_of(path)
        self._allows_shrink = chosen.allow_shrink
        form = f"{format} for a spreadsheet" if chosen.for_spreadsheet else format
        self._form = [form, self._compression and self._compression.name]
        writer = self._writer = writer_for(format, self._compression, chosen.for_spreadsheet)
        self.spec = structs.replace(writer.sink_spec(spec), holds_params=writer.holds_params, cpu_bound=True)
        self.spec = structs.replace(self.spec, may_shrink=chosen.allow_shrink)
        self._begun = False
        self._output: FileOutput | None = None
        self._series_columns: FolderColumns | None = None

    def encoder(self) -> Callable[[Batch], Any]:
        """Return the encoder. In a series, whose types `open` finds anew for each file, `write` encodes."""
        return Batch.part if self._series_columns else self._writer.encoder()

    def write(self, encoded: EncodedBatch[Any]) -> WriteResult:
        assert self._output is not None
        if self._series_columns and isinstance(batch := encoded.payload, Batch):
            self._series_columns.fit_types(batch)
            self._output.write(self._encode(batch))
            self._wanted |= bool(batch.rows)
            return WriteResult(Counter({encoded.origin.table: len(batch)}), batch.rejects)
        self._wanted |= bool(encoded.rows)
        self._output.write(encoded.payload)
        return WriteResult.for_all(encoded)

    def would_erase_records(self) -> bool:
        return self._wanted and not self._allows_shrink and self._replaces_records()

    def has_earlier_records(self) -> bool:
        others = () if self._part is None else self._others_in_series()
        return self._replaces_records() or any(file.has_records() for file in others)

    def checkpoint(self) -> Any:
        if not (self._output and self.spec.atomic and self._writer.appends):
            return None
        with os_errors(f"write {self.name}"):
            self._begun |= self._output.end_stream()
            state = self._sync()
            self._output.begin_stream()
        return [*state, *self._form] if self._begun else None

    def resume(self, context: Context, state: Any) -> bool:
        if state[-2:] != self._form or not self._reopen(context, state[:-2]):
            return False
        self._writer.carry_on()
        self._begun = True
        return True

    def _join_series(self, context: Context) -> None:
        """Give a Parquet file that joins a series the types of the files before it. `open` calls this."""
        if self.format in TYPED_FORMATS and self.spec.atomic and (self._part is not None or context.follow):
            from rowmill.connectors.files.folder_columns import FolderColumns, columns_of_parts

            earlier = {} if self._part is None else columns_of_parts(self._others_in_series())
            self._series_columns = FolderColumns(earlier, context, typed=True)
            self._encode, self.spec = self._writer.encoder(), self._series_columns.added_to(self.spec)

    @abstractmethod
    def _others_in_series(self) -> Iterator[EarlierFile]:
        """The files that differ from this one only in their part."""

    @abstractmethod
    def _replaces_records(self) -> bool:
        """Whether the file that the commit would replace has any record."""

    @abstractmethod
    def _sync(self) -> list[Any]:
        """Make the bytes so far durable, and give what `_reopen` needs."""

    @abstractmethod
    def _reopen(self, context: Context, state: list[Any]) -> bool:
        """Reopen a checkpoint's file in place of `open`, and return whether its bytes are still there."""


class LocallyWritten(OneFileSink):
    """A sink whose bytes go to a local file first, which a resumed run can carry on with."""

    temporary: str | None = None
    _file: AtomicFile | DirectFile | None = None

    @abstractmethod
    def _new_file(self, context: Context, begun: tuple[str, int] | None) -> AtomicFile | DirectFile:
        """Open the file. `begun` is an earlier run's `temporary`, and how many of its bytes to keep."""

    def _open(self, context: Context, begun: tuple[str, int] | None) -> None:
        with os_errors(f"write {self.name}"):
            file = self._file = self._new_file(context, begun)
            out = file.file if isinstance(file, AtomicFile) else cast(BinaryIO, file)
            self.temporary = file.temporary if isinstance(file, AtomicFile) else None
            self._output = FileOutput(out, self._writer, self._compression, context)

    def _sync(self) -> list[Any]:
        assert isinstance(self._file, AtomicFile)
        size = self._file.sync()
        sync_folder(self._file.temporary)
        return [self.temporary, size]

    def _reopen(self, context: Context, state: list[Any]) -> bool:
        temporary, size = state
        if is_there := (version_of(temporary) or [0])[0] >= size:
            self._open(context, (temporary, size))
        return bool(is_there)

    def suspend(self) -> WriteResult:
        assert self._output and isinstance(self._file, AtomicFile)
        self._output.abort()
        with suppress(OSError):
            self._file.file.close()
        return WriteResult()

    def write(self, encoded: EncodedBatch[Any]) -> WriteResult:
        with os_errors(f"write {self.name}"):
            write_result = super().write(encoded)
            if isinstance(self._file, AtomicFile):
                self._file.write_back()
        return write_result

    def prepare_commit(self) -> None:
        assert self._output is not None
        with os_errors(f"write {self.name}"):
            self._output.finish()
        if isinstance(self._file, AtomicFile):
            self._file.prepare_commit()

    def abort(self) -> WriteResult:
        if self._output:
            self._output.abort()
        if isinstance(self._file, AtomicFile):
            self._file.discard()
        return WriteResult()


class FileSink(StagedLocally, LocallyWritten):
    """A file that appears whole, under its name, only when the run succeeds."""

    path: str

    def __init__(self, location: Location, *, part: str | None = None, **options: Any) -> None:
        self._series = local_path(location)
        self.path = with_part(self._series, part)
        spec = SinkSpec(commit="atomic", rolls=True, path=self.path)
        if is_special(self.path):
            spec = SinkSpec(commit="transient")
        super().__init__(str(location), self.path, part, spec, options)
        self._line_a_record = self.format == "jsonl" and not self._compression
        self._table: str | None = None

    def open(self, context: Context) -> None:
        self._join_series(context)
        self._open(context, None)

    def _others_in_series(self) -> Iterator[EarlierFile]:
        start, end = around_part(self._series)
        for path in glob.iglob(f"{glob.escape(start)}*{glob.escape(end)}"):
            if os.path.basename(path) != os.path.basename(self.path) and os.path.isfile(path):
                yield EarlierFile.local(path, self.format)

    def _new_file(self, context: Context, begun: tuple[str, int] | None) -> AtomicFile | DirectFile:
        return (
            AtomicFile(self.path, context.overwrite, begun=begun)
            if self.spec.atomic
            else DirectFile(self.path)
        )

    def _replaces_records(self) -> bool:
        exists = self.spec.atomic and os.path.isfile(self.path)
        return exists and EarlierFile.local(self.path, self.format).has_records()

    def write(self, encoded: EncodedBatch[Any]) -> WriteResult:
        self._table = encoded.origin.table
        return super().write(encoded)

    def commit(self) -> None:
        if isinstance(self._file, AtomicFile):
            (self._file.commit if self._wanted else self._file.discard)()
        elif self._file:
            self._file.close()

    def abort(self) -> WriteResult:
        super().abort()
        if not isinstance(self._file, DirectFile):
            return WriteResult()
        self._file.close()
        return WriteResult(Counter({self._table: self._file.lines_cut_off * self._line_a_record}))
