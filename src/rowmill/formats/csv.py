"""CSV and TSV as people save them. Only the separator and the header are found; the rest is as told."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import islice

from msgspec import Struct, structs

from rowmill.formats.base import MIB, Decoded, Input, Reader, require_text
from rowmill.formats.csv_block import Block, Stretch
from rowmill.formats.csv_dialect import LINE, CsvDialect, find_separator, outside_quotes
from rowmill.formats.csv_lines import count_lines
from rowmill.formats.csv_rows import RowReader, Shape
from rowmill.formats.header import (
    LAST_ROWS,
    SAMPLE_ROWS,
    Columns,
    describe,
    find_header,
    joined_header,
    split_top,
    totals_fault,
    with_row_name,
)
from rowmill.formats.jsonl import encoding_fault
from rowmill.formats.row import Row
from rowmill.model.errors import RowmillError
from rowmill.model.message import Message, Public
from rowmill.model.protocols import Split
from rowmill.support.threads import ThreadPool

BLOCK = 6 * MIB
"""Each block has a fixed cost in Polars; a larger one takes more memory."""
WIDE = 200
"""That cost is for each column, so a table of more columns than this gets blocks of twice the size."""

_SAMPLE_BYTES = 1 << 17
_SEPARATOR_LINE = re.compile(rb'"?sep=([^\r\n"])"?[,;\t]*(?:\r\n|\r|\n)', re.IGNORECASE)


class _Buffer:
    """What has been read and not yet used."""

    def __init__(self, blocks: Iterator[bytes], size: int) -> None:
        self.size = size
        self.data = b""
        self.ended = False
        self._next = b""
        self._blocks = blocks

    def grow(self) -> bool:
        """Read another block, or until the input waits. Return False if nothing came."""
        taken, size = [self.data, self._next], 0
        while size < self.size and (block := next(self._blocks, None)):
            taken.append(block)
            size += len(block)
        self.ended = block is None
        # Ending at a line end, where there is one, saves copying the data again to cut it there.
        cut = (block and block.rfind(b"\n") + 1) or len(taken[-1])
        taken[-1], self._next = taken[-1][:cut], taken[-1][cut:]
        self.data = b"".join(taken)
        return size > 0 or self.ended

    def whole_lines(self) -> int:
        """Return how many bytes the whole lines take. A CR at the very end may be half of a CRLF."""
        return (
            len(self.data) if self.ended else max(self.data.rfind(b"\n"), self.data.rfind(b"\r", 0, -1)) + 1
        )


class _Top(Struct, frozen=True):
    """All of a file that stands above its records."""

    text: bytes
    titles: list[Row]
    rows: RowReader
    is_settled: bool
    """The first record is as wide as the header, so further ones cannot give the table another shape."""


class CsvReader(Reader):
    separator: str | None = None
    _known: _Top | None = None
    """The top of an earlier file, which later ones may have too."""

    @property
    def _last_header_line(self) -> int:
        """The last line that --header-row names, or 0."""
        return max(self.options.header_lines.stop - 1, 0)

    def splits(self, data: Input) -> Iterator[Split | None]:
        buffer = _Buffer(self.text_blocks(data), min(MIB, BLOCK) if self.context.small_batches else BLOCK)
        while True:
            waiting = not buffer.grow()
            has_sample = self._has_lines(buffer, 2 * SAMPLE_ROWS)
            if has_sample or (waiting and self._has_lines(buffer, 2)):
                buffer.data = buffer.data.removeprefix(BOM_UTF8)
                top = self._known_top(buffer) or self._find_top(data.name, buffer)
                if has_sample or top is None or top.is_settled:
                    break
            self._refuse_endless_line(data.name, buffer, 1)
            yield None
        if top:
            self.context.warn(Public("passed over above the header"), describe(top.titles, data.name))
            buffer.data = buffer.data[len(top.text) :]
            buffer.size *= 2 if top.rows.shape.usual > WIDE else 1
            body = self._body(data.name, buffer, top.rows, len(top.text.splitlines()) + 1)
            yield from body if buffer.ended or data.waits else _one_ahead(body)

    def _body(self, name: str, buffer: _Buffer, rows: RowReader, line: int) -> Iterator[Split | None]:
        """Yield the splits after the header. This may run on another thread, so notes go with the batches.

        A block is decoded here only if the next depends on it: on where its last record ends, or on whether
        an unnamed column has come into use.
        """
        fixed = None
        while True:
            final, end = buffer.ended, self._body_end(buffer, rows.dialect)
            if end or final:
                used = end if final else rows.dialect.record_end(buffer.data, end)
                stretch = Stretch(
                    name, buffer.data[: used or end], line, buffer.data[end:] if final else None
                )
                split: Split
                if rows.columns.unused or not (used or final):
                    batch, used = Block(rows, [stretch]).read(final)
                    if fixed is None:
                        fixed = self.context.one_input and (final or not rows.columns.unused)
                    batch.fixed, split = fixed, Decoded(batch, line)
                else:
                    fixed = self.context.one_input if fixed is None else fixed
                    split = Block(rows, [stretch], fixed)
                yield split
                if final:
                    return
                buffer.data, line = buffer.data[used:], line + count_lines(stretch.data[:used])
            self._refuse_endless_line(name, buffer, line)
            while not buffer.grow():
                yield None

    def _known_top(self, buffer: _Buffer) -> _Top | None:
        """Return the earlier top if this file begins with it, and most rows below are of its width."""
        if not (self._known and buffer.data.startswith(self._known.text)):
            return None
        start, rows = len(self._known.text), self._known.rows
        widths = rows.dialect.widths(buffer.data[start : start + _SAMPLE_BYTES])[: 2 * SAMPLE_ROWS]
        return self._known if 2 * widths.count(rows.shape.usual) > len(widths) else None

    def _has_lines(self, buffer: _Buffer, count: int) -> bool:
        """Whether so many lines have been read below any that --header-row names, or all that may be."""
        if buffer.ended:
            return True
        above = self._last_header_line
        wanted = above + count
        ends = sum(1 for _ in islice(re.finditer(rb"\r?\n|\r.", buffer.data), wanted))
        return ends == wanted or (ends > above + 1 and len(buffer.data) > 4 * BLOCK)

    def _refuse_endless_line(self, name: str, buffer: _Buffer, line: int) -> None:
        if len(buffer.data) - buffer.whole_lines() > self.options.max_record_bytes:
            line += len(buffer.data[: buffer.whole_lines()].splitlines())
            limit = f"{self.options.max_record_bytes:,} bytes, the limit that --max-record-bytes sets"
            raise RowmillError(
                Message("{}: line {} is longer than {}", Public(name), Public(f"{line:,}"), Public(limit))
            )

    def _find_top(self, name: str, buffer: _Buffer) -> _Top | None:
        """Find the separator and the header. Return None for an empty file."""
        options, expected = self.options, self.context.expected_names
        lines = islice(
            LINE.finditer(buffer.data, 0, buffer.whole_lines()), self._last_header_line + 2 * SAMPLE_ROWS
        )
        head = buffer.data[: max(line.end() for line in lines)]
        if not head.strip(b" \t\r\n,;|") and len(head) < len(buffer.data):
            head = buffer.data[: buffer.whole_lines()]
        if b"\0" in head[:4]:
            require_text(name, head, options)  # a pipe's first block may have been too short to tell
            raise RowmillError.public(f"{name} is not text: it begins with a zero byte")
        told = _SEPARATOR_LINE.match(head)
        separator = options.separator or (told and told[1].decode("latin-1")) or self.separator
        dialect = CsvDialect(separator or find_separator(name, head, options, expected), options)
        if not (found := list(dialect.rows(head, told.end() if told else 0, 2 if told else 1, options))):
            if not buffer.ended:
                raise RowmillError.public(f"{name} has only blank rows in its first {len(head):,} bytes")
            if expected:
                raise RowmillError.public(f"{name} is empty: it has not even a header")
            return None
        sample = [row for row, _, _ in found]
        body = (
            sample[: -options.skip_footer]
            if options.skip_footer and len(head) == len(buffer.data)
            else sample
        )
        # A tab that was found counts as given, so that no message advises it.
        known = structs.replace(options, separator="\t") if dialect.separator == "\t" else options
        index = find_header(name, body or sample[:1], known, expected)
        titles, headings = split_top(sample, index, options)
        header, start, end = found[index or 0]
        texts = [
            self._header_text(name, head[first:last], row, dialect)
            for row, first, last in found[len(titles) :][: len(headings)]
        ]
        if index is None:
            below = sample[1:]
            shape, text, end = Shape.without_header(body or sample, len(expected)), None, start
        else:
            below = body[index + 1 :] or sample[index + 1 :]
            header = with_row_name(joined_header(headings), below)
            text = texts[0] if header is headings[0] else dialect.line_of(header.cells)
            shape = Shape.of(header, below)
        is_settled = all(
            row.width <= len(header.cells) and len(row.cells) >= header.width for row in below[:1]
        )
        lines_read = "-".join(
            str(line) for line in dict.fromkeys(row.line for row in headings[:1] + headings[-1:])
        )
        self.context.describe(
            "header", f"line{'s' * (len(headings) > 1)} {lines_read}" if headings else "none"
        )
        columns = Columns(name, None if index is None else header.cells, shape.columns, options, self.context)
        top = _Top(head[:end], titles, RowReader(dialect, shape, columns, text, options, texts), is_settled)
        is_ordinary = text and top.text.endswith(b"\n") and shape.usual == shape.header and not columns.unused
        if is_ordinary and below and is_settled and text == texts[0]:
            self._known = top
        return top

    def _header_text(self, name: str, raw: bytes, row: Row, dialect: CsvDialect) -> str:
        """Return the text of one of the header's rows. Raises if it is damaged."""
        raw, where = raw.rstrip(b"\r\n"), f"{name}: the header, at line {row.line:,},"
        if fault := encoding_fault(raw):
            reason = "not UTF-8" if self.options.encoding else fault
            raise RowmillError(Message("{} is {}", Public(where), reason))
        is_parsed = dialect.parse(raw, 0, self.options.max_columns).cells is not None
        if not is_parsed or self._swallows_rows(raw, row, dialect):
            may_be_spaced = self.options.separator is None and re.fullmatch(rb'"[^"]*"( "[^"]*")+', raw)
            advice = ": if spaces separate the cells, pass --separator space" if may_be_spaced else ""
            raise RowmillError.public(f"{where} has a stray quote{advice}")
        return raw.decode()

    def _swallows_rows(self, raw: bytes, header: Row, dialect: CsvDialect) -> bool:
        lines = raw.splitlines()
        whole = all(dialect.cells_in_line(line) >= len(header.cells) > 1 for line in lines)
        return len(lines) > 1 and whole and not self.options.multiline

    def _body_end(self, buffer: _Buffer, dialect: CsvDialect) -> int:
        """Return where the safe rows end. Until the input ends, any last rows may be a footer or totals."""
        data, whole, skip = buffer.data, buffer.whole_lines(), self.options.skip_footer
        end, left = whole, LAST_ROWS if skip is None else skip
        while left and end:
            after_lf = data.rfind(b"\n", 0, end - 1) + 1
            start = max(after_lf, data.rfind(b"\r", after_lf, end - 1 - data.endswith(b"\r\n", 0, end)) + 1)
            left -= not dialect.is_blank_row(data[start:end])
            end = start
        if skip is not None:
            return end
        last = dialect.rows(data[end:whole], 0, 1, self.options)
        return end if not buffer.ended and any(totals_fault(row.cells) for row, _, _ in last) else whole


class TsvReader(CsvReader):
    """A file named .tsv may still have been saved with another separator; a tab in its head settles it."""

    def _find_top(self, name: str, buffer: _Buffer) -> _Top | None:
        self.separator = "\t" if b"\t" in outside_quotes(buffer.data[:_SAMPLE_BYTES], self.options) else None
        return super()._find_top(name, buffer)


def _one_ahead(splits: Iterator[Split | None]) -> Iterator[Split | None]:
    """Reading and inflating let go of the GIL, so a thread can have the next block ready."""
    with ThreadPool(1, "rowmill-csv") as thread:
        coming = thread.submit(next, splits, False)
        while not isinstance(split := coming.result(), bool):
            coming = thread.submit(next, splits, False)
            yield split
