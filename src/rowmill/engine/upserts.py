"""Lets a key repeat for the sinks that upsert, and for no others."""

from collections.abc import Iterable, Sequence
from typing import Any

from rowmill.engine.plan import Plan
from rowmill.model.batch import Batch
from rowmill.model.protocols import Sink, Step
from rowmill.model.protocols.capabilities import BeforeUpsert, Upsert, Upserting


def announce_upserts(plan: Plan, sinks: Sequence[Sink[Any]]) -> None:
    """Tell each step whether its records are upserted: once the sinks are open, and after each commit."""
    _announce(plan.shared_steps, sinks)
    for steps, sink in zip(plan.route_steps, sinks, strict=True):
        _announce((step for _, step in steps), [sink])


def without_repeats(batch: Batch, sink: Sink[Any]) -> Batch:
    """Return the records that this sink may have. The others are that batch's rejects."""
    own = batch.part()
    if _upsert_key(sink) is None:
        own.reject({index: fault for index, fault in enumerate(batch.repeats) if fault})
    return own


def _announce(steps: Iterable[Step], sinks: Sequence[Sink[Any]]) -> None:
    keys = [key for key in map(_upsert_key, sinks) if key is not None]
    names = dict.fromkeys(name for key in keys for name in key)
    upsert = Upsert(tuple(names), is_everywhere=len(keys) == len(sinks)) if keys else None
    for step in steps:
        if isinstance(step, BeforeUpsert):
            step.expect_upsert(upsert)


def _upsert_key(sink: Sink[Any]) -> Sequence[str] | None:
    return sink.upsert_key() if isinstance(sink, Upserting) else None
