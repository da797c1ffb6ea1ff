"""What every kind of workbook gives, and the calls of calamine that all kinds share."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, time
from itertools import chain, product
from typing import Any

from msgspec import Struct
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from rowmill.model.errors import RowmillError

MAX_CELLS = 100_000_000
"""The limit on the rectangle from A1 to a sheet's last cell, all of which is held in memory.

calamine has the same limit on the rectangle from the first cell that is used.
"""

DAY_ZERO_1904 = date(1904, 1, 1)

Merge = tuple[tuple[int, int], tuple[int, int]]
"""The row and column, from 0, of the first and the last cell of a merged range."""

Number = tuple[int, int, float]
"""The row and column, from 0, of a cell, and the number that it stores."""


class HasPassword(Exception):
    """The workbook is encrypted."""


class NoValue(str):
    """A cell that holds no value. It is the cell's text, and knows the reason."""

    reason = "is an error"


class Uncalculated(NoValue):
    reason = "is a formula that was never calculated: open the workbook in a spreadsheet, and save it"


class NegativeDate(NoValue):
    reason = "is a negative date or time, which spreadsheets count in different ways: type it as text"


class Sheet(Struct):
    title: str
    cells: list[list[Any]]
    """Rows of one length, from A1. A cell is None, a `NoValue`, or as calamine gives it.

    Blank rows may all be the same list.
    """
    merges: list[Merge]

    def mark_negative_dates(self, numbers: Iterable[Number]) -> None:
        """Replace the times of day that calamine has made of negative numbers in the style of a date.

        `numbers` is read only if the sheet has a time of day.
        """
        if time in map(type, chain.from_iterable(self.cells)):
            for row, column, number in numbers:
                if number < 0 and type(self.cells[row][column]) is time:
                    self.cells[row][column] = NegativeDate(f"{number:.15g}")


class Book(ABC):
    titles: list[str]
    """The worksheets in their order, without chart sheets and the like."""
    hidden: set[str]
    day_zero: date | None = None
    """The date whose day number is 0, unless the workbook has the usual 1900 system."""

    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def sheets(self, titles: Sequence[str], *, with_merges: bool) -> Iterator[Sheet]:
        """Read these sheets. Finding their merged ranges may take a second pass."""

    def _list_sheets(self, source: CalamineWorkbook) -> None:
        sheets = [sheet for sheet in source.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        self.titles = [sheet.name for sheet in sheets]
        self.hidden = {sheet.name for sheet in sheets if sheet.visible != SheetVisibleEnum.Visible}

    def _read(self, source: CalamineWorkbook, title: str, *, with_merges: bool) -> Sheet:
        try:
            sheet = source.get_sheet_by_name(title, load_merged_cells=with_merges)
        except CalamineError as error:
            if "limit exceeded" in str(error):
                raise self._too_large(title) from None
            raise
        self._require_room(title, *(sheet.end or (0, 0)))
        cells = sheet.to_python(False, preserve_errors=True, empty_as_none=True)
        return Sheet(title, cells, sheet.merged_cell_ranges if with_merges else [])

    def _put(self, sheet: Sheet, rows: range, columns: range, value: NoValue) -> None:
        """Set cells, which may lie beyond the last that calamine has a value for."""
        cells = sheet.cells
        height, width = max(len(cells), rows.stop), max(len(cells[0]) if cells else 0, columns.stop)
        self._require_room(sheet.title, height - 1, width - 1)
        if cells and len(cells[0]) < width:
            for each in cells:
                each += [None] * (width - len(each))
        cells += [[None] * width for _ in range(height - len(cells))]
        for row, column in product(rows, columns):
            cells[row][column] = value

    def _require_room(self, title: str, last_row: int, last_column: int) -> None:
        if (last_row + 1) * (last_column + 1) > MAX_CELLS:
            raise self._too_large(title)

    def _too_large(self, title: str) -> RowmillError:
        return RowmillError.public(
            f"sheet {title} of {self.name} spans more than {MAX_CELLS:,} cells: delete its stray cells"
        )


def stored_number(data: bytes) -> float:
    """Return a number of xls or xlsb: a double in eight bytes, or an RK number in four."""
    if len(data) == 8:
        return float(struct.unpack("<d", data)[0])
    bits = int.from_bytes(data, "little", signed=True)
    is_whole, is_hundredths = bits & 2, bits & 1
    number = bits >> 2 if is_whole else stored_number(struct.pack("<4xi", bits & ~3))
    return number / 100 if is_hundredths else number
