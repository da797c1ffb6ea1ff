"""How values are spelt in a TSV line. Every generated shuttle writes the same bytes as this module.

A line is each header's cell and a TAB, then the body as compact JSON. The body's keys are in the schema's
order; those of a map or of a `json` value are sorted by code point, since some languages keep no order.
"""

import re
from math import inf, isfinite
from typing import Any

from msgspec import Raw

from rowmill.model import values
from rowmill.model.values import RawNumber
from rowmill.model.values import double_text as double_text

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


def cell_text(value: Any) -> str:
    """A header's value, before it is escaped."""
    if value is None or isinstance(value, str):
        return value or ""
    if type(value) is int:
        return str(value)
    return "" if isinstance(value, float) and not isfinite(value) else values.text_of(_spelt(value)) or ""


def body_text(body: dict[str, Any]) -> str:
    """A log's body as JSON, with its keys in their own order."""
    return values.encode({name: _spelt(value) for name, value in body.items()}).decode()


def json_text(value: Any) -> str:
    """A body field's value. NaN and the infinities are null."""
    return values.encode(_spelt(value)).decode()


def _spelt(value: Any) -> Any:
    if isinstance(value, float):
        if isinstance(value, RawNumber) and _is_no_double(value):
            return value
        return Raw(double_text(float(value))) if isfinite(value) else None
    if isinstance(value, dict):
        return {key: _spelt(value[key]) for key in sorted(value)}
    return list(map(_spelt, value)) if isinstance(value, list) else value


def _is_no_double(number: RawNumber) -> bool:
    """No library writes a double with more than 17 digits, so such a number keeps them all."""
    digits = number.text.lower().partition("e")[0].replace(".", "").strip("-0")
    return len(digits) > 17 or (bool(digits) and not 0 < abs(number) < inf)
