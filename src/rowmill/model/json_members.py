"""Cutting lines of JSON into a column for each key, which holds each value's JSON text.

Polars' own decoder forces values into a type and drops digits. Here one pattern, made from a sample of the
lines, both proves that a line is an object of known keys and takes out its values' texts. The lines that it
does not match get a pattern of their own or, if they are few, are left to the caller.
"""

import json
import re
from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any, NamedTuple, Self

import polars as pl
from msgspec import Struct

from rowmill.model import json_patterns, nested, values
from rowmill.model.json_patterns import literal
from rowmill.model.values import Record

SAMPLE_LINES = 64
MAX_KEYS = 400
MAX_DEPTH = 8
MAX_LAYOUTS = 6
MIN_LINES_A_LAYOUT = 200
MAX_NUMBER_LENGTH = 4000
"""Limits on what is taken apart here."""
MAX_GROUPS = 15
MAX_STATES = 900
"""The engine reads a pattern in one pass only if it has up to 16 groups, and a table of under 1 MB."""
_STATES_A_VALUE, _STATES_A_LEVEL = 36, 14

_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
_SPACING = re.compile(r'(\{[ \t]*)""([ \t]*:[ \t]*)(?:.*?([ \t]*,[ \t]*)")?.*?([ \t]*\})')

Members = dict[str, pl.Series]
"""For each key, its value's JSON text in each line. It is null where a line lacks the key."""


class Key(Struct, frozen=True):
    name: str
    written: str
    """The key as the lines have it, with its quotes and its colon."""
    depth: int
    """How deep the arrays and objects in its values go."""


class LineLayout(Struct, frozen=True):
    """How the lines of a sample are written: their keys, in the usual order, and their spacing."""

    keys: list[Key]
    opening: str
    comma: str
    closing: str

    @classmethod
    def of(cls, lines: pl.Series) -> Self | None:
        """Return the layout of a sample of the lines. None if it has no keys, or too many."""
        sample = lines.gather_every(max(len(lines) // SAMPLE_LINES, 1)).cast(pl.Binary).to_list()
        records, _ = values.decode_records(sample)
        longest = max(range(len(records)), key=lambda index: len(records[index]))
        spacing = _SPACING.fullmatch(_STRING.sub('""', sample[longest].decode()))
        if not (spacing and 0 < len(names := _in_usual_order(records)) <= MAX_KEYS):
            return None
        opening, colon, comma, closing = spacing.groups(",")
        is_ascii = all(map(bytes.isascii, sample))
        keys = [
            Key(
                name,
                json.dumps(name, ensure_ascii=is_ascii) + colon,
                _depth([each.get(name) for each in records]),
            )
            for name in names
        ]
        return cls(keys, opening, comma, closing)

    def cut(self, lines: pl.Series) -> tuple[Members, pl.Series]:
        """Return the members of the lines, and which lines are proven to be just those members.

        The insides of arrays and objects are not proven.
        """
        members, rest, runs = Members(), lines, list(self._runs())
        for number, keys in enumerate(runs, 1):
            keys, is_last = sorted(keys, key=lambda key: key.written), number == len(runs)
            member = json_patterns.one_of({key.written: f"({_value(key.depth)})" for key in keys})
            pattern = f"(?:{member}(?:{literal(self.comma)}|{literal(self.closing)}$))*"
            pattern = literal(self.opening) + pattern if number == 1 else pattern
            groups = rest.str.extract_groups(f"^{pattern}$" if is_last else f"^({pattern})")
            texts = list(nested.members_of(groups).values())
            rest = rest if is_last else rest.str.strip_prefix(texts.pop(0))
            members |= {key.name: text for key, text in zip(keys, texts, strict=True)}
        return members, self._is_whole(lines, members)

    def is_in_order(self, lines: pl.Series, members: Members) -> pl.Series:
        """Which lines have only keys of this layout, in its order."""
        parts = [key.written + pl.lit(members[key.name]) for key in self.keys]
        inside = pl.concat_str(parts, separator=self.comma, ignore_nulls=True)
        bare = pl.lit(lines).str.strip_prefix(self.opening).str.strip_suffix(self.closing)
        return pl.select(inside == bare).to_series()

    def _runs(self) -> Iterator[list[Key]]:
        """Yield the keys in runs that fit one pattern. Within a run, a line's keys may have any order."""
        run, states = list[Key](), 0
        for key in self.keys:
            own = len(key.written.encode()) + _STATES_A_VALUE + _STATES_A_LEVEL * key.depth
            if run and (len(run) == MAX_GROUPS or states + own > MAX_STATES):
                yield run
                run, states = [], 0
            run.append(key)
            states += own
        yield run

    def _is_whole(self, lines: pl.Series, members: Members) -> pl.Series:
        """Which lines are as long as their members. One that has a key twice is longer."""
        sizes = (
            pl.lit(members[key.name]).str.len_bytes() + len(key.written.encode() + self.comma.encode())
            for key in self.keys
        )
        size = pl.sum_horizontal(sizes) + len(self.opening) + len(self.closing)
        line = pl.lit(lines)
        is_whole = (size == line.str.len_bytes() + len(self.comma)) & line.str.ends_with(self.closing)
        return pl.select(is_whole).to_series()


class Cut(NamedTuple):
    members: Members
    """The members of the lines that are proven."""
    left: pl.Series
    """The indexes of the other lines."""
    layout: LineLayout
    """The first layout that was tried."""
    has_escapes: bool
    nested_keys: set[str]
    """The keys that may have arrays or objects."""


def cut(lines: pl.Series) -> Cut | None:
    """Take lines of JSON apart. None if most have no layout that pays."""
    members, first, nested_keys = Members(), None, set[str]()
    left = pl.int_range(len(lines), dtype=pl.UInt32, eager=True)
    has_escapes = lines.str.contains("\\", literal=True)
    is_unreadable = _are_unreadable(lines, has_escapes)
    for _ in range(MAX_LAYOUTS):
        some = lines.gather(left) if first else lines
        if not (layout := LineLayout.of(some)):
            break
        found, is_proven = layout.cut(some)
        nested_keys.update(key.name for key in layout.keys if key.depth)
        is_proven &= ~(is_unreadable.gather(left) if first else is_unreadable)
        if first:
            proven = {name: texts.filter(is_proven) for name, texts in found.items()}
            put_members(members, proven, left.filter(is_proven), len(lines))
        else:
            members = {name: nested.only_where(is_proven, texts) for name, texts in found.items()}
        first, left = first or layout, left.filter(~is_proven)
        if len(left) < MIN_LINES_A_LAYOUT or 5 * len(left) > 4 * len(some) or len(members) > MAX_KEYS:
            break
    return (
        Cut(members, left, first, has_escapes.any(), nested_keys)
        if first and 2 * len(left) <= len(lines)
        else None
    )


def put_members(members: Members, new: Members, indexes: pl.Series, size: int) -> None:
    """Set the members of the lines at these indexes, among `size` lines."""
    for name, texts in new.items():
        old = members[name].clone() if name in members else pl.Series(dtype=pl.String).clear(size)
        members[name] = old.scatter(indexes, texts)


def _are_unreadable(lines: pl.Series, has_escapes: pl.Series) -> pl.Series:
    """Which lines have what the patterns let through: a bad escape, or a number too long to read."""
    found = has_escapes
    if has_escapes.any():
        found = ~nested.only_where(has_escapes, lines).str.contains(json_patterns.VALID_ESCAPES)
    if (is_long := lines.str.len_bytes() > MAX_NUMBER_LENGTH).any():
        found |= nested.only_where(is_long, lines).str.contains("[0-9]{100}")
    return found.fill_null(False)


def _value(depth: int) -> str:
    return f"{json_patterns.SCALAR}|{json_patterns.extent(depth)}" if depth else json_patterns.SCALAR


def _depth(given: Sequence[Any]) -> int:
    for depth in range(MAX_DEPTH):
        if not (containers := [each for each in given if type(each) in (dict, list)]):
            return depth
        given = [inner for each in containers for inner in (each.values() if type(each) is dict else each)]
    return MAX_DEPTH


def _in_usual_order(records: Sequence[Record]) -> list[str]:
    """Return every key of the records, in an order that each record has, if there is one."""
    orders = dict.fromkeys(map(tuple, records))
    names = dict.fromkeys((name for order in orders for name in order), ())
    sorter = TopologicalSorter[str](names)
    for order in orders:
        for earlier, later in pairwise(order):
            sorter.add(later, earlier)
    try:
        return list(sorter.static_order())
    except CycleError:
        return list(names)
