"""One contact's candidates, with the weight of each piece of evidence."""

import math

import numpy as np

from rowmill.matching import reasons
from rowmill.matching.aspects import aspect_of
from rowmill.matching.matcher import STATUSES, Scored
from rowmill.matching.reference import Reference

MAX_CANDIDATES = 10


def explanation(title: str, scored: Scored, row: int, reference: Reference) -> list[str]:
    evidence, found = scored.evidence, scored.verdict
    pairs = np.flatnonzero(evidence.contact == row)
    ranked = pairs[np.argsort(-found.same[pairs].astype(np.float32), kind="stable")][:MAX_CANDIDATES]
    lines = [f"{title}: {STATUSES[scored.status[row]]} ({reasons.reasons(scored, reference)[row]})"]
    records = reference.records(evidence.person[ranked])
    for position, (pair, name) in enumerate(
        zip(ranked.tolist(), reference.ids(evidence.person[ranked]), strict=True)
    ):
        cells = [column[position] for field, column in records.items() if field != reference.id_column]
        lines += [
            "",
            f"  {found.same[pair]:.4f}  {name}: {', '.join(str(cell) for cell in cells if cell)}"[:200],
        ]
        levels = {aspect: int(each.level[pair]) for aspect, each in evidence.outcomes.items()}
        for aspect, (text, conflicts) in reasons.phrases(levels).items():
            bits = found.ratios[aspect][pair] / math.log(2)
            if text == "{nickname}":
                [text] = reasons.nickname_phrases(scored, ranked[position : position + 1], reference)
            plainly = aspect_of(aspect).label + (" differs" if conflicts else " agrees")
            if text or abs(bits) >= 0.05:
                lines.append(f"  {bits:+12.1f}  {text or plainly}")
    others = {
        f"one of {len(pairs) - len(ranked)} more candidates": found.same[pairs].sum()
        - found.same[ranked].sum(),
        "one of many namesakes": found.namesake[row],
    }
    others = {text: chance for text, chance in others.items() if chance > 1e-12}
    others["an unlisted housemate"] = found.housemate[pairs].sum() + found.other_housemate[row]
    others["a stranger"] = found.stranger[row]
    return [
        *lines,
        "",
        *(f"  {chance:.4f}  {text}" for text, chance in others.items()),
        "",
        "Weights are bits: each +1 doubles a candidate's odds against a stranger, and each -1 halves them.",
    ]
