"""A run's rejects for the calling program, in bounded memory."""

import weakref
from bisect import bisect_right
from collections.abc import Sequence
from typing import overload

from msgspec import Struct

from rowmill.model.reject import Reject
from rowmill.support.spool import Spool

MAX_PAGE_REJECTS, MAX_PAGE_BYTES = 10_000, 8 << 20


class RejectedRecord(Struct, frozen=True, kw_only=True):
    """A record that was set aside. In a run with secrets, it has no `detail` and no `raw` text."""

    line: int
    field: str | None
    reason: str
    detail: str | None
    source: str
    raw: bytes


class RejectList(Sequence[RejectedRecord]):
    """A read-only list whose earlier pages wait in a temporary file that has no name."""

    def __init__(self) -> None:
        self._spool = Spool()
        weakref.finalize(self, self._spool.close)
        self._starts = [0]
        """The index of each page's first reject. The last page is in memory."""
        self._offsets: list[int] = []
        self._last: list[RejectedRecord] = []
        self._last_bytes = 0
        self._loaded: dict[int, list[RejectedRecord]] = {}

    def add(self, reject: Reject) -> None:
        fault = reject.fault
        self._last.append(
            RejectedRecord(
                line=reject.line,
                field=fault.field,
                reason=fault.reason,
                detail=fault.detail,
                source=reject.source,
                raw=bytes(reject.raw),
            )
        )
        self._last_bytes += len(reject.raw)
        if len(self._last) >= MAX_PAGE_REJECTS or self._last_bytes >= MAX_PAGE_BYTES:
            self._offsets.append(self._spool.put(self._last))
            self._starts.append(len(self))
            self._last, self._last_bytes = [], 0

    def __len__(self) -> int:
        return self._starts[-1] + len(self._last)

    @overload
    def __getitem__(self, index: int) -> RejectedRecord: ...
    @overload
    def __getitem__(self, index: slice) -> list[RejectedRecord]: ...
    def __getitem__(self, index: int | slice) -> RejectedRecord | list[RejectedRecord]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        index = range(len(self))[index]
        page = bisect_right(self._starts, index) - 1
        return self._page(page)[index - self._starts[page]]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | RejectList) and len(self) == len(other) and list(self) == list(other)

    def __repr__(self) -> str:
        more = f" and {len(self) - 5:,} more" if len(self) > 5 else ""
        return f"{self[:5]}{more}"

    def _page(self, number: int) -> list[RejectedRecord]:
        if number == len(self._offsets):
            return self._last
        if number not in self._loaded:
            self._loaded = {number: self._spool.get(self._offsets[number])}
        return self._loaded[number]
