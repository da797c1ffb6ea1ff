"""The access logs of Apache and nginx, in the formats that both call `common` and `combined`."""

import re
from contextlib import suppress

import polars as pl

from rowmill.formats.text import LineParser, Parsed
from rowmill.model import frames
from rowmill.model.lineage import copies_of
from rowmill.model.reject import Fault

_QUOTED = r'(?:[^"\\]|\\.)*'
_CLOCK = r"[0-9]{2}/[A-Z][a-z]{2}/[1-9][0-9]{3}:[0-9]{2}:[0-9]{2}:[0-5][0-9]"
_AFTER_USER = (
    rf" \[(?<clock>{_CLOCK}) (?<offset>[-+](?:0[0-9]|1[0-4])[0-5][0-9])\]"
    rf' "(?<request>{_QUOTED})" (?<status>[0-9]{{3}}|-) (?<size>[0-9]{{1,18}}|-)'
)
_ENDS = {"common": "$", "combined": rf' "(?<referer>{_QUOTED})" "(?<user_agent>{_QUOTED})" *$'}
NAMES = tuple(_ENDS)

_ONE_WORD_USER = r'^(?<host>[^ ]+) (?<ident>[^ ]+) (?<user>[^ "]+)'
"""The start of nearly every line. It never has two ways to go on, which makes Polars four times as quick."""
_WORD = r'(?:[^-"\\ ]|\\.|-[^"\\ ])(?:[^"\\ ]|\\.)*'
_ANY_USER = rf'^(?<host>[^ ]+) (?<ident>-) (?<user>""|(?:{_WORD})?(?: (?:{_WORD})?)*)'
"""No word of a name is `-`, or a line with more fields in front, such as a virtual host, would match."""
_REQUEST = r"^(?<method>[A-Z][-_A-Z]*) (?<path>[^ ]+)(?: (?<protocol>HTTP/[0-9.]+))?$"
_ESCAPE = re.compile(rb'\\(x[0-9A-Fa-f]{2}|["\\t])')
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]")
_SPELT_CONTROL = re.compile(r"\\[bfnrv]")

_NO_TIME = Fault("not a date and time", "time")


class AccessLogParser(LineParser):
    format = "access-log"
    lineage = copies_of({"path": "request", "request": "path"})

    def __init__(self, name: str) -> None:
        self._name = name

    def parse(self, lines: pl.Series) -> Parsed:
        rest = _AFTER_USER + _ENDS[self._name]
        found = frames.columns_of(lines.str.extract_groups(_ONE_WORD_USER + rest).struct.unnest())
        if len(others := found["host"].is_null().arg_true()):
            again = lines.gather(others).str.extract_groups(_ANY_USER + rest).struct.unnest()
            found = {name: column.scatter(others, again[name]) for name, column in found.items()}
            found["user"] = found["user"].replace('""', "")  # Apache's spelling of an empty name
        found = {name: column.set(column == "-", None) for name, column in found.items()}
        clock = found["clock"].str.to_datetime("%d/%b/%Y:%H:%M:%S", time_unit="us", strict=False, cache=False)
        offset = found["offset"].cast(pl.Int32)
        seconds = offset.sign() * (offset.abs() // 100 * 3600 + offset.abs() % 100 * 60)
        columns = {name: found[name] for name in ("host", "ident", "user")}
        columns |= {"time": frames.as_moments(clock, seconds), "request": found["request"]}
        columns |= frames.columns_of(found["request"].str.extract_groups(_REQUEST).struct.unnest())
        columns |= {name: found[name].cast(pl.Int64) for name in ("status", "size")}
        columns |= {name: found[name] for name in ("referer", "user_agent") if name in found}
        if len(escaped := lines.str.contains("\\", literal=True).arg_true()):
            for name in columns.keys() & {"user", "request", "path", "referer", "user_agent"}:
                columns[name] = _unescaped_column(columns[name], escaped)
        faults = dict.fromkeys(clock.is_null().arg_true(), _NO_TIME)
        no_match = Fault("does not match the pattern", detail=self._name)
        return columns, faults | dict.fromkeys(offset.is_null().arg_true(), no_match)


def _unescaped_column(column: pl.Series, suspects: pl.Series) -> pl.Series:
    indexes = suspects.filter(column.gather(suspects).str.contains("\\", literal=True))
    return column.scatter(indexes, pl.Series(map(_unescaped, column.gather(indexes)), dtype=pl.String))


def _unescaped(text: str) -> str:
    """Return the text that the client sent. Bytes that are not text, as of TLS, stay as the log has them."""
    with suppress(UnicodeDecodeError):
        plain = _ESCAPE.sub(_byte_of, text.encode()).decode()
        if not (_CONTROL.search(plain) or _SPELT_CONTROL.search(text.replace("\\\\", ""))):
            return plain
    return text


def _byte_of(escape: re.Match[bytes]) -> bytes:
    code = escape[1]
    return bytes.fromhex(code[1:].decode()) if len(code) == 3 else code.replace(b"t", b"\t")
