"""Single HTTP requests, and which of their failures may pass."""

import json
import ssl
import time
from collections.abc import Callable, Iterable, Mapping
from urllib.parse import urlsplit

import urllib3
from urllib3 import exceptions

from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context
from rowmill.storage.http.connection import TRUST_ADVICE, cause_of, passing, pool_for
from rowmill.support.location import scrub
from rowmill.support.retry import RetryPolicy, Transient, retry_after
from rowmill.version import __version__


class Refused(RowmillError):
    """The server has answered, and asking again would change nothing."""

    def __init__(self, text: str, status: int) -> None:
        super().__init__(text)
        self.status = status


class Transport:
    def __init__(self, context: Context) -> None:
        self.context = context
        self._has_answered = False

    def retry_policy(self, failure: str, sleep: Callable[[float], None] = time.sleep) -> RetryPolicy:
        return RetryPolicy(failure, self.context, sleep)

    def send(
        self,
        failure: str,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes | Iterable[bytes] | None = None,
    ) -> urllib3.BaseHTTPResponse:
        """`failure` begins any error. No redirect is followed, so nothing goes to another host."""
        try:
            # A kept connection that the server has closed would look like a lost answer.
            with pool_for(url) as pool:
                response = pool.request(
                    method,
                    url,
                    body=body,
                    headers={"User-Agent": f"rowmill/{__version__}", **headers},
                    timeout=self.context.timeout,
                    redirect=False,
                    retries=False,
                )
        except exceptions.HTTPError as error:
            raise self._explain(error, failure, url) from error
        self._has_answered = True
        if 200 <= response.status < 300:
            return response
        text = f"{response.status} {_detail(response)}"
        pause = retry_after(response.headers.get("Retry-After"))
        if (response.status in (408, 429) or response.status >= 500) and pause <= self.context.timeout:
            raise Transient(text, pause)
        raise Refused(f"{failure}: {text}", response.status)

    def _explain(self, error: exceptions.HTTPError, failure: str, url: str) -> Exception:
        cause = cause_of(error)
        if isinstance(cause, ssl.SSLCertVerificationError):
            return RowmillError(f"{failure}: cannot trust the server: {cause.verify_message}. {TRUST_ADVICE}")
        if isinstance(error, exceptions.LocationValueError):
            return RowmillError(f"{failure}: the URL is malformed")
        if isinstance(error, exceptions.NewConnectionError | exceptions.SSLError):
            text = getattr(cause, "strerror", None) or "no connection"
            if self._has_answered:
                return Transient(f"cannot connect ({text})")
            advice = "Start rowmill serve, or name the server with --url or AIDENTIFIED_URL"
            return RowmillError(f"Unable to connect to API: {urlsplit(scrub(url)).netloc}: {text}. {advice}")
        return passing(error, self.context.timeout)


def _detail(response: urllib3.BaseHTTPResponse) -> str:
    """Only from JSON: a storage service's error page may quote the URL's signature."""
    if target := response.get_redirect_location():
        return f"{response.reason}, to {scrub(target.partition('?')[0])}"
    try:
        body = json.loads(response.data)
    except ValueError:
        return response.reason or ""
    return scrub(str(body.get("detail", body) if isinstance(body, dict) else body))[:1000]
