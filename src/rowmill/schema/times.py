"""Dates and times as people write them. Each function gives ISO 8601, or raises `Unreadable`."""

import re
from contextlib import suppress
from datetime import UTC, timedelta, timezone
from datetime import date as Date
from datetime import datetime as DateTime
from datetime import time as Time
from fractions import Fraction

from rowmill.model.schema import Field, Unreadable

MONTH_NAMES = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTHS = {spelt: number for number, name in enumerate(MONTH_NAMES, 1) for spelt in (name, name[:3])} | {
    "sept": 9
}
EPOCH_FORMATS = {"%s": 6, "%Q": 3}
"""Seconds and milliseconds since 1970, each with the decimal places that reach a microsecond."""
_EPOCH = DateTime(1970, 1, 1, tzinfo=UTC)
_MAY_BE_MILLISECONDS = ": if it counts milliseconds, set format to %Q"
_COUNT = re.compile(r"[+-]?[0-9]+(?:\.[0-9]+)?(?P<exponent>[eE][+-]?[0-9]{1,2})?")
_FLAGS = re.ASCII | re.IGNORECASE
_WEEKDAY = re.compile(r"(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\.?,? +", _FLAGS)
_YEAR_FIRST = re.compile(r"(\d{4})([-/.]) ?(\d\d?)\2 ?(\d\d?)\.?", _FLAGS)
_YEAR_LAST = re.compile(r"(\d\d?)([-/. ]) ?(\d\d?)\2 ?(\d{4}|\d\d)", _FLAGS)
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_MONTH = r"(?P<month>[a-z]+)\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_NAMED = [
    re.compile(pattern, _FLAGS)
    for pattern in (
        rf"{_DAY}[-/ ]?(?:of )?{_MONTH},?[-/ ]?{_YEAR}",
        rf"{_MONTH}[-/ ]{_DAY}(?:, ?|[-/ ]){_YEAR}",
        rf"(?P<year>\d{{4}})[-/ ]{_MONTH}[-/ ]{_DAY}",
    )
]
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?P<zone>z|utc|gmt|(?:utc|gmt)?(?P<sign>[+-])(?P<hours>\d\d)(?::?(?P<minutes>[0-5]\d))?)?"
)
_TIME = re.compile(_CLOCK, _FLAGS)
_DATE_AND_TIME = re.compile(rf"(?P<date>.{{6,40}}?)(?:t|,? (?:at )?){_CLOCK}", _FLAGS)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:.*)?|\d\d:\d\d:\d\d(?:\.\d+)?", re.ASCII)


def date(text: str, field: Field, native: bool) -> str:
    moment = _moment(text, field, native, "a date")
    if moment.time() != Time() and not re.search("%[HI]", field.format):
        raise Unreadable("has a time of day: make the field a datetime")
    return moment.date().isoformat()


def datetime(text: str, field: Field, native: bool) -> str:
    return _moment(text, field, native, "a date and time").isoformat()


def time(text: str, field: Field, native: bool) -> str:
    moment = by_pattern(text, field, "a time")
    clock = moment.timetz() if moment else read_clock(text)
    if clock.tzinfo:
        raise Unreadable("a time of day cannot keep its zone: make the field a string")
    return clock.isoformat()


def read_clock(text: str) -> Time:
    """Read a time of day, with its zone, in any spelling that the default format accepts."""
    if not (parts := _TIME.fullmatch(_spaced(text))):
        raise Unreadable("not a time")
    return _clock(parts, "a time")


def by_pattern(text: str, field: Field, what: str) -> DateTime | None:
    """Read a time by the field's pattern. The one other spelling is ISO 8601, in which typed cells arrive."""
    if field.format in ("default", "any"):
        return None
    with suppress(ValueError):
        moment = DateTime.strptime(text, field.format)
        if (moment.utcoffset() or timedelta()) % timedelta(minutes=1):
            raise Unreadable("has an offset with seconds: make the field a string")
        # Where nothing parts two numbers, only their full widths tell where one ends.
        if not re.search("%[dmYyHMS]%[dmYyHMS]", field.format) or (
            len(text) == len(moment.strftime(field.format)) and moment.year >= 1000
        ):
            return moment
    if not _ISO.fullmatch(text):
        raise Unreadable(f"not {what} in the format {field.format}")
    return None


def _spaced(text: str) -> str:
    return " ".join(text.split())


def _since_epoch(count: str, format: str) -> DateTime:
    """Read a number of seconds or milliseconds since 1970, exactly."""
    microseconds = Fraction(count) * 10 ** EPOCH_FORMATS[format]
    if microseconds.denominator > 1:
        raise Unreadable("is finer than a microsecond: make the field a string")
    try:
        return _EPOCH + timedelta(microseconds=int(microseconds))
    except OverflowError:
        raise Unreadable(
            "is outside the years 1 to 9999" + (_MAY_BE_MILLISECONDS if format == "%s" else "")
        ) from None


def _moment(text: str, field: Field, native: bool, what: str) -> DateTime:
    # As text, 1.7E+09 is what a spreadsheet has left of a longer number.
    count = _COUNT.fullmatch(text) if field.format in EPOCH_FORMATS else None
    if count and (native or not count["exponent"]):
        return _since_epoch(text, field.format)
    if moment := by_pattern(text, field, what):
        return moment
    text = _spaced(text)
    if weekday := _WEEKDAY.match(text):
        text = text[weekday.end() :]
    if parts := _DATE_AND_TIME.fullmatch(text):
        return DateTime.combine(_day(parts["date"], what), _clock(parts, what))
    return DateTime.combine(_day(text, what), Time())


def _day(text: str, what: str) -> Date:
    readings: list[tuple[str, str | int, str]] = []
    if found := _YEAR_FIRST.fullmatch(text):
        readings = [(found[1], found[3], found[4])]
    elif found := _YEAR_LAST.fullmatch(text):
        readings = [(found[4], found[3], found[1]), (found[4], found[1], found[3])]
    elif re.fullmatch(r"[0-9]{8}", text):
        readings = [
            (text[:4], text[4:6], text[6:]),
            (text[4:], text[2:4], text[:2]),
            (text[4:], text[:2], text[2:4]),
        ]
        readings = [reading for reading in readings if "1800" <= reading[0] < "2200"]
    elif found := next(filter(None, (pattern.fullmatch(text) for pattern in _NAMED)), None):
        readings = [(found["year"], _MONTHS.get(found["month"].lower(), 0), found["day"])]
    if readings and len(readings[0][0]) == 2:
        raise Unreadable("has a year of two digits: set format, such as %d/%m/%y")
    days = set()
    for year, month, day in readings:
        with suppress(ValueError):
            days.add(Date(int(year), int(month), int(day)))
    if len(days) > 1:
        gap = found[2] if found else ""
        raise Unreadable(
            f"could be read in two ways: set format, such as %d{gap}%m{gap}%Y or %m{gap}%d{gap}%Y"
        )
    if re.fullmatch(r"[2-6][0-9]{4}([.,][0-9]+)?", text):
        raise Unreadable(f"not {what}: if it is a spreadsheet's day number, format that column as dates")
    if not days:
        raise Unreadable(f"not {what}")
    return days.pop()


def _clock(parts: re.Match[str], what: str) -> Time:
    hour, fraction = int(parts["hour"]), parts["fraction"] or ""
    if fraction[6:].strip("0"):
        raise Unreadable("is finer than a microsecond: make the field a string")
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"].lower() == "p") if 1 <= hour <= 12 else 24
    offset = timedelta(hours=int(parts["hours"] or 0), minutes=int(parts["minutes"] or 0))
    try:
        zone = timezone(-offset if parts["sign"] == "-" else offset) if parts["zone"] else None
        return Time(
            hour, int(parts["minute"]), int(parts["second"] or 0), int(fraction[:6].ljust(6, "0")), zone
        )
    except ValueError:
        raise Unreadable(f"not {what}") from None
