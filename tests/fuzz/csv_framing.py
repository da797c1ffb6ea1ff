"""No cell vanishes, rejects have their true lines, and where blocks end changes nothing."""

import csv
import io
from pathlib import Path
from unittest.mock import patch

from rowmill.connectors.files import stream
from rowmill.connectors.files.file_source import FileSource
from rowmill.engine.job import LineCounter
from rowmill.formats import csv as csv_format
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context
from rowmill.support.location import Location

TOP = b"a,b\n" + b"p,q\n" * 400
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
]
SEEDS = [
    bytes([mode, 7]) + body
    for mode in range(12)
    for body in (b'x,"x\r\nx"\n"x""",x\rx\n,\n"x,x\nx,\xff\n', b'Title\n\nid;name;\n1;"x";\n2; x ;\n')
]


def check(data):
    mode, size, body = *data[:2].ljust(2, b"\0"), data[2:]
    [_below_a_header, _as_a_whole_file, _as_cells][mode % 3](body, size, OPTIONS[mode // 3 % 4])


def _below_a_header(body, size, options):
    content, options = TOP + body, options | {"separator": ",", "header_row": 1}
    records, rejects = whole = read(content, **options)
    with (
        patch.multiple(csv_format, BLOCK=len(TOP) - 30 + size, SAMPLE_ROWS=2),
        patch.object(stream, "BLOCK", len(TOP) - 30 + size),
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
    records, rejects = read(TOP + text.getvalue().encode(), separator=",", header_row=1, multiline=True)
    assert ([cells for _, cells in records[400:]], rejects) == (rows, [])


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
