"""Tells whether a file that an index was made from has changed since."""

import hashlib
from collections.abc import Iterable

from msgspec import Struct

from rowmill.model.errors import os_errors
from rowmill.support.files import version_of


class Fingerprint(Struct, frozen=True):
    path: str
    size: int
    modified: int
    """Nanoseconds. While this and the size stay the same, the file is not read again."""
    sha256: str

    def is_outdated(self) -> bool:
        """False if the file is gone, since an index may stand in for it."""
        version = version_of(self.path)
        if version is None or version == (self.size, self.modified):
            return False
        return version[0] != self.size or _digest(self.path) != self.sha256


def fingerprints(paths: Iterable[str]) -> list[Fingerprint]:
    """One for each of `paths` that is a regular file, and has a name that JSON can hold."""
    versions = {path: version_of(path) for path in paths if path.isprintable()}
    return [Fingerprint(path, *version, _digest(path)) for path, version in versions.items() if version]


def _digest(path: str) -> str:
    with os_errors(f"read {path}"), open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
