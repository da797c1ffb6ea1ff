"""A column's type in a lookup, and its cells as that type."""

import polars as pl
from msgspec import structs

from rowmill.lookups.model import TYPES
from rowmill.model import frames
from rowmill.model.reject import Fault
from rowmill.model.schema import Field
from rowmill.model.values import quoted
from rowmill.schema.caster import Note, no_note
from rowmill.schema.casts import Cells
from rowmill.schema.infer import ColumnGuess
from rowmill.schema.rules import Checker

_DETECTED = {"integer": "int", "number": "float", "boolean": "bool"}


def read_column(
    name: str, kind: str, column: pl.Series, note: Note = no_note
) -> tuple[pl.Series, dict[int, Fault]]:
    """Empty text stays as it is in a str column, and is null in any other."""
    if kind == "str":
        return frames.as_text(column), {}
    values, faults = Checker(structs.replace(TYPES[kind], name=name)).read(Cells.of_column(column), note)
    if kind == "float":
        faults |= dict.fromkeys((~values.is_finite()).arg_true(), Fault("not a finite number", name))
    return values, faults


def leading_zeros(name: str, kind: str, column: pl.Series) -> dict[int, Fault]:
    texts = frames.as_text(column)
    reason = f"the stored type {kind} would drop its leading zeros: name a type with --types"
    marked = texts.str.contains(r"^\s*[+-]?0[0-9]").arg_true()
    return {index: Fault(reason, name, quoted(texts[index])) for index in marked}


def type_of(column: pl.Series, field: Field | None) -> str:
    """Dates and exact decimals have no type of their own here, and are kept as text."""
    if column.dtype.is_integer() or column.dtype.is_float():
        return "int" if column.dtype.is_integer() else "float"
    return "bool" if column.dtype == pl.Boolean else "ip4" if field and field.format == "ip4" else "str"


def detect_type(name: str, texts: pl.Series) -> str:
    return guess_type(name, texts, semicolons=False)[0]


def guess_type(name: str, texts: pl.Series, *, semicolons: bool) -> tuple[str, str | None]:
    """The type that changes no value and, if numbers or dates stay text, why. `semicolons` part the cells."""
    guess = ColumnGuess(name, semicolons)
    guess.see(Cells(texts), strings_are_meant=False)
    field = guess.field()
    kind = "ip4" if field.format == "ip4" else _DETECTED.get(field.type)
    if kind is None:
        return "str", field.description
    if field.group_char or read_column(name, kind, texts)[1]:
        return "str", "Kept as text, because only a --schema can read its separators or its words for missing"
    return kind, None
