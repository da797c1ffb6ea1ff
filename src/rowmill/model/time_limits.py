"""Times that a column holds, but that Python cannot, or that Polars cannot print."""

from datetime import date, timedelta
from typing import Any

import polars as pl

NANOSECONDS = {"ms": 10**6, "us": 10**3, "ns": 1}

_DAY = 86_400 * 10**9
_EPOCH = date(1970, 1, 1).toordinal()
_PYTHON_DAYS = (date.min.toordinal() - _EPOCH, date.max.toordinal() + 1 - _EPOCH)
_CALENDAR_DAYS = (-95_000_000, 95_000_000)
"""Polars panics if it must print a day that is much further from 1970."""


def beyond_python(times: pl.Series) -> pl.Series:
    """Mark the values that Python cannot hold: its times end at microseconds, and its years at 9999."""
    dtype, ticks = times.dtype, times.to_physical()
    if dtype == pl.Time or getattr(dtype, "time_unit", None) == "ns":
        return (ticks % 1000 != 0).fill_null(False)
    if dtype == pl.Duration:
        return _outside(times, (timedelta.min.days, timedelta.max.days))
    margin = 1 if getattr(dtype, "time_zone", None) not in (None, "UTC") else 0
    return _outside(times, (_PYTHON_DAYS[0] + margin, _PYTHON_DAYS[1] - margin))


def beyond_calendar(times: pl.Series) -> pl.Series:
    """Mark the dates and timestamps that Polars cannot print."""
    return _outside(times, _CALENDAR_DAYS)


def beyond_four_digits(times: pl.Series) -> pl.Series:
    """Mark the dates and timestamps whose year is not from 0000 to 9999, unless they are infinite."""
    if not (near := _outside(times, (_PYTHON_DAYS[0], _PYTHON_DAYS[1] - 1))).any():
        return near
    is_unprintable, infinite = beyond_calendar(times), _infinite(times.dtype)
    years = times.clone().scatter(is_unprintable.arg_true(), None).dt.year()  # in the column's own zone
    is_finite = times.to_physical().is_between(1 - infinite, infinite - 1)
    return ((is_unprintable & is_finite) | ~years.is_between(0, 9999)).fill_null(False)


def _infinite(dtype: Any) -> int:
    """Return the ticks of an infinite date. DuckDB and PostgreSQL store the largest number for one."""
    return 2**31 - 1 if dtype == pl.Date else 2**63 - 1


def _outside(times: pl.Series, days: tuple[int, int]) -> pl.Series:
    """Mark the values that are before the first of these days from 1970, or not before the second."""
    ticks_a_day = _DAY // NANOSECONDS[times.dtype.time_unit] if times.dtype != pl.Date else 1  # type: ignore[attr-defined]
    first, last = max(days[0] * ticks_a_day, -(2**63)), min(days[1] * ticks_a_day - 1, 2**63 - 1)
    ticks = times.to_physical()
    return ((ticks < first) | (ticks > last)).fill_null(False)


def far_text(ticks: int, dtype: Any) -> str:
    """Return the text of a date or timestamp that Polars cannot print."""
    if abs(ticks) >= _infinite(dtype):
        return "infinity" if ticks > 0 else "-infinity"
    return f"{ticks} {getattr(dtype, 'time_unit', 'days')} from 1970"


def duration_text(nanoseconds: int) -> str:
    """Return a duration as ISO 8601 in days and seconds, as msgspec writes a timedelta."""
    days, rest = divmod(abs(nanoseconds), _DAY)
    seconds, fraction = divmod(rest, 10**9)
    digits = f".{fraction:09}".rstrip("0") if fraction else ""
    day_part = f"{days}D" if days or not rest else ""
    time_part = f"T{seconds}{digits}S" if rest else ""
    return f"{'-' if nanoseconds < 0 else ''}P{day_part}{time_part}"
