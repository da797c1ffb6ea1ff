"""Dates and timestamps as ISO 8601 text.

Polars formats each value anew. A long column has few different days and seconds, so a lookup is quicker.
"""

from functools import cache

import polars as pl

from rowmill.model.time_limits import NANOSECONDS

ISO_TIME = "%H:%M:%S%.f"
ISO_DATETIME = f"%Y-%m-%dT{ISO_TIME}"
MIN_LOOKUPS = 10_000
"""A shorter column does not pay for the table of a day's seconds."""

_SECONDS_A_DAY = 86_400


def of_dates(dates: pl.Series) -> pl.Series:
    """Return the text of each date."""
    days = dates.to_physical()
    first, last = days.min(), days.max()
    if not (isinstance(first, int) and isinstance(last, int)) or last - first > len(days) // 2:
        return dates.cast(pl.String)
    table = pl.int_range(first, last + 1, dtype=pl.Int32, eager=True).cast(pl.Date).cast(pl.String)
    return table.gather(days - first).alias(dates.name)


def of_timestamps(times: pl.Series) -> pl.Series:
    """Return the text of each timestamp, with its offset if the column has a zone, or Z for UTC."""
    assert isinstance(times.dtype, pl.Datetime)
    zone = {None: "", "UTC": "Z"}.get(times.dtype.time_zone, "%:z")
    ticks, ticks_a_second = times.to_physical(), 10**9 // NANOSECONDS[times.dtype.time_unit]
    if len(times) < MIN_LOOKUPS or zone == "%:z" or (ticks % ticks_a_second != 0).any():
        return times.dt.to_string(ISO_DATETIME + zone)
    seconds = ticks // ticks_a_second
    dates = (seconds // _SECONDS_A_DAY).cast(pl.Date)
    return of_dates(dates) + _seconds_of_a_day(zone).gather(seconds % _SECONDS_A_DAY)


@cache
def _seconds_of_a_day(zone: str) -> pl.Series:
    nanoseconds = pl.int_range(_SECONDS_A_DAY, eager=True) * 10**9
    return nanoseconds.cast(pl.Time).dt.to_string(f"T{ISO_TIME}{zone}")
