"""Cells written as `="0042"`, so that a spreadsheet keeps them as text. Each stands for the text inside."""

import re

import polars as pl

_FORMULA = r'^="((?:[^"]|"")*)"$'
"""One quoted text and nothing else, so `="a"&"b"` is not such a cell."""


def unwrapped(cell: str) -> str:
    found = re.fullmatch(_FORMULA, cell)
    return found[1].replace('""', '"') if found else cell


def unwrapped_column(cells: pl.Series) -> pl.Series | None:
    """Return `unwrapped` of each cell, or None if that changes none."""
    if not cells.str.starts_with('="').any() or not (is_wrapped := cells.str.contains(_FORMULA)).any():
        return None
    inside = cells.str.slice(2).str.head(-1).str.replace_all('""', '"', literal=True)
    return inside.zip_with(is_wrapped, cells)
