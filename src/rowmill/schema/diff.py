"""What changed between two schemas, and whether it breaks anything.

A change is breaking if a record that the old schema took may now be rejected or read differently, or if
whoever reads the output loses a field or finds it of another type.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct, structs

from rowmill.model.schema import Field, Schema
from rowmill.schema.casts import FALSE_VALUES, OTHER_FALSE, OTHER_TRUE, TRUE_VALUES
from rowmill.schema.rules import constants
from rowmill.schema.table_schema import SchemaLike, load_schema


class Change(Struct, frozen=True):
    field: str | None
    what: str
    breaking: bool


def diff_schemas(before: SchemaLike, after: SchemaLike) -> list[Change]:
    """Breaking changes first."""
    old, new = load_schema(before), load_schema(after)
    changes = list(_changes_of_fields(old.fields, new.fields))
    if (was := _fixed_order(old, new)) != (now := _fixed_order(new, old)):
        changes.append(Change(None, moved("the order of fields", was, now), True))
    if set(old.primary_key) != set(new.primary_key):
        changes.append(Change(None, moved("primaryKey", old.primary_key, new.primary_key), True))
    before_keys, after_keys = ({frozenset(key): key for key in each.unique_keys} for each in (old, new))
    for key, names in (before_keys | after_keys).items():
        if (key in before_keys) != (is_added := key in after_keys):
            what = f"unique key {', '.join(names)} {'added' if is_added else 'removed'}"
            changes.append(Change(None, what, is_added))
    if old.fields_match != new.fields_match:
        is_looser = old.fields_match == "exact" or new.fields_match == "partial"
        is_looser |= old.fields_match == "equal" and new.fields_match != "exact"
        changes.append(Change(None, moved("fieldsMatch", old.fields_match, new.fields_match), not is_looser))
    return sorted(changes, key=lambda change: not change.breaking)


def _fixed_order(schema: Schema, other: Schema) -> tuple[str, ...]:
    """Return the fields that have a width in both schemas. Their order says where each is in a line."""
    in_other = {field.name for field in other.fields if field.width}
    return tuple(field.name for field in schema.fields if field.width and field.name in in_other)


def _changes_of_fields(old: Sequence[Field], new: Sequence[Field]) -> Iterator[Change]:
    before, after = ({field.name: field for field in fields} for fields in (old, new))
    new_names = {
        alias: field.name for field in new for alias in field.other_names if field.name not in before
    }
    for name in [name for name in before if name not in after]:
        if (new_name := new_names.get(name)) is None or new_name in before:
            yield Change(name, "removed", True)
        else:
            yield Change(
                name, f"renamed to {new_name}: inputs still load, and outputs get the new name", True
            )
            was_renamed = before[name]
            before[new_name] = structs.replace(
                was_renamed, name=new_name, aliases=(*was_renamed.aliases, name)
            )
    for index, (name, field) in enumerate(after.items()):
        if (was := before.get(name)) is None:
            required = field.constraints.required
            shifts = bool(field.width) and any(each.name in before for each in new[index + 1 :])
            what = f"added, {'required' if required else 'optional'}"
            yield Change(
                name, f"{what}, and moves the fields after it" if shifts else what, required or shifts
            )
            continue
        yield from (Change(name, what, breaking) for what, breaking in _field_changes(was, field))
        if was.type == field.type and bool(was.children) != bool(field.children):
            yield Change(name, f"children {'declared' if field.children else 'no longer declared'}", True)
        elif was.type == field.type:
            yield from _changes_of_fields(was.children, field.children)


def _field_changes(old: Field, new: Field) -> Iterator[tuple[str, bool]]:
    if old.type != new.type:
        widened = (old.type, new.type) in (("integer", "number"), ("year", "integer"))
        yield moved("type", old.type, new.type), not widened
        if not widened:
            return
    before, after = old.constraints, new.constraints
    any_format = ("default", "any")
    # For each setting: its old value, its new value, and whether going from one to the other is safe.
    settings: list[tuple[str, Any, Any, bool]] = [
        (
            "format",
            old.format,
            new.format,
            new.format in any_format and (old.type == "string" or old.format in any_format),
        ),
        (
            "scale",
            old.scale,
            new.scale,
            old.type == "integer" or _grew(old.scale, new.scale, unset_is_safe=False),
        ),
        ("aliases", old.other_names, new.other_names, _kept(old.other_names, new.other_names, ())),
        ("width", old.width, new.width, old.width is None),
        ("unit", old.unit, new.unit, old.unit is None),
        ("decimalChar", old.decimal_char, new.decimal_char, False),
        ("groupChar", old.group_char, new.group_char, False),
        ("bareNumber", old.bare_number, new.bare_number, old.bare_number),
        ("timezone", old.timezone, new.timezone, False),
        ("floatNumber", old.float_number, new.float_number, new.float_number),
        (
            "trueValues",
            old.true_values,
            new.true_values,
            _kept(old.true_values, new.true_values, TRUE_VALUES + OTHER_TRUE),
        ),
        (
            "falseValues",
            old.false_values,
            new.false_values,
            _kept(old.false_values, new.false_values, FALSE_VALUES + OTHER_FALSE),
        ),
        (
            "missingValues",
            old.missing_values,
            new.missing_values,
            old.type != "string" and _kept(old.missing_values, new.missing_values, ()),
        ),
        ("required", before.required, after.required, before.required),
        ("unique", before.unique, after.unique, before.unique),
        (
            "minimum",
            before.minimum,
            after.minimum,
            after.minimum is None or _grew(_bound(new, after.minimum), _bound(old, before.minimum), False),
        ),
        (
            "maximum",
            before.maximum,
            after.maximum,
            _grew(_bound(old, before.maximum), _bound(new, after.maximum), True),
        ),
        (
            "exclusiveMinimum",
            before.exclusive_minimum,
            after.exclusive_minimum,
            after.exclusive_minimum is None
            or _grew(_bound(new, after.exclusive_minimum), _bound(old, before.exclusive_minimum), False),
        ),
        (
            "exclusiveMaximum",
            before.exclusive_maximum,
            after.exclusive_maximum,
            _grew(_bound(old, before.exclusive_maximum), _bound(new, after.exclusive_maximum), True),
        ),
        ("delimiter", old.delimiter, new.delimiter, False),
        ("itemType", old.item_type, new.item_type, False),
        ("an empty cell", _empty_cell(old), _empty_cell(new), False),
        (
            "minLength",
            before.min_length,
            after.min_length,
            (after.min_length or 0) <= (before.min_length or 0),
        ),
        ("maxLength", before.max_length, after.max_length, _grew(before.max_length, after.max_length, True)),
        ("pattern", before.pattern, after.pattern, after.pattern is None),
        (
            "enum",
            before.enum,
            after.enum,
            after.enum is None or (before.enum is not None and _kept(before.enum, after.enum, ())),
        ),
    ]
    for name, was, now, safe in settings:
        if _as_set(was) != _as_set(now):
            yield moved(name, was, now), not safe


def _empty_cell(field: Field) -> str:
    return "text" if field.keeps_empty else "null"


def _bound(field: Field, text: str | None) -> Any:
    return None if text is None else constants(field, "bound", (text,)).item()


def _grew(old: Any, new: Any, unset_is_safe: bool) -> bool:
    return unset_is_safe if new is None else old is not None and bool(new >= old)


def _kept(old: tuple[str, ...] | None, new: tuple[str, ...] | None, default: tuple[str, ...]) -> bool:
    return set(old or default) <= set(new or default)


def _as_set(value: Any) -> Any:
    return set(value) if isinstance(value, tuple) else value


def moved(name: str, old: Any, new: Any) -> str:
    def shown(value: Any) -> str:
        if value is None or value == ():
            return "none"
        return (
            ", ".join(value)
            if isinstance(value, tuple)
            else str(value).lower()
            if type(value) is bool
            else str(value)
        )

    return f"{name} was {shown(old)}, is {shown(new)}"
