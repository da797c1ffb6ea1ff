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
from rowmill.connectors.read_options import refuse_unused_options
from rowmill.engine.follow_options import FollowOptions
from rowmill.engine.pipeline import Pipeline, is_descriptor, make_route, make_source, with_routing
from rowmill.formats.base import ReadOptions
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.protocols import Step
from rowmill.support.location import Location

_PLACE_KEYS = ("path", "url")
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
    rejects: Annotated[str | None, Meta(description="Where rejects go.")] = None
    report: Annotated[str | None, Meta(description="A .json or .html file.")] = None
    max_rejects: Annotated[int | str | None, Meta(description="A count, or a share such as 1%.")] = None
    overwrite: Annotated[bool, Meta(description="Replace output files that exist.")] = False
    workers: Annotated[int | str, Meta(description="A number of processes, or auto.")] = "auto"
    cluster: Annotated[str | None, Meta(description="A Dask scheduler, as tcp://HOST:PORT.")] = None
    nested: Annotated[
        Literal["native", "json"],
        Meta(description="How tables hold arrays and objects. Default: native."),
    ] = "native"
    rate: Annotated[float | None, Meta(description="At most this many records a second.")] = None
    timeout: Annotated[float, Meta(description="Seconds for which a server may fail to answer.")] = 30


def read_pipeline(path: str | os.PathLike[str], **overrides: Any) -> Pipeline:
    """The pipeline that a YAML file describes. `overrides` are settings that beat the file's."""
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
        if not chosen.sink and not chosen.sinks:
            raise UsageError("a pipeline needs a sink: add sink: with a path or URL")
    writing: dict[str, Any] = {
        name: overrides.pop(name) for name in ("reload", "skip_loaded", "allow_shrink") if name in overrides
    }
    places, instead = root.inner("source").items(), overrides.pop("source", None)
    if instead is None:
        sources = [_part(each, partial(_source, root.folder), {}) for each in places]
    else:  # it is read as the first would have been
        sources = [_part(each, partial(_in_place_of, os.fspath(instead)), {}) for each in places[:1]]
    steps = [_step(each) for each in root.inner("steps").items()]
    has_tables = any(source.spec.declares_tables for source in sources)
    sinks = [
        _route(each, has_tables, writing) for name in ("sink", "sinks") for each in root.inner(name).items()
    ]
    for name in writing:
        if not any(name in each.sink.Options.__struct_fields__ for each in sinks):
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


def _route(setting: Setting, has_tables: bool, flags: dict[str, Any]) -> Any:
    """A sink's `where` and `steps` are code, in which no variable of the environment is expanded."""
    make = partial(make_route, tables=has_tables)
    if not isinstance(setting.value, dict):
        return _part(setting, make, flags)
    options = {name: each for name, each in setting.value.items() if name not in _ROUTING_KEYS}
    plain = _part(msgspec.structs.replace(setting, value=options), make, flags)
    steps = [_step(each) for each in setting.inner("steps").items()]
    with setting.document.at(*setting.path, "where"):
        route = with_routing(
            plain, setting.inner("where").texts(str) if "where" in setting.value else None, steps
        )
    if route.where:
        route.where.label = f"{setting.document.place(*setting.path, 'where')}: where"
    return route


def _part(setting: Setting, make: Any, flags: dict[str, Any]) -> Any:
    with setting.document.at(*setting.path):
        given = setting.with_environment()
        options = dict(given) if isinstance(given, dict) else {"path": given}
        places = [options.pop(key) for key in _PLACE_KEYS if key in options]
        if len(places) != 1 or not isinstance(places[0], str):
            raise UsageError("a source or sink is a path or a URL, or has one under path or url")
        place = _beside(places[0], setting.folder)
        if flags:
            known = option_names(registry.find("sink", Location(place).scheme).Options)
            options |= {name: value for name, value in flags.items() if name.replace("_", "-") in known}
        return make(place, **options)


def _source(folder: str, place: str, /, **options: Any) -> Any:
    """A pipeline file is a program, so it may run a descriptor."""
    if not is_descriptor(location := Location(place), options):
        source = make_source(place, **options)
        refuse_unused_options([place], options)
        return source
    if isinstance(options.get("inputs"), str):
        options["inputs"] = os.path.join(folder, options["inputs"])
    return registry.find("source", "descriptor")(location.path, **options)


def _in_place_of(place: str, _replaced: str, /, **options: Any) -> Any:
    """Exported rejects have their header on the first line, and no footer or other sheet."""
    spent = ("header-row", "skip-footer", "sheet", "records-key")
    return make_source(
        place, **{name: each for name, each in options.items() if name.replace("_", "-") not in spent}
    )


def _beside(place: str, folder: str) -> str:
    """Relative paths start from the pipeline file's folder."""
    from glob import escape
    from urllib.parse import quote

    location = Location(place)
    if location.scheme == "sqlite" and folder and not location.url.path.startswith("//"):
        return f"sqlite:///{quote(os.path.join(folder, location.path[1:]))}?{location.url.query}"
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
    """For editors. Every part's options come from its own struct."""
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

    def place(options: list[type]) -> dict[str, Any]:
        known = {
            name: each for kind in options for name, each in definitions[kind.__name__]["properties"].items()
        }
        mapping = {"type": "object", "properties": dict.fromkeys(_PLACE_KEYS, text) | known}
        return {"anyOf": [text, mapping | {"additionalProperties": ReadOptions not in options}]}

    described = {
        name: each | {"description": step.__doc__}
        for (name, step), each in zip(steps.items(), schemas[-len(steps) :], strict=True)
    }
    step = {"type": "object", "properties": described, "additionalProperties": False, "maxProperties": 1}
    source, sink = place([ReadOptions, descriptor]), place(kinds[3 : -len(steps)])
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
