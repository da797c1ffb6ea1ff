"""The table on one sheet: its header, and its rows as batches. A record's line is its row's number."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from itertools import product
from operator import itemgetter
from typing import Any

from msgspec import structs
from python_calamine import CellError

from rowmill.formats.base import ReadOptions
from rowmill.formats.header import (
    LAST_ROWS,
    SAMPLE_ROWS,
    Columns,
    describe,
    find_header,
    joined_header,
    matching_row,
    note_blank_rows,
    split_top,
    totals_fault,
)
from rowmill.formats.row import Row
from rowmill.formats.sheets.book import NoValue, Sheet
from rowmill.model import values
from rowmill.model.batch import Batch, Origin, first_rows
from rowmill.model.message import Public
from rowmill.model.names import OnlyNames, match_names
from rowmill.model.protocols import Context
from rowmill.model.reject import Fault, Layout

ROWS_A_BATCH = 20_000
MAX_EXACT = 2.0**53
"""Below this, a float holds every whole number."""


class SheetRows:
    """The rows of a sheet that are not blank."""

    def __init__(self, sheet: Sheet, options: ReadOptions) -> None:
        self.title, self.merges = sheet.title, sheet.merges
        self.lines = [line for line, cells in enumerate(sheet.cells, 1) if _is_filled(cells)]
        self.cells = [sheet.cells[line - 1] for line in self.lines]
        self.sample = self.as_text(0, bisect_left(self.lines, options.header_lines.stop) + SAMPLE_ROWS)

    def as_text(self, start: int, stop: int) -> list[Row]:
        rows = zip(self.lines[start:stop], self.cells[start:stop], strict=True)
        return [Row(line, [_text(_value(cell)) for cell in cells]) for line, cells in rows]

    def rank(self, expected: Sequence[str]) -> int:
        """How likely it is to be the sheet that is meant: 3 matches the schema, 2 is a table, 0 is empty."""
        if matching_row(self.sample, expected) is not None:
            return 3
        return 2 if sum(len(row.filled) > 1 for row in self.sample) > 1 else int(bool(self.lines))


class SheetTable:
    def __init__(self, name: str, rows: SheetRows, options: ReadOptions, context: Context) -> None:
        """Find the header of a sheet that is not empty. `name` stands for the sheet in messages."""
        self.name, self.title = name, rows.title
        self._rows, self._options, self._context = rows, options, context
        self._stop = max(len(rows.lines) - (options.skip_footer or 0), 1)
        sample = rows.sample[: self._stop]
        index = find_header(name, sample, options, context.expected_names)
        self._titles, self.header_rows = split_top(sample, index, options)
        self._start = 0 if index is None else index + 1
        header = _header(self.header_rows, rows) if self.header_rows else None
        self._columns = columns = Columns(name, header, len(sample[0].cells), options, context)
        body = rows.cells[self._start : self._stop]
        filled = [n for n in columns.unused if any(cells[n] not in (None, "") for cells in body)]
        self.places = {columns.names[n]: n for n in columns.in_use(filled)}
        """Each column's name, with its index in the sheet."""
        self._clocks: dict[int, bool] = {}
        self._headings = {name: columns.headings[n] for name, n in self.places.items()}

    def spell_like(self, other: "SheetTable") -> None:
        """Give the columns that another table has too its spelling and its order."""
        found = match_names(list(other.places), self.places)
        shared = {name: self.places.pop(spelling) for name, spelling in found.items()}
        self.places = shared | self.places
        self._headings |= {name: other._headings[name] for name in shared}

    def batches(self, source: str, day_zero: date | None) -> Iterator[Batch]:
        """Yield at least one batch. `source` is the workbook's name."""
        rows = self._rows
        footer = rows.as_text(self._stop, len(rows.lines))
        self._context.warn(Public("passed over above the header"), describe(self._titles, self.name))
        self._context.warn(Public("dropped as the footer"), describe(footer, self.name))
        headings = values.encode([self._headings[name] for name in self.places]).decode()
        layout = structs.replace(self._options.layout("xlsx", headings), day_zero=day_zero)
        for start in range(self._start, max(self._stop, self._start + 1), ROWS_A_BATCH):
            batch = self._batch(source, layout, range(start, min(start + ROWS_A_BATCH, self._stop)))
            if start == self._start:
                self._columns.note_on(batch)
                below = rows.lines[max(start - 1, 0) :]
                note_blank_rows(batch, self.name, below[-1] - below[0] + 1 - len(below))
                batch.read, batch.dropped = batch.read + len(footer), len(footer)
            yield batch

    def _batch(self, source: str, layout: Layout, indexes: range) -> Batch:
        """Return the rows at these indexes, with those rejected that are no records or lack a value."""
        span, expected = slice(indexes.start, indexes.stop), self._context.expected_names
        wanted = (
            match_names(expected, self.places).values() if isinstance(expected, OnlyNames) else self.places
        )
        by_column = list(zip(*self._rows.cells[span], strict=True))
        table, faults = {}, dict[int, Fault]()
        for name, place in self.places.items():
            cells = by_column[place] if by_column else ()
            kinds = set(map(type, cells))
            if date in kinds and self._has_clocks(place):  # calamine gives a time at midnight as a date
                cells = tuple(
                    [datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells]
                )
            table[name] = _values(cells, kinds)
            if name in wanted and any(issubclass(kind, NoValue | CellError) for kind in kinds):
                faults = _problems(name, table[name]) | faults
        for row in self.header_rows:
            faults |= _repeats(list(table.values()), [row.cells[n] for n in self.places.values()])
        origin = _origin(source, layout, self._rows.lines[span], table)
        origin.sources = None if self.name == source else [self.name] * len(indexes)
        batch = Batch(origin, first_rows(len(indexes)), by_field=table)
        batch.lineage = self._columns.lineage
        batch.reject(dict(sorted((self._totals(indexes) | faults).items())))
        return batch

    def _has_clocks(self, place: int) -> bool:
        """Whether any cell of a column is a date with a time of day."""
        if place not in self._clocks:
            body = self._rows.cells[self._start : self._stop]
            self._clocks[place] = datetime in map(type, map(itemgetter(place), body))
        return self._clocks[place]

    def _totals(self, indexes: range) -> dict[int, Fault]:
        """Return a fault for each of a batch's rows that is among the table's last, and looks like totals."""
        first = max(indexes.start, self._stop - LAST_ROWS)
        last = self._rows.as_text(first, indexes.stop) if self._options.skip_footer is None else []
        faults = {at: totals_fault(row.cells) for at, row in enumerate(last, first - indexes.start)}
        return {at: fault for at, fault in faults.items() if fault}


def _header(header_rows: list[Row], sheet: SheetRows) -> list[str]:
    """Return each column's name. Where a sheet has merged cells, they tell how far a group's name reaches."""
    if len(header_rows) == 1 or not sheet.merges:
        return joined_header(header_rows).cells
    first, last = header_rows[0].line, header_rows[-1].line
    texts = {row.line: row.cells for row in sheet.sample}
    grid = {line: list(texts.get(line) or [""] * len(texts[first])) for line in range(first, last + 1)}
    for (top, left), (bottom, right) in sheet.merges:
        if top + 1 in texts and (lines := range(max(top + 1, first), min(bottom + 1, last) + 1)):
            for column, line in product(range(left, min(right + 1, len(texts[first]))), lines):
                grid[line][column] = texts[top + 1][left] if line == lines.start else ""
    return [" ".join(filter(None, column)) for column in zip(*grid.values(), strict=True)]


def _is_filled(row: list[Any]) -> bool:
    if row[0] is None and row.count(None) == len(row):  # a stray cell can have a million such rows above it
        return False
    for cell in row:  # noqa: SIM110  # a generator takes three times as long
        if cell is not None and (type(cell) is not str or cell.strip()):
            return True
    return False


def _values(cells: Sequence[Any], kinds: set[type]) -> list[Any]:
    """Return the `_value` of each cell of a column, whose types are `kinds`."""
    if kinds == {float} and max(map(abs, cells)) < MAX_EXACT:
        return [int(cell) if cell.is_integer() else cell for cell in cells]
    is_done = kinds.isdisjoint((float, CellError, timedelta)) and not (str in kinds and "" in cells)
    return list(cells if is_done else map(_value, cells))


def _value(cell: Any) -> Any:
    if (kind := type(cell)) is float:  # a workbook has no other kind of number
        return int(cell) if cell.is_integer() and abs(cell) < MAX_EXACT else cell
    if kind is CellError:
        return NoValue(cell.value)
    if kind is timedelta:
        minutes, seconds = divmod(abs(cell.total_seconds()), 60)
        shown = f"{'-' * (cell < timedelta())}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
        return shown.removesuffix(".000")
    return None if cell == "" else cell


def _text(cell: Any) -> str:
    return (values.text_of(cell) or "").strip()


def _origin(source: str, layout: Layout, numbers: list[int], cells: dict[str, list[Any]]) -> Origin:
    first = numbers[0] if numbers else 1
    texts = values.lenient_lines(list(zip(*cells.values(), strict=True)) or [()] * len(numbers))
    lines = [number - first for number in numbers]
    return Origin(source, layout, texts, lines[-1] + 1 if lines else 0, first, lines=lines)


def _problems(name: str, cells: list[Any]) -> dict[int, Fault]:
    """Return a fault for each cell of a column that has no value."""
    problems = ((index, cell) for index, cell in enumerate(cells) if isinstance(cell, NoValue))
    return {index: Fault(f"the cell {cell.reason}", name, str(cell)) for index, cell in problems}


def _repeats(table: list[list[Any]], header: list[str]) -> dict[int, Fault]:
    """Return a fault for each row that repeats the header."""
    indexes: Iterable[int] = range(len(table[0]) if table else 0)
    for cells, heading in zip(table, header, strict=True):
        if heading[:1].isalpha() and heading not in ("true", "false"):  # then only text can be like it
            indexes = [index for index, cell in enumerate(cells) if type(cell) is str and heading in cell]
            break
    for cells, heading in zip(table, header, strict=True):
        indexes = [index for index in indexes if _text(cells[index]) == heading]
    return dict.fromkeys(indexes, Fault("repeats the header"))
