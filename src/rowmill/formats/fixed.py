"""Fixed-width text: each field of the schema takes its `width` in characters, in the schema's order."""

import re
from collections.abc import Iterator, Sequence

import polars as pl

from rowmill.formats.base import Input, ReadOptions
from rowmill.formats.cell_kinds import is_value
from rowmill.formats.fixed_checks import PADDING, Alignment, Place, places_of
from rowmill.formats.header import SAMPLE_ROWS
from rowmill.formats.text import LineParser, Parsed, TextReader, Top, is_ebcdic, rows_of
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.names import folded
from rowmill.model.protocols import Context
from rowmill.model.reject import Fault
from rowmill.model.schema import Field, Schema

_MIN_BLOCKED = 1 << 15
"""Characters beyond two records after which EBCDIC without a line end is known to have none."""
_RULE = re.compile(r"[ +|]*(?:--|==)[-=+| ]*")
_REPEATED_TOP = Fault("repeats the header, or the rule under it")


class FixedReader(TextReader):
    has_totals = True
    sample_size = SAMPLE_ROWS

    def __init__(self, options: ReadOptions, context: Context) -> None:
        super().__init__(options, context)
        self._places = places_of(_fields_with_widths(context.schemas))
        if (width := self._places[-1].end) > options.max_record_bytes:
            raise UsageError(f"the schema's widths add up to {width:,}, more than --max-record-bytes allows")

    def text_of(self, data: Input) -> Iterator[bytes]:
        blocks = super().text_of(data)
        return (
            _unblocked(data.name, blocks, self._places[-1].end)
            if is_ebcdic(self.options.encoding)
            else blocks
        )

    def find_top(self, name: str, lines: list[str]) -> Top:
        is_told = self.options.header_row is not None
        number = min(self.header_end, len(lines)) if is_told else self._header_line(name, lines)
        header = lines[number - 1] if number else ""
        self._refuse_other_order(name, header)
        has_rule = bool(number) and any(map(_RULE.fullmatch, lines[number : number + 1]))
        span, is_known = number + has_rule, self._names_the_fields(header)
        parser = _FixedParser(
            self._places,
            Alignment(self._places, lines[span:], self.options.encoding),
            [line.rstrip(PADDING) for line in lines[max(number - 1, 0) : span]],
            self.options.keep_padding,
        )
        above = [row for row in rows_of(lines[: number - is_known]) if not _RULE.fullmatch(row.first)]
        return Top(parser, span, header if is_known else None, above)

    def _header_line(self, name: str, lines: list[str]) -> int:
        """Return the line that names the fields, or is first and has a rule under it; or else 0."""
        rows = [row for row in rows_of(lines) if not _RULE.fullmatch(row.first)]
        for row in rows:
            if self._names_the_fields(lines[row.line - 1]):
                if row is rows[0]:
                    return row.line
                raise RowmillError.public(
                    f"{name}: line {row.line:,} names the fields, but the lines above it could be records. "
                    f"Pass --header-row {row.line} to pass over them, or 0 if there is no header"
                )
        for row in rows[:1]:
            has_rule = any(map(_RULE.fullmatch, lines[row.line : row.line + 1]))
            if has_rule and not any(map(is_value, row.first.split())):
                return row.line
        return 0

    def _names_the_fields(self, line: str) -> bool:
        """Whether a line has all the names, or more than half of them in their places, cut to fit."""
        names = [folded(place.name) for place in self._places]
        if folded(line) == "".join(names) or sorted(map(folded, line.split())) == sorted(names):
            return True
        named = 0
        for name, place in zip(names, self._places, strict=True):
            cell = line[place.start : place.end].strip()
            is_cut = len(cell) >= max(place.end - place.start - 1, 2) and name.startswith(folded(cell))
            named += is_cut or folded(cell) == name
        return 2 * named > len(names)

    def _refuse_other_order(self, name: str, header: str) -> None:
        names, words = [folded(place.name) for place in self._places], list(map(folded, header.split()))
        if words != names and sorted(words) == sorted(names):
            raise RowmillError.public(
                f"{name}: the header has the fields in another order than the schema, "
                "whose order says where each is in a line"
            )


class _FixedParser(LineParser):
    format = "fixed"

    def __init__(
        self, places: list[Place], alignment: Alignment, top: list[str], keeps_padding: bool
    ) -> None:
        """`top` has the header and its rule, without the spaces after them."""
        self._places, self._alignment, self._top, self._keeps_padding = places, alignment, top, keeps_padding

    def parse(self, lines: pl.Series) -> Parsed:
        faults = self._alignment.faults(lines)
        if self._top:
            faults |= dict.fromkeys(
                lines.str.strip_chars_end(PADDING).is_in(self._top).arg_true(), _REPEATED_TOP
            )
        if self._keeps_padding:  # an editor may have stripped some
            lines = lines.str.pad_end(self._places[-1].end)
        # A character's place takes a walk along the line to find, and a byte's does not.
        is_ascii = (lines.str.len_bytes() == lines.str.len_chars()).all()
        line = pl.first().bin if is_ascii else pl.first().str
        cells = [line.slice(place.start, place.end - place.start).cast(pl.String) for place in self._places]
        if not self._keeps_padding:
            has_tabs = lines.str.contains("\t", literal=True).any()  # one character is quicker to strip
            cells = [cell.str.strip_chars(PADDING if has_tabs else " ") for cell in cells]
        source = (lines.cast(pl.Binary) if is_ascii else lines).to_frame()
        query = source.lazy().select(cell.alias(str(number)) for number, cell in enumerate(cells))
        columns = query.collect(engine="in-memory")
        return {place.name: column for place, column in zip(self._places, columns, strict=True)}, faults


def _fields_with_widths(schemas: Sequence[Schema]) -> Sequence[Field]:
    """Return the fields of the first schema that has widths. Raises `UsageError` if a field lacks one."""
    if not schemas:
        raise UsageError("--format fixed needs --schema, with a width on each field", "format")
    schema = next((each for each in schemas if any(field.width for field in each.fields)), schemas[0])
    if lacking := [field.name for field in schema.fields if field.width is None]:
        raise UsageError(
            f"--format fixed needs a width on each field: the schema has none for {', '.join(lacking[:10])}"
        )
    return schema.fields


def _unblocked(name: str, blocks: Iterator[bytes], width: int) -> Iterator[bytes]:
    """Yield lines for records that have no line ends, as a mainframe stores them. Other text is unchanged."""
    held, is_blocked = "", False
    for block in blocks:
        held += block.decode()
        if not is_blocked and ("\n" in held or "\r" in held):
            yield held.encode()
            yield from blocks
            return
        is_blocked |= len(held) > 2 * width + _MIN_BLOCKED
        if not block:
            yield block
        elif is_blocked:
            end = len(held) - len(held) % width
            yield _cut(name, held[:end], width)
            held = held[end:]
    is_one_line = len(held) <= width and not is_blocked
    yield held.encode() if is_one_line else _cut(name, held, width)


def _cut(name: str, text: str, width: int) -> bytes:
    if len(text) % width or "\n" in text or "\r" in text:
        raise RowmillError.public(
            f"{name} has neither lines nor whole records of {width:,} characters: "
            "make the schema's widths add up to the record length"
        )
    return "".join(text[start : start + width] + "\n" for start in range(0, len(text), width)).encode()
