"""What happens to a batch after its last step: its account is entered, and each sink gets its records."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from rowmill.core.batch import Batch
from rowmill.core.errors import RowmillError
from rowmill.core.interrupts import Stop, interruptible
from rowmill.core.protocols import Context, Receipt, Sink
from rowmill.core.reject import Reject
from rowmill.engine.declared import DeclaredTables
from rowmill.engine.job import Encoded, Outcome, encode
from rowmill.engine.ledger import Ledger
from rowmill.engine.pace import Pace
from rowmill.engine.reject_file import RejectFile
from rowmill.engine.secrecy import Note
from rowmill.engine.watcher import Watcher

if TYPE_CHECKING:
    from rowmill.engine.two_pass import TwoPass


class Delivery:
    """Sinks are known by their numbers, here and in the ledger."""

    def __init__(
        self,
        sinks: list[Sink[Any]],
        ledger: Ledger,
        rejects: RejectFile,
        watcher: Watcher,
        rate: float | None,
        note: Note,
    ) -> None:
        """`note` takes what steps have to say."""
        self._note = note
        self._sinks = sinks
        self._ledger = ledger
        self._rejects = rejects
        self._watcher = watcher
        self._paces = [Pace(rate) for _ in sinks] if rate else None
        self._open: list[int] = []
        """Neither committed nor aborted."""
        self._waiting: dict[tuple[int, str | None], TwoPass] = {}
        """By sink and declared table."""
        self._skipping: dict[str, set[int]] = {}
        """For an input, the sinks that have had it before."""
        self.needs_batches = bool(rate) or any(sink.tabular or sink.remembers_inputs for sink in sinks)
        """Encoding cannot be left to workers."""

    def open(self, context: Context, show_progress: Callable[[], None]) -> None:
        self._context, self._show_progress = context, show_progress
        self.tables = DeclaredTables(context.tables)
        for sink in self._sinks:
            self.tables.check_sink(sink)
        self._ledger.declare(list(self.tables.with_rows))
        for number, sink in enumerate(self._sinks):
            self._open.append(number)
            sink.open(context)
        self.encoders = [sink.encoder() for sink in self._sinks]

    def has_input(self, source: str, digest: str) -> bool:
        """Whether no sink wants it. Where only some have had it, they count its records as dropped."""
        sinks = enumerate(self._sinks)
        having = {
            number for number, sink in sinks if sink.remembers_inputs and sink.has_input(source, digest)
        }
        self._skipping[source] = having if len(having) < len(self._sinks) else set()
        return len(having) == len(self._sinks)

    def deliver(self, result: Batch | Outcome) -> None:
        with interruptible():
            outcome = encode(result, []) if isinstance(result, Batch) else result
        self.tables.see(outcome.origin)
        self._ledger.enter(outcome)
        for topic, items in outcome.notes.items():
            self._note(topic, items)
        self._set_aside(outcome.rejects, None)
        for number, sink in enumerate(self._sinks):
            if not self.tables.is_for(sink, outcome.origin):
                left = outcome.read + outcome.added - outcome.dropped - len(outcome.rejects)
                self._ledger.skip(number, outcome.origin.table, left)
            elif isinstance(result, Batch):
                self._route(number, result)
            else:
                self._write(number, result.encoded[number])
        self._show_progress()

    def flush(self) -> None:
        for number, sink in enumerate(self._sinks):
            self._take(number, sink.flush())
        self._show_progress()

    def finish(self) -> None:
        """No more records will come."""
        for (number, _), waiting in self._waiting.items():
            batches = waiting.release()
            while True:
                with interruptible():
                    batch = next(batches, None)
                if batch is None:
                    break
                self._send(number, batch)
            waiting.close()
        for sink in self._sinks:
            self._context.note(
                f"params left out, as {sink.name} has no place for them", self.tables.params_left_out(sink)
            )
        self.flush()

    def commit(self) -> None:
        self._ledger.check_end()
        with interruptible():
            self._rejects.sync()
        for sink in self._sinks:
            sink.seal()
        while self._open:
            self._sinks[self._open[0]].commit()
            self._ledger.committed(self._open.pop(0))

    def abort(self) -> None:
        for number in self._open:
            # A second signal gives up on this sink's last receipt. A reject that cannot be written stays
            # counted as undelivered, and the first error is the one to tell.
            with suppress(Stop, RowmillError):
                self._take(number, self._sinks[number].abort())
            if self._sinks[number].atomic:
                self._ledger.undone(number)
        for waiting in self._waiting.values():
            waiting.close()
        with suppress(RowmillError):
            self._rejects.sync()

    def _route(self, number: int, batch: Batch) -> None:
        if number in self._skipping.get(batch.origin.source, ()):
            self._ledger.skip(number, batch.origin.table, len(batch))
        elif self._sinks[number].tabular and not batch.fixed:
            from rowmill.engine.two_pass import TwoPass

            key = (number, batch.origin.table if self.tables.with_rows else None)
            if key not in self._waiting:
                self._waiting[key] = TwoPass(self._sinks[number], self._context)
            with interruptible():
                self._waiting[key].hold(own := batch.part())
            self._set_aside(own.rejects, number)
        else:
            self._send(number, batch)

    def _send(self, number: int, batch: Batch) -> None:
        pace = self._paces and self._paces[number]
        for part in pace.parts(batch) if pace and len(batch) else [batch]:
            if pace:
                pace.wait(len(part))
            with interruptible():
                (encoded,) = encode(part, [self.encoders[number]]).encoded
            self._write(number, encoded)
            self._show_progress()

    def _write(self, number: int, encoded: Encoded) -> None:
        self._set_aside(encoded.rejects, number)
        if number == 0:
            self._watcher.handing_over(encoded.parcel)
        self._take(number, self._sinks[number].write(encoded.parcel))

    def _take(self, number: int, receipt: Receipt) -> None:
        self._ledger.confirm(number, receipt)
        self._set_aside(receipt.refused, number)

    def _set_aside(self, rejects: list[Reject], number: int | None) -> None:
        if rejects:
            rejects.sort(key=lambda reject: (reject.source, reject.line))
            one_of_several = number is not None and len(self._sinks) > 1
            rejects = self._rejects.write(rejects, self._sinks[number or 0].name if one_of_several else None)
            self._ledger.reject(rejects, number)
            self._watcher.rejected(rejects)
            self._ledger.check_count()
