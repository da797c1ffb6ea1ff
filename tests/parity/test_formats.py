"""The same records go from every input format to every sink, and keep their values and types."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.parity.inputs import INPUTS
from tests.parity.kinds import quick, records
from tests.parity.model import assert_same_values, assert_types, load_from
from tests.parity.outputs import OUTPUTS


@pytest.mark.parametrize("sink", OUTPUTS)
@pytest.mark.parametrize("source", INPUTS)
@quick
@given(data=st.data())
def test_values_and_types_arrive_unchanged(source, sink, server, data):
    given_as = INPUTS[source]
    table = given_as.held(data.draw(records(given_as.fields)))

    result = load_from(source, table, sink, server)

    assert result.rejects == []
    assert_same_values(result.rows, table, source, sink)
    typed = [field for field in ["id", *given_as.fields] if field not in given_as.holds_as_text]
    assert_types(result.rows, typed, sink)


@pytest.mark.parametrize("sink", ["parquet", "xlsx", "sqlite", "postgresql"])
@pytest.mark.parametrize("source", ["csv", "xml"])
@quick
@given(data=st.data())
def test_text_gets_detected_types_in_a_typed_sink(source, sink, server, data):
    fields = ["text", "code", "integer", "boolean", "date", "timestamp"]
    table = INPUTS[source].held(data.draw(records(fields)))

    result = load_from(source, table, sink, server)

    assert_same_values(result.rows, table, source, sink)
    assert_types(result.rows, ["id", *fields], sink)


@pytest.mark.parametrize("sink", ["jsonl", "json", "folder", "csv"])
@pytest.mark.parametrize("source", [name for name in INPUTS if "decimal" in INPUTS[name].fields])
@quick
@given(table=records(["decimal"]))
def test_exact_decimals_keep_their_digits_in_text_formats(source, sink, table):
    rows = load_from(source, table, sink).rows
    expected = [str(record["decimal"]) for record in table if record.get("decimal") is not None]
    assert [str(row["decimal"]) for row in rows if row.get("decimal") not in (None, "")] == expected


@pytest.mark.parametrize(
    ("sink", "value", "fitting"),
    [
        ("jsonl", float("inf"), 1.5),
        ("json", float("-inf"), 1.5),
        ("folder", float("inf"), 1.5),
        ("xlsx", "x" * 32_768, "x"),
        ("postgresql", "a\0b", "x"),
    ],
    ids=lambda argument: str(argument)[:10].replace("\0", ""),
)
@pytest.mark.parametrize("source", ["dicts", "parquet", "arrow", "polars", "pandas"])
def test_a_value_that_the_sink_cannot_hold_is_one_reject(source, sink, value, fitting, server):
    table = [{"id": 1, "v": fitting}, {"id": 2, "v": value}, {"id": 3, "v": fitting}]

    result = load_from(source, table, sink, server)

    assert_same_values(result.rows, [table[0], table[2]], source, sink)
    assert [reject["line"] for reject in result.rejects] == [2]
