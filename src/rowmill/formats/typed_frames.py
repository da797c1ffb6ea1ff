"""What the formats that store types share in reading: frames become splits, with no value lost unnoticed."""

import struct
from collections.abc import Iterator, Mapping
from decimal import MAX_PREC, Context, Decimal
from functools import reduce
from operator import add

import polars as pl

from rowmill.formats.base import Decoded
from rowmill.model import frames, nested
from rowmill.model.batch import Batch, Origin, first_rows
from rowmill.model.errors import RowmillError, first_line_of
from rowmill.model.message import Message, Public
from rowmill.model.protocols import Split
from rowmill.model.reject import Fault, Layout

CELLS_A_BATCH = 400_000
MAX_DECIMAL_DIGITS = 1000
POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_EXACT = Context(prec=MAX_PREC)


class UnreadableFile(ValueError):
    """A file is damaged, or past a limit. The text says how, and quotes none of the file's values."""


def unreadable(name: str, format_name: str, error: BaseException) -> RowmillError:
    """Return the error that a run fails with, if the input `name` cannot be read."""
    reason = Public(str(error)) if isinstance(error, UnreadableFile) else first_line_of(error)
    return RowmillError(Message("cannot read {} as {}: {}", Public(name), Public(format_name), reason))


def check_width(name: str, width: int, max_columns: int) -> None:
    if width > max_columns:
        raise RowmillError.public(f"{name} has {width:,} columns, more than --max-columns allows")


def rows_a_batch(width: int) -> int:
    return max(CELLS_A_BATCH // max(width, 8), 1)


def frame_batch(name: str, format: str, frame: pl.DataFrame, first_line: int, *, one_input: bool) -> Batch:
    """Return a frame as a batch, in which a record's line is its number.

    With `one_input`, the run has no other records, so a table's flat columns need no second pass.
    """
    layout = Layout(format)
    origin = Origin(name, layout, frames.FrameTexts(frame, typed=layout.is_typed), frame.height, first_line)
    batch = Batch(origin, first_rows(frame.height), frame=frame)
    is_open = [dtype.is_nested() or dtype in (pl.Null, pl.Object) for dtype in frame.dtypes]
    batch.fixed = one_input and bool(frame.width) and not any(is_open)
    return batch


def frame_splits(
    name: str,
    format: str,
    scan: pl.LazyFrame,
    first_line: int = 1,
    faults: Mapping[int, Fault] | None = None,
    *,
    one_input: bool = False,
) -> Iterator[Split]:
    """Yield at least one split, so that a table without rows has its columns. `faults` go by row, from 0."""

    def split(frame: pl.DataFrame) -> Split:
        if has_extensions:
            columns = frames.columns_of(frame).items()
            frame = frames.frame_of({key: _as_stored(column) for key, column in columns})
        batch = frame_batch(name, format, frame, line, one_input=one_input)
        start, stop = line - 1, line - 1 + frame.height
        batch.reject({row - start: fault for row, fault in (faults or {}).items() if start <= row < stop})
        return Decoded(batch, line)

    schema, line = scan.collect_schema(), first_line
    has_extensions = "Extension(" in str(schema)
    for frame in scan.collect_batches(chunk_size=rows_a_batch(len(schema))):
        yield split(frame)
        line += frame.height
    if line == first_line:
        yield split(pl.DataFrame(schema=schema))


def _as_stored(column: pl.Series) -> pl.Series:
    """Return a column with each of Arrow's extension types replaced by the type that stores it."""
    if isinstance(column.dtype, pl.BaseExtension):
        stored = _as_stored(column.ext.storage())
        return stored != 0 if column.dtype.ext_name() == "arrow.bool8" else stored
    return nested.with_leaves(column, _as_stored) if nested.is_container(column.dtype) else column


def count_values(column: pl.Series) -> pl.Series:
    """Count each row's values that are not null, at any depth. A conversion that lowers it has lost one."""
    if not nested.is_container(column.dtype):
        return column.is_not_null().cast(pl.Int64).alias("")
    if isinstance(column.dtype, pl.Struct):
        return reduce(add, map(count_values, nested.members_of(column).values()))
    items, lengths = nested.items_of(column)
    return nested.lists_of(count_values(items), lengths).list.sum().fill_null(0)


def count_slots(column: pl.Series) -> pl.Series:
    """Count each row's values at any depth, with one for each null or empty list, as Parquet does."""
    if not nested.is_container(column.dtype):
        return pl.repeat(1, len(column), dtype=pl.Int64, eager=True)
    if isinstance(column.dtype, pl.Struct):
        return reduce(add, map(count_slots, nested.members_of(column).values()))
    items, lengths = nested.items_of(column)
    width = len(nested.leaves_of(items.clear()))
    return nested.lists_of(count_slots(items), lengths).list.sum().fill_null(0).clip(lower_bound=width)


def uuid_texts(stored: pl.Series) -> pl.Series:
    """Return UUIDs of 16 bytes each as their usual text."""
    return stored.bin.encode("hex").str.replace("(.{8})(.{4})(.{4})(.{4})", "${1}-${2}-${3}-${4}-")


def decimal_text(unscaled: int, scale: int) -> str:
    """Return a decimal with all its digits, of which there may be more than Polars holds."""
    return f"{Decimal(unscaled).scaleb(-scale, _EXACT):f}"


def interval_texts(stored: pl.Series) -> pl.Series:
    """Return intervals as ISO 8601. Parquet and Avro store each as months, days and milliseconds."""
    parts = (each and struct.unpack("<3I", each) for each in stored)
    texts = [each and interval_text(each[0], each[1], each[2] * 10**6) for each in parts]
    return pl.Series(texts, dtype=pl.String)


def interval_text(months: int, days: int, nanoseconds: int) -> str:
    """Return an interval as ISO 8601, in which each part has its own sign."""
    seconds = f"{Decimal(nanoseconds).scaleb(-9):f}".rstrip("0").removesuffix(".")
    parts = [f"{months}M" * bool(months), f"{days}D" * bool(days), f"T{seconds}S" * bool(nanoseconds)]
    return "P" + ("".join(parts) or "0D")
