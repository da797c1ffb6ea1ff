"""Refusing a reading option that applies to none of a run's inputs, and so would be ignored."""

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rowmill.config.options import parse_options
from rowmill.config.registry import is_database
from rowmill.connectors.files.open_file import is_open_file, name_of
from rowmill.formats.base import ReadOptions, format_of, reader_format
from rowmill.formats.option_use import require_use
from rowmill.model.errors import UsageError
from rowmill.storage.archives import kinds as archives
from rowmill.support.files import is_special
from rowmill.support.location import Location, origin_of
from rowmill.support.sqs_url import is_queue_url

_QUEUE_SCHEMES = ("amqp", "amqps", "kafka", "sqs")


def refuse_unused_options(
    inputs: Sequence[Any], given: Mapping[str, Any], text_format: str | None = None
) -> None:
    """Raises `UsageError` if one of the `given` reading options applies to none of `inputs`.

    `text_format` is the first step's. An input of unknown kind, such as a plug-in's, may use any option.
    """
    reading = {name: given[name] for name in given if name.replace("-", "_") in ReadOptions.__struct_fields__}
    options = parse_options(ReadOptions, reading, "the input")
    if options.http_header:
        _require_one_origin(inputs)
    require_use(options, (kind for each in inputs for kind in _kinds_of(each, options, text_format)))


def is_download(given: Any) -> bool:
    """Whether an input is fetched over HTTP, and so takes `http_header`."""
    if not isinstance(given, str | os.PathLike):
        return False
    location = Location(given)
    return location.scheme in ("http", "https") and not is_queue_url(location)


def _require_one_origin(inputs: Sequence[Any]) -> None:
    """A header is likely to be one server's secret."""
    origins = {origin_of(Location(each).text) for each in inputs if is_download(each)}
    if not origins:
        raise UsageError("--http-header applies only to an HTTP or HTTPS input: leave it out", "http-header")
    if len(origins) > 1:
        raise UsageError(
            "--http-header would go to several servers: give each source its own in a pipeline file",
            "http-header",
        )


def _kinds_of(given: Any, options: ReadOptions, text_format: str | None) -> Iterator[str | None]:
    """The kind of each file or queue that an input names; None where that is not known before it is read."""

    def kind_of(path: str) -> str | None:
        is_archive = options.members or archives.by_ending(path)
        return None if is_archive and not options.format else reader_format(path, options, text_format)

    if is_open_file(given):
        yield kind_of(name_of(given))
        return
    if not isinstance(given, str | os.PathLike):
        yield "object"
        return
    location = Location(given)
    is_web = location.scheme in ("http", "https")
    if location.scheme in _QUEUE_SCHEMES or (is_web and is_queue_url(location)):
        yield "queue"
    elif is_web and not (options.format or format_of(location.path)):
        yield None  # the answer tells
    elif is_web or location.scheme == "stdio":
        yield kind_of(location.path)
    elif location.scheme == "lookup":
        yield "lookup"
    elif not location.holds_files:
        yield "database" if is_database(location.scheme) else None
    elif options.format or options.members or format_of(location.path) or _is_pipe(location):
        yield kind_of(location.path)
    elif location.scheme == "file":
        paths = glob.glob(location.path, recursive=True)
        yield from (kind_of(path) for path in paths if format_of(path) or archives.by_ending(path))
    else:
        yield None


def _is_pipe(location: Location) -> bool:
    return location.scheme == "file" and is_special(location.path)
