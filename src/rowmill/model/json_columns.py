"""Making a column of JSON texts: the same column that `Column.of` makes of their decoded values.

Polars takes the texts that a pattern proves to be of a known type, and Python decodes the others.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
import polars as pl

from rowmill.model import datatypes as dt
from rowmill.model import frames, json_patterns, nested, value_types, values
from rowmill.model.columns import Column

FIRST_SAMPLE = 100
SAMPLE_GROWTH = 8
"""A type is found from a sample, and then from ever larger samples of the texts that it does not cover."""
MIN_PLAIN_FLOAT = 1e-4
"""Python writes a smaller float with an exponent."""

_without_spaces = partial(msgspec.json.format, indent=-1)
_SPELT_OTHERWISE = r"\\|-0(?:[^.0-9eE]|$)"
"""Finds an escape or the integer -0, which decoding and encoding may respell."""


def column_of(texts: pl.Series, *, has_escapes: bool = True) -> tuple[Column, list[int]]:
    """Return the column, and the indexes of the arrays and objects that are invalid or have a key twice.

    Every other text must be valid JSON. A key that comes twice keeps its last value. A caller who knows that
    no text has a backslash saves the search for one with `has_escapes`.
    """
    texts = nested.only_where(texts != "null", texts)
    if flat := _flat(texts, has_escapes):
        return flat, []
    kind: dt.DataType = dt.Null()
    left, size, invalid = texts.to_frame("text").with_row_index().drop_nulls(), FIRST_SAMPLE, list[int]()
    while left.height:
        sample, left, size = left[:size], left[size:], size * SAMPLE_GROWTH
        given, unfit = _decoded(sample["text"])
        invalid += sample["index"].gather(unfit).to_list()
        texts = texts.clone().scatter(sample["index"], frames.comparable(frames.json_of(given)))
        kind = dt.unify(kind, value_types.type_of(given))
        left = _not_of_type(left, kind)
        if (is_spaced := ~left["text"].str.contains(json_patterns.COMPACT)).any():
            left = left.with_columns(text=_rewritten(left["text"], is_spaced, _without_spaces))
            texts, left = texts.scatter(left["index"], left["text"]), _not_of_type(left, kind)
    return Column(frames.as_json(respelt(texts) if has_escapes else texts), type=kind), invalid


def respelt(texts: pl.Series) -> pl.Series:
    """Return compact JSON texts with their escapes and zeros as `values.encode` writes them."""
    is_chosen = texts.str.contains(_SPELT_OTHERWISE)
    return _rewritten(texts, is_chosen, lambda text: values.encode(values.decode(text)).decode())


def _flat(texts: pl.Series, has_escapes: bool) -> Column | None:
    """Return a column of strings, booleans, integers or floats, if every text is exactly one of a kind."""
    first, count = texts.first(ignore_nulls=True), texts.count()
    if not isinstance(first, str):
        return Column(pl.Series().clear(len(texts)), type=dt.Null())
    if first[0] in "[{":
        return None
    if first[0] == '"':
        return (
            Column(_unquoted(texts, has_escapes), type=dt.String())
            if texts.str.starts_with('"').all()
            else None
        )
    if first[0] in "tf":
        is_true = texts == "true"
        return Column(is_true, type=dt.Boolean()) if (is_true | (texts == "false")).all() else None
    if "." in first:
        floats = texts.cast(pl.Float64, strict=False)
        return Column(floats, type=dt.Float()) if _are_plain_floats(texts, floats).sum() == count else None
    integers = texts.cast(pl.Int64, strict=False)
    if integers.count() < count:
        return None
    return Column(integers, type=value_types.type_of_range(integers.min(), integers.max()))  # type: ignore[arg-type]


def has_containers(texts: pl.Series) -> bool:
    """Whether any text is an array or an object."""
    return texts.str.contains(r"^[\[{]").any()


def _unquoted(strings: pl.Series, has_escapes: bool) -> pl.Series:
    plain = strings.str.strip_chars('"')
    if has_escapes and len(escaped := strings.str.contains("\\", literal=True).arg_true()):
        return plain.scatter(escaped, strings.gather(escaped).str.json_decode(pl.String))
    return plain


def _are_plain_floats(texts: pl.Series, floats: pl.Series) -> pl.Series:
    """Which texts are just what Python would write for their floats."""
    size = floats.abs()
    return (floats.cast(pl.String) == texts) & (size < 1e16) & ((size >= MIN_PLAIN_FLOAT) | (size == 0))


def _decoded(texts: pl.Series) -> tuple[list[Any], list[int]]:
    """Return the texts' values, and the indexes of those that are invalid or have a key twice."""
    lines = ('{"":' + texts + "}").cast(pl.Binary).to_list()
    records, faults = values.decode_records(lines)
    return [record.get("") for record in records], [*faults, *values.with_repeated_keys(lines, records)]


def _not_of_type(cells: pl.DataFrame, kind: dt.DataType) -> pl.DataFrame:
    """Return the cells whose `text` is not proven to be a value of this type."""
    if not cells.height:
        return cells
    cells = cells.filter(~pl.col("text").str.contains(f"^{json_patterns.of_type(kind)}$"))
    if kind != dt.Float():
        return cells
    is_float = _are_plain_floats(cells["text"], cells["text"].cast(pl.Float64, strict=False))
    return cells.filter(is_float.ne_missing(True))


def _rewritten(texts: pl.Series, is_chosen: pl.Series, rewrite: Callable[[str], str]) -> pl.Series:
    """Return the texts with the chosen ones rewritten, except any that is not valid JSON."""
    if not len(indexes := is_chosen.arg_true()):
        return texts
    old, new = texts.gather(indexes).to_list(), list[str]()
    rest = iter(old)
    while len(new) < len(old):
        try:
            new.extend(map(rewrite, rest))
        except values.UNWRITABLE:
            new.append(old[len(new)])
    return texts.clone().scatter(indexes, pl.Series(new, dtype=pl.String))
