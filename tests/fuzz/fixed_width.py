"""Each line is one record, reject or blank. A record has all its line's text; a whole line is a record."""

import struct

from rowmill.formats.base import ReadOptions
from rowmill.formats.fixed import FixedReader
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context
from rowmill.model.schema import Field, Schema
from tests.fuzz.text_lines import assert_accounted, numbered_lines, read

SEEDS = [b"\4\3\2Ann    12abc\nZo\xc3\xab  345x\r\n\nBo\t1\nCy     6\n\xff\nmuch too long a line\x1a"]
WORDS = [b"\n", b"\r\n", b"\t", b"   ", b"007", b"\xc3\xa9", b"\xe5\xb1\xb1", b"\xef\xbb\xbf", b"\x1a"]


def check(data):
    widths = [byte % 8 + 1 for byte in data[:3].ljust(3)]
    types = {"a": "string", "b": "integer", "c": "date"}
    fields = [Field(name, types[name], width=width) for name, width in zip(types, widths, strict=True)]
    context = Context(print, lambda *_: None, schemas=[Schema(tuple(fields))])
    reader = FixedReader(ReadOptions(header_row=0, skip_footer=0, encoding="utf-8"), context)
    text = b"\n" + data[3:]
    try:
        records, rejects = read(reader, text, len(data) // 3 + 5)
    except RowmillError as error:
        assert "--encoding" in str(error)
        return
    lines = numbered_lines(text)
    assert_accounted(lines, records, rejects)
    layout = struct.Struct("".join(f"{4 * width}s" for width in widths))
    for number, record in records.items():
        padded = lines[number].decode().rstrip(" \t").ljust(sum(widths)).encode("utf-32-le")
        assert list(record.values()) == [
            cell.decode("utf-32-le").strip(" \t") for cell in layout.unpack(padded)
        ]
    assert not [raw for raw in rejects.values() if raw.isascii() and len(raw) == sum(widths)]
