"""Casting the batches of a column so that it has one decimal mark, and one order of day and month."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable

import polars as pl

from rowmill.model import values
from rowmill.model.reject import Fault
from rowmill.model.schema import Field
from rowmill.schema import conventions, numbers
from rowmill.schema.casts import Cells, cast_telling_unusual
from rowmill.schema.conventions import ASSUMED_POINT, DAY_FIRST, DECIMAL_COMMA, MONTH_FIRST

Note = Callable[[str, Iterable[str]], None]

_POINT, _COMMA, _GAP = "[.\uff0e]", "[,\uff0c]", "[.\uff0e'\u2019\\s]"
_SIGNS = r"\s*\D{0,5}\s*"
_POINT_OR_THOUSANDS = rf"^\D*[\d--0]\d{{0,2}}{_POINT}\d{{3}}\D*$"
_PLAIN_AMBIGUOUS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")
_COMMA_SPELLINGS = (
    rf"(?:\d|{_GAP})*{_COMMA}(?:\d{{1,2}}|\d{{4,}})",  # 12,5 and 1.234,50
    rf"(?:0?|\d{{4,}}|\d{{1,3}}(?:{_GAP}\d{{2,3}})+){_COMMA}\d{{3}}",  # 0,234 and 1.234,567
    rf"\d+{_COMMA}\d+[eE][+-]?\d+",  # 1,990E+01
    rf"\d{{1,3}}(?:{_POINT}\d{{3}}){{2,}}",  # 1.234.567
    rf"(?:\d|{_GAP})+{_COMMA}[-\u2013]",  # 12,-
)
_SHOWS_COMMA = rf"^{_SIGNS}(?:{'|'.join(_COMMA_SPELLINGS)}){_SIGNS}$"
_WEEKDAY = r"^\s*(?:[A-Za-z]+day|[A-Za-z]{3,5})?[.,\s]*"
_YEAR_LAST = rf"{_WEEKDAY}[0-9]{{1,2}}[-/. ]\s*[0-9]"
_MONTH, _DAY_ONLY = "(?:0?[1-9]|1[0-2])", "(?:1[3-9]|2[0-9]|3[01])"


def no_note(topic: str, columns: Iterable[str]) -> None:
    """Ignore a note. This is the `Note` of a caller that casts a whole column at once."""


class Caster:
    """Casts as `casts.cast` does, and rejects a cell that its column's other cells put in doubt.

    It knows only the batches that it is given. So it tells `note` what it has found, and the run fails if
    two parts of a column disagree: see `conventions`.
    """

    def __init__(self) -> None:
        self._found: defaultdict[str, set[str]] = defaultdict(set)
        """For each column, the conventions that it has shown."""

    def cast(self, field: Field, cells: Cells, note: Note = no_note) -> tuple[pl.Series, dict[int, Fault]]:
        """Return the values, and the faults by index. `note` is `Batch.warn` or `Context.warn`."""
        column, faults, unusual = cast_telling_unusual(field, cells)
        return column, self._doubted(field, cells, column, unusual, note) | faults

    def doubted(self, field: Field, cells: Cells, note: Note) -> dict[int, Fault]:
        """Return the faults of just the cells that their column puts in doubt.

        This is for a destination that reads the text itself.
        """
        column, _, unusual = cast_telling_unusual(field, cells)
        return self._doubted(field, cells, column, unusual, note)

    def _doubted(
        self, field: Field, cells: Cells, column: pl.Series, unusual: pl.Series, note: Note
    ) -> dict[int, Fault]:
        if cells.native is True:
            return {}
        found = self._found[field.name]
        if _assumes_a_point(field):
            reasons = _doubted_numbers(cells, column, unusual, found)
        elif field.type in ("date", "datetime") and field.format in ("default", "any"):
            reasons = _doubted_dates(cells, column, unusual, found) if len(unusual) else {}
        else:
            return {}
        for topic in sorted(found):
            note(topic, [field.name])
        return {
            index: Fault(reason, field.name, values.quoted(cells.texts[index]))
            for index, reason in reasons.items()
        }


def _assumes_a_point(field: Field) -> bool:
    """Whether 2.500 would be read as 2.5 only because the point is the default."""
    if field.type != "number" or field.decimal_char or field.group_char:
        return False
    return field.scale is None or field.scale >= numbers.GROUP_DIGITS


def _written(cells: Cells, positions: pl.Series) -> pl.DataFrame:
    """The `index` and `text` of those of the chosen cells that were text, not typed values."""
    chosen = pl.DataFrame({"index": positions, "text": cells.texts.gather(positions)})
    return chosen.filter(~cells.native.gather(positions)) if isinstance(cells.native, pl.Series) else chosen


def _matching(written: pl.DataFrame, pattern: str) -> list[int]:
    return written["index"].filter(written["text"].str.contains(pattern)).to_list() if written.height else []


def _doubted_numbers(cells: Cells, column: pl.Series, unusual: pl.Series, found: set[str]) -> dict[int, str]:
    """The reason for each number that a decimal comma puts in doubt. It adds to `found`."""
    if len(unusual) and DECIMAL_COMMA not in found and _matching(_written(cells, unusual), _SHOWS_COMMA):
        found.add(DECIMAL_COMMA)
    if found == {ASSUMED_POINT}:
        return {}
    if not found and cells.native is False and _begins_ambiguously(cells, column):
        found.add(ASSUMED_POINT)
        return {}
    # A look at one byte spares most cells the regular expression.
    fourth_last = cells.texts.cast(pl.Binary).bin.get(-1 - numbers.GROUP_DIGITS, null_on_oob=True)
    suspects = fourth_last == ord(".")
    if len(unusual):
        suspects = suspects.scatter(unusual, True)
    if not suspects.any():
        return {}
    suspects &= column.abs().is_between(1, 1000)  # not 0.125, nor 1234.567
    ambiguous = _matching(_written(cells, suspects.arg_true()), _POINT_OR_THOUSANDS)
    if DECIMAL_COMMA in found:
        reason = "could be read in two ways, as the column has decimal commas: set decimalChar"
        return dict.fromkeys(ambiguous, reason)
    if ambiguous:
        found.add(ASSUMED_POINT)
    return {}


def _begins_ambiguously(cells: Cells, column: pl.Series) -> bool:
    """Whether one of the first few numbers is such as 2.500, which spares a look at the others."""
    first = enumerate(cells.texts.slice(0, 10).to_list())
    return any(text and _PLAIN_AMBIGUOUS.fullmatch(text) and column[at] is not None for at, text in first)


def _doubted_dates(cells: Cells, column: pl.Series, unusual: pl.Series, found: set[str]) -> dict[int, str]:
    """The reason for each date that is not in its column's order. It adds to `found`.

    The order is that of most dates in the first batch that shows one. Each separator has its own, since
    31.01.2024 is no sign of a mistake in 1/31/2024.
    """
    doubted: dict[int, str] = {}
    suspects = unusual.filter(cells.texts.gather(unusual).str.contains(_YEAR_LAST))
    written = _written(cells, suspects.filter(column.gather(suspects).is_not_null()))
    for gap in conventions.DATE_SEPARATORS if written.height else ():
        day_first = _dates_beginning(written, _DAY_ONLY, _MONTH, gap)
        month_first = _dates_beginning(written, _MONTH, _DAY_ONLY, gap)
        if (day_first or month_first) and found.isdisjoint((DAY_FIRST[gap], MONTH_FIRST[gap])):
            found.add(DAY_FIRST[gap] if len(day_first) >= len(month_first) else MONTH_FIRST[gap])
        others, first = (month_first, "month") if DAY_FIRST[gap] in found else (day_first, "day")
        reason = f"has the {first} first, unlike other dates of its column: {conventions.order_advice(gap)}"
        doubted |= dict.fromkeys(others, reason)
    return doubted


def _dates_beginning(written: pl.DataFrame, first: str, second: str, gap: str) -> list[int]:
    mark = rf"{pl.escape_regex(gap)}\s*"
    pattern = rf"{_WEEKDAY}{first}{mark}{second}{mark}[0-9]{{4}}"
    return _matching(written, pattern)
