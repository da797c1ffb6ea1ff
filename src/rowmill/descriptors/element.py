"""What every element offers to users' code, under DaCHS's names."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rowmill.descriptors.document import Node
from rowmill.descriptors.library.config import SERVER_URL

if TYPE_CHECKING:
    from rowmill.descriptors.descriptor import Descriptor

_REQUIRED: Any = object()
_OF_THE_SITE = {"publisher": "unset"}


class MetaText(str):
    def getContent(self, *_how: Any, **_named: Any) -> str:
        return str(self)


class Element:
    def __init__(self, node: Node, rd: Descriptor) -> None:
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
        """Its own, or else the descriptor's, or else that of a server that has not been configured."""
        found = meta_of(self.node, key) or meta_of(self.rd.node, key) or _OF_THE_SITE.get(key)
        return MetaText(found) if found else default

    def getURL(self, rendName: str, absolute: bool = True, **_how: Any) -> str:
        """Of a service."""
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
