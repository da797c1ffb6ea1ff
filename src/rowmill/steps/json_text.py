"""Changing values of the JSON that a text holds, and leaving every other character as it is.

Decoding and encoding again would change the layout, and drop all but the last of a repeated key.
"""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from rowmill.model import values

Position = TypeVar("Position")

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_TOKEN = re.compile(rf"(?P<key>{_STRING})\s*+:|{_STRING}|[{{}}\[\]]|[^\s,{{}}\[\]]++", re.DOTALL)
_WHOLE_START = re.compile(r'\s*+(?=[{\["])')
_OBJECT_START = re.compile(r'\{\s*+"')
_QUOTED_KEY = re.compile(r"""["']([^"'\\]{1,200}+)\\*+["']\s*+:""")
# Unlike msgspec, this decoder can start inside a text, and reads the NaN that Python's own encoder writes.
_DECODER = json.JSONDecoder(parse_float=values.read_float, strict=False)


def is_json(text: str) -> bool:
    """Whether the whole text is one JSON object, array or string."""
    start = _WHOLE_START.match(text)
    end = _end_of_value(text, start.end()) if start else None
    return end is not None and not text[end:].strip()


def pieces(text: str) -> Iterator[tuple[str, bool]]:
    """Cut a text into pieces, each with whether it is JSON: the whole of it, or the objects among its words.

    The search ends at the first broken object, so that its time is linear.
    """
    if is_json(text):
        yield text, True
        return
    position = 0
    while (start := _OBJECT_START.search(text, position)) and (end := _end_of_value(text, start.start())):
        yield text[position : start.start()], False
        yield text[start.start() : end], True
        position = end
    yield text[position:], False


def quoted_keys(text: str) -> list[str]:
    """Return what looks like an object's keys in text that is not JSON, such as cut JSON or a Python dict."""
    return _QUOTED_KEY.findall(text)


def rewrite(
    text: str,
    top: Position,
    enter: Callable[[Position, str], Position],
    change: Callable[[Any, Position], Any],
) -> str:
    """Well-formed JSON text, with `change(value, position)` in place of each single value.

    `top` is the position of the whole, and `enter(position, key)` that of an object's member. An array's
    items have the position of the array. A value is passed over if its position is falsy.
    """
    result: list[str] = []
    outer: list[Position] = []
    position, copied = top, 0
    for token in _TOKEN.finditer(text):
        if token["key"]:
            position = enter(outer[-1], _DECODER.decode(token["key"]))
        elif token[0] in ("{", "["):
            outer.append(position)
        elif token[0] in ("}", "]"):
            position = outer.pop()
        elif position:
            old = _DECODER.decode(token[0])
            if (new := change(old, position)) is not old:
                result += text[copied : token.start()], values.encode(new).decode()
                copied = token.end()
    return "".join([*result, text[copied:]]) if result else text


def _end_of_value(text: str, start: int) -> int | None:
    try:
        return _DECODER.raw_decode(text, start)[1]
    except ValueError:
        return None
