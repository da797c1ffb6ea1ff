"""What the Java, Android, Objective-C and Swift shuttles have in common, beyond the line."""

import json
from typing import NamedTuple

import pytest
from msgspec.structs import replace

from rowmill.shuttle.generation import generate_shuttle
from rowmill.shuttle.model import Event, LogField, LogSchema
from tests.shuttle.generation import expected, harness
from tests.shuttle.generation.drivers import java, objc, swift
from tests.shuttle.generation.edges import EDGES, VERSION, Set, SetBodyOf, Suite

LANGUAGES = ["java", "android", "objc", "swift"]
LOOSE = replace(EDGES, id="Loose", log_key=(), events=(), escaping="sentinel", partition="country")
FLAT = {"bogus": 1, "product_id": "x", "title": "a\tb", "log_version": "mine", "url": "a\tb", "price": None}
BODIES = {
    '{"z": 1.0, "a": [], "url": true, "price": "x", "tags": [], "ids": null, "n": null, "extra": {}}': (
        '{"price":"x","extra":{},"a":[],"url":true,"z":1}'
    ),
    ' {"a": {"b": [-2.5e1, false, null, "\\u00e9\\/\\"\\n"]}, "title": "\\t"}\n': (
        '{"title":"\\\\t","a":{"b":[-25,false,null,"é/\\"\\n"]}}'
    ),
    **dict.fromkeys(["", "{", "[1]", '{"a": }', '{"a": tru}'], "{}"),
}


class Shown(NamedTuple):
    """What each language's program prints, with two shuttles in it."""

    other_delimiter: str
    header: str
    escaped: str
    copied: str
    numbers: str
    empty_partition: str
    flat: str
    whole: str
    body: str
    meta: str
    replaced: list[str]


def java_program(android):
    flat = java.literal(FLAT, ("array", "object") if android else ("list", "map"))
    bodies = "".join(
        f"print(loose.setBodyByJSonString({json.dumps(text)}).bodyToString());" for text in BODIES
    )
    wrap = "" if android else "wrapped"
    return f"""
        EdgesSentinelShuttle s = new EdgesSentinelShuttle().url("a\\tb").product_id(42L).title(null);
        print(s.toHBString("|"));
        print(s.headerToString(","));
        print(EdgesSentinelShuttle.getEscapedValue("\\\\\\n"));
        List<String> tags = list("a");
        EdgesSentinelShuttle other = new EdgesSentinelShuttle() {{}}.tags(tags);
        tags.add("b");
        print(other.bodyToString());
        other.tags(null).extra({"object" if android else "map"}("n", list(0.1f, 1, true)));
        print(other.bodyToString());
        LooseSentinelShuttle loose = new LooseSentinelShuttle().country("");
        try {{ loose.toString(); }} catch (IllegalStateException e) {{ print(e.getMessage()); }}
        print({wrap}(EdgesSentinelShuttle.toJSONObject({flat})));
        print({wrap}(s.toJSONObject()));
        print({wrap}(s.getBody()));
        print({wrap}(EdgesSentinelShuttle.getSentinelMeta()));
        {bodies}
    """


JAVA_JSON = """
static Object wrapped(Object value) {
    if (!(value instanceof Map)) return value instanceof List ? array(((List<?>) value).toArray()) : value;
    Map<Object, Object> members = new HashMap<>();
    ((Map<?, ?>) value).forEach((key, member) -> members.put(key, wrapped(member)));
    return new org.json.JSONObject(members);
}
"""
OBJC_JSON = """
void dump(id object) {
    NSData *data = [NSJSONSerialization dataWithJSONObject:object options:0 error:NULL];
    NSString *json = [[NSString alloc] initWithData:data encoding:NSUTF8StringEncoding];
    print([json stringByReplacingOccurrencesOfString:@"\\n" withString:@""]);
}
"""
OBJC_PROGRAM = f"""
    EdgesSentinelShuttle *s = [EdgesSentinelShuttle new];
    [[[s url:@"a\\tb"] product_id:{objc.literal(42)}] title:nil];
    print([s toHBString:@"|"]);
    print([s headerToString:@","]);
    print([EdgesSentinelShuttle getEscapedValue:@"\\\\\\n"]);
    NSMutableArray *tags = {objc.literal(["a"])};
    EdgesSentinelShuttle *other = [[EdgesSentinelShuttle shuttle] tags:tags];
    [tags addObject:@"b"];
    print([other bodyToString]);
    NSMutableArray *numbers = {objc.literal([1, True])};
    [numbers insertObject:[NSNumber numberWithFloat:0.1f] atIndex:0];
    print([[[other tags:nil] extra:[NSDictionary dictionaryWithObject:numbers forKey:@"n"]] bodyToString]);
    LooseSentinelShuttle *loose = [[LooseSentinelShuttle shuttle] country:@""];
    @try {{ [loose toString]; }} @catch (NSException *e) {{ print([e reason]); }}
    dump([EdgesSentinelShuttle toNSDictionary:{objc.literal(FLAT)}]);
    dump([s toNSDictionary]);
    dump([s getBody]);
    dump([EdgesSentinelShuttle getSentinelMeta]);
    {"".join(f"print([[loose setBodyByJSonString:@{json.dumps(text)}] bodyToString]);" for text in BODIES)}
"""
SWIFT_PROGRAM = f"""
    func show(_ object: Any) {{
        print(String(decoding: try! JSONSerialization.data(withJSONObject: object), as: UTF8.self))
    }}
    let s = EdgesSentinelShuttle().url("a\\tb").product_id(42).title(nil)
    print(s.toHBString("|"))
    print(s.headerToString(","))
    print(EdgesSentinelShuttle.getEscapedValue("\\\\\\n"))
    var tags: [String] = ["a"]
    let other = EdgesSentinelShuttle().tags(tags)
    tags.append("b")
    print(other.bodyToString())
    let extra: [String: Any] = ["n": [Float(0.1), NSNumber(value: 1), NSNumber(value: true)]]
    print(other.tags(nil).extra(extra).bodyToString())
    let loose = LooseSentinelShuttle().country("")
    do {{ _ = try loose.toString() }} catch {{ print(error) }}
    show(try EdgesSentinelShuttle.toDictionary({swift.literal(FLAT)}))
    show(try s.toDictionary())
    show(s.getBody())
    show(EdgesSentinelShuttle.getSentinelMeta())
    {"; ".join(f"print(loose.setBodyByJSonString({swift.literal(text)}).bodyToString())" for text in BODIES)}
"""


@pytest.fixture(scope="module", params=LANGUAGES)
def shown(request, tmp_path_factory):
    lang, folder = request.param, tmp_path_factory.mktemp(request.param)
    generate_shuttle(EDGES, lang, folder)
    generate_shuttle(LOOSE, lang, folder)
    if lang == "swift":
        printed = swift.execute(folder, SWIFT_PROGRAM)
    elif lang == "objc":
        printed = objc.execute(folder, OBJC_PROGRAM, members=OBJC_JSON)
    else:
        printed = java.execute(folder, java_program(lang == "android"), android=True, members=JAVA_JSON)
    lines = printed.decode().splitlines()
    return Shown(*lines[:10], lines[10:])


def test_line_is_given_in_parts_and_with_other_delimiters(shown):
    assert shown.other_delimiter == f'a\\tb|{EDGES.log_version}|||||||{{"product_id":42}}'
    assert shown.header == f"a\\tb,{EDGES.log_version},,,,,,,"
    assert shown.escaped == "\\\\\\n"


def test_setters_copy_collections(shown):
    assert shown.copied == '{"tags":["a"]}'


def test_json_keeps_floats_short_and_booleans_apart_from_numbers(shown):
    assert shown.numbers == '{"extra":{"n":[0.1,1,true]}}'


def test_empty_partition_is_refused(shown):
    assert shown.empty_partition == "country should not be empty."


def test_flat_map_is_sorted_into_header_and_body_unchecked(shown):
    empty = json.loads(expected.client_json(EDGES, []))
    assert json.loads(shown.flat) == empty | {"url": "a\tb", "_$body": {"product_id": "x", "title": "a\tb"}}


def test_client_object_suits_the_platforms_own_json_writer(shown):
    case = [Set(EDGES.fields["url"], "a\tb"), Set(EDGES.fields["product_id"], 42)]
    assert json.loads(shown.whole) == json.loads(expected.client_json(EDGES, case))
    assert json.loads(shown.body) == {"product_id": 42}
    assert json.loads(shown.meta) == {"sentinel_meta": EDGES.meta}


def test_without_events_the_body_can_be_replaced_by_json(shown):
    assert shown.replaced == list(BODIES.values())


MISTAKES = {
    "java": ['product_id("42")', "tags(Arrays.asList(1L))", "prodcut_id(42L)", 'log_version("1")'],
    "objc": ['product_id:@"42"', "tags:[NSNull null]", "prodcut_id:nil", 'log_version:@"1"'],
    "swift": ['product_id("42")', "tags([1])", "prodcut_id(42)", 'log_version("1")'],
}


@pytest.mark.parametrize("lang", LANGUAGES)
def test_wrong_type_or_name_does_not_compile(lang, tmp_path):
    generate_shuttle(EDGES, lang, tmp_path)
    if lang == "swift":
        calls = [f"EdgesSentinelShuttle().{call}" for call in MISTAKES["swift"]]
        command, main = swift.swiftc(tmp_path, "\n".join(calls)), "main.swift"
    elif lang == "objc":
        calls = [f"[[EdgesSentinelShuttle shuttle] {call}];" for call in MISTAKES["objc"]]
        command, main = objc.compiler(tmp_path, "\n".join(calls)), "main.m"
    else:
        calls = [f"new EdgesSentinelShuttle().{call};" for call in MISTAKES["java"]]
        command, main = java.javac(tmp_path, "\n".join(calls), lang == "android"), "Main.java"
    done = harness.attempt(*command, cwd=tmp_path)
    lines = (tmp_path / main).read_text().split("\n")
    errors = [line for line in done.stderr.decode().splitlines() if "error" in line]
    assert done.returncode
    assert [call for call in calls if not any(f"{main}:{lines.index(call) + 1}:" in e for e in errors)] == []


@pytest.mark.parametrize("lang", LANGUAGES)
def test_large_schema_compiles(lang, tmp_path):
    body = tuple(LogField(f"f{n}", "long") for n in range(300))
    events = [Event((f"e{n}",), (f"f{n}",)) for n in range(300)]
    events += [Event((f"of{count}",), tuple(field.name for field in body[:count])) for count in (254, 255)]
    header = (VERSION, LogField("action", "string"))
    schema = LogSchema("Large", "1", header, log_key=("action",), body=body, events=tuple(events))
    cases = [[SetBodyOf(events[-2], tuple(range(254)))], [SetBodyOf(events[299], (1,)), Set(body[0], 2)]]
    results = harness.results(lang, Suite(schema, cases), tmp_path)
    assert [result.line for result in results] == [expected.line(schema, case) for case in cases]
