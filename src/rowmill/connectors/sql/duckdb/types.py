"""DuckDB's types, and the form in which the values of each pass between DuckDB and Polars.

That wire form is exact in both directions. It is the type itself where Polars has it, and otherwise DuckDB's
own text. A union is a struct of its tag's number and its members.
"""

from typing import Any

import polars as pl
from msgspec import Struct

from rowmill.connectors.sql.connection import quote
from rowmill.model import frames
from rowmill.model.datatypes import DECIMAL_DIGITS
from rowmill.model.schema import Field, Type

TAG = "rowmill tag"
WIDE_INTEGERS = ("hugeint", "uhugeint", "bignum")
TIMETZ = "time with time zone"
SECOND_PLACES = {"timestamp_s": 0, "timestamp_ms": 3}
"""The timestamps that are coarser than microseconds."""

_POLARS: dict[str, pl.DataType] = {
    "boolean": pl.Boolean(),
    "tinyint": pl.Int8(),
    "smallint": pl.Int16(),
    "integer": pl.Int32(),
    "bigint": pl.Int64(),
    "utinyint": pl.UInt8(),
    "usmallint": pl.UInt16(),
    "uinteger": pl.UInt32(),
    "ubigint": pl.UInt64(),
    "float": pl.Float32(),
    "double": pl.Float64(),
    "varchar": pl.String(),
    "blob": pl.Binary(),
    "date": pl.Date(),
    "timestamp": frames.NAIVE,
    "timestamp with time zone": frames.IN_UTC,
    "timestamp_ns": pl.Datetime("ns"),
    "timestamptz_ns": pl.Datetime("ns", "UTC"),
}
_NAMES = {dtype: name.upper() for name, dtype in _POLARS.items()}
_NAMES |= {pl.Time(): "TIME", pl.Int128(): "HUGEINT", pl.UInt128(): "UHUGEINT", pl.Float16(): "FLOAT"}
_NAMES |= {frames.JSON: "JSON"}
_FIELD_TYPES: dict[Any, Type] = {pl.Boolean: "boolean", pl.Date: "date", pl.Datetime: "datetime"}
_FIELD_TYPES |= {pl.Float32: "number", pl.Float64: "number"}


class ColumnType(Struct, frozen=True):
    name: str
    """Such as `decimal`."""
    declared: str
    """Such as `DECIMAL(5,2)`."""
    wire: pl.DataType
    """The type of the wire form."""
    parts: dict[str, "ColumnType"] = {}
    """The members of a struct or union, the `item` of a list or array, or a map's `key` and `value`."""
    size: int | None = None
    """The length of an array."""

    @classmethod
    def of(cls, kind: Any) -> "ColumnType":
        """Translate a type of the driver's."""
        declared = str(kind)
        name = "json" if declared == "JSON" else kind.id
        if name in ("list", "array"):
            item = cls.of(kind.children[0][1])
            return cls(name, declared, pl.List(item.wire), {"item": item}, dict(kind.children).get("size"))
        if name in ("struct", "union", "map") and kind.children:
            parts = {member: cls.of(each) for member, each in kind.children if member}
            wires = {member: each.wire for member, each in parts.items()}
            wires = {TAG: pl.UInt8()} | wires if name == "union" else wires
            return cls(name, declared, pl.Map(*wires.values()) if name == "map" else pl.Struct(wires), parts)
        if name == "decimal":
            return cls(name, declared, pl.Decimal(*dict(kind.children).values()))
        wire = frames.NAIVE if name in SECOND_PLACES else _POLARS.get(name, pl.String())
        return cls(name, declared, wire)

    @property
    def is_integer(self) -> bool:
        return self.wire.is_integer() or self.name in WIDE_INTEGERS

    @property
    def has_zone(self) -> bool:
        return getattr(self.wire, "time_zone", None) is not None

    def field(self, name: str) -> Field | None:
        """Return what rowmill casts a value to. None where no field holds all the type's values."""
        if isinstance(self.wire, pl.Decimal):
            return Field(name, "number", scale=self.wire.scale) if self.wire.scale < DECIMAL_DIGITS else None
        if self.wire.is_integer():
            return None if self.wire == pl.UInt64 else Field(name, "integer")
        if self.name in ("varchar", "time"):
            return Field(name, "time" if self.name == "time" else "string")
        kind = None if self.name.endswith("_ns") else _FIELD_TYPES.get(self.wire.base_type())
        return kind and Field(name, kind)

    def on_wire(self, value: str) -> str:
        """Return the SQL for the wire form of a value of this type. A cast to `declared` undoes it."""
        if self.name in ("list", "array"):
            return f"list_transform({value}, lambda item: {self.parts['item'].on_wire('item')})"
        if self.name == "map":
            entry = self._members_on_wire("entry", "struct_extract")
            return f"map_from_entries(list_transform(map_entries({value}), lambda entry: {{{entry}}}))"
        if self.parts:
            tag = f"{literal(TAG)}: enum_code(union_tag({value}))::UTINYINT, " if self.name == "union" else ""
            members = self._members_on_wire(value, f"{self.name}_extract")
            return f"CASE WHEN {value} IS NOT NULL THEN {{{tag}{members}}} END"
        if self.name in SECOND_PLACES:
            return f"({value})::TIMESTAMP"
        if self.name == "variant":
            return f"CASE WHEN {value} IS NOT NULL THEN ({value})::JSON::VARCHAR END"
        return f"({value})::VARCHAR" if self.wire == pl.String else value

    def _members_on_wire(self, value: str, extract: str) -> str:
        return ", ".join(
            f"{literal(member)}: {each.on_wire(f'{extract}({value}, {literal(member)})')}"
            for member, each in self.parts.items()
        )

    def has(self, name: str) -> bool:
        """Whether this type, or one inside it, is the named one."""
        return self.name == name or any(each.has(name) for each in self.parts.values())


def type_name(dtype: Any) -> str:
    """Return the type of a new column, or of a part of one, for values of a Polars type."""
    if dtype in _NAMES:
        return _NAMES[dtype]
    if isinstance(dtype, pl.Decimal):
        return f"DECIMAL({dtype.precision},{dtype.scale})"
    if isinstance(dtype, pl.Datetime):
        return _NAMES[pl.Datetime("ns" if dtype.time_unit == "ns" else "us", dtype.time_zone and "UTC")]
    if isinstance(dtype, pl.List | pl.Array):
        return f"{type_name(dtype.inner)}[]"
    if isinstance(dtype, pl.Map):
        return f"MAP({type_name(dtype.key)}, {type_name(dtype.value)})"
    if isinstance(dtype, pl.Struct) and dtype != frames.MOMENT:
        names = {identity(field.name) for field in dtype.fields if field.name and "\0" not in field.name}
        if not names or len(names) < len(dtype.fields):
            return "JSON"
        return f"STRUCT({', '.join(f'{quote(each.name)} {type_name(each.dtype)}' for each in dtype.fields)})"
    return "INTERVAL" if dtype == pl.Duration else "VARCHAR"


def identity(name: str) -> str:
    """Return what is equal for two names that DuckDB takes for one. It ignores the case of ASCII letters."""
    return name.encode().lower().decode()


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
