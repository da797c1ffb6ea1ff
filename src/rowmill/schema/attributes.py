"""The aliases of an object's members, and the defaults of fields that were declared by a class."""

from collections.abc import Collection, Sequence

import polars as pl

from rowmill.model import nested, values
from rowmill.model.names import match_names
from rowmill.model.schema import Field
from rowmill.schema.casts import Cells
from rowmill.schema.rules import constants


def spellings_of(fields: Sequence[Field], keys: Collection[str]) -> dict[str, str]:
    """Return the key of each field that has one: its usual name, or else the first of its others."""
    names = {field.alias or field.name: field.name for field in fields}
    for field in fields:
        names |= {name: field.name for name in (field.name, *field.aliases) if name not in names}
    found: dict[str, str] = {}
    for name, key in match_names(list(names), keys).items():
        found.setdefault(names[name], key)
    return found


def check_default(field: Field) -> None:
    """Raise `UsageError` if a field's default is not of its type."""
    if (default := _default_text(field)) is not None:
        constants(field, "the default", (default,))


def with_default(field: Field, cells: Cells, absent: pl.Series | None, *, has_cells: bool) -> Cells:
    """Return the cells with the field's default where it is absent; and where it is null, if it may not be.

    Args:
        field: A field of a class.
        cells: Its values.
        absent: The records that lack the field. None if all have it.
        has_cells: The input is a table of text, in which empty text stands for null.
    """
    is_filled = cells.native is True and not field.missing_values and cells.given.dtype != pl.Binary
    if is_filled and (_default_text(field) is None or not cells.given.has_nulls()):
        return cells
    texts = cells.texts
    if not field.keeps_empty:
        is_given = ~texts.str.strip_chars().is_in(["", *field.missing_values])
    else:
        is_given = ~texts.is_in([*field.missing_values, ""] if has_cells else field.missing_values)
    texts = nested.only_where(is_given.fill_null(False), texts)
    where = texts.is_null() if field.constraints.required else absent
    if (default := _default_text(field)) is None or where is None or not where.any():
        return Cells(texts, cells.native)
    return Cells(texts.clone().scatter(where.arg_true(), default), where | cells.native)


def _default_text(field: Field) -> str | None:
    return None if field.default is None else values.text_of(values.decode(field.default))
