"""The account of a run."""

from typing import Literal

from msgspec import Struct

from rowmill.core.reject import Reject

MOST_REASONS = 1000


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


class Reason(Struct):
    """The rejects of one kind, and the first of them."""

    field: str | None
    reason: str
    count: int
    source: str
    line: int
    detail: str | None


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
    seconds: float = 0.0


class ReasonCounter:
    """Groups rejects by kind, in bounded memory."""

    def __init__(self) -> None:
        self._reasons: dict[tuple[str | None, str], Reason] = {}

    def add(self, reject: Reject) -> None:
        fault = reject.fault
        key = (fault.field, fault.reason)
        if key not in self._reasons:
            if len(self._reasons) >= MOST_REASONS:
                key = (None, "other reasons")
            self._reasons.setdefault(key, Reason(*key, 0, reject.source, reject.line, fault.detail))
        self._reasons[key].count += 1

    def commonest(self) -> list[Reason]:
        return sorted(self._reasons.values(), key=lambda reason: -reason.count)
