"""The values of a JSON column, each read as its own type."""

from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from math import isfinite

import msgspec
import polars as pl

from rowmill.model import frames
from rowmill.model.datatypes import DECIMAL_DIGITS
from rowmill.model.values import survives_a_float
from rowmill.schema.numbers import FLOAT_DIGITS

_FIRST_CHARACTERS = {'"': "string", "t": "boolean", "f": "boolean", "n": "null", "[": "array", "{": "object"}
_decode_strings = msgspec.json.Decoder(list[str]).decode
_decode_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
decode_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def by_type(column: pl.Series) -> Iterator[tuple[pl.Series, pl.Series]]:
    """Yield, for each type in a JSON column, the indexes of its values and those values.

    An array becomes a list of JSON values. An object stays JSON, as does a number that no type holds.
    """
    table = frames.comparable(column).to_frame("text").with_row_index().drop_nulls()
    kinds = pl.col("text").str.head(1).replace_strict(_FIRST_CHARACTERS, default="number")
    for (kind,), group in sorted(table.with_columns(kind=kinds).partition_by("kind", as_dict=True).items()):
        at, texts = group["index"], group["text"]
        if kind == "string":
            yield at, pl.Series(_decode_strings(f"[{texts.str.join(',').item()}]"), dtype=pl.String)
        elif kind == "boolean":
            yield at, texts == "true"
        elif kind == "array":
            yield at, _arrays(texts)
        elif kind == "object":
            yield at, frames.as_json(texts)
        elif kind == "number":
            yield from _numbers(at, texts)


def _arrays(texts: pl.Series) -> pl.Series:
    # Polars is slow to take Python's lists, so the items cross as one text. JSON has no raw NUL.
    joined = pl.Series([b"\0".join(_decode_array(text)) for text in texts], dtype=pl.Binary).cast(pl.String)
    items = joined.str.split("\0").list.filter(pl.element() != "")
    return items.list.eval(pl.struct(pl.element().alias(frames.JSON.fields[0].name)))


def _numbers(at: pl.Series, texts: pl.Series) -> Iterator[tuple[pl.Series, pl.Series]]:
    """An integer is Int64, and a number that a double holds is one. Any other is an exact decimal."""
    integers, doubles = texts.cast(pl.Int64, strict=False), texts.cast(pl.Float64)
    is_integer = integers.is_not_null()
    is_short = texts.str.len_bytes() <= FLOAT_DIGITS
    is_double = ~is_integer
    is_double &= (is_short & ~texts.str.contains("[eE]")) | (doubles.cast(pl.String) == texts)
    others: dict[pl.DataType, list[int]] = defaultdict(list)
    unsure = (~is_integer & ~is_double).arg_true()
    for index, text in zip(unsure, texts.gather(unsure), strict=True):
        others[_number_type(text)].append(index)
    is_double.scatter(others.pop(pl.Float64(), []), True)
    for chosen, numbers in (is_integer, integers), (is_double, doubles):
        if chosen.any():
            yield at.filter(chosen), numbers.filter(chosen)
    for dtype, some in others.items():
        yield at[some], frames.as_json(texts[some]) if dtype == frames.JSON else texts[some].cast(dtype)


def _number_type(text: str) -> pl.DataType:
    digits, has_exponent, _ = text.lower().partition("e")
    if has_exponent:
        in_range = isfinite(float(text)) and (float(text) != 0 or Decimal(digits) == 0)
        return pl.Float64() if in_range else frames.JSON
    whole, _, places = digits.lstrip("-").partition(".")
    if places and survives_a_float(text):
        return pl.Float64()
    fits = len(whole.lstrip("0")) + len(places) <= DECIMAL_DIGITS
    return pl.Decimal(DECIMAL_DIGITS, len(places)) if fits else frames.JSON
