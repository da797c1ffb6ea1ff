"""Parquet values that Polars or Python would change, drop or fail on."""

import uuid
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowmill
from tests.support.running import read_jsonl

MAP = pa.map_(pa.string(), pa.int64())
WIDE = f"-{'9' * 38}.{'0' * 37}1"
AN_ID = "12345678-9abc-def0-1234-56789abcdef0"


def as_json():
    report = rowmill.load("in.parquet", "out.jsonl")
    rejected = [each["line"] for each in read_jsonl(report.reject_file)] if report.rejected else []
    return [record["v"] for record in read_jsonl("out.jsonl")], rejected


def from_duckdb(*literals):
    rows = ", ".join(f"({each})" for each in literals)
    duckdb.execute(f"COPY (FROM (VALUES {rows}) t(v)) TO 'in.parquet'")


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array([[1]], pa.list_(pa.timestamp("ns"))), ["1970-01-01T00:00:00.000000001"]),
        (pa.array([[("a", 999)]], pa.map_(pa.string(), pa.duration("ns"))), {"a": "PT0.000000999S"}),
        (pa.array([{"t": 0}], pa.struct({"t": pa.timestamp("ms", "-03:30")})), {"t": "1970-01-01T00:00:00Z"}),
        (pa.array([2_932_896], pa.date32()), "9999-12-31"),
        (pa.array([uuid.UUID(AN_ID).bytes], pa.uuid()), AN_ID),
        (pa.array([86_400_000], pa.date64()), "1970-01-02"),
        (pa.array([[-86_400_000]], pa.list_(pa.date64())), ["1969-12-31"]),
        (pa.array([Decimal(WIDE)], pa.decimal256(76, 38)), WIDE),
        (pa.array([[0, None]], pa.list_(pa.decimal256(39, 0))), ["0", None]),
    ],
)
def test_a_value_from_arrow_reaches_json_exactly(column, expected):
    pq.write_table(pa.table({"v": column}), "in.parquet")
    assert as_json() == ([expected], [])


@pytest.mark.parametrize(
    ("literal", "expected"),
    [
        (f"{{n: 1, ids: [UUID '{AN_ID}', NULL]}}", {"n": 1, "ids": [AN_ID, None]}),
        ("INTERVAL '14 months 2 days 3.5 seconds'", "P14M2DT3.5S"),
        ("[INTERVAL '0 days', INTERVAL '10 seconds']", ["P0D", "PT10S"]),
        ("TIMESTAMP '-infinity'", "-infinity"),
        ("[DATE 'infinity']", ["infinity"]),
    ],
)
def test_a_value_from_duckdb_reaches_json_exactly(literal, expected):
    from_duckdb(literal, "NULL")
    assert as_json() == ([expected, None], [])


@pytest.mark.parametrize(
    "output", ["out.csv", "out.xlsx", "out.parquet", "sqlite:///out.db?table=t", "o.vot"]
)
@pytest.mark.parametrize("kind", ["DATE", "TIMESTAMP", "TIMESTAMPTZ"])
def test_an_infinite_or_far_date_is_delivered_or_rejected(output, kind):
    from_duckdb(*(f"{kind} '{text}'" for text in ("infinity", "12345-01-01", "2024-01-01")))
    report = rowmill.load("in.parquet", output, report="report.html")
    is_refused = kind == "TIMESTAMPTZ" and output.startswith("sqlite")
    rejected = 2 if is_refused else 0 if output in ("out.parquet", "o.vot") else 1
    assert (report.delivered, report.rejected) == (3 - rejected, rejected)


@pytest.mark.parametrize("output", ["out.jsonl", "out.json", "out.csv"])
@pytest.mark.parametrize("inputs", [1, 2])
@pytest.mark.parametrize("wrap", [lambda each: each, lambda each: pa.StructArray.from_arrays([each], ["t"])])
@pytest.mark.parametrize(
    ("kind", "last", "first"),
    [
        (pa.date32(), 2_932_896, -719_528),
        (pa.timestamp("ms"), 253_402_300_800_000 - 1, -719_528 * 86_400_000),
        (pa.timestamp("ms", "Etc/GMT-9"), 253_402_268_400_000 - 1, -719_528 * 86_400_000 - 32_400_000),
    ],
    ids=str,
)
def test_a_year_without_four_digits_is_one_reject_in_text(kind, last, first, wrap, inputs, output):
    far = 2**31 - 2 if kind == pa.date32() else 9 * 10**15
    for number in range(inputs):
        column = pa.array([last, last + 1, None, first, first - 1, far], kind)
        pq.write_table(pa.table({"v": wrap(column)}), f"in{number}.parquet")
    rejects = read_jsonl(rowmill.load("in*.parquet", output).reject_file)
    assert [(each["line"], each["field"]) for each in rejects] == [(2, "v"), (5, "v"), (6, "v")] * inputs
    assert "+10000-01-01" in rejects[0]["detail"] and all(each["raw"] for each in rejects)


@pytest.mark.parametrize("wrap", [lambda each: each, lambda each: [{"m": each, "n": 1}, None]])
def test_only_the_row_whose_map_repeats_a_key_is_rejected(wrap):
    kind = MAP if wrap(None) is None else pa.list_(pa.struct({"m": MAP, "n": pa.int64()}))
    maps = [[("a", 1), ("b", None)], None, [], [("a", 1), ("a", None)], [("a", 2)]]
    pq.write_table(pa.table({"v": pa.array(map(wrap, maps), kind)}), "in.parquet", row_group_size=2)
    assert as_json() == (list(map(wrap, [{"a": 1, "b": None}, None, {}, {"a": 2}])), [4])


def test_a_file_of_well_formed_maps_is_not_copied(monkeypatch):
    monkeypatch.delattr("rowmill.formats.parquet_footer.Footer.copy_with")
    column = pa.array([[[("a", 1), ("b", None)], None, []], None, []], pa.list_(MAP))
    pq.write_table(pa.table({"v": column}), "in.parquet")
    assert as_json() == ([[{"a": 1, "b": None}, None, {}], None, []], [])


def test_small_files_of_date64_all_give_dates():
    for name in ("a", "b", "c"):
        pq.write_table(pa.table({"v": pa.array([0], pa.date64())}), f"{name}.parquet")
    rowmill.load("*.parquet", "out.jsonl")
    assert read_jsonl("out.jsonl") == [{"v": "1970-01-01"}] * 3


def test_the_time_24_00_is_not_taken_for_a_null():
    from_duckdb("TIME '23:00:00'", "TIME '24:00:00'", "NULL")
    assert as_json() == (["23:00:00", None], [2])
