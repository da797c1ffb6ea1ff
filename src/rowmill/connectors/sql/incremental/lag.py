"""Arithmetic on a cursor's values: `lag`, and how far a time lies in the future."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import MAX_PREC, Context, Decimal, InvalidOperation
from math import ceil

from rowmill.connectors.sql.key_values import Value
from rowmill.connectors.sql.source_options import LAG

DAY = 24 * 3600
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": DAY}
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)(?:([T ])\d\d:\d\d(?::\d\d)?)?")


def as_number(value: Value) -> Decimal | None:
    """Return a finite number, which a database may have given as text."""
    with suppress(InvalidOperation):
        if not isinstance(value, bytes | date) and (number := Decimal(str(value))).is_finite():
            return number
    return None


def as_time(value: Value) -> datetime | None:
    """Return a time or a date's midnight, which a database may have given as ISO 8601 text."""
    with suppress(ValueError):
        if _TIME.match(str(value)):
            return datetime.fromisoformat(str(value))
    return None


def seconds_ahead(time: datetime) -> float:
    """Return how far a time lies in the future. One without a zone may be in UTC, or in this machine's."""
    now = datetime.now(UTC)
    return (time - (now if time.tzinfo else min(now.replace(tzinfo=None), datetime.now()))).total_seconds()


def lag_seconds(lag: str, time: Value) -> float:
    """Return a lag on a time or a date. Without a unit, it counts seconds or days."""
    amount, unit = parts_of(lag)
    is_date = len(str(time)) == len("2000-01-01")
    return float(amount) * _SECONDS[unit or ("d" if is_date else "s")]


def parts_of(lag: str) -> tuple[Decimal, str]:
    """Return a lag's amount and its unit, which may be empty."""
    found = re.fullmatch(LAG, lag or "0")
    assert found is not None
    return Decimal(found[1]), found[2]


def earlier(value: Value, seconds: float) -> Value | None:
    """Return a time that is at least so much earlier, in the same spelling. None is before the year 1."""
    time, found = as_time(value), _TIME.match(str(value))
    assert time is not None and found is not None
    try:
        time -= timedelta(seconds=ceil(seconds))
    except OverflowError:
        return None
    if not isinstance(value, str):
        return time if isinstance(value, datetime) else time.date()
    text = time.isoformat(found[2] or " ")
    return text[: found.end()] + value[found.end() :]


def lower(value: Value, amount: Decimal) -> Value:
    """Return a number that is so much lower, in a type that the database takes."""
    if isinstance(value, int) and amount == int(amount):
        return max(value - int(amount), -(2**63))
    if isinstance(value, int | float):
        return min(value - float(amount), value)
    return Context(MAX_PREC).subtract(Decimal(str(value)), amount)
