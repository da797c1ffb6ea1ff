"""Contacts in, answers out."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from rowmill.matching import addresses, keys, learning
from rowmill.matching.aspects import PLAIN, Level
from rowmill.matching.evidence import Evidence, Verdict, compared, prefer_exact_names, verdict, without_echoes
from rowmill.matching.layers import Texts
from rowmill.matching.mapping import ADDRESS_PARTS, NAME_PARTS, Columns, Corrections, recognised
from rowmill.matching.options import Logic
from rowmill.matching.pairs import WHOLE_ADDRESS, Outcomes, Sides
from rowmill.matching.people import KINDS, People
from rowmill.matching.reference import Reference
from rowmill.matching.values import Array
from rowmill.matching.weights import Weights
from rowmill.model.errors import RowmillError
from rowmill.model.message import ColumnNames, Message, Public
from rowmill.model.names import match_names

STATUSES = ("matched", "ambiguous", "possible", "none", "household")
MATCHED, AMBIGUOUS, POSSIBLE, NONE, HOUSEHOLD = range(len(STATUSES))
MIN_PROBABILITY = 0.2
"""Candidates that together are less likely than this give `none`."""
AT_ONCE = 8_000
"""Contacts that are scored together, so that memory does not grow with a batch."""

_HEADINGS = {"name": NAME_PARTS, "address": ADDRESS_PARTS[:-1], "domain": ("domain",)}
_HEADINGS["birth"] = ("birth_date", "birth_year", "birth_month", "birth_day")
_LOGICS = {
    "EMAIL": ("email", ["email"]),
    "ADDRESS": ("address", ["home", "place+number", "place+number+postcode", "place+number+city"]),
}
_UNLEARNT = {"OPPORTUNISTIC": Weights(fewest=300), "EMAIL": Weights(), "ADDRESS": Weights(housemates=0)}


class Scored(Struct):
    """Some contacts. `best` and `second` are pairs, or -1."""

    contacts: People
    evidence: Evidence
    verdict: Verdict
    names: tuple[Array, Array] | None
    """For each pair, the two names that were compared."""
    found_a_crowd: Array
    best: Array
    second: Array
    confidence: Array
    status: Array


class Matcher:
    def __init__(
        self, reference: Reference, corrections: Corrections, logic: Logic, threshold: float
    ) -> None:
        self.reference, self.logic = reference, logic
        self._corrections, self._threshold = corrections, threshold
        self.weights = _UNLEARNT[logic]
        self.used: tuple[dict[str, str], dict[str, str]] = {}, {}
        """Of the contacts and of the reference: each column that has counted, and its kind."""
        self.unused: dict[str, None] = {}

    def learn(self, texts: Texts, size: int) -> None:
        """From the sample. Raises if there is nothing to match on."""
        contacts = People(texts, recognised(list(texts), self._corrections), size)
        self._sample = texts, contacts
        kinds = self._kinds(contacts)
        if size and not any(self._is_telling(contacts, ours, theirs) for ours, theirs in kinds.items()):
            wanted = "a name, email, phone, street, id number or LinkedIn profile"
            wanted = wanted if self.logic == "OPPORTUNISTIC" else f"an {self.logic.lower()}"
            template = (
                "there is nothing to match on: the contacts and {} must both have {}. "
                "The contacts have {}; the reference has {}. --field KIND=COLUMN says what a column holds"
            )
            found = [ColumnNames(_found(each.columns)) for each in (contacts, self.reference.people)]
            raise RowmillError(Message(template, Public(self.reference.name), Public(wanted), *found))
        if size >= learning.ENOUGH and self.logic == "OPPORTUNISTIC":
            self._fit(texts, contacts, kinds)
        self.reference.settle()

    def _fit(self, texts: Texts, contacts: People, kinds: dict[str, str]) -> None:
        """Leaves out contacts with nothing to be found by. They would count as people who are not listed."""
        findable = np.zeros(contacts.size, bool)
        for ours, theirs in kinds.items():
            if (items := contacts[ours]) and self._is_telling(contacts, ours, theirs):
                counts = np.diff(items.starts)
                if ours == "address":  # a town or country alone finds nobody
                    owner = np.repeat(np.arange(contacts.size), counts)
                    counts = np.bincount(owner, items.values["street"].codes, contacts.size)
                findable |= counts > 0
        if (size := int(findable.sum())) < learning.ENOUGH:
            return
        if size < contacts.size:
            kept = {name: column.filter(findable) for name, column in texts.items()}
            contacts = People(kept, contacts.columns, size)
        self.weights = learning.learnt(self._evidence(contacts)[0], self.reference.living_together())

    def scores(self, texts: Texts, size: int) -> Iterator[Scored]:
        sample, contacts = self._sample
        if (
            0 < size == contacts.size
            and list(texts) == list(sample)
            and all(texts[name].equals(sample[name]) for name in texts)
        ):
            yield self._scored(contacts)  # a short list is its own sample
            return
        columns = recognised(list(texts), self._corrections)
        for start in range(0, size, AT_ONCE):
            part = {name: column.slice(start, AT_ONCE) for name, column in texts.items()}
            yield self._scored(People(part, columns, min(size - start, AT_ONCE)))

    def _kinds(self, contacts: People) -> dict[str, str]:
        """Those that both sides have values of: for the contacts' name of each, the reference's."""
        sides = contacts.columns, self.reference.people.columns
        if self.logic in _LOGICS:
            wanted = {kind: kind for kind in _LOGICS[self.logic][:1]}
        else:
            wanted = {
                kind: kind for kind in KINDS if kind != "domain" or any(side.of(kind) for side in sides)
            }
            shared = match_names(*(side.of("other") for side in sides))
            wanted |= {PLAIN + ours: PLAIN + theirs for ours, theirs in shared.items()}
        kinds = {
            ours: theirs
            for ours, theirs in wanted.items()
            if contacts[ours] and self.reference.people[theirs]
        }
        for side, used, names in zip(sides, self.used, (kinds, kinds.values()), strict=True):
            counted = [name for kind in names for name in _columns_of(side, kind)]
            used |= {name: side.headings[name].kind for name in side.headings if name in counted}
        self.unused |= dict.fromkeys(sides[0].headings)
        return kinds

    def _is_telling(self, contacts: People, ours: str, theirs: str) -> bool:
        left, right = contacts[ours], self.reference.people[theirs]
        assert left and right
        if ours == "address":
            return "street" in left.values and "street" in right.values
        return ours in ("name", "email", "phone", "id_number", "linkedin") or keys.is_key(theirs, right)

    def _evidence(self, contacts: People) -> tuple[Evidence, tuple[Array, Array] | None, Array]:
        reference, kinds = self.reference, self._kinds(contacts)
        present = {kind: items for kind in kinds.values() if (items := reference.people[kind])}
        ours_of = {theirs: ours for ours, theirs in kinds.items()}
        wanted = keys.keys_for(present, reference.size)
        tables = {
            ours_of.get(key, key): reference.table(key)
            for key in wanted
            if self.logic not in _LOGICS or key in _LOGICS[self.logic][1]
        }
        contact, person, crowds = keys.candidates(tables, contacts, reference.size)
        outcomes: Outcomes = {}
        comparable, names = {}, None
        for kind, theirs in kinds.items():
            ours, others = contacts[kind], present[theirs]
            assert ours
            found, left, right = compared(kind, ours, contact, others, person)
            outcomes |= found
            if self.logic == "ADDRESS" and "street" in found:
                _tell_streets_apart(found["street"].level, Sides(ours, left, others, right))
            names = (left, right) if kind == "name" else names
            owner = np.repeat(np.arange(contacts.size), np.diff(ours.starts))
            for aspect, field in _MAIN_FIELDS.get(kind, {kind: "value"}).items():
                if field in ours.values and field in others.values:
                    has = np.bincount(owner, ours.values[field].codes, contacts.size) > 0
                    comparable[aspect] = has * min(others.values[field].size / reference.size, 1)
        without_echoes(outcomes)
        prefer_exact_names(outcomes, contact, contacts.size)
        crowded = [
            np.bincount(crowds.get(key, contact[:0]), minlength=contacts.size) > 0
            for key in ("name", *crowds)
        ]
        evidence = Evidence(contacts.size, reference.size, contact, person, outcomes, comparable, crowded[0])
        if self.logic == "ADDRESS":
            evidence = evidence.at(np.flatnonzero(_same_door(outcomes, len(contact))))
        return evidence, names, np.logical_or.reduce(crowded)

    def _scored(self, contacts: People) -> Scored:
        evidence, names, found_a_crowd = self._evidence(contacts)
        found = verdict(evidence, self.weights)
        order = np.lexsort((-found.same.astype(np.float32), evidence.contact))
        counts = np.bincount(evidence.contact, minlength=contacts.size)
        starts, padded = np.cumsum(counts) - counts, np.append(order, [-1, -1])
        best, second = (np.where(counts > rank, padded[starts + rank], -1) for rank in (0, 1))
        chances = np.append(found.same, 0)
        confidence = np.minimum(np.floor(chances[best] * 10_000 + 1e-6), 9_999) / 10_000
        together = np.bincount(evidence.contact, found.same, contacts.size)
        is_sure, rival = (
            confidence >= min(self._threshold, 0.9999),
            chances[second] / np.maximum(chances[best], 1e-300),
        )
        status = np.select(
            [is_sure & (rival < 0.9), ~is_sure & (together < MIN_PROBABILITY), rival > 0.25],
            [MATCHED, NONE, AMBIGUOUS],
            POSSIBLE,
        )
        return Scored(contacts, evidence, found, names, found_a_crowd, best, second, confidence, status)


_MAIN_FIELDS = {"name": {"first": "first", "last": "last"}, "address": {WHOLE_ADDRESS: "street"}}


def _tell_streets_apart(level: Array, sides: Sides) -> None:
    near = np.flatnonzero(level == Level.TYPO)
    if field := sides.at(near).field("street"):
        field.judge(lambda *two: Level.DIFFERENT if addresses.are_two_streets(*two) else Level.TYPO)
        level[near[field.differing()]] = Level.DIFFERENT


def _same_door(outcomes: Outcomes, size: int) -> Array:
    """With no name to tell, a neighbour must not pass for a slip of the pen."""

    def among(part: str, *levels: Level) -> Array:
        return np.isin(outcomes[part].level if part in outcomes else np.zeros(size), levels)

    unlike = (Level.TYPO, Level.DIFFERENT)
    elsewhere = among("postcode", *unlike) & ~among("city", Level.SAME, Level.TYPO)
    elsewhere |= among("city", Level.DIFFERENT) & ~among("postcode", Level.SAME)
    elsewhere |= among("street", Level.DIFFERENT)
    return among("number", Level.SAME) & ~among("unit", *unlike) & ~elsewhere


def _columns_of(columns: Columns, kind: str) -> list[str]:
    return [kind.removeprefix(PLAIN)] if kind.startswith(PLAIN) else columns.of(*_HEADINGS.get(kind, (kind,)))


def _found(columns: Columns) -> str:
    return shown({name: each.kind for name, each in list(columns.headings.items())[:30]}) or "no columns"


def shown(kinds: dict[str, str]) -> str:
    return ", ".join(name if name == kind else f"{name} ({kind})" for name, kind in kinds.items())
