"""One CSV record at a time, exactly; and finding the separator."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec import Struct

from rowmill.formats import text_formulas
from rowmill.formats.base import ReadOptions
from rowmill.formats.cell_kinds import is_missing, is_value
from rowmill.formats.header import SAMPLE_ROWS, first_wide_row, matching_row
from rowmill.formats.header_doubts import omits_last_cells
from rowmill.formats.row import Row
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.names import match_names

SEPARATORS = ",;\t|"
LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n|\Z)")

_WINDOW = 4096
"""Bytes in which the last quote that opens or closes a cell is looked for at a time."""
_MAX_STEPS_BACK = 20

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}


# As MySQL and PostgreSQL write them.
_CONTROLS = {b"0": b"\0", b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t", b"v": b"\v"}
_CONTROLS |= {b"Z": b"\x1a"}


class NullCell(bytes):
    """An unquoted cell of only the escape character and N. It has no text."""


class Parsed(Struct):
    cells: list[bytes] | None
    """None where a quote is astray."""
    end: int
    """Past the record's line end or, without `cells`, past its first line."""
    open_ended: bool = False
    """The data ends inside a quoted cell."""


class CsvDialect:
    def __init__(self, separator: str, options: ReadOptions) -> None:
        self.separator = _character("separator", _SEPARATOR_NAMES.get(separator.lower(), separator))
        self.quote = "" if options.quote.lower() in ("", "none") else _character("quote", options.quote)
        self.escape = _character("escape", options.escape) if options.escape not in (None, self.quote) else ""
        if self.separator in (self.quote, self.escape):
            raise UsageError("the separator cannot also be the quote or the escape", "separator")
        self.padding = "" if options.keep_padding else " \t".replace(self.separator, "")
        self.pads_with_a_mark = bool(set(self.quote + self.escape) & set(self.padding))
        """The quote or the escape is a space or a tab, which only `parse` tells from padding."""
        self._separator, self._quote, self._padding = (
            each.encode() for each in (self.separator, self.quote, self.padding)
        )
        self._marks = re.compile(
            f"[{re.escape(self.quote + self.escape)}]".encode() if self.quote + self.escape else b"(?!)"
        )
        self._not_marks = bytes(range(256)).translate(None, b"\r\n" + self._separator + self._quote)
        sep, quote, escape = (re.escape(each) for each in (self.separator, self.quote, self.escape))
        pad = f"[{self.padding}]*+" if self.padding else ""
        escaped = f"|{escape}." if escape else ""
        inside = f"(?:[^{quote}{escape}]++|{quote}{quote}{escaped})*+" if quote else ""
        opening = f"{pad}{quote}" if quote else "(?!)"
        bare = f"(?!{opening})(?:[^{sep}{escape}\r\n]++{escaped})*+"
        self._cell = re.compile(
            f"(?:{opening}({inside}){quote}{pad}|({bare}))({sep}|\r\n|\r|\n|\\Z)".encode(), re.DOTALL
        )
        self._unclosed = re.compile(f"{opening}{inside}\\Z".encode(), re.DOTALL)
        self._whole_quoted = re.compile(f"(?:^|(?<={sep})){opening}{inside}{quote}{pad}(?={sep}|$)".encode())
        self._null = f"{self.escape}N".encode() if escape else None
        empty = f"[ \t]*+{quote}{quote}[ \t]*+"
        self._quoted_blank = re.compile(f"{empty}(?:{sep}{empty})+{sep}*".encode())
        self._escapes = re.compile(f"{escape}(.)|({quote}){quote}".encode(), re.DOTALL) if escape else None

    def parse(self, data: bytes, start: int, max_cells: int) -> Parsed:
        """Parse the record that begins at `start`. `max_cells` bounds how far a stray quote can lead."""
        line_end = LINE.match(data, start).end()  # type: ignore[union-attr]
        if not self._marks.search(data, start, line_end):
            line = data[start:line_end].rstrip(b"\r\n")
            bare = line.split(self._separator)
            has_padding = any(map(line.__contains__, self._padding))
            return Parsed([cell.strip(self._padding) for cell in bare] if has_padding else bare, line_end)
        cells: list[bytes] = []
        position = start
        while (found := self._cell.match(data, position)) and (
            position < line_end or len(cells) <= max_cells
        ):
            inside, bare_text, after = found.groups()
            if inside is None:
                cells.append(self._unquoted_cell(bare_text.strip(self._padding)))
            elif self._escapes:
                cells.append(self._escapes.sub(lambda found: found[2] or self._unescaped(found), inside))
            else:
                cells.append(inside.replace(self._quote * 2, self._quote))
            position = found.end()
            if after != self._separator:
                return Parsed(cells, position)
        return Parsed(None, line_end, not found and self._unclosed.match(data, position) is not None)

    def _unquoted_cell(self, text: bytes) -> bytes:
        if text == self._null:
            return NullCell()
        return self._escapes.sub(self._unescaped, text) if self._escapes else text

    def line_of(self, cells: Sequence[str]) -> str:
        """Return the text of a record that `parse` reads as these cells."""
        marks = {*self.separator, *self.quote, *self.escape, *"\r\n"}
        if self.escape:
            cells = ["".join(self.escape * (each in marks) + each for each in cell) for cell in cells]
        elif quote := self.quote:
            cells = [
                cell if marks.isdisjoint(cell) else quote + cell.replace(quote, quote * 2) + quote
                for cell in cells
            ]
        return self.separator.join(cells)

    def escapes(self) -> dict[str, str]:
        """Return what the escape stands for before each ASCII character, and lastly before any other."""
        if not self._escapes:
            return {}
        pairs = [self.escape + chr(code) for code in range(128)]
        meant = {pair: self._escapes.sub(self._unescaped, pair.encode()).decode() for pair in pairs}
        return meant | {self.escape: ""}

    def _unescaped(self, found: re.Match[bytes]) -> bytes:
        """Return what an escape stands for.

        No program escapes a letter or digit to mean itself, so an unknown pair is kept as it stands.
        """
        character = found[1]
        if character is None:
            return found[0]
        if self.escape == "\\" and character in _CONTROLS:
            return _CONTROLS[character]
        return found[0] if character.isalnum() else character

    def record_end(self, data: bytes, end: int) -> int:
        """Return a line's end, at or shortly before `end`, that surely ends a record. 0 if none is found."""
        for _ in range(_MAX_STEPS_BACK):
            if not (end and self.may_go_on(data, end)):
                return end
            mark = max(data.rfind(each.encode(), 0, end) for each in self.quote + self.escape)
            end = data.rfind(b"\n", 0, mark) + 1
        return 0

    def may_go_on(self, data: bytes, end: int) -> bool:
        """Whether a record could go on past a line's end. This is told without parsing what is before.

        Inside a quoted cell all quotes are doubled, so the last single one must be able to open a cell.
        """
        if self.escape and data[max(end - 3, 0) : end].rstrip(b"\r\n").endswith(self.escape.encode()):
            return True
        while self._quote and (last := data.rfind(self._quote, 0, end)) >= 0:
            end = data.rfind(b"\n", 0, max(last - _WINDOW, 0)) + 1
            text = data[end : last + 1]
            if self.escape:
                text = re.sub(f"{re.escape(self.escape)}[^\r\n]".encode(), b"x", text)
            before, single, _ = text.replace(self._quote * 2, b"").rpartition(self._quote)
            if single:
                return before[-1:] in b"\r\n" + self._separator + self._padding
        return False

    def widths(self, data: bytes) -> list[int]:
        """Return roughly how many cells each record has, but for those of one cell. This is quick."""
        marks = data.translate(None, self._not_marks)
        if self._quote:
            marks = b"".join(marks.split(self._quote)[::2])
        return [len(separators) + 1 for separators in marks.splitlines() if separators]

    def cells_in_line(self, line: bytes) -> int:
        """Return how many cells a physical line would have, if a stray quote in it were plain text."""
        return self._whole_quoted.sub(b"", line).count(self._separator) + 1

    def is_free_text(self, raw: bytes, cells: list[bytes], header: bytes) -> bool:
        """Whether half of a record's lines, though as wide as rows, have a sign that they are no rows.

        One sign is a space after a separator, where the record and the header have none outside quotes.
        The other is words in a column in which the record has a number, a date or the like.
        """
        spaced = self._separator + b" "
        is_padded = any(spaced in self._whole_quoted.sub(b"", each) for each in (raw, header))
        typed = [index for index, cell in enumerate(cells) if is_value(_decode_leniently(cell))]

        def is_prose(line: bytes) -> bool:
            line = self._whole_quoted.sub(b"", line)
            pieces = line.split(self._separator)
            under_values = [
                _decode_leniently(pieces[n].strip(b" " + self._quote)) for n in typed if n < len(pieces)
            ]
            return (spaced in line and not is_padded) or any(map(_is_words, under_values))

        lines = [line for line in raw.splitlines() if not self.is_blank(line)]
        return 2 * sum(map(is_prose, lines)) >= len(lines)

    def is_blank_row(self, raw: bytes) -> bool:
        """Whether a row is no record. Quotes make it one, unless each of several cells is empty quotes."""
        if not self.is_blank(raw):
            return False
        has_quote = bool(self._quote) and self._quote in raw
        return not has_quote or self._quoted_blank.fullmatch(raw.rstrip(b"\r\n\x1a")) is not None

    def is_blank(self, line: bytes) -> bool:
        """Whether a physical line has nothing but spaces, separators and quotes."""
        return not line.strip(b" \t\r\n\x1a" + self._separator + self._quote)

    def rows(
        self, data: bytes, start: int, line: int, options: ReadOptions
    ) -> Iterator[tuple[Row, int, int]]:
        """Yield the rows that are not blank, each with the offsets of its start and end."""
        first_line, blank = options.header_lines.start, 0
        while start < len(data):
            parsed = self.parse(data, start, options.max_columns)
            if parsed.cells and line < first_line:  # what is above the header need not be CSV
                parsed.end = LINE.match(data, start).end()  # type: ignore[union-attr]
            raw = data[start : parsed.end]
            is_only_name = start == 0 and raw.rstrip() == self._quote * 2 != b""
            if not self.is_blank(raw) or any(parsed.cells or ()) or is_only_name:
                cells = parsed.cells or raw.rstrip().split(self._separator)
                decode = bytes.decode if raw.isascii() else _decode_leniently
                texts = list(map(decode, cells))
                if not options.keep_formulas and b'="' in raw:
                    texts = list(map(text_formulas.unwrapped, texts))
                spaced = raw.count(self._separator + b" ") >= len(cells) - 1 > 0
                quoted = bool(self._quote) and raw.startswith(self._quote)
                yield Row(line, texts, spaced, quoted, blank), start, parsed.end
                blank = 0
            else:
                blank = max(blank, len(parsed.cells or ()))
            line, start = line + len(raw.splitlines()), parsed.end


def find_separator(name: str, head: bytes, options: ReadOptions, expected: Sequence[str]) -> str:
    """Return the separator with which the header matches the schema, or else most rows are equally wide."""
    bare = outside_quotes(head, options)
    present = [
        each for each in SEPARATORS if each.encode() in bare and each not in (options.quote, options.escape)
    ]
    if present == [","]:
        return ","
    scores = {}
    for separator in present:
        rows = (
            row
            if separator.encode() in outside_quotes(head[start:end], options)
            else Row(row.line, [row.first])
            for row, start, end in CsvDialect(separator, options).rows(head, 0, 1, options)
            if row.line >= options.header_lines.stop - 1
        )
        scores[separator] = _score(list(islice(rows, SAMPLE_ROWS)), options, expected)
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    if not ranked or not any(scores[ranked[0]]):
        return ","
    if len(ranked) > 1 and scores[ranked[0]] == scores[ranked[1]]:
        raise RowmillError.public(
            f"{name} could be separated by {ranked[0]!r} or by {ranked[1]!r}: pass --separator"
        )
    return ranked[0]


def outside_quotes(head: bytes, options: ReadOptions) -> bytes:
    """Return some lines without their quoted cells, whichever of the usual separators parts those."""
    if len(options.quote) != 1 or options.quote.encode() not in head:
        return head
    quote, edge = re.escape(options.quote), f"[^{SEPARATORS} \r\n]"
    escape = re.escape(options.escape) if options.escape not in (None, options.quote) else ""
    inside = f"(?:[^{quote}{escape}]++|{quote}{quote}{f'|{escape}.' if escape else ''})*+"
    return re.sub(f"(?<!{edge}){quote}{inside}{quote}(?!{edge})".encode(), b"x", head, flags=re.DOTALL)


def _score(rows: list[Row], options: ReadOptions, expected: Sequence[str]) -> tuple[int, int]:
    if not rows:
        return 0, 0
    matching = matching_row(rows, expected)
    index = 0 if options.header_row is not None else first_wide_row(rows) if matching is None else matching
    header, below = rows[index], rows[index + 1 :]
    if len(header.cells) == 1:
        return 0, 0
    widths = Counter(len(row.cells) for row in below if len(row.cells) > 1)
    fewest = 2 if omits_last_cells(header, below) else header.width
    fitting = sum(len(row.cells) >= fewest and row.width <= header.width for row in below)
    names = 0 if matching is None else len(match_names(expected, header.cells))
    return names, max([fitting + 1, *widths.values()])


def _is_words(cell: str) -> bool:
    return not (is_value(cell) or is_missing(cell) or re.search(r"\d", cell))


def _decode_leniently(cell: bytes) -> str:
    return cell.decode(errors="surrogateescape")


def _character(option: str, given: str | None) -> str:
    if not given or len(given) != 1 or not given.isascii() or given in "\r\n\0\x1a" or given.isalnum():
        raise UsageError(f"--{option} takes one ASCII mark, such as ';' or '\\', not {given!r}", option)
    return given
