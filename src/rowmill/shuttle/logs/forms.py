"""The forms that a log arrives in: a shuttle's JSON, a Rake envelope, a TSV line, or a stored record."""

import json
import re
from typing import Any

from msgspec import Struct

from rowmill.model import values
from rowmill.model.json_check import JsonCheck, syntax_fault
from rowmill.model.reject import Fault
from rowmill.shuttle import wire
from rowmill.shuttle.model import BODY, WIRE_BODY, LogSchema

META = "sentinel_meta"
PROPERTIES = "properties"
META_KEYS = ("_$schemaId", "_$projectId", "_$encryptionFields", "_$fieldOrder")

_GENERATED_ID = re.compile(r"[0-9a-f]{24}")


class BadLog(Exception):
    """A log that is not valid. The fault's reason quotes no value of the log."""

    def __init__(self, reason: str, field: str | None = None, detail: str | None = None) -> None:
        self.fault = Fault(reason, field, detail)


class Log(Struct):
    """One log, with its values as they were read."""

    header: dict[str, Any]
    body: dict[str, Any]
    meta: dict[str, Any]


def is_tsv(text: bytes) -> bool:
    """JSON may have tabs between its tokens, and a line's first cell may begin with a brace."""
    return b"\t" in text and not (text.lstrip()[:1] in b"{[" and syntax_fault(text) is None)


def is_envelope(log: dict[str, Any]) -> bool:
    return isinstance(log.get(PROPERTIES), dict)


def parse(text: bytes, schema: LogSchema) -> Log:
    if is_tsv(text):
        return _from_tsv(text, schema)
    log = _object(text.strip(), None)
    if is_envelope(log):
        meta, log = log, log.pop(PROPERTIES)
        if others := [name for name in meta if name not in META_KEYS]:
            raise BadLog("the envelope has a member that is not Rake's", detail=values.quoted(others[0]))
    else:
        meta = log.pop(META, None) or {}
    check_meta(meta, schema)
    body = log.pop(WIRE_BODY if WIRE_BODY in log else BODY, None)
    if isinstance(body, str):  # as a table stores it
        body = _object(body.encode(), BODY) if body else None
    if not isinstance(body, dict | None):
        raise BadLog("not a JSON object", BODY)
    return Log(log, body or {}, meta)


def check_meta(meta: Any, schema: LogSchema) -> None:
    """A log may say nothing about itself, but what it says must fit the schema."""
    if not isinstance(meta, dict):
        raise BadLog("not a JSON object", META)
    said = str(meta.get("_$schemaId") or schema.id)
    # Until 2017 the id was a number that the generator chose, which no schema holds.
    if _letters(said) != _letters(schema.id) and not _GENERATED_ID.fullmatch(said):
        raise BadLog(f"a log of another schema than {schema.id}", detail=values.quoted(said))
    if (order := meta.get("_$fieldOrder")) is not None and order != schema.meta["_$fieldOrder"]:
        raise BadLog("its _$fieldOrder differs from the schema's header")


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def _from_tsv(text: bytes, schema: LogSchema) -> Log:
    *cells, body = text.split(b"\t")
    if len(cells) != len(schema.header):
        raise BadLog(f"has {len(cells) + 1} columns, the schema has {len(schema.header) + 1}")
    header = {}
    for field, cell in zip(schema.header, map(bytes.decode, cells), strict=True):
        try:
            header[field.name] = cell if schema.escaping == "sentinel" else wire.unescape(cell)
        except KeyError:
            raise BadLog("has a backslash that begins no escape", field.name) from None
    return Log(header, _object(body, BODY), {})


def _object(text: bytes, field: str | None) -> dict[str, Any]:
    try:
        found = values.decode(text)
    except (ValueError, RecursionError):
        found = _with_nan(text)
    if not isinstance(found, dict):
        fault = JsonCheck().fault(text) or Fault(
            "holds half a surrogate pair, or an integer too long to read"
        )
        raise BadLog(fault.reason, field, fault.detail)
    return found


def _with_nan(text: bytes) -> Any:
    """Some libraries write NaN and Infinity as bare words, which is not JSON."""
    try:
        found = json.loads(text, parse_float=values.read_float)
        json.dumps(found, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return None
    return found
