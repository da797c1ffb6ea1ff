"""Table Schema's properties: which exist, where they belong, and which other names are mistakes for them."""

from collections.abc import Iterable
from typing import get_args

from rowmill.model.names import folded
from rowmill.model.schema import Constraints, Field, Type

OF_SCHEMA = {"$schema", "fields", "fieldsMatch", "missingValues", "primaryKey", "uniqueKeys"}
OF_FIELD = {*Field.__struct_encode_fields__, "categories"} - {"keepsEmpty", "attribute"}
OF_CONSTRAINTS = set(Constraints.__struct_encode_fields__)
DESCRIPTIVE = {"name", "title", "description", "example", "examples", "rdfType", "categoriesOrdered"}
UNENFORCED = {"foreignKeys", "jsonSchema"}
"""Rules that rowmill cannot enforce. To ignore one would pass records that break it."""

NUMERIC = {"integer", "number"}
TIMES = {"date", "time", "datetime"}
_ORDERED = NUMERIC | TIMES | {"year", "yearmonth"}
_SIZED = {"string", "array", "object", "list", "geojson"}
APPLIES_TO = {
    "scale": {"number"},
    "floatNumber": {"number"},
    "unit": NUMERIC,
    "decimalChar": NUMERIC,
    "groupChar": NUMERIC,
    "bareNumber": NUMERIC,
    "timezone": {"datetime"},
    "trueValues": {"boolean"},
    "falseValues": {"boolean"},
    "delimiter": {"list"},
    "itemType": {"list"},
    "fields": {"object"},
    "arrayItem": {"array"},
    "minimum": _ORDERED,
    "maximum": _ORDERED,
    "exclusiveMinimum": _ORDERED,
    "exclusiveMaximum": _ORDERED,
    "minLength": _SIZED,
    "maxLength": _SIZED,
    "pattern": {"string"},
    "enum": set(get_args(Type)),
}
"""The types that a property has a meaning for. A property that is not listed has one for every type."""
HARMLESS = set(APPLIES_TO) - OF_CONSTRAINTS - {"scale", "fields", "arrayItem"}
"""Properties that count as custom on a field of another type, since ignoring them changes nothing."""

_COMMON_CUSTOM = {"units", "type", "format"}
_LONG_NAME = 8
"""From this length on, a name may be two slips away from the one that was meant."""


def mistake_in(name: str, known: Iterable[str]) -> str | None:
    """Return what is wrong with a property that is not among `known`. None for a custom property."""
    if name in OF_CONSTRAINTS:
        return "it belongs under a field's constraints"
    if name in _COMMON_CUSTOM or name.startswith(("_", "x-")) or ":" in name:
        return None
    if name in OF_FIELD:
        return "it belongs in a field"
    if name in OF_SCHEMA - {"$schema", "fields"}:
        return "it belongs beside fields, at the top of the schema"
    for meant in sorted({*known, *DESCRIPTIVE, *UNENFORCED}):
        if _is_near(folded(name), folded(meant)):
            return f"did you mean {meant}?"
    for meant in sorted(OF_CONSTRAINTS):
        if _is_near(folded(name), folded(meant)):
            return f"did you mean {meant}, under a field's constraints?"
    return None


def _is_near(name: str, meant: str) -> bool:
    """Whether `name` is `meant` with letters added, left out, changed or swapped."""
    if name.startswith(meant) and len(name) > len(meant) + 1:  # such as description_fr
        return False
    from difflib import SequenceMatcher

    edits = [edit for edit in SequenceMatcher(None, meant, name).get_opcodes() if edit[0] != "equal"]
    slips = sum(max(end - start, new_end - new_start) for _, start, end, new_start, new_end in edits)
    is_swap = slips == 2 and sorted(name) == sorted(meant)
    return is_swap or slips <= (2 if len(meant) >= _LONG_NAME else 1)
