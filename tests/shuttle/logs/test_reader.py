import gzip
import json

import pytest

from tests.support.logs import client, converted, envelope, schema, server

WORDS = ["a", "b", "c"]
LINES = [server({"word": word}) for word in WORDS]
ENVELOPES = [json.loads(envelope({"word": word})) for word in WORDS]
ARRAY = json.dumps(ENVELOPES).encode()


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        [client({"word": "a"}), LINES[1], envelope({"word": "c"})],
        b"\xef\xbb\xbf" + b"\r\n\r\n".join(LINES),
        gzip.compress(b"\n".join(LINES)),
        ARRAY,
        [json.dumps(ENVELOPES[:2]).encode(), b"[]", json.dumps(ENVELOPES[2:]).encode()],
        json.dumps(ENVELOPES, indent="\t"),
        "\n".join(json.dumps(each, indent=2) for each in ENVELOPES),
        "[" + ",\n".join(map(json.dumps, ENVELOPES)) + "]",
        json.dumps({"compress": "plain", "data": ENVELOPES}),
        json.dumps({"data": ENVELOPES, "compress": "plain"}, indent=2),
        [b"  " + json.dumps(each, separators=(",\t", ":")).encode() for each in ENVELOPES],
    ],
    ids=lambda content: str(content)[:12],
)
def test_every_layout_gives_the_same_lines(content):
    lines, rejects, report = converted(content)
    assert (lines, rejects, report.read, report.added) == (LINES, [], 3, 0)


def test_one_long_array_is_not_held_to_the_limit_of_a_record():
    content = b"[" + b",".join([envelope()] * 8000) + b"]"
    assert len(converted(content, max_record_bytes=1 << 21)[0]) == 8000


def test_a_bad_log_in_an_array_is_rejected_alone_with_its_own_text():
    bad = envelope(width="wide")
    lines, (reject,), _ = converted([LINES[0], b"[%b,%b]" % (bad, envelope({"word": "b"}))])
    assert (lines, reject["line"], reject["raw"]) == (LINES[:2], 2, bad.decode())


@pytest.mark.parametrize("first", [ARRAY[:-20], b"{", b"\xff\tx", b"a title"])
def test_a_damaged_first_line_is_one_reject(first):
    lines, (reject,), _ = converted([first, *LINES])
    assert (lines, reject["line"]) == (LINES, 1)


@pytest.mark.parametrize("cell", ["", " ", "{", "[", '{"a":1}', "[{"])
def test_the_first_cell_may_be_empty_or_look_like_json(cell):
    free = schema()
    free["header"][0] = {"name": "log_time", "type": "string", "nullable": True}
    given = [server(log_time=cell)] * 2
    assert converted(given, free)[:2] == (given, [])


def test_only_a_line_feed_ends_a_line():
    line = server({"word": "x"}, device_id="a\fb\x1cc\x85d\u2028e")
    assert converted([line], schema(escaping="sentinel"))[0] == [line]


def test_a_long_batch_on_the_first_line_is_read_as_on_any_other():
    batch = b"[" + b",".join([envelope()] * 8000) + b"]"
    lines, (reject,), _ = converted([batch, batch[:-9], *LINES])
    assert (len(lines), reject["line"]) == (8003, 2)
    lines, (reject,), _ = converted([batch[:-9], *LINES])
    assert (lines, reject["line"]) == (LINES, 1)


def test_a_batch_may_be_indented():
    assert converted([LINES[0], b"  " + ARRAY])[:2] == ([LINES[0], *LINES], [])
