"""A pipeline as a YAML file. All of it is checked before any record moves."""

import os
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from rowmill.config import registry
from rowmill.config.document import Document, Setting
from rowmill.config.options import option_names, parse_options
from rowmill.connectors.discard import DiscardSink
from rowmill.connectors.read_options import refuse_unused_options
from rowmill.engine.follow_options import FollowOptions
from rowmill.engine.pipeline import (
    Pipeline,
    as_inputs,
    is_descriptor,
    make_route,
    make_source,
    table_set,
    with_routing,
)
from rowmill.engine.routes import Route
from rowmill.formats.base import ReadOptions
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.protocols import Step
from rowmill.model.tables import TableSet
from rowmill.support.location import LOCAL_DATABASES, Location

_LOCATION_KEYS = ("path", "url")
_ROUTING_KEYS = ("where", "steps")


class PipelineOptions(FollowOptions, frozen=True, kw_only=True):
    source: Annotated[
        Any, Meta(description="A path or URL, or path: or url: with options; or a list of those.")
    ]
    steps: Annotated[list[Any], Meta(description="What is done to each record, in order.")] = []  # noqa: RUF012
    sink: Annotated[Any, Meta(description="A path or URL, or path: or url: with options.")] = None
    sinks: Annotated[
        list[Any], Meta(description="Several sinks. Each gets every record, or those of its where.")
    ] = []  # noqa: RUF012
    source_column: Annotated[
        str | None, Meta(description="A field to add, after the steps, with where each record came from.")
    ] = None
    rejects: Annotated[str | None, Meta(description="Where rejects go.")] = None
    report: Annotated[str | None, Meta(description="A .json or .html file.")] = None
    max_rejects: Annotated[int | str | None, Meta(description="A count, or a share such as 1%.")] = None
    limit: Annotated[int | None, Meta(description="Read only the first so many records.")] = None
    overwrite: Annotated[bool, Meta(description="Replace output files that exist.")] = False
    workers: Annotated[int | str, Meta(description="A number of processes, or auto.")] = "auto"
    cluster: Annotated[str | None, Meta(description="A Dask scheduler, as tcp://HOST:PORT.")] = None
    nested: Annotated[
        Literal["native", "json"],
        Meta(description="How tables hold arrays and objects. Default: native."),
    ] = "native"
    detect_types: Annotated[
        bool | None, Meta(description="Find the types of text. Default: for outputs that have types.")
    ] = None
    rate: Annotated[float | None, Meta(description="At most this many records a second.")] = None
    timeout: Annotated[float, Meta(description="Seconds for which a server may fail to answer.")] = 30


def read_pipeline(path: str | os.PathLike[str], **overrides: Any) -> Pipeline:
    """Return the pipeline that a YAML file describes.

    Args:
        path: The pipeline file.
        overrides: Settings that beat the file's. `source` is an input in place of its sources. `sink` is an
            output, or a list of them, in place of its sinks; with an empty list nothing is delivered.

    Example:
        rowmill.read_pipeline("orders.yaml", source=[{"id": 1}], sink="trial.jsonl").run()
    """
    outputs = overrides.pop("sink", None)
    document = Document.read(os.fspath(path))
    root = Setting(document, (), document.data, os.path.dirname(path))
    with document.at():
        if not isinstance(root.value, dict):
            raise UsageError("this is not a pipeline file: write source: INPUT and sink: OUTPUT, a line each")
        parts = ("source", "steps", "sink", "sinks")
        given = {
            name: root.inner(name).value if name in parts else root.inner(name).with_environment()
            for name in root.mapping()
        }
        chosen = parse_options(PipelineOptions, {"source": None} | given, "a pipeline")
        if not chosen.source:
            raise UsageError("a pipeline needs a source: add source: with a path or URL", "source")
        if not chosen.sink and not chosen.sinks and outputs is None:
            raise UsageError("a pipeline needs a sink: add sink: with a path or URL")
    writing: dict[str, Any] = {
        name: overrides.pop(name)
        for name in ("reload", "skip_loaded", "allow_shrink", "new_columns", "for_spreadsheet")
        if name in overrides
    }
    own_sources, instead = root.inner("source").items(), overrides.pop("source", None)
    if instead is None:
        sources = [_part(each, partial(_source, root.folder)) for each in own_sources]
    else:
        sources = [_in_place_of(own_sources[0], each) for each in as_inputs(instead)]
    steps = [_step(each) for each in root.inner("steps").items()]
    tables = table_set(sources)
    declared = [each for name in ("sink", "sinks") for each in root.inner(name).items()]
    if outputs is None:
        sinks = [_route(each, tables, writing) for each in declared]
    else:
        given_outputs = outputs if isinstance(outputs, list | tuple) else [outputs]
        sinks = _replaced(declared, [_output(each, writing, tables=tables) for each in given_outputs])
    for name in writing:
        if not any(each.factory and name in each.sink.Options.__struct_fields__ for each in sinks):
            raise UsageError(
                f"--{name.replace('_', '-')} applies to no sink of {document.name}: leave it out"
            )
    settings = {name: value for name, value in msgspec.structs.asdict(chosen).items() if name not in parts}
    settings |= {
        name: os.path.join(root.folder, settings[name]) for name in ("rejects", "report") if settings[name]
    }
    with document.at():
        pipeline = Pipeline(sources, sinks, steps=steps, **settings | overrides)
    pipeline.settings = msgspec.structs.replace(pipeline.settings, pipeline_file=os.path.realpath(path))
    return pipeline


def _route(setting: Setting, tables: TableSet, flags: dict[str, Any]) -> Any:
    """Build a sink's route.

    Its `where` and `steps` are code, so no environment variable is expanded there.
    """
    options = setting.value
    if isinstance(options, dict):
        options = {name: each for name, each in options.items() if name not in _ROUTING_KEYS}
    make = partial(_output, flags=flags, tables=tables)
    return _routed_as(setting, _part(msgspec.structs.replace(setting, value=options), make))


def _output(given: Any, /, flags: dict[str, Any], **options: Any) -> Route:
    """Build the route to an output, with those of the command's `flags` that its sink has."""
    if flags and isinstance(given, str | os.PathLike):
        known = option_names(registry.find("sink", Location(given).scheme).Options)
        options |= {name: value for name, value in flags.items() if name.replace("_", "-") in known}
    return make_route(given, **options)


def _replaced(declared: list[Setting], outputs: list[Route]) -> list[Any]:
    """Put `outputs` in the place of a file's sinks, whose `where` and `steps` stay: they may encrypt."""
    if not any(isinstance(each.value, dict) and each.value.keys() & _ROUTING_KEYS for each in declared):
        return outputs or [make_route(DiscardSink())]
    outputs = outputs or [make_route(DiscardSink()) for _ in declared]
    if len(outputs) != len(declared) or not all(each.is_plain for each in outputs):
        raise UsageError(
            f"the sinks of {declared[0].document.name} keep their where and steps: "
            f"give one plain --sink for each, in order ({len(declared)} in all)"
        )
    return list(map(_routed_as, declared, outputs))


def _routed_as(setting: Setting, plain: Route) -> Route:
    """Give a route the `where` and `steps` of a file's sink."""
    if not isinstance(setting.value, dict):
        return plain
    steps = [_step(each) for each in setting.inner("steps").items()]
    with setting.document.at(*setting.path, "where"):
        route = with_routing(
            plain, setting.inner("where").texts(str) if "where" in setting.value else None, steps
        )
    if route.where:
        route.where.label = f"{setting.document.place(*setting.path, 'where')}: where"
    return route


def _part(setting: Setting, make: Any) -> Any:
    """Build a source or a route, by calling `make` with the setting's path or URL and its options."""
    with setting.document.at(*setting.path):
        given = setting.with_environment()
        options = dict(given) if isinstance(given, dict) else {"path": given}
        urls = [options.pop(key) for key in _LOCATION_KEYS if key in options]
        if len(urls) != 1 or not isinstance(urls[0], str):
            raise UsageError("a source or sink is a path or a URL, or has one under path or url")
        return make(_beside(urls[0], setting.folder), **options)


def _source(folder: str, url: str, /, **options: Any) -> Any:
    """Build a file's source. A pipeline file is a program, so it may run a descriptor."""
    if not is_descriptor(location := Location(url), options):
        source = make_source(url, **options)
        refuse_unused_options([url], options)
        return source
    if isinstance(options.get("inputs"), str):
        options["inputs"] = os.path.join(folder, options["inputs"])
    return registry.find("source", "descriptor")(location.path, **options)


def _in_place_of(source: Setting, given: Any) -> Any:
    """Build a source with the options of a file's own, whose path or URL is not looked at.

    Exported rejects have their header on the first line, and no footer or other sheet. An HTTP header is
    for the file's own URL.
    """
    spent = (*_LOCATION_KEYS, "http-header", "header-row", "skip-footer", "sheet", "records-key", "members")
    declared = source.value if isinstance(source.value, dict) else {}
    kept = {name: each for name, each in declared.items() if name.replace("_", "-") not in spent}
    with source.document.at(*source.path):
        return make_source(given, **msgspec.structs.replace(source, value=kept).with_environment())


def _beside(url: str, folder: str) -> str:
    """Return a path or URL in which a relative path starts from the pipeline file's folder."""
    from glob import escape
    from urllib.parse import quote

    location = Location(url)
    if location.scheme in LOCAL_DATABASES and folder and not location.url.path.startswith("//"):
        return f"{location.scheme}:///{quote(os.path.join(folder, location.path[1:]))}?{location.url.query}"
    if location.is_url or location.scheme != "file":
        return location.text
    return os.path.join(escape(folder) if escape(location.text) != location.text else folder, location.text)


def _step(setting: Setting) -> Step:
    with setting.document.at(*setting.path):
        if isinstance(setting.value, str):
            name, inner = setting.value, Setting(setting.document, setting.path, None, setting.folder)
        elif isinstance(setting.value, dict) and len(setting.value) == 1:
            inner = setting.inner(name := next(iter(setting.value)))
        else:
            raise UsageError(
                "a step is one name with its settings, such as - select: [id, name]; check the indent"
            )
        kind = registry.find("step", name)
    with setting.document.at(*inner.path):
        step: Step = kind.from_file(inner)
    step.label = f"{setting.document.place(*setting.path)}: {name}"
    return step


def _installed(kind: registry.Kind) -> dict[str, Any]:
    parts = {}
    for name in registry.built_in(kind):
        with suppress(RowmillError):  # its extra is missing
            parts[name] = registry.find(kind, name)
    return parts


def json_schema() -> dict[str, Any]:
    """Return the JSON Schema of pipeline files, for editors. Each part's options come from its struct."""
    sinks, steps = {sink.Options for sink in _installed("sink").values()}, _installed("step")
    kinds = [
        PipelineOptions,
        ReadOptions,
        descriptor := registry.find("source", "descriptor").Options,
        *sorted(sinks, key=lambda kind: kind.__name__),
        *(step.Options for step in steps.values()),
    ]
    schemas, definitions = msgspec.json.schema_components(kinds)
    text = {"type": "string"}

    def location_schema(options: list[type]) -> dict[str, Any]:
        known = {
            name: each for kind in options for name, each in definitions[kind.__name__]["properties"].items()
        }
        mapping = {"type": "object", "properties": dict.fromkeys(_LOCATION_KEYS, text) | known}
        return {"anyOf": [text, mapping | {"additionalProperties": ReadOptions not in options}]}

    described = {
        name: each | {"description": step.__doc__}
        for (name, step), each in zip(steps.items(), schemas[-len(steps) :], strict=True)
    }
    step = {"type": "object", "properties": described, "additionalProperties": False, "maxProperties": 1}
    source, sink = location_schema([ReadOptions, descriptor]), location_schema(kinds[3 : -len(steps)])
    root = definitions.pop("PipelineOptions")
    root["properties"]["source"]["anyOf"] = [source, {"type": "array", "items": source}]
    root["properties"]["sink"] |= sink
    root["properties"]["sinks"]["items"] = sink
    root["properties"]["steps"]["items"] = {"anyOf": [{"enum": ["senzing"]}, step]}
    sink["anyOf"][1]["properties"] |= {
        "where": text | {"description": "A SQL condition, or otherwise."},
        "steps": root["properties"]["steps"] | {"description": "Steps for this sink's records alone."},
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **root,
        "title": "rowmill pipeline",
        "$defs": definitions,
    }
