"""Records as a Polars frame, and the ways out of one that change no value.

Two types are rowmill's own. JSON is a column of JSON text that stands for arrays and objects. MOMENT is a
column of times in which each keeps the zone that it was written with, or none.
"""

import zlib
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, timedelta, timezone
from typing import Any

import polars as pl

from rowmill.model import values
from rowmill.model.batch import Batch
from rowmill.model.reject import Fault, TypedRow
from rowmill.model.values import Record

JSON = pl.Struct({"rowmill json": pl.String})
MOMENT = pl.Struct({"rowmill clock": pl.Datetime("us"), "rowmill offset": pl.Int32})
NAIVE = pl.Datetime("us")
IN_UTC = pl.Datetime("us", "UTC")

ISO_TIME = "%H:%M:%S%.f"
ISO_DATETIME = f"%Y-%m-%dT{ISO_TIME}"


def columns_of(frame: pl.DataFrame) -> dict[str, pl.Series]:
    """Nameless, because Polars takes a name such as `*` or `^a$` for a pattern."""
    return {column.name: column.alias("") for column in frame.get_columns()}


def frame_of(columns: dict[str, pl.Series]) -> pl.DataFrame:
    frame = pl.DataFrame([column.alias(str(number)) for number, column in enumerate(columns.values())])
    frame.columns = list(columns)
    return frame


def of_batch(batch: Batch) -> pl.DataFrame:
    """What a tabular sink's encoder is always given."""
    assert batch.frame is not None
    return batch.frame


def with_constants(frame: pl.DataFrame, constants: Mapping[str, tuple[Any, Any]]) -> pl.DataFrame:
    """The frame with more columns, each given as its one value and its Python type."""
    added = {
        name: pl.Series([value], dtype=kind).new_from_index(0, frame.height)
        for name, (value, kind) in constants.items()
    }
    return frame_of(columns_of(frame) | added)


def without(frame: pl.DataFrame, indexes: Collection[int]) -> pl.DataFrame:
    if not frame.width:  # nor has it the rows of its batch
        return frame
    return frame.filter(pl.repeat(True, frame.height, eager=True).scatter(list(indexes), False))


def leaf_values(column: pl.Series) -> list[pl.Series]:
    """The values that a column holds at any depth, as one series for each leaf of its type."""
    if isinstance(column.dtype, pl.Struct):
        return [leaf for field in column.struct.unnest() for leaf in leaf_values(field)]
    if isinstance(column.dtype, pl.Map):
        return leaf_values(column.map.entries())
    return leaf_values(column.explode()) if isinstance(column.dtype, pl.List | pl.Array) else [column]


def as_json(texts: pl.Series) -> pl.Series:
    return pl.DataFrame({"rowmill json": texts}).to_struct("")


def as_moments(clock: pl.Series, offset: pl.Series) -> pl.Series:
    """`offset` is in seconds, and null for a time without a zone."""
    if offset.null_count() == len(offset):
        return clock
    return pl.DataFrame({"rowmill clock": clock, "rowmill offset": offset.cast(pl.Int32)}).to_struct("")


def comparable(column: pl.Series) -> pl.Series:
    """In a type that Polars can work on. A time with a zone becomes UTC; one without stays as it is."""
    if column.dtype == JSON:
        return column.struct.field("rowmill json").alias("")
    if column.dtype == MOMENT:
        clock, offset = column.struct.unnest()
        return (clock - (offset.fill_null(0).cast(pl.Int64) * 1_000_000).cast(pl.Duration("us"))).alias("")
    return column


def zoned_count(column: pl.Series) -> int:
    return column.struct.field("rowmill offset").count() if column.dtype == MOMENT else 0


def as_text(column: pl.Series) -> pl.Series:
    """What `values.text_of` gives for each value."""
    dtype = column.dtype
    if dtype == JSON:
        return comparable(column)
    if dtype == MOMENT:
        clock, offset = column.struct.unnest()
        zones = {each: _zone_text(each) for each in offset.unique().drop_nulls()}
        zone = offset.replace_strict(zones, default="", return_dtype=pl.String)
        return (clock.dt.to_string(ISO_DATETIME) + zone).alias("")
    if isinstance(dtype, pl.Datetime):
        zone_format = "" if dtype.time_zone is None else "Z" if dtype.time_zone == "UTC" else "%:z"
        return column.dt.to_string(ISO_DATETIME + zone_format)
    if dtype == pl.Time:
        return column.dt.to_string(ISO_TIME)
    if dtype.is_nested() or dtype in (pl.Binary, pl.Duration, pl.Object):
        return pl.Series([_text_or_repr(value) for value in column.to_list()], dtype=pl.String)
    return column.cast(pl.String)


def to_values(column: pl.Series) -> list[Any]:
    if column.dtype == JSON:
        return [text and values.decode(text) for text in comparable(column).to_list()]
    if column.dtype == MOMENT:
        clocks, offsets = (part.to_list() for part in column.struct.unnest())
        zones = {each: timezone(timedelta(seconds=each)) if each else UTC for each in set(offsets)}
        return [
            clock if clock is None or offset is None else clock.replace(tzinfo=zones[offset])
            for clock, offset in zip(clocks, offsets, strict=True)
        ]
    if column.dtype == pl.Float32:
        return column.cast(pl.String).cast(pl.Float64).to_list()
    if column.dtype in (pl.Datetime, pl.Time) and (finer := column.dt.nanosecond() % 1000 > 0).any():
        # Python's times end at microseconds, so a finer one stays text.
        both = zip(finer.to_list(), as_text(column).to_list(), column.to_list(), strict=True)
        return [text if is_finer else value for is_finer, text, value in both]
    return column.to_list()


def to_records(frame: pl.DataFrame) -> list[Record]:
    names = frame.columns
    rows = zip(*map(to_values, columns_of(frame).values()), strict=True)
    return [dict(zip(names, row)) for row in rows]  # noqa: B905  # a keyword slows zip by a third


def to_json_lines(frame: pl.DataFrame) -> tuple[list[bytes], dict[int, Fault]]:
    columns = columns_of(frame)
    if not frame.height or any(map(_needs_python, columns.values())):
        return values.encode_records(to_records(frame))
    texts = {name: as_text(each) if _is_time(each) else each for name, each in columns.items()}
    lines = frame_of(texts).to_struct("").struct.json_encode()
    return lines.cast(pl.Binary).to_list(), {}


def _is_time(column: pl.Series) -> bool:
    return column.dtype == MOMENT or column.dtype in (pl.Datetime, pl.Time)


def _needs_python(column: pl.Series) -> bool:
    """Polars writes a decimal as a string, and NaN as null."""
    dtype = column.dtype
    if dtype.is_float():
        return not column.is_finite().all()
    return not (dtype.is_integer() or dtype in (pl.String, pl.Boolean, pl.Date, pl.Null) or _is_time(column))


def _zone_text(seconds: int) -> str:
    hours, minutes = divmod(abs(seconds) // 60, 60)
    return f"{'-' if seconds < 0 else '+'}{hours:02}:{minutes:02}" if seconds else "Z"


def _text_or_repr(value: Any) -> str | None:
    try:
        return values.text_of(value)
    except values.UNWRITABLE:  # NaN inside a list
        return repr(value)


class FrameTexts(Sequence[bytes]):
    """The raw text of records that were read as a frame: JSON, made only for those that are rejected."""

    def __init__(self, frame: pl.DataFrame, *, typed: bool = False) -> None:
        """With `typed`, each text is a `TypedRow`."""
        self._frame = frame
        self._typed = typed
        self._records: list[Record] | None = None

    def __len__(self) -> int:
        return self._frame.height

    def __getitem__(self, row: int) -> bytes:  # type: ignore[override]
        self._records = self._records or to_records(self._frame)
        text = values.lenient_line(self._records[row])
        return TypedRow.of(text, pack_row(self._frame[row : row + 1])) if self._typed else text


def pack_row(row: pl.DataFrame) -> bytes:
    """A frame with its exact types and values, as an Arrow IPC stream in zlib."""
    # In the newer layout, a nested string takes along the buffer that it shares with other rows.
    stream = row.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest())
    return zlib.compress(stream.getvalue(), 1)


def unpack_row(packed: bytes) -> pl.DataFrame:
    return pl.read_ipc_stream(zlib.decompress(packed))
