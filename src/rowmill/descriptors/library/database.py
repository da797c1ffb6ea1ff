"""The connections that users' code asks for. Each is the run's one transaction, whatever its name."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rowmill.descriptors.site import Site

CONNECTIONS = (
    "getTableConn",
    "getAdminConn",
    "getUntrustedConn",
    "getWritableTableConn",
    "getWritableAdminConn",
    "getWritableUntrustedConn",
)


@contextmanager
def connection(site: Site, name: str) -> Iterator[Any]:
    yield site.session(f"base.{name}()").connection
