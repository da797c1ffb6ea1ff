"""An upload that is being received: its rows wait on disk, and are applied at END as one load."""

import hashlib
import os
import re
import threading
import time
from collections.abc import Iterator
from typing import Any

import polars as pl

from rowmill.engine.pipeline import Pipeline, run_quietly
from rowmill.formats.base import Decoded
from rowmill.formats.jsonl import encoding_fault
from rowmill.lookups.devo.events import shape_of
from rowmill.lookups.local import LocalSink
from rowmill.model import frames
from rowmill.model.batch import Batch, Origin, first_rows
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Source, Split
from rowmill.model.reject import Fault, Layout
from rowmill.model.report import Report
from rowmill.support.location import Location
from rowmill.support.spool import Spool

ROWS_A_PIECE = 10_000

_VALUE = r'"(?:[^"]++|"")*+"|[^",]*+'
_ROW = re.compile(f"(?:{_VALUE})(?:,(?:{_VALUE}))*+")
_VALUES = re.compile(f"({_VALUE}),")
_ACTION = "rowmill action"


class Staged(Source):
    """A row's line is its number in the upload."""

    def __init__(self, lookup: str, action: str, headers: str, sender: str, max_bytes: int) -> None:
        self.name = f"upload from {sender}"
        self.lookup, self.action = lookup, action
        self.touched = time.monotonic()
        self.problem: str | None = None
        """Why END must not apply it."""
        self.feeders: set[threading.Event] = set()
        """For each connection that has carried some of it, what is set when that ends."""
        self.abandoned: set[threading.Event] = set()
        """The same, for the connections that carried only earlier attempts at it."""
        self.count = 0
        self.digest = hashlib.sha256(f"{action} {headers}\n".encode())
        """Of its action, headers and rows so far."""
        self._shape = shape_of(headers)
        self._room = max_bytes
        self._spool, self._offsets = Spool(), list[int]()
        self._recent: list[tuple[bool, bytes]] = []
        self._recent_bytes = 0

    def add(self, row: bytes, delete: bool) -> None:
        size = max(len(row), len(self._shape.types))  # a short row is filled up to a cell for each column
        self.touched, self._room, self.count = time.monotonic(), self._room - size - 16, self.count + 1
        if self._room < 0:
            self.fail("it is larger than --max-upload-bytes")
        if self.problem is None:
            self._recent.append((delete, row))
            self._recent_bytes += size
            self.digest.update(b"%d %d %b" % (delete, len(row), row))
            if len(self._recent) == ROWS_A_PIECE or self._recent_bytes > 1 << 22:
                self._offsets.append(self._spool.put(self._recent))
                self._recent, self._recent_bytes = [], 0

    def fail(self, problem: str) -> None:
        self.problem, self._recent, self._offsets = self.problem or problem, [], []
        self._spool.close()

    def apply(self, action: str, headers: str, allow_shrink: bool) -> Report:
        try:
            if self.problem:
                raise RowmillError(self.problem)
            if (action, shape_of(headers)) != (self.action, self._shape):
                raise RowmillError("its END has another action or other headers than its START")
            options: dict[str, Any] = {
                "key": self._shape.key,
                "types": self._shape.types,
                "action": action,
                "action_field": _ACTION,
            }
            sink = LocalSink(Location(f"lookup:{self.lookup}"), allow_shrink=allow_shrink, **options)
            sink.last_wins = True
            return run_quietly(Pipeline(self, sink, rejects=os.devnull, timeout=600))
        finally:
            self._spool.close()

    def splits(self) -> Iterator[Split]:
        line = 1
        for offset in [*self._offsets, None]:
            rows = self._recent if offset is None else self._spool.get(offset)
            yield Decoded(self._batch(rows, line), line)
            line += len(rows)

    def _batch(self, rows: list[tuple[bool, bytes]], line: int) -> Batch:
        names, table, faults = list(self._shape.types), [], {}
        key = names.index(self._shape.key)
        for index, (delete, raw) in enumerate(rows):
            cells = _cells(raw)
            if delete and not isinstance(cells, Fault) and key < len(cells):  # only its key matters
                cells = [cells[key] if index == key else None for index in range(len(names))]
            if not isinstance(cells, Fault) and len(cells) != len(names):
                cells = Fault(f"has {len(cells):,} values for {len(names):,} columns")
            if isinstance(cells, Fault):
                faults[index], cells = cells, [None] * len(names)
            table.append([*cells, "delete" if delete else "add"])
        columns = zip(*table, strict=True) if table else [()] * (len(names) + 1)
        series = {
            name: pl.Series(column, dtype=pl.String)
            for name, column in zip([*names, _ACTION], columns, strict=True)
        }
        origin = Origin(self.name, Layout("csv"), [raw for _, raw in rows], len(rows), line)
        batch = Batch(origin, first_rows(len(rows)), frame=frames.frame_of(series))
        batch.fixed = True
        batch.reject(faults)
        return batch


def _cells(raw: bytes) -> list[str | None] | Fault:
    if fault := encoding_fault(raw):
        return Fault("not UTF-8", detail=fault.detail)
    if not _ROW.fullmatch(text := raw.decode()):
        return Fault("has a stray quote: the sender needs escape_quotes")
    found = _VALUES.findall(f"{text},")
    return [
        each[1:-1].replace('""', '"') if each[:1] == '"' else None if each == "None" else each
        for each in found
    ]
