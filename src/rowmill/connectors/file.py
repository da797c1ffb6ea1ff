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

from msgspec import Meta

from rowmill.connectors.stream import GZIP_MAGIC, Stream
from rowmill.core import registry
from rowmill.core.batch import Batch
from rowmill.core.errors import RowmillError, UsageError, os_errors
from rowmill.core.files import DirectFile, WholeFile, is_special
from rowmill.core.interrupts import Stop
from rowmill.core.location import Location, readable
from rowmill.core.options import Options, parse_options
from rowmill.core.protocols import Chunk, Context, Parcel, Receipt, Sink, Source
from rowmill.formats.base import ReadOptions, Writer, format_of

_REJECT_FILE = re.compile(r".*\.rejects(\.\d+)?\.jsonl", re.DOTALL)


class FileSource(Source):
    """A file, or the files that a glob matches, in the order of their names."""

    Options = ReadOptions

    def __init__(self, location: Location, *, gzip: bool | None = None, **options: Any) -> None:
        """`gzip` overrules the name as to whether a file must be gzip."""
        self.name = str(location)
        self._pattern = _path_of(location)
        self._gzip = gzip
        self._options = parse_options(ReadOptions, options, self.name)

    def open(self, context: Context) -> None:
        self.paths = self._expand(context)
        self._streams = [(self._stream(path), self._format(path)) for path in self.paths]
        if all(map(os.path.isfile, self.paths)):
            self.size = sum(map(os.path.getsize, self.paths))

    def chunks(self) -> Iterator[Chunk | None]:
        before = 0
        for stream, format in self._streams:
            for chunk in stream.chunks(format, self._options):
                self.consumed = before + stream.consumed
                yield chunk
            before += stream.consumed

    def _expand(self, context: Context) -> list[str]:
        if os.path.isdir(self._pattern):
            example = os.path.join(self.name, "*.jsonl")
            raise RowmillError(f"{self.name} is a folder: name its files, or give a glob such as '{example}'")
        if os.path.exists(self._pattern) or glob.escape(self._pattern) == self._pattern:
            return [self._pattern]
        paths = sorted(path for path in glob.glob(self._pattern, recursive=True) if not os.path.isdir(path))
        if reject_files := set(filter(_REJECT_FILE.fullmatch, paths)):
            context.notify(f"passing over rowmill's own {readable(', '.join(sorted(reject_files)))}")
        if not (paths := [path for path in paths if path not in reject_files]):
            raise RowmillError(f"no file matches {self.name}")
        return paths

    def _format(self, path: str) -> str:
        format = self._options.format or format_of(path)
        if format is None and not is_special(path):
            known = ", ".join(registry.built_in("reader"))
            raise UsageError(f"the name {readable(path)} does not tell its format: pass --format ({known})")
        return format or "jsonl"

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

    def __init__(self, location: Location, **options: Any) -> None:
        self.name = str(location)
        self._path = _path_of(location)
        chosen = parse_options(FileSinkOptions, options, self.name)
        self.atomic = not is_special(self._path)
        self.path = self._path if self.atomic else None
        format = chosen.format or format_of(self._path) or (None if self.atomic else "jsonl")
        if format is None:
            known = ", ".join(f".{name}" for name in registry.built_in("writer"))
            raise UsageError(f"the name {self.name} does not tell the output's format: end it in {known}")
        self._writer: Writer = registry.find("writer", format)()
        named_gzip = self._path.lower().endswith(".gz")
        self._gzip = chosen.compression == "gzip" if chosen.compression else named_gzip
        self._line_a_record = format == "jsonl"
        self._table: str | None = None
        self._whole: WholeFile | None = None
        self._out: BinaryIO | None = None
        self._file: BinaryIO

    def open(self, context: Context) -> None:
        if self.atomic:
            self._whole = WholeFile(self._path, context.overwrite)
            self._out = self._file = self._whole.file
        else:
            with os_errors(f"write {self.name}"):
                self._out = self._file = cast(BinaryIO, DirectFile(self._path))
        if self._gzip:
            from zlib_ng.gzip_ng import GzipNGFile

            with os_errors(f"write {self.name}"):
                packer = GzipNGFile("", "wb", 6, self._file, mtime=0)  # type: ignore[no-untyped-call]
            self._out = cast(BinaryIO, packer)

    def encoder(self) -> Callable[[Batch], Any]:
        return self._writer.encoder()

    def write(self, parcel: Parcel[Any]) -> Receipt:
        assert self._out is not None
        self._table = parcel.origin.table
        with os_errors(f"write {self.name}"):
            self._writer.write(parcel.payload, self._out)
            if self._whole:
                self._whole.write_back()
            else:
                self._out.flush()
        return Receipt.for_all(parcel)

    def commit(self) -> None:
        assert self._out is not None
        with os_errors(f"write {self.name}"):
            if self._out is not self._file:
                self._out.close()
            if self._whole:
                self._whole.commit()
            self._file.close()

    def abort(self) -> Receipt:
        if self._out:
            for layer in (self._out, self._file):
                with suppress(OSError, ValueError, Stop):
                    layer.close()
        if self._whole:
            self._whole.discard()
        elif isinstance(self._out, DirectFile) and self._line_a_record:
            return Receipt(Counter({self._table: self._out.lines_cut_off}))
        return Receipt()


def _path_of(location: Location) -> str:
    if not location.path:
        raise UsageError("a file URL needs three slashes and a whole path, as in file:///data/in.jsonl")
    return location.path
