"""The members of a tar archive that is not, or is no longer, compressed."""

import tarfile
from collections.abc import Iterator
from functools import partial

from rowmill.storage.archives.member import (
    MAX_LISTING_BYTES,
    MAX_MEMBERS,
    ArchiveFile,
    ListingView,
    Member,
    normal_path,
)

MAX_HEADER_BYTES = 1 << 20
"""The limit of one member's long name or extended attributes."""

_SPARSE = "is stored as a sparse file: unpack it, and load the file"
_VOLUME_LABEL = b"V"


def members_of(archive: ArchiveFile) -> list[Member]:
    """Return every member, having checked that the archive is whole."""
    members, name_bytes = [], 0
    for count, entry in enumerate(_entries(archive), 1):
        name_bytes += len(entry.name)
        if count > MAX_MEMBERS or name_bytes > MAX_LISTING_BYTES:
            raise archive.too_large()
        if not (entry.isdir() or entry.type == _VOLUME_LABEL):
            end = entry.offset_data + entry.size
            blocks = partial(archive.blocks, entry.offset_data, end)
            refusal = _SPARSE if entry.issparse() else None
            members.append(
                Member(
                    normal_path(entry.name),
                    entry.size,
                    range(entry.offset_data, end),
                    blocks,
                    entry.isreg(),
                    refusal,
                )
            )
    return members


def _entries(archive: ArchiveFile) -> Iterator[tarfile.TarInfo]:
    """Yield the entries of the archive, and of any that `cat` has joined to it.

    `tarfile` takes a damaged header, or the end of the file, for the end of the archive. Only zeros are.
    """
    view, start = ListingView(archive, MAX_HEADER_BYTES), 0
    while start < archive.size:
        view.seek(end := start)
        try:
            tar = tarfile.TarFile(fileobj=view, encoding="utf-8")
            while (entry := tar.next()) and entry.size >= 0 and tar.offset > end:
                yield entry
                end = tar.offset
                tar.pax_headers = {}  # or every later entry would copy them
        except (tarfile.TarError, ValueError, IndexError, OSError, OverflowError, RecursionError):
            pass
        if (start := _after_zeros(archive, end)) == end:
            where = "it ends early" if end >= archive.size else f"there is no tar header at byte {end:,}"
            raise archive.damaged(where)


def _after_zeros(archive: ArchiveFile, offset: int) -> int:
    """Return the offset of the next 512-byte block that is not all zeros, or of the file's end."""
    for data in archive.blocks(offset, archive.size, tarfile.RECORDSIZE):
        zeros = len(data) - len(data.lstrip(b"\0"))
        if zeros < len(data):
            return offset + zeros - zeros % tarfile.BLOCKSIZE
        offset += zeros
    return offset
