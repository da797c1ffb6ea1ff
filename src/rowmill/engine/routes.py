"""A route is a sink with the records that it takes, and the steps that only those go through."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import filterfalse
from operator import attrgetter
from typing import Any

from msgspec import Struct, structs

from rowmill.engine.job import NumberedSteps, through_steps
from rowmill.engine.stats import StepStats
from rowmill.model.batch import Batch, Origin, first_rows
from rowmill.model.protocols import Sink, Step
from rowmill.model.reject import Fault

UNROUTED = Fault("no sink takes it: give one where: otherwise, or drop it with a filter")


class Route(Struct, frozen=True, kw_only=True):
    """One output of a pipeline: a sink, the condition that its records meet, and its own steps."""

    sink: Sink[Any]
    factory: Callable[..., Sink[Any]] | None = None
    """A function that makes another such sink, with more options. None if the caller built the sink."""
    where: Step | None = None
    """A filter step. The sink takes the records that the filter keeps."""
    otherwise: bool = False
    """The sink takes the records that no route's `where` keeps."""
    steps: Sequence[Step] = ()
    part: str | None = None
    """The label of the files that the sink adds beside others."""

    @property
    def is_plain(self) -> bool:
        """Whether the sink gets every record as it is."""
        return not (self.where or self.otherwise or self.steps)

    def remade(self, **options: Any) -> "Route":
        """Return the route with a new sink, which has these options too."""
        assert self.factory is not None
        return structs.replace(self, sink=self.factory(**options), part=options.get("part"))


class _Verdict(Struct):
    """What a condition makes of a batch."""

    indexes: list[int]
    """The records that it keeps or fails on, in order."""
    faults: dict[int, Fault]


class Router:
    """Decides which routes take each record."""

    def __init__(
        self, routes: Sequence[Route], conditions: Sequence[NumberedSteps], stats: StepStats
    ) -> None:
        """Route by `conditions`, which has each route's `where` step, or no step."""
        self._routes, self._conditions, self._stats = routes, conditions, stats

    def prepare(self) -> None:
        for steps in self._conditions:
            for _, step in steps:
                step.prepare()

    def route(self, batch: Batch) -> list[Batch]:
        """Return each route's part of the batch, which counts the other records as dropped.

        A record on which a condition fails is a reject of that route's part. One that no route takes is
        rejected on `batch` itself.
        """
        batch.validate_json()
        verdicts = [self._verdict(steps, batch) if steps else None for steps in self._conditions]
        claimed = set[int]().union(*(verdict.indexes for verdict in filter(None, verdicts)))
        unclaimed = list(filterfalse(claimed.__contains__, range(len(batch))))
        parts = []
        for route, verdict in zip(self._routes, verdicts, strict=True):
            if verdict is None:
                parts.append(batch.part(unclaimed if route.otherwise else None))
                continue
            part = batch.part(verdict.indexes)
            part.reject({bisect_left(verdict.indexes, index): each for index, each in verdict.faults.items()})
            parts.append(part)
        if all(self._conditions):
            batch.reject(dict.fromkeys(unclaimed, UNROUTED))
        for route, part in zip(self._routes, parts, strict=True):
            part.read, part.dropped = len(batch), len(batch) - part.read
            if route.steps:
                part.unshare()
        return parts

    def _verdict(self, steps: NumberedSteps, batch: Batch) -> _Verdict:
        probe, origin = batch.part(), batch.origin
        # Several records may have one row of the input, so each gets a line of its own here: its index.
        probe.origin = Origin(origin.source, origin.layout, [b""] * len(batch), len(batch), 0, origin.table)
        probe.origin.replayed, probe.rows = origin.replayed, first_rows(len(batch))
        (kept,) = through_steps(steps, probe, self._stats)
        faults = {reject.line: reject.fault for reject in sorted(kept.rejects, key=attrgetter("line"))}
        return _Verdict(sorted([*kept.rows, *faults]), faults)
