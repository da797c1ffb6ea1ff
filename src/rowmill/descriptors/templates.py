"""STREAM, FEED and LOOP: elements that are recorded once, and replayed with macros."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator, Mapping

from msgspec import structs

from rowmill.descriptors import column_lists
from rowmill.descriptors.document import DescriptorError, Node
from rowmill.descriptors.element import Resource
from rowmill.descriptors.macros import Macros
from rowmill.descriptors.procedures import loop_items
from rowmill.descriptors.vocabulary import TEMPLATES

MAX_DEPTH = 50
MAX_ELEMENTS = 500_000

_ITEMS = ("listItems", "csvItems", "codeItems")
_OWN = ("id", "source", "events", "reexpand", "PRUNE", "EDIT", *_ITEMS)
_EDITED = re.compile(r"(\w+)\[(.+)\]")


class _Expanded(str):
    """A replay has expanded it. The replays around that one leave it alone, unless told to reexpand."""


class Templates:
    def __init__(self, rd: Resource) -> None:
        self._rd = rd
        self._made = 0

    def flattened(self, nodes: Iterable[Node], depth: int = 0) -> Iterator[Node]:
        """With what each template among them makes in its place. One that fails stays, marked as broken."""
        for node in nodes:
            if node.tag not in TEMPLATES and not column_lists.is_ready(node):
                yield node
                continue
            try:
                if node.broken:
                    raise node.broken
                if depth > MAX_DEPTH:
                    raise node.error(
                        f"templates are nested more than {MAX_DEPTH} deep: does one feed itself?"
                    )
                made = self._run(node)
            except DescriptorError as error:
                yield Node("FEED", node.place, broken=error)
            else:
                yield from self.flattened(made, depth + 1)

    def record(self, stream: Node) -> Node:
        """Templates inside it run now, unless it says to keep them for the replay."""
        if stream.tag != "NXSTREAM" and not stream.flag("passivate"):
            self._flatten_below(stream)
        return stream

    def replay(
        self, stream: Node, values: Mapping[str, str], changes: Node, outer: Macros | None = None
    ) -> list[Node]:
        """`changes` is the element that may hold PRUNE, EDIT and reexpand."""
        own = ("id", "doc", "passivate", "first", "DEFAULTS")
        events = stream.all(*{*stream.attrs, *(each.tag for each in stream.children)}.difference(own))
        holder = Node("", stream.place, children=[each.copy() for each in events])
        self._made += sum(1 for _ in holder.walk())
        if self._made > MAX_ELEMENTS:
            raise changes.error(f"templates make more than {MAX_ELEMENTS:,} elements")
        for prune in changes.all("PRUNE"):
            _prune(holder, prune)
        for edit in changes.all("EDIT"):
            _edit(holder, edit)
        if changes.tag != "LFEED":
            defaults = {name: text for each in stream.all("DEFAULTS") for name, text in given(each).items()}
            scope = Macros({**defaults, **values}, outer or self._rd.macros)
            _Replay(scope, changes.flag("reexpand")).expand(holder, settles=True)
        return holder.children

    def _flatten_below(self, node: Node) -> None:
        node.children = list(self.flattened(node.children))
        for child in node.children:
            if not child.flag("passivate"):
                self._flatten_below(child)

    def _run(self, node: Node) -> list[Node]:
        if node.tag not in TEMPLATES:
            return column_lists.elements(node)
        if node.tag.endswith("STREAM"):
            self._rd.register(self.record(node))
            return []
        stream, values = self._stream_of(node), given(node, _OWN)
        if node.tag != "LOOP":
            return self.replay(stream, values, node)
        return [each for item in self._items(node) for each in self.replay(stream, values | item, node)]

    def _stream_of(self, node: Node) -> Node:
        events, source = node.one("events"), node.get("source")
        if events is not None and source is None:
            return self.record(events)
        if source is None or events is not None:
            raise node.error(f"<{node.tag}> needs either source or <events>")
        stream = self._rd.find(source, node.place)
        if not stream.tag.endswith("STREAM"):
            raise node.error(f"{source} is a <{stream.tag}>, not a <STREAM>")
        return stream

    def _items(self, loop: Node) -> list[dict[str, str]]:
        if len(found := loop.all(*_ITEMS)) != 1:
            raise loop.error("<LOOP> needs exactly one of listItems, csvItems and codeItems")
        if found[0].tag == "codeItems":
            return loop_items(found[0], self._rd)
        text = self._rd.macros.expanded(found[0]).text
        if found[0].tag == "listItems":
            return [{"item": item} for item in text.split()]
        lines = filter(None, map(str.strip, text.split("\n")))
        header, *rows = [*csv.reader(lines, skipinitialspace=True)] or [[]]
        for row in rows:
            if any(map(str.strip, row[len(header) :])):
                raise found[0].error(f"{','.join(row)!r} has {len(row)} items; the header has {len(header)}")
        names = [name.strip() for name in header]
        return [
            dict.fromkeys(names, "") | dict(zip(names, map(str.strip, row), strict=False)) for row in rows
        ]


def given(node: Node, without: Iterable[str] = ()) -> dict[str, str]:
    """The macros that an element defines, as attributes or as children."""
    values = node.attrs | {child.tag: child.text.strip() for child in node.children}
    return {name: text for name, text in values.items() if name not in without}


class _Replay:
    """A macro that it does not know is left for the place where the element lands."""

    def __init__(self, scope: Macros, again: bool) -> None:
        self._macros = Macros({}, scope, self._leave)
        self._again = again
        self._left = False

    def expand(self, node: Node, settles: bool) -> None:
        settles = settles and node.tag not in TEMPLATES  # a template that is replayed has yet to run
        for name, text in node.attrs.items():
            node.attrs[name] = self._value(Node(name, node.place, text=text), settles).text
        expanded = self._value(node, settles)
        node.text, node.text_lines = expanded.text, expanded.text_lines
        for child in node.children:
            self.expand(child, settles)

    def _value(self, node: Node, settles: bool) -> Node:
        if "\\" not in node.text or (isinstance(node.text, _Expanded) and not self._again):
            return node
        self._left = False
        try:
            result = self._macros.expanded(node)
        except DescriptorError:  # it may be only a description; where it matters, it is expanded again
            return node
        return structs.replace(result, text=_Expanded(result.text)) if settles and not self._left else result

    def _leave(self, name: str) -> str:
        self._left = True
        return f"\\{name}"


def _prune(holder: Node, prune: Node) -> None:
    try:
        patterns = {name: re.compile(pattern) for name, pattern in given(prune).items()}
    except re.error as error:
        raise prune.error(f"not a regular expression: {error}") from None

    def matches(node: Node) -> bool:
        values = [(node.get(name), pattern) for name, pattern in patterns.items()]
        return bool(values) and all(text is not None and pattern.search(text) for text, pattern in values)

    for node in holder.walk():
        node.children = [child for child in node.children if not matches(child)]


def _edit(holder: Node, edit: Node) -> None:
    if not (reference := _EDITED.fullmatch(edit.need("ref"))):
        raise edit.error("ref is written as column[NAME]")
    tag, name = reference.groups()
    for node in holder.walk():
        if node.tag == tag and name in (node.get("id"), node.get("name"), node.get("key")):
            change = edit.copy()
            change.attrs.pop("ref", None)
            node.attrs |= change.attrs
            node.children = [each for each in node.children if each.tag not in change.attrs] + change.children
            if change.text.strip():
                node.text, node.text_lines = change.text, change.text_lines
