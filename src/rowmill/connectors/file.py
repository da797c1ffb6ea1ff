"""Local files: read by name or glob, and written whole or not at all."""

import glob
import io
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, BinaryIO, Literal, cast

from msgspec import Meta, structs

from rowmill.connectors.file_output import FileOutput
from rowmill.connectors.stream import GZIP_MAGIC, Stream
from rowmill.core import registry
from rowmill.core.batch import Batch
from rowmill.core.errors import RowmillError, UsageError, os_errors
from rowmill.core.files import DirectFile, WholeFile, is_special, sync_folder, version_of
from rowmill.core.location import Location, readable
from rowmill.core.options import Options, parse_options
from rowmill.core.protocols import Chunk, Context, Parcel, Receipt, Sink, Source
from rowmill.formats.base import ReadOptions, Writer, format_of

REJECT_FILE = re.compile(r".*\.rejects(\.\d+)?\.jsonl", re.DOTALL)


class FileSource(Source):
    """A file, or the files that a glob matches, in the order of their names."""

    Options = ReadOptions

    def __init__(self, location: Location, *, gzip: bool | None = None, **options: Any) -> None:
        """`gzip` overrules the name as to whether a file must be gzip."""
        self.name = str(location)
        self._pattern = _path_of(location)
        self._gzip = gzip
        self._options = parse_options(ReadOptions, options, self.name)
        self.place = None if is_special(self._pattern) else os.path.realpath(self._pattern)

    def version(self) -> object:
        return self._options, [(path, version_of(path)) for path in self.paths]

    def open(self, context: Context) -> None:
        self.paths = self._expand(context)
        self._context = structs.replace(context, one_input=context.one_input and len(self.paths) == 1)
        self._streams = [self._stream(path) for path in self.paths]
        for path in self.paths:
            self._require_format(path)
        if all(map(os.path.isfile, self.paths)):
            self.size = sum(map(os.path.getsize, self.paths))

    def chunks(self) -> Iterator[Chunk | None]:
        before = 0
        for path, stream in zip(self.paths, self._streams, strict=True):
            for chunk in stream.chunks(path, self._options, self._context):
                self.consumed = before + stream.consumed
                yield chunk
            before += stream.consumed

    def _expand(self, context: Context) -> list[str]:
        if os.path.isdir(self._pattern):
            example = os.path.join(self.name, _glob_inside(self._pattern))
            raise RowmillError(f"{self.name} is a folder: name its files, or give a glob such as {example}")
        if os.path.exists(self._pattern) or glob.escape(self._pattern) == self._pattern:
            return [self._pattern]
        paths = sorted(path for path in glob.glob(self._pattern, recursive=True) if not os.path.isdir(path))
        if reject_files := set(filter(REJECT_FILE.fullmatch, paths)):
            context.notify(f"passing over rowmill's own {readable(', '.join(sorted(reject_files)))}")
        if not (paths := [path for path in paths if path not in reject_files]):
            raise RowmillError(f"no file matches {self.name}")
        return paths

    def _require_format(self, path: str) -> None:
        if not (self._options.format or format_of(path) or self._context.text_format or is_special(path)):
            known = ", ".join(registry.built_in("reader"))
            raise UsageError(f"the name {readable(path)} does not tell its format: pass --format ({known})")

    def _stream(self, path: str) -> Stream:
        name, open_raw = readable(path), partial(io.FileIO, path)
        if os.path.exists(path) and not os.path.isfile(path):
            return Stream(name, open_raw, waits=True)
        with os_errors(f"read {name}"), open(path, "rb") as file:
            head = file.read(2)
        if head != GZIP_MAGIC and (path.lower().endswith(".gz") if self._gzip is None else self._gzip):
            raise RowmillError(f"{name} should be gzip, but has no gzip header: get it again, or rename it")
        # Another process may have another working folder, and its own /dev/stdin.
        real = os.path.realpath(path)
        plain = head != GZIP_MAGIC and os.path.isfile(real) and os.path.getsize(real) > 0
        return Stream(name, open_raw, waits=False, plain_file=real if plain else None)


class FileSinkOptions(Options, frozen=True):
    format: Annotated[str | None, Meta(description="The output's format, if its name does not tell.")] = None
    compression: Annotated[
        Literal["gzip", "none"] | None, Meta(description="Default: gzip if the name ends in .gz.")
    ] = None


class FileSink(Sink[Any]):
    """A file that appears whole, under its name, only when the run succeeds."""

    Options = FileSinkOptions

    def __init__(self, location: Location, *, part: str | None = None, **options: Any) -> None:
        """A `part` is one of a series: `out.csv` becomes `out-PART.csv`, made only if it has records."""
        self.name = str(location)
        self._path = _path_of(location) if part is None else _with_part(_path_of(location), part)
        self._wanted = part is None
        chosen = parse_options(FileSinkOptions, options, self.name)
        self.atomic = not is_special(self._path)
        self.rolls, self.transient = self.atomic, not self.atomic
        self.path = self._path if self.atomic else None
        format = chosen.format or format_of(self._path) or (None if self.atomic else "jsonl")
        self.format = format
        if format is None:
            known = ", ".join(f".{name}" for name in registry.built_in("writer"))
            raise UsageError(
                f"the name {self.name} does not tell the output's format: end it in {known}, "
                "or in / for a folder"
            )
        self._gzip = (
            chosen.compression == "gzip" if chosen.compression else self._path.lower().endswith(".gz")
        )
        writer = self._writer = writer_for(format, self._gzip)
        self.tabular, self.typed, self.refuses = writer.tabular, writer.typed, writer.refuses
        self._line_a_record = format == "jsonl" and not self._gzip
        self._table: str | None = None
        self._begun = False
        self._file: WholeFile | DirectFile | None = None
        self._output: FileOutput | None = None
        self.holds_params = writer.holds_params

    def open(self, context: Context) -> None:
        self._open(context, None)

    def _open(self, context: Context, begun: tuple[str, int] | None) -> None:
        with os_errors(f"write {self.name}"):
            file = self._file = (
                WholeFile(self._path, context.overwrite, begun=begun)
                if self.atomic
                else DirectFile(self._path)
            )
            out = file.file if isinstance(file, WholeFile) else cast(BinaryIO, file)
            self.temporary = file.temporary if isinstance(file, WholeFile) else None
            self._output = FileOutput(out, self._writer, self._gzip, context)

    def checkpoint(self) -> Any:
        if not (self._output and isinstance(self._file, WholeFile) and self._writer.appends):
            return None
        with os_errors(f"write {self.name}"):
            self._begun |= self._output.end_stream()
            size = self._file.sync()
            self._output.begin_stream()
        sync_folder(self._file.temporary)
        return [self.temporary, size, self.format, self._gzip] if self._begun else None

    def resume(self, context: Context, state: Any) -> bool:
        temporary, size, *form = state
        if form != [self.format, self._gzip] or (version_of(temporary) or [0])[0] < size:
            return False
        self._open(context, (temporary, size))
        self._writer.carry_on()
        self._begun = True
        return True

    def suspend(self) -> Receipt:
        assert self._output and isinstance(self._file, WholeFile)
        self._output.abort()
        with suppress(OSError):
            self._file.file.close()
        return Receipt()

    def encoder(self) -> Callable[[Batch], Any]:
        return self._writer.encoder()

    def write(self, parcel: Parcel[Any]) -> Receipt:
        assert self._output is not None
        self._table = parcel.origin.table
        self._wanted |= bool(parcel.rows)
        with os_errors(f"write {self.name}"):
            self._output.write(parcel.payload)
            if isinstance(self._file, WholeFile):
                self._file.write_back()
        return Receipt.for_all(parcel)

    def seal(self) -> None:
        assert self._output is not None
        with os_errors(f"write {self.name}"):
            self._output.finish()
        if isinstance(self._file, WholeFile):
            self._file.seal()

    def commit(self) -> None:
        if isinstance(self._file, WholeFile):
            (self._file.commit if self._wanted else self._file.discard)()
        elif self._file:
            self._file.close()

    def abort(self) -> Receipt:
        if self._output:
            self._output.abort()
        if isinstance(self._file, WholeFile):
            self._file.discard()
        elif self._file:
            self._file.close()
            return Receipt(Counter({self._table: self._file.lines_cut_off * self._line_a_record}))
        return Receipt()


def writer_for(format: str, gzip: bool) -> Writer:
    if gzip and format in ("parquet", "xlsx"):
        raise UsageError(f"{format} is compressed already: leave out .gz")
    writer: Writer = registry.find("writer", format)()
    return writer


def _path_of(location: Location) -> str:
    if not location.path:
        raise UsageError("a file URL needs three slashes and a whole path, as in file:///data/in.jsonl")
    return location.path


def _with_part(path: str, part: str) -> str:
    stem = os.path.splitext(path[:-3] if path.lower().endswith(".gz") else path)[0]
    return f"{stem}-{part}{path[len(stem) :]}"


def _glob_inside(folder: str) -> str:
    """For files like its first, which partitions may put some folders deep."""
    first = next(filter(os.path.isfile, glob.iglob(f"{glob.escape(folder)}/**/*.*", recursive=True)), None)
    inside = os.path.relpath(first, folder) if first else "any.csv"
    return "*/" * inside.count(os.sep) + "*" + readable(os.path.splitext(inside)[1])
