"""With `escaping: sentinel`, shuttles agree with what Sentinel's Java shuttle printed, but for its faults."""

import json
import math

import pytest

from rowmill.shuttle import wire
from rowmill.shuttle.generation import generate_shuttle
from rowmill.shuttle.model import LogField, LogSchema
from tests.shuttle.generation import harness
from tests.shuttle.generation.drivers import java
from tests.shuttle.generation.edges import ClearBody, Set, Suite

RETYPED = {
    "stacktrace": "double",
    "exception_type": "list<string>",
    "push_notification_id": "list<long>",
    "oauth_token": "list<double>",
    "user_id": "map<string,string>",
    "oauth_provider": "json",
}
DOUBLE_HEADER = "reserved01"


@pytest.fixture(scope="module")
def rows(reference_data):
    return list(map(json.loads, (reference_data / "shuttle/java.jsonl").read_bytes().splitlines()))


@pytest.fixture(scope="module")
def schema(reference_data):
    facts = json.loads((reference_data / "shuttle/schemas.json").read_bytes())["java"]
    types = {"session_id": "long", DOUBLE_HEADER: "double"}
    header = tuple(
        LogField(
            name,
            types.get(name, "string"),
            encrypt=name in facts["encrypted"],
            version_key=name == "log_version",
        )
        for name in facts["header"]
    )
    body = tuple(LogField(*pair) for pair in (facts["body"] | RETYPED).items())
    return LogSchema(facts["schema_id"], "19.07.22", header, revision=5, body=body, escaping="sentinel")


def calls(row, schema, rows):
    given, kind = row["input"], row["kind"]
    if row["case"] == "after_clearBody":
        return [*calls(next(row for row in rows if row["case"] == "full"), schema, rows), ClearBody()]
    if kind == "string":
        values = dict.fromkeys(["url", "device_id", "branch"], given)
    elif kind == "long":
        values = dict.fromkeys(["session_id", "issue_id"], given and int(given))
    elif kind == "double":
        values = dict.fromkeys([DOUBLE_HEADER, "stacktrace"], float(given))
    elif kind == "collection":
        values = {name: json.loads(given) for name, type in RETYPED.items() if type == row["case"]}
    else:
        values = given if row["case"] == "full" else {}
    return [Set(schema.fields[name], value) for name, value in values.items()]


@pytest.fixture(scope="module", params=["java", "android", "objc", "swift"])
def ran(request, rows, schema, tmp_path_factory):
    """For each kind of row: the row, the line's cells by name, and the client's object."""
    suite = Suite(schema, [calls(row, schema, rows) for row in rows])
    results = harness.results(request.param, suite, tmp_path_factory.mktemp(request.param))
    columns, kinds = [*(field.name for field in schema.header), "body"], {}
    for row, result in zip(rows, results, strict=True):
        cells = dict(zip(columns, result.line.split("\t"), strict=True))
        kinds.setdefault(row["kind"], []).append((row, cells, json.loads(result.client_json)))
    return kinds


def restamped(text, schema):
    return text.replace("19.07.22:3.1.0:5", schema.log_version).replace(':"projectId"', ':""')


def test_strings_agree(ran):
    for row, cells, log in ran["string"]:
        assert (cells["url"], cells["body"]) == (
            row["tsv_header_cell"],
            row["tsv_body_cell"].replace("\\/", "/"),
        )
        assert (log["url"], log["device_id"]) == (row["json_header"], row["json_encrypted_header"])
        assert log["_$body"] == row["json_body"]


def test_longs_agree(ran):
    for row, cells, log in ran["long"]:
        assert (cells["session_id"], cells["body"]) == (row["tsv_header_cell"], row["tsv_body_cell"])
        assert json.dumps(log["session_id"]) == row["json_header_text"]


def test_doubles_agree_in_value_and_are_spelt_as_in_ecmascript(ran):
    for row, cells, log in ran["double"]:
        if math.isfinite(float(row["input"])):
            assert cells[DOUBLE_HEADER] == wire.double_text(float(row["tsv_header_cell"]))
            assert cells["body"] == wire.json_text(json.loads(row["tsv_body_cell"]))
            assert log[DOUBLE_HEADER] == json.loads(row["json_header_text"])


def test_collections_agree(ran):
    for row, cells, _ in ran["collection"]:
        assert cells["body"] == row["tsv_body_cell"]


def test_events_agree(ran, schema):
    for row, cells, log in ran["event"]:
        if "tsv_line" in row:
            *header, body = restamped(row["tsv_line"], schema).split("\t")
            assert [*cells.values()][:-1] == header
            assert json.loads(cells["body"]) == json.loads(body)
        if row["case"] == "full":
            assert log == json.loads(restamped(row["json_text"], schema))


def test_flat_object_agrees(rows, schema, tmp_path):
    [row] = (row for row in rows if row["case"] == "static_toJSONObject")
    generate_shuttle(schema, "android", tmp_path)
    flat = java.literal(row["input"], ("array", "object"))
    printed = java.execute(tmp_path, f"print({schema.id}SentinelShuttle.toJSONObject({flat}));", android=True)
    assert json.loads(printed) == json.loads(restamped(row["json_text"], schema))


def test_tab_in_a_marked_header_adds_no_column(ran):
    [(row, cells, _)] = (found for found in ran["string"] if found[0]["case"] == "tab")
    assert (row["tsv_columns_when_encrypted_header"], len(cells), cells["device_id"]) == (38, 37, "a\\tb")


def test_nan_neither_stops_a_log_nor_loses_its_meta(ran, schema):
    faulty = [(cells, log) for row, cells, log in ran["double"] if not row["json_has_meta_when_header"]]
    assert len(faulty) == 2
    for cells, log in faulty:
        assert (cells[DOUBLE_HEADER], cells["body"], log["sentinel_meta"]) == ("", "{}", schema.meta)


def test_unset_headers_and_numbers_are_not_written_as_optionals(ran):
    cells = {row["case"]: cells["session_id"] for row, cells, _ in ran["long"]}
    assert (cells["null"], cells["0"]) == ("", "0")
