"""Finds the lines of fixed-width text whose values are not where the schema's widths say.

Editors strip trailing spaces, so a short line is no fault in itself. The first lines of the input show how
its values are aligned, and so whether a short line has lost more than spaces.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

import polars as pl
from msgspec import Struct

from rowmill.model.reject import Fault
from rowmill.model.schema import Field
from rowmill.model.values import quoted

PADDING = " \t"
MIN_AGREEING = 3
"""How many values must show an alignment for it to count."""

_NUMBER = re.compile(r" *[-+]?[0-9][0-9.,]* *")
_ZERO_PADDED = re.compile(r"[-+]?0[0-9]")
_TAB = Fault("has a tab, which shifts the fields after it: replace it with spaces")
_IN_BYTES = Fault("seems to have its widths in bytes, not characters: pad it with spaces")


class Place(Struct, frozen=True):
    """A field, and the characters of a line that it takes."""

    field: Field
    start: int
    end: int

    @property
    def name(self) -> str:
        return self.field.alias or self.field.name


def places_of(fields: Sequence[Field]) -> list[Place]:
    edges = [0, *accumulate(field.width or 0 for field in fields)]
    return list(map(Place, fields, edges, edges[1:]))


class Alignment:
    """How an input's values stand in their fields, as a sample of its lines shows."""

    def __init__(self, places: list[Place], sample: list[str], encoding: str | None) -> None:
        self._places, self._width = places, places[-1].end
        self._encoding = _multibyte(encoding)
        sample = [line for line in sample if line.strip() and "\t" not in line]
        full = [line for line in sample if len(line) >= self._width]
        is_padded = 2 * len(full) > len(sample) and any(line.endswith(" ") for line in full)
        self._cut_in: dict[int, Place] = {}
        """For each length at which a line would be cut, the field that it is cut in."""
        for place in places:
            if edge := _edge_of(place, sample, is_padded):
                self._cut_in |= dict.fromkeys(range(place.start + 1, edge), place)
        self._usual_joints = {joint for line in filter(str.isascii, sample) for joint in self._joints(line)}

    def faults(self, lines: pl.Series) -> dict[int, Fault]:
        lengths = lines.str.len_chars()
        faults: dict[int, Fault] = {}
        if len(long := (lengths > self._width).arg_true()):
            rests = lines.gather(long).str.slice(self._width).str.strip_chars(PADDING)
            for index, rest in zip(long.filter(rests != ""), rests.filter(rests != ""), strict=True):
                faults[index] = Fault(
                    f"has text past the last field, which ends at character {self._width:,}",
                    detail=quoted(rest),
                )
        is_short = lengths < self._width
        if self._cut_in and is_short.any():
            for index in lengths.is_in(list(self._cut_in)).arg_true():
                faults[index] = Fault("the line ends inside this field", self._cut_in[lengths[index]].name)
        if self._encoding and len(wide := (is_short & (lines.str.len_bytes() != lengths)).arg_true()):
            for index, line in zip(wide.to_list(), lines.gather(wide).to_list(), strict=True):
                if self._is_in_bytes(line, self._encoding):
                    faults[index] = _IN_BYTES
        # A line of the full width has room for each tab as one character.
        if len(tabbed := (lines.str.contains("\t", literal=True) & (lengths != self._width)).arg_true()):
            is_inside = lines.gather(tabbed).str.contains(f"\t[{PADDING}]*[^{PADDING}]")
            faults |= dict.fromkeys(tabbed.filter(is_inside), _TAB)
        return faults

    def _is_in_bytes(self, line: str, encoding: str) -> bool:
        """Whether a short line gives other values if its widths count bytes, and fits better that way."""
        if line[: self._places[-1].start].isascii():
            return False
        data = line.encode(encoding, "replace")
        if len(data.rstrip()) > self._width:
            return False
        try:
            cells = [data[place.start : place.end].decode(encoding).strip() for place in self._places]
        except UnicodeDecodeError:
            return False
        if cells == [line[place.start : place.end].strip() for place in self._places]:
            return False
        by_characters, by_bytes = self._oddness(line), self._oddness(data.decode("latin-1"))
        return by_bytes < by_characters or (by_bytes == by_characters and len(data) == self._width)

    def _oddness(self, line: str) -> tuple[int, int]:
        """Count a line's joints that no ASCII line of the sample has, and those of them that cut a word."""
        odd = self._joints(line) - self._usual_joints
        return len(odd), sum(before and after for _, before, after in odd)

    def _joints(self, line: str) -> set[tuple[int, bool, bool]]:
        """Return each field's end, with whether there is text just before it, and just after it."""
        ends = (place.end for place in self._places)
        return {(end, line[end - 1 : end] not in " ", line[end : end + 1] not in " ") for end in ends}


def _edge_of(place: Place, sample: list[str], is_padded: bool) -> int | None:
    """Return where the numbers or times of a field end in a line. None if they may end anywhere.

    `is_padded` says that the lines have kept their trailing spaces.
    """
    field = place.field
    cells = [cell for line in sample if (cell := line[place.start : place.end]).strip()]
    is_time = field.type in ("date", "time", "datetime", "yearmonth")
    is_number = field.type in ("integer", "number", "year") or (cells and all(map(_NUMBER.fullmatch, cells)))
    if not (is_time or is_number) or (is_time and field.format.endswith("%Y")):  # a cut year is no year
        return None
    if not cells or is_padded:
        return place.end
    starts = {len(cell) - len(cell.lstrip()) for cell in cells}
    ends = Counter(len(cell.rstrip()) for cell in cells)
    last = max(ends)
    if is_time:
        return place.start + last if 2 * ends[last] >= len(cells) else None
    is_on_the_left = starts == {0} or (len(starts) == 1 and len(ends) >= MIN_AGREEING)
    if is_on_the_left and not any(map(_ZERO_PADDED.match, cells)):
        return place.end if _fills_field(cells, place.end - place.start) else None
    return place.start + last if ends[last] >= MIN_AGREEING else place.end


def _fills_field(cells: list[str], width: int) -> bool:
    """Whether a field's values take all of its width, but for so few that their lines may be cut."""
    short = sum(len(cell) < width for cell in cells)
    is_rare = short < MIN_AGREEING and MIN_AGREEING * short <= len(cells)
    return is_rare and not any(cell.endswith(" ") for cell in cells)


def _multibyte(encoding: str | None) -> str | None:
    """Return the input's encoding if it has ASCII in one byte, and other characters in several."""
    if encoding is None or " ".encode(encoding).startswith(b"\xef"):  # utf-8-sig writes its mark first
        return "utf-8"
    is_multibyte = (
        len("\u3042".encode(encoding, "ignore")) > 1 or len("\u4e00".encode(encoding, "ignore")) > 1
    )
    return encoding if is_multibyte and " ".encode(encoding) == b" " else None
