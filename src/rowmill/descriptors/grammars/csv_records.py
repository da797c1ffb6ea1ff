"""CSV cells by the rules of Python's reader, which are DaCHS's; with true lines, and stray quotes found.

`formats/csv_dialect.py` would give other rows: it refuses text after a closing quote, which DaCHS joins to
the cell, and takes padding off both ends of a cell, where `strip` takes only the spaces before it.
"""

import csv
from collections.abc import Iterable, Iterator
from functools import partial

from rowmill.descriptors.grammars.base import Reading
from rowmill.descriptors.grammars.text import MAX_LENGTH, too_long

Record = tuple[int, str, list[str] | None]
"""A line, the raw text, and the cells: none for an empty line, and None where a quote is not closed."""

_FURTHEST = 100
"""How many lines a record may go on after text that follows a closing quote."""


class Splitter:
    def __init__(self, delimiter: str, strip: bool) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_LENGTH))  # there is only this global setting
        self.delimiter = delimiter
        self._reader = partial(csv.reader, delimiter=delimiter, skipinitialspace=strip)

    def first(self, lines: list[str]) -> tuple[list[str] | None, int]:
        """The cells of the first record, and how many lines it takes."""
        reader = self._reader([*lines, ""])
        cells = next(reader)
        return (cells, reader.line_num) if reader.line_num <= len(lines) else (None, 1)

    def has_stray_quote(self, lines: list[str]) -> bool:
        try:
            next(self._reader(lines, strict=True))
        except csv.Error:
            return True
        return False

    def batches(
        self, blocks: Iterable[tuple[int, list[str]]], width: int, reading: Reading
    ) -> Iterator[tuple[Iterable[int], list[str], list[list[str]]] | list[Record]]:
        """Where each line is a record: the lines, raw texts and cells, as columns. Elsewhere the records."""
        held: list[str] = []
        start = tried = 0
        for first, lines in blocks:
            if not held and (rows := self._one_a_line(lines)):
                yield range(first, first + len(lines)), [line.rstrip("\r\n") for line in lines], rows
                continue
            start = first - len(held)
            held += lines
            if (
                len(held) < 2 * tried and sum(map(len, held)) <= MAX_LENGTH
            ):  # or a long cell takes square time
                continue
            records, used = self._split(held, start, width, reading, final=False)
            start, held, tried = start + used, held[used:], len(held) - used
            yield records
        yield self._split(held, start, width, reading, final=True)[0]

    def _one_a_line(self, lines: list[str]) -> list[list[str]] | None:
        rows = list(self._reader([*lines, ""]))
        return rows[:-1] if len(rows) > len(lines) else None

    def _split(
        self, lines: list[str], first: int, width: int, reading: Reading, final: bool
    ) -> tuple[list[Record], int]:
        """And how many lines they take: a quoted cell may go on in later ones."""
        records: list[Record] = []
        at = 0
        while at < len(lines):
            cells: list[str] | None
            reader = self._reader(map(lines.__getitem__, range(at, len(lines))), strict=True)
            try:
                cells, size = next(reader), reader.line_num
            except csv.Error as error:
                is_open = "end of data" in str(error)
                reach = at + reader.line_num + _FURTHEST
                waits = not final and reach > len(lines)
                if waits and sum(map(len, lines[at:])) <= MAX_LENGTH:
                    break
                next_is_row = self._is_row(next(filter(str.strip, lines[at + 1 : reach]), ""), width)
                if is_open and waits and not next_is_row:
                    raise too_long(reading, first + at) from None
                if is_open:  # so no quote that opens in a later line is closed either
                    alone = enumerate(lines[at:], first + at)
                    records += [(n, line.rstrip("\r\n"), self.first([line])[0]) for n, line in alone]
                    return records, len(lines)
                cells, size = self.first(lines[at : at + 1 if next_is_row else reach])
            raw = "".join(lines[at : at + size]).rstrip("\r\n")
            if len(raw) > MAX_LENGTH:
                raise too_long(reading, first + at)
            if size > 1 < width and all(self._is_row(line, width) for line in lines[at : at + size]):
                reading.count("records whose lines look like rows of their own", first + at)
            records.append((first + at, raw, cells))
            at += size
        return records, at

    def _is_row(self, line: str, width: int) -> bool:
        return width in (line.count(self.delimiter) + 1, len(self.first([line])[0] or ()))
