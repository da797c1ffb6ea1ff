"""Users' patterns for text lines. The `regex` package defines what one means; Polars runs the plain ones."""

import re
from functools import lru_cache

import polars as pl
from msgspec import Struct

from rowmill.formats.text import LineParser, Parsed
from rowmill.model.errors import UsageError
from rowmill.model.lineage import Copy, Lineage
from rowmill.model.reject import Fault
from rowmill.support.patterns import MatchTimeout, TimedPattern

MAX_SIZE = 200_000
"""The most parts that a pattern may have once its repeats are written out, as `regex` does to compile it."""

NO_MATCH = Fault("does not match the pattern")
TOO_SLOW = Fault("takes too long to match the pattern: write it without nested repeats")

_TOKEN = re.compile(
    r"""(?P<repeat>(?:[*+?]|\{(?P<least>[0-9]+)(?:,[0-9]*)?\})\??)
      | (?P<open>\((?:\?:|\?P?<[A-Za-z_][A-Za-z0-9_]*>)?)
      | (?P<close>\))
      | (?P<atom>\[\^?\]?(?:[^\\\]]|\\.)*+\]|\\.|.)""",
    re.VERBOSE | re.DOTALL,
)
_GROUP_NAME = re.compile(r"\(\?P?<(\w+)>")
_ESCAPE = r"\\[dDsSwWt !-/:;=?@\[-`{-~]"
_RANGE = r"[0-9A-Za-z]-[0-9A-Za-z]"
_PLAIN_ATOM = re.compile(
    rf"{_ESCAPE}|[^\\\[{{]|\[\^?+-?(?:{_RANGE}|{_ESCAPE}|(?!&&|~~|\|\|)[^-\\\[\]])++-?\]"
)
"""A character, escape or class that both engines read alike. In a class, Polars has operators such as &&."""
UNSETTLED = r"\P{Age=12.0}"
"""Characters so new that one engine may know them as letters or digits, and the other not."""


class PatternParser(LineParser):
    """Gives a field for each named group of a pattern, which must match the whole line."""

    format = "lines"

    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        self._names, self._is_plain = _study(pattern)
        self.lineage = _overlaps(pattern, self._names)

    def parse(self, lines: pl.Series) -> Parsed:
        if not self._is_plain:
            return self.parse_exactly(lines)
        groups = lines.str.extract_groups(_anchored(self._pattern)).struct.unnest()
        columns = {name: groups[name] for name in self._names}
        faults = dict.fromkeys(groups.to_series(0).is_null().arg_true(), NO_MATCH)
        not_ascii = (lines.str.len_bytes() != lines.str.len_chars()).arg_true()
        if len(odd := not_ascii.filter(lines.gather(not_ascii).str.contains(UNSETTLED))):
            exact, own = self.parse_exactly(lines.gather(odd))
            columns = {name: columns[name].scatter(odd, exact[name]) for name in columns}
            indexes = odd.to_list()
            faults = dict.fromkeys(faults.keys() - indexes, NO_MATCH)
            faults |= {indexes[at]: fault for at, fault in own.items()}
        return columns, faults

    def parse_exactly(self, lines: pl.Series) -> Parsed:
        """Return what `parse` does, one line at a time. This is the definition."""
        timed, nothing = _compiled(self._pattern), dict.fromkeys(self._names)
        records, faults = [], {}
        for index, line in enumerate(lines.to_list()):
            try:
                if (record := timed.named_groups(line)) is None:
                    faults[index] = NO_MATCH
            except MatchTimeout:
                record, faults[index] = None, TOO_SLOW
            records.append(record or nothing)
        columns = {name: [record[name] for record in records] for name in self._names}
        return {name: pl.Series(column, dtype=pl.String) for name, column in columns.items()}, faults


class _Group(Struct):
    """A group that is open where the scan of a pattern stands."""

    start: int
    size: int = 0


@lru_cache(maxsize=16)
def _compiled(pattern: str) -> TimedPattern:
    """Return one object for all the batches of a process, so that slow lines share one reserve of time."""
    return TimedPattern(pattern)


@lru_cache(maxsize=16)
def _study(pattern: str) -> tuple[list[str], bool]:
    """Return the names of a pattern's groups, and whether Polars can run it. Raises `UsageError`."""
    size, repeated = _scan(pattern)
    if size > MAX_SIZE:
        raise UsageError("--pattern repeats too much: use smaller counts, or * for a count", "pattern")
    try:
        names = _compiled(pattern).group_names
    except re.error as error:
        raise UsageError(f"--pattern is not a regular expression: {error}", "pattern") from None
    except RecursionError:
        raise UsageError("--pattern has too many groups inside one another", "pattern") from None
    if not names:
        raise UsageError(
            "--pattern has no named group: name each field, as in (?<level>\\w+), or give combined or common",
            "pattern",
        )
    if repeated is None:
        return names, False
    try:
        found = pl.Series([""]).str.extract_groups(_anchored(pattern))
        if not set(names) <= set(found.struct.fields):  # Polars forgets a group that is repeated 0 times
            return names, False
        # The engines keep different captures after a round of a repeat that matches nothing.
        return names, not any(pl.Series([""]).str.contains(group).item() for group in repeated)
    except pl.exceptions.ComputeError:
        return names, False


def _scan(pattern: str) -> tuple[int, list[str] | None]:
    """Return a pattern's size, and its repeated groups, which are None unless its syntax is plain."""
    groups, repeated = [_Group(0)], list[str]()
    is_plain, last_size = pattern.isprintable(), 0
    last_text: str | None = None
    """What a repeat would apply to here."""
    for token in _TOKEN.finditer(pattern):
        if token["repeat"]:
            is_plain &= last_text not in (None, "^", "$")
            if last_text and last_text.startswith("("):
                repeated.append(last_text)
            least = int((token["least"] or "0").lstrip("0")[:10] or 0) + (token[0][0] == "+")
            groups[-1].size += last_size * least
            last_text = None
        elif token["open"]:
            groups.append(_Group(token.start()))
            last_text, last_size = None, 0
        elif token["close"] and len(groups) > 1:
            group = groups.pop()
            last_text, last_size = pattern[group.start : token.end()], min(group.size + 1, MAX_SIZE + 1)
            groups[-1].size += last_size
        else:
            is_plain &= bool(_PLAIN_ATOM.fullmatch(token[0]))
            # With the flag x, a repeat may stand apart from its group.
            last_text, last_size = token[0], max(last_size, 1) if token[0].isspace() else 1
            groups[-1].size += 1
    return sum(group.size for group in groups), repeated if is_plain else None


def _overlaps(pattern: str, names: list[str]) -> Lineage:
    """Return which groups hold one another's text, so that encrypting one encrypts the others."""
    around: list[list[str]] = []
    inner_and_outer = []
    for token in _TOKEN.finditer(pattern):
        if token["open"]:
            name = _GROUP_NAME.match(pattern, token.start())
            if name:
                inner_and_outer += [(name[1], outer) for group in around for outer in group]
            # What a lookaround captures may be part of any other group.
            looks_around = pattern.startswith(("(?=", "(?<="), token.start())
            around.append(names if looks_around else [name[1]] if name else [])
        elif token["close"] and around:
            around.pop()
    # Inward first: a mark that has spread outward must not come back in to a group's neighbours.
    inward = [Copy((inner,), ((outer,),)) for inner, outer in inner_and_outer]
    return (*inward, *(Copy((outer,), ((inner,),)) for inner, outer in inner_and_outer))


def _anchored(pattern: str) -> str:
    """Return a pattern for a whole line. Its first group is empty, and is null only if there is no match."""
    return f"^()(?:{pattern})$"
