"""The definition of how one XML element becomes a record. `docs/xml.md` states the same rules."""

from collections.abc import Iterable, Sequence
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from rowmill.model.values import TEXT_MEMBER, Record
from rowmill.support.xml_parser import new_parser

MARKUP = "#xml"
"""The member that holds mixed content."""
SPACE = " \t\r\n"

Nils = frozenset[str]
"""The attributes that mean `xsi:nil`, under the prefixes that are in force."""

_XSI = "http://www.w3.org/2001/XMLSchema-instance"
_IN_TEXT = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"})
_IN_ATTRIBUTE = _IN_TEXT | str.maketrans({'"': "&quot;", "\n": "&#10;", "\t": "&#9;"})


def is_declaration(attribute: str) -> bool:
    return attribute == "xmlns" or attribute.startswith("xmlns:")


def nils_under(declarations: Iterable[tuple[str, str]], outer: Nils = frozenset({"xsi:nil"})) -> Nils:
    """Return the nil attributes in force inside an element that has these `xmlns` attributes."""
    for name, uri in declarations:
        nil = {f"{name.removeprefix('xmlns:')}:nil"}
        outer = outer | nil if uri == _XSI else outer - nil
    return outer


def attributes_text(attributes: Iterable[tuple[str, str]]) -> str:
    """Write attributes as they stand in a start tag, each after a space."""
    return "".join(f' {name}="{value.translate(_IN_ATTRIBUTE)}"' for name, value in attributes)


def parse(text: bytes) -> Element:
    """Return the tree of one element in UTF-8. Raises `ExpatError` unless it is well formed."""
    parser: expat.XMLParserType = new_parser("utf-8")
    builder = TreeBuilder()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    parser.Parse(text, True)
    return builder.close()


def record_of(element: Element, nils: Nils) -> Record:
    value = _value_of(element, nils, is_record=True)
    return value if isinstance(value, dict) else {} if value is None else {TEXT_MEMBER: value}


def _value_of(element: Element, nils: Nils, is_record: bool = False) -> Any:
    members: Record = dict(element.items())
    text = element.text
    if members and any(":" in name or name == "xmlns" for name in members):
        declarations = [(name, members.pop(name)) for name in list(members) if is_declaration(name)]
        nils = nils_under(declarations, nils)
        for name in nils.intersection(members):
            is_empty = not (len(element) or (text and text.strip(SPACE)))
            if members[name] in ("false", "0") or (is_empty and members[name] in ("true", "1")):
                text = text if members.pop(name) in ("false", "0") else None
    if not len(element):
        if (text := _without_layout(text)) is not None and members:
            members[TEXT_MEMBER] = text
        return members or text
    loose = "".join([text or "", *[child.tail or "" for child in element]])
    is_mixed = bool(loose.strip(SPACE))
    children = _children_of(element, nils) if is_record or not is_mixed else {}
    if is_mixed:
        children[MARKUP] = _markup_in(element)
    if not members.keys().isdisjoint(children):
        members = {f"@{name}" if name in children else name: value for name, value in members.items()}
    return members | children if members else children


def _without_layout(text: str | None) -> str | None:
    """Return None for the text of an empty element whose end tag is on another line."""
    return None if not text or ("\n" in text and not text.strip(SPACE)) else text


def _children_of(element: Element, nils: Nils) -> Record:
    found = [
        (child.tag, _value_of(child, nils) if len(child) or child.keys() else _without_layout(child.text))
        for child in element
    ]
    if len(children := dict(found)) == len(found):
        return children
    groups: dict[str, list[Any]] = {}
    for name, (_, value) in zip(_distinct_names(list(element)), found, strict=True):
        groups.setdefault(name, []).append(value)
    return {name: group if len(group) > 1 else group[0] for name, group in groups.items()}


def _distinct_names(children: Sequence[Element]) -> list[str]:
    """Return the children's names, with `{namespace}` before one that only its own `xmlns` tells apart."""
    names = [child.tag for child in children]
    if not any(map(Element.keys, children)):
        return names
    own = [
        child.get(f"xmlns:{child.tag.partition(':')[0]}" if ":" in child.tag else "xmlns")
        for child in children
    ]
    last = dict(zip(names, own, strict=True))
    shared = {name for name, uri in zip(names, own, strict=True) if uri != last[name]}
    return [
        f"{{{uri}}}{name}" if name in shared and uri is not None else name
        for name, uri in zip(names, own, strict=True)
    ]


def _markup_in(element: Element) -> str:
    parts = [(element.text or "").translate(_IN_TEXT)]
    for child in element:
        rest = f">{inner}</{child.tag}>" if (inner := _markup_in(child)) else "/>"
        parts += [
            f"<{child.tag}{attributes_text(child.items())}{rest}",
            (child.tail or "").translate(_IN_TEXT),
        ]
    return "".join(parts)
