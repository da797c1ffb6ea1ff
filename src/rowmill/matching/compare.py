"""How alike two records are in each aspect, and how often a stranger would be as alike."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from msgspec import Struct
from rapidfuzz.distance import OSA
from rapidfuzz.process import cpdist

from rowmill.matching import names
from rowmill.matching.aspects import ADDRESS, ASPECTS, default_rates, with_aliases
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
        _, firsts, places = np.unique(both, return_index=True, return_inverse=True)
        self.level[pairs] = np.fromiter(map(level_of, *self.texts(pairs[firsts])), np.uint8, len(firsts))[
            places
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
        return _outcome(self.level, chances)


def _outcome(level: Array, chances: dict[L, Array | float]) -> Outcome:
    chance = np.ones(len(level), np.float32)
    for each, value in chances.items():
        np.copyto(chance, value, where=level == each, casting="same_kind")
    return Outcome(level, np.minimum(chance, 1))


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


def _names(sides: Sides) -> Outcomes:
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
    for field in filter(None, (sides.field("first", "middle"), sides.field("middle", "first"))):
        by_middle |= (field.level == L.SAME) & (field.lengths(slice(None))[0] > 1)
    by_middle &= first.level == L.DIFFERENT
    first.level[by_middle], first.chance[by_middle] = L.PART, 0.002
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


def _middle_names(one: str, other: str) -> L:
    level = names.first_names(one, other)
    return level if level in (L.INITIAL, L.DIFFERENT) else L.SAME


def _strength(outcomes: Outcomes) -> Array:
    """By the default weights."""
    rates = {name: with_aliases(default_rates(name)) for name in outcomes}
    return np.prod([rates[name][each.level] / each.chance for name, each in outcomes.items()], axis=0)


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
        "phone": _outcome(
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
    return {"birth": _outcome(level, {L.SAME: same, L.INITIAL: np.maximum(year_alone, 0.015), **near})}


def _addresses(sides: Sides) -> Outcomes:
    fields = {part: field for part in ADDRESS if (field := sides.field(part))}
    size, ones = len(sides.theirs) + 10, np.ones(len(sides))
    chances = dict.fromkeys(ADDRESS, ones)
    for part, field in fields.items():
        edits, share, typical, spread = _ADDRESS_PARTS[part]
        field.level[field.within(edits, share)] = L.TYPO
        if part == "street":
            field.level[field.differing(np.equal(*sides.numbers("core")))] = L.TYPO
            for swapped in filter(
                None, (sides.field("street", "building"), sides.field("building", "street"))
            ):
                swapped.level[swapped.within(edits, share)] = L.SAME
                for line in filter(None, (field, fields.get("building"))):
                    line.level[line.differing(swapped.level == L.SAME)] = L.TYPO
        holders = np.maximum(field.holders, field.theirs.count_of(field.ours.hashes)[field.left])
        same = field.theirs.chance(holders, typical, 10)
        chances[part] = field.outcome({L.SAME: same, L.TYPO: same * spread}).chance
    agrees = {part: chance < 1 for part, chance in chances.items()}
    # A town lies in a state, and a postcode in a town, so only the narrowest counts.
    area = np.minimum.reduce([chances[part] for part in ("city", "state", "postcode")])
    whole = area * chances["street"] * chances["number"] * chances["unit"] * np.sqrt(chances["building"])
    if "street" in fields:
        with_number = agrees["street"] & agrees["number"]
        counted = [
            agrees["street"] & ~with_number,
            with_number & ~agrees["unit"],
            with_number & agrees["unit"],
        ]
        others = [
            np.maximum(sides.theirs.numbers[name][sides.right], 1) - 1.0
            for name in ("in street", "at door", "in home")
        ]
        whole = np.maximum(
            whole, np.select(counted, [others[0] + 0.05, others[1] + 0.001, others[2] + 0.001]) / size
        )
    levels = {part: fields[part].level for part in ("city", "state", "postcode") if part in fields}
    has_area = np.logical_or.reduce([ones == 0, *(level != 0 for level in levels.values())])
    area_level = (np.where(area < 1, L.SAME, L.DIFFERENT) * has_area).astype(np.uint8)
    found = {part: Outcome(field.level, ones.astype(np.float32)) for part, field in fields.items()}
    compared = np.logical_or.reduce([ones == 0, *(field.level != 0 for field in fields.values())])
    return found | {
        WHOLE_ADDRESS: Outcome(compared.astype(np.uint8), whole.astype(np.float32)),
        AREA: Outcome(area_level, area.astype(np.float32)),
    }


# The edits and the share of its length that make a typo; a value's typical frequency; and how much likelier
# it is that a stranger's is that near.
_ADDRESS_PARTS = {
    "number": (1, 1, 0.005, 15),
    "street": (3, 0.2, 0.001, 1),
    "unit": (1, 0.34, 0.05, 5),
    "building": (3, 0.2, 0.01, 1),
    "city": (3, 0.3, 0.02, 1),
    "state": (1, 0.34, 0.2, 1),
    "postcode": (1, 0.34, 0.005, 15),
}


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
    "name": _names,
    "email": _emails,
    "phone": _phones,
    "id_number": _id_numbers,
    "birth": _births,
    "address": _addresses,
    "gender": _genders,
    "linkedin": _profiles,
    "company": _texts("company", 0.003, 20, loosely=True),
    "title": _texts("title", 0.02, 20, loosely=True),
    "school": _texts("school", 0.01, 20, loosely=True),
    "domain": _texts("domain", 0.01, 10),
}
