"""What changed between two log schemas, and whether it breaks anything.

A change is breaking if the logs of shuttles already released may now be rejected, if the stored table no
longer fits them, or if a value that was encrypted may now be stored in clear.
"""

from collections.abc import Iterable, Iterator
from typing import Any, cast

from rowmill.model.errors import UsageError
from rowmill.schema import diff as tables
from rowmill.schema.diff import Change
from rowmill.schema.table_schema import SchemaLike
from rowmill.shuttle.loading import LogSchemaLike, is_log_schema, load_log_schema
from rowmill.shuttle.model import Event, LogField, LogSchema
from rowmill.shuttle.schemas.loosening import length_is_looser, rule_is_looser
from rowmill.shuttle.versions import is_older


def diff_schemas(old: SchemaLike | LogSchemaLike, new: SchemaLike | LogSchemaLike) -> list[Change]:
    """Two Table Schemas, or two log schemas. Breaking changes first."""
    old_is_log, new_is_log = is_log_schema(old), is_log_schema(new)
    if old_is_log != new_is_log:
        one, other = ("old", "new") if old_is_log else ("new", "old")
        raise UsageError(f"the {one} schema is a log schema and the {other} is not: compare two of one kind")
    if old_is_log:
        return diff_log_schemas(cast(LogSchemaLike, old), cast(LogSchemaLike, new))
    return tables.diff_schemas(cast(SchemaLike, old), cast(SchemaLike, new))


def diff_log_schemas(before: LogSchemaLike, after: LogSchemaLike) -> list[Change]:
    """Breaking changes first."""
    old, new = load_log_schema(before), load_log_schema(after)
    changes = [*_settings(old, new), *_fields(old, new), *_events(old, new), *_codes(old, new)]
    was, now = (f"{each.version} revision {each.revision}" for each in (old, new))
    if is_older(new.log_version, old.log_version):
        changes.append(Change(None, f"the version fell, from {was} to {now}", False))
    elif changes and not is_older(old.log_version, new.log_version):
        changes.append(
            Change(None, "the revision did not rise, so logs cannot show which they follow", False)
        )
    elif was != now:
        changes.append(Change(None, f"version was {was}, is {now}", False))
    return sorted(changes, key=lambda change: not change.breaking)


def _settings(old: LogSchema, new: LogSchema) -> Iterator[Change]:
    for name in ("id", "log_key", "version_field", "escaping", "time_field", "partition"):
        yield from _moved(None, name, getattr(old, name), getattr(new, name), breaking=True)
    yield from _described(None, old.description, new.description)


def _fields(old: LogSchema, new: LogSchema) -> Iterator[Change]:
    was, now = ({field.name: field for field in schema.header} for schema in (old, new))
    yield from (Change(name, "removed from the header", True) for name in was if name not in now)
    yield from (Change(name, "added to the header", True) for name in now if name not in was)
    if _reordered(was, now):
        yield Change(None, "the headers are in another order", True)
    yield from (change for name in now if name in was for change in _field(was[name], now[name]))

    was, now = ({field.name: field for field in schema.body} for schema in (old, new))
    for name in (name for name in was if name not in now):
        exposed = ", so older shuttles' values would be stored in clear" * was[name].encrypt
        yield Change(name, f"removed from the body{exposed}", was[name].encrypt)
    yield from (Change(name, "added to the body", False) for name in now if name not in was)
    if _reordered(was, now):
        yield Change(None, "the body fields are in another order", False)
    yield from (change for name in now if name in was for change in _field(was[name], now[name]))


def _field(old: LogField, new: LogField) -> Iterator[Change]:
    name = new.name
    yield from _moved(name, "type", old.spelt_type, new.spelt_type, breaking=True)
    if old.encrypt and not new.encrypt:
        yield Change(name, "no longer encrypted", True)
    if new.encrypt and not old.encrypt:
        retyped = f", so each {new.scalar} is stored as a string" * (new.scalar != "string")
        yield Change(name, f"now encrypted{retyped}", bool(retyped))
    yield from _moved(name, "nullable", old.nullable, new.nullable, breaking=old.nullable)
    yield from _moved(name, "length", old.length, new.length, not length_is_looser(old.length, new.length))
    yield from _rule(new, "rule", old.rule, new.rule)
    yield from _moved(name, "automatic", old.automatic, new.automatic, breaking=False)
    yield from _described(name, old.description, new.description)
    was, now = ({child.name: child for child in field.children} for field in (old, new))
    yield from (Change(path, "no longer checked", False) for path in was if path not in now)
    for path, child in now.items():
        yield from _field(was[path], child) if path in was else [Change(path, "now checked", True)]


def _rule(field: LogField, what: str, old: str | None, new: str | None) -> Iterator[Change]:
    looser = rule_is_looser(old, new, nullable=field.nullable, numeric=field.scalar != "string")
    return _moved(field.name, what, old, new, not looser)


def _events(old: LogSchema, new: LogSchema) -> Iterator[Change]:
    was, now = ({event.key: event for event in schema.events} for schema in (old, new))
    if now and not was:
        yield Change(None, "there were no events, so any log key passed", True)
    yield from (Change(None, f"{_title(was[key])} removed", True) for key in was if key not in now)
    for key, event in now.items():
        if key in was:
            yield from _event(was[key], event, old, new)
        else:
            yield Change(None, f"{_title(event)} added", False)


def _event(was: Event, now: Event, old: LogSchema, new: LogSchema) -> Iterator[Change]:
    title = _title(now)
    yield from (Change(name, f"removed from {title}", False) for name in was.body if name not in now.body)
    for name in (name for name in now.body if name not in was.body):
        # Only a log that shows itself to be older may lack a field.
        missed = not new.fields[name].nullable and not is_older(old.log_version, new.log_version)
        advice = ", and older logs lack it: raise the revision" * missed
        yield Change(name, f"added to {title}{advice}", missed)
    if _reordered(was.body, now.body):
        yield Change(None, f"{title} takes its fields in another order", False)
    for name in was.rules | now.rules:
        before, after = _field_of(was, old, name), _field_of(now, new, name)
        if before and after:
            rules = was.rules.get(name, before.rule), now.rules.get(name, after.rule)
            yield from _rule(after, f"rule in {title}", *rules)
    yield from _described(title, was.description, now.description)


def _field_of(event: Event, schema: LogSchema, name: str) -> LogField | None:
    fields = schema.body if name in event.body else schema.header
    return next((field for field in fields if field.name == name), None)


def _codes(old: LogSchema, new: LogSchema) -> Iterator[Change]:
    for name in old.codes | new.codes:
        was, now = old.codes.get(name, {}), new.codes.get(name, {})
        for value in was | now:
            title = f"code {value} of {name}"
            if value in was and value in now:
                yield from _described(title, was[value], now[value])
            else:
                yield Change(None, f"{title} {'removed' if value in was else 'added'}", value in was)


def _title(event: Event) -> str:
    return f"event {':'.join(event.key)}"


def _reordered(old: Iterable[str], new: Iterable[str]) -> bool:
    kept = set(old) & set(new)
    return [name for name in old if name in kept] != [name for name in new if name in kept]


def _described(name: str | None, old: str, new: str) -> list[Change]:
    return [] if old == new else [Change(name, "description changed", False)]


def _moved(name: str | None, what: str, old: Any, new: Any, breaking: bool) -> Iterator[Change]:
    if old != new:
        yield Change(name, tables.moved(what, old, new), breaking)
