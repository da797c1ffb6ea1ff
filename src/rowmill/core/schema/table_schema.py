"""Frictionless Table Schema, as JSON or YAML, read into the model and written from it."""

import os
import re
from collections.abc import Mapping
from typing import Any, TypeAlias, get_args

import msgspec
import yaml

from rowmill.core.document import Document, Path
from rowmill.core.errors import UsageError, suggestion
from rowmill.core.options import explain
from rowmill.core.schema.model import Constraints, Field, Schema, Type
from rowmill.core.schema.numbers import DECIMAL_DIGITS
from rowmill.core.schema.rules import FORMATS, Checker
from rowmill.core.values import text_of

SchemaLike: TypeAlias = Schema | Mapping[str, Any] | str | os.PathLike[str]

_DESCRIPTIVE = {"$schema", "name", "title", "description", "example", "examples", "rdfType"}
_UNSUPPORTED = {"any", "duration", "geojson", "geopoint", "list", "yearmonth"}
_UNSUPPORTED |= {"foreignKeys", "uniqueKeys", "fieldsMatch", "categories", "categoriesOrdered", "arrayItem"}
_UNSUPPORTED |= {"exclusiveMinimum", "exclusiveMaximum", "jsonSchema"}
_NUMERIC, _TIMES, _SIZED = {"integer", "number"}, {"date", "time", "datetime"}, {"string", "array", "object"}
_APPLIES_TO = {
    "scale": {"number"},
    "floatNumber": {"number"},
    "unit": _NUMERIC,
    "decimalChar": _NUMERIC,
    "groupChar": _NUMERIC,
    "bareNumber": _NUMERIC,
    "trueValues": {"boolean"},
    "falseValues": {"boolean"},
    "minimum": _NUMERIC | _TIMES | {"year"},
    "maximum": _NUMERIC | _TIMES | {"year"},
    "minLength": _SIZED,
    "maxLength": _SIZED,
    "pattern": {"string"},
    "enum": set(get_args(Type)) - {"array", "object"},
}
_TEXT = {"name", "description", "format", "unit", "minimum", "maximum", "pattern"}
_TEXTS = {"trueValues", "falseValues", "missingValues", "enum", "primaryKey"}


def load_schema(given: SchemaLike) -> Schema:
    if isinstance(given, Schema):
        return given
    if isinstance(given, Mapping):
        return parse_schema(Document("the schema"), dict(given), ())
    document = Document.read(os.fspath(given))
    return parse_schema(document, document.data, ())


def parse_schema(document: Document, data: Any, path: Path) -> Schema:
    """`data` is what stands at `path` in the document."""
    if isinstance(data, Mapping) and "header" in data and "fields" not in data:
        raise document.error(path, "this is a log schema: use `rowmill shuttle verify` or `convert` with it")
    given = _settings(document, data, path, {"fields", "primaryKey", "missingValues"}, "a schema")
    if not isinstance(given.get("fields"), list) or not given["fields"]:
        raise document.error(path, "a schema needs fields: a list, each with a name and a type")
    key = tuple(given.get("primaryKey", ()))
    fields: dict[str, Field] = {}
    for index, each in enumerate(given["fields"]):
        field = _field(document, each, (*path, "fields", index), given.get("missingValues", ()), key)
        if fields.setdefault(field.name, field) is not field:
            raise document.error((*path, "fields", index), f"there are two fields called {field.name}")
    for name in key:
        if name not in fields:
            raise document.error(
                (*path, "primaryKey"), f"the key {name} is no field: {suggestion(name, fields)}"
            )
    return Schema(tuple(fields.values()), key)


def dump_schema(schema: Schema, as_json: bool) -> bytes:
    encoded = msgspec.json.encode(schema)
    if as_json:
        return msgspec.json.format(encoded) + b"\n"
    return yaml.safe_dump(
        msgspec.json.decode(encoded), sort_keys=False, allow_unicode=True, width=110
    ).encode()


def _field(document: Document, data: Any, path: Path, missing: list[str], key: tuple[str, ...]) -> Field:
    given: dict[str, Any] = {"type": "string", "missingValues": missing}
    given |= _settings(document, data, path, set(Field.__struct_encode_fields__), "a field")
    if not given.get("name"):
        raise document.error(path, "a field needs a name")
    owner, kind, limits_path = f"field {given['name']}", str(given["type"]), (*path, "constraints")
    if kind not in get_args(Type):
        advice = (
            "a number with a scale is an exact decimal"
            if kind == "decimal"
            else suggestion(kind, get_args(Type))
        )
        problem = (
            f"rowmill does not support the type {kind}"
            if kind in _UNSUPPORTED
            else f"there is no type {kind}"
        )
        raise document.error((*path, "type"), f"{owner}: {problem}: {advice}")
    limits = _settings(
        document, given.get("constraints", {}), limits_path, set(Constraints.__struct_encode_fields__), owner
    )
    for place, settings in ((path, given), (limits_path, limits)):
        for name in settings:
            if kind not in _APPLIES_TO.get(name, [kind]):
                raise document.error((*place, name), f"{owner}: {name} does not apply to the type {kind}")
    given["constraints"] = limits | ({"required": True} if given["name"] in key else {})
    given["missingValues"] = [text for text in given["missingValues"] if text]
    with document.at(*path):
        try:
            field = msgspec.convert(given, Field, strict=False)
        except msgspec.ValidationError as error:
            raise explain(error, owner) from None
        _check_settings(field)
    try:
        Checker(field)
    except UsageError as error:
        raise document.error((*limits_path, error.option or ""), f"{owner}: {error}") from None
    return field


def _settings(document: Document, data: Any, path: Path, known: set[str], owner: str) -> dict[str, Any]:
    """Without what only describes; with numbers and words as text, where text is meant."""
    if not isinstance(data, Mapping):
        hint = "" if path else ": rowmill schema infer writes one"
        raise document.error(path, f"{owner} must be a mapping of names to values{hint}")
    settings: dict[str, Any] = {}
    for name, value in data.items():
        if name in known and value is not None:
            if name in _TEXTS:
                items = value if isinstance(value, list | tuple) else [value]
                if any(isinstance(item, Mapping | list) for item in items):
                    raise document.error((*path, name), f"{owner}: {name} must be a list of plain values")
                value = ["null" if item is None else text_of(item) for item in items]
            settings[name] = text_of(value) if name in _TEXT else value
        elif name in _UNSUPPORTED and value:
            raise document.error((*path, name), f"{owner}: rowmill does not support {name}")
        elif name not in known | _DESCRIPTIVE | _UNSUPPORTED:
            inside = name in Constraints.__struct_encode_fields__
            advice = "it belongs under a field's constraints" if inside else suggestion(name, known)
            raise document.error((*path, name), f"{owner} has no setting {name}: {advice}")
    return settings


def _check_settings(field: Field) -> None:
    def refuse(setting: str, problem: str) -> UsageError:
        return UsageError(f"field {field.name}: {problem}", setting)

    if field.type in _TIMES and field.format not in ("default", "any"):
        directives = re.findall("%.?", field.format)
        if unknown := [each for each in directives if not re.fullmatch("%[aAbBdfHIjmMpSyYz%]", each)]:
            raise refuse("format", f"rowmill does not support {unknown[0]} in a format")
        has_year = field.type == "time" or "%y" in field.format.lower()
        if not directives or not has_year or len(set(directives)) < len(directives):
            raise refuse("format", f"the format {field.format} is not a pattern such as %d/%m/%Y or %H:%M")
    elif field.type not in _TIMES:
        known = ["default", *(FORMATS if field.type == "string" else ())]
        if field.format not in known:
            problem = f"rowmill does not support the format {field.format}: {suggestion(field.format, known)}"
            raise refuse("format", problem)
    if field.scale is not None and not 0 <= field.scale < DECIMAL_DIGITS:
        raise refuse("scale", f"scale is from 0 to {DECIMAL_DIGITS - 1}")
    for setting, mark in (("decimalChar", field.decimal_char), ("groupChar", field.group_char)):
        if mark and (
            len(mark) > 1 or mark.isalnum() or mark in "+-" or field.decimal_char == field.group_char
        ):
            raise refuse(setting, f"{setting} must be one mark, such as a point or a comma, with one use")
    if both := set(field.true_values or ()) & set(field.false_values or ()):
        raise refuse("falseValues", f"{both.pop()} is among both trueValues and falseValues")
