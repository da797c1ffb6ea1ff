"""Records on their way through a pipeline, each tied to the line that it came from."""

from __future__ import annotations

from array import array
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from typing import Any, TypeVar

from msgspec import Struct

from rowmill.core.json_check import JsonCheck
from rowmill.core.reject import Fault, Reject

Items = TypeVar("Items", "array[int]", list[Any])

_ANY_OBJECT = JsonCheck()
_ROWS = array("I", range(1 << 14))


class Origin(Struct):
    """The stretch of a source that a batch was decoded from. A `row` counts physical lines from its start."""

    source: str
    format: str
    texts: Sequence[bytes]
    """The raw text of the record that begins at each row."""
    span: int
    """How many physical lines the stretch has."""
    first_line: int = 1
    table: str | None = None

    def reject(self, row: int, fault: Fault) -> Reject:
        return Reject(self.source, self.first_line + row, fault, self.texts[row], self.format, self.table)


class Batch:
    """Records in input order, with the account of those that have left.

    `read + added == len(batch) + len(rejects) + dropped` holds after every step; the engine checks it.
    """

    def __init__(self, origin: Origin, rows: Iterable[int], lines: list[bytes]) -> None:
        self.origin = origin
        self.rows = array("I", rows)
        """For each record, its row in `origin`."""
        self.rejects: list[Reject] = []
        self.read = len(self.rows)
        self.added = 0
        self.dropped = 0
        self._lines = lines
        self._parsed = False

    def __len__(self) -> int:
        return len(self.rows)

    def json_lines(self) -> list[bytes]:
        """Each record as one line of well-formed JSON, without a line end."""
        self.settle()
        return self._lines

    def check_json(self, check: JsonCheck) -> None:
        """Reject what `check` finds. Raw lines are parsed no earlier, so a step's rule shares the parse."""
        self.reject(check.faults(self._lines))
        self._parsed = True

    def settle(self) -> None:
        """Reject the lines that are not records, if no step has parsed them."""
        if not self._parsed:
            self.check_json(_ANY_OBJECT)

    def reject(self, faults: Mapping[int, Fault]) -> None:
        """Set aside the records at these indexes."""
        self.rejects += [self.origin.reject(self.rows[index], fault) for index, fault in faults.items()]
        self._remove(faults)

    def drop(self, indexes: Collection[int]) -> None:
        """Leave out the records at these indexes, on purpose."""
        self.dropped += len(indexes)
        self._remove(indexes)

    def part(self, start: int = 0, stop: int | None = None) -> Batch:
        """Some of the records, with an account of their own. Changing it leaves this batch as it is."""
        part = copy(self)
        if start or stop is not None:
            part.rows, part._lines = self.rows[start:stop], self._lines[start:stop]
        part.rejects, part.read, part.added, part.dropped = [], len(part), 0, 0
        return part

    def _remove(self, indexes: Collection[int]) -> None:
        if indexes:
            gone = sorted(indexes)
            self.rows, self._lines = _without(self.rows, gone), _without(self._lines, gone)


def first_rows(count: int) -> array[int]:
    """Rows from 0. Unlike a list, an array is cut, joined and pickled without making an object a row."""
    return _ROWS[:count] if count <= len(_ROWS) else array("I", range(count))


def _without(items: Items, gone: list[int]) -> Items:
    kept = items[:0]
    start = 0
    for index in gone:
        kept += items[start:index]
        start = index + 1
    kept += items[start:]
    return kept
