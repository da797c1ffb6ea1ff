"""Why a pipeline cannot be spread, as far as that can be known before it runs."""

from __future__ import annotations

from collections.abc import Iterator

from rowmill.connectors.discard import DiscardSink
from rowmill.connectors.files.folder import FolderSink
from rowmill.connectors.files.stream import SharedSource
from rowmill.engine.plan import Plan
from rowmill.model.errors import UsageError
from rowmill.model.protocols.capabilities import Acknowledging
from rowmill.support.location import Location


def refuse_unsupported(plan: Plan, scheduler: Location) -> None:
    """Raise `UsageError`, with every reason, if the plan cannot run on this cluster."""
    if scheduler.scheme not in ("tcp", "tls") or not scheduler.url.hostname:
        raise UsageError("--cluster takes a Dask scheduler, as tcp://HOST:8786 or tls://HOST:8786", "cluster")
    if found := list(_reasons(plan)):
        raise UsageError(f"this run cannot be spread, as {'; and '.join(found)}. Or leave out --cluster")


def _reasons(plan: Plan) -> Iterator[str]:
    for source in plan.sources:
        if source.spec.tables == "built":
            yield f"{source.name} is a descriptor, whose Python sees rows in order: import it first"
        elif isinstance(source, Acknowledging):
            yield f"{source.name} is a queue, which is acknowledged in order: load it into files first"
        elif source.spec.source_id is None or not isinstance(source, SharedSource):
            yield f"workers cannot read {source.name} in pieces: put it on shared storage or S3 first"
    for step in plan.shared_steps:
        if step.spec.ordered:
            yield f"the step {step.label} {step.spec.ordered}"
    for sink in plan.sinks:
        is_shared_folder = isinstance(sink, FolderSink) and sink.made_from[0].scheme in ("file", "s3")
        if not (is_shared_folder or isinstance(sink, DiscardSink)):
            yield (
                f"{sink.name} cannot be written in parts: name a folder, local or on S3, that ends in / "
                "(--output-format gives its format)"
            )
    if plan.settings.rate:
        yield "--rate counts records in one process: leave it out"
    if plan.settings.limit:
        yield "--limit counts records in one process: leave it out"
    if plan.is_routed:
        yield "a sink's where and steps run in one process: give each sink a pipeline of its own"
