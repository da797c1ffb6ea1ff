"""Regular expressions that prove what a text of JSON holds, in the syntax of Polars' engine.

Each accepts only valid JSON, and may refuse some that is valid: the caller then decodes that text in Python.
"""

import re
from collections.abc import Mapping
from os.path import commonprefix

from rowmill.model import datatypes as dt
from rowmill.model import values

MAX_FLOAT_DIGITS = 15
"""Any number of this many digits survives a float."""
MAX_PATTERN_LENGTH = 30_000
MAX_MEMBERS = 50
"""Limits on the pattern of a type, past which the engine would be slow, or refuse it."""

_HEX = "[0-9a-fA-F]"
_CODE_POINT = (
    rf"[0-9a-cA-CefEF]{_HEX}{{3}}|[dD](?:[0-7]{_HEX}{{2}}|[89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}})"
)
_ESCAPE = rf'\\(?:["\\/bfnrt]|u(?:{_CODE_POINT}))'
_STRING = rf'"(?:[^"\\\x00-\x1f]|{_ESCAPE})*"'
_NUMBER = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?"
_ANY_NUMBER = r"0|-?(?:0\.[0-9]+|[1-9][0-9]{0,40}(?:\.[0-9]+)?)(?:[eE][+-]?[0-9]+)?"
"""Matches no integer that is too long to read, nor -0, which is written as 0."""

VALID_ESCAPES = rf"^(?:[^\\]|{_ESCAPE})*$"
"""Matches a text in which every backslash begins an escape, and none is half a surrogate pair."""
LOOSE_STRING = r'"(?:[^"\\\x00-\x1f]|\\[ -~])*"'
"""Matches a string, if its escapes are `VALID_ESCAPES`."""
SCALAR = f"{LOOSE_STRING}|{_NUMBER}|true|false|null"
COMPACT = rf'^(?:[^ \t"]|{LOOSE_STRING})*$'
"""Matches a text that has no white space outside its strings."""


def extent(depth: int) -> str:
    """Return a pattern that finds the end of an array or object of this depth. It proves nothing else."""
    inner = f"|{extent(depth - 1)}" if depth > 1 else ""
    return rf"[\[{{](?:[\t !#-Z^-z]|{LOOSE_STRING}{inner})*[\]}}]"


def one_of(tails: Mapping[str, str]) -> str:
    """Return a pattern for any one of some literals, each followed by its own pattern.

    Common beginnings are written once, so that the next character always decides between the alternatives.
    The engine reads such a pattern's groups in one pass, which is three times as fast. Groups are numbered
    in the sorted order of the literals, none of which may be the beginning of another.
    """
    shared = commonprefix(list(tails))  # noqa: RUF071  # these are no paths
    if len(tails) == 1:
        return literal(shared) + tails[shared]
    branches: dict[str, dict[str, str]] = {}
    for text in sorted(tails):
        branches.setdefault(text[len(shared)], {})[text[len(shared) :]] = tails[text]
    return f"{literal(shared)}(?:{'|'.join(map(one_of, branches.values()))})"


def literal(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", lambda mark: rf"\x{{{ord(mark[0]):x}}}", text)


def of_type(kind: dt.DataType) -> str:
    """Return a pattern for `COMPACT` values that add nothing to the type `kind`, and have no key twice."""
    match kind:
        case dt.String():
            pattern = _STRING
        case dt.Boolean():
            pattern = "true|false"
        case dt.Integer(digits, fits_float):
            pattern = _integer(min(digits, MAX_FLOAT_DIGITS) if fits_float else digits)
        case dt.Float():
            pattern = _short_number()
        case dt.Json("numbers"):
            pattern = _ANY_NUMBER
        case dt.Json("mixed"):
            pattern = f"{_STRING}|{_ANY_NUMBER}|true|false"
        case dt.List(item):
            pattern = rf"\[(?:{(each := of_type(item))}(?:,{each})*)?\]"
        case dt.Struct(fields):
            pattern = rf"\{{{_in_order(fields)}\}}"
        case _:
            return "null"
    return f"(?:{pattern}|null)" if len(pattern) < MAX_PATTERN_LENGTH else "null"


def _integer(digits: int) -> str:
    longest = "|-?[1-8][0-9]{18}" if digits > 18 else ""
    return f"0|-?[1-9][0-9]{{0,{min(digits, 18) - 1}}}{longest}"


def _short_number() -> str:
    """Return a pattern for numbers of few enough digits to survive a float, on either side of the point."""
    splits = (
        rf"{whole}\.[0-9]{{1,{MAX_FLOAT_DIGITS - digits}}}"
        for digits, whole in ((1, "[0-9]"), *((n, f"[1-9][0-9]{{1,{n - 1}}}") for n in (2, 3, 6, 9, 12)))
    )
    return f"{_integer(MAX_FLOAT_DIGITS)}|-?(?:{'|'.join(splits)})"


def _in_order(fields: Mapping[str, dt.DataType]) -> str:
    """Return a pattern for any of these members, each at most once, in their order."""
    pattern = ""
    for name, kind in list(fields.items())[:MAX_MEMBERS]:
        member = f"{literal(values.encode(name).decode())}:{of_type(kind)}"
        pattern = f"(?:{pattern}(?:,{member})?|{member})" if pattern else f"(?:{member})"
    return pattern and f"{pattern}?"
