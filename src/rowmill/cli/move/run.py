"""The settings of `move`, turned into an ordinary pipeline."""

from collections.abc import Callable
from typing import Any

from rowmill.cli.move.log import MoveLog
from rowmill.config import registry
from rowmill.config.options import option_names
from rowmill.connectors.files.file_sink import OneFileSink
from rowmill.connectors.files.line_range import LineRange
from rowmill.engine.pipeline import Pipeline, source_class
from rowmill.model.errors import UsageError
from rowmill.model.protocols import Sink, Source
from rowmill.model.protocols.capabilities import Acknowledging
from rowmill.steps.senzing import SenzingRule
from rowmill.storage.compression import by_ending
from rowmill.support import interrupts
from rowmill.support.files import is_special
from rowmill.support.location import Location

_SENZING_ROUTE = {
    "exchange": "senzing-rabbitmq-exchange",
    "queue-name": "senzing-rabbitmq-queue",
    "routing-key": "senzing.records",
}
_FOR_THE_PIPELINE = (
    "rejects",
    "report",
    "max_rejects",
    "limit",
    "overwrite",
    "workers",
    "rate",
    "timeout",
    "resume",
    "restart",
)
_FOR_THE_READER = ("encoding", "max_record_bytes", "max_depth")


def run(settings: dict[str, Any], configuration: tuple[str, list[str]] | None, notices: list[str]) -> int:
    log = MoveLog(settings)

    def build() -> Pipeline:
        if configuration:
            log.show_configuration(*configuration)
        for notice in notices:
            log.notice(notice)
        log.show_settings()
        shared = {name: settings[name] for name in _FOR_THE_PIPELINE if name in settings}
        pipeline = Pipeline(_source(settings), _sink(settings, log.notice), steps=[SenzingRule()], **shared)
        log.to_queue = not isinstance(pipeline.sinks[0], OneFileSink)
        interrupts.sleep(min(settings["delay_in_seconds"], 10**9))
        return pipeline

    return log.run(build)


def _source(settings: dict[str, Any]) -> Source:
    location = Location(settings["input_url"] or "-")
    part = source_class(location)
    options = {name: settings[name] for name in _FOR_THE_READER if name in settings}
    if location.scheme != "stdio":
        # The original tries JSONL first, by name or by type.
        given = settings["input_file_type"].upper()
        compression = _compression(location, given, "input")
        if location.scheme == "file" and compression in ("gzip", "none"):
            options["gzip"] = compression == "gzip" and given != "JSONL"
    if location.holds_files:
        options["hive"] = False  # a line is moved as it stands, whatever its folder is called
    source: Source = part(location, format="jsonl", **options)
    first, last = max(settings["record_min"], 1), settings["record_max"]
    if isinstance(source, Acknowledging) and (first > 1 or last > 0):
        raise UsageError("--record-min and --record-max are lines of a file, which a queue does not have")
    if 0 < last < first:
        raise UsageError(f"--record-min {first} is past --record-max {last}, which is a line, not a count")
    return LineRange(source, first, last if last > 0 else None) if first > 1 or last > 0 else source


def _sink(settings: dict[str, Any], notify: Callable[[str], None]) -> Sink[Any]:
    location = Location(settings["output_url"] or "-")
    part = registry.find("sink", location.scheme)
    if location.scheme in (*registry.DIALECTS, "lookup") or location.scheme.startswith("devo"):
        raise UsageError("move does not write to a database: use rowmill load")
    options: dict[str, Any] = {}
    if location.holds_files:
        file_type = "JSONL" if is_special(location.path) else settings["input_file_type"].upper()
        options = {"format": "jsonl", "compression": _compression(location, file_type, "output")}
        options["allow_shrink"] = settings.get("allow_shrink", False)
    elif location.is_url:
        known = {name.replace("-", "_") for name in option_names(part.Options)}
        for name, value in location.query.items():
            if name.replace("-", "_") in known or location.scheme == "kafka":  # which checks its own
                options[name.replace("_", "-")] = value
            else:
                notify(f"ignoring the unknown parameter {name} in the output URL")
        location.url = location.url._replace(query="")
        if location.scheme in ("amqp", "amqps") and not (
            options.get("queue-name") or options.get("exchange")
        ):
            options = _SENZING_ROUTE | {name: value for name, value in options.items() if value}
    sink: Sink[Any] = part(location, **options)
    return sink


def _compression(location: Location, file_type: str, role: str) -> str:
    """The name decides; --input-file-type speaks only for a name that says nothing."""
    for ending, compression in {"jsonl": "none", "gz": "gzip"}.items():
        if location.path.endswith(ending):
            return compression
    if named := by_ending(location.path):
        return named.name
    if file_type not in ("JSONL", "GZ"):
        raise UsageError(
            f"the {role} {location} ends in neither jsonl nor gz: "
            "rename it, or pass --input-file-type JSONL or GZ"
        )
    return "gzip" if file_type == "GZ" else "none"
