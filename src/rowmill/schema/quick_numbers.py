"""Vectorised casts of numbers. Each gives null wherever it might not agree with `numbers`."""

from collections.abc import Iterator
from functools import partial
from string import ascii_uppercase

import polars as pl

from rowmill.model.datatypes import DECIMAL_DIGITS
from rowmill.model.schema import Field
from rowmill.schema import numbers
from rowmill.schema.cells import CELL, Native, Reader, dtype_of, evaluate, only

MAX_PRINTED_DIGITS = 21
"""A float with more significant digits than this is left to Python."""

_MARKS = [(".", ","), (",", "."), *((point, gap) for gap in " '\xa0\u202f" for point in ".,")]
_CURRENCIES = "$€£¥₹%"
_UNIT = rf"(?:[A-Z]{{0,2}}[{_CURRENCIES}]|[A-Z]{{3}})"
_EITHER_MARK = r"^[1-9][0-9]{0,2}[.,][0-9]{3}$"
_SMALLEST, _LARGEST = 1e-300, 1e300


def usual(field: Field, texts: pl.Series, native: Native) -> pl.Series:
    """Read the numbers that have just the field's own marks."""
    point, gap = numbers.marks(field)
    if native is not True and (point not in (None, ".") or gap):
        is_usual = CELL.str.contains(f"^-?{_digits(point or '.', gap)}$")
        plain = _without_marks(CELL, point or ".", gap)
        texts = evaluate(texts, pl.when(native).then(CELL).when(is_usual).then(plain))
    return _plain(field, texts)


def others(field: Field, sample: pl.Series) -> Iterator[Reader]:
    """Yield readers for the further spellings that a sample of the unread cells has."""
    yield partial(usual, field)
    if field.type == "integer":
        yield _typed_whole_numbers
    elif field.scale is None:
        yield partial(_long_floats, field)
    decimal, group = numbers.marks(field)
    for point, gap in _MARKS:
        if decimal in (None, point) and group in (None, gap):
            is_spelt = sample.str.contains(_signed(field, _digits(point, gap)))
            if is_spelt.any():
                yield partial(_written, field, point, gap)
                sample = sample.filter(~is_spelt)


def _digits(point: str, gap: str | None) -> str:
    grouped = f"|[1-9][0-9]{{0,2}}(?:{pl.escape_regex(gap)}[0-9]{{3}})+" if gap else ""
    return f"(?:[0-9]+{grouped})(?:{pl.escape_regex(point)}[0-9]+)?"


def _without_marks(texts: pl.Expr, point: str, gap: str | None) -> pl.Expr:
    plain = texts.str.replace_all(gap, "", literal=True) if gap else texts
    return plain if point == "." else plain.str.replace(point, ".", literal=True)


def _signed(field: Field, digits: str) -> str:
    """Return the pattern of digits with a minus sign or brackets, and with a unit if the field allows one."""
    if field.bare_number:
        return rf"^(?:-?{digits}|\({digits}\)|{digits}-)$"
    amount = f"(?:{_UNIT} ?)?{digits}(?:[ \xa0]?{_UNIT})?"
    return rf"^(?:-?{amount}|\({amount}\)|{_UNIT} ?-{digits})$"


def _written(field: Field, point: str, gap: str, texts: pl.Series, native: Native) -> pl.Series:
    """Read numbers as people write them, such as (1,234.50) or 12,5 €."""
    is_spelt = CELL.str.contains(_signed(field, _digits(point, gap))) & ~pl.lit(native)
    signs = f"-() \xa0{_CURRENCIES}{ascii_uppercase}"
    digits = evaluate(texts, pl.when(is_spelt).then(CELL).str.strip_chars(signs))
    is_plain_point = point == "." and field.type == "number" and field.scale is None
    if numbers.marks(field) == (None, None):
        either = _EITHER_MARK.replace("[.,]", ",") if is_plain_point else _EITHER_MARK
        digits = only(~digits.str.contains(either), digits)
    plain = _without_marks(CELL, point, gap)
    if field.type == "integer" or field.scale is not None:
        plain = _without_zero_places(plain)
    column = _plain(field, evaluate(digits, plain))
    is_negative = texts.str.contains("[-(]")
    return evaluate(column, pl.when(is_negative).then(-CELL).otherwise(CELL))


def _without_zero_places(texts: pl.Expr) -> pl.Expr:
    stripped = texts.str.strip_chars_end("0").str.strip_suffix(".")
    return pl.when(texts.str.contains(r"[0-9]\.[0-9]*0$")).then(stripped).otherwise(texts)


def _typed_whole_numbers(texts: pl.Series, native: Native) -> pl.Series:
    return evaluate(texts, pl.when(native).then(_without_zero_places(CELL)).cast(pl.Int64, strict=False))


def _plain(field: Field, texts: pl.Series) -> pl.Series:
    """Read numbers that are spelt as programs spell them."""
    if field.type == "integer":
        return texts.cast(pl.Int64, strict=False)
    if field.scale is not None:  # Polars would round further places
        whole = DECIMAL_DIGITS - field.scale
        fits = texts.str.contains(rf"^-?[0-9]{{1,{whole}}}(?:\.[0-9]{{0,{field.scale}}})?$")
        return only(fits, texts).cast(dtype_of(field), strict=False)
    column, sizes = texts.cast(pl.Float64, strict=False), texts.str.len_bytes()
    # Polars reads 1e999 as infinity, 1e-999 as 0, and rounds long numbers.
    is_exact = _is_in_range(column) | ((column == 0) & (sizes < 6))
    if (is_long := sizes > numbers.FLOAT_DIGITS).any():
        is_exact &= ~is_long | (only(is_long, column).cast(pl.String) == texts)
    return only(is_exact, column)


def _is_in_range(column: pl.Series) -> pl.Series:
    return ((column >= _SMALLEST) | (column <= -_SMALLEST)) & (column <= _LARGEST) & (column >= -_LARGEST)


def _long_floats(field: Field, texts: pl.Series, native: Native) -> pl.Series:
    """Read the long numbers that survive a float, as those do that were printed with `%.17g`."""
    point, gap = numbers.marks(field)
    is_plain = CELL.str.contains(r"^-?[0-9]{1,99}(?:\.[0-9]{1,99})?(?:[eE][+-]?[0-9]{1,3})?$")
    if point not in (None, ".") or gap == ".":
        is_plain &= pl.lit(native)
    column = evaluate(texts, pl.when(is_plain).then(CELL).cast(pl.Float64, strict=False))
    digits = _significant(texts)
    counts = digits.str.len_bytes()
    column = only(_is_in_range(column) | (counts == 0), column)
    if field.float_number:
        return column
    survives = counts <= numbers.FLOAT_DIGITS
    is_long = (counts <= MAX_PRINTED_DIGITS) & ~survives & column.is_not_null()
    counts = counts.filter(is_long)
    for count in counts.unique():
        indexes = is_long.arg_true().filter(counts == count)
        survives = survives.scatter(
            indexes, _printed(column.gather(indexes), count) == digits.gather(indexes)
        )
    if len(indexes := (~survives).arg_true()):
        shortest = _significant(column.gather(indexes).cast(pl.String))
        survives = survives.scatter(indexes, shortest == digits.gather(indexes))
    return only(survives, column)


def _printed(floats: pl.Series, count: int) -> pl.Series:
    """Return the first `count` digits of each float, correctly rounded."""
    frame = floats.abs().to_frame("")
    text = frame.write_csv(include_header=False, float_scientific=True, float_precision=count - 1)
    lines = pl.Series([text]).str.split("\n").explode().head(len(floats))
    return lines.str.head(count + 1).str.replace(".", "", literal=True)


def _significant(texts: pl.Series) -> pl.Series:
    """Return the digits of plainly spelt numbers, without the zeros that begin and end them."""
    if texts.str.contains("[eE]").any():
        texts = texts.str.replace("[eE][+-]?[0-9]+$", "")
    return texts.str.strip_chars("-0.").str.replace(".", "", literal=True)
