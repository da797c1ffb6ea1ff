"""The parts of a `json` value that a child's path names, and whether they have its type."""

import re
from collections.abc import Callable
from math import isfinite
from typing import Any

from rowmill.shuttle.model import LogField
from rowmill.shuttle.rules import RuleError

_STEP = re.compile(r"\.([^.\[\]]+)|\[\s*(?:([0-9]{1,9})|\*)\s*\]")
_MISSHAPEN = object()
"""Found where the path meets a value that it cannot enter. It has no type."""

Step = str | int | None
"""A key, an index from 0, or every item."""


def steps_of(parent: str, path: str) -> list[Step]:
    """The way from a json field to its child of this path. Raises RuleError."""
    if not path.startswith((f"{parent}.", f"{parent}[")):
        raise RuleError(f"a child's path begins with its json field, as in {parent}.name")
    steps: list[Step] = []
    at = len(parent)
    while at < len(path):
        if not (found := _STEP.match(path, at)):
            raise RuleError("expected .name, [1] or [*] in the path", at)
        steps.append(int(found[2]) if found[2] else found[1])
        at = found.end()
    return steps


def finder(parent: str, path: str) -> Callable[[Any], list[Any]]:
    """Gives what the path names in the parent's value, with None for each part that is absent."""
    steps = steps_of(parent, path)

    def find(value: Any) -> list[Any]:
        parts = [value]
        for step in steps:
            parts = [inner for part in parts for inner in _enter(part, step)]
        return parts

    return find


def _enter(value: Any, step: Step) -> list[Any]:
    if value is None or value == "":
        return [None]
    if isinstance(step, str):
        return [value.get(step) if isinstance(value, dict) else _MISSHAPEN]
    if not isinstance(value, list):
        return [_MISSHAPEN]
    return value if step is None else value[step : step + 1] or [None]


def type_test(child: LogField) -> Callable[[Any], bool]:
    fits = {"string": _is_string, "long": _is_long, "double": _is_double}[child.scalar]
    match child.shape:
        case "json":
            return lambda value: isinstance(value, dict | list)
        case "list":
            return lambda value: isinstance(value, list) and all(v is None or fits(v) for v in value)
        case "map":
            return lambda value: isinstance(value, dict) and all(v is None or fits(v) for v in value.values())
    return fits


def _is_string(value: Any) -> bool:
    return isinstance(value, str)


def _is_double(value: Any) -> bool:
    return type(value) is int or (type(value) is float and isfinite(value))


def _is_long(value: Any) -> bool:
    """A line spells 1.0 as 1, so the two must fare alike."""
    return _is_double(value) and -(2**63) <= value < 2**63 and value == int(value)
