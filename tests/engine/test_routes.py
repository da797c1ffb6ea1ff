"""Sinks that take only some records, or have steps of their own."""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import rowmill
from rowmill.engine.pipeline_file import json_schema
from rowmill.support.keys import generate_key
from tests.support import running
from tests.support.running import balances, read_json, read_jsonl, write
from tests.support.tables import in_sqlite


def twice(row):
    yield from (row, row)


@given(st.lists(st.one_of(st.integers(0, 9), st.none())), st.booleans(), st.booleans())
def test_each_record_goes_where_its_conditions_say_and_every_route_balances(numbers, has_rest, doubles):
    routes = [
        rowmill.route("small.jsonl", "n < 4"),
        rowmill.route("ratio.jsonl", "12 / n > 2", [rowmill.rowfilter(twice)]),
        *([rowmill.route("rest.jsonl", "otherwise")] if has_rest else []),
    ]
    steps = [rowmill.rowfilter(twice)] if doubles else []
    settings = {"overwrite": True, "allow_shrink": True, "max_rejects": "100%"}
    report = rowmill.load([{"n": n} for n in [1, *numbers]], routes, steps=steps, **settings)
    every = [n for n in [1, *numbers] for _ in range(1 + doubles)]
    rest = [n for n in every if n is None or n >= 6]
    expected = [
        [n for n in every if n not in rest and n < 4],
        [n for n in every if n and n < 6 for _ in "12"],
    ]
    expected += [rest] * has_rest
    assert [[row["n"] for row in read_jsonl(output.sink)] for output in report.outputs] == expected
    assert all(map(balances, report.outputs)) and report.undelivered == 0
    assert (report.version, report.delivered, report.dropped) == (2, sum(map(len, expected)), 0)
    rejects = read_jsonl(report.reject_file) if report.rejected else []
    assert [each.get("output") for each in rejects if "zero" in each["reason"]] == [
        "ratio.jsonl"
    ] * every.count(0)
    unrouted = [json.loads(each["raw"])["n"] for each in rejects if "no sink takes" in each["reason"]]
    assert unrouted == ([] if has_rest else rest) and len(rejects) == every.count(0) + len(unrouted)


PIPELINE = """
source: in.jsonl
sinks:
  - {path: eu.jsonl, where: "region = 'EU'"}
  - url: sqlite:///shop.db?table=t
    where: otherwise
    steps:
      - derive: {note: "'${HOME}'"}
      - select: [id, note]
"""
LINES = [b'{"id": 1, "region": "EU", "price": 1.10}', b'{"id": 2, "region": "US"}', b'{"id": 3}']


def test_a_pipeline_file_routes_and_a_line_that_no_step_changes_keeps_its_bytes():
    write("in.jsonl", LINES)
    result = running.rowmill("run", write("p.yaml", PIPELINE), "--report", "report.json")
    assert result.returncode == 0 and "to eu.jsonl (2 dropped)" in result.stderr
    assert Path("eu.jsonl").read_bytes() == LINES[0] + b"\n"
    assert in_sqlite("SELECT * FROM t") == [(2, "${HOME}"), (3, "${HOME}")]
    assert [output["delivered"] for output in read_json("report.json")["outputs"]] == [1, 2]
    jsonschema.validate(yaml.safe_load(PIPELINE), json_schema())


def test_a_table_s_ledger_knows_the_conditions_that_chose_its_records():
    write("in.jsonl", LINES)
    for _ in range(2):
        rowmill.read_pipeline(write("p.yaml", PIPELINE), overwrite=True).run()
    with pytest.raises(rowmill.RowmillError, match="other steps"):
        rowmill.read_pipeline(write("p.yaml", PIPELINE.replace("EU", "US")), overwrite=True).run()
    assert len(in_sqlite("SELECT * FROM t")) == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "region = 'EU'",
            "regoin = 'EU'",
            r"p\.yaml, line 4: where: no record has a field regoin: did you mean",
        ),
        ("region = 'EU'", "region = = 1", r"p\.yaml, line 4"),
        ("region = 'EU'", "otherwise", "none has one"),
        ("[id, note]", "[di]", r"line 9: select: no record has a field di"),
    ],
)
def test_a_mistake_in_a_route_is_named_and_nothing_is_committed(old, new, message):
    write("in.jsonl", LINES)
    with pytest.raises(rowmill.RowmillError, match=message):
        rowmill.read_pipeline(write("p.yaml", PIPELINE.replace(old, new))).run()
    assert not Path("eu.jsonl").exists()


def test_one_route_may_encrypt_what_another_gets_in_clear():
    generate_key("shop.key")
    sealed = rowmill.route("sealed.jsonl", steps=[rowmill.encrypt("email", key_file="shop.key")])
    rowmill.load([{"id": 1}, {"email": "ann@example.org"}], [sealed, "clear.jsonl"])
    assert read_jsonl("sealed.jsonl")[1]["email"].startswith("rm1.")
    assert read_jsonl("clear.jsonl") == [{"id": 1}, {"email": "ann@example.org"}]


def test_a_route_s_python_cannot_change_what_another_route_gets():
    changing = rowmill.route("changed.jsonl", steps=[rowmill.apply(lambda row: row["tags"].append("x"))])
    rowmill.load([{"tags": []}], [changing, "kept.jsonl"])
    assert (read_jsonl("changed.jsonl"), read_jsonl("kept.jsonl")) == ([{"tags": ["x"]}], [{"tags": []}])


def test_a_route_that_takes_nothing_is_not_failed_by_rejects_from_before_the_routing():
    records, steps = [{"n": n} for n in (1, -1, -2)], [rowmill.assert_that({"positive": "n > 0"})]
    routes = [rowmill.route("small.jsonl", "n < 9"), rowmill.route("large.jsonl", "otherwise")]
    report = rowmill.load(records, routes, steps=steps)
    assert (report.exit_code, read_jsonl("small.jsonl"), read_jsonl("large.jsonl")) == (3, [{"n": 1}], [])


@pytest.mark.parametrize("shared", [True, False])
def test_a_routed_run_fails_if_the_shared_steps_or_a_routes_own_reject_every_record(shared):
    steps = [rowmill.assert_that({"negative": "n < 0"})]
    routes = [rowmill.route("a.jsonl", "n < 9"), rowmill.route("b.jsonl", "n < 9", [] if shared else steps)]
    with pytest.raises(rowmill.RowmillError, match="every record"):
        rowmill.load([{"n": 1}, {"n": 2}], routes, steps=steps if shared else [])
