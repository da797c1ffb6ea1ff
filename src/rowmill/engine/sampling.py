"""Runs steps in the main process, and holds batches back for a step that must first be fitted to a sample."""

from collections.abc import Iterator
from typing import Any

from rowmill.engine.job import NumberedSteps, through_steps
from rowmill.engine.stats import StepStats
from rowmill.engine.step_messages import step_errors
from rowmill.model.batch import Batch
from rowmill.model.protocols.capabilities import Fittable

MAX_REJECTS = 100_000
"""A sample ends early behind this many rejects, so that they are not all held."""


class StepChain:
    """Steps that run in order in this process. What they count is added to `stats`."""

    def __init__(self, steps: NumberedSteps, stats: StepStats) -> None:
        self.steps, self._stats = steps, stats
        self.params: dict[int, Any] = {}
        """The fitted parameters of each step that has had its sample, by the step's number."""
        self._held: dict[int, list[Batch]] = {}
        self._counts: dict[int, tuple[int, int]] = {}
        """The records and rejects that are held for each step."""

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    @property
    def wants_sample(self) -> bool:
        """Whether any step has yet to be fitted."""
        return any(map(self._waits, range(len(self.steps))))

    def prepare(self) -> None:
        for _, step in self.steps:
            step.prepare()

    def process(self, batch: Batch, start: int = 0) -> Iterator[Batch]:
        """Yield what comes out now, when a batch enters at the step with the index `start`."""
        stop = next(filter(self._waits, range(start, len(self.steps))), len(self.steps))
        for piece in through_steps(self.steps[start:stop], batch, self._stats):
            if stop == len(self.steps):
                yield piece
            elif self._waits(stop):
                yield from self._hold(piece, stop)
            else:  # an earlier piece has completed the sample
                yield from self.process(piece, stop)

    def release(self) -> Iterator[Batch]:
        """Fit each waiting step to what it has, since no more records will come, and yield the rest."""
        for index in range(len(self.steps)):
            yield from self._fit(index)

    def _waits(self, index: int) -> bool:
        number, step = self.steps[index]
        return bool(step.spec.sample_size) and number not in self.params

    def _hold(self, batch: Batch, index: int) -> Iterator[Batch]:
        step = self.steps[index][1]
        assert isinstance(step, Fittable)
        batch.validate_json()
        self._held.setdefault(index, []).append(batch)
        records, rejects = self._counts.get(index, (0, 0))
        records, rejects = self._counts[index] = records + len(batch), rejects + len(batch.rejects)
        if step.ends_sample(batch) or records >= step.spec.sample_size or rejects >= MAX_REJECTS:
            yield from self._fit(index)

    def _fit(self, index: int) -> Iterator[Batch]:
        if not (held := self._held.get(index)):
            return
        number, step = self.steps[index]
        assert isinstance(step, Fittable)
        sample, left = [], step.spec.sample_size
        for batch in held:
            sample.append(batch.part(slice(0, left)))
            left -= len(sample[-1])
        with step_errors(step, sample[0].columns if sample else None):
            self.params[number] = step.fit(sample)
        for batch in held:
            yield from self.process(batch, index)
        del self._held[index]  # only now, so that a run which fails above still counts them as held
