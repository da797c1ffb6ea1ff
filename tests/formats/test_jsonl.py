import json
import tracemalloc
from base64 import b64decode
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import rowmill
from rowmill.formats import jsonl
from rowmill.formats.base import ReadOptions
from rowmill.model.protocols import Context
from tests.support.running import joined, read_jsonl, record, records, write

PIECES = [
    b'{"a":1}',
    b"{",
    b"}",
    b'"a":',
    b"[1]",
    b" ",
    b"\t",
    b"\n",
    b"\n",
    b"\r\n",
    b"\xff",
    "é\xa0".encode(),
]
PIECES += ["\xa0".encode(), b'{"long":"%s"}' % (b"x" * 40), b"NaN", b"\x1c", b"\xef\xbb\xbf"]


def model(data, limit):
    """Line by line, with the standard library: the good lines, and the numbers of the bad."""
    good, bad = [], []
    for number, line in enumerate(data.removeprefix(b"\xef\xbb\xbf").split(b"\n"), 1):
        try:
            if text := line.decode().strip(" \t\r\xa0"):
                value = json.loads(text, parse_constant=int)
                assert isinstance(value, dict) and len(text.encode()) <= limit
                good.append(text.encode())
        except (ValueError, AssertionError):
            bad.append(number)
    return good, bad


class InBlocks:
    name, consumed = "in", 0

    def __init__(self, data, size, plain_file):
        self._data, self._size, self.plain_file = data, size, plain_file

    def blocks(self):
        return (self._data[start : start + self._size] for start in range(0, len(self._data), self._size))


@given(st.lists(st.sampled_from(PIECES), max_size=30).map(b"".join), st.integers(1, 70), st.booleans())
@example(b'{"a":1}{"a":1}\n{"a":\n1}\n', 70, False)
def test_any_block_size_gives_the_lines_of_a_plain_reader(data, size, from_file):
    good, bad, first_line = [], [], 1
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jsonl, "BLOCK", size)
        source = InBlocks(data, size, write("in", data) if from_file else None)
        for split in jsonl.JsonLinesReader(ReadOptions(max_record_bytes=45), Context(print, print)).splits(
            source
        ):
            batch = split.decode()
            good += batch.json_lines()
            bad += [first_line + reject.line - 1 for reject in batch.rejects]
            first_line += batch.origin.span
    assert (good, sorted(bad)) == model(data, 45)


@pytest.mark.parametrize(
    "line",
    [
        b'{ "b" : 1.10,"a":1e999, "a": 123456789012345678901234567890}',
        rb'{"a": "\ud800", "\udc00": "\u00e9\/"}',
        '{"a": "\u2028 \x85 🌾"}'.encode(),
        b'{"a":%s}' % (b"[" * 199 + b"]" * 199),
        b'{"a":"%s"}' % (b"[" * 500),
        b'{"a":[%s{}]}' % (b"{}," * 500),
    ],
)
def test_a_good_line_goes_through_byte_for_byte(line):
    rowmill.load(write("in.jsonl", [line]), "out.jsonl")
    assert Path("out.jsonl").read_bytes() == line + b"\n"


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b'{"a": 1,}', "not valid JSON: trailing comma in object"),
        (b'{"a": NaN}', "not valid JSON: invalid character"),
        (b'{"a": 1}{"a": 2}', "not valid JSON: trailing characters"),
        (b'{"a": ', "not valid JSON: the line ends too early"),
        (b"\xef\xbb\xbf{}", "not valid JSON: a byte-order mark in the middle of the input"),
        (b"[{}]", "the line holds an array, not a JSON object"),
        (b"12", "the line holds a number, not a JSON object"),
        (
            b'{"a":%s}' % (b"[" * 200 + b"]" * 200),
            "nested more than 200 deep, the limit that --max-depth sets",
        ),
        (b'{"a":' * 5000 + b"1" + b"}" * 5000, "nested more than 200 deep, the limit that --max-depth sets"),
    ],
    ids=range(9),
)
def test_a_bad_line_is_a_reject_with_its_reason(line, reason):
    report = rowmill.check(write("in.jsonl", [record(1), b"", line, record(2)]))
    (reject,) = read_jsonl(report.reject_file)
    assert (report.delivered, reject["line"], reject["reason"], reject["raw"]) == (
        2,
        3,
        reason,
        line.decode().strip(),
    )


@pytest.mark.parametrize("line", [b'{"a": "caf\xe9"}', b'{"\xff": 1}', b'{"a": "\xed\xa0\x80"}'])
def test_a_line_that_is_not_utf8_is_a_reject_that_keeps_its_bytes(line):
    (reject,) = read_jsonl(rowmill.check(write("in.jsonl", [record(1), line])).reject_file)
    assert reject["reason"].startswith("not UTF-8") and b64decode(reject["raw_base64"]) == line


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r", b" \n\n", "\xa0\n\u3000".encode()])
@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
def test_line_ends_padding_and_a_byte_order_mark_change_nothing(start, end):
    rowmill.load(write("in.jsonl", start + end.join(records(3))), "out.jsonl")
    assert Path("out.jsonl").read_bytes() == joined(records(3))


def test_a_huge_line_is_rejected_without_being_held():
    write("in.jsonl", [record(1), record(2, padding=100 << 20), b"bad", record(4)])
    tracemalloc.start()
    report = rowmill.load("in.jsonl", "out.jsonl", max_record_bytes=1 << 20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    huge, bad = read_jsonl(report.reject_file)
    assert (huge["line"], huge["truncated"], bad["line"]) == (2, True, 3) and "--max-record-bytes" in huge[
        "reason"
    ]
    assert Path("out.jsonl").read_bytes() == joined([record(1), record(4)])
    assert peak < 30 << 20


def test_the_limits_can_be_raised():
    lines = [record(1, padding=17 << 20), b'{"a":%s}' % (b"[" * 300 + b"]" * 300), record(3)]
    assert rowmill.check(write("in.jsonl", lines)).delivered == 1
    assert rowmill.check("in.jsonl", max_record_bytes=18 << 20, max_depth=301).delivered == 3


@given(
    st.lists(
        st.sampled_from([*b'{ } {"a":1} [ [[{ \n \n \r \t \xc2\xa0 \xc3 x'.split(b" "), b"}\n{", b"}\r\n{"])
    )
)
def test_lines_in_a_column_are_those_of_a_list(pieces):
    data, options = (
        b"{%b}\n" % b"".join(pieces),
        ReadOptions(encoding="utf-8", max_record_bytes=30, max_depth=3),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jsonl, "BLOCK", 1)
        found = [decode("in", data, options) for decode in (jsonl.decode_as_column, jsonl.decode_lines)]
    ours, exact = ((each.raw_lines(), list(each.origin.texts), each.rows, each.rejects) for each in found)
    assert ours == exact


def test_a_key_with_two_values_is_a_reject_where_fields_are_read():
    lines = [
        '{"a": "x:y", "b": {"c": 1}}',
        '{"a": 1, "a": 2}',
        '{"a": "same", "a": "same"}',
        '{"b": [{"c": 1, "\\u0063": true}]}',
        '{"a": 1, "a": "\\u003a"}',
        '{"a": "\\u003a"}',
    ]
    result = rowmill.read(write("in.jsonl", "\n".join(lines)), max_rejects=3)
    assert [each["a"] for each in result] == ["x:y", "same", ":"]
    assert [each.line for each in result.rejects] == [2, 4, 5]


def test_a_key_with_two_values_passes_a_filter_but_no_step_that_changes_the_record():
    source, keeps = write("in.jsonl", [b'{"a":1,"b":2,"b":3}', b'{"a":2}']), rowmill.filter("a > 0")
    assert rowmill.load(source, "kept.jsonl", steps=[keeps]).delivered == 2
    for output, steps in ("out.csv", [keeps]), ("new.jsonl", [keeps, rowmill.derive(c="a")]):
        report = rowmill.load(source, output, steps=steps)
        assert (report.delivered, [each.line for each in report.reasons]) == (1, [1])


def test_a_cell_of_json_with_a_key_of_two_values_is_a_reject():
    source = write("in.csv", 'id,o\n1,"{""a"":1,""a"":2}"\n2,"{""a"":3}"\n')
    schema = {"fields": [{"name": "id", "type": "integer"}, {"name": "o", "type": "object"}]}
    assert list(rowmill.read(source, schema=schema)) == [{"id": 2, "o": {"a": 3}}]
