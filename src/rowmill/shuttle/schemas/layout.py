"""The `#layout` tab: the log key, and a row for each event."""

from collections.abc import Callable, Collection
from difflib import get_close_matches
from typing import Any

from msgspec import Struct

from rowmill.model.errors import suggestion
from rowmill.shuttle.schemas.parsing import ARROW
from rowmill.shuttle.schemas.tabs import Block, Cell

EMPTY, ANYTHING = "$empty", "or($empty,$nonempty)"


class Layout(Struct, frozen=True):
    log_key: list[Cell] = []
    events: list[dict[str, Any]] = []
    header: list[Cell] = []
    """Only format 1 lists its headers here."""


def read_layout(block: Block, fields: Collection[str]) -> Layout:
    """Format 2."""
    if not (runs := _runs(block, fields, ["logKey"], ["incaseHeader", "body"])) or not block.rows:
        return Layout()
    names, *rows = block.rows
    keys, headers = (_named(block, names, runs[tag], fields) for tag in ("logKey", "incaseHeader"))
    events = []
    for row in rows:
        cells = {name: block.exact(block.tab.at(row, column)) for column, name in headers.items()}
        rules = {name: _unless_bypassed(cell) for name, cell in cells.items() if cell and name in fields}
        key, body = _cells(block, row, keys), _cells(block, row, runs["body"])
        if any(key) or any(body) or rules:
            events.append(_event(block, key, body, rules))
    return Layout(list(keys.values()), events)


def read_old_layout(
    block: Block, fields: Collection[str], action_keys: list[Cell], translate: Callable[[Cell, str], Cell]
) -> Layout:
    """Format 1, in which the row of field names may be left out."""
    if not (runs := _runs(block, fields, ["action", "header"], ["body"])) or not block.rows:
        return Layout()
    first = [block.tab.at(block.rows[0], column) for column in runs["action"]]
    named = [cell.holding(name.strip()) for cell in first if cell for name in cell.split(":")]
    # An event may be called as a field is, but hardly as the key's own field.
    has_names = all(name in fields for name in named) and (
        not named or not action_keys or any(name in action_keys for name in named)
    )
    log_key, rows = (named or action_keys, block.rows[1:]) if has_names else (action_keys, block.rows)
    if not log_key:
        block.refuse(first[0], "name the key's field here, or mark it #action_key in the dictionary")
    if has_names and any(_cells(block, block.rows[0], runs["header"])):
        headers = _named(block, block.rows[0], runs["header"], fields)
    else:
        headers = _named_by_events(block, runs["header"], fields)
    events = []
    for row in rows:
        key, body = _cells(block, row, runs["action"][: len(log_key) or 1]), _cells(block, row, runs["body"])
        cells = dict(zip(headers.values(), _cells(block, row, headers), strict=True))
        if not any([*key, *body, *cells.values()]):
            continue
        if len(log_key) > 1 and not any(key[1:]):
            parts = [*key[0].rsplit(":", len(log_key) - 1), *[""] * len(log_key)]
            key = [key[0].holding(part.strip()) for part in parts[: len(log_key)]]
        for name, cell in cells.items():
            if cell and cell != name and cell.tags != ["bypass"]:
                block.refuse(cell, f"this cell takes {name}, #bypass or nothing, not {cell}")
        rules = {
            name: cell.holding(ANYTHING if cell else EMPTY)
            for name, cell in cells.items()
            if cell != name and (cell or name not in log_key)
        }
        events.append(_event(block, key, [_translated(cell, translate) for cell in body], rules))
    return Layout(log_key, events, list(headers.values()))


def _runs(
    block: Block, fields: Collection[str], required: list[str], optional: list[str]
) -> dict[str, list[int]] | None:
    """A tag's columns last until the next tag. From one with a title of its own, they may be comments."""
    if not (starts := block.find(required, optional)):
        return None
    runs: dict[str, list[int]] = {tag: [] for tag in (*required, *optional)}
    opened = {column: tag for tag, column in starts.items()}
    tag, in_comments = None, False
    for column in block.columns:
        title = block.tab.at(block.tag_row, column)
        tag = opened.get(column, tag)
        in_comments = column not in opened and (in_comments or bool(title))
        cells = (block.tab.at(row, column) for row in block.rows)
        if tag and (not in_comments or any(_names_a_field(cell, fields) for cell in cells)):
            runs[tag].append(column)
    return runs


def _names_a_field(cell: Cell, fields: Collection[str]) -> bool:
    """Whether a cell names a field, or nearly: a misspelt name must be reported, not taken for a comment."""
    name = cell.partition(ARROW)[0].strip()
    return name in fields or (name.isidentifier() and bool(get_close_matches(name, fields, 1, 0.85)))


def _named(block: Block, row: int, columns: list[int], fields: Collection[str]) -> dict[int, Cell]:
    names: dict[int, Cell] = {}
    for column in columns:
        name = block.tab.at(row, column)
        if name in names.values():
            block.refuse(name, f"{name} has two columns")
        elif name in fields:
            names[column] = name
        elif name:
            block.refuse(name, f"this row names fields, and {name} is none: {suggestion(name, fields)}")
            names[column] = name
        elif column == columns[0] and any(block.tab.at(each, column) for each in block.rows):
            block.refuse(name, "this column needs a field's name, in the row after the tags")
    return names


def _named_by_events(block: Block, columns: list[int], fields: Collection[str]) -> dict[int, Cell]:
    names: dict[int, Cell] = {}
    for column in columns:
        cells = [block.tab.at(row, column) for row in block.rows]
        if not (name := next((cell for cell in cells if cell in fields), None)):
            block.refuse(cells[0], "no row of this column names a field of the dictionary")
        elif name in names.values():
            block.refuse(name, f"{name} has two columns")
        else:
            names[column] = name
    return names


def _cells(block: Block, row: int, columns: Collection[int]) -> list[Cell]:
    return [block.exact(block.tab.at(row, column)) for column in columns]


def _event(block: Block, key: list[Cell], body: list[Cell], rules: dict[Cell, Cell]) -> dict[str, Any]:
    if key and not any(key):
        block.refuse(key[0], "this row has no key: each event takes one row")
    return {"key": key, "body": list(filter(None, body)), "rules": rules}


def _unless_bypassed(rule: Cell) -> Cell:
    return rule.holding(ANYTHING) if rule.lower() == "#bypass" else rule


def _translated(cell: Cell, translate: Callable[[Cell, str], Cell]) -> Cell:
    name, _, rule = map(str.strip, cell.partition(ARROW))
    return cell.holding(f"{name} {ARROW} {translate(cell.holding(rule), name)}") if rule else cell
