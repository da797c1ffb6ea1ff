"""Reading one sheet of an xlsx, xls or ods workbook. A record's line is its row's number."""

from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta
from typing import Any, BinaryIO

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from rowmill.formats.base import Decoded, Input, Reader
from rowmill.formats.header import (
    LAST_ROWS,
    SAMPLE_ROWS,
    Columns,
    describe,
    find_header,
    matching_row,
    note_blank_rows,
    totals_fault,
)
from rowmill.formats.row import Row
from rowmill.formats.sheet_scan import unread_cells
from rowmill.model import values
from rowmill.model.batch import Batch, Origin, first_rows
from rowmill.model.errors import RowmillError, suggestion
from rowmill.model.message import Message, Public
from rowmill.model.names import OnlyNames, match_names
from rowmill.model.protocols import Split
from rowmill.model.reject import Fault, Layout

ROWS_A_BATCH = 20_000

Rows = list[tuple[int, list[Any]]]
"""The rows that are not blank, each with its number, and with its cells as calamine gives them."""


class _Problem(str):
    """A cell that holds no value. It is the cell's text, and knows the reason."""

    reason = "is an error"


class _Uncalculated(_Problem):
    reason = "is a formula that was never calculated: open the workbook in a spreadsheet, and save it"


class WorkbookReader(Reader):
    def splits(self, data: Input) -> Iterator[Split | None]:
        rows = all_rows = self._read(data)
        if not rows and self.context.expected_names:
            raise RowmillError.public(f"{data.name} is empty: it has not even a header")
        if not rows:
            return
        skip = self.options.skip_footer
        rows, footer = (
            (rows[: max(len(rows) - skip, 1)], rows[max(len(rows) - skip, 1) :]) if skip else (rows, [])
        )
        above = sum(number < (self.options.header_row or 0) for number, _ in rows)
        sample = _as_text(rows[: above + SAMPLE_ROWS])
        index = find_header(data.name, sample, self.options, self.context.expected_names)
        header = None if index is None else sample[index].cells
        rows = rows if index is None else rows[index + 1 :]
        self.context.warn(Public("passed over above the header"), describe(sample[: index or 0], data.name))
        self.context.warn(Public("dropped as the footer"), describe(_as_text(footer), data.name))
        columns = Columns(data.name, header, len(sample[0].cells), self.options, self.context)
        by_column = list(zip(*(cells for _, cells in rows), strict=True)) or [()] * len(columns.names)
        used = columns.in_use([n for n in columns.unused if any(c not in (None, "") for c in by_column[n])])
        names = [columns.names[n] for n in used]
        table = {columns.names[n]: _values(list(by_column[n])) for n in used}
        layout = self.options.layout("xlsx", values.encode([columns.headings[n] for n in used]).decode())
        expected = self.context.expected_names
        wanted = set(match_names(expected, names).values() if isinstance(expected, OnlyNames) else names)
        heading = None if header is None else [header[n] for n in used]
        last = {row.line: totals_fault(row.cells) for row in _as_text(rows[-LAST_ROWS:]) if skip is None}
        for start in range(0, len(rows) or 1, ROWS_A_BATCH):
            some = {name: cells[start : start + ROWS_A_BATCH] for name, cells in table.items()}
            batch = _batch(
                data.name, layout, [number for number, _ in rows[start : start + ROWS_A_BATCH]], some
            )
            batch.lineage = columns.lineage
            faults = _problems(some, wanted) | _repeats(list(some.values()), heading)
            batch.reject(dict(sorted(faults.items())))
            is_near_end = start + ROWS_A_BATCH + LAST_ROWS > len(rows)
            lines = enumerate(map(batch.origin.line, batch.rows if is_near_end else ()))
            batch.reject({index: fault for index, line in lines if (fault := last.get(line))})
            if start == 0:
                columns.note_on(batch)
                note_blank_rows(batch, batch.origin.source, _blank_rows(all_rows[index or 0 :]))
                batch.read, batch.dropped = batch.read + len(footer), len(footer)
            yield Decoded(batch, start)

    def _read(self, data: Input) -> Rows:
        with data.as_file() as file:
            try:
                book = CalamineWorkbook.from_filelike(file)
                return self._choose(data.name, book, file)
            except PasswordError:
                raise RowmillError.public(f"{data.name} has a password: save a copy without one") from None
            except CalamineError as error:
                raise RowmillError(
                    Message(
                        "cannot read {} as a workbook ({}). If it is text, pass --format csv",
                        Public(data.name),
                        error,
                    )
                ) from error

    def _choose(self, name: str, book: CalamineWorkbook, file: BinaryIO) -> Rows:
        """The sheet that was asked for; else the first that matches the schema, or the first with a table."""
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        titles = [sheet.name for sheet in sheets]
        if self.options.sheet is not None:
            wanted = str(self.options.sheet)
            by_number = {str(number): title for number, title in enumerate(titles, 1)}
            if not (title := match_names([wanted], titles).get(wanted) or by_number.get(wanted)):
                raise RowmillError(
                    Message(
                        "{} has no sheet {}: {}", Public(name), Public(wanted), suggestion(wanted, titles)
                    )
                )
            return _rows(name, book, title, file)
        visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible] or titles
        best: tuple[int, str, Rows] = (0, "", [])
        for title in visible:
            rows = _rows(name, book, title, file)
            sample = _as_text(rows[:SAMPLE_ROWS])
            matches = matching_row(sample, self.context.expected_names) is not None
            rank = 3 if matches else 2 if sum(len(row.filled) > 1 for row in sample) > 1 else int(bool(rows))
            best = max(best, (rank, title, rows), key=lambda choice: choice[0])
            if rank == (3 if self.context.expected_names else 2):
                break
        if others := [title for title in titles if title != best[1] and best[2]]:
            self.context.warn(Public(f"read sheet {best[1]} of {name}; --sheet can name another"), others)
        return best[2]


def _rows(name: str, book: CalamineWorkbook, title: str, file: BinaryIO) -> Rows:
    unread = unread_cells(name, file, title)
    table: list[list[Any]] = book.get_sheet_by_name(title, load_merged_cells=False).to_python(
        False, preserve_errors=True, empty_as_none=True
    )
    width = max([len(table[0]) if table else 0, *(column + 1 for _, column in unread)])
    table += [[] for _ in range(max([0, *(row + 1 for row, _ in unread)]) - len(table))]
    for cells in table if unread else ():
        cells += [None] * (width - len(cells))
    for (row, column), shown in unread.items():
        table[row][column] = (_Uncalculated if shown.startswith("=") else _Problem)(shown)
    return [(number, cells) for number, cells in enumerate(table, 1) if any(map(_is_filled, cells))]


def _is_filled(cell: Any) -> bool:
    return cell is not None and (type(cell) is not str or bool(cell.strip()))


def _values(cells: list[Any]) -> list[Any]:
    """Return the `_value` of each cell of a column."""
    kinds = set(map(type, cells))
    if kinds >= {date, datetime}:  # calamine gives a time at midnight as a date
        cells = [datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells]
    is_done = kinds.isdisjoint((float, CellError, timedelta)) and not (str in kinds and "" in cells)
    return cells if is_done else list(map(_value, cells))


def _value(cell: Any) -> Any:
    if (kind := type(cell)) is float:  # a workbook has no other kind of number
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
    if kind is CellError:
        return _Problem(cell.value)
    if kind is timedelta:
        minutes, seconds = divmod(abs(cell.total_seconds()), 60)
        shown = f"{'-' * (cell < timedelta())}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
        return shown.removesuffix(".000")
    return None if cell == "" else cell


def _as_text(rows: Rows) -> list[Row]:
    return [Row(number, [_text(_value(cell)) for cell in cells]) for number, cells in rows]


def _text(cell: Any) -> str:
    return (values.text_of(cell) or "").strip()


def _batch(source: str, layout: Layout, numbers: list[int], cells: dict[str, list[Any]]) -> Batch:
    first = numbers[0] if numbers else 1
    texts = values.lenient_lines(list(zip(*cells.values(), strict=True)) or [()] * len(numbers))
    lines = [number - first for number in numbers]
    origin = Origin(source, layout, texts, lines[-1] + 1 if lines else 0, first, lines=lines)
    return Batch(origin, first_rows(len(numbers)), by_field=cells)


def _problems(table: dict[str, list[Any]], wanted: set[str]) -> dict[int, Fault]:
    """Return a fault for each row that has a cell without a value in a column that is `wanted`."""
    faults: dict[int, Fault] = {}
    for name, cells in table.items():
        if name in wanted and {_Problem, _Uncalculated} & set(map(type, cells)):
            for index, cell in enumerate(cells):
                if isinstance(cell, _Problem):
                    faults.setdefault(index, Fault(f"the cell {cell.reason}", name, str(cell)))
    return faults


def _repeats(table: list[list[Any]], header: list[str] | None) -> dict[int, Fault]:
    """Return a fault for each row that repeats the header."""
    if not header:
        return {}
    indexes: Iterable[int] = range(len(table[0]))
    if header[0][:1].isalpha() and header[0] not in ("true", "false"):  # then only text can be like it
        indexes = [
            index for index, cell in enumerate(table[0]) if isinstance(cell, str) and header[0] in cell
        ]
    for cells, heading in zip(table, header, strict=True):
        indexes = [index for index in indexes if _text(cells[index]) == heading]
    return dict.fromkeys(indexes, Fault("repeats the header"))


def _blank_rows(rows: Rows) -> int:
    """How many stood between the first of these rows and the last."""
    return rows[-1][0] - rows[0][0] + 1 - len(rows)
