"""Each line is one record, reject or blank, however the input is cut, and has the values that `re` finds."""

import re
from contextlib import suppress
from datetime import datetime

import polars as pl

from rowmill.formats.base import ReadOptions
from rowmill.formats.line_patterns import TOO_SLOW, PatternParser
from rowmill.formats.lines import LinesReader
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.protocols import Context

ENTRY = rb'::1 - Jo \"B\" [31/Jan/2026:10:00:00 -0330] "GET /caf\xc3\xa9 HTTP/1.1" 200 - "-" "a \x22b\\"'
SEEDS = [
    b"(?P<a>\\w+)(?: (?P<b>[0-9.-]*))?\nab 1.5\nab\n \n\xc3\xa9\r\n\xff\n" + ENTRY,
    b"(?P<a>(?:a|ab)*?)(?P<b>[^a]{1,2}|$)\naabb\nab\n" + ENTRY.replace(rb"Jo \"B\"", b"-") + b"\n",
]
WORDS = [
    b"(?P<c>",
    b"(?:",
    b")*",
    b")+?",
    b"|",
    b"[^",
    b"]",
    b"\\d",
    b"\\S",
    b"{2}",
    b'\\"',
    b"\\x5C",
    b"\r\n",
]


class Pieces:
    name = "input"

    def __init__(self, data, size):
        self._data, self._size = data, size

    def blocks(self):
        return (self._data[start : start + self._size] for start in range(0, len(self._data), self._size))


def read(reader, data, size):
    """Returns the records and the rejects' texts, each by its line."""
    records, rejects = {}, {}
    for split in reader.splits(Pieces(data, size)):
        batch = split.decode()
        records |= zip(map(batch.origin.line, batch.rows), batch.dicts(), strict=True)
        rejects |= {reject.line: reject.raw for reject in batch.rejects}
    return records, rejects


def numbered_lines(data):
    """The lines by their numbers, for data that has a line feed."""
    lines = data.rstrip(b"\x1a").removesuffix(b"\n").split(b"\n")
    return dict(enumerate((line.removesuffix(b"\r").removeprefix(b"\xef\xbb\xbf") for line in lines), 1))


def assert_accounted(lines, records, rejects):
    filled = {number for number, line in lines.items() if line.strip(b" \t\r\f\x1a")}
    assert sorted([*records, *rejects]) == sorted(filled)
    assert all(raw == lines[number] for number, raw in rejects.items())


def check(data):
    pattern, _, rest = data.partition(b"\n")
    text = b"\n" + rest
    lines = numbered_lines(text)
    with suppress(UsageError):
        _check_pattern(pattern.decode(errors="replace"), rest.decode(errors="replace").split("\n"))
    reader = LinesReader(ReadOptions(pattern="combined", encoding="utf-8"), Context(print, lambda *_: None))
    try:
        records, rejects = read(reader, text, len(data) // 3 + 5)
    except RowmillError as error:
        assert "--encoding" in str(error)
        return
    assert_accounted(lines, records, rejects)
    for number, record in records.items():
        _check_entry(lines[number].decode(), record)


def _check_pattern(pattern, lines):
    parser = PatternParser(pattern)
    quick, faults = parser.parse(pl.Series(lines))
    exact, exact_faults = parser.parse_exactly(pl.Series(lines))
    if TOO_SLOW not in (*faults.values(), *exact_faults.values()):
        assert (pl.DataFrame(quick).rows(), faults) == (pl.DataFrame(exact).rows(), exact_faults)


def _check_entry(line, record):
    """Takes an entry apart from its end, by splitting at the quotes that no backslash escapes."""
    parts = re.sub(r"\\.", "__", line).rsplit('"', 6)
    head, (status, size) = line[: len(parts[0])], parts[2].split()
    assert record["time"].isoformat() == datetime.strptime(head[-29:], "[%d/%b/%Y:%H:%M:%S %z] ").isoformat()
    assert [record["status"], record["size"]] == [
        None if each == "-" else int(each) for each in (status, size)
    ]
    assert (record["host"] or "-") == line.split(" ")[0]
    if "\\" not in line:
        found = [record[name] for name in ("request", "referer", "user_agent")]
        assert found == [None if each == "-" else each for each in parts[1::2]]
