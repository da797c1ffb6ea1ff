"""All of an XML document but its records: checked, and noted so that the summary can mention it."""

from collections import Counter

from msgspec import Struct

from rowmill.formats.xml_key import Path, instruction
from rowmill.formats.xml_records import attributes_text, is_declaration
from rowmill.support.xml_parser import new_parser

MAX_PATHS = 1000
"""How many different paths are counted or noted."""


class TooDeep(ValueError):
    """Elements outside the records are nested past the limit."""


class Scope(Struct, frozen=True):
    """Where records stand in their document."""

    path: Path
    declarations: tuple[tuple[str, str], ...]
    """The `xmlns` attributes that are in force there."""

    def suits(self, other: "Scope") -> bool:
        """Whether the records of another scope mean the same in this one, whatever their ancestors are."""
        return (self.path[-1], self.declarations) == (other.path[-1], other.declarations)

    @property
    def header(self) -> str:
        """The text that begins a document of such records. `xml_scan.footer_of` ends it."""
        declared = attributes_text(self.declarations)
        root, *inner = self.path[:-1] or ("records",)
        path = (root, *inner, self.path[-1])
        return f"{instruction(path)}\n<{root}{declared}>" + "".join(f"<{name}>" for name in inner)


class Outline:
    """Parses what stands outside the records, which its owner gives to `parser` as UTF-8."""

    def __init__(self, max_depth: int) -> None:
        self.path: Path = ()
        """The elements that are open."""
        self.counts: Counter[Path] = Counter()
        self.data: dict[Path, None] = {}
        """The elements that have text, and the attributes, as `@name`."""
        self.defaults: dict[str, None] = {}
        """The attributes to which the DOCTYPE gives a value."""
        self._max_depth = max_depth
        self._declared: list[dict[str, str]] = [{}]
        self.parser = parser = new_parser("utf-8")
        parser.specified_attributes = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler, parser.AttlistDeclHandler = self._text, self._attribute_declared

    def scope(self, name: str) -> Scope:
        """Return the scope of a record with this name that begins here."""
        declared = {name: uri for each in self._declared for name, uri in each.items()}
        return Scope((*self.path, name), tuple(declared.items()))

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        if len(self.path) >= self._max_depth:
            raise TooDeep
        self.path += (name,)
        if len(self.counts) < MAX_PATHS or self.path in self.counts:
            self.counts[self.path] += 1
        self._declared.append({key: uri for key, uri in attributes.items() if is_declaration(key)})
        for key in attributes:
            if not (is_declaration(key) or key.endswith((":schemaLocation", ":noNamespaceSchemaLocation"))):
                self._note((*self.path, f"@{key}"))

    def _end(self, _name: str) -> None:
        self.path = self.path[:-1]
        self._declared.pop()

    def _text(self, text: str) -> None:
        if text.strip():
            self._note(self.path)

    def _note(self, path: Path) -> None:
        if len(self.data) < MAX_PATHS:
            self.data[path] = None

    def _attribute_declared(
        self, element: str, name: str, _type: str, default: str | None, _required: bool
    ) -> None:
        if default is not None and not is_declaration(name):
            self.defaults[f"{element}/@{name}"] = None
