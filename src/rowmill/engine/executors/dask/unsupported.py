"""Why a pipeline cannot be spread, as far as that can be known before it runs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rowmill.connectors.discard import DiscardSink
from rowmill.connectors.files.folder import PartitionedSink
from rowmill.connectors.files.stream import SharedSource
from rowmill.model.errors import UsageError
from rowmill.support.location import Location

if TYPE_CHECKING:
    from rowmill.engine.pipeline import Pipeline


def refuse_obstacles(pipeline: Pipeline, scheduler: Location) -> None:
    if scheduler.scheme not in ("tcp", "tls") or not scheduler.url.hostname:
        raise UsageError("--cluster takes a Dask scheduler, as tcp://HOST:8786 or tls://HOST:8786", "cluster")
    if found := list(_obstacles(pipeline)):
        raise UsageError(f"this run cannot be spread, as {'; and '.join(found)}. Or leave out --cluster")


def _obstacles(pipeline: Pipeline) -> Iterator[str]:
    for source in pipeline.sources:
        if source.declares_tables:
            yield f"{source.name} is a descriptor, whose Python sees rows in order: import it first"
        elif source.acknowledges:
            yield f"{source.name} is a queue, which is acknowledged in order: load it into files first"
        elif source.place is None or not isinstance(source, SharedSource):
            yield f"workers cannot read {source.name} in pieces: put it on shared storage or S3 first"
    for step in pipeline.steps:
        if unsupported_reason := step.unsupported_reason():
            yield f"the step {step.label} {unsupported_reason}"
    for sink in pipeline.sinks:
        if not isinstance(sink, DiscardSink | PartitionedSink):
            yield (
                f"{sink.name} cannot be written in parts: name a folder, local or on S3, that ends in / "
                "(--output-format gives its format)"
            )
    if pipeline.rate:
        yield "--rate counts records in one process: leave it out"
