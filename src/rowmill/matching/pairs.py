"""Pairs of a contact's value and a candidate's, and the outcome of comparing them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from msgspec import Struct
from rapidfuzz.distance import OSA
from rapidfuzz.process import cpdist

from rowmill.matching.aspects import Level as L
from rowmill.matching.people import Items
from rowmill.matching.values import BLANK, Array, Values


class Outcome(Struct):
    """For each pair."""

    level: Array
    chance: Array

    def at(self, pairs: Array) -> Outcome:
        return Outcome(self.level[pairs], self.chance[pairs])

    def followed_by(self, other: Outcome) -> Outcome:
        return Outcome(np.append(self.level, other.level), np.append(self.chance, other.chance))


Outcomes = dict[str, Outcome]
WHOLE_ADDRESS, AREA = "address", "area"
"""The parts of an address go together, so the chance of all their levels is given once; and that of its
area."""


class Sides:
    """Pairs of a contact's item and one of the reference's."""

    def __init__(self, ours: Items, left: Array, theirs: Items, right: Array) -> None:
        self.ours, self.left, self.theirs, self.right = ours, left, theirs, right

    def __len__(self) -> int:
        return len(self.left)

    def at(self, pairs: Array) -> Sides:
        return Sides(self.ours, self.left[pairs], self.theirs, self.right[pairs])

    def numbers(self, name: str) -> tuple[Array, Array]:
        return self.ours.numbers[name][self.left], self.theirs.numbers[name][self.right]

    def field(self, name: str, their_name: str | None = None) -> Field | None:
        ours, theirs = self.ours.values.get(name), self.theirs.values.get(their_name or name)
        return (
            Field(ours, ours.codes[self.left], theirs, theirs.codes[self.right]) if ours and theirs else None
        )


class Field:
    """One text of each side. `level` begins as missing, the same or different."""

    def __init__(self, ours: Values, left: Array, theirs: Values, right: Array) -> None:
        self.ours, self.left, self.theirs, self.right = ours, left, theirs, right
        self.holders = theirs.counts[right]
        equal = ours.hashes[left] == theirs.hashes[right]
        self.level = (np.where(equal, L.SAME, L.DIFFERENT) * ((left != 0) & (right != 0))).astype(np.uint8)

    def differing(self, among: Array | None = None) -> Array:
        return np.flatnonzero(
            self.level == L.DIFFERENT if among is None else (self.level == L.DIFFERENT) & among
        )

    def texts(self, pairs: Array) -> tuple[list[str], list[str]]:
        return self.ours.texts(self.left[pairs]), self.theirs.texts(self.right[pairs])

    def lengths(self, pairs: Array) -> tuple[Array, Array]:
        ours, theirs = self.ours.arrays["ends"], self.theirs.arrays["ends"]
        left, right = self.left[pairs], self.right[pairs]
        return (ours[left + 1] - ours[left]).astype(np.int32), (theirs[right + 1] - theirs[right]).astype(
            np.int32
        )

    def judge(self, level_of: Callable[[str, str], L], among: Array | None = None) -> None:
        """Of those that differ. It is asked once for each two values."""
        pairs = self.differing(among)
        both = self.left[pairs].astype(np.int64) << 32 | self.right[pairs]
        _, firsts, positions = np.unique(both, return_index=True, return_inverse=True)
        self.level[pairs] = np.fromiter(map(level_of, *self.texts(pairs[firsts])), np.uint8, len(firsts))[
            positions
        ]

    def within(self, edits: int, share: float = 1) -> Array:
        """The pairs that differ by no more edits, and by no larger a share of their length."""
        pairs = self.differing()
        left, right = self.lengths(pairs)
        allowed = np.minimum(np.maximum(left, right) * share, edits).astype(np.int32)
        marks = self.ours.arrays["marks"][self.left[pairs]] ^ self.theirs.arrays["marks"][self.right[pairs]]
        # An edit adds at most one character and takes at most one away.
        may = (np.abs(left - right) <= allowed) & (np.bitwise_count(marks) <= 2 * allowed)
        pairs, allowed = pairs[may], allowed[may]
        return pairs[cpdist(*self.texts(pairs), scorer=OSA.distance, score_cutoff=edits) <= allowed]

    def marks(self) -> tuple[Array, Array]:
        return self.ours.arrays["marks"][self.left], self.theirs.arrays["marks"][self.right]

    def may_look_alike(self) -> Array:
        """Names with nearly the same letters, with all of the other's, or with several words."""
        (ours, theirs), is_long = self.marks(), np.maximum(*self.lengths(slice(None))) > 8
        both = ours & theirs
        near = np.bitwise_count(ours ^ theirs) <= 4 + 2 * is_long
        return near | (both == ours) | (both == theirs) | ((ours | theirs) & BLANK != 0)

    def outcome(self, chances: dict[L, Array | float]) -> Outcome:
        return outcome_of(self.level, chances)


def outcome_of(level: Array, chances: dict[L, Array | float]) -> Outcome:
    chance = np.ones(len(level), np.float32)
    for each, value in chances.items():
        np.copyto(chance, value, where=level == each, casting="same_kind")
    return Outcome(level, np.minimum(chance, 1))
