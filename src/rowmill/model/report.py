"""The account of a run."""

from typing import Literal

from msgspec import Struct, structs

from rowmill.model.reject import Fault, Reject

ROUTED_VERSION = 2
"""Of a report whose sinks take different records, so that its totals are sums. Any other is of version 1."""
MAX_REASONS = 1000
MAX_SAMPLE_LENGTH = 2000


class Output(Struct):
    """One table in one sink: read + added = delivered + rejected + dropped + undelivered."""

    sink: str
    table: str | None = None
    read: int = 0
    added: int = 0
    delivered: int = 0
    rejected: int = 0
    dropped: int = 0
    undelivered: int = 0
    committed: bool = False
    verb: str = "delivered"


class Reason(Struct):
    """The rejects of one kind, and the first of them."""

    field: str | None
    reason: str
    count: int
    source: str
    line: int
    detail: str | None

    @property
    def kind(self) -> str:
        return Fault(self.reason, self.field).kind


class Report(Struct):
    """Totals and outputs. With several sinks, `delivered` is what the sink that got the least got."""

    version: int = 1
    status: Literal["delivered", "rejects", "failed"] = "failed"
    exit_code: int = 1
    error: str | None = None
    sources: list[str] = []
    read: int = 0
    added: int = 0
    delivered: int = 0
    rejected: int = 0
    dropped: int = 0
    undelivered: int = 0
    outputs: list[Output] = []
    reject_file: str | None = None
    reasons: list[Reason] = []
    notes: list[str] = []
    """About the records: what was passed over, left out or skipped."""
    notices: list[str] = []
    """About the run, as it went."""
    findings: list[str] = []
    """What steps have found, which is no problem."""
    charts: dict[str, dict[str, int]] = {}
    """For each title, counts by label."""
    seconds: float = 0.0


class ReasonCounter:
    """Groups rejects by kind, in bounded memory."""

    def __init__(self, samples_each: int) -> None:
        self._reasons: dict[tuple[str | None, str], Reason] = {}
        self._samples: dict[tuple[str | None, str], list[Reject]] = {}
        self._samples_each = samples_each

    def add(self, reject: Reject) -> None:
        fault = reject.fault
        key = (fault.field, fault.reason)
        if key not in self._reasons:
            if len(self._reasons) >= MAX_REASONS:
                key = (None, "other reasons")
            self._reasons.setdefault(key, Reason(*key, 0, reject.source, reject.line, fault.detail))
        reason = self._reasons[key]
        reason.count += 1
        if reason.count <= self._samples_each:
            self._samples.setdefault(key, []).append(
                structs.replace(reject, raw=reject.raw[:MAX_SAMPLE_LENGTH])
            )

    def samples_of(self, reason: Reason) -> list[Reject]:
        return self._samples.get((reason.field, reason.reason), [])

    def commonest(self) -> list[Reason]:
        return sorted(self._reasons.values(), key=lambda reason: -reason.count)
