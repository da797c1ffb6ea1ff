"""Parquet values that Polars reads as another type, such as UUIDs, or drops, such as repeated map keys."""

from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import IO

import polars as pl

from rowmill.formats.parquet_footer import Footer, Leaf
from rowmill.formats.parquet_timestamps import scan_file
from rowmill.formats.typed_frames import (
    UnreadableFile,
    count_slots,
    count_values,
    decimal_text,
    interval_texts,
    uuid_texts,
)
from rowmill.model import frames, nested
from rowmill.model.reject import Fault

_LOST = "has a map with a repeated key, or a time of 24:00:00, which rowmill cannot carry"


def with_logical_types(scan: pl.LazyFrame, footer: Footer) -> pl.LazyFrame:
    """Return the scan with UUIDs, intervals and wide decimals as text, and with Arrow's date64 as dates.

    It is the same scan if it has none of those.
    """
    leaves = [leaf for column in footer.leaves for leaf in column]
    if not any(leaf.is_uuid or leaf.is_date or leaf.is_read_as_bytes for leaf in leaves):
        return scan

    def changed(frame: pl.DataFrame) -> pl.DataFrame:
        rest = iter(leaves)
        columns = frames.columns_of(frame).items()
        return frames.frame_of(
            {
                name: nested.with_leaves(each, lambda values: _meant(next(rest), values))
                for name, each in columns
            }
        )

    stored = scan.collect_schema()
    if (schema := changed(pl.DataFrame(schema=stored)).schema) == stored:
        return scan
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


def _meant(leaf: Leaf, values: pl.Series) -> pl.Series:
    if leaf.is_date and values.dtype == pl.Datetime:
        return values.cast(pl.Date)
    if (scale := leaf.wide_scale) is not None:
        numbers = (None if each is None else int.from_bytes(each, signed=True) for each in values)
        return pl.Series(
            [None if each is None else decimal_text(each, scale) for each in numbers], dtype=pl.String
        )
    if leaf.is_uuid and values.dtype == pl.Binary:
        return uuid_texts(values)
    return interval_texts(values) if leaf.is_interval else values
