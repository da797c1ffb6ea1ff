"""Where a `Sender` connects, and how."""

import os
import ssl
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from rowmill.devo.errors import DevoSenderException
from rowmill.lookups.devo.connection import client_tls
from rowmill.model.errors import os_errors


@dataclass
class SenderConfigTCP:
    address: tuple[str, int] | None = None

    def tls(self) -> ssl.SSLContext | None:
        return None


@dataclass
class SenderConfigSSL(SenderConfigTCP):
    """The server is verified unless `verify_mode` is 0. The files are always checked."""

    key: str | None = None
    cert: str | None = None
    chain: str | None = None
    pkcs: Mapping[str, str] | None = None
    sec_level: int | None = None
    check_hostname: bool = True
    verify_mode: int | None = None
    verify_config: bool = False

    def __repr__(self) -> str:
        return f"SenderConfigSSL({self.address})"

    def tls(self) -> ssl.SSLContext:
        tls = client_tls(self.chain, None, None)
        if self.sec_level is not None:  # before the certificate, which a higher level might refuse
            tls.set_ciphers(f"DEFAULT@SECLEVEL={int(self.sec_level)}")
        if self.pkcs:
            _load_pkcs(tls, self.pkcs)
        elif self.cert or self.key:
            with os_errors(f"load the cert {self.cert} with the key {self.key}"):
                tls.load_cert_chain(self.cert or "", self.key)
        tls.check_hostname = self.check_hostname and self.verify_mode != 0
        tls.verify_mode = ssl.CERT_NONE if self.verify_mode == 0 else ssl.CERT_REQUIRED
        return tls


def config_from(given: Mapping[str, Any], con_type: str | None) -> SenderConfigTCP:
    address = given.get("address") or given.get("url")
    if not address:
        raise DevoSenderException("the configuration has no address")
    host, port = address if isinstance(address, list | tuple) else (address, given.get("port") or 443)
    if not str(port).isdecimal() or not 0 < int(port) < 65536:
        raise DevoSenderException(f"the port is a number up to 65535; not {port}")
    kind = str(con_type or given.get("type") or "SSL").upper()
    if kind not in ("SSL", "TCP"):
        raise DevoSenderException(f"the type is SSL or TCP; not {kind}")
    if kind == "TCP":
        return SenderConfigTCP((host, int(port)))
    names = [field.name for field in fields(SenderConfigSSL)][1:]
    return SenderConfigSSL(
        (host, int(port)), **{name: given[name] for name in names if given.get(name) is not None}
    )


def _load_pkcs(tls: ssl.SSLContext, pkcs: Mapping[str, str]) -> None:
    """The ssl module reads only PEM, and only from a file; there the key stays encrypted."""
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.serialization.pkcs12 import load_key_and_certificates

    with os_errors(f"read {pkcs.get('path')}"), open(pkcs.get("path", ""), "rb") as file:
        try:
            key, cert, others = load_key_and_certificates(
                file.read(), (pkcs.get("password") or "").encode() or None
            )
        except ValueError:
            key = cert = None
    if key is None or cert is None:
        raise DevoSenderException(f"{pkcs['path']} has no key and certificate under this password")
    once = os.urandom(16).hex().encode()
    with tempfile.TemporaryDirectory() as folder:
        with open(path := os.path.join(folder, "client.pem"), "wb") as pem:
            pem.write(
                key.private_bytes(
                    forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.BestAvailableEncryption(once)
                )
            )
            pem.writelines(each.public_bytes(forms.Encoding.PEM) for each in [cert, *others])
        tls.load_cert_chain(path, password=once)
    for authority in others:
        tls.load_verify_locations(cadata=authority.public_bytes(forms.Encoding.DER))
