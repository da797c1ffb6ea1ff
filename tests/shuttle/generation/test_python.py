import enum
import json
import math
import re
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from rowmill.shuttle.generation import generate_shuttle, render
from rowmill.shuttle.generation.naming import class_name
from tests.conftest import missing
from tests.shuttle.generation import expected
from tests.shuttle.generation.edges import EDGES, SUITES, Set
from tests.shuttle.generation.harness import attempt


def shuttle_of(schema):
    (source,) = render(schema, "python").values()
    exec(source, module := {"__name__": "shuttle"})
    return module[class_name(schema)]


Shuttle = shuttle_of(EDGES)
Sentinel = shuttle_of(SUITES["sentinel"].schema)
Eventless = shuttle_of(replace(EDGES, events=()))

RIGHT = """
from edges_sentinel_shuttle import EdgesSentinelShuttle
tags, counts = ["a"], {"a": 1}
s = EdgesSentinelShuttle().url(None).price(1).tags(tags).tags([]).ids((1, None)).counts(counts)
s.extra({"a": [1]}).setBodyOf_search__tap_product(tags=tags, product_id=1, title=None).clearBody()
"""
WRONG = [
    *("s.ulr('a')", "s.url(1)", "s.product_id('1')", "s.product_id(1.5)", "s.price('1')", "s.tags('abc')"),
    *("s.tags([1])", "s.tags({'a'})", "s.counts({'a': 'b'})", "s.counts({1: 1})", "s.extra([1])"),
    *("s.setBodyOf_search__tap_product(['a'], 1)", "s.log_version('mine')"),
]


def test_mypy_strict_passes_every_shuttle_and_fails_each_wrong_call():
    for name, suite in SUITES.items():
        generate_shuttle(replace(suite.schema, id="Edges" if name == "reversible" else name), "python", ".")
    generate_shuttle(replace(EDGES, id="Eventless", events=()), "python", ".")
    Path("use.py").write_text(RIGHT + "\n".join(WRONG))
    done = attempt(sys.executable, "-m", "mypy", "--strict", ".")
    if b"No module named mypy" in done.stderr:
        missing("mypy is not installed")
    faulted = set(re.findall(r"^(\S+): error", done.stdout.decode(), re.MULTILINE))
    assert faulted == {f"use.py:{RIGHT.count(chr(10)) + n}" for n in range(1, len(WRONG) + 1)}, done.stdout


@pytest.mark.parametrize(
    ("field", "value", "error"),
    [
        ("url", 777, TypeError),
        ("title", b"777", TypeError),
        ("product_id", "777", TypeError),
        ("product_id", True, TypeError),
        ("product_id", 777.0, TypeError),
        ("product_id", 2**63, ValueError),
        ("session_id", -(2**63) - 1, ValueError),
        ("price", False, TypeError),
        ("price", 2**53 + 1, ValueError),
        ("price", 10**400, ValueError),
        ("tags", "777", TypeError),
        ("tags", ["a", 777], TypeError),
        ("ids", [True], TypeError),
        ("ids", [2**63], ValueError),
        ("labels", {777: "a"}, TypeError),
        ("counts", {"777": "777"}, TypeError),
        ("extra", [777], TypeError),
        ("extra", {"777": [{777}]}, TypeError),
    ],
)
def test_a_wrong_value_is_refused_by_field_and_not_quoted(field, value, error):
    shuttle = Shuttle()
    with pytest.raises(error, match=f"^{field}: ") as raised:
        getattr(shuttle, field)(value)
    assert "777" not in str(raised.value)
    assert str(shuttle) == str(Shuttle())


def test_a_json_value_that_holds_itself_is_refused():
    value = {}
    value["self"] = value
    with pytest.raises(ValueError, match="extra: the value holds itself"):
        Shuttle().extra(value)


def test_enums_are_logged_by_value():
    tap, one = enum.Enum("Action", {"TAP": "tap"}, type=str).TAP, enum.IntEnum("Count", {"ONE": 1}).ONE
    shuttle = Shuttle().url(tap).session_id(one).price(one).counts({tap: one})
    assert str(shuttle) == str(Shuttle().url("tap").session_id(1).price(1.0).counts({"tap": 1}))


def test_changing_what_went_in_or_came_out_leaves_the_log_alone():
    tags, extra = ["a"], {"in": [1]}
    shuttle = Shuttle().tags(tags).extra(extra)
    before = str(shuttle), shuttle.toJSONString()
    for held in (
        tags,
        extra["in"],
        shuttle.getBody()["tags"],
        shuttle.toJSONObject()["_$body"]["extra"]["in"],
    ):
        held.append(object())
    shuttle.getSentinelMeta()["sentinel_meta"]["_$encryptionFields"].clear()
    assert (str(shuttle), shuttle.toJSONString()) == before


def test_the_parts_of_a_line_can_be_had_apart():
    shuttle = Shuttle().url("a\tb").product_id(1)
    header = f"a\\tb|{EDGES.log_version}|||||||"
    assert (shuttle.headerToString("|"), shuttle.bodyToString()) == (header, '{"product_id":1}')
    assert shuttle.toHBString("|") == header + '{"product_id":1}'
    assert shuttle.toHBString() == shuttle.toString()
    assert Shuttle.getSentinelMeta() == {"sentinel_meta": EDGES.meta}


def test_a_line_end_and_a_backslash_n_differ_unless_the_schema_escapes_as_sentinel():
    assert [Shuttle.getEscapedValue(text) for text in ("\n", "\\n")] == ["\\n", "\\\\n"]
    assert [Sentinel.getEscapedValue(text) for text in ("\n", "\\n")] == ["\\n", "\\n"]


def test_a_flat_mapping_is_sorted_into_header_and_body_as_it_is():
    flat = {"bogus": 1, "product_id": "x", "title": None, "log_version": "mine", "url": "a\tb", "ratio": None}
    log = Sentinel.toShuttleObject(flat)
    assert log == Sentinel().toJSONObject() | {"url": "a\tb", "_$body": {"product_id": "x"}}


@pytest.mark.parametrize("method", ["toString", "toJSONObject", "toJSONString", "toHBString"])
@pytest.mark.parametrize("region", [None, ""])
def test_an_empty_partition_is_refused(method, region):
    with pytest.raises(ValueError, match=r"^region should not be empty\.$"):
        getattr(shuttle_of(SUITES["numbered"].schema)().region(region), method)()


@pytest.mark.parametrize(
    ("text", "body"),
    [
        ('{"z": 1.0, "a": [], "price": "x", "tags": [], "ids": null}', '{"price":"x","a":[],"z":1}'),
        ("{", "{}"),
        ("[1]", "{}"),
    ],
)
def test_without_events_the_body_can_be_replaced_by_json(text, body):
    assert Eventless().title("earlier").setBodyByJSonString(text).bodyToString() == body
    assert not hasattr(Shuttle, "setBodyByJSonString")


def test_setters_and_clear_body_act_on_a_body_from_json():
    shuttle = Eventless().setBodyByJSonString('{"title": "a", "price": 1, "z": 1}').title("b").price(None)
    assert shuttle.bodyToString() == '{"title":"b","z":1}'
    assert shuttle.clearBody().bodyToString() == "{}"


TEXT = st.text(st.characters(exclude_categories=["Cs"]) | st.sampled_from("\\\t\v\x85\udc00"), max_size=6)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
)


@pytest.mark.parametrize(("kind", "escaping"), [(Shuttle, "reversible"), (Sentinel, "sentinel")])
@given(text=TEXT, number=st.floats(), value=JSON)
def test_any_values_are_spelt_as_the_wire_format_has_them(kind, escaping, text, number, value):
    values = {"url": text, "title": text, "ratio": number, "price": number, "extra": {"v": value}}
    shuttle = kind()
    for name, each in values.items():
        getattr(shuttle, name)(each)
    case = [Set(EDGES.fields[name], each) for name, each in values.items()]
    assert str(shuttle) == expected.line(SUITES[escaping].schema, case)
    json.dumps(shuttle.toJSONObject(), allow_nan=False, ensure_ascii=False).encode()


def test_sentinel_escaping_agrees_with_the_java_original(reference_data):
    rows = map(json.loads, (reference_data / "shuttle/java.jsonl").read_bytes().splitlines())
    strings = [row for row in rows if row["kind"] == "string"]
    assert strings
    for row in strings:
        shuttle = Sentinel().url(row["input"]).device_id(row["input"]).title(row["input"])
        cells, log = str(shuttle).split("\t"), shuttle.toJSONObject()
        assert cells[0] == cells[4] == row["tsv_header_cell"]
        assert json.loads(cells[-1]).get("title") == json.loads(row["tsv_body_cell"]).get("branch")
        assert (log["url"], log["device_id"]) == (row["json_header"], row["json_encrypted_header"])
        assert log["_$body"].get("title") == row["json_body"].get("branch")


def test_nan_neither_stops_a_log_nor_loses_its_meta():
    log = json.loads(Sentinel().ratio(math.nan).price(math.inf).toJSONString())
    assert (log["ratio"], log["_$body"], log["sentinel_meta"]) == ("", {}, EDGES.meta)
