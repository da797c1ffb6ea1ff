"""Frictionless Table Schema, as JSON or YAML, read into the model and written from it."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, get_args

import msgspec

from rowmill.config.document import Document, LazyDocument, Path
from rowmill.config.options import explain
from rowmill.model import zones
from rowmill.model.datatypes import DECIMAL_DIGITS
from rowmill.model.errors import UsageError, suggestion
from rowmill.model.names import folded
from rowmill.model.schema import Attribute, Field, FieldsMatch, Schema, Type
from rowmill.model.values import text_of
from rowmill.schema import attributes, classes, properties, times
from rowmill.schema.rules import FORMATS, Checker

SchemaLike: TypeAlias = Schema | Mapping[str, Any] | str | os.PathLike[str] | type

MAX_WIDTH = 1 << 24

_TEXT = {"$schema", "name", "description", "format", "unit", "pattern", "delimiter"}
_TEXT |= {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_TEXTS = {"trueValues", "falseValues", "missingValues", "enum", "categories", "primaryKey", "aliases"}
_LABELLED = {"missingValues", "categories"}
"""An item of these may be a mapping with a value and a label."""
_FORMATS = {"string": [*FORMATS], "geopoint": ["array", "object"], "geojson": ["topojson"]}
_VERSION_2 = re.compile(r"/2\.[0-9]+/")


def load_schema(given: SchemaLike) -> Schema:
    if isinstance(given, Schema):
        return given
    if isinstance(given, type):
        return parse_schema(Document(given.__name__), classes.describe(given), ())
    if isinstance(given, Mapping):
        return parse_schema(Document("the schema"), dict(given), ())
    document = LazyDocument.read(os.fspath(given))
    return parse_schema(document, document.data, ())


def parse_schema(document: Document, data: Any, path: Path) -> Schema:
    """Return the schema that `data` describes, which is what stands at `path` in the document."""
    if isinstance(data, Mapping) and "header" in data and "fields" not in data:
        raise document.error(path, "this is a log schema: use `rowmill shuttle verify` or `convert` with it")
    given = _settings(document, data, path, properties.OF_SCHEMA, "a schema")
    if not isinstance(given.get("fields"), list) or not given["fields"]:
        raise document.error(path, "a schema needs fields: a list, each with a name and a type")
    fields: dict[str, Field] = {}
    for index, each in enumerate(given["fields"]):
        field = _field(document, each, (*path, "fields", index), given)
        if fields.setdefault(field.name, field) is not field:
            raise document.error((*path, "fields", index), f"there are two fields called {field.name}")
    _check_aliases(document, list(fields.values()), path)
    primary_key = tuple(given.get("primaryKey", ()))
    with document.at(*path):
        unique_keys = _unique_keys(given.get("uniqueKeys", []))
        _check_key("primaryKey", primary_key, fields)
        for key in unique_keys:
            _check_key("uniqueKeys", key, fields)
        if (match := given.get("fieldsMatch", "subset")) not in get_args(FieldsMatch):
            advice = suggestion(str(match), get_args(FieldsMatch))
            raise UsageError(f"fieldsMatch cannot be {match}: {advice}", "fieldsMatch")
    return Schema(tuple(fields.values()), primary_key, unique_keys, match)


def describe_schema(schema: Schema) -> dict[str, Any]:
    """Return a schema as the mapping that `load_schema` reads."""
    described: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(schema))
    fields = list(described["fields"])
    while fields:
        field = fields.pop()
        if field.pop("keepsEmpty", False):
            field.setdefault("missingValues", [])
        if item := field.get("arrayItem"):
            del item["name"]
            fields.append(item)
        fields += field.get("fields", ())
    return described


def dump_schema(schema: Schema, as_json: bool) -> bytes:
    described = describe_schema(schema)
    if as_json:
        return msgspec.json.format(msgspec.json.encode(described)) + b"\n"
    import yaml

    return yaml.safe_dump(described, sort_keys=False, allow_unicode=True, width=110).encode()


def _unique_keys(given: Any) -> tuple[tuple[str, ...], ...]:
    if not isinstance(given, list | tuple) or not all(key and isinstance(key, list | tuple) for key in given):
        raise UsageError("uniqueKeys must be a list of lists of names, as in [[a, b], [c]]", "uniqueKeys")
    return tuple(tuple(str(text_of(name)) for name in key) for key in given)


def _check_key(setting: str, key: tuple[str, ...], fields: Mapping[str, Field]) -> None:
    for name in key:
        if name not in fields:
            raise UsageError(f"the key {name} is no field: {suggestion(name, fields)}", setting)


def _field(document: Document, data: Any, path: Path, schema: Mapping[str, Any]) -> Field:
    """Return the field that `data` describes. `schema` has the settings of the schema that it is in."""
    given = _settings(document, data, path, properties.OF_FIELD, "a field")
    if not given.get("name"):
        raise document.error(path, "a field needs a name")
    owner, limits_path = f"field {given['name']}", (*path, "constraints")
    limits = _settings(document, given.get("constraints", {}), limits_path, properties.OF_CONSTRAINTS, owner)
    is_version_2 = bool(_VERSION_2.search(schema.get("$schema", "")))
    with document.at(*path):
        kind = _type_of(given, limits, is_version_2)
        _take_categories(given, limits)
    for owner_path, settings in ((path, given), (limits_path, limits)):
        for name in list(settings):
            if kind not in properties.APPLIES_TO.get(name, [kind]):
                # Without a type, such a setting is more likely a sign that the type was forgotten.
                if name not in properties.HARMLESS or "type" not in given:
                    raise document.error(
                        (*owner_path, name), f"{owner}: {name} does not apply to the type {kind}"
                    )
                del settings[name]
    given |= _children(document, given, path, schema)
    missing = given.get("missingValues", schema.get("missingValues", [""]))
    given |= {
        "type": kind,
        "format": given.get("format", "default").removeprefix("fmt:"),
        "constraints": limits | ({"required": True} if given["name"] in schema.get("primaryKey", ()) else {}),
        "missingValues": [text for text in missing if text],
        "keepsEmpty": kind in ("string", "any") and "" not in missing and (is_version_2 or not missing),
    }
    if isinstance(attribute := data.get(classes.ATTRIBUTE), Attribute):
        given |= {"attribute": attribute, "keepsEmpty": kind in ("string", "any")}
    with document.at(*path):
        try:
            field = msgspec.convert(given, Field, strict=False)
        except msgspec.ValidationError as error:
            raise explain(error, owner) from None
        _check_settings(field)
    try:
        Checker(field)
        attributes.check_default(field)
    except UsageError as error:
        raise document.error((*limits_path, error.option or ""), f"{owner}: {error}") from None
    return field


def _children(
    document: Document, given: Mapping[str, Any], path: Path, schema: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the settings `fields` and `arrayItem` of a field, with each child read."""
    outer = {name: value for name, value in schema.items() if name != "primaryKey"}

    def child(data: Any, *keys: str | int) -> Field:
        field = _field(document, data, (*path, *keys), outer)
        if field.constraints.unique:
            raise document.error((*path, *keys), f"field {field.name}: unique is only for top-level fields")
        return field

    if (item := given.get("arrayItem")) is not None:
        return {
            "arrayItem": child(
                {**item, "name": given["name"]} if isinstance(item, Mapping) else item, "arrayItem"
            )
        }
    if not isinstance(members := given.get("fields", []), list | tuple):
        raise document.error((*path, "fields"), f"field {given['name']}: fields must be a list of fields")
    fields = [child(each, "fields", index) for index, each in enumerate(members)]
    if len({field.name for field in fields}) < len(fields):
        raise document.error((*path, "fields"), f"field {given['name']} has two fields of one name")
    _check_aliases(document, fields, path)
    return {"fields": fields}


def _check_aliases(document: Document, fields: Sequence[Field], path: Path) -> None:
    """Raise if an alias could stand for two of these fields."""
    owners = {folded(name): field.name for field in fields for name in (field.name, field.alias) if name}
    for index, field in enumerate(fields):
        for alias in field.aliases:
            if (owner := owners.setdefault(folded(alias), field.name)) != field.name:
                problem = f"field {field.name}: its alias {alias} is also a name of {owner}"
                raise document.error((*path, "fields", index, "aliases"), problem)


def _type_of(given: Mapping[str, Any], limits: Mapping[str, Any], is_version_2: bool) -> str:
    if "type" not in given:
        has_rules_of_text = given.get("format", "default") != "default"
        has_rules_of_text |= bool(limits.keys() & {"pattern", "minLength", "maxLength"})
        return "any" if is_version_2 and not has_rules_of_text else "string"
    if (kind := str(given["type"])) not in get_args(Type):
        advice = suggestion(kind, get_args(Type))
        if kind == "decimal":
            advice = "a number with a scale is an exact decimal"
        raise UsageError(f"field {given['name']}: there is no type {kind}: {advice}", "type")
    if kind == "duration":
        for name in limits.keys() & {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}:
            problem = f"rowmill does not support {name} for a duration, as a month has no fixed length"
            raise UsageError(f"field {given['name']}: {problem}", "constraints")
    return kind


def _take_categories(given: dict[str, Any], limits: dict[str, Any]) -> None:
    """Categories restrict a field as an enum does, so they become one."""
    if categories := given.pop("categories", None):
        for value in limits.setdefault("enum", categories):
            if value not in categories:
                problem = f"the enum has {value}, which is not among the categories"
                raise UsageError(f"field {given['name']}: {problem}", "categories")


def _settings(document: Document, data: Any, path: Path, known: set[str], owner: str) -> dict[str, Any]:
    """The `known` properties, with numbers and words as text where text is meant.

    Descriptive and custom properties are left out. Constraints have no custom ones, since each is a rule.
    """
    if not isinstance(data, Mapping):
        hint = "" if path else ": rowmill schema infer writes one"
        raise document.error(path, f"{owner} must be a mapping of names to values{hint}")
    settings: dict[str, Any] = {}
    for name, value in data.items():
        if name in known:
            if value is not None:
                with document.at(*path, name):
                    settings[name] = _setting(name, value, owner)
        elif name in properties.UNENFORCED:
            if value:
                raise document.error((*path, name), f"{owner}: rowmill does not support {name}")
        elif name not in properties.DESCRIPTIVE:
            is_rule = known is properties.OF_CONSTRAINTS
            if advice := suggestion(name, known) if is_rule else properties.mistake_in(str(name), known):
                raise document.error((*path, name), f"{owner} has no setting {name}: {advice}")
    return settings


def _setting(name: str, value: Any, owner: str) -> Any:
    if name not in _TEXTS:
        return text_of(value) if name in _TEXT else value
    items = value if isinstance(value, list | tuple) else [value]
    if name in _LABELLED:
        items = [item.get("value", item) if isinstance(item, Mapping) else item for item in items]
    if name != "enum" and any(isinstance(item, Mapping | list) for item in items):
        labelled = ", or of mappings with a value and a label" if name in _LABELLED else ""
        raise UsageError(f"{owner}: {name} must be a list of plain values{labelled}")
    return ["null" if item is None else text_of(item) for item in items]


def _check_settings(field: Field) -> None:
    def refuse(setting: str, problem: str) -> UsageError:
        return UsageError(f"field {field.name}: {problem}", setting)

    named_formats = ("default", "any", *(times.EPOCH_FORMATS if field.type != "time" else ()))
    if field.type in properties.TIMES and field.format not in named_formats:
        directives = re.findall("%.?", field.format)
        if unknown := [each for each in directives if not re.fullmatch("%[aAbBdfHIjmMpSyYz%]", each)]:
            advice = ". A datetime's whole format can be %s for seconds since 1970, or %Q for milliseconds"
            problem = f"rowmill does not support {unknown[0]} in a format"
            raise refuse("format", problem + advice if unknown[0] in times.EPOCH_FORMATS else problem)
        has_year = field.type == "time" or "%y" in field.format.lower()
        if not directives or not has_year or len(set(directives)) < len(directives):
            raise refuse("format", f"the format {field.format} is not a pattern such as %d/%m/%Y or %H:%M")
    elif field.type not in properties.TIMES:
        known = ["default", *_FORMATS.get(field.type, ())]
        if field.format not in known:
            problem = f"rowmill does not support the format {field.format}: {suggestion(field.format, known)}"
            raise refuse("format", problem)
    if field.scale is not None and not 0 <= field.scale < DECIMAL_DIGITS:
        raise refuse("scale", f"scale is from 0 to {DECIMAL_DIGITS - 1}")
    if field.width is not None and not 1 <= field.width <= MAX_WIDTH:
        raise refuse("width", f"width is a number of characters, from 1 to {MAX_WIDTH:,}")
    for setting, mark in (("decimalChar", field.decimal_char), ("groupChar", field.group_char)):
        if mark and (
            len(mark) > 1 or mark.isalnum() or mark in "+-" or field.decimal_char == field.group_char
        ):
            raise refuse(setting, f"{setting} must be one mark, such as a point or a comma, with one use")
    if field.timezone is not None:
        zones.require_zone(field.timezone)
    if not field.delimiter:
        raise refuse("delimiter", "the delimiter cannot be empty")
    if both := set(field.true_values or ()) & set(field.false_values or ()):
        raise refuse("falseValues", f"{both.pop()} is among both trueValues and falseValues")
