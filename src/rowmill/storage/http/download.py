"""A download that is retried, and resumed where it broke off."""

import io
import re
import ssl
import zlib
from contextlib import closing, suppress
from email.message import Message
from urllib.parse import urlsplit

import urllib3
from urllib3 import exceptions

from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context
from rowmill.storage.compression import by_ending, by_head
from rowmill.storage.http.connection import TRUST_ADVICE, cause_of, passing
from rowmill.storage.http.headers import next_link
from rowmill.storage.http.session import Session, joined
from rowmill.support.location import Location, origin_of, scrub
from rowmill.support.retry import RetryPolicy, Transient, retry_after

_PASSING_STATUS = {408, 425, 429, 500, 502, 503, 504}
_READ_BYTES = 1 << 20


class Download(io.RawIOBase):
    """The body's bytes as the server stores them. It ends only when all have come."""

    def __init__(
        self,
        location: Location,
        context: Context,
        session: Session | None = None,
        page: tuple[int, str] | None = None,
    ) -> None:
        """`page` is the number and URL of a later page of `location`, whose URL may hold a token."""
        self.number, self._url = page or (1, location.text)
        self.name = f"{location} (page {self.number})" if page else str(location)
        self.size: int | None = None
        self.abandoned = False
        self.final_url = self._url
        """The URL after any redirects."""
        self.next_url: str | None = None
        self.content_type = self.file_name = ""
        self._location, self._context = location, context
        self._session = session or Session(location, context.timeout)
        self._retry_policy = RetryPolicy(self.name, context)
        self._response: urllib3.BaseHTTPResponse | None = None
        self._received = self._crc = 0
        self._validator: str | None = None
        self._is_unframed = False
        """Only the closing of the connection marks the body's end."""

    @property
    def is_paged(self) -> bool:
        return self.number > 1 or self.next_url is not None

    @property
    def checksum(self) -> tuple[int, int]:
        """The length and CRC-32 of what a page has given so far."""
        return self._received, self._crc

    def begin(self) -> str | None:
        """Make the first request now, and return the body's ETag or time."""
        self._retry_policy.call(lambda: self._read(0))
        return self._validator

    def following(self) -> "Download":
        """Return the next page, which has not been asked for yet."""
        assert self.next_url is not None
        return Download(self._location, self._context, self._session, (self.number + 1, self.next_url))

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        try:
            data = self._read(len(buffer))
        except Transient as failure:
            data = self._read_again(len(buffer), failure)
        if self._is_unframed and len(buffer):
            self._watch_unframed(data)
        if self._is_unframed or self.is_paged:
            self._crc = zlib.crc32(data, self._crc)
        self._received += len(data)
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _watch_unframed(self, data: bytes) -> None:
        if not self._received and by_head(data):
            self._is_unframed = False  # compressed data marks its own end
        elif not data:
            self._is_unframed = False
            if self.size is None and self._has_more():
                raise RowmillError.public(
                    f"{self.name} broke off after {self._received:,} bytes: it has no length, "
                    "and a second download goes on from there. Run again"
                )

    def _has_more(self) -> bool:
        """Whether a second download begins with all the bytes received, and is longer."""
        with (
            suppress(exceptions.HTTPError),
            closing(self._session.get(self.name, self._url, {})[0]) as response,
        ):
            is_same = response.status == 200 and self._skip_received(response) == self._crc
            return is_same and bool(response.read1(1, decode_content=False))
        return False

    def _skip_received(self, response: urllib3.BaseHTTPResponse) -> int:
        """Read as many bytes of another answer as have been received, and return their CRC-32."""
        left, crc = self._received, 0
        while left:
            if not (data := response.read1(min(left, _READ_BYTES), decode_content=False)):
                raise exceptions.ProtocolError
            left, crc = left - len(data), zlib.crc32(data, crc)
        return crc

    def _read_again(self, size: int, failure: Transient) -> bytes:
        if self._received and not (self._validator or self.is_paged):
            raise RowmillError.public(
                f"{self.name}: {failure} after {self._received:,} bytes, and the server gives no "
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
            raise RowmillError.public(f"the download of {self.name} was abandoned")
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
                    f"{self.name} was resumed, but does not say where it ends. Run again"
                )
            if not data and not self._received and (named := by_ending(self._location.path)):
                raise RowmillError.public(f"{self.name} should be {named.name}, but is empty")
            return data
        except exceptions.HTTPError as error:
            self._hang_up()
            raise self._explain(error) from error

    def _request(self) -> urllib3.BaseHTTPResponse:
        headers = {}
        if self._received and self._validator:
            headers = {"Range": f"bytes={self._received}-", "If-Range": self._validator}
        response, url = self._session.get(self.name, self._url, headers)
        self._response = response
        status = f"the server answered {response.status} {response.reason}"
        if response.status in _PASSING_STATUS:
            self._hang_up()
            raise Transient(status, retry_after(response.headers.get("Retry-After")))
        if self._received and self._validator:
            self._check_resumed(response, status)
        elif response.status == 200 or (response.status == 204 and self.number > 1):
            if self._received and self._skip_received(response) != self._crc:
                raise self._changed()
            self._take_headers(response, url)
        else:
            if response.status in (401, 403) and self._session.withholds_secrets(url):
                status += (
                    f". That was {origin_of(url).shown}, another origin, which gets no login or --http-header"
                )
            raise RowmillError.public(f"cannot read {self.name}: {status}")
        return response

    def _take_headers(self, response: urllib3.BaseHTTPResponse, url: str) -> None:
        """Take note of an answer whose body is the one that is delivered."""
        headers, left = response.headers, response.length_remaining
        self.size, self._validator = left if left is None else self._received + left, _validator(response)
        self._is_unframed = left is None and "chunked" not in headers.get("Transfer-Encoding", "").lower()
        described = Message()
        for name in ("Content-Type", "Content-Disposition"):
            described[name] = headers.get(name, "")
        self.content_type, self.file_name = described.get_content_type(), described.get_filename("")
        try:
            link = next_link(headers.get("Link", ""))
            self.final_url, self.next_url = url, link if link is None else joined(url, link)
            if self.next_url and urlsplit(self.next_url).scheme not in ("http", "https"):
                raise ValueError
        except ValueError:
            raise RowmillError.public(
                f"{self.name} has a next page, but its Link header does not give "
                "an HTTP URL as <URL>; rel=next"
            ) from None

    def _changed(self) -> RowmillError:
        return RowmillError.public(
            f"{self.name} broke off after {self._received:,} bytes, and has changed on the server since. "
            "Run again"
        )

    def _check_resumed(self, response: urllib3.BaseHTTPResponse, status: str) -> None:
        broke = f"{self.name} broke off after {self._received:,} bytes"
        if response.status not in (200, 206):
            raise RowmillError.public(f"{broke}, and then {status}")
        start = re.match(r"bytes (\d+)-\d+/(\d+)?", response.headers.get("Content-Range", ""))
        size = int(start[2]) if start and start[2] else response.length_remaining if not start else None
        same = _validator(response) == self._validator or (
            response.status == 206 and not _validator(response)
        )
        if not same or (size and self.size and size != self.size):
            raise self._changed()
        self.size = self.size or size
        if response.status == 206:
            if not start or int(start[1]) != self._received:
                raise RowmillError.public(f"{broke}, and the server resumed at another place. Run again")
            return
        self._skip_received(response)  # the server ignores Range, and sends the same body from its start

    def _explain(self, error: exceptions.HTTPError) -> Exception:
        cause = cause_of(error)
        if isinstance(cause, ssl.SSLCertVerificationError):
            return RowmillError.public(f"cannot trust {self.name}: {cause.verify_message}. {TRUST_ADVICE}")
        if isinstance(error, exceptions.LocationValueError):
            return RowmillError.public(f"cannot read {self.name}: {scrub(str(error))}")
        if isinstance(error, exceptions.NewConnectionError):
            return Transient(f"cannot connect ({getattr(cause, 'strerror', None) or 'no reason given'})")
        return passing(error, self._context.timeout, "the connection broke before the end of the body")

    def _hang_up(self) -> None:
        if self._response is not None:
            self._response.close()
            self._response = None


def _validator(response: urllib3.BaseHTTPResponse) -> str | None:
    """RFC 9110 allows If-Range only with a strong ETag or, where there is no ETag, a date."""
    if tag := response.headers.get("ETag"):
        return None if tag.startswith("W/") else tag
    return response.headers.get("Last-Modified")
