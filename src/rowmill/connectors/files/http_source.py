"""A file on the web, or the pages of an API's answer, as a source."""

from collections.abc import Iterator
from typing import Any

from msgspec import structs

from rowmill.config.options import parse_options
from rowmill.connectors.files.stream import Stream
from rowmill.formats.base import Reader, ReadOptions, format_of, reader_format
from rowmill.formats.json import JsonReader
from rowmill.formats.option_use import require_use
from rowmill.model.errors import UsageError
from rowmill.model.protocols import Context, Source, SourceSpec, Split
from rowmill.storage.archives import kinds
from rowmill.storage.http.download import Download
from rowmill.storage.http.headers import parse_headers
from rowmill.storage.http.pages import pages_from
from rowmill.storage.http.session import Session
from rowmill.support.digest import digest_of
from rowmill.support.interrupts import interruptible
from rowmill.support.location import Location

_ENDINGS = {
    "csv": "csv",
    "comma-separated-values": "csv",
    "tab-separated-values": "tsv",
    "json": "json",
    "xml": "xml",
    "avro": "avro",
    "parquet": "parquet",
    "vnd.apache.parquet": "parquet",
    "vnd.apache.arrow.file": "arrow",
    "vnd.apache.arrow.stream": "arrow",
    "vnd.oasis.opendocument.spreadsheet": "ods",
    "vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
}
"""The ending for each subtype of Content-Type. vnd.ms-excel is left out, as Windows calls CSV that too."""


class HttpSource(Source):
    """One HTTP(S) resource, plain or compressed, and the pages that follow it. Each is read as a file."""

    Options = ReadOptions

    def __init__(self, location: Location, **options: Any) -> None:
        self.name = str(location)
        if not location.url.hostname:
            raise UsageError(f"the URL {self.name} has no host")
        self._location = location
        self.spec = SourceSpec(source_id=f"{self.name}?{location.url.query}", cpu_bound=True)
        given = parse_options(ReadOptions, options, self.name)
        self._headers = parse_headers(given.http_header)
        self._options = structs.replace(given, http_header=())  # which ledgers and workers get
        self._session: Session | None = None

    def open(self, context: Context) -> None:
        self._context = context
        self._session = Session(self._location, context.timeout, self._headers)
        self._first = Download(self._location, context, self._session)

    def version(self) -> object:
        """The first page's ETag says nothing of later pages, so an answer in pages has no version."""
        with interruptible():
            validator = self._first.begin()
        return None if self._first.is_paged else validator and (self._options, validator, self._first.size)

    def splits(self) -> Iterator[Split | None]:
        before = 0
        for page in pages_from(self._first):
            stream = self._stream(page)
            try:
                if page.is_paged and page.size == 0:
                    with page:
                        page.read()  # which frees its connection
                    continue
                for split in self._splits_of(page, stream):
                    self.size = None if page.is_paged else page.size
                    self.consumed = before + stream.consumed
                    yield split
            finally:
                page.abandoned = True
            before += stream.consumed

    def close(self) -> None:
        if self._session:
            self._session.close()

    def _stream(self, page: Download) -> Stream:
        # A query tells one input from another, but it may hold a token.
        query = self._location.url.query
        return Stream(
            page.name, lambda: page, waits=True, input_id=query and f"{page.name}?{digest_of(query)}"
        )

    def _splits_of(self, page: Download, stream: Stream) -> Iterator[Split | None]:
        context = structs.replace(self._context, one_input=self._context.one_input and not page.is_paged)
        path, readers = self._location.path, dict[str, Reader]()
        if not (self._options.format or format_of(path) or kinds.by_ending(path)):
            path = _name_by_headers(page) or path
            if self._context.one_input and page is self._first and format_of(path):
                require_use(self._options, [reader_format(path, self._options, context.text_format)])
            if format_of(path) == "json":
                readers["json"] = reader = JsonReader(self._options, context)
                reader.is_served_as_json = True
        return stream.splits(path, self._options, context, readers)


def _name_by_headers(page: Download) -> str | None:
    """Return a file name whose ending tells the format that the server claims, if it claims a known one."""
    if format_of(page.file_name):
        return page.file_name
    subtype = page.content_type.partition("/")[2].removeprefix("x-").rpartition("+")[2]
    return f"answer.{_ENDINGS[subtype]}" if subtype in _ENDINGS else None
