"""Outputs that are added to, segment after segment, by a process with another working folder."""

import os
import re
import sys
from typing import Any
from urllib.parse import quote, unquote

from rowmill.model.errors import UsageError
from rowmill.model.protocols import Context, Sink
from rowmill.shuttle.running import log_route
from rowmill.support.files import is_special
from rowmill.support.location import LOCAL_DATABASES, Location

TIMEOUT = 10
"""Seconds for which one attempt waits for a destination."""

_FILE_IN_QUERY = re.compile(
    r"(?<=[?&])(cacertfile|certfile|keyfile|sslrootcert|sslcert|sslkey|sslcrl|passfile)=(?!system\b)([^&]+)"
)
_SECRET = re.compile(r"password|secret|scram_\w+_key", re.IGNORECASE)


def sink_for(output: str, output_format: str | None, part: str) -> Sink[Any]:
    location = Location(output)
    if location.scheme == "stdio" or (location.scheme == "file" and is_special(location.path)):
        raise UsageError(
            f"the server cannot deliver to {location}: name a folder, a file, a table or a queue"
        )
    options: dict[str, Any] = {"part": part} if location.holds_files else {}
    if options and _is_folder(location.path):
        options["max_partitions"] = sys.maxsize  # clients' clocks must not be able to hold a segment up
    sink = log_route(output, output_format, **options).sink
    if sink.spec.replaces:
        raise UsageError(f"each delivery would replace {sink.name}: name an output that is added to")
    return sink


def try_out(output: str, output_format: str | None) -> None:
    """Raises unless it can be used now. A queue is made; no log is written."""
    sink = sink_for(output, output_format, f"trial-{os.getpid()}")
    try:
        sink.open(Context(lambda _: None, lambda *_: None, timeout=TIMEOUT / 2))
    finally:
        sink.abort()


def refuse_secrets(output: str) -> None:
    """An output is stored as it is given, and a database is backed up and read by more than the server."""
    location = Location(output)
    if location.text == output and (location.url.password or any(map(_SECRET.search, location.query))):
        raise UsageError(
            f"the URL of {location} has a password, which would be stored in the server's database: put the "
            "URL in a variable, set for this command and for the server, and give --to env:NAME"
        )


def anchored(output: str) -> str:
    """With its paths made absolute. `env:NAME` stays, to be looked up by the server."""
    location = Location(output)
    text = location.text
    if location.scheme == "file" and not location.is_url:
        text = os.path.join(os.getcwd(), text, *[""] * _is_folder(text))
    elif (
        location.scheme in LOCAL_DATABASES and not location.host and location.path[1:] not in ("", ":memory:")
    ):
        if not os.path.isabs(path := location.path[1:]):
            text = f"{location.scheme}:///{quote(os.path.abspath(path))}?{location.url.query}"
    elif location.is_url and not location.holds_files:
        text = _FILE_IN_QUERY.sub(_absolute_parameter, text)
    if location.text == output:
        return text
    if text.rstrip("/") != location.text.rstrip("/"):
        raise UsageError(f"{output} holds a relative path, which the server would not find: make it absolute")
    return output


def _absolute_parameter(found: re.Match[str]) -> str:
    path = unquote(found[2])
    return found[0] if os.path.isabs(path) else f"{found[1]}={quote(os.path.abspath(path))}"


def _is_folder(path: str) -> bool:
    return path.endswith("/") or os.path.isdir(path)
