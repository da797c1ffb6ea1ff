"""`columnGrammar`: values at fixed places in each line."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import closing

from rowmill.descriptors.document import Node
from rowmill.descriptors.element import Resource
from rowmill.descriptors.grammars.base import Item, Reading
from rowmill.descriptors.grammars.text import FILE_ATTRIBUTES, TextGrammar

_RANGE = r"\s*(?:(\d*)\s*-\s*(\d*)|(\d+))\s*"
_DEFINITION = re.compile(rf"\s*(\w+)\s*:({_RANGE})")


class ColumnGrammar(TextGrammar):
    attributes = FILE_ATTRIBUTES | {"col", "colDefs", "commentIntroducer", "strip"}

    def __init__(self, node: Node, rd: Resource) -> None:
        super().__init__(node, rd)
        self.commentIntroducer = self.verbatim("commentIntroducer")
        self.strip = node.flag("strip", True)
        self.colRanges: dict[str, slice] = {}
        for part in node.all("col", "colDefs"):
            if part.tag == "col":
                self.colRanges[part.need("key")] = _slice(part, part.text)
            elif rest := _DEFINITION.sub(" ", part.text).split():
                raise part.error(f"colDefs is a list such as `ra: 1-9 flag: 11`; it has {rest[0]!r}")
            else:
                self.colRanges |= {each[1]: _slice(part, each[2]) for each in _DEFINITION.finditer(part.text)}

    def records(self, reading: Reading) -> Iterator[Item]:
        keys, ranges = list(self.colRanges), list(self.colRanges.values())
        with closing(self.blocks(reading)) as blocks:
            for first, lines in blocks:
                for line, text in enumerate(lines, first):
                    if self.commentIntroducer and text.startswith(self.commentIntroducer):
                        continue
                    if text.isspace():
                        reading.count("empty lines, which are records in DaCHS", line)
                    raw = text.rstrip("\r\n")
                    cells = map(text.__getitem__, ranges)  # unstripped, DaCHS leaves the line end in
                    record = dict(zip(keys, map(str.strip, cells) if self.strip else cells, strict=True))
                    yield self.undecodable(line, raw) or (line, raw, record)


def _slice(node: Node, text: str) -> slice:
    if not (found := re.fullmatch(_RANGE, text)):
        raise node.error(f"{text.strip()!r} is not a range of columns such as 3-9, 7, -6 or 72-")
    start, end = found[1] or found[3], found[2] or found[3]
    return slice(int(start) - 1 if start else None, int(end) if end else None)
