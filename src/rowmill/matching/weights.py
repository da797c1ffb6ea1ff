"""From levels to odds: that a contact is a candidate, is that person's unlisted housemate, or is a
stranger."""

from __future__ import annotations

import numpy as np
from msgspec import Struct

from rowmill.matching.aspects import ADDRESS, PLAIN, Level, aspect_of, default_rates, with_aliases
from rowmill.matching.pairs import AREA, WHOLE_ADDRESS, Outcome, Outcomes
from rowmill.matching.values import Array

NEARBY = 0.3
"""The share of moves that stay in the area."""
_AMONG_COLLEAGUES = {"company": 0.95, "domain": 0.95, "title": 0.5, "first": 0.1, "last": 0.02}
"""How often a colleague has the same value. There are many colleagues, so a first name soon repeats."""


class Weights(Struct):
    listed: float = 0.5
    """The share of contacts that are in the reference."""
    fewest: int = 1
    """A smaller reference is taken to be this large, so that no one in it is likely before any evidence."""
    housemates: float = 0.4
    """Of the others, the share that live with someone who is."""
    stayed: float = 0.8
    """How often two records of one person have one address."""
    rates: dict[str, Array] = {}
    shared: dict[str, float] = {}

    def rates_of(self, name: str) -> Array:
        return with_aliases(self.rates[name] if name in self.rates else default_rates(name))

    def ratios(self, outcomes: Outcomes) -> dict[str, Array]:
        """For each aspect, the log of how much likelier its level is for one person than for two
        strangers."""
        found = {
            name: np.log(self._ratio(name, outcome))
            for name, outcome in outcomes.items()
            if name not in (*ADDRESS, AREA, WHOLE_ADDRESS)
        }
        if WHOLE_ADDRESS in outcomes:
            found[WHOLE_ADDRESS] = np.log(sum(self.stayed_or_moved(outcomes))) * outcomes[WHOLE_ADDRESS].level
        for group in {aspect_of(name).group for name in found} - {None}:
            members = [name for name in found if aspect_of(name).group == group]
            every = np.array([found[name] for name in members])
            rank = np.argsort(np.argsort(-every, axis=0, kind="stable"), axis=0)
            found |= zip(members, np.where(every > 0, every * 0.5**rank, every), strict=True)
        return found

    def _ratio(self, name: str, outcome: Outcome) -> Array:
        rates = self.rates_of(name)
        ratio: Array = rates[outcome.level] / outcome.chance
        if name.startswith(PLAIN):  # where it was not copied, it may still agree by chance
            return ratio + rates[Level.DIFFERENT] * (outcome.level == Level.SAME)
        return np.maximum(ratio, rates[Level.DIFFERENT])

    def stayed_or_moved(self, outcomes: Outcomes) -> tuple[Array, Array]:
        """An address is one fact, however many parts it has; and people move."""
        stayed, area = self.stayed / outcomes[WHOLE_ADDRESS].chance, outcomes[AREA]
        for part in ADDRESS:
            if part in outcomes:
                stayed = stayed * self.rates_of(part)[outcomes[part].level]
        nearby = np.where(area.level == Level.DIFFERENT, 0, NEARBY / area.chance)
        return stayed, (1 - self.stayed) * (1 - NEARBY + nearby)

    def sharing(self, name: str, outcomes: Outcomes) -> Array:
        """For each pair, how often a housemate would have the candidate's value."""
        if name == WHOLE_ADDRESS:
            return np.ones(len(outcomes[name].level), np.float32)
        aspect = aspect_of(name)
        shares = np.full(len(Level), self.shared.get(name, aspect.shared), np.float32)
        for level, share in aspect.shared_at.items():
            shares[level] = share
        found: Array = shares[outcomes[name].level]
        if name in _AMONG_COLLEAGUES:
            found[are_colleagues(outcomes, len(found))] = _AMONG_COLLEAGUES[name]
        if name == "first" and "birth" in outcomes:  # a son may have his father's name and no suffix
            found[outcomes["birth"].level == Level.DIFFERENT] = 0.025
        if name == "first" and "suffix" in outcomes:  # Jr and Sr are namesakes by design
            found[outcomes["suffix"].level == Level.DIFFERENT] = 0.5
        if name == "phone" and "email" in outcomes:  # those who share a mailbox tend to share a line
            found[outcomes["email"].level == Level.SHARED] = aspect.shared_at[Level.SHARED]
        return found

    def for_housemates(self, ratios: dict[str, Array], outcomes: Outcomes) -> dict[str, Array]:
        shares = {name: self.sharing(name, outcomes) for name in ratios}
        return {
            name: np.log(shares[name] * np.exp(ratio) + (1 - shares[name])) for name, ratio in ratios.items()
        }

    def unlike(self, name: str) -> tuple[float, float]:
        """The ratio for a value that differs: for one person, and for a housemate."""
        if name == WHOLE_ADDRESS:
            return 1 - self.stayed, 1 - self.stayed
        ratio, share = (
            float(self.rates_of(name)[Level.DIFFERENT]),
            self.shared.get(name, aspect_of(name).shared),
        )
        return ratio, share * ratio + 1 - share


def are_colleagues(outcomes: Outcomes, size: int) -> Array:
    """The pairs that, if they are two people, work together rather than live together."""
    if "company" not in outcomes or "last" not in outcomes:
        return np.zeros(size, bool)
    company = outcomes["company"].level
    return ((company == Level.SAME) | (company == Level.ALIKE)) & (outcomes["last"].level == Level.DIFFERENT)


DEFAULTS = Weights()
