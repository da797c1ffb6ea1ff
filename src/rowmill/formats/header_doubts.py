"""The reasons to doubt that a row is a table's header. Each is a sentence for the user, or None."""

import re
from collections import Counter
from itertools import pairwise

from rowmill.formats.cell_kinds import (
    is_common_name,
    is_identifier_name,
    is_missing,
    is_value,
    is_year,
    kind_of,
    looks_joined,
    promised_kind,
    shape_of,
)
from rowmill.formats.row import Row
from rowmill.model.message import Message, Public
from rowmill.model.values import quoted

NEAR_ROWS = 20
"""How many rows below a candidate are compared with it, cell by cell."""

_TITLE_MARK = re.compile(
    r"^(#|//|[-=*`]{3})|:( |$)|(\S+ ){3}|\b(19|20)\d\d\b|\b(data|export|list|report|sheet|summary|table)\b",
    re.IGNORECASE,
)
_FIGURES = re.compile(r"[+(]?\d|(?=.*\d)[0-9a-f]{8,}$")
"""Matches the start of text such as 5 kg, 31 Jan or a phone number, and a digest."""


def title_doubt(above: list[Row], header: Row, below: list[Row]) -> str | None:
    """Doubt a title: the single cells `above` may be the header and first records of a narrower table."""
    last = above[-1]
    adjacent = last.line + 1 == header.line
    singles_below = (
        any(len(row.cells) == 1 for row in below)
        or 3 * sum(row.width == 1 for row in below) >= len(below) > 0
    )
    if adjacent and re.fullmatch(r"\w+", last.first) and (last.first.islower() or singles_below):
        return _either(last, header)
    is_split_otherwise = len(re.split(r"[,;|\t]", last.first)) == header.width > 1 and " " not in last.first
    if adjacent and is_split_otherwise and not (_common_names(header) or _stands_above_values(header, below)):
        return _either(last, header)
    return None if _are_titles(above, header, below[:NEAR_ROWS]) else _either(above[0], header)


def _are_titles(above: list[Row], header: Row, below: list[Row]) -> bool:
    is_typed, names = _stands_above_values(header, below), _common_names(header)
    set_apart = _is_set_apart(above[-1], header, below)
    if header.spaced:  # like "Smith, John"
        is_table = is_typed or names > 1
        return is_table and (_is_title(above[0]) or set_apart or len(above) == 1)
    if _is_title(above[0]) or set_apart or names > 1 or (is_typed and names):
        return True
    if len(above) == 1 and (is_typed or names or len(above[0].cells) > 1):
        return True
    begins_like_a_column = above[0].first.islower() or is_common_name(above[0].first)
    has_a_sign = is_typed or names > 0 or header.width > 2 or any(map(_is_title, above))
    return has_a_sign and not begins_like_a_column


def records_above_doubt(above: list[Row], header: Row, below: list[Row]) -> str | None:
    """Doubt a header that names the schema's fields, if a row above it could be one of the records."""
    patterns = {_pattern(row) for row in below[:NEAR_ROWS]} if above else set()
    for row in above:
        if row.width != header.width or row.first.endswith(":") or _pattern(row) not in patterns:
            continue
        is_detail = _is_title(above[0]) or _is_set_apart(above[-1], header, below)
        if any(map(is_value, row.filled)) or not is_detail:
            return Public(
                f"line {row.line:,} could be a record, but stands above the header at line {header.line:,}"
            )
    return None


def header_doubt(above: list[Row], header: Row, below: list[Row]) -> str | None:
    """Doubt the first row of the table, if it may be a note or a record."""
    if doubt := _width_doubt(header, below):
        return doubt
    if later := _header_below_details(header, below) or _header_below_notes(above, header, below):
        return _either(header, later)
    if cell := _value_of_a_record(header, below[:NEAR_ROWS]) or _cell_like_its_column(header, below):
        return Message(
            "line {} looks like a record, not a header: it has {}", Public(f"{header.line:,}"), quoted(cell)
        )
    return None


def shift_doubt(header: Row, below: list[Row]) -> str | None:
    """Most rows have more cells than the header. Either they end in a separator, or it lacks one."""
    size = len(header.cells)
    longer = [row for row in below if len(row.cells) > size]
    if 2 * len(longer) <= len(below):
        return None
    usual = Counter(len(row.cells) for row in longer).most_common(1)[0][0]
    rows = [row for row in longer if len(row.cells) == usual]
    if 2 * sum(row.width > size for row in rows) > len(rows):
        return None  # they do not fit the header, so they are rejected
    if filled := next((row for row in rows if row.width > size), None):
        sign: str = Public(f"line {filled.line:,} has a value past the last name")
    elif not (sign := _misplaced_name(header, rows[:NEAR_ROWS])):
        return None
    counts = f"has {size:,} names, but the rows have {usual:,} cells"
    return Message("{}, and {}", Public(f"the header, at line {header.line:,}, {counts}"), sign)


def omits_last_cells(header: Row, below: list[Row]) -> bool:
    """Whether the rows leave out their last empty cells, rather than some of them being damaged.

    The first row and most others are short, and no full one ends in an empty cell. One row alone may have
    been cut off. An empty name among the others may be a separator too many.
    """
    named = header.width
    short = sum(1 < len(row.cells) < named for row in below)
    if short < len(below) - short + 2 or not 1 < len(below[0].cells) < named:
        return False
    writes_empty_cells = any(len(row.cells) >= named > row.width for row in below)
    return len(header.filled) == named and not (writes_empty_cells or _has_full_blank_row(header, below))


def _has_full_blank_row(header: Row, below: list[Row]) -> bool:
    """Whether a row of only separators shows that rows have a cell for each name, and so for no other."""
    return any(row.blank_above >= header.width > 1 for row in below)


def omission_doubt(header: Row, below: list[Row]) -> str | None:
    """Doubt that the cells which the rows lack are their last ones, or that the wider row is their header."""
    first, near = below[0], below[:NEAR_ROWS]
    is_named_below = _common_names(first) > 1 and all(_common_names(row) < 2 for row in near[1:])
    if (header.spaced and not first.spaced) or is_named_below or _stands_above_values(first, near[1:]):
        return _either(header, first)
    short = [row for row in near if len(row.cells) < header.width]
    full = [row for row in below if len(row.cells) == header.width][:NEAR_ROWS]
    for column, (before, name) in enumerate(pairwise(header.cells)):
        promises_values = promised_kind(name) not in (None, "text") and not _suits(before, column, short)
        suits_the_left = (
            promises_values and _suits(name, column, short) and not _suits(name, column + 1, short)
        )
        if suits_the_left or _suits(before, column, short) is False or _is_shifted(column, short, full):
            counts = f"has {header.width:,} names, but line {first.line:,} has {len(first.cells):,} cells"
            return Message(
                "{}, and {} does not suit the values under it",
                Public(f"the header, at line {header.line:,}, {counts}"),
                quoted(name if suits_the_left else before),
            )
    return None


def _is_shifted(column: int, short: list[Row], full: list[Row]) -> bool:
    """Whether the short rows have, in a column, only the kinds of cell that full rows have in the next."""
    found, own, following = (
        {kind_of(cell) for cell in _column(index, rows) if not is_missing(cell)}
        for index, rows in ((column, short), (column, full), (column + 1, full))
    )
    return bool(found and own) and found.isdisjoint(own) and found <= following


def lacks_row_name(header: Row, below: list[Row]) -> bool:
    """Whether each row begins with a name that has no heading, as R's `write.table` writes them.

    R quotes the header and the row names, which are unique. In a quoted header a missing separator shows,
    since it leaves a quote inside a name.
    """
    size, near = len(header.cells), below[:NEAR_ROWS]
    rows = [row for row in below if len(row.cells) == size + 1]
    if not (header.quoted and len(header.filled) == size and len(rows) > 1 and rows[0] is below[0]):
        return False
    if 2 * sum(row.width > size for row in rows) <= len(below) or _has_full_blank_row(header, below):
        return False
    row_names = {row.cells[0] for row in rows if row.quoted and row.cells[0]}
    if len(row_names) < len(rows) or any(re.search(r'"|\w[,;|\t]\w', name) for name in header.cells):
        return False
    # These are signs that the first name stands above its own column, or is the first of the row names.
    first = header.cells[0]
    is_of_first_column = is_identifier_name(first) and not any(re.search(r"\d", row.cells[1]) for row in rows)
    is_row_name = all(shape_of(first) == shape_of(name) for name in row_names)
    is_unsuited = any(_suits(name, column, near) is False for column, name in enumerate(header.cells, 1))
    return not (is_of_first_column or is_row_name or is_unsuited)


def _misplaced_name(header: Row, rows: list[Row]) -> str:
    """Goes from the right: a name that suits only its own column shows that those before it are right."""
    for column, name in reversed(list(enumerate(header.cells))):
        own, following = _suits(name, column, rows), _suits(name, column + 1, rows)
        if own is False and following is not False:
            return Message("{} does not suit the values under it", quoted(name))
        if own and (following is False or (following is None and promised_kind(name) != "text")):
            break
        if looks_joined(name) or re.search(r"\w[,;|\t]\w", name):
            return Message("{} looks like two names", quoted(name))
    return ""


def _suits(name: str, column: int, rows: list[Row]) -> bool | None:
    """Whether a column has values of the kind that a name promises; None if either says nothing."""
    promised, cells = promised_kind(name), _column(column, rows)
    if not (promised and cells):
        return None
    kinds = set(map(kind_of, cells))
    has_figures = kinds == {"text"} and re.search(r"(^| )\d", cells[0])  # such as 2.50 EUR, or Jan 31
    is_spelt_otherwise = has_figures and promised in ("number", "date")
    return None if is_spelt_otherwise else promised in kinds


def _width_doubt(header: Row, below: list[Row]) -> str | None:
    is_width_shown = any(row.blank_above == len(header.cells) > 1 for row in below)
    if not below or is_width_shown or omits_last_cells(header, below):
        return None
    usual, count = Counter(len(row.cells) for row in below).most_common(1)[0]
    fitting = [
        row
        for row in below
        if len(row.cells) >= header.width >= row.width or len(row.cells) == len(header.cells)
    ]
    first_usual = next(row for row in below if len(row.cells) == usual)
    if count > max(len(fitting), 1) and all(row.line < first_usual.line for row in fitting):
        return Public(
            f"line {header.line:,} has {len(header.cells)} cells, but most lines below it have {usual}"
        )
    return None


def _header_below_details(first: Row, below: list[Row]) -> Row | None:
    """A spreadsheet pads export details to the table's width, so they could pass for its header."""
    labelled = first.first.endswith(":") or any(map(is_value, first.filled))
    widest = max((row.width for row in below), default=0)
    if not labelled and first.width >= widest:
        return None
    previous = first
    for row, after in pairwise(below[: NEAR_ROWS + 1]):
        is_full = len(row.filled) >= max(widest - 1, 2) and row.width == widest
        if is_full and not any(map(is_value, row.filled)):
            set_apart = (
                row.line > previous.line + 1
                or first.first.endswith(":")
                or (first.width < widest and (labelled or previous is not first))
            )
            return row if set_apart or any(map(is_value, after.filled)) else None
        if row.width == widest and first.width < widest:
            return None
        previous = row
    return None


def _header_below_notes(above: list[Row], first: Row, below: list[Row]) -> Row | None:
    """Notes in a few cells may reach as far as the table does, above a row that is fuller or has names."""
    near = below[:NEAR_ROWS]
    for index, row in enumerate(near[:-1]):
        if len(row.filled) < 2 or any(map(_is_odd_name, row.filled)):
            continue
        before, rest = [first, *near[:index]], near[index + 1 :]
        follows_a_title = bool(above) and not any(is_value(cell) for each in before for cell in each.filled)
        if follows_a_title and not _common_names(first) and _stands_above_values(row, rest):
            return row
        if _has_better_names(row, first, rest) or _is_first_full_row(before, row, rest):
            return row
    return None


def _has_better_names(row: Row, first: Row, rest: list[Row]) -> bool:
    names, first_names = _common_names(row), _common_names(first)
    if names <= max(first_names, 1) or 2 * names < len(row.filled):
        return False
    is_alone = all(_common_names(each) < 2 for each in rest)
    return is_alone and (not first_names or _stands_above_values(row, rest))


def _is_first_full_row(before: list[Row], row: Row, rest: list[Row]) -> bool:
    """Whether a row is the first that fills the table's width, and has a further sign of being a header.

    The sign is needed since a true header with an empty name is also above a fuller row.
    """
    size, first = len(row.filled), before[0]
    if any(len(each.filled) >= size for each in before) or any(len(each.filled) > size + 1 for each in rest):
        return False
    return (
        2 * len(first.filled) <= size > 2
        or (_is_title(first) and not _common_names(first))
        or _common_names(row) > 1
        or _stands_above_values(row, rest)
        or _is_set_apart(before[-1], row, rest)
    )


def _value_of_a_record(header: Row, below: list[Row]) -> str | None:
    """A cell which shows that a row is like those below it. Years and rising numbers may be names."""
    is_series = _is_series(header)
    odd_names = list(filter(_is_odd_name, header.filled))
    if odd_names and not is_series and (not below or all(map(is_value, header.filled))):
        return odd_names[0]
    if not any(_has_values_alike(header, row) for row in below):
        return None
    for column, cell in enumerate(header.cells):
        under = _column(column, below)
        if is_year(cell):
            is_like_those_below = not is_series and bool(under) and all(map(is_year, under))
        elif is_value(cell):
            is_like_those_below = shape_of(cell) in map(shape_of, under)
        else:  # a code, such as SKU-001
            shapes = set(map(shape_of, under))
            is_like_those_below = bool(re.search(r"\d\d", cell)) and shapes == {shape_of(cell)}
        if is_like_those_below:
            return cell
    return None


def _cell_like_its_column(header: Row, below: list[Row]) -> str | None:
    """A weaker sign of a record, which counts only in a row that has no common name and is never repeated."""
    if _common_names(header) or any(row.filled == header.filled for row in below):
        return None
    is_lettered = all(len(cell) < 2 for cell in header.cells)
    has_one_value = sum(map(is_value, header.filled)) == 1
    for column, cell in enumerate(header.cells):
        if not (cell and (under := _column(column, below))):
            continue
        kind, near = kind_of(cell), under[:NEAR_ROWS]
        if is_year(cell):
            is_alike = all(map(is_year, near))
        elif kind in ("email", "uuid") or (kind != "text" and has_one_value):
            is_alike = all(kind_of(each) == kind for each in near)
        else:
            is_alike = kind == "text" and not is_lettered and 20 * under.count(cell) >= len(under)
        if not is_year(cell) and all(map(_FIGURES.match, [cell, *near])):
            is_alike = is_alike or not any(map(is_value, near))
        if is_alike and (kind in ("email", "uuid") or not _has_text_above_values(header, below[:NEAR_ROWS])):
            return cell
    return None


def _has_text_above_values(row: Row, below: list[Row]) -> bool:
    """Like `_stands_above_values`, but a year is no name."""
    return _stands_above_values(Row(row.line, ["" if is_year(cell) else cell for cell in row.cells]), below)


def _is_odd_name(cell: str) -> bool:
    return is_value(cell) and not is_year(cell)


def _is_series(row: Row) -> bool:
    """Whether a row's values are all years, all dates or times, or at least three whole numbers that rise."""
    values = list(filter(is_value, row.filled))
    if len(values) > 1 and (all(map(is_year, values)) or {*map(kind_of, values)} in ({"date"}, {"time"})):
        return True
    if not all(map(str.isdecimal, values)):
        return False
    rises = all(int(one) < int(other) for one, other in pairwise(values))
    return rises and (len(values) > 2 or values == ["0", "1"])


def _has_values_alike(one: Row, other: Row) -> bool:
    pairs = zip(one.cells, other.cells, strict=False)
    return all(is_value(a) == is_value(b) or (is_missing(a) or is_missing(b)) for a, b in pairs)


def _stands_above_values(row: Row, below: list[Row]) -> bool:
    """Whether one of a row's cells is text, and most of those under it are values."""
    for column, cell in enumerate(row.cells):
        under = _column(column, below)
        if not (is_missing(cell) or _is_odd_name(cell)) and 2 * sum(map(is_value, under)) > len(under):
            return True
    return False


def _is_set_apart(before: Row, row: Row, below: list[Row]) -> bool:
    """Whether a blank line stands above a row, in a file that does not have one above every row."""
    return row.line > before.line + 1 and any(b.line == a.line + 1 for a, b in pairwise([row, *below]))


def _is_title(row: Row) -> bool:
    return _TITLE_MARK.search(row.first[:200]) is not None


def _common_names(row: Row) -> int:
    return sum(map(is_common_name, row.filled))


def _pattern(row: Row) -> tuple[str, ...]:
    return tuple(shape_of(cell) if is_value(cell) else "" for cell in row.cells[: row.width])


def _column(column: int, rows: list[Row]) -> list[str]:
    return [row.cells[column] for row in rows if column < len(row.cells) and row.cells[column]]


def _either(one: Row, other: Row) -> str:
    return Public(f"line {one.line:,} or line {other.line:,} could be the header")
