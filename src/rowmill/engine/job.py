"""The work on one split. It is the same function inline and in a worker."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import Struct

from rowmill.model.batch import Batch, Notes, Origin
from rowmill.model.errors import RowmillError
from rowmill.model.pieces import Expanding
from rowmill.model.protocols import EncodedBatch, Split, Step
from rowmill.model.reject import Reject

Encoder = Callable[[Batch], Any]


class Encoded(Struct):
    """What one sink's encoder made of a batch."""

    encoded: EncodedBatch[Any]
    rejects: list[Reject]


class Outcome(Struct):
    """A batch after its last step: its account, and its records as each sink wants them."""

    origin: Origin
    read: int
    added: int
    dropped: int
    rejects: list[Reject]
    notes: Notes
    encoded: list[Encoded]


class Job(Struct, frozen=True):
    """What is done to each split away from the run loop.

    Without `encoders` the result is still a batch, because the main process has more to do to it.
    """

    steps: Sequence[Step]
    encoders: Sequence[Encoder] | None
    keep_texts: bool

    def prepare(self) -> None:
        # glibc gives freed memory back to the system after every split, and faults it in again for the
        # next, until it has once freed a block this large. The block's pages are never touched.
        bytes(24 << 20)
        for step in self.steps:
            step.prepare()

    def pieces(self, split: Split) -> Iterator[Batch | Outcome]:
        """The split's result in one or more pieces of bounded size."""
        return map(self._result, pieces_after(self.steps, _decoded(split)))

    def _result(self, batch: Batch) -> Batch | Outcome:
        if self.encoders is None:
            return batch
        outcome = encode(batch, self.encoders)
        if not self.keep_texts:
            outcome.origin.texts = ()
        return outcome


def size_of(batch: Batch) -> int:
    return len(batch) + len(batch.rejects)


def _decoded(split: Split) -> Batch:
    batch = split.decode()
    batch.origin.size = size_of(batch)
    return batch


def apply_steps(steps: Sequence[Step], batch: Batch) -> Batch:
    for step in steps:
        try:
            batch = step.process(batch)
        except RowmillError as error:
            error.header = batch.columns or ()
            raise
        _require_balance(step, batch)
    return batch


def pieces_after(steps: Sequence[Step], batch: Batch) -> Iterator[Batch]:
    """Like `apply_steps`, but a step that makes many records gives them in several batches."""
    for number, step in enumerate(steps):
        if isinstance(step, Expanding):
            for piece in step.pieces(batch):
                _require_balance(step, piece)
                yield from pieces_after(steps[number + 1 :], piece)
            return
        batch = apply_steps([step], batch)
    yield batch


def _require_balance(step: Step, batch: Batch) -> None:
    if missing := batch.read + batch.added - len(batch) - len(batch.rejects) - batch.dropped:
        raise RowmillError(f"the step {type(step).__name__} lost count of {abs(missing):,} records")


def encode(batch: Batch, encoders: Sequence[Encoder]) -> Outcome:
    batch.validate_json()
    encoded = []
    for encoder in encoders:
        own = batch.part()
        payload = encoder(own)
        encoded.append(Encoded(EncodedBatch(payload, batch.origin, own.rows), own.rejects))
    return Outcome(batch.origin, batch.read, batch.added, batch.dropped, batch.rejects, batch.notes, encoded)


def renumber(result: Batch | Outcome, first_line: int) -> None:
    """Give true lines to a split that could only count from its own start."""
    shift = first_line - result.origin.first_line
    result.origin.first_line = first_line
    for group in [result, *(result.encoded if isinstance(result, Outcome) else ())]:
        for reject in group.rejects:
            reject.line += shift
