"""What a data element is seen to do with records' keys. Grammars use it to find a header's columns."""

import ast
from collections.abc import Iterable

from msgspec import Struct


class Keys(Struct, frozen=True):
    """What a data element's rowfilters, triggers and rowmakers are seen to do with records."""

    wanted: frozenset[str] = frozenset()
    """Keys that they read and never set, after mapKeys."""
    mentioned: frozenset[str] = frozenset()
    """Every key and string constant that they spell out, so a column of that name is in use as it is."""
    computed: bool = False
    """Their code may read or set keys that it does not spell out, so a source may have none of `wanted`."""


class KeyUse:
    """Collects the keys that rowfilters, triggers and rowmakers use. Add them in the order that they run."""

    def __init__(self) -> None:
        self.written = {"parser_"}
        self.names: set[str] = set()
        """Every name and attribute in the code."""
        self._wanted: set[str] = set()
        self._mentioned: set[str] = set()
        self._computed = False

    def keys(self) -> Keys:
        return Keys(frozenset(self._wanted), frozenset(self._mentioned), self._computed)

    def reads(self, key: str) -> None:
        self._mentioned.add(key)
        if key not in self.written:
            self._wanted.add(key)

    def writes(self, keys: Iterable[str]) -> None:
        self.written.update(keys)

    def runs(self, tree: ast.AST, record: str | None) -> None:
        events: list[tuple[int, bool, str]] = []
        explained: set[ast.AST] = set()
        for node in ast.walk(tree):
            match node:
                case ast.Subscript(ast.Name(name) as user, ast.Constant(str(key)), use) if name == record:
                    explained.add(user)
                    events.append((node.lineno, isinstance(use, ast.Store), key))
                case ast.Call(
                    ast.Attribute(ast.Name(name) as user, "get" | "pop"), [ast.Constant(str(key)), *_]
                ):
                    if name == record:
                        explained.add(user)
                        events.append((node.lineno, False, key))
                case ast.AugAssign(ast.Subscript(ast.Name(name), ast.Constant(str(key)))) if name == record:
                    events.append((node.lineno, False, key))
                case ast.Yield(ast.Name(name) as user) if name == record:
                    explained.add(user)
                case ast.Yield() | ast.YieldFrom():
                    self._computed = True
                case ast.Name(name):
                    self.names.add(name)
                    self._computed |= name == record and node not in explained
                case ast.Attribute(attr=name):
                    self.names.add(name)
                case ast.Constant(str(text)):
                    self._mentioned.add(text)
        for _, is_write, key in sorted(events):
            if is_write:
                self.written.add(key)
            else:
                self.reads(key)
