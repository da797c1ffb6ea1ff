"""No cell vanishes, rejects have their true lines, and where blocks end changes nothing.

That holds in a file whose rows leave out their last cells too. What a header's rows, a row name or a text
formula hold is kept, and a joined header is written as it reads back.
"""

import csv
import io
from pathlib import Path
from unittest.mock import patch

from rowmill.connectors.files import stream
from rowmill.connectors.files.file_source import FileSource
from rowmill.engine.job import LineCounter
from rowmill.formats import csv as csv_format
from rowmill.formats.base import ReadOptions
from rowmill.formats.csv_dialect import CsvDialect
from rowmill.formats.header import joined_header
from rowmill.formats.row import Row
from rowmill.formats.text_formulas import unwrapped
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context
from rowmill.support.location import Location

TOP = b"a,b\n" + b"p,q\n" * 400
OTHER_TOPS = [b"a,b,c,d\n" + b"p,q\n" * 400, b'"a"\n' + b"".join(b'"%d",q\n' % n for n in range(400))]
"""Rows that leave out their last cells, and rows with names."""
OPTIONS = [{}, {"multiline": True}, {"escape": "\\"}, {"quote": "'"}]
WORDS = [
    b'"',
    b'""',
    b",",
    b"\r\n",
    b"\r",
    b"\n",
    b"x,x\n",
    b"\xef\xbb\xbf",
    b"\xff\xfe",
    b"\x1a",
    b"sep=;\n",
    b'="',
    b", ",
]
SEEDS = [
    bytes([mode, 7]) + body
    for mode in range(20)
    for body in (b'x,"x\r\nx"\n"x""",x\rx\n,\n"x,x\nx,\xff\n', b'Title\n\nid;name;\n1;"x";\n2; x ;\n')
]


def check(data):
    mode, size, body = *data[:2].ljust(2, b"\0"), data[2:]
    checks = [_below_a_header, _as_a_whole_file, _as_cells, _below_another_top, _as_a_joined_header]
    checks[mode % 5](body, size, OPTIONS[mode // 5 % 4])


def _below_another_top(body, size, options):
    _below_a_header(body, size, options, OTHER_TOPS[size % 2 and "quote" not in options])


def _below_a_header(body, size, options, top=TOP):
    content, options = top + body, options | {"separator": ",", "header_row": 1, "encoding": "utf-8"}
    records, rejects = whole = read(content, **options)
    with (
        patch.multiple(csv_format, BLOCK=len(top) - 30 + size, SAMPLE_ROWS=2),
        patch.object(stream, "BLOCK", len(top) - 30 + size),
    ):
        assert read(content, **options) == whole
    lines = content.splitlines()
    assert all(raw.splitlines()[0] == lines[line - 1] for line, raw in rejects)
    starts = [line for line, _ in records + rejects]
    assert len(set(starts)) == len(starts)
    kept = sum(cell.count("x") for _, cells in records for cell in cells)
    assert kept + sum(raw.count(b"x") for _, raw in rejects) == body.count(b"x")


def _as_a_whole_file(body, _size, options):
    try:
        records, _ = read(body, **options)
    except RowmillError:
        return
    assert (lines := [line for line, _ in records]) == sorted(set(lines))


def _as_cells(body, _size, _options):
    rows = [("p", cell) for cell in body.decode(errors="ignore").split("\0")]
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(rows)
    content, options = TOP + text.getvalue().encode(), {"separator": ",", "header_row": 1, "multiline": True}
    records, rejects = read(content, keep_formulas=True, **options)
    assert ([cells for _, cells in records[400:]], rejects) == (rows, [])
    records, _ = read(content, **options)
    assert [cells for _, cells in records[400:]] == [("p", unwrapped(cell)) for _, cell in rows]


def _as_a_joined_header(body, _size, options):
    lines = body.decode(errors="ignore").split("\0")[:4]
    rows = [Row(number, line.split("|")) for number, line in enumerate(lines)]
    names = joined_header(rows).cells
    assert all(cell.strip() in names[column] for row in rows for column, cell in enumerate(row.cells))
    dialect = CsvDialect(",", ReadOptions(**options, keep_padding=True))
    assert dialect.parse(dialect.line_of(names).encode(), 0, len(names)).cells == [*map(str.encode, names)]


def read(content, **options):
    """The records and the rejects, each after its line."""
    Path("in.csv").write_bytes(content)
    source = FileSource(Location("in.csv"), **options)
    source.open(Context(lambda text: None, lambda topic, items: None))
    records, rejects, lines = [], [], LineCounter()
    for split in filter(None, source.splits()):
        batch = lines.decoded(split)
        records += zip(
            map(batch.origin.line, batch.rows), (tuple(d.values()) for d in batch.dicts()), strict=True
        )
        rejects += [(reject.line, bytes(reject.raw)) for reject in batch.rejects]
    return records, rejects
