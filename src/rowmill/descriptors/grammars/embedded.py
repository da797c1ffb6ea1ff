"""Grammars that are users' own Python."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, MutableMapping
from typing import Any

from rowmill.descriptors.document import Node, Place
from rowmill.descriptors.element import Resource
from rowmill.descriptors.failures import failure, last_line
from rowmill.descriptors.grammars.base import Grammar, Item, Reading
from rowmill.descriptors.library.signals import FLUSH
from rowmill.descriptors.macros import Macros
from rowmill.descriptors.procedures import Procedure
from rowmill.model.reject import Fault, Layout

_RECORD = (dict, MutableMapping)  # the first is far quicker to test for


class CodeGrammar(Grammar):
    """A grammar in users' code. A reject's line is its record's number, and its raw text is JSON."""

    def __init__(self, node: Node, rd: Resource) -> None:
        super().__init__(node, rd)
        self.isDispatching = node.flag("isDispatching")
        self.procedures: list[Procedure] = []

    def compile(self, macros: Macros) -> None:
        """Runs nothing."""

    def start(self) -> None:
        """Runs what comes before the first source."""

    def iterator(self, reading: Reading) -> Any:
        """What rowfilters have as `rowIter`, and rowmakers as `parser_`."""
        return reading

    def _items(self, yielded: Iterable[Any], reading: Reading) -> Iterator[Item]:
        reading.layout = Layout("jsonl")
        for number, given in enumerate(yielded, 1):
            if given is FLUSH:
                continue
            is_pair = self.isDispatching and isinstance(given, tuple | list) and len(given) == 2
            record = given[1] if is_pair else given
            if isinstance(record, _RECORD) and is_pair == self.isDispatching:
                yield number, dict(record), given
            else:
                wanted = "a role and a dict" if self.isDispatching else "a dict"
                yield number, repr(given), Fault(f"not {wanted}", None, str(self.node.place))


class EmbeddedGrammar(CodeGrammar):
    attributes = frozenset(["isDispatching", "iterator", "pargetter", "notify"])

    def compile(self, macros: Macros) -> None:
        if (iterator := self.node.one("iterator")) is None:
            raise self.node.error("<embeddedGrammar> needs an <iterator>")
        parts = filter(None, [iterator, self.node.one("pargetter")])
        self.procedures = [Procedure(part, self.rd, macros) for part in parts]

    def start(self) -> None:
        self._iterate, *self._getters = (procedure.start(self) for procedure in self.procedures)

    def parameters(self, reading: Reading) -> dict[str, Any]:
        return dict(self._getters[0](reading) or {}) if self._getters else {}

    def records(self, reading: Reading) -> Iterator[Item]:
        yield from self._items(self._iterate(reading) or (), reading)


class CustomGrammar(CodeGrammar):
    attributes = frozenset(["isDispatching", "module"])

    def compile(self, macros: Macros) -> None:
        self.path = self.rd.getAbsPath(self.node.need("module").removesuffix(".py") + ".py")
        if not os.path.isfile(self.path):
            raise self.node.error(f"there is no module {self.rd.site.shown(self.path)}")

    def start(self) -> None:
        try:
            self.userModule = module = self.rd.loader.library.load_module(self.path)
            self.rowIterator = module.RowIterator
            if hasattr(module, "makeDataPack"):
                self.dataPack = module.makeDataPack(self)
        except Exception as error:
            raise failure(error, self.place_of(error), f"the module {self.node.get('module')}") from error

    def place_of(self, error: Exception) -> Place:
        line = last_line(error, self.path)
        return Place(self.rd.site.shown(self.path), line) if line else self.node.place

    def iterator(self, reading: Reading) -> Any:
        self._current = self.rowIterator(self, reading.sourceToken)
        return self._current

    def parameters(self, reading: Reading) -> dict[str, Any]:
        return dict(self._current.getParameters())

    def records(self, reading: Reading) -> Iterator[Item]:
        try:
            yield from self._items(self._current, reading)
        finally:
            self._current.finalize()


class NullGrammar(CodeGrammar):
    def records(self, reading: Reading) -> Iterator[Item]:
        return iter(())
