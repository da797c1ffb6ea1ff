"""How alike two records are in each aspect, and how often a stranger would be as alike."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from rapidfuzz.distance import OSA

from rowmill.matching.aspects import Level as L
from rowmill.matching.compare_addresses import compare_addresses
from rowmill.matching.compare_names import compare_names
from rowmill.matching.pairs import Field, Outcomes, Sides, outcome_of
from rowmill.matching.values import Array


def _of_one_person(field: Field, typical: float) -> Array:
    """The chance for a value that is not handed out twice, unless the reference shows that it is."""
    chance: Array = (np.maximum(field.holders, 1) - 1.0) / (field.theirs.size + 100) + typical
    return chance


def _emails(sides: Sides) -> Outcomes:
    field = sides.field("value")
    assert field
    same_name, is_role = np.equal(*sides.numbers("local")), sides.numbers("role")[1]
    near = np.zeros(len(sides), bool)
    near[field.within(4, 0.2)] = True
    field.judge(_near_emails, near)
    field.level[(field.level == L.DIFFERENT) & same_name & ~is_role] = L.PART
    field.level[(field.level == L.SAME) & (is_role | (field.holders > 1))] = L.SHARED
    field.level[is_role & np.isin(field.level, (L.TYPO, L.ALIKE))] = L.DIFFERENT
    chance = _of_one_person(field, 1e-9)
    shared = chance + is_role / (field.theirs.size + 100)
    levels = {L.SAME: chance, L.SHARED: shared, L.TYPO: 0.02 * chance + 1e-8, L.ALIKE: chance + 2e-6}
    return {"email": field.outcome(levels | {L.PART: 1e-4})}


def _near_emails(one: str, other: str) -> L:
    """Namesakes and relatives have addresses that differ in digits, or in an initial."""
    (ours, _, our_domain), (theirs, _, their_domain) = one.partition("@"), other.partition("@")
    if ours == theirs:
        return L.TYPO
    if our_domain == their_domain and (
        ours[1:] == theirs[1:] or ours.strip("0123456789") == theirs.strip("0123456789")
    ):
        return L.DIFFERENT
    return L.ALIKE if OSA.distance(ours, theirs) <= 2 or OSA.distance(one, other) <= 2 else L.DIFFERENT


def _phones(sides: Sides) -> Outcomes:
    """One is the same as another that ends with it, so an area or country code may be left out."""
    field = sides.field("value")
    assert field
    digits = np.minimum(*sides.numbers("length")).astype(np.int64)
    ours, theirs = (number % 10**digits for number in sides.numbers("number"))
    level = np.where(ours == theirs, np.where(field.holders > 1, L.SHARED, L.SAME), L.DIFFERENT).astype(
        np.uint8
    )
    may = np.flatnonzero(
        (ours != theirs)
        & (
            (ours % 1000 == theirs % 1000)
            | (ours // 10**5 == theirs // 10**5)
            | (ours % 10**5 // 1000 == theirs % 10**5 // 1000)
        )
    )
    level[may[_one_slip(ours[may], theirs[may], 10)]] = L.TYPO
    chance = _of_one_person(field, 0) + 10.0 ** (1.5 - digits)
    return {
        "phone": outcome_of(
            level, {L.SAME: chance, L.SHARED: chance, L.TYPO: 0.02 * chance + 10.0 ** (4 - digits)}
        )
    }


def _one_slip(ours: Array, theirs: Array, size: int) -> Array:
    """One digit is wrong, or two neighbours are swapped."""
    left, right = (number[:, None] // 10 ** np.arange(size) % 10 for number in (ours, theirs))
    wrong = left != right
    swapped = wrong[:, 1:] & (left[:, 1:] == right[:, :-1]) & (left[:, :-1] == right[:, 1:])
    slips: Array = (wrong.sum(1) == 1) | ((wrong.sum(1) == 2) & swapped.any(1))
    return slips


def _id_numbers(sides: Sides) -> Outcomes:
    """Two of different sorts can agree, as an SSN may be filed as a national id, but cannot conflict."""
    field, sort = sides.field("value"), sides.field("sort")
    assert field and sort
    length = np.minimum(*field.lengths(slice(None)))
    field.level[field.within(1, 0.2)] = L.TYPO
    field.level[field.within(2, 0.25)] = L.ALIKE
    field.judge(lambda one, other: L.INITIAL if one[-4:] == other[-4:] else L.DIFFERENT, length == 4)
    field.level[(field.level == L.SAME) & (field.holders > 1)] = L.SHARED
    field.level[(sort.level != L.SAME) & ~(np.isin(field.level, (L.SAME, L.SHARED)) & (length > 6))] = (
        L.MISSING
    )
    spacing = 10.0 ** -np.minimum(length - 0.5, 8.5)
    chance = _of_one_person(field, 0) + spacing
    near = {L.TYPO: 0.03 * chance + 100 * spacing, L.ALIKE: 0.01 * chance + 5000 * spacing}
    return {"id_number": field.outcome({L.SAME: chance, L.SHARED: chance, L.INITIAL: 1e-4, **near})}


def _births(sides: Sides) -> Outcomes:
    field = sides.field("value")
    assert field
    ours, theirs = (date.astype(np.int64) for date in sides.numbers("date"))
    (year, month, day), (their_year, their_month, their_day) = (
        (date // 10000, date // 100 % 100, date % 100) for date in (ours, theirs)
    )
    same_year, either = year % 100 == their_year % 100, np.logical_or(*sides.numbers("either"))
    swapped = (month == their_day) & (day == their_month)
    same_day = ((month == their_month) & (day == their_day)) | (swapped & either)
    one_part = same_day | (same_year & ((month == their_month) | (day == their_day)))
    one_part |= either & same_year & ((month == their_day) | (day == their_month))
    days = np.abs((year - their_year) * 365 + (month - their_month) * 30 + day - their_day)
    level = np.select(
        [
            (month == 0) | (their_month == 0),
            same_year & same_day,
            same_year & swapped,
            one_part | _one_slip(ours, theirs, 8),
            days < 450,
        ],
        [np.where(same_year, L.INITIAL, L.DIFFERENT), L.SAME, L.SWAPPED, L.TYPO, L.ALIKE],
        L.DIFFERENT,
    ).astype(np.uint8)
    usual = float(field.theirs.chance(np.ones(1), 1 / 20000, 1000)[0])
    same = np.maximum(field.theirs.chance(field.holders, 1 / 20000, 1000), 1 / 30000)
    usual = max(usual, field.theirs.collisions(), 1 / 30000)
    near = {L.SWAPPED: usual, L.TYPO: min(110 * usual, 0.3), L.ALIKE: min(800 * usual, 0.8)}
    year_alone = np.where(their_month == 0, same, min(365 * usual, 0.5))
    return {"birth": outcome_of(level, {L.SAME: same, L.INITIAL: np.maximum(year_alone, 0.015), **near})}


def _texts(aspect: str, typical: float, trust: int, loosely: bool = False) -> Callable[[Sides], Outcomes]:
    def compare(sides: Sides) -> Outcomes:
        field = sides.field("value")
        assert field
        if loosely:
            field.level[field.within(2, 0.15)] = L.ALIKE
            ours, theirs = field.marks()
            field.judge(_one_in_the_other, ((ours & theirs) == ours) | ((ours & theirs) == theirs))
        holders = np.maximum(field.holders, field.theirs.count_of(field.ours.hashes)[field.left])
        same = field.theirs.chance(holders, typical, trust)
        return {aspect: field.outcome({L.SAME: same, L.ALIKE: same + typical})}

    return compare


def _one_in_the_other(one: str, other: str) -> L:
    ours, theirs = set(one.split()), set(other.split())
    return L.ALIKE if ours <= theirs or theirs <= ours else L.DIFFERENT


def _genders(sides: Sides) -> Outcomes:
    """Agreement adds nothing to a first name that agrees."""
    field = sides.field("value")
    assert field
    return {"gender": field.outcome({L.DIFFERENT: 0.5})}


def _profiles(sides: Sides) -> Outcomes:
    field = sides.field("value")
    assert field
    return {"linkedin": field.outcome({L.SAME: _of_one_person(field, 1e-9)})}


def comparer(kind: str) -> Callable[[Sides], Outcomes]:
    return _COMPARERS.get(kind) or _texts(kind, 0.05, 2)


_COMPARERS = {
    "name": compare_names,
    "email": _emails,
    "phone": _phones,
    "id_number": _id_numbers,
    "birth": _births,
    "address": compare_addresses,
    "gender": _genders,
    "linkedin": _profiles,
    "company": _texts("company", 0.003, 20, loosely=True),
    "title": _texts("title", 0.02, 20, loosely=True),
    "school": _texts("school", 0.01, 20, loosely=True),
    "domain": _texts("domain", 0.01, 10),
}
