"""Keeps the report's counts while a run goes on, and judges them at its end."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from copy import copy
from typing import Any

from msgspec import Struct

from rowmill.engine.job import Outcome
from rowmill.model.batch import BLANK_ROWS
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.protocols import Sink, WriteResult
from rowmill.model.protocols.capabilities import RebuildsTables
from rowmill.model.reject import Reject
from rowmill.model.report import ROUTED_VERSION, Output, ReasonCounter, Report
from rowmill.schema import conventions

MAX_ITEMS = 200
"""The most items that are kept under one topic of the notes."""


class RejectLimit(Struct, frozen=True):
    """The value of `--max-rejects`: a count, or a percentage of the records."""

    amount: float
    percent: bool
    implied: bool = False
    """The user gave no limit, but a sink replaces a live table."""

    @classmethod
    def parse(cls, given: int | str) -> "RejectLimit":
        if not (found := re.fullmatch(r"(\d+)|(\d+\.?\d*|\.\d+) ?%", str(given).strip())):
            raise UsageError(
                f"--max-rejects takes a count, such as 10, or a share, such as 0.5%; not {given}",
                "max-rejects",
            )
        return cls(float(found[1] or found[2]), percent=not found[1])

    def __str__(self) -> str:
        return f"--max-rejects {self.amount:.15g}{'%' if self.percent else ''}"


class TooManyRejects(RowmillError):
    """A run has rejected more records than it may. Resuming it would end in the same way."""


class Counts(Struct):
    """What a checkpoint keeps of a ledger. The reasons are in the reject file."""

    read: int = 0
    added: int = 0
    rejected: int = 0
    dropped: int = 0
    outputs: list[list[Output]] = []
    notes: dict[str, list[str]] = {}


_NONE_ALLOWED = RejectLimit(0, percent=False, implied=True)


class Ledger:
    """The counts of a run, for each sink and table. Sinks go by number.

    An output's `undelivered` counts what its sink was given and has not yet answered for.
    """

    def __init__(self, report: Report, sinks: Sequence[Sink[Any]], limit: RejectLimit | None) -> None:
        self.report = report
        self._sinks = sinks
        self._limit = limit or (_NONE_ALLOWED if any(sink.spec.replaces for sink in sinks) else None)
        self._reasons = ReasonCounter(samples_each=3)
        self._notes: dict[str, dict[str, str]] = {}
        self._conventions = conventions.Conventions()
        self._outputs: list[dict[str | None, Output]] = [{} for _ in sinks]
        self._declared: Sequence[str | None] = ()
        self._rejected: Counter[str | None] = Counter()
        self._final: dict[tuple[int, str | None], int] = {}
        """What earlier rounds have committed."""

    def declare(self, tables: Sequence[str | None]) -> None:
        """Give each declared table an output, even if it stays empty. Each one's rejects are judged apart."""
        self._declared = tables
        for sink in range(len(self._sinks)):
            for table in tables:
                self._output(sink, table)

    def counts(self) -> Counts:
        """Return a copy of the counts, for a checkpoint."""
        outputs = [list(map(copy, tables.values())) for tables in self._outputs]
        notes = {
            topic: [*items.values()] for topic, items in self._notes.items()
        } | self._conventions.as_notes()
        report = self.report
        return Counts(report.read, report.added, report.rejected, report.dropped, outputs, notes)

    def restore(self, counts: Counts, sinks: Iterable[int], rejects: Iterable[Reject]) -> None:
        """Take up a checkpoint's counts for the run and for these sinks. The others count from nothing."""
        self.report.read, self.report.added, self.report.rejected = counts.read, counts.added, counts.rejected
        self.report.dropped = counts.dropped
        for sink in sinks:
            self._outputs[sink] = {output.table: copy(output) for output in counts.outputs[sink]}
        for topic, items in counts.notes.items():
            self.note(topic, items)
        for reject in rejects:
            self._reasons.add(reject)
        self._total()

    def enter(self, outcome: Outcome, sinks: Iterable[int]) -> None:
        """Count a batch as read. Its records are undelivered until they are rejected or confirmed."""
        if not outcome.origin.replayed:
            self.report.read += outcome.read
            self.report.added += outcome.added
            self.report.dropped += outcome.dropped
        for sink in sinks:
            output = self._output(sink, outcome.origin.table)
            output.read += outcome.read
            output.added += outcome.added
            output.dropped += outcome.dropped
            output.undelivered += outcome.read + outcome.added - outcome.dropped

    def reject(self, rejects: Sequence[Reject]) -> None:
        """Count rejects that have been added to the reject file."""
        self.report.rejected += len(rejects)
        for reject in rejects:
            self._reasons.add(reject)
            self._rejected[reject.table] += 1

    def withhold(self, sink: int, rejects: Iterable[Reject]) -> None:
        """Count, for one sink, rejects that are in the reject file and that it will not get."""
        for table, count in Counter(reject.table for reject in rejects).items():
            output = self._output(sink, table)
            output.rejected += count
            output.undelivered -= count

    def confirm(self, sink: int, write_result: WriteResult) -> None:
        """Count the records that a sink has confirmed or dropped."""
        for table, count in write_result.confirmed.items():
            output = self._output(sink, table)
            output.delivered += count
            output.undelivered -= count
        for table, count in write_result.dropped.items():
            self.skip(sink, table, count)
        self._total()

    def add(self, sink: int, table: str | None, count: int) -> None:
        """Count records that one route's own steps have made."""
        output = self._output(sink, table)
        output.added += count
        output.undelivered += count

    def skip(self, sink: int, table: str | None, count: int) -> None:
        """Count as dropped the records that a sink has from an earlier run, or that are not for it."""
        output = self._output(sink, table)
        output.dropped += count
        output.undelivered -= count

    def note(self, topic: str, items: Iterable[str]) -> None:
        """Add items under a topic of the summary, each once."""
        if topic in conventions.TOPICS:  # these are checked, not shown
            self._conventions.add(topic, items)
            return
        for item in map(str, items):
            known, key = self._notes.setdefault(str(topic), {}), item
            if topic == BLANK_ROWS and " in " in item:
                key = item.partition(" in ")[2]
                counts = [each.partition(" ")[0].replace(",", "") for each in (item, known.get(key, "0"))]
                item = f"{sum(map(int, counts)):,} in {key}"
            if len(known) < MAX_ITEMS or key in known:
                known[key] = item
            else:
                known["and more"] = "and more"

    @property
    def samples(self) -> list[Reject]:
        """The first few rejects of each of the commonest kinds."""
        return [
            each for reason in self._reasons.commonest()[:20] for each in self._reasons.samples_of(reason)
        ]

    def committed(self, sink: int) -> None:
        """Make what a sink has confirmed so far final."""
        for output in self._outputs_of(sink):
            output.committed = True
            self._final[sink, output.table] = output.delivered

    @property
    def is_settled(self) -> bool:
        """Whether the sinks have answered for every record so far."""
        return not any(output.undelivered for tables in self._outputs for output in tables.values())

    def is_committed(self, sink: int) -> bool:
        return any(output.committed for output in self._outputs[sink].values())

    def undone(self, sink: int) -> None:
        """Count as undelivered again what an aborted sink has confirmed since its last commit."""
        for output in self._outputs_of(sink):
            final = self._final.get((sink, output.table), 0)
            output.delivered, output.undelivered = final, output.undelivered + output.delivered - final

    def check_count(self) -> None:
        """Raise `TooManyRejects` if the number of rejects is past the limit. `check_end` judges a share."""
        for table, rejected in self._rejects_by_table():
            live = any(
                isinstance(sink, RebuildsTables) and table in sink.replaced_tables for sink in self._sinks
            )
            limit = self._limit or (_NONE_ALLOWED if live else None)
            if limit and not limit.percent and rejected > limit.amount:
                if limit.implied:
                    raise TooManyRejects.public(
                        f"a record{_of(table)} was rejected, and going on would delete a row of a live table "
                        "or leave it stale. Mend it, or allow some with --max-rejects"
                    )
                raise TooManyRejects.public(f"more records{_of(table)} were rejected than {limit} allows")

    def check_end(self, *, is_last: bool = True) -> None:
        """Raise unless the sinks may commit.

        Only the last commit fails for being all rejects, which a round of a followed queue may well be.
        """
        self.check_count()
        tables = self._declared
        if is_last and not tables:
            tables = [None]  # the run's one unnamed table
        for sink in range(len(self._sinks)):
            if missing := sum(abs(output.undelivered) for output in self._outputs_of(sink)):
                raise RowmillError.public(f"{self._sinks[sink].name} did not account for {missing:,} records")
            for table in tables:
                outputs = self._judged(sink, table)
                rejected = sum(each.rejected for each in outputs) - self._rejects_of_other_routes(table)
                dropped = sum(each.dropped for each in outputs)
                # A dropped footer must not save a run; a filter that meant to drop nearly everything may.
                if self._limit is None and rejected > dropped and not any(each.delivered for each in outputs):
                    which = "that was not dropped " if dropped else ""
                    raise TooManyRejects.public(f"every record{_of(table)} {which}was rejected")
        for table, rejected in self._rejects_by_table():
            share = 100 * rejected / max(sum(each.read + each.added for each in self._judged(0, table)), 1)
            if self._limit and self._limit.percent and share > self._limit.amount:
                raise TooManyRejects.public(
                    f"{share:.4g}% of the records{_of(table)} were rejected, more than {self._limit} allows"
                )

    def close(self, error: str | None) -> None:
        """Complete the report, with the status and exit code that the counts and `error` give."""
        report = self.report
        report.outputs = [output for sink in range(len(self._sinks)) for output in self._outputs_of(sink)]
        report.reasons = self._reasons.commonest()
        report.notes[:0] = [f"{topic}: {', '.join(items.values())}" for topic, items in self._notes.items()]
        self._notes.clear()
        report.error = error
        self._total()
        report.status, report.exit_code = "failed", 1
        if error is None:
            report.status = "rejects" if report.rejected else "delivered"
            report.exit_code = 3 if report.rejected and self._limit is None else 0

    def _output(self, sink: int, table: str | None) -> Output:
        if table not in self._outputs[sink]:
            self._outputs[sink][table] = Output(
                self._sinks[sink].name, table, verb=self._sinks[sink].spec.verb
            )
        return self._outputs[sink][table]

    def _outputs_of(self, sink: int) -> list[Output]:
        return list(self._outputs[sink].values()) or [self._output(sink, None)]

    def _rejects_by_table(self) -> Iterable[tuple[str | None, int]]:
        return self._rejected.items() if self._declared else [(None, self.report.rejected)]

    def _judged(self, sink: int, table: str | None) -> list[Output]:
        return [self._output(sink, table)] if self._declared else self._outputs_of(sink)

    def _rejects_of_other_routes(self, table: str | None) -> int:
        """Return the fewest rejects of a route that has delivered records.

        A record that is rejected before routing counts in every route, even in one that takes nothing.
        """
        if self.report.version != ROUTED_VERSION:
            return 0
        routes = [self._judged(sink, table) for sink in range(len(self._sinks))]
        delivering = [outputs for outputs in routes if any(each.delivered for each in outputs)]
        return min((sum(each.rejected for each in outputs) for outputs in delivering), default=0)

    def _total(self) -> None:
        by_sink = [tables.values() for tables in self._outputs]
        is_routed = self.report.version == ROUTED_VERSION
        delivered = [sum(output.delivered for output in outputs) for outputs in by_sink]
        undelivered = [sum(output.undelivered for output in outputs) for outputs in by_sink]
        self.report.delivered = sum(delivered) if is_routed else min(delivered)
        self.report.undelivered = sum(undelivered) if is_routed else max(undelivered)
        if not is_routed:
            self.report.dropped = min(sum(output.dropped for output in outputs) for outputs in by_sink)


def _of(table: str | None) -> str:
    return f" of table {table}" if table else ""
