"""What must hold between the parts of a log schema, whichever kind of file it came from."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from rowmill.config.document import Path
from rowmill.model.errors import suggestion
from rowmill.shuttle.model import BODY, WIRE_BODY, Event, LogField, LogSchema
from rowmill.shuttle.rules import RuleError, children
from rowmill.shuttle.rules.checks import mistakes_in
from rowmill.shuttle.schemas.mistakes import Mistakes

Found = Iterator[tuple[Path, str]]

_RESERVED = (BODY, WIRE_BODY, "sentinel_meta")


def check_schema(schema: LogSchema, mistakes: Mistakes) -> None:
    for check in (_identity, _fields, _version_key, _header_roles, _events):
        for path, text in check(schema):
            mistakes.add(path, text)


def _identity(schema: LogSchema) -> Found:
    if not schema.id:
        yield ("id",), "a log schema needs an id, such as Shop"
    if not schema.version:
        yield ("version",), "a log schema needs a version, such as 26.12.01"
    elif re.search(r"[\s:]", schema.version):
        yield ("version",), f"the version {schema.version} may hold no space or colon"


def _fields(schema: LogSchema) -> Found:
    parts: dict[str, str] = {}
    for part, fields in (("header", schema.header), ("body", schema.body)):
        for index, field in enumerate(fields):
            path, name = (part, index), field.name
            if name and name in parts:
                yield (*path, "name"), f"{name} is already a field of the {parts[name]}"
            parts.setdefault(name, part)
            if part == "header" and name in _RESERVED:
                yield (*path, "name"), f"no header can be called {name}: logs use that name themselves"
            if part == "header" and field.shape != "scalar":
                yield (*path, "type"), f"{name}: {field.type} is a type for the body only"
            if part == "body" and field.type == "fixed string":
                yield (*path, "type"), f"{name}: fixed string is for headers only: use string, with a length"
            if part == "body" and field.version_key:
                yield (*path, "version_key"), f"{name}: the version key must be a header"
            if field.encrypt and field.type == "json":
                yield (*path, "encrypt"), f"{name}: a json field cannot be encrypted"
            yield from _own_checks(field, path, schema)
            yield from _children(field, path, schema)


def _children(parent: LogField, parent_path: Path, schema: LogSchema) -> Found:
    seen = set()
    for index, child in enumerate(parent.children):
        path, name = (*parent_path, "children", index), child.name
        if parent.type != "json":
            yield path, f"{name}: only a json field has children, and {parent.name} is {parent.spelt_type}"
        elif name:
            try:
                children.finder(parent.name, name)
            except RuleError as error:
                yield (*path, "name"), f"{name}: {error}"
        if name in seen:
            yield (*path, "name"), f"{name} is already a child of {parent.name}"
        seen.add(name)
        if child.encrypt:
            yield (*path, "encrypt"), f"{name}: a value inside a json field cannot be encrypted"
        if child.children or child.version_key:
            yield path, f"{name}: a child has no children or version key: list each path under {parent.name}"
        yield from _own_checks(child, path, schema)


def _own_checks(field: LogField, path: Path, schema: LogSchema) -> Found:
    for text in mistakes_in(replace(field, children=()), None, schema):
        yield (*path, "length"), f"{field.name}: {text}"
    if field.rule:
        yield from _rule(field, field.rule, (*path, "rule"), schema)


def _rule(field: LogField, rule: str, path: Path, schema: LogSchema) -> Found:
    for text in mistakes_in(replace(field, length=None, children=()), rule, schema):
        yield path, f"{field.name}: {text}"


def _version_key(schema: LogSchema) -> Found:
    keys = [(index, field) for index, field in enumerate(schema.header) if field.version_key]
    if not keys:
        yield (
            ("header",),
            "one header must be the version key (version_key: true; in a workbook, #versionKey)",
        )
    for index, field in keys:
        if field is not keys[0][1]:
            yield (
                ("header", index, "version_key"),
                f"{field.name}: {keys[0][1].name} is already the version key",
            )
        elif field.type != "string":
            yield ("header", index, "type"), f"{field.name}: the version key must be a string"
        if field.encrypt:
            yield ("header", index, "encrypt"), f"{field.name}: the version key cannot be encrypted"


def _header_roles(schema: LogSchema) -> Found:
    indexes = {field.name: index for index, field in enumerate(schema.header)}
    roles: list[tuple[Path, str, str | None]] = [
        *((("log_key", index), "the log key", name) for index, name in enumerate(schema.log_key)),
        (("time_field",), "the time field", schema.time_field),
        (("partition",), "the partition", schema.partition),
    ]
    for path, role, name in roles:
        if name is not None and name not in indexes:
            yield path, f"{role} {name} is not a header: {suggestion(name, indexes)}"
        elif name is not None and schema.header[indexes[name]].encrypt:
            yield ("header", indexes[name], "encrypt"), f"{name}: {role} cannot be encrypted"
    for index, name in enumerate(schema.log_key):
        if name in schema.log_key[:index]:
            yield ("log_key", index), f"the log key has {name} twice"
        elif name in indexes and schema.header[indexes[name]].version_key:
            yield ("log_key", index), f"the version key {name} cannot be in the log key"
    if schema.time_field and len(set(schema.partition_columns)) < len(schema.partition_columns):
        yield ("partition",), f"the partition {schema.partition} would share its name with the hour's"


def _events(schema: LogSchema) -> Found:
    if schema.events and not schema.log_key:
        yield ("events",), "events need a log_key: the headers whose values tell them apart"
    header, body = ({field.name: field for field in part} for part in (schema.header, schema.body))
    named: dict[str, Event] = {}
    for index, event in enumerate(schema.events):
        path, shown = ("events", index), ":".join(event.key)
        first = named.setdefault(event.name, event)
        if schema.log_key and len(event.key) != len(schema.log_key):
            yield (*path, "key"), f"an event's key needs a value for each of {', '.join(schema.log_key)}"
        elif schema.log_key and first is not event:
            clash = f"and {':'.join(first.key)} would both be setBodyOf{event.name}"
            yield (*path, "key"), f"the event {shown} {'is given twice' if first.key == event.key else clash}"
        for name, value in zip(schema.log_key, event.key, strict=False):
            if value and name in header and not _can_hold(header[name], value):
                yield (*path, "key"), f"{name} is a {header[name].spelt_type}, and is never {value}"
        yield from _event_fields(event, path, header, body, schema)


def _can_hold(field: LogField, value: str) -> bool:
    """A key is compared as text, so a number must be spelt as a log spells it."""
    patterns = {"long": r"0|-?[1-9][0-9]{0,18}", "double": r"-?(0|[1-9][0-9]*)(\.[0-9]*[1-9])?"}
    if field.type in patterns:
        return bool(re.fullmatch(patterns[field.type], value))
    return field.size in (None, len(value))


def _event_fields(
    event: Event, path: Path, header: dict[str, LogField], body: dict[str, LogField], schema: LogSchema
) -> Found:
    field_paths: dict[str, Path] = {}
    for index, name in enumerate(event.body):
        field_path = (*path, "body", index)
        if name not in body:
            advice = "it is a header" if name in header else suggestion(name, body)
            yield field_path, f"there is no body field {name}: {advice}"
        elif name in field_paths:
            yield field_path, f"{name} is in this event twice"
        field_paths.setdefault(name, field_path)
    for name, rule in event.rules.items():
        field_path = field_paths.get(name, (*path, "rules", name))
        if field := header.get(name) or (body.get(name) if name in field_paths else None):
            yield from _rule(field, rule, field_path, schema)
        elif name not in field_paths:
            advice = "add it to the body" if name in body else suggestion(name, [*header, *field_paths])
            yield field_path, f"there is a rule for {name}, which this event does not have: {advice}"
