"""Times with a zone and local times, which must never share a column.

Each function takes a column of the type `frames.NAIVE` or `frames.MOMENT`.
"""

import polars as pl

from rowmill.model import frames, values
from rowmill.model.errors import UsageError
from rowmill.model.reject import Fault

Fitted = tuple[pl.Series, dict[int, Fault]]
"""A column, and the faults of the values that do not belong in it, by index."""


def require_zone(timezone: str) -> None:
    """Refuse a name that is not in the IANA time zone database."""
    try:
        pl.Series(dtype=frames.IN_UTC).dt.convert_time_zone(timezone or "?")
    except pl.exceptions.PolarsError:
        raise UsageError.public(
            f"there is no timezone {timezone}: give a name such as UTC or Europe/Berlin", "timezone"
        ) from None


def has_zone(column: pl.Series) -> pl.Series:
    """Return whether each time has a zone, and null for a null."""
    if column.dtype != frames.MOMENT:
        return column != column
    clock, offset = column.struct.unnest()
    return (offset.is_not_null().zip_with(clock.is_not_null(), clock != clock)).alias("")


def first_has_zone(column: pl.Series) -> bool | None:
    """Whether the first time has a zone. None if the column has no times."""
    first = has_zone(column).first(ignore_nulls=True)
    return None if first is None else bool(first)


def with_zone(column: pl.Series, timezone: str, field: str) -> Fitted:
    """Give `timezone` to the times that have no zone. One that its clocks skip or show twice is a fault."""
    local = ~has_zone(column).fill_null(True)
    if not local.any():
        return column, {}
    clock, offset = _clock_and_offset(column)
    zoned = clock.dt.replace_time_zone(timezone, ambiguous="null", non_existent="null")
    instant = zoned.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    seconds = (clock - instant).dt.total_seconds().cast(pl.Int32)
    # ISO 8601 cannot spell an offset with seconds, as zones had in the 19th century.
    is_odd = local & (seconds % 60 != 0).fill_null(False)
    clock, seconds = instant.zip_with(is_odd, clock), (seconds * 0).zip_with(is_odd, seconds)
    reason = f"is skipped or comes twice in {timezone}, as the clocks change: write it with its offset"
    faults = faults_at(local & zoned.is_null(), column, reason, field)
    return frames.as_moments(clock, seconds.zip_with(local, offset)), faults


def as_local(column: pl.Series, timezone: str) -> pl.Series:
    """Turn the times that have a zone into what the clocks of `timezone` showed."""
    if column.dtype != frames.MOMENT:
        return column
    instant = frames.comparable(column)
    shown = instant.dt.replace_time_zone("UTC").dt.convert_time_zone(timezone).dt.replace_time_zone(None)
    return shown.zip_with(has_zone(column).fill_null(False), instant)


def of_one_kind(column: pl.Series, *, zoned: bool, timezone: str | None, field: str, advice: str) -> Fitted:
    """Fit times to a column in which all have a zone, or none has.

    A time of the other kind is converted by `timezone`. Without one it is a fault, which gives `advice`.
    """
    if timezone:
        return with_zone(column, timezone, field) if zoned else (as_local(column, timezone), {})
    if zoned:
        reason = f"has no time zone, and its column has times with one: {advice}"
        return column, faults_at(~has_zone(column), column, reason, field)
    if column.dtype != frames.MOMENT:
        return column, {}
    reason = f"has a time zone, and its column has times without one: {advice}"
    return frames.comparable(column), faults_at(has_zone(column), column, reason, field)


def faults_at(chosen: pl.Series, column: pl.Series, reason: str, field: str) -> dict[int, Fault]:
    """Return a fault that quotes the value, for each index at which `chosen` is true."""
    indexes = chosen.arg_true()
    texts = frames.as_text(column.gather(indexes)) if len(indexes) else ()
    return {
        index: Fault(reason, field, values.quoted(text)) for index, text in zip(indexes, texts, strict=True)
    }


def _clock_and_offset(column: pl.Series) -> tuple[pl.Series, pl.Series]:
    if column.dtype != frames.MOMENT:
        return column, pl.Series(dtype=pl.Int32).clear(len(column))
    clock, offset = column.struct.unnest()
    return clock, offset
