"""Finding strings, brackets and keys in JSON text, without parsing its values."""

import json
import re
from collections.abc import Iterator

STRING = rb'"(?:[^"\\\n]++|\\.)*+"'
SPACE = re.compile(rb"\s*+")

_TO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|%s)*+' % STRING)
_SCALAR = re.compile(rb'(?:[^"\[\]{},]++|%s)++' % STRING)
_STRINGS = re.compile(STRING)
_LINE_BREAK = re.compile(rb"[\r\n]\s*+")
_STRING_OR_LINE_BREAK = re.compile(rb"(%s)|[\r\n]\s*+" % STRING)


class UnclosedString(Exception):
    """A line ends inside the string that begins at `offset`."""

    def __init__(self, offset: int) -> None:
        self.offset = offset


def end_of_value(data: bytes, position: int) -> int | None:
    """Return the offset past the value that begins at `position`, or None if it goes on in later data."""
    if data[position] not in b"[{":
        scalar = _SCALAR.match(data, position)
        end = scalar.end() if scalar else position
        if data.startswith(b'"', end):
            _require_open_line(data, end)
            return None
        return end if end < len(data) else None
    depth = 0
    while (bracket := _TO_BRACKET.match(data, position).end()) < len(data):  # type: ignore[union-attr]
        if (mark := data[bracket]) == ord('"'):
            _require_open_line(data, bracket)
            return None
        depth, position = depth + (1 if mark in b"[{" else -1), bracket + 1
        if not depth:
            return position
    return None


def _require_open_line(data: bytes, quote: int) -> None:
    if data.find(b"\n", quote) >= 0:
        raise UnclosedString(quote)


def arrays_inside(data: bytes, start: int = 0, *, deep: bool = False) -> Iterator[tuple[str | None, int]]:
    """Yield the key and offset of each array in the object at `start`; then None and the object's end.

    With `deep`, the arrays of the objects inside it count too, each under its dotted path.
    """
    prefixes: list[str | None] = []
    """For each open bracket, the path so far. None where arrays do not count."""
    position = start
    while (bracket := _TO_BRACKET.match(data, position).end()) < len(data):  # type: ignore[union-attr]
        if (mark := data[bracket : bracket + 1]) == b'"':
            return
        if mark in b"]}":
            prefixes.pop()
        elif not prefixes:
            prefixes.append("")
        else:
            path = None if prefixes[-1] is None else _path(prefixes[-1], data[position:bracket])
            if mark == b"[" and path is not None:
                yield path, bracket
            prefixes.append(f"{path}." if deep and mark == b"{" and path is not None else None)
        position = bracket + 1
        if not prefixes:
            yield None, position
            return


def _path(prefix: str, before: bytes) -> str | None:
    """The path of the value that follows this stretch of an object."""
    strings = _STRINGS.findall(before)
    key = decode_key(strings[-1]) if strings else None
    return None if key is None else prefix + key


def arrays_under(key: str, text: bytes) -> list[bytes]:
    """Every array that a well-formed object has under `key`. A parser would keep only the last."""
    starts = [start for found, start in arrays_inside(text) if found == key]
    return [text[start : end_of_value(text, start)] for start in starts]


def decode_key(string: bytes) -> str | None:
    """Return the text of a quoted JSON string, or None if it is not valid."""
    try:
        key: str = json.loads(string.decode())
    except ValueError:
        return None
    return key


def on_one_line(value: bytes) -> bytes:
    """A value with spaces for its line breaks. A CR inside a string stays, for the parser to refuse."""
    value = value.strip()
    if b"\r" in value and value.count(b"\r") > value.count(b"\r\n"):
        return _STRING_OR_LINE_BREAK.sub(lambda found: found[1] or b" ", value)
    return _LINE_BREAK.sub(b" ", value)
