"""Dates, times and epochs. Each step of the arithmetic is kept, so that the noise is DaCHS 2.7's too."""

import math
import re
import time as clock
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Any

JD_MJD = 2400000.5

_J2000, _J2000_JD, _JULIAN_YEAR = datetime(2000, 1, 1, 12), 2451545.0, 365.25
_B1900_JD, _TROPICAL_YEAR = 2415020.31352, 365.242198781
_JD_BEFORE_FIRST_DAY = 1721425
_TT_LESS_TAI = timedelta(seconds=32.184)
_ISO = re.compile(r"(\d{4})-?(\d\d)-?(\d\d)(?:[T ](\d\d):?(\d\d):?(\d\d)(\.\d*)?Z?(?:\+00:00)?)?")
ISO_SECONDS = "%Y-%m-%dT%H:%M:%S"


def parseISODT(literal: Any, useTime: bool = False) -> datetime:
    """`useTime` leaves out fractions of a second."""
    if isinstance(literal, datetime):
        return literal
    text = literal.rstrip("Z").strip()
    if len(text) == 19 and text[4:17:3] in ("--T::", "-- ::") and text[11:13] < "24" and text[17:].isdigit():
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            pass
    if not (match := _ISO.fullmatch(text)):
        raise ValueError(f"not a timestamp: {literal!r}")
    year, month, day, hour, minute, second, fraction = match.groups("0")
    micro = 0 if useTime else int(float(f"0{fraction}") * 1e6)
    try:
        return datetime(int(year), int(month), int(day), int(hour), int(minute), int(second), micro)
    except ValueError:
        raise ValueError(f"not a timestamp: {literal!r}") from None


def parseTimestamp(literal: str, format: str = ISO_SECONDS) -> datetime:
    try:
        return datetime(*clock.strptime(literal, format)[:6])
    except ValueError:
        return parseISODT(literal)


def parseDate(literal: str, format: str = "%Y-%m-%d") -> datetime:
    if format in ("!!jYear", "!!julianEp"):
        return jYearToDateTime(float(literal))
    return datetime(*clock.strptime(literal, format)[:3])


def parseTime(literal: str, format: str = "%H:%M:%S") -> timedelta:
    if format == "!!secondsSinceMidnight":
        return timedelta(seconds=float(literal))
    if format == "!!decimalHours":
        return timedelta(hours=float(literal))
    parts = parsePercentExpression(literal, format)
    hours, minutes, seconds = (float(parts.get(letter, 0)) for letter in "HMS")
    return timedelta(hours=hours, minutes=minutes, seconds=seconds)


def parsePercentExpression(literal: str, format: str) -> dict[str, str]:
    """The text that stands in place of each %-letter."""
    if not (match := _percent_pattern(format).match(literal)):
        raise ValueError(f"not in the format {format}: {literal!r}")
    return match.groupdict()


@lru_cache
def _percent_pattern(format: str) -> re.Pattern[str]:
    pieces = re.split(r"%(\w)", format)
    pattern = re.escape(pieces[0])
    for place in range(1, len(pieces), 2):
        letter, after = pieces[place : place + 2]
        touches_next = not after and place + 2 < len(pieces)
        pattern += f"(?P<{letter}>{'..?' if letter in 'HM' and touches_next else '.+'}){re.escape(after)}"
    return re.compile(f"{pattern}$")


def makeTimestamp(date: date, time: timedelta) -> datetime:
    return datetime(date.year, date.month, date.day) + time


def roundToSeconds(dt: datetime) -> datetime:
    return dt.replace(microsecond=0) + timedelta(seconds=dt.microsecond > 500000)


def formatISODT(dt: datetime | None) -> str | None:
    return None if dt is None else f"{roundToSeconds(dt).replace(tzinfo=None).isoformat()}Z"


def dateTimeToJdn(dt: date) -> float:
    seconds = 0.0
    if isinstance(dt, datetime):
        seconds = dt.hour * 3600 + dt.minute * 60 + dt.second + dt.microsecond / 1e6
    return dt.toordinal() + _JD_BEFORE_FIRST_DAY + (seconds - 43200) / 86400


def dateTimeToMJD(dt: date) -> float:
    return dateTimeToJdn(dt) - JD_MJD


def dateTimeToJYear(dt: date) -> float:
    return (dateTimeToJdn(dt) - _J2000_JD) / _JULIAN_YEAR + 2000


def dateTimeToBYear(dt: date) -> float:
    return (dateTimeToJdn(dt) - _B1900_JD) / _TROPICAL_YEAR + 1900


def _double(number: float) -> float:
    """NumPy 2 would keep a float32's arithmetic at 32 bits. Text fails, as in DaCHS."""
    return math.fsum([number])


def jYearToDateTime(jYear: float) -> datetime:
    return _J2000 + timedelta(days=(_double(jYear) - 2000.0) * _JULIAN_YEAR)


def jdnToDateTime(jd: float) -> datetime:
    return jYearToDateTime((_double(jd) - _J2000_JD) / _JULIAN_YEAR + 2000)


def mjdToDateTime(mjd: float) -> datetime:
    return jdnToDateTime(_double(mjd) + JD_MJD)


def bYearToDateTime(bYear: float) -> datetime:
    return jdnToDateTime((_double(bYear) - 1900.0) * _TROPICAL_YEAR + _B1900_JD)


def toMJD(literal: Any) -> Any:
    if isinstance(literal, str | datetime):
        return dateTimeToMJD(parseTimestamp(literal) if isinstance(literal, str) else literal)
    return _double(literal) - JD_MJD if literal is not None and literal > 1e6 else literal


def TAItoTT(tai: datetime) -> datetime:
    """DaCHS 2.7 has this and its inverse the wrong way round."""
    return tai + _TT_LESS_TAI


def TTtoTAI(tdt: datetime) -> datetime:
    return tdt - _TT_LESS_TAI
