import json
import re
from pathlib import Path

import pytest
from msgspec.structs import replace

from rowmill.shuttle.generation import generate_shuttle, render
from rowmill.shuttle.generation.naming import class_name
from tests.shuttle.generation.drivers.javascript import program
from tests.shuttle.generation.edges import EDGES, SUITES
from tests.shuttle.generation.harness import attempt, output, tool


def evaluate(*expressions, schema=EDGES):
    """What each gives, through JSON.stringify, or else its error. `s` is a new shuttle."""
    generate_shuttle(schema, "javascript", ".")
    script = f"""
        const Shuttle = require("./{class_name(schema)}.js");
        const attempt = (f) => {{ try {{ return f(new Shuttle()); }} catch (e) {{ return String(e); }} }};
        console.log(JSON.stringify([{", ".join(f"(s) => {each}" for each in expressions)}].map(attempt)));
    """
    return json.loads(output(tool("node"), "--disallow-code-generation-from-strings", "-e", script))


@pytest.mark.parametrize(
    ("kind", "loading"),
    [
        ("commonjs", 'const S = require("./X.js")'),
        ("commonjs", 'const { X: S } = require("./X.js")'),
        ("module", 'import S from "./X.js"'),
        ("module", 'import { X as S } from "./X.js"'),
        ("module", 'import { X as S } from "./X.mjs"'),
        (
            "commonjs",
            'const page = {}; vm.runInNewContext(fs.readFileSync("X.js", "utf8"), page); const S = page.X',
        ),
    ],
)
def test_it_loads_by_require_by_import_and_as_a_script(kind, loading):
    generate_shuttle(EDGES, "javascript", ".")
    script = loading.replace("X", class_name(EDGES)) + "; console.log(`${new S().setCounts({ a: 1 })}`)"
    assert output(tool("node"), f"--input-type={kind}", "-e", script).endswith(b'\t{"counts":{"a":1}}\n')


def test_no_text_of_a_schema_can_end_a_script_element():
    for text in render(SUITES["hostile-body"].schema, "javascript").values():
        assert not re.search("</script|<!--", text, re.IGNORECASE)


RIGHT = """import Shuttle from "./EdgesSentinelShuttle.js";
import { EdgesSentinelShuttle } from "./EdgesSentinelShuttle.js";
import Required = require("./EdgesSentinelShuttle.js");
const s: EdgesSentinelShuttle = new Shuttle().setUrl(undefined).setProduct_id(1n).setTags(["a", null]);
const url: string | null = new Required().getUrl();
"""
WRONG = [
    *(
        "s.setUlr('a')",
        "s.setUrl(1)",
        "s.setProduct_id('1')",
        "s.setPrice(1n)",
        "s.setTags('a')",
        "s.setIds(['1'])",
    ),
    *(
        "s.setCounts({ a: 'b' })",
        "s.setExtra([1])",
        "s.setExtra({ a: new Date() })",
        "s.setLog_version('mine')",
    ),
    *("s.setBodyOf_search__tap_product(['a'], 1)", "s.setBodyOf_search__tap_product(1, ['a'], 'a')"),
]


def test_tsc_strict_passes_every_suite_and_fails_each_wrong_call():
    for name, suite in SUITES.items():
        generate_shuttle(suite.schema, "javascript", name)
        Path(name, "main.mts").write_text(program(suite), "utf-8")
    Path("reversible/use.ts").write_text(RIGHT + ";\n".join(WRONG))
    settings = ("--strict", "--noEmit", "--module", "nodenext", "--target", "es2020")
    printed = attempt(tool("tsc"), *settings, *Path().glob("*/*ts")).stdout.decode()
    faulted = set(re.findall(r"^(\S+)\((\d+),\d+\): error", printed, re.MULTILINE))
    first = RIGHT.count("\n") + 1
    assert faulted == {("reversible/use.ts", str(first + n)) for n in range(len(WRONG))}, printed


def test_a_wrong_value_is_refused_by_field_and_not_quoted():
    refused = {
        "s.setUrl(777)": "TypeError: url: expected a string, not number",
        "s.setProduct_id('777')": "TypeError: product_id: expected a number, not string",
        "s.setProduct_id(777.5)": "RangeError: product_id: expected a safe integer or a BigInt",
        "s.setProduct_id(9007199254740993)": "RangeError: product_id: expected a safe integer or a BigInt",
        "s.setSession_id(2n ** 63n)": "RangeError: session_id: the number does not fit in 64 bits",
        "s.setPrice(777n)": "TypeError: price: expected a number, not bigint",
        "s.setTags('777')": "TypeError: tags: expected an array, not string",
        "s.setTags([777])": "TypeError: tags: expected a string, not number",
        "s.setCounts(new Map([['a', 777]]))": "TypeError: counts: expected a plain object, not Map",
        "s.setExtra([777])": "TypeError: extra: expected a plain object, not Array",
        "s.setExtra({ a: [new Date()] })": "TypeError: extra: expected a plain object, not Date",
        "s.setExtra({ a: () => 777 })": "TypeError: extra: expected a plain object, not function",
        "{ const a = {}; a.a = a; s.setExtra(a) }": (
            "RangeError: extra: the value holds itself, or is nested too deeply"
        ),
        "s.setBodyOf_search__tap_product([], 1, false)": "TypeError: title: expected a string, not boolean",
    }
    assert evaluate(*refused) == list(refused.values())


@pytest.mark.parametrize("empty", ["null", "undefined"])
def test_null_and_undefined_leave_a_header_empty_and_a_body_field_out(empty):
    by_setter, by_event, untouched = evaluate(
        f"s.setUrl('a').setUrl({empty}).setRatio({empty}).setTitle({empty}).getImmutableJSONObject()",
        f"s.setBodyOf_search__(NaN, {empty}, {empty}).getImmutableJSONObject()._$body",
        "s.getImmutableJSONObject()",
    )
    assert (by_setter, by_setter["url"], by_setter["_$body"], by_event) == (untouched, "", {}, {})


def test_a_sender_that_calls_json_stringify_keeps_every_digit():
    calls = "s.setSession_id(2n ** 53n + 1n).setIds([1n, -(2n ** 63n)]).setScores([NaN])"
    sent, whole = evaluate(f"{calls}.getImmutableJSONObject()", calls)
    assert sent["session_id"] == "9007199254740993"
    assert sent["_$body"] == {"ids": [1, "-9223372036854775808"], "scores": [None]}
    assert whole == sent


def test_changing_what_went_in_or_came_out_leaves_the_log_alone():
    steps = """{
        const tags = ["a"], extra = { in: [1] };
        const before = s.setTags(tags).setExtra(extra).toJSONString(), log = s.getImmutableJSONObject();
        const held = [tags, extra.in, s.getTags(), log._$body.extra.in, log.sentinel_meta._$encryptionFields];
        [...held, s.getHeaderFields()].forEach((list) => list.push("x"));
        return s.toJSONString() === before;
    }"""
    assert evaluate(steps) == [True]


def test_getters_tell_of_the_values_and_the_schema():
    answers = {
        "s.setPage_id('a').getPage_id()": "a",
        "s.getTitle() === null": True,
        "s.getLog_version()": EDGES.log_version,
        "typeof s.setLog_version": "undefined",
        "s.getHeaderFields()": [field.name for field in EDGES.header],
        "s.getBodyFields()": [field.name for field in EDGES.body],
        "s.getBodyLayout()['/search:tap.product']": ["tags", "product_id", "title"],
        "s.getActionKeyFields()": ["page_id", "action_id"],
        "s.getSentinelMeta()": EDGES.meta,
    }
    assert evaluate(*answers) == list(answers.values())


def test_a_flat_object_is_sorted_into_header_and_body_as_it_is():
    flat = "{ bogus: 1, product_id: 'x', title: null, log_version: 'mine', url: 'a\\tb' }"
    log, untouched = evaluate(f"s.toShuttleObject({flat})", "s.get()", schema=SUITES["sentinel"].schema)
    assert log == untouched | {"url": "a\tb", "_$body": {"product_id": "x"}}


def test_an_empty_partition_is_refused():
    calls = ("s.toString()", "s.setRegion('').getImmutableJSONObject()", "s.setRegion(null).toJSONString()")
    assert evaluate(*calls, schema=SUITES["numbered"].schema) == ["Error: region should not be empty."] * 3


def test_without_events_the_body_can_be_replaced_by_json():
    bodies = {
        '{"z": 1.0, "a": [], "price": "x", "tags": [], "url": null}': '{"price":"x","a":[],"z":1}',
        '{"title": "9007199254740993"}': '{"title":"9007199254740993"}',
        '{"a": 9007199254740993}': (
            "RangeError: body: the text holds an unsafe integer; pass it to a setter as a BigInt"
        ),
        "{": "{}",
        "[1]": "{}",
    }
    calls = (f"`${{s.setPhone('1').setBodyByJSonString({text!r})}}`.split('\\t').pop()" for text in bodies)
    assert evaluate(*calls, schema=replace(EDGES, events=())) == list(bodies.values())
