"""Folding the rejects of a dense request into one, so that they take about as much room as the request did.

A reject's entry has a fixed cost of a few hundred bytes, and a log can be as short as `0`.
"""

import re

from msgspec import Struct, structs

from rowmill.model.batch import Batch
from rowmill.model.protocols import Step
from rowmill.model.protocols.step import KEEPS_STATE
from rowmill.model.reject import Fault, Reject

MAX_UNFOLDED = 5
"""How many rejects of a dense request keep an entry of their own."""
DENSE_LOG_BYTES = 128
"""The logs of a dense request average fewer bytes than this. Rake's envelope alone is longer."""

_REASON = "{:,} more rejected logs of a request of very short logs"
_FOLDED = re.compile(_REASON.format(0).replace("0", "([0-9,]+)"))


class DenseRequest(Struct):
    sender: str
    """When and from where it came."""
    rejected: int = 0


Foldable = dict[int, tuple[DenseRequest, bytes]]
"""By line: a log's request, and its text without the headers that the server fills in."""


def is_dense(logs: int, size: int) -> bool:
    """Tells whether a request of `size` bytes has too many logs for each to have a reject of its own."""
    return logs > MAX_UNFOLDED + size // DENSE_LOG_BYTES


def logs_in_reject(reason: str) -> int:
    """How many logs a reject with this reason stands for."""
    found = _FOLDED.fullmatch(reason)
    return int(found[1].replace(",", "")) if found else 1


class FoldRejects(Step):
    """Replaces a dense request's further rejects with one, whose text is the JSON array of their logs."""

    label = "fold rejects"
    spec = KEEPS_STATE

    def __init__(self, foldable: Foldable) -> None:
        """The source adds to `foldable`, and this step removes the lines that it has seen."""
        self._foldable = foldable

    def process(self, batch: Batch) -> Batch:
        if not self._foldable:
            return batch
        kept: list[Reject] = []
        groups: dict[int, list[Reject]] = {}
        for reject in sorted(batch.rejects, key=lambda each: each.line):
            if reject.line in self._foldable:
                request, _ = self._foldable[reject.line]
                request.rejected += 1
                if request.rejected > MAX_UNFOLDED:
                    groups.setdefault(id(request), []).append(reject)
                    continue
            kept.append(reject)
        kept += map(self._folded, groups.values())
        batch.dropped += len(batch.rejects) - len(kept)
        batch.rejects = kept
        for row in range(batch.origin.span):
            self._foldable.pop(batch.origin.line(row), None)
        return batch

    def _folded(self, rejects: list[Reject]) -> Reject:
        first = rejects[0]
        request, _ = self._foldable[first.line]
        texts = [self._foldable[reject.line][1] for reject in rejects]
        fault = Fault(_REASON.format(len(rejects)), detail=f"{request.sender}; the first: {first.fault}")
        return structs.replace(first, fault=fault, raw=b"[%b]" % b",".join(texts))
