"""A part's options are a Struct; this fills one from flags, a URL's query or a pipeline file."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from rowmill.core.errors import UsageError, suggestion


class Options(msgspec.Struct, frozen=True, kw_only=True, rename="kebab", forbid_unknown_fields=True):
    """The base of every part's options. Describe each field with `msgspec.Meta(description=...)`."""


SomeOptions = TypeVar("SomeOptions", bound=Options)


def option_names(kind: type[Options]) -> tuple[str, ...]:
    return kind.__struct_encode_fields__


def parse_options(kind: type[SomeOptions], given: Mapping[str, Any], owner: str) -> SomeOptions:
    """Text is converted to the option's type; `_` in a name stands for `-`."""
    known = {name.replace("_", "-"): name for name in option_names(kind)}
    values = {}
    for name, value in given.items():
        if (spelling := known.get(name.replace("_", "-"))) is None:
            raise UsageError(f"{owner} has no option {name}: {suggestion(name, known.values())}", name)
        values[spelling] = value
    try:
        return msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        raise explain(error, owner) from None


def explain(error: msgspec.ValidationError, owner: str) -> UsageError:
    problem, _, place = str(error).replace("`", "").partition(" - at $.")
    problem = problem.replace("Object missing required field", "needs").replace("Expected", "expected")
    problem += ": add ?table=NAME to its URL" if problem == "needs table" else ""
    option = re.split(r"[.\[]", place)[0] or None
    return UsageError(f"{owner}: {place}: {problem}" if place else f"{owner} {problem}", option)
