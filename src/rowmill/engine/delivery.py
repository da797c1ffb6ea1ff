"""What happens to a batch after its last step: its account is entered, and each sink gets its records."""

from __future__ import annotations

from bisect import insort
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from rowmill.engine.commit import renewed
from rowmill.engine.declared import DeclaredTables
from rowmill.engine.job import Encoded, Outcome, encode
from rowmill.engine.ledger import Counts
from rowmill.engine.loaded import LoadedInputs
from rowmill.engine.plan import Plan
from rowmill.engine.rate_limiter import RateLimiter
from rowmill.engine.reject_file import Written
from rowmill.engine.reporter import Reporter
from rowmill.engine.routes import Router
from rowmill.engine.sampling import StepChain
from rowmill.engine.sink_mark import SinkMark, clear_temporary
from rowmill.engine.transactions import (
    HeldBatches,
    commit_groups,
    load_rank,
    share_transactions,
    sinks_being_read,
)
from rowmill.engine.unheld import encode_natives
from rowmill.engine.upserts import without_repeats
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError
from rowmill.model.message import Public
from rowmill.model.protocols import Content, Context, Loaded, Sink, WriteResult
from rowmill.model.protocols.capabilities import LoadTracking, Recoverable, Replacing, Resumable, Surveying
from rowmill.model.reject import Reject
from rowmill.support.interrupts import Stop, interruptible, interruptibly

if TYPE_CHECKING:
    from rowmill.engine.detection import TypeDetection
    from rowmill.engine.first_columns import FirstColumns
    from rowmill.engine.two_pass import TwoPass


class Delivery:
    """Gives batches to the sinks, and enters in the ledger what becomes of them. Sinks go by number."""

    def __init__(
        self, plan: Plan, sinks: list[Sink[Any]], reporter: Reporter, show_progress: Callable[[], None]
    ) -> None:
        """Deliver to `sinks`, one for each route.

        A followed run puts new ones in that list at each commit.
        """
        self.routes, self.sinks = list(plan.routes), sinks
        self.ledger, self.rejects = reporter.ledger, reporter.rejects
        self._warn, self._watcher, self._show_progress = reporter.warn, reporter.watcher, show_progress
        rate = plan.settings.rate
        self._limiters = [RateLimiter(rate) for _ in sinks] if rate else None
        self._router = Router(plan.routes, plan.conditions, reporter.stats) if plan.is_routed else None
        self._own_steps = [StepChain(steps, reporter.stats) for steps in plan.route_steps]
        self._open: list[int] = []
        """The sinks that have neither committed nor aborted."""
        self._starting: list[int] = []
        """The sinks that did not carry on from a checkpoint, and so need the records behind it."""
        self._resumable: set[int] = set()
        self._refused_before: Counter[tuple[str | None, str, int]] = Counter()
        self.has_sent = False
        self._waiting: dict[tuple[int, str | None], TwoPass] = {}
        """Records whose columns are being inferred, by sink and declared table."""
        self._children: dict[tuple[int, int], HeldBatches] = {}
        """By sink and rank, records that wait: for a parent table, a survey's end, or their file's reader."""
        self._sources = plan.sources
        self._detects_types = plan.detects_types
        self._detections: dict[int, TypeDetection] = {}
        self._headers: dict[int, FirstColumns] = {}
        self._repeated_parts: dict[int, str] = {}
        """The part that a sink is to write over, by sink, as a run that crashed may have left it."""
        self.loaded: LoadedInputs | None = None
        self._limited_inputs: str | None = None
        """The names of the inputs of a limited run, whose first records a later run would read again."""
        if plan.settings.limit and not (plan.follows or plan.reads_queue or plan.incremental):
            self._limited_inputs = ", ".join(source.name for source in plan.sources[:3])
        if any(sink.spec.tracks_loads for sink in sinks) and not (plan.follows or plan.settings.limit):
            self._digests = list(map(plan.steps_digest, plan.routes))
            self.loaded = LoadedInputs(self._loaded_parts)

    def prepare(self) -> None:
        """Prepare the routes' own steps."""
        for steps in filter(None, [self._router, *self._own_steps]):
            steps.prepare()

    def set_part(self, number: int, label: str, *, is_repeat: bool) -> None:
        """Before `open`: have a sink add files with this label. With `is_repeat`, they may be there."""
        self.routes[number] = renewed(self.routes[number], label)
        self.sinks[number] = self.routes[number].sink
        self._repeated_parts |= {number: label} if is_repeat else {}

    def is_open(self, number: int) -> bool:
        return number in self._open

    def open(self, context: Context, marks: Sequence[SinkMark] = ()) -> list[int]:
        """Open or resume the sinks, and return the numbers of those that did not start from nothing.

        Those have carried on from their `marks`, or have committed already and stay closed.
        """
        self._context = context
        self.tables = DeclaredTables(context.tables)
        self._being_read = sinks_being_read(self.sinks, self._sources)
        for sink in self.sinks:
            self.tables.check_sink(sink)
        self.ledger.declare(self.tables.names)
        share_transactions(self.sinks, context)
        for number, (sink, mark) in enumerate(zip(self.sinks, marks or repeat(SinkMark()), strict=False)):
            if mark.committed:
                clear_temporary(sink, mark)
                continue
            self._open.append(number)
            if (
                mark.token is not None
                and isinstance(sink, Recoverable)
                and sink.has_committed(context, mark.token)
            ):
                self._open.pop()
                sink.abort()
                clear_temporary(sink, mark)
            elif mark.state is not None and isinstance(sink, Resumable) and sink.resume(context, mark.state):
                self._resumable.add(number)
            else:
                clear_temporary(sink, mark)
                # Where there is no telling, what has the output's name may be this run's own.
                is_own = (mark.in_doubt and not mark.token) or number in self._repeated_parts
                sink.open(replace(context, overwrite=True) if is_own else context)
                self._starting.append(number)
                if self._limited_inputs and sink.spec.tracks_loads and isinstance(sink, LoadTracking):
                    sink.note_limited_load(self._limited_inputs)
        self.encoders = [_encoder_of(sink, context) for sink in self.sinks]
        return [number for number in range(len(self.sinks)) if number not in self._starting]

    @property
    def is_holding(self) -> bool:
        """Whether records wait for their columns to be inferred."""
        return bool(self._holding)

    @property
    def _holding(self) -> set[int]:
        detecting = {number for number, detection in self._detections.items() if detection.is_holding}
        return detecting | {number for number, _ in self._waiting}

    @property
    def is_sampling(self) -> bool:
        """Whether records are held back that a checkpoint must not pass over.

        A route's step holds them until it is fitted, and detection until it has seen every cell. An atomic
        sink that waits for its records can start again, but a streaming one cannot.
        """
        is_detecting = any(
            detection.is_holding and not self.sinks[number].spec.atomic
            for number, detection in self._detections.items()
        )
        return is_detecting or any(steps.is_holding for steps in self._own_steps)

    def sink_that_would_erase(self) -> Sink[Any] | None:
        """Return the first open sink whose commit would replace an output that has records."""
        sinks = (self.sinks[number] for number in self._open)
        return next(
            (sink for sink in sinks if isinstance(sink, Replacing) and sink.would_erase_records()), None
        )

    def restore(self, counts: Counts | None, rejects: Written | None) -> None:
        """Take up the counts and the reject file of a checkpoint."""
        if rejects:
            self.rejects.carry_on(rejects)
        if counts:
            carried = [number for number in range(len(self.sinks)) if number not in self._starting]
            self.ledger.restore(counts, carried, self._earlier_rejects())
            for number in set(carried) - set(self._open):
                self.ledger.committed(number)

    def renew(self, label: str) -> None:
        """Open new sinks in place of those that have committed. `label` goes into their files' names."""
        closed = [number for number in range(len(self.sinks)) if number not in self._open]
        for number in closed:
            self.set_part(number, self._repeated_parts.get(number, label), is_repeat=False)
        share_transactions((self.sinks[number] for number in closed), self._context)
        for number in closed:
            insort(self._open, number)
            is_own = self._repeated_parts.pop(number, None)
            self.sinks[number].open(replace(self._context, overwrite=True) if is_own else self._context)

    def deliver(self, result: Batch | Outcome) -> None:
        """Count a batch that has passed the shared steps, and give each sink its records."""
        with interruptible():
            parts = self._router.route(result) if self._router and isinstance(result, Batch) else None
            outcome = encode(result, []) if isinstance(result, Batch) else result
        if outcome.origin.is_loaded:
            for number, part in enumerate(parts or ()):
                self._take_routed(number, self._own_steps[number].process(part))
            return
        self.tables.see(outcome.origin)
        numbers = self._starting if outcome.origin.replayed else self._open
        self.ledger.enter(outcome, numbers)
        if outcome.origin.replayed:
            for number in numbers:
                self.ledger.withhold(number, outcome.rejects)
        else:
            for topic, items in outcome.notes.items():
                self._warn(topic, items)
            self._set_aside(outcome.rejects, None)
        for number in numbers:
            if not self.tables.is_for(self.sinks[number], outcome.origin):
                left = outcome.read + outcome.added - outcome.dropped - len(outcome.rejects)
                self.ledger.skip(number, outcome.origin.table, left)
            elif parts:
                self._take_routed(number, self._own_steps[number].process(parts[number]))
            elif isinstance(result, Batch):
                self._offer(number, result)
            else:
                self._write(number, result.encoded[number])
        self._show_progress()

    def release_samples(self) -> None:
        """Deliver the records that the routes' own steps hold for their samples."""
        for number, steps in enumerate(self._own_steps):
            self._take_routed(number, steps.release())

    def flush(self) -> None:
        """Wait until the sinks have answered for every record that they were given."""
        for number in self._open:
            self._take(number, self.sinks[number].flush())
        self._show_progress()

    def checkpoint(self) -> list[Any]:
        """Flush, and return each sink's state. A sink whose records wait for a second pass has None."""
        self.flush()
        waiting = self._holding
        states = [
            sink.checkpoint() if number not in waiting and isinstance(sink, Resumable) else None
            for number, sink in enumerate(self.sinks)
        ]
        self._resumable = {number for number, state in enumerate(states) if state is not None}
        return states

    def finish(self) -> None:
        """Send the records that were held back, since no more will come before the commit."""
        for number, detection in self._detections.items():
            for batch in interruptibly(detection.release()):
                self._set_aside(batch.rejects, number)
                self._shape(number, batch.part())
            detection.close()
        self._detections.clear()
        held: list[tuple[tuple[int, int], HeldBatches | TwoPass]] = list(self._children.items())
        for (number, table), second_pass in self._waiting.items():
            held.append(((number, load_rank(self.sinks[number], table)), second_pass))
        for (number, _), waiting in held:
            for batch in interruptibly(waiting.release()) if self.sinks[number].spec.surveys else ():
                self._survey(number, batch)
        for (number, _), waiting in sorted(held, key=lambda pair: pair[0][1]):
            for batch in interruptibly(waiting.release()):
                if not self.sinks[number].spec.atomic and not self.tables.names:
                    self._fit_to_header(number, batch)
                self._send(number, batch)
            waiting.close()
        self._waiting.clear()
        self._children.clear()
        for sink in self.sinks:
            self._context.warn(
                Public(f"params left out, as {sink.name} has no place for them"),
                self.tables.params_left_out(sink),
            )

    def prepare_commit(self, *, only_atomic: bool) -> list[int]:
        """Make the rejects durable, prepare the open sinks, and return their numbers."""
        with interruptible():
            self.rejects.sync()
        numbers = [number for number in self._open if self.sinks[number].spec.atomic or not only_atomic]
        for number in numbers:
            self.sinks[number].prepare_commit()
        return numbers

    def commit(self, numbers: list[int], before_each: Callable[[list[bool], list[int]], None] | None) -> None:
        """Commit the prepared sinks, group by group.

        `before_each` is told which sinks have committed, and the numbers of those that are about to.
        """
        for group in commit_groups(self.sinks, numbers):
            if before_each:
                before_each([each not in self._open for each in range(len(self.sinks))], group)
            for number in group:
                self.sinks[number].commit()
                self._open.remove(number)
                self.ledger.committed(number)

    def let_go(self) -> None:
        """Abort the atomic sinks before they get records, so an idle run holds no transaction or file."""
        for number in [number for number in self._open if self.sinks[number].spec.atomic]:
            self._open.remove(number)
            self.sinks[number].abort()

    def abort(self, keep_files: bool = False) -> None:
        """Abort the open sinks. With `keep_files`, suspend those that can be resumed instead."""
        for number in self._open:
            sink = self.sinks[number]
            # A second signal gives up on this sink's last result. A reject that cannot be written stays
            # counted as undelivered, and the first error is the one to tell.
            with suppress(Stop, RowmillError):
                if keep_files and number in self._resumable and isinstance(sink, Resumable):
                    self._take(number, sink.suspend())
                else:
                    self._take(number, sink.abort())
            if self.sinks[number].spec.atomic:
                self.ledger.undone(number)
        for waiting in self._waiting.values():
            waiting.close()
        for detection in self._detections.values():
            detection.close()
        for held in self._children.values():
            held.close()
        with suppress(RowmillError):
            self.rejects.sync()

    def _loaded_parts(self, content: Content) -> list[Loaded | None]:
        """Ask each sink what it has of an input already."""
        answers: list[Loaded | None] = [None] * len(self.sinks)
        for number in self._open:
            if (sink := self.sinks[number]).spec.tracks_loads and isinstance(sink, LoadTracking):
                answers[number] = sink.loaded_part(content, self._digests[number])
        return answers

    def _take_routed(self, number: int, batches: Iterator[Batch]) -> None:
        """Enter what a route's condition and steps have done, which counts for its sink alone."""
        for batch in interruptibly(batches):
            if batch.origin.is_loaded:
                continue
            self.ledger.add(number, batch.origin.table, batch.added)
            self.ledger.skip(number, batch.origin.table, batch.dropped)
            for topic, items in batch.notes.items():
                self._warn(topic, items)
            self._set_aside(batch.rejects, number)
            self._offer(number, batch.part())

    def _offer(self, number: int, batch: Batch) -> None:
        """Give a sink the records that it lacks, at once or after their columns are inferred."""
        if self.loaded and (new := self.loaded.new_part(number, batch)) is not batch:
            self.ledger.skip(number, batch.origin.table, len(batch) - len(new))
            if not (batch := new):
                return
        if had := batch.origin.had.get(number):
            new = batch.part([index for index, row in enumerate(batch.rows) if row not in had])
            self.ledger.skip(number, batch.origin.table, len(batch) - len(new))
            batch = new
        if batch.repeats:
            batch = without_repeats(batch, self.sinks[number])
            self._set_aside(batch.rejects, number)
            batch = batch.part()
        if not self._holds_for_types(number, batch):
            self._shape(number, batch)

    def _holds_for_types(self, number: int, batch: Batch) -> bool:
        """Give the batch to the sink's type detection, and say whether that has kept it."""
        sink = self.sinks[number]
        if number not in self._detections:
            if not batch.origin.layout.is_untyped or batch.schema or not self._detects_types(sink):
                return False
            from rowmill.engine.detection import TypeDetection

            earlier = self._waiting.get((number, None))
            self._detections[number] = TypeDetection(
                sink.spec, self._context, earlier.text_columns if earlier else ()
            )
        with interruptible():
            is_held = self._detections[number].hold(own := batch.part())
        self._set_aside(own.rejects if is_held else [], number)
        return is_held

    def _shape(self, number: int, batch: Batch) -> None:
        """Send the batch, or hold it until the table's columns are known."""
        spec, rank = self.sinks[number].spec, load_rank(self.sinks[number], batch.origin.table)
        # The second pass also quotes the strings that are to be JSON.
        has_strings_for_json = spec.json_typed and batch.origin.layout.is_json and not batch.schema
        if spec.tabular and (has_strings_for_json or not batch.fixed):
            from rowmill.engine.two_pass import TwoPass

            key = (number, batch.origin.table)
            if key not in self._waiting:
                self._waiting[key] = TwoPass(self.sinks[number], self._context)
            with interruptible():
                self._waiting[key].hold(own := batch.part())
            self._set_aside(own.rejects, number)
        elif rank or spec.surveys or number in self._being_read:
            if (number, rank) not in self._children:
                self._children[number, rank] = HeldBatches(self._context)
            self._children[number, rank].hold(batch.part())
        else:
            self._send(number, batch)

    def _survey(self, number: int, batch: Batch) -> None:
        sink = self.sinks[number]
        assert isinstance(sink, Surveying)
        with interruptible():
            sink.survey(encode(batch.part(), [self.encoders[number]]).encoded[0].batch)

    def _fit_to_header(self, number: int, batch: Batch) -> None:
        from rowmill.engine.first_columns import FirstColumns

        self._headers.setdefault(number, FirstColumns()).fit(batch)
        rejects, batch.rejects = batch.rejects, []
        self._set_aside(rejects, number)

    def _send(self, number: int, batch: Batch) -> None:
        limiter = self._limiters and self._limiters[number]
        for part in limiter.parts(batch) if limiter and len(batch) else [batch]:
            if limiter:
                limiter.wait(len(part))
            with interruptible():
                (encoded,) = encode(part, [self.encoders[number]]).encoded
            self._write(number, encoded)
            self._show_progress()

    def _write(self, number: int, encoded: Encoded) -> None:
        self._set_aside(encoded.rejects, number)
        self.has_sent |= bool(encoded.batch.rows) and not self.sinks[number].spec.atomic
        if number == 0:
            self._watcher.handing_over(encoded.batch)
        self._take(number, self.sinks[number].write(encoded.batch))

    def _take(self, number: int, write_result: WriteResult) -> None:
        self.ledger.confirm(number, write_result)
        self._set_aside(write_result.refused, number)

    def _set_aside(self, rejects: list[Reject], number: int | None) -> None:
        """Write and count rejects: those of the sink with this number, or with None those of all."""
        if not rejects:
            return
        rejects.sort(key=lambda reject: (reject.source, reject.line))
        output = self.sinks[number].name if number is not None and len(self.sinks) > 1 else None
        new = rejects if number is None else [each for each in rejects if not self._is_in_file(each, output)]
        shown = self.rejects.write(new, output) if new else []
        self.ledger.reject(shown)
        for each in self._open if number is None else [number]:
            self.ledger.withhold(each, rejects)
        self._watcher.rejected(shown)
        self.ledger.check_count()

    def _earlier_rejects(self) -> Iterator[Reject]:
        """Yield the rejects of the resumed file, and note those of sinks that start again.

        Such a sink will refuse again what it refused before, which must not be written twice.
        """
        from rowmill.engine.repair import read_rejects

        starting = {self.sinks[number].name if len(self.sinks) > 1 else None for number in self._starting}
        for reject, entry in read_rejects(self.rejects.path) if self.rejects.path else ():
            if entry.output in starting:
                self._refused_before[entry.output, reject.source, reject.line] += 1
            yield reject

    def _is_in_file(self, reject: Reject, output: str | None) -> bool:
        """Whether the earlier run has written this reject. Each of its entries answers once."""
        key = (output, reject.source, reject.line)
        if key not in self._refused_before:
            return False
        self._refused_before[key] -= 1
        return self._refused_before[key] >= 0


def _encoder_of(sink: Sink[Any], context: Context) -> Callable[[Batch], Any]:
    encoder = sink.encoder()
    if sink.spec.tabular:
        from rowmill.engine.nested_cells import encode_table

        encoder = partial(encode_table, encoder, sink.spec.nested, context.nested_as_json)
    return partial(encode_natives, encoder, sink.spec)
