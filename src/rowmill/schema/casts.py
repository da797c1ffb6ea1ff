"""A column of cells, read as its field's type.

What a cell means is defined one cell at a time, in Python (`read_cell`). Polars reads the cells that are
spelt in the usual way first, and leaves Python only the rest; a test holds the two to the same answers.
"""

import re
from collections.abc import Callable
from datetime import date, datetime
from functools import lru_cache
from typing import Any

import msgspec
import polars as pl

from rowmill.model import frames, values
from rowmill.model.datatypes import DECIMAL_DIGITS
from rowmill.model.polars_types import to_polars
from rowmill.model.reject import Fault
from rowmill.model.schema import Field, Unreadable, type_of_field
from rowmill.schema import notations, numbers, times

TRUE_VALUES = ("true", "True", "TRUE", "1")
FALSE_VALUES = ("false", "False", "FALSE", "0")
OTHER_TRUE, OTHER_FALSE = ("yes", "y", "t"), ("no", "n", "f")
MISSING_WORDS = ("NA", "N/A", "n/a", "NULL", "null", "\\N", "#N/A", "-")
_MAX_SCALAR_LENGTH = 1000
_PATTERN_PARTS = {"%Y": "[1-9][0-9]{3}", "%m": "[0-9]{2}", "%d": "[0-9]{2}", "%H": "[0-9]{2}"}
_PATTERN_PARTS |= {"%M": "[0-9]{2}", "%S": "[0-5][0-9]"}
_ISO_CLOCK = r"[0-9]{2}:[0-9]{2}:[0-5][0-9](?:\.[0-9]{1,6})?"
_ISO_ZONE = r"Z|[+-](?:[01][0-9]|2[0-3]):[0-5][0-9]"
ISO_MOMENT = rf"^[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}[T ]{_ISO_CLOCK}(?:{_ISO_ZONE})?$"

CELL = pl.col("")


class Cells(msgspec.Struct):
    texts: pl.Series
    native: bool | pl.Series = False
    """Which were typed values, not text: settings about spelling do not apply to them."""

    @classmethod
    def of_column(cls, column: pl.Series, is_text: pl.Series | None = None) -> "Cells":
        """Return the cells of a column. `is_text` is that of a `Column`."""
        if is_text is None and column.dtype == frames.JSON:
            is_text = frames.comparable(column).str.starts_with('"').fill_null(False)
        if is_text is None:
            return cls(frames.as_text(column), column.dtype not in (pl.String, pl.Categorical, pl.Enum))
        return cls(frames.as_text(column), ~is_text if is_text.any() else True)


def dtype_of(field: Field) -> pl.DataType:
    """Return the type that `cast` gives. It reads an object or array as JSON, whatever its children are."""
    return frames.JSON if field.fields or field.array_item else to_polars(type_of_field(field))


def cast(field: Field, cells: Cells) -> tuple[pl.Series, dict[int, Fault]]:
    """The values, null where a cell is missing or unreadable; and the faults, by index.

    Each cell is read alone. For the columns of an input, use `caster.Caster`.
    """
    column, faults, _ = cast_telling_unusual(field, cells)
    return column, faults


def cast_telling_unusual(field: Field, cells: Cells) -> tuple[pl.Series, dict[int, Fault], list[int]]:
    """What `cast` gives, and the indexes of the cells that were not spelt in the usual way."""
    texts = _without_missing(field, cells)
    if field.type in ("string", "any"):
        return texts, {}, []
    column = _read_usual(field, texts, cells.native)
    if column.null_count() == texts.null_count():
        return _finish(field, column, texts), {}, []
    left = (column.is_null() & texts.is_not_null()).arg_true().to_list()
    native = cells.native.gather(left) if isinstance(cells.native, pl.Series) else [cells.native] * len(left)
    faults, mended, spellings = {}, [], []
    for index, text, is_native in zip(left, texts.gather(left).to_list(), native, strict=True):
        result = (_remembered if len(text) < 50 else read_cell)(field, text, is_native)
        if isinstance(result, Fault):
            faults[index] = result
        elif result is not None:
            mended.append(index)
            spellings.append(result)
    if mended:
        plain = pl.Series(spellings, dtype=pl.String)
        column = column.scatter(mended, _read_plain(field, plain))
        texts = texts.clone().scatter(mended, plain) if field.type == "datetime" else texts
    return _finish(field, column, texts), faults, left


def read_cell(field: Field, text: str, native: bool) -> str | Fault | None:
    """The cell's plain spelling; None if it holds nothing."""
    trimmed = text.strip()
    if not trimmed or trimmed in field.missing_values:
        return None
    try:
        if len(trimmed) > _MAX_SCALAR_LENGTH and dtype_of(field) != frames.JSON:
            raise Unreadable(f"too long for the type {field.type}")
        return _READERS[field.type](trimmed, field, native)
    except Unreadable as error:
        hint = ": missingValues can make it empty" if trimmed in MISSING_WORDS else ""
        return Fault(
            str(error).partition(":")[0] + hint if hint else str(error), field.name, values.quoted(text)
        )


_remembered = lru_cache(maxsize=1 << 14)(read_cell)


def _boolean(text: str, field: Field, native: bool) -> str:
    if native and text in ("true", "false"):
        return text
    true = field.true_values or TRUE_VALUES + OTHER_TRUE
    false = field.false_values or FALSE_VALUES + OTHER_FALSE
    for fold in (str, str.casefold):
        is_true, is_false = fold(text) in map(fold, true), fold(text) in map(fold, false)
        if is_true != is_false:
            return "true" if is_true else "false"
    raise Unreadable("not true or false: trueValues and falseValues can name other words")


def _json(text: str, field: Field, native: bool) -> str:
    try:
        value = values.decode(text)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, list if field.type == "array" else dict):
        raise Unreadable(f"not a JSON {field.type}")
    if not native and values.with_repeated_keys([text.encode()], [value]):
        raise Unreadable("has a key twice, with different values")
    return msgspec.json.format(text, indent=-1)


def _list(text: str, field: Field, native: bool) -> str:
    """A list's items as a JSON array. A list that is already typed arrives as one."""
    if native and text.startswith(("[", "{")):
        items = values.decode(_json(text, Field(field.name, "array"), native))
    else:
        items = text.split(field.delimiter)
    return f"[{','.join(_list_item(item, Field(field.name, field.item_type)) for item in items)}]"


def _list_item(item: Any, field: Field) -> str:
    if isinstance(item, list | dict):
        raise Unreadable("has an item that is not a plain value")
    text = values.text_of(item)
    if text is not None and field.type != "string":
        # Table Schema allows items only their default spelling, so a point is a decimal point.
        plain = read_cell(field, text, field.type in ("integer", "number") or type(item) is not str)
        if isinstance(plain, Fault):
            raise Unreadable(f"has an item that is {plain.reason.partition(':')[0]}")
        if plain in ("NaN", "inf", "-inf"):
            raise Unreadable("has an item that is not a finite number")
        if plain is not None and field.type in ("integer", "number", "boolean"):
            return plain
        text = plain
    return values.encode(text).decode()


_READERS: dict[str, Callable[[str, Field, bool], str]] = {
    "integer": numbers.integer,
    "number": numbers.number,
    "year": numbers.year,
    "boolean": _boolean,
    "date": times.date,
    "time": times.time,
    "datetime": times.datetime,
    "array": _json,
    "object": _json,
    "list": _list,
    "yearmonth": notations.yearmonth,
    "duration": notations.duration,
    "geopoint": notations.geopoint,
    "geojson": notations.geojson,
}


def _on(column: pl.Series, expression: pl.Expr) -> pl.Series:
    """Evaluate an expression on a column, in memory: the streaming engine's start would cost more."""
    return column.to_frame("").lazy().select(expression.alias("")).collect(engine="in-memory").to_series()


def _without_missing(field: Field, cells: Cells) -> pl.Series:
    texts = cells.texts
    if field.keeps_empty:
        missing = texts.is_in(list(field.missing_values))
    elif field.missing_values:
        missing = texts.is_in(["", *field.missing_values])
    else:
        missing = texts.str.len_bytes() == 0
    return _on(cells.texts, pl.when(~missing).then(CELL)) if missing.any() else cells.texts


def _read_plain(field: Field, texts: pl.Series) -> pl.Series:
    """Reads what `read_cell` gives."""
    if field.type == "boolean":
        return texts == "true"
    if field.type == "date":
        return texts.str.to_date("%Y-%m-%d")
    if field.type == "time":
        return texts.str.to_time(frames.ISO_TIME)
    if field.type == "datetime":
        return _clocks(texts)
    return texts if dtype_of(field) == frames.JSON else texts.cast(dtype_of(field))


def _read_usual(field: Field, texts: pl.Series, native: bool | pl.Series) -> pl.Series:
    """Null wherever Polars might not agree with `read_cell`."""
    if field.type in ("integer", "number"):
        return _usual_numbers(field, texts, native)
    if field.type in ("date", "time", "datetime"):
        return _usual_times(field, texts)
    if field.type == "year":
        return _on(texts, pl.when(CELL.str.contains("^[0-9]{4}$")).then(CELL.cast(pl.Int64, strict=False)))
    if field.type == "boolean":
        true, false = set(field.true_values or TRUE_VALUES), set(field.false_values or FALSE_VALUES)
        is_true = CELL.is_in(list(true - false))
        if not (field.true_values or field.false_values):  # comparing is quicker than looking up
            lower = texts == "true"
            lower = lower.zip_with(lower | (texts == "false"), lower.clear(len(lower)))
            if _nearly_all_read(lower, texts):
                return lower
        return _on(texts, pl.when(is_true | CELL.is_in(list(false - true))).then(is_true))
    return texts.clear(len(texts))


def _nearly_all_read(column: pl.Series, texts: pl.Series) -> bool:
    return 50 * (column.null_count() - texts.null_count()) <= len(texts)


def _usual_numbers(field: Field, texts: pl.Series, native: bool | pl.Series) -> pl.Series:
    decimal, group = numbers.marks(field)
    if native is not True and (decimal not in (None, ".") or group):
        point, gap = pl.escape_regex(decimal or "."), pl.escape_regex(group or "")
        grouped = f"|[1-9][0-9]{{0,2}}(?:{gap}[0-9]{{3}})+" if group else ""
        usual = CELL.str.contains(f"^-?(?:[0-9]+{grouped})(?:{point}[0-9]+)?$")
        plain = CELL.str.replace_all(group, "", literal=True) if group else CELL
        plain = plain.str.replace(decimal or ".", ".", literal=True)
        texts = _on(texts, pl.when(native).then(CELL).when(usual).then(plain))
    if field.type == "integer":
        return texts.cast(pl.Int64, strict=False)
    if field.scale is not None:  # Polars would round further places
        whole = DECIMAL_DIGITS - field.scale
        fits = CELL.str.contains(rf"^-?[0-9]{{1,{whole}}}(?:\.[0-9]{{0,{field.scale}}})?$")
        return _on(texts, pl.when(fits).then(CELL).cast(dtype_of(field), strict=False))
    column, sizes = texts.cast(pl.Float64, strict=False), texts.str.len_bytes()
    # Polars reads 1e999 as infinity, 1e-999 as 0, and rounds long numbers.
    in_range = CELL.abs().is_between(1e-300, 1e300) | ((CELL == 0) & pl.lit(sizes < 6))
    if (long := sizes > numbers.FLOAT_DIGITS).any():
        in_range &= pl.lit(~long) | (pl.when(long).then(CELL).cast(pl.String) == pl.lit(texts))
    return _on(column, pl.when(in_range).then(CELL))


def _usual_times(field: Field, texts: pl.Series) -> pl.Series:
    dtype = dtype_of(field)
    if field.format not in ("default", "any"):
        parts = re.findall("%.|[^%]", field.format)
        simple = all(part in _PATTERN_PARTS or part[0] != "%" for part in parts)
        needed = {"time": "%H %M", "date": "%Y %m %d", "datetime": "%Y %m %d %H %M"}[field.type].split()
        if not simple or set(parts) & set(_PATTERN_PARTS) - {"%S"} != set(needed):
            return pl.Series(dtype=dtype).clear(len(texts))
        shape = "".join(_PATTERN_PARTS.get(part) or pl.escape_regex(part) for part in parts)
        usual = pl.when(CELL.str.contains(f"^{shape}$")).then(CELL)
        return _on(texts, usual.str.strptime(dtype, field.format, strict=False))  # type: ignore[arg-type]
    if field.type == "time":
        usual = pl.when(CELL.str.contains(f"^{_ISO_CLOCK}$")).then(CELL)
        return _on(texts, usual.str.to_time(frames.ISO_TIME, strict=False))
    # Polars reads 23-02-03 as the year 23, and a 60th second as the next minute.
    if field.type == "date":
        usual = pl.when(CELL.str.len_bytes() == 10).then(CELL)
        days = _on(texts, usual.str.to_date("%Y-%m-%d", strict=False, cache=False))
        return _within(days, date(1000, 1, 1), date.max)
    usual = pl.when((CELL.str.len_bytes() == 19) & ~CELL.str.ends_with("60")).then(CELL)
    shape = f"%Y-%m-%d{' ' if str(texts.first(ignore_nulls=True))[10:11] == ' ' else 'T'}%H:%M:%S"
    clocks = _on(texts, usual.str.to_datetime(shape, strict=False, time_unit="us", cache=False))
    if not _nearly_all_read(clocks, texts):  # fractions or zones are usual here
        clocks = _clocks(_on(texts, pl.when(CELL.str.contains(ISO_MOMENT)).then(CELL)))
    return _within(clocks, datetime(1000, 1, 1), datetime.max)


def _within(column: pl.Series, least: date, most: date) -> pl.Series:
    inside = (column >= least) & (column <= most)
    return column if inside.all() else _on(column, pl.when(inside).then(CELL))


def _clocks(texts: pl.Series) -> pl.Series:
    """Return the date and time, without the zone, of well-formed ISO 8601 texts."""
    longest = texts.str.len_bytes().max()
    clock, shape = CELL.str.slice(0, 19), "%Y-%m-%dT%H:%M:%S"
    if isinstance(longest, int) and longest > 19 and texts.str.contains(".", literal=True).any():
        clock, shape = CELL.str.replace(f"(?:{_ISO_ZONE})$", ""), frames.ISO_DATETIME
    if texts.str.contains(" ", literal=True).any():
        clock = clock.str.replace(" ", "T", literal=True)
    return _on(texts, clock.str.to_datetime(shape, strict=False, time_unit="us", cache=False))


def _finish(field: Field, column: pl.Series, texts: pl.Series) -> pl.Series:
    if dtype_of(field) == frames.JSON:
        return frames.as_json(column)
    if field.type != "datetime":
        return column
    if not (longer := column.is_not_null() & (texts.str.len_bytes() > 19)).any():
        return column
    zones = _on(texts, pl.when(longer).then(CELL.str.tail(6)))
    minutes = CELL.str.slice(1, 2).cast(pl.Int32, strict=False) * 60 + CELL.str.tail(2).cast(
        pl.Int32, strict=False
    )
    signed = pl.when(CELL.str.starts_with("-")).then(-60 * minutes).otherwise(60 * minutes)
    offset = (
        pl.when(CELL.str.ends_with("Z")).then(0).when(CELL.str.contains(f"^(?:{_ISO_ZONE})$")).then(signed)
    )
    return frames.as_moments(column, _on(zones, offset))
