"""`keyValueGrammar`: a file of pairs is one record, or each pair is."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import closing

from rowmill.descriptors.document import Node
from rowmill.descriptors.element import Resource
from rowmill.descriptors.grammars.base import Item, Reading
from rowmill.descriptors.grammars.keys import KeyMap
from rowmill.descriptors.grammars.scanning import Scanner
from rowmill.descriptors.grammars.text import MAX_LENGTH, TextGrammar, spelled_out, too_long, where
from rowmill.model.reject import Fault
from rowmill.model.values import quoted


class KeyValueGrammar(TextGrammar):
    attributes = frozenset({"kvSeparators", "pairSeparators", "commentPattern", "yieldPairs", "mapKeys"})
    sources_name_keys = True

    def __init__(self, node: Node, rd: Resource) -> None:
        super().__init__(node, rd)
        self.kvSeparators = self.verbatim("kvSeparators") or ":="
        self.pairSeparators = self.verbatim("pairSeparators") or "\n"
        self.commentPattern = self.pattern("commentPattern") or re.compile("#.*")
        self.yieldPairs = node.flag("yieldPairs")
        self.mapKeys = KeyMap(node)
        try:  # DaCHS takes both as the inside of a character class, so \t is a tab
            self._between = re.compile(f"[{self.pairSeparators}]")
            self._pair = re.compile(rf"([^{self.kvSeparators}]+)[{self.kvSeparators}]\s*(.*)")
        except re.error as error:
            raise node.error(f"kvSeparators and pairSeparators are sets of characters: {error}") from None

    def records(self, reading: Reading) -> Iterator[Item]:
        with closing(self.blocks(reading)) as blocks:
            if self.yieldPairs:
                yield from self._pairs(blocks, reading)
            else:
                yield self._whole(blocks, reading)

    def _whole(self, blocks: Iterable[tuple[int, list[str]]], reading: Reading) -> Item:
        lines: list[str] = []
        for _, more in blocks:
            lines += more
            if sum(map(len, lines)) > MAX_LENGTH:
                raise too_long(reading, 1)
        raw, record = self.raw_text("".join(lines).rstrip("\r\n")), dict[str, str]()
        for line, _, pair in self._pairs([(1, lines)] if lines else [], reading):
            if isinstance(pair, Fault):
                return line, raw, pair
            if record.get(pair["key"], pair["value"]) != pair["value"]:
                topic = "repeated keys, of which the last value counts"
                reading.warn(topic, [f"{pair['key']} in {where(reading, line)}"])
            record[pair["key"]] = pair["value"]
        return 1, raw, self.mapKeys.renamed(record)

    def _pairs(self, blocks: Iterable[tuple[int, list[str]]], reading: Reading) -> Iterator[Item]:
        scanner = Scanner(blocks, reading, [self._between], self.commentPattern)
        for text, separator in scanner.split(self._between):
            line, raw = scanner.advance(text + separator), (text + separator).removesuffix("\n")
            if not (text := text.strip()):
                continue
            if not (found := self._pair.match(text)):
                detail = quoted(spelled_out(text[:80]))
                yield line, self.raw_text(raw), Fault("not a key and a value", detail=detail)
                continue
            if found.end() < len(text):
                reading.count("values cut at their first line end, as in DaCHS", line)
            pair = {"key": found[1].strip(), "value": found[2].strip()}
            yield self.undecodable(line, raw) or (line, raw, pair)
