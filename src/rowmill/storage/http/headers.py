"""The headers that a user adds to requests, and the `Link` header that leads to an answer's next page."""

import os
import re
from collections.abc import Iterable, Mapping
from urllib.parse import quote

from urllib3 import HTTPHeaderDict

from rowmill.model.errors import UsageError

_NAME = r"[A-Za-z0-9!#$%&'*+.^_`|~-]+"
_HEADER = re.compile(rf"\s*({_NAME})\s*=(.*)", re.DOTALL)
_FROM_ENVIRONMENT = re.compile(r"(?<!\S)env:(\w+)$")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_RESERVED = {"accept-encoding", "content-length", "if-range", "range", "transfer-encoding"}
_PARAMETER = r"""\s*+;\s*+([^\s=;,]*+)\s*+(?:=\s*+("(?:[^"\\]|\\.)*+"|[^;,]*+))?"""
_LINK = re.compile(rf"<([^<>]*+)>((?:{_PARAMETER})*+)")
_SAYS_NEXT = re.compile(r"""\brel\s*=\s*["']?next\b""", re.IGNORECASE)


def parse_headers(given: str | Iterable[str] | Mapping[str, str]) -> HTTPHeaderDict:
    """Return the headers that `--http-header` gives. A value may be a secret, so no error quotes one."""
    if isinstance(given, Mapping):
        given = [f"{name}={value}" for name, value in given.items()]
    headers = HTTPHeaderDict()
    for text in [given] if isinstance(given, str) else given:
        if not (found := _HEADER.fullmatch(text)):
            raise _mistake("takes NAME=VALUE, such as 'Authorization=Bearer env:TOKEN'")
        name, value = found[1], _FROM_ENVIRONMENT.sub(_variable, found[2].strip())
        if name.lower() in _RESERVED:
            raise _mistake(f"cannot set {name}, by which rowmill makes sure that a download is whole")
        if _CONTROL.search(value):
            raise _mistake(f"has a line break or another control character in the value of {name}")
        headers.add(name, os.fsencode(value).decode("latin-1"), combine=True)
    return headers


def next_link(header: str) -> str | None:
    """Return the target of `rel=next` among the links of RFC 8288. Raises ValueError if it cannot be read."""
    for link in _LINK.finditer(header):
        # The first of a repeated parameter counts. A link with an anchor is about another resource.
        parameters = {name.lower(): value for name, value in reversed(re.findall(_PARAMETER, link[2]))}
        relations = parameters.get("rel", "").strip("\"' ").lower().split()
        if "next" in relations and not parameters.get("anchor", "").strip('"'):
            return quote(link[1].strip().encode("latin-1"), safe="%/:?#[]@!$&'()*+,;=")
    if _SAYS_NEXT.search(_LINK.sub("", header)):
        raise ValueError
    return None


def _variable(found: re.Match[str]) -> str:
    if not (value := os.environ.get(found[1], "").strip()):
        raise UsageError(f"the environment variable {found[1]} is not set: export it", "http-header")
    return value


def _mistake(text: str) -> UsageError:
    return UsageError(f"--http-header {text}", "http-header")
