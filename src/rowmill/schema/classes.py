"""A dataclass, a msgspec Struct or a pydantic model, translated into a Table Schema."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum, Flag
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin
from uuid import UUID

from msgspec import NODEFAULT, Meta

from rowmill.model import values
from rowmill.model.schema import Attribute
from rowmill.schema.class_fields import ClassField, fields_of, forbids_extras, is_record_class, unsupported

ATTRIBUTE = "_attribute"
"""The custom property in which a field's description has its `Attribute`."""
DEFAULT_SCALE = 9
"""The places of a Decimal that states none. A value with more is rejected."""

_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", Decimal: "number", UUID: "string"}
_TYPES |= {date: "date", time: "time", datetime: "datetime"}
_PROPERTIES: dict[type, dict[str, Any]] = {Decimal: {"scale": DEFAULT_SCALE}, UUID: {"format": "uuid"}}
_CONSTRAINTS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
_CONSTRAINTS |= {"min_length": "minLength", "max_length": "maxLength"}
_META_RULES = (*_CONSTRAINTS, "pattern", "multiple_of", "tz")
_NO_RULE = {"strict": False, "allow_inf_nan": True, "strip_whitespace": False}
"""The values at which these rules demand nothing."""


def describe(kind: type) -> dict[str, Any]:
    """Return the Table Schema of a class. Raises `UsageError` for anything in it that a check would miss."""
    fields = [_field(each, (kind,)) for each in fields_of(kind)]
    return {"fields": fields, "fieldsMatch": "equal" if forbids_extras(kind) else "subset"}


def _field(field: ClassField, outer: tuple[type, ...]) -> dict[str, Any]:
    """Describe one attribute as a field. `outer` has the classes that it is in, the outermost first."""
    owner = f"{outer[-1].__name__}.{field.name}"
    kind, metadata, is_nullable = _unwrapped(field.annotation, owner)
    is_nullable |= field.default is None
    described: dict[str, Any] = {"name": field.name, "constraints": {}, **_of_type(kind, field.name, outer)}
    described["constraints"]["required"] = not is_nullable
    rules: dict[str, Any] = {}
    for each in (*metadata, *field.metadata):
        if isinstance(each, Mapping):
            described |= {**each, "constraints": described["constraints"] | each.get("constraints", {})}
        else:
            rules |= _rules_in(each, owner)
    _add_rules(described, rules, owner)
    if described["type"] == "any" and field.default not in (NODEFAULT, None):
        raise unsupported(owner, "a default for a field of any type")
    try:
        default = None if field.default is NODEFAULT else values.encode(field.default).decode()
    except values.UNWRITABLE:
        raise unsupported(owner, f"the default {field.default!r}") from None
    alias = None if field.alias == field.name else field.alias
    return described | {ATTRIBUTE: Attribute(alias, default)}


def _unwrapped(kind: Any, owner: str) -> tuple[Any, tuple[Any, ...], bool]:
    """Return an annotation's one type, the metadata of `Annotated`, and whether None is allowed."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        inner, metadata, is_nullable = _unwrapped(arguments[0], owner)
        return inner, (*metadata, *arguments[1:]), is_nullable
    if origin in (Union, UnionType):
        first, *others = (each for each in arguments if each is not NoneType)
        if others:
            raise unsupported(owner, f"the union {kind}")
        return *_unwrapped(first, owner)[:2], True
    for name in ("__supertype__", "__value__"):  # of a NewType, and of a type statement
        if origin is None and hasattr(kind, name):
            return _unwrapped(getattr(kind, name), owner)
    return kind, (), kind in (Any, object) or (origin is Literal and None in arguments)


def _of_type(kind: Any, name: str, outer: tuple[type, ...]) -> dict[str, Any]:
    """Return the properties that a type gives its field."""
    owner = f"{outer[-1].__name__}.{name}"
    origin, arguments = get_origin(kind) or kind, get_args(kind)
    if kind in (Any, object):
        return {"type": "any"}
    if isinstance(kind, type) and kind in _TYPES:
        return {"type": _TYPES[kind], **_PROPERTIES.get(kind, {})}
    if origin is Literal or (isinstance(kind, type) and issubclass(kind, Enum) and _is_closed(kind)):
        choices = [each.value if isinstance(each, Enum) else each for each in arguments or kind]
        choices = [each for each in choices if each is not None]
        if len(kinds := set(map(type, choices))) == 1:
            return _of_type(kinds.pop(), name, outer) | {"constraints": {"enum": choices}}
    elif origin in (list, Sequence) or (origin is tuple and (not arguments or arguments[1:] == (...,))):
        if not arguments or arguments[0] is Any:
            return {"type": "array"}
        return {"type": "array", "arrayItem": _field(ClassField(name, arguments[0], NODEFAULT), outer)}
    elif origin in (dict, Mapping) and arguments in ((), (str, Any), (str, object)):
        return {"type": "object"}
    elif is_record_class(kind):
        if kind in outer:
            raise unsupported(owner, f"a {kind.__name__} inside itself")
        if forbids_extras(kind) and not forbids_extras(outer[0]):
            raise unsupported(owner, f"forbidding unknown fields in {kind.__name__} alone")
        return {"type": "object", "fields": [_field(each, (*outer, kind)) for each in fields_of(kind)]}
    raise unsupported(owner, f"the type {kind.__name__ if isinstance(kind, type) else kind}")


def _is_closed(kind: type[Enum]) -> bool:
    """Whether an enum takes only its members' values."""
    own = (base for base in kind.__mro__ if base is not Enum)
    return not issubclass(kind, Flag) and not any("_missing_" in vars(base) for base in own)


def _rules_in(metadata: Any, owner: str) -> Iterator[tuple[str, Any]]:
    """Yield the rules of an item of `Annotated`. msgspec, pydantic and annotated-types name them alike."""
    library = type(metadata).__module__.partition(".")[0]
    if isinstance(metadata, Meta):
        given = {name: getattr(metadata, name) for name in _META_RULES}
    elif library == "pydantic" and hasattr(metadata, "validation_alias"):  # a Field() inside a type
        if metadata.validation_alias:
            raise unsupported(owner, "an alias inside its type")
        given = dict(rule for each in metadata.metadata for rule in _rules_in(each, owner))
    elif hasattr(metadata, "__get_pydantic_core_schema__"):
        raise unsupported(owner, getattr(metadata, "__name__", type(metadata).__name__))
    elif library not in ("pydantic", "annotated_types"):
        given = {}  # it is meant for another tool
    elif dataclasses.is_dataclass(metadata):
        given = {field.name: getattr(metadata, field.name) for field in dataclasses.fields(metadata)}
    else:
        given = vars(metadata)
    for name, value in given.items():
        if value is not None and _NO_RULE.get(name) is not value:
            yield name, value


def _add_rules(described: dict[str, Any], rules: dict[str, Any], owner: str) -> None:
    limits = described["constraints"]
    if "scale" in described and "decimal_places" in rules:
        described["scale"] = rules.pop("decimal_places")
        if "max_digits" in rules:
            bound = 10 ** (rules.pop("max_digits") - described["scale"])
            rules["gt"], rules["lt"] = (
                max(rules.get("gt", -bound), -bound),
                min(rules.get("lt", bound), bound),
            )
    for name, value in rules.items():
        if name == "pattern" and isinstance(value, str):
            limits["pattern"] = _whole_pattern(value)
        elif name in _CONSTRAINTS:
            limits[_CONSTRAINTS[name]] = value
        else:
            raise unsupported(owner, f"the constraint {name}")


def _whole_pattern(pattern: str) -> str:
    """A class's pattern may match anywhere in the text, and a Table Schema's must match all of it."""
    is_anchored = pattern.startswith("^") and pattern.endswith("$") and not pattern.endswith("\\$")
    return pattern if is_anchored and "|" not in pattern else f"(?s:.*)(?:{pattern})(?s:.*)"
