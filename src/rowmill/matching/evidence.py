"""Contacts beside their candidates, and the chance of each answer."""

from __future__ import annotations

import numpy as np
from msgspec import Struct, structs

from rowmill.matching import keys
from rowmill.matching.aspects import Level
from rowmill.matching.compare import comparer
from rowmill.matching.pairs import WHOLE_ADDRESS, Outcome, Outcomes, Sides
from rowmill.matching.people import Items
from rowmill.matching.values import Array
from rowmill.matching.weights import DEFAULTS, Weights

MAX_PAIRS = 200_000
"""Of values, compared together: two people with ten names each make a hundred."""


class Evidence(Struct):
    """Pairs are in the order of their contacts."""

    contacts: int
    people: int
    contact: Array
    person: Array
    outcomes: Outcomes
    comparable: dict[str, Array]
    """For each aspect and contact, the share of the reference that it can be compared with."""
    has_namesakes: Array
    """Too many people have the contact's name for all to be candidates."""

    def at(self, pairs: Array) -> Evidence:
        outcomes = {name: each.at(pairs) for name, each in self.outcomes.items()}
        return structs.replace(
            self, contact=self.contact[pairs], person=self.person[pairs], outcomes=outcomes
        )


class Verdict(Struct):
    """For each contact, these add up to 1."""

    same: Array
    """For each pair."""
    housemate: Array
    """For each pair."""
    other_housemate: Array
    """For each contact: of someone who is no candidate."""
    namesake: Array
    stranger: Array
    ratios: dict[str, Array]


def verdict(evidence: Evidence, weights: Weights) -> Verdict:
    ratios, nothing = weights.ratios(evidence.outcomes), np.zeros(len(evidence.contact))
    if "street" in evidence.outcomes and "number" in evidence.outcomes:
        _level_households(evidence, ratios[WHOLE_ADDRESS])
    unlisted, people = 1 - weights.listed, max(evidence.people, weights.fewest)
    same = np.exp(sum(ratios.values(), nothing)) * weights.listed / people
    housemate = np.exp(sum(weights.for_housemates(ratios, evidence.outcomes).values(), nothing))
    housemate *= unlisted * weights.housemates / people
    # All who are no candidates differ in what can be compared, and together they still have some weight.
    namesake, other = (
        evidence.has_namesakes * weights.listed,
        np.full(evidence.contacts, unlisted * weights.housemates),
    )
    for name, share in evidence.comparable.items():
        for_one, for_a_housemate = weights.unlike(name)
        namesake = namesake if name in ("first", "last") else namesake * (1 - share + share * for_one)
        other = other * (1 - share + share * for_a_housemate)
    stranger = unlisted * (1 - weights.housemates)
    total = np.bincount(evidence.contact, same + housemate, evidence.contacts) + namesake + other + stranger
    own = total[evidence.contact]
    return Verdict(same / own, housemate / own, other / total, namesake / total, stranger / total, ratios)


def _level_households(evidence: Evidence, ratio: Array) -> None:
    """A slip or a gap in one person's address must not put that person far behind the rest of the
    household."""
    street, number, *others = (
        evidence.outcomes[part].level for part in ("street", "number", "unit") if part in evidence.outcomes
    )
    fits = np.logical_and.reduce([each != Level.DIFFERENT for each in (street, number, *others)])
    pairs = np.flatnonzero(fits & (number != Level.TYPO) & (street + number > 0) & (ratio > 0))
    best = np.zeros(evidence.contacts, ratio.dtype)
    np.maximum.at(best, evidence.contact[pairs], ratio[pairs])
    ratio[pairs] = np.maximum(ratio[pairs], best[evidence.contact[pairs]] - 1)


def compared(
    kind: str, ours: Items, contact: Array, theirs: Items, person: Array
) -> tuple[Outcomes, Array, Array]:
    """Several values are a set: the two that agree best count. Also gives which those are, or -1."""
    our_start, their_start = ours.starts[contact].astype(np.int64), theirs.starts[person].astype(np.int64)
    width = theirs.starts[person + 1] - their_start
    counts = (ours.starts[contact + 1] - our_start) * width
    if len(contact) > 1 and counts.sum() > MAX_PAIRS:
        (one, *these), (other, *those) = (
            compared(kind, ours, contact[half], theirs, person[half])
            for half in (slice(len(contact) // 2), slice(len(contact) // 2, None))
        )
        left, right = map(np.concatenate, zip(these, those, strict=True))
        return {name: each.followed_by(other[name]) for name, each in one.items()}, left, right
    pair = np.repeat(np.arange(len(contact)), counts)
    down, across = np.divmod(keys.spread(np.zeros_like(counts), counts), width[pair])
    sides = Sides(ours, our_start[pair] + down, theirs, their_start[pair] + across)
    outcomes, best = comparer(kind)(sides), np.arange(len(pair))
    if counts.max(initial=0) > 1:
        strength = sum(DEFAULTS.ratios(outcomes).values(), np.zeros(len(pair)))
        is_blank = np.logical_and.reduce([each.level == Level.MISSING for each in outcomes.values()])
        order = np.lexsort((-strength, is_blank, pair))
        best = order[np.diff(pair[order], prepend=-1) != 0]

    def by_pair(values: Array, default: float) -> Array:
        every = np.full(len(contact), default, values.dtype)
        every[pair[best]] = values[best]
        return every

    found = {
        name: Outcome(by_pair(each.level, 0), by_pair(each.chance, 1)) for name, each in outcomes.items()
    }
    return found, by_pair(sides.left, -1), by_pair(sides.right, -1)


def without_echoes(outcomes: Outcomes) -> None:
    """What follows from other evidence is not counted again."""
    if email := outcomes.get("email"):
        agree = [
            ~np.isin(outcomes[part].level, (Level.MISSING, Level.DIFFERENT))
            for part in ("first", "last")
            if part in outcomes
        ]
        near = np.isin(email.level, (Level.ALIKE, Level.PART))  # an address is often made of the name
        least = np.array([0, 0.001, 0.02], np.float32)[sum(agree, np.zeros(len(near), int))]
        email.chance[near] = np.maximum(email.chance, least)[near]
        if domain := outcomes.get("domain"):
            repeated = ~np.isin(email.level, (Level.MISSING, Level.DIFFERENT)) | (
                (email.level == Level.DIFFERENT) & (domain.level == Level.DIFFERENT)
            )
            domain.level[repeated], domain.chance[repeated] = Level.MISSING, 1


def prefer_exact_names(outcomes: Outcomes, contact: Array, size: int) -> None:
    """Where one candidate has the very name, a near one is no rarer than it: Jayden and Kayden are two."""
    if "first" in outcomes:
        first, is_family = outcomes["first"], outcomes["last"].level == Level.SAME
        exact, least = is_family & (first.level == Level.SAME), np.zeros(size, np.float32)
        least[contact[exact]] = first.chance[exact]
        near = is_family & np.isin(first.level, (Level.SOUND, Level.TYPO, Level.ALIKE))
        first.chance[near] = np.maximum(first.chance[near], least[contact[near]])
