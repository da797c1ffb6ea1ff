import resource
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest

import rowmill
from tests.support import running
from tests.support.running import files, write
from tests.support.tables import loaded, refusal, schema

FRAME = pl.DataFrame(
    {
        "big": pl.Series([2**63 + 1, None], dtype=pl.UInt64),
        "single": pl.Series([0.1, None], dtype=pl.Float32),
        "money": [Decimal("12345678901234567.80"), None],
        "nanos": pl.Series([1, None], dtype=pl.Datetime("ns")),
        "zoned": pl.Series([datetime(2026, 1, 1, tzinfo=UTC), None]).dt.convert_time_zone("Europe/Paris"),
        "list": [[1, 2], None],
        "struct": [{"d": date(2026, 1, 1)}, None],
        "bytes": [b"\xff", None],
        "kind": pl.Series(["a", None], dtype=pl.Categorical),
        "span": [timedelta(seconds=5), None],
    }
)


def test_parquet_to_parquet_changes_nothing():
    FRAME.write_parquet("in.parquet")
    rowmill.load("in.parquet", "out.parquet")
    assert pl.read_parquet("out.parquet").equals(FRAME)


def test_every_type_has_an_exact_text():
    FRAME.write_parquet("in.parquet")
    assert loaded(Path("in.parquet")).text.splitlines()[0] == (
        '{"big":9223372036854775809,"single":0.1,"money":12345678901234567.80,"nanos":"1970-01-01T00:00:00.000000001",'
        '"zoned":"2026-01-01T01:00:00+01:00","list":[1,2],"struct":{"d":"2026-01-01"},"bytes":"/w==","kind":"a","span":"PT5S"}'
    )
    FRAME.with_row_index().write_parquet("numbered.parquet")  # so that the row of nulls is not a blank row
    for output in ("out.csv", "out.xlsx"):
        assert rowmill.load("numbered.parquet", output).delivered == 2


def test_a_rejects_line_is_its_rows_number():
    pl.DataFrame({"a": [1.0] * 60_000 + [1.5]}).write_parquet("in.parquet")
    (reject,) = loaded(Path("in.parquet"), schema=schema(a="integer")).rejects
    assert (reject["line"], reject["raw"]) == (60_001, '{"a":1.5}')


def test_a_schema_gives_the_types_even_with_no_records():
    fields = schema(i="integer", m={"type": "number", "scale": 2}, d="date", t="datetime", j="object")
    for content in ("", '{"i":1,"m":"1.5","d":"2026-01-31","t":"2026-01-31 10:00","j":{"a":1.10}}'):
        rowmill.load(write("in.jsonl", content), "out.parquet", schema=fields, overwrite=True)
        assert pl.read_parquet("out.parquet").dtypes == [
            pl.Int64,
            pl.Decimal(38, 2),
            pl.Date,
            pl.Datetime("us"),
            pl.String,
        ]
    assert pl.read_parquet("out.parquet").row(0) == (
        1,
        Decimal("1.50"),
        date(2026, 1, 31),
        datetime(2026, 1, 31, 10),
        '{"a":1.10}',
    )


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2026-01-31T10:00:00+02:00", "2026-01-31T11:00:00"], datetime(2026, 1, 31, 8, tzinfo=UTC)),
        (["2026-01-31T10:00:00", "2026-01-31T11:00:00+02:00"], datetime(2026, 1, 31, 10)),
    ],
)
def test_a_column_has_times_with_a_zone_or_without_and_rejects_the_other_kind(cells, expected):
    report = rowmill.load([{"t": cell} for cell in cells], "out.parquet", schema=schema(t="datetime"))
    assert pl.read_parquet("out.parquet")["t"].to_list() == [expected]
    assert [(reason.field, reason.line) for reason in report.reasons] == [("t", 2)]


def test_a_timestamp_column_that_begins_with_nulls_still_has_its_zone():
    records = [{"t": None}] * 4500 + [{"t": "2026-01-31T10:00:00+02:00"}]
    rowmill.load(records, "out.parquet", schema=schema(t="datetime", never="datetime"), allow_missing=True)
    assert pl.read_parquet("out.parquet")["t"].to_list() == [None] * 4500 + [
        datetime(2026, 1, 31, 8, tzinfo=UTC)
    ]


def test_a_cut_file_fails():
    FRAME.write_parquet("whole.parquet")
    assert "as Parquet" in refusal(Path("whole.parquet").read_bytes()[:-20], "in.parquet")


@pytest.mark.parametrize("output", ["out.parquet", "out.xlsx", "out.csv", "out/"])
def test_a_full_disk_leaves_no_table(output):
    write("in.csv", "a,b\n" + "".join(f"x{n * 7919},y{n}\n" for n in range(100_000)))
    write("s.yaml", "fields: [{name: a}, {name: b}]")
    small = (50_000, 50_000)
    result = running.rowmill(
        "load",
        "in.csv",
        output,
        "--schema=s.yaml",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, small),
    )
    assert result.returncode == 1 and "File too large" in result.stderr and "unexpected" not in result.stderr
    assert files() == ["in.csv", "s.yaml"]


@pytest.mark.parametrize("as_file", [True, False])
def test_one_table_of_flat_columns_is_written_in_one_pass(monkeypatch, as_file):
    monkeypatch.setattr("rowmill.engine.two_pass.TwoPass.hold", lambda *_: pytest.fail("a batch was held"))
    flat = FRAME.drop("list", "struct")
    flat.write_parquet("in.parquet")
    rowmill.load("in.parquet" if as_file else flat, "out.parquet")
    assert pl.read_parquet("out.parquet").equals(flat)


def test_two_files_with_other_columns_make_one_table():
    pl.DataFrame({"a": [1]}).write_parquet("1.parquet")
    pl.DataFrame({"a": [0.5], "b": ["x"]}).write_parquet("2.parquet")
    rowmill.load("?.parquet", "out.parquet")
    assert pl.read_parquet("out.parquet").rows() == [(1.0, None), (0.5, "x")]
