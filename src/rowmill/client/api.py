"""Calls of the API: logged in, retried, and paged."""

import json
import logging
import re
import threading
from collections.abc import Callable, Iterator
from copy import copy
from typing import Any
from urllib.parse import parse_qsl, urlencode

from msgspec import structs

from rowmill.client.tokens import TokenCache
from rowmill.client.transport import Refused, Transport
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.protocols import Context
from rowmill.support.retry import Transient

Answer = dict[str, Any]
"""A server's object, whole."""

log = logging.getLogger("rowmill.client")

_CALL_FAILED = "Unable to make API call"
_LOGIN_FAILED = "Bad response from API"
_JSON = {"Content-Type": "application/json"}


class Api:
    """Every request goes to `url` and a path of this client's own, so no other host sees the token."""

    def __init__(self, url: str, email: str | None, password: str | None, context: Context) -> None:
        if not re.fullmatch(r"(?i)https?://[^\s/?#@]+(/[^\s?#]*)?", url):
            raise UsageError("--url or AIDENTIFIED_URL must be a URL such as http://127.0.0.1:8400", "url")
        self.transport = Transport(context)
        self._url, self._email, self._password = url.rstrip("/"), email, password
        self._token: str | None = None
        self._logging_in = threading.Lock()

    def hurried(self, seconds: float) -> "Api":
        """The same login, with no more patience than this."""
        twin, context = copy(self), self.transport.context
        twin.transport, twin._logging_in = copy(self.transport), threading.Lock()
        twin.transport.context = structs.replace(context, timeout=min(seconds, context.timeout))
        return twin

    def token(self, *, fresh: bool = False) -> str:
        if not (self._email and self._password):
            raise UsageError("give --email and --password, or set AID_EMAIL and AID_PASSWORD")
        cache = TokenCache(self._url, self._email, self._password)
        if fresh:
            cache.clear()
        self._token = (not fresh and (self._token or cache.read())) or self._log_in(cache)
        return self._token

    def call(
        self,
        method: str,
        path: str,
        body: Answer | None = None,
        outcome: Callable[[], Answer | None] = lambda: None,
    ) -> Answer:
        """For a call that must not happen twice, `outcome` finds the answer to one that has happened."""
        in_doubt = False

        def attempt() -> Answer:
            nonlocal in_doubt
            if in_doubt and (answer := outcome()) is not None:
                return answer
            try:
                return self._authorised(method, path, body)
            except Transient:
                in_doubt = True
                raise
            except Refused:  # the request whose answer was lost may have been slower than `outcome`
                if in_doubt and (answer := outcome()) is not None:
                    return answer
                raise

        return self.transport.retry_policy(_CALL_FAILED).call(attempt)

    def results(self, path: str, **filters: str) -> Iterator[Answer]:
        """Of all pages. Only the query of a page's `next` is used."""
        cursor, seen = "", {""}
        while True:
            query = urlencode(dict(parse_qsl(cursor)) | filters, errors="surrogateescape")
            page = self.call("GET", f"{path}?{query}" if query else path)
            for result in field(page, "results", list):
                if not isinstance(result, dict):
                    raise RowmillError(f"{_CALL_FAILED}: invalid response, whose results are not objects")
                yield result
            if not page.get("next"):
                return
            if (cursor := field(page, "next").partition("?")[2]) in seen:
                raise RowmillError(f"{_CALL_FAILED}: invalid response, whose pages go in a circle")
            seen.add(cursor)

    def _authorised(self, method: str, path: str, body: Answer | None) -> Answer:
        with self._logging_in:
            token = self.token()
        try:
            return self._request(_CALL_FAILED, method, path, body, token)
        except Refused as refusal:
            if refusal.status != 401:
                raise
        with self._logging_in:
            token = self.token(fresh=self._token == token)  # unless another thread has logged in since
        return self._request(_CALL_FAILED, method, path, body, token)

    def _log_in(self, cache: TokenCache) -> str:
        given = {"email": self._email, "password": self._password}
        answer = self.transport.retry_policy(_LOGIN_FAILED).call(
            lambda: self._request(_LOGIN_FAILED, "POST", "/login", given)
        )
        token: str = field(answer, "bearer_token")
        if not (token.isascii() and token.isprintable()):
            raise RowmillError(f"{_LOGIN_FAILED}: its token cannot go in a header")
        cache.write(token, field(answer, "expires_in", int, float))
        return token

    def _request(self, failure: str, method: str, path: str, body: Answer | None, token: str = "") -> Answer:
        log.info("%s %s", method.lower(), path.partition("?")[0])
        headers = (_JSON if body else {}) | ({"Authorization": f"Bearer {token}"} if token else {})
        content = json.dumps(body).encode() if body else None
        response = self.transport.send(failure, method, self._url + path, headers, content)
        try:
            answer = json.loads(response.data or b"{}")
        except ValueError:
            answer = None
        if not isinstance(answer, dict):
            raise RowmillError(
                f"{failure}: invalid response, not a JSON object. Is {self._url} the API's URL?"
            )
        return answer


def field(answer: Answer, name: str, *types: type) -> Any:
    """One that the client cannot do without: text, unless `types` says otherwise."""
    if not isinstance(answer.get(name), types or str):
        raise RowmillError(f"{_CALL_FAILED}: invalid response, without {name}")
    return answer[name]


def link(answer: Answer, name: str) -> str:
    url: str = field(answer, name)
    if not url.lower().startswith(("http://", "https://")):
        raise RowmillError(f"{_CALL_FAILED}: invalid response, whose {name} is not an HTTP URL")
    return url
