"""The report of a run: its counts, its rejects by reason, and its notes."""

from typing import Literal

from msgspec import Struct, structs

from rowmill.model.reject import Fault, Reject

ROUTED_VERSION = 2
"""The version of a report whose sinks take different records, so that its totals are sums.

Any other report is of version 1.
"""
MAX_REASONS = 1000
MAX_SAMPLE_LENGTH = 2000


class Output(Struct):
    """The counts of one table in one sink: read + added = delivered + rejected + dropped + undelivered."""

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


class ColumnChange(Struct, frozen=True):
    """A column that a run has added to a destination, or widened there."""

    sink: str
    column: str
    old_type: str | None
    """None for a new column."""
    new_type: str

    def __str__(self) -> str:
        if self.old_type is None:
            return f"added column {self.column} ({self.new_type}) to {self.sink}"
        return f"widened column {self.column} from {self.old_type} to {self.new_type} in {self.sink}"


class Report(Struct):
    """The result of a run: its status, its totals, and the counts of each output.

    Where several sinks take the same records, `delivered` is the count of the sink that got the fewest.
    """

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
    """Warnings about the records: what was passed over, left out or skipped."""
    notices: list[str] = []
    """Messages about the run itself, logged as it went."""
    findings: list[str] = []
    """What steps have found. A finding is no problem."""
    charts: dict[str, dict[str, int]] = {}
    """The steps' charts: for each title, counts by label."""
    seconds: float = 0.0
    limit: int | None = None
    """The most records that the run was allowed to read."""
    changes: list[ColumnChange] = []
    """The columns that were added or widened, and committed."""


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
        """Return the first rejects of a kind, with their raw text cut short."""
        return self._samples.get((reason.field, reason.reason), [])

    def commonest(self) -> list[Reason]:
        """Return the kinds of reject, the commonest first."""
        return sorted(self._reasons.values(), key=lambda reason: -reason.count)
