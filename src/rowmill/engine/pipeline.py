"""Sources, steps and sinks put together; and `load` and `check`, which do that in one call."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from msgspec import structs

from rowmill.config import registry
from rowmill.config.options import parse_options
from rowmill.connectors.discard import DiscardSink
from rowmill.connectors.files.names import with_part
from rowmill.connectors.files.open_file import OpenFileSource, is_open_file
from rowmill.connectors.read_options import is_download, refuse_unused_options
from rowmill.engine import report_file
from rowmill.engine.commit import new_label, renewed
from rowmill.engine.executors.local import LocalExecutor
from rowmill.engine.follow_options import FollowOptions
from rowmill.engine.ledger import RejectLimit
from rowmill.engine.plan import Plan, Settings, Workers, make_plan
from rowmill.engine.redaction import Redactor
from rowmill.engine.routes import Route
from rowmill.engine.run import Run
from rowmill.engine.watcher import Watcher
from rowmill.formats.base import ReadOptions, format_of
from rowmill.model.errors import RowmillError, UsageError, suggestion
from rowmill.model.protocols import Sink, Source, Step
from rowmill.model.protocols.capabilities import Acknowledging
from rowmill.model.report import Report
from rowmill.model.tables import TableSet
from rowmill.steps.secrets import secrets_of
from rowmill.support.files import is_special
from rowmill.support.location import Location

if TYPE_CHECKING:
    from rowmill.schema.table_schema import SchemaLike

PathOrUrl: TypeAlias = str | os.PathLike[str]
Inputs: TypeAlias = PathOrUrl | Source | Sequence[PathOrUrl | Source] | Iterable[Mapping[str, Any]] | Any
"""What a pipeline reads. `Any` stands for an open file, or a Polars, pandas or Arrow data frame."""
Outputs: TypeAlias = PathOrUrl | Sink[Any] | Route | Sequence[PathOrUrl | Sink[Any] | Route]

SINK_SETTINGS = {"output_format": "format", "for_spreadsheet": "for_spreadsheet"}
SINK_SETTINGS |= {
    name: name
    for name in ("partition_by", "max_partitions", "reload", "skip_loaded", "allow_shrink", "new_columns")
}
_FOR_THE_CHECK = ("extra_columns", "allow_missing")


class Pipeline:
    """Takes every record of `inputs` through `steps` to each of `outputs`.

    An input is a path, a URL, `-`, an open file, an iterable of dicts or a data frame. The other arguments
    mean what the command's flags of the same names mean.
    `schema` is checked after `steps`, but before any `encrypt`
    that ends them, and `source_column` is added after that check.
    With `resume=None` it keeps no checkpoint; with False it keeps one, as the commands do.
    """

    def __init__(
        self,
        inputs: Inputs,
        outputs: Outputs,
        *,
        steps: Sequence[Step] = (),
        schema: SchemaLike | None = None,
        source_column: str | None = None,
        rejects: PathOrUrl | None = None,
        report: PathOrUrl | None = None,
        max_rejects: int | str | None = None,
        limit: int | None = None,
        overwrite: bool = False,
        part: str | None = None,
        workers: Workers = 1,
        cluster: str | None = None,
        rate: float | None = None,
        nested: Literal["native", "json"] = "native",
        detect_types: bool | None = None,
        timeout: float = 30,
        resume: bool | None = None,
        restart: bool = False,
        **options: Any,
    ) -> None:
        _refuse_unknown(options)
        writing = {SINK_SETTINGS[name]: options.pop(name) for name in list(options) if name in SINK_SETTINGS}
        checking = {name: options.pop(name) for name in _FOR_THE_CHECK if name in options}
        following = {name: options.pop(name) for name in FollowOptions.__struct_fields__ if name in options}
        self.settings = Settings(
            rejects=None if rejects is None else os.fspath(rejects),
            report=None if report is None else os.fspath(report),
            max_rejects=None if max_rejects is None else RejectLimit.parse(max_rejects),
            limit=limit,
            overwrite=overwrite,
            workers=workers,
            cluster=cluster,
            rate=rate,
            nested=nested,
            detect_types=detect_types,
            timeout=timeout,
            resume=resume,
            restart=restart,
            following=parse_options(FollowOptions, following, "the run"),
            max_columns=parse_options(ReadOptions, options, "the input").max_columns,
        )
        self.sources = [make_source(given, **options) for given in as_inputs(inputs)]
        tables = table_set(self.sources)
        given_outputs = outputs if isinstance(outputs, list | tuple) else [outputs]
        self.routes = [make_route(given, tables=tables, **writing) for given in given_outputs]
        self.steps = _as_steps(steps)
        if form := next((step.spec.text_format for step in self.steps if step.spec.text_format), None):
            self.routes = [_with_tsv_as(form, route) for route in self.routes]
        refuse_unused_options(as_inputs(inputs), options, form)
        if schema is not None:
            self.steps.insert(self._index_of_check(), registry.find("step", "check")(schema, **checking))
        elif checking:
            raise UsageError(f"--{next(iter(checking)).replace('_', '-')} needs --schema")
        self._check_takes_steps()
        if source_column is not None:
            self._add_source_column(source_column)
        self._check_settings()
        if part is not None:
            self._write_as_part(part)
        self.redactor = Redactor.of(self.sources, self.steps, self.routes)
        self._used = False

    @property
    def sinks(self) -> list[Sink[Any]]:
        return [route.sink for route in self.routes]

    def plan(self) -> Plan:
        """Return the plan by which the pipeline would run."""
        return make_plan(self.sources, self.steps, self.routes, self.settings, self.redactor)

    def run(self, watcher: Watcher | None = None) -> Report:
        """Run the pipeline, once. A failure raises `RowmillError`, whose `report` says what was delivered."""
        return self.start(watcher or Watcher()).execute()

    def start(self, watcher: Watcher) -> Run:
        """Return the pipeline's one run, which has not opened anything yet."""
        if self._used:
            raise UsageError("a pipeline runs once: make a new one")
        self._used = True
        plan = self.plan()
        if not self.settings.cluster:
            return Run(plan, LocalExecutor(plan), watcher)
        executor = registry.import_part("engine.executors.dask.executor", "DaskExecutor", "--cluster")(plan)
        return Run(executor.plan, executor, watcher)

    def reroute(self, routes: Sequence[Route], **settings: Any) -> None:
        """Put other routes in the place of the pipeline's, and change some of its `Settings`."""
        self.redactor = Redactor.of(self.sources, self.steps, routes)
        self.routes, self.settings = list(routes), structs.replace(self.settings, **settings)

    def _index_of_check(self) -> int:
        """Return where the schema's check goes: before any closing `encrypt`, whose tokens break rules."""
        index = len(self.steps)
        while index and secrets_of(last := self.steps[index - 1]).keys:
            if not isinstance(last, registry.find("step", "encrypt")):
                break
            index -= 1
        return index

    def _add_source_column(self, name: str) -> None:
        """Add the field before a check whose schema declares it, and otherwise after the steps."""
        schemas = [step.spec.schema for step in self.steps]
        declaring = (index for index, schema in enumerate(schemas) if schema and schema.field(name))
        self.steps.insert(
            next(declaring, self._index_of_check()), registry.find("step", "source-column")(name)
        )

    def _write_as_part(self, name: str) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,80}", name):
            raise UsageError("--part takes up to 80 letters, digits, _ and -", "part")
        if self.settings.following.follow or self.settings.cluster:
            raise UsageError("--follow and --cluster name their parts themselves: leave out --part", "part")
        if not any(sink.spec.rolls for sink in self.sinks):
            raise UsageError("--part is for an output that is a file or a folder", "part")
        self.routes = [renewed(route, name) if route.sink.spec.rolls else route for route in self.routes]
        for sink in self.sinks:
            if sink.spec.rolls and not sink.name.endswith("/"):
                sink.name = with_part(sink.name, name)

    def _check_takes_steps(self) -> None:
        own = [step for route in self.routes for step in filter(None, [route.where, *route.steps])]
        given = [f"the step {step.label}" for step in (*self.steps, *own) if step.label != "source-column"]
        if any(step.spec.schema for step in self.steps):
            given = ["--schema"]
        if self.settings.limit is not None:
            given = ["--limit"]
        for source in self.sources:
            if given and not source.spec.takes_steps:
                raise UsageError(f"{given[0]} cannot tell the tables of {source.name} apart: name one table")

    def _check_settings(self) -> None:
        settings = self.settings
        if not self.routes:
            raise UsageError("a pipeline needs at least one output")
        if any(route.otherwise for route in self.routes) and not any(route.where for route in self.routes):
            raise UsageError("where: otherwise takes what other sinks' conditions do not, and none has one")
        if settings.resume and settings.restart:
            raise UsageError("--resume carries on, and --restart runs from the top: choose one")
        if settings.detect_types and (settings.following.follow or settings.cluster):
            raise UsageError(
                "--detect-types must see every cell, which --follow and --cluster cannot: give a --schema",
                "detect_types",
            )
        if len(self.sources) > 1 and any(source.incremental for source in self.sources):
            raise UsageError("a source with a cursor must be the run's one input: give each its own run")
        if settings.following.follow:
            first = self.sources[0]
            if len(self.sources) > 1 or not (first.incremental or first.spec.source_id is None):
                raise UsageError(
                    "--follow takes one input, which is a queue or a pipe, or a database with cursor=",
                    "follow",
                )
            self.routes = [renewed(route, new_label()) for route in self.routes]
        elif settings.following != FollowOptions():
            raise UsageError("--roll-seconds and --roll-mib need --follow")
        if settings.limit is not None:
            self._check_limit(settings.limit)
        if settings.report is not None:
            report_file.check_name(settings.report)
        if (workers := settings.workers) != "auto" and not (isinstance(workers, int) and workers >= 1):
            raise UsageError(f"--workers takes a number from 1, or auto; not {workers}", "workers")
        if settings.nested not in ("native", "json"):
            raise UsageError(f"nested must be native or json, not {settings.nested}", "nested")
        for name, value in (("rate", settings.rate), ("timeout", settings.timeout)):
            if value is not None and not 0 < value < 1e9:
                raise UsageError(f"--{name} takes a number above 0; not {value}", name)

    def _check_limit(self, limit: int) -> None:
        if type(limit) is not int or limit < 1:
            raise UsageError(f"--limit takes a whole number from 1; not {limit}", "limit")
        if len(self.sources) > 1 and any(isinstance(source, Acknowledging) for source in self.sources):
            raise UsageError("--limit takes a queue only as the run's one input", "limit")


def route(
    output: PathOrUrl | Sink[Any], where: str | None = None, steps: Sequence[Step] = (), **options: Any
) -> Route:
    """Return an output that takes only some of the records, or has steps of its own.

    Args:
        output: A path or a URL.
        where: A SQL condition; or `otherwise`, for the records that no other output's condition keeps.
        steps: Steps for this output's records alone, after the pipeline's.
        options: The sink's options, as in a pipeline file, such as `format` or `partition_by`.

    Example:
        europe, rest = rowmill.route("eu.csv", "region = 'EU'"), rowmill.route("rest.csv", "otherwise")
        rowmill.load("orders.csv", [europe, rest])
    """
    return with_routing(make_route(output, **options), where, steps)


def with_routing(plain: Route, where: str | None, steps: Sequence[Step]) -> Route:
    """Return a route with a condition, which is SQL or `otherwise`, and with steps of its own."""
    otherwise = where is not None and where.strip().lower() == "otherwise"
    condition = None if where is None or otherwise else registry.find("step", "filter")(where)
    return structs.replace(plain, where=condition, otherwise=otherwise, steps=_as_steps(steps))


def _as_steps(given: Sequence[Step]) -> list[Step]:
    for step in given:
        if not isinstance(step, Step):
            raise UsageError(f"{step!r} is not a step: wrap a function in rowmill.apply or rowmill.rowfilter")
    return list(given)


def _refuse_unknown(options: Iterable[str]) -> None:
    known = {
        *SINK_SETTINGS,
        *_FOR_THE_CHECK,
        *FollowOptions.__struct_fields__,
        *ReadOptions.__struct_fields__,
    }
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
    """Run a pipeline that has no summary and no reject file, so that an error must name the bad row."""
    try:
        return pipeline.run()
    except RowmillError as error:
        if not (error.report and error.report.reasons):
            raise
        first = min(error.report.reasons, key=lambda reason: reason.line)
        detail = f" ({first.detail})" if first.detail else ""
        raise RowmillError(f"{first.source}, line {first.line:,}: {first.kind}{detail}") from error


def make_source(given: Any, **options: Any) -> Source:
    """Build the source for one input, which is anything that `Pipeline` takes as one."""
    if isinstance(given, Source):
        return given
    if not is_download(given):  # no other source may hold, store or send a header's secret
        options = {name: each for name, each in options.items() if name.replace("-", "_") != "http_header"}
    if is_open_file(given):
        return OpenFileSource(given, **options)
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
    """Return the class of source that reads a location."""
    if location.scheme in ("http", "https"):
        from rowmill.support.sqs_url import is_queue_url

        if is_queue_url(location):
            return registry.find("source", "sqs")
    return registry.find("source", location.scheme)


def is_descriptor(location: Location, options: Mapping[str, Any]) -> bool:
    return location.scheme == "file" and location.path.lower().endswith(".rd") and "format" not in options


def table_set(sources: Sequence[Source]) -> TableSet:
    """Return what tables the sources have, which must be the same for all."""
    if len(kinds := {source.spec.tables for source in sources}) > 1:
        raise UsageError("a source of declared tables cannot share a pipeline with other inputs")
    return next(iter(kinds), "one")


def make_route(given: Any, *, tables: TableSet = "one", **options: Any) -> Route:
    """Build the route to an output that takes every record of a source with these `tables`."""
    if isinstance(given, Route | Sink):
        return given if isinstance(given, Route) else Route(sink=given)
    location = Location(given)
    partitioned = "partition_by" in options or "partition-by" in options
    is_folder = location.holds_files and (partitioned or location.path.endswith("/"))
    if tables != "one" and not partitioned and _keeps_tables_apart(location, options):
        is_folder, options["tables"] = location.scheme == "file", tables
    elif tables == "named" and is_folder and not partitioned:  # a remote one
        options["tables"] = tables
    kind = registry.find("sink", "folder" if is_folder else location.scheme)
    factory = partial(kind, location, **options)
    return Route(sink=factory(), factory=factory)


def _with_tsv_as(format: str, route: Route) -> Route:
    """Return a TSV route in the logs' own form. Hive would take a header row and quoting for data."""
    if getattr(route.sink, "format", None) != "tsv" or route.factory is None:
        return route
    return structs.replace(route, factory=partial(route.factory, format=format)).remade()


def _keeps_tables_apart(location: Location, options: Mapping[str, Any]) -> bool:
    """Whether a location is a whole folder, database or stream, and so its sink takes `tables`."""
    if location.scheme == "file":
        path = location.path
        return os.path.isdir(path) or bool(path and not format_of(path) and not is_special(path))
    if "table" in {*options, *location.query} or options.get("format") not in (None, "jsonl"):
        return False
    return location.scheme in ("stdio", *registry.DIALECTS)


def as_inputs(given: Any) -> list[Any]:
    """Return a list of inputs.

    A given list is several inputs if it begins with a path, a URL, a file or a source, and otherwise it is
    one input of records.
    """
    if isinstance(given, Mapping):
        raise UsageError("an input cannot be one dict: put it in a list")
    first = given[0] if isinstance(given, list | tuple) and given else None
    several = isinstance(first, str | os.PathLike | Source) or is_open_file(first)
    return list(given) if several else [given]
