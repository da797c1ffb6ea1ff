"""Local files: read by name or glob, and written whole or not at all."""

import glob
import io
import os
import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO, Literal, cast

from msgspec import Meta, structs

from rowmill.config import registry
from rowmill.config.options import Options, parse_options
from rowmill.connectors.files.earlier_output import EarlierFile
from rowmill.connectors.files.file_output import FileOutput
from rowmill.connectors.files.hive import Partition, partitions_of, with_partition
from rowmill.connectors.files.staged import StagedLocally
from rowmill.connectors.files.stream import SharedFile, Stream
from rowmill.connectors.files.unchanged import Unchanged
from rowmill.formats.base import ReadOptions, Writer, format_of
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError, UsageError, os_errors
from rowmill.model.protocols import (
    Context,
    EncodedBatch,
    Sink,
    SinkSpec,
    Source,
    SourceSpec,
    Split,
    WriteResult,
)
from rowmill.storage.compression import BY_NAME, GZIP, HEAD, Compression, by_ending, by_head, plain_name
from rowmill.support.files import AtomicFile, DirectFile, is_special, sync_folder, version_of
from rowmill.support.location import Location, readable

if TYPE_CHECKING:
    from rowmill.connectors.files.folder_columns import FolderColumns

MANIFEST = "_manifest"
"""In a folder that a cluster wrote, the list of its parts."""
SUCCESS = "_SUCCESS"
"""As Hadoop has it: an empty file that is there only while its folder is whole."""
_ATTEMPTS = "/_temporary/"
"""Where Hadoop and Spark keep the output of tasks that have not been committed."""
REJECT_FILE = re.compile(r".*\.rejects(\.\d+)?\.jsonl", re.DOTALL)
_UNDELIVERED_FILE = re.compile(r".*\.undelivered(\.\d+)?(\.\w+)?", re.DOTALL)


class FileSource(Source):
    """A file, or the files that a glob matches, in the order of their names."""

    Options = ReadOptions

    def __init__(
        self, location: Location, *, gzip: bool | None = None, hive: bool = True, **options: Any
    ) -> None:
        """`gzip` overrules the name as to whether a file must be gzip. `hive` adds partition columns."""
        self.name = str(location)
        self._pattern = _path_of(location)
        self._gzip, self._hive = gzip, hive
        self._options = parse_options(ReadOptions, options, self.name)
        source_id = None if is_special(self._pattern) else os.path.realpath(self._pattern)
        self.spec = SourceSpec(source_id=source_id, cpu_bound=True)

    def version(self) -> object:
        return self._options, [(path, version_of(path)) for path in self.paths]

    def open(self, context: Context) -> None:
        self.paths = self._expand(context)
        self._context = structs.replace(context, one_input=context.one_input and len(self.paths) == 1)
        self._files = [Unchanged.since_now(readable(path), path) for path in self.paths]
        self._partitions: list[Partition] = [{} for _ in self.paths]
        if self._hive:
            self._partitions = partitions_of(self._pattern, self.paths, context)
        self._streams = [self._stream(path) for path in self.paths]
        for path in self.paths:
            if not is_special(path):
                require_format(path, self._options, context)
        if all(map(os.path.isfile, self.paths)):
            self.size = sum(map(os.path.getsize, self.paths))

    def splits(self) -> Iterator[Split | None]:
        before = 0
        for number, (path, stream) in enumerate(zip(self.paths, self._streams, strict=True)):
            splits = self._files[number].splits(stream.splits(path, self._options, self._context))
            for split in with_partition(splits, self._partitions[number]):
                self.consumed = before + stream.consumed
                yield split
            before += stream.consumed

    def shared_files(self) -> list[SharedFile]:
        files = []
        for path, stream, partition in zip(self.paths, self._streams, self._partitions, strict=True):
            if not (version := version_of(real := os.path.realpath(path))):
                raise UsageError(f"workers cannot read {stream.name}, which is not a regular file")
            open_at = partial(_open_version, real, version)
            files.append(
                SharedFile(
                    stream.name, path, version[0], self._options, open_at, stream.plain_file, partition
                )
            )
        return files

    def _expand(self, context: Context) -> list[str]:
        if os.path.isdir(self._pattern):
            example = os.path.join(self.name, _glob_inside(self._pattern))
            raise RowmillError(f"{self.name} is a folder: name its files, or give a glob such as {example}")
        if os.path.exists(self._pattern) or glob.escape(self._pattern) == self._pattern:
            return [self._pattern]
        paths = sorted(path for path in glob.glob(self._pattern, recursive=True) if not os.path.isdir(path))
        paths = [path for path in paths if os.path.basename(path) not in (MANIFEST, SUCCESS)]
        if attempts := {path for path in paths if _ATTEMPTS in path and _ATTEMPTS not in self._pattern}:
            context.log(f"passing over {len(attempts):,} files that a Spark job has left in _temporary")
            paths = [path for path in paths if path not in attempts]
        own_files = set(filter(REJECT_FILE.fullmatch, paths))
        if "undelivered" not in os.path.basename(self._pattern):
            own_files.update(filter(_UNDELIVERED_FILE.fullmatch, paths))
        if own_files:
            context.log(f"passing over rowmill's own {readable(', '.join(sorted(own_files)))}")
        if not (paths := [path for path in paths if path not in own_files]):
            raise RowmillError(f"no file matches {self.name}: check the pattern and its folder")
        return paths

    def _stream(self, path: str) -> Stream:
        name, open_raw = readable(path), partial(io.FileIO, path)
        if os.path.exists(path) and not os.path.isfile(path):
            return Stream(name, open_raw, waits=True, is_pipe=True)
        with os_errors(f"read {name}"), open(path, "rb") as file:
            head = file.read(HEAD)
        if must_be := {None: by_ending(path), True: GZIP, False: None}[self._gzip]:
            must_be.require(name, head)
        # Another process may have another working folder, and its own /dev/stdin.
        real = os.path.realpath(path)
        plain = not by_head(head) and os.path.isfile(real) and os.path.getsize(real) > 0
        return Stream(name, open_raw, waits=False, plain_file=real if plain else None, place=readable(real))


class FileSinkOptions(Options, frozen=True):
    format: Annotated[str | None, Meta(description="The output's format, if its name does not tell.")] = None
    compression: Annotated[
        Literal["gzip", "zstd", "none"] | None, Meta(description="Default: as the name ends, .gz or .zst.")
    ] = None
    allow_shrink: Annotated[bool, Meta(description="Let an empty input replace an output's records.")] = False

    def compression_of(self, name: str = "") -> Compression | None:
        return BY_NAME.get(self.compression) if self.compression else by_ending(name)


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
        self._form = [format, self._compression and self._compression.name]
        writer = self._writer = writer_for(format, self._compression)
        self.spec = structs.replace(writer.sink_spec(spec), holds_params=writer.holds_params, cpu_bound=True)
        self._begun = False
        self._output: FileOutput | None = None
        self._series_columns: FolderColumns | None = None

    def encoder(self) -> Callable[[Batch], Any]:
        """In a series, whose types `open` finds anew for each file, `write` encodes."""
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
        """For `open`: a Parquet file that joins a series takes the types of those before it."""
        if self.format == "parquet" and self.spec.atomic and (self._part is not None or context.follow):
            from rowmill.connectors.files.folder_columns import FolderColumns, columns_of_parts

            earlier = {} if self._part is None else columns_of_parts(self._others_in_series())
            self._series_columns = FolderColumns(earlier, context, typed=True)
            self._encode, as_json = self._writer.encoder(), self._series_columns.json_columns
            self.spec = structs.replace(self.spec, casts=bool(earlier), json_columns=as_json)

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
        """In place of `open`, if those bytes are still there."""


class FileSink(StagedLocally, OneFileSink):
    """A file that appears whole, under its name, only when the run succeeds."""

    def __init__(self, location: Location, *, part: str | None = None, **options: Any) -> None:
        self._series = _path_of(location)
        self._path = with_part(self._series, part)
        spec = SinkSpec(commit="atomic", rolls=True, path=self._path)
        if is_special(self._path):
            spec = SinkSpec(commit="transient")
        super().__init__(str(location), self._path, part, spec, options)
        self._line_a_record = self.format == "jsonl" and not self._compression
        self._table: str | None = None
        self._file: AtomicFile | DirectFile | None = None

    def open(self, context: Context) -> None:
        self._join_series(context)
        self._open(context, None)

    def _others_in_series(self) -> Iterator[EarlierFile]:
        start, end = around_part(self._series)
        for path in glob.iglob(f"{glob.escape(start)}*{glob.escape(end)}"):
            if os.path.basename(path) != os.path.basename(self._path) and os.path.isfile(path):
                yield EarlierFile.local(path, self.format)

    def _open(self, context: Context, begun: tuple[str, int] | None) -> None:
        with os_errors(f"write {self.name}"):
            file = self._file = (
                AtomicFile(self._path, context.overwrite, begun=begun)
                if self.spec.atomic
                else DirectFile(self._path)
            )
            out = file.file if isinstance(file, AtomicFile) else cast(BinaryIO, file)
            self.temporary = file.temporary if isinstance(file, AtomicFile) else None
            self._output = FileOutput(out, self._writer, self._compression, context)

    def _replaces_records(self) -> bool:
        exists = self.spec.atomic and os.path.isfile(self._path)
        return exists and EarlierFile.local(self._path, self.format).has_records()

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
        self._table = encoded.origin.table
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

    def commit(self) -> None:
        if isinstance(self._file, AtomicFile):
            (self._file.commit if self._wanted else self._file.discard)()
        elif self._file:
            self._file.close()

    def abort(self) -> WriteResult:
        if self._output:
            self._output.abort()
        if isinstance(self._file, AtomicFile):
            self._file.discard()
        elif self._file:
            self._file.close()
            return WriteResult(Counter({self._table: self._file.lines_cut_off * self._line_a_record}))
        return WriteResult()


def require_format(name: str, options: ReadOptions, context: Context) -> None:
    if not (options.format or format_of(name) or context.text_format):
        known = ", ".join(registry.built_in("reader"))
        raise UsageError(f"the name {readable(name)} does not tell its format: pass --format ({known})")


def writer_for(format: str, compression: Compression | None) -> Writer:
    if compression and format in ("parquet", "xlsx"):
        raise UsageError(f"{format} is compressed already: leave out {compression.ending}")
    writer: Writer = registry.find("writer", format)()
    return writer


def _open_version(path: str, version: object, offset: int) -> io.RawIOBase:
    if (found := version_of(path)) is None:
        raise RowmillError(
            f"a worker cannot see {readable(path)}: put it on storage that all share, or on S3"
        )
    if found != version:
        raise RowmillError(
            f"{readable(path)} has changed since the run began, or a worker has another file there"
        )
    with os_errors(f"read {readable(path)}"):
        file = io.FileIO(path)
        file.seek(offset)
    return file


def _path_of(location: Location) -> str:
    if not location.path:
        raise UsageError("a file URL needs three slashes and a whole path, as in file:///data/in.jsonl")
    return location.path


def with_part(path: str, part: str | None) -> str:
    return path if part is None else part.join(around_part(path))


def around_part(path: str) -> tuple[str, str]:
    """What stands before and after the part in the names of a series: `out-` and `.csv` for `out.csv`."""
    stem = os.path.splitext(plain_name(path))[0]
    return f"{stem}-", path[len(stem) :]


def _glob_inside(folder: str) -> str:
    """For files like its first, which partitions may put some folders deep."""
    first = next(filter(os.path.isfile, glob.iglob(f"{glob.escape(folder)}/**/*.*", recursive=True)), None)
    inside = os.path.relpath(first, folder) if first else "any.csv"
    return "*/" * inside.count(os.sep) + "*" + readable(os.path.splitext(inside)[1])
