"""A workbook in an OLE compound file: xls, or any newer kind that Excel has encrypted."""

import re
import struct
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from olefile import OleFileIO
from python_calamine import CalamineWorkbook

from rowmill.formats.sheets.book import (
    DAY_ZERO_1904,
    Book,
    HasPassword,
    Number,
    Sheet,
    Uncalculated,
    stored_number,
)

_END, _DATE_SYSTEM, _FILE_PASSWORD, _SHEET_ENTRY, _CALCULATED_BY = 0x0A, 0x22, 0x2F, 0x85, 0x1C1
_FORMULA, _RK_NUMBERS, _DOUBLE, _RK_NUMBER = 0x06, 0xBD, 0x203, 0x27E
"""The types of some BIFF records."""
_NO_RESULT = re.compile(rb"\x06\x00.{8}(?:\x03\0{5}\xff\xff|\0{8})", re.DOTALL)
"""A formula's record with empty text or 0 as its result, as programs write it that cannot calculate."""


class XlsBook(Book):
    def __init__(self, name: str, file: BinaryIO) -> None:
        super().__init__(name)
        compound = OleFileIO(file)
        if compound.exists("EncryptedPackage"):
            raise HasPassword
        self._stream = compound.openstream("Workbook" if compound.exists("Workbook") else "Book").read()
        self._is_calculated, starts = False, []
        for kind, body, _ in _records(self._stream, 0):
            if kind == _FILE_PASSWORD:
                raise HasPassword
            if kind == _DATE_SYSTEM and any(body):
                self.day_zero = DAY_ZERO_1904
            if kind == _SHEET_ENTRY:
                starts.append(int.from_bytes(body[:4], "little"))
            self._is_calculated |= kind == _CALCULATED_BY
        file.seek(0)
        self._source = CalamineWorkbook.from_filelike(file)
        self._list_sheets(self._source)
        self._starts = dict(zip(self._source.sheet_names, starts, strict=True))

    def sheets(self, titles: Sequence[str], *, with_merges: bool) -> Iterator[Sheet]:
        for title in titles:
            sheet = self._read(self._source, title, with_merges=with_merges)
            sheet.mark_negative_dates(self._numbers(title))
            for row, column in self._uncalculated(title):
                self._put(sheet, range(row, row + 1), range(column, column + 1), Uncalculated("=?"))
            yield sheet

    def _numbers(self, title: str) -> Iterator[Number]:
        for kind, body, _ in _records(self._stream, self._starts[title]):
            if kind in (_DOUBLE, _FORMULA):  # any other result of a formula is spelt as a NaN
                row, column = struct.unpack_from("<HH", body)
                yield row, column, stored_number(body[6:14])
            elif kind in (_RK_NUMBER, _RK_NUMBERS):
                row, first = struct.unpack_from("<HH", body)
                for column, start in enumerate(range(6, len(body) - 3, 6), first):
                    yield row, column, stored_number(body[start : start + 4])

    def _uncalculated(self, title: str) -> list[tuple[int, int]]:
        """Return the places of a sheet's formulas, if none has a result and no spreadsheet saved the file."""
        if self._is_calculated or not _NO_RESULT.search(self._stream):
            return []
        places = []
        for kind, body, start in _records(self._stream, self._starts[title]):
            if kind == _FORMULA:
                if not _NO_RESULT.match(self._stream, start):
                    return []
                places.append(struct.unpack_from("<HH", body))
        return places


def _records(stream: bytes, start: int) -> Iterator[tuple[int, bytes, int]]:
    """Yield the type, the body and the offset of each record of a sheet, or from 0 those of the book."""
    while start < len(stream):
        kind, size = struct.unpack_from("<HH", stream, start)
        if kind == _END:
            return
        yield kind, stream[start + 4 : start + 4 + size], start
        start += 4 + size
