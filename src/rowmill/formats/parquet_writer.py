"""Writing Parquet a piece at a time."""

import io
from collections.abc import Iterator
from typing import BinaryIO

import polars as pl

from rowmill.formats.pulled_writer import PulledWriter
from rowmill.model import nested
from rowmill.model.errors import first_line_of

ROW_GROUP = 65_536
MAX_CELLS_A_ROW_GROUP = 16_000_000
MAX_BYTES_A_ROW_GROUP = 32 << 20
"""A row group is held in memory until it is full, so a wide table or long text gets shorter ones."""
MAX_SMALL_BYTES = 16 << 20


class ParquetWriter(PulledWriter):
    def sink(self, rows: pl.LazyFrame, first: pl.DataFrame) -> None:
        rows.sink_parquet(self.out, compression="snappy", row_group_size=group_size(first))


def write_if_small(given: Iterator[pl.DataFrame], out: BinaryIO) -> list[pl.DataFrame]:
    """Write frames of stored types that fill at most a row group, at far less cost than `ParquetWriter`.

    If they prove larger, nothing is written, and those that have been taken from `given` are returned.
    """
    taken, rows, size = [], 0, 0.0
    for frame in given:
        taken.append(frame)
        rows += frame.height
        size += frame.estimated_size()
        if rows > ROW_GROUP or size > MAX_SMALL_BYTES:
            return taken
    try:
        pl.concat(taken).write_parquet(whole := io.BytesIO(), compression="snappy", row_group_size=ROW_GROUP)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise OSError(first_line_of(error)) from error
    out.write(whole.getbuffer())
    return []


def group_size(first: pl.DataFrame) -> int:
    """Return the rows of a row group, going by the first rows' bytes and their cells at all depths."""
    leaves = [leaf for column in first.get_columns() for leaf in nested.leaves_of(column)]
    cells = max(sum(map(len, leaves)) // max(first.height, 1), len(leaves), 1)
    size = max(int(first.estimated_size()) // max(first.height, 1), 1)
    return max(min(ROW_GROUP, MAX_CELLS_A_ROW_GROUP // cells, MAX_BYTES_A_ROW_GROUP // size), 1)
