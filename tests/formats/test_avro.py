"""Avro is read with fastavro's values, and what is written is read alike by fastavro and by Apache's own."""

import io
import json
import uuid
import zlib
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import count
from pathlib import Path

import avro.datafile
import avro.io
import fastavro
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rowmill
from tests.support.avro_files import SYNC, container, long, record, write_avro
from tests.support.running import read_jsonl, write

AN_ID = uuid.UUID("12345678-9abc-def0-1234-56789abcdef0")
NODE = record("Node", n="long", next=["null", "Node"])


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


def fixed(size, name=None, **more):
    return {"type": "fixed", "name": "F", "size": size, "logicalType": name, **more}


def array(items):
    return {"type": "array", "items": items}


def as_json(path="in.avro"):
    report = rowmill.load(path, "out.jsonl", overwrite=True, allow_shrink=True)
    rejected = [each["line"] for each in read_jsonl(report.reject_file)] if report.rejected else []
    return read_jsonl("out.jsonl"), rejected


def by_fastavro(path="out.avro"):
    return list(fastavro.reader(io.BytesIO(Path(path).read_bytes())))


def by_apache(path="out.avro"):
    return list(avro.datafile.DataFileReader(io.BytesIO(Path(path).read_bytes()), avro.io.DatumReader()))


@st.composite
def types(draw, names, depth=0):
    """Draw a schema without recursion or unions of several types, and a strategy for its values."""
    name = f"T{next(names)}"
    leaves = [
        ("boolean", st.booleans()),
        ("int", st.integers(-(2**31), 2**31 - 1)),
        ("long", st.integers(-(2**63), 2**63 - 1)),
        ("double", st.floats(allow_nan=False)),
        ("string", st.text(max_size=3)),
        ("bytes", st.binary(max_size=3)),
        ({"type": "fixed", "name": name, "size": 2}, st.binary(min_size=2, max_size=2)),
        ({"type": "enum", "name": name, "symbols": ["A", "B"]}, st.sampled_from("AB")),
        (logical("int", "date"), st.dates()),
        (logical("long", "time-micros"), st.times()),
        (logical("long", "timestamp-micros"), st.datetimes(timezones=st.just(UTC))),
        (logical("long", "local-timestamp-micros"), st.datetimes()),
        (logical("bytes", "decimal", precision=12, scale=2), st.decimals(-(10**9), 10**9, places=2)),
    ]
    shape = draw(st.sampled_from(["leaf", "array", "map", "record"][: 4 if depth < 3 else 1]))
    if shape == "leaf":
        schema, values = draw(st.sampled_from(leaves))
    else:
        inner, inside = draw(types(names, depth + 1))
        schema, values = {
            "array": (array(inner), st.lists(inside, max_size=3)),
            "map": (
                {"type": "map", "values": inner},
                st.dictionaries(st.text(max_size=2), inside, max_size=3),
            ),
            "record": (record(name, a=inner, b="int"), st.builds(dict, a=inside, b=st.just(7))),
        }[shape]
    union = draw(st.sampled_from([None, ["null", schema], [schema, "null"]]))
    return (union, st.none() | values) if union else (schema, values)


@settings(max_examples=40)
@given(st.data(), st.booleans())
def test_any_type_is_read_and_written_with_fastavros_values(data, beside_a_union):
    schema, values = data.draw(types(count()))
    rows = [{"v": each, "n": 1} for each in data.draw(st.lists(values, min_size=1, max_size=5))]
    write_avro(
        record("Row", v=schema, n=["int", "string"] if beside_a_union else "int"), rows, sync_interval=9
    )
    assert list(rowmill.read("in.avro")) == rows
    rowmill.load("in.avro", "out.avro", overwrite=True)
    assert by_fastavro() == rows


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "bzip2", "xz", "zstandard"])
def test_every_codec_is_read_and_a_damaged_block_fails(codec):
    rows = [{"n": number, "text": "x" * 20} for number in range(300)]
    whole = write_avro(record("Row", n="long", text="string"), rows, codec=codec, sync_interval=1000)
    assert as_json() == (rows, [])
    write("in.avro", whole[:-40] + b"\xff" * 20 + whole[-20:])
    with pytest.raises(rowmill.RowmillError, match=r"^cannot read in.avro as Avro: "):
        as_json()


@pytest.mark.parametrize(
    ("schema", "stored", "expected"),
    [
        (logical("int", "time-millis"), time(1, 2, 3, 4000), "01:02:03.004"),
        (logical("long", "timestamp-millis"), 1500, "1970-01-01T00:00:01.500Z"),
        (logical("long", "timestamp-nanos"), 1, "1970-01-01T00:00:00.000000001Z"),
        (logical("long", "local-timestamp-millis"), 0, "1970-01-01T00:00:00"),
        (logical("int", "date"), 2_932_896, "9999-12-31"),
        (logical("string", "uuid"), AN_ID, str(AN_ID)),
        (fixed(16, "uuid"), AN_ID.bytes, str(AN_ID)),
        (fixed(12, "duration"), b"\1\0\0\0\2\0\0\0\xac\x0d\0\0", "P1M2DT3.5S"),
        (fixed(5, "decimal", precision=9, scale=2), Decimal("-1.28"), -1.28),
        (fixed(20, "decimal", precision=9, scale=2), Decimal("-1.28"), -1.28),
        (logical("bytes", "decimal", precision=77, scale=38), Decimal("-1.5"), "-1.5" + "0" * 37),
        (logical("bytes", "big-decimal"), b"\x02\x96\x04", "-1.06"),
        (logical("long", "furlongs"), 7, 7),
        (logical("long", "decimal", precision=3), 7, 7),
        ("float", 0.1, 0.1),
        ("null", None, None),
        (record("Empty"), {}, {}),
        (array("null"), [None, None], [None, None]),
        (["string"], "a", "a"),
    ],
    ids=str,
)
@pytest.mark.parametrize("in_a_union", [False, True])
def test_a_value_reaches_json_as_what_its_type_means(schema, stored, expected, in_a_union):
    column = record("Inner", a=schema, b=["int", "string"] if in_a_union else "int")
    write_avro(record("Row", v=column), [{"v": {"a": stored, "b": 1}}])
    (found,), _ = as_json()
    if "time" in str(schema) and "nanos" not in str(schema):
        parse = (time if "time-" in str(schema) else datetime).fromisoformat
        assert parse(found["v"]["a"]) == parse(expected)
    else:
        assert found == {"v": {"a": expected, "b": 1}}


def test_each_value_of_a_union_keeps_its_type():
    union = ["null", "long", "string", array("long"), record("Point", x="double")]
    rows = [{"id": 1, "v": each, "none": None} for each in (None, 1, "1", [1], {"x": 0.5})]
    write_avro(record("Row", id="int", v=union, none="null"), rows)
    assert as_json() == (rows, [])
    rowmill.load("in.avro", "out.parquet")
    assert pq.read_table("out.parquet")["v"].to_pylist() == [None, "1", '"1"', "[1]", '{"x":0.5}']


def test_names_are_resolved_in_their_namespaces_and_may_recur():
    inner = record("Id", text="string") | {"namespace": "other"}
    schema = record("shop.Row", a=record("Id", n="int"), b=inner, c="Id", d="other.Id", up=["null", "Row"])
    row = {"a": {"n": 1}, "b": {"text": "b"}, "c": {"n": 2}, "d": {"text": "d"}, "up": None}
    write_avro(schema, rows := [row | {"up": row | {"up": row}}])
    assert as_json() == (rows, [])


@pytest.mark.parametrize(
    ("schema", "values"), [("string", ["a", ""]), (["null", NODE], [None]), ("null", [None])]
)
def test_values_that_are_not_records_are_one_column(schema, values):
    write_avro(schema, values)
    assert as_json() == ([{"value": each} for each in values], [])


@pytest.mark.parametrize("items", ["long", ["long"]])
def test_an_array_may_come_in_blocks_that_have_their_sizes(items):
    item = long(5) if items == "long" else long(0) + long(5)
    data = long(-2) + long(2 * len(item)) + item * 2 + long(1) + item + long(0)
    write("in.avro", container(record("Row", v=array(items)), (1, data)))
    assert as_json() == ([{"v": [5, 5, 5]}], [])


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "map", "values": "int"}, b"\0", b"\x04\x02a\x02\x02a\x04\0"),
        (logical("int", "time-millis"), long(0), long(86_400_000)),
        (logical("bytes", "decimal", precision=2), b"\x02\x63", b"\x02\x64"),
    ],
)
@pytest.mark.parametrize("in_a_union", [False, True])
def test_a_value_that_cannot_be_carried_is_one_reject(schema, good, bad, in_a_union):
    schema, branch = ([schema, "string"], long(0)) if in_a_union else (schema, b"")
    write(
        "in.avro", container(record("Row", v=schema), (1, branch + good), (2, branch + bad + branch + good))
    )
    delivered, rejected = as_json()
    assert (len(delivered), rejected) == (2, [2])


def test_a_file_that_is_cut_anywhere_but_between_blocks_fails():
    whole = container(record("Row", v="string"), (1, b"\x02a"), (1, b"\x02b"))
    for size in [*range(4), *range(whole.index(SYNC) - 2, len(whole))]:
        if not whole[:size].endswith(SYNC):
            write("in.avro", whole[:size])
            with pytest.raises(rowmill.RowmillError, match=r"cut short|does not begin as"):
                rowmill.check("in.avro")


@pytest.mark.parametrize("kind", ["long", ["long"]])
@pytest.mark.parametrize("claimed", [0, 2, 4])
def test_a_block_that_miscounts_its_records_fails(kind, claimed):
    write(
        "in.avro", container(record("Row", v=kind), (claimed, b"\0\0" * 3 if kind == ["long"] else b"\2" * 3))
    )
    with pytest.raises(rowmill.RowmillError, match="does not hold the records that it claims"):
        rowmill.check("in.avro")


@pytest.mark.parametrize(
    "schema", ["Missing", {"type": "record"}, 5, {"type": "fixed", "name": "F", "size": -1}]
)
def test_an_invalid_schema_is_refused(schema):
    write("in.avro", container(schema))
    with pytest.raises(rowmill.RowmillError, match="its schema is not a valid one"):
        rowmill.check("in.avro")


def test_a_deflated_block_may_end_in_part_of_a_checksum():
    write("in.avro", container("long", (1, zlib.compress(long(3))[2:-1]), codec="deflate"))
    assert as_json() == ([{"value": 3}], [])


@pytest.mark.filterwarnings("ignore::avro.errors.IgnoredLogicalType")
def test_types_that_avro_lacks_are_widened_or_text_and_both_libraries_read_them():
    moment = datetime(2024, 1, 2, 3, 4, 5, 6000, UTC)
    columns = {
        "tiny": (pa.uint8(), 255, 255),
        "huge": (pa.uint64(), 2**64 - 1, Decimal(2**64 - 1)),
        "half": (pa.float16(), 1.5, 1.5),
        "none": (pa.null(), None, None),
        "word": (pa.dictionary(pa.int8(), pa.string()), "a", "a"),
        "day": (pa.date32(), date(1, 1, 1), date(1, 1, 1)),
        "at": (pa.timestamp("ms", "Asia/Tokyo"), moment, moment),
        "wait": (pa.duration("us"), timedelta(seconds=-1.5), "-PT1.5S"),
        "pair": (pa.list_(pa.int16(), 2), [1, None], [1, None]),
        "by_id": (pa.map_(pa.int64(), pa.list_(pa.string())), {1: ["a"], 2: None}, {"1": ["a"], "2": None}),
    }
    table = pa.table({name: pa.array([value, None], kind) for name, (kind, value, _) in columns.items()})
    pq.write_table(table.slice(0, 1), "in.parquet")
    rowmill.load("in.parquet", "out.avro")
    assert by_fastavro() == by_apache() == [{name: each[2] for name, each in columns.items()}]


@pytest.mark.parametrize("bits", [0, 7, 8, 15, 16, 55, 56, 63, 64, 126])
def test_decimals_of_every_size_keep_their_sign(bits):
    numbers = [None, *(Decimal(sign * (2**bits + step)) for sign in (1, -1) for step in (-1, 0))]
    rowmill.load(pl.DataFrame({"v": pl.Series(numbers, dtype=pl.Decimal(38, 0))}), "out.avro")
    assert (
        [each["v"] for each in by_fastavro()] == [each["v"] for each in rowmill.read("out.avro")] == numbers
    )


def test_names_that_avro_forbids_are_changed_aloud_and_read_back():
    rows = [{"unit price": 1, "unit_price": 2, "Größe": {"1st": 3}, "": 4}]
    report = rowmill.load(rows, "out.avro")
    assert by_apache() == [{"unit_price_2": 1, "unit_price": 2, "Grosse": {"_1st": 3}, "_": 4}]
    assert "unit price as unit_price_2" in str(report.notes) and "1st as _1st" in str(report.notes)
    assert list(rowmill.read("out.avro")) == rows


@pytest.mark.parametrize(("output", "settings"), [("out.avro", {}), ("out/", {"partition_by": "k"})])
def test_a_time_with_nanoseconds_is_one_reject(output, settings):
    frame = pl.DataFrame({"k": 1, "v": pl.Series([[1000], [1000, 1001]]).cast(pl.List(pl.Time))})
    report = rowmill.load(frame, output, output_format="avro", **settings)
    assert [each["line"] for each in read_jsonl(report.reject_file)] == [2]
    (path,) = Path().rglob("*.avro")
    assert by_fastavro(path) == [{"k": 1, "v": [time(microsecond=1)]}]


def test_records_without_fields_are_rejected_in_output_and_refused_in_input():
    assert rowmill.load([{}, {}], "out.avro", max_rejects=2, allow_shrink=True).rejected == 2
    write_avro(record("Empty"), [{}])
    with pytest.raises(rowmill.RowmillError, match="its records have no fields"):
        rowmill.check("in.avro")


def test_a_large_batch_is_written_in_small_blocks():
    rows = [{"n": number, "tags": [json.dumps(number) * 100] * (number % 3)} for number in range(8000)]
    rowmill.load(rows, "out.avro")
    assert by_fastavro() == rows
    assert len(list(fastavro.block_reader(io.BytesIO(Path("out.avro").read_bytes())))) > 2
