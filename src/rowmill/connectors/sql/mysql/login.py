"""The server, user and level of TLS that a MySQL URL names."""

import os
import ssl
from typing import Any, Literal, Self
from urllib.parse import unquote

from msgspec import Struct

from rowmill.config.options import Options, parse_options
from rowmill.model.errors import UsageError
from rowmill.support.location import Location

DEFAULT_PORT = 3306


class DriverOptions(Options, frozen=True):
    """The URL's parameters that say how to connect. They have the names that MySQL's client gives them."""

    charset: Literal["utf8mb4", "utf8"] | None = None
    """Other programs' URLs often have it. The session is always in utf8mb4."""
    socket: str | None = None
    ssl_mode: Literal["disabled", "preferred", "required", "verify-ca", "verify-identity"] | None = None
    ssl_ca: str | None = None
    ssl_cert: str | None = None
    ssl_key: str | None = None

    def __post_init__(self) -> None:
        if self.ssl_ca and self.ssl_mode in ("disabled", "preferred", "required"):
            raise ValueError(f"would not use ssl-ca with ssl-mode={self.ssl_mode}: use verify-identity")
        if self.ssl_cert and self.ssl_mode in ("disabled", "preferred"):
            raise ValueError(f"takes no ssl-cert with ssl-mode={self.ssl_mode}: use verify-identity")
        if self.ssl_key and not self.ssl_cert:
            raise ValueError("takes ssl-key only with ssl-cert")

    @property
    def tls_level(self) -> str:
        return self.ssl_mode or ("verify-identity" if self.ssl_ca or self.ssl_cert else "preferred")


class Login(Struct, frozen=True):
    host: str
    port: int
    user: str
    password: bytes
    database: str
    options: DriverOptions

    @classmethod
    def at(cls, location: Location) -> tuple[Self, dict[str, str]]:
        """Return a URL's login, and its parameters that are not for the driver."""
        url, own, others = location.url, {}, {}
        if not location.path[1:]:
            raise UsageError(f"{location} names no database: write {location.scheme}://USER@HOST/DATABASE")
        for name, value in location.query.items():
            key = name.replace("-", "_")
            if key in ("sslmode", "ssl_mode"):
                own["ssl_mode"] = value.lower().replace("_", "-")
            elif key in DriverOptions.__struct_fields__:
                own[key] = value
            else:
                others[name] = value
        password = unquote(url.password or "", errors="surrogateescape") or os.environ.get("MYSQL_PWD", "")
        login = cls(
            url.hostname or "localhost",
            url.port or DEFAULT_PORT,
            unquote(url.username or ""),
            password.encode(errors="surrogateescape"),
            location.path[1:],
            parse_options(DriverOptions, own, str(location)),
        )
        return login, others

    def driver_settings(self) -> dict[str, Any]:
        """Return the arguments of `pymysql.connect`. They either demand TLS or leave it off."""
        settings: dict[str, Any] = {
            "host": self.host,
            "port": self.port,
            "unix_socket": self.options.socket,
            "user": self.user,
            "password": self.password,
            "database": self.database,
        }
        if self.options.tls_level in ("disabled", "preferred"):
            settings["ssl_disabled"] = True
        else:
            settings["ssl"] = self.tls_context()
        return settings

    def tls_context(self) -> ssl.SSLContext:
        # Unlike the default context, it takes the plain certificates that MySQL makes for itself.
        options, context = self.options, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = options.tls_level == "verify-identity"
        try:
            if not options.tls_level.startswith("verify"):
                context.verify_mode = ssl.CERT_NONE
            elif options.ssl_ca:
                context.load_verify_locations(options.ssl_ca)
            else:
                context.load_default_certs()
            if options.ssl_cert:
                context.load_cert_chain(options.ssl_cert, options.ssl_key, password="")
        except OSError as error:
            raise UsageError(f"ssl-ca, ssl-cert or ssl-key cannot be read as PEM: {error.strerror}") from None
        return context
