"""Lets a key repeat for the sinks that upsert, and for no others."""

from collections.abc import Sequence
from typing import Any

from rowmill.model.batch import Batch
from rowmill.model.protocols import Sink, Step
from rowmill.model.upsert import BeforeUpsert, Upsert, Upserting


def upsert_key(sink: Sink[Any]) -> Sequence[str] | None:
    """None for a sink that does not upsert."""
    return sink.upsert_key() if isinstance(sink, Upserting) else None


def announce_upserts(steps: Sequence[Step], sinks: Sequence[Sink[Any]]) -> None:
    """Call it once the sinks are open, and after each commit."""
    keys = [key for key in map(upsert_key, sinks) if key is not None]
    names = dict.fromkeys(name for key in keys for name in key)
    upsert = Upsert(tuple(names), is_everywhere=len(keys) == len(sinks)) if keys else None
    for step in steps:
        if isinstance(step, BeforeUpsert):
            step.expect_upsert(upsert)


def without_repeats(batch: Batch, sink: Sink[Any]) -> Batch:
    """The records that this sink may have. The others are the rejects of the batch that it gives."""
    own = batch.part()
    if upsert_key(sink) is None:
        own.reject({index: fault for index, fault in enumerate(batch.repeats) if fault})
    return own
