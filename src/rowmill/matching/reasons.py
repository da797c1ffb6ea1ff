"""Why a contact got its answer, in plain words."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from rowmill.matching import names
from rowmill.matching.aspects import ADDRESS, ASPECTS, CONFLICTS, Level, aspect_of
from rowmill.matching.matcher import AMBIGUOUS, NONE, POSSIBLE, Scored
from rowmill.matching.pairs import AREA, WHOLE_ADDRESS
from rowmill.matching.reference import Reference
from rowmill.matching.values import Array, mixed
from rowmill.matching.weights import are_colleagues

Levels = tuple[tuple[str, int], ...]

_HOUSEMATE = "may be someone else in a listed person's household"
_COLLEAGUE = "may be a listed person's colleague"


def reasons(scored: Scored, reference: Reference) -> list[str]:
    evidence, found, size = scored.evidence, scored.verdict, scored.contacts.size
    texts = np.where(
        scored.found_a_crowd,
        "too many people share what is known of this contact",
        "nobody is like this contact",
    ).astype(object)
    lives_with = 2 * np.bincount(evidence.contact, found.housemate, size) > 1 - scored.confidence
    works_with = np.append(are_colleagues(evidence.outcomes, len(evidence.contact)), False)[scored.best]
    is_none = scored.status == NONE
    rows = np.flatnonzero(scored.best >= 0)
    texts[rows] = of_pairs(scored, scored.best[rows], reference)
    for row in rows[is_none[rows]].tolist():
        other = "colleague" if works_with[row] else "housemate"
        doubt = f"probably a {other} of" if lives_with[row] else "probably not"
        texts[row] = f"{doubt} the nearest candidate: {texts[row]}"
    for row in np.flatnonzero(scored.status == POSSIBLE).tolist():
        doubt = _COLLEAGUE if works_with[row] else _HOUSEMATE
        texts[row] += f"; {doubt if lives_with[row] else 'too little to be sure'}"
    tied = np.flatnonzero(scored.status == AMBIGUOUS)
    for row, rival in zip(tied.tolist(), reference.ids(evidence.person[scored.second[tied]]), strict=True):
        texts[row] += f"; {rival} fits about as well"
    return list(texts)


def of_pairs(scored: Scored, pairs: Array, reference: Reference) -> list[str]:
    levels = {name: each.level[pairs] for name, each in scored.evidence.outcomes.items()}
    kinds = mixed(np.ones(len(pairs), np.uint64), *(each + 1 for each in levels.values()))
    _, firsts, positions = np.unique(kinds, return_index=True, return_inverse=True)
    each_kind = zip(*(each[firsts].tolist() for each in levels.values()), strict=True)
    sentences = [_sentence(tuple(zip(levels, kind, strict=True))) for kind in each_kind]
    texts = list(map(sentences.__getitem__, positions.tolist()))
    if "first" in levels:
        rows = np.flatnonzero(levels["first"] == Level.NICKNAME)
        for row, phrase in zip(rows.tolist(), nickname_phrases(scored, pairs[rows], reference), strict=True):
            texts[row] = texts[row].replace("{nickname}", phrase, 1)
    return texts


def nickname_phrases(scored: Scored, pairs: Array, reference: Reference) -> list[str]:
    ours, theirs = scored.contacts["name"], reference.people["name"]
    if not len(pairs):
        return []
    assert ours and theirs and scored.names
    left, right = (each[pairs] for each in scored.names)
    given = {
        field: each.texts(each.codes[left])
        for field, each in ours.values.items()
        if field in ("first", "last")
    }
    swapped = (scored.evidence.outcomes["order"].level[pairs] == Level.SWAPPED).tolist()
    listed = theirs.values["first"].texts(theirs.values["first"].codes[right])
    return [
        _nickname(given["last" if swapped[row] else "first"][row], other) for row, other in enumerate(listed)
    ]


@lru_cache(maxsize=1 << 12)
def _nickname(ours: str, theirs: str) -> str:
    ours, theirs = (name.partition(" ")[0] for name in (ours, theirs))
    is_formal = names.nicknames_of(ours).get(theirs)
    is_formal = not names.nicknames_of(theirs).get(ours) if is_formal is None else is_formal
    short, formal = (ours, theirs) if is_formal else (theirs, ours)
    return f"{short.title()} is a nickname of {formal.title()}"


@lru_cache(maxsize=1 << 14)
def _sentence(levels: Levels) -> str:
    """What agrees comes first."""
    found = phrases(dict(levels))
    ordered = sorted(found.values(), key=lambda each: each[1])
    return "; ".join(text for text, _ in ordered if text) or "nothing can be compared"


def phrases(levels: dict[str, int]) -> dict[str, tuple[str, bool]]:
    """For each aspect that was compared, its words, and whether it is a conflict."""
    found = {}
    positions = {
        WHOLE_ADDRESS if name == "street" else name: position for position, name in enumerate(ASPECTS)
    }
    for name in sorted(levels, key=lambda name: positions.get(name, len(positions))):
        if name == WHOLE_ADDRESS and levels[name]:
            found[name] = _of_address({part: Level(levels.get(part, 0)) for part in ADDRESS})
        elif levels[name] and name not in (*ADDRESS, AREA, WHOLE_ADDRESS):
            found[name] = aspect_of(name).levels[Level(levels[name])][1], levels[name] in CONFLICTS
    return found


def _of_address(levels: dict[str, Level]) -> tuple[str, bool]:
    agree = {part for part, level in levels.items() if level in (Level.SAME, Level.TYPO)}
    differ = {part for part, level in levels.items() if level == Level.DIFFERENT}
    area = next((part for part in ("postcode", "city", "state") if levels[part] == Level.SAME), None)
    if "street" in agree and (area or not differ & {"postcode", "city", "state"}):
        if "number" not in agree:
            return "same street" + ", another number" * ("number" in differ), "number" in differ
        if "unit" in differ:
            return "same building, another unit", True
        return "same address" if set(levels.values()) <= {
            Level.SAME,
            Level.MISSING,
        } else "nearly the same address", False
    if differ & {"street", "number"}:
        return "address differs" + (f", in the same {area}" if area and area != "state" else ""), True
    return (
        (f"same {area}", False)
        if area
        else ("address differs", True)
        if differ
        else ("similar address", False)
    )
