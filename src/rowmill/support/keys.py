"""Keys, their file, and the tokens that they make. docs/encryption.md has both formats."""

import os
import re
from base64 import urlsafe_b64decode
from binascii import b2a_base64
from collections.abc import Iterable, Sequence
from hashlib import sha256
from itertools import repeat

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from rowmill.model.errors import RowmillError, UsageError, os_errors
from rowmill.support.files import AtomicFile
from rowmill.support.location import readable

KeyFile = str | os.PathLike[str]

TOKEN_MARK = "rm1."
"""What every token begins with."""

_FILE_MARK = "rowmill-keys-1"
_MAX_FILE_LENGTH = 1 << 20
_URL_SAFE = bytes.maketrans(b"+/", b"-_")
_KEY = re.compile(r"([0-9a-f]{8}):([A-Za-z0-9_-]{86})")
_TOKEN_START = re.compile(r"rm1\.[0-9a-f]{8}\.")


class Undecryptable(Exception):
    """The text is the reject's reason."""


class KeyRing:
    """The newest key encrypts. The others are kept to read what they once encrypted."""

    def __init__(self, keys: Sequence[bytes], paths: Sequence[str] = ()) -> None:
        """Hold `keys`, which are of 64 bytes each, oldest first."""
        self._keys = list(keys)
        self.paths = paths
        """The file that they came from, if any."""
        self.ids = [_id_of(key) for key in keys]
        self._ciphers = {f"rm1.{_id_of(key)}.": AESSIV(key) for key in keys}
        self._newest = f"rm1.{self.ids[-1]}."
        self._cipher, self._context = self._ciphers[self._newest], [self._newest.encode()]

    @classmethod
    def read(cls, path: KeyFile) -> "KeyRing":
        """Read a key file, or with `env:NAME` a variable that holds the text of one."""
        path = os.fspath(path)
        if _KEY.search(path):
            raise UsageError("--key-file takes the name of a file, or env:NAME; not the keys themselves")
        if path.startswith("env:"):
            if not (text := os.environ.get(path[4:])):
                raise UsageError(f"the environment variable {path[4:]} is not set: it should hold the keys")
            return cls(_parse(text, path))
        with os_errors(f"read the key file {readable(path)}"), open(path, "rb") as file:
            text = file.read(_MAX_FILE_LENGTH).decode("utf-8-sig", errors="replace")
        return cls(_parse(text, readable(path)), [path])

    def encrypt(self, text: str) -> str:
        """Equal texts give equal tokens. Empty text stays empty."""
        return self.encrypt_bytes(text.encode(errors="surrogatepass"))

    def decrypt(self, token: str) -> str:
        """Return the text that a token holds. Raises `Undecryptable` if it cannot be decrypted."""
        try:
            return self.decrypt_bytes(token).decode(errors="surrogatepass")
        except UnicodeDecodeError:
            raise Undecryptable("holds encrypted bytes that are not text") from None

    def encrypt_bytes(self, data: bytes) -> str:
        return self._newest + _spelt(self._cipher.encrypt(data, self._context)) if data else ""

    def encrypt_all(self, texts: Iterable[bytes]) -> bytes:
        """Return the tokens of texts, none of which may be empty, each on a line."""
        ciphertexts = map(self._cipher.encrypt, texts, repeat(self._context))
        lines = b"".join(map(b2a_base64, ciphertexts)).translate(_URL_SAFE, b"=")
        start = self._newest.encode()
        return (start + lines.replace(b"\n", b"\n" + start)).removesuffix(start)

    def decrypt_bytes(self, token: str) -> bytes:
        if not token:
            return b""
        if not (found := _TOKEN_START.match(token)):
            raise Undecryptable("is not encrypted")
        start, rest = found[0], token[found.end() :]
        if start not in self._ciphers:
            raise Undecryptable(f"was encrypted with key {start[4:-1]}, which is not in the key file")
        try:
            ciphertext = urlsafe_b64decode(rest + "==")
            if _spelt(ciphertext) == rest:  # the decoder passes over stray characters and spare bits
                return self._ciphers[start].decrypt(ciphertext, [start.encode()])
        except (ValueError, InvalidTag):
            pass
        raise Undecryptable("is damaged: it was cut or changed after it was encrypted")

    def __reduce__(self) -> tuple[object, ...]:
        return KeyRing, (self._keys, self.paths)

    def __repr__(self) -> str:
        return f"<KeyRing {', '.join(self.ids)}>"


def looks_encrypted(text: str) -> bool:
    """Whether text begins as a token does. Only the key can tell whether it is a sound one."""
    return _TOKEN_START.match(text) is not None


def generate_key(path: KeyFile, *, rotate: bool = False) -> KeyRing:
    """Make a key file, or with `rotate` add a key to one. No key is ever replaced."""
    path = os.fspath(path)
    name = readable(path)
    if path.startswith("env:") or path == "-":
        raise UsageError(f"keys are written to a file; {name} is not one")
    if not rotate:
        if os.path.lexists(path):
            raise RowmillError(f"{name} already exists, and is never replaced: --rotate adds a key to it")
        return _write(path, [], replace=False)
    # Of two rotations at once, the later would drop the key that the earlier had added.
    lock = f"{os.path.realpath(path)}.lock"
    with os_errors(f"add a key to {name}"):
        try:
            os.close(os.open(lock, os.O_CREAT | os.O_EXCL, 0o600))
        except FileExistsError:
            raise RowmillError(f"{name} is being rotated: if it is not, remove {readable(lock)}") from None
        try:
            return _write(path, KeyRing.read(path)._keys, replace=True)
        finally:
            os.unlink(lock)


def _write(path: str, old: list[bytes], replace: bool) -> KeyRing:
    while _id_of(new := os.urandom(64)) in map(_id_of, old):
        pass
    keys = [*old, new]
    lines = [_FILE_MARK, *(f"{_id_of(key)}:{_spelt(key)}" for key in keys), ""]
    with AtomicFile(path, overwrite=replace, private=True) as atomic:
        with os_errors(f"write {readable(path)}"):
            atomic.file.write("\n".join(lines).encode())
        atomic.commit()
    return KeyRing(keys, [path])


def _parse(text: str, name: str) -> list[bytes]:
    """Any white space parts the words, since a variable may have lost its line ends."""
    mark, *words = text.split() or [""]
    if mark != _FILE_MARK and re.fullmatch(r"rowmill-keys-[0-9]+", mark):
        raise UsageError(f"{name} was written by a newer rowmill: upgrade")
    if mark != _FILE_MARK or not words:
        raise UsageError(f"{name} is not a key file: rowmill shuttle keygen makes one")
    keys = []
    for number, word in enumerate(words, 1):
        found = _KEY.fullmatch(word)
        if not found or _id_of(key := urlsafe_b64decode(found[2] + "==")) != found[1]:
            raise UsageError(f"key {number} of {name} is damaged: restore the file from a copy")
        keys.append(key)
    return keys


def _id_of(key: bytes) -> str:
    return sha256(key).hexdigest()[:8]


def _spelt(data: bytes) -> str:
    return b2a_base64(data).translate(_URL_SAFE, b"=\n").decode()
