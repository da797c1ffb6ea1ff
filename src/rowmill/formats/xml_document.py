"""Cutting a stream of XML into its records, while checking all that stands between them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate, repeat
from operator import sub
from xml.parsers import expat

from rowmill.formats.base import BLOCK, Reader, ReadOptions
from rowmill.formats.other_encoding import DAMAGED, NOT_UTF8
from rowmill.formats.xml_key import Path, RecordsKey, candidates, unsettled
from rowmill.formats.xml_outline import Outline, TooDeep
from rowmill.formats.xml_scan import DOCTYPE, NAME, OPAQUE, TAG_REST, end_of_element, run_of_elements
from rowmill.formats.xml_split import XmlSplit, not_well_formed
from rowmill.model.errors import RowmillError
from rowmill.model.message import Message, Public
from rowmill.model.protocols import Split
from rowmill.support.xml_parser import RefusedEntity

_START_TAG = re.compile(rb"<(%s)%s" % (NAME, TAG_REST))
_LONE_CR = re.compile(rb"\r(?=[^\n])")
_OUTSIDE = Public("outside the records, so not loaded")


class XmlDocument:
    """Gives the records' text to splits, and everything else to an `Outline`."""

    def __init__(self, name: str, reader: Reader, key: RecordsKey) -> None:
        self._name, self._key = name, key
        self._options, self._warn = reader.options, reader.context.warn
        self._has_secrets = reader.context.redacts
        self._max_held = max(self._options.max_record_bytes, ReadOptions().max_record_bytes)
        """A record past `--max-record-bytes` is a reject if its end is within so many bytes."""
        other_tag = rb"<(?![!?]|%s)%s" % (key.name_pattern, TAG_REST)
        self._outside = re.compile(rb"(?:[^<]++(?=<)|%s|%s|%s)*+" % (other_tag, OPAQUE, DOCTYPE), re.S)
        self._outline = Outline(max(self._options.max_depth, ReadOptions().max_depth))
        self._parsed = 0
        """How many bytes the outline has been given."""
        self._data = b""
        self._position = 0
        self._line = self._column = 1
        """The line of `_position`, and the column of the first byte of `_data`."""
        self._splits: list[XmlSplit] = []
        self._found: Counter[Path] = Counter()

    def splits(self, blocks: Iterable[bytes]) -> Iterator[Split | None]:
        held, size = list[bytes](), 0
        for block in blocks:
            held.append(block)
            size += len(block)
            # A long record is searched again only when it has doubled, which keeps the time linear.
            if size and (
                len(self._data) < BLOCK or size >= min(len(self._data), self._max_held - len(self._data))
            ):
                yield from self._take(held)
                held, size = [], 0
            if not block:
                yield None
        yield from self._take(held)
        self._parse(len(self._data), is_last=True)
        self._conclude()

    def _take(self, blocks: list[bytes]) -> list[XmlSplit]:
        """Return the records that are whole, once these blocks are added. What is not whole is kept."""
        self._data = b"".join([self._data, *blocks])
        if b"\r" in self._data:
            self._data = _LONE_CR.sub(b"\n", self._data)
        while self._step():
            pass
        if self._options.records_key is None:
            self._require_nothing_else()
        if len(self._data) - self._position > self._max_held:
            limit = f"{self._options.max_record_bytes:,} bytes, the limit that --max-record-bytes sets"
            raise self._broken(self._position, f"what begins here is longer than {limit}, or is not closed")
        self._column = self._column_at(self._position)
        self._data, self._position = self._data[self._position :], 0
        splits, self._splits = self._splits, []
        return splits

    def _step(self) -> bool:
        """Take what comes before the next possible record, and then that. Return False to wait for more."""
        self._parse(self._outside.match(self._data, self._position).end())  # type: ignore[union-attr]
        if not (tag := _START_TAG.match(self._data, self._position)):
            return False
        name, is_root = tag[1], not self._outline.path
        if not self._key.matches((*self._outline.path, name.decode(errors="replace"))) or (
            is_root and self._parsed_root
        ):
            self._parse(tag.end())
            return True
        run = [] if is_root else run_of_elements(self._data, self._position, name)
        if not run:
            if (end := end_of_element(self._data, self._position, name)) is None:
                return False
            run = [self._data[self._position : end]]
        # Without markup in their place, the text before and after the records would run together.
        self._parse(self._position, stand_in=b"<%s/>" % name if is_root else b"<!---->")
        self._add(name.decode(errors="replace"), run)
        return True

    @property
    def _parsed_root(self) -> bool:
        return bool(self._outline.counts)

    def _add(self, name: str, run: list[bytes]) -> None:
        """Add records to the last split, or to a new one if its scope does not suit them."""
        scope, texts = self._outline.scope(name), list(map(bytes.lstrip, run))
        if not (self._splits and self._splits[-1].scope.suits(scope)):
            self._splits.append(XmlSplit(self._name, self._options, scope, [], [], self._has_secrets))
        ends = list(accumulate(map(bytes.count, run, repeat(b"\n")), initial=self._line))
        self._splits[-1].lines.extend(map(sub, ends[1:], map(bytes.count, texts, repeat(b"\n"))))
        self._splits[-1].texts.extend(texts)
        self._found[scope.path] += len(run)
        self._position, self._line = self._position + sum(map(len, run)), ends[-1]

    def _parse(self, end: int, *, stand_in: bytes = b"", is_last: bool = False) -> None:
        """Give the outline the data up to `end`, or something that stands for records."""
        text, parser = stand_in or self._data[self._position : end], self._outline.parser
        try:
            parser.Parse(text, is_last)
        except (expat.ExpatError, RefusedEntity, TooDeep) as error:
            offset = self._position + max(parser.ErrorByteIndex - self._parsed, 0)
            raise self._broken(offset, self._problem(error, offset)) from None
        self._parsed += len(text)
        self._line += self._data.count(b"\n", self._position, end)
        self._position = end

    def _problem(self, error: Exception, offset: int) -> str:
        if isinstance(error, TooDeep):
            return f"nested more than {len(self._outline.path):,} deep, the limit that --max-depth sets"
        if not isinstance(error, expat.ExpatError):
            return str(error)
        if expat.ErrorString(error.code).startswith(("no element", "unclosed", "partial")):
            return (
                "the XML is cut short, or something in it is not closed"
                if self._parsed_root
                else "it has no XML element"
            )
        if expat.ErrorString(error.code) == expat.errors.XML_ERROR_JUNK_AFTER_DOC_ELEMENT:
            return "more follows the root element: give each document a file, or put one element around all"
        if self._data[offset : offset + 4].decode(errors="replace").startswith("\ufffd"):
            return DAMAGED if self._options.encoding else NOT_UTF8
        return not_well_formed(error)

    def _require_nothing_else(self) -> None:
        """Raise unless the elements and data outside the records are only one set of their ancestors."""
        counts, path = self._outline.counts, tuple(self._key.text.split("/")[1:])
        has_others = any(count > 1 or each != path[: len(each)] for each, count in counts.items())
        if has_others or any(len(each) > 2 or not each[-1].startswith("@") for each in self._outline.data):
            raise unsettled(self._name, counts + self._found, f" up to line {self._line:,}")

    def _conclude(self) -> None:
        outline = self._outline
        if not self._found and (len(outline.counts) > 1 or outline.data):
            if self._options.records_key is None:
                raise unsettled(self._name, outline.counts, "")
            template = "{} has no element {}: {}"
            raise RowmillError(
                Message(
                    template,
                    Public(self._name),
                    Public(self._key.text),
                    candidates(outline.counts, "change --records-key to"),
                )
            )
        if not self._found:
            self._warn(Public("has no records"), [self._name])
        if len(self._found) > 1:
            self._warn(Public("records were taken from several places"), map("/".join, self._found))
        ancestors = {path[:size] for path in self._found for size in range(1, len(path) + 1)}
        siblings = [path for path in outline.counts if path not in ancestors and path[:-1] in ancestors]
        own = [path for path in outline.data if path in ancestors or path[:-1] in ancestors]
        if outside := list(dict.fromkeys("/".join(path[-2:]) for path in [*own, *siblings])):
            self._warn(_OUTSIDE, outside)
        if outline.defaults:
            self._warn(Public("the DOCTYPE's default values were not filled in"), outline.defaults)

    def _column_at(self, offset: int) -> int:
        start = self._data.rfind(b"\n", 0, offset) + 1
        return (1 if start else self._column) + len(self._data[start:offset].decode(errors="replace"))

    def _broken(self, offset: int, problem: str) -> RowmillError:
        line = self._line + self._data.count(b"\n", self._position, offset)
        return RowmillError.public(
            f"{self._name}, line {line:,}, column {self._column_at(offset):,}: {problem}"
        )
