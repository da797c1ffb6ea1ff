"""The schemas and events that every language is run on. A case is the calls made on a new shuttle."""

import math
import random
import struct
from typing import NamedTuple

from msgspec.structs import replace

from rowmill.shuttle.model import Event, LogField, LogSchema


class Set(NamedTuple):
    field: LogField
    value: object
    """An int is a long and a float a double, in a `json` value too. A string may hold lone surrogates."""


class SetBodyOf(NamedTuple):
    event: Event
    values: tuple
    """One for each of `event.body`."""


class ClearBody(NamedTuple):
    pass


class Suite(NamedTuple):
    schema: LogSchema
    cases: list[list[Set | SetBodyOf | ClearBody]]


VERSION = LogField("log_version", "string", version_key=True)
EDGES = LogSchema(
    id="Edges",
    version="26.12.01",
    revision=3,
    log_key=("page_id", "action_id"),
    header=(
        LogField("url", "string", description="Where it happened.", nullable=True),
        VERSION,
        LogField("page_id", "string", nullable=True),
        LogField("action_id", "string", nullable=True),
        LogField("device_id", "string", nullable=True, encrypt=True),
        LogField("country", "fixed string", size=2, nullable=True),
        LogField("session_id", "long", nullable=True),
        LogField("ratio", "double", nullable=True),
    ),
    body=(
        LogField("title", "string", nullable=True),
        LogField("product_id", "long", nullable=True),
        LogField("price", "double", nullable=True),
        LogField("phone", "string", nullable=True, encrypt=True),
        LogField("tags", "list<string>", nullable=True),
        LogField("ids", "list<long>", nullable=True),
        LogField("scores", "list<double>", nullable=True),
        LogField("labels", "map<string,string>", nullable=True),
        LogField("counts", "map<string,long>", nullable=True),
        LogField("weights", "map<string,double>", nullable=True),
        LogField("extra", "json", nullable=True),
    ),
    events=(
        Event(("/search", "tap.product"), ("tags", "product_id", "title"), description="A result is tapped."),
        Event(("/search", ""), ("price", "weights", "extra")),
        Event(("", "ERROR")),
        Event(("", "")),
    ),
)

STRINGS = [
    *("", " a ", "a\tb", "a\nb", "a\r\nb", "a\vb", "0x0b", "a\\b", "a\\nb", "a\\", "\\N", "\\u0041", "\\\t"),
    *(
        'a"b',
        "a'b",
        "a/b",
        "</script>",
        "null",
        "%s %@ {0} $1 ${x} \\(x)",
        "??/",
        "한글",
        "a😀b",
        "e\u0301\u00e9",
    ),
    *("".join(map(chr, range(0x20))), "a\0b", "".join(map(chr, range(0x7E, 0xA2))), "\u00ad\u200b\u3000"),
    *("\u2028\u2029", "\ufeffa\ufeff", "\ufffd\uffff", "\U0010ffff", "\t\u0301", '"\u0301\\\u0301'),
    *("\ud800", "a\udfffb", "\udc00\ud800", "😀\ud83d", "\ude00😀\t"),
]
LONGS = [0, 1, -1, 2**31, -(2**31) - 1, 2**53 - 1, 2**53, 2**53 + 1, -(2**53) - 1, 2**63 - 1, -(2**63)]
HARD_DOUBLES = [
    *(
        0.0,
        -0.0,
        1.0,
        -1.5,
        100.0,
        0.1,
        0.1 + 0.2,
        1 / 3,
        4.35,
        0.002,
        1e-4,
        1e-5,
        1e-6,
        -1.5e-6,
        1e-7,
        1.5e-7,
    ),
    *(9.999999999999999e-7, 1e7, 12345678.9, 1e15, 1e16, -1.5e17, 1e20, 999999999999999900000.0, 1e21, 1e22),
    *(1e23, 2e23, 8.41e21, 2.0**53, 2.0**53 + 2, 2.0**63, -(2.0**63), 2.0**64, 2.0**-44, 2.82879384806159e17),
    *(5e-324, 1e-323, 2.2250738585072014e-308, 2.225073858507201e-308, 1.7976931348623157e308, 1e100),
]
NON_FINITE = [math.nan, math.inf, -math.inf]
KEYS = [
    "b",
    "a",
    "B",
    "",
    "10",
    "9",
    "2",
    "-1",
    "😀",
    "\uff5e",
    "\ue000",
    "한",
    "__proto__",
    "toJSON",
    'a"\t\\',
]


def doubles():
    chance = random.Random(7)
    from_bits = [struct.unpack("d", chance.randbytes(8))[0] for _ in range(300)]
    everyday = [round(chance.uniform(-10, 10), chance.randrange(17)) * 10.0**n for n in range(-9, 24)]
    # Below a power of two the doubles are closer together, which misleads a search for the shortest digits.
    powers = [2.0**n for n in range(-1074, 1024, 11)]
    return [number for number in from_bits + everyday + powers if math.isfinite(number)]


def edges(escaping):
    fields = EDGES.fields
    tap, search, error, _ = EDGES.events

    def sets(**values):
        return [Set(fields[name], value) for name, value in values.items()]

    full = sets(
        extra={"a": 1},
        weights={"a": 0.5},
        counts={"a": 1},
        labels={"a": "b"},
        scores=[0.5],
        ids=[1],
        tags=["a"],
    )
    full += sets(
        phone="010", price=1.5, product_id=7, title="tea", ratio=0.5, session_id=1, country="KR", url="u"
    )
    nested = {"z": [1, 1.0, 2.5, True, False, None, "x\ny", [], {}, [[{"b": 1, "a": None}]]], "a": {}}
    tapped = SetBodyOf(tap, (["a", "b"], 42, "tea"))
    many = doubles()
    cases = [
        [],
        full,
        [*full, *(Set(step.field, None) for step in full)],
        sets(tags=[], ids=[], scores=[], labels={}, counts={}, weights={}, extra={}),
        sets(tags=[None, ""], ids=[None], scores=[None], labels={"k": None}, counts={"k": None}),
        sets(weights={"k": None}, extra=nested),
        sets(counts={key: n for n, key in enumerate(KEYS)}, extra={"in": dict.fromkeys(KEYS, "v")}),
        sets(labels={"\ud800": "a", "\ue000": "b", "\uffff": "c", "e\u0301": "d", "f": "e"}),
        *(
            sets(url=s, device_id=s, title=s, phone=s, tags=[s, s], labels={s: s}, extra={s: [s]})
            for s in STRINGS
        ),
        *(sets(session_id=n, product_id=n, ids=[n], counts={"n": n}, extra={"n": n}) for n in LONGS),
        *(
            sets(ratio=x, price=x, scores=[x, 1.0], weights={"x": x}, extra={"x": [x]})
            for x in HARD_DOUBLES + NON_FINITE
        ),
        *(sets(scores=many[start : start + 25]) for start in range(0, len(many), 25)),
        sets(ratio=math.nan, price=math.nan) + sets(ratio=1.0),
        [*sets(ratio=math.nan, scores=[math.inf]), ClearBody()],
        [tapped],
        [*full, tapped],
        [*full, tapped, ClearBody()],
        [tapped, *sets(price=2.0)],
        [tapped, SetBodyOf(search, (1.0, {"a": 2.0}, {}))],
        [tapped, SetBodyOf(search, (math.nan, None, None))],
        [tapped, SetBodyOf(error, ())],
        [SetBodyOf(tap, (None, None, None))],
        [SetBodyOf(tap, ([], 0, ""))],
    ]
    return Suite(replace(EDGES, escaping=escaping), cases)


HOSTILE_TEXT = (
    "a \"q\" 'q' */ /* \\u000a \\u \\N{x} \"\"\" ''' \\(x) ${x} `t` ??/ </script> <!-- {{ x }} %@ @deprecated"
    "\nline\r\u2028\0\u202e 한글 😀 ??/\n\\"
)
HOSTILE_NAMES = [
    *(
        "class",
        "class_",
        "def",
        "None",
        "null",
        "nil",
        "true",
        "self",
        "this",
        "super",
        "new",
        "default",
        "in",
    ),
    *(
        "int",
        "long",
        "str",
        "list",
        "float",
        "dict",
        "type",
        "object",
        "id",
        "init",
        "description",
        "hash",
        "var",
    ),
    *("func", "copy", "release", "dealloc", "Self", "Type", "String", "Any", "value", "arguments", "await"),
    *(
        "toString",
        "clearBody",
        "getBody",
        "toJSONObject",
        "getClass",
        "wait",
        "hashCode",
        "Body",
        "bodyFields",
    ),
    *(
        "headerFields",
        "sentinelMeta",
        "setBodyOf",
        "setBodyOf_a__b",
        "bodyOf_a__b",
        "setPublicKey",
        "staticmethod",
    ),
    *(
        "a b",
        "a-b",
        "a_b",
        "a_b_2",
        "a.b",
        "page",
        "Page",
        "PAGE",
        "1st",
        "2",
        "10",
        "_",
        "_id",
        "$",
        "__init__",
    ),
    *(
        "__proto__",
        "constructor",
        "prototype",
        "toJSON",
        "상품 이름",
        "ﬁ",
        "fi",
        "😀",
        'q"q',
        "q'q",
        "q\\u0022",
        "*/",
    ),
    *("NULL", "EOF", "errno", "linux", "YES", "a\tb\nc", "{x}", "%@", "\\(x)", "??/", "</script>"),
]
_SAMPLES = {"string": "a\tb", "long": 1, "double": 0.5}


def hostile(where):
    """With the names in the `header` or in the `body`."""
    kinds = list(_SAMPLES)
    fields = tuple(
        LogField(name, kinds[n % 3], description=HOSTILE_TEXT if n < 3 else "", nullable=True)
        for n, name in enumerate(HOSTILE_NAMES)
    )
    keys = tuple(LogField(name, "string", nullable=True) for name in ('key "1"', "import"))
    names = tuple(HOSTILE_NAMES) if where == "body" else ()
    events = [
        Event(("/a", "b"), names[:40], description=HOSTILE_TEXT),
        Event((HOSTILE_TEXT, "??/"), names[40:]),
        Event(("홈", "*/\\u")),
    ]
    schema = LogSchema(
        id='11 "번가" */ \\u \\(x) ../</script>',
        version='1"*/\\u\\(x)??/\t{x}',
        description=HOSTILE_TEXT,
        log_key=tuple(key.name for key in keys),
        header=(*keys, replace(VERSION, name="log 'version'"), *(() if names else fields)),
        body=fields if names else (),
        events=tuple(events),
    )
    whole = [SetBodyOf(e, tuple(_SAMPLES[schema.fields[name].type] for name in e.body)) for e in events]
    values = {"string": str, "long": int, "double": float}
    each = [Set(field, values[field.type](n)) for n, field in enumerate(fields)]
    return Suite(schema, [[whole[0], *each], *([step] for step in whole)])


def bare():
    return Suite(LogSchema(id="bare", version="1", header=(VERSION,)), [[], [ClearBody()]])


def numbered():
    """Its log key is a number, and it has a partition."""
    region, code = LogField("region", "string"), LogField("code", "long", nullable=True)
    events = (Event(("404",)), Event(("",)))
    schema = LogSchema("Numbered", "1", (VERSION, region, code), log_key=("code",), events=events)
    cases = [[Set(region, "kr"), Set(code, 1), SetBodyOf(event, ())] for event in events]
    return Suite(replace(schema, partition="region"), cases)


SUITES = {
    "reversible": edges("reversible"),
    "sentinel": edges("sentinel"),
    "hostile-header": hostile("header"),
    "hostile-body": hostile("body"),
    "bare": bare(),
    "numbered": numbered(),
}
