"""The text of Devo's syslog events, and of the messages that carry a lookup."""

import json
import re
import socket

from rowmill.lookups.model import Shape, checked_type
from rowmill.model.errors import RowmillError, UsageError

CONTROL, DATA = "my.lookup.control", "my.lookup.data"
HEAD = "<%d>%s %s %s: "
DATE = "Jan  1 00:00:00"
"""Devo stamps events itself."""
NUMBER = r"-?\d+(?:\.\d+)*"
"""What travels without quotes."""


def event_head(
    tag: str,
    *,
    facility: int = 1,
    severity: int = 6,
    hostname: str | None = None,
    date: str = DATE,
    log_format: str = HEAD,
) -> str:
    if not re.fullmatch(r"\S+", tag):
        raise UsageError(f"a tag has no spaces or line ends, unlike {tag!r}")
    return log_format % (facility * 8 + severity, date, hostname or socket.gethostname(), tag)


def control_event(name: str, upload: str, action: str, event: str, headers: str) -> bytes:
    return f"{event_head(f'{CONTROL}.{name}.{action}')}{upload}_{name}|{event}|{headers}\n".encode(
        errors="replace"
    )


def headers_of(shape: Shape) -> str:
    columns = [
        {name: {"type": shape.types[name]} | ({"key": True} if name == shape.key else {})}
        for name in shape.key_first
    ]
    return json.dumps(columns, separators=(",", ":"), ensure_ascii=False)


def shape_of(headers: str) -> Shape:
    """Its columns are in the order of a row's values."""
    try:
        columns = [(name, facts) for column in json.loads(headers) for name, facts in column.items()]
        types = {name: checked_type(facts.get("type", "str")) for name, facts in columns}
        (key,) = [name for name, facts in columns if facts.get("key")]
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise RowmillError("the headers are not a JSON list of columns with one key") from None
    if len(types) < len(columns):
        raise RowmillError("the headers name a column twice")
    return Shape(key, types)
