"""How alike two addresses are, and how often a stranger's would be as alike."""

from __future__ import annotations

import numpy as np

from rowmill.matching.aspects import ADDRESS
from rowmill.matching.aspects import Level as L
from rowmill.matching.pairs import AREA, WHOLE_ADDRESS, Outcome, Outcomes, Sides


def compare_addresses(sides: Sides) -> Outcomes:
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
