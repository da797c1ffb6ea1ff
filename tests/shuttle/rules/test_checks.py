import ipaddress
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowmill.shuttle.model import LogField, LogSchema
from rowmill.shuttle.rules import RuleError
from rowmill.shuttle.rules.checks import checks_for, mistakes_in

SCHEMA = LogSchema(
    id="Shop",
    version="1",
    header=(LogField("tech", "string"), LogField("low", "long"), LogField("start time", "string")),
    body=(LogField("tags", "list<string>"), LogField("user", "json")),
    codes={"poc": {"app": "", "web": ""}, "grade": {"01": "", "2": "", "none": ""}},
)


def faults(field, value, **others):
    checks = checks_for(field, field.rule, SCHEMA).checks
    failed = [check for check in checks if not check.test(value, *map(others.get, check.reads))]
    return [f"{check.field}: {check.reason}" for check in failed]


def sorts(field, good, bad, **others):
    return [value for value in [*good, *bad] if not faults(field, value, **others)] == good


@pytest.mark.parametrize(
    ("kind", "rule", "good", "bad"),
    [
        ("string", "CODE( POC )", ["app"], ["App", "tv"]),
        ("string", "in(WIFI, NOT WIFI ,a(1,2),it's,)", ["NOT WIFI", "a(1,2)", "it's"], ["NOT", "wifi"]),
        ("string", """in("a,b", ' c', "d""e")""", ["a,b", " c", 'd"e'], ["a", "c"]),
        ("string", r"and(regex((a|b){1,2}[),]\)), $WORD)", ["ab))", "a,)"], ["ab)", "ab))\n"]),
        ("string", "Or(df(yyyyMMdd),=none)", ["20240229", "none"], ["20230229"]),
        ("string", "not(in(a))", ["b"], ["a"]),
        ("string", ">=2020", ["20200101", "3"], ["20191231"]),
        ("string", "if(regex(a.*),length(2),)", ["ab", "bcd"], ["abc"]),
        ("string", "if(=a,,length(2))", ["a", "bc"], ["b"]),
        ("string", "$word", ["가-1"], ["a b", "a\n", "a\u3000b"]),
        ("string", "$ip", ["10.0.0.255", "::1", "::ffff:1.2.3.4"], ["1.2.3.256", "1.2.3", "1::2::3"]),
        ("string", "and($resolusion,$resolution)", ["1920*1024"], ["1920x1024", "1920*"]),
        ("string", "$url", ["https://a.example/b?c"], ["a.example", "http://", "http://a b"]),
        ("string", "$mdn", ["010-1234-5678"], ["010-1234-567"]),
        ("long", "and(>=0,<10)", [0, 9], [-1, 10]),
        ("long", ">0.5", [1], [0]),
        ("long", "=9007199254740993", [9007199254740993], [9007199254740992]),
        ("long", "in(01,2.0)", [1, 2], [3]),
        ("long", "code(grade)", [1, 2], [0]),
        ("long", "df(yyyyMMdd)", [20261201], [20261301]),
        ("long", "0<@f", [1], [0]),
        ("double", ">=0", [0, 0.5], [-0.5, -1]),
        ("double", "<>1", [1.5], [1, 1.0]),
        ("double", r"regex(\d+|1e-7)", [1.0, 1e20, 1e-7], [1.5]),
        ("list<long>", ">=0", [[], [0, None, 2]], [[1, -1]]),
        ("list<string>", "$nonempty", [["a"]], [["a", ""]]),
        ("map<string,long>", "<5", [{"a": 1, "b": None}], [{"a": 5}]),
        ("map<string,long>", "keys(length(2~))", [{"ab": 1}], [{"a": 1}, {"a": None}]),
        ("map<string,long>", "or(keys(=any),>0)", [{"any": 0, "b": 1}], [{"b": 0}]),
        ("long", "or($empty,>0)", [None, 1], [0]),
        ("long", "$empty", [None], [0]),
        ("long", "if($empty,>0,)", [0], [None]),
        ("string", "in(a,$empty)", [None, "a"], ["b"]),
        ("list<long>", "or($empty,>0)", [None, [], [1]], [[0]]),
        ("json", "not($empty)", [{}], [None]),
    ],
)
def test_a_rule_passes_only_its_values(kind, rule, good, bad):
    assert sorts(LogField("f", kind, rule=rule), good, bad)


@pytest.mark.parametrize(
    ("kind", "rule", "others", "good", "bad"),
    [
        ("string", "if(@tech=ble,$nonEmpty,$empty)", {"tech": "ble"}, ["a"], [None]),
        ("string", "if( @TECH = ble , $nonempty , $empty )", {"tech": ["ble"]}, [None], ["a"]),
        ("string", "if(@tech=$empty,$empty,$nonempty)", {"tech": ""}, [None], ["a"]),
        ("string", "if(@tags=$nonempty,=a)", {"tags": []}, ["b"], []),
        ("string", "if(@low>9,=a,=b)", {"low": "10"}, ["a"], ["b"]),
        ("string", "if(@low=1,=a,=b)", {"low": True}, ["b"], ["a"]),
        ("string", "if(@low<>1,=a,=b)", {}, ["a"], ["b"]),
        ("string", ">@start time", {"start time": "0900"}, ["1000"], ["0800"]),
        ("long", ">=@low", {"low": 9}, [9, 10], [8]),
        ("long", ">=@low", {}, [], [0]),
        ("long", "<>@low", {"low": {}}, [0], []),
        ("list<double>", ">@low", {"low": 1}, [[1.5, None]], [[2, 1]]),
        ("list<long>", "if(@tech=a,$nonempty,$empty)", {"tech": "b"}, [None], [[0]]),
    ],
)
def test_a_rule_reads_other_fields(kind, rule, others, good, bad):
    assert sorts(LogField("f", kind, rule=rule), good, bad, **others)


@pytest.mark.parametrize(
    ("kind", "length", "good", "bad"),
    [
        ("string", "2", ["ab", "😀가"], ["a", "abc"]),
        ("string", "~2", ["a"], ["abc"]),
        ("string", "1\uff5e2", ["a"], ["abc"]),
        ("string", " 2 ~ ", ["abc"], ["a"]),
        ("long", "2~3", [10, -999], [9, 0, 1000]),
        ("long", "1", [0, -9], [10]),
        ("double", "1~3.2", [999.99, 0.07, -1, 100], [1000.0, 0.001, 1e-7, 1e300]),
        ("double", "~2", [99.12345], [100.0]),
        ("list<string>", "1~2", [["a", None, "b", "c"]], [["abc"], [""]]),
        ("map<string,long>", "~1", [{"long key": 1}], [{"a": 10}]),
    ],
)
def test_a_length_counts_characters_or_digits(kind, length, good, bad):
    assert sorts(LogField("f", kind, length=length), good, bad)


def test_a_fixed_string_counts_code_points_and_leaves_emptiness_to_its_rule():
    assert sorts(LogField("f", "fixed string", 2, rule="or($empty,$word)"), ["😀a", None], ["😀", "abc"])


def test_only_a_rule_that_mentions_empty_judges_empty_values():
    rules = [None, " ", "$nonempty", r"regex(\$empty)", 'in("$empty")', "or($EMPTY,=a)"]
    judges = [checks_for(LogField("f", "string"), rule, SCHEMA).judges_empty for rule in rules]
    assert judges == [False] * 5 + [True]


def test_a_reason_names_the_part_that_failed_and_no_value():
    field = LogField("f", "string", length="~3", rule="and($word, and(in(a,b), regex(s.*)))")
    assert faults(field, "secret") == ["f: its length is not ~3", "f: fails the rule in(a,b)"]


def test_a_rule_of_thousands_of_parts_runs():
    assert sorts(LogField("f", "long", rule=f"or({','.join(f'={n}' for n in range(3000))})"), [2999], [-1])


@given(st.ip_addresses().map(str) | st.lists(st.sampled_from(["", "1", "fF", "1.2.3.4"])).map(":".join))
def test_ip_agrees_with_the_standard_library(text):
    try:
        valid = bool(ipaddress.ip_address(text))
    except ValueError:
        valid = False
    assert (not faults(LogField("f", "string", rule="$ip"), text)) == valid


CHILDREN = (
    LogField("user.home.city", "string", length="~5"),
    LogField("user.pets[1].age", "long", nullable=True, rule=">=@low"),
    LogField("user.pets[*].name", "string", rule="$word"),
)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, []),
        ({"pets": []}, []),
        ({"pets": [{"name": "a", "age": "x"}, {"name": "b", "age": 2.0}]}, []),
        ({"home": None}, ["user.home.city: missing or empty"]),
        ({"home": "Seoul"}, ["user.home.city: not a string"]),
        ({"home": {"city": 123456}}, ["user.home.city: not a string"]),
        ({"home": {"city": "Incheon"}}, ["user.home.city: its length is not ~5"]),
        ({"pets": None}, ["user.pets[*].name: missing or empty"]),
        ({"pets": [{"name": "a"}, {"name": "b c"}]}, ["user.pets[*].name: fails the rule $word"]),
        ({"pets": [{"name": "a"}, {"name": "b", "age": 0}]}, ["user.pets[1].age: fails the rule >=@low"]),
        ({"pets": [{"name": "a"}, {"name": "b", "age": True}]}, ["user.pets[1].age: not a long"]),
    ],
)
def test_children_are_checked_along_their_paths(change, expected):
    user = {"home": {"city": "Seoul"}, "pets": [{"name": "a"}]} | change
    assert faults(LogField("user", "json", children=CHILDREN), user, low=1) == expected


def test_a_childs_rule_may_decide_about_its_absence():
    child = LogField("user.id", "list<long>", rule="if(@tech=a,$nonempty,$empty)")
    field = LogField("user", "json", children=(child,))
    assert sorts(field, [{"id": [1]}], [{}, {"id": ["1"]}], tech="a")
    assert sorts(field, [{}], [{"id": [1]}], tech="b")


@pytest.mark.parametrize(
    ("kind", "rule", "message"),
    [
        ("string", "code(pocs)", "no code list pocs; did you mean poc? (at character 1)"),
        ("string", "if(@tec=a,,)", "no field tec; did you mean tech? (at character 4)"),
        ("long", "in(1,a)", 'f is a number, and "a" is not'),
        ("long", "code(poc)", "the code list poc has none"),
        ("string", "@low=a", 'low is a number, and "a" is not'),
        ("string", "=@tags", "tags is a list, so it can only be compared with $empty"),
        ("json", "regex(a)", "a json field can only be tested for being empty"),
        ("list<long>", "keys(=a)", "only a map has keys"),
        ("string", "length(1~3.2)", "only a number has digits after the point"),
    ],
)
def test_a_rule_that_does_not_fit_the_schema_is_a_mistake(kind, rule, message):
    (mistake,) = mistakes_in(LogField("f", kind), rule, SCHEMA)
    assert mistake.startswith(f"rule {rule}: ") and message in mistake
    with pytest.raises(RuleError, match=re.escape(message)):
        checks_for(LogField("f", kind), rule, SCHEMA)


def test_all_of_a_fields_mistakes_are_given_together():
    children = (
        LogField("user.a[x]", "long", length="3~1", rule="or(=a,code(b))"),
        LogField("other.a", "long"),
    )
    field = LogField("user", "json", length="2", children=children)
    mistakes = mistakes_in(field, "and(", LogSchema("Broken", "1", ()))
    expected = ["a rule", "no length", "backwards", '"a" is not', "no code list b", "[*]", "begins with"]
    assert [part for part, mistake in zip(expected, mistakes, strict=True) if part not in mistake] == []


SIMPLE = [
    "$empty",
    "$ip",
    ">1",
    "<>@low",
    "@tech<b",
    "@low>=@tech",
    "=@tech",
    "@tags=",
    "in(1)",
    "length(1.1)",
]
RULES = st.recursive(
    st.sampled_from([*SIMPLE, "df(yyD)", "code(grade)", "@f>1"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(["and({},{})", "or({},{})", "if({},{},{})", "not({})", "keys({})"]),
        inner,
        inner,
        inner,
    ),
    max_leaves=6,
)
ANY = st.sampled_from([None, "", "a", "1", "1e999", "9" * 5000, 1, 10**400, 1.5, True, [], [1], {}, {"a": 1}])
TYPED = [
    ("string", "a"),
    ("long", 1),
    ("double", 1e300),
    ("list<long>", [1, None]),
    ("map<string,long>", {"a": 1}),
]


@given(RULES, st.sampled_from(TYPED), ANY, ANY, ANY)
def test_a_sound_rule_gives_an_answer_whatever_other_fields_hold(rule, typed, tech, low, tags):
    field = LogField("f", typed[0], rule=rule)
    if not mistakes_in(field, rule, SCHEMA):
        for value in [typed[1], None] if "$empty" in rule else [typed[1]]:
            found = faults(field, value, tech=tech, low=low, tags=tags)
            assert all(fault.startswith("f: fails the rule") for fault in found)
