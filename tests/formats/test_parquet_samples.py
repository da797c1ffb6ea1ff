"""The Parquet project's sample files are read with pyarrow's values, and damaged files get a clear error."""

import base64
import csv
import json
import random
import sys
from datetime import datetime, timedelta
from decimal import Decimal
from math import isfinite
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowmill
from tests.support.running import read_jsonl, write

SPARK_FILE = "int96_from_spark.parquet"
SPARK_YEAR_290_000 = 9089380393200000000
"""The file's last time in microseconds, 290000-12-30T23:00:00. pyarrow overflows, and reads another."""
FAR_YEARS = {SPARK_FILE: [5]}
"""The rows that have a year past 9999, which text outputs reject."""
ONLY_FAR_YEARS = "nested_structs.rust.parquet"
MICROSECOND = timedelta(microseconds=1)


@pytest.fixture
def samples(reference_data):
    paths = sorted((reference_data / "parquet-testing").glob("*.parquet"))
    assert len(paths) >= 65
    return {path: by_pyarrow(path) for path in paths}


@pytest.fixture
def text_samples(samples):
    return {path: table for path, table in samples.items() if path.name != ONLY_FAR_YEARS}


def by_pyarrow(path):
    table = pq.read_table(path, coerce_int96_timestamp_unit="us")
    if path.name == SPARK_FILE:
        ticks = [*table["a"].cast(pa.int64()).to_pylist()[:-1], SPARK_YEAR_290_000]
        return pa.table({"a": pa.array(ticks, pa.timestamp("us"))})
    return table


def exact(scalar):
    """Return a value of pyarrow's in plain types. A timestamp is microseconds, as Python's end at 9999."""
    kind = scalar.type
    if not scalar.is_valid:
        return None
    if pa.types.is_timestamp(kind):
        return scalar.cast(pa.timestamp("us", kind.tz)).value
    if pa.types.is_struct(kind):
        return {name: exact(each) for name, each in scalar.items()}
    if pa.types.is_map(kind):
        return {str(each["key"].as_py()): exact(each["value"]) for each in scalar.values}
    if isinstance(scalar, pa.ListScalar):
        return list(map(exact, scalar.values))
    return scalar.as_py()


def from_text(value, kind):
    """Return what `exact` gives, from a value of JSON or the text of a cell."""
    if value is None:
        return None
    if pa.types.is_nested(kind) and isinstance(value, str):
        value = json.loads(value, parse_float=Decimal)
    if pa.types.is_struct(kind):
        return {name: from_text(each, kind.field(name).type) for name, each in value.items()}
    if pa.types.is_map(kind):
        return {key: from_text(each, kind.item_type) for key, each in value.items()}
    if pa.types.is_nested(kind):
        return [from_text(each, kind.value_type) for each in value]
    if pa.types.is_timestamp(kind):
        return (datetime.fromisoformat(value.removesuffix("Z")) - datetime(1970, 1, 1)) // MICROSECOND
    if pa.types.is_binary(kind) or pa.types.is_fixed_size_binary(kind):
        return base64.b64decode(value)
    if pa.types.is_floating(kind):
        return pa.scalar(float(value)).cast(kind).as_py()
    if pa.types.is_boolean(kind):
        return {"true": True, "false": False}.get(value, value)
    if pa.types.is_decimal(kind):
        return Decimal(value)
    return int(value) if pa.types.is_integer(kind) else value


def columns_of(table):
    return {name: list(map(exact, table[name])) for name in table.column_names}


def as_shown(columns):
    """Unlike ==, repr takes NaN for NaN and tells -0.0 from 0.0."""
    return {name: list(map(repr, values)) for name, values in columns.items()}


def test_every_sample_reaches_parquet(samples):
    for path, table in samples.items():
        assert not rowmill.load(path, "out.parquet", overwrite=True).rejected, path.name
        assert as_shown(columns_of(pq.read_table("out.parquet"))) == as_shown(columns_of(table)), path.name


def kept_in_text(path, table, report, also_rejected=()):
    """Return the rows that a text output has, having checked that the others are its rejects."""
    expected = {*FAR_YEARS.get(path.name, ()), *also_rejected}
    rejects = read_jsonl(report.reject_file) if report.rejected else []
    assert {each["line"] - 1 for each in rejects} == expected, path.name
    return table.filter([row not in expected for row in range(len(table))]) if expected else table


def test_every_sample_reaches_json_lines_but_for_nan_and_far_years(text_samples):
    for path, table in text_samples.items():
        report = rowmill.load(path, f"{path.stem}.jsonl")
        lines = Path(f"{path.stem}.jsonl").read_bytes().splitlines()
        rows = [json.loads(line, parse_float=Decimal) for line in lines]
        found = {each.name: [from_text(row[each.name], each.type) for row in rows] for each in table.schema}
        floats = [each.to_pylist() for each in table.columns if pa.types.is_floating(each.type)]
        with_nan = {row for each in floats for row, value in enumerate(each) if not isfinite(value or 0)}
        kept = kept_in_text(path, table, report, with_nan)
        assert as_shown(found) == as_shown(columns_of(kept)), path.name


def test_every_sample_reaches_csv_but_for_far_years(text_samples):
    for path, table in text_samples.items():
        kept = kept_in_text(path, table, rowmill.load(path, f"{path.stem}.csv"))
        with open(f"{path.stem}.csv", encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file))
        found = {
            each.name: [from_text(row[each.name] or None, each.type) for row in rows] for each in table.schema
        }
        expected = {
            name: [None if value in ("", b"") else value for value in values]
            for name, values in columns_of(kept).items()
        }
        assert as_shown(found) == as_shown(expected), path.name


@pytest.mark.parametrize("output", ["out.jsonl", "out.csv"])
def test_the_sample_whose_one_row_has_a_far_year_is_one_reject_in_text(reference_data, output):
    with pytest.raises(rowmill.RowmillError, match="every record was rejected"):
        rowmill.load(reference_data / "parquet-testing" / ONLY_FAR_YEARS, output)
    (reject,) = read_jsonl("out.rejects.jsonl")
    assert "year outside 0000 to 9999" in reject["reason"]


def test_extension_types_are_delivered_as_they_are_stored():
    shapes = pa.field("shape", pa.binary(), metadata={"ARROW:extension:name": "geoarrow.wkb"})
    table = pa.table({"doc": pa.array(["{}"], pa.json_()), "yes": pa.array([1], pa.bool8())})
    inner = pa.StructArray.from_arrays([pa.array(["[]"], pa.json_())], ["doc"])
    pq.write_table(table.append_column(shapes, [[b"a"]]).append_column("inner", inner), "in.parquet")
    rowmill.load("in.parquet", "out.csv")
    assert Path("out.csv").read_text() == 'doc,yes,shape,inner\n{},true,YQ==,"{""doc"":""[]""}"\n'


def test_split_decimals_name_the_extra_that_they_need(monkeypatch):
    table = pa.table({"v": [Decimal("1.25"), None, Decimal("-300.50")]})
    pq.write_table(table, "in.parquet", use_dictionary=False, column_encoding="BYTE_STREAM_SPLIT")
    assert list(rowmill.read("in.parquet")) == table.to_pylist()
    monkeypatch.delitem(sys.modules, "rowmill.formats.parquet_rewrite")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(rowmill.RowmillError, match=r"BYTE_STREAM_SPLIT.*install rowmill\[arrow\]"):
        rowmill.load("in.parquet", "out.csv")


def test_a_file_with_a_damaged_footer_is_read_or_gets_a_clear_error():
    maps = pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int64()))
    table = pa.table({"n": [1, None], "maps": maps, "at": pa.array([1, 2], pa.time32("ms"))})
    pq.write_table(table, "whole.parquet", store_schema=False)
    whole, chance, failures = Path("whole.parquet").read_bytes(), random.Random(1), 0
    footer = int.from_bytes(whole[-8:-4], "little") + 8
    for _ in range(150):
        damaged = bytearray(whole)
        damaged[-chance.randint(1, footer)] = chance.randrange(256)
        try:
            rowmill.check(write("in.parquet", bytes(damaged)))
        except rowmill.RowmillError as error:
            assert str(error).startswith("cannot read in.parquet as Parquet: ")
            failures += 1
    assert failures > 30


@pytest.mark.parametrize("footer", [b"\x1c" * 5000, b"\x16" + b"\xff" * 5000], ids=["deep", "long"])
def test_a_footer_past_all_reason_is_refused(footer):
    write("in.parquet", b"PAR1" + footer + len(footer).to_bytes(4, "little") + b"PAR1")
    with pytest.raises(rowmill.RowmillError, match=r"^cannot read in.parquet as Parquet: its footer"):
        rowmill.check("in.parquet")
