"""The frame that holds a declared table's rows."""

from typing import Any

import polars as pl

from rowmill.model import frames
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError
from rowmill.model.reject import Fault
from rowmill.model.schema import Field, Type
from rowmill.model.tables import Table

_DTYPES: dict[str, pl.DataType] = {
    "smallint": pl.Int16(),
    "integer": pl.Int32(),
    "bigint": pl.Int64(),
    "real": pl.Float64(),
    "double precision": pl.Float64(),
    "boolean": pl.Boolean(),
    "date": pl.Date(),
    "time": pl.Time(),
    "timestamp": frames.NAIVE,
    "bytea": pl.Binary(),
}
_TYPES: dict[Any, Type] = {pl.Float64: "number", pl.Boolean: "boolean"}
_TYPES |= {pl.Date: "date", pl.Time: "time", pl.Datetime: "datetime"}
_LIMITS: dict[Any, int] = {pl.Int16: 2**15, pl.Int32: 2**31, pl.Int64: 2**63, pl.Float64: 2**53}


def dtype_of_sql(sql_type: str) -> pl.DataType:
    dtype = _DTYPES.get(sql_type.partition("[")[0].strip(), pl.String())
    for _ in range(sql_type.count("[")):
        dtype = pl.List(dtype)
    return dtype


def empty_frame(table: Table) -> pl.DataFrame:
    return frames.frame_of(
        {name: pl.Series(dtype=dtype_of_sql(table.sql_types[name])) for name in table.schema.names}
    )


def fitted(batch: Batch, sql_types: dict[str, str]) -> pl.DataFrame:
    """The batch in its table's types, whatever steps have done. It rejects a value that does not fit."""
    if not len(batch):
        return pl.DataFrame()
    dtypes = {name: dtype_of_sql(kind) for name, kind in sql_types.items()}
    _require_columns(batch, list(dtypes))
    present = batch.series(list(dtypes))
    typed, faults = {}, dict[int, Fault]()
    for name, dtype in dtypes.items():
        typed[name], found = _fitted_column(name, present[name], dtype, batch)
        faults = found | faults
    batch.replace(frames.frame_of(typed))
    batch.reject(faults)
    return batch.frame


def _require_columns(batch: Batch, declared: list[str]) -> None:
    names = batch.names()
    changes = [f"added {name}" for name in names if name not in declared]
    changes += [f"removed {name}" for name in set(declared).difference(names)]
    if changes:
        raise RowmillError.public(
            f"steps have {', '.join(sorted(changes)[:10])}, so the records no longer fit the table "
            f"{batch.origin.table} that the source declares: change it there, or write to a folder"
        )


def _is_scalar(dtype: pl.DataType) -> bool:
    return dtype not in (pl.List, pl.Binary)


def _fitted_column(
    name: str, column: pl.Series, dtype: pl.DataType, batch: Batch
) -> tuple[pl.Series, dict[int, Fault]]:
    if column.dtype in (dtype, pl.List if dtype == pl.List else dtype):
        return column, {}
    given = frames.to_values(column)
    if not _is_scalar(dtype):
        unfit = [index for index, value in enumerate(given) if not _holds(dtype, value)]
        for index in unfit:
            given[index] = None
        fault = Fault("not bytes" if dtype == pl.Binary else "not an array of the column's type", name)
        return pl.Series(given, dtype=dtype, strict=False), dict.fromkeys(unfit, fault)
    if dtype == pl.Float64 and set(map(type, given)) <= {float, type(None)}:
        return pl.Series(given, dtype=dtype), {}
    from rowmill.schema.caster import Caster
    from rowmill.schema.casts import Cells

    cells = Cells.of_column(column)
    if dtype == pl.String:  # a cast would take empty text for a null
        return cells.texts, {}
    typed, faults = Caster().cast(Field(name, _TYPES.get(dtype.base_type(), "integer")), cells, batch.warn)
    return frames.comparable(typed), faults


def _holds(dtype: Any, value: Any) -> bool:
    if value is None:
        return True
    if dtype == pl.List:
        return isinstance(value, list) and all(_holds(dtype.inner, each) for each in value)
    if type(value) is int and dtype.is_numeric():
        return -_LIMITS[dtype.base_type()] <= value < _LIMITS[dtype.base_type()]
    return type(value) is dtype.to_python()
