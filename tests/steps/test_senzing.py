import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rowmill
from rowmill.steps.senzing import _Check
from tests.support.running import read_jsonl, record, write

VALID = None


def with_both(more):
    return b'{"DATA_SOURCE":"A","RECORD_ID":"1",%s}' % more


@pytest.mark.parametrize(
    ("line", "code"),
    [
        (b'{"data_source":"A","Record_Id":"1"}', VALID),
        (rb'{"DATA\u005fSOURCE":"A","RECORD_ID":"1"}', VALID),
        (b'{"DATA_SOURCE":"A","RECORD_ID":" "}', VALID),
        (b'{"DATA_SOURCE":"A","RECORD_ID":""}', 3002),
        (b'{"DATA_SOURCE":"A","RECORD_ID":null}', 3002),
        (b'{"DATA_SOURCE":"A","RECORD_ID":1}', 3000),
        (b'{"RECORD_ID":1}', 3000),
        (b"{}", 3001),
        (b"null", 3001),
        (b'{"a":{"DATA_SOURCE":"A","RECORD_ID":"1"}}', 3001),
        (b"[%s]" % record(1), 3000),
        (record(1) + record(2), 3000),
        (with_both(b'"a":NaN'), 3000),
        (with_both(b'"a":"\t"'), 3000),
        (b"\xef\xbb\xbf" + record(1), 3000),
        (with_both(b'"a":1e999'), VALID),
        (with_both(b'"a":' + b"9" * 5000), VALID),
        (with_both(rb'"a":"\ud800"'), VALID),
        (with_both(rb'"\"\\\n\ud800":1'), VALID),
        (with_both(b'"RECORD_ID":"2"'), VALID),
        (with_both(b'"RECORD_ID":null'), VALID),
        (with_both(b'"RECORD_ID":""'), 3002),
        (with_both(b'"record_id":""'), 3002),
        (with_both(b'"rEcOrD_iD":2'), 3000),
        (b'{"DATA_SOURCE":"A","RECORD_ID":1,"RECORD_ID":"1"}', 3000),
        (with_both(b'"json":{}'), 3000),
        (with_both(b'"JsOn":{}'), 3000),
        (with_both(b'"json":"text"'), VALID),
        (with_both(b'"a":{"json":{}}'), VALID),
    ],
    ids=lambda value: str(value)[:70],
)
def test_the_verdict_is_the_originals(line, code):
    lines = [with_both(b'"a":0,"json":"","JsOn":""'), line, line, record(4)]
    report = rowmill.check(write("in.jsonl", lines), steps=[rowmill.senzing()])
    found = (
        [(each["line"], each["code"]) for each in read_jsonl(report.reject_file)] if report.rejected else []
    )
    assert found == ([] if code is VALID else [(2, code), (3, code)])


KEYS = [
    "DATA_SOURCE",
    "RECORD_ID",
    "data_source",
    "Record_Id",
    "DATA_\u017fOURCE",
    "json",
    "JSON",
    "f0",
    "",
    "é",
]
PAIRS = st.lists(
    st.tuples(st.sampled_from(KEYS), st.sampled_from(["a", "a", "a", "a", "", "\ud800", None, 1, {}])),
    max_size=4,
)


@given(st.lists(st.tuples(PAIRS, st.booleans()), max_size=20))
def test_the_fast_path_never_disagrees_with_the_exact_check(many):
    lines = []
    for pairs, complete in many:
        pairs = [("DATA_SOURCE", "a"), ("RECORD_ID", "a")] * complete + pairs
        lines.append(("{" + ",".join(f"{json.dumps(k)}:{json.dumps(v)}" for k, v in pairs) + "}").encode())
    exact = {index: fault for index, line in enumerate(lines) if (fault := _Check().fault(line))}
    assert _Check().faults(lines) == exact


def test_records_whose_keys_never_repeat_all_pass():
    lines = [with_both(b'"key%d":1' % number) for number in range(2000)]
    assert rowmill.check(write("in.jsonl", lines), steps=[rowmill.senzing()]).delivered == 2000
