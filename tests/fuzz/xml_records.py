"""XML gives the records that a parser of the whole document finds, wherever its bytes are cut.

A document that is not well formed never passes without a reject, and the patterns agree with the definition.
"""

import json
from types import SimpleNamespace
from xml.parsers import expat

from rowmill.formats.base import ReadOptions
from rowmill.formats.jsonl import encoding_fault
from rowmill.formats.xml import XmlReader
from rowmill.formats.xml_patterns import proven_lines
from rowmill.formats.xml_records import nils_under
from rowmill.formats.xml_split import exact_lines
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context

WORDS = [
    b"<r>",
    b"</r>",
    b"<r/>",
    b"<a>",
    b"</a>",
    b"<a/>",
    b"<b>x</b>",
    b' a="1"',
    b" b='>'",
    b"\n",
    b"\r\n",
]
WORDS += [
    b"<!--",
    b"-->",
    b"<![CDATA[",
    b"]]>",
    b"<?p ",
    b"?>",
    b"&amp;",
    b"&#10;",
    b"&x;",
    b' xsi:nil="true"',
]
SEEDS = [
    b"\2<d>\r&<r/>#10;</d>",
    b'\3<d>\n<r a="1"><b>x &lt; "y"</b></r>\n<r><b>1</b><b k="2">2</b><c><a/></c></r><r/></d>',
    b"\1<!DOCTYPE d [<!ELEMENT d ANY><!-- ]> -->]><d><!--<r>--><g><r><r>in</r></r></g><r>a<b/>c</r></d>",
    b'\7<d><r><a><![CDATA[</r>]]></a></r><r><a>&</a></r>\r\n<r a="1"><a xsi:nil="true"/></r></d>',
]
_SPACE = " \t\r\n"
_PADDING = b"<!--%s-->" % (b" " * 200)  # the reader waits for this much before it begins


def check(data):
    size, document = data[0] % 16 + 1 if data else 1, _PADDING + data[1:]
    found = read(document, len(document))
    assert found == read(document, size)
    expected = oracle(document)
    if expected is None:
        assert found is None or any(record is None for _, record, _ in found)
    elif expected and b"xmlns" not in document and document.count(b"<") < 200:
        assert [(line, _without_markup(record)) for line, record, _ in found] == expected
    texts = [text for _, _, text in found or () if text.startswith(b"<r") and not encoding_fault(text)]
    exact, faults = exact_lines(texts, nils_under([]))
    for index, line in enumerate(proven_lines(texts, "r", nils_under([]))):
        assert not line or (line == exact[index] and index not in faults)


def read(document, size):
    """Returns the line, the record or None for a reject, and the text of each; or None if the run fails."""
    blocks = (document[start : start + size] for start in range(0, len(document), size))
    data = SimpleNamespace(name="in.xml", blocks=lambda: blocks)
    found = []
    try:
        for split in XmlReader(
            ReadOptions(records_key="r", encoding="utf-8"), Context(print, lambda *_: None)
        ).splits(data):
            batch = split.decode()
            records = dict(zip(batch.rows, map(json.loads, batch.json_lines()), strict=True))
            for row, text in enumerate(batch.origin.texts):
                found.append((batch.origin.line(row), records.get(row), text))
    except RowmillError:
        return None
    return found


def oracle(document):
    """Returns each record with its line; None if the document is not well formed or has entities."""
    parser, found = expat.ParserCreate("utf-8"), []
    stack = [SimpleNamespace(children=[], text="", is_inside=False)]

    def start(name, attributes):
        is_record = name.partition(":")[2 if ":" in name else 0] == "r" and not stack[-1].is_inside
        node = SimpleNamespace(name=name, attributes=attributes, children=[], text="")
        node.is_inside = is_record or stack[-1].is_inside
        stack[-1].children.append(node)
        stack.append(node)
        if is_record:
            found.append((parser.CurrentLineNumber, node))

    def text(piece):
        stack[-1].text += piece

    def entity(*_):
        raise expat.ExpatError

    parser.specified_attributes = True
    parser.StartElementHandler, parser.CharacterDataHandler = start, text
    parser.EndElementHandler = lambda _: stack.pop()
    parser.EntityDeclHandler = parser.SkippedEntityHandler = entity
    try:
        parser.Parse(document, True)
    except expat.ExpatError:
        return None
    if b"&" in document and (b"SYSTEM" in document or b"PUBLIC" in document):
        return []  # Expat drops an undefined entity from an attribute, so it has no answer
    return [(line, _value(node, is_record=True)) for line, node in found[:200] if document.count(b"<") < 200]


def _value(node, is_record=False):
    attributes, text, is_blank = dict(node.attributes), node.text, not node.text.strip(_SPACE)
    if attributes.get("xsi:nil") in ("true", "1") and is_blank and not node.children:
        text = ""
        del attributes["xsi:nil"]
    elif attributes.get("xsi:nil") in ("false", "0"):
        del attributes["xsi:nil"]
    members = {}
    for child in node.children if is_blank or is_record else ():
        members.setdefault(child.name, []).append(_value(child))
    members = {name: each[0] if len(each) == 1 else each for name, each in members.items()}
    members |= {f"@{name}" if name in members else name: value for name, value in attributes.items()}
    if node.children and not is_blank:
        members["#xml"] = None
    elif not node.children and text and not (is_blank and "\n" in text):
        if not (members or is_record):
            return text
        members["#text"] = text
    return members if members or is_record else None


def _without_markup(value):
    if isinstance(value, dict):
        return {name: None if name == "#xml" else _without_markup(each) for name, each in value.items()}
    return list(map(_without_markup, value)) if isinstance(value, list) else value


def mutated(data, chance):
    """Puts a word or a whole element in, mostly between two tags, so that the XML often stays well formed."""
    places = [offset + 1 for offset, byte in enumerate(data) if byte == ord(">")] or [len(data)]
    at = chance.choice(places) - (chance.random() < 0.2)
    word, name = chance.choice(WORDS), chance.choice([b"r", b"a", b"b", b"ra"])
    return data[:at] + chance.choice([word, b"<%s>%s</%s>" % (name, word, name), b"<%s/>" % name]) + data[at:]
