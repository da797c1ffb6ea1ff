"""An xlsx or xlsb workbook. Its parts are found by their relationships, whatever their names are."""

import codecs
import html
import io
import posixpath
import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree

from rowmill.formats.sheets.book import DAY_ZERO_1904, Book, Number, Sheet, Uncalculated, stored_number
from rowmill.formats.sheets.package import Package, calamine_of

_RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_ROW, _BOOK_PROPERTIES, _SHEET_ENTRY = 0, 153, 156
"""The types of some xlsb records."""
_NUMBER_SIZES = {2: 4, 5: 8, 9: 8}
"""For the xlsb records of an RK number, a double and a formula's number, the bytes of that number."""
_ROW_NUMBER = re.compile(rb"""(<(row|c)\s(?:[^>]*?\s)?r=["'][A-Z]*)(\d+)""")
_FEW_ROWS = 10_000
_FORMULA_MARK = "\ufdd0="
"""Begins the text that stands for a formula without a value. Unicode keeps U+FDD0 for such inner use."""


class Link(NamedTuple):
    kind: str
    """The last word of the relationship's type, such as `worksheet`."""
    path: str


class Entry(NamedTuple):
    """A sheet as the workbook lists it."""

    title: str
    link_id: str
    is_hidden: bool


def excel_book(name: str, package: Package) -> Book | None:
    """Return the workbook of a package, or None if it holds another kind of document."""
    linked = [link.path for link in _links(package, "").values() if link.kind == "officeDocument"]
    for path in [*linked, "xl/workbook.xml"]:
        if path in package and any(link.kind.endswith("sheet") for link in _links(package, path).values()):
            return (XlsbBook if path.lower().endswith(".bin") else XlsxBook)(name, package, path)
    return None


class ExcelBook(Book):
    ending: str
    _index: bytes
    """The main part, as calamine gets it."""

    def __init__(self, name: str, package: Package, path: str) -> None:
        super().__init__(name)
        self._package, self._links = package, _links(package, path)
        worksheets = {key for key, link in self._links.items() if link.kind == "worksheet"}
        entries = [entry for entry in self._take_index(package.read(path)) if entry.link_id in worksheets]
        self._link_ids = {entry.title: entry.link_id for entry in entries}
        self.titles = list(self._link_ids)
        self.hidden = {entry.title for entry in entries if entry.is_hidden}

    @abstractmethod
    def _take_index(self, content: bytes) -> Iterator[Entry]:
        """Yield the sheets that the main part lists. This sets `day_zero`, and `_index`."""

    def sheets(self, titles: Sequence[str], *, with_merges: bool) -> Iterator[Sheet]:
        with calamine_of(self._parts(titles)) as source:
            for title in titles:
                yield self._read(source, title, with_merges=with_merges)

    def _parts(self, titles: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        """Yield the parts of a workbook with only these sheets, under the names that calamine looks for."""
        main = f"workbook.{self.ending}"
        places = {key: f"worksheets/{number}.{self.ending}" for number, key in enumerate(self._links)}
        yield "_rels/.rels", _relationships("officeDocument", {"main": f"xl/{main}"})
        yield f"xl/_rels/{main}.rels", _relationships("worksheet", places)
        yield f"xl/{main}", self._index
        for kind in ("styles", "sharedStrings"):
            usual = f"xl/{kind}.{self.ending}"
            path = next((link.path for link in self._links.values() if link.kind == kind), usual)
            if content := self._content(path):
                yield usual, content
        for title in titles:
            yield f"xl/{places[self._link_ids[title]]}", self._sheet_content(title)

    def _content(self, path: str) -> bytes:
        return self._package.read(path)

    def _sheet_content(self, title: str) -> bytes:
        if (path := self._links[self._link_ids[title]].path) not in self._package:
            raise ValueError(f"{path} is missing")
        return self._content(path)


class XlsbBook(ExcelBook):
    ending = "bin"

    def _take_index(self, content: bytes) -> Iterator[Entry]:
        self._index = content
        for kind, body in _records(content):
            if kind == _BOOK_PROPERTIES and body.read(1)[0] & 1:
                self.day_zero = DAY_ZERO_1904
            if kind == _SHEET_ENTRY:
                state, link_id, title = body.read(8)[0], _wide_text(body), _wide_text(body)
                yield Entry(title, link_id, is_hidden=state != 0)

    def sheets(self, titles: Sequence[str], *, with_merges: bool) -> Iterator[Sheet]:
        for sheet in super().sheets(titles, with_merges=with_merges):
            sheet.mark_negative_dates(self._numbers(sheet.title))
            yield sheet

    def _numbers(self, title: str) -> Iterator[Number]:
        row = 0
        for kind, body in _records(self._sheet_content(title)):
            if kind == _ROW:
                row = int.from_bytes(body.read(4), "little")
            elif kind in _NUMBER_SIZES:
                column = int.from_bytes(body.read(8)[:4], "little")
                yield row, column, stored_number(body.read(_NUMBER_SIZES[kind]))


class XlsxBook(ExcelBook):
    ending = "xml"

    def _take_index(self, content: bytes) -> Iterator[Entry]:
        self._with_formulas, self._with_negatives = set[str](), set[str]()
        self._row_numbers: dict[str, list[int]] = {}
        root, listed = ElementTree.fromstring(_as_utf8(content)), []
        if any(each.get("date1904") in ("1", "true") for each in root.iterfind("{*}workbookPr")):
            self.day_zero = DAY_ZERO_1904
        for sheet in root.iterfind("{*}sheets/{*}sheet"):
            link_id = next((value for key, value in sheet.items() if key.endswith("}id")), "")
            if link_id in self._links:
                title = sheet.get("name", "")
                listed.append(f'<sheet name="{html.escape(title)}" r:id="{html.escape(link_id)}"/>')
                yield Entry(title, link_id, is_hidden=sheet.get("state", "visible") != "visible")
        self._index = (
            f'<workbook xmlns:r="{_RELATIONSHIPS}"><workbookPr date1904="{int(bool(self.day_zero))}"/>'
            f"<sheets>{''.join(listed)}</sheets></workbook>"
        ).encode()

    def sheets(self, titles: Sequence[str], *, with_merges: bool) -> Iterator[Sheet]:
        for sheet in super().sheets(titles, with_merges=with_merges):
            if sheet.title in self._with_formulas:
                _unmark_formulas(sheet)
            if sheet.title in self._with_negatives:
                sheet.mark_negative_dates(self._negative_numbers(sheet.title))
            if sheet.cells and (numbers := self._row_numbers[sheet.title]):
                self._put_gaps_back(sheet, numbers)
            yield sheet

    def _negative_numbers(self, title: str) -> Iterator[Number]:
        negative = rb'r="([A-Z]+)(\d+)"[^<]*(?:<f\b[^>]*>(?:[^<]*</f>)?)?<v>(-[\d.][-+\d.Ee]*)'
        for letters, row, text in re.findall(negative, self._sheet_content(title)):
            column = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))
            yield int(row) - 1, column - 1, float(text)

    def _put_gaps_back(self, sheet: Sheet, numbers: list[int]) -> None:
        """Move each row to its own number. The blank rows between them are all one list."""
        height, width = numbers[len(sheet.cells) - 1], len(sheet.cells[0])
        self._require_room(sheet.title, height - 1, width - 1)
        rows, sheet.cells = sheet.cells, [[None] * width] * height
        for number, row in zip(numbers, rows, strict=False):
            sheet.cells[number - 1] = row

    def _content(self, path: str) -> bytes:
        return _as_utf8(super()._content(path))

    def _sheet_content(self, title: str) -> bytes:
        xml, self._row_numbers[title] = _without_gaps(_plain_sheet(super()._sheet_content(title)))
        marked = _mark_formulas(xml)
        if marked is not xml:
            self._with_formulas.add(title)
        if b"<v>-" in xml:
            self._with_negatives.add(title)
        return marked


def _plain_sheet(xml: bytes) -> bytes:
    """Return a sheet from its cells on, without a prefix on its elements or a point in its rows' numbers.

    What stands before the cells has their dimension, which is often wrong, and which calamine would trust.
    """
    if not (data := re.search(rb"""<([\w.-]+:)?sheetData\b([^>]*>\s*<[^>]*\br=["']\d+\.0)?""", xml)):
        ElementTree.fromstring(xml)  # an empty sheet, unless it is damaged
        return b"<worksheet><sheetData/></worksheet>"
    xml = b"".join([b"<worksheet>", memoryview(xml)[data.start() :]])
    if prefix := data[1]:
        xml = xml.replace(b"<" + prefix, b"<").replace(b"</" + prefix, b"</")
    return re.sub(rb"""(<row [^>]*\br=["']\d+)\.0""", rb"\1", xml) if data[2] else xml


def _without_gaps(xml: bytes) -> tuple[bytes, list[int]]:
    """Return a sheet of mostly missing rows with the others numbered from 1, and the numbers that they had.

    calamine would hold every cell down to a stray one. Any other sheet is returned as it is, with no numbers.
    """
    last = _ROW_NUMBER.match(xml, max(xml.rfind(b"<row "), 0))
    if not last or int(last[3]) < _FEW_ROWS:
        return xml, []
    count = xml.count(b"<row") - xml.count(b"<rowBreaks")
    if int(last[3]) < 2 * count:
        return xml, []
    numbers = sorted({int(found[3]) for found in _ROW_NUMBER.finditer(xml)})
    if sum(found[2] == b"row" for found in _ROW_NUMBER.finditer(xml)) != count or not numbers[0]:
        return xml, []  # a row without a number follows the one before it
    places = {number: b"%d" % place for place, number in enumerate(numbers, 1)}
    return _ROW_NUMBER.sub(lambda found: found[1] + places[int(found[3])], xml), numbers


def _mark_formulas(xml: bytes) -> bytes:
    """Return a sheet with each formula that has no value as marked text, which calamine would read as empty.

    Programs write such formulas; only a spreadsheet works them out.
    """
    pieces, done = [], 0
    for found in re.finditer(rb"<f\b[^>]*?(?:/>|>([^<]*)</f>)\s*(<v\s*/>|<v></v>)?\s*</c>", xml):
        start = xml.rfind(b"<c", done, found.start())
        cell = xml[start : xml.index(b">", start)]
        if not (found[2] and re.search(rb"""\bt=["']str""", cell)):  # that one has given empty text
            untyped = re.sub(rb"""\st=["']\w*["']""", b"", cell)
            text = _FORMULA_MARK.encode() + (found[1] or b"")
            pieces += [xml[done:start], untyped, b' t="inlineStr"><is><t>%s</t></is></c>' % text]
            done = found.end()
    return b"".join([*pieces, xml[done:]]) if pieces else xml


def _unmark_formulas(sheet: Sheet) -> None:
    for row in sheet.cells:
        for column, cell in enumerate(row):
            if type(cell) is str and cell.startswith(_FORMULA_MARK):
                row[column] = Uncalculated(cell[1:])


def _as_utf8(xml: bytes) -> bytes:
    """Return XML in UTF-8, whatever encoding it declares."""
    declared = re.match(rb"""<\?xml[^>]*encoding=["']([\w-]+)""", xml)
    encoding = declared[1].decode().lower() if declared else "utf-8"
    if xml.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif encoding.startswith("utf"):  # a declaration that can be read as ASCII is not in UTF-16
        return xml
    return re.sub(r"^<\?xml[^>]*>", "", xml.decode(encoding)).encode()


def _links(package: Package, path: str) -> dict[str, Link]:
    """Return the relationships of a part, or of the whole package if `path` is empty, by their ids."""
    folder, name = posixpath.split(path)
    content, links = package.read(posixpath.join(folder, "_rels", f"{name}.rels")), {}
    for link in ElementTree.fromstring(_as_utf8(content)) if content else ():
        target = posixpath.normpath(posixpath.join(folder, link.get("Target", "").replace("\\", "/")))
        kind = link.get("Type", "").rpartition("/")[2]
        links[link.get("Id", "")] = Link(kind, target if target in package else unquote(target))
    return links


def _relationships(kind: str, targets: dict[str, str]) -> bytes:
    links = (
        f'<Relationship Id="{html.escape(key)}" Type="{_RELATIONSHIPS}/{kind}" Target="{target}"/>'
        for key, target in targets.items()
    )
    return f"<Relationships>{''.join(links)}</Relationships>".encode()


def _records(content: bytes) -> Iterator[tuple[int, io.BytesIO]]:
    """Yield the type and the body of each record of an xlsb part."""
    stream = io.BytesIO(content)
    while stream.tell() < len(content):
        yield _varint(stream), io.BytesIO(stream.read(_varint(stream)))


def _varint(stream: io.BytesIO) -> int:
    """Read an xlsb record's type or size: seven bits a byte, the lowest first."""
    value = 0
    for shift in range(0, 28, 7):
        byte = stream.read(1)[0]
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return value


def _wide_text(stream: io.BytesIO) -> str:
    length = int.from_bytes(stream.read(4), "little", signed=True)
    return stream.read(2 * max(length, 0)).decode("utf-16-le")
