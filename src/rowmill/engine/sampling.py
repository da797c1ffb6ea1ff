"""Takes batches through the steps of the main process, holding them back for a step that wants a sample."""

from collections.abc import Iterator, Sequence

from rowmill.engine.job import pieces_after
from rowmill.model.batch import Batch
from rowmill.model.protocols import Step

MAX_REJECTS = 100_000
"""A sample ends early behind this many, so that they are not all held."""


class Sampler:
    def __init__(self) -> None:
        self._held: dict[Step, list[Batch]] = {}
        self._counts: dict[Step, tuple[int, int]] = {}
        self._studied: set[Step] = set()

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def wants_more(self, steps: Sequence[Step]) -> bool:
        return any(step.sample_size and step not in self._studied for step in steps)

    def through(self, batch: Batch, steps: Sequence[Step]) -> Iterator[Batch]:
        """What comes out now."""
        waits = (number for number, step in enumerate(steps) if self.wants_more([step]))
        number = next(waits, len(steps))
        for piece in pieces_after(steps[:number], batch):
            if number == len(steps):
                yield piece
            elif self.wants_more([steps[number]]):
                yield from self._hold(piece, steps[number:])
            else:  # an earlier piece has completed the sample
                yield from self.through(piece, steps[number:])

    def _hold(self, batch: Batch, steps: Sequence[Step]) -> Iterator[Batch]:
        """Adds to the sample of the first step."""
        step = steps[0]
        batch.validate_json()
        self._held.setdefault(step, []).append(batch)
        records, rejects = self._counts.get(step, (0, 0))
        records, rejects = self._counts[step] = records + len(batch), rejects + len(batch.rejects)
        if step.ends_sample(batch) or records >= step.sample_size or rejects >= MAX_REJECTS:
            yield from self.release(steps)

    def release(self, steps: Sequence[Step]) -> Iterator[Batch]:
        """What waits for the first of them."""
        if not (held := self._held.get(steps[0])):
            return
        sample, left = [], steps[0].sample_size
        for batch in held:
            sample.append(batch.part(slice(0, left)))
            left -= len(sample[-1])
        steps[0].study(sample)
        self._studied.add(steps[0])
        for batch in held:
            yield from self.through(batch, steps)
        del self._held[steps[0]]  # only now, so that a run which fails above still counts them as held
