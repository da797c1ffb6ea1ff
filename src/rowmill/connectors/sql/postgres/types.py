"""The types of PostgreSQL's columns, with their domains resolved."""

import re

from msgspec import Struct, structs

from rowmill.connectors.sql.connection import Connection
from rowmill.connectors.sql.postgres.literals import Container
from rowmill.model.datatypes import DECIMAL_DIGITS
from rowmill.model.schema import Field, Type

TIMESTAMP, TIMESTAMPTZ = "timestamp without time zone", "timestamp with time zone"
TEXTS = ("text", "character varying", "character", "name", '"char"')

_FIELD_TYPES: dict[str, Type] = {
    "smallint": "integer",
    "integer": "integer",
    "bigint": "integer",
    "boolean": "boolean",
    "real": "number",
    "double precision": "number",
    "date": "date",
    "time without time zone": "time",
    TIMESTAMP: "datetime",
    TIMESTAMPTZ: "datetime",
    **dict.fromkeys(TEXTS, "string"),
}
# Servers before version 14 have no multiranges, and so no column rngmultitypid.
_TYPE = """
    SELECT format_type(t.oid, NULL), format_type(t.oid, ?::integer), typbasetype, typtypmod, typrelid,
           CASE WHEN typcategory = 'A' THEN typelem END,
           (SELECT rngsubtype FROM pg_range AS r
            WHERE t.oid::text IN (rngtypid::text, to_jsonb(r) ->> 'rngmultitypid'))
    FROM pg_type AS t WHERE t.oid = ?::oid
"""
_ATTRIBUTES = """
    SELECT atttypid, atttypmod FROM pg_attribute
    WHERE attrelid = ?::oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""


class ColumnType(Struct, frozen=True):
    name: str
    """Such as `numeric`."""
    declared: str
    """Such as `numeric(5,2)`."""
    container: Container | None = None
    parts: tuple["ColumnType", ...] = ()
    """The type of an array's elements, of a range's bounds, or of each field of a composite."""
    domains: tuple[str, ...] = ()
    """The domains over this type that the column is declared with, from the outermost."""

    @property
    def spellings(self) -> tuple[str, ...]:
        """The column's own type, and then the types that hold the same values, from the narrowest."""
        names = [*self.domains, self.declared, self.name]
        if self.container == "array" and self.name.endswith("[]"):
            names += [f"{each}[]" for each in self.parts[0].spellings if not each.endswith("[]")]
        return tuple(dict.fromkeys([*names, "text"]))

    @property
    def sizes(self) -> list[int]:
        """The numbers in its brackets."""
        return [int(size) for size in re.findall(r"-?[0-9]+", self.declared.partition("(")[2])]

    def field(self, name: str) -> Field | None:
        """Return what rowmill casts a value to. None where the database must read the text."""
        if self.name == "numeric" and self.sizes:
            precision, scale = self.sizes
            is_held = precision <= DECIMAL_DIGITS and 0 <= scale < DECIMAL_DIGITS
            return Field(name, "number", scale=scale) if is_held else None
        if self.name == "money":
            return Field(name, "number", scale=2)
        kind = _FIELD_TYPES.get(self.name)
        return kind and Field(name, kind)


class TypeCatalog:
    """Looks each type up once."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._known: dict[tuple[int, int], ColumnType] = {}

    def resolve(self, oid: int, modifier: int) -> ColumnType:
        if (oid, modifier) not in self._known:
            self._known[oid, modifier] = self._look_up(oid, modifier)
        return self._known[oid, modifier]

    def _look_up(self, oid: int, modifier: int) -> ColumnType:
        (found,) = self._connection.execute(_TYPE, (modifier, oid))
        name, declared, base, base_modifier, relation, element, bound = found
        if base:
            kind = self.resolve(base, base_modifier)
            return structs.replace(kind, domains=(declared, *kind.domains))
        if element:
            return ColumnType(name, declared, "array", (self.resolve(element, modifier),))
        if bound:
            return ColumnType(name, declared, "range", (self.resolve(bound, -1),))
        if relation:
            attributes = self._connection.execute(_ATTRIBUTES, (relation,))
            return ColumnType(name, declared, "composite", tuple(self.resolve(*each) for each in attributes))
        return ColumnType(name, declared)
