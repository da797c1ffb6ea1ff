"""Values that must wait, in a temporary file that has no name."""

import os
import pickle
import tempfile
from contextlib import suppress
from functools import cached_property
from typing import IO, Any

from rowmill.model.errors import os_errors

MAX_KEPT_BYTES = 64 << 20


class Spool:
    """Pickled values in a temporary file, each found again by its offset."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._kept: list[object] = []
        self._kept_bytes = 0

    def keep(self, value: object, size: int) -> int:
        """Store a value of `size` bytes as `put` does, but in memory while there is room.

        `get` may then return the value itself, so it must not change until it is last read.
        """
        if self._kept_bytes + size > MAX_KEPT_BYTES:
            return self.put(value)
        self._kept.append(value)
        self._kept_bytes += size
        return -len(self._kept)

    def put(self, value: object) -> int:
        """Store a value, and return the offset that `get` takes."""
        with os_errors(f"write a temporary file in {tempfile.gettempdir()} (TMPDIR names another folder)"):
            self._file = self._file or tempfile.TemporaryFile(prefix="rowmill-")  # noqa: SIM115
            offset = self._file.seek(0, 2)
            pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        return offset

    def get(self, offset: int) -> Any:
        return self._kept[-offset - 1] if offset < 0 else self._read(offset)

    def _read(self, offset: int) -> Any:
        assert self._file is not None
        self._file.seek(offset)
        return pickle.load(self._file)

    def close(self) -> None:
        self._kept = []
        if self._file:
            with suppress(OSError):
                self._file.close()


class EncryptedSpool(Spool):
    """A spool for values that may hold secrets, such as batches. Its key is never written anywhere."""

    @cached_property
    def _cipher(self) -> Any:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        return AESGCM(os.urandom(32))

    def put(self, value: object) -> int:
        nonce = os.urandom(12)
        return super().put((nonce, self._cipher.encrypt(nonce, pickle.dumps(value), None)))

    def _read(self, offset: int) -> Any:
        nonce, ciphertext = super()._read(offset)
        return pickle.loads(self._cipher.decrypt(nonce, ciphertext, None))


def new_spool(*, encrypted: bool) -> Spool:
    """Return an empty spool, which should be `encrypted` if its values may hold secrets."""
    return EncryptedSpool() if encrypted else Spool()
