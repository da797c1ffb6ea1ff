"""Local files as a source, by name or glob."""

import glob
import io
import os
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

from msgspec import structs

from rowmill.config import registry
from rowmill.config.options import parse_options
from rowmill.connectors.files.hive import Partition, partitions_of, with_partition
from rowmill.connectors.files.names import MANIFEST, REJECT_FILE, SUCCESS, UNDELIVERED_FILE, local_path
from rowmill.connectors.files.small_files import SmallFiles
from rowmill.connectors.files.stream import SharedFile, Stream
from rowmill.connectors.files.unchanged import Unchanged
from rowmill.formats.base import BLOCK, BLOCKS_AS_COLUMNS, Reader, ReadOptions, format_of
from rowmill.formats.joinable import Joinable
from rowmill.model.batch import Batch, Origin
from rowmill.model.errors import RowmillError, UsageError, os_errors
from rowmill.model.protocols import (
    Context,
    Source,
    SourceSpec,
    Split,
)
from rowmill.storage.compression import GZIP, HEAD, by_ending, by_head
from rowmill.support.files import is_special, version_of
from rowmill.support.location import Location, readable

_ATTEMPTS = "/_temporary/"
"""Where Hadoop and Spark keep the output of tasks that have not been committed."""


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
        for path in self.paths:
            if not (format_of(path) or is_special(path)):
                require_format(path, self._options, context)
        if all(stamps := [file.stamp for file in self._files]):
            self.size = sum(stamp.size for stamp in stamps if stamp)

    def cursor_of(self, origin: Origin) -> str:
        return origin.source

    def seek(self, cursor: str) -> None:
        self._first = [stream.name for stream in self._streams].index(cursor)

    def splits(self) -> Iterator[Split | None]:
        batch_bytes = BLOCK * (BLOCKS_AS_COLUMNS if self._context.as_columns else 1)
        held, readers = SmallFiles(batch_bytes), dict[str, Reader]()
        before = sum(map(os.path.getsize, self.paths[: self._first]))
        for number in range(self._first, len(self.paths)):
            stream, file, partition = self._streams[number], self._files[number], self._partitions[number]
            splits = file.splits(stream.splits(self.paths[number], self._options, self._context, readers))
            whole = None
            if self._joins_files and file.stamp and file.stamp.size <= batch_bytes // 4:
                try:
                    whole, splits = _whole_file(splits)
                except RowmillError:
                    yield from held.release()  # the files before it are sound
                    raise
            yield from held.release() if whole is None else held.add(whole, partition)
            for split in with_partition(splits, partition):
                self.consumed = before + stream.consumed
                yield split
            self.consumed = before = before + stream.consumed
        yield from held.release()

    @property
    def _joins_files(self) -> bool:
        """Ledgers of loads, the search for fields to encrypt and logs all need a batch to be of one file."""
        context = self._context
        return len(self.paths) > 1 and not (context.has_input or context.redacts or context.text_format)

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
            raise RowmillError.public(
                f"{self.name} is a folder: name its files, or give a glob such as {example}"
            )
        if os.path.exists(self._pattern) or glob.escape(self._pattern) == self._pattern:
            return [self._pattern]
        paths = sorted(path for path in glob.glob(self._pattern, recursive=True) if not os.path.isdir(path))
        paths = [path for path in paths if os.path.basename(path) not in (MANIFEST, SUCCESS)]
        if attempts := {path for path in paths if _ATTEMPTS in path and _ATTEMPTS not in self._pattern}:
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
            name, open_raw, waits=False, plain_file=real if plain else None, input_id=readable(real)
        )


def require_format(name: str, options: ReadOptions, context: Context) -> None:
    if not (options.format or format_of(name) or context.text_format):
        known = ", ".join(registry.built_in("reader"))
        raise UsageError(f"the name {readable(name)} does not tell its format: pass --format ({known})")


def _whole_file(splits: Iterator[Split | None]) -> tuple[Joinable | Batch | None, Iterator[Split | None]]:
    """Return a file's only split, decoded unless it can be joined first; or else None and all its splits."""
    first = list(islice(splits, 2))
    if len(first) != 1 or first[0] is None:
        return None, chain(first, splits)
    return first[0] if isinstance(first[0], Joinable) else first[0].decode(), splits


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
