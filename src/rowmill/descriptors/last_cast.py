"""The casts with which PostgreSQL finishes DaCHS's work, so that every destination gets the same values.

Each takes a value that is not None, and raises ValueError with `reason: value`.
"""

import math
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Decimal
from functools import partial
from typing import Any, NoReturn

from rowmill.descriptors.library import casts, geometry
from rowmill.descriptors.library.signals import STCError

Cast = Callable[[Any], Any]
MAX_REAL = 3.4028235677973362e38

_INTEGER = re.compile(r"\s*[+-]?[0-9]+\s*")
_TRUTHS = {
    word[:size]: word in ("true", "yes") for word in ("true", "yes", "false", "no") for size in range(1, 6)
}
_TRUTHS |= {"on": True, "1": True, "of": False, "off": False, "0": False}
_CLOCK = r"(\d\d?):(\d\d?)(?::(\d\d?)(\.\d*)?)?\s*(?:Z|UTC?|GMT|([+-])(\d\d?):?(\d\d)?)?"
_TIME = re.compile(_CLOCK, re.IGNORECASE)
_MOMENT = re.compile(rf"(.*?)(?:(?:T|\s+){_CLOCK})?", re.IGNORECASE)
_DAYS = [
    (re.compile(pattern), shapes)
    for pattern, shapes in {
        r"\d{4} \d\d? \d\d?": ["%Y %m %d"],
        r"\d{4} \d{3}": ["%Y %j"],
        r"\d{8}": ["%Y%m%d"],
        r"\d{4} [A-Za-z]+ \d\d?": ["%Y %b %d", "%Y %B %d"],
        r"\d\d? [A-Za-z]+ \d{4}": ["%d %b %Y", "%d %B %Y"],
        r"[A-Za-z]+ \d\d? \d{4}": ["%b %d %Y", "%B %d %Y"],
    }.items()
]
_ARRAY_TOKEN = re.compile(r'\s*(?:([{},])|"((?:[^"\\]|\\.)*)"|([^{},"]+))', re.DOTALL)


def _refuse(reason: str, value: Any) -> NoReturn:
    shown = repr(value)
    raise ValueError(f"{reason}: {shown if len(shown) <= 80 else shown[:77] + '...'}")


def _native(value: Any) -> Any:
    """Without NumPy's types, or those derived from them. A masked value is None."""
    if not (hasattr(value, "tolist") and hasattr(value, "dtype")):
        return value
    if str(value.dtype).startswith("datetime64"):
        return value.astype("datetime64[us]").tolist()
    return getattr(value, "value", value).tolist()


def integer(bits: int, given: Any) -> int | None:
    value = _native(given)
    if value is None:
        return None
    if isinstance(value, float | Decimal) and math.isfinite(value):
        value = int(Decimal(str(value)).to_integral_value(ROUND_HALF_UP))
    elif isinstance(value, bool) or not (isinstance(value, int) or _is(value, _INTEGER)):
        _refuse("not an integer", given)
    if not -(1 << bits - 1) <= (number := int(value)) < 1 << bits - 1:
        _refuse(f"does not fit in {bits} bits", given)
    return number


def number(largest: float, given: Any) -> float | None:
    value = _native(given)
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal | str):
        _refuse("not a number", given)
    try:
        result = float(value)
    except (ValueError, OverflowError):
        _refuse("not a number", given)
    if largest < abs(result) and "inf" not in str(value).lower():
        _refuse("too large for its type", given)
    return result


def text(longest: int | None, given: Any) -> str | None:
    value = _native(given)
    if value is None:
        return None
    result = str(value) if isinstance(value, str) else _text_of(value)
    if "\0" in result:
        _refuse("holds a NUL character", given)
    if not result.isascii() and re.search("[\ud800-\udfff]", result):
        _refuse("holds bytes that are not text", given)
    if longest is not None and len(result) > longest:
        if result[longest:].strip(" "):
            _refuse(f"longer than {longest} character{'s' * (longest > 1)}", given)
        return result[:longest]
    return result


def _text_of(value: Any) -> str:
    match value:
        case bool():
            return str(value).lower()
        case float() | Decimal():
            return format(Decimal(str(value)), "f")
        case int():
            return str(value)
        case datetime() | time():
            return str(value).rstrip("0") if value.microsecond and not value.tzinfo else str(value)
        case date():
            return str(value)
        case bytes():
            return value.decode(errors="surrogateescape")
        case list():
            return "{" + ",".join(map(_array_item, value)) + "}"
    _refuse("not text", value)


def _array_item(value: Any) -> str:
    if isinstance(value := _native(value), list):
        return _text_of(value)
    if (item := text(None, value)) is None:
        return "NULL"
    plain = re.fullmatch(r'[^\s{},"\\]+', item) and item.upper() != "NULL"
    return item if plain else '"' + re.sub(r'(["\\])', r"\\\1", item) + '"'


def boolean(given: Any) -> bool | None:
    value = _native(given)
    if isinstance(value, str) and value.strip().lower() in _TRUTHS:
        return _TRUTHS[value.strip().lower()]
    if not isinstance(value, bool | None):
        _refuse("not true or false", given)
    return value


def timestamp(given: Any) -> datetime | None:
    """One that has a zone becomes UTC."""
    value = _native(given)
    if isinstance(value, str):
        value = _read_moment(value, "not a timestamp")
    if isinstance(value, datetime):
        return value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
    if value is not None and not isinstance(value, date):
        _refuse("not a timestamp", given)
    return datetime.combine(value, time()) if value else None


def day(given: Any) -> date | None:
    value = _native(given)
    if isinstance(value, str):
        value = _read_moment(value, "not a date", shifts=False)
    if not isinstance(value, date | None):
        _refuse("not a date", given)
    return value.date() if isinstance(value, datetime) else value


def clock(given: Any) -> time | None:
    value = _native(given)
    if isinstance(value, str):
        value = _read_moment(f"2000-01-02 {value}" if _is(value.strip(), _TIME) else value, "not a time")
    if isinstance(value, timedelta):
        value = datetime.min + value % timedelta(days=1)
    if not isinstance(value, datetime | time | None):
        _refuse("not a time", given)
    return value.time() if isinstance(value, datetime) else value and value.replace(tzinfo=None)


def _read_moment(given: str, reason: str, shifts: bool = True) -> datetime:
    """PostgreSQL also takes 01/02/2020, in an order that its server sets. Here that is refused."""
    found = _MOMENT.fullmatch(given.strip()) if len(given) < 80 else None
    written, hour, minute, second, fraction, sign, *zone = found.groups("") if found else [""] * 8
    written = " ".join(re.split(r"[\s,./-]+", written))
    for shape in (shape for pattern, shapes in _DAYS if pattern.fullmatch(written) for shape in shapes):
        try:
            midnight = datetime.strptime(written, shape)
            hours, minutes, seconds = (int(part or 0) for part in (hour, minute, second))
            if minutes < 60 and seconds <= 60 and (hours < 24 or (hours, minutes, seconds) == (24, 0, 0)):
                offset = timedelta(hours=int(zone[0] or 0), minutes=int(zone[1] or 0)) * shifts
                since = timedelta(hours=hours, minutes=minutes, seconds=seconds + float(f"0{fraction}"))
                return midnight + since + (offset if sign == "-" else -offset)
        except (ValueError, OverflowError):
            continue
    try:
        return casts.parseDefaultDatetime(given.strip()) or _refuse(reason, given)
    except ValueError:
        _refuse(reason, given)


def binary(given: Any) -> bytes:
    if isinstance(given, str):
        return bytes.fromhex(given[2:]) if re.fullmatch(r"\\x([0-9a-fA-F]{2})*", given) else given.encode()
    if not isinstance(given, bytes | bytearray | memoryview):
        _refuse("not bytes", given)
    return bytes(given)


def shape(kind: str, given: Any) -> Any:
    """Degrees, in DALI's order; for a MOC, its text."""
    value = _native(given)
    try:
        if isinstance(value, str):
            is_stcs = value.lstrip()[:1].isalpha()
            value = geometry.parseSimpleSTCS(value) if is_stcs else geometry.from_postgres(value)
        elif isinstance(value, list | tuple) and kind != "smoc":
            value = getattr(geometry, f"S{kind[1:].capitalize()}").fromDALI(value)
    except (ValueError, TypeError, STCError):
        value = None
    if getattr(value, "pgType", None) != kind:
        _refuse(f"not an {kind}", given)
    return value.asDALI() if kind == "smoc" else list(value.asDALI())


def array(depth: int, inner: Cast, given: Any) -> list[Any] | None:
    value = _native(given)
    if isinstance(value, str):
        value = _read_array(value)
    if value is None:
        return None
    if not isinstance(value, list | tuple):
        _refuse("not an array", given)
    each = inner if depth == 1 else partial(array, depth - 1, inner)
    return [None if item is None else each(item) for item in value]


def _read_array(literal: str) -> Any:
    """As PostgreSQL writes one: `{1,2,NULL}`."""
    stack: list[list[Any]] = [[]]
    position, literal = 0, literal.strip()
    while stack and (token := _ARRAY_TOKEN.match(literal, position)):
        (mark, quoted, bare), position = token.groups(), token.end()
        if mark == "{":
            stack[-1].append(inner := [])  # type: ignore[var-annotated]
            stack.append(inner)
        elif mark == "}":
            stack.pop()
        elif quoted is not None:
            stack[-1].append(re.sub(r"\\(.)", r"\1", quoted, flags=re.DOTALL))
        elif bare:
            stack[-1].append(None if bare.strip().upper() == "NULL" else bare.strip())
    if position < len(literal) or len(stack) != 1 or len(stack[0]) != 1 or not literal.startswith("{"):
        _refuse("not an array", literal)
    return stack[0][0]


def _is(value: Any, pattern: re.Pattern[str]) -> bool:
    return isinstance(value, str) and bool(pattern.fullmatch(value))
