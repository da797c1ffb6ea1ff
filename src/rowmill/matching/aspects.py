"""The aspects in which two records are compared, with the default weights and the words for each outcome."""

from enum import IntEnum

import numpy as np
from msgspec import Struct

from rowmill.matching.values import Array

PLAIN = "other:"
"""Before a column's name, for the aspect that is only that column."""


class Level(IntEnum):
    MISSING = 0
    SAME = 1
    SHARED = 2
    """The same, but others have it too, or it stands for a role."""
    INITIAL = 3
    """The same, as far as the shorter goes."""
    SOUND = 4
    NICKNAME = 5
    TYPO = 6
    ALIKE = 7
    PART = 8
    SWAPPED = 9
    LOOKALIKE = 10
    DIFFERENT = 11


AS_SAME = (Level.SHARED, Level.INITIAL)
"""These say how a value was written, not how well it was copied, so they take the weight of SAME."""
CONFLICTS = (Level.LOOKALIKE, Level.DIFFERENT)


class Aspect(Struct, frozen=True):
    label: str
    levels: dict[Level, tuple[float, str]]
    """How often two records of one person are at each level, and the words for it."""
    shared: float
    """How often a housemate has the same value."""
    shared_range: tuple[float, float] | None = None
    """Within which that is learnt."""
    shared_at: dict[Level, float] = {}
    group: str | None = None
    """Aspects of one group tend to agree together, so all but the strongest count half."""


def _usual(label: str, shared: float, same: float, group: str | None = None, alike: float = 0.03) -> Aspect:
    levels = {
        Level.SAME: (same, f"same {label}"),
        Level.ALIKE: (alike, f"similar {label}"),
        Level.DIFFERENT: (1 - same - alike, f"{label} differs"),
    }
    return Aspect(label, levels, shared, (0.01, 0.95), group=group)


def _of_address(label: str, same: float, typo: float) -> Aspect:
    rates = {Level.SAME: same, Level.TYPO: typo, Level.DIFFERENT: 1 - same - typo}
    return Aspect(label, {level: (rate, "") for level, rate in rates.items()}, 1)


def _plain(column: str) -> Aspect:
    """Its meaning is not known, so it may have nothing to do with the person, or be the household's."""
    levels = {Level.SAME: (0.4, f"same {column}"), Level.DIFFERENT: (0.6, "")}
    return Aspect(column, levels, 0.7, (0.02, 1), group="other")


L = Level
ASPECTS = {
    "id_number": Aspect(
        "id number",
        {
            L.SAME: (0.955, "same id number"),
            L.SHARED: (0, "same id number, which others have too"),
            L.INITIAL: (0, "id number ends the same"),
            L.TYPO: (0.03, "id number differs by one character"),
            L.ALIKE: (0.005, "id number differs by two characters"),
            L.DIFFERENT: (0.01, "id number differs"),
        },
        0.015,
        (0.002, 0.2),
        shared_at={L.TYPO: 0.1, L.ALIKE: 0.1, L.SHARED: 0.5},  # twins get numbers in a row
    ),
    "email": Aspect(
        "email",
        {
            L.SAME: (0.68, "same email"),
            L.SHARED: (0, "same email, but a shared one"),
            L.TYPO: (0.01, "same email but for a typo"),
            L.ALIKE: (0.01, "similar email"),
            L.PART: (0.02, "same email name at another domain"),
            L.DIFFERENT: (0.28, "email differs"),
        },
        0.04,
        (0.01, 0.5),
        {L.SHARED: 0.8},
    ),
    "linkedin": Aspect(
        "LinkedIn",
        {L.SAME: (0.93, "same LinkedIn profile"), L.DIFFERENT: (0.07, "LinkedIn profile differs")},
        0.002,
    ),
    "phone": Aspect(
        "phone",
        {
            L.SAME: (0.68, "same phone"),
            L.SHARED: (0, "same phone, but a shared one"),
            L.TYPO: (0.02, "phone differs by one digit"),
            L.DIFFERENT: (0.3, "phone differs"),
        },
        0.25,
        (0.03, 0.8),
        {L.SHARED: 0.8},
    ),
    "first": Aspect(
        "first name",
        {
            L.SAME: (0.85, "same first name"),
            L.INITIAL: (0, "same first initial"),
            L.SOUND: (0.025, "first name is spelt another way"),
            L.NICKNAME: (0.06, "{nickname}"),
            L.TYPO: (0.035, "first name has a typo"),
            L.ALIKE: (0.012, "similar first name"),
            L.PART: (0.005, "first name is the other's middle name"),
            L.LOOKALIKE: (0.003, "first name is similar, but another name"),
            L.DIFFERENT: (0.01, "first name differs"),
        },
        0.01,  # a son named after his father
    ),
    "last": Aspect(
        "surname",
        {
            L.SAME: (0.9, "same surname"),
            L.INITIAL: (0, "same initial of the surname"),
            L.TYPO: (0.04, "surname has a typo"),
            L.ALIKE: (0.012, "similar surname"),
            L.PART: (0.018, "part of the surname is the same"),
            L.DIFFERENT: (0.03, "surname differs"),
        },
        0.7,
        (0.4, 0.85),
    ),
    "order": Aspect(
        "order of names", {L.SAME: (0.98, ""), L.SWAPPED: (0.02, "first name and surname are swapped")}, 1
    ),
    "middle": Aspect(
        "middle name",
        {
            L.SAME: (0.96, "same middle name"),
            L.INITIAL: (0, "same middle initial"),
            L.DIFFERENT: (0.04, "middle name differs"),
        },
        0.05,
        (0.02, 0.3),
    ),
    "suffix": Aspect("suffix", {L.SAME: (0.998, "same suffix"), L.DIFFERENT: (0.002, "suffix differs")}, 0),
    "birth": Aspect(
        "birth date",
        {
            L.SAME: (0.93, "same birth date"),
            L.INITIAL: (0, "same birth year"),
            L.SWAPPED: (0.015, "birth date has day and month swapped"),
            L.TYPO: (0.035, "birth date differs in one place"),
            L.ALIKE: (0.01, "birth date is close"),
            L.DIFFERENT: (0.01, "birth date differs"),
        },
        0.02,  # twins
    ),
    "gender": Aspect("gender", {L.SAME: (0.98, ""), L.DIFFERENT: (0.02, "gender differs")}, 0),
    "number": _of_address("house number", 0.95, 0.03),
    "street": _of_address("street", 0.88, 0.11),
    "unit": _of_address("unit", 0.95, 0.02),
    "building": _of_address("second line", 0.6, 0.1),
    "city": _of_address("city", 0.88, 0.05),
    "state": _of_address("state", 0.985, 0.005),
    "postcode": _of_address("postcode", 0.93, 0.04),
    "company": _usual("company", 0.1, 0.65, "work", 0.08),
    "domain": _usual("email domain", 0.2, 0.7, "work", 0.001),
    "title": _usual("title", 0.02, 0.5, "work", 0.12),
    "school": _usual("school", 0.15, 0.7, None, 0.08),
}
ADDRESS = ("number", "street", "unit", "building", "city", "state", "postcode")


def aspect_of(name: str) -> Aspect:
    return ASPECTS.get(name) or _plain(name.removeprefix(PLAIN))


def default_rates(name: str) -> Array:
    rates = np.zeros(len(Level))
    for level, (rate, _) in aspect_of(name).levels.items():
        rates[level] = rate
    return rates


def with_aliases(rates: Array) -> Array:
    """For every level. What is missing weighs nothing."""
    every = rates.astype(np.float32)
    every[list(AS_SAME)], every[Level.MISSING] = rates[Level.SAME], 1
    return every
