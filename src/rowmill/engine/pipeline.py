"""Sources, steps and sinks put together; and `load` and `check`, which do that in one call."""

import os
from collections.abc import Sequence
from typing import Any, TypeAlias

from rowmill.connectors.discard import DiscardSink
from rowmill.core import registry
from rowmill.core.errors import UsageError
from rowmill.core.location import Location
from rowmill.core.protocols import Sink, Source, Step
from rowmill.core.report import Report
from rowmill.engine import report_file
from rowmill.engine.dispatch import Workers
from rowmill.engine.ledger import RejectLimit
from rowmill.engine.run import Run
from rowmill.engine.watcher import Watcher

Place: TypeAlias = str | os.PathLike[str]
Inputs: TypeAlias = Place | Source | Sequence[Place | Source]
Outputs: TypeAlias = Place | Sink[Any] | Sequence[Place | Sink[Any]]


class Pipeline:
    """Takes every record of `inputs` through `steps` to each of `outputs`.

    An input or output is a path, a URL, `-`, or a source or sink of your own. The other arguments mean
    what the command's flags of the same names mean; `reading` holds the flags about the input's format.
    """

    def __init__(
        self,
        inputs: Inputs,
        outputs: Outputs,
        *,
        steps: Sequence[Step] = (),
        rejects: Place | None = None,
        report: Place | None = None,
        max_rejects: int | str | None = None,
        overwrite: bool = False,
        workers: Workers = 1,
        rate: float | None = None,
        timeout: float = 30,
        **reading: Any,
    ) -> None:
        self.sources = [make_source(given, **reading) for given in _some(inputs, "input")]
        self.sinks = [make_sink(given) for given in _some(outputs, "output")]
        self.steps = list(steps)
        self.rejects = None if rejects is None else os.fspath(rejects)
        self.report = None if report is None else os.fspath(report)
        self.max_rejects = None if max_rejects is None else RejectLimit.parse(max_rejects)
        self.overwrite = overwrite
        self.workers = workers
        self.rate = rate
        self.timeout = timeout
        self._used = False
        if self.report is not None:
            report_file.check_name(self.report)
        if workers != "auto" and not (isinstance(workers, int) and workers >= 1):
            raise UsageError(f"--workers takes a number from 1, or auto; not {workers}")
        for name, value in (("rate", rate), ("timeout", timeout)):
            if value is not None and not 0 < value < 1e9:
                raise UsageError(f"--{name} takes a number above 0; not {value}")
        for step in self.steps:
            if not isinstance(step, Step):
                raise UsageError(f"{step!r} is not a step")

    def run(self, watcher: Watcher | None = None) -> Report:
        """Run it, once. A failure raises `RowmillError`, whose `report` says what was delivered."""
        if self._used:
            raise UsageError("a pipeline runs once: make a new one")
        self._used = True
        return Run(self, watcher or Watcher()).execute()


def load(inputs: Inputs, output: Outputs, **settings: Any) -> Report:
    """Deliver every record of `inputs` to `output`. The settings are those of `Pipeline`."""
    return Pipeline(inputs, output, **settings).run()


def check(inputs: Inputs, **settings: Any) -> Report:
    """Do all that `load` does, but deliver nothing: the report's `delivered` counts what passed."""
    return Pipeline(inputs, DiscardSink(), **settings).run()


def make_source(given: Place | Source, **options: Any) -> Source:
    if isinstance(given, Source):
        return given
    location = Location(given)
    source: Source = registry.find("source", location.scheme)(location, **options)
    return source


def make_sink(given: Place | Sink[Any], **options: Any) -> Sink[Any]:
    if isinstance(given, Sink):
        return given
    location = Location(given)
    sink: Sink[Any] = registry.find("sink", location.scheme)(location, **options)
    return sink


def _some(given: Any, what: str) -> list[Any]:
    many = list(given) if isinstance(given, list | tuple) else [given]
    if not many:
        raise UsageError(f"a pipeline needs at least one {what}")
    return many
