"""The rows of a CSV file below its header, a block at a time.

No CSV engine gives physical lines and survives every kind of bad row. So one regex proves which lines are
whole, plain rows; the few others are parsed here, then rejected or written again plainly; and only then does
Polars read the block.
"""

from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Sequence
from uuid import uuid4

import polars as pl
from msgspec import Struct

from rowmill.formats.base import ReadOptions
from rowmill.formats.csv_dialect import LINE, CsvDialect, NullCell
from rowmill.formats.csv_lines import PlainLines
from rowmill.formats.header import Columns
from rowmill.formats.jsonl import encoding_fault, too_long
from rowmill.formats.row import Row
from rowmill.model import frames
from rowmill.model.batch import Batch, Origin, rows_without
from rowmill.model.reject import Fault, Layout

_END_OF_FILE = b"\x1a"
_STRAY = Fault("has a stray quote")
_ESCAPED = Fault("has a stray quote: if the file escapes quotes with a backslash, pass --escape '\\'")
_MERGED = "looks like rows merged by two stray quotes: if it is one record, pass --multiline"


class Shape(Struct, frozen=True):
    """How many cells the rows of one file have."""

    named: int
    """Up to the header's last name."""
    header: int
    usual: int
    """More than `named` where lines end in a separator."""

    @classmethod
    def of(cls, header: Row, below: list[Row]) -> "Shape":
        """Return the rows' shape. A separator at the end of a row is allowed only where most rows have it.

        Elsewhere it may be the sign of an unquoted separator, which has pushed cells into the wrong columns.
        """
        named, size = header.width, len(header.cells)
        widths = Counter(len(row.cells) for row in below if len(row.cells) >= named and row.width <= size)
        return cls(named, size, max([size, *widths], key=widths.__getitem__))

    @property
    def columns(self) -> int:
        return min(self.header, self.usual)


class Texts(Sequence[bytes]):
    def __init__(self, data: bytes, ends: pl.Series) -> None:
        self._data = data
        self._ends = ends
        self.odd: dict[int, bytes] = {}

    def __len__(self) -> int:
        return len(self._ends)

    def __getitem__(self, row: int) -> bytes:  # type: ignore[override]
        if row in self.odd:
            return self.odd[row]
        end = self._ends.item(row)  # a plain line has no line end inside it
        return self._data[self._data.rfind(b"\n", 0, end - 1) + 1 : end].rstrip(b"\r\n")


class RowReader:
    def __init__(
        self,
        name: str,
        dialect: CsvDialect,
        shape: Shape,
        columns: Columns,
        layout: Layout,
        options: ReadOptions,
    ) -> None:
        self._name = name
        self._dialect = dialect
        self._shape = shape
        self.columns = columns
        self._layout = layout
        self._options = options
        self._separator = dialect.separator.encode()
        self._header = self._cells_of(layout.header.encode()) if layout.header else None
        self.blank_rows = 0
        """How many have been skipped so far."""
        self._null = uuid4().hex if dialect.escape else None
        """Stands for a null in the text that Polars reads."""
        self._schema = {f"c{number}": pl.String for number in range(shape.usual)}
        # Polars takes a buffer that begins with "x^" for zlib, so a header line goes before every block.
        self._lead = dialect.separator.join(self._schema).encode() + b"\n"
        names = [name.decode() for name in self._header or ()]
        self._plain = PlainLines(dialect, shape.columns, shape.usual, names, options.max_record_bytes)

    def read(self, data: bytes, first_line: int, final: bool) -> tuple[Batch, int]:
        """The records in whole lines, and the bytes that they take: a quoted cell may go on in later data."""
        shadow, sizes, odd = self._plain.split(data)
        ends = sizes.cum_sum()
        texts = Texts(shadow, ends)
        origin = Origin(self._name, self._layout, texts, len(sizes), first_line)
        starts = (ends.gather(odd) - sizes.gather(odd)).to_list()
        pieces: list[bytes | memoryview] = [self._lead]
        view, gone, rejects, position, used = memoryview(shadow), list[int](), [], 0, len(data)
        for row, start in zip(odd.to_list(), starts, strict=True):
            if start < position:
                continue
            pieces.append(view[position:start])
            parsed = self._dialect.parse(data, start, 2 * self._shape.usual + 10)
            if parsed.open_ended and not final and len(data) - start <= self._options.max_record_bytes:
                origin.span, position, used = row, len(data), start
                break
            raw = data[start : parsed.end].rstrip(b"\r\n")
            verdict = self._judge(raw, parsed.cells)
            if verdict is _STRAY:
                parsed.end = LINE.match(data, start).end()  # type: ignore[union-attr]
                raw = data[start : parsed.end].rstrip(b"\r\n")
                verdict = _ESCAPED if b'\\"' in raw and not self._dialect.escape else _STRAY
            texts.odd[row], position = raw, parsed.end
            gone += range(row + isinstance(verdict, bytes), row + len(data[start:position].splitlines()))
            if isinstance(verdict, bytes):
                pieces.append(verdict)
            elif verdict:
                rejects.append(origin.reject(row, verdict))
            else:
                self.blank_rows += raw != _END_OF_FILE
        pieces.append(view[position:])
        batch = Batch(origin, rows_without(origin.span, gone), frame=self._frame(b"".join(pieces)))
        assert batch.frame.height == len(batch), "Polars read other rows"
        batch.rejects, batch.read = rejects, batch.read + len(rejects)
        self.columns.note_on(batch)
        batch.lineage = self.columns.lineage
        return batch, used

    def _judge(self, raw: bytes, cells: list[bytes] | None) -> bytes | Fault | None:
        """An odd record written plainly, or its fault; None if it is blank."""
        if cells is None:
            return _STRAY
        shape, fits = self._shape, self._fits(cells)
        is_empty_misfit = not fits and not any(cells) and self._dialect.is_blank(raw)
        if is_empty_misfit or (
            not any(cell.strip(b" \t\x1a") for cell in cells) and self._dialect.is_blank_row(raw)
        ):
            return None
        lines = raw.splitlines()
        # Usually a cell of several lines leaves too few separators on the last for it to be a row.
        if len(lines) > 1 and not (fits and self._is_part_of_a_row(lines[-1])):
            filled = [line for line in lines if not self._dialect.is_blank(line)]
            whole = [shape.named <= self._dialect.cells_in_line(line) <= shape.usual for line in filled]
            if not fits and 2 * sum(whole[1:]) >= len(whole) - 1 and any(whole):
                return _STRAY
            if (
                len(whole) > 1
                and whole[0]
                and whole[-1]
                and 2 * sum(whole) > len(whole)
                and not self._options.multiline
            ):
                return Fault(_MERGED, detail=f"{len(lines):,} lines")
        if len(raw) > self._options.max_record_bytes:
            return too_long(self._options)
        if fault := encoding_fault(raw):
            return fault
        if not fits and len(cells) == shape.columns:
            return Fault("has a field too few, since the other rows end in a separator")
        if not fits:
            count = f"{len(cells):,} field{'s' * (len(cells) != 1)}"
            return Fault(
                f"has {count}, the {'header' if self._header else 'first row'} has {shape.columns:,}"
            )
        if self._repeats_header(raw, cells):
            return Fault("repeats the header")
        cells = cells[: shape.usual] + [b""] * (shape.usual - len(cells))
        if self._null:
            cells = [self._null.encode() if isinstance(cell, NullCell) else cell for cell in cells]
        return self._separator.join([b'"%s"' % cell.replace(b'"', b'""') for cell in cells]) + b"\n"

    def _repeats_header(self, raw: bytes, cells: list[bytes]) -> bool:
        if not self._header:
            return False
        if raw.startswith(BOM_UTF8):
            return self._cells_of(raw.removeprefix(BOM_UTF8)) == self._header
        return cells[: len(self._header)] == self._header and not any(cells[len(self._header) :])

    def _cells_of(self, raw: bytes) -> list[bytes]:
        """The cells of a header line, without the empty ones at its end."""
        cells = self._dialect.parse(raw, 0, self._shape.header).cells or []
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def _is_part_of_a_row(self, line: bytes) -> bool:
        return line.count(self._separator) + 1 < self._shape.named and not self._dialect.is_blank(line)

    def _fits(self, cells: list[bytes]) -> bool:
        shape = self._shape
        if len(cells) >= shape.usual:
            return len(cells) <= max(shape.usual, shape.header) and not any(cells[shape.columns :])
        # Without the separator that ends the other rows; not a short row that has it.
        unused = self.columns.unused.issuperset(range(len(cells), shape.columns))
        return len(cells) >= shape.named and bool(cells[-1]) and unused and not any(cells[shape.columns :])

    def _frame(self, plain: bytes) -> pl.DataFrame:
        separator = self._dialect.separator
        frame = pl.read_csv(
            plain,
            separator=separator,
            schema=self._schema,
            empty_string_is_null=False,
            null_values=self._null,
        )
        columns = frame.get_columns()
        filled = [index for index in self.columns.unused if (columns[index] != "").any()]
        return frames.frame_of({self.columns.names[n]: columns[n] for n in self.columns.in_use(filled)})
