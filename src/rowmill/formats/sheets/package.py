"""The zip archive that holds the parts of an xlsx, xlsb or ods workbook.

calamine never sees this archive, but a plain one with just the parts that it needs. It refuses zip files that
other readers take, and would inflate a part without any limit.
"""

import io
import zipfile
from collections.abc import Iterable
from typing import BinaryIO

from python_calamine import CalamineWorkbook

from rowmill.model.errors import RowmillError

MAX_INFLATED = 4 << 30
"""The limit on the bytes of the parts that are read."""
MAX_RATIO, SMALL_INFLATED = 200, 64 << 20
"""Parts that are not small may be so many times the size of the file. Sheets of data stay near 10."""


class Package:
    def __init__(self, name: str, file: BinaryIO) -> None:
        self._name = name
        self._limit = min(max(MAX_RATIO * file.seek(0, io.SEEK_END), SMALL_INFLATED), MAX_INFLATED)
        self._archive = zipfile.ZipFile(file)
        self._members = {_key(member.filename): member for member in self._archive.infolist()}
        self._counted: dict[str, int] = {}
        self._inflated = 0

    def __contains__(self, path: str) -> bool:
        return _key(path) in self._members

    def read(self, path: str) -> bytes:
        """Return a part, which is empty if it is missing. Raises before it would pass the limit."""
        if (member := self._members.get(_key(path))) is None:
            return b""
        self._inflated += member.file_size - self._counted.get(member.filename, 0)
        self._counted[member.filename] = member.file_size
        if self._inflated > self._limit:
            raise RowmillError.public(
                f"{self._name} inflates to more than {self._limit:,} bytes, which is the limit for a "
                "workbook of its size: save its sheets as CSV"
            )
        with self._archive.open(member) as part:
            return part.read(member.file_size)  # without a size, zipfile inflates whatever is there


def calamine_of(parts: Iterable[tuple[str, bytes]]) -> CalamineWorkbook:
    """Open a workbook that is made of these paths and contents."""
    with io.BytesIO() as file:
        with zipfile.ZipFile(file, "w") as archive:
            for path, content in parts:
                archive.writestr(path, content)
        file.seek(0)
        return CalamineWorkbook.from_filelike(file)


def _key(path: str) -> str:
    """Spreadsheets find a part whatever its letter case and its slashes."""
    return path.replace("\\", "/").lstrip("/").lower()
