"""An inferred schema declares members and items, and loads its own input unchanged."""

import json
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import rowmill
from tests.support.running import rowmill as command
from tests.support.running import write

SCALARS = [None, True, 0, -7, 2**63, 10**40, 0.1, 1e300, "", " ", "12", "N/A", "2026-01-31", "[1]"]
KEYS = st.sampled_from(["a", "A", "b c", "a.b", "1", ""])
VALUES = st.recursive(
    st.sampled_from(SCALARS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


def comparable(value):
    """A member that is null equals one that is absent, and true does not equal 1."""
    if isinstance(value, dict):
        return {key: comparable(member) for key, member in value.items() if member is not None}
    return list(map(comparable, value)) if isinstance(value, list) else (type(value) is bool, value)


def records_of(path):
    with open(path, encoding="utf-8") as lines:
        return [comparable(json.loads(line, parse_float=Decimal)) for line in lines]


@given(st.lists(VALUES, min_size=1, max_size=3))
@example(["", "x"])
@example([{"a": 1}, {"A": "x"}, {}])
def test_the_schema_loads_its_own_input_unchanged(values):
    records = [{"o": {"v": each}, "l": [each], "s": ""} for each in values]
    inputs = [write(f"{number}.jsonl", json.dumps(each)) for number, each in enumerate(records)]
    schema = rowmill.infer_schema(inputs)
    assert "fields" in schema["fields"][0] and "arrayItem" in schema["fields"][1]
    assert rowmill.load(inputs, "out.jsonl", schema=schema, overwrite=True).rejected == 0
    assert records_of("out.jsonl") == [record for each in inputs for record in records_of(each)]


def test_the_children_have_the_types_that_a_load_finds():
    write("in.jsonl", '{"who":{"name":"","pets":[{"age":1}]},"n":[1]}\n{"who":{"ok":true},"n":[2.5,null]}\n')
    command("schema", "infer", "in.jsonl", "--output", "schema.yaml")
    rowmill.load("in.jsonl", "declared.parquet", schema="schema.yaml")
    rowmill.load("in.jsonl", "found.parquet")
    assert pq.read_table("declared.parquet").equals(pq.read_table("found.parquet"))


def test_the_children_of_parquet_keep_their_types():
    members = {"day": date(2026, 1, 31), "at": datetime(2026, 1, 31, tzinfo=UTC), "clock": time(9, 5)}
    records = [{"o": members | {"price": Decimal("1.10"), "ratio": float("inf")}}, {"o": None}]
    pq.write_table(pa.Table.from_pylist(records), "in.parquet")
    rowmill.load("in.parquet", "out.parquet", schema=rowmill.infer_schema("in.parquet"))
    assert pq.read_table("out.parquet").to_pylist() == records


@pytest.mark.parametrize(
    "member",
    [
        pa.array([1], pa.timestamp("ns")),
        pa.array([-700_000, 2_900_000], pa.date32()),
        pa.array([b"\xff"]),
        pa.array([5], pa.duration("us")),
        pa.array([2**64 - 1], pa.uint64()),
        pa.array([0.1], pa.float32()),
        pa.array([[(1, "a")]], pa.map_(pa.int32(), pa.string())),
    ],
    ids=lambda member: str(member.type),
)
def test_an_unusual_member_is_neither_rejected_nor_changed(member):
    pq.write_table(pa.table({"o": pa.StructArray.from_arrays([member], ["v"])}), "in.parquet")
    rowmill.load("in.parquet", "plain.jsonl")
    assert rowmill.load("in.parquet", "out.jsonl", schema=rowmill.infer_schema("in.parquet")).rejected == 0
    assert records_of("out.jsonl") == records_of("plain.jsonl")


def test_a_member_past_the_year_9999_keeps_its_day_as_json():
    table = pa.table({"o": pa.StructArray.from_arrays([pa.array([4_000_000], pa.date32())], ["v"])})
    pq.write_table(table, "in.parquet")
    assert rowmill.load("in.parquet", "out.parquet", schema=rowmill.infer_schema("in.parquet")).rejected == 0
    assert pq.read_table("out.parquet").to_pylist() == [{"o": '{"v":"+12921-08-18"}'}]
