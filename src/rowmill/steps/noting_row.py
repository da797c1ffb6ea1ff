"""Notes which fields a user's Python reads, so that a mark can follow what the code makes of them."""

import dis
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import pairwise
from types import CodeType, FrameType
from typing import Any

from rowmill.model.values import Record
from rowmill.steps.copies import Made, keys_in, leaves, made_from, made_into_keys
from rowmill.steps.deep_copy import MUTABLE, deep_copy
from rowmill.steps.watched_row import WatchedRow, has_variables

_EXITS = ("RETURN_VALUE", "YIELD_VALUE", "GET_YIELD_FROM_ITER")
_LIST_BUILDERS = ("BUILD_LIST", "BUILD_TUPLE", "LIST_APPEND")


class CodeFacts:
    """What a function's bytecode shows about the ways in which a value can travel through it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        while isinstance(function, partial):
            function = function.func
        self.code: CodeType | None = getattr(function, "__code__", None)
        own = list(dis.get_instructions(self.code)) if self.code else []
        has_branches = any("_IF_" in each.opname for each in own)
        self.is_direct = not (has_branches or has_variables(function))
        """Each assignment to the row depends only on what is read after the one before it."""
        constants = [each.argval for each in own if each.opname == "LOAD_CONST" and not has_branches]
        self.literals = {text for _, text in leaves({"": [c for c in constants if not isinstance(c, tuple)]})}
        """The values that it spells out. There are none if it branches, as its choice could tell a secret."""
        self.names = {text for _, text in leaves({"": [each.argval for each in own if _is_name(each)]})}
        """The keys that it may spell out."""
        self._results = [_span(each) for each, after in pairwise(own) if after.opname in _EXITS]
        self._final_copies: dict[tuple[CodeType, int], bool] = {}

    def only_passes_on(self, frame: FrameType) -> bool:
        """Whether the plain copy of the row that a frame is making, as by `{**row}`, is only a result."""
        if frame.f_globals.get("__package__") == __package__:
            return True
        site = frame.f_code, frame.f_lasti
        if site not in self._final_copies:
            self._final_copies[site] = self._is_final_copy(*site)
        return self._final_copies[site]

    def _is_final_copy(self, code: CodeType, offset: int) -> bool:
        if not self.code or not (code is self.code or code in self.code.co_consts):
            return False
        instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
        copying = [each for each in instructions if each.offset <= offset][-1]
        start, end = span = _span(copying)
        following = {after.opname for each, after in pairwise(instructions) if _span(each) == span}
        is_given_up = not following.isdisjoint(_EXITS + _LIST_BUILDERS)
        is_in_result = any(first <= start and end <= last for first, last in self._results)
        return is_given_up and is_in_result and copying.opname != "DICT_MERGE"  # as in f(**row)


def _is_name(instruction: dis.Instruction) -> bool:
    return instruction.opname == "LOAD_CONST" and isinstance(instruction.argval, str | tuple)


def _span(instruction: dis.Instruction) -> tuple[tuple[int, int], tuple[int, int]]:
    """Return where an instruction's expression begins and ends in the source."""
    line, end_line, column, end_column = (each or 0 for each in instruction.positions or [0] * 4)
    return (line, column), (end_line, end_column)


class Reads:
    """The fields of one record that the code has read."""

    def __init__(self, record: Record, facts: CodeFacts) -> None:
        self.facts = facts
        self._given = dict(record)
        self._before = deep_copy(record)
        self._names: set[str] = set()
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
            # A serialiser in C can read the row unseen, but what it writes has the fields' names.
            names = names | {path[1] for path, _ in new if len(path) > 1 and isinstance(value, str | bytes)}
            read = leaves({each: self._before.get(each) for each in names})
            yield from made_from(new, read, self.facts.literals)
        if keys := keys - self.facts.names - keys_in(self._before):
            yield from made_into_keys(keys, leaves({each: self._before.get(each) for each in self._names}))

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
