"""The members of a zip archive.

`zipfile` reads the directory. It does not read the content, as it lacks Deflate64 and zstd, does not check
a member's size, and inflates bzip2 and LZMA with no limit on memory.
"""

import io
import struct
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from stat import S_IFLNK, S_IFMT

from zlib_ng import zlib_ng

from rowmill.config import registry
from rowmill.model.errors import RowmillError
from rowmill.storage import compression
from rowmill.storage.archives.member import (
    BLOCK,
    MAX_LISTING_BYTES,
    MAX_MEMBERS,
    ArchiveFile,
    ListingView,
    Member,
    normal_path,
)
from rowmill.support.scratch_file import Window

_LOCAL_HEADER = struct.Struct("<4s22xHH")
"""A signature, and the lengths of the name and the extra field that follow."""
_SIGNATURE = b"PK\x03\x04"
_MAX_DESCRIPTOR_BYTES = 24
"""The size of the checksum and sizes that may follow a member's data."""
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800


def members_of(archive: ArchiveFile) -> list[Member]:
    """Return every member, having checked that the directory lists each stored member exactly once."""
    try:
        directory = zipfile.ZipFile(ListingView(archive, MAX_LISTING_BYTES))
    except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError, struct.error):
        if archive.read(0, 2) != _SIGNATURE[:2]:
            raise RowmillError.public(
                f"{archive.name} should be a zip, but has no zip header: get it again, or rename it"
            ) from None
        raise archive.damaged("the directory at its end cannot be read") from None
    if len(directory.infolist()) > MAX_MEMBERS:
        raise archive.too_large()
    members, end = [], 0
    for entry in sorted(directory.infolist(), key=lambda entry: entry.header_offset):
        _check_gap(archive, end, entry.header_offset)
        start = _data_offset(archive, entry)
        end = start + entry.compress_size
        name = _name(entry).replace("\\", "/")  # as PowerShell writes them
        if entry.file_size or not name.endswith("/"):
            path, is_link = normal_path(name), S_IFMT(entry.external_attr >> 16) == S_IFLNK
            blocks = partial(_content, archive, path, entry, start)
            members.append(
                Member(path, entry.file_size, range(start, end), blocks, not is_link, _refusal(entry))
            )
    _check_gap(archive, end, directory.start_dir)
    return members


def _check_gap(archive: ArchiveFile, end: int, start: int) -> None:
    """Check the bytes between the `end` of one member and the `start` of what the directory lists next."""
    if start < end:
        raise archive.damaged("its members overlap, as those of a zip bomb do")
    if start > end and _SIGNATURE in archive.read(end, min(start - end, _MAX_DESCRIPTOR_BYTES + 4)):
        raise archive.damaged("it holds members that its directory does not list")


def _data_offset(archive: ArchiveFile, entry: zipfile.ZipInfo) -> int:
    name = _stored_name(entry)
    header = archive.read(entry.header_offset, _LOCAL_HEADER.size + len(name))
    if len(header) >= _LOCAL_HEADER.size:
        signature, name_size, extra_size = _LOCAL_HEADER.unpack_from(header)
        if signature == _SIGNATURE and header[_LOCAL_HEADER.size :].replace(b"\\", b"/") == name.replace(
            b"\\", b"/"
        ):
            return int(entry.header_offset + _LOCAL_HEADER.size + name_size + extra_size)
    raise archive.damaged("a member is not where its directory says")


def _stored_name(entry: zipfile.ZipInfo) -> bytes:
    return entry.orig_filename.encode("utf-8" if entry.flag_bits & _UTF8_NAME else "cp437")


def _name(entry: zipfile.ZipInfo) -> str:
    """Return an entry's name. macOS writes UTF-8 without saying so; the format's default is code page 437."""
    try:
        return _stored_name(entry).decode()
    except UnicodeDecodeError:
        return entry.orig_filename


def _refusal(entry: zipfile.ZipInfo) -> str | None:
    if entry.flag_bits & _ENCRYPTED:
        return "is encrypted: unpack it with its password, and load the file"
    if entry.compress_type not in _METHODS:
        method = zipfile.compressor_names.get(entry.compress_type, entry.compress_type)  # type: ignore[attr-defined]
        return (
            f"is compressed by a method that rowmill does not read ({method}): unpack it, and load the file"
        )
    return None


def _content(archive: ArchiveFile, path: str, entry: zipfile.ZipInfo, start: int) -> Iterator[bytes]:
    stored = Window(lambda offset, count: archive.read(start + offset, count), entry.compress_size)
    size = crc = 0
    try:
        for block in _METHODS[entry.compress_type](io.BufferedReader(stored)) if entry.compress_size else ():
            size, crc = size + len(block), zlib_ng.crc32(block, crc)
            if size > entry.file_size:
                break
            yield block
    except (EOFError, compression.DamagedData):
        size = -1
    if (size, crc) != (entry.file_size, entry.CRC):
        raise RowmillError.public(
            f"{archive.name_of(path)} is damaged: it does not match its checksum. Get the archive again"
        )


def _blocks(
    file: io.BufferedReader,
) -> Iterator[bytes]:
    return iter(partial(file.read1, BLOCK), b"")


def _deflate(file: io.BufferedReader) -> Iterator[bytes]:
    inflater = zlib_ng.decompressobj(-zlib_ng.MAX_WBITS)
    try:
        while not inflater.eof:
            data = inflater.unconsumed_tail or file.read1(BLOCK // 8)
            if not ((block := inflater.decompress(data, BLOCK)) or data):
                return
            yield block
    except zlib_ng.error as error:  # type: ignore[misc]
        raise compression.DamagedData from error


def _deflate64(file: io.BufferedReader) -> Iterator[bytes]:
    what = "Deflate64, with which Windows zips large files,"
    blocks: Iterator[bytes] = registry.import_part("storage.archives.deflate64", "inflated", what)(file)
    return blocks


def _lzma(file: io.BufferedReader) -> Iterator[bytes]:
    """Inflate LZMA, whose header in a zip has the properties of a `.lzma` file's, but not its size."""
    import lzma

    inflater = lzma.LZMADecompressor(lzma.FORMAT_ALONE, compression.MAX_LZMA_MEMORY)
    data = file.read(9)[4:] + b"\xff" * 8
    try:
        while not inflater.eof and (data or not inflater.needs_input):
            yield inflater.decompress(data, BLOCK)
            data = file.read1(BLOCK // 8) if inflater.needs_input else b""
    except lzma.LZMAError as error:
        raise compression.DamagedData from error


def _streams(packing: compression.Compression, file: io.BufferedReader) -> Iterator[bytes]:
    try:
        yield from _blocks(packing.reading(file))
    except packing.errors() as error:
        raise compression.DamagedData from error


_METHODS: dict[int, Callable[[io.BufferedReader], Iterator[bytes]]] = {
    0: _blocks,
    8: _deflate,
    9: _deflate64,
    12: partial(_streams, compression.BZIP2),
    14: _lzma,
    93: partial(_streams, compression.ZSTD),
    95: partial(_streams, compression.XZ),
}
"""For each number of a compression method, a function that yields the content of the stored bytes."""
