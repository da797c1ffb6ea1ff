"""A rowmaker, compiled to one function from a record to a row."""

from __future__ import annotations

import ast
import traceback
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

from msgspec import Struct

from rowmill.descriptors import python, scopes, vocabulary
from rowmill.descriptors.document import NULL, Node, Place
from rowmill.descriptors.element import Element, Resource
from rowmill.descriptors.failures import failure, fault_of, placed
from rowmill.descriptors.key_use import KeyUse
from rowmill.descriptors.library.signals import IgnoreThisRow
from rowmill.descriptors.procedures import Procedure, defined
from rowmill.descriptors.tables import TableDef
from rowmill.descriptors.triggers import Record, trigger
from rowmill.model.errors import suggestion
from rowmill.model.reject import Fault

_FILE = "<rowmaker>"


class Rule(Struct):
    """A var or a map."""

    key: str
    place: Place
    source: str | None
    body: ast.expr | None = None
    null_on: ast.expr | None = None
    null_value: ast.expr | None = None
    optional: bool = False

    @property
    def is_plain(self) -> bool:
        return not (self.body or self.null_on or self.null_value)


class _Line(Struct):
    text: str
    place: Place
    field: str | None = None
    stage: str = "map"


class Rowmaker(Element):
    """Users' code has it as `parent` and `_self`. For a parmaker, the row is a dict of params."""

    def __init__(self, node: Node, rd: Resource, table: TableDef, use: KeyUse) -> None:
        super().__init__(node, rd)
        vocabulary.check(node)
        self.rowsMade = 0
        self.parameters: Record = {}
        self.given: Record | set[str] | None = None
        """The record's keys before any make saw it, where there are several makes."""
        self.table, self._use = table, use
        self._of_params = node.tag == "parmaker"
        self._fields = table.named_params if self._of_params else table.named_columns
        self._macros = scopes.of_rowmaker(rd)
        self.defaults = {
            each.name: each.default for each in table if each.has_default and not self._of_params
        }
        feeds = (
            [] if self._of_params else [part for each in table.node.all("mixin") for part in each.children]
        )
        parts = sorted([node, *feeds], key=lambda part: not part.flag("first"))
        ignore = node.one("ignoreOn")
        self.ignores = trigger(ignore, use, self.defaults, self._has) if ignore else None
        self.trees: list[ast.AST] = []
        self._vars = [self._rule(each) for part in parts for each in part.all("var")]
        self.applies = [Procedure(each, rd, self._macros) for part in parts for each in part.all("apply")]
        for procedure in self.applies:
            procedure.record_key_use(use)
            self.trees += procedure.trees
        self._maps = [
            rule for part in parts for rule in (*map(self._rule, part.all("map")), *self._simple_maps(part))
        ]
        for part in parts:
            self._maps += self._identity_maps(part)
        for rule in self._maps:
            if rule.source is not None:
                use.reads(rule.source)
        self.rules = {rule.key: rule for rule in self._maps}
        """For each column that has a map, the last one."""
        self._keeps_result = self._of_params or any(
            isinstance(each, ast.Name) and each.id in ("result", "locals")
            for tree in self.trees
            for each in ast.walk(tree)
        )
        self._lines: list[_Line] = []

    def check_complete(self) -> None:
        unmapped = [name for name in self._fields if name not in self.rules]
        if unmapped and not self._keeps_result:
            raise self.node.place.lacks(
                f'nothing maps {", ".join(unmapped)} of {self.table.id}: add a <map>, or idmaps="*"'
            )

    def _has(self, record: Record, key: str) -> bool:
        """An earlier make's defaults do not count."""
        return key in record if self.given is None else key in self.given or record.get(key) is not None

    def _rule(self, node: Node) -> Rule:
        vocabulary.check(node)
        key, source = vocabulary.key_of(node), node.get("source") or node.get("src")
        if node.tag == "map":
            key = self._field_called(key, node.place)
        has_body = node.text.strip() not in ("", NULL)
        if source and has_body:
            raise node.error(f"<{node.tag}> takes source or an expression, not both")
        body, null_on, null_value = (
            python.expression(each, self._macros, "vars") if each and each.text.strip() else None
            for each in (node if has_body else None, node.one("nullExcs"), node.one("nullExpr"))
        )
        for tree in filter(None, (body, null_on, null_value)):
            self._use.runs(tree, "vars")
            self.trees.append(tree)
        rule = Rule(key, node.place, None if body else source or key, body, null_on, null_value)
        if node.tag == "var":
            if rule.source is not None:
                self._use.reads(rule.source)
            self._use.writes([key])
        return rule

    def _field_called(self, name: str, place: Place) -> str:
        if (name := name.removeprefix("quoted/")) not in self._fields:
            what = "param" if self._of_params else "column"
            raise place.lacks(f"{self.table.id} has no {what} {name}: {suggestion(name, self._fields)}")
        return name

    def _simple_maps(self, node: Node) -> Iterator[Rule]:
        place = (node.one("simplemaps") or node).place
        for pair in node.listed("simplemaps"):
            key, colon, source = (part.strip() for part in pair.partition(":"))
            if not colon:
                raise place.error(f"simplemaps takes COLUMN:KEY, with commas; not {pair!r}")
            optional = source.startswith("@")
            yield Rule(self._field_called(key, place), place, source.removeprefix("@"), optional=optional)

    def _identity_maps(self, node: Node) -> list[Rule]:
        place, names = (node.one("idmaps") or node).place, dict[str, None]()
        for pattern in node.listed("idmaps"):
            found = [name for name in self._fields if fnmatchcase(name, pattern.removeprefix("quoted/"))]
            names |= dict.fromkeys(found if found or pattern == "*" else [self._field_called(pattern, place)])
        mapped = {rule.key for rule in self._maps}
        return [Rule(name, place, name) for name in names if name not in mapped]

    def start(self, target: Any, may_defer: bool) -> tuple[Callable[[Record], Any], set[str]]:
        """The function, and the columns whose cast it leaves to be made by column."""
        names = self.rd.globals() | {"targetTable": target, "_self": self, "tableDef_": self.table}
        names |= {"_rm_ignores": self.ignores, "_rm_defaults": self.defaults, "_rm_ignore": IgnoreThisRow}
        for number, procedure in enumerate(self.applies):
            names[f"_rm_apply{number}"] = procedure.start(self)
        plain = {key for key, rule in self.rules.items() if rule.is_plain}
        deferred = plain if may_defer and not self._keeps_result else set()
        self._lines = [_Line("def make(vars):", self.node.place)]
        for line in [*self._before_maps(), *self._mapping(names, deferred)]:
            self._lines += [
                _Line(f" {text}", line.place, line.field, line.stage) for text in line.text.split("\0")
            ]
        text = "\n".join(line.text for line in self._lines)
        self._lines = [line for line in self._lines for _ in line.text.split("\n")]
        try:
            return defined(compile(text, _FILE, "exec", dont_inherit=True), names), deferred
        except SyntaxError as error:
            raise failure(error, self._lines[(error.lineno or 1) - 1].place, "the rowmaker") from error

    def _before_maps(self) -> Iterator[_Line]:
        place = self.node.place
        if self.ignores:
            yield _Line("_rm_ignored = _rm_ignores(vars)", (self.node.one("ignoreOn") or self.node).place)
        for key, default in self.defaults.items():
            value = "None" if default is None else f"_rm_defaults[{key!r}]"
            yield _Line(f"if {key!r} not in vars: vars[{key!r}] = {value}", place)
        if self.ignores:
            yield _Line("if _rm_ignored: raise _rm_ignore", place)
        yield _Line(f"result = {'{}' if self._keeps_result else None}", place)
        for rule in self._vars:
            yield _Line(_assignment(f"vars[{rule.key!r}]", rule, ""), rule.place, rule.key, "var")
        for number, procedure in enumerate(self.applies):
            yield _Line(f"_rm_apply{number}(vars, result, targetTable, _self)", procedure.place, None, "var")

    def _mapping(self, names: dict[str, Any], deferred: set[str]) -> Iterator[_Line]:
        held = {key: f"_rm_{number}" for number, key in enumerate(self._fields)}
        for number, rule in enumerate(self._maps):
            cast = ""
            if not rule.body and not (rule.key in deferred and rule is self.rules[rule.key]):
                names[cast := f"_rm_cast{number}"] = self._fields[rule.key].kind.first(not rule.null_on)
            target = f"result[{rule.key!r}]" if self._keeps_result else held[rule.key]
            yield _Line(_assignment(target, rule, cast), rule.place, rule.key)
        if self._of_params:
            yield _Line("return result", self.node.place)
            return
        for key in self._fields if self._keeps_result else ():
            yield _Line(f"{held[key]} = result[{key!r}]", self.node.place, key, "row")
        if "rowsMade" in self._use.names:
            yield _Line("_self.rowsMade += 1", self.node.place)
        yield _Line(f"return ({''.join(f'{name}, ' for name in held.values())})", self.node.place)

    def fault(self, error: Exception) -> tuple[Fault, bool]:
        """And whether vars that later makes may read were left unset."""
        frames = traceback.walk_tb(error.__traceback__)
        number = next((number for frame, number in frames if frame.f_code.co_filename == _FILE), 1)
        line = self._lines[number - 1]
        if line.stage == "row":
            return placed("not set by the rowmaker", line.field, "", line.place), False
        return fault_of(error, self._own(line.place), line.field), line.stage == "var"

    def place_of(self, column: str) -> Place:
        return self._own(self.rules[column].place if column in self.rules else self.node.place)

    def _own(self, place: Place) -> Place:
        return self.node.place if place.is_built_in else place


def _assignment(target: str, rule: Rule, cast: str) -> str:
    """The code that sets one column, with NUL between its lines: `ast.unparse` never writes that."""
    if rule.body:
        value = ast.unparse(rule.body)
    else:
        value = f"vars.get({rule.source!r})" if rule.optional else f"vars[{rule.source!r}]"
    lines: Sequence[str] = [f"{target} = {cast}({value})"]
    if rule.null_value:
        lines = [*lines, f"if {target} == ({ast.unparse(rule.null_value)}): {target} = None"]
    if rule.null_on:
        handler = f"except ({ast.unparse(rule.null_on)}): {target} = None"
        lines = ["try:", *(f" {line}" for line in lines), handler]
    return "\0".join(lines)
