"""The hour of a log, which names its partition."""

import re
import time
from collections.abc import Callable
from functools import lru_cache

from rowmill.shuttle.model import LogField
from rowmill.shuttle.rules import syntax
from rowmill.shuttle.rules.date_format import DateFormat

HourReader = Callable[[str], str | None]

_ISO = re.compile(r"([0-9]{4})(-?)([0-9]{2})\2([0-9]{2})[Tt ]([0-9]{2})")
# 1701011200 is an hour in 1701 and a second in 2023; 13 digits are always milliseconds.
_COMPACT = re.compile(r"(?:19[7-9][0-9]|20[0-9]{2})[0-9]{6}(?![0-9]{3}\Z)|[0-9]{10}(?=[0-9]{4})")
_EPOCH = re.compile(r"([0-9]{9,10})(?:[0-9]{3})?(?:\.[0-9]+)?")
_is_hour = DateFormat("yyyyMMddHH").test


def hour_reader(field: LogField) -> HourReader:
    """Gives a cell's `yyyyMMddHH`, or None. The hour is the one written, whatever zone follows it."""
    rules = syntax.parse(field.rule).walk() if field.rule and field.rule.strip() else ()
    readers = [_reader(rule.form) for rule in rules if isinstance(rule, syntax.Date) and rule.form.holds_hour]
    if len(readers) > 1:
        return lambda cell: next(filter(None, (read(cell) for read in readers)), None)
    return readers[0] if readers else _usual_hour


def _reader(form: DateFormat) -> HourReader:
    if form.begins_with_hour:
        is_real = form.test
        return lambda cell: cell[:10] if is_real(cell) else None

    def read(cell: str) -> str | None:
        day, hour = form.moment(cell) or (None, 0)
        return f"{day.year:04}{day.month:02}{day.day:02}{hour:02}" if day else None

    return read


def _usual_hour(cell: str) -> str | None:
    if (found := _COMPACT.match(cell)) and _is_hour(hour := found[0]):
        return hour
    if (found := _ISO.match(cell)) and _is_hour(hour := "".join(found.group(1, 3, 4, 5))):
        return hour
    found = _EPOCH.fullmatch(cell)
    return _epoch_hour(int(found[1]) // 3600) if found else None


@lru_cache(maxsize=256)
def _epoch_hour(hours: int) -> str:
    return time.strftime("%Y%m%d%H", time.gmtime(hours * 3600))
