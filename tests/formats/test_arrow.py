"""Arrow IPC is read with pyarrow's values, in both its formats, and written as pyarrow and Polars read it."""

import gzip
import io
import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest
from pyarrow import feather

import rowmill
from rowmill.formats.arrow_writer import ArrowFileWriter
from rowmill.model.protocols import Context
from tests.support import running
from tests.support.running import read_jsonl, write

AN_ID = uuid.UUID("12345678-9abc-def0-1234-56789abcdef0")
MAP = pa.map_(pa.string(), pa.int64())
NUMBERS = pa.table({"n": range(10), "word": pa.array(list("aabbccddee")).dictionary_encode()})
END = b"\xff\xff\xff\xff\0\0\0\0"


def encoded(table, new=pa.ipc.new_stream, rows=None, **options):
    with new(file := io.BytesIO(), table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=rows)
    return file.getvalue()


def refusal(content):
    with pytest.raises(rowmill.RowmillError, match=r"^cannot read in.arrow as Arrow: ") as raised:
        rowmill.load(write("in.arrow", content), "out.jsonl")
    assert not Path("out.jsonl").exists()
    return str(raised.value)


def codes(*numbers):
    return pa.array(numbers, pa.int8())


COLUMNS = {
    "dictionary": pa.array(["a", None, "a"]).dictionary_encode(),
    "dictionary of numbers": pa.array([7, None, 8]).dictionary_encode(),
    "list of dictionary": pa.array([["a"], None, []], pa.list_(pa.dictionary(pa.int8(), pa.string()))),
    "run ends": pa.RunEndEncodedArray.from_arrays([2, 3], ["a", None]),
    "string view": pa.array(["a" * 20, None, ""], pa.string_view()),
    "list view": pa.array([[1], None, [2, 3]], pa.list_view(pa.int8())),
    "fixed list": pa.array([[1, 2], None, [3, None]], pa.list_(pa.int8(), 2)),
    "fixed bytes": pa.array([b"ab", None, b"cd"], pa.binary(2)),
    "struct": pa.array([{"d": date(2024, 1, 2)}, None, {"d": None}], pa.struct({"d": pa.date64()})),
    "empty struct": pa.array([{}, None, {}], pa.struct({})),
    "seconds": pa.array([datetime(2024, 1, 2, tzinfo=UTC), None, None], pa.timestamp("s", "+05:30")),
    "duration": pa.array([timedelta(days=-1), None, timedelta()], pa.duration("s")),
    "wide decimal": pa.array([Decimal("1.50"), None, Decimal(0)], pa.decimal256(20, 2)),
    "hundreds": pa.array([Decimal(1200), None, Decimal(0)], pa.decimal128(3, -2)),
    "null": pa.nulls(3),
    "sparse union": pa.UnionArray.from_sparse(
        codes(0, 1, 1), [pa.array([1, 2, 3]), pa.array(["a", "1", None])]
    ),
    "dense union": pa.UnionArray.from_dense(
        codes(1, 0, 1), pa.array([0, 0, 1], pa.int32()), [pa.array([[1]]), pa.array([True, False])]
    ),
    "json": pa.array(["{}", None, "1"], pa.json_()),
    "bool8": pa.array([1, None, 0], pa.bool8()),
}
SPELT = {
    "uuid": (pa.array([AN_ID.bytes, None, None], pa.uuid()), [str(AN_ID), None, None]),
    "map": (pa.array([[("a", 1)], None, [("b", None)]], MAP), [{"a": 1}, None, {"b": None}]),
    "interval": (
        pa.array([(1, -2, 3), None, (0, 0, 0)], pa.month_day_nano_interval()),
        ["P1M-2DT0.000000003S", None, "P0D"],
    ),
    "76 digits": (pa.array([None, 10**70, None], pa.decimal256(76, 0)), [None, str(10**70), None]),
}


@pytest.mark.parametrize("name", COLUMNS | SPELT)
def test_a_column_keeps_its_values_however_it_is_cut(name, monkeypatch):
    column, expected = SPELT.get(name) or (COLUMNS[name], COLUMNS[name].to_pylist())
    write("in.arrow", encoded(pa.table({"v": column}), pa.ipc.new_file))
    write("in.arrows", encoded(pa.table({"v": column}), rows=2))
    assert [each["v"] for each in rowmill.read("in.arrows")] == expected
    monkeypatch.setattr("rowmill.formats.typed_frames.CELLS_A_BATCH", 8)
    assert [each["v"] for each in rowmill.read("in.arrow")] == expected
    for output in () if "union" in name or name == "empty struct" else ("out.arrow", "out.arrows"):
        rowmill.load("in.arrow", output)
        assert [each["v"] for each in rowmill.read(output)] == expected
    write("none.arrow", encoded(pa.table({"v": column}).slice(0, 0)))
    assert rowmill.check("none.arrow").delivered == 0


@pytest.mark.parametrize(
    "options", [{"compression": "lz4"}, {"compression": "zstd"}, {"use_legacy_format": True}]
)
@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
@pytest.mark.parametrize("name", ["in.feather", "in.ipc.gz"])
def test_both_formats_are_read_under_any_name(name, new, options):
    content = encoded(NUMBERS, new, 3, **options)
    write(name, gzip.compress(content) if name.endswith(".gz") else content)
    assert list(rowmill.read(name)) == NUMBERS.to_pylist()


def test_what_polars_and_feather_write_is_read():
    frame = pl.DataFrame(NUMBERS)
    frame.write_ipc("a.arrow", compression="zstd")
    frame.lazy().sink_ipc("b.arrow")
    frame.write_ipc_stream("c.arrows")
    feather.write_feather(NUMBERS, "d.feather")
    assert list(rowmill.read(["a.arrow", "b.arrow", "c.arrows", "d.feather"])) == NUMBERS.to_pylist() * 4


@pytest.mark.parametrize("deltas", [False, True])
def test_a_streams_dictionary_may_change(deltas):
    words = pa.chunked_array([pa.array(list(each)).dictionary_encode() for each in ("ab", "abc", "z")])
    write("in.arrows", encoded(pa.table({"v": words}), emit_dictionary_deltas=deltas))
    assert [each["v"] for each in rowmill.read("in.arrows")] == list("ababcz")


def test_streams_that_follow_one_another_are_all_read_if_they_agree():
    assert list(rowmill.read(write("in.arrows", encoded(NUMBERS) * 2))) == NUMBERS.to_pylist() * 2
    assert "second stream" in refusal(encoded(NUMBERS) + encoded(NUMBERS.select(["n"])))


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
def test_a_file_that_is_cut_anywhere_fails(new):
    whole = encoded(NUMBERS, new, 5)
    for size in [*range(0, len(whole), 24), len(whole) - len(END), len(whole) - 1]:
        assert "cut short" in refusal(whole[:size])


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"FEA1" + bytes(20), "Feather version 1"),
        (b"id,name\n1,a\n", "in another format"),
        (encoded(pa.table([[1], [2]], names=["a", "a"])), "two columns of one name"),
        (encoded(pa.table({"v": ["abcd"]})).replace(b"abcd", b"ab\xffd"), "UTF8"),
        (encoded(pa.table({"v": pa.array([2**62], pa.timestamp("s"))})), "out of bounds"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_cannot_be_read_exactly_is_refused(content, reason):
    assert reason in refusal(content)


def test_only_the_row_whose_map_repeats_a_key_is_rejected():
    maps = pa.array([[[("a", 1)]], [[("a", 1), ("a", None)]], None], pa.list_(MAP))
    report = rowmill.load(write("in.arrows", encoded(pa.table({"v": maps}))), "out.jsonl")
    assert read_jsonl("out.jsonl") == [{"v": [{"a": 1}]}, {"v": None}]
    assert [each["line"] for each in read_jsonl(report.reject_file)] == [2]


@pytest.mark.parametrize(
    ("name", "by_pyarrow", "by_polars"),
    [
        ("out.feather", feather.read_table, pl.read_ipc),
        ("out.arrows", pa.ipc.open_stream, pl.read_ipc_stream),
    ],
)
def test_output_is_read_by_pyarrow_and_polars(name, by_pyarrow, by_polars):
    frame = pl.DataFrame(NUMBERS).with_columns(wide=pl.col("n").cast(pl.Int128) * 2 * 10**18 * 10**18 * 8)
    report = rowmill.load(frame, name)
    expected = frame.head(7).to_dicts()
    assert pa.table(by_pyarrow(name)).to_pylist() == by_polars(name).to_dicts() == expected
    assert [each["line"] for each in read_jsonl(report.reject_file)] == [8, 9, 10]


def test_a_file_that_a_run_gives_up_gets_no_footer():
    writer = ArrowFileWriter()
    writer.start(out := io.BytesIO(), Context(print, print))
    writer.write(pl.DataFrame(NUMBERS))
    writer.abort()
    assert not out.getvalue().endswith(b"ARROW1")


def test_a_stream_goes_from_stdin_to_stdout_and_is_not_ended_by_a_run_that_fails():
    flags = ["load", "-", "-", "--format", "arrow", "--output-format", "arrows"]
    result = running.rowmill(*flags, input=encoded(NUMBERS, rows=3))
    assert pa.ipc.open_stream(result.stdout).read_all().to_pylist() == NUMBERS.to_pylist()
    result = running.rowmill(*flags, input=encoded(pa.table({"n": range(200_000)}), rows=60_000)[:-9])
    assert result.returncode == 1 and not result.stdout.endswith(END)
