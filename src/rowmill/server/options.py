"""The flags of `rowmill serve`."""

import re
from typing import Annotated

from msgspec import Meta

from rowmill.config.options import Options


class ServerOptions(Options, frozen=True):
    host: Annotated[str, Meta(description="The address to listen on. Default: 127.0.0.1.")] = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535, description="Default: 8400.")] = 8400
    tls_cert: Annotated[str | None, Meta(description="Serve HTTPS with this PEM certificate chain.")] = None
    tls_key: Annotated[str | None, Meta(description="Its key, if that is in another file.")] = None
    public_url: Annotated[str | None, Meta(description="The server's URL, if it is behind a proxy.")] = None
    nightly: Annotated[
        str, Meta(description="When the nightly files are made: HH:MM in UTC, or off. Default: 02:00.")
    ] = "02:00"
    max_part_mib: Annotated[int, Meta(ge=1, description="Of one part of an upload. Default: 1,024.")] = 1024
    max_account_mib: Annotated[int, Meta(ge=1, description="Of one account's uploads. Default: 51,200.")] = (
        51_200
    )

    def __post_init__(self) -> None:
        if not re.fullmatch(r"([01]?[0-9]|2[0-3]):[0-5][0-9]|off", self.nightly):
            raise ValueError(f"takes a time such as 02:00, or off, for --nightly; not {self.nightly}")
        if self.public_url and not re.fullmatch(r"https?://[^\s?#@]+", self.public_url):
            raise ValueError("takes a URL such as https://match.example.org for --public-url")
        if self.tls_key and not self.tls_cert:
            raise ValueError("needs --tls-cert with --tls-key")
