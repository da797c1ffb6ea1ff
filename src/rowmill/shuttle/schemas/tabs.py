"""The tabs of a Sentinel workbook as cells of text, and the tagged blocks on them."""

import re
from collections.abc import Collection, Iterator
from datetime import date, time, timedelta
from difflib import get_close_matches
from itertools import product
from typing import Any, BinaryIO

from msgspec import Struct
from python_calamine import CalamineError, CalamineWorkbook, CellError, MergedCellsNotSupported, PasswordError
from xlsxwriter.utility import xl_rowcol_to_cell

from rowmill.formats.sheet_scan import unread_cells
from rowmill.model.errors import UsageError, cannot
from rowmill.model.names import folded
from rowmill.shuttle.schemas.mistakes import Mistakes
from rowmill.shuttle.schemas.settings import plain
from rowmill.support.location import readable

TAG = re.compile(r"#([A-Za-z][A-Za-z0-9_]*)")
_TABS = ("define", "infra", "dictionary", "layout", "code", "maplist")


class Cell(str):
    """A cell's text, which knows where it stands."""

    location: str
    value: Any = None
    """What the workbook holds."""
    flaw: str | None = None
    """Why the text may not be what was typed."""

    def holding(self, text: str) -> "Cell":
        cell = Cell(text)
        cell.location = self.location
        return cell

    @property
    def tags(self) -> list[str]:
        return [folded(tag) for tag in TAG.findall(self)]


class Tab(Struct, frozen=True):
    location: str
    cells: dict[tuple[int, int], Cell]
    """The cells that hold something, by row and column, in reading order."""

    def at(self, row: int, column: int) -> Cell:
        return self.cells.get((row, column)) or _cell(None, self.location, row, column)


class Block(Struct, frozen=True):
    tab: Tab
    tag_row: int
    rows: list[int]
    """The rows below the tag row that hold something."""
    columns: list[int]
    mistakes: Mistakes

    @property
    def tags(self) -> set[str]:
        return {tag for column in self.columns for tag in self.tab.at(self.tag_row, column).tags}

    def find(self, required: Collection[str], optional: Collection[str] = ()) -> dict[str, int] | None:
        """The first column of each tag; None if one that is required is missing."""
        known = {folded(tag): tag for tag in (*required, *optional)}
        found: dict[str, int] = {}
        strange: dict[str, Cell] = {}
        for column in reversed(self.columns):
            cell = self.tab.at(self.tag_row, column)
            found |= {known[tag]: column for tag in cell.tags if tag in known}
            strange |= {tag: cell for tag in cell.tags if tag not in known}
        for tag in known.values():
            if tag not in found and (close := get_close_matches(folded(tag), strange, 1, 0.8)):
                self.refuse(strange[close[0]], f"there is no tag {strange[close[0]]}: did you mean #{tag}?")
            elif tag not in found and tag in required:
                self.refuse(self.tab.at(self.tag_row, self.columns[0]), f"the tag row has no #{tag}")
        return found if found.keys() >= set(required) else None

    def records(self, required: Collection[str], optional: Collection[str] = ()) -> list[dict[str, Cell]]:
        if not (columns := self.find(required, optional)):
            return []
        records = [{tag: self.tab.at(row, column) for tag, column in columns.items()} for row in self.rows]
        return [record for record in records if any(record.values())]

    def exact(self, cell: Cell) -> Cell:
        """For a cell whose text matters to the letter."""
        if cell.flaw:
            self.refuse(cell, cell.flaw)
        return cell

    def refuse(self, cell: Cell, text: str) -> None:
        self.mistakes.add_at(cell.location, text)


def read_tabs(path: str, mistakes: Mistakes) -> dict[str, Tab]:
    """By tag. The other tabs are not read."""
    name = readable(path)
    try:
        with open(path, "rb") as file:
            book = CalamineWorkbook.from_filelike(file)
            return {
                tag: _tab(book, file, path, title) for tag, title in _titles(book.sheet_names, name, mistakes)
            }
    except OSError as error:
        raise UsageError(cannot(f"read {name}", error)) from error
    except PasswordError:
        raise UsageError(f"{name} has a password: save a copy without one") from None
    except MergedCellsNotSupported:
        raise UsageError(f"rowmill cannot see the merged cells of {name}: save it as xlsx") from None
    except CalamineError as error:
        raise UsageError(
            f"cannot read {name} as a workbook ({error}): give an .xlsx, .xls or .ods"
        ) from error


def _titles(titles: list[str], name: str, mistakes: Mistakes) -> Iterator[tuple[str, str]]:
    tags = {title: [folded(tag) for tag in TAG.findall(title)] for title in titles}
    strange = {each[0]: title for title, each in tags.items() if each and each[0] not in _TABS}
    for tag in _TABS:
        found = (
            [title for title in titles if folded(title) == f"#{tag}"]
            or [title for title in titles if tag in tags[title]]
            or [title for title in titles if folded(title) == tag]
        )
        if found[1:]:
            mistakes.add_at(name, f"the tabs {' and '.join(found)} are both #{tag}: rename one")
        if found:
            yield tag, found[0]
        elif close := get_close_matches(tag, strange, 1, 0.8):
            mistakes.add_at(name, f"there is a tab {strange[close[0]]}: did you mean #{tag}?")


def _tab(book: CalamineWorkbook, file: BinaryIO, path: str, title: str) -> Tab:
    location = f"{readable(path)}, tab {title}"
    unread = unread_cells(readable(path), file, title)
    sheet = book.get_sheet_by_name(title, load_merged_cells=True)
    table = sheet.to_python(False, preserve_errors=True, empty_as_none=True)
    cells = {
        (row, column): cell
        for row, values in enumerate(table)
        for column, value in enumerate(values)
        if value is not None and (cell := _cell(value, location, row, column))
    }
    for (row, column), shown in unread.items():
        cells[row, column] = _cell(shown, location, row, column)
        cells[row, column].flaw = f"{shown} is a formula with no value: type ' before it, to make it text"
    # A merged cell holds for each of its rows. Among tags, or across columns, merging is only for the eye.
    starts = {row for (row, _), cell in cells.items() if cell.lower().startswith("#start")}
    for (top, left), (bottom, right) in sheet.merged_cell_ranges:
        if (merged := cells.get((top, left))) and not starts & {top, top - 1}:
            columns = range(left, right + 1) if merged.tags == ["bypass"] else [left]
            cells |= dict.fromkeys(product(range(top, min(bottom + 1, len(table))), columns), merged)
    return Tab(location, dict(sorted(cells.items())))


def _cell(value: Any, tab: str, row: int, column: int) -> Cell:
    flaw = None
    if isinstance(value, CellError):
        text, flaw = value.value, f"the cell shows the error {value.value}"
    elif isinstance(value, date | time | timedelta):
        text, flaw = str(value), f"this has become a date or time, {value}: type it again after a '"
    elif isinstance(value, float) and value.is_integer():
        text = str(int(value))
        flaw = "a number this long has lost digits: type it again after a '" if abs(value) >= 1e15 else None
    else:
        text = plain(value)
    cell = Cell(text.replace("\u200b", "").replace("\ufeff", "").strip())
    cell.location, cell.value, cell.flaw = f"{tab}, cell {xl_rowcol_to_cell(row, column)}", value, flaw
    return cell


def find_block(tab: Tab, mistakes: Mistakes, name: str = "", required: bool = True) -> Block | None:
    """From `#start` to `#end`, or from `#start_NAME` to `#end_NAME`."""
    start, end = (f"#{word}_{name}".rstrip("_") for word in ("start", "end"))
    if not (first := _marker(tab.cells, start)):
        starts = {cell.lower(): cell for cell in tab.cells.values() if cell.lower().startswith("#start")}
        if close := get_close_matches(start.lower(), starts, 1, 0.9):
            mistakes.add_at(starts[close[0]].location, f"did you mean {start}?")
        elif required or _marker(tab.cells, end):
            mistakes.add_at(tab.location, f"there is no {start} cell")
        return None
    top, left = first
    below = {(row, column): cell for (row, column), cell in tab.cells.items() if row > top and column >= left}
    if not (last := _marker(below, end) or _marker(below, "#end")):
        mistakes.add_at(tab.cells[first].location, f"this {start} has no {end} below it")
        return None
    # Another block may stand beside this one.
    beside = [
        column
        for (row, column), cell in tab.cells.items()
        if column > left and row < last[0] and re.fullmatch(r"(?i)#start_\w+", cell)
    ]
    right = min(beside, default=None)
    inside = [at for at in below if at < last and (right is None or at[1] < right)]
    rows, columns = sorted({row for row, _ in inside}), sorted({column for _, column in inside})
    block = Block(tab, top + 1, rows[1:], columns, mistakes)
    if not block.tags:
        block.refuse(tab.at(top + 1, left), f"the row of tags must come directly after {start}")
        return None
    return block


def _marker(cells: dict[tuple[int, int], Cell], marker: str) -> tuple[int, int] | None:
    """A cell that is only the marker comes before one that has other text, which may be a remark about it."""
    tag = folded(marker[1:])
    found = [at for at, cell in cells.items() if cell.tags == [tag]]
    return min(found, key=lambda at: not TAG.fullmatch(cells[at]), default=None)
