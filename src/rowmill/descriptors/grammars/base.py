"""What a grammar must do, and the objects that users' code sees as `self.grammar` and `rowIter`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, ClassVar

from rowmill.descriptors.document import Place
from rowmill.descriptors.element import Element
from rowmill.descriptors.key_use import Keys
from rowmill.model.reject import Layout

Warn = Callable[[str, Iterable[str]], None]
Item = tuple[int, Any, Any]
"""A physical line (in a binary file, the row's number from 1), the raw record, and the record.

The raw record is text without its line end (bad bytes as surrogate escapes), bytes, or a dict that nothing
will change. The record is a new dict or, if it cannot be read, a `Fault`.
"""


class WarningCounter:
    """What may be so of any number of records, in any number of sources. Each topic is told once."""

    def __init__(self, warn: Warn) -> None:
        self.warn = warn
        self._counts: dict[str, int] = {}
        self._firsts: dict[str, tuple[str, int]] = {}

    def count(self, source: str, topic: str, line: int) -> None:
        self._counts[topic] = self._counts.get(topic, 0) + 1
        self._firsts.setdefault(topic, (source, line))

    def report(self) -> None:
        for topic, (source, line) in self._firsts.items():
            self.warn(topic, [f"{self._counts[topic]:,} (first at line {line:,} of {source})"])


class Reading:
    """One source being read."""

    def __init__(self, grammar: Grammar, token: Any, name: str, keys: Keys, counter: WarningCounter) -> None:
        self.grammar = grammar
        self.sourceToken = token
        self.source_name = name
        self.input_keys = keys
        self.warn = counter.warn
        """Adds items under a topic of the summary."""
        self.count = partial(counter.count, name)
        """Counts a line under a topic of the summary."""
        self.layout = Layout("text")
        """How to write raw records back. A grammar may change it before its first record."""
        self.recNo = 0
        """The records that this source has given so far."""

    def getLocator(self) -> str:
        return f"{self.source_name}, record {self.recNo}"


class Grammar(Element, ABC):
    """Reads a source's records. The constructor checks the element, and touches no source."""

    attributes: ClassVar[frozenset[str]] = frozenset()
    """The attributes and children that this grammar takes, beside those that all grammars do."""
    sources_name_keys: ClassVar[bool] = False
    """Each source says which keys its records have, so one may lack a key that others have."""
    isDispatching = False

    def place_of(self, error: Exception) -> Place:
        """Where to look for the cause of an error in reading."""
        return self.node.place

    def parameters(self, reading: Reading) -> dict[str, Any]:
        """What the source says once, for parmakers. It is asked before `records`."""
        return {}

    @abstractmethod
    def records(self, reading: Reading) -> Iterator[Item]:
        """With mapKeys applied. A source that cannot be read at all raises `RowmillError`."""
