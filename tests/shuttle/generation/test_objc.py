import re
from pathlib import Path

import pytest
from msgspec.structs import replace

from rowmill.shuttle.generation import generate_shuttle
from rowmill.shuttle.model import Event, LogField
from tests.shuttle.generation import expected
from tests.shuttle.generation.drivers import objc
from tests.shuttle.generation.edges import EDGES, SUITES
from tests.shuttle.generation.harness import attempt, output, tool

NAMES = [
    "new_user",
    "copy",
    "init_time",
    "alloc",
    "_mutableCopy",
    "newest",
    "retain",
    "error",
    "PATH_MAX",
    "M_PI",
]
AWKWARD = replace(
    EDGES,
    id="Awkward",
    body=tuple(LogField(name, "string") for name in NAMES),
    events=(Event(("a", "b"), tuple(NAMES)),),
)


@pytest.mark.parametrize("name", ["reversible", "hostile-body"])
def test_clang_gives_the_same_lines(name, tmp_path):
    schema, cases = SUITES[name]
    generate_shuttle(schema, "objc", tmp_path)
    lines = objc.run(SUITES[name], tmp_path, "clang").decode().split("\n")[:-1:3]
    assert lines == [expected.line(schema, case) for case in cases]


def test_clang_refuses_a_collection_of_the_wrong_items(tmp_path):
    generate_shuttle(EDGES, "objc", tmp_path)
    call = "NSArray<NSNumber *> *numbers = nil; [[EdgesSentinelShuttle shuttle] tags:numbers];"
    assert (
        b"error: incompatible pointer types"
        in attempt(*objc.compiler(tmp_path, call, "clang"), cwd=tmp_path).stderr
    )


def test_it_compiles_under_arc_and_no_setter_hands_over_ownership(tmp_path):
    # gcc's runtime has no ARC, so nothing is linked, and one line of its header has to go.
    runtime = Path(output(tool("gcc"), "-print-file-name=include").decode().strip(), "objc")
    (tmp_path / "objc").mkdir()
    for header in runtime.glob("*.h"):
        (tmp_path / "objc" / header.name).write_text(
            header.read_text().replace("object->class_pointer", "Nil")
        )
    loose = replace(EDGES, events=(), escaping="sentinel", partition="country")
    sources = [
        generate_shuttle(schema, "objc", tmp_path)[1]
        for schema in (AWKWARD, loose, SUITES["hostile-body"].schema)
    ]
    arc = ["-fobjc-arc", "-fobjc-runtime=gnustep-2.0", "-isystem", tmp_path, "-Wextra", "-Wdocumentation"]
    flags = [flag for flag in objc.flags("clang") if flag != "-fobjc-runtime=gcc"]
    tree = output(
        *flags,
        *arc,
        "-fsyntax-only",
        "-Xclang",
        "-ast-dump",
        "-Xclang",
        "-ast-dump-filter=Awkward",
        *sources,
        cwd=tmp_path,
    )
    methods = re.findall(r"ObjCMethodDecl.* - (\S+) .*((?:\n(?!.*ObjCMethodDecl).*)*)", tree.decode())
    assert {"new_user:", "init_time:"} < dict(methods).keys()
    assert {name for name, parts in methods if "NSReturnsRetained" in parts} == {"init"}


def test_values_that_the_compiler_cannot_check_are_checked_when_set(tmp_path):
    generate_shuttle(EDGES, "objc", tmp_path)
    generate_shuttle(AWKWARD, "objc", tmp_path)
    wrong = {"product_id": 1.5, "session_id": 2.0**63, "tags": [1], "counts": {"a": "b"}, "labels": {1: "a"}}
    calls = (
        f"@try {{ [[EdgesSentinelShuttle shuttle] {name}:{objc.literal(value)}]; }}"
        "@catch (NSException *e) { print([e reason]); }"
        for name, value in wrong.items()
    )
    assert objc.execute(tmp_path, "\n".join(calls)).decode().splitlines() == [
        "product_id holds a number that is not a long.",
        "session_id holds a number that is not a long.",
        "tags holds a value of the wrong type.",
        "counts holds a value of the wrong type.",
        "labels has a key that is not a string.",
    ]


def test_a_long_that_is_a_decimal_number_keeps_its_digits(tmp_path):
    generate_shuttle(EDGES, "objc", tmp_path)
    longs = [0, 42, -7, 1234567890123456789, -(2**53) - 1, 2**63 - 1, -(2**63)]
    cases = [("product_id:n", number, f'{{"product_id":{number}}}') for number in longs]
    cases += [
        ('extra:[NSDictionary dictionaryWithObject:n forKey:@"a"]', number, f'{{"extra":{{"a":{number}}}}}')
        for number in [*longs, 2.5]
    ]
    calls = (
        f'{{ NSNumber *n = [NSDecimalNumber decimalNumberWithString:@"{number}"];'
        f"print([[[EdgesSentinelShuttle shuttle] {call}] bodyToString]); }}"
        for call, number, _ in cases
    )
    assert objc.execute(tmp_path, "\n".join(calls)).decode().splitlines() == [body for _, _, body in cases]
