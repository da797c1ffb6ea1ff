"""The fast path for regular XML records: a pattern made from a sample proves each and captures its values.

It gives the very JSON that `xml_records` defines, and leaves that module the records that do not match.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, compress, islice, repeat
from xml.etree.ElementTree import Element
from xml.parsers import expat

from rowmill.formats.xml_records import SPACE, Nils, is_declaration, parse
from rowmill.model import values

SAMPLE_SIZE = 64
MAX_SAMPLED_BYTES = 16 << 10
RECORDS_AT_ONCE = 250
"""So few stay in the processor's cache, and do not wake the garbage collector."""
MAX_DEPTH = 12
MAX_PATTERN_BYTES = 64 << 10
"""A longer pattern takes more time to compile than it saves."""

Texts = Sequence[bytes]
"""A piece of text for each element. It is empty for one that has no such piece."""

# JSON's own quotes are written as \1 until the values have been escaped. No XML holds that byte, or \0.
_STRING = b"\1%b\1"
_TEXT_MEMBER = b",\1%b\1:\1%%b\1" % values.TEXT_MEMBER.encode()
_ESCAPES = {b"\\": rb"\\", b'"': rb"\"", b"\r\n": rb"\n", b"\r": rb"\n", b"\n": rb"\n", b"\t": rb"\t"}
_NOT_CONTROLS = bytes(range(32, 256)) + b"\t\r\n"
_FORBIDDEN = (b"]]>", "\ufffe".encode(), "\uffff".encode())
_REFERENCE = re.compile(rb"(&#?\w{0,9};?)")

_SPACE = rb"[ \t\r\n]*+"
_QUOTED = rb""""[^"<\t\r\n]*+"|'[^'<\t\r\n]*+'"""
_NOT_BLANK = rb"(?!(?:[ \t\r\n]|&#\w+;)*+<)"


class Shape:
    """What the sampled elements at one place have had between them."""

    def __init__(self, name: str, nils: Nils) -> None:
        self._name, self._nils = name, nils
        self._attributes: list[str] = []
        self._order: list[str] = []
        self._children: dict[str, Shape] = {}
        self._repeats = self._may_be_empty = False

    def see(self, element: Element, depth: int = 0) -> None:
        names = [child.tag for child in element]
        self._may_be_empty |= not (element.text or "").strip(SPACE)
        _merge(self._order, names if depth < MAX_DEPTH else [])
        _merge(self._attributes, list(element.attrib))
        for child in element if depth < MAX_DEPTH else ():
            self._children.setdefault(child.tag, Shape(child.tag, self._nils)).see(child, depth + 1)
        for name in self._children.keys() & set(compress(names, map(str.__eq__, names, names[1:]))):
            self._children[name]._repeats = True

    def pattern(self, group: bytes = b"(") -> bytes:
        """Return the pattern of one element. `group` opens each group that `values` takes."""
        name, text = re.escape(self._name.encode()), _NOT_BLANK + group + rb"[^<]++)"
        if self._is_plain:
            return b"<%s>%s</%s>" % (name, text, name)
        start = b"%s<)%s" % (group, name)
        for attribute in self._plain_attributes:
            start += rb"(?:[ \t\r\n]++%s=%s%s)|)" % (re.escape(attribute.encode()), group, _QUOTED)
        nils = [b' %s="true"|' % re.escape(each.encode()) for each in self._attributes if each in self._nils]
        nil = b"(?:%s)" % b"".join(nils)
        children = b"".join(self._children[each]._as_child(group) for each in self._order)
        content = rb"(?:%s|%s(?=<[^/])%s|)" % (text, _SPACE, children)
        return rb"%s(?:%s%s/>|%s>%s</%s>)" % (start, nil, _SPACE, _SPACE, content, name)

    def values(self, groups: Iterator[Texts]) -> Texts:
        """Return each element's JSON, given what each group of `pattern` has captured."""
        if self._is_plain:
            return [text and _STRING % text for text in next(groups)]
        marks, members = next(groups), list[Texts]()
        for name in self._plain_attributes:
            template = b",\1%b\1:\1%%b\1" % name.encode()
            members.append([quoted and template % quoted[1:-1] for quoted in next(groups)])
        texts = next(groups)
        members += [self._children[name]._as_member(groups) for name in self._order]
        joined = map(b"".join, zip(*members, strict=True)) if members else repeat(b"")
        return [
            b"{%b%b}" % (own[1:], text and _TEXT_MEMBER % text)
            if own
            else _STRING % text
            if text
            else mark and b"null"
            for mark, own, text in zip(marks, joined, texts, strict=False)
        ]

    @property
    def _is_plain(self) -> bool:
        return not (self._attributes or self._order or self._may_be_empty)

    @property
    def _plain_attributes(self) -> list[str]:
        """The attributes that are members under their own names."""
        others = {*self._children, *self._nils}
        return [name for name in self._attributes if not (name in others or is_declaration(name))]

    def _as_child(self, group: bytes) -> bytes:
        if self._repeats:
            return b"%s(?:%s%s)*)" % (group, self.pattern(b"(?:"), _SPACE)
        return b"(?:%s%s|)" % (self.pattern(group), _SPACE)

    def _as_member(self, groups: Iterator[Texts]) -> Texts:
        key = b",\1%b\1:" % self._name.encode()
        if self._is_plain and not self._repeats:
            template = key + _STRING
            return [text and template % text for text in next(groups)]
        return [
            each and key + each
            for each in (self._runs(next(groups)) if self._repeats else self.values(groups))
        ]

    def _runs(self, runs: Texts) -> Texts:
        """Return the JSON of runs of such elements: an array, unless a run has only one."""
        pattern = re.compile(self.pattern())
        found = list(map(pattern.findall, runs))
        if not (rows := list(chain.from_iterable(found))):
            return runs
        items = iter(self.values(zip(*rows, strict=True) if pattern.groups > 1 else iter([rows])))
        return [
            b"[%b]" % b",".join(islice(items, count)) if count > 1 else next(items) if count else b""
            for count in map(len, found)
        ]


def proven_lines(texts: Texts, name: str, nils: Nils) -> list[bytes]:
    """Return the JSON of each element in UTF-8 that is regular, and empty text for each other."""
    shape = Shape(name, nils)
    for text in texts[:: len(texts) // SAMPLE_SIZE + 1]:
        with suppress(expat.ExpatError):
            if len(text) <= MAX_SAMPLED_BYTES:
                shape.see(parse(text))
    if len(pattern := shape.pattern()) > MAX_PATTERN_BYTES:
        return [b""] * len(texts)
    parts = (texts[start : start + RECORDS_AT_ONCE] for start in range(0, len(texts), RECORDS_AT_ONCE))
    return list(chain.from_iterable(_lines(part, shape, re.compile(pattern)) for part in parts))


def _lines(texts: Texts, shape: Shape, pattern: re.Pattern[bytes]) -> list[bytes]:
    matches = list(map(pattern.fullmatch, texts))
    if not _has_valid_text(b"".join(compress(texts, matches))):
        matches = [found if found and _has_valid_text(found[0]) else None for found in matches]
    if not (rows := [found.groups(b"") for found in matches if found]):
        return [b""] * len(texts)
    # An element that is not an object has a record of another form, which is left to the definition.
    objects = [each if each[:1] == b"{" else b"" for each in shape.values(zip(*rows, strict=True))]
    lines = iter(_escaped(b"\0".join(objects)).split(b"\0"))
    return [next(lines) if found else b"" for found in matches]


def _merge(order: list[str], names: Sequence[str]) -> None:
    """Add the names that are new, each after the one that it followed."""
    known = set(order)
    for index, name in enumerate(names):
        if name not in known:
            order.insert(order.index(names[index - 1]) + 1 if index else 0, name)
            known.add(name)


def _has_valid_text(text: bytes) -> bool:
    """Whether all the characters and references are ones that XML allows in text."""
    if text.translate(None, _NOT_CONTROLS) or any(each[:1] in text and each in text for each in _FORBIDDEN):
        return False
    return all(map(_character, set(_REFERENCE.findall(text))))


@lru_cache(maxsize=4096)
def _character(reference: bytes) -> bytes:
    """Return what a reference stands for, as JSON writes it in a string. It is empty for an invalid one."""
    try:
        return values.encode(parse(b"<_>%b</_>" % reference).text)[1:-1]
    except expat.ExpatError:
        return b""


def _escaped(text: bytes) -> bytes:
    for character, escape in _ESCAPES.items():
        text = text.replace(character, escape) if character[:1] in text else text
    parts = _REFERENCE.split(text.replace(b"\1", b'"'))
    parts[1::2] = map(_character, parts[1::2])
    return b"".join(parts)
