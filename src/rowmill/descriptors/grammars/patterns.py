"""`reGrammar` and `freeREGrammar`: records and fields found by regular expressions."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from rowmill.descriptors.document import Node
from rowmill.descriptors.element import Resource
from rowmill.descriptors.grammars.base import Item, Reading
from rowmill.descriptors.grammars.scanning import Scanner
from rowmill.descriptors.grammars.text import FILE_ATTRIBUTES, TextGrammar
from rowmill.model.reject import Fault
from rowmill.support.patterns import MatchTimeout

_TOO_SLOW = Fault("takes too long to match the grammar's patterns")


class ReGrammar(TextGrammar):
    attributes = FILE_ATTRIBUTES | {"names", "lax", "fieldSep", "recordSep"}
    attributes |= {"commentPat", "stopPat", "recordCleaner"}

    def __init__(self, node: Node, rd: Resource) -> None:
        super().__init__(node, rd)
        self.names = self.expanded_list("names")
        self.lax = node.flag("lax")
        self.fieldSep = self.pattern("fieldSep") or re.compile(r"\s+")
        self.recordSep = self.pattern("recordSep") or re.compile("\n")
        self.commentPat = self.pattern("commentPat")
        self.stopPat = self.pattern("stopPat")
        self.recordCleaner = self.pattern("recordCleaner")
        if not self.names and not self.lax:
            raise node.error(f"<{node.tag}> needs names")

    def records(self, reading: Reading) -> Iterator[Item]:
        patterns = self.fieldSep, self.recordSep, self.stopPat, self.recordCleaner
        with closing(self.blocks(reading)) as blocks:
            scanner = Scanner(blocks, reading, patterns, self.commentPat)
            for text, separator in scanner.split(self.recordSep):
                line, raw = scanner.advance(text + separator), (text + separator).removesuffix("\n")
                try:
                    if self.stopPat and self.stopPat.match(text):
                        return
                    if bad := self.undecodable(line, raw):
                        yield bad
                    elif text.strip() and (record := self._record(text.strip())) is not None:
                        yield line, raw, record
                except MatchTimeout:
                    yield line, raw, _TOO_SLOW

    def _record(self, text: str) -> dict[str, Any] | Fault | None:
        if self.recordCleaner:
            if not (found := self.recordCleaner.match(text)):
                return Fault("does not match recordCleaner")
            if not (text := " ".join(found.groups(""))).strip():
                return None
        fields = self.fieldSep.split(text)
        if len(fields) != len(self.names) and not self.lax:
            count = f"{len(fields):,} field{'s' * (len(fields) != 1)}"
            return Fault(f"has {count}, the grammar names {len(self.names):,}")
        return dict(zip(self.names, fields, strict=False))


class FreeReGrammar(TextGrammar):
    attributes = frozenset({"rowProduction", "parseRE", "stripTokens", "ignoreJunk"})

    def __init__(self, node: Node, rd: Resource) -> None:
        super().__init__(node, rd)
        if (fields := self.pattern("parseRE")) is None:
            raise node.error(f"<{node.tag}> needs parseRE")
        self.parseRE = fields
        self.rowProduction = self.pattern("rowProduction") or re.compile(r"(?m)^.+$\n")
        self.stripTokens = node.flag("stripTokens")
        self.ignoreJunk = node.flag("ignoreJunk")

    def records(self, reading: Reading) -> Iterator[Item]:
        with closing(self.blocks(reading)) as blocks:
            scanner = Scanner(blocks, reading, (self.rowProduction, self.parseRE))
            for junk, text in scanner.split(self.rowProduction):
                if not text and junk.strip() and not junk.endswith("\n"):
                    junk, text = self._unended(junk)
                line = scanner.advance(junk)
                if junk.strip() and self.ignoreJunk:
                    reading.count("passed over by ignoreJunk", line)
                elif junk.strip():
                    yield line, self.raw_text(junk.strip("\n")), Fault("does not match rowProduction")
                line, raw = scanner.advance(text), text.removesuffix("\n")
                try:
                    found = self.parseRE.match(text) if text else None
                except MatchTimeout:
                    yield line, self.raw_text(raw), _TOO_SLOW
                    continue
                if found:
                    yield self.undecodable(line, raw) or (line, raw, self._record(found))
                elif text.strip():
                    yield self.undecodable(line, raw) or (line, raw, Fault("does not match parseRE"))

    def _unended(self, rest: str) -> tuple[str, str]:
        """The junk and the record in a source's end, which may lack only its last line end."""
        try:
            found = self.rowProduction.search(rest + "\n")
        except MatchTimeout:
            return rest, ""
        return (rest[: found.start()], found[0]) if found and found.end() > len(rest) else (rest, "")

    def _record(self, found: re.Match[str]) -> dict[str, Any]:
        tokens = found.groupdict()
        return {key: token and token.strip() for key, token in tokens.items()} if self.stripTokens else tokens
