"""The frame that holds a declared table's rows."""

import polars as pl

from rowmill.core import frames
from rowmill.core.tables import Table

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


def dtype_of_sql(sql_type: str) -> pl.DataType:
    dtype = _DTYPES.get(sql_type.partition("[")[0].strip(), pl.String())
    for _ in range(sql_type.count("[")):
        dtype = pl.List(dtype)
    return dtype


def empty_frame(table: Table) -> pl.DataFrame:
    return frames.frame_of(
        {name: pl.Series(dtype=dtype_of_sql(table.sql_types[name])) for name in table.schema.names}
    )
