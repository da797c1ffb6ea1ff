"""apply, rowfilter and the rest: a procDef, binds, setups and code, made into one function."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from keyword import iskeyword
from typing import Any

from rowmill.descriptors import python, vocabulary
from rowmill.descriptors.document import Node
from rowmill.descriptors.element import Resource
from rowmill.descriptors.failures import failure
from rowmill.descriptors.key_use import KeyUse
from rowmill.descriptors.macros import Macros
from rowmill.model.errors import suggestion

_ARGUMENTS = {
    "apply": ("vars", "result", "targetTable", "_self"),
    "rowfilter": ("row", "rowIter"),
    "sourceFields": ("sourceToken", "data"),
    "iterator": ("self",),
    "pargetter": ("self",),
    "job": ("rd", "execDef"),
}
_RECORDS = {"apply": "vars", "rowfilter": "row"}
_DOTTED = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*")


class Procedure:
    """Making one compiles it, and runs nothing."""

    def __init__(self, node: Node, rd: Resource, macros: Macros) -> None:
        vocabulary.check(node)
        self.place, self._rd, self._record = node.place, rd, _RECORDS.get(node.tag)
        self.label = f"{node.tag} {node.get('name') or node.get('procDef') or ''}".strip()
        parts = [*_definition(node), node]
        setups = [setup for part in parts for setup in part.all("setup")]
        for setup in setups:
            vocabulary.check(setup)
        code = next(filter(None, (_code(part) for part in reversed(parts))), Node("code", node.place))
        self._is_built_in = code.place.is_built_in
        self._function = python.function(code, macros, self._record, _ARGUMENTS[node.tag], self.label)
        self._setups = [(self._imports(setup), setup.place) for setup in setups]
        self._late: dict[str, ast.expr] = {}
        for key, (par, value) in _bound(node, parts, setups).items():
            tree = python.expression(value, macros, self._record)
            if par.flag("late"):
                self._late[key] = tree
            else:
                self._setups.append((ast.Module([_assignment(key, tree)], []), value.place))
        for each in filter(None, map(_code, setups)):
            self._setups.append((python.statements(each, macros, self._record), each.place))
        self._written = list(self._function.body)
        self._function.body[:0] = self._prologue()
        self._steps = [(python.compiled(tree, place), place) for tree, place in self._setups]
        self._code = python.compiled(ast.Module([self._function], []), code.place)

    def _imports(self, setup: Node) -> ast.Module:
        """A dotted name imports its last part."""
        lines = []
        for name in setup.listed("imports"):
            if not _DOTTED.fullmatch(name):
                raise setup.error(f"imports takes names of modules, with commas; not {name!r}")
            package, _, last = name.rpartition(".")
            lines.append(f"from {package} import {last}" if package else f"import {last}")
        return python.statements(Node("imports", setup.place, text="; ".join(lines)), Macros({}), None)

    def _prologue(self) -> Iterator[ast.stmt]:
        for key, tree in self._late.items():
            yield _assignment(key, tree)
        if self._is_built_in and self._mentions("late_pars"):
            values: list[ast.expr] = [ast.Name(key, ast.Load()) for key in self._late]
            every = ast.Dict([ast.Constant(key) for key in self._late], values)
            yield _assignment("late_pars", ast.copy_location(every, self._function))

    def _mentions(self, name: str) -> bool:
        return any(getattr(node, "id", None) == name for each in self._written for node in ast.walk(each))

    @property
    def trees(self) -> list[ast.AST]:
        return [*(tree for tree, _ in self._setups), self._function]

    @property
    def setup_names(self) -> set[str]:
        return {node.id for tree, _ in self._setups for node in ast.walk(tree) if isinstance(node, ast.Name)}

    @property
    def yields(self) -> bool:
        return any(isinstance(each, ast.Yield | ast.YieldFrom) for each in python.own_nodes(self._function))

    @property
    def returns(self) -> bool:
        return any(isinstance(each, ast.Return) and each.value for each in python.own_nodes(self._function))

    def record_key_use(self, use: KeyUse) -> None:
        for tree in [
            *(tree for tree, _ in self._setups),
            *self._late.values(),
            ast.Module(self._written, []),
        ]:
            use.runs(tree, self._record)
        if self._is_built_in and self._mentions("late_pars"):
            use.writes(self._late)

    def start(self, parent: Any) -> Callable[..., Any]:
        """Runs the setups, in globals that the function keeps."""
        names = self._rd.globals() | {"parent": parent}
        for code, _place in self._steps:
            try:
                exec(code, names)
            except Exception as error:
                raise failure(error, self.place, f"the setup of {self.label}") from error
        return defined(self._code, names)


def defined(code: Any, names: dict[str, Any]) -> Callable[..., Any]:
    """The one function that `code` defines."""
    found: dict[str, Callable[..., Any]] = {}
    exec(code, names, found)
    return found.popitem()[1]


def loop_items(node: Node, rd: Resource) -> list[dict[str, str]]:
    body = python.function(node, rd.macros, None, ["context"], "codeItems")
    code = python.compiled(ast.Module([body], []), node.place)
    if not (rd.loader.runs_code or node.place.is_built_in):
        rd.loader.loops_not_run.append(node.place)
        return []
    try:
        items = defined(code, rd.globals())(_Context(rd, node))
        return [{name: str(value) for name, value in item.items()} for item in items]
    except Exception as error:
        ended = failure(error, node.place, "codeItems")
        raise node.place.error(str(ended).partition(": ")[2], ended.traceback) from error


class _Context:
    def __init__(self, rd: Resource, node: Node) -> None:
        self._rd, self._place = rd, node.place

    def getById(self, id: str, *_how: Any, **_named: Any) -> Any:
        return self._rd.element(self._rd.find(id, self._place))

    resolveId = getById


def _definition(node: Node) -> list[Node]:
    if (found := node.links.get("procDef")) is None:
        return []
    if found.tag not in vocabulary.PROCEDURES:
        raise node.error(f"{node.get('procDef')} is a <{found.tag}>, not a <procDef>")
    vocabulary.check(found)
    if found.get("type", node.tag) != node.tag and node.tag != "procDef":
        raise node.error(f"{node.get('procDef')} is for <{found.get('type')}>, not for <{node.tag}>")
    return [found]


def _code(node: Node) -> Node | None:
    code = node.one("code")
    if code is not None and code.children:
        raise code.children[0].error("<code> holds only text: write < as &lt; or use CDATA")
    return code if code is not None and code.text.strip() else None


def _bound(node: Node, parts: list[Node], setups: list[Node]) -> dict[str, tuple[Node, Node]]:
    """For each par, its declaration and the element that gives its value."""
    pars = {vocabulary.key_of(par): par for setup in setups for par in setup.all("par")}
    spellings = {par.get("alias") or key: key for key, par in pars.items()} | {key: key for key in pars}
    values = {key: par for key, par in pars.items() if par.text.strip()}
    for key, par in pars.items():
        vocabulary.check(par)
        if not key.isidentifier() or iskeyword(key):
            raise par.error(f"a par's key must be a Python name; not {key!r}")
    for bind in (bind for part in parts for bind in part.all("bind")):
        vocabulary.check(bind)
        if (key := vocabulary.key_of(bind)) not in spellings:
            raise bind.error(f"there is no par {key} to bind: {suggestion(key, pars)}")
        values[spellings[key]] = bind
    if unbound := [key for key, par in pars.items() if key not in values and not par.flag("optional")]:
        raise node.error(f"<{node.tag}> needs a <bind> for {', '.join(unbound)}")
    return {key: (par, values[key]) for key, par in pars.items() if key in values}


def _assignment(name: str, value: ast.expr) -> ast.stmt:
    return ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], value), value)
