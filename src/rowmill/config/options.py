"""A part's options are a Struct; this fills one from flags, a URL's query or a pipeline file."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from rowmill.model.errors import UsageError, suggestion


class Options(msgspec.Struct, frozen=True, kw_only=True, rename="kebab", forbid_unknown_fields=True):
    """The base of every part's options. Describe each field with `msgspec.Meta(description=...)`."""


_KINDS = {
    "array": "a list",
    "bool": "true or false",
    "float": "a number",
    "int": "a whole number",
    "null": "nothing",
    "object": "name: value pairs",
    "str": "text",
}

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
        mistake = explain(error, owner)
        if mistake.option in values and (choices := _choices(kind, mistake.option)):
            value = str(values[mistake.option])
            text = f"{owner}: {mistake.option} cannot be {value}: {suggestion(value, choices)}"
            raise UsageError(text, mistake.option) from None
        raise mistake from None


def _choices(kind: type[Options], option: str) -> list[str]:
    """The words that an option is limited to, if it is."""
    from msgspec import inspect, structs

    (field,) = (each for each in structs.fields(kind) if each.encode_name == option)
    whole = inspect.type_info(field.type)
    whole = getattr(whole, "type", whole)  # without its description
    kinds = getattr(whole, "types", [whole])
    return [str(word) for each in kinds if isinstance(each, inspect.LiteralType) for word in each.values]


def explain(error: msgspec.ValidationError, owner: str) -> UsageError:
    problem, _, path = str(error).replace("`", "").partition(" - at $.")
    problem = problem.replace("Object missing required field", "needs").replace("Expected", "expected")
    if problem.startswith("expected"):
        problem = re.sub(r"\w+", lambda word: _KINDS.get(word[0], word[0]), problem).replace(" | ", " or ")
    problem += ": add ?table=NAME to its URL" if problem == "needs table" else ""
    option = re.split(r"[.\[]", path)[0] or None
    return UsageError(f"{owner}: {path}: {problem}" if path else f"{owner} {problem}", option)
