"""What every element offers to users' code, under DaCHS's names, and the root that holds them all."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from typing import Any, Protocol

from rowmill.descriptors.document import Node, Place
from rowmill.descriptors.library.config import SERVER_URL
from rowmill.descriptors.library.namespace import Library
from rowmill.descriptors.library.signals import NotFoundError, RDNotFound
from rowmill.descriptors.macros import Macros
from rowmill.descriptors.site import Site
from rowmill.model.errors import suggestion

_REQUIRED: Any = object()
_OF_THE_SITE = {"publisher": "unset"}


class MetaText(str):
    def getContent(self, *_how: Any, **_named: Any) -> str:
        return str(self)


class Element:
    def __init__(self, node: Node, rd: Resource) -> None:
        self.node = node
        self.rd = rd
        self.id = node.attrs.get("id")
        self._set: dict[str, Any] = {}

    @property
    def properties(self) -> dict[str, Any]:
        written = self.node.all("property")
        return {each.get("key") or each.get("name", ""): each.text.strip() for each in written} | self._set

    def getProperty(self, name: str, default: Any = _REQUIRED) -> Any:
        return self.properties[name] if default is _REQUIRED else self.properties.get(name, default)

    def hasProperty(self, name: str) -> bool:
        return name in self.properties

    def setProperty(self, name: str, value: Any) -> None:
        self._set[name] = value

    def getMeta(self, key: str, default: Any = None, **_how: Any) -> Any:
        """The element's metadata for `key`, or else the descriptor's, or else an unconfigured server's."""
        found = meta_of(self.node, key) or meta_of(self.rd.node, key) or _OF_THE_SITE.get(key)
        return MetaText(found) if found else default

    def getURL(self, rendName: str, absolute: bool = True, **_how: Any) -> str:
        """The URL of the service that this element describes."""
        return f"{SERVER_URL if absolute else ''}/{self.rd.sourceId}/{self.id}/{rendName}"

    def expand(self, text: str) -> str:
        """With its macros replaced."""
        return self.rd.macros.expand(text, self.node.place)


def meta_of(node: Node, key: str) -> str | None:
    """Metadata is nested, or has dotted names, or is lines of `name: value` in a nameless element."""
    for meta in node.all("meta"):
        name = meta.attrs.get("name")
        if name == key:
            return " ".join(meta.text.split())
        if name is None:
            for line in meta.text.replace("\\\n", " ").splitlines():
                given, _, value = line.partition(":")
                if given.strip().lstrip("+!") == key:
                    return value.strip()
        elif key.startswith(f"{name}.") and (inner := meta_of(meta, key[len(name) + 1 :])):
            return inner
    return None


class SiteLoader(Protocol):
    """What the descriptors of one site share."""

    runs_code: bool
    library: Library
    owners: dict[Node, Resource]
    elements: dict[Node, Any]
    loops_not_run: list[Place]

    def descriptor(self, name: str) -> Resource: ...


class Resource(Element, ABC):
    """The root element, as the elements inside it know it. `Descriptor` adds how they are built."""

    loader: SiteLoader
    site: Site
    sourceId: str
    schema: str
    resdir: str
    macros: Macros
    _ids: dict[str, Node]

    @abstractmethod
    def element(self, node: Node) -> Any:
        """The table, data or other element that a node describes, built once."""

    @abstractmethod
    def globals(self) -> dict[str, Any]:
        """The global names for one piece of users' code."""

    def register(self, node: Node) -> None:
        self.loader.owners[node] = self
        if name := node.attrs.get("id"):
            self._ids[name] = node

    def owner_of(self, node: Node) -> Resource:
        return self.loader.owners.get(node, self)

    def find(self, reference: str, place: Place) -> Node:
        """`id`, `table.column`, `dir/file#id` or `//built-in#id`."""
        name, _, path = reference.strip().rpartition("#")
        try:
            holder = self.loader.descriptor(name) if name else self
        except RDNotFound:
            if name.startswith(("//", "__system__/", "%")):
                raise place.error(f"{reference} is not supported") from None
            raise place.error(
                f"{reference}: there is no {name}.rd; --inputs names the tree that has it"
            ) from None
        found = holder._find(path)
        if found is None and not name and place.is_built_in:
            found = self.loader.descriptor(place.file)._find(path)
        if found is None and holder.node.place.is_built_in:
            raise place.error(f"{reference} is not supported: {suggestion(path, holder._ids)}")
        if found is None:
            first, dot, field = path.partition(".")
            if dot and (table := holder._ids.get(first)):
                names = [each.get("name", "") for each in table.all("column", "param")]
                raise place.lacks(f"{first} has no column {field}: {suggestion(field, names)}")
            raise place.lacks(f"nothing above has the id {path}: {suggestion(path, holder._ids)}")
        if found.tag == "unsupported":
            raise place.error(f"{reference} is not supported: {found.get('reason')}")
        return found

    def _find(self, path: str) -> Node | None:
        first, _, field = path.partition(".")
        if path in self._ids or first not in self._ids:
            return self._ids.get(path)
        return field_called(field, self._ids[first])

    def table(self, node: Node) -> Any:
        if node.tag != "table":
            raise node.error(f"a table is needed, and this is a <{node.tag}>")
        return self.element(node)

    def getById(self, id: str, forceType: Any = None) -> Any:
        if (node := self._find(id)) is None:
            raise NotFoundError(id, "element", self.sourceId)
        return self.element(node)

    getTableDefById = getDataDescById = getById

    def getAbsPath(self, relPath: str) -> str:
        return os.path.join(self.resdir, relPath)

    def getRelResdir(self) -> str:
        return os.path.relpath(self.resdir, self.site.inputs)

    def openRes(self, relPath: str, mode: str = "rb") -> Any:
        return open(self.getAbsPath(relPath), mode)


def field_called(name: str, holder: Node, other_than: Node | None = None) -> Node | None:
    fields = (each for each in reversed(holder.children) if each is not other_than and each.tag != "meta")
    return next((each for each in fields if each.get("name", "").removeprefix("quoted/") == name), None)
