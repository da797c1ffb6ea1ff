"""A login's token, kept between commands."""

import base64
import hashlib
import json
import os
import time
from contextlib import suppress
from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken

from rowmill.model.errors import RowmillError
from rowmill.support.files import AtomicFile
from rowmill.support.home import state_folder

_SALT_BYTES = 16


class TokenCache:
    """One file for each server and account, encrypted under the password: a wrong one finds nothing.

    A cache that cannot be read or written only costs a login.
    """

    def __init__(self, url: str, email: str, password: str) -> None:
        name = hashlib.sha256(json.dumps([url, email]).encode()).hexdigest()
        self._path = Path(state_folder("tokens"), f"{name[:32]}.v1")
        self._password = password.encode(errors="surrogatepass")

    def read(self) -> str | None:
        with suppress(OSError, InvalidToken):
            stored = self._path.read_bytes()
            token, expires = json.loads(self._cipher(stored[:_SALT_BYTES]).decrypt(stored[_SALT_BYTES:]))
            return token if time.time() < expires else None
        return None

    def write(self, token: str, seconds: float) -> None:
        salt = os.urandom(_SALT_BYTES)
        ciphertext = self._cipher(salt).encrypt(json.dumps([token, time.time() + seconds]).encode())
        with suppress(OSError, RowmillError):
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with AtomicFile(str(self._path), overwrite=True, private=True) as atomic:
                atomic.file.write(salt + ciphertext)
                atomic.commit()

    def clear(self) -> None:
        with suppress(OSError):
            self._path.unlink()

    def _cipher(self, salt: bytes) -> Fernet:
        key = hashlib.scrypt(self._password, salt=salt, n=1 << 14, r=8, p=1, dklen=32)
        return Fernet(base64.urlsafe_b64encode(key))
