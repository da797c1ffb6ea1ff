"""A Delta table's partition columns, whose values are stored as text in the log and in folders' names."""

import re
from collections.abc import Sequence
from urllib.parse import quote

import polars as pl

from rowmill.connectors.sql.delta.column_types import delta_name
from rowmill.connectors.sql.delta.held_rows import Dtypes
from rowmill.model import zones
from rowmill.model.errors import RowmillError, suggestion
from rowmill.model.names import match_names
from rowmill.model.reject import Fault

MAX_FOLDER_BYTES = 255


def new_partitions(table: str, wanted: Sequence[str], dtypes: Dtypes) -> list[str]:
    """Return the columns that `wanted` names, or raise if a new table cannot be partitioned by them."""
    found = match_names(wanted, dtypes)
    for name in wanted:
        if name not in found:
            raise RowmillError(f"{table} cannot be partitioned by {name}: {suggestion(name, dtypes)}")
        dtype = dtypes[found[name]]
        if dtype.is_float() or dtype.is_nested() or dtype == pl.Binary:
            raise RowmillError.public(
                f"{table} cannot be partitioned by {name}: it is of the type {delta_name(dtype)}. "
                "Give it another in a schema"
            )
        if re.search(r"[/\\=%\x00-\x1f]", name):
            raise RowmillError.public(f"{table} cannot be partitioned by {name!r}, which names no folder")
    if len(found) == len(dtypes):
        raise RowmillError.public(f"{table} cannot be partitioned by all its columns")
    return list(found.values())


def require_exact(table: str, partitions: Sequence[str], dtypes: Dtypes) -> None:
    """Refuse a table that is partitioned by bytes: `deltalake` reads their escapes in their place."""
    for name in partitions:
        if dtypes[name] == pl.Binary:
            raise RowmillError.public(
                f"{table} has a binary partition column, {name}, which is not supported"
            )


def unfit_values(name: str, column: pl.Series) -> dict[int, Fault]:
    """Return a fault for each value that cannot be a partition's."""
    if column.dtype != pl.String:
        return {}
    room = MAX_FOLDER_BYTES - len(f"{name}=".encode())
    long = [text for text in column.unique().drop_nulls() if len(quote(text, safe="")) > room]
    reason = "is empty text, which Delta reads as null in a partition column"
    faults = dict.fromkeys((column == "").arg_true(), Fault(reason, name))
    return faults | zones.faults_at(column.is_in(long), column, "is too long to name a partition", name)
