"""A descriptor, and the others that it can name. Loading one runs no Python but a LOOP's codeItems."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Any

from rowmill.descriptors import scopes
from rowmill.descriptors.column_lists import BUILT_IN
from rowmill.descriptors.document import Node, Place, read_xml
from rowmill.descriptors.element import Element
from rowmill.descriptors.library.namespace import Library
from rowmill.descriptors.library.signals import NotFoundError, RDNotFound
from rowmill.descriptors.resolution import Resolution, field_called
from rowmill.descriptors.site import Site
from rowmill.descriptors.tables import Column, TableDef
from rowmill.model.errors import UsageError, suggestion

if TYPE_CHECKING:
    from rowmill.descriptors.data import Data


class Shelf:
    """The descriptors of one site, each loaded once."""

    def __init__(self, site: Site, runs_code: bool) -> None:
        self.site = site
        self.runs_code = runs_code
        self.library = Library(site)
        self.loaded: dict[str, Descriptor] = {}
        self.owners: dict[Node, Descriptor] = {}
        self.elements: dict[Node, Any] = {}
        self.loops_not_run: list[Place] = []
        site.descriptor = self.descriptor

    def descriptor(self, name: str) -> Descriptor:
        name = name.removesuffix(".rd").replace("__system__/", "//")
        if name not in self.loaded:
            built_in = name.startswith("//")
            path = os.path.join(BUILT_IN if built_in else self.site.inputs, f"{name.lstrip('/')}.rd")
            if not os.path.isfile(path):
                raise RDNotFound(name)
            Descriptor(read_xml(path, name if built_in else self.site.shown(path)), path, name, self)
        return self.loaded[name]


class Descriptor(Element):
    """Users' code has it as `rd`, and may set attributes of its own on it."""

    def __init__(self, root: Node, path: str, name: str, shelf: Shelf) -> None:
        self.shelf, self.site = shelf, shelf.site
        self.sourceId = name
        self.schema = _schema_of(root)
        folder = root.get("resdir", self.schema)
        self.resdir = os.path.normpath(
            os.path.dirname(path) if folder == "." else os.path.join(self.site.inputs, folder)
        )
        super().__init__(root, self)
        self.macros = scopes.of_descriptor(self)
        self._ids: dict[str, Node] = {}
        shelf.loaded[name] = self
        Resolution(self).run()

    def register(self, node: Node) -> None:
        self.shelf.owners[node] = self
        if name := node.attrs.get("id"):
            self._ids[name] = node

    def owner_of(self, node: Node) -> Descriptor:
        return self.shelf.owners.get(node, self)

    def find(self, reference: str, place: Place) -> Node:
        """`id`, `table.column`, `dir/file#id` or `//built-in#id`."""
        name, _, path = reference.strip().rpartition("#")
        try:
            holder = self.shelf.descriptor(name) if name else self
        except RDNotFound:
            if name.startswith(("//", "__system__/", "%")):
                raise place.error(f"{reference} is not supported") from None
            raise place.error(
                f"{reference}: there is no {name}.rd; --inputs names the tree that has it"
            ) from None
        found = holder._find(path)
        if found is None and not name and place.is_built_in:
            found = self.shelf.descriptor(place.file)._find(path)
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

    def element(self, node: Node) -> Any:
        from rowmill.descriptors.data import Data

        if node not in self.shelf.elements:
            kind = {"table": TableDef, "data": Data, "column": Column, "param": Column}.get(node.tag, Element)
            self.shelf.elements[node] = kind(node, self.owner_of(node))
        return self.shelf.elements[node]

    def table(self, node: Node) -> TableDef:
        if node.tag != "table":
            raise node.error(f"a table is needed, and this is a <{node.tag}>")
        table: TableDef = self.element(node)
        return table

    def globals(self) -> dict[str, Any]:
        """For one piece of users' code."""
        own = {"rd": self, "rd_": self, "__name__": "descriptor", scopes.FILE_FACTS: scopes.FileFacts(self)}
        return self.shelf.library.globals() | own

    @property
    def tables(self) -> list[TableDef]:
        return [self.table(each) for each in self.node.all("table")]

    @property
    def dds(self) -> list[Data]:
        return [self.element(each) for each in self.node.all("data")]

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


def load(
    path: str, inputs: str | None = None, authority: str = "example.org", runs_code: bool = True
) -> Descriptor:
    """Without `inputs`, the descriptor's own folder is its resource folder."""
    if not re.fullmatch(r"[^\s/:]+", authority):
        raise UsageError(f"an authority is a name such as org.example; not {authority!r}", "authority")
    root = read_xml(path, os.path.normpath(path))
    folder, file = os.path.split(os.path.abspath(path))
    if inputs is None:
        resdir = os.path.normpath(root.get("resdir", _schema_of(root)))
        if resdir == "." or resdir.startswith(("/", "..")):
            resdir, root.attrs["resdir"] = os.path.basename(folder), "."
        site = Site.around(folder, resdir, authority)
        inside = os.path.join(resdir, file)
    else:
        site = Site(inputs, authority)
        inside = os.path.relpath(os.path.join(folder, file), site.inputs)
        if not os.path.isdir(inputs) or inside.startswith("../"):
            raise UsageError(f"--inputs must name a folder that has {path} below it; not {inputs}", "inputs")
    return Descriptor(
        root, os.path.join(site.inputs, inside), inside.removesuffix(".rd"), Shelf(site, runs_code)
    )


def _schema_of(root: Node) -> str:
    if root.tag != "resource":
        raise root.error(f"a descriptor begins with <resource>, not <{root.tag}>")
    return root.need("schema")
