"""A descriptor, and the others that it can name. Loading one runs no Python but a LOOP's codeItems."""

from __future__ import annotations

import os
import re
from typing import Any

from rowmill.descriptors import scopes
from rowmill.descriptors.column_lists import BUILT_IN
from rowmill.descriptors.data import Data
from rowmill.descriptors.document import Node, Place, read_xml
from rowmill.descriptors.element import Element, Resource
from rowmill.descriptors.library.namespace import Library
from rowmill.descriptors.library.signals import RDNotFound
from rowmill.descriptors.resolution import Resolution
from rowmill.descriptors.site import Site
from rowmill.descriptors.tables import Column, TableDef
from rowmill.model.errors import UsageError


class Loader:
    """The descriptors of one site, each loaded once."""

    def __init__(self, site: Site, runs_code: bool) -> None:
        self.site = site
        self.runs_code = runs_code
        self.library = Library(site)
        self.loaded: dict[str, Descriptor] = {}
        self.owners: dict[Node, Resource] = {}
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


class Descriptor(Resource):
    """Users' code has it as `rd`, and may set attributes of its own on it."""

    def __init__(self, root: Node, path: str, name: str, loader: Loader) -> None:
        self.loader, self.site = loader, loader.site
        self.sourceId = name
        self.schema = _schema_of(root)
        folder = root.get("resdir", self.schema)
        self.resdir = os.path.normpath(
            os.path.dirname(path) if folder == "." else os.path.join(self.site.inputs, folder)
        )
        super().__init__(root, self)
        self.macros = scopes.of_descriptor(self)
        self._ids = {}
        loader.loaded[name] = self
        Resolution(self).run()

    def element(self, node: Node) -> Any:
        if node not in self.loader.elements:
            kind = {"table": TableDef, "data": Data, "column": Column, "param": Column}.get(node.tag, Element)
            self.loader.elements[node] = kind(node, self.owner_of(node))
        return self.loader.elements[node]

    def globals(self) -> dict[str, Any]:
        own = {"rd": self, "rd_": self, "__name__": "descriptor", scopes.FILE_FACTS: scopes.FileFacts(self)}
        return self.loader.library.globals() | own

    @property
    def tables(self) -> list[TableDef]:
        return [self.table(each) for each in self.node.all("table")]

    @property
    def dds(self) -> list[Data]:
        return [self.element(each) for each in self.node.all("data")]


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
        root, os.path.join(site.inputs, inside), inside.removesuffix(".rd"), Loader(site, runs_code)
    )


def _schema_of(root: Node) -> str:
    if root.tag != "resource":
        raise root.error(f"a descriptor begins with <resource>, not <{root.tag}>")
    return root.need("schema")
