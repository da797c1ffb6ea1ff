"""An OpenDocument workbook, with the cells without a value and the merged ranges that calamine omits."""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from xml.etree import ElementTree

from python_calamine import CalamineError

from rowmill.formats.sheets.book import Book, HasPassword, NoValue, Sheet, Uncalculated
from rowmill.formats.sheets.package import Package, calamine_of

MANIFEST = "META-INF/manifest.xml"
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_NULL_DATE = re.compile(rb'<table:null-date [^>]*date-value="(\d{4}-\d\d-\d\d)')
_BARE_FORMULA = re.compile(rb'table:formula="[^"]*"[^>]*/>')


class OdsBook(Book):
    def __init__(self, name: str, package: Package) -> None:
        super().__init__(name)
        if b"encryption-data" in package.read(MANIFEST):
            raise HasPassword
        parts = {path: package.read(path) for path in ("mimetype", MANIFEST, "content.xml")}
        self._content = parts["content.xml"]
        try:
            self._source = calamine_of(parts.items())
        except CalamineError:  # it reads every sheet at once, and does not say why it has failed
            for title, table in self._tables().items():
                for rows, columns, cell in _cells(table):
                    if len(cell):
                        self._require_room(title, rows.stop - 1, columns.stop - 1)
            raise
        self._list_sheets(self._source)
        if (found := _NULL_DATE.search(self._content)) and found[1] != b"1899-12-30":
            self.day_zero = date.fromisoformat(found[1].decode())

    def sheets(self, titles: Sequence[str], *, with_merges: bool) -> Iterator[Sheet]:
        has_more = b'value-type="error"' in self._content or (with_merges and b"-spanned" in self._content)
        tables = self._tables() if has_more or _BARE_FORMULA.search(self._content) else {}
        for title in titles:
            sheet = self._read(self._source, title, with_merges=False)
            for rows, columns, cell in _cells(tables[title]) if tables else ():
                kinds = [value for key, value in cell.items() if key.endswith("}value-type")]
                if "error" in kinds:
                    self._put(sheet, rows, columns, NoValue("".join(cell.itertext()).strip()))
                elif not (kinds or len(cell)) and (formula := cell.get(f"{_TABLE}formula")):
                    self._put(sheet, rows, columns, Uncalculated(formula.removeprefix("of:")))
                height, width = _count(cell, "rows-spanned"), _count(cell, "columns-spanned")
                if height * width > 1:
                    top, left = rows.start, columns.start
                    sheet.merges.append(((top, left), (top + height - 1, left + width - 1)))
            yield sheet

    def _tables(self) -> dict[str, ElementTree.Element]:
        tables = ElementTree.fromstring(self._content).iter(f"{_TABLE}table")
        return {table.get(f"{_TABLE}name", ""): table for table in tables}


def _cells(table: ElementTree.Element) -> Iterator[tuple[range, range, ElementTree.Element]]:
    """Yield each cell with the rows and the columns over which it is repeated."""
    rows = range(0)
    for row in table.iter(f"{_TABLE}table-row"):
        rows, columns = range(rows.stop, rows.stop + _count(row, "rows-repeated")), range(0)
        for cell in row:
            columns = range(columns.stop, columns.stop + _count(cell, "columns-repeated"))
            yield rows, columns, cell


def _count(element: ElementTree.Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))
