"""A descriptor's Python as syntax trees that carry the descriptor's own line numbers."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any

from msgspec import structs

from rowmill.descriptors.document import NULL, Node, Place
from rowmill.descriptors.macros import Macros

_MARK = "_at_the_key_"
_KEY = re.compile(r"(?<![\w)\]])@(?=\w)")
_LAST_SEMICOLON = re.compile(r";(?=\s*(?:#[^\n'\"]*\s*)?\Z)")
_DECORATOR = r"[ \t]*@[\w.]+(?:\(.*\))?[ \t]*\n"
_DECORATORS = re.compile(rf"^((?:{_DECORATOR}){{1,9}})(?=[ \t]*(?:def|class|async)\s)", re.MULTILINE)


def expression(node: Node, macros: Macros, record: str | None) -> ast.expr:
    """`record` names the dict for which `@` stands."""
    node = macros.expanded(node)
    if not node.text.strip():
        raise node.error(f"<{node.tag}> needs a Python expression")
    text = "None" if node.text.strip() == NULL else _LAST_SEMICOLON.sub("", node.text)
    body = _parsed(structs.replace(node, text=f"({text}\n)"), record, 0).body
    if len(body) != 1 or not isinstance(body[0], ast.Expr):
        raise node.error(f"<{node.tag}> takes one Python expression")
    compiled(ast.Expression(body[0].value), node.place)
    return body[0].value


def statements(node: Node, macros: Macros, record: str | None) -> ast.Module:
    return _parsed(macros.expanded(_indented(node, "")), record, 0)


def function(
    node: Node, macros: Macros, record: str | None, arguments: Sequence[str], name: str = "code"
) -> ast.FunctionDef:
    """DaCHS indents a function's body by two blanks, which strings of several lines then have too."""
    node = macros.expanded(_indented(node, "  "))
    text = f"def code({', '.join(arguments)}):\n{node.text}"
    has_code = any(line.strip() and not line.lstrip().startswith("#") for line in node.text.split("\n"))
    module = _parsed(structs.replace(node, text=text if has_code else f"{text}\n  pass"), record, 1)
    first, *others = module.body
    if others or not isinstance(first, ast.FunctionDef):
        raise node.error("not Python: a macro gives a line that is not indented")
    first.name = name
    return first


def compiled(tree: ast.Module | ast.Expression, place: Place) -> CodeType:
    try:
        with warnings.catch_warnings(action="ignore"):
            mode = "eval" if isinstance(tree, ast.Expression) else "exec"
            code: CodeType = compile(ast.fix_missing_locations(tree), place.file, mode, dont_inherit=True)
    except SyntaxError as error:
        raise Place(place.file, error.lineno or place.line).error(f"not Python: {error.msg}") from None
    return code


def own_nodes(tree: ast.AST) -> Iterator[ast.AST]:
    """Yield a function's syntax nodes, without those of the functions inside it."""
    for child in ast.iter_child_nodes(tree):
        yield child
        if not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef):
            yield from own_nodes(child)


def _indented(node: Node, indent: str) -> Node:
    """The first line below the tag sets the margin. Text beside the tag has none."""
    first, *lines = node.text.split("\n")
    margin = next((line[: -len(line.lstrip())] for line in lines if line.strip()), "")
    for index, line in enumerate(lines):
        if line.startswith(margin):
            lines[index] = indent + line[len(margin) :]
        elif line.strip() and not line.lstrip().startswith("#"):
            why = "mixes tabs and blanks unlike" if "\t" in margin + line else "is indented less than"
            raise Place(node.place.file, node.line_of(index + 1)).error(
                f"not Python: it {why} the first line"
            )
    return structs.replace(node, text="\n".join([indent + first.lstrip(), *lines]))


def _parsed(node: Node, record: str | None, above: int) -> ast.Module:
    """`above` counts the lines that were put before the element's text."""
    text = node.text
    if record:
        pieces = _DECORATORS.split(text)
        text = "".join(piece if odd % 2 else _KEY.sub(_MARK, piece) for odd, piece in enumerate(pieces))
    try:
        with warnings.catch_warnings(action="ignore"):  # "\d" is common in descriptors
            tree = ast.parse(text)
        for each in ast.walk(tree):
            if hasattr(each, "lineno"):
                line = node.line_of(max(each.lineno - 1 - above, 0))
                vars(each).update(lineno=line, end_lineno=line, col_offset=-1, end_col_offset=-1)
        return _Keys(record).visit(tree) if record and _MARK in text else tree
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line = node.line_of(max((getattr(error, "lineno", 0) or 0) - 1 - above, 0))
        why = re.sub(r" \(detected at line \d+\)| on line \d+", "", getattr(error, "msg", None) or str(error))
        raise Place(node.place.file, line).error(f"not Python: {why or 'nested too deep'}") from None


class _Keys(ast.NodeTransformer):
    """Each `@k` was made a name for the parser. In code it is an item of the record; in a string, itself."""

    def __init__(self, record: str) -> None:
        self._record = record

    def visit_Name(self, node: ast.Name) -> Any:
        if not node.id.startswith(_MARK):
            return node
        parts = ast.Name(self._record, ast.Load()), ast.Constant(node.id.removeprefix(_MARK))
        name, key = (ast.copy_location(each, node) for each in parts)
        return ast.copy_location(ast.Subscript(name, key, node.ctx), node)

    def visit_Constant(self, node: ast.Constant) -> Any:
        if isinstance(node.value, str):
            node.value = node.value.replace(_MARK, "@")
        elif isinstance(node.value, bytes):
            node.value = node.value.replace(_MARK.encode(), b"@")
        return node
