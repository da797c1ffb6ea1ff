"""Local files as a source, by name or glob."""

import glob
import io
import os
from collections.abc import Iterator
from functools import partial
from typing import Any

from msgspec import structs

from rowmill.config import registry
from rowmill.config.options import parse_options
from rowmill.connectors.files.hive import Partition, partitions_of
from rowmill.connectors.files.names import (
    ATTEMPTS,
    MANIFEST,
    REJECT_FILE,
    SUCCESS,
    UNDELIVERED_FILE,
    local_path,
)
from rowmill.connectors.files.small_files import FileSplits, joined_splits
from rowmill.connectors.files.stream import SharedFile, Stream
from rowmill.connectors.files.unchanged import Unchanged
from rowmill.formats.base import Reader, ReadOptions, format_of
from rowmill.model.batch import Origin
from rowmill.model.errors import RowmillError, UsageError, os_errors
from rowmill.model.protocols import (
    Context,
    Source,
    SourceSpec,
    Split,
)
from rowmill.storage.archives import kinds
from rowmill.storage.compression import GZIP, HEAD, by_ending, by_head
from rowmill.support.files import is_special, version_of
from rowmill.support.location import Location, readable


class FileSource(Source):
    """A file, or the files that a glob matches, in the order of their names."""

    Options = ReadOptions

    def __init__(
        self, location: Location, *, gzip: bool | None = None, hive: bool = True, **options: Any
    ) -> None:
        """`gzip` overrules the name as to whether a file must be gzip. `hive` adds partition columns."""
        self.name = str(location)
        self._pattern = local_path(location)
        self._gzip, self._hive = gzip, hive
        self._first = 0
        """The number of the file at which reading starts."""
        self._members: dict[str, str] = {}
        """For each archive that the pattern leads into, the rest of the pattern."""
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
        self._streams = [self._stream(path, file) for path, file in zip(self.paths, self._files, strict=True)]
        self._numbers = {stream.name: number for number, stream in enumerate(self._streams)}
        for path in self.paths:
            if not (format_of(path) or is_special(path)):
                require_format(path, self._options, context)
        if all(stamps := [file.stamp for file in self._files]):
            self.size = sum(stamp.size for stamp in stamps if stamp)

    def cursor_of(self, origin: Origin) -> str:
        """Return the name of a record's file, or of the archive that its file is in."""
        name = origin.source
        while name and name not in self._numbers:
            name = name.rpartition("/")[0]
        return name

    def seek(self, cursor: str) -> None:
        self._first = self._numbers[cursor]

    def splits(self) -> Iterator[Split | None]:
        self.consumed = sum(map(os.path.getsize, self.paths[: self._first]))
        return joined_splits(self._file_splits(), len(self.paths), self._context)

    def _file_splits(self) -> Iterator[FileSplits]:
        readers = dict[str, Reader]()
        for number in range(self._first, len(self.paths)):
            stamp = self._files[number].stamp
            yield FileSplits(
                self._splits_of(number, readers), stamp.size if stamp else None, self._partitions[number]
            )

    def _splits_of(self, number: int, readers: dict[str, Reader]) -> Iterator[Split | None]:
        path, stream, before = self.paths[number], self._streams[number], self.consumed
        for split in self._files[number].splits(
            stream.splits(path, self._options_of(path), self._context, readers)
        ):
            self.consumed = before + stream.consumed
            yield split
        self.consumed = before + stream.consumed

    def _options_of(self, path: str) -> ReadOptions:
        members = self._members.get(path)
        return structs.replace(self._options, members=members) if members else self._options

    def shared_files(self) -> list[SharedFile]:
        files = []
        for path, stream, partition in zip(self.paths, self._streams, self._partitions, strict=True):
            if not (version := version_of(real := os.path.realpath(path))):
                raise UsageError(f"workers cannot read {stream.name}, which is not a regular file")
            open_at = partial(_open_version, real, version)
            options = self._options_of(path)
            files.append(
                SharedFile(stream.name, path, version[0], options, open_at, stream.plain_file, partition)
            )
        return files

    def _expand(self, context: Context) -> list[str]:
        if os.path.isdir(os.path.join(self._pattern, "_delta_log")):
            raise RowmillError.public(f"{self.name} is a Delta table: read it as delta:///{self.name}")
        if os.path.isdir(self._pattern):
            example = os.path.join(self.name, _glob_inside(self._pattern))
            raise RowmillError.public(
                f"{self.name} is a folder: name its files, or give a glob such as {example}"
            )
        if os.path.exists(self._pattern):
            return [self._pattern]
        self._members = {
            path: inside for outer, inside in kinds.ways_in(self._pattern) for path in _files(outer)
        }
        if self._members and self._options.members:
            raise UsageError(f"{self.name} names its members already: leave out --members", "members")
        if not self._members and glob.escape(self._pattern) == self._pattern:
            return [self._pattern]
        paths = sorted([*_files(self._pattern), *self._members])
        paths = [path for path in paths if os.path.basename(path) not in (MANIFEST, SUCCESS)]
        if attempts := {path for path in paths if ATTEMPTS in path and ATTEMPTS not in self._pattern}:
            context.log(f"passing over {len(attempts):,} files that a Spark job has left in _temporary")
            paths = [path for path in paths if path not in attempts]
        own_files = set(filter(REJECT_FILE.fullmatch, paths))
        if "undelivered" not in os.path.basename(self._pattern):
            own_files.update(filter(UNDELIVERED_FILE.fullmatch, paths))
        if own_files:
            context.log(f"passing over rowmill's own {readable(', '.join(sorted(own_files)))}")
        if not (paths := [path for path in paths if path not in own_files]):
            raise RowmillError.public(f"no file matches {self.name}: check the pattern and its folder")
        return paths

    def _stream(self, path: str, known: Unchanged) -> Stream:
        name, open_raw = readable(path), partial(io.FileIO, path)
        if not known.stamp and os.path.exists(path) and not os.path.isfile(path):
            return Stream(name, open_raw, waits=True, is_pipe=True)
        with os_errors(f"read {name}"), open(path, "rb") as file:
            head = file.read(HEAD)
        if must_be := {None: by_ending(path), True: GZIP, False: None}[self._gzip]:
            must_be.require(name, head)
        real, plain = known.path, not by_head(head) and known.stamp and known.stamp.size
        return Stream(
            name,
            open_raw,
            waits=False,
            plain_file=real if plain else None,
            input_id=readable(real),
            hive=self._hive,
        )


def require_format(name: str, options: ReadOptions, context: Context) -> None:
    if name.lower().endswith((".7z", ".rar")):
        raise UsageError(f"{readable(name)} is neither a zip nor a tar: unpack it, and load its files")
    is_archive = kinds.by_ending(name) or options.members
    if not (options.format or format_of(name) or is_archive or context.text_format or context.inspect_input):
        known = ", ".join(registry.built_in("reader"))
        raise UsageError(f"the name {readable(name)} does not tell its format: pass --format ({known})")


def _files(pattern: str) -> list[str]:
    """Return what a pattern matches, except folders. A name that exists is never taken for a glob."""
    paths = [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
    # For `x/**`, glob gives `x/` even if that is no folder.
    return [path for path in paths if not (path.endswith(os.sep) or os.path.isdir(path))]


def _open_version(path: str, version: object, offset: int) -> io.RawIOBase:
    if (found := version_of(path)) is None:
        raise RowmillError.public(
            f"a worker cannot see {readable(path)}: put it on storage that all share, or on S3"
        )
    if found != version:
        raise RowmillError.public(
            f"{readable(path)} has changed since the run began, or a worker has another file there"
        )
    with os_errors(f"read {readable(path)}"):
        file = io.FileIO(path)
        file.seek(offset)
    return file


def _glob_inside(folder: str) -> str:
    """Return a glob for files like a folder's first, which partitions may put some folders deep."""
    first = next(filter(os.path.isfile, glob.iglob(f"{glob.escape(folder)}/**/*.*", recursive=True)), None)
    inside = os.path.relpath(first, folder) if first else "any.csv"
    return "*/" * inside.count(os.sep) + "*" + readable(os.path.splitext(inside)[1])
