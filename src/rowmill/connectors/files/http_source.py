"""A file on the web as a source."""

from collections.abc import Iterator
from typing import Any

from rowmill.config.options import parse_options
from rowmill.connectors.files.stream import Stream
from rowmill.formats.base import ReadOptions
from rowmill.model.errors import UsageError
from rowmill.model.protocols import Context, Source, SourceSpec, Split
from rowmill.storage.http.download import Download
from rowmill.support.digest import digest_of
from rowmill.support.interrupts import interruptible
from rowmill.support.location import Location


class HttpSource(Source):
    """One HTTP(S) resource, plain or compressed."""

    Options = ReadOptions

    def __init__(self, location: Location, **options: Any) -> None:
        self.name = str(location)
        if not location.url.hostname:
            raise UsageError(f"the URL {self.name} has no host")
        self._location = location
        self.spec = SourceSpec(source_id=f"{self.name}?{location.url.query}", cpu_bound=True)
        self._options = parse_options(ReadOptions, options, self.name)

    def open(self, context: Context) -> None:
        self._context = context
        self._download = Download(self._location, context)

    def version(self) -> object:
        with interruptible():
            validator = self._download.begin()
        return validator and (self._options, validator, self._download.size)

    def splits(self) -> Iterator[Split | None]:
        download = self._download
        # A query tells one input from another, but it may hold a token.
        query = self._location.url.query
        stream = Stream(
            self.name, lambda: download, waits=True, input_id=query and f"{self.name}?{digest_of(query)}"
        )
        try:
            for split in stream.splits(self._location.path, self._options, self._context):
                self.size, self.consumed = download.size, stream.consumed
                yield split
        finally:
            download.abandoned = True
