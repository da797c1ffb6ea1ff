"""Reaching a server through any proxy, and urllib3's errors in words."""

from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3 import exceptions

from rowmill.support.location import origin_of, scrub
from rowmill.support.retry import Transient

TRUST_ADVICE = "For a private authority, set SSL_CERT_FILE"


def login_of(url: str) -> str | None:
    """Return a URL's login as Latin-1 text, which urllib3 turns back into the bytes that the URL spelt."""
    parts = urlsplit(url)
    if parts.username is None:
        return None
    return unquote(f"{parts.username}:{parts.password or ''}".encode().decode("latin-1"), "latin-1")


def pool_for(url: str) -> urllib3.PoolManager:
    parts = urlsplit(url)
    proxy = getproxies().get(parts.scheme)
    if not proxy or _bypasses_proxy(url):
        return urllib3.PoolManager()
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    return urllib3.ProxyManager(proxy, proxy_headers=urllib3.make_headers(proxy_basic_auth=login_of(proxy)))


def _bypasses_proxy(url: str) -> bool:
    """An entry of `no_proxy` is a host, or a host and a port. A URL may leave its scheme's port unsaid."""
    try:
        _, host, port = origin_of(url)
    except ValueError:  # the request reports the malformed URL
        return False
    with_port = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    return bool(proxy_bypass(host) or proxy_bypass(with_port))


def cause_of(error: exceptions.HTTPError) -> BaseException | None:
    """urllib3 chains some causes, and passes others as the first argument."""
    return error.args[0] if error.args and isinstance(error.args[0], Exception) else error.__cause__


def passing(error: exceptions.HTTPError, timeout: float, broken: str = "the connection broke") -> Transient:
    """Return the `Transient` for an error that the caller has found worth another try."""
    if isinstance(error, exceptions.TimeoutError):
        return Transient(f"the server sent nothing for {timeout:g} s")
    return Transient(broken if isinstance(error, exceptions.ProtocolError) else scrub(str(error)))
