"""A workbook in an OLE compound file: xls, or any newer kind that Excel has encrypted."""

import struct
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from olefile import OleFileIO
from python_calamine import CalamineWorkbook

from rowmill.formats.sheets.book import DAY_ZERO_1904, Book, HasPassword, Sheet

_END, _DATE_SYSTEM, _FILE_PASSWORD = 0x0A, 0x22, 0x2F
"""The types of some BIFF records."""


class XlsBook(Book):
    def __init__(self, name: str, file: BinaryIO) -> None:
        super().__init__(name)
        compound = OleFileIO(file)
        if compound.exists("EncryptedPackage"):
            raise HasPassword
        stream = compound.openstream("Workbook" if compound.exists("Workbook") else "Book")
        for kind, body in _global_records(stream):
            if kind == _FILE_PASSWORD:
                raise HasPassword
            if kind == _DATE_SYSTEM and any(body):
                self.day_zero = DAY_ZERO_1904
        file.seek(0)
        self._source = CalamineWorkbook.from_filelike(file)
        self._list_sheets(self._source)

    def sheets(self, titles: Sequence[str], *, with_merges: bool) -> Iterator[Sheet]:
        return (self._read(self._source, title, with_merges=with_merges) for title in titles)


def _global_records(stream: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Yield the type and the body of each record before the first sheet."""
    while head := stream.read(4):
        kind, size = struct.unpack("<HH", head)
        if kind == _END:
            return
        yield kind, stream.read(size)
