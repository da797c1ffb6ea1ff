"""Remote files as a source: one, or those that a glob matches, each as it was when the run began."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from msgspec import structs

from rowmill.config.options import parse_options
from rowmill.connectors.files.file_source import require_format
from rowmill.connectors.files.hive import Partition, partitions_of
from rowmill.connectors.files.remote_listing import find_with_members
from rowmill.connectors.files.small_files import FileSplits, joined_splits
from rowmill.connectors.files.stream import SharedFile, Stream
from rowmill.formats.base import Reader, ReadOptions
from rowmill.model.errors import UsageError
from rowmill.model.protocols import Context, Source, SourceSpec, Split
from rowmill.storage import compression
from rowmill.storage.store import Store, Stored, store_class
from rowmill.support.interrupts import interruptible
from rowmill.support.location import Location


class RemoteSource(Source):
    """The files that a key or a glob names in any `Store`."""

    Options = ReadOptions

    def __init__(self, location: Location, *, hive: bool = True, **options: Any) -> None:
        """`hive` adds partition columns."""
        self._hive = hive
        self.name = str(location)
        self.spec = SourceSpec(source_id=self.name, cpu_bound=True)
        self._location, self._pattern, self._store_class = location, location.key, store_class(location)
        self._options = parse_options(ReadOptions, options, self.name)
        self.objects: list[Stored] = []
        self._is_open = False

    def open(self, context: Context) -> None:
        self.store: Store = self._store_class.at(self._location, context)
        self._is_open = True
        with interruptible():
            self.objects, members = find_with_members(self.store, self._pattern, context.log)
        if members and self._options.members:
            raise UsageError(f"{self.name} names its members already: leave out --members", "members")
        self._options = structs.replace(self._options, members=members or self._options.members)
        for stored in self.objects:
            require_format(self.store.url(stored.key), self._options, context)
        self._context = structs.replace(context, one_input=context.one_input and len(self.objects) == 1)
        self._partitions: list[Partition] = [{} for _ in self.objects]
        if self._hive:
            self._partitions = partitions_of(self._pattern, [each.key for each in self.objects], context)
        self.size = sum(stored.size for stored in self.objects)

    def version(self) -> object:
        return self._options, self.objects

    def reads(self, url: str) -> bool:
        urls = (self.store.url(stored.key) for stored in self.objects)
        return any(each.startswith(url) if url.endswith("/") else each == url for each in urls)

    def splits(self) -> Iterator[Split | None]:
        readers = dict[str, Reader]()
        files = (
            FileSplits(self._splits_of(stored, readers), stored.size, partition)
            for stored, partition in zip(self.objects, self._partitions, strict=True)
        )
        return joined_splits(files, len(self.objects), self._context)

    def _splits_of(self, stored: Stored, readers: dict[str, Reader]) -> Iterator[Split | None]:
        name, must_be, before = self.store.url(stored.key), compression.by_ending(stored.key), self.consumed
        stream = Stream(name, partial(self.store.open, stored), waits=True, must_be=must_be, hive=self._hive)
        for split in stream.splits(stored.key, self._options, self._context, readers):
            self.consumed = before + stream.consumed
            yield split
        self.consumed = before + stored.size

    def close(self) -> None:
        if self._is_open:
            self.store.close()


class S3Source(RemoteSource):
    """Objects on S3, which a cluster's workers can read too."""

    def shared_files(self) -> list[SharedFile]:
        url, open_at = self.store.url, self.store.open
        return [
            SharedFile(
                url(each.key), each.key, each.size, self._options, partial(open_at, each), None, partition
            )
            for each, partition in zip(self.objects, self._partitions, strict=True)
        ]
