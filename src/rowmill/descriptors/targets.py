"""The rows that wait for each table, and the batches that are made of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, time
from numbers import Number
from typing import Any, NamedTuple

from msgspec import structs

from rowmill.descriptors import column_casts
from rowmill.descriptors.document import Place
from rowmill.descriptors.failures import fault_of, placed
from rowmill.descriptors.rowmaker import Rowmaker
from rowmill.descriptors.tables import TableDef
from rowmill.model import frames, values
from rowmill.model.batch import Batch, Origin
from rowmill.model.reject import Fault, Layout
from rowmill.model.tables import Table
from rowmill.schema.table_frames import empty_frame

_HANDLES = ("parser_", "header_")
_OBJECT_BYTES = 16 << 10
"""What any other object counts as. It may hold a file open, so only a few hundred may wait."""


class Block:
    """The records that the waiting rows were made of. Its lists are emptied, never replaced."""

    def __init__(self, source: str) -> None:
        self.raws: list[Any] = []
        self.lines: list[int] = []
        self.layout = Layout("jsonl")
        self.made: set[int] = set()
        """The rows of records that code added."""
        self._starts = [(0, source)]

    def begin(self, source: str) -> None:
        self._starts.append((len(self.raws), source))

    def add(self, raw: Any, line: int, made: bool = False) -> int:
        if made:
            self.made.add(len(self.raws))
        self.raws.append(raw)
        self.lines.append(line)
        return len(self.raws) - 1

    def bytes_each(self) -> int:
        """Roughly what a record holds."""
        sample = self.raws[:: len(self.raws) // 8 + 1]
        return sum(map(_bytes_of, sample)) // max(len(sample), 1)

    def take(self) -> tuple[Origin, set[int]]:
        ends = [*(start for start, _ in self._starts[1:]), len(self.raws)]
        runs = [
            (name, end - start) for (start, name), end in zip(self._starts, ends, strict=True) if end > start
        ]
        origin = Origin(
            runs[0][0] if runs else self._starts[-1][1],
            self.layout,
            _Raws(self.raws[:]),
            0,
            first_line=0,
            lines=self.lines[:],
            sources=[name for name, count in runs for _ in range(count)] if len(runs) > 1 else None,
        )
        made, self.made, self._starts = self.made, set(), [(0, self._starts[-1][1])]
        del self.raws[:], self.lines[:]
        return origin, made


def _bytes_of(value: Any, depth: int = 4) -> int:
    if isinstance(value, str | bytes):
        return len(value)
    if isinstance(value, Number | date | time | None) or getattr(value, "ndim", None) == 0:
        return 32
    if depth and isinstance(value, dict):
        return sum(_bytes_of(each, depth - 1) for key, each in value.items() if key != "parser_")
    if depth and isinstance(value, list | tuple):
        return len(value) and len(value) * _bytes_of(value[0], depth - 1)
    return max(size if isinstance(size := getattr(value, "nbytes", 0), int) else 0, _OBJECT_BYTES)


class _Raws(Sequence[bytes]):
    """Encoded only for rejects."""

    def __init__(self, raws: list[Any]) -> None:
        self._raws = raws

    def __len__(self) -> int:
        return len(self._raws)

    def __getitem__(self, row: int) -> bytes:  # type: ignore[override]
        raw = self._raws[row]
        if isinstance(raw, str):
            return raw.encode(errors="surrogateescape")
        if isinstance(raw, bytes):
            return raw
        return values.lenient_line({key: value for key, value in raw.items() if key not in _HANDLES})

    def __reduce__(self) -> Any:
        """Users' own objects may not pickle."""
        return list, ([self[row] for row in range(len(self))],)


class Detached(NamedTuple):
    """What one record has given a table so far."""

    waiting: list[tuple[Any, ...]]
    faults: list[Fault]
    dropped: int


class Target:
    """One table, as one data element fills it. Users' code has it as `targetTable` and `table`."""

    def __init__(self, definition: TableDef, table: Table, block: Block) -> None:
        self.tableDef, self.declared, self._block = definition, table, block
        self.waiting: list[tuple[Any, ...]] = []
        self.rows: list[int] = []
        """For each that waits, its record in the block."""
        self.faults: list[tuple[int, Fault]] = []
        self.dropped: list[int] = []
        self.maker: Rowmaker | None = None
        self.deferred: set[str] = set()
        """Columns whose values still need the cast of their map."""
        self.unfed: dict[str, str] = {}
        """Columns that have had only their default so far, and the key that each is mapped from."""
        self.has_had_rows = False

    def forget(self, row: int) -> None:
        """All that was made of the block's last record."""
        while self.rows and self.rows[-1] == row:
            del self.rows[-1], self.waiting[-1]
        while self.faults and self.faults[-1][0] == row:
            del self.faults[-1]
        while self.dropped and self.dropped[-1] == row:
            del self.dropped[-1]

    def detach(self, row: int) -> Detached:
        """Takes out all that was made of one record of the block."""
        pairs = list(zip(self.rows, self.waiting, strict=True))
        own = Detached(
            [cells for each, cells in pairs if each == row],
            [fault for each, fault in self.faults if each == row],
            self.dropped.count(row),
        )
        self.waiting[:] = [cells for each, cells in pairs if each != row]
        self.rows[:] = [each for each in self.rows if each != row]
        self.faults[:] = [pair for pair in self.faults if pair[0] != row]
        self.dropped[:] = [each for each in self.dropped if each != row]
        return own

    def attach(self, row: int, own: Detached) -> None:
        """Puts back what `detach` took, as made of this record of the block."""
        self.waiting += own.waiting
        self.rows += [row] * len(own.waiting)
        self.faults += [(row, fault) for fault in own.faults]
        self.dropped += [row] * own.dropped

    def batch(self, origin: Origin, made: set[int]) -> Batch | None:
        offered = [*self.rows, *self.dropped, *(row for row, _ in self.faults)]
        if not offered:
            return None
        distinct = set(offered)
        origin = structs.replace(origin, table=self.declared.name, parts={})
        if len(distinct) < len(offered):
            origin.parts = {row: count for row, count in Counter(offered).items() if count > 1}
        frame, faults = self._frame()
        batch = Batch(origin, self.rows, frame=frame)
        batch.schema, batch.fixed, batch.spells_nan = self.declared.schema, True, True
        batch.read, batch.dropped = len(distinct - made), len(self.dropped)
        batch.added = len(offered) - batch.read
        batch.reject(faults)
        batch.rejects += [origin.reject(row, fault) for row, fault in self.faults]
        blank = b' \t"\x1a' + (origin.layout.separator or "").encode()
        rejects = [each for each in batch.rejects if each.raw.strip(blank) or each.truncated]
        # A row with nothing in it is a record where it makes a row, as in DaCHS; it is no fault otherwise.
        batch.dropped, batch.rejects = batch.dropped + len(batch.rejects) - len(rejects), rejects
        del self.waiting[:], self.rows[:], self.faults[:], self.dropped[:]
        return batch

    def _frame(self) -> tuple[Any, dict[int, Fault]]:
        if not self.waiting:
            return empty_frame(self.declared), {}
        self.has_had_rows = True
        typed, faults = {}, dict[int, Fault]()
        for column, cells in zip(self.tableDef, zip(*self.waiting, strict=True), strict=True):
            name = column.name
            typed[name], errors = column_casts.typed(cells, column.kind, name in self.deferred)
            for index, error in errors.items():
                faults.setdefault(index, fault_of(error, self._place_of(name), name))
            if (column.required or name in self.tableDef.primary) and typed[name].null_count():
                fault = placed("needs a value", name, "", self._place_of(name))
                faults = dict.fromkeys(typed[name].is_null().arg_true(), fault) | faults
            if name in self.unfed and typed[name].to_list().count(column.default) < len(cells):
                del self.unfed[name]
        return frames.frame_of(typed), faults

    def _place_of(self, column: str) -> Place:
        return self.maker.place_of(column) if self.maker else self.tableDef.node.place

    def addRow(self, row: Mapping[str, Any]) -> None:
        cells = tuple(row[column.name] for column in self.tableDef)
        self.rows.append(self._block.add(dict(row), 0, made=True))
        self.waiting.append(cells)

    def getParam(self, name: str, raiseOnMissing: bool = True) -> Any:
        return self.declared.params[self.tableDef.getParamByName(name).name]

    def setParam(self, name: str, value: Any) -> None:
        param = self.tableDef.getParamByName(name)
        self.declared.params[param.name] = param.as_param(value)

    def setParams(self, values: Mapping[str, Any], raiseOnBadKeys: bool = True) -> None:
        for name, value in values.items():
            if raiseOnBadKeys or name in self.tableDef.named_params:
                self.setParam(name, value)

    def getParamDict(self) -> dict[str, Any]:
        return dict(self.declared.params)

    def getMeta(self, key: str, default: Any = None, **_how: Any) -> Any:
        return self.tableDef.getMeta(key, default)

    def expand(self, text: str) -> str:
        return self.tableDef.expand(text)

    @property
    def connection(self) -> Any:
        return self.tableDef.rd.site.session("table.connection").connection

    def query(self, query: str, data: Any = None) -> Iterator[tuple[Any, ...]]:
        return iter(self.tableDef.rd.site.session("table.query").query(self.expand(query), data)[1])
