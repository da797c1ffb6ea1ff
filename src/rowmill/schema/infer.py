"""Finds, for each column, the narrowest type that reads every cell, and changes and merges no value."""

import math
import re
from collections.abc import Collection, Mapping

import polars as pl
from msgspec import structs

from rowmill.model import frames, zones
from rowmill.model.names import match_names
from rowmill.model.reject import Fault, Layout
from rowmill.model.schema import Field, Type
from rowmill.schema.caster import Caster
from rowmill.schema.casts import MISSING_WORDS, Cells, cast, read_cell, read_usual
from rowmill.schema.cells import only
from rowmill.schema.quick_times import ISO_MOMENT
from rowmill.schema.rules import Checker
from rowmill.schema.typed_cells import passed_through
from rowmill.support.threads import ThreadPool

Reading = tuple[Field, pl.Series]
"""Cells as a field reads them, none of them with a fault."""

MAX_FRACTIONS = 100_000
"""How many of a column's numbers are remembered, to find two that differ only in trailing zeros."""
MIN_CELLS_A_LOOK = 50_000
MIN_ROWS_FOR_THREADS = 10_000
"""Longer columns are looked at on several threads. On shorter ones most of the time is Python's."""

_DAY_ORDERS = [f"%{first}{gap}%{second}{gap}%Y" for gap in "/.-" for first, second in ("dm", "md")]
_SAMPLE = 20

_NOT_NUMBERS = {
    r"^\s*-?0[0-9]": "a number would lose its leading zeros",
    r"^\s*\+": "a number would lose its plus sign",
    r"[0-9] [0-9]": "a number would lose the spaces between its digits",
    r"^\s*\(|[0-9]-\s*$": "brackets, or a dash at the end, may not mean a negative number",
    r"(?i:nan|inf)": "some cells are words, such as NaN",
    r"^[0-9]+(?:\.[0-9]+){3}$": "some cells have four parts, as an address or a version has",
}
"""For each spelling that a code or a telephone number has, why it keeps a column from being numbers."""
_ANY_NOT_NUMBER = "|".join(_NOT_NUMBERS)
_CODE_WITH_AN_E = r"^(?:[0-9]{2,}E[0-9]+|[0-9]{4,}e[0-9]+|[0-9]+[eE][0-9]{3,})$"
_NOT_OF_TYPES = {
    r"^\s*[01yYnNtTfF]\s*$": {"boolean"},  # 0 and 1 alone are more often numbers
    "^[0-9]+$": {"date", "datetime"},
    ":": {"date"},  # even midnight is a time of day, and may have a zone
    r"^\s*[0-9]:[0-9]{2}(?::[0-9]{2})?\s*$": {"time"},  # 3:10 is also a duration, a score or a verse
    r"^\s*[0-9]{4}\.(?:[0-9]\.[0-9]+|[0-9]+\.[0-9])\s*$": {"date", "datetime"},  # 2026.1.5 is also a version
}
"""Spellings that these types can read, but that are no sign of them."""
_MAX_PLAIN_INTEGER = 10**15 - 1
_PLAIN_INTEGER = "^(?:0|-?[1-9][0-9]{0,14})$"
_PLAIN_FRACTION = r"^-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?$"
_SHORTEST_FRACTION = r"^-?(?:0|[1-9][0-9]{0,14})\.(?:0|[0-9]*[1-9])$"
_PLAIN_DATE = "^[0-9]{4}-[0-9]{2}-[0-9]{2}$"
_PLAIN_MOMENT = (
    r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-5][0-9](?:\.[0-9]{1,6})?"
    r"(?:Z|[+-](?:[01][0-9]|2[0-3]):[0-5][0-9])?$"
)
_PLAIN: dict[str, tuple[Type, ...]] = {
    _PLAIN_INTEGER: ("integer", "number"),
    _PLAIN_FRACTION: ("number",),
    _PLAIN_DATE: ("date", "datetime"),
    _PLAIN_MOMENT: ("datetime",),
}
"""The commonest spellings, and the types that can read each."""
_POINT_MAY_GROUP = r"^-?(?:[0-9]+|[1-9][0-9]{0,2}\.[0-9]{3})$"
_LIKE_A_DATE = r"^\s*[0-9]{1,4}(?:/[0-9]{1,2}/|\.[0-9]{1,2}\.|-[0-9]{1,2}-)[0-9]{2,4}(?:$|[ T])"
_LIKE_A_NUMBER = r"^\s*[-+(]?[.,]?[0-9][0-9.,'\s]*(?:[eE][-+]?[0-9]+)?[-)]?\s*$"


def _candidates(name: str) -> list[Field]:
    return [
        Field(name, "boolean"),
        Field(name, "integer"),
        Field(name, "number", decimal_char=".", group_char=","),
        Field(name, "number", decimal_char=",", group_char="."),
        Field(name, "number", decimal_char=",", group_char=" "),
        Field(name, "date"),
        Field(name, "time"),
        Field(name, "datetime"),
        *(Field(name, "date", order) for order in _DAY_ORDERS),
        *(
            Field(name, "datetime", f"{order} {clock}")
            for order in _DAY_ORDERS
            for clock in ("%H:%M", "%H:%M:%S")
        ),
        Field(name, "array"),
        Field(name, "object"),
        Field(name, "string", "ip4"),
    ]


class ColumnGuess:
    """The type of one column, from the batches of cells that it is shown."""

    def __init__(self, name: str, semicolons: bool, unwanted: Collection[Type] = ()) -> None:
        """`semicolons` part the cells, as they do where a point may well group thousands."""
        self._unwanted = unwanted
        self.semicolons = {semicolons}
        """Whether some of the column's inputs have semicolons, and whether some have none."""
        self._name = name
        self._left: list[Field] | None = None
        """The types that have read every cell so far. None before the first cell."""
        self._caster = Caster()
        self._missing: set[str] = set()
        self._marks: set[str] = set()
        self._fractions = pl.Series(dtype=pl.String)
        self._has_room = True
        self._has_padding = False
        self._booleans: set[str] = set()
        self._zones: set[bool] = set()
        """Whether some times have a zone, and whether some have none."""
        self._money = True
        self._has_fraction = self._has_long_whole = self._has_codes = self._has_typed_values = False
        self._why_not_numbers: str | None = None
        self._why_not_dates: str | None = None
        self._cells = self._like_numbers = self._like_dates = 0

    def see(self, cells: Cells, strings_are_meant: bool) -> Reading | None:
        """Narrow the guess by more cells, and return their values if that has cast them all.

        `strings_are_meant` says that the format has types, so that "12" is a string on purpose.
        """
        if self._left == [] and not strings_are_meant:
            return None
        if cells.native is True and strings_are_meant:
            if self._left is None:
                self._see_each(Cells(cells.given.head(_SAMPLE), native=True), strings_are_meant)
            if self._is_settled_for(cells.given):
                return None
        if cells.native is False and (
            reading := self._see_plain(cells.texts, may_be_numbers=not strings_are_meant)
        ):
            return reading
        self._see_each(cells, strings_are_meant)
        return None

    def _see_each(self, cells: Cells, strings_are_meant: bool) -> None:
        """Try every type that is left on each distinct cell."""
        texts, typed = self._filled(cells)
        if not len(texts):
            return
        if cells.native is False and self._see_plain(texts, may_be_numbers=not strings_are_meant):
            return
        written = texts.filter(~typed)
        # Only dates and addresses have no type of their own in such a format.
        quoted = strings_are_meant and len(written) > 0
        self._has_typed_values |= strings_are_meant and typed.any()
        left = [each for each in self._candidates() if _may_read(each, texts[0], typed[0])]
        types = {each.type for each in left}
        barred = {"integer", "number", "boolean", "array", "object"} if quoted else set()
        if not quoted and ("number" in types or re.match(_LIKE_A_NUMBER, texts[0])):
            self._see_numbers(texts, written)
        if self._why_not_numbers:
            barred |= {"integer", "number"}
        for pattern, refused in _NOT_OF_TYPES.items():
            if types & refused and texts.str.contains(pattern).any():
                barred |= refused
        self._left = self._readers([each for each in left if each.type not in barred], texts, typed)
        self._count_looks(texts, quoted)

    def _readers(self, fields: list[Field], texts: pl.Series, typed: pl.Series) -> list[Field]:
        """Return the fields that read every cell."""
        # Most types fail on a small piece, and so are spared the whole batch. A piece is drawn from all over
        # the batch, since sorted cells begin alike.
        steps = [math.ceil(len(texts) / size) for size in (_SAMPLE, _SAMPLE**2) if size < len(texts)]
        pieces = [Cells(texts.gather_every(step), typed.gather_every(step)) for step in (*steps, 1)]

        def reads(field: Field) -> bool:
            return all(self._reads(field, piece) for piece in pieces)

        if len(fields) > 1 and texts.str.contains(ISO_MOMENT).all():  # all formats of a type read these alike
            firsts = {each.type: each for each in reversed(fields)}
            types = {each.type for each in firsts.values() if reads(each)}
            return [each for each in fields if each.type in types]
        return list(filter(reads, fields))

    def field(self) -> Field:
        """The field for all that was seen. If numbers or dates stay text, its description says why."""
        left = [each for each in self._left or () if not (each.type == "integer" and self._has_fraction)]
        if not left:
            return self._text(self._why_no_type())
        best = left[0]
        rivals = [each for each in left[1:] if each.type == best.type]
        if best.type == "number":
            if why := self._why_no_number(best, rivals):
                return self._text(why)
            plain = best.decimal_char == "." and "," not in self._marks
            best = Field(self._name, "number") if plain else best
            best = structs.replace(best, scale=2) if self._money else best
        elif best.type == "boolean" and self._booleans in ({"yes"}, {"no"}):  # NO is also Norway
            return self._text(None)
        elif best.type == "datetime" and len(self._zones) > 1:
            return self._text("some times have a zone and some have none: set type: datetime, and timezone")
        elif rivals and best.format != "default":
            advice = f"set type: {best.type}, and format: {best.format} or {rivals[0].format}"
            return self._text(f"the dates could be read in two ways: {advice}")
        if len(self.semicolons) > 1 and is_local(best) and (best.type != "number" or "." in self._marks):
            return self._text("the inputs have different separators, so may not spell it alike")
        return structs.replace(best, missing_values=tuple(sorted(self._missing)))

    @property
    def has_doubtful_points(self) -> bool:
        """Whether the column has numbers such as 1.200 between semicolons, and no cell settles them."""
        marks = {each.decimal_char for each in self._left or () if each.type == "number"}
        return True in self.semicolons and self._marks == {"."} and len(marks) > 1

    def _candidates(self) -> list[Field]:
        if self._left is None:
            return [each for each in _candidates(self._name) if each.type not in self._unwanted]
        return self._left

    def _is_settled_for(self, column: pl.Series) -> bool:
        """Whether more typed values can change nothing, as every type that is left holds them as they are."""
        left = [each for each in self._left or () if not (each.type == "integer" and self._has_fraction)]
        if not (left and self._has_typed_values) or (self._money and column.dtype.is_numeric()):
            return False
        if isinstance(column.dtype, pl.Decimal) or column.dtype == frames.MOMENT:
            return False
        if isinstance(column.dtype, pl.Datetime) and bool(column.dtype.time_zone) not in self._zones:
            return False
        one_of_each_type = {each.type: each for each in left}.values()
        return all(passed_through(each, column) is not None for each in one_of_each_type)

    def _see_plain(self, texts: pl.Series, *, may_be_numbers: bool) -> Reading | None:
        """Take a batch of plainly spelt numbers or times with a few vectorised tests, or else return None.

        This only saves time: `see` would come to the same type.
        """
        texts = only(texts != "", texts)
        first = str(texts.first(ignore_nulls=True))
        unproven = texts
        for pattern, types in _PLAIN.items():
            if re.match(pattern, first) and (may_be_numbers or "number" not in types):
                left = [each for each in self._candidates() if each.type in types]
                field = Field(self._name, types[0])
                if left and pattern == _PLAIN_FRACTION:
                    unproven = texts.filter(~texts.str.contains(_SHORTEST_FRACTION))
                    left = left if not len(unproven) or unproven.str.contains(pattern).all() else []
                if left and (column := _read_plain(field, pattern, texts)) is not None:
                    break
        else:
            return None
        if pattern == _PLAIN_FRACTION:
            may_group = len(left) > 1 and texts.str.contains(_POINT_MAY_GROUP).all()
            left = [
                each for each in left if each.decimal_char == "." or (may_group and each.group_char == ".")
            ]
            if not left:
                return None
            self._has_fraction, self._marks = True, self._marks | {"."}
            self._money = self._money and texts.str.contains(r"\.[0-9]{2}$").all()
            if len(unproven):
                texts_with_points = texts.filter(texts.str.contains(".", literal=True))
                self._see_fractions(texts_with_points, _has_padding(texts_with_points))
            else:
                self._see_fractions(texts.drop_nulls(), has_padding=False)
        elif pattern == _PLAIN_INTEGER:
            self._money = False
        else:
            self._see_zones(column)
        self._left = [] if self._why_not_numbers and "number" in types else left
        self._count_looks(texts, quoted=False)
        return field, column

    def _count_looks(self, texts: pl.Series, quoted: bool) -> None:
        """Count the cells that look like numbers and dates, to say why a column is neither."""
        types = {each.type for each in self._left or ()}
        self._cells += texts.count()
        if types & {"integer", "number"}:
            self._like_numbers += texts.count()
        elif types & {"date", "datetime"}:
            self._like_dates += texts.count()
        elif not types:
            self._like_dates += int(texts.str.contains(_LIKE_A_DATE).sum())
            self._like_numbers += 0 if quoted else int(texts.str.contains(_LIKE_A_NUMBER).sum())

    def _filled(self, cells: Cells) -> tuple[pl.Series, pl.Series]:
        """The distinct texts that hold a value, and which of them were typed."""
        if isinstance(cells.native, pl.Series):
            texts, typed = pl.DataFrame({"text": cells.texts, "native": cells.native}).unique()
        else:
            texts = cells.texts.unique(maintain_order=True)
            typed = pl.Series([cells.native]).new_from_index(0, len(texts))
        is_missing = texts.is_in(MISSING_WORDS)
        if is_missing.any():
            self._missing.update(texts.filter(is_missing))
        filled = (texts.str.strip_chars() != "") & ~is_missing
        return texts.filter(filled), typed.filter(filled)

    def _see_numbers(self, texts: pl.Series, written: pl.Series) -> None:
        self._money = self._money and texts.str.contains(r"[.,][0-9]{2}$").all()
        self._has_fraction |= texts.str.contains(r"[.,]").any()
        self._has_long_whole |= texts.str.contains("^-?[0-9]{19,}$").any()
        if not len(written):
            return
        self._marks |= {mark for mark in ".," if written.str.contains(mark, literal=True).any()}
        self._has_codes |= written.str.contains(_CODE_WITH_AN_E).any()
        if written.str.contains(_ANY_NOT_NUMBER).any():
            found = (why for spelling, why in _NOT_NUMBERS.items() if written.str.contains(spelling).any())
            self._why_not_numbers = next(found)
        elif self._marks:
            fractions = written.filter(written.str.contains(r"[.,][0-9]+\s*$")).str.strip_chars()
            self._see_fractions(fractions, _has_padding(fractions))

    def _see_fractions(self, fractions: pl.Series, has_padding: bool) -> None:
        """Look for cells that differ only in the zeros that end them, here and among earlier fractions."""
        self._has_padding |= has_padding
        may_clash = self._has_padding and not self._money
        if self._has_room or may_clash:
            self._fractions = pl.concat([self._fractions, fractions], rechunk=False)
        # Repeats are dropped seldom, since that takes time for each fraction that is remembered.
        if may_clash or len(self._fractions) > 5 * MAX_FRACTIONS:
            fractions = self._fractions.unique(maintain_order=True)
            self._fractions = fractions.head(MAX_FRACTIONS).rechunk()
            self._has_room = len(fractions) < MAX_FRACTIONS
        if may_clash:
            self._why_not_numbers = _why_zeros_matter(fractions)

    def _reads(self, field: Field, cells: Cells) -> bool:
        if field.type == "boolean":
            self._booleans.update(cells.texts.head(_SAMPLE).str.strip_chars().str.to_lowercase())
        if field.type == "string":
            return not Checker(field).read(cells)[1]
        is_short = len(cells.texts) <= _SAMPLE and field.type not in ("date", "datetime")
        if is_short and isinstance(cells.native, pl.Series):  # Python is quicker
            pairs = zip(cells.texts.to_list(), cells.native.to_list(), strict=True)
            return not any(isinstance(read_cell(field, *pair), Fault) for pair in pairs)
        is_any_datetime = field.type == "datetime" and field.format == "default"
        if is_any_datetime and isinstance(cells.native, pl.Series):
            first = read_cell(field, cells.texts[0], cells.native[0])
            if isinstance(first, Fault):  # as it is in every column of plain text
                self._why_not_dates = f"a cell {_as_predicate(first.reason)}"
                return False
        column, faults = self._caster.cast(field, cells)
        if is_any_datetime:
            if faults:
                self._why_not_dates = f"a cell {_as_predicate(next(iter(faults.values())).reason)}"
            else:
                self._see_zones(column)
        return not faults

    def _see_zones(self, column: pl.Series) -> None:
        is_mixed = column.dtype == frames.MOMENT
        self._zones.update(zones.has_zone(column).drop_nulls().unique() if is_mixed else [False])

    def _why_no_number(self, best: Field, rivals: list[Field]) -> str | None:
        if self._has_long_whole:
            return "some whole numbers are too long for an integer"
        if self._has_codes and not self._has_fraction:
            return "cells such as 12E3 may be codes"
        if best.group_char == "." and self._marks == {"."} and True not in self.semicolons:
            return "cells such as 555.123.456 may be codes"
        is_doubtful = "," in self._marks or self.has_doubtful_points
        if is_doubtful and any(each.decimal_char != best.decimal_char for each in rivals):
            return "the numbers could be read in two ways: set type: number, and decimalChar or groupChar"
        return None

    def _why_no_type(self) -> str | None:
        """Return why the column stays text, or None if most cells look like neither numbers nor dates."""
        if not self._cells:
            return None
        if 2 * self._like_dates >= self._cells:
            return self._why_not_dates or "some cells are not dates"
        if 2 * self._like_numbers < self._cells:
            return None
        if self._like_numbers < self._cells:
            return "some cells are not numbers"
        if self._why_not_numbers:
            return self._why_not_numbers
        if len(self._marks) > 1:
            return "no one decimal mark reads every cell"
        return "some cells are too long for a number, or are not well formed"

    def _text(self, why: str | None) -> Field:
        if self._has_typed_values:  # as strings, 1 and "1" would be one value
            return Field(
                self._name, "any", description="Kept as it is, because no one type holds every value"
            )
        return Field(self._name, "string", description=why and f"Kept as text, because {why}")


class TableGuess:
    """The types of a table's columns. Inputs may spell a column's name in different ways."""

    def __init__(self, unwanted: Collection[Type] = ()) -> None:
        """The `unwanted` types are not tried."""
        self._unwanted = unwanted
        self._columns: dict[str, ColumnGuess] = {}
        self._waiting: dict[str, list[pl.Series]] = {}
        """The text of small batches, by column. It is looked at together, as each look has a fixed cost."""
        self._waiting_cells = 0

    def names_of(self, spellings: Collection[str]) -> dict[str, str]:
        """Return the column that each of one batch's fields belongs to."""
        known = {spelling: name for name, spelling in match_names(list(self._columns), spellings).items()}
        return {spelling: known.get(spelling, spelling) for spelling in spellings}

    def see(self, batch: Mapping[str, Cells], layout: Layout) -> dict[str, Reading]:
        """Look at the cells of one batch, by field. Return the values of the fields that this has cast."""
        is_alone, spellings = not self._waiting, self.names_of(batch)
        for spelling, name in spellings.items():
            cells = batch[spelling]
            if name not in self._columns:
                self._columns[name] = ColumnGuess(name, layout.separator == ";", self._unwanted)
            self._columns[name].semicolons.add(layout.separator == ";")
            if layout.is_untyped and cells.native is False:
                self._waiting.setdefault(name, []).append(cells.texts)
                self._waiting_cells += len(cells.texts)
            else:
                self._columns[name].see(cells, strings_are_meant=not layout.is_untyped)
        readings = self._see_waiting() if self._waiting_cells >= MIN_CELLS_A_LOOK else {}
        if not is_alone or len(set(spellings.values())) < len(spellings):
            return {}
        return {spelling: readings[name] for spelling, name in spellings.items() if name in readings}

    def _see_waiting(self) -> dict[str, Reading]:
        def see(name: str) -> Reading | None:
            parts = self._waiting[name]
            texts = pl.concat(parts, rechunk=True) if len(parts) > 1 else parts[0]
            return self._columns[name].see(Cells(texts), strings_are_meant=False)

        names = list(self._waiting)
        if self._waiting_cells > MIN_ROWS_FOR_THREADS * len(names):
            with ThreadPool(pl.thread_pool_size(), "rowmill-types") as threads:
                readings = list(threads.map(see, names))
        else:
            readings = list(map(see, names))
        self._waiting, self._waiting_cells = {}, 0
        return {name: reading for name, reading in zip(names, readings, strict=True) if reading}

    def width_with(self, spellings: Collection[str]) -> int:
        """Return how many columns there would be after a batch with these fields."""
        return len({*self._columns, *self.names_of(spellings).values()})

    def with_doubtful_points(self) -> list[str]:
        self._see_waiting()
        return [name for name, column in self._columns.items() if column.has_doubtful_points]

    def fields(self) -> list[Field]:
        self._see_waiting()
        return [column.field() for column in self._columns.values()]


def is_local(field: Field) -> bool:
    """Whether a guessed field has a decimal comma, or an order of day and month."""
    return field.decimal_char == "," or "%" in field.format


def _read_plain(field: Field, pattern: str, texts: pl.Series) -> pl.Series | None:
    """Return the values of cells that can all be read, and are as plain as the pattern says; or else None."""
    column = read_usual(field, texts)
    is_read = column.null_count() == texts.null_count()
    if field.type == "integer":  # only a sign or a zero sorts before 1
        suspects = texts.filter((texts < "1") | (column > _MAX_PLAIN_INTEGER)) if is_read else None
        return column if suspects is not None and suspects.str.contains(pattern).all() else None
    if is_read:
        return column
    if not texts.str.contains(pattern).all():
        return None
    column, faults = cast(field, Cells(texts))
    return None if faults else column


def _has_padding(fractions: pl.Series) -> bool:
    """Whether some fraction ends with a zero that is not its only place."""
    return fractions.filter(fractions.str.ends_with("0")).str.contains("[0-9]0$").any()


def _why_zeros_matter(fractions: pl.Series) -> str | None:
    """Return a reason if the zeros that end some of these distinct fractions seem part of a version."""
    if fractions.str.strip_chars_end("0").n_unique() < len(fractions):
        return "cells such as 1.10 and 1.1 would become one value"
    tens = fractions.str.extract(r"^([0-9]+)\.[1-9]0$").drop_nulls()
    if len(tens) and fractions.str.extract(r"^([0-9]+)\.[0-9]$").is_in(tens.implode()).any():
        return "cells such as 1.9 and 1.10 may be versions"
    return None


def _may_read(field: Field, text: str, native: bool) -> bool:
    """A look at one cell rules out most types, for much less than a cast of the column costs."""
    if field.type == "string":
        return text.count(".") == 3
    if field.type == "datetime" and field.format == "default":  # its fault says why dates stay text
        return not text.isdigit()
    if "%" in field.format and not text.lstrip()[:1].isdigit():  # a failed strptime is slow
        return False
    return not isinstance(read_cell(field, text, native), Fault)


def _as_predicate(reason: str) -> str:
    return f"is {reason}" if reason.startswith(("not ", "too ")) else reason
