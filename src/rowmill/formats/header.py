"""What stands around the records of a CSV file or a sheet: its header, titles and totals."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import dropwhile, pairwise, zip_longest

from rowmill.formats.base import ReadOptions
from rowmill.formats.cell_kinds import is_value
from rowmill.formats.header_doubts import (
    header_doubt,
    lacks_row_name,
    omission_doubt,
    omits_last_cells,
    records_above_doubt,
    shift_doubt,
    title_doubt,
)
from rowmill.formats.row import Row
from rowmill.model.batch import BLANK_ROWS, Batch
from rowmill.model.errors import RowmillError
from rowmill.model.lineage import copies_of
from rowmill.model.message import Message, Public
from rowmill.model.names import match_names
from rowmill.model.protocols import Context
from rowmill.model.reject import Fault
from rowmill.model.values import quoted

SAMPLE_ROWS = 200
"""How many rows from the top are looked at."""

LAST_ROWS = 3
"""How far from the end totals are looked for."""

_TOTALS = re.compile(r"((grand |sub-?)?totals?|sum|summe|gesamt|totale|totaal):?( ?\(.*\))?", re.IGNORECASE)


def find_header(name: str, rows: list[Row], options: ReadOptions, expected: Sequence[str]) -> int | None:
    """Return the header's index in `rows`, or its last row's; None if there is no header.

    Raises where it would be a guess.
    """
    if options.header_row == 0 or not rows:
        return None
    if told := options.header_lines:
        lines = [row.line for row in rows]
        if absent := [line for line in (told[0], told[-1]) if line not in lines]:
            raise RowmillError.public(
                f"{name}: line {absent[0]:,}, which --header-row names, is empty or missing"
            )
        return lines.index(told[-1])
    matching = matching_row(rows, expected)
    index = first_wide_row(rows) if matching is None else matching
    above, below = rows[:index], rows[index + 1 :]
    header = with_row_name(rows[index], below)
    if matching is None:
        doubt = (title_doubt(above, header, below) if above else None) or header_doubt(above, header, below)
    else:
        doubt = records_above_doubt(above, header, below)
    if doubt:
        advice = _header_advice(rows, header, below, options)
        raise RowmillError(Message("{}: {}. {}", Public(name), doubt, Public(advice)))
    if omits_last_cells(header, below) and (doubt := omission_doubt(header, below)):
        advice = (
            "Pass --header-row with the header's line. "
            "Rows that are shorter than the header are then taken to leave out their last empty cells"
        )
        raise RowmillError(Message("{}: {}. {}", Public(name), doubt, Public(advice)))
    names_only_fields = len(match_names(expected, header.cells)) == len(header.filled) == len(expected)
    if not names_only_fields and (doubt := shift_doubt(header, below)):
        raise RowmillError(
            Message(
                "{}: {}. If the header lacks a separator or a name, add it. If the rows only end in a "
                "separator, pass --header-row {}",
                Public(name),
                doubt,
                Public(header.line),
            )
        )
    return index


def _header_advice(rows: list[Row], header: Row, below: list[Row], options: ReadOptions) -> str:
    """Return what to do about a header that is in doubt."""
    naming = "--header-row with the header's line, with its lines, such as 1-2, or with 0 if there is none"
    size = len(header.cells)
    for upper, lower in pairwise(row for row in rows if abs(row.line - header.line) <= 1):
        if _names_groups(upper, lower):
            return (
                f"If line {upper.line:,} names groups of columns, pass --header-row "
                f"{upper.line}-{lower.line}. If not, pass the header's line, or 0 if there is none"
            )
    may_be_one_column = len(rows[0].cells) == 1 < size or size == 1 < len(rows[-1].cells)
    if may_be_one_column and options.separator is None:
        return f"Pass {naming}. If this is one column with marks in its cells, add --separator tab"
    if below and all(len(row.cells) == size + 1 for row in below):
        return (
            "If the rows begin with row names, as R's write.table writes them, put a separator before the "
            f"header's first name. If the header lacks a separator, or a name, add it. If not, pass {naming}"
        )
    return f"Pass {naming}"


def _names_groups(upper: Row, lower: Row) -> bool:
    """Whether a row has the gaps that merged cells leave, above a row of names."""
    columns = dropwhile(lambda each: not each[0], zip_longest(upper.cells, lower.cells, fillvalue=""))
    has_gaps = any(name and not group for group, name in columns)
    is_as_wide = len(upper.cells) >= len(lower.cells)
    return has_gaps and is_as_wide and len(upper.filled) > 1 and not any(map(is_value, lower.filled))


def with_row_name(header: Row, below: list[Row]) -> Row:
    """Return the header with an empty name in front, if it lacks one for the rows' names. Else itself."""
    return Row(header.line, ["", *header.cells]) if lacks_row_name(header, below) else header


def split_top(rows: list[Row], index: int | None, options: ReadOptions) -> tuple[list[Row], list[Row]]:
    """Return the titles and the header's rows, given what `find_header` has found."""
    if index is None:
        return [], []
    first_line = options.header_lines.start or rows[index].line
    titles = [row for row in rows[:index] if row.line < first_line]
    return titles, rows[len(titles) : index + 1]


def joined_header(rows: list[Row]) -> Row:
    """Return a header's rows as one, with each column's names joined by a space.

    A merged cell has its text in its first column only. So a name that has another below it is a group's,
    and is carried across the empty cells to its right, as far as the next name in its row or a higher one.
    """
    if len(rows) == 1:
        return rows[0]
    names, groups = [], list[str]()
    for column in zip_longest(*(row.cells for row in rows), fillvalue=""):
        parts = [cell.strip() for cell in column]
        levels = [level for level, part in enumerate(parts) if part]
        if levels:
            inherited = groups[: levels[0]]
            parts[: len(inherited)] = inherited
        groups = parts[: max(levels, default=0)]
        names.append(" ".join(filter(None, parts)))
    return Row(rows[0].line, names)


def matching_row(rows: list[Row], expected: Sequence[str]) -> int | None:
    """Return the first of the rows that name the most fields of the schema, if they name enough."""
    counts = []
    for row in rows if expected else ():
        counts.append(len(match_names(expected, row.cells)))
        if counts[-1] == len(expected):
            break
    best = max(counts, default=0)
    if best and (best == len(expected) or best >= max(len(expected) / 2, 2)):
        return counts.index(best)
    return None


def first_wide_row(rows: list[Row]) -> int:
    """Below any single-cell lines that stand above a wider table."""
    for index, row in enumerate(rows):
        if len(row.filled) > 1:
            below = rows[index + 1 :]
            fits = sum(len(each.cells) > 1 and each.width > 1 for each in below)
            # A header with empty names looks like a padded title, but has values right below it.
            named_above = index and len(rows[index - 1].cells) > 1 and is_value(row.first)
            if named_above or (index and len(row.cells) == 2 and not rows[index - 1].cells[0]):
                return index - 1
            return index if below and 2 * fits >= len(below) else 0
    return int(len(rows) > 1 and rows[0].cells[0].startswith("#TYPE "))  # PowerShell's


class Columns:
    """The names of a table's columns. One without a name, at either edge, counts once it has a value."""

    def __init__(
        self, name: str, cells: list[str] | None, width: int, options: ReadOptions, context: Context
    ) -> None:
        """Name the columns from `cells`, the header, which is None if there is none."""
        if width > options.max_columns:
            raise RowmillError.public(
                f"{name} has {width:,} columns, more than the {options.max_columns:,} of --max-columns"
            )
        if cells is None:
            by_schema = len(context.expected_names) == width
            cells = list(context.expected_names) if by_schema else [f"column_{n + 1}" for n in range(width)]
        cells = [cell.strip().strip("\ufeff\u200b") for cell in cells[:width]] + [""] * (width - len(cells))
        named = [index for index, cell in enumerate(cells) if cell] or [0]
        self.unused = {index for index in range(width) if not named[0] <= index <= named[-1]}
        self.names: list[str] = []
        self._made_up: dict[int, str] = {}
        taken, seen = set(cells), Counter[str]()
        for index, cell in enumerate(cells):
            seen[cell] += 1
            name = cell
            if not cell or seen[cell] > 1:
                name = f"{cell}_{seen[cell]}" if cell else f"column_{index + 1}"
                while name in taken:
                    name += "_"
                taken.add(name)
                self._made_up[index] = name
            self.names.append(name)
        self.lineage = copies_of(
            {name: cells[index] for index, name in self._made_up.items() if cells[index]}
        )
        """The header that each renamed repeat had, so that `encrypt` takes it under that name too."""
        self.headings = [cell or name for cell, name in zip(cells, self.names, strict=True)]
        """Like `names`, but a repeated one is as the header has it."""

    def in_use(self, filled: Sequence[int]) -> list[int]:
        """Return the indexes of the columns, given those of `unused` that have now had a value."""
        self.unused -= set(filled)
        return [index for index in range(len(self.names)) if index not in self.unused]

    def note_on(self, batch: Batch) -> None:
        made_up = [name for index, name in self._made_up.items() if index not in self.unused]
        batch.warn("named for an empty or repeated header", made_up)


def totals_fault(last: Sequence[str | None]) -> Fault | None:
    """Return a fault if one of a table's last rows looks like totals, for a run without --skip-footer."""
    label, *rest = [cell.strip() for cell in last if cell and cell.strip()] or [""]
    if len(last) > 1 and _TOTALS.fullmatch(label) and all(map(is_value, rest)):
        return Fault("looks like totals: --skip-footer drops last rows, and --skip-footer 0 delivers it")
    return None


def note_blank_rows(batch: Batch, source: str, count: int) -> None:
    """Tell the summary of blank rows below the header of an input."""
    if count:
        batch.warn(BLANK_ROWS, [f"{count:,} in {source}"])


def describe(rows: Sequence[Row], source: str) -> list[str]:
    """Rows that were passed over, for the summary."""
    return [
        Message("{} {}", Public(f"{source} line {row.line:,}"), quoted(" ".join(row.filled)[:80]))
        for row in rows
    ]
