"""PostgreSQL's text forms of arrays, ranges and composite values."""

import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import msgspec

from rowmill.model import values

Container = Literal["array", "range", "composite"]

_QUOTED = r'"(?:[^"\\]|\\.|"")*+"'
_ITEMS = {
    kind: re.compile(rf'(?:{_QUOTED}|\\.|[^"\\{marks}])++', re.DOTALL)
    for kind, marks in {"array": "{},", "range": r"{}\[\](),", "composite": "(),"}.items()
}
_QUOTING = re.compile(rf"{_QUOTED}|\\.", re.DOTALL)
_ESCAPE = re.compile(r'\\(.)|"(")', re.DOTALL)
_NOT_VALUES = {"array": ("", "null"), "range": ("", "empty"), "composite": ()}


class Item(NamedTuple):
    """One value inside a literal."""

    start: int
    end: int
    position: int
    """How many commas come before it."""
    text: str


def items_in(literal: str, kind: Container) -> Iterator[Item]:
    """Yield the values that are not null. A malformed literal is left for the database to refuse."""
    end = max(literal.find("{"), 0) if kind == "array" else 0  # an array may begin with its bounds
    position = 0
    for found in _ITEMS[kind].finditer(literal, end):
        position += literal.count(",", end, found.start())
        end = found.end()
        spelt = found[0] if kind == "composite" else found[0].strip()
        if spelt.lower() not in _NOT_VALUES[kind]:
            yield Item(found.start(), end, position, _QUOTING.sub(_unquoted, spelt))


def quoted(text: str) -> str:
    """Text as one value of a literal."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def array_literal(value: Any, element: str) -> str | None:
    """A list, or its JSON, as an array of the type `element`. Other text is taken for a literal already."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        try:
            value = values.decode(value)
        except (msgspec.DecodeError, RecursionError):
            return str(value)
    return _array(value, element) if isinstance(value, list) else values.text_of(value)


def _array(items: list[Any], element: str) -> str:
    return "{" + ",".join(_element(item, element) for item in items) + "}"


def _element(item: Any, element: str) -> str:
    if item is None:
        return "NULL"
    if element in ("json", "jsonb"):
        return quoted(values.lenient_line(item).decode())
    if isinstance(item, list):
        return _array(item, element)
    if isinstance(item, bytes):
        return quoted(item.hex() if element == "uuid" else f"\\x{item.hex()}")
    return quoted(values.text_of(item) or "")


def _unquoted(found: re.Match[str]) -> str:
    if found[0].startswith("\\"):
        return found[0][1]
    return _ESCAPE.sub(lambda escape: escape[1] or escape[2], found[0][1:-1])
