"""Dates, timestamps and intervals.

A timestamp with a zone is held in UTC, and one without is compared with it as if it were in UTC too. Every
result lies in the years 1 to 9999.
"""

import re
from calendar import monthrange
from collections import defaultdict
from collections.abc import Callable
from datetime import date, timedelta
from decimal import Decimal

import polars as pl

from rowmill.model import frames
from rowmill.steps.sql import numbers
from rowmill.steps.sql.calls import OVERFLOW, WrongType, cannot, complete, refuse
from rowmill.steps.sql.variants import assemble

INTERVAL = pl.Duration("us")
SECOND = 1_000_000
DAY = 86_400 * SECOND
MICROSECONDS = {"microsecond": 1, "millisecond": 1000, "second": SECOND, "minute": 60 * SECOND}
MICROSECONDS |= {"hour": 3600 * SECOND, "day": DAY, "week": 7 * DAY}
MONTHS = {"month": 1, "quarter": 3, "year": 12}

_ABBREVIATIONS = {"us": "microsecond", "ms": "millisecond", "s": "second", "sec": "second", "m": "minute"}
_ABBREVIATIONS |= {"min": "minute", "h": "hour", "hr": "hour", "d": "day", "w": "week", "mon": "month"}
_ABBREVIATIONS |= {"mo": "month", "y": "year", "yr": "year", "dayofweek": "dow", "dayofyear": "doy"}
_ABBREVIATIONS |= {"dayofmonth": "day", "isoweek": "week", "weekofyear": "week", "weekday": "dow"}
_FIRST = (date.min - date(1970, 1, 1)).days * DAY
_LAST = ((date.max - date(1970, 1, 1)).days + 1) * DAY - 1
_CLOCK = r"(?<clock>(?:[01][0-9]|2[0-3]):[0-5][0-9])(?<seconds>:[0-5][0-9](?:\.[0-9]+)?)?"
_ZONE = r"(?<zone>[Zz]|UTC|(?<sign>[+-])(?<hours>[01][0-9]|2[0-3])(?::?(?<minutes>[0-5][0-9]))?)"
_ISO = rf"^\s*(?<day>[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}})(?:[Tt ]{_CLOCK} ?{_ZONE}?)?\s*$"
_NOT_ISO = cannot("text is not a date or time in ISO 8601: strptime reads other formats")

PARTS: dict[str, Callable[[pl.Series], pl.Series]] = {
    "year": lambda clock: clock.dt.year(),
    "quarter": lambda clock: clock.dt.quarter(),
    "month": lambda clock: clock.dt.month(),
    "week": lambda clock: clock.dt.week(),
    "day": lambda clock: clock.dt.day(),
    "hour": lambda clock: clock.dt.hour(),
    "minute": lambda clock: clock.dt.minute(),
    "second": lambda clock: clock.dt.second(),
    "millisecond": lambda clock: clock.to_physical() % (60 * SECOND) // 1000,
    "microsecond": lambda clock: clock.to_physical() % (60 * SECOND),
    "dow": lambda clock: clock.dt.weekday() % 7,
    "isodow": lambda clock: clock.dt.weekday(),
    "doy": lambda clock: clock.dt.ordinal_day(),
    "isoyear": lambda clock: clock.dt.iso_year(),
    "decade": lambda clock: clock.dt.year() // 10,
    "century": lambda clock: clock.dt.century(),
}


def unit_among(*choices: str) -> Callable[[str], str]:
    """A reader for the name of a unit, which may be a plural or an abbreviation."""

    def read(name: str) -> str:
        for spelling in (name.lower(), name.lower().removesuffix("s")):
            if (unit := _ABBREVIATIONS.get(spelling, spelling)) in choices:
                return unit
        raise ValueError(f"the unit must be one of {', '.join(choices)}")

    return read


read_part = unit_among(*PARTS, "epoch")
read_unit = unit_among(*MICROSECONDS, *MONTHS)


def read_zone(name: str) -> str:
    try:
        # An offset is refused, since PostgreSQL gives its sign the opposite of the usual meaning.
        pl.Series(dtype=frames.IN_UTC).dt.convert_time_zone(name if name[:1].isalpha() else "?")
    except pl.exceptions.PolarsError:
        raise ValueError("the zone must be a name such as UTC or Europe/Berlin") from None
    return name


def read_interval(text: str) -> dict[str, Decimal]:
    """The amount of each unit in a text such as `1 day 2 hours`. Months come first, all together."""
    amount = r"\s*([+-]?[0-9]{1,15}(?:\.[0-9]{1,9})?)\s*([a-zA-Z]+),?"
    if not re.fullmatch(f"(?:{amount})+\\s*", text):
        raise ValueError("write an interval as '1 day 2 hours'")
    amounts: dict[str, Decimal] = defaultdict(Decimal)
    for size, name in re.findall(amount, text):
        unit = read_unit(name)
        amounts["month" if unit in MONTHS else unit] += Decimal(size) * MONTHS.get(unit, 1)
    return dict(sorted(amounts.items(), key=lambda pair: pair[0] != "month"))


def is_moment(column: pl.Series) -> bool:
    return column.dtype in (pl.Date, pl.Datetime)


def moment(column: pl.Series) -> pl.Series:
    """A parameter that takes a date or a timestamp, or text that spells one."""
    if is_moment(column):
        return column
    if column.dtype != pl.String:
        raise WrongType
    fields = _iso_fields(column)
    clock, has_clock, has_zone = fields["local"], fields["clock"].is_not_null(), fields["zone"].is_not_null()
    kinds = [(~has_clock, clock.dt.date()), (has_clock & ~has_zone, clock), (has_zone, _instant(fields))]
    return assemble(
        [(is_it.arg_true(), each.filter(is_it)) for is_it, each in kinds if is_it.any()], len(column)
    )


def operand(column: pl.Series) -> pl.Series:
    """A parameter of `+` or `-`, where text that spells a date or timestamp is one."""
    if column.dtype != pl.String:
        return column
    is_time = column.str.contains(_ISO)
    spelt = moment(column.set(~is_time, "1970-01-01")).filter(is_time)
    return assemble(
        [(is_time.arg_true(), spelt), ((~is_time).arg_true(), column.filter(~is_time))], len(column)
    )


def as_date(column: pl.Series) -> pl.Series:
    return as_timestamp(column).dt.date()


def as_timestamp(column: pl.Series) -> pl.Series:
    """The timestamp without a zone. Text loses its offset, as it does in DuckDB and PostgreSQL."""
    return _iso_fields(column)["local"] if column.dtype == pl.String else _from_microseconds(_ticks(column))


def as_instant(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        return _instant(_iso_fields(column))
    return as_timestamp(column).cast(frames.IN_UTC)


def as_time(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column if column.dtype == pl.Time else as_timestamp(column).dt.time()
    return as_timestamp(column.str.replace(r"^\s*([0-9]{2}:)", "1970-01-01 ${1}")).dt.time()


def _iso_fields(texts: pl.Series) -> pl.DataFrame:
    """The groups of `_ISO`, and as `local` the time that the clock showed."""
    fields = texts.str.extract_groups(_ISO).struct.unnest()
    seconds = fields["seconds"].fill_null(":00").str.head(len(":00.000000"))
    spelt = fields["day"] + "T" + fields["clock"].fill_null("00:00") + seconds
    local = spelt.str.to_datetime(frames.ISO_DATETIME, time_unit="us", strict=False, cache=False)
    return fields.with_columns(local=_from_microseconds(complete(local, _NOT_ISO).to_physical()))


def _instant(fields: pl.DataFrame) -> pl.Series:
    hours, minutes = (
        (fields["sign"] + fields[name]).cast(pl.Int64).fill_null(0) for name in ("hours", "minutes")
    )
    return _from_microseconds(_ticks(fields["local"]) - (hours * 60 + minutes) * 60 * SECOND, frames.IN_UTC)


def _ticks(column: pl.Series) -> pl.Series:
    """A date or timestamp as microseconds since 1970, in 128 bits so that sums cannot wrap around."""
    if not is_moment(column):
        raise WrongType
    return column.to_physical().cast(pl.Int128) * numbers.wide(DAY if column.dtype == pl.Date else 1)


def _from_microseconds(ticks: pl.Series, dtype: pl.DataType = frames.NAIVE) -> pl.Series:
    refuse(~ticks.is_between(_FIRST, _LAST), OVERFLOW)
    return ticks.cast(pl.Int64).cast(frames.NAIVE).cast(dtype)


def _timestamp_type(column: pl.Series) -> pl.DataType:
    return frames.IN_UTC if column.dtype == frames.IN_UTC else frames.NAIVE


def interval(amount: pl.Series, microseconds: int | pl.Series) -> pl.Series:
    """The interval of `amount` times so many microseconds."""
    factor = microseconds if isinstance(microseconds, pl.Series) else pl.Series([microseconds])
    return _as_interval(numbers.rounded(numbers.multiply(amount, factor)))


def _as_interval(microseconds: pl.Series) -> pl.Series:
    return complete(microseconds.cast(pl.Int64, strict=False), OVERFLOW).cast(INTERVAL)


def add(left: pl.Series, right: pl.Series) -> pl.Series:
    """The operator `+`, for any types."""
    if right.dtype in (pl.Date, pl.Datetime, pl.Time) and not is_moment(left):
        left, right = right, left
    if left.dtype == pl.Date and right.dtype == pl.Time:
        right = (right.to_physical() // 1000).cast(INTERVAL)
    if left.dtype == pl.Date and right.dtype.is_numeric():
        return add_days(left, right)
    if right.dtype != INTERVAL:
        return numbers.add(left, right)
    length = right.to_physical()
    if left.dtype == INTERVAL:
        return _as_interval(numbers.add(left.to_physical(), length))
    if left.dtype == pl.Time:
        return ((left.to_physical() + length % DAY * 1000) % (DAY * 1000)).cast(pl.Time)
    return _from_microseconds(_ticks(left) + length, _timestamp_type(left))


def subtract(left: pl.Series, right: pl.Series) -> pl.Series:
    """The operator `-`, for any types. The difference of two dates is a number of days."""
    if is_moment(left) and is_moment(right):
        difference = _as_interval(_ticks(left) - _ticks(right))
        return difference.dt.total_days() if left.dtype == right.dtype == pl.Date else difference
    if right.dtype == INTERVAL or (left.dtype == pl.Date and right.dtype.is_numeric()):
        return add(left, negate(right))
    return numbers.subtract(left, right)


def negate(value: pl.Series) -> pl.Series:
    return (
        _as_interval(numbers.negate(value.to_physical()))
        if value.dtype == INTERVAL
        else numbers.negate(value)
    )


def multiply(left: pl.Series, right: pl.Series) -> pl.Series:
    """The operator `*`, for any types."""
    if left.dtype == INTERVAL:
        left, right = right, left
    return interval(left, right.to_physical()) if right.dtype == INTERVAL else numbers.multiply(left, right)


def shifted(start: pl.Series, amount: pl.Series, *, unit: str, sign: int) -> pl.Series:
    """Return `start + INTERVAL amount unit`. A date stays one if the amount is whole days or larger units."""
    if unit in MONTHS:
        return add_months(start, numbers.count(amount) * (sign * MONTHS[unit]))
    length = interval(amount, sign * MICROSECONDS[unit])
    if start.dtype == pl.Date and MICROSECONDS[unit] >= DAY and amount.dtype == pl.Int64:
        return add(start, length).dt.date()
    return add(start, length)


def add_days(start: pl.Series, days: pl.Series) -> pl.Series:
    return _from_microseconds(
        _ticks(start) + numbers.count(days).cast(pl.Int128) * numbers.wide(DAY), start.dtype
    )


def add_months(start: pl.Series, months: pl.Series) -> pl.Series:
    clock, months = as_timestamp(start), numbers.count(months)
    refuse(~((_months_since_year_0(clock) + months) // 12).is_between(1, 9999), OVERFLOW)
    return clock.dt.offset_by(months.cast(pl.String) + "mo").cast(start.dtype)


def _months_since_year_0(clock: pl.Series) -> pl.Series:
    return clock.dt.year().cast(pl.Int64) * 12 + clock.dt.month() - 1


def part(unit: str, value: pl.Series) -> pl.Series:
    """The function `date_part`."""
    if unit == "epoch":
        ticks = value.to_physical() if value.dtype == INTERVAL else _ticks(as_clock(value))
        return numbers.divide(ticks.cast(pl.Float64), pl.repeat(SECOND, len(value), eager=True))
    if value.dtype == INTERVAL and unit in ("day", "hour", "minute", "second"):
        length = value.to_physical()
        whole = length.abs() // MICROSECONDS[unit]
        return (whole if unit == "day" else whole % (24 if unit == "hour" else 60)) * length.sign()
    if value.dtype == pl.Time and MICROSECONDS.get(unit, DAY) >= DAY:
        raise WrongType
    return PARTS[unit](as_timestamp(as_clock(value))).cast(pl.Int64)


def as_clock(value: pl.Series) -> pl.Series:
    """Any time as a timestamp in UTC. A time of day counts as one of 1 January 1970."""
    if value.dtype == pl.Time:
        return (value.to_physical() // 1000).cast(frames.IN_UTC)
    return as_instant(value)


def truncate(unit: str, value: pl.Series) -> pl.Series:
    """The function `date_trunc`."""
    clock = as_timestamp(value)
    every = (
        f"{MONTHS[unit]}mo"
        if unit in MONTHS
        else "1w"
        if unit == "week"
        else timedelta(microseconds=MICROSECONDS[unit])
    )
    return clock.dt.truncate(every).cast(_timestamp_type(value))


def difference(unit: str, start: pl.Series, end: pl.Series) -> pl.Series:
    """The function `date_diff`: how many boundaries of the unit lie between, or how many whole weeks."""
    if unit == "week":
        days = difference("day", start, end)
        return days.abs() // 7 * days.sign()
    count = _months_since_year_0 if unit in MONTHS else pl.Series.to_physical
    size = (MONTHS | MICROSECONDS)[unit]
    return count(as_timestamp(end)) // size - count(as_timestamp(start)) // size


def at_time_zone(zone: str, value: pl.Series) -> pl.Series:
    """What the zone's clocks showed at an instant; or the instant at which they showed a local time."""
    clock = as_timestamp(value)
    years = clock.dt.year()
    shift = years.replace_strict(
        {year: _shift_to_known(year) for year in years.unique()}, return_dtype=pl.Int64
    ).cast(pl.Int64)
    clock = (clock.to_physical() - shift).cast(frames.NAIVE)
    if value.dtype == frames.IN_UTC:
        shown = clock.cast(frames.IN_UTC).dt.convert_time_zone(zone).dt.replace_time_zone(None)
        return _from_microseconds(shown.to_physical() + shift)

    def in_zone(local: pl.Series) -> pl.Series:
        return local.dt.replace_time_zone(zone, ambiguous="latest", non_existent="null").to_physical()

    ticks = in_zone(clock)
    if ticks.has_nulls():  # a time that the clocks skipped has the offset from before the change
        ticks = ticks.fill_null(in_zone(clock - timedelta(days=1)) + DAY)
    return _from_microseconds(ticks + shift, frames.IN_UTC)


def _shift_to_known(year: int) -> int:
    """The microseconds back to a year with the same calendar, as Polars knows no summer time after 2099."""
    if year < 2099:
        return 0
    alike = next(each for each in range(2098, 2000, -1) if monthrange(each, 2) == monthrange(year, 2))
    return (date(year, 1, 1) - date(alike, 1, 1)).days * DAY


def make_date(year: pl.Series, month: pl.Series, day: pl.Series) -> pl.Series:
    spelt = year.cast(pl.String).str.zfill(4) + "-" + month.cast(pl.String) + "-" + day.cast(pl.String)
    made = spelt.str.to_date("%Y-%m-%d", strict=False)
    return as_date(complete(made, cannot("make_date: there is no such date")))


def from_epoch(amount: pl.Series, microseconds: int, dtype: pl.DataType) -> pl.Series:
    return _from_microseconds(interval(amount, microseconds).to_physical(), dtype)


def epoch_ms(value: pl.Series) -> pl.Series:
    """The timestamp of a number of milliseconds since 1970, or that number for a timestamp."""
    if value.dtype.is_numeric():
        return from_epoch(value, 1000, frames.NAIVE)
    return as_instant(value).to_physical() // 1000
