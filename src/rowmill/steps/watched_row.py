"""Follows the fields that a record lacked through a user's Python, so that an upsert keeps their values.

After a check, such a field is None, just as an explicit null is. One None cannot be told from another, so
the row notes which null fields the code reads, and a None that the code then writes is put down to those.
"""

import dis
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial
from types import CodeType
from typing import Any

from rowmill.model.batch import Batch
from rowmill.model.values import Record
from rowmill.steps.lacking import lacked_by_record, masks_of

Lacked = bool | None
"""What a null means: True for a field that the record lacked, False if explicit, None if in doubt."""


class NullInDoubt(Exception):
    """A null may have come from a field that the record lacked, or from an explicit null."""


class TracedRow(dict[str, Any]):
    """A row that the code has given."""

    lacked: frozenset[str]


class WatchedRow(dict[str, Any]):
    """A record that lacked some fields, as the code gets it."""

    def __init__(self, record: Record, lacked: frozenset[str], has_variables: bool) -> None:
        """Code that `has_variables` may write a value long after it has read it."""
        super().__init__(record)
        self._has_variables = has_variables
        self._nulls: dict[str, Lacked] = {name: name in lacked for name in record if record[name] is None}
        self._reads: list[tuple[str, Lacked]] = []
        """The null fields that the code has read, in order."""
        self._written = 0
        """How many of those reads came before its last assignment."""
        self._is_iterated = False

    def __getitem__(self, name: str) -> Any:
        self._read([name])
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None, /) -> Any:
        self._read([name])
        return super().get(name, default)

    def pop(self, name: str, /, *default: Any) -> Any:
        self._read([name])
        return super().pop(name, *default)

    def items(self) -> Any:
        self._read_all()
        return super().items()

    def values(self) -> Any:
        self._read_all()
        return super().values()

    def __setitem__(self, name: str, value: Any) -> None:
        if value is None:
            recent = self._reads[self._written :]
            if not self._has_variables:
                sources = recent[-1:]
            else:
                own = [read for read in recent[-1:] if read[0] == name]
                sources = own or recent or self._reads
            self._nulls[name] = _agreed(lacked for _, lacked in sources)
        if value is None or not self._has_variables:
            self._written = len(self._reads)
        super().__setitem__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle of it is a plain dict."""
        return dict, (self.copy(),)

    def traced(self, given: Mapping[str, Any]) -> TracedRow:
        """A copy of a row that the code has made of this one. Raises `NullInDoubt` rather than guess."""
        row = TracedRow(given)
        nulls = [name for name, value in row.items() if value is None]
        found = {name: self._nulls[name] for name in nulls if self._is_null(name)}
        new = [name for name in nulls if name not in found]
        if new:
            found |= zip(new, self._sources_of(len(new), row), strict=True)
        if not self._has_variables:
            self._reads, self._written = [], 0
        if doubted := [name for name, lacked in found.items() if lacked is None]:
            raise NullInDoubt(doubted[0])
        row.lacked = frozenset(name for name, lacked in found.items() if lacked)
        return row

    def _sources_of(self, count: int, row: Record) -> list[Lacked]:
        """Return the meaning of each null that `row` has under a new name."""
        reads = list(dict(self._reads).items())
        sources = [read for read in reads if read[0] not in row]  # they were moved
        if len(sources) < count:  # or copied
            sources = [read for read in reads if read in sources or self._is_copied(read[0], row)]
        if not sources and self._has_variables:  # it may have worked on a copy of the row
            every = list(self._nulls.items())
            sources = reads or [each for each in every if each[0] not in row] or every
        if len(sources) == count and (self._is_iterated or not self._has_variables):
            return [lacked for _, lacked in sources]
        return [_agreed(lacked for _, lacked in sources)] * count

    def _is_copied(self, name: str, row: Record) -> bool:
        """Whether it was read for more than its own place in `row`, which `{**row}` fills with no read."""
        is_spread = self.keys() <= row.keys() and not self._is_iterated
        return sum(read == name for read, _ in self._reads) > (0 if is_spread else 1)

    def _is_null(self, name: str) -> bool:
        return name in self._nulls and super().get(name, ...) is None

    def _read(self, names: Iterable[str]) -> None:
        self._reads += [(name, self._nulls[name]) for name in names if self._is_null(name)]

    def _read_all(self) -> None:
        self._is_iterated = True
        self._read(self)


def watched_rows(batch: Batch, function: Callable[..., Any]) -> list[Record]:
    """Return the batch's records for `function`. Those that lack nothing stay plain dicts."""
    holds_values = has_variables(function)
    return [
        WatchedRow(record, lacked, holds_values) if lacked else record
        for record, lacked in zip(batch.dicts(), lacked_by_record(batch), strict=True)
    ]


def keep_traces(batch: Batch) -> None:
    """Enters what the traced rows lack on the batch that holds them, and makes them plain dicts."""
    records = batch.dicts()
    batch.lacked = masks_of([each.lacked if isinstance(each, TracedRow) else frozenset() for each in records])
    batch.replace(list(map(dict, records)))


def _agreed(sources: Iterable[Lacked]) -> Lacked:
    """A null without a source is one that the code spelt out."""
    distinct = set(sources) or {False}
    return distinct.pop() if len(distinct) == 1 else None


def has_variables(function: Callable[..., Any]) -> bool:
    """Whether a function can hold a value between reading it and writing it."""
    while isinstance(function, partial):
        function = function.func
    code = getattr(function, "__code__", None)
    return code is None or _holds_values(code)


@lru_cache(maxsize=100)
def _holds_values(code: CodeType) -> bool:
    """Whether it has local variables, or assigns to several targets at once."""
    if len({*code.co_varnames, *code.co_cellvars}) > code.co_argcount + code.co_kwonlyargcount:
        return True
    return any(each.opname in ("SWAP", "COPY", "UNPACK_SEQUENCE") for each in dis.get_instructions(code))
