"""The file that `send_csv` reads, and the checks of its header that the SDK's arguments call for."""

import io
import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

from msgspec import structs

from rowmill.connectors.files.stream import Stream
from rowmill.formats.base import ReadOptions
from rowmill.formats.csv import CsvReader
from rowmill.formats.csv_dialect import CsvDialect
from rowmill.formats.header import SAMPLE_ROWS, matching_row
from rowmill.formats.row import Row
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError, os_errors
from rowmill.model.names import match_names
from rowmill.model.protocols import Context, Source, Split, Step
from rowmill.model.protocols.step import KEEPS_STATE


class CsvFile(Source):
    """It is read from disk once, so it may be a pipe. A lookup is held in memory anyway."""

    def __init__(
        self, path: str | os.PathLike[str], options: ReadOptions, key: str, maybe_header: Sequence[str]
    ) -> None:
        """With `maybe_header`, the file has a header only if a row at its top has those names."""
        self.name = os.fspath(path)
        self._options, self._key, self._maybe_header = options, key, maybe_header

    def open(self, context: Context) -> None:
        self._context = context

    def splits(self) -> Iterator[Split | None]:
        with os_errors(f"read {self.name}"):
            content = Path(self.name).read_bytes()
        stream = Stream(self.name, partial(io.BytesIO, content), waits=False)  # type: ignore[arg-type]
        options, rows = self._options, self._top_rows(stream)
        if rows and options.header_row is None:
            self._refuse_another_delimiter(rows[0].cells)
            if (names := self._maybe_header) and not _has_header(rows, names):
                options = structs.replace(options, header_row=0)
        return stream.splits("", options, self._context)

    def _top_rows(self, stream: Stream) -> list[Row]:
        options = self._options
        head = next(CsvReader(options, self._context).text_blocks(stream), b"").removeprefix(BOM_UTF8)
        found = CsvDialect(options.separator or ",", options).rows(head, 0, 1, options)
        return [row for row, _, _ in islice(found, SAMPLE_ROWS)]

    def _refuse_another_delimiter(self, first: list[str]) -> None:
        if len(first) == 1 and first != [self._key] and self._key in re.split(r'[,;|\t"]', first[0]):
            raise RowmillError(
                f"{self.name}: the header's delimiter is not {self._options.separator!r}: {first[0][:80]}. "
                "Name the right one with --delimiter, or delimiter="
            )


def _has_header(rows: list[Row], names: Sequence[str]) -> bool:
    """Tells whether the first row has any of the names, or a row below a title has most of them."""
    return bool(match_names(names, rows[0].cells)) or matching_row(rows, names) is not None


class HeaderCheck(Step):
    """Refuses a file whose columns cannot be those that the caller means."""

    label = "header"
    spec = KEEPS_STATE

    def __init__(self, headers: Sequence[str], options: ReadOptions) -> None:
        self._headers, self._options = headers, options

    def process(self, batch: Batch) -> Batch:
        path, header, columns = batch.origin.source, batch.origin.layout.header, batch.columns or []
        delimiter = self._options.separator or ","
        if header is None:
            names = list(self._headers)
            if len(names) != len(columns):
                raise RowmillError(f"{path} has {len(columns)} columns, and headers has {len(names)}")
        else:
            cells = CsvDialect(delimiter, self._options).parse(header.encode(), 0, len(columns)).cells
            names = [cell.decode() for cell in cells or ()]
        if twice := [name for name in names if name and names.count(name) > 1]:
            raise RowmillError(f"{path}: the headers name the column {twice[0]} twice")
        return batch
