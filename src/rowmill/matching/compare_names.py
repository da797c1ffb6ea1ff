"""How alike two names are, and how often a stranger's would be as alike."""

from __future__ import annotations

import numpy as np

from rowmill.matching import names
from rowmill.matching.aspects import ASPECTS, default_rates, with_aliases
from rowmill.matching.aspects import Level as L
from rowmill.matching.pairs import Field, Outcome, Outcomes, Sides
from rowmill.matching.values import Array

# For each level: how many other values are that near to one, and the least chance of it for a first name.
_NEAR = {
    L.SOUND: (3, 2e-5),
    L.NICKNAME: (3, 1e-4),
    L.TYPO: (40, 2e-4),
    L.ALIKE: (100, 4e-3),
    L.PART: (5, 1e-4),
    L.LOOKALIKE: (100, 0.3),
}


def _name_part(field: Field, aspect: str) -> Outcome:
    """Two spellings say little if each is common by itself, and no more than the commoner would."""
    is_first = aspect == "first"
    may = field.may_look_alike()
    field.judge(names.first_names if is_first else names.last_names, may)
    if is_first:
        field.judge(names.by_table_or_sound, ~may)
    theirs = field.theirs
    ours = theirs.count_of(field.ours.hashes)[field.left]
    common = theirs.chance(np.maximum(field.holders, ours), 0.003 if is_first else 0.0005)
    # A name that one person has may be that person's typo; a nickname is a name in its own right.
    own = field.level != L.NICKNAME
    rare = np.minimum(np.maximum(field.holders, 1) - own, ours) / (theirs.size + 100)
    rates = ASPECTS[aspect].levels
    near = {
        level: spread * rare + 2 * rates[level][0] * common + least * (1 if is_first else 0.2)
        for level, (spread, least) in _NEAR.items()
        if level in rates
    }
    return field.outcome({L.SAME: common, L.INITIAL: 0.07, **near})


def compare_names(sides: Sides) -> Outcomes:
    nothing = Outcome(np.zeros(len(sides), np.uint8), np.ones(len(sides), np.float32))
    found = {
        part: _name_part(field, part) if (field := sides.field(part)) else nothing.at(np.arange(len(sides)))
        for part in ("first", "last")
    }
    first, last = found["first"], found["last"]
    order = np.where((first.level != 0) | (last.level != 0), L.SAME, L.MISSING).astype(np.uint8)
    unlike = [np.isin(each.level, (L.MISSING, L.DIFFERENT, L.ALIKE, L.LOOKALIKE)) for each in (first, last)]
    doubtful = np.flatnonzero(unlike[0] & unlike[1])
    crossed = {
        part: _name_part(field, part)
        if (field := sides.at(doubtful).field(other, part))
        else nothing.at(doubtful)
        for part, other in (("first", "last"), ("last", "first"))
    }
    better = _strength(crossed) * 0.02 > _strength({part: each.at(doubtful) for part, each in found.items()})
    better &= np.logical_or(
        *(np.isin(each.level, (L.SAME, L.SOUND, L.NICKNAME, L.TYPO)) for each in crossed.values())
    )
    order[doubtful[better]] = L.SWAPPED
    for part, each in crossed.items():
        found[part].level[doubtful[better]], found[part].chance[doubtful[better]] = (
            each.level[better],
            each.chance[better],
        )
    by_middle = np.zeros(len(sides), bool)
    for part in ("first", "last"):  # the first of two surnames is read as a middle name
        rows = _is_a_middle_name(sides, part) & (found[part].level == L.DIFFERENT)
        found[part].level[rows], found[part].chance[rows] = L.PART, 0.002
        by_middle |= rows
    if middle := sides.field("middle"):
        short = np.minimum(*middle.lengths(slice(None))) == 1
        middle.judge(_middle_names)
        middle.level[short & (middle.level == L.SAME)] = L.INITIAL
        middle.level[by_middle] = L.MISSING
        chance = middle.theirs.chance(middle.holders, 0.02)
        found["middle"] = middle.outcome(
            {L.SAME: np.maximum(chance, 0.005), L.INITIAL: 0.08, L.DIFFERENT: 0.92}
        )
    if suffix := sides.field("suffix"):
        suffix.judge(names.suffixes)
        found["suffix"] = suffix.outcome({L.SAME: 0.5, L.DIFFERENT: 0.5})
    return found | {"order": Outcome(order, nothing.chance)}


def _is_a_middle_name(sides: Sides, part: str) -> Array:
    """One's `part` is the other's middle name."""
    found = np.zeros(len(sides), bool)
    for field in filter(None, (sides.field(part, "middle"), sides.field("middle", part))):
        found |= (field.level == L.SAME) & (field.lengths(slice(None))[0] > 1)
    return found


def _middle_names(one: str, other: str) -> L:
    level = names.first_names(one, other)
    return level if level in (L.INITIAL, L.DIFFERENT) else L.SAME


def _strength(outcomes: Outcomes) -> Array:
    """By the default weights."""
    rates = {name: with_aliases(default_rates(name)) for name in outcomes}
    return np.prod([rates[name][each.level] / each.chance for name, each in outcomes.items()], axis=0)
