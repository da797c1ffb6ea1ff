"""The tabs of a Sentinel workbook as cells of text, and the tagged blocks on them."""

import re
from collections.abc import Collection, Iterator
from datetime import date, time, timedelta
from difflib import get_close_matches
from itertools import product
from typing import Any

from msgspec import Struct
from python_calamine import CellError
from xlsxwriter.utility import xl_rowcol_to_cell

from rowmill.formats.sheets.book import NoValue, Sheet, Uncalculated
from rowmill.formats.sheets.opening import open_book
from rowmill.model.errors import RowmillError, UsageError, cannot, text_of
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
        with open(path, "rb") as file, open_book(name, file) as book:
            titles = dict(_titles(book.titles, name, mistakes))
            sheets = list(book.sheets(list(dict.fromkeys(titles.values())), with_merges=True))
    except OSError as error:
        raise UsageError(cannot(f"read {name}", error)) from error
    except RowmillError as error:
        raise UsageError(text_of(error)) from error
    by_title = {sheet.title: sheet for sheet in sheets}
    return {tag: _tab(by_title[title], name) for tag, title in titles.items()}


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


def _tab(sheet: Sheet, name: str) -> Tab:
    location, table = f"{name}, tab {sheet.title}", sheet.cells
    cells = {
        (row, column): cell
        for row, values in enumerate(table)
        for column, value in enumerate(values)
        if value is not None and (cell := _cell(value, location, row, column))
    }
    # A merged cell holds for each of its rows. Among tags, or across columns, merging is only for the eye.
    starts = {row for (row, _), cell in cells.items() if cell.lower().startswith("#start")}
    for (top, left), (bottom, right) in sheet.merges:
        if (merged := cells.get((top, left))) and not starts & {top, top - 1}:
            columns = range(left, right + 1) if merged.tags == ["bypass"] else [left]
            cells |= dict.fromkeys(product(range(top, min(bottom + 1, len(table))), columns), merged)
    return Tab(location, dict(sorted(cells.items())))


def _cell(value: Any, tab: str, row: int, column: int) -> Cell:
    flaw = None
    if isinstance(value, Uncalculated):
        text, flaw = str(value), f"{value} is a formula with no value: type ' before it, to make it text"
    elif isinstance(value, CellError | NoValue):
        text, flaw = str(value), f"the cell shows the error {value}"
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
