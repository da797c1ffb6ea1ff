"""The work on one split: decode, steps, encode. It is the same function inline, in a worker and on Dask."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cache
from itertools import chain
from typing import Any, cast

from msgspec import Struct, structs

from rowmill.engine.stats import StepStats, add_stats
from rowmill.engine.step_messages import marked_results
from rowmill.model.batch import Batch, Notes, Origin
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import EncodedBatch, Split, Step
from rowmill.model.protocols.capabilities import Expanding
from rowmill.model.reject import Reject

Encoder = Callable[[Batch], Any]
NumberedSteps = Sequence[tuple[int, Step]]
"""Steps, each with its number in the plan, under which its stats are kept."""


class Encoded(Struct):
    """What one sink's encoder made of a batch, and the records that it rejected."""

    batch: EncodedBatch[Any]
    rejects: list[Reject]


class Outcome(Struct):
    """A batch after its last step: its counts, and its records as each sink wants them."""

    origin: Origin
    read: int
    added: int
    dropped: int
    rejects: list[Reject]
    notes: Notes
    encoded: list[Encoded]


class Piece(Struct):
    """A split's result, or a part of it if a step has made many records."""

    records: Batch | Outcome
    stats: StepStats
    cells: int = 0
    """How many cells the records had, if they were held as columns."""


class Job(Struct, frozen=True):
    """What an executor does to each split."""

    steps: NumberedSteps
    encoders: Sequence[Encoder] | None
    """Each sink's encoder, or None if the main process has more to do before batches are encoded."""
    keep_texts: bool
    """A sink may still reject records, so their raw text must come back with them."""
    makes_columns: bool = False
    """The main process will need the records as columns."""
    encodes_only_fixed: bool = False
    """A batch whose columns are not `fixed` is left for the main process to encode."""

    def copy(self) -> "Job":
        """Return the job with steps of its own, to be prepared by another thread or process."""
        return structs.replace(self, steps=[(number, copy(step)) for number, step in self.steps])

    def prepare(self) -> None:
        """Prepare the steps, once in each process."""
        # glibc gives freed memory back to the system after every split, and faults it in again for the
        # next, until it has once freed a block this large. The block's pages are never touched.
        bytes(24 << 20)
        for _, step in self.steps:
            step.prepare()

    def pieces(self, split: Split) -> Iterator[Piece]:
        """Yield the split's result in one or more pieces of bounded size."""
        batch, stats = split.decode(), StepStats()
        batch.origin.size, batch.origin.has_columns = size_of(batch), bool(batch.columns)
        for each in through_steps(self.steps, batch, stats):
            if self.makes_columns:
                each.make_columns()
            piece = Piece(self._encoded(each), stats.copy(), each.cells)
            stats.clear()
            yield piece

    def _encoded(self, batch: Batch) -> Batch | Outcome:
        if self.encoders is None or (self.encodes_only_fixed and not batch.fixed):
            return batch
        outcome = encode(batch, self.encoders)
        if not self.keep_texts:
            outcome.origin.texts = ()
        return outcome


def begun(pieces: Iterator[Piece]) -> Iterator[Piece]:
    """Return the same pieces, with the work of the first one done."""
    return chain([next(pieces)], pieces)


def size_of(batch: Batch) -> int:
    """Count a batch's records and rejects. A checkpoint's position is a sum of these."""
    return len(batch) + len(batch.rejects)


def through_steps(steps: NumberedSteps, batch: Batch, stats: StepStats) -> Iterator[Batch]:
    """Yield what the steps make of a batch, and add what they count to `stats`."""
    if not steps:
        yield batch
        return
    number, step = steps[0]
    for result in marked_results(step, batch, _results(step, batch)):
        if missing := result.read + result.added - len(result) - len(result.rejects) - result.dropped:
            raise RowmillError.public(
                f"the step {type(step).__name__} lost count of {abs(missing):,} records"
            )
        # A checkpoint has the counts of a batch that is read again.
        if result.stats and not result.origin.is_loaded and (step.spec.replays or not result.origin.replayed):
            add_stats(stats, {number: result.stats})
        result.stats = Counter()
        yield from through_steps(steps[1:], result, stats)


def _results(step: Step, batch: Batch) -> Iterator[Batch]:
    yield from cast(Expanding, step).pieces(batch) if _expands(type(step)) else [step.process(batch)]


@cache
def _expands(kind: type[Step]) -> bool:
    """Looking for a protocol's members takes too long to do for each batch."""
    return issubclass(kind, Expanding)


def encode(batch: Batch, encoders: Sequence[Encoder]) -> Outcome:
    """Encode a batch for each sink. What one encoder rejects is still given to the others."""
    batch.validate_json()
    encoded = []
    for encoder in encoders:
        own = batch.part()
        payload = encoder(own)
        encoded.append(Encoded(EncodedBatch(payload, batch.origin, own.rows), own.rejects))
    return Outcome(batch.origin, batch.read, batch.added, batch.dropped, batch.rejects, batch.notes, encoded)


class LineCounter:
    """Gives true line numbers to splits that count from their own start. It must see them all, in order."""

    def __init__(self) -> None:
        self._first_line = self._next_line = 1

    def decoded(self, split: Split) -> Batch:
        """Decode the next split here, in the main process."""
        batch = split.decode()
        self.number(batch, split.continues)
        return batch

    def number(self, records: Batch | Outcome, continues: bool, *, is_first_piece: bool = True) -> None:
        """Correct the lines of a split's result, if the split `continues`."""
        origin = records.origin
        if is_first_piece:
            self._first_line = self._next_line if continues else origin.first_line
            self._next_line = self._first_line + origin.span
        if continues and (shift := self._first_line - origin.first_line):
            origin.first_line = self._first_line
            for group in [records, *(records.encoded if isinstance(records, Outcome) else ())]:
                for reject in group.rejects:
                    reject.line += shift
