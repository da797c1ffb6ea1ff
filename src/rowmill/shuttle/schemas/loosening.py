"""Whether a new rule or length surely passes all that the old one did. In doubt, it does not."""

import re
from math import inf

from rowmill.shuttle.rules.lengths import parse_length
from rowmill.shuttle.rules.syntax import Among, Combination, Comparison, Rule, parse


def length_is_looser(old: str | None, new: str | None) -> bool:
    if old is None or new is None:
        return new is None
    was, now = parse_length(old), parse_length(new)
    before, after = (inf if each.decimals is None else each.decimals for each in (was, now))
    return now.least <= was.least and now.most >= was.most and after >= before


def rule_is_looser(old: str | None, new: str | None, *, nullable: bool, numeric: bool) -> bool:
    was, now = (parse(text) if text else None for text in (old, new))
    if not nullable and _judges_empty(was) and not _judges_empty(now):
        return False
    return now is None or _passes_all(now) or (was is not None and _implies(was, now, numeric))


def _judges_empty(rule: Rule | None) -> bool:
    return rule is not None and any(isinstance(each, Comparison) and each.says_empty for each in rule.walk())


def _passes_all(rule: Rule) -> bool:
    return {"$empty", "$nonempty"} <= {part.text.lower() for part in _parts(rule, "or")}


def _parts(rule: Rule, name: str) -> tuple[Rule, ...]:
    return rule.parts if isinstance(rule, Combination) and rule.name == name else ()


def _implies(old: Rule, new: Rule, numeric: bool) -> bool:
    if parts := _parts(new, "and"):
        return all(_implies(old, part, numeric) for part in parts)
    if parts := _parts(old, "or"):
        return all(_implies(part, new, numeric) for part in parts)
    if parts := _parts(new, "or"):
        return any(_implies(old, part, numeric) for part in parts)
    if parts := _parts(old, "and"):
        return any(_implies(part, new, numeric) for part in parts)
    if isinstance(old, Among) and isinstance(new, Among):
        return set(old.values) <= set(new.values)
    if numeric and (was := _bound(old)) and (now := _bound(new)):
        return was[0] == now[0] and was[1:] >= now[1:]
    return old.text == new.text


def _bound(rule: Rule) -> tuple[str, float, bool] | None:
    """A bound's side, then two values that order it: the greater, the stricter. None for other rules."""
    if not (found := re.fullmatch(r"([<>])(=?)\s*(-?[0-9]{1,15}(?:\.[0-9]+)?)\s*", rule.text)):
        return None
    return found[1], float(found[3]) * (1 if found[1] == ">" else -1), not found[2]
