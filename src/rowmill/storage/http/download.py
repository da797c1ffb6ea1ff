"""A download that is retried, and resumed where it broke off."""

import io
import re
import ssl
import zlib
from contextlib import closing, suppress
from urllib.parse import urljoin, urlsplit

import urllib3
from urllib3 import exceptions

from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context
from rowmill.storage.compression import by_ending, by_head
from rowmill.storage.http.connection import TRUST_ADVICE, cause_of, login_of, passing, pool_for
from rowmill.support.location import Location, scrub
from rowmill.support.retry import RetryPolicy, Transient, retry_after
from rowmill.version import __version__

MAX_REDIRECTS = 10
_PASSING_STATUS = {408, 425, 429, 500, 502, 503, 504}
_READ_BYTES = 1 << 20
# Asking for `identity` keeps offsets meaningful; the first bytes tell the compression instead.
_HEADERS = {"Accept-Encoding": "identity", "User-Agent": f"rowmill/{__version__}"}


class Download(io.RawIOBase):
    """The body's bytes as the server stores them. It ends only when all have come."""

    def __init__(self, location: Location, context: Context) -> None:
        self.size: int | None = None
        self.abandoned = False
        self._location = location
        self._timeout = context.timeout
        self._retry_policy = RetryPolicy(str(location), context)
        self._response: urllib3.BaseHTTPResponse | None = None
        self._received = 0
        self._validator: str | None = None
        self._unframed_crc: int | None = None
        """The CRC-32 so far of a body whose end only the closing of the connection marks."""

    def begin(self) -> str | None:
        """Makes the first request now, and gives the body's ETag or time."""
        self._retry_policy.call(lambda: self._read(0))
        return self._validator

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        try:
            data = self._read(len(buffer))
        except Transient as failure:
            data = self._read_again(len(buffer), failure)
        if self._unframed_crc is not None and len(buffer):
            self._watch_unframed(data, self._unframed_crc)
        self._received += len(data)
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _watch_unframed(self, data: bytes, crc: int) -> None:
        if not self._received and by_head(data):
            self._unframed_crc = None  # compressed data marks its own end
        elif data:
            self._unframed_crc = zlib.crc32(data, crc)
        else:
            self._unframed_crc = None
            if self.size is None and self._has_more(crc):
                raise RowmillError.public(
                    f"{self._location} broke off after {self._received:,} bytes: it has no length, "
                    "and a second download goes on from there. Run again"
                )

    def _has_more(self, crc: int) -> bool:
        """Whether a second download begins with all the bytes received, and is longer."""
        left, second_crc = self._received, 0
        with suppress(exceptions.HTTPError), closing(self._follow_redirects(_HEADERS)) as response:
            if response.status != 200:
                return False
            while left and (data := response.read1(min(left, _READ_BYTES), decode_content=False)):
                left, second_crc = left - len(data), zlib.crc32(data, second_crc)
            return not left and second_crc == crc and bool(response.read1(1, decode_content=False))
        return False

    def _read_again(self, size: int, failure: Transient) -> bytes:
        if self._received and not self._validator:
            raise RowmillError.public(
                f"{self._location}: {failure} after {self._received:,} bytes, and the server gives no "
                "strong ETag, nor a Last-Modified alone, to resume by. Run again"
            )
        self._retry_policy.progress()
        refusals = [failure] if failure.retry_after else []

        def read() -> bytes:
            if refusals:  # the retry policy makes the pause that the server has asked for
                raise refusals.pop()
            return self._read(size)

        return self._retry_policy.call(read)

    def _read(self, size: int) -> bytes:
        if self.abandoned:
            raise RowmillError.public(f"the download of {self._location} was abandoned")
        try:
            self._response = self._response or self._request()
            if not size:
                return b""
            data = self._response.read1(size, decode_content=False)
            # A resumed answer may cover only part of the rest, or have no length of its own.
            if not data and self._received < (self.size or 0):
                raise exceptions.ProtocolError
            if not data and self._response.status == 206 and self.size is None:
                raise RowmillError.public(
                    f"{self._location} was resumed, but does not say where it ends. Run again"
                )
            if not data and not self._received and (named := by_ending(self._location.path)):
                raise RowmillError.public(f"{self._location} should be {named.name}, but is empty")
            return data
        except exceptions.HTTPError as error:
            self._hang_up()
            raise self._explain(error) from error

    def _request(self) -> urllib3.BaseHTTPResponse:
        headers = dict(_HEADERS)
        if self._received and self._validator:
            headers |= {"Range": f"bytes={self._received}-", "If-Range": self._validator}
        response = self._response = self._follow_redirects(headers)
        status = f"the server answered {response.status} {response.reason}"
        if response.status in _PASSING_STATUS:
            self._hang_up()
            raise Transient(status, retry_after(response.headers.get("Retry-After")))
        if self._received:
            self._check_resumed(response, status)
        elif response.status == 200:
            self.size, self._validator = response.length_remaining, _validator(response)
            is_chunked = "chunked" in response.headers.get("Transfer-Encoding", "").lower()
            self._unframed_crc = 0 if self.size is None and not is_chunked else None
        else:
            raise RowmillError.public(f"cannot read {self._location}: {status}")
        return response

    def _follow_redirects(self, headers: dict[str, str]) -> urllib3.BaseHTTPResponse:
        first, url = self._location.url, self._location.text
        for _ in range(MAX_REDIRECTS + 1):
            target = urlsplit(url)
            # Credentials go only to the origin that they were given for.
            same_origin = (target.scheme, target.hostname, target.port) == (
                first.scheme,
                first.hostname,
                first.port,
            )
            response = pool_for(url).request(
                "GET",
                target._replace(netloc=target.netloc.rpartition("@")[2]).geturl(),
                headers=headers
                | urllib3.make_headers(basic_auth=login_of(first.geturl() if same_origin else url)),
                timeout=self._timeout,
                preload_content=False,
                redirect=False,
                retries=False,
            )
            if not (next_url := response.get_redirect_location()):
                return response
            response.close()
            try:
                url = urljoin(url, next_url)
                _ = urlsplit(url).port
            except ValueError:
                raise RowmillError.public(
                    f"cannot read {self._location}: it redirects to a malformed URL"
                ) from None
        raise RowmillError.public(f"cannot read {self._location}: more than {MAX_REDIRECTS} redirects")

    def _check_resumed(self, response: urllib3.BaseHTTPResponse, status: str) -> None:
        broke = f"{self._location} broke off after {self._received:,} bytes"
        if response.status not in (200, 206):
            raise RowmillError.public(f"{broke}, and then {status}")
        start = re.match(r"bytes (\d+)-\d+/(\d+)?", response.headers.get("Content-Range", ""))
        size = int(start[2]) if start and start[2] else response.length_remaining if not start else None
        same = _validator(response) == self._validator or (
            response.status == 206 and not _validator(response)
        )
        if not same or (size and self.size and size != self.size):
            raise RowmillError.public(f"{broke}, and has changed on the server since. Run again")
        self.size = self.size or size
        if response.status == 206:
            if not start or int(start[1]) != self._received:
                raise RowmillError.public(f"{broke}, and the server resumed at another place. Run again")
            return
        left = self._received  # the server ignores Range, and sends the same body from its start
        while left:
            if not (skipped := response.read1(min(left, _READ_BYTES), decode_content=False)):
                raise exceptions.ProtocolError
            left -= len(skipped)

    def _explain(self, error: exceptions.HTTPError) -> Exception:
        cause = cause_of(error)
        if isinstance(cause, ssl.SSLCertVerificationError):
            return RowmillError.public(
                f"cannot trust {self._location}: {cause.verify_message}. {TRUST_ADVICE}"
            )
        if isinstance(error, exceptions.LocationValueError):
            return RowmillError.public(f"cannot read {self._location}: {scrub(str(error))}")
        if isinstance(error, exceptions.NewConnectionError):
            return Transient(f"cannot connect ({getattr(cause, 'strerror', None) or 'no reason given'})")
        return passing(error, self._timeout, "the connection broke before the end of the body")

    def _hang_up(self) -> None:
        if self._response is not None:
            self._response.close()
            self._response = None


def _validator(response: urllib3.BaseHTTPResponse) -> str | None:
    """RFC 9110 allows If-Range only with a strong ETag or, where there is no ETag, a date."""
    if tag := response.headers.get("ETag"):
        return None if tag.startswith("W/") else tag
    return response.headers.get("Last-Modified")
