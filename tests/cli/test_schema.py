import json

import pytest
import yaml

import rowmill
from tests.support import running
from tests.support.running import write
from tests.support.tables import loaded, schema


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "-20", ""], {"type": "integer"}),
        (["1", "NA"], {"type": "integer", "missingValues": ["NA"]}),
        (["12.5", "19.90"], {"type": "number"}),
        (["1", "20", "1e3"], {"type": "number"}),
        (["2.500", "1.25", "3.141", "3", "3.0"], {"type": "number"}),
        (["2026-01-31T00:00:00+05:00"], {"type": "datetime"}),
        (["1", "2.5", "1e-3"], {"type": "number"}),
        (["1.50", "19.99"], {"type": "number", "scale": 2}),
        (["1.234", "1,5"], {"type": "number", "decimalChar": ",", "groupChar": "."}),
        (["1\xa0249,5", "19,9"], {"type": "number", "decimalChar": ",", "groupChar": " "}),
        (["0", "1"], {"type": "integer"}),
        (["Yes", "no"], {"type": "boolean"}),
        (["2026-01-31", "31 Jan 2026"], {"type": "date"}),
        (["03/04/2026", "31/01/2026"], {"type": "date", "format": "%d/%m/%Y"}),
        (["2026-01-31 10:00", "2026-01-31"], {"type": "datetime"}),
        (["10:00"], {"type": "time"}),
        (["10.0.0.1"], {"type": "string", "format": "ip4"}),
        (["NA", "DE"], {"type": "string"}),
        ([""], {"type": "string"}),
    ],
)
def test_infer_gives_the_narrowest_type_that_reads_every_cell(cells, expected):
    write("in.csv", "n;a\n" + "".join(f"x;{cell}\n" for cell in cells))
    inferred = rowmill.infer_schema("in.csv")
    assert inferred["fields"][1] == {"name": "a", **expected}
    assert loaded(["in.csv"], schema=inferred).faults == []


@pytest.mark.parametrize("cell", ["03/04/2026", "1,234", "1.000"])
def test_infer_leaves_what_has_two_readings_to_the_user(cell):
    field = rowmill.infer_schema(write("in.csv", f"n;a\nx;{cell}\n"))["fields"][1]
    assert field["type"] == "string" and "two ways" in field["description"]


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        (["1.10", "1.1"], "would become one value"),
        (["1.9", "1.10", "2.0"], "versions"),
        (["1,10", "1,1"], "would become one value"),
        (["04/25/2024", "25/04/2024"], "unlike other dates of its column"),
        (["04/25/2024 10:00", "25/04/2024 10:00"], "unlike other dates of its column"),
        (["2024-02-28", "2024-02-30"], "not a date"),
        (["31/01/24"], "two digits"),
        (["1", "007"], "leading zeros"),
        (["+4930123", "+4930124"], "plus sign"),
        (["5-", "4", "(3)"], "negative"),
        (["1" * 23], "too long"),
        (["12E3", "2310009E13"], "codes"),
        (["1", "2", "three"], "not numbers"),
        (["1.25", "12,5"], "decimal mark"),
        (["2.500", "1,234"], "two ways"),
    ],
)
@pytest.mark.parametrize("apart", [False, True])
def test_infer_keeps_text_where_a_type_would_change_or_merge_values_and_says_why(cells, reason, apart):
    groups = [[cell] for cell in cells] if apart else [cells]
    inputs = [
        write(f"{number}.csv", "n;a\n" + "".join(f"x;{cell}\n" for cell in group))
        for number, group in enumerate(groups)
    ]
    field = rowmill.infer_schema(inputs)["fields"][1]
    assert field["type"] == "string" and reason in field["description"]


def test_infer_reads_the_whole_input_and_keeps_json_strings():
    lines = [b'{"a":1,"s":"12","d":"2026-01-31","j":[1]}'] * 100_000 + [b'{"a":1.5,"late":true}']
    result = running.rowmill("schema", "infer", write("in.jsonl", lines))
    types = {field["name"]: field["type"] for field in yaml.safe_load(result.stdout)["fields"]}
    assert types == {"a": "number", "s": "string", "d": "date", "j": "array", "late": "boolean"}
    assert running.rowmill("schema", "infer", "in.jsonl", "-o", "s.json").returncode == 0
    assert running.rowmill("check", "in.jsonl", "--schema", "s.json").returncode == 0
    assert "--overwrite" in running.rowmill("schema", "infer", "in.jsonl", "-o", "s.json").stderr


def limited(kind="integer", **constraints):
    return {"type": kind, "constraints": constraints}


@pytest.mark.parametrize(
    ("looser", "stricter"),
    [
        ("number", "integer"),
        ("integer", limited(required=True)),
        ("integer", limited(unique=True)),
        (limited(minimum=9), limited(minimum=10)),
        ("integer", limited(minimum=0)),
        (limited(maximum=10), limited(maximum=9)),
        (limited("date", maximum="2026-02-01"), limited("date", maximum="31.01.2026")),
        (limited(enum=[1, 2]), limited(enum=[1])),
        (limited("string", maxLength=5), limited("string", maxLength=4)),
        ("string", limited("string", pattern="a")),
        ("string", {"format": "email"}),
        ({"type": "number", "scale": 3}, {"type": "number", "scale": 2}),
    ],
)
def test_tightening_breaks_and_loosening_is_safe(looser, stricter):
    assert [change.breaking for change in rowmill.diff_schemas(schema(a=looser), schema(a=stricter))] == [
        True
    ]
    assert [change.breaking for change in rowmill.diff_schemas(schema(a=stricter), schema(a=looser))] == [
        False
    ]


def test_diff_lists_changes_with_an_exit_code_for_ci():
    def diff(old, new):
        result = running.rowmill(
            "schema", "diff", write("old.json", json.dumps(old)), write("new.json", json.dumps(new))
        )
        return result.returncode, result.stdout.decode().splitlines()

    old = schema(a="string", b={"type": "number", "unit": "m"}, c="date")
    assert diff(old, old) == (0, ["no changes"])
    assert diff(old, {"fields": [*old["fields"], {"name": "d"}]}) == (0, ["safe      d: added, optional"])
    assert diff(old, schema(a="integer", b={"type": "number", "unit": "km"}, d=limited(required=True))) == (
        1,
        [
            "breaking  c: removed",
            "breaking  a: type was string, is integer",
            "breaking  b: unit was m, is km",
            "breaking  d: added, required",
        ],
    )
    assert diff(old, {})[0] == 2


def test_an_output_of_a_dash_is_stdout():
    result = running.rowmill("schema", "infer", write("in.csv", "a\n1\n"), "--output", "-")
    assert b"name: a" in result.stdout and running.files() == ["in.csv"]
