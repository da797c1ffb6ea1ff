"""`csvGrammar`: cells as DaCHS reads them, under a header that is looked for if it has moved."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, repeat
from operator import itemgetter
from typing import Any

from msgspec import structs

from rowmill.descriptors.document import Node
from rowmill.descriptors.element import Resource
from rowmill.descriptors.grammars.base import Item, Reading
from rowmill.descriptors.grammars.csv_records import Record, Splitter
from rowmill.descriptors.grammars.keys import KeyMap
from rowmill.descriptors.grammars.text import FILE_ATTRIBUTES, TextGrammar, all_decoded, spelled_out, where
from rowmill.formats.base import ReadOptions
from rowmill.formats.csv_dialect import SEPARATORS
from rowmill.formats.header import SAMPLE_ROWS
from rowmill.model.errors import RowmillError
from rowmill.model.message import Message, Public
from rowmill.model.names import folded
from rowmill.model.reject import Fault
from rowmill.model.values import quoted

SURPLUS = "NOTASSIGNED"

_MAX_COLUMNS = ReadOptions().max_columns
_STRAY = Fault("has a quote that is not closed")


class CsvGrammar(TextGrammar):
    attributes = FILE_ATTRIBUTES | {"delimiter", "strip", "names", "mapKeys"}
    sources_name_keys = True

    def __init__(self, node: Node, rd: Resource) -> None:
        super().__init__(node, rd)
        self.delimiter = (node.get("delimiter") or ",").replace("\\t", "\t")
        if len(self.delimiter) != 1 or self.delimiter in '"\r\n':
            raise node.error(
                f"delimiter is one character, such as ; or &#9; for a tab, not {self.delimiter!r}"
            )
        self.strip = node.flag("strip")
        self.names = self.expanded_list("names")
        self.mapKeys = KeyMap(node)

    def records(self, reading: Reading) -> Iterator[Item]:
        with closing(self.blocks(reading)) as blocks:
            first, lines = next(blocks, (0, []))
            while len(lines) < SAMPLE_ROWS and (more := next(blocks, None)):
                lines += more[1]
                if sum(map(len, lines)) > 1 << 20:
                    break
            if not any(map(str.strip, lines)) and not self.names and len(lines) < SAMPLE_ROWS:
                return
            splitter, names, used = Splitter(self.delimiter, self.strip), self.names, 0
            if not names:
                splitter, names, used = self._header(splitter, first, lines, reading)
            above = [] if reading.layout.header is None else [reading.layout.header + "\n"]
            header = spelled_out("".join(above + lines[:used])).removesuffix("\n").removesuffix("\r")
            reading.layout = structs.replace(
                reading.layout, format="csv", header=header or None, separator=splitter.delimiter
            )
            rows = _Rows(self, names, splitter.delimiter, reading)
            body = chain([(first + used, lines[used:])], blocks)
            for batch in splitter.batches(body, len(names), reading):
                yield from rows.of_any(batch) if isinstance(batch, list) else rows.of_lines(*batch)

    def _header(
        self, splitter: Splitter, first: int, lines: list[str], reading: Reading
    ) -> tuple[Splitter, list[str], int]:
        """The splitter that suits it, its names, and how many lines it and any titles take."""
        at, (names, size) = 0, splitter.first(lines[:SAMPLE_ROWS])
        sought, keys = self.mapKeys.sought(reading), reading.input_keys
        folds = set(map(folded, sought))
        known = any(
            folded(name) in folds or (len(name) > 1 and name in keys.mentioned) for name in names or ()
        )
        if not known and (found := self._search(lines, folds)):
            splitter, at = found
            names, size = splitter.first(lines[at : at + SAMPLE_ROWS])
            known = True
            if splitter.delimiter != self.delimiter:
                reading.warn(
                    "read with another delimiter", [f"{splitter.delimiter!r} in {reading.source_name}"]
                )
        elif not known:
            at = next((n for n, line in enumerate(lines) if line.strip("\r\n")), 0)
            names, size = splitter.first(lines[at : at + SAMPLE_ROWS])
        if names and self._needs_strip(names, folds, reading):
            splitter = Splitter(splitter.delimiter, strip=True)
            names, size = splitter.first(lines[at : at + SAMPLE_ROWS])
            reading.warn(
                'read as with strip="True", since blanks follow the delimiters', [reading.source_name]
            )
        titles = [(n, spelled_out(line.strip())) for n, line in enumerate(lines[:at], first) if line.strip()]
        reading.warn(
            "passed over above the header", [f"{where(reading, n)} {quoted(text[:80])}" for n, text in titles]
        )
        place, raw = where(reading, first + at), "".join(lines[at : at + size])
        if bad := self.undecodable(0, raw):
            raise RowmillError(Message("{}: the header is {}", Public(place), bad[2]))
        if names is None or (size > 1 and splitter.has_stray_quote(lines[at : at + size])):
            raise RowmillError.public(f"{place}: the header {_STRAY}")
        if len(names) > _MAX_COLUMNS:
            raise RowmillError.public(
                f"{place}: the header has {len(names):,} columns; the limit is {_MAX_COLUMNS:,}"
            )
        if sought and not known and not keys.computed:
            raise RowmillError(
                Message(
                    "{}: the header has none of the keys that the descriptor reads ({}); it is {}. Check "
                    "the grammar's delimiter and topIgnoredLines, or give it names if there is no header",
                    Public(place),
                    Public(", ".join(sorted(sought)[:8])),
                    quoted(raw.strip()[:200]),
                )
            )
        return splitter, names, at + size

    def _needs_strip(self, names: list[str], folds: set[str], reading: Reading) -> bool:
        """A blank follows each of the header's delimiters, and the descriptor does not allow for that."""
        keys, later = reading.input_keys, names[1:]
        return (
            all(name.startswith(" ") for name in later)
            and not keys.computed
            and keys.mentioned.union(self.mapKeys.maps).isdisjoint(later)
            and not folds.isdisjoint(folded(name.strip(' "')) for name in later)
        )

    def _search(self, lines: list[str], folds: set[str]) -> tuple[Splitter, int] | None:
        """The delimiter and the line that give the most of the keys.

        One key may be a row's value, so it counts only in the first line, or below what cannot be a header.
        """
        told = lines[0].strip('"\r\n')[4:5] if lines[0].lstrip('"').lower().startswith("sep=") else ""
        best, most = None, 0
        for delimiter in dict.fromkeys(self.delimiter + told + SEPARATORS):
            splitter, widest = Splitter(delimiter, self.strip), 0
            for at, line in enumerate(lines[:SAMPLE_ROWS]):
                cells = [cell for cell in splitter.first([line])[0] or () if cell.strip()]
                count = len(folds.intersection(map(folded, cells)))
                if count > most and (count > 1 or not widest or (len(folds) == 1 and len(cells) > widest)):
                    best, most = (splitter, at), count
                widest = max(widest, len(cells))
        return best


class _Rows:
    """Makes records of one source's cells."""

    def __init__(self, grammar: CsvGrammar, names: list[str], delimiter: str, reading: Reading) -> None:
        self._grammar = grammar
        self._reading = reading
        self._width = len(names)
        self._named = max((number for number, name in enumerate(names, 1) if name), default=0)
        self._blank = f' \t"\x1a{delimiter}'
        columns = grammar.mapKeys.columns(names, reading)
        self._keys, indexes = list(columns), list(columns.values())
        # The spare index makes the result a tuple even for one column; zip leaves it out.
        self._pick = None if indexes == list(range(len(names))) else itemgetter(*indexes, 0)

    def of_lines(self, lines: Iterable[int], raws: list[str], rows: list[list[str]]) -> Iterator[Item]:
        regular = set(map(len, rows)) == {self._width} and all(map(str.lstrip, raws, repeat(self._blank)))
        if not regular or not all_decoded(raws):
            return self.of_any(zip(lines, raws, rows, strict=True))
        cells = map(self._pick, rows) if self._pick else rows
        return zip(lines, raws, map(dict, map(zip, repeat(self._keys), cells)), strict=True)

    def of_any(self, records: Iterable[Record]) -> Iterator[Item]:
        for line, raw, cells in records:
            if cells is None:
                yield line, self._grammar.raw_text(raw), _STRAY
            elif cells:
                yield self._grammar.undecodable(line, raw) or (line, raw, self._record(line, raw, cells))

    def _record(self, line: int, raw: str, cells: list[Any]) -> dict[str, Any]:
        surplus = cells[self._width :]
        if not raw.lstrip(self._blank):
            self._reading.count("rows with no values, which are records in DaCHS", line)
        elif len(cells) < self._named:
            self._reading.count("short rows, whose last keys are null", line)
        elif any(surplus):
            self._reading.count(f"rows with surplus cells, which are in {SURPLUS}", line)
        cells += [None] * (self._width - len(cells))
        record = dict(zip(self._keys, self._pick(cells) if self._pick else cells, strict=False))
        if surplus:
            record[self._grammar.mapKeys.maps.get(SURPLUS, SURPLUS)] = surplus
        return record
