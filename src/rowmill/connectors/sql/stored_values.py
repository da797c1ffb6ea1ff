"""Columns that may mix integers, reals, text and bytes, as SQLite's do, and their conversion to one type."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import polars as pl
from msgspec import Struct

from rowmill.connectors.sql.reader import Cells
from rowmill.model import frames, nested
from rowmill.model.native import NotText, NumberText
from rowmill.model.schema import Field, Type
from rowmill.schema import casts
from rowmill.schema.cells import nulls, only


class BrokenText(bytes):
    """Text that is not UTF-8."""


_CLASSES: dict[type, tuple[str, pl.DataType]] = {
    int: ("integer", pl.Int64()),
    float: ("real", pl.Float64()),
    str: ("text", pl.String()),
    bytes: ("blob", pl.Binary()),
    BrokenText: ("broken text", pl.Binary()),
}
_CLASS_OF = {dtype: name for name, dtype in reversed(_CLASSES.values())}
MIXED = pl.Struct(dict(_CLASSES.values()))
"""The type of a column of several storage classes. Each value is in the member of its class."""

_DAY, _CLOCK = "[0-9]{4}-[0-9]{2}-[0-9]{2}", r"(?:[01][0-9]|2[0-3]):[0-9]{2}(?::[0-5][0-9](?:\.[0-9]+)?)?"
_SPELLINGS: dict[Type, str] = {
    "date": f"^{_DAY}$",
    "time": f"^{_CLOCK}$",
    "datetime": f"^{_DAY}(?:[ T]{_CLOCK}(?: ?(?:Z|[+-][0-9]{{2}}(?::?[0-9]{{2}})?))?)?$",
}
_MIDNIGHT = r"[ T]00:00(?::00(?:\.0+)?)?$"
_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


class StoredRows(Struct, frozen=True):
    """Rows as the columns that `stored_column` gives, with the type that each is to have."""

    stored: Mapping[str, pl.Series]
    dtypes: Mapping[str, pl.DataType]

    def __len__(self) -> int:
        return len(next(iter(self.stored.values())))

    def decode(self) -> Cells:
        values, unheld = {}, dict[str, dict[int, str]]()
        for name, stored in self.stored.items():
            values[name], texts = typed(stored, self.dtypes[name])
            unheld |= {name: texts} if texts else {}
        return Cells(values, unheld, self.stored)


def stored_column(given: Sequence[Any]) -> pl.Series:
    """Return values of the storage classes as a column: of their one class, or else `MIXED`."""
    kinds = set(map(type, given)) - {type(None)} or {str}
    if len(kinds) == 1 and BrokenText not in kinds:
        return pl.Series(given, dtype=_CLASSES[kinds.pop()][1])
    members = {
        name: pl.Series([value if type(value) is kind else None for value in given], dtype=dtype)
        for kind, (name, dtype) in _CLASSES.items()
    }
    return nested.structs_of(members, pl.Series([value is not None for value in given]))


def typed(stored: pl.Series, dtype: pl.DataType) -> tuple[pl.Series, dict[int, str]]:
    """Return a stored column in a type, and the text of each value that the type cannot hold, by its row."""
    classes = nested.members_of(stored) if stored.dtype == MIXED else {_CLASS_OF[stored.dtype]: stored}
    parts = [_converted(name, each, dtype) for name, each in classes.items() if each.count()]
    held = [part for part in parts if part is not None]
    if not held:
        column = nulls(dtype, len(stored))
    else:
        column = reduce(lambda first, second: first.zip_with(first.is_not_null(), second), held)
    unheld: dict[int, str] = {}
    for name, each in classes.items() if column.null_count() > stored.null_count() else ():
        rows = (column.is_null() & each.is_not_null()).arg_true()
        unheld |= {row: _text_of(name, value) for row, value in zip(rows, each.gather(rows), strict=True)}
    return column, unheld


def _text_of(storage_class: str, value: Any) -> str:
    if storage_class == "blob":
        return NotText(f"X'{value.hex().upper()}'")
    if storage_class == "broken text":
        return NotText(value.decode(errors="backslashreplace"))
    if storage_class == "text":
        return str(value)
    return frames.NAN_WORDS.get(str(value)) or NumberText(value)


def _converted(storage_class: str, column: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    """Return values of one class in a type, with null for each that would change. None if all would."""
    if storage_class == "broken text":
        return None
    if column.dtype == dtype:
        return column
    if storage_class == "blob":
        return None
    if dtype == frames.JSON:
        return frames.to_json(only(column.is_finite(), column) if storage_class == "real" else column)
    if isinstance(dtype, pl.Decimal):
        return _decimals(column, dtype)
    convert = _CONVERSIONS.get((storage_class, dtype))
    return convert(column) if convert else None


def _decimals(column: pl.Series, dtype: pl.Decimal) -> pl.Series:
    """A real stands for the shortest decimal that gives it."""
    texts = column.cast(pl.String)
    numbers = texts.cast(dtype, strict=False)
    if column.dtype == pl.Float64:
        fraction = texts.str.extract(r"\.([0-9]*[1-9])").str.len_bytes().fill_null(0).cast(pl.Int64)
        exponent = texts.str.extract(r"e\+?(-?[0-9]+)$").cast(pl.Int64).fill_null(0)
        return only(fraction - exponent <= dtype.scale, numbers)
    plain = rf"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]{{0,{dtype.scale}}}0*)?$"
    return only(texts.str.contains(plain), numbers)


def _same_numbers(dtype: pl.DataType, column: pl.Series) -> pl.Series:
    numbers = column.cast(dtype, strict=False)
    return only((numbers.cast(column.dtype, strict=False) == column).fill_null(False), numbers)


def _times(kind: Type, texts: pl.Series) -> pl.Series:
    """Read ISO 8601 alone. Any other spelling would be a guess."""
    field = Field("", kind)
    usual = casts.read_usual(field, texts)
    if usual.null_count() == texts.null_count():
        return usual
    texts = texts.str.replace(_MIDNIGHT, "") if kind == "date" else texts
    return casts.cast(field, casts.Cells(only(texts.str.contains(_SPELLINGS[kind]), texts)))[0]


def _booleans(column: pl.Series) -> pl.Series:
    words = column.cast(pl.String).str.to_lowercase()
    return words.replace_strict(_BOOLEANS, default=None, return_dtype=pl.Boolean)


_CONVERSIONS: dict[tuple[str, pl.DataType], Callable[[pl.Series], pl.Series]] = {
    ("integer", pl.Float64()): partial(_same_numbers, pl.Float64()),
    ("real", pl.Int64()): partial(_same_numbers, pl.Int64()),
    ("integer", pl.Boolean()): lambda numbers: only(numbers.is_between(0, 1), numbers).cast(pl.Boolean),
    ("text", pl.Boolean()): _booleans,
    ("text", pl.Date()): partial(_times, "date"),
    ("text", pl.Time()): partial(_times, "time"),
    ("text", frames.NAIVE): partial(_times, "datetime"),
}
