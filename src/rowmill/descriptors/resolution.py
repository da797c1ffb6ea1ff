"""One pass over a descriptor, in document order: templates, ids, `original`, mixins and references."""

from __future__ import annotations

from collections.abc import Iterable

from rowmill.descriptors import scopes, vocabulary
from rowmill.descriptors.document import DescriptorError, Node
from rowmill.descriptors.element import Resource, field_called
from rowmill.descriptors.macros import Macros
from rowmill.descriptors.templates import Templates, given
from rowmill.model.errors import suggestion

_FIELDS = ("column", "param")
_REFERENCES = {"make": ("table", "rowmaker", "parmaker"), "foreignKey": ("inTable",)}
_REFERENCES |= dict.fromkeys(vocabulary.PROCEDURES, ("procDef",))
_NOT_COPIED = {
    "table": "dupePolicy forceUnique foreignKey meta mixin namePath onDisk property script",
    "data": "auto meta property recreateAfter",
    "csvGrammar": "gunzip topIgnoredLines",
}


class Resolution:
    """A mistake is kept in the element that has it, and raised only if that element is used."""

    def __init__(self, rd: Resource) -> None:
        self._rd = rd
        self._templates = Templates(rd)
        self._late: dict[Node, list[Node]] = {}
        self._open: set[Node] = set()
        """The elements around the one that is being read."""

    def run(self) -> None:
        root = self._rd.node
        written, root.children = root.children, []
        self._land(written, root)

    def _land(self, nodes: Iterable[Node], parent: Node) -> None:
        for node in self._templates.flattened(nodes):
            parent.children.append(node)
            try:
                self._resolve(node, parent)
            except DescriptorError as error:
                node.broken = error
            self._rd.loader.elements.pop(parent, None)  # a LOOP's code may have looked at it, half read

    def _resolve(self, node: Node, parent: Node) -> None:
        if vocabulary.is_publication(node):
            for each in node.walk():
                self._rd.register(each)
        elif node.tag == "macDef":
            self._rd.macros.own[node.need("name")] = self._lenient().expanded(node).text
        elif node.tag == "mixinDef":
            self._rd.register(node)
            node.children = list(self._templates.flattened(node.children))
            for events in node.all("events", "lateEvents", "feeds"):
                self._templates.record(events)
        elif node.tag == "mixin" and parent.tag == "table":
            self._mix_in(node, parent)
        elif node.tag != "meta":
            self._open.add(node)
            try:
                self._build(node, parent)
            finally:
                self._open.remove(node)
                self._rd.register(node)

    def _build(self, node: Node, parent: Node) -> None:
        written = [*(node.all("mixin") if "mixin" in node.attrs else ())[:1], *node.children]
        reference = node.get("original")
        node.attrs.pop("mixin", None)
        node.children = []
        if reference:
            _inherit(node, self._original(reference, node, parent))
        inherited = len(node.children)
        self._rd.register(node)
        self._land(written, node)
        self._land(self._late.pop(node, ()), node)
        for name in _REFERENCES.get(node.tag, ()):
            part = node.one(name)
            if part is not None and (name not in node.links or part in node.children[inherited:]):
                inline = part.attrs or part.children or not part.text.strip()
                node.links[name] = part if inline else self._rd.find(part.text.strip(), part.place)

    def _original(self, reference: str, node: Node, parent: Node) -> Node:
        holders = [parent] if node.tag in _FIELDS else []
        if holders and (path := parent.get("namePath")):
            holders.append(self._rd.find(path, parent.place))
        near = (field_called(reference, holder, node) for holder in holders)
        found = next(filter(None, near), None) or self._rd.find(reference, node.place)
        if found.broken:
            raise found.broken
        if found in self._open:
            raise node.error(f"<{node.tag}> cannot copy {reference}, since it is inside that")
        return found

    def _mix_in(self, use: Node, table: Node) -> None:
        """The element stays in the table, to hold the parameters and what the mixin adds to rowmakers."""
        mixin = self._rd.find(name := use.text.strip(), use.place)
        if mixin.tag != "mixinDef":
            raise use.error(f"{name} is a <{mixin.tag}>, not a <mixinDef>")
        vocabulary.check(mixin)
        if process := mixin.one("processEarly", "processLate"):
            raise process.error(f"<{process.tag}> is not supported: write what it adds in <events>")
        scope = Macros(scopes.table_names(self._rd, table.get("id", "")), self._rd.macros)
        use.attrs, use.children = self._parameters(use, mixin, scope), []

        def replayed(streams: list[Node]) -> list[Node]:
            return [
                each for stream in streams for each in self._templates.replay(stream, use.attrs, mixin, scope)
            ]

        source = mixin.get("source")
        streams = [self._rd.owner_of(mixin).find(source, mixin.place)] if source else mixin.all("events")
        count = len(table.children)
        self._land(replayed(streams), table)
        for each in table.children[count:]:
            if each.broken and each.broken.place and each.broken.place.is_built_in:
                each.broken = use.error(str(each.broken).removeprefix(f"{each.broken.place}: "))
                raise each.broken
        self._late.setdefault(table, []).extend(replayed(mixin.all("lateEvents")))
        for feeds in mixin.all("feeds") if mixin.place.is_built_in else ():
            use.children.append(part := Node("rowmaker", use.place, dict(feeds.attrs)))
            self._land(replayed([feeds]), part)

    def _parameters(self, use: Node, mixin: Node, scope: Macros) -> dict[str, str]:
        values, chosen = {}, given(use)
        for par in mixin.all("mixinPar"):
            key = vocabulary.key_of(par)
            spellings = [name for name in (key, par.get("alias")) if name in chosen]
            if not spellings and not par.text.strip():
                raise use.error(f"the mixin {use.text.strip()} needs {key}")
            default = self._lenient(scope).expand(par.text.strip(), par.place)
            values[key] = [default, *(chosen.pop(name or "") for name in spellings)][-1]
        if chosen and not mixin.flag("open"):
            name = next(iter(chosen))
            raise use.error(f"the mixin {use.text.strip()} has no {name}: {suggestion(name, values)}")
        return values | chosen

    def _lenient(self, scope: Macros | None = None) -> Macros:
        return Macros({}, scope or self._rd.macros, lambda name: f"\\{name}")


def _inherit(node: Node, original: Node) -> None:
    left = {"id", "original", *node.attrs, *_NOT_COPIED.get(node.tag, "").split()}
    node.attrs = {name: text for name, text in original.attrs.items() if name not in left} | node.attrs
    node.children = [child for child in original.children if child.tag not in left]
    node.links = {name: link for name, link in original.links.items() if name not in left}
    if not node.text.strip() and node.tag != "column":
        node.text, node.text_lines = original.text, original.text_lines
