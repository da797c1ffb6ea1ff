"""Regular expressions run over a whole source without holding it, and the line of what they find."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain

from rowmill.descriptors.grammars.base import Reading
from rowmill.descriptors.grammars.text import MAX_LENGTH, too_long, where
from rowmill.model.errors import RowmillError
from rowmill.support.patterns import MatchTimeout, TimedPattern

Pattern = re.Pattern[str] | TimedPattern
"""A descriptor's own pattern has a time limit. A default needs none."""

AHEAD = 1 << 20
"""How many characters a pattern is sure to see beyond the start of a match."""

_BEHIND = 1 << 10
_CARRIAGE_RETURN = re.compile(r"\r|\\r|\\x0[dD]|\\015")


class Scanner:
    """One source's text, without its comments. Line ends become \\n, unless a pattern spells out \\r."""

    def __init__(
        self,
        blocks: Iterable[tuple[int, list[str]]],
        reading: Reading,
        patterns: Iterable[Pattern | None],
        comment: Pattern | None = None,
    ) -> None:
        self._reading = reading
        self._keeps_ends = any(_CARRIAGE_RETURN.search(each.pattern) for each in (*patterns, comment) if each)
        self._line = 1
        self._passed = 0
        self._end = "\n"
        self._removed: deque[tuple[int, int]] = deque()
        """Where comments that took line ends were, and how many they took."""
        texts = self._texts(blocks)
        self._source = self._without(comment, texts) if comment else texts

    def split(self, pattern: Pattern) -> Iterator[tuple[str, str]]:
        """The text before each match, and the match; last, the rest and "". Give both to `advance`."""
        held: list[str] = []
        for before, found in self._pieces(pattern, self._source):
            if found is None:
                held.append(before)
                if sum(map(len, held)) > MAX_LENGTH:
                    raise too_long(self._reading, self._line)
            else:
                yield "".join([*held, before]) if held else before, found
                held.clear()
        yield "".join(held), ""

    def advance(self, text: str) -> int:
        """Returns the line on which the text's first visible character is."""
        blank = len(text) - len(text.lstrip())
        while self._removed and self._removed[0][0] <= self._passed + blank:
            self._line += self._removed.popleft()[1]
        line = self._line + text.count(self._end, 0, blank)
        self._line += text.count(self._end)
        self._passed += len(text)
        return line

    def _texts(self, blocks: Iterable[tuple[int, list[str]]]) -> Iterator[str]:
        for number, (first, lines) in enumerate(blocks):
            if number == 0:
                self._line = first
                self._end = "\r" if self._keeps_ends and lines[0].endswith("\r") else "\n"
            text = "".join(lines)
            yield text if self._keeps_ends else text.replace("\r\n", "\n").replace("\r", "\n")

    def _without(self, comment: Pattern, texts: Iterable[str]) -> Iterator[str]:
        kept: list[str] = []
        size = 0
        for before, found in self._pieces(comment, texts):
            kept.append(before)
            size += len(before)
            if found is None:
                yield "".join(kept)
                kept.clear()
            elif ends := found.count(self._end):
                self._removed.append((size, ends))

    def _pieces(self, pattern: Pattern, texts: Iterable[str]) -> Iterator[tuple[str, str | None]]:
        """Text, and the match after it; None where a window ends. A match near its end waits for the next."""
        window, at = "", 0
        for text in chain(texts, [None]):
            window += text or ""
            if text is not None and len(window) - at < 2 * AHEAD:
                continue
            settled = len(window) if text is None else len(window) - AHEAD
            for found in self._matches(pattern, window, at):
                start, end = found.span()
                if end > settled:
                    settled = min(start, settled)
                    break
                yield window[at:start], found[0]
                at = end
            yield window[at:settled], None
            if len(window) - settled > MAX_LENGTH + AHEAD:
                raise too_long(self._reading, self._line)
            at = min(settled, _BEHIND)
            window = window[settled - at :]

    def _matches(self, pattern: Pattern, window: str, start: int) -> Iterator[re.Match[str]]:
        """Without these matches it is not known where records end, so a timeout fails the source."""
        try:
            return pattern.finditer(window, start)
        except MatchTimeout:
            raise RowmillError.public(
                f"{where(self._reading, self._line)}: from here on, the pattern {pattern.pattern} takes too "
                "long to match. Write it without nested repeats"
            ) from None
