"""Records as a Polars frame, and the ways out of one that change no value.

Two types are rowmill's own. JSON holds each value as its JSON text, where no other type would hold them all.
MOMENT is a column of times in which each keeps the zone that it was written with, or none.
"""

import zlib
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, timedelta, timezone
from functools import reduce
from io import BytesIO
from itertools import groupby, islice
from math import isfinite
from typing import Any

import polars as pl

from rowmill.model import nested, time_limits, time_texts, values
from rowmill.model.reject import Fault, TypedRow
from rowmill.model.time_texts import ISO_DATETIME as ISO_DATETIME
from rowmill.model.time_texts import ISO_TIME as ISO_TIME
from rowmill.model.values import Record

JSON = pl.Struct({"rowmill json": pl.String})
MOMENT = pl.Struct({"rowmill clock": pl.Datetime("us"), "rowmill offset": pl.Int32})
NAIVE = pl.Datetime("us")
IN_UTC = pl.Datetime("us", "UTC")

MIN_BYTES_FOR_POLARS = 1 << 15
"""Python splits a shorter text before Polars has started."""

NAN_WORDS = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_STRING_OR_SPACE = r'("(?:[^"\\]|\\.)*")|\s+'


def columns_of(frame: pl.DataFrame) -> dict[str, pl.Series]:
    """Return a frame's columns by name.

    The series are nameless, because Polars takes a name such as `*` or `^a$` for a pattern.
    """
    return {column.name: column.alias("") for column in frame.get_columns()}


def frame_of(columns: dict[str, pl.Series]) -> pl.DataFrame:
    """Return a frame of these columns, whatever characters their names have."""
    frame = pl.DataFrame([column.alias(str(number)) for number, column in enumerate(columns.values())])
    frame.columns = list(columns)
    return frame


def size_of(column: pl.Series) -> int:
    """Estimate the bytes that a column takes. Polars leaves out 16 for each string, and its fixed cost."""
    views = 16 * len(column) if column.dtype in (pl.String, JSON) else 0
    return int(column.estimated_size()) + views + 1000


def without(frame: pl.DataFrame, indexes: Collection[int]) -> pl.DataFrame:
    """Return the frame without the rows at these indexes."""
    if not frame.width:  # nor has it the rows of its batch
        return frame
    return frame.filter(
        pl.repeat(True, frame.height, eager=True).scatter(pl.Series(list(indexes), dtype=pl.UInt32), False)
    )


def as_json(texts: pl.Series) -> pl.Series:
    """Return a JSON column of these texts, which must be well formed."""
    return nested.structs_of({"rowmill json": texts}, texts.is_not_null())


def json_of(given: Sequence[Any]) -> pl.Series:
    """Return a JSON column of Python values, none of which may hold NaN."""
    texts = lines_of(values.encode_lines(given))
    return as_json(nested.only_where(texts != "null", texts))


def lines_of(text: bytes) -> pl.Series:
    """Return a column of the lines of JSON Lines."""
    if len(text) < MIN_BYTES_FOR_POLARS:
        return pl.Series(text.decode().split("\n")[:-1], dtype=pl.String)
    return pl.read_lines(text, name="").to_series()


def joined_lines(*pieces: pl.Series) -> bytes:
    """Return a column of lines as one text, with a line end after each. Several are joined by commas."""
    text = BytesIO()
    frame = frame_of({str(number): piece for number, piece in enumerate(pieces)})
    frame.write_csv(text, include_header=False, quote_style="never")
    return text.getvalue()


def to_json(column: pl.Series) -> pl.Series:
    """Return any column as a JSON column. NaN and the infinities become strings, as PostgreSQL has them."""
    if column.dtype == JSON:
        return column
    if not _has_exact_json(column):
        return json_of(list(map(with_nan_as_text, to_values(column))))
    texts = _json_objects({"v": column}).str.strip_prefix('{"v":').str.strip_suffix("}")
    return as_json(nested.only_where(column.is_not_null(), texts))


def with_nan_as_text(value: Any) -> Any:
    """Return a value with NaN and the infinities, at any depth, replaced by their words."""
    if isinstance(value, float):
        return value if isfinite(value) or type(value) is values.RawNumber else NAN_WORDS[str(float(value))]
    if isinstance(value, list | tuple):
        return list(map(with_nan_as_text, value))
    if isinstance(value, dict):
        return {name: with_nan_as_text(each) for name, each in value.items()}
    return value


def as_moments(clock: pl.Series, offset: pl.Series) -> pl.Series:
    """Return a MOMENT column of clock times and their offsets, or just `clock` if no time has a zone.

    `offset` is in seconds, and null for a time without a zone.
    """
    if offset.null_count() == len(offset):
        return clock
    return _moments(clock, offset)


def to_moments(times: pl.Series) -> pl.Series:
    """Return a column of Polars' datetimes, which may have a zone, in the type MOMENT."""
    assert isinstance(times.dtype, pl.Datetime)
    clock = times.dt.replace_time_zone(None).cast(NAIVE)
    if times.dtype.time_zone is None:
        return _moments(clock, pl.Series().clear(len(clock)))
    return _moments(clock, (times.dt.base_utc_offset() + times.dt.dst_offset()).dt.total_seconds())


def _moments(clock: pl.Series, offset: pl.Series) -> pl.Series:
    members = {"rowmill clock": clock, "rowmill offset": offset.cast(pl.Int32)}
    return nested.structs_of(members, clock.is_not_null())


def comparable(column: pl.Series) -> pl.Series:
    """Return a column in a type that Polars can work on.

    JSON becomes its text. A time with a zone becomes UTC, and one without stays as it is.
    """
    if column.dtype == JSON:
        return column.struct.field("rowmill json").alias("")
    if column.dtype == MOMENT:
        clock, offset = column.struct.unnest()
        return (clock - (offset.fill_null(0).cast(pl.Int64) * 1_000_000).cast(pl.Duration("us"))).alias("")
    return column


def zoned_count(column: pl.Series) -> int:
    """Return how many values of a MOMENT column have a zone, or 0 for any other column."""
    return column.struct.field("rowmill offset").count() if column.dtype == MOMENT else 0


def as_text(column: pl.Series) -> pl.Series:
    """Return what `values.text_of` gives for each value: text as it is, and arrays and objects as JSON."""
    dtype = column.dtype
    if dtype == JSON:
        return _unquoted(comparable(column))
    if dtype == MOMENT:
        clock, offset = column.struct.unnest()
        zones = {each: _zone_text(each) for each in offset.unique().drop_nulls()}
        zone = offset.replace_strict(zones, default="", return_dtype=pl.String)
        return (time_texts.of_timestamps(clock) + zone).alias("")
    if dtype in (pl.Date, pl.Datetime) and (is_far := time_limits.beyond_calendar(column)).any():
        far = [time_limits.far_text(ticks, dtype) for ticks in column.to_physical().filter(is_far)]
        return as_text(nested.only_where(~is_far, column)).scatter(is_far.arg_true(), far)
    if dtype == pl.Datetime:
        return time_texts.of_timestamps(column)
    if dtype == pl.Date:
        return time_texts.of_dates(column)
    if dtype == pl.Time:
        return column.dt.to_string(ISO_TIME)
    if isinstance(dtype, pl.Duration):
        scale = time_limits.NANOSECONDS[dtype.time_unit]
        texts = [
            None if ticks is None else time_limits.duration_text(ticks * scale)
            for ticks in column.to_physical()
        ]
        return pl.Series(texts, dtype=pl.String)
    if dtype == pl.Binary:
        return column.bin.encode("base64")
    return as_text(to_json(column)) if dtype.is_nested() or dtype == pl.Object else column.cast(pl.String)


def to_values(column: pl.Series) -> list[Any]:
    """Return a column's values. A time that Python cannot hold, as one with nanoseconds, is its text."""
    if column.dtype == JSON:
        texts = comparable(column).fill_null("null").to_list()
        return list(map(values.decode, texts))
    if column.dtype == MOMENT:
        clocks, offsets = (part.to_list() for part in column.struct.unnest())
        zones = {each: timezone(timedelta(seconds=each)) if each else UTC for each in set(offsets)}
        return [
            clock if clock is None or offset is None else clock.replace(tzinfo=zones[offset])
            for clock, offset in zip(clocks, offsets, strict=True)
        ]
    if nested.is_container(column.dtype):
        return _nested_values(column)
    if column.dtype == pl.Float32:
        return column.cast(pl.String).cast(pl.Float64).to_list()
    if column.dtype.is_temporal() and (is_text := time_limits.beyond_python(column)).any():
        held = nested.only_where(~is_text, column).to_list()
        for index, text in zip(is_text.arg_true(), as_text(column.filter(is_text)), strict=True):
            held[index] = text
        return held
    return column.to_list()


def to_records(frame: pl.DataFrame) -> list[Record]:
    """Return a dict for each row of a frame, with the values that `to_values` gives."""
    names = frame.columns
    rows = zip(*map(to_values, columns_of(frame).values()), strict=True)
    return [dict(zip(names, row)) for row in rows]  # noqa: B905  # a keyword slows zip by a third


def to_json_lines(frame: pl.DataFrame) -> tuple[list[bytes], dict[int, Fault]]:
    """Return a line for each record, and the faults of those that JSON cannot hold."""
    columns = columns_of(frame)
    if not (frame.height and columns) or not all(map(_has_exact_json, columns.values())):
        return values.encode_records(to_records(frame))
    return _json_objects(columns).cast(pl.Binary).to_list(), {}


def to_json_text(frame: pl.DataFrame) -> bytes | None:
    """Return the lines of `to_json_lines` in one piece, or None if Python must write them."""
    columns = columns_of(frame)
    if not (frame.height and columns) or not all(map(_has_exact_json, columns.values())):
        return None
    if any(map(_is_own_json, columns.values())):
        return joined_lines(*_json_pieces(columns))
    _with_times_as_text(columns).write_ndjson(text := BytesIO())
    return text.getvalue()


def _json_objects(columns: Mapping[str, pl.Series]) -> pl.Series:
    """Return each row as JSON."""
    return reduce(lambda left, right: left + "," + right, _json_pieces(columns))


def _json_pieces(columns: Mapping[str, pl.Series]) -> list[pl.Series]:
    """Return each row's JSON in pieces to join with commas. What Polars would quote is apart."""
    pieces: list[pl.Series] = []
    names = list(columns)
    for are_own, group in groupby(names, lambda name: _is_own_json(columns[name])):
        some = {name: columns[name] for name in group}
        if are_own:
            for name, column in some.items():
                key = ("" if pieces else "{") + values.encode(name).decode() + ":"
                pieces.append(key + _own_json(column).fill_null("null") + ("}" if name == names[-1] else ""))
        else:
            piece = _with_times_as_text(some).to_struct("").struct.json_encode()
            piece = piece.str.strip_prefix("{") if pieces else piece
            pieces.append(piece if names[-1] in some else piece.str.strip_suffix("}"))
    return pieces


def _with_times_as_text(columns: Mapping[str, pl.Series]) -> pl.DataFrame:
    return frame_of({name: nested.with_leaves(column, _time_as_text) for name, column in columns.items()})


def _is_own_json(column: pl.Series) -> bool:
    """Whether each value's text is its JSON."""
    return column.dtype.is_decimal() or column.dtype == JSON


def _own_json(column: pl.Series) -> pl.Series:
    if column.dtype != JSON:
        return as_text(column)
    texts = comparable(column)
    return texts.str.replace_all(_STRING_OR_SPACE, "$1") if texts.str.contains(r"\s").any() else texts


def _has_exact_json(column: pl.Series) -> bool:
    """Whether `_json_objects` can write a column."""
    return _is_own_json(column) or all(map(_is_written_by_polars, _leaves_or_maps(column)))


def _time_as_text(leaf: pl.Series) -> pl.Series:
    return as_text(leaf) if leaf.dtype == MOMENT or leaf.dtype.is_temporal() else leaf


def _leaves_or_maps(column: pl.Series) -> list[pl.Series]:
    return [column] if "Map(" in str(column.dtype) else nested.leaves_of(column)


def _is_written_by_polars(leaf: pl.Series) -> bool:
    """Whether Polars writes a column as exact JSON. It writes a decimal as a string, and NaN as null."""
    dtype = leaf.dtype
    if dtype.is_float():
        return leaf.is_finite().all()
    return dtype.is_integer() or dtype.is_temporal() or dtype in (pl.String, pl.Boolean, pl.Null, MOMENT)


def _unquoted(texts: pl.Series) -> pl.Series:
    indexes = texts.str.starts_with('"').arg_true()
    if not len(indexes):
        return texts
    return texts.clone().scatter(indexes, texts.gather(indexes).str.json_decode(pl.String))


def _nested_values(column: pl.Series) -> list[Any]:
    if isinstance(column.dtype, pl.Struct):
        rows = to_records(column.struct.unnest()) or [{} for _ in range(len(column))]
        return [row if is_valid else None for row, is_valid in zip(rows, column.is_not_null(), strict=True)]
    items, lengths = nested.items_of(column)
    if not isinstance(column.dtype, pl.Map):
        rest = iter(to_values(items))
        return [None if length is None else list(islice(rest, length)) for length in lengths]
    keys, members = nested.members_of(items).values()
    is_hashable = keys.dtype.is_integer() or keys.dtype in (pl.Date, pl.Binary)
    entries = zip(to_values(keys if is_hashable else as_text(keys)), to_values(members), strict=True)
    return [None if length is None else dict(islice(entries, length)) for length in lengths]


def _zone_text(seconds: int) -> str:
    hours, minutes = divmod(abs(seconds) // 60, 60)
    return f"{'-' if seconds < 0 else '+'}{hours:02}:{minutes:02}" if seconds else "Z"


class FrameTexts(Sequence[bytes]):
    """The raw text of records that were read as a frame: JSON, made only for those that are rejected."""

    def __init__(self, frame: pl.DataFrame, *, typed: bool = False) -> None:
        """Wrap a frame. With `typed`, each text is a `TypedRow`."""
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
    """Return a frame with its exact types and values, as an Arrow IPC stream in zlib."""
    # In the newer layout, a nested string takes along the buffer that it shares with other rows.
    stream = row.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest())
    return zlib.compress(stream.getvalue(), 1)


def unpack_row(packed: bytes) -> pl.DataFrame:
    """Return the frame that `pack_row` has packed."""
    return pl.read_ipc_stream(zlib.decompress(packed))
