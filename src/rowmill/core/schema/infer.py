"""Finds, for each column, the narrowest type that every one of its cells can be read as."""

import polars as pl
from msgspec import structs

from rowmill.core.schema.casts import MISSING_WORDS, Cells, cast
from rowmill.core.schema.model import Field
from rowmill.core.schema.rules import Checker

_DAY_ORDERS = [f"%{first}{gap}%{second}{gap}%Y" for gap in "/.-" for first, second in ("dm", "md")]
_SAMPLE = 20

# A zero or a plus sign in front makes it a code or a telephone number; 0 and 1 alone are more often numbers.
_NOT_A_NUMBER = r"^\s*(?:-?0[0-9]|\+)|[0-9] [0-9]|(?i:nan|inf)|^[0-9]+(?:[eE][0-9]+|(?:\.[0-9]+){3})$"
_NOT_A_BOOLEAN = r"^\s*[01yYnNtTfF]\s*$"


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
    def __init__(self, name: str, semicolons: bool) -> None:
        """`semicolons` part the cells, as they do where a point may well group thousands."""
        self._doubtful_marks = [{","}, {"."}] if semicolons else [{","}]
        self._name = name
        self._left = _candidates(name)
        self._filled = False
        self._missing: set[str] = set()
        self._marks: set[str] = set()
        self._money = True
        self._fraction = False
        self._long_whole = False

    def see(self, cells: Cells, strings_are_meant: bool) -> None:
        native = (
            cells.native
            if isinstance(cells.native, pl.Series)
            else pl.repeat(cells.native, len(cells.texts), eager=True)
        )
        seen = pl.DataFrame({"text": cells.texts, "native": native}).filter(
            pl.col("text").str.strip_chars() != ""
        )
        is_missing = pl.col("text").is_in(MISSING_WORDS)
        self._missing.update(seen.filter(is_missing)["text"].unique())
        if not self._left or not (seen := seen.filter(~is_missing).unique()).height:
            return
        self._filled = True
        texts, typed = seen["text"], seen["native"]
        written = texts.filter(~typed)
        self._marks |= {mark for mark in ".," if written.str.contains(mark, literal=True).any()}
        self._money &= texts.str.contains(r"[.,][0-9]{2}$").all()
        self._fraction |= texts.str.contains(r"[.,]").any()
        # In JSON, "12" was made a string on purpose; only dates and addresses have no type of their own.
        quoted = strings_are_meant and len(written) > 0
        barred = {"integer", "number"} if quoted or written.str.contains(_NOT_A_NUMBER).any() else set()
        barred |= {"boolean"} if quoted or texts.str.contains(_NOT_A_BOOLEAN).any() else set()
        barred |= {"array", "object"} if quoted else set()
        barred |= {"date", "datetime"} if texts.str.contains("^[0-9]+$").any() else set()
        pieces = [Cells(texts[:_SAMPLE], typed[:_SAMPLE]), Cells(texts, typed)]
        self._left = [
            each
            for each in self._left
            if each.type not in barred and all(_reads(each, piece) for piece in pieces)
        ]
        self._long_whole |= texts.str.contains("^-?[0-9]{19,}$").any()

    def field(self) -> Field:
        left = [each for each in self._left if not (each.type == "integer" and self._fraction)]
        if not self._filled or not left or (left[0].type == "number" and self._long_whole):
            return Field(self._name, "string")
        best = left[0]
        rivals = [each for each in left[1:] if each.type == best.type]
        if best.type == "number":
            if (
                any(each.decimal_char != best.decimal_char for each in rivals)
                and self._marks in self._doubtful_marks
            ):
                return self._undecided("numbers: set type: number, and decimalChar or groupChar")
            plain = best.decimal_char == "." and "," not in self._marks
            best = Field(self._name, "number") if plain else best
            best = structs.replace(best, scale=2) if self._money else best
        elif rivals and best.format != "default":
            return self._undecided(
                f"dates: set type: {best.type}, and format: {best.format} or {rivals[0].format}"
            )
        missing = tuple(sorted(self._missing))
        return structs.replace(best, missing_values=missing)

    def _undecided(self, what: str) -> Field:
        return Field(self._name, "string", description=f"These could be read in two ways as {what}")


def _reads(field: Field, cells: Cells) -> bool:
    return not (Checker(field).read(cells) if field.type == "string" else cast(field, cells))[1]
