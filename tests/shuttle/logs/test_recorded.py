"""Logs that Sentinel's own shuttles wrote."""

import json

import pytest

from tests.support.logs import converted
from tests.support.running import read_json, read_jsonl

LONGS = ("screen_width", "screen_height", "issue_id")


def recorded(folder, language):
    """A schema of that shuttle's fields, and its event that sets the most of them."""
    facts = read_json(folder / "schemas.json")[language]
    (event,) = (row for row in read_jsonl(folder / f"{language}.jsonl") if row["case"] == "full")
    longs = {*LONGS, facts["probes"].get("long_header")}

    def field(name):
        kind = "long" if name in longs else "string"
        return {"name": name, "type": kind, "nullable": True, "version_key": name == "log_version"}

    version, _, revision = facts["log_version"].split(":")
    return event, {
        "id": facts["schema_id"],
        "version": version,
        "revision": int(revision),
        "escaping": "sentinel",
        "header": list(map(field, facts["header"])),
        "body": list(map(field, facts.get("body", ()))),
    }


@pytest.mark.parametrize("language", ["java", "javascript", "swift"])
def test_a_recorded_clients_json_becomes_a_line_of_its_values(reference_data, language):
    event, schema = recorded(reference_data / "shuttle", language)
    sent = json.loads(event["json_text"])
    (line,), rejects, _ = converted(event["json_text"], schema)
    *cells, body = line.decode().split("\t")
    assert cells == [str(sent[field["name"]]) for field in schema["header"]]
    assert (json.loads(body), rejects) == (sent["_$body"], [])


def test_the_java_shuttles_own_line_and_its_json_are_stored_alike(reference_data):
    event, schema = recorded(reference_data / "shuttle", "java")
    first, second = converted([event["tsv_line"].encode(), event["json_text"].encode()], schema)[0]
    assert first == second
