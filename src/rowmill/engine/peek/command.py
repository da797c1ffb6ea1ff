"""The command that loads an input as peek has read it."""

import os
import re
import shlex
from collections.abc import Mapping
from typing import Any

from rowmill.storage.compression import plain_name
from rowmill.support.location import Location

URL_VARIABLE = "INPUT_URL"


def load_command(given: str, options: Mapping[str, Any], format: str | None) -> list[str]:
    """Return the command's parts, each quoted for a shell. A flag and its value are one part."""
    location = Location(given)
    stem = os.path.splitext(plain_name(os.path.basename(location.path)))[0]
    stem = stem if re.fullmatch(r"\w[\w .-]*", stem) else "out"
    # Arrow holds all that Parquet does, such as NaN, which JSON would reject.
    output = f"{stem}.{'arrow' if format == 'parquet' or location.path.endswith('.parquet') else 'parquet'}"
    parts = ["rowmill load", _quoted(_without_secrets(given, location)), _quoted(output)]
    for name, value in options.items():
        parts += flags_of(name, value)
    return parts


def flags_of(name: str, value: Any) -> list[str]:
    """Return the flags that give an option this value."""
    flag = f"--{name.replace('_', '-')}"
    if isinstance(value, bool) or value is None:
        return [flag] if value else []
    if isinstance(value, Mapping):
        value = [f"{key}={each}" for key, each in value.items()]
    texts = [str(each) for each in (value if isinstance(value, list | tuple) else [value])]
    if name.replace("-", "_") == "http_header":
        texts = list(map(_header_without_secret, texts))
    return [f"{flag} {_quoted(text)}" for text in texts]


def _without_secrets(given: str, location: Location) -> str:
    """A URL's password or query may be a secret, so such a URL is taken from the environment."""
    url = location.url
    if given == location.text and location.is_url and (url.password or url.query or url.fragment):
        return f"env:{URL_VARIABLE}"
    if given == location.text and location.is_url and url.username and location.scheme.startswith("http"):
        return f"env:{URL_VARIABLE}"  # a token often stands in the user's place
    return f"./{given}" if given.startswith("-") and given != "-" else given


def _header_without_secret(header: str) -> str:
    name, _, value = header.partition("=")
    if re.fullmatch(r"([A-Za-z]+ )?env:\w+", value):  # such as Bearer env:TOKEN
        return header
    return f"{name}=env:{re.sub(r'[^A-Z0-9]', '_', name.upper())}"


def _quoted(text: str) -> str:
    """Quote a word. Control characters are spelt out, as bash and zsh read them, so a terminal gets none."""
    if text.isprintable():
        return shlex.quote(text)
    plain = range(32, 127)
    spelt = (
        chr(byte) if byte in plain and byte not in b"'\\" else f"\\x{byte:02x}" for byte in os.fsencode(text)
    )
    return f"$'{''.join(spelt)}'"
