"""Parquet values that Polars reads as bytes, or drops: UUIDs, intervals, repeated map keys and 24:00:00."""

from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import IO

import polars as pl

from rowmill.formats.parquet_footer import Footer, Leaf
from rowmill.formats.parquet_timestamps import scan_file
from rowmill.formats.typed_frames import UnreadableFile, count_slots, count_values, interval_texts, uuid_texts
from rowmill.model import frames, nested
from rowmill.model.reject import Fault

_LOST = "has a map with a repeated key, or a time of 24:00:00, which rowmill cannot carry"


def with_logical_types(scan: pl.LazyFrame, footer: Footer) -> pl.LazyFrame:
    """Return the scan with each UUID as its usual text, and each interval as ISO 8601."""
    leaves = footer.leaves
    if not any(leaf.is_uuid or leaf.is_interval for column in leaves for leaf in column):
        return scan

    def changed(frame: pl.DataFrame) -> pl.DataFrame:
        rest = (leaf for column in leaves for leaf in column)
        columns = frames.columns_of(frame).items()
        return frames.frame_of(
            {
                name: nested.with_leaves(each, lambda values: _as_text(next(rest), values))
                for name, each in columns
            }
        )

    schema = changed(pl.DataFrame(schema=scan.collect_schema())).schema
    return scan.map_batches(changed, schema=schema, streamable=True, projection_pushdown=False)


def rows_with_lost_values(
    scan: pl.LazyFrame, schema: pl.Schema, footer: Footer, copy_with: Callable[[bytes], IO[bytes]]
) -> dict[int, Fault]:
    """Return a fault for each row of which Polars would not give every value, by its number from 0.

    The footer shows whether a column has any. Only then is the file copied, by `copy_with`, and read again
    as it is stored.
    """
    leaves = footer.leaves
    starts = [0, *accumulate(map(len, leaves))]
    stored, faults = None, dict[int, Fault]()
    for number, (name, dtype) in enumerate(schema.items()):
        own = dict(enumerate(leaves[number], starts[number]))
        has_midnight = any(
            each.ticks_a_day and footer.greatest(at) >= each.ticks_a_day for at, each in own.items()
        )
        if not has_midnight and "Map(" not in str(dtype):
            continue
        if has_midnight or sum(map(footer.stored_values, own)) != sum(
            each.sum() for each in _counts(scan, number, count_slots)
        ):
            if not footer.rows:
                raise UnreadableFile("its footer counts values, but no rows")
            stored = stored or copy_with(footer.plain())
            given = pl.concat(_counts(scan, number, count_values))
            differing = given != pl.concat(_counts(scan_file(stored), number, count_values))
            faults = dict.fromkeys(differing.arg_true(), Fault(_LOST, name)) | faults
    return faults


def _counts(scan: pl.LazyFrame, column: int, count: Callable[[pl.Series], pl.Series]) -> Iterator[pl.Series]:
    return (count(frame.to_series()) for frame in scan.select(pl.nth(column)).collect_batches())


def _as_text(leaf: Leaf, values: pl.Series) -> pl.Series:
    if leaf.is_uuid and values.dtype == pl.Binary:
        return uuid_texts(values)
    return interval_texts(values) if leaf.is_interval else values
