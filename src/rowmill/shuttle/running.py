"""Verifying, converting and decrypting logs, each in one call."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, Literal

from msgspec import structs

from rowmill.connectors.discard import DiscardSink
from rowmill.engine.pipeline import Inputs, Outputs, Pipeline, make_route
from rowmill.engine.routes import Route
from rowmill.formats.base import format_of
from rowmill.model.errors import UsageError
from rowmill.model.protocols import Sink, Step
from rowmill.model.report import Report
from rowmill.shuttle.loading import load_log_schema
from rowmill.shuttle.logs.step import Logs
from rowmill.steps.encryption import Encrypt
from rowmill.steps.secrets import Secrets
from rowmill.support.keys import KeyFile, KeyRing
from rowmill.support.location import Location

_FOR_SINKS = ("output_format", "max_partitions", "reload", "skip_loaded", "allow_shrink")


def logs_pipeline(
    work: Literal["verify", "convert", "decrypt"],
    schema: Any,
    inputs: Inputs,
    output: Outputs = (),
    *,
    key_file: KeyFile | KeyRing | None = None,
    steps: Sequence[Step] = (),
    **settings: Any,
) -> Pipeline:
    """`steps` see the verified logs in clear."""
    keys = key_file if key_file is None or isinstance(key_file, KeyRing) else KeyRing.read(key_file)
    loaded = load_log_schema(schema)
    encrypts = work == "convert" and bool(loaded.encrypted)
    if encrypts and keys is None:
        raise UsageError(
            f"the schema marks {', '.join(loaded.encrypted)} for encryption: pass --key-file. "
            "rowmill shuttle keygen makes one"
        )
    writing = {name: settings.pop(name) for name in _FOR_SINKS if name in settings}
    outputs = output if isinstance(output, list | tuple) else [output]
    routes = (
        [Route(sink=DiscardSink())] if work == "verify" else [log_route(each, **writing) for each in outputs]
    )
    needs_records = steps or encrypts or str(settings.get("report")).lower().endswith(".html")
    as_lines = not needs_records and all(
        route.is_plain and (isinstance(route.sink, DiscardSink) or _takes_lines(route.sink))
        for route in routes
    )
    logs = Logs(loaded, keys, as_lines=as_lines)
    paths = [*(keys.paths if keys else ()), *([os.fspath(schema)] if _is_location(schema) else ())]
    logs.spec = structs.replace(logs.spec, paths=paths)
    if work == "decrypt":
        logs.secrets = Secrets(keys=keys, reveals=True)
    all_steps = [logs, *steps, *([Encrypt(key_file=keys)] if encrypts and keys else [])]
    return Pipeline(inputs, routes, steps=all_steps, **settings)


def verify_logs(schema: Any, inputs: Inputs, **settings: Any) -> Report:
    """Check every log against a log schema, and deliver nothing. The settings are the command's flags."""
    return logs_pipeline("verify", schema, inputs, **settings).run()


def convert_logs(schema: Any, inputs: Inputs, output: Outputs, **settings: Any) -> Report:
    """Verify every log, encrypt its marked fields with `key_file`, and deliver it."""
    return logs_pipeline("convert", schema, inputs, output, **settings).run()


def decrypt_logs(
    schema: Any, inputs: Inputs, output: Outputs, *, key_file: KeyFile, **settings: Any
) -> Report:
    """Deliver logs that `convert_logs` wrote, with their marked fields in clear and of their own types."""
    return logs_pipeline("decrypt", schema, inputs, output, key_file=key_file, **settings).run()


def log_route(output: Any, output_format: str | None = None, **options: Any) -> Route:
    """A file, a folder or stdout gets TSV lines, unless its name or the format says otherwise."""
    if _is_location(output) and (location := Location(output)).scheme in ("file", "s3", "stdio"):
        if location.scheme == "file" and os.path.isdir(location.path):
            output = os.path.join(location.path, "")
        chosen = output_format or format_of(location.path) or "tsv"
        output_format = "logs" if chosen == "tsv" else chosen
    if output_format:
        options["format"] = output_format
    return make_route(output, **options)


def _takes_lines(sink: Sink[Any]) -> bool:
    return getattr(sink, "format", None) == "logs"


def _is_location(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)
