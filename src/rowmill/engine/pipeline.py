"""Sources, steps and sinks put together; and `load` and `check`, which do that in one call."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from rowmill.config import registry
from rowmill.config.options import parse_options
from rowmill.connectors.discard import DiscardSink
from rowmill.connectors.files.file import with_part
from rowmill.connectors.read_options import refuse_unused_options
from rowmill.engine import report_file
from rowmill.engine.commit import new_label, renewed
from rowmill.engine.executors.local import Workers
from rowmill.engine.follow_options import FollowOptions
from rowmill.engine.ledger import RejectLimit
from rowmill.engine.redaction import Redactor
from rowmill.engine.run import Run
from rowmill.engine.watcher import Watcher
from rowmill.formats.base import ReadOptions, format_of
from rowmill.model.errors import RowmillError, UsageError, suggestion
from rowmill.model.protocols import Sink, Source, Step
from rowmill.model.report import Report
from rowmill.support.digest import digest_of
from rowmill.support.files import is_special
from rowmill.support.location import Location

if TYPE_CHECKING:
    from rowmill.schema.table_schema import SchemaLike

Place: TypeAlias = str | os.PathLike[str]
Inputs: TypeAlias = Place | Source | Sequence[Place | Source] | Iterable[Mapping[str, Any]] | Any
"""The last stands for a Polars, pandas or Arrow data frame."""
Outputs: TypeAlias = Place | Sink[Any] | Sequence[Place | Sink[Any]]

_FOR_SINKS = {"output_format": "format"}
_FOR_SINKS |= {
    name: name for name in ("partition_by", "max_partitions", "reload", "skip_loaded", "allow_shrink")
}
_FOLDERS = {"file": "folder", "s3": "s3 folder"}
_FOR_THE_CHECK = ("extra_columns", "allow_missing")


class Pipeline:
    """Takes every record of `inputs` through `steps` to each of `outputs`.

    An input is a path, a URL, `-`, an iterable of dicts or a data frame. The other arguments mean what the
    command's flags of the same names mean. `schema` is checked after `steps`, but before any `encrypt`
    that ends them. With `resume=None` it keeps no checkpoint; with False it keeps one, as the commands do.
    """

    def __init__(
        self,
        inputs: Inputs,
        outputs: Outputs,
        *,
        steps: Sequence[Step] = (),
        schema: SchemaLike | None = None,
        rejects: Place | None = None,
        report: Place | None = None,
        max_rejects: int | str | None = None,
        overwrite: bool = False,
        part: str | None = None,
        workers: Workers = 1,
        cluster: str | None = None,
        rate: float | None = None,
        timeout: float = 30,
        resume: bool | None = None,
        restart: bool = False,
        **options: Any,
    ) -> None:
        _refuse_unknown(options)
        writing = {_FOR_SINKS[name]: options.pop(name) for name in list(options) if name in _FOR_SINKS}
        checking = {name: options.pop(name) for name in _FOR_THE_CHECK if name in options}
        following = {name: options.pop(name) for name in FollowOptions.__struct_fields__ if name in options}
        self.following = parse_options(FollowOptions, following, "the run")
        self.max_columns = parse_options(ReadOptions, options, "the input").max_columns
        self.sources = [make_source(given, **options) for given in _inputs(inputs)]
        self.sinks = [
            make_sink(given, tables=any(source.declares_tables for source in self.sources), **writing)
            for given in (outputs if isinstance(outputs, list | tuple) else [outputs])
        ]
        self.steps = list(steps)
        for step in self.steps:
            if not isinstance(step, Step):
                raise UsageError(
                    f"{step!r} is not a step: wrap a function in rowmill.apply or rowmill.rowfilter"
                )
        if form := next((step.text_format for step in self.steps if step.text_format), None):
            self.sinks = [_with_tsv_as(form, sink) for sink in self.sinks]
        refuse_unused_options(_inputs(inputs), options, form)
        self.rejects = None if rejects is None else os.fspath(rejects)
        self.report = None if report is None else os.fspath(report)
        self.max_rejects = None if max_rejects is None else RejectLimit.parse(max_rejects)
        self.overwrite = overwrite
        self.workers, self.cluster = workers, cluster
        self.rate = rate
        self.timeout = timeout
        self.resume, self.restart = resume, restart
        self.file: str | None = None
        """The pipeline file that it came from."""
        self._used = False
        if schema is not None:
            self.steps.insert(self._place_of_check(), registry.find("step", "check")(schema, **checking))
        elif checking:
            raise UsageError(f"--{next(iter(checking)).replace('_', '-')} needs --schema")
        self._check_settings()
        if part is not None:
            self._write_as_part(part)
        self.redactor = Redactor.of(self.steps, self.sinks)

    def run(self, watcher: Watcher | None = None) -> Report:
        """Run it, once. A failure raises `RowmillError`, whose `report` says what was delivered."""
        if self._used:
            raise UsageError("a pipeline runs once: make a new one")
        self._used = True
        kind = (
            registry.import_part("engine.executors.dask.executor", "SpreadRun", "--cluster")
            if self.cluster
            else Run
        )
        return kind(self, watcher or Watcher()).execute()

    def steps_digest(self) -> str:
        """Identifies the steps, by their declared options and code, in load ledgers and checkpoints."""
        return digest_of([step.definition() for step in self.steps])

    def _place_of_check(self) -> int:
        """A schema's rules are about values, which a token would break."""
        place = len(self.steps)
        while place and getattr(last := self.steps[place - 1], "keys", None):
            if not isinstance(last, registry.find("step", "encrypt")):
                break
            place -= 1
        return place

    def _write_as_part(self, name: str) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,80}", name):
            raise UsageError("--part takes up to 80 letters, digits, _ and -", "part")
        if self.following.follow or self.cluster:
            raise UsageError("--follow and --cluster name their parts themselves: leave out --part", "part")
        if not any(sink.rolls for sink in self.sinks):
            raise UsageError("--part is for an output that is a file or a folder", "part")
        self.sinks = [renewed(sink, name) if sink.rolls else sink for sink in self.sinks]
        for sink in self.sinks:
            if sink.rolls and not sink.name.endswith("/"):
                sink.name = with_part(sink.name, name)

    def _check_settings(self) -> None:
        if not self.sinks:
            raise UsageError("a pipeline needs at least one output")
        if len({source.declares_tables for source in self.sources}) > 1:
            raise UsageError("a source of declared tables cannot share a pipeline with other inputs")
        if self.resume and self.restart:
            raise UsageError("--resume carries on, and --restart runs from the top: choose one")
        if self.following.follow:
            if len(self.sources) > 1 or self.sources[0].place is not None:
                raise UsageError("--follow takes one input, which is a queue or a pipe", "follow")
            self.sinks = [renewed(sink, new_label()) for sink in self.sinks]
        elif self.following != FollowOptions():
            raise UsageError("--roll-seconds and --roll-mib need --follow")
        if self.report is not None:
            report_file.check_name(self.report)
        if self.workers != "auto" and not (isinstance(self.workers, int) and self.workers >= 1):
            raise UsageError(f"--workers takes a number from 1, or auto; not {self.workers}", "workers")
        for name, value in (("rate", self.rate), ("timeout", self.timeout)):
            if value is not None and not 0 < value < 1e9:
                raise UsageError(f"--{name} takes a number above 0; not {value}", name)


def _refuse_unknown(options: Iterable[str]) -> None:
    known = {*_FOR_SINKS, *_FOR_THE_CHECK, *FollowOptions.__struct_fields__, *ReadOptions.__struct_fields__}
    for name in options:
        if name.replace("-", "_") not in known:
            hint = suggestion(name, [*known, *(Pipeline.__init__.__kwdefaults__ or ())])
            raise UsageError(f"there is no setting {name}: {hint}", name)


def load(inputs: Inputs, output: Outputs, **settings: Any) -> Report:
    """Deliver every record of `inputs` to `output`. The settings are those of `Pipeline`."""
    return Pipeline(inputs, output, **settings).run()


def check(inputs: Inputs, **settings: Any) -> Report:
    """Do all that `load` does, but deliver nothing: the report's `delivered` counts what passed."""
    return Pipeline(inputs, DiscardSink(), **settings).run()


def run_quietly(pipeline: Pipeline) -> Report:
    """Where there is no summary and no reject file, the error itself must name the row."""
    try:
        return pipeline.run()
    except RowmillError as error:
        if not (error.report and error.report.reasons):
            raise
        first = min(error.report.reasons, key=lambda reason: reason.line)
        detail = f" ({first.detail})" if first.detail else ""
        raise RowmillError(f"{first.source}, line {first.line:,}: {first.kind}{detail}") from error


def make_source(given: Any, **options: Any) -> Source:
    if isinstance(given, Source):
        return given
    if not isinstance(given, str | os.PathLike):
        from rowmill.connectors.records import RecordSource

        return RecordSource(given)
    location = Location(given)
    if is_descriptor(location, options):
        raise UsageError(
            f"{location.text} is a descriptor, which is a program: run it with rowmill rd import, "
            "or from Python as rowmill.descriptor(path)"
        )
    source: Source = source_class(location)(location, **options)
    return source


def source_class(location: Location) -> Any:
    if location.scheme in ("http", "https"):
        from rowmill.connectors.queues.sqs.url import is_queue_url

        if is_queue_url(location):
            return registry.find("source", "sqs")
    return registry.find("source", location.scheme)


def is_descriptor(location: Location, options: Mapping[str, Any]) -> bool:
    return location.scheme == "file" and location.path.lower().endswith(".rd") and "format" not in options


def make_sink(given: Any, *, tables: bool = False, **options: Any) -> Sink[Any]:
    """`tables` says that the source declares tables."""
    if isinstance(given, Sink):
        return given
    location = Location(given)
    partitioned = "partition_by" in options or "partition-by" in options
    is_folder = location.holds_files and (partitioned or location.path.endswith("/"))
    name = _FOLDERS[location.scheme] if is_folder else location.scheme
    if tables and not partitioned and (several := _table_sink(location, options)):
        kind = registry.find("table_sink", several)
    else:
        kind = registry.find("sink", name)
    sink: Sink[Any] = kind(location, **options)
    sink.remake = partial(kind, location, **options)
    return sink


def _with_tsv_as(format: str, sink: Sink[Any]) -> Sink[Any]:
    """Logs have one TSV form. Hive would take a table's header row and quoting for data."""
    if getattr(sink, "format", None) != "tsv" or sink.remake is None:
        return sink
    remake = partial(sink.remake, format=format)
    sink = remake()
    sink.remake = remake
    return sink


def _table_sink(location: Location, options: Mapping[str, Any]) -> str | None:
    """None where the user has named the place of one table, or the sink has no other form."""
    if location.scheme == "file":
        path = location.path
        is_file = not os.path.isdir(path) and (format_of(path) or is_special(path))
        return None if is_file or not path else "folder"
    if "table" in {*options, *location.query} or options.get("format") not in (None, "jsonl"):
        return None
    return location.scheme if location.scheme in registry.built_in("table_sink") else None


def _inputs(given: Any) -> list[Any]:
    """A list is several inputs if it begins with a place or a source, and otherwise it is the records."""
    if isinstance(given, Mapping):
        raise UsageError("an input cannot be one dict: put it in a list")
    several = isinstance(given, list | tuple) and given and isinstance(given[0], str | os.PathLike | Source)
    return list(given) if several else [given]
