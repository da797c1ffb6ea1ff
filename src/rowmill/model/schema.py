"""Fields, types and rules. Names and meanings are those of Frictionless Table Schema."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct, structs

from rowmill.model import datatypes as dt

Type = Literal[
    "string",
    "integer",
    "number",
    "boolean",
    "date",
    "time",
    "datetime",
    "year",
    "array",
    "object",
    "list",
    "yearmonth",
    "duration",
    "geopoint",
    "geojson",
    "any",
]
ItemType = Literal["string", "integer", "number", "boolean", "date", "time", "datetime"]
FieldsMatch = Literal["exact", "equal", "subset", "superset", "partial"]

_FLAT_TYPES = {"integer": dt.Integer(), "year": dt.Integer(), "boolean": dt.Boolean(), "date": dt.Date()}
_FLAT_TYPES |= {"time": dt.Time(), "datetime": dt.Datetime()}


class Constraints(Struct, frozen=True, omit_defaults=True, rename="camel"):
    """The rules for a field's values. Bounds and allowed values are text, read as its cells are."""

    required: bool = False
    unique: bool = False
    minimum: str | None = None
    maximum: str | None = None
    min_length: int | None = None
    max_length: int | None = None
    pattern: str | None = None
    enum: tuple[str, ...] | None = None
    exclusive_minimum: str | None = None
    exclusive_maximum: str | None = None


class Attribute(Struct, frozen=True):
    """What a class's attribute says of a field, and Table Schema cannot."""

    alias: str | None = None
    """The field's name in the input."""
    default: str | None = None
    """The attribute's default as JSON, or None if it has none."""


class Field(Struct, frozen=True, omit_defaults=True, rename="camel"):
    """One field of a schema: its type, how its text is read, and its rules."""

    name: str
    type: Type
    format: str = "default"
    description: str | None = None
    scale: int | None = None
    """The number of decimal places, which makes a number an exact decimal."""
    unit: str | None = None
    decimal_char: str | None = None
    group_char: str | None = None
    bare_number: bool = True
    float_number: bool = False
    """A number with more digits than a float holds is rounded, not rejected."""
    true_values: tuple[str, ...] | None = None
    false_values: tuple[str, ...] | None = None
    missing_values: tuple[str, ...] = ()
    constraints: Constraints = Constraints()
    timezone: str | None = None
    """The IANA zone of a datetime that is written without one."""
    delimiter: str = ","
    item_type: ItemType = "string"
    keeps_empty: bool = False
    """Empty text is a value, because the schema leaves it out of `missingValues`."""
    fields: tuple["Field", ...] = ()
    """An object's members, if the schema declares them."""
    array_item: "Field | None" = None
    """An array's items, if the schema declares them, as a field with the array's name."""
    attribute: Attribute | None = None
    """What the field's attribute adds, if the schema was a class."""
    width: int | None = None
    """How many characters the field takes in a line of fixed-width text."""
    aliases: tuple[str, ...] = ()
    """Other names that the field may have in an input."""

    @property
    def other_names(self) -> tuple[str, ...]:
        """Every name but its own that the field may have in an input."""
        return (self.alias, *self.aliases) if self.alias else self.aliases

    @property
    def alias(self) -> str | None:
        return self.attribute.alias if self.attribute else None

    @property
    def default(self) -> str | None:
        return self.attribute.default if self.attribute else None

    @property
    def children(self) -> list["Field"]:
        """The declared members or items, each named by its path: `who.name`, or `tags[]`."""
        if self.array_item:
            return [structs.replace(self.array_item, name=f"{self.name}[]")]
        return [structs.replace(child, name=f"{self.name}.{child.name}") for child in self.fields]


class Schema(Struct, frozen=True, omit_defaults=True, rename="camel"):
    """The fields that records should have, and the keys that must not repeat."""

    fields: tuple[Field, ...]
    primary_key: tuple[str, ...] = ()
    unique_keys: tuple[tuple[str, ...], ...] = ()
    fields_match: FieldsMatch = "subset"

    @property
    def keys(self) -> list[tuple[str, ...]]:
        """Each set of fields whose values must not repeat. The primary key comes first."""
        single = [(field.name,) for field in self.fields if field.constraints.unique]
        return list(dict.fromkeys(filter(None, [self.primary_key, *single, *self.unique_keys])))

    @property
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    def field(self, name: str) -> Field | None:
        return next((field for field in self.fields if field.name == name), None)

    def renamed(self, names: Mapping[str, str]) -> "Schema":
        """Return a schema of the fields in `names`, renamed. A primary key that loses a field is dropped."""
        kept = [structs.replace(each, name=names[each.name]) for each in self.fields if each.name in names]
        key = [names[name] for name in self.primary_key] if set(self.primary_key) <= set(names) else []
        return Schema(tuple(kept), tuple(key))

    def unchecked(self, names: list[str]) -> "Schema":
        """Return the schema with the named fields as plain strings, since they have new, unknown values."""
        fields = (Field(each.name, "string") if each.name in names else each for each in self.fields)
        return Schema(tuple(fields), self.primary_key)


def type_of_field(field: Field) -> dt.DataType:
    """Return the type that a field's values have after a check."""
    if field.fields:
        return dt.Struct({child.name: _type_of_child(child) for child in field.fields})
    if field.array_item:
        return dt.List(_type_of_child(field.array_item))
    if field.type == "number":
        return dt.Float() if field.scale is None else dt.Decimal(dt.DECIMAL_DIGITS - field.scale, field.scale)
    if field.type in ("array", "object", "list", "geojson"):
        return dt.Json()
    if field.type == "geopoint" and field.format != "default":
        return dt.Json()
    return _FLAT_TYPES.get(field.type, dt.String())


def _type_of_child(field: Field) -> dt.DataType:
    """Return the type of a member or item, which cannot depend on which values a batch has."""
    if field.type == "datetime":
        return dt.Datetime(zone="UTC" if field.timezone else dt.OFFSETS)
    return dt.Json("mixed") if field.type == "any" else type_of_field(field)


class Unreadable(Exception):
    """A cell is not of its field's type. The text is the reject's reason."""
