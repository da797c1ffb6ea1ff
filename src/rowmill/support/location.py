"""Paths and URLs as users give them, and how to show them without their secrets."""

import os
import re
from typing import NamedTuple
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from rowmill.model.errors import UsageError

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+(?:\+\w+)?)://|(file(?=:/)|lookup):", re.IGNORECASE)
_NEARLY_URL = re.compile(r"://|^\W*[A-Za-z]{2,}(?::/|//|:).*(?:@|\?.*=)|^\W*https?:")
_FROM_ENVIRONMENT = re.compile(r"env:(\w+)")
_URL_IN_TEXT = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+:/+)(?:\S*@)?([^\s?#]*)\S*")
_ESCAPE_HINT = "in a user name or password, write / ? # @ as %2F %3F %23 %40"
_BUCKETS = {
    "s3": "an S3 URL is s3://BUCKET/KEY, in UTF-8; credentials come from the AWS variables",
    "gs": "a Google Cloud Storage URL is gs://BUCKET/KEY, in UTF-8; credentials come from Google's settings",
    "az": "an Azure URL is az://CONTAINER/KEY, in UTF-8; the account comes from the AZURE_STORAGE variables",
}
STORES = (*_BUCKETS, "sftp")
"""The schemes of places that hold remote files."""
LOCAL_DATABASES = ("sqlite", "duckdb", "delta")
"""The schemes whose URL has a relative path after three slashes, and an absolute one after four."""
_DATABASES = (*LOCAL_DATABASES, "postgresql", "postgres", "mysql", "mariadb")


class Location:
    """A path, a URL, `-`, or `env:NAME` for whichever of those the variable holds."""

    def __init__(self, given: "str | os.PathLike[str]") -> None:
        text = os.fspath(given)
        if variable := _FROM_ENVIRONMENT.fullmatch(text):
            text = os.environ.get(variable[1], "")
            if not text:
                raise UsageError(f"the environment variable {variable[1]} is not set: export it")
        if not text:
            raise UsageError("an input or output is empty: give a path, a URL, or - for stdin or stdout")
        self.text = text
        scheme = _SCHEME.match(text)
        if not scheme and _NEARLY_URL.search(text) and not os.path.exists(text):
            raise UsageError("a URL must begin with SCHEME://, with no quotes or spaces around it")
        self.is_url = scheme is not None
        self.scheme = (scheme[1] or scheme[2]).lower() if scheme else "stdio" if text == "-" else "file"
        split = _split_bucket if self.scheme in _BUCKETS else _split_sftp if self.scheme == "sftp" else _split
        self.url = split(text) if scheme else SplitResult("", "", text, "", "")

    @property
    def path(self) -> str:
        is_encoded = self.is_url and self.scheme not in STORES
        return unquote(self.url.path, errors="surrogateescape") if is_encoded else self.url.path

    @property
    def key(self) -> str:
        """The name of a remote file in its bucket, or on its server."""
        return self.path[1:]

    @property
    def holds_files(self) -> bool:
        """Whether an output at this location is a file in some format, or a folder of files."""
        return self.scheme in ("file", *STORES)

    @property
    def query(self) -> dict[str, str]:
        """The URL's parameters. One that is given several values is refused, as all but one would be lost."""
        parameters: dict[str, str] = {}
        for name, value in parse_qsl(self.url.query, keep_blank_values=True):
            if parameters.setdefault(name, value) != value:
                raise UsageError(f"the parameter {name} of {self} is given twice: keep one")
        return parameters

    @property
    def host(self) -> str:
        """The host and port."""
        return self.url.netloc.rpartition("@")[2]

    @property
    def root(self) -> str:
        """The scheme, host and port. SFTP has its user too, since each has another home folder."""
        user = f"{self.url.username}@" if self.scheme == "sftp" and self.url.username else ""
        return f"{self.scheme}://{user}{self.host}"

    def __str__(self) -> str:
        """Return the location without its login or query, where signatures and tokens live."""
        if self.scheme == "file":
            return readable(self.path)
        if self.scheme == "lookup":
            return readable(f"lookup:{self.path}")
        return readable(self.root + self.url.path if self.is_url else self.text)


class WebOrigin(NamedTuple):
    """What decides whether a web server may have a secret that was given for another URL."""

    scheme: str
    host: str
    port: int

    @property
    def shown(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"


def origin_of(url: str) -> WebOrigin:
    """Return an HTTP(S) URL's origin. Raises ValueError if its host or port is malformed."""
    parts = urlsplit(url)
    return WebOrigin(
        parts.scheme, parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
    )


def readable(name: str) -> str:
    """Return a file name as valid Unicode, whatever bytes it has."""
    return os.fsencode(name).decode(errors="backslashreplace")


def absolute(given: str | None) -> str | None:
    """Return a path or URL in a form that is the same from any working folder, and holds no secret."""
    if given is None:
        return None
    location = Location(given)
    return readable(os.path.realpath(location.path)) if location.scheme == "file" else str(location)


def scrub(text: str) -> str:
    """Somebody else's message, with the credentials and query of any URL in it left out."""
    return _URL_IN_TEXT.sub(r"\1\2", text)


def _split_bucket(text: str) -> SplitResult:
    """The key is taken as it stands, as the clouds' command lines take it."""
    scheme, _, rest = text.partition("://")
    bucket, _, key = rest.partition("/")
    if not re.fullmatch(r"[\w.$-]+", bucket, re.ASCII) or readable(key) != key:
        raise UsageError(_BUCKETS[scheme.lower()])
    return SplitResult(scheme.lower(), bucket, f"/{key}", "", "")


def _split_sftp(text: str) -> SplitResult:
    """The path is decoded here, so that it is shown as the server's listings have it."""
    url = _split(text)
    if "?" in text or "#" in text or url.netloc.endswith(":") or not (url.hostname and url.path):
        raise UsageError(
            "an SFTP URL is sftp://USER@HOST/PATH, or sftp://USER@HOST/~/PATH from the home folder; "
            "write ? and # as %3F and %23"
        )
    return url._replace(path=unquote(url.path, errors="surrogateescape"))


def _split(text: str) -> SplitResult:
    """The URL is never quoted in an error: what could not be parsed may be a password."""
    try:
        scheme, colon, rest = text.partition(":")  # SQLAlchemy's may have a _, as oracle+cx_oracle has
        url = urlsplit(scheme.replace("_", "-") + colon + rest)
        has_several = url.scheme in ("kafka", "postgresql", "postgres")
        hosts = url.netloc.rpartition("@")[2].split(",") if has_several else [url.netloc]
        ports = [url._replace(netloc=host).port for host in hosts]
    except ValueError:
        raise UsageError(f"a URL has a host or port that cannot be read; {_ESCAPE_HINT}") from None
    names = "".join(pair.partition("=")[0] for pair in url.query.split("&"))
    # In ann:12/34@host, what looks like a host and port is a user and half a password.
    plausible = ports == [None] or "." in (url.hostname or "") or url.hostname in ("localhost", "::1")
    path = (
        ""
        if url.scheme.partition("+")[0] in ("file", *LOCAL_DATABASES)
        or (url.scheme in ("http", "https") and plausible)
        else url.path
    )
    if "@" in path + names + url.fragment:
        raise UsageError(f"a URL has an @ after its host; {_ESCAPE_HINT}")
    # The SQL of a `query` may be typed as it is, with a # of its own.
    if "#" in text and url.scheme.partition("+")[0] in _DATABASES and "query=" not in url.query:
        raise UsageError("the # in a database's URL hides all that follows it: write it as %23")
    return url
