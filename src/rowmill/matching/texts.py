"""A table's cells as text. What a JSON object holds becomes columns such as `name.first`."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import polars as pl

from rowmill.model import frames, values

MAX_DEPTH = 3
MAX_COLUMNS = 500
MAX_LENGTH = 1_000
"""Only this much of a cell is compared, since edit distances take the square of the length."""


def texts_of(frame: pl.DataFrame) -> dict[str, pl.Series]:
    found: dict[str, pl.Series] = {}
    for name, column in frames.columns_of(frame).items():
        if column.dtype == frames.JSON or (column.dtype.is_nested() and column.dtype != frames.MOMENT):
            found |= flattened(name, frames.to_values(column))
        else:
            found[name] = frames.as_text(column)
    return _cut(found)


def _cut(texts: dict[str, pl.Series]) -> dict[str, pl.Series]:
    return {
        name: each.str.head(MAX_LENGTH) if (each.str.len_bytes() > MAX_LENGTH).any() else each
        for name, each in texts.items()
    }


def flattened(name: str, cells: list[Any]) -> dict[str, pl.Series]:
    if set(map(type, cells)) <= {str, type(None)}:
        return {name: pl.Series(cells, dtype=pl.String)}
    found: dict[str, list[str | None]] = {}
    for row, cell in enumerate(cells):
        seen: Counter[str] = Counter()
        for path, text in _leaves(name, cell, MAX_DEPTH):
            seen[path] += 1
            numbered = path if seen[path] == 1 else f"{seen[path]} {path}"
            if numbered not in found and len(found) < MAX_COLUMNS:
                found[numbered] = [None] * len(cells)
            if numbered in found:
                found[numbered][row] = text
    return {path: pl.Series(texts, dtype=pl.String) for path, texts in found.items()}


def _leaves(path: str, value: Any, depth: int) -> Iterator[tuple[str, str | None]]:
    if isinstance(value, dict) and depth:
        for key, inner in value.items():
            yield from _leaves(f"{path}.{key}", inner, depth - 1)
    elif isinstance(value, list) and depth:
        for inner in value:
            yield from _leaves(path, inner, depth - 1)
    elif value is not None and value == value:  # NaN is no value
        yield path, values.text_of(value)
