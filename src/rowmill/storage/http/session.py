"""The requests for one input. They share connections, and only the input's own origin gets its secrets."""

from collections.abc import Mapping
from urllib.parse import urljoin, urlsplit

import urllib3

from rowmill.model.errors import RowmillError
from rowmill.storage.http.connection import login_of, pool_for
from rowmill.support.location import Location, WebOrigin, origin_of
from rowmill.version import __version__

MAX_REDIRECTS = 10
# Asking for `identity` keeps offsets meaningful; the first bytes tell the compression instead.
_HEADERS = {"Accept-Encoding": "identity", "User-Agent": f"rowmill/{__version__}"}


class Session:
    def __init__(self, location: Location, timeout: float, headers: Mapping[str, str] | None = None) -> None:
        """The location's login and `headers` are the secrets."""
        self._origin, self._timeout = origin_of(location.text), timeout
        self._secrets = urllib3.HTTPHeaderDict(urllib3.make_headers(basic_auth=login_of(location.text)))
        self._secrets.update(headers or {})
        self._pools: dict[WebOrigin, urllib3.PoolManager] = {}

    def withholds_secrets(self, url: str) -> bool:
        return bool(self._secrets) and origin_of(url) != self._origin

    def get(self, name: str, url: str, headers: Mapping[str, str]) -> tuple[urllib3.BaseHTTPResponse, str]:
        """Follow redirects, and return the answer with the URL that gave it. `name` is for messages."""
        for _ in range(MAX_REDIRECTS + 1):
            target, origin = urlsplit(url), origin_of(url)
            sent = urllib3.HTTPHeaderDict({**_HEADERS, **headers})
            sent.update(urllib3.make_headers(basic_auth=login_of(url)))
            if origin == self._origin:
                sent.update(self._secrets)
            if origin not in self._pools:
                self._pools[origin] = pool_for(url)
            response = self._pools[origin].request(
                "GET",
                target._replace(netloc=target.netloc.rpartition("@")[2]).geturl(),
                headers=sent,
                timeout=self._timeout,
                preload_content=False,
                redirect=False,
                retries=False,
            )
            if not (next_url := response.get_redirect_location()):
                return response, url
            if response.length_remaining == 0:
                response.drain_conn()  # which keeps the connection
            response.close()
            try:
                url = joined(url, next_url)
            except ValueError:
                raise RowmillError.public(f"cannot read {name}: it redirects to a malformed URL") from None
        raise RowmillError.public(f"cannot read {name}: more than {MAX_REDIRECTS} redirects")

    def close(self) -> None:
        for pool in list(self._pools.values()):
            pool.clear()


def joined(base: str, reference: str) -> str:
    """Return the URL that a redirect or a link means. Raises ValueError if its host or port is malformed."""
    url = urljoin(base, reference)
    origin_of(url)
    return url
