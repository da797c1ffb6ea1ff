"""How values are spelt in a TSV line. Every generated shuttle writes the same bytes as this module.

A line is each header's cell and a TAB, then the body as compact JSON. The body's keys are in the schema's
order; those of a map or of a `json` value are sorted by code point, since some languages keep no order.
"""

import re
from math import isfinite
from typing import Any

import msgspec

_SHORT = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}
_ESCAPED = [*range(0x20), *range(0x7F, 0xA0), 0x2028, 0x2029, 0xFEFF]
_REVERSIBLE = {code: f"\\u{code:04x}" for code in _ESCAPED} | str.maketrans(_SHORT)
_SENTINEL = str.maketrans({"\t": "\\t", "\n": "\\n", "\r": "\\r", "\v": "0x0b"})
_ESCAPE = re.compile(r"\\(?:u(?![dD][89a-fA-F])[0-9a-fA-F]{4}|.?)", re.DOTALL)
_PLAIN = {escape: character for character, escape in _SHORT.items()}


def escape(text: str) -> str:
    """A header's cell, which `unescape` turns back."""
    return text if text.isprintable() and "\\" not in text else text.translate(_REVERSIBLE)


def unescape(cell: str) -> str:
    """Raises KeyError for a backslash that begins no escape."""
    return _ESCAPE.sub(
        lambda found: _PLAIN[found[0]] if len(found[0]) < 6 else chr(int(found[0][2:], 16)), cell
    )


def escape_as_sentinel(text: str) -> str:
    """For headers, and for the body's own strings but not those in collections. It cannot be undone."""
    return text if text.isprintable() else text.translate(_SENTINEL)


def double_text(number: float) -> str:
    """A finite number as ECMAScript's Number::toString writes it."""
    text = repr(number)
    if "e" not in text:
        return text.removesuffix(".0") if number else "0"
    mantissa, _, power = text.partition("e")
    exponent, digits, sign = int(power), mantissa.lstrip("-").replace(".", ""), "-" * (number < 0)
    if 0 < exponent < 21:
        return sign + digits.ljust(exponent + 1, "0")
    if -7 < exponent < 0:
        return f"{sign}0.{'0' * (-exponent - 1)}{digits}"
    return f"{mantissa}e{exponent:+}"


def json_text(value: Any) -> str:
    """A body field's value. NaN and the infinities are null."""
    if isinstance(value, float):
        return double_text(float(value)) if isfinite(value) else "null"
    if isinstance(value, dict):
        return "{" + ",".join(f"{json_text(key)}:{json_text(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(json_text, value)) + "]"
    return msgspec.json.encode(value).decode()
