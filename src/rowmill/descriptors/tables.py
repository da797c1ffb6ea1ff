"""A descriptor's tables: as users' code sees them, and as the pipeline's sinks are told of them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from rowmill.descriptors import scopes, vocabulary
from rowmill.descriptors.column_types import ColumnType
from rowmill.descriptors.document import NULL, DescriptorError, Node
from rowmill.descriptors.element import Element, Resource
from rowmill.descriptors.library.signals import NotFoundError, StructureError
from rowmill.descriptors.macros import Macros
from rowmill.model.errors import suggestion
from rowmill.model.schema import Constraints, Field, Schema
from rowmill.model.tables import ForeignKey, Table

MAX_COLUMNS = 10_000
POLICIES = {"drop": "drop", "dropOld": "replace", "overwrite": "replace", "check": "check"}

_NAME = re.compile(r"[^\W\d]\w*")


class Column(Element):
    """A table's column or param."""

    def __init__(self, node: Node, rd: Resource) -> None:
        vocabulary.check(node)
        super().__init__(node, rd)
        written = node.need("name")
        self.name = self.key = written.removeprefix("quoted/")
        self.quoted = written != self.name
        if not (self.name if self.quoted else _NAME.fullmatch(self.name)):
            raise node.error(f'{written!r} is no name for a {node.tag}: write name="quoted/{self.name}"')
        self.sql_name = '"' + self.name.replace('"', '""') + '"' if self.quoted else self.name
        self.type = node.get("type", "real").strip()
        self.kind = ColumnType.of(self.type, node)
        self.required = node.flag("required")
        self.unit, self.ucd, self.utype, self.xtype, self.tablehead, self.description = (
            self._prose(name) for name in ("unit", "ucd", "utype", "xtype", "tablehead", "description")
        )
        self.has_default = (values := node.one("values")) is not None or not self.required
        self.default = None
        if values is not None:
            vocabulary.check(values)
            try:
                self.default = self.from_literal(values.get("default"))
            except (ValueError, TypeError) as error:
                raise values.error(f"the default of {self.name} is {error}") from None
        self.value: Any = None

    def from_literal(self, value: Any) -> Any:
        """A default or a param's value. For numbers, the text NaN is null."""
        nulls = (NULL, "NaN") if self.kind.field_type == "number" else (NULL,)
        return None if isinstance(value, str) and value in nulls else self.kind.from_literal(value)

    def as_param(self, value: Any) -> Any:
        values = self.node.one("values")
        is_null = isinstance(value, str) and value in ("", values and values.get("nullLiteral"))
        return None if is_null else self.from_literal(value)

    def _prose(self, name: str) -> str:
        macros = Macros({}, self.rd.macros, lambda name: f"\\{name}")
        try:
            return " ".join(macros.expand(self.node.get(name, ""), self.node.place).split())
        except DescriptorError:
            return self.node.get(name, "")


class Columns(list[Column]):
    """A table's columns, or its params. Users' code also asks them by name."""

    def __init__(self, named: dict[str, Column], what: str, table: str) -> None:
        super().__init__(named.values())
        self._named, self._what, self._table = named, what, table

    def __contains__(self, wanted: object) -> bool:
        return wanted in self._named if isinstance(wanted, str) else super().__contains__(wanted)

    def getColumnByName(self, name: str) -> Column:
        if found := self._named.get(name):
            return found
        raise NotFoundError(name, self._what, self._table)

    def getColumnsByUCD(self, ucd: str) -> list[Column]:
        return [each for each in self if each.ucd == ucd]

    def getColumnByUCD(self, ucd: str) -> Column:
        if len(found := self.getColumnsByUCD(ucd)) != 1:
            raise StructureError(f"{len(found)} {self._what}s of {self._table} have the UCD {ucd}")
        return found[0]


class TableDef(Element):
    def __init__(self, node: Node, rd: Resource) -> None:
        vocabulary.check(node)
        super().__init__(node, rd)
        self.id: str = node.need("id")
        for mixin in node.all("mixin"):
            if mixin.broken:
                raise mixin.broken
        self.named_columns, self.named_params = (
            {field.name: field for field in (Column(each, rd) for each in node.all(tag))}
            for tag in ("column", "param")
        )
        self.columns = Columns(self.named_columns, "column", self.id)
        self.params = Columns(self.named_params, "param", self.id)
        if len(self.columns) > MAX_COLUMNS:
            raise node.error(f"a table has at most {MAX_COLUMNS:,} columns")
        self.onDisk, self.temporary = node.flag("onDisk"), node.flag("temporary")
        self.viewStatement = node.one("viewStatement")
        self.mixin_pars = {name: text for each in node.all("mixin") for name, text in each.attrs.items()}
        self.primary = tuple(self.column_called(name, node).name for name in node.listed("primary"))
        self.dupePolicy = node.get("dupePolicy") or ("check" if node.flag("forceUnique") else None)
        if self.dupePolicy and self.dupePolicy not in POLICIES:
            raise node.error(
                f"there is no dupePolicy {self.dupePolicy}: {suggestion(self.dupePolicy, POLICIES)}"
            )
        for param in self.params:
            param.value = self._value_of(param)

    @cached_property
    def macros(self) -> Macros:
        return _macros_of(self)

    def _value_of(self, param: Column) -> Any:
        """Params are mostly metadata, so one that cannot be read stays text and stops no import."""
        text = param.node.text.strip()
        try:
            text = self.macros.expand(text, param.node.place)
            return param.as_param(text)
        except (ValueError, TypeError, DescriptorError):
            return text

    def column_called(self, name: str, user: Node) -> Column:
        """As SQL would find it."""
        plain = name.removeprefix("quoted/").strip('"')
        by_case = {each.name.lower(): each for each in self.columns if not each.quoted}
        if found := self.named_columns.get(plain) or by_case.get(plain.lower()):
            return found
        raise user.place.lacks(f"{self.id} has no column {name}: {suggestion(plain, self.named_columns)}")

    def declared(self) -> Table:
        fields = [
            Field(
                each.name,
                each.kind.field_type,
                description=each.description or None,
                unit=each.unit or None,
                constraints=Constraints(required=each.required),
            )
            for each in self.columns
        ]
        return Table(
            self.id,
            self.rd.schema,
            Schema(tuple(fields), self.primary),
            {each.name: each.kind.sql for each in self.columns},
            {each.name: _annotations(each) for each in self.columns},
            frozenset(each.name for each in self.columns if each.quoted),
            tuple(self._foreign_keys()),
            self.temporary,
            self.viewStatement is not None,
            on_repeat=POLICIES.get(self.dupePolicy or "", "refuse"),  # type: ignore[arg-type]
        )

    def _foreign_keys(self) -> Iterator[ForeignKey]:
        for key in self.node.all("foreignKey"):
            if not key.flag("metaOnly"):
                vocabulary.check(key)
                key.need("inTable")
                other, own = self.rd.table(key.links["inTable"]), key.listed("source")
                yield ForeignKey(
                    tuple(self.column_called(name, key).name for name in own),
                    other.rd.schema,
                    other.id,
                    tuple(other.column_called(name, key).name for name in key.listed("dest") or own),
                )

    def __iter__(self) -> Iterator[Column]:
        return iter(self.columns)

    def __contains__(self, name: str) -> bool:
        return name in self.named_columns

    def expand(self, text: str) -> str:
        return self.macros.expand(text, self.node.place)

    def getQName(self) -> str:
        return f"{self.rd.schema}.{self.id}"

    def getColumnByName(self, name: str) -> Column:
        return self.columns.getColumnByName(name)

    def getParamByName(self, name: str) -> Column:
        return self.params.getColumnByName(name)

    def getByName(self, name: str) -> Column:
        every = Columns(self.named_params | self.named_columns, "column or param", self.id)
        return every.getColumnByName(name)

    def getColumnsByUCD(self, ucd: str) -> list[Column]:
        return self.columns.getColumnsByUCD(ucd)

    def getColumnByUCD(self, ucd: str) -> Column:
        return self.columns.getColumnByUCD(ucd)


def _annotations(column: Column) -> dict[str, str]:
    every = {"ucd": column.ucd, "utype": column.utype, "xtype": column.kind.xtype or column.xtype}
    return {name: text for name, text in every.items() if text}


def _macros_of(table: TableDef) -> Macros:
    def param(name: str, default: str = "") -> str:
        value = table.getParamByName(name).value if name in table.named_params else None
        return default if value is None else str(value)

    def named_for(ucds: str) -> str:
        found = [each for ucd in ucds.split("|") for each in table.getColumnsByUCD(ucd.strip())]
        if not found:
            raise LookupError(f"no column has the UCD {ucds}")
        return found[0].sql_name

    return Macros(
        scopes.table_names(table.rd, table.id or "")
        | scopes.metadata(table)
        | {
            "colNames": lambda: ", ".join(column.sql_name for column in table),
            "getParam": param,
            "nameForUCD": named_for,
            "nameForUCDs": named_for,
        },
        table.rd.macros,
    )
