import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowmill import UsageError
from rowmill.shuttle.loading import is_log_schema, load_log_schema
from rowmill.shuttle.model import Event
from rowmill.shuttle.schemas.writing import dump_log_schema
from tests.support.log_schemas import VERSION, field, log_schema
from tests.support.running import write

SHOP = Path(__file__).parents[2] / "examples/shuttle/shop.yaml"
HEAD = """id: Shop
version: 26.10
log_key: status
header:
  - {name: v, type: string, version_key: yes}
  - {name: status, type: string}
"""


def test_bare_values_stay_as_they_were_typed():
    text = HEAD + "events: [{key: 200}, {key: [NO]}, {key: 1.50}]\ncodes: {a: [01, true, 1e3], 7: {010: 2.0}}"
    schema = load_log_schema(write("s.yaml", text))
    assert schema.version == "26.10"
    assert [event.key for event in schema.events] == [("200",), ("NO",), ("1.50",)]
    assert schema.codes == {"a": {"01": "", "true": "", "1e3": ""}, "7": {"010": "2.0"}}


def test_json_and_a_mapping_give_the_same_schema():
    data = log_schema(field("n", "long", length=2), revision=3)
    assert load_log_schema(write("s.json", json.dumps(data, indent="\t"))) == load_log_schema(data)


@pytest.mark.parametrize(
    ("spelt", "meant"),
    [
        ("INT", "long"),
        ("Float", "double"),
        ("List < int >", "list<long>"),
        ("list<float>", "list<double>"),
        ("map<int>", "map<string,long>"),
        ("map<string>", "map<string,string>"),
        ("Map<String, Float>", "map<string,double>"),
        ("JSON", "json"),
    ],
)
def test_types_have_older_spellings(spelt, meant):
    assert load_log_schema(log_schema(body=[field("a", spelt)])).body[0].type == meant


def test_an_events_rules_come_from_its_body_too():
    event = {"key": "/a:b", "body": ["n => >=1"], "rules": {"page": "$word"}}
    schema = load_log_schema(log_schema(body=[field("n", "long")], events=[event]))
    assert schema.events == (Event(("/a", "b"), ("n",), {"page": "$word", "n": ">=1"}),)


def test_a_childs_path_may_leave_out_its_parent():
    user = field("user", "json", children=[field("user.a"), field("b[0]"), field("[*].c")])
    children = load_log_schema(log_schema(body=[user])).body[0].children
    assert [child.name for child in children] == ["user.a", "user.b[0]", "user[*].c"]


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ([field("local_time"), field("recv_time"), field("base_time", encrypt=True)], "recv_time"),
        ([field("a"), field("at", rule="DF(yyyyMMddHH)")], "at"),
        ([field("a")], None),
    ],
)
def test_the_time_field_has_a_default(headers, expected):
    assert load_log_schema(log_schema(*headers)).time_field == expected


@pytest.mark.parametrize(
    ("key", "name"),
    [
        (("/mart/search", "search.go"), "_mart_search__search_go"),
        (("", "ERROR"), "__ERROR"),
        (("a-1",), "a_1"),
    ],
)
def test_an_event_is_named_for_its_key(key, name):
    assert Event(key).name == name


def events(*each):
    return log_schema(body=[field("amount", "long")], events=list(each))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (log_schema(evnts=[]), "did you mean events?"),
        (log_schema(id=" "), "needs an id"),
        (log_schema(version="1 a"), "no space or colon"),
        (log_schema(version="1:2"), "no space or colon"),
        (log_schema(revision=-1), "a whole number"),
        (log_schema(escaping="java"), "reversible or sentinel"),
        (log_schema("a"), "needs a name"),
        (log_schema(field("a", "strng")), "did you mean string?"),
        (log_schema(field("a", encrypted=True)), "did you mean encrypt?"),
        (log_schema(field("a", encrypt="maybe")), "true or false"),
        (log_schema(field("a", rule=["x"])), "takes text"),
        (log_schema(field("a", "list<long>")), "body only"),
        (log_schema(body=[field("a", "Fixed String (2)")]), "headers only"),
        (log_schema(field("page")), "already a field of the header"),
        (log_schema(body=[field("page")]), "already a field of the header"),
        *((log_schema(field(name)), "no header can") for name in ("body", "_$body", "sentinel_meta")),
        (log_schema(header=[field("a")], log_key=[]), "must be the version key"),
        (log_schema(field("a", version_key=True)), "already the version key"),
        (log_schema(header=[VERSION | {"type": "long"}], log_key=[]), "must be a string"),
        (log_schema(header=[VERSION | {"encrypt": True}], log_key=[]), "version key cannot be encrypted"),
        (log_schema(log_key=["pge"]), "not a header: did you mean page?"),
        (log_schema(field("a", encrypt=True), log_key="a"), "log key cannot be encrypted"),
        (log_schema(field("a", encrypt=True), time_field="a"), "time field cannot be encrypted"),
        (log_schema(field("a", encrypt=True), partition="a"), "partition cannot be encrypted"),
        (log_schema(body=[field("a", "json", encrypt=True)]), "json field cannot be encrypted"),
        (log_schema(body=[field("a", "json", children=[field("b", encrypt=True)])]), "cannot be encrypted"),
        (log_schema(body=[field("a", "json", children=[field("b[x]")])]), "children[0].name: a.b[x]"),
        (log_schema(body=[field("a", children=[field("b")])]), "only a json field"),
        (log_schema(field("a", rule="in(")), "header[3].rule: a: rule in("),
        (log_schema(field("a", length="3~1")), "header[3].length: a: length"),
        (log_schema(codes={"a": ["x", "x"]}), "has x twice"),
        (log_schema(field("n", "long"), log_key="n", events=[{"key": "01"}]), "is never 01"),
        (events({"key": ["a"]}), "a value for each of page, action"),
        (events({"key": "a:b"}, {"key": "a:b"}), "given twice"),
        (events({"key": "a/b:c"}, {"key": "a.b:c"}), "both be setBodyOfa_b__c"),
        (events({"key": "a:b", "body": ["amont"]}), "did you mean amount?"),
        (events({"key": "a:b", "body": ["page"]}), "it is a header"),
        (events({"key": "a:b", "body": ["amount", "amount"]}), "in this event twice"),
        (events({"key": "a:b", "body": ["amount => nope"]}), "nope is not a rule"),
        (events({"key": "a:b", "rules": {"amount": ">0"}}), "add it to the body"),
    ],
)
def test_a_mistake_is_told_once(data, message):
    with pytest.raises(UsageError) as caught:
        load_log_schema(data)
    assert message in str(caught.value) and "\n" not in str(caught.value)


def test_mistakes_are_told_together_in_the_order_of_their_lines():
    text = HEAD + "  - {name: a, type: string, rule: in(x,y)}\n  - {name: v, type: string}\nrevison: 1\n"
    with pytest.raises(UsageError) as caught:
        load_log_schema(write("s.yaml", text))
    title, *lines = str(caught.value).splitlines()
    assert title == "s.yaml has 4 mistakes:" and "needs quotes" in lines[0]
    assert [line.split(":")[0] for line in lines] == [f"  s.yaml, line {number}" for number in (7, 7, 8, 9)]


def test_a_table_schema_is_told_from_a_log_schema():
    write("table.yaml", "fields: [{name: a}]")
    assert is_log_schema(SHOP) and is_log_schema("Shop.XLSX") and not is_log_schema("table.yaml")
    with pytest.raises(UsageError, match="not a log schema"):
        load_log_schema("table.yaml")


TEXT = st.text(min_size=1) | st.sampled_from(["null", "~", "01", "a: b", "- x", "a,b", "#", "?", "\x85"])
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "page", "json", "a => b"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["name", "type", "children", "key", "body", "rules"]), inner)
    ),
    max_leaves=8,
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(TEXT)
def test_written_yaml_loads_back_equal(text):
    user = field("user", "json", description=text, children=[field("a", description=text)])
    data = log_schema(
        field(f"h{text}", "fixed string(2)", automatic=["web"]),
        description=text,
        body=[user],
        events=[{"key": [text, ""], "body": ["user"], "rules": {"page": "in(a,b)"}}],
        codes={"a": [text], "b": {text: text}},
    )
    schema = load_log_schema(data)
    assert load_log_schema(write("s.yaml", dump_log_schema(schema))) == schema


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.sampled_from(["header", "body", "events", "codes", "log_key", "id", "partition"]), ANYTHING)
def test_any_data_gives_a_schema_or_a_usage_error(name, value):
    try:
        assert load_log_schema(log_schema(**{name: value})).version_field == "log_version"
    except UsageError as error:
        assert str(error).startswith("the log schema")
