"""Finds, for each column, the narrowest type that reads every cell, and changes and merges no value."""

import polars as pl
from msgspec import structs

from rowmill.model.reject import Fault
from rowmill.model.schema import Field
from rowmill.schema.caster import Caster
from rowmill.schema.casts import MISSING_WORDS, Cells, read_cell
from rowmill.schema.rules import Checker

MAX_FRACTIONS = 100_000
"""How many of a column's numbers are remembered, to find two that differ only in trailing zeros."""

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
_NOT_A_BOOLEAN = r"^\s*[01yYnNtTfF]\s*$"  # 0 and 1 alone are more often numbers
_ZONED = r"(?i):[0-9.]+ ?(?:z|utc|gmt|[+-][0-9])"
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

    def __init__(self, name: str, semicolons: bool) -> None:
        """`semicolons` part the cells, as they do where a point may well group thousands."""
        self._semicolons = semicolons
        self._name = name
        self._left: list[Field] | None = None
        """The types that have read every cell so far. None before the first cell."""
        self._caster = Caster()
        self._missing: set[str] = set()
        self._marks: set[str] = set()
        self._fractions: pl.Series | None = None
        self._money = True
        self._has_fraction = self._has_long_whole = self._has_codes = self._has_typed_values = False
        self._why_not_numbers: str | None = None
        self._why_not_dates: str | None = None
        self._cells = self._like_numbers = self._like_dates = 0

    def see(self, cells: Cells, strings_are_meant: bool) -> None:
        """`strings_are_meant` says that the format has types, so that "12" is a string on purpose."""
        texts, typed = self._filled(cells)
        if not len(texts):
            return
        written = texts.filter(~typed)
        # Only dates and addresses have no type of their own in such a format.
        quoted = strings_are_meant and len(written) > 0
        self._has_typed_values |= strings_are_meant and typed.any()
        self._cells += len(texts)
        self._like_dates += int(texts.str.contains(_LIKE_A_DATE).sum())
        self._like_numbers += 0 if quoted else int(texts.str.contains(_LIKE_A_NUMBER).sum())
        left = _candidates(self._name) if self._left is None else self._left
        barred = {"integer", "number", "boolean", "array", "object"} if quoted else set()
        if not quoted and any(each.type == "number" for each in left):
            self._see_numbers(texts, written)
        barred |= {"integer", "number"} if self._why_not_numbers else set()
        barred |= {"boolean"} if texts.str.contains(_NOT_A_BOOLEAN).any() else set()
        barred |= {"date", "datetime"} if texts.str.contains("^[0-9]+$").any() else set()
        barred |= {"date"} if texts.str.contains(_ZONED).any() else set()
        pieces = [Cells(texts[:_SAMPLE], typed[:_SAMPLE])] if len(texts) > _SAMPLE else []
        pieces.append(Cells(texts, typed))
        left = [each for each in left if each.type not in barred and _may_read(each, texts[0], typed[0])]
        self._left = [each for each in left if all(self._reads(each, piece) for piece in pieces)]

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
        elif rivals and best.format != "default":
            advice = f"set type: {best.type}, and format: {best.format} or {rivals[0].format}"
            return self._text(f"the dates could be read in two ways: {advice}")
        return structs.replace(best, missing_values=tuple(sorted(self._missing)))

    def _filled(self, cells: Cells) -> tuple[pl.Series, pl.Series]:
        """The distinct texts that hold a value, and which of them were typed."""
        is_missing = cells.texts.is_in(MISSING_WORDS)
        if is_missing.any():
            self._missing.update(cells.texts.filter(is_missing).unique())
        filled = (cells.texts.str.strip_chars() != "") & ~is_missing
        if isinstance(cells.native, pl.Series):
            seen = pl.DataFrame({"text": cells.texts, "native": cells.native}).filter(filled).unique()
            return seen["text"], seen["native"]
        texts = cells.texts.filter(filled).unique(maintain_order=True)
        return texts, pl.Series([cells.native]).new_from_index(0, len(texts))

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
            self._why_not_numbers = _why_zeros_matter(self._with_earlier_fractions(written))

    def _with_earlier_fractions(self, written: pl.Series) -> pl.Series:
        """The distinct cells that have a fraction, of this batch and of those that are remembered."""
        fractions = written.filter(written.str.contains(r"[.,][0-9]+\s*$")).str.strip_chars()
        if self._fractions is not None:
            fractions = pl.concat([self._fractions, fractions])
        fractions = fractions.unique(maintain_order=True)
        self._fractions = fractions.head(MAX_FRACTIONS).rechunk()
        return fractions

    def _reads(self, field: Field, cells: Cells) -> bool:
        if field.type == "string":
            return not Checker(field).read(cells)[1]
        if len(cells.texts) <= _SAMPLE and field.type not in ("date", "datetime"):  # Python is quicker
            assert isinstance(cells.native, pl.Series)
            pairs = zip(cells.texts.to_list(), cells.native.to_list(), strict=True)
            return not any(isinstance(read_cell(field, *pair), Fault) for pair in pairs)
        faults = self._caster.cast(field, cells)[1].values()
        if field.type == "datetime" and field.format == "default" and faults:
            self._why_not_dates = f"a cell {_as_predicate(next(iter(faults)).reason)}"
        return not faults

    def _why_no_number(self, best: Field, rivals: list[Field]) -> str | None:
        if self._has_long_whole:
            return "some whole numbers are too long for an integer"
        if self._has_codes and not self._has_fraction:
            return "cells such as 12E3 may be codes"
        is_doubtful = "," in self._marks or (self._semicolons and "." in self._marks)
        if is_doubtful and any(each.decimal_char != best.decimal_char for each in rivals):
            return "the numbers could be read in two ways: set type: number, and decimalChar or groupChar"
        return None

    def _why_no_type(self) -> str | None:
        """None for a column of which most cells look like neither numbers nor dates."""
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


def _why_zeros_matter(fractions: pl.Series) -> str | None:
    """None unless the zeros that end some of these distinct fractions seem to be part of a version."""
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
    return not isinstance(read_cell(field, text, native), Fault)


def _as_predicate(reason: str) -> str:
    return f"is {reason}" if reason.startswith(("not ", "too ")) else reason
