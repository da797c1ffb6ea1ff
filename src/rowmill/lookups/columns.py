"""A column's type in a lookup, and its cells as that type."""

import polars as pl
from msgspec import structs

from rowmill.core import frames
from rowmill.core.reject import Fault
from rowmill.core.schema.caster import Note, no_note
from rowmill.core.schema.casts import Cells
from rowmill.core.schema.infer import ColumnGuess
from rowmill.core.schema.model import Field
from rowmill.core.schema.rules import Checker
from rowmill.core.values import quoted
from rowmill.lookups.model import TYPES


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
    guess = ColumnGuess(name, semicolons=False)
    guess.see(Cells(texts), strings_are_meant=False)
    field = guess.field()
    kind = (
        "ip4"
        if field.format == "ip4"
        else {"integer": "int", "number": "float", "boolean": "bool"}.get(field.type)
    )
    # A guess that needs settings, such as words for "missing", is no plain type.
    return kind if kind and not field.group_char and not read_column(name, kind, texts)[1] else "str"
