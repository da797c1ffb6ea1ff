"""How an archive is known, by its name or its first bytes, and how a path leads into one."""

import re
from collections.abc import Iterator
from typing import Literal

from rowmill.storage.compression import plain_name

Kind = Literal["zip", "tar"]

HEAD = 265
"""Bytes that tell either kind."""

_ENDINGS: dict[str, Kind] = {"zip": "zip", "tar": "tar", "tgz": "tar", "tbz": "tar", "tbz2": "tar"}
_ENDINGS |= {"txz": "tar", "tzst": "tar"}
_ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")  # a member, and the end of an empty archive
_TAR_MAGIC = (b"ustar\x0000", b"ustar  \x00")  # POSIX and GNU


def by_ending(path: str) -> Kind | None:
    _, dot, ending = plain_name(path).lower().rpartition(".")
    return _ENDINGS.get(ending) if dot else None


def by_head(head: bytes) -> Kind | None:
    if head.startswith(_ZIP_MAGIC):
        return "zip"
    return "tar" if head.startswith(_TAR_MAGIC, 257) else None


def is_undecided(head: bytes) -> bool:
    """Whether more bytes could show an archive. A line end shows text, so a slow pipe is not held up."""
    return len(head) < HEAD and not re.search(rb"[\r\n]", head)


def ways_in(path: str) -> Iterator[tuple[str, str]]:
    """Yield each way to read a path as an archive's name and a glob inside it, the outermost first."""
    for slash in re.finditer("/", path):
        if by_ending(archive := path[: slash.start()]):
            yield archive, path[slash.end() :]
