"""What stands around the records of a CSV file or a sheet: its header, titles and totals."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct

from rowmill.core.batch import Batch
from rowmill.core.errors import RowmillError
from rowmill.core.names import match_names
from rowmill.core.protocols import Context
from rowmill.core.reject import Fault
from rowmill.core.values import quoted
from rowmill.formats.base import ReadOptions

SAMPLE_ROWS = 200
"""How many rows from the top are looked at."""

_VALUE = re.compile(r"[-+(]?[$€£]? ?\d[\d.,' ]*%?\)?|\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([T ].*)?|\S+@\S+\.\w+")
LAST_ROWS = 3
"""How far from the end totals are looked for."""

_TOTALS = re.compile(r"((grand |sub-?)?totals?|sum|summe|gesamt|totale|totaal):?( ?\(.*\))?", re.IGNORECASE)
_YEAR = re.compile(r"(19|20)\d\d")


class Row(Struct):
    """A row that is not blank, as text."""

    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def width(self) -> int:
        """Without empty cells at its end."""
        return max((number for number, cell in enumerate(self.cells, 1) if cell), default=0)


def find_header(name: str, rows: list[Row], options: ReadOptions, expected: Sequence[str]) -> int | None:
    """The header's index in `rows`; None if there is no header. Raises where it would be a guess."""
    if options.header_row == 0 or not rows:
        return None
    if options.header_row:
        if options.header_row not in (lines := [row.line for row in rows]):
            raise RowmillError(
                f"{name}: line {options.header_row:,}, which --header-row names, is empty or missing"
            )
        return lines.index(options.header_row)
    if (index := matching_row(rows, expected)) is not None:
        return index
    index = first_wide_row(rows)
    doubt = index and _title_doubt(rows[index - 1], rows[index], rows[index + 1 :])
    if doubt := doubt or _doubt(rows[index], rows[index + 1 :]):
        advice = "Pass --header-row with the header's line, or with 0 if there is none"
        one_column = ". If this is one column with marks in its cells, add --separator tab"
        raise RowmillError(f"{name}: {doubt}. {advice}{one_column * (len(rows[0].cells) == 1)}")
    return index


def matching_row(rows: list[Row], expected: Sequence[str]) -> int | None:
    """The first of the rows that name the most fields of the schema, if they name enough."""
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
            named_above = index and len(rows[index - 1].cells) > 1 and any(map(_is_value, row.filled[:1]))
            if named_above or (index and len(row.cells) == 2 and not rows[index - 1].cells[0]):
                return index - 1
            return index if below and 2 * fits >= len(below) else 0
    return int(len(rows) > 1 and rows[0].cells[0].startswith("#TYPE "))  # PowerShell's


def _title_doubt(above: Row, header: Row, below: list[Row]) -> str | None:
    """The title could be the header of a table whose first records have only their first cell."""
    adjacent, title = above.line + 1 == header.line, above.filled[0]
    singles_below = (
        any(len(row.cells) == 1 for row in below)
        or 3 * sum(row.width == 1 for row in below) >= len(below) > 0
    )
    if adjacent and re.fullmatch(r"\w+", title) and (title.islower() or singles_below):
        return f"line {above.line:,} or line {header.line:,} could be the header"
    return None


def _is_value(cell: str) -> bool:
    return _VALUE.fullmatch(cell) is not None


def _doubt(header: Row, below: list[Row]) -> str | None:
    if not below:
        return None
    widths = Counter(len(row.cells) for row in below)
    usual, count = widths.most_common(1)[0]
    fitting = [
        row
        for row in below
        if len(row.cells) >= header.width >= row.width or len(row.cells) == len(header.cells)
    ]
    first_usual = next(row for row in below if len(row.cells) == usual)
    if count > max(len(fitting), 1) and all(row.line < first_usual.line for row in fitting):
        return f"line {header.line:,} has {len(header.cells)} cells, but most lines below it have {usual}"
    if later := _later_header(header, below):
        return f"line {header.line:,} or line {later.line:,} could be the header"
    for column, cell in enumerate(header.cells):
        under = [row.cells[column] for row in below[:20] if column < len(row.cells) and row.cells[column]]
        if _is_value(cell) and not _YEAR.fullmatch(cell) and _shape(cell) in map(_shape, under):
            all_alike = all(
                _is_value(a) == _is_value(b)
                for a, b in zip(header.cells, below[0].cells, strict=False)
                if a and b
            )
            if all_alike:
                return f"line {header.line:,} looks like a record, not a header: it has {quoted(cell)}"
    return None


def _shape(cell: str) -> str:
    return "@" if "@" in cell else re.sub(r"\d+", "0", cell)


def _later_header(first: Row, below: list[Row]) -> Row | None:
    """A spreadsheet pads export details to the table's width, so they could pass for its header."""
    labelled = first.filled[0].endswith(":") or any(map(_is_value, first.filled))
    widest = max(row.width for row in below)
    if not labelled and first.width >= widest:
        return None
    previous = first
    for row, after in pairwise(below[:21]):
        if (
            len(row.filled) >= max(widest - 1, 2)
            and not any(map(_is_value, row.filled))
            and row.width == widest
        ):
            set_apart = (
                row.line > previous.line + 1
                or first.filled[0].endswith(":")
                or (first.width < widest and (labelled or previous is not first))
            )
            return row if set_apart or any(map(_is_value, after.filled)) else None
        if row.width == widest and first.width < widest:
            return None
        previous = row
    return None


class Columns:
    """The names of a table's columns. One without a name, at either edge, counts once it has a value."""

    def __init__(
        self, name: str, cells: list[str] | None, width: int, options: ReadOptions, context: Context
    ) -> None:
        """`cells` is the header; None if there is none."""
        if width > options.max_columns:
            raise RowmillError(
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

    def in_use(self, filled: Sequence[int]) -> list[int]:
        """The indexes of the columns, given those of `unused` that have now had a value."""
        self.unused -= set(filled)
        return [index for index in range(len(self.names)) if index not in self.unused]

    def note_on(self, batch: Batch) -> None:
        made_up = [name for index, name in self._made_up.items() if index not in self.unused]
        batch.note("named for an empty or repeated header", made_up)


def totals_fault(last: list[str]) -> Fault | None:
    """For one of a table's last rows, when --skip-footer does not say what it is."""
    label, *rest = [cell.strip() for cell in last if cell.strip()] or [""]
    if len(last) > 1 and _TOTALS.fullmatch(label) and all(map(_is_value, rest)):
        return Fault("looks like totals: --skip-footer drops last rows, and --skip-footer 0 delivers it")
    return None


def describe(rows: Sequence[Row], source: str) -> list[str]:
    """Rows that were passed over, for the summary."""
    return [f"{source} line {row.line:,} {quoted(' '.join(row.filled)[:80])}" for row in rows]
