"""From the plain data of a log schema to the model. Lists keep their places, so that paths stay true."""

import re
from collections.abc import Mapping
from typing import Any, cast, get_args

from msgspec.structs import replace

from rowmill.model.errors import suggestion
from rowmill.shuttle.model import Event, LogField, LogSchema, Type
from rowmill.shuttle.schemas.mistakes import Mistakes
from rowmill.shuttle.schemas.settings import Settings
from rowmill.shuttle.schemas.soundness import check_schema

ARROW = "=>"
_TIME_FIELDS = ("log_time", "base_time", "recv_time", "local_time")
_FIELD_SETTINGS = {*LogField.__struct_fields__, "json_child"} - {"size"}
_TYPES = [kind.replace("fixed string", "fixed string(n)") for kind in get_args(Type)]


def parse_log_schema(data: Any, mistakes: Mistakes) -> LogSchema:
    """Raises UsageError, with every mistake."""
    given = Settings(data, (), mistakes)
    if "header" not in given.given and (not given.given or "fields" in given.given):
        mistakes.add((), "this is not a log schema, which has an id, a version and a header")
        mistakes.raise_any()
    given.allow(LogSchema.__struct_fields__, "a log schema")
    header, body = _fields(given, "header"), _fields(given, "body")
    log_key, body_names = given.texts("log_key"), {field.name for field in body}
    events = (Settings(item, path, mistakes) for path, item in given.items("events"))
    escaping = given.text("escaping").strip().lower()
    if escaping not in ("", "reversible", "sentinel"):
        given.refuse("escaping", f"escaping is reversible or sentinel, not {escaping}")
    schema = LogSchema(
        id=given.text("id").strip(),
        version=given.text("version").strip(),
        revision=_revision(given),
        description=given.text("description"),
        log_key=log_key,
        header=header,
        body=body,
        events=tuple(_event(event, len(log_key), body_names) for event in events),
        codes=_codes(given.inner("codes")),
        escaping="sentinel" if escaping == "sentinel" else "reversible",
        time_field=given.text("time_field") or default_time_field(header),
        partition=given.text("partition") or None,
    )
    check_schema(schema, mistakes)
    mistakes.raise_any()
    return schema


def default_time_field(header: tuple[LogField, ...]) -> str | None:
    clear = {field.name: field for field in header if not field.encrypt}
    dated = [name for name, field in clear.items() if re.match(r"(?i)df\s*\(", field.rule or "")]
    return next((name for name in (*_TIME_FIELDS, *dated) if name in clear), None)


def _revision(given: Settings) -> int:
    text = given.text("revision").strip() or "0"
    if re.fullmatch("[0-9]{1,18}", text):
        return int(text)
    given.refuse("revision", f"the revision is a whole number from 0, not {text}")
    return 0


def _fields(owner: Settings, name: str) -> tuple[LogField, ...]:
    return tuple(_field(Settings(item, path, owner.mistakes)) for path, item in owner.items(name))


def _field(given: Settings) -> LogField:
    name = given.text("name")
    given.allow(_FIELD_SETTINGS, name or "a field")
    if not name.strip():
        given.refuse("name", "a field needs a name and a type")
        return LogField("", "string")
    field = LogField(
        name,
        "string",
        description=given.text("description"),
        nullable=given.flag("nullable"),
        encrypt=given.flag("encrypt"),
        version_key=given.flag("version_key"),
        automatic=given.texts("automatic"),
    )
    spelt = given.text("type").strip()
    if not (kind := _type(spelt)):
        problem = f"there is no type {spelt}" if spelt else "it needs a type"
        given.refuse("type", f"{name}: {problem}: {suggestion(spelt, _TYPES)}")
        return field
    children = (*_fields(given, "children"), *_fields(given, "json_child"))
    return replace(
        field,
        type=kind[0],
        size=kind[1],
        length=given.text("length").strip() or None,
        rule=given.text("rule").strip() or None,
        children=tuple(_with_whole_path(child, name) for child in children),
    )


def _type(spelt: str) -> tuple[Type, int | None] | None:
    text = "".join(spelt.lower().split())
    if fixed := re.fullmatch(r"fixed_?string\(([1-9][0-9]{0,8})\)", text):
        return "fixed string", int(fixed[1])
    text = re.sub(r"\bfloat\b", "double", re.sub(r"\bint\b", "long", text))
    text = re.sub(r"^map<(\w+)>", r"map<string,\1>", text)
    return (cast(Type, text), None) if text in get_args(Type) else None


def _with_whole_path(child: LogField, parent: str) -> LogField:
    if not child.name or child.name.startswith((f"{parent}.", f"{parent}[")):
        return child
    return replace(child, name=parent + "." * (child.name[0] != "[") + child.name)


def _event(given: Settings, key_length: int, body_names: set[str]) -> Event:
    given.allow(Event.__struct_fields__, "an event")
    key = given.texts("key")
    if isinstance(given.given.get("key"), str) and key_length > 1:
        key = tuple(key[0].rsplit(":", key_length - 1))
    listed = given.inner("rules")
    rules = {name: rule for name in listed.given if (rule := listed.text(name).strip())}
    body = []
    for index, name in enumerate(given.texts("body")):
        if ARROW in name and name not in body_names:
            name, rule = map(str.strip, name.split(ARROW, 1))
            if name in rules or not rule:
                given.mistakes.add((*given.path, "body", index), f"{name} takes one rule in an event")
            if rule:
                rules[name] = rule
        body.append(name)
    return Event(key, tuple(body), rules, given.text("description"))


def _codes(given: Settings) -> dict[str, dict[str, str]]:
    """A list is its values, or a mapping of them to descriptions, or a list of such mappings."""
    codes: dict[str, dict[str, str]] = {}
    for name in given.given:
        values = codes[name] = {}
        for path, item in given.items(name):
            described = item if isinstance(item, Mapping) else {given.as_text(item, path): ""}
            for value, description in Settings(described, path, given.mistakes).given.items():
                if not value or value in values:
                    problem = f"has {value} twice" if value else "has an empty value"
                    given.mistakes.add(path, f"the code list {name} {problem}")
                values[value] = given.as_text(description, path)
    return codes
