"""A descriptor's XML as a tree in which every element knows its line."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import overload
from xml.parsers import expat

from msgspec import Struct, structs

from rowmill.model.errors import UsageError, os_errors
from rowmill.support.xml_parser import ESCAPING

MAX_DEPTH = 200
NULL = "__NULL__"

_TRUE, _FALSE = ("true", "yes", "t", "on", "enabled", "1"), ("false", "no", "f", "off", "disabled", "0")
_DECLARATION = re.compile(rb"\A(\xef\xbb\xbf)?(\s*)(<\?xml[^>]*\?>)")
_ESCAPING = f"In text and code, {ESCAPING}"
_ADVICE = {
    expat.errors.XML_ERROR_INVALID_TOKEN: f"{_ESCAPING}. Quote attributes, and save the file as UTF-8",
    expat.errors.XML_ERROR_UNDEFINED_ENTITY: _ESCAPING,
    expat.errors.XML_ERROR_TAG_MISMATCH: "Close the element that was opened last, or end its tag with />",
    expat.errors.XML_ERROR_NO_ELEMENTS: "The file ends before </resource>: close it, or see that it is whole",
}


class Place(Struct, frozen=True, order=True):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"

    def error(self, text: str, traceback: Sequence[str] = ()) -> DescriptorError:
        return self._placed(DescriptorError(f"{self}: {text}", placed=True, traceback=traceback))

    def lacks(self, text: str) -> DescriptorError:
        return self._placed(NotDefined(f"{self}: {text}", placed=True))

    def _placed(self, error: DescriptorError) -> DescriptorError:
        error.place = self
        return error

    @property
    def is_built_in(self) -> bool:
        return self.file.startswith("//")


class DescriptorError(UsageError):
    """A mistake in a descriptor, or something in it that rowmill cannot do."""

    place: Place | None = None


class NotDefined(DescriptorError):
    """An id or a column is not there. A LOOP whose code has not been run might have made it."""


class Node(Struct, eq=False):
    """An element. Any simple attribute may be written as a child instead, and the reverse."""

    tag: str
    place: Place
    attrs: dict[str, str] = {}
    children: list[Node] = []
    text: str = ""
    text_lines: list[int] = []
    """The line on which each line of `text` is, since comments are left out of it."""
    links: dict[str, Node] = {}
    """For an attribute that names another element, that element."""
    broken: DescriptorError | None = None
    """Raised if the element is used. A mistake in what an import does not need must not stop it."""

    @overload
    def get(self, name: str) -> str | None: ...
    @overload
    def get(self, name: str, default: str) -> str: ...
    def get(self, name: str, default: str | None = None) -> str | None:
        child = self.one(name)
        value = None if child is None else child.text if child.text_lines == [] else child.text.strip()
        return default if value is None or value == NULL else value

    def need(self, name: str) -> str:
        if (value := self.get(name)) is None:
            raise self.error(f"<{self.tag}> needs {name}")
        return value

    def flag(self, name: str, default: bool = False) -> bool:
        word = self.get(name, str(default)).strip().lower()
        if word not in _TRUE + _FALSE:
            raise self.error(f"{name} is True or False, not {self.get(name)!r}")
        return word in _TRUE

    def number(self, name: str, default: int) -> int:
        try:
            return int(self.get(name, str(default)))
        except ValueError:
            raise self.error(f"{name} is a whole number, not {self.get(name)!r}") from None

    def listed(self, name: str) -> list[str]:
        """A value that is a list with commas."""
        return [item.strip() for item in self.get(name, "").split(",") if item.strip()]

    def all(self, *tags: str) -> list[Node]:
        """Attributes of these names, as elements; then the children."""
        written = [Node(name, self.place, text=text) for name, text in self.attrs.items() if name in tags]
        return written + [child for child in self.children if child.tag in tags]

    def one(self, *tags: str) -> Node | None:
        """The last one wins."""
        return found[-1] if (found := self.all(*tags)) else None

    def walk(self) -> Iterator[Node]:
        yield self
        for child in self.children:
            yield from child.walk()

    def copy(self) -> Node:
        children = [each.copy() for each in self.children]
        return structs.replace(self, attrs=dict(self.attrs), children=children, links=dict(self.links))

    def line_of(self, index: int) -> int:
        """Where the line of `text` with this index is."""
        return self.text_lines[min(index, len(self.text_lines) - 1)] if self.text_lines else self.place.line

    def error(self, text: str) -> DescriptorError:
        return self.place.error(text)


def read_xml(path: str, name: str) -> Node:
    with os_errors(f"read {name}"), open(path, "rb") as file:
        return parse_xml(file.read(), name)


def parse_xml(data: bytes, name: str) -> Node:
    parser = expat.ParserCreate()
    stack = [Node("", Place(name, 0))]
    pieces: list[list[str]] = [[]]

    def start(tag: str, attrs: dict[str, str]) -> None:
        place = Place(name, parser.CurrentLineNumber)
        if len(stack) > MAX_DEPTH:
            raise place.error(f"elements are nested more than {MAX_DEPTH} deep")
        own = {key: value for key, value in attrs.items() if not key.startswith(("xmlns", "xsi:"))}
        stack.append(Node(tag, place, own, text_lines=[place.line]))
        stack[-2].children.append(stack[-1])
        pieces.append([])

    def text(piece: str) -> None:
        lines = stack[-1].text_lines
        if piece.strip():
            lines[-1] = parser.CurrentLineNumber
        lines += range(parser.CurrentLineNumber + 1, parser.CurrentLineNumber + 1 + piece.count("\n"))
        pieces[-1].append(piece)

    def end(_tag: str) -> None:
        node = stack.pop()
        node.text = node.attrs.pop("content_", "") + "".join(pieces.pop())  # DaCHS's name for the text

    def entity(*_about: object) -> int:
        raise Place(name, parser.CurrentLineNumber).error("an entity from another file is not supported")

    parser.ExternalEntityRefHandler = parser.SkippedEntityHandler = entity
    parser.StartElementHandler, parser.CharacterDataHandler, parser.EndElementHandler = start, text, end
    try:
        parser.Parse(_DECLARATION.sub(rb"\1\3\2", data), True)  # XML allows nothing above its declaration
    except expat.ExpatError as error:
        what = expat.ErrorString(error.code)
        advice = _ADVICE.get(what, "A descriptor is one <resource> element: mend the markup there")
        raise Place(name, error.lineno).error(
            f"not XML: {what}, at column {error.offset + 1}. {advice}"
        ) from None
    except (LookupError, ValueError) as error:
        raise Place(name, 1).error(f"its encoding cannot be read: {error}") from None
    return stack[0].children[0]
