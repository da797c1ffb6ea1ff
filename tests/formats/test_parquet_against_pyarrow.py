"""Parquet that other programs wrote, with pyarrow as the independent answer."""

import zlib
from base64 import b64decode
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowmill
from rowmill.engine.repair import export_rejects
from rowmill.formats.parquet import rows_in
from tests.support import running
from tests.support.running import read_jsonl, write

FAR, EARLY = datetime(9999, 12, 31, 23, 59, 59, 999999), datetime(1, 1, 1)
MICROSECONDS = pa.timestamp("us")


def write_as_spark(table):
    pq.write_table(table, "in.parquet", use_deprecated_int96_timestamps=True, store_schema=False)


def test_int96_keeps_far_dates_at_any_depth():
    table = pa.table(
        {
            "^top$": [FAR, EARLY, None],
            "struct": [
                {"n": 1, "until": FAR, "all": [EARLY, None]},
                None,
                {"n": 2, "until": None, "all": []},
            ],
            "list": [[{"at": FAR}], [], None],
            "map": pa.array([[("k", FAR)], [], None], pa.map_(pa.string(), MICROSECONDS)),
        }
    )
    write_as_spark(table)
    rowmill.load("in.parquet", ["out.parquet", "out.jsonl"])
    assert pq.read_table("out.parquet").to_pylist() == table.to_pylist()
    assert read_jsonl("out.jsonl")[0]["struct"]["until"] == "9999-12-31T23:59:59.999999"


def test_int96_keeps_nanoseconds():
    table = pa.table({"fine": pa.array([1, -1, None], pa.timestamp("ns")), "far": [FAR, None, None]})
    write_as_spark(table)
    rowmill.load("in.parquet", "out.parquet")
    assert pq.read_table("out.parquet").equals(table)


def with_nanoseconds_beside_a_far_date(column):
    """No Arrow type holds both, so one nanosecond is added to the stored bytes of 1 microsecond."""
    settings = {"compression": "none", "use_dictionary": False, "store_schema": False}
    pq.write_table(pa.table({"t": column}), "in.parquet", use_deprecated_int96_timestamps=True, **settings)
    stored = Path("in.parquet").read_bytes()
    write("in.parquet", stored.replace((1000).to_bytes(8, "little"), (1001).to_bytes(8, "little")))


def test_int96_that_no_one_type_holds_is_exact_text():
    with_nanoseconds_beside_a_far_date([datetime(2026, 1, 1, microsecond=1), FAR, None])
    rowmill.load("in.parquet", "out.parquet")
    expected = ["2026-01-01T00:00:00.000001001", "9999-12-31T23:59:59.999999", None]
    assert pq.read_table("out.parquet")["t"].to_pylist() == expected


def test_int96_keeps_the_nanoseconds_of_a_far_date():
    with_nanoseconds_beside_a_far_date([datetime(1500, 1, 1, microsecond=1), datetime(2026, 1, 1), None])
    expected = ["1500-01-01T00:00:00.000001001", "2026-01-01T00:00:00", None]
    assert [each["t"] for each in rowmill.read("in.parquet")] == expected
    assert rows_in("in.parquet") is None  # so a cluster's parts all get one type


@pytest.mark.parametrize("year", [2026, 1500])
def test_nested_int96_that_no_one_type_holds_fails(year):
    with_nanoseconds_beside_a_far_date([[datetime(year, 1, 1, microsecond=1), FAR]])
    with pytest.raises(rowmill.RowmillError, match="t nests times that have nanoseconds"):
        rowmill.load("in.parquet", "out.parquet")


@pytest.mark.parametrize("stated", [0, 20, 60])
@pytest.mark.parametrize("encrypting", [False, True])
def test_the_row_groups_count_where_the_footer_miscounts(stated, encrypting):
    pq.write_table(pa.table({"n": range(50), "secret": ["x"] * 50}), "in.parquet", row_group_size=10)
    stored, true_count = Path("in.parquet").read_bytes(), bytes([0x16, 2 * 50, 0x19])
    assert stored.count(true_count) == 1 and rows_in("in.parquet") == 50
    write("in.parquet", stored.replace(true_count, bytes([0x16, 2 * stated, 0x19])))
    assert pq.read_metadata("in.parquet").num_rows == stated
    steps = [rowmill.encrypt(["secret"], key_file=new_key())] if encrypting else []
    rowmill.load("in.parquet", "out.jsonl", steps=steps)
    assert [record["n"] for record in read_jsonl("out.jsonl")] == list(range(50))
    assert rows_in("in.parquet") is None  # so a cluster does not cut it into ranges


@pytest.mark.parametrize("output", ["out.parquet", "out/"])
def test_records_without_any_field_are_rejected(output):
    result = running.rowmill("load", write("in.jsonl", "{}\n{}\n"), output, "--output-format", "parquet")
    assert result.returncode != 0
    assert [(each["line"], each["raw"]) for each in read_jsonl("out.rejects.jsonl")] == [(1, "{}"), (2, "{}")]


@pytest.mark.parametrize("records", [[{"a": None}, {"a": None}], [{}, {"a": None}], [{"a": 1}, {}]])
@pytest.mark.parametrize("settings", [{}, {"partition_by": "a"}, {"part": "p"}])
def test_records_without_any_value_are_rows(records, settings):
    assert rowmill.load(records, "out/", output_format="parquet", **settings).delivered == 2
    assert sum(pq.read_metadata(path).num_rows for path in Path("out").rglob("*.parquet")) == 2


EVERY_TYPE = pa.table(
    {
        "id": pa.array([1, 2], pa.int16()),
        "bytes": [b"\x00\xff", None],
        "money": [Decimal("12345678901234567.80"), None],
        "single": pa.array([0.1, None], pa.float32()),
        "day": [date(2026, 1, 31), None],
        "clock": pa.array([time(1, 2, 3), None], pa.time64("ns")),
        "nanos": pa.array([1, None], pa.timestamp("ns")),
        "zoned": pa.array([datetime(2026, 1, 1, tzinfo=UTC), None], pa.timestamp("us", "Europe/Paris")),
        "span": pa.array([999, None], pa.duration("ns")),
        "nested": [{"files": [b"a", None], "ratio": 0.5}, None],
        "map": pa.array([[(1, b"one")], None], pa.map_(pa.int32(), pa.binary())),
        "kind": pa.array(["first kind", "second kind"]).dictionary_encode(),
    }
)


def new_key():
    running.rowmill("shuttle", "keygen", "test.key")
    return "test.key"


def reject_all(*inputs, steps=()):
    def refuse(row):
        raise ValueError("not today")

    with pytest.raises(rowmill.RowmillError):
        rowmill.load(list(inputs), "out.jsonl", steps=[rowmill.apply(refuse), *steps])
    return "out.rejects.jsonl"


@pytest.mark.parametrize("encrypting", [False, True])
def test_rejects_exported_as_parquet_load_again_with_the_same_types_and_values(encrypting):
    pq.write_table(EVERY_TYPE, "in.parquet")
    key = new_key() if encrypting else None
    rejects = reject_all("in.parquet", steps=[rowmill.encrypt(["kind"], key_file=key)] if key else [])
    assert all(("arrow" in entry) != encrypting for entry in read_jsonl(rejects))
    export_rejects(rejects, "again.parquet", key_file=key)
    rowmill.load("again.parquet", "second.parquet")
    rowmill.load("in.parquet", "first.parquet")
    second = pq.read_table("second.parquet")
    assert second.schema.types == pq.read_table("first.parquet").schema.types
    assert (
        second.drop_columns("kind")
        .cast(EVERY_TYPE.drop_columns("kind").schema)
        .equals(EVERY_TYPE.drop_columns("kind"))
    )
    assert second["kind"].to_pylist() == ["first kind", "second kind"]


@pytest.mark.parametrize("column", ["bytes", "nested", "map"])
def test_rejected_bytes_are_not_exported_as_text(column):
    pq.write_table(EVERY_TYPE.select([column]), "in.parquet")
    result = running.rowmill("rejects", "export", reject_all("in.parquet"), "again.jsonl")
    assert result.returncode == 2 and ".parquet" in result.stderr and not Path("again.jsonl").exists()


def test_rejects_exported_as_json_name_the_columns_that_lose_their_type():
    pq.write_table(EVERY_TYPE.select(["id", "day"]), "in.parquet")
    (warning,) = export_rejects(reject_all("in.parquet"), "again.jsonl").warnings
    assert "types of day:" in warning and read_jsonl("again.jsonl")[0] == {"id": 1, "day": "2026-01-31"}


def test_rejects_of_two_schemas_go_to_two_files():
    pq.write_table(pa.table({"a": [1]}), "one.parquet")
    pq.write_table(pa.table({"a": [b"1"]}), "two.parquet")
    exported = export_rejects(reject_all("one.parquet", "two.parquet"), "again.parquet")
    assert [pq.read_table(name)["a"].to_pylist() for name in exported.files] == [[1], [b"1"]]


def test_a_reject_holds_no_other_rows_values():
    long = ["x" * 40 + "mine", "y" * 40 + "theirs"]
    table = pa.table(
        {"text": long, "kind": pa.array(long).dictionary_encode(), "list": [[each] for each in long]}
    )
    pq.write_table(table, "in.parquet")
    stored = zlib.decompress(b64decode(read_jsonl(reject_all("in.parquet"))[0]["arrow"]))
    assert b"mine" in stored and b"theirs" not in stored


@pytest.mark.parametrize("line_end", [b"\r", b"\r\n"])
def test_a_reject_file_opens_whatever_its_line_ends(line_end):
    rejects = reject_all(write("in.csv", "a,b\r1,é\r2,ü\r"))
    write(rejects, Path(rejects).read_bytes().replace(b"\n", line_end))
    shown = running.rowmill("rejects", "show", rejects).stdout.decode()
    assert "2 rejected" in shown and "2,ü" in shown
