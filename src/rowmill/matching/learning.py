"""Adjusts the default weights to a sample of contacts, by expectation and maximisation."""

import numpy as np

from rowmill.matching.aspects import ADDRESS, AS_SAME, CONFLICTS, PLAIN, Level, aspect_of, default_rates
from rowmill.matching.evidence import Evidence, Verdict, verdict
from rowmill.matching.pairs import AREA, WHOLE_ADDRESS
from rowmill.matching.values import Array
from rowmill.matching.weights import DEFAULTS, Weights

ENOUGH = 50
"""With fewer contacts, the defaults stand."""
TRUST = 30
"""The defaults are worth this many pairs."""
ROUNDS = 20


def learnt(evidence: Evidence, living_together: float | None) -> Weights:
    """`living_together` is the share of the reference that has a housemate in it, where addresses tell."""
    first = verdict(evidence, DEFAULTS)
    evidence = evidence.at(np.flatnonzero(first.same + first.housemate > 1e-7))
    expected = DEFAULTS.housemates if living_together is None else living_together
    weights = Weights(housemates=max(expected, 0.002))
    for _ in range(ROUNDS):
        weights = _next(evidence, verdict(evidence, weights), weights, expected)
    return weights


def _next(evidence: Evidence, found: Verdict, weights: Weights, expected: float) -> Weights:
    outcomes = evidence.outcomes
    listed = found.same.sum() + found.namesake.sum()
    housemates = found.housemate.sum() + found.other_housemate.sum()
    # The sample can hardly tell a relative from a wrong first name, so the reference has an equal say.
    seen = (housemates + 20 * expected) / (evidence.contacts - listed + 20)
    better = Weights(
        listed=min((listed + 10 * DEFAULTS.listed) / (evidence.contacts + 10), 0.995),
        housemates=float(np.clip((seen + expected) / 2, 0.002, 0.95)),
    )
    at_home = found.same
    if WHOLE_ADDRESS in outcomes:
        stayed, moved = weights.stayed_or_moved(outcomes)
        compared = found.same * outcomes[WHOLE_ADDRESS].level
        at_home = compared * stayed / (stayed + moved)
        better.stayed = min((at_home.sum() + TRUST * DEFAULTS.stayed) / (compared.sum() + TRUST), 0.98)
    for name in outcomes.keys() - {WHOLE_ADDRESS, AREA}:
        outcome, weight = outcomes[name], at_home if name in ADDRESS else found.same
        counts = np.bincount(outcome.level, weight, len(Level)).astype(float)  # with no pairs, it is int
        if name.startswith(PLAIN):
            rates = weights.rates_of(name)
            copied = rates[Level.SAME] / (rates[Level.SAME] + rates[Level.DIFFERENT] * outcome.chance)
            by_chance = (weight * (1 - copied))[outcome.level == Level.SAME].sum()
            counts[[Level.SAME, Level.DIFFERENT]] += -by_chance, by_chance
        counts[Level.SAME] += counts[list(AS_SAME)].sum()
        counts[[Level.MISSING, *AS_SAME]] = 0
        counts[list(CONFLICTS)] = np.maximum(counts[list(CONFLICTS)] - 2, 0)  # a pair must not excuse itself
        better.rates[name] = (counts + TRUST * default_rates(name)) / (counts.sum() + TRUST)
        if limits := aspect_of(name).shared_range:
            better.shared[name] = float(np.clip(_shared(name, evidence, found, weights), *limits))
    if "first" in better.rates:
        _limit_other_first_names(better.rates["first"], better.rates["last"])
    return better


def _shared(name: str, evidence: Evidence, found: Verdict, weights: Weights) -> float:
    aspect, share = aspect_of(name), weights.sharing(name, evidence.outcomes)
    weight = found.housemate * ~np.isin(evidence.outcomes[name].level, (Level.MISSING, *aspect.shared_at))
    shares = share * np.exp(found.ratios[name])
    return float(
        ((weight * shares / (shares + 1 - share)).sum() + TRUST * aspect.shared) / (weight.sum() + TRUST)
    )


def _limit_other_first_names(first: Array, last: Array) -> None:
    """One person under two first names looks just like a relative. It is believed only as far as the
    sample shows carelessness of other kinds: typos in first names, and surnames that differ."""
    typos = first[Level.TYPO] + first[Level.ALIKE]
    first[Level.DIFFERENT] = min(first[Level.DIFFERENT], 0.01 + min(typos, 2 * last[Level.DIFFERENT]))
    first[Level.LOOKALIKE] = min(first[Level.LOOKALIKE], 0.003 + typos / 10)
