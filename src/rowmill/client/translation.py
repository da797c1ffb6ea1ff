"""A user's list, as the CSV that the API takes: UTF-8, commas, double quotes and CRLF."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from operator import itemgetter
from typing import BinaryIO

from msgspec import Struct

from rowmill.formats.base import ReadOptions
from rowmill.formats.csv_dialect import CsvDialect
from rowmill.formats.csv_writer import CsvWriter
from rowmill.formats.jsonl import encoding_fault
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError, os_errors
from rowmill.model.protocols import EncodedBatch, Sink, SinkSpec, WriteResult
from rowmill.model.reject import Reject

READING = {"separator": ",", "header_row": 1, "skip_footer": 0, "multiline": True}
"""The server's options for a translated list. Its layout is settled, and must not be judged again."""

_RECORD = re.compile(rb'((?:[^"\n]++|"[^"]*+")*+)\n')
_NEEDS_QUOTES = re.compile(rb'[",\r\n]')


class Rows(Struct):
    width: int
    header: bytes
    text: bytes
    """Each record ends in LF."""


class Translation(Sink[Rows]):
    """Writes the records, and nothing else."""

    name = "the upload"
    spec = SinkSpec(commit="streaming", shape="table", casts=True, small_batches=True)

    def __init__(self, out: BinaryIO) -> None:
        self._out = out
        self._header = b""

    def encoder(self) -> Callable[[Batch], Rows]:
        return partial(_encode, CsvWriter().encoder())

    def write(self, encoded: EncodedBatch[Rows]) -> WriteResult:
        header = encoded.payload.header
        with os_errors("write to the temporary folder"):
            if header and not self._header:
                self._header = header
                self._out.write(header[:-1] + b"\r\n")
            if encoded.rows and header != self._header:
                raise RowmillError(
                    f"{encoded.origin.source} has values in a column without a name: give it one"
                )
            self._out.writelines(self._text(encoded))
            self._out.flush()
        return WriteResult.for_all(encoded)

    def _text(self, encoded: EncodedBatch[Rows]) -> Iterable[bytes]:
        text = encoded.payload.text
        is_plain = text.count(b"\n") == len(encoded.rows)
        return [text.replace(b"\n", b"\r\n") if is_plain else _RECORD.sub(rb"\1\r\n", text)]


class LineForLine(Translation):
    """For a list that only the server will check, whose messages must name the lines of the user's file.

    Blank lines stand in for whatever was passed over, and a row of the wrong width is sent on as it is.
    """

    def __init__(self, out: BinaryIO, options: ReadOptions, refuse: Callable[[list[Reject]], None]) -> None:
        """`refuse` gets the rows that cannot be sent on."""
        super().__init__(out)
        self._options, self._refuse = options, refuse
        self._rejects: list[Reject] = []
        self._lines = 0

    def carry(self, rejects: list[Reject]) -> None:
        """The reader's, of the batch that is written next."""
        self._rejects += [reject for reject in rejects if reject.layout.separator]
        self._refuse([reject for reject in rejects if not reject.layout.separator])

    def _text(self, encoded: EncodedBatch[Rows]) -> Iterable[bytes]:
        rows = encoded.payload
        self._lines = self._lines or len(rows.header.splitlines())
        records = zip(map(encoded.origin.line, encoded.rows), _RECORD.findall(rows.text), strict=True)
        for line, record in sorted([*records, *self._misfits(rows.width)], key=itemgetter(0)):
            text = b"\r\n" * (line - 1 - self._lines) + record + b"\r\n"
            self._lines += len(text.splitlines())
            yield text

    def _misfits(self, width: int) -> Iterable[tuple[int, bytes]]:
        rejects, self._rejects = self._rejects, []
        dialect = rejects and CsvDialect(rejects[0].layout.separator or ",", self._options)
        for reject in rejects:
            cells = dialect and dialect.parse(reject.raw, 0, self._options.max_columns).cells
            if cells and len(cells) != width and not (reject.truncated or encoding_fault(reject.raw)):
                yield reject.line, b",".join(map(_quoted, cells))
            else:
                self._refuse([reject])


def _encode(as_csv: Callable[[Batch], tuple[bytes, bytes]], batch: Batch) -> Rows:
    return Rows(batch.frame.width, *as_csv(batch))


def _quoted(cell: bytes) -> bytes:
    return b'"%s"' % cell.replace(b'"', b'""') if _NEEDS_QUOTES.search(cell) else cell
