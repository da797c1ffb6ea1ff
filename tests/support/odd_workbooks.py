"""One small xlsx workbook, as programs other than Excel write it."""

import io
import re
import struct
import zipfile
from datetime import date
from unittest import mock

import xlsxwriter

ROWS = [["name", "count", "due"], ["Åsa", 12, date(2024, 1, 31)], ["Bo", 1.5, date(2024, 2, 29)]]
SHEET, BOOK, STRINGS = "xl/worksheets/sheet1.xml", "xl/workbook.xml", "xl/sharedStrings.xml"
STYLES, LINKS = "xl/styles.xml", "xl/_rels/workbook.xml.rels"


def parts(*, chart=False, **options):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "yyyy-mm-dd", **options}) as book:
        if chart:
            drawn = book.add_chart({"type": "bar"})
            drawn.add_series({"values": "=data!B2:B3"})
            book.add_chartsheet().set_chart(drawn)
        sheet = book.add_worksheet("data")
        for number, row in enumerate(ROWS):
            sheet.write_row(number, 0, row)
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


class _Pipe(io.BytesIO):
    def seek(self, *_):
        raise OSError


def zipped(members, file=None, method=zipfile.ZIP_DEFLATED):
    file = file or io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def edited(name, pattern, replacement, members=None):
    members = members or parts()
    members[name], count = re.subn(pattern, replacement, members[name])
    assert count
    return members


def moved(old, new):
    """Rename parts, and whatever refers to them."""
    return {name.replace(old, new): text.replace(old, new) for name, text in parts().items()}


def renamed(rename):
    return {rename(name): text for name, text in parts().items()}


def prefixed(members=None):
    members = members or parts()
    for name in (SHEET, BOOK, STRINGS, STYLES):
        members[name] = re.sub(r"<(/?)(?=\w+[ />])", r"<\1x:", members[name]).replace("xmlns=", "xmlns:x=")
    return members


def _strict():
    members = edited(SHEET, r'(<c r="C2" s="1")><v>\d+', r'\1 t="d"><v>2024-01-31')
    for kind in ("spreadsheetml", "officeDocument"):
        old, new = f"schemas.openxmlformats.org/{kind}/2006", f"purl.oclc.org/ooxml/{kind}"
        members = {name: text.replace(old, new) for name, text in members.items()}
    return members


def _local_headers(offset, value):
    """Overwrite a field of each local header, so that it differs from the directory's."""
    data = bytearray(zipped(parts()))
    for member in zipfile.ZipFile(io.BytesIO(data)).infolist():
        start = member.header_offset + offset
        data[start : start + len(value)] = value
    return bytes(data)


def _zip64():
    members = parts()
    with mock.patch.object(zipfile, "ZIP64_LIMIT", 1):
        return zipped(members)


def _extra_field(extra):
    members = {}
    for name, text in parts().items():
        member = zipfile.ZipInfo(name)
        member.extra, members[member] = extra, text
    return zipped(members)


def _encoded(name, encoding):
    members = parts()
    return members | {name: members[name].replace("UTF-8", encoding).encode(encoding)}


ODD = {
    "local times differ": lambda: _local_headers(10, b"\x21\x43\x21\x43"),
    "local sizes are zero": lambda: _local_headers(14, bytes(12)),
    "data descriptors": lambda: zipped(parts(), _Pipe()),
    "zip64": _zip64,
    "stored": lambda: zipped(parts(), method=zipfile.ZIP_STORED),
    "bzip2": lambda: zipped(parts(), method=zipfile.ZIP_BZIP2),
    "odd extended time": lambda: _extra_field(struct.pack("<HHBI", 0x5455, 5, 0xF7, 1)),
    "short NTFS field": lambda: _extra_field(struct.pack("<HHI", 0x000A, 4, 0)),
    "bytes before": lambda: b"\xef\xbb\xbf\r\n" + zipped(parts()),
    "bytes after": lambda: zipped(parts()) + b"<html>done</html>",
    "backslashes": lambda: renamed(lambda name: name.replace("/", "\\")),
    "leading slashes": lambda: renamed(lambda name: "/" + name),
    "capitals": lambda: renamed(str.upper),
    "capital in the strings' name": lambda: moved("sharedStrings.xml", "SharedStrings.xml"),
    "other name of the strings": lambda: moved("sharedStrings.xml", "strings1.xml"),
    "other name of the styles": lambda: moved("styles.xml", "style2.xml"),
    "other name of the book": lambda: moved("workbook.xml", "workbook2.xml"),
    "other name of the sheet": lambda: moved("worksheets/sheet1.xml", "Tab 1.xml"),
    "other folder": lambda: moved("xl/", "book/"),
    "no folder": lambda: moved("xl/", ""),
    "absolute targets": lambda: edited(LINKS, 'Target="', 'Target="/xl/'),
    "targets with dots": lambda: edited(LINKS, 'Target="', 'Target="../xl/'),
    "no package links": lambda: {name: text for name, text in parts().items() if name != "_rels/.rels"},
    "no dimension": lambda: edited(SHEET, "<dimension[^>]*>", ""),
    "small dimension": lambda: edited(SHEET, "A1:C3", "A1"),
    "huge dimension": lambda: edited(SHEET, "A1:C3", "A1:XFD1048576"),
    "dimension of rows": lambda: edited(SHEET, "A1:C3", "1:3"),
    "reversed dimension": lambda: edited(SHEET, "A1:C3", "C3:A1"),
    "empty dimension": lambda: edited(SHEET, "A1:C3", ""),
    "no references": lambda: edited(SHEET, r' r="\w+"', ""),
    "small references": lambda: edited(SHEET, r' r="\w+"', lambda found: found[0].lower()),
    "row numbers with a point": lambda: edited(SHEET, r'(<row r="\d)', r"\1.0"),
    "rows out of order": lambda: edited(SHEET, r'(<row r="2".*?</row>)(<row.*?</row>)', r"\2\1"),
    "single quotes": lambda: edited(SHEET, '"', "'"),
    "indented": lambda: edited(SHEET, "><", ">\n  <"),
    "padded numbers": lambda: edited(SHEET, r"<v>(\d+)</v>", r"<v> \1 </v>"),
    "empty values": lambda: edited(SHEET, "</row>", '<c t="s"><v/></c><c t="n"><v></v></c></row>'),
    "empty shared string": lambda: edited(STRINGS, "</sst>", "<si/></sst>"),
    "rich text": lambda: edited(STRINGS, "<t>Bo</t>", "<r><t>B</t></r><r><t>o</t></r>"),
    "CDATA": lambda: edited(STRINGS, "<t>Bo</t>", "<t><![CDATA[Bo]]></t>"),
    "inline strings": lambda: parts(constant_memory=True),
    "prefixes": prefixed,
    "other prefix of links": lambda: edited(BOOK, r"\br(?=:id|=\"http)", "ns1"),
    "strict": _strict,
    "chart sheet": lambda: parts(chart=True),
    "template": lambda: edited("[Content_Types].xml", r"sheet\.main", "template.main"),
    "1904": lambda: parts(date_1904=True),
    "1904 as true": lambda: edited(BOOK, 'date1904="1"', 'date1904="true"', parts(date_1904=True)),
    "sheet without a part": lambda: edited(BOOK, "<sheets>", '<sheets><sheet name="m" sheetId="9" r:id=""/>'),
    "byte-order mark": lambda: edited(SHEET, "^", "\ufeff"),
    "UTF-16": lambda: _encoded(SHEET, "UTF-16"),
    "Latin-1": lambda: _encoded(STRINGS, "ISO-8859-1"),
}
"""Each gives the bytes of a workbook that holds `ROWS`, or its parts."""
