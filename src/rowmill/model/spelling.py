"""Text for the values of a batch that `spells_nan`.

NaN and the infinities are words, bytes are hex, and a time is as `isoformat` has it.
"""

from collections.abc import Sequence
from datetime import datetime, time
from typing import Any

import polars as pl

from rowmill.model import frames, values
from rowmill.model.reject import Fault
from rowmill.model.values import Record


def spelt(value: Any) -> Any:
    """Return a value that JSON can hold, with NaN, bytes and times at any depth as text."""
    if isinstance(value, float):
        return frames.with_nan_as_text(value)
    if isinstance(value, list | tuple):
        return list(map(spelt, value))
    if isinstance(value, dict):
        return {name: spelt(each) for name, each in value.items()}
    if isinstance(value, bytes):
        return value.hex()
    return value.isoformat() if isinstance(value, datetime | time) else value


def cell_spelt(value: Any) -> Any:
    """Return a value for a table, whose columns can hold NaN and times, but whose arrays are JSON."""
    return spelt(value) if isinstance(value, list | tuple | dict | bytes) else value


def to_json_lines(records: pl.DataFrame | Sequence[Record]) -> tuple[list[bytes], dict[int, Fault]]:
    """Return a line of JSON for each record, and the faults of those that JSON cannot hold."""
    if not isinstance(records, pl.DataFrame):
        return values.encode_records(list(map(spelt, records)))
    columns = {name: _scalars_spelt(each) for name, each in frames.columns_of(records).items()}
    if records.height and all(map(_is_plain_json, columns.values())):
        return frames.frame_of(columns).to_struct("").struct.json_encode().cast(pl.Binary).to_list(), {}
    rows = zip(*map(_spelt_values, columns.values()), strict=True)
    return values.encode_records([dict(zip(columns, row)) for row in rows])  # noqa: B905  # a keyword slows zip


def as_text(column: pl.Series) -> pl.Series:
    """Return the text of each value of a column. An array's text is JSON."""
    column = _scalars_spelt(column)
    if column.dtype == pl.List:
        return pl.Series(list(map(values.text_of, _spelt_values(column))), dtype=pl.String)
    text = frames.as_text(column)
    return (
        text.replace(frames.NAN_WORDS) if column.dtype.is_float() and not column.is_finite().all() else text
    )


def leaves(column: pl.Series) -> pl.Series:
    """Return the values inside arrays of any depth."""
    while column.dtype == pl.List:
        column = column.filter(column.list.len() > 0).explode()
    return column


def _scalars_spelt(column: pl.Series) -> pl.Series:
    if column.dtype in (frames.NAIVE, pl.Time):
        return frames.as_text(column).str.replace(r"(\.[0-9]{3})$", "${1}000")
    return column.bin.encode("hex") if column.dtype == pl.Binary else column


def _is_plain_json(column: pl.Series) -> bool:
    """Whether Polars writes a column's values as `spelt` would."""
    dtype = (inner := leaves(column)).dtype
    if dtype == pl.Float64:
        return inner.is_finite().all()
    return dtype.is_integer() or dtype in (pl.String, pl.Boolean, pl.Date, pl.Null)


def _spelt_values(column: pl.Series) -> list[Any]:
    plain = frames.to_values(column)
    return plain if _is_plain_json(column) else list(map(spelt, plain))
