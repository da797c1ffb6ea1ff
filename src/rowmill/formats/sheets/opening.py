"""Opening a workbook by its content, whatever its ending, or saying what the file is instead."""

import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO
from xml.etree import ElementTree

from python_calamine import CalamineError

from rowmill.formats.sheets.book import Book, HasPassword
from rowmill.formats.sheets.excel import excel_book
from rowmill.formats.sheets.ods import MANIFEST, OdsBook
from rowmill.formats.sheets.package import Package
from rowmill.model.errors import RowmillError
from rowmill.model.message import Message, Public

_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError, struct.error)
_DAMAGE_TOO = (OSError, EOFError, ValueError, LookupError, RuntimeError)
"""zipfile, olefile and codecs raise these for a damaged file too."""

_RESAVE = "Open it in a spreadsheet, and save it as xlsx"


@contextmanager
def open_book(name: str, file: BinaryIO) -> Iterator[Book]:
    """Open a workbook, and turn what its damage raises while it is read into one message."""
    try:
        yield _book(name, file)
    except HasPassword:
        raise RowmillError.public(f"{name} has a password: save a copy without one") from None
    except BaseException as error:
        # A panic in calamine has a class that cannot be imported, and is no Exception.
        if not (isinstance(error, _DAMAGE + _DAMAGE_TOO) or type(error).__name__ == "PanicException"):
            raise
        raise RowmillError(
            Message("{} is a damaged workbook ({}). {}", Public(name), error, Public(_RESAVE))
        ) from error


def _book(name: str, file: BinaryIO) -> Book:
    head = file.read(4096)
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        from rowmill.formats.sheets.xls import XlsBook

        return XlsBook(name, file)
    if not zipfile.is_zipfile(file):
        cause = _other_kind(head)
    elif MANIFEST in (package := Package(name, file)) and b"spreadsheet" in package.read("mimetype"):
        return OdsBook(name, package)
    elif book := excel_book(name, package):
        return book
    else:
        cause = "it is a zip archive, or another kind of document. Correct its ending"
    raise RowmillError.public(f"cannot read {name} as a workbook: {cause}")


def _other_kind(head: bytes) -> str:
    """Say what a file is that is no workbook, from its first bytes."""
    if not head:
        return "it is empty"
    if head.startswith(b"PK\x03\x04"):
        return "it is cut short. Get it again"
    if re.match(rb"\x09[\x00\x02\x04\x08].\x00", head, re.DOTALL):
        return f"it is in a format from before Excel 5.0. {_RESAVE}"
    text = head.replace(b"\0", b"").lower()  # which makes UTF-16 legible
    if re.match(rb"\W*(<|mime-version)", text):
        is_html = re.search(rb"<(html|table)", text) and b"<workbook" not in text
        return f"it is {'HTML' if is_html else 'XML'}, as some programs export for Excel. {_RESAVE}"
    if re.search(rb"[\x01-\x08]", text):
        return "it is none of xlsx, xlsb, xls and ods. Pass --format with its format"
    return "it is text. If that is a table, pass --format csv"
