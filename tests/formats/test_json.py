import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rowmill
from rowmill.connectors import stream
from rowmill.formats import json as json_format
from tests.support.running import write
from tests.support.tables import loaded, refusal

RECORDS = [{"a": 1, "b": 'x], {"y'}, {"a": [2, {"c": None}], "b": "\\"}]
LAYOUTS = {
    "array": json.dumps(RECORDS),
    "indented array": "\ufeff" + json.dumps(RECORDS, indent=2).replace("\n", "\r\n"),
    "lines": "\n".join(map(json.dumps, RECORDS)),
    "indented objects": "\n".join(json.dumps(each, indent="\t") for each in RECORDS),
    "trailing comma": json.dumps(RECORDS)[:-1] + ",\n]",
}


@pytest.mark.parametrize("name", ["in.json", "in.jsonl"])
@pytest.mark.parametrize("content", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout_under_either_name_gives_the_same_records(content, name):
    result = loaded(content, name)
    assert (result.records, result.faults) == (RECORDS, [])


def test_an_array_keeps_its_digits_through_and_back():
    rowmill.load(write("in.json", '[{"a":1.10,"b":123456789012345678901234567890,"c":1E5}]'), "out.json")
    assert Path("out.json").read_text() == '[\n{"a":1.10,"b":123456789012345678901234567890,"c":1E5}\n]\n'


def test_a_bad_element_is_a_reject_on_the_line_where_it_begins():
    result = loaded('[\n {"a": 1},\n {\n  "a": NaN\n },\n 7, "x", {"a": 2}\n]', "in.json")
    assert (result.records, [line for line, _ in result.faults]) == ([{"a": 1}, {"a": 2}], [3, 6, 6])


def test_a_first_line_that_is_an_array_is_one_reject():
    assert loaded('[1, 2]\n{"a": 1}\n', "in.jsonl").faults == [
        (1, "the line holds an array, not a JSON object")
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"a": 1},\n{"a": 2}', "cut short"),
        ('[{"a": 1},\n{"a": ', "line 2: the JSON that begins here is cut short"),
        ('[{"a": 1},\n{"a": "x},\n{"a": 3}]', "line 2: not valid JSON: a string is not closed"),
        ('[{"a": 1}\n{"a": 2}]', "line 2: not valid JSON: '{' is out of place"),
    ],
)
def test_an_array_whose_records_cannot_be_told_apart_fails(content, message):
    assert message in refusal(content, "in.json")


@pytest.mark.parametrize("indent", [None, 1])
def test_records_inside_an_object_need_their_key(indent):
    content = json.dumps({"meta": {"data": [{}]}, "tags": [], "data": RECORDS, "next": None}, indent=indent)
    assert "--records-key data" in refusal(content, "in.json")
    assert loaded(content, "in.json", records_key="data").records == RECORDS
    assert "no array under the key rows" in refusal(content, "in.json", records_key="rows")
    assert len(loaded(content, "in.jsonl").records) == 1


VALUES = st.recursive(
    st.none() | st.integers() | st.text('[]{},"\\\n é', max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text('a"]', max_size=2), inner, max_size=3)
    ),
)


@given(
    st.lists(st.dictionaries(st.text("ab}", max_size=2), VALUES, max_size=3), max_size=5),
    st.sampled_from([None, 0, 2]),
    st.integers(1, 50),
)
def test_any_array_is_read_at_any_block_size(records, indent, size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stream, "BLOCK", size)
        patch.setattr(json_format, "BLOCK", size)
        assert loaded(json.dumps(records, indent=indent, ensure_ascii=False), "in.json").records == records
