import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rowmill
from rowmill.connectors.files import stream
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
        content = json.dumps(records, indent=indent, ensure_ascii=False)
        assert loaded(content, "in.json", allow_shrink=True).records == records


def pages(count, size, indent=None):
    return [
        json.dumps(
            {"page": page, "data": [{"id": page * size + n} for n in range(size)], "next": {"data": [page]}},
            indent=indent,
        )
        for page in range(count)
    ]


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("join", ["".join, "\n".join, lambda texts: f"[{','.join(texts)}]"])
def test_every_page_of_an_api_is_loaded(join, indent):
    result = loaded(join(pages(100, 10, indent)), "in.json", records_key="data")
    assert (result.records, result.faults) == ([{"id": n} for n in range(1000)], [])


def test_rejects_of_later_pages_have_their_true_lines():
    content = '{"data": [{"a": 1}],\n "n": 1}\n{"error": "slow down"}\n\n{"data": [\n7,\n{"a": 2}]}\n'
    result = loaded(content, "in.jsonl", records_key="data")
    assert result.records == [{"a": 1}, {"a": 2}]
    assert [(each["line"], each["raw"]) for each in result.rejects] == [
        (3, '{"error": "slow down"}'),
        (6, "7"),
    ]


def test_a_repeated_records_key_gives_the_records_of_each():
    content = '{"data": [{"a": 1}], "d\\u0061ta": [{"a": 2}], "data": {"a": 3}}'
    result = loaded(content, "in.json", records_key="data")
    assert result.records == [{"a": 1}, {"a": 2}]
    assert [each["raw"] for each in result.rejects] == ['{"a": 3}']


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"data": [{"a": 1}],\n not JSON', "line 2: not valid JSON: 'n' is out of place"),
        ('{"data": [{"a": 1}]', "cut short"),
        ('{"data": [{"a": 1}], "next": "ht', "cut short"),
        ('{"data": [{"a": 1}]}\n{"data": [{"a": 2}', "cut short"),
        ('{"data": [{"a": 1}]}\n<html>', "line 2: not valid JSON: '<' is out of place"),
        ('{"data": [{"a": 1}], {"a": 2}]}', "'{' is out of place"),
        ('{"data": [{"a": 1}],\n"next": nope}', "line 2: not valid JSON"),
        ('{"meta": {"a" 1}, "data": [{"a": 1}]}', "line 1: not valid JSON"),
        ('{"data": [{"a": 1}], "next":}', "'}' is out of place"),
    ],
)
def test_damage_around_the_records_fails_the_run(content, message):
    assert message in refusal(content, "in.json", records_key="data")


def test_what_follows_an_array_is_read_too():
    content = '[\n{"a": 1}\n]\n[{"a": 2}]\n{"a": 3}\n'
    assert loaded(content, "in.json").records == [{"a": 1}, {"a": 2}, {"a": 3}]
    assert "line 6: not valid JSON" in refusal(content + "oops", "in.json")


def test_a_raw_carriage_return_in_a_string_is_a_reject_and_not_a_space():
    result = loaded('[{"a": "x\ry"},\r{"a":\r"z"}]', "in.json")
    assert (result.records, len(result.rejects)) == ([{"a": "z"}], 1)


def test_a_value_beside_the_records_may_be_larger_than_a_record(monkeypatch):
    monkeypatch.setattr(stream, "BLOCK", 100)
    monkeypatch.setattr(json_format, "BLOCK", 100)
    content = json.dumps({"data": RECORDS, "included": [{"n": [n]} for n in range(500)]})
    assert loaded(content, "in.json", records_key="data", max_record_bytes=300).records == RECORDS


@given(
    st.lists(
        st.tuples(VALUES, st.lists(st.fixed_dictionaries({"a": VALUES}), max_size=3), VALUES), min_size=1
    ),
    st.sampled_from([None, 1]),
    st.integers(1, 50),
)
def test_any_pages_are_read_at_any_block_size(contents, indent, size):
    texts = [json.dumps(dict(zip("aéz", page, strict=True)), indent=indent) for page in contents]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stream, "BLOCK", size)
        patch.setattr(json_format, "BLOCK", size)
        result = loaded("\n".join(texts), "in.json", records_key="é", allow_shrink=True)
    assert (result.records, result.faults) == ([each for _, some, _ in contents for each in some], [])
