"""Arrays and objects in tables: as types where the output has them, and as JSON elsewhere."""

import json
from datetime import UTC, date, datetime

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowmill
from rowmill.connectors import records
from rowmill.schema.diff import diff_schemas
from tests.support.running import read_jsonl, write

LINES = '{"who":{"name":"Ann"},"tags":["a"],"n":[1.10]}\n{"who":{"age":7},"tags":[],"n":[2,null]}\n'
SCHEMA = {
    "fields": [
        {
            "name": "who",
            "type": "object",
            "fields": [
                {"name": "born", "type": "date", "constraints": {"required": True}},
                {"name": "seen", "type": "datetime", "timezone": "Europe/Berlin"},
            ],
        },
        {"name": "n", "type": "array", "arrayItem": {"type": "integer", "constraints": {"minimum": 0}}},
    ]
}


def parquet_rows(path="out.parquet"):
    return pq.read_table(path).to_pylist()


def test_objects_and_arrays_are_structs_and_lists_in_parquet():
    rowmill.load(write("in.jsonl", LINES), "out.parquet")
    assert parquet_rows() == [
        {"who": {"name": "Ann", "age": None}, "tags": ["a"], "n": [1.1]},
        {"who": {"name": None, "age": 7}, "tags": [], "n": [2.0, None]},
    ]


def test_nested_json_keeps_them_as_they_were_written():
    rowmill.load(write("in.jsonl", LINES), "out.parquet", nested="json")
    assert parquet_rows()[0] == {"who": '{"name":"Ann"}', "tags": '["a"]', "n": "[1.10]"}
    rowmill.load(pl.DataFrame({"tags": [["a"], None]}), "out.parquet", nested="json", overwrite=True)
    assert parquet_rows() == [{"tags": '["a"]'}, {"tags": None}]


def test_a_late_member_widens_the_struct_and_only_a_mixed_part_is_json(monkeypatch):
    monkeypatch.setattr(records, "RECORDS_A_BATCH", 1)
    report = rowmill.load([{"o": {"a": 1, "b": 1}}, {"o": {"a": "1", "b": 2.5, "c": []}}], "out.parquet")
    assert parquet_rows() == [{"o": {"a": "1", "b": 1.0, "c": None}}, {"o": {"a": '"1"', "b": 2.5, "c": []}}]
    assert report.notes == ["has parts of mixed types, which are JSON text: o"]


def test_an_object_whose_keys_are_data_is_a_map():
    rowmill.load([{"seen": {f"user {number}": number}} for number in range(5000)], "out.parquet")
    query = "SELECT typeof(seen), seen FROM 'out.parquet' OFFSET 4999"
    assert duckdb.execute(query).fetchall() == [("MAP(VARCHAR, BIGINT)", {"user 4999": 4999})]


def test_postgresql_gets_arrays_and_jsonb(postgres):
    for _ in range(2):
        rowmill.load(write("in.jsonl", LINES), f"{postgres.url}?table=nested_types&reload=true")
    found = postgres.sql("SELECT pg_typeof(who)::text, pg_typeof(tags)::text, who, tags, n FROM nested_types")
    assert found == 2 * [
        ("jsonb", "text[]", {"name": "Ann"}, ["a"], [1.1]),
        ("jsonb", "text[]", {"age": 7}, [], [2.0, None]),
    ]


def test_a_folders_struct_may_gain_members_but_not_change_their_types():
    def add(part, *objects):
        return rowmill.load([{"o": each} for each in objects], "out/", output_format="parquet", part=part)

    add("1", {"a": 1.5, "l": [1]})
    assert add("2", {"a": 2, "new": "x"}, {"l": ["x"]}, {"l": [3]}).rejected == 1
    assert add("3", {"a": 4}, "text").rejected == 1
    found = duckdb.execute("SELECT o.a, o.l, o.new FROM read_parquet('out/*.parquet', union_by_name=true)")
    assert found.fetchall() == [(1.5, [1], None), (2.0, None, "x"), (None, [3], None), (4.0, None, None)]


def test_a_folder_whose_parts_hold_json_text_goes_on_holding_it():
    rowmill.load(write("in.jsonl", LINES), "out/", output_format="parquet", part="1", nested="json")
    rowmill.load("in.jsonl", "out/", output_format="parquet", part="2")
    assert pl.read_parquet("out/*.parquet")["who"].to_list() == 2 * ['{"name":"Ann"}', '{"age":7}']


@pytest.mark.parametrize("form", ["jsonl", "csv"])
def test_a_schema_casts_and_checks_children(form):
    given = [
        {"who": {"Born": "31.01.2000", "seen": "2024-01-01T01:00:00"}, "n": ["1", 2]},
        {"who": None, "n": []},
        {"who": {"born": "soon"}},
        {"who": {}},
        {"n": [1, -1]},
    ]
    rowmill.load(given, f"in.{form}")
    report = rowmill.load(f"in.{form}", "out.parquet", schema=SCHEMA)
    assert parquet_rows() == [
        {"who": {"born": date(2000, 1, 31), "seen": datetime(2024, 1, 1, tzinfo=UTC)}, "n": [1, 2]},
        {"who": None, "n": []},
    ]
    assert [each["field"] for each in read_jsonl(report.reject_file)] == ["who.born", "who.born", "n[]"]


def test_a_member_outside_the_schema_is_treated_as_such_a_column_is():
    given = [{"who": {"born": "2000-01-31", "pet": "cat"}}]
    assert rowmill.load(given, "a.jsonl", schema=SCHEMA).notes == ["left out, outside the schema: who.pet"]
    rowmill.load(given, "b.jsonl", schema=SCHEMA, extra_columns="keep")
    assert read_jsonl("b.jsonl")[0]["who"] == given[0]["who"]
    with pytest.raises(rowmill.RowmillError, match=r"who\.pet"):
        rowmill.load(given, "c.jsonl", schema=SCHEMA, extra_columns="fail")


def test_a_changed_child_shows_in_the_difference_of_two_schemas():
    changed = json.loads(json.dumps(SCHEMA).replace('"date"', '"time"'))
    assert [(each.field, each.breaking) for each in diff_schemas(SCHEMA, changed)] == [("who.born", True)]


def test_the_records_key_may_be_a_path():
    page = '{"items": [0], "data": {"n": [{"items": [0]}], "items": [{"a": 1}, {"a": 2}]}, "next": null}'
    report = rowmill.load(
        write("in.json", f'{page}\n{{"data": {{}}}}'), "out.jsonl", records_key="data.items"
    )
    assert read_jsonl("out.jsonl") == [{"a": 1}, {"a": 2}] and report.rejected == 1


def test_a_map_of_mixed_values_holds_json_text_and_reads_back():
    given = [{"m": {f"k{number}": [1, "1", None][number % 3]}} for number in range(300)]
    rowmill.load([*given, {"m": {}}, {"m": None}], "out.parquet")
    rowmill.load("out.parquet", "back.jsonl")
    maps = [each["m"] for each in read_jsonl("back.jsonl")]
    assert maps[:3] + maps[-2:] == [{"k0": "1"}, {"k1": '"1"'}, {"k2": None}, {}, None]


def test_a_path_leads_into_a_map_with_integer_keys():
    maps = pa.array([[(1, "a"), (2, "b")], [(2, "c")], None], pa.map_(pa.int32(), pa.string()))
    pq.write_table(pa.table({"m": maps}), "in.parquet")
    rowmill.load("in.parquet", "out.parquet", steps=[rowmill.select(["m.1"])])
    assert (
        duckdb.sql("FROM 'out.parquet'").fetchall() == duckdb.sql("SELECT m[1] FROM 'in.parquet'").fetchall()
    )
