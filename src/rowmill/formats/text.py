"""What fixed-width text and text lines share: a record on each line, between a header and a footer."""

import re
from abc import ABC, abstractmethod
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import polars as pl
from msgspec import Struct

from rowmill.formats.base import MIB, Input, Reader, ReadOptions
from rowmill.formats.header import LAST_ROWS, describe, note_blank_rows, totals_fault
from rowmill.formats.jsonl import encoding_fault, too_long
from rowmill.formats.line_framing import whole_lines, with_lf
from rowmill.formats.other_encoding import judge_encoding
from rowmill.formats.row import Row
from rowmill.model import frames
from rowmill.model.batch import Batch, Origin, rows_without
from rowmill.model.errors import RowmillError
from rowmill.model.line_column import LineColumn
from rowmill.model.lineage import Lineage
from rowmill.model.message import Public
from rowmill.model.protocols import Split
from rowmill.model.reject import Fault, Layout

BLANK = " \t\r\f\x1a"
"""The characters of a blank line. Printers' reports have form feeds, and DOS ends a file with Ctrl-Z."""

Parsed = tuple[dict[str, pl.Series], dict[int, Fault]]
"""Each field's column, with a value for every line; and the faults of the lines, by index."""

_MAX_SAMPLE_BYTES = 4 * MIB
_BLANK_BYTES = f"{BLANK}\n".encode()
_CUT = b"\xff(cut)"
"""Ends what is kept of a line past the size limit. No UTF-8 text has its first byte."""
_TOTALS_CELL = re.compile(r"\s{2,}|\s(?=[-+]?[0-9])")


class LineParser(ABC):
    """Takes lines apart. A parser is picklable, and any thread may call it."""

    format: str
    """The format in the layout of the records."""
    skips_blank_lines = True
    lineage: Lineage = ()
    """Which fields repeat the text of others, and so are encrypted with them."""

    @abstractmethod
    def parse(self, lines: pl.Series) -> Parsed: ...


class Top(Struct, frozen=True):
    """What the first lines of an input show."""

    parser: LineParser
    span: int = 0
    """How many lines stand above the records."""
    header: str | None = None
    """The line that exported rejects begin with."""
    titles: list[Row] = []
    """The lines above the records that the summary names."""


class TextReader(Reader):
    has_totals = False
    """The input is a table, whose last lines may be totals."""
    sample_size = 1
    """How many lines below --header-row `find_top` wants to see."""

    @property
    def header_end(self) -> int:
        """The last line that --header-row names, or 0."""
        return self.options.header_lines[-1] if self.options.header_lines else 0

    @abstractmethod
    def find_top(self, name: str, lines: list[str]) -> Top:
        """Return the top of an input that begins with these lines."""

    def splits(self, data: Input) -> Iterator[Split | None]:
        chunks = self._chunks(data)
        held, count, has_ended = b"", 0, True
        for chunk in chunks:
            if chunk:
                held, count = held + chunk, count + _count_lines(chunk)
            if self._has_sample(data.name, held, count, is_waiting=not chunk):
                has_ended = False
                chunks = chain([] if chunk else [b""], chunks)
                break
            if not chunk:
                yield None
        top = self._top(data.name, held[: self._body_end(held)] if has_ended else held)
        layout = self.options.layout(top.parser.format, top.header)
        self.context.warn(Public("passed over above the records"), describe(top.titles, data.name))
        held, line = held.split(b"\n", top.span)[-1], top.span + 1

        def block(end: int, *, is_last: bool) -> TextBlock:
            return TextBlock(
                source=data.name,
                data=held[:end],
                tail=held[end:] if is_last else b"",
                first_line=line,
                parser=top.parser,
                layout=layout,
                options=self.options,
                fixed=self.context.one_input,
            )

        for chunk in chunks:
            if end := self._body_end(held):
                yield block(end, is_last=False)
                held, line = held[end:], line + _count_lines(held[:end])
            if not chunk:
                yield None
            held += chunk
        if held or line == top.span + 1:
            yield block(self._body_end(held), is_last=True)

    def text_of(self, data: Input) -> Iterator[bytes]:
        """Return the input as UTF-8, in which lines end in LF, CRLF or CR."""
        blocks = self.text_blocks(data)
        if is_ebcdic(self.options.encoding):  # z/OS ends lines with NEL
            return (block.replace("\x85".encode(), b"\n") for block in blocks)
        return blocks

    def _chunks(self, data: Input) -> Iterator[bytes]:
        """Yield whole lines without byte-order marks, and nothing but b"" where the input waits."""
        blocks = with_lf(_without_last_ctrl_z(self.in_splits(self.text_of(data))), _ends_lines_with_cr)
        for chunk in whole_lines(blocks, self.options.max_record_bytes):
            if chunk is None:
                yield b""
                continue
            if chunk.start == 0 and not self.options.encoding and _looks_like_ebcdic(chunk.data[:1000]):
                raise RowmillError.public(f"{data.name} is not UTF-8. If it is EBCDIC, pass --encoding cp037")
            lines = chunk.data + _CUT + b"\n" if chunk.is_oversize else chunk.data
            if BOM_UTF8[:1] in lines:  # files that were joined have a mark at the start of each
                lines = lines.removeprefix(BOM_UTF8).replace(b"\n" + BOM_UTF8, b"\n")
            yield lines

    def _has_sample(self, name: str, head: bytes, count: int, *, is_waiting: bool) -> bool:
        """Whether the first `count` lines will do. A run that follows a pipe does not wait for many."""
        if (below := count - self.header_end) <= 0:
            return False
        if below >= self.sample_size or len(head) > _MAX_SAMPLE_BYTES:
            return True
        if not (is_waiting and self.context.follow and head.strip()):
            return False
        return count > self._top(name, head).span

    def _top(self, name: str, head: bytes) -> Top:
        header_row = self.header_end
        lines = head.split(b"\n", header_row + self.sample_size)[:-1]
        if 0 < len(lines) < header_row:
            raise RowmillError.public(f"{name}: line {header_row:,}, which --header-row names, is missing")
        return self.find_top(name, [line.removesuffix(b"\r").decode(errors="replace") for line in lines])

    def _body_end(self, data: bytes) -> int:
        """Return where the lines begin that are a footer or totals, if the input ends after them."""
        skip = self.options.skip_footer
        if skip == 0 or (skip is None and not self.has_totals):
            return len(data)
        end, left, looks_like_totals = len(data.rstrip(_BLANK_BYTES)), skip or LAST_ROWS, False
        while left and end:
            start = data.rfind(b"\n", 0, end - 1) + 1
            left -= bool(data[start:end].strip(_BLANK_BYTES))
            looks_like_totals |= bool(_totals_fault(data[start:end]))
            end = start
        return end if skip or looks_like_totals else len(data)


class TextBlock(Struct, frozen=True, kw_only=True):
    """A split of whole lines."""

    source: str
    data: bytes
    tail: bytes
    """The input's last lines, which --skip-footer drops, or which may be totals without that flag."""
    first_line: int
    parser: LineParser
    layout: Layout
    options: ReadOptions
    fixed: bool
    position: None = None
    continues: bool = False

    def decode(self) -> Batch:
        tail = self.tail.split(b"\n")[:-1]
        has_footer = bool(self.options.skip_footer)
        lines, texts, faults = _lines_of(self.data if has_footer else self.data + self.tail, self.options)
        origin = Origin(self.source, self.layout, texts, len(texts), self.first_line)
        for row, text in enumerate([] if has_footer else tail, len(texts) - len(tail)):
            if fault := _totals_fault(text):
                faults[row] = fault
        is_blank = lines.str.contains(f"^[{BLANK}]*$") & self.parser.skips_blank_lines
        blank = [row for row in is_blank.arg_true() if row not in faults]
        gone = sorted([*blank, *faults])
        columns, misfits = self.parser.parse(
            frames.without(lines.to_frame(), gone).to_series() if gone else lines
        )
        batch = Batch(origin, rows_without(len(texts), gone), frame=frames.frame_of(columns))
        batch.fixed, batch.lineage = self.fixed, self.parser.lineage
        batch.reject(misfits)
        for row, fault in faults.items():
            reject = origin.reject(row, fault)
            reject.raw, reject.truncated = reject.raw.removesuffix(_CUT), reject.raw.endswith(_CUT)
            batch.rejects.append(reject)
        batch.rejects.sort(key=lambda reject: reject.line)
        batch.read += len(faults)
        judge_encoding(self.data, batch.rejects, self.options)
        blank_in_footer = self._drop_footer(batch, tail) if has_footer else 0
        note_blank_rows(batch, self.source, len(blank) + blank_in_footer)
        return batch

    def _drop_footer(self, batch: Batch, lines: list[bytes]) -> int:
        """Count a footer's lines as dropped, and return how many of them are blank."""
        rows = rows_of([line.decode(errors="replace") for line in lines], self.first_line + batch.origin.span)
        batch.read += len(rows)
        batch.dropped += len(rows)
        batch.warn(Public("dropped as the footer"), describe(rows, self.source))
        return len(lines) - len(rows)


def rows_of(lines: Iterable[str], first_line: int = 1) -> list[Row]:
    """Return the lines that are not blank, each as a row of one cell."""
    return [
        Row(number, [text.strip(BLANK)]) for number, text in enumerate(lines, first_line) if text.strip(BLANK)
    ]


def is_ebcdic(encoding: str | None) -> bool:
    return encoding is not None and "0".encode(encoding) == b"\xf0"


def _lines_of(data: bytes, options: ReadOptions) -> tuple[pl.Series, Sequence[bytes], dict[int, Fault]]:
    """Return the lines as a column and as they were, and the faults of those that cannot be parsed."""
    texts: Sequence[bytes]
    faults: dict[int, Fault] = {}
    try:
        # Polars takes a buffer that begins with "x^" for zlib, so an empty line goes first.
        scan = pl.scan_lines(b"\n" + data, name="line")
        lines = scan.collect(engine="in-memory").to_series()[1:].rechunk()
        texts = LineColumn(lines)
    except pl.exceptions.ComputeError:
        texts = [text.removesuffix(b"\r") for text in data.split(b"\n")[:-1]]
        for row, text in enumerate(texts):
            if fault := encoding_fault(text):
                faults[row] = too_long(options) if text.endswith(_CUT) else fault
        lines = pl.Series([b"" if row in faults else text for row, text in enumerate(texts)]).cast(pl.String)
    is_long = lines.str.len_bytes() > min(options.max_record_bytes, len(data))
    return lines, texts, faults | dict.fromkeys(is_long.arg_true(), too_long(options))


def _count_lines(data: bytes) -> int:
    # Removing a byte is the quickest way to count it: replace() uses memchr, count() does not.
    return len(data) - len(data.replace(b"\n", b""))


def _totals_fault(line: bytes) -> Fault | None:
    return totals_fault(_TOTALS_CELL.split(line.strip().decode(errors="replace")))


def _ends_lines_with_cr(block: bytes) -> bool:
    """Whether a block has CR and no LF. A CR at its very end may be half of a CRLF."""
    return b"\n" not in block and b"\r" in block.rstrip(b"\r")


def _looks_like_ebcdic(head: bytes) -> bool:
    """Whether text that is not UTF-8 has EBCDIC's spaces, which are ASCII's @, and none of ASCII's."""
    return b"@@" in head and b" " not in head and encoding_fault(head) is not None


def _without_last_ctrl_z(blocks: Iterable[bytes]) -> Iterator[bytes]:
    held = b""
    for block in blocks:
        if not block:
            yield block
            continue
        kept = block.rstrip(b"\x1a")
        if held or kept:
            yield held + kept
        held = block[len(kept) :]
