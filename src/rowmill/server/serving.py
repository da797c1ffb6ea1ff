"""Listening, until stopped."""

import ipaddress
import logging
import socket
from contextlib import suppress

import uvicorn

from rowmill.database.store import Store
from rowmill.model.errors import os_errors
from rowmill.server.app import make_app
from rowmill.server.background import start_logging
from rowmill.server.options import ServerOptions
from rowmill.server.site import Site

LAST_REQUESTS = 10
"""Seconds that requests get to finish when the server is stopped."""

log = logging.getLogger("rowmill")


def serve(options: ServerOptions, database: str | None = None) -> None:
    start_logging()
    store = Store(database)
    busy = f"another rowmill serve is using {store.folder}: stop it, or set another ROWMILL_HOME"
    with store.locked("serve", busy=busy):
        site = Site(store, options)
        config = uvicorn.Config(
            make_app(site),
            ssl_certfile=options.tls_cert,
            ssl_keyfile=options.tls_key,
            access_log=False,  # URLs carry signatures and tokens
            log_config=None,
            server_header=False,
            timeout_graceful_shutdown=LAST_REQUESTS,
        )
        with os_errors(f"load the certificate {options.tls_cert} and its key"):
            config.load()
        with _listen(options) as listener:
            address, port = listener.getsockname()[:2]
            host = f"[{address}]" if ":" in address else address
            log.info(
                "serving %s://%s:%d from %s",
                "https" if options.tls_cert else "http",
                host,
                port,
                store.folder,
            )
            if not (options.tls_cert or ipaddress.ip_address(address).is_loopback):
                log.warning(
                    "passwords and contacts cross the network in clear: pass --tls-cert, or use a proxy"
                )
            if not site.accounts.emails():
                log.info("there is no account yet: rowmill user add EMAIL makes one")
            with suppress(KeyboardInterrupt):
                uvicorn.Server(config).run([listener])


def _listen(options: ServerOptions) -> socket.socket:
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    with os_errors(f"listen on {options.host} port {options.port}"):
        listener = socket.create_server((options.host, options.port), family=family, backlog=2048)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
