"""The rows of a CSV file below its header, a block at a time.

No CSV engine gives physical lines and survives every kind of bad row. So a regex proves which records are
whole, plain rows, and Polars reads those. Other well-formed records are split by `csv_cells.py`, if they are
many. The rest are parsed here, one at a time, and that is the definition which the other two ways must meet.
"""

from array import array
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Sequence

import polars as pl
from msgspec import Struct, structs

from rowmill.formats import text_formulas
from rowmill.formats.base import ReadOptions
from rowmill.formats.csv_cells import cell_texts, split_cells
from rowmill.formats.csv_dialect import LINE, CsvDialect, NullCell
from rowmill.formats.csv_lines import CR, LAST, ROW, Lines, PlainLines
from rowmill.formats.header import Columns
from rowmill.formats.header_doubts import omits_last_cells
from rowmill.formats.jsonl import encoding_fault, too_long
from rowmill.formats.row import Row
from rowmill.model import frames
from rowmill.model.batch import Batch, Origin, first_rows, rows_without
from rowmill.model.reject import Fault

MIN_ODD_LINES = 300
"""Fewer lines than this that are not plain rows are parsed more quickly one by one."""
LINES_A_STEP = 15_000
"""The other way passes over all of a block's lines, so that number grows by as much for so many lines."""

MAX_SPLICED_ROWS = 50
"""So few parsed rows are put between slices of the plain ones. With more, all rows are copied into order."""

_Part = tuple[pl.Series, pl.DataFrame]
"""The first lines of some rows, and their cells."""
_CELLS = pl.col("cells")
_END_OF_FILE = b"\x1a"
_STRAY = Fault("has a stray quote")
_ESCAPED = Fault("has a stray quote: if the file escapes quotes with a backslash, pass --escape '\\'")
_REPEATS = Fault("repeats the header")
_MERGED = "looks like rows merged by two stray quotes: if it is one record, pass --multiline"


class Shape(Struct, frozen=True):
    """How many cells the rows of one file have."""

    named: int
    """Up to the header's last name or, where `omits`, the fewest cells that a row may have."""
    header: int
    usual: int
    """More than `named` where lines end in a separator."""
    omits: bool = False
    """The rows leave out their last empty cells."""

    @classmethod
    def of(cls, header: Row, below: list[Row]) -> "Shape":
        """Return the rows' shape. A separator at the end of a row is allowed only where most rows have it.

        Elsewhere it may be the sign of an unquoted separator, which has pushed cells into the wrong columns.
        """
        named, size = header.width, len(header.cells)
        if omits_last_cells(header, below):
            # A width that only one row has may be damage, and the last row may have been cut off.
            counts = Counter(len(row.cells) for row in below if 1 < len(row.cells) < named)
            shared = [width for width, count in counts.items() if count > 1]
            return cls(
                min(shared or [len(row.cells) for row in below[:-1] if len(row.cells) > 1]),
                size,
                size,
                omits=True,
            )
        widths = Counter(len(row.cells) for row in below if len(row.cells) >= named and row.width <= size)
        return cls(named, size, max([size, *widths], key=widths.__getitem__))

    @classmethod
    def without_header(cls, rows: list[Row], fields: int) -> "Shape":
        """Return the shape of most rows, unless the first has as many cells as a schema has `fields`."""
        counts = Counter(len(row.cells) for row in rows)
        usual = max(counts, key=lambda width: (counts[width], width == fields))
        width = fields if len(rows[0].cells) == fields else usual
        return cls(width, width, width)

    @property
    def columns(self) -> int:
        return min(self.header, self.usual)


class Texts(Sequence[bytes]):
    """The text of the record that begins at each line of a block."""

    def __init__(self, data: bytes, starts: pl.Series, ends: pl.Series, odd: dict[int, bytes]) -> None:
        self._data, self._starts, self._ends, self._odd = data, starts, ends, odd

    def __len__(self) -> int:
        return len(self._ends)

    def __getitem__(self, row: int) -> bytes:  # type: ignore[override]
        if row in self._odd:
            return self._odd[row]
        return self._data[self._starts.item(row) : self._ends.item(row)].rstrip(b"\r\n")


class _Proven(Struct):
    """What is known of a block's lines without parsing any.

    It holds for a record unless one that is parsed proves to reach into it.
    """

    is_plain: pl.Series
    """For each line, whether it belongs to a plain row."""
    is_inner: pl.Series
    """For each line, whether a proven record begins above it and takes it in."""
    ends: pl.Series
    """For each line, the offset at which the record that begins there ends."""
    odd: pl.Series
    """The lines of which nothing is proven."""
    loose: pl.DataFrame | None = None
    """The first line and the cells of each row that is well formed, but not plain."""
    faults: dict[int, Fault] = {}
    empty: list[int] = []


class _Parsed(Struct):
    """What was made of the lines of a block that were parsed one record at a time."""

    span: int
    used: int
    """How many lines, and how many bytes, have whole records."""
    texts: dict[int, bytes] = {}
    cells: dict[int, list[str | None]] = {}
    faults: dict[int, Fault] = {}
    blank: list[int] = []
    lines: list[int] = []
    """All the lines that these records have."""


class RowReader:
    def __init__(
        self,
        dialect: CsvDialect,
        shape: Shape,
        columns: Columns,
        header: str | None,
        options: ReadOptions,
        headings: Sequence[str] = (),
    ) -> None:
        """`header` is the header as one record, and `headings` are its rows as the file has them."""
        self.dialect = dialect
        self.shape = shape
        self.columns = columns
        self.options = options
        self.layout = options.layout("csv", header, dialect.separator)
        self._separator = dialect.separator.encode()
        self._headings = [
            self._cells_of(each.encode()) for each in dict.fromkeys([header, *headings]) if each
        ]
        self._schema = {str(number): pl.String for number in range(shape.usual)}
        optional = shape.usual - shape.named if shape.omits else 0
        self._plain = PlainLines(dialect, shape.columns, shape.usual, options.max_record_bytes, optional)

    def read(self, data: bytes, origin: Origin, final: bool) -> tuple[Batch, int, list[int]]:
        """Return the records in whole lines, the bytes that they take, and the blank rows.

        A quoted cell may go on in later data, unless this is `final`. `origin` gets its texts and its span.
        """
        lines = self._plain.split(data)
        proven = self._prove(lines)
        parsed = self._parse(data, lines, proven, final)
        origin.texts, origin.span = Texts(lines.data, lines.offsets, proven.ends, parsed.texts), parsed.span
        rows, frame = self._rows(lines, proven, parsed)
        assert frame.height == len(rows), "Polars read other rows"
        batch = Batch(origin, rows, frame=frame)
        taken = set(parsed.lines)
        faults = {row: fault for row, fault in proven.faults.items() if row not in taken} | parsed.faults
        batch.rejects = [origin.reject(row, faults[row]) for row in sorted(faults) if row < parsed.span]
        batch.read += len(batch.rejects)
        repeats = sorted(index for heading in self._headings for index in _rows_equal_to(heading, frame))
        batch.reject(dict.fromkeys(repeats, _REPEATS))
        batch.replace(self._named(batch.frame))
        if not self.options.keep_formulas and b"=" in data:
            _unwrap_formulas(batch)
        self.columns.note_on(batch)
        if self.shape.omits:
            batch.warn("empty in the rows that end before them", self.columns.names[self.shape.named :])
        batch.lineage = self.columns.lineage
        empty = [row for row in proven.empty if row < parsed.span and row not in taken]
        return batch, parsed.used, parsed.blank + empty

    def _prove(self, lines: Lines) -> _Proven:
        dialect, shape = self.dialect, self.shape
        nowhere = pl.repeat(False, len(lines.texts), eager=True)
        proven = _Proven(lines.is_plain, nowhere, lines.offsets[1:], (~lines.is_plain).arg_true())
        min_odd = MIN_ODD_LINES * max(len(lines.texts) // LINES_A_STEP, 1)
        if len(proven.odd) < min_odd or dialect.pads_with_a_mark:
            return proven
        loose = []
        if dialect.quote and not lines.has_bare_cr:
            loose.append(self._prove_spanning(lines, proven))
        is_empty = lines.texts.gather(proven.odd).is_in(["", CR])
        proven.empty, proven.odd = proven.odd.filter(is_empty).to_list(), proven.odd.filter(~is_empty)
        split = split_cells(self._plain.ordinary(lines.records(proven.odd)), dialect)
        loose.append(self._fitting(split))
        proven.loose = pl.concat(loose)
        count = _CELLS.list.len()
        misfits = split.filter(~count.is_between(shape.named, max(shape.usual, shape.header)))
        rows, counts = misfits.select(ROW, count)
        faults = {each: self._misfit(each) for each in counts.unique()}
        proven.faults = dict(zip(rows.to_list(), map(faults.__getitem__, counts.to_list()), strict=True))
        proven.odd = proven.odd.filter(~proven.odd.is_in(pl.concat([rows, loose[-1]["row"]]).implode()))
        return proven

    def _prove_spanning(self, lines: Lines, proven: _Proven) -> pl.DataFrame:
        """Take the rows of several lines out of the odd ones. Return those of them that are not plain."""
        records = self._plain.ordinary(self._plain.spanning(lines, proven.odd))
        if not self.options.multiline:
            records = records.filter(self._plain.cannot_be_merged(lines, records, self.shape.named))
        is_plain = self._plain.are_plain(lines, records)
        loose = self._fitting(split_cells(records.filter(~is_plain), self.dialect))
        plain = records.select(ROW, LAST).filter(is_plain)
        in_plain, in_loose = lines.within(plain), lines.within(loose)
        first, last = pl.concat([plain, loose.select(ROW, LAST)]).sort("row")
        proven.is_plain = (lines.is_plain & ~in_loose) | in_plain
        proven.is_inner = (in_plain | in_loose).scatter(first, False)
        proven.ends = proven.ends.scatter(first, lines.offsets.gather(last + 1))
        proven.odd = (~(proven.is_plain | in_loose)).arg_true()
        return loose

    def _fitting(self, split: pl.DataFrame) -> pl.DataFrame:
        """Return the records that have the usual number of cells, and nothing past the last column."""
        split = split.filter(_CELLS.list.len() == self.shape.usual)
        if self.shape.usual == self.shape.columns:
            return split
        past = _CELLS.list.slice(self.shape.columns).list.join("")
        return split.filter(past.str.strip_chars(self.dialect.padding) == "")

    def _parse(self, data: bytes, lines: Lines, proven: _Proven, final: bool) -> _Parsed:
        found, position = _Parsed(len(lines.texts), len(data)), 0
        starts = lines.offsets.gather(proven.odd)
        for row, start in zip(proven.odd.to_list(), starts.to_list(), strict=True):
            while start >= position:
                record = self.dialect.parse(data, start, 2 * self.shape.usual + 10)
                if record.open_ended and not final and len(data) - start <= self.options.max_record_bytes:
                    found.span, found.used = row, start
                    return found
                position = self._take(data, start, record.end, record.cells, row, found)
                row = found.lines[-1] + 1
                if row < found.span and proven.is_inner.item(row):  # that record's beginning is gone
                    start = position
        return found

    def _take(
        self, data: bytes, start: int, end: int, cells: list[bytes] | None, row: int, found: _Parsed
    ) -> int:
        """Add a parsed record to `found`, and return where the next begins."""
        raw = data[start:end].rstrip(b"\r\n")
        verdict = self._judge(raw, cells)
        if verdict is _STRAY:
            end = LINE.match(data, start).end()  # type: ignore[union-attr]
            raw = data[start:end].rstrip(b"\r\n")
            verdict = _ESCAPED if self._needs_escape(raw) else _STRAY
        found.texts[row] = raw
        found.lines += range(row, row + len(data[start:end].splitlines()))
        if isinstance(verdict, list):
            found.cells[row] = verdict
        elif verdict:
            found.faults[row] = verdict
        elif raw != _END_OF_FILE:
            found.blank.append(row)
        return end

    def _needs_escape(self, line: bytes) -> bool:
        """Whether a line with a stray quote would be a row if a backslash escaped quotes."""
        if b'\\"' not in line or self.options.escape or "\\" in (self.dialect.separator, self.dialect.quote):
            return False
        escaping = CsvDialect(self.dialect.separator, structs.replace(self.options, escape="\\"))
        parsed = escaping.parse(line, 0, self.options.max_columns)
        return parsed.open_ended or (parsed.cells is not None and self._fits(parsed.cells))

    def _rows(self, lines: Lines, proven: _Proven, parsed: _Parsed) -> tuple[Sequence[int], pl.DataFrame]:
        """Return the first line of each row, and its cells."""
        if proven.is_plain.all():
            has_inner = proven.is_inner.any()
            rows = (~proven.is_inner).arg_true().to_list() if has_inner else first_rows(parsed.span)
            return rows, self._read_plain([lines.data], lines.is_padded)
        is_free = pl.repeat(True, parsed.span, eager=True).extend_constant(
            False, len(lines.texts) - parsed.span
        )
        is_free.scatter(parsed.lines, False)
        is_plain = proven.is_plain & is_free
        plain = self._read_plain(lines.chosen(is_plain), lines.is_padded)
        parts = [((is_plain & ~proven.is_inner).arg_true(), plain)]
        if proven.loose is not None:
            loose = proven.loose.filter(is_free.gather(proven.loose["row"]))
            parts.append((loose["row"], self._read_loose(loose["cells"])))
        cells = pl.DataFrame(list(parsed.cells.values()), self._schema, orient="row")
        parts.append((pl.Series(list(parsed.cells), dtype=pl.UInt32), cells))
        parts = [part for part in parts if len(part[0])] or parts[:1]
        if len(parts) == 2 and len(parts[1][0]) <= MAX_SPLICED_ROWS and parts[1][0].is_sorted():
            parts = _spliced(*parts)
        firsts, frame = pl.concat([each for each, _ in parts]), pl.concat([each for _, each in parts])
        if firsts.is_sorted():
            return _as_array(firsts, parsed.span), frame
        count = pl.int_range(len(firsts), dtype=pl.UInt32, eager=True)
        by_line = count.clear(parsed.span).scatter(firsts, count)
        return _as_array(by_line.is_not_null().arg_true(), parsed.span), frame.rechunk()[by_line.drop_nulls()]

    def _read_plain(self, rows: Sequence[bytes | memoryview], is_padded: bool) -> pl.DataFrame:
        # Polars takes a buffer that begins with "x^" for zlib, so a header line goes first.
        header = self.dialect.separator.join(self._schema).encode()
        frame = pl.read_csv(
            b"".join([header, b"\n", *rows]),
            separator=self.dialect.separator,
            quote_char=self.dialect.quote or None,
            schema=self._schema,
            empty_string_is_null=False,
        )
        return frame.select(pl.all().str.strip_chars(self.dialect.padding)) if is_padded else frame

    def _read_loose(self, records: pl.Series) -> pl.DataFrame:
        if records.is_empty():
            return pl.DataFrame(schema=self._schema)
        cells, width = cell_texts(records.explode(), self.dialect), self.shape.usual
        return pl.DataFrame({str(number): cells.gather_every(width, number) for number in range(width)})

    def _judge(self, raw: bytes, cells: list[bytes] | None) -> list[str | None] | Fault | None:
        """Return a parsed record's cells, or its fault. None if it is blank."""
        if cells is None:
            return _STRAY
        shape, fits = self.shape, self._fits(cells)
        is_empty_misfit = not fits and not any(cells) and self.dialect.is_blank(raw)
        if is_empty_misfit or (
            not any(cell.strip(b" \t\x1a") for cell in cells) and self.dialect.is_blank_row(raw)
        ):
            return None
        lines = raw.splitlines()
        # Usually a cell of several lines leaves too few separators on the last for it to be a row.
        if len(lines) > 1 and not (fits and self._is_part_of_a_row(lines[-1])):
            filled = [line for line in lines if not self.dialect.is_blank(line)]
            whole = [shape.named <= self.dialect.cells_in_line(line) <= shape.usual for line in filled]
            if not fits and 2 * sum(whole[1:]) >= len(whole) - 1 and any(whole):
                return _STRAY
            are_rows = len(whole) > 1 and whole[0] and whole[-1] and 2 * sum(whole) > len(whole)
            header = (self.layout.header or "").encode()
            if (
                fits
                and are_rows
                and not (self.options.multiline or self.dialect.is_free_text(raw, cells, header))
            ):
                return Fault(_MERGED, detail=f"{len(lines):,} lines")
        if len(raw) > self.options.max_record_bytes:
            return too_long(self.options)
        if fault := encoding_fault(raw):
            return fault
        if not fits and len(cells) == shape.columns:
            return Fault("has a field too few, since the other rows end in a separator")
        if not fits:
            return self._misfit(len(cells))
        if raw.startswith(BOM_UTF8) and self._cells_of(raw[len(BOM_UTF8) :]) in self._headings:
            return _REPEATS
        cells = cells[: shape.usual] + [b""] * (shape.usual - len(cells))
        return [None if isinstance(cell, NullCell) else cell.decode() for cell in cells]

    def _misfit(self, cells: int) -> Fault:
        count = f"{cells:,} field{'s' * (cells != 1)}"
        width = self.shape.columns
        return Fault(f"has {count}, {'the header has' if self._headings else 'most rows have'} {width:,}")

    def _cells_of(self, raw: bytes) -> list[bytes]:
        """The cells of a header line, without the empty ones at its end."""
        cells = self.dialect.parse(raw, 0, self.shape.header).cells or []
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def _is_part_of_a_row(self, line: bytes) -> bool:
        return line.count(self._separator) + 1 < self.shape.named and not self.dialect.is_blank(line)

    def _fits(self, cells: list[bytes]) -> bool:
        shape = self.shape
        if len(cells) >= shape.usual:
            return len(cells) <= max(shape.usual, shape.header) and not any(cells[shape.columns :])
        if shape.omits:
            return len(cells) >= shape.named
        # Without the separator that ends the other rows; not a short row that has it.
        unused = self.columns.unused.issuperset(range(len(cells), shape.columns))
        return len(cells) >= shape.named and bool(cells[-1]) and unused and not any(cells[shape.columns :])

    def _named(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Return the columns that are in use, under their names."""
        columns = frame.get_columns()
        filled = [index for index in self.columns.unused if (columns[index] != "").any()]
        return frames.frame_of({self.columns.names[n]: columns[n] for n in self.columns.in_use(filled)})


def _unwrap_formulas(batch: Batch) -> None:
    columns = frames.columns_of(batch.frame)
    found = {name: text_formulas.unwrapped_column(cells) for name, cells in columns.items()}
    if changed := {name: texts for name, texts in found.items() if texts is not None}:
        batch.replace(frames.frame_of(columns | changed))
        batch.warn('cells such as ="0042" were read as the text inside', list(changed))


def _rows_equal_to(cells: list[bytes], frame: pl.DataFrame) -> list[int]:
    """Return the indexes of the rows that have these cells, and then only empty ones."""
    if not cells:
        return []
    is_equal = pl.Series([True])
    for number, cell in enumerate(cells + [b""] * (frame.width - len(cells))):
        is_equal = is_equal & (frame.to_series(number).fill_null("") == cell.decode())
        if not is_equal.any():
            return []
    return is_equal.arg_true().to_list()


def _spliced(many: _Part, few: _Part) -> list[_Part]:
    """Return slices of two parts in the order of their lines, which saves copying the cells."""
    pieces, start = [], 0
    for index, end in enumerate(many[0].search_sorted(few[0]).to_list()):
        pieces += [_slice(many, start, end), _slice(few, index, index + 1)]
        start = end
    return [*pieces, _slice(many, start, len(many[0]))]


def _slice(part: _Part, start: int, end: int) -> _Part:
    return part[0].slice(start, end - start), part[1].slice(start, end - start)


def _as_array(rows: pl.Series, span: int) -> Sequence[int]:
    """Return sorted rows below `span`. It is quicker to leave a few out of all than to convert the others."""
    if 10 * (span - len(rows)) > span:
        return array("I", rows.to_list())
    return rows_without(span, pl.repeat(True, span, eager=True).scatter(rows, False).arg_true().to_list())
