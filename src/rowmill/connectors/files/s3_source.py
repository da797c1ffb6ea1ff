"""S3 as a source: an object, or those that a glob matches, each as it was when the run began."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from msgspec import structs

from rowmill.config.options import parse_options
from rowmill.connectors.files.file_source import require_format
from rowmill.connectors.files.hive import Partition, partitions_of, with_partition
from rowmill.connectors.files.s3_listing import find
from rowmill.connectors.files.stream import SharedFile, Stream
from rowmill.formats.base import ReadOptions
from rowmill.model.protocols import Context, Source, SourceSpec, Split
from rowmill.storage import compression
from rowmill.storage.s3.bucket import Bucket, Stored, bucket_and_key
from rowmill.support.interrupts import interruptible
from rowmill.support.location import Location


class S3Source(Source):
    Options = ReadOptions

    def __init__(self, location: Location, *, hive: bool = True, **options: Any) -> None:
        """`hive` adds partition columns."""
        self._hive = hive
        self.name = str(location)
        self.spec = SourceSpec(source_id=self.name, cpu_bound=True)
        self._bucket_name, self._pattern = bucket_and_key(location)
        self._options = parse_options(ReadOptions, options, self.name)
        self.objects: list[Stored] = []

    def open(self, context: Context) -> None:
        self.bucket = Bucket(self._bucket_name, context.timeout, context.log)
        with interruptible():
            self.objects = find(self.bucket, self._pattern, context.log)
        for stored in self.objects:
            require_format(self.bucket.url(stored.key), self._options, context)
        self._context = structs.replace(context, one_input=context.one_input and len(self.objects) == 1)
        self._partitions: list[Partition] = [{} for _ in self.objects]
        if self._hive:
            self._partitions = partitions_of(self._pattern, [each.key for each in self.objects], context)
        self.size = sum(stored.size for stored in self.objects)

    def version(self) -> object:
        return self._options, self.objects

    def reads(self, url: str) -> bool:
        urls = (self.bucket.url(stored.key) for stored in self.objects)
        return any(each.startswith(url) if url.endswith("/") else each == url for each in urls)

    def shared_files(self) -> list[SharedFile]:
        url, open_at = self.bucket.url, self.bucket.open
        return [
            SharedFile(
                url(each.key), each.key, each.size, self._options, partial(open_at, each), None, partition
            )
            for each, partition in zip(self.objects, self._partitions, strict=True)
        ]

    def splits(self) -> Iterator[Split | None]:
        before = 0
        for stored, partition in zip(self.objects, self._partitions, strict=True):
            name, must_be = self.bucket.url(stored.key), compression.by_ending(stored.key)
            stream = Stream(name, partial(self.bucket.open, stored), waits=True, must_be=must_be)
            for split in with_partition(stream.splits(stored.key, self._options, self._context), partition):
                self.consumed = before + stream.consumed
                yield split
            before += stored.size
