"""Values that must wait, in a temporary file that has no name."""

import os
import pickle
import tempfile
from contextlib import suppress
from typing import IO, Any

from rowmill.model.errors import os_errors


class Spool:
    def __init__(self) -> None:
        self._file: IO[bytes] | None = None

    def put(self, value: object) -> int:
        """Gives the value's place."""
        with os_errors(f"write a temporary file in {tempfile.gettempdir()} (TMPDIR names another folder)"):
            self._file = self._file or tempfile.TemporaryFile(prefix="rowmill-")  # noqa: SIM115
            place = self._file.seek(0, 2)
            pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        return place

    def get(self, place: int) -> Any:
        assert self._file is not None
        self._file.seek(place)
        return pickle.load(self._file)

    def close(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.close()


class EncryptedSpool(Spool):
    """For batches, which carry their raw text. Its key is never written anywhere."""

    def __init__(self) -> None:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        super().__init__()
        self._cipher = AESGCM(os.urandom(32))

    def put(self, value: object) -> int:
        nonce = os.urandom(12)
        return super().put((nonce, self._cipher.encrypt(nonce, pickle.dumps(value), None)))

    def get(self, place: int) -> Any:
        nonce, sealed = super().get(place)
        return pickle.loads(self._cipher.decrypt(nonce, sealed, None))
