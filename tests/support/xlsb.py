"""Writing a small xlsb workbook, by the record layouts of [MS-XLSB]."""

import struct
from datetime import date, datetime, time, timedelta

from tests.support.odd_workbooks import zipped

_TYPES = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_DATE_FORMAT, _DATETIME_FORMAT = 14, 22


def xlsb(sheets, *, date_1904=False, hidden=()):
    """Return the bytes of a workbook. `sheets` has each title's rows."""
    strings, parts, entries = {}, {}, []
    links = [("styles", "styles.bin"), ("sharedStrings", "sharedStrings.bin")]
    zero = datetime(1904, 1, 1) if date_1904 else datetime(1899, 12, 30)
    for number, (title, rows) in enumerate(sheets.items(), 1):
        parts[f"xl/worksheets/sheet{number}.bin"] = _sheet(list(rows), strings, zero)
        links.append(("worksheet", f"worksheets/sheet{number}.bin"))
        state = struct.pack("<II", title in hidden, number)
        entries.append(_record(156, state + _text(f"rId{len(links)}") + _text(title)))
    properties = _record(153, struct.pack("<II", date_1904, 0) + _text(""))
    parts["xl/workbook.bin"] = _within(
        131, 132, [properties, _within(143, 144, entries), _record(157, bytes(26))]
    )
    items = [_record(19, b"\0" + _text(text)) for text in strings]
    parts["xl/sharedStrings.bin"] = _within(159, 160, items, struct.pack("<II", len(items), len(items)))
    styles = [_record(47, struct.pack("<HH12x", 0, each)) for each in (0, _DATE_FORMAT, _DATETIME_FORMAT)]
    parts["xl/styles.bin"] = _within(278, 279, [_within(617, 618, styles, struct.pack("<I", len(styles)))])
    parts["xl/_rels/workbook.bin.rels"] = _links(links)
    parts["_rels/.rels"] = _links([("officeDocument", "xl/workbook.bin")])
    return zipped(parts)


def _sheet(rows, strings, zero):
    records = []
    for number, row in enumerate(rows):
        records.append(_record(0, struct.pack("<IIH7x", number, 0, 300)))
        records += [_cell(at, value, strings, zero) for at, value in enumerate(row) if value is not None]
    dimension = _record(148, struct.pack("<4I", 0, len(rows) - 1, 0, max(map(len, rows)) - 1))
    return _within(129, 130, [dimension, _within(145, 146, records)])


def _cell(column, value, strings, zero):
    style = {date: 1, datetime: 2, time: 2}.get(type(value), 0)
    head = struct.pack("<II", column, style)
    if value == "#DIV/0!":
        return _record(3, head + b"\x07")
    if isinstance(value, bool):
        return _record(4, head + bytes([value]))
    if isinstance(value, str):
        return _record(7, head + struct.pack("<I", strings.setdefault(value, len(strings))))
    if isinstance(value, time):
        value = datetime.combine(zero, value)
    if style:
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        value = (moment - zero) / timedelta(days=1)
    return _record(5, head + struct.pack("<d", value))


def _within(begin, end, records, body=b""):
    return b"".join([_record(begin, body), *records, _record(end)])


def _record(kind, body=b""):
    return _varint(kind) + _varint(len(body)) + body


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _text(text):
    encoded = text.encode("utf-16-le")
    return struct.pack("<I", len(encoded) // 2) + encoded


def _links(links):
    listed = "".join(
        f'<Relationship Id="rId{number}" Type="{_TYPES}/{kind}" Target="{target}"/>'
        for number, (kind, target) in enumerate(links, 1)
    )
    namespace = "http://schemas.openxmlformats.org/package/2006/relationships"
    return f'<Relationships xmlns="{namespace}">{listed}</Relationships>'
