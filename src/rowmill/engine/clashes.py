"""Checks that no file or queue plays two parts in one run, such as input and output."""

import os
from collections.abc import Sequence

from rowmill.engine.plan import Plan
from rowmill.engine.transactions import commit_groups
from rowmill.model.errors import UsageError
from rowmill.model.protocols.capabilities import Addressable, FilePerTable, ReadsUrls
from rowmill.model.tables import Table
from rowmill.support.files import is_special
from rowmill.support.location import readable


def refuse_replacing_an_input(plan: Plan) -> None:
    """Raise `UsageError` if a sink would replace a remote object that the run reads."""
    for sink in plan.sinks:
        if any(isinstance(source, ReadsUrls) and source.reads(sink.name) for source in plan.sources):
            raise UsageError(f"{sink.name} is both an input and an output: give one another name")


def refuse_sharing_a_queue(plan: Plan) -> None:
    """Raise `UsageError` if one queue is two inputs, or an input and an output.

    The sources and sinks must be open, as a queue's address is not known before.
    """
    read = [source.address for source in plan.sources if isinstance(source, Addressable) and source.address]
    if len(set(read)) < len(read):
        raise UsageError("a queue can be only one input of a run")
    for sink in plan.sinks:
        if isinstance(sink, Addressable) and sink.address in read:
            raise UsageError(f"{sink.name} is both an input and an output, so the run would never end")


def among_files(plan: Plan, tables: Sequence[Table]) -> str | None:
    """Return what to tell the user, if the run would write over a local file that it reads or writes."""
    read = [path for source in plan.sources for path in source.paths]
    read += [path for step in plan.all_steps for path in step.spec.paths]
    roles = dict.fromkeys(map(os.path.realpath, read), "an input")
    written: list[tuple[str | None, str]] = []
    for group in commit_groups(plan.sinks, range(len(plan.sinks))):
        sink = plan.sinks[group[0]]
        paths = sink.files(tables) if isinstance(sink, FilePerTable) else [sink.spec.path]
        written += [(path, "an output") for path in paths]
        if sink.spec.isolates_readers and sink.spec.path:
            roles.pop(os.path.realpath(sink.spec.path), None)
    written += [(plan.settings.report, "the report"), (plan.settings.rejects, "the reject file")]
    for path, role in written:
        if path and not is_special(path):
            real = os.path.realpath(path)
            other = next((what for used, what in roles.items() if f"{used}/".startswith(f"{real}/")), None)
            if other == role:
                return f"{readable(path)} can be only one sink of a run"
            if other:
                return f"{readable(path)} is both {other} and {role}: give one another name"
            roles[real] = role
    return None
