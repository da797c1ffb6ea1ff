"""What happens to a batch after its last step: its account is entered, and each sink gets its records."""

from __future__ import annotations

from bisect import insort
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import repeat
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from rowmill.engine.checkpoint.file import SinkMark
from rowmill.engine.declared import DeclaredTables
from rowmill.engine.job import Encoded, Outcome, encode
from rowmill.engine.ledger import Counts, Ledger
from rowmill.engine.loaded import LoadedInputs
from rowmill.engine.rate_limiter import RateLimiter
from rowmill.engine.redaction import Note
from rowmill.engine.reject_file import RejectFile, Written
from rowmill.engine.upserts import without_repeats
from rowmill.engine.watcher import Watcher
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Content, Context, Loaded, Sink, WriteResult
from rowmill.model.reject import Reject
from rowmill.support.interrupts import Stop, interruptible

if TYPE_CHECKING:
    from rowmill.engine.first_columns import FirstColumns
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
        show_progress: Callable[[], None],
    ) -> None:
        """`note` takes what steps have to say."""
        self._note, self._show_progress = note, show_progress
        self._sinks = sinks
        self.ledger = ledger
        self.rejects = rejects
        self._watcher = watcher
        self._paces = [RateLimiter(rate) for _ in sinks] if rate else None
        self._open: list[int] = []
        """Neither committed nor aborted."""
        self._starting: list[int] = []
        """Those that did not carry on from a checkpoint, and so need the records behind it."""
        self._resumable: set[int] = set()
        self._refused_before: Counter[tuple[str | None, str, int]] = Counter()
        self.has_sent = False
        self._waiting: dict[tuple[int, str | None], TwoPass] = {}
        """By sink and declared table."""
        self._headers: dict[int, FirstColumns] = {}
        self.loaded: LoadedInputs | None = None
        self.needs_batches = bool(rate) or any(sink.tabular or sink.remembers_inputs for sink in sinks)
        """Encoding cannot be left to workers."""

    def open(self, context: Context, marks: Sequence[SinkMark] = ()) -> list[int]:
        """Gives the sinks that have carried on from their `marks`, or have committed and stay closed."""
        self._context = context
        self.tables = DeclaredTables(context.tables)
        for sink in self._sinks:
            self.tables.check_sink(sink)
        self.ledger.declare(list(self.tables.with_rows))
        for number, (sink, mark) in enumerate(zip(self._sinks, marks or repeat(SinkMark()), strict=False)):
            if mark.committed:
                sink.clear(mark.temporary)
                continue
            self._open.append(number)
            if mark.proof is not None and sink.has_committed(context, mark.proof):
                self._open.pop()
                sink.abort()
                sink.clear(mark.temporary)
            elif mark.state is not None and sink.resume(context, mark.state):
                self._resumable.add(number)
            else:
                sink.clear(mark.temporary)
                # Where there is no telling, what has the output's name may be this run's own.
                sink.open(replace(context, overwrite=True) if mark.in_doubt and not mark.proof else context)
                self._starting.append(number)
        self.encoders = [sink.encoder() for sink in self._sinks]
        return [number for number in range(len(self._sinks)) if number not in self._starting]

    @property
    def is_holding(self) -> bool:
        """Whether records wait for their columns to be inferred."""
        return bool(self._waiting)

    @property
    def open_sinks(self) -> list[Sink[Any]]:
        return [self._sinks[number] for number in self._open]

    def restore(self, counts: Counts | None, rejects: Written | None) -> None:
        if rejects:
            self.rejects.carry_on(rejects)
        if counts:
            carried = [number for number in range(len(self._sinks)) if number not in self._starting]
            self.ledger.restore(counts, carried, self._earlier_rejects())
            for number in set(carried) - set(self._open):
                self.ledger.committed(number)

    def renew(self, renewed: Callable[[Sink[Any]], Sink[Any]]) -> None:
        """For another round, in place of the sinks that have committed."""
        for number, sink in enumerate(self._sinks):
            if number not in self._open:
                sink = self._sinks[number] = renewed(sink)
                insort(self._open, number)
                sink.open(self._context)

    def skip_loaded(self, steps: str) -> LoadedInputs:
        """From now on, no sink gets records that it has from an earlier run. `steps` is their digest."""

        def ask_sinks(content: Content) -> list[Loaded | None]:
            sinks = enumerate(self._sinks)
            return [sink.loaded_part(content, steps) if each in self._open else None for each, sink in sinks]

        self.loaded = LoadedInputs(ask_sinks)
        return self.loaded

    def deliver(self, result: Batch | Outcome) -> None:
        with interruptible():
            outcome = encode(result, []) if isinstance(result, Batch) else result
        self.tables.see(outcome.origin)
        numbers = self._starting if outcome.origin.replayed else self._open
        self.ledger.enter(outcome, numbers)
        if outcome.origin.replayed:
            for number in numbers:
                self.ledger.withhold(number, outcome.rejects)
        else:
            for topic, items in outcome.notes.items():
                self._note(topic, items)
            self._set_aside(outcome.rejects, None)
        for number in numbers:
            if not self.tables.is_for(self._sinks[number], outcome.origin):
                left = outcome.read + outcome.added - outcome.dropped - len(outcome.rejects)
                self.ledger.skip(number, outcome.origin.table, left)
            elif isinstance(result, Batch):
                self._route(number, result)
            else:
                self._write(number, result.encoded[number])
        self._show_progress()

    def flush(self) -> None:
        for number in self._open:
            self._take(number, self._sinks[number].flush())
        self._show_progress()

    def checkpoint(self) -> list[Any]:
        """Each sink's state. One whose records wait for a second pass has none."""
        self.flush()
        waiting = {number for number, _ in self._waiting}
        states = [None if number in waiting else sink.checkpoint() for number, sink in enumerate(self._sinks)]
        self._resumable = {number for number, state in enumerate(states) if state is not None}
        return states

    def finish(self) -> None:
        """No more records will come."""
        for (number, _), waiting in self._waiting.items():
            batches = waiting.release()
            while True:
                with interruptible():
                    batch = next(batches, None)
                if batch is None:
                    break
                if not self._sinks[number].atomic and not self.tables.with_rows:
                    self._fit_to_header(number, batch)
                self._send(number, batch)
            waiting.close()
        self._waiting.clear()
        for sink in self._sinks:
            self._context.warn(
                f"params left out, as {sink.name} has no place for them", self.tables.params_left_out(sink)
            )
        self.flush()

    def commit(
        self, *, only_atomic: bool = False, before_each: Callable[[list[bool]], None] | None = None
    ) -> None:
        """`before_each` is told which sinks have committed."""
        with interruptible():
            self.rejects.sync()
        numbers = [number for number in self._open if self._sinks[number].atomic or not only_atomic]
        for number in numbers:
            self._sinks[number].prepare_commit()
        for number in numbers:
            if before_each:
                before_each([each not in self._open for each in range(len(self._sinks))])
            self._sinks[number].commit()
            self._open.remove(number)
            self.ledger.committed(number)

    def let_go(self) -> None:
        """Of sinks that have had nothing yet, so that an idle run holds no transaction or file."""
        for number in [number for number in self._open if self._sinks[number].atomic]:
            self._open.remove(number)
            self._sinks[number].abort()

    def abort(self, keep_files: bool = False) -> None:
        for number in self._open:
            sink = self._sinks[number]
            # A second signal gives up on this sink's last result. A reject that cannot be written stays
            # counted as undelivered, and the first error is the one to tell.
            with suppress(Stop, RowmillError):
                self._take(
                    number, sink.suspend() if keep_files and number in self._resumable else sink.abort()
                )
            if self._sinks[number].atomic:
                self.ledger.undone(number)
        for waiting in self._waiting.values():
            waiting.close()
        with suppress(RowmillError):
            self.rejects.sync()

    def _route(self, number: int, batch: Batch) -> None:
        if self.loaded and (new := self.loaded.new_part(number, batch)) is not batch:
            self.ledger.skip(number, batch.origin.table, len(batch) - len(new))
            if not (batch := new):
                return
        if batch.repeats:
            batch = without_repeats(batch, self._sinks[number])
            self._set_aside(batch.rejects, number)
            batch = batch.part()
        if self._sinks[number].tabular and not batch.fixed:
            from rowmill.engine.two_pass import TwoPass

            key = (number, batch.origin.table if self.tables.with_rows else None)
            if key not in self._waiting:
                self._waiting[key] = TwoPass(self._sinks[number], self._context)
            with interruptible():
                self._waiting[key].hold(own := batch.part())
            self._set_aside(own.rejects, number)
        else:
            self._send(number, batch)

    def _fit_to_header(self, number: int, batch: Batch) -> None:
        from rowmill.engine.first_columns import FirstColumns

        self._headers.setdefault(number, FirstColumns()).fit(batch)
        rejects, batch.rejects = batch.rejects, []
        self._set_aside(rejects, number)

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
        self.has_sent |= bool(encoded.encoded.rows) and not self._sinks[number].atomic
        if number == 0:
            self._watcher.handing_over(encoded.encoded)
        self._take(number, self._sinks[number].write(encoded.encoded))

    def _take(self, number: int, write_result: WriteResult) -> None:
        self.ledger.confirm(number, write_result)
        self._set_aside(write_result.refused, number)

    def _set_aside(self, rejects: list[Reject], number: int | None) -> None:
        if not rejects:
            return
        rejects.sort(key=lambda reject: (reject.source, reject.line))
        output = self._sinks[number].name if number is not None and len(self._sinks) > 1 else None
        new = rejects if number is None else [each for each in rejects if not self._is_in_file(each, output)]
        shown = self.rejects.write(new, output) if new else []
        self.ledger.reject(shown)
        for each in self._open if number is None else [number]:
            self.ledger.withhold(each, rejects)
        self._watcher.rejected(shown)
        self.ledger.check_count()

    def _earlier_rejects(self) -> Iterator[Reject]:
        """A sink that starts again will refuse again what it refused before."""
        from rowmill.engine.repair import read_rejects

        starting = {self._sinks[number].name if len(self._sinks) > 1 else None for number in self._starting}
        for reject, entry in read_rejects(self.rejects.path) if self.rejects.path else ():
            if entry.output in starting:
                self._refused_before[entry.output, reject.source, reject.line] += 1
            yield reject

    def _is_in_file(self, reject: Reject, output: str | None) -> bool:
        if found := (key := (output, reject.source, reject.line)) in self._refused_before:
            self._refused_before[key] -= 1
        return found and self._refused_before[key] >= 0
