"""Which arrays and objects a table holds in their own types, and which as JSON."""

from collections.abc import Callable
from typing import Any

import polars as pl

from rowmill.model import datatypes as dt
from rowmill.model import far_years, frames, nested, values
from rowmill.model.batch import Batch
from rowmill.model.polars_types import to_polars
from rowmill.model.protocols import SinkSpec
from rowmill.model.reject import Fault


def table_type(kind: dt.DataType, spec: SinkSpec) -> dt.DataType:
    """Return the type that a sink's new column gets for nested values of this type."""
    if spec.nested == "native":
        return _without_nulls(kind)
    # A column that exists reads the JSON itself, with all its digits.
    is_array = spec.nested == "arrays" and not spec.casts and nested.is_flat_list(to_polars(kind))
    return kind if is_array else dt.Json()


def encode_table(encode: Callable[[Batch], Any], holds: str, as_json: bool, batch: Batch) -> Any:
    """Call a tabular sink's encoder, after `fit_nested`."""
    fit_nested(batch, holds, as_json)
    return encode(batch)


def fit_nested(batch: Batch, holds: str, as_json: bool) -> None:
    """Reject the records that have NaN in what the sink will write as JSON, or a far year in its text.

    Args:
        batch: A batch that is a frame.
        holds: The sink's `spec.nested`.
        as_json: Also make every struct, list and map JSON.
    """
    if holds == "json":
        batch.reject(far_years.faults_of(batch.frame))
    if batch.spells_nan or (holds == "native" and not as_json):
        return
    columns = {
        name: each for name, each in frames.columns_of(batch.frame).items() if nested.is_container(each.dtype)
    }
    faults: dict[int, Fault] = {}
    for name, column in columns.items():
        if as_json or holds == "json" or column.dtype not in (pl.List, pl.Array):
            fault = Fault(f"cannot be written: {values.NOT_FINITE}", name)
            faults = dict.fromkeys(nested.any_leaf(column, _is_not_finite).arg_true(), fault) | faults
            faults = far_years.faults_of(frames.frame_of({name: column})) | faults
    if as_json and columns:
        batch.put({name: frames.to_json(column) for name, column in columns.items()}, exact=True)
    batch.reject(faults)


def _is_not_finite(leaf: pl.Series) -> pl.Series:
    return ~leaf.is_finite() if leaf.dtype.is_float() else pl.repeat(False, len(leaf), eager=True)


def _without_nulls(kind: dt.DataType) -> dt.DataType:
    """Return a type in which each part that has had no value is text, as such a column is."""
    match kind:
        case dt.Struct(fields):
            return dt.Struct({name: _without_nulls(field) for name, field in fields.items()})
        case dt.List(item):
            return dt.List(_without_nulls(item))
        case dt.Map(key, value):
            return dt.Map(_without_nulls(key), _without_nulls(value))
    return dt.String() if kind == dt.Null() else kind
