"""How far a group has read a RabbitMQ stream. AMQP gives the broker no way to keep that, so a file does."""

import hashlib
import os

import msgspec
from msgspec import Struct

from rowmill.model.errors import RowmillError, os_errors
from rowmill.support.files import AtomicFile
from rowmill.support.home import state_folder

VERSION = 1


class Cursor(Struct, frozen=True):
    """The last message that was read."""

    offset: int
    digest: str
    """A digest of the message's id and body.

    A stream that was deleted and made again has another message at this offset.
    """
    version: int = VERSION

    @classmethod
    def at(cls, offset: int, name: str | bytes, body: bytes) -> "Cursor":
        return cls(offset, hashlib.sha256(repr(name).encode() + body).hexdigest())


class CursorFile:
    """A group's stored cursor: one file under ROWMILL_HOME for each broker, stream and group."""

    def __init__(self, *key: object) -> None:
        name = hashlib.sha256(msgspec.json.encode(key)).hexdigest()[:32]
        self._path = os.path.join(state_folder("streams"), f"{name}.json")

    def read(self) -> Cursor | None:
        if not os.path.exists(self._path):
            return None
        with os_errors(f"read the stream's offset in {self._path}"), open(self._path, "rb") as file:
            text = file.read()
        try:
            if (cursor := msgspec.json.decode(text, type=Cursor)).version <= VERSION:
                return cursor
            problem = "was written by a newer rowmill"
        except ValueError:
            problem = "is damaged"
        raise RowmillError.public(
            f"{self._path} {problem}. Delete it to read the stream from its first message"
        )

    def require_writable(self) -> None:
        """Raise now if the cursor cannot be stored, before anything is delivered that would come again."""
        self._begin().discard()

    def write(self, cursor: Cursor) -> None:
        whole = self._begin()
        whole.file.write(msgspec.json.encode(cursor))
        whole.commit()

    def _begin(self) -> AtomicFile:
        folder = os.path.dirname(self._path)
        with os_errors(f"keep the stream's offset in {folder} (ROWMILL_HOME names another folder)"):
            os.makedirs(folder, 0o700, exist_ok=True)
        return AtomicFile(self._path, overwrite=True)
