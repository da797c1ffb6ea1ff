"""What calamine does not tell of a sheet: cells that it wrongly reads as empty, and a size too large."""

import html
import posixpath
import re
import zipfile
from itertools import product
from typing import BinaryIO
from xml.etree import ElementTree

from rowmill.model.errors import RowmillError

MAX_CELLS = 100_000_000
"""The limit on the rectangle from A1 to a sheet's last cell, all of which calamine holds in memory."""

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_FORMULA = re.compile(rb"<c ([^>]*)><f[^>]*?(?:/>|>([^<]*)</f>)(?:<v ?/>|<v></v>)?</c>")
_CELL_REF = re.compile(rb'\br="([A-Z]{1,3})([0-9]+)"')
_FAR_COLUMN = re.compile(rb'<c r="([A-Z]{2,3})[0-9]+"[^>/]*>')


def unread_cells(name: str, file: BinaryIO, title: str) -> dict[tuple[int, int], str]:
    """Return the cells that calamine wrongly reads as empty, by row and column from 0.

    Each is an xlsx formula that has no value, or the error that an ods cell shows.
    """
    return _uncalculated(name, file, title) | _ods_errors(file, title)


def _ods_errors(file: BinaryIO, title: str) -> dict[tuple[int, int], str]:
    try:
        with zipfile.ZipFile(file) as archive:
            content = archive.read("content.xml")
    except (zipfile.BadZipFile, KeyError):
        return {}
    if b'value-type="error"' not in content:
        return {}
    tables = ElementTree.fromstring(content).iter(f"{_TABLE}table")
    errors, top = {}, 0
    for row in next(each for each in tables if each.get(f"{_TABLE}name") == title).iter(f"{_TABLE}table-row"):
        left, height = 0, int(row.get(f"{_TABLE}number-rows-repeated", 1))
        for cell in row:
            width = int(cell.get(f"{_TABLE}number-columns-repeated", 1))
            if any(key.endswith("}value-type") and value == "error" for key, value in cell.items()):
                positions = product(range(top, top + height), range(left, left + width))
                errors.update(dict.fromkeys(positions, "".join(cell.itertext()).strip()))
            left += width
        top += height
    return errors


def _uncalculated(name: str, file: BinaryIO, title: str) -> dict[tuple[int, int], str]:
    """Programs write formulas without a value; only a spreadsheet works them out."""
    sheet = _sheet_xml(file, title)
    last = _CELL_REF.search(sheet, max(sheet.rfind(b"<c ", 0, max(sheet.rfind(b"</c>"), 0)), 0))
    widest = max(map(_column, set(_FAR_COLUMN.findall(sheet))), default=0)
    if last and int(last[2]) * widest > MAX_CELLS:
        raise RowmillError.public(
            f"sheet {title} of {name} spans more than {MAX_CELLS:,} cells: delete its stray cells"
        )
    return {
        (int(ref[2]) - 1, _column(ref[1]) - 1): "=" + html.unescape(formula.decode(errors="replace"))
        for attributes, formula in (_FORMULA.findall(sheet) if b"<f" in sheet else ())
        if b't="str"' not in attributes and (ref := _CELL_REF.search(attributes))
    }


def _column(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))


def _sheet_xml(file: BinaryIO, title: str) -> bytes:
    """Empty for a workbook of another kind."""
    try:
        with zipfile.ZipFile(file) as archive:
            sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
            sheet = next(each for each in sheets if each.get("name") == title)
            link = next(value for key, value in sheet.items() if key.endswith("}id"))
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            target = next(each.get("Target", "") for each in links if each.get("Id") == link)
            return archive.read(posixpath.join("/xl", target).lstrip("/"))
    except (zipfile.BadZipFile, KeyError, StopIteration, ElementTree.ParseError):
        return b""
