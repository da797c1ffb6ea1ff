"""No file or queue may play two parts in one run."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rowmill.model.errors import UsageError
from rowmill.model.protocols import Sink, Source, Step
from rowmill.support.files import is_special
from rowmill.support.location import readable

if TYPE_CHECKING:
    from rowmill.engine.pipeline import Pipeline
    from rowmill.model.tables import Table


def refuse_replacing_an_input(sources: Sequence[Source], sinks: Sequence[Sink[Any]]) -> None:
    for sink in sinks:
        if any(source.reads(sink.name) for source in sources):
            raise UsageError(f"{sink.name} is both an input and an output: give one another name")


def refuse_sharing_a_queue(sources: Sequence[Source], sinks: Sequence[Sink[Any]]) -> None:
    """Only once all are open, as a queue's address is not known before."""
    read = [source.address for source in sources if source.address]
    if len(set(read)) < len(read):
        raise UsageError("a queue can be only one input of a run")
    if sink := next((sink for sink in sinks if sink.address in read), None):
        raise UsageError(f"{sink.name} is both an input and an output, so the run would never end")


def among_files(pipeline: Pipeline, tables: Sequence[Table]) -> str | None:
    """What to tell the user, if the run would write over a local file that it reads or writes."""
    readers: list[Source | Step] = [*pipeline.sources, *pipeline.steps]
    roles = {os.path.realpath(path): "an input" for reader in readers for path in reader.paths}
    written: list[tuple[str | None, str]] = [
        (path, "an output") for sink in pipeline.sinks for path in sink.files(tables)
    ]
    written += [(pipeline.report, "the report"), (pipeline.rejects, "the reject file")]
    for path, role in written:
        if path and not is_special(path):
            real = os.path.realpath(path)
            other = next((what for place, what in roles.items() if f"{place}/".startswith(f"{real}/")), None)
            if other == role:
                return f"{readable(path)} can be only one sink of a run, even as two tables"
            if other:
                return f"{readable(path)} is both {other} and {role}: give one another name"
            roles[real] = role
    return None
