"""Fields, types and rules. Names and meanings are those of Frictionless Table Schema."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct, structs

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


class Constraints(Struct, frozen=True, omit_defaults=True, rename="camel"):
    """Bounds and allowed values are text, to be read as the field's cells are."""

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


class Field(Struct, frozen=True, omit_defaults=True, rename="camel"):
    name: str
    type: Type
    format: str = "default"
    description: str | None = None
    scale: int | None = None
    """Makes a number an exact decimal, with this many places."""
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


class Schema(Struct, frozen=True, omit_defaults=True, rename="camel"):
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
        """Only the fields in `names`, under their new names. A key that loses a field is no key."""
        kept = [structs.replace(each, name=names[each.name]) for each in self.fields if each.name in names]
        key = [names[name] for name in self.primary_key] if set(self.primary_key) <= set(names) else []
        return Schema(tuple(kept), tuple(key))

    def unchecked(self, names: list[str]) -> "Schema":
        """These fields have new values, of which nothing is known."""
        fields = (Field(each.name, "string") if each.name in names else each for each in self.fields)
        return Schema(tuple(fields), self.primary_key)


class Unreadable(Exception):
    """A cell is not of its field's type. The text is the reject's reason."""
