"""A temporary file for an input's bytes. It has no name, so that no kill can leave it behind."""

import io
import os
import threading
from collections.abc import Callable
from contextlib import suppress

from rowmill.model.errors import os_errors

_AES_BLOCK = 16


class ScratchFile:
    """Bytes are added at the end, and read from anywhere, by any thread."""

    def __init__(self, name: str, *, encrypted: bool) -> None:
        """`name` is the input's, for messages. If `encrypted`, the key is never written anywhere."""
        import tempfile

        self._doing = f"copy {name} to {tempfile.gettempdir()} (TMPDIR names another folder)"
        self._key = os.urandom(32) if encrypted else None
        self._lock = threading.Lock()
        self.size = 0
        with os_errors(self._doing):
            self._file = tempfile.TemporaryFile(prefix="rowmill-")  # noqa: SIM115

    def append(self, data: bytes) -> None:
        with self._lock, os_errors(self._doing):
            self._file.seek(self.size)
            self._file.write(self._ciphered(data, self.size))
            self._file.flush()
            self.size += len(data)

    def read(self, offset: int, count: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._ciphered(self._file.read(min(count, self.size - offset)), offset)

    def open(self) -> io.RawIOBase:
        """Return the whole content, as a seekable file. Unless it is encrypted, it has a descriptor."""
        if self._key:
            return Window(self.read, self.size)
        file = io.FileIO(self._file.fileno(), closefd=False)
        file.seek(0)
        return file

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()

    def _ciphered(self, data: bytes, offset: int) -> bytes:
        """AES in counter mode, which is its own inverse and can begin at any offset."""
        if not self._key:
            return data
        from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

        block, inside = divmod(offset, _AES_BLOCK)
        cipher = Cipher(algorithms.AES(self._key), modes.CTR(block.to_bytes(_AES_BLOCK))).encryptor()
        cipher.update(bytes(inside))
        return cipher.update(data)


class Window(io.RawIOBase):
    """A seekable file of the first `size` bytes that `read(offset, count)` gives."""

    def __init__(self, read: Callable[[int, int], bytes], size: int) -> None:
        self._read, self._size, self._offset = read, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        offset += {io.SEEK_SET: 0, io.SEEK_CUR: self._offset, io.SEEK_END: self._size}[whence]
        if offset < 0:
            raise OSError("a seek before the start of the file")
        self._offset = offset
        return offset

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        count = min(len(buffer), self._size - self._offset)
        data = self._read(self._offset, count) if count > 0 else b""
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)

    def readall(self) -> bytes:
        return self.read(max(self._size - self._offset, 0))
