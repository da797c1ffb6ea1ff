"""The planner: from sources, steps, routes and settings, it decides once how a run will work."""

import os
from collections.abc import Sequence
from copy import copy
from itertools import count, takewhile
from typing import Any, Literal

from msgspec import Struct, structs

from rowmill.engine import reject_file, report_file
from rowmill.engine.follow_options import FollowOptions
from rowmill.engine.job import NumberedSteps
from rowmill.engine.ledger import RejectLimit
from rowmill.engine.redaction import Redactor
from rowmill.engine.routes import Route
from rowmill.model.protocols import Sink, Source, Step
from rowmill.model.protocols.capabilities import Acknowledging
from rowmill.model.protocols.cursors import Incremental
from rowmill.support.digest import digest_of

Workers = int | Literal["auto"]


class Settings(Struct, frozen=True, kw_only=True):
    """The settings of a run as a whole. Each means what the flag of that name means."""

    rejects: str | None = None
    report: str | None = None
    max_rejects: RejectLimit | None = None
    limit: int | None = None
    overwrite: bool = False
    workers: Workers = 1
    cluster: str | None = None
    rate: float | None = None
    timeout: float = 30
    resume: bool | None = None
    """Whether to carry on from a checkpoint. False keeps one all the same, and None keeps none."""
    restart: bool = False
    following: FollowOptions = FollowOptions()
    max_columns: int = 10_000
    nested: Literal["native", "json"] = "native"
    detect_types: bool | None = None
    """Whether to detect the types of text. None detects them for the sinks whose tables have types."""
    pipeline_file: str | None = None
    """The real path of the file that describes the run, if one does."""

    @property
    def keeps_checkpoint(self) -> bool:
        return self.resume is not None or self.restart


class Plan(Struct, frozen=True, kw_only=True):
    """How one run will work. Records flow in this order:

    source -> splits -> executor (decode, steps, encode) -> main steps -> routes -> sinks -> commit
    """

    sources: Sequence[Source]
    executor_steps: NumberedSteps
    """The first steps, which any process may run."""
    main_steps: NumberedSteps
    """The remaining shared steps, which the main process runs in input order."""
    routes: Sequence[Route]
    conditions: Sequence[NumberedSteps]
    route_steps: Sequence[NumberedSteps]
    """For each route, its `where` and its own steps. The main process runs them."""
    settings: Settings
    redactor: Redactor | None
    """What hides secrets in messages and rejects. None in a run without secrets."""
    profile: tuple[int, Any] | None
    """The last step, and its number, if the report is a page."""
    reject_path: str
    encodes_early: bool
    """The executor encodes the batches too, as the main process has nothing more to do to them."""
    encodes_fixed_early: bool
    """The executor encodes at least the batches whose columns are `fixed`, which need no second pass."""
    commit: Literal["once", "rolling"]
    confirms_are_final: bool
    """Nothing can take back a record that a sink has confirmed."""
    dry_run: bool
    """No sink delivers, so no queue is acknowledged."""

    @property
    def sinks(self) -> list[Sink[Any]]:
        return [route.sink for route in self.routes]

    @property
    def follows(self) -> bool:
        return self.settings.following.follow

    @property
    def reads_queue(self) -> bool:
        return any(isinstance(source, Acknowledging) for source in self.sources)

    @property
    def incremental(self) -> Incremental | None:
        """The cursors of the source, which is then the only one."""
        return self.sources[0].incremental

    @property
    def is_routed(self) -> bool:
        return not all(route.is_plain for route in self.routes)

    @property
    def shared_steps(self) -> list[Step]:
        """The steps before the routes."""
        return [step for _, step in (*self.executor_steps, *self.main_steps)]

    @property
    def all_steps(self) -> list[Step]:
        """Every step, in the order of their numbers."""
        own = sorted(pair for steps in (*self.conditions, *self.route_steps) for pair in steps)
        return [*self.shared_steps, *(step for _, step in own)]

    @property
    def small_batches(self) -> bool:
        """Whether a step or sink would rather save memory than the fixed cost of a batch."""
        steps, sinks = self.all_steps, self.sinks
        return any(step.spec.small_batches for step in steps) or any(
            sink.spec.small_batches for sink in sinks
        )

    @property
    def as_columns(self) -> bool:
        """Whether the first step, or without steps a sink, works on columns, and in large batches."""
        if self.small_batches or self.follows:
            return False
        steps = self.all_steps
        return not steps[0].spec.by_row if steps else any(sink.spec.tabular for sink in self.sinks)

    def detects_types(self, sink: Sink[Any]) -> bool:
        """Whether text gets detected types for this sink. That takes every cell, in one process."""
        if self.settings.detect_types is not None:
            return self.settings.detect_types
        return sink.spec.typed and sink.spec.delivers and not (self.follows or self.settings.cluster)

    def steps_digest(self, route: Route) -> str:
        """Identify all that is done to a route's records, in load ledgers and checkpoints."""
        steps = self.shared_steps[: -1 if self.profile else None]
        definitions: list[object] = [step.definition() for step in steps]
        if route.otherwise:
            definitions.append(("otherwise", [each.where.definition() for each in self.routes if each.where]))
        definitions += [step.definition() for step in filter(None, [route.where, *route.steps])]
        return digest_of(definitions)


def make_plan(
    sources: Sequence[Source],
    steps: Sequence[Step],
    routes: Sequence[Route],
    settings: Settings,
    redactor: Redactor | None,
) -> Plan:
    """Decide where each step runs, where batches are encoded, and when the sinks commit."""
    specs, numbers = [route.sink.spec for route in routes], count()

    def numbered(some: Sequence[Step]) -> NumberedSteps:
        # A step that keeps no state runs as a copy, so the caller's own stays unprepared and can be reused.
        return [(next(numbers), step if step.spec.ordered else copy(step)) for step in some]

    profile = report_file.profile_for(settings.report, shows_values=not redactor)
    shared = numbered([*steps, *filter(None, [profile])])
    early = shared if settings.cluster else list(takewhile(lambda pair: _runs_anywhere(pair[1]), shared))
    needs_batches = bool(settings.rate or settings.detect_types)
    needs_batches |= any(spec.tracks_loads for spec in specs)
    needs_batches |= bool(sources[0].incremental) and len(routes) > 1  # each may have other rows
    dry_run = not any(spec.delivers for spec in specs)
    # Until its end, a file or a table can still be undone, and a stream of Parquet or xlsx cannot be read.
    confirms_are_final = not any(spec.atomic or spec.typed for spec in specs)
    is_queue = all(isinstance(source, Acknowledging) for source in sources)
    is_rolling = settings.following.follow or (is_queue and confirms_are_final and not dry_run)
    beside = next((spec.path for spec in specs if spec.path), None)
    plan = Plan(
        sources=sources,
        executor_steps=early,
        main_steps=shared[len(early) :],
        routes=routes,
        conditions=[numbered([route.where] if route.where else []) for route in routes],
        route_steps=[numbered(route.steps) for route in routes],
        settings=settings,
        redactor=redactor,
        profile=shared[-1] if profile else None,
        reject_path=settings.rejects or reject_file.default_path(beside, sources[0].name),
        encodes_early=False,
        encodes_fixed_early=False,
        commit="rolling" if is_rolling else "once",
        confirms_are_final=confirms_are_final,
        dry_run=dry_run,
    )
    is_last_work = not (plan.main_steps or plan.is_routed or needs_batches)
    tables = [spec for spec in specs if spec.tabular]
    # The types of a typed table, and the columns of one that refuses records, depend on earlier batches.
    are_plain = all(spec.cpu_bound and not (spec.typed or spec.refuses) for spec in tables)
    return structs.replace(
        plan, encodes_early=is_last_work and not tables, encodes_fixed_early=is_last_work and are_plain
    )


def output_id(sink: Sink[Any]) -> tuple[str | None, str]:
    """Identify a destination from any working folder. Checkpoints are stored under a digest of this."""
    path = sink.spec.path
    return path and os.path.realpath(path), sink.spec.sink_id or sink.name.removeprefix(path or "")


def _runs_anywhere(step: Step) -> bool:
    return not (step.spec.ordered or step.spec.sample_size or step.spec.holds_table)
