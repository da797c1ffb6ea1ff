"""From a record's value to a column's type.

The functions with DaCHS's names fail where DaCHS's do, because descriptors catch that to make a NULL.
`cast_for` takes more.
"""

import re
import time as clock
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from typing import Any

from rowmill.descriptors.library.geometry import parseSimpleSTCS, parseSPoint
from rowmill.descriptors.library.signals import STCSParseError, Undefined, ValidationError
from rowmill.descriptors.library.times import parseISODT

Cast = Callable[[Any], Any]

_BOOLEANS = dict.fromkeys(["true", "yes", "t", "on", "enabled", "1"], True)
_BOOLEANS |= dict.fromkeys(["false", "no", "f", "off", "disabled", "0"], False)
_ESCAPE = re.compile(rb"\\(?:x([0-9a-fA-F]{2})|([0-7]{3}))")
_OFFSET = re.compile(r"(.*[T ][\d:]{5,8}(?:\.\d*)?) ?([+-])([01]\d|2[0-3])(?::?([0-5]\d))?")
_STRING_TYPE = re.compile(r"(char|varchar|character|character varying)\s*(\([\d*]*\)|\[[\d*]*\])?")


def parseInt(literal: Any) -> int | None:
    try:
        return None if literal is None else int(literal)
    except ValueError:
        if _is_blank(literal):
            return None
        raise ValueError(f"not an integer: {literal!r}") from None


def parseFloat(literal: Any) -> float | None:
    try:
        return None if literal is None else float(literal)
    except ValueError:
        if _is_blank(literal):
            return None
        raise ValueError(f"not a number: {literal!r}") from None


def parseUnicode(literal: Any) -> str | None:
    if type(literal) is str or literal is None:
        return literal
    return literal.decode("ascii", "replace") if isinstance(literal, bytes) else str(literal)


def parseBytes(literal: Any) -> bytes | None:
    if literal is None or isinstance(literal, bytes):
        return literal
    if not isinstance(literal, str) or not literal.isascii():
        raise ValueError(f"not bytes, or ASCII with escapes: {literal!r}")
    return _ESCAPE.sub(lambda m: bytes([int(m[1], 16) if m[1] else int(m[2], 8)]), literal.encode())


def parseBooleanLiteral(literal: Any) -> bool | None:
    if literal is None:
        return None
    if type(literal).__name__ in ("bool", "bool_"):  # NumPy's too, without importing it
        return bool(literal)
    if (value := _BOOLEANS.get(literal.lower())) is None:
        raise ValueError(f"not true or false: {literal!r}")
    return value


def parseDefaultDate(literal: Any) -> date | None:
    if literal is None or isinstance(literal, date):
        return literal
    try:
        if len(literal) == 10 and literal[4::3] == "--" and literal[8] != " ":
            return date.fromisoformat(literal)
        return date(*clock.strptime(literal, "%Y-%m-%d")[:3])
    except ValueError:
        raise ValueError(f"not a date: {literal!r}") from None


def parseDefaultTime(literal: Any) -> time | None:
    if literal is None or isinstance(literal, time):
        return literal
    try:
        if len(literal) == 8 and literal[2::3] == "::" and literal < "24" and literal[6:].isdigit():
            return time.fromisoformat(literal)
        return time(*clock.strptime(literal, "%H:%M:%S")[3:6])
    except ValueError:
        raise ValueError(f"not a time: {literal!r}") from None


def parseDefaultDatetime(literal: Any) -> datetime | None:
    if literal is None:
        return None
    try:
        return parseISODT(literal)
    except ValueError:
        for format in ("%Y-%m-%dT%H:%M:%S", "%Y-%m-%d"):  # these take numbers without leading zeros
            try:
                return datetime(*clock.strptime(literal.removesuffix("Z"), format)[:6])
            except ValueError:
                pass
        raise


def identity(x: Any) -> Any:
    return x


def originalOrIdentity(soup: Any) -> Any:
    return getattr(soup, "original", soup)


def parseWithNull(
    literal: Any,
    baseParser: Cast,
    nullLiteral: Any = Undefined,
    default: Any = None,
    checker: Callable[[Any], bool] | None = None,
) -> Any:
    if literal is None or (nullLiteral is not Undefined and literal == nullLiteral):
        return default
    if checker is not None and checker(literal):
        return default
    return default if (value := baseParser(literal)) is None else value


def scale(val: Any, factor: Any, offset: Any = 0) -> Any:
    return None if val is None else factor * val + offset


def killBlanks(literal: str | None) -> str | None:
    return None if literal is None else literal.replace(" ", "")


def computeMean(val1: Any, val2: Any) -> Any:
    return val1 + (val2 - val1) / 2


def requireValue(val: Any, fieldName: str) -> Any:
    if val is None:
        raise ValidationError("needs a value", fieldName)
    return val


def _is_blank(value: Any) -> bool:
    return isinstance(value, str) and not value.strip()


def _timestamp(value: Any) -> datetime | None:
    try:
        return parseDefaultDatetime(value)
    except ValueError:
        if not (match := _OFFSET.fullmatch(value.strip())):
            raise
    offset = timedelta(hours=int(match[3]), minutes=int(match[4] or 0))
    try:
        return parseISODT(match[1]) + (offset if match[2] == "-" else -offset)
    except (ValueError, OverflowError):
        raise ValueError(f"not a timestamp: {value!r}") from None


def _mended(cast: Cast, wanted: str) -> Cast:
    def mended(value: Any) -> Any:
        try:
            return cast(value)
        except (ValueError, STCSParseError) as error:
            if _is_blank(value):
                return None
            raise ValueError(str(error)) from None
        except (TypeError, AttributeError):
            raise TypeError(f"not {wanted}: {value!r}") from None

    return mended


def _integer(value: Any) -> int | None:
    try:
        return None if value is None else int(value)
    except (ValueError, TypeError, OverflowError):
        if _is_blank(value):
            return None
        raise ValueError(f"not an integer: {value!r}") from None


def _number(value: Any) -> float | None:
    try:
        return None if value is None else float(value)
    except (ValueError, TypeError, OverflowError):
        if _is_blank(value):
            return None
        raise ValueError(f"not a number: {value!r}") from None


_CASTS: dict[str, tuple[Cast, Cast]] = {
    **dict.fromkeys(["smallint", "integer", "bigint"], (parseInt, _integer)),
    **dict.fromkeys(["real", "double precision"], (parseFloat, _number)),
    **dict.fromkeys(["text", "unicode"], (parseUnicode, parseUnicode)),
    **dict.fromkeys(["scircle", "spoly"], (parseSimpleSTCS, _mended(parseSimpleSTCS, "an STC-S geometry"))),
    "boolean": (parseBooleanLiteral, _mended(parseBooleanLiteral, "true or false")),
    "date": (parseDefaultDate, _mended(parseDefaultDate, "a date")),
    "time": (parseDefaultTime, _mended(parseDefaultTime, "a time")),
    "timestamp": (parseDefaultDatetime, _mended(_timestamp, "a timestamp")),
    "spoint": (parseSPoint, _mended(parseSPoint, "a position")),
    "bytea": (parseBytes, parseBytes),
}


def cast_for(sql_type: str, mended: bool = True) -> Cast:
    """The cast of a map without a body. It raises ValueError or TypeError.

    Where the map has `nullExcs`, what fails decides its rows: `mended=False` fails exactly as DaCHS does.
    """
    name = "text" if _STRING_TYPE.fullmatch(sql_type) else sql_type
    return _CASTS[name][mended] if name in _CASTS else identity
