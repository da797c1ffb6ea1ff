"""Notes which fields a user's Python reads, so that a mark can follow what the code makes of them."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from types import CodeType
from typing import Any

from rowmill.model.lineage import ANY_KEY, MEMORY
from rowmill.model.protocols import FieldPath
from rowmill.model.values import Record
from rowmill.steps.code_facts import CodeFacts
from rowmill.steps.copies import Leaves, Made, keys_in, leaves, made_from, made_into_keys
from rowmill.steps.deep_copy import MUTABLE, deep_copy
from rowmill.steps.watched_row import WatchedRow


class Reads:
    """The fields of one record that the code has read."""

    def __init__(self, record: Record, facts: CodeFacts) -> None:
        self.facts = facts
        self._given = dict(record)
        self._before = deep_copy(record)
        self._names = set(record if facts.reads_unseen else ())
        self._recent: set[str] = set()
        """Those read since the last assignment."""
        self._assigned: dict[str, tuple[Any, set[str]]] = {}
        self._is_direct = facts.is_direct

    def note(self, row: Record, names: Iterable[str]) -> None:
        for name in names:
            self._names.add(name)
            is_as_given = dict.get(row, name) is self._given.get(name)
            self._recent |= {name} if is_as_given else self._names

    def note_assignment(self, name: str, value: Any, code: CodeType) -> None:
        self._is_direct &= code is self.facts.code
        self._assigned[name], self._recent = (value, self._recent), set()

    def made(self, row: Record) -> Iterator[Made]:
        """Yield the sources of each value that the code has put in a row, and of each key."""
        keys = keys_in(row)
        for name, value in row.items():
            if value is self._before.get(name):
                continue
            old = leaves({name: self._before.get(name)})
            # A piece of the field's own value, as after strip or lower, tells nothing new.
            new = {
                (path, text)
                for path, text in leaves({name: value}) - old
                if not any(path == place and text in own for place, own in old)
            }
            if not new:
                continue
            keys.update(key.casefold() for path, _ in new for key in path)  # those of JSON text too
            names = self._read_for(name, value)
            names = {each for each in names if self._before.get(each) is value} or names  # it was moved
            read = self._leaves_of(names)
            yield from made_from(new, read, self.facts.literals, [MEMORY] if self.facts.remembers else [])
        if keys := keys - self.facts.names - keys_in(self._before):
            read = self._leaves_of(self._names)
            yield from made_into_keys(keys, read)
            if self.facts.remembers:
                unseen = keys - {text.casefold() for path, value in read for text in (*path, value)}
                yield from (((*ANY_KEY, key), frozenset([MEMORY])) for key in unseen)

    def places(self) -> set[FieldPath]:
        """Return the place of each value that the code has read."""
        return {path for path, _ in self._leaves_of(self._names)}

    def _leaves_of(self, names: Iterable[str]) -> Leaves:
        return leaves({name: self._before.get(name) for name in names})

    def _read_for(self, name: str, value: Any) -> set[str]:
        assigned, names = self._assigned.get(name, (None, self._names))
        is_direct = self._is_direct and assigned is value and type(value) not in MUTABLE
        return names | self._recent if is_direct else self._names


class NotingRow(dict[str, Any]):
    """A record as the code gets it in a run with secrets."""

    reads: Reads
    _copier: tuple[CodeType, int] | None = None
    """The code and the instruction that last asked for the keys, as any plain copy does first."""

    def __getitem__(self, name: str) -> Any:
        caller = sys._getframe(1)
        if self._copier != (caller.f_code, caller.f_lasti):
            self.reads.note(self, [name])
            return super().__getitem__(name)
        if not self.reads.facts.only_passes_on(caller):
            self.reads.note(self, [name])
        return dict.__getitem__(self, name)

    def __iter__(self) -> Iterator[str]:
        """A dict that has its own `__iter__` is copied through `keys` and `__getitem__`, and not directly."""
        return super().__iter__()

    def keys(self) -> Any:
        caller = sys._getframe(1)
        self._copier = caller.f_code, caller.f_lasti
        return super().keys()

    def get(self, name: str, default: Any = None, /) -> Any:
        self.reads.note(self, [name])
        return super().get(name, default)

    def pop(self, name: str, /, *default: Any) -> Any:
        self.reads.note(self, [name])
        return super().pop(name, *default)

    def setdefault(self, name: str, default: Any = None, /) -> Any:
        self.reads.note(self, [name])
        return super().setdefault(name, default)

    def popitem(self) -> tuple[str, Any]:
        self.reads.note(self, self)
        return super().popitem()

    def items(self) -> Any:
        self.reads.note(self, self)
        return super().items()

    def values(self) -> Any:
        self.reads.note(self, self)
        return super().values()

    def __repr__(self) -> str:
        self.reads.note(self, self)
        return super().__repr__()

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle or a deep copy of it is a plain dict."""
        self.reads.note(self, self)
        return dict, (dict(self),)

    def __setitem__(self, name: str, value: Any) -> None:
        self.reads.note_assignment(name, value, sys._getframe(1).f_code)
        super().__setitem__(name, value)

    def copy(self) -> "NotingRow":
        return self | {}

    __copy__ = copy

    def __or__(self, other: Mapping[str, Any]) -> "NotingRow":  # type: ignore[override]
        row = NotingRow({**self, **other})
        row.reads = self.reads
        return row


class _NotingWatchedRow(NotingRow, WatchedRow):
    pass


def noting_row(record: Record, facts: CodeFacts) -> NotingRow:
    """Return a copy of a record that notes what is read of it. A `WatchedRow` stays one too."""
    row = _NotingWatchedRow.__new__(_NotingWatchedRow) if isinstance(record, WatchedRow) else NotingRow()
    row.update(plain := dict(record))
    vars(row).update(getattr(record, "__dict__", {}), reads=Reads(plain, facts))
    return row
