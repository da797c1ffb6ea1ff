"""The bodies of Rake's requests, and the headers that are the server's to fill in."""

import json
from base64 import b64decode
from codecs import BOM_UTF8
from collections.abc import Collection
from typing import Any
from urllib.parse import parse_qs

from rowmill.collector.spool import Arrival
from rowmill.formats.json_scan import arrays_under
from rowmill.model import values
from rowmill.shuttle.logs import forms

TOKEN = "token"
MAX_LOGS = 100_000
"""Of a batch. Each may become a reject, which is far longer than the shortest JSON value."""

# A client that does not escape the form sends a plus as a space.
_TO_BASE64 = str.maketrans(" -_", "++/")


def from_form(body: bytes) -> bytes:
    """The batch in a V1 request; nothing, if there is none."""
    try:
        data = parse_qs(body.decode("latin-1"), max_num_fields=100)["data"][0]
        return b64decode(data.translate(_TO_BASE64) + "==")
    except (KeyError, ValueError):
        return b""


def logs_in(body: bytes) -> list[Any] | None:
    """Of an array, of trackJson's object, or one log alone. None if it is not JSON, or has too many."""
    try:
        found = _decoded(text := body.removeprefix(BOM_UTF8))
        found = _data_of(found, text) if is_upload(found) else found
    except (ValueError, RecursionError):
        return None
    logs = found if isinstance(found, list) else [found]
    return logs if len(logs) <= MAX_LOGS else None


def is_upload(found: Any) -> bool:
    return isinstance(found, dict) and "data" in found and found.keys() <= {"data", "compress"}


def text_of(log: Any) -> bytes:
    try:
        return values.encode(log)
    except values.UNWRITABLE:
        return json.dumps(log).encode()


def by_token(body: bytes, known: Collection[str]) -> dict[str | None, bytes]:
    """A batch for each token that the logs carry, and under None those with no known one.

    A body that cannot be read goes whole to the first of `known` that it mentions.
    """
    if (logs := logs_in(body)) is None:
        return {next((token for token in known if token.encode() in body), None): body}
    groups: dict[str | None, list[bytes]] = {}
    for log in logs:
        said = (header_of(log).get(TOKEN) or log.get(TOKEN)) if isinstance(log, dict) else None
        groups.setdefault(said if isinstance(said, str) and said in known else None, []).append(text_of(log))
    return {token: b"[%b]" % b",".join(texts) for token, texts in groups.items()}


def header_of(log: dict[str, Any]) -> dict[str, Any]:
    header: dict[str, Any] = log[forms.PROPERTIES] if forms.is_envelope(log) else log
    return header


def owned_headers(arrival: Arrival, names: Collection[str]) -> dict[str, str]:
    time = f"{arrival.time:%Y%m%d%H%M%S%f}"[:-3]
    owned = {"recv_time": time, "ip": arrival.ip, "recv_host": arrival.host, TOKEN: arrival.token}
    return {name: value for name, value in owned.items() if name in names}


def stamp(log: dict[str, Any], owned: dict[str, str]) -> None:
    """Where the schema has no header for it, a token only says where the log is to go."""
    for holder in (log, header_of(log)):
        holder.pop(TOKEN, None)
    header_of(log).update(owned)


def _data_of(upload: dict[str, Any], text: bytes) -> Any:
    """The logs under `data`. The parser keeps only the last value of a key that is repeated."""
    if text.count(b'"data"') == 1:
        return upload["data"]
    logs = [log for array in arrays_under("data", text) for log in _decoded(array)]
    return logs if isinstance(upload["data"], list) else [*logs, upload["data"]]


def _decoded(text: bytes) -> Any:
    """One log with a NaN, half a surrogate pair or a stray byte must not take its batch with it."""
    try:
        return values.decode(text)
    except ValueError:
        return json.loads(text.decode(errors="surrogateescape"), parse_float=values.read_float)
