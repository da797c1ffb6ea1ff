import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, time
from decimal import Decimal

import openpyxl
import polars as pl
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import rowmill
from rowmill.schema import casts, infer
from rowmill.schema.casts import Cells
from rowmill.schema.infer import ColumnGuess
from tests.support.running import read_jsonl, write
from tests.support.running import rowmill as command

URL = "sqlite:///out.db?table=t"


@pytest.fixture(autouse=True, params=[1, infer.MIN_CELLS_A_LOOK], ids=["apart", "together"])
def _small_batches_are_seen(request, monkeypatch):
    monkeypatch.setattr(infer, "MIN_CELLS_A_LOOK", request.param)


def table(*cells, name="in.csv"):
    return write(name, "n,v\n" + "".join(f'{n},"{cell}"\n' for n, cell in enumerate(cells)))


def delivered(inputs, **settings):
    report = rowmill.load(inputs, "out.parquet", overwrite=True, **settings)
    assert not report.rejected
    return pq.read_table("out.parquet")["v"].to_pylist(), report


def stored():
    with closing(sqlite3.connect("out.db")) as database:
        return [value for (value,) in database.execute("SELECT v FROM t")]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "", "-20"], [1, None, -20]),
        (["1", "2.5"], [1.0, 2.5]),
        (["1.10", "2.25"], [Decimal("1.10"), Decimal("2.25")]),
        (["1.249,50", "0,99"], [Decimal("1249.50"), Decimal("0.99")]),
        (["TRUE", "false"], [True, False]),
        (["2026-01-31", ""], [date(2026, 1, 31), None]),
        (["05.01.2026", "31.01.2026"], [date(2026, 1, 5), date(2026, 1, 31)]),
        (["2026-01-31 00:00:00"], [datetime(2026, 1, 31)]),
        (["2026-01-31", "2026-01-31 10:00:00"], [datetime(2026, 1, 31), datetime(2026, 1, 31, 10)]),
        (["", "2026-01-31T10:00:00+02:00"], [None, datetime(2026, 1, 31, 8, tzinfo=UTC)]),
        (["10:30:00"], [time(10, 30)]),
        (["a", "", " "], ["a", None, " "]),
        (["", ""], [None, None]),
    ],
)
def test_a_column_gets_the_same_type_in_one_file_and_in_many(cells, expected):
    many = [table(cell, name=f"{n}.csv") for n, cell in enumerate(cells)]
    for inputs in (table(*cells), many):
        values, _ = delivered(inputs)
        assert values == expected and list(map(type, values[-1:])) == list(map(type, expected[-1:]))


@pytest.mark.parametrize(
    ("cells", "why"),
    [
        (["10115", "02134"], "leading zeros"),
        (["1", "+1"], "plus sign"),
        (["1.1", "1.10"], "1.10 and 1.1"),
        (["1.10", "1.1"], "1.10 and 1.1"),
        (["01/02/2026", "03/04/2026"], "two ways"),
        (["1", "2", "N/A"], "N/A"),
        (["1", "2", "three"], "not numbers"),
        (["1", "12345678901234567890123"], "too long"),
        (["0.5", "0.12345678901234567890123"], "too long"),
        (["2026-01-31", "2026-02-30"], "not a date"),
        (["2026-01-31T10:00:00Z", "2026-01-31T10:00:00"], "some times have a zone"),
        (["2026-01-31", "2026-01-31T10:00:00Z"], "some times have a zone"),
        (["2026-01-31T10:00:00.123456789"], "microsecond"),
        (["555.123.456", "555.222.333"], "may be codes"),
        (["3:10", "12:45"], None),
        (["2026.1.5", "2026.10.2"], "not well formed"),
        (["NO", "NO"], None),
        (["[1, 2]"], None),
    ],
)
def test_a_column_stays_text_where_a_type_would_change_a_value(cells, why):
    many = [table(cell, name=f"{n}.csv") for n, cell in enumerate(cells)]
    for inputs in (table(*cells), many):
        values, report = delivered(inputs)
        assert values == cells
        assert [why in note and note.endswith(": v") for note in report.notes] == ([True] if why else [])


def test_an_odd_cell_in_the_last_row_of_a_long_file_widens_its_column():
    rows = "".join(f"{n},{n},{n},{'x' * 60}\n" for n in range(150_000))
    rowmill.load(write("in.csv", f"a,b,c,pad\n{rows}1,0.5,007,x\n"), "out.parquet")
    out = pl.read_parquet("out.parquet")
    assert out.height == 150_001 and out.row(-1) == (1, 0.5, "007", "x") and out.row(1)[:3] == (1, 1.0, "1")


def test_the_flags_and_the_summary():
    table("007", "1")
    summary = command("load", "in.csv", "typed.jsonl", "--detect-types").stderr
    assert "detected types: integer (n)" in summary and "leading zeros: v" in summary
    assert read_jsonl("typed.jsonl")[0] == {"n": 0, "v": "007"}
    rowmill.load("in.csv", "plain.jsonl")
    assert read_jsonl("plain.jsonl")[0] == {"n": "0", "v": "007"}
    command("load", "in.csv", "text.parquet", "--no-detect-types")
    assert pl.read_parquet("text.parquet").row(0) == ("0", "007")
    with pytest.raises(rowmill.UsageError, match="every cell"):
        rowmill.load("-", "out/", follow=True, detect_types=True)


def test_each_sink_of_a_run_gets_its_own_form():
    rowmill.load(table("1.5", ""), ["out.xlsx", URL, "out.csv"])
    assert [row[1] for row in openpyxl.load_workbook("out.xlsx").active.values] == ["v", 1.5, None]
    assert stored() == [1.5, None] and open("out.csv").read() == "n,v\n0,1.5\n1,\n"  # noqa: SIM115


def test_strings_that_were_meant_stay_strings():
    assert delivered([{"v": "1"}])[0] == ["1"]
    assert delivered(pl.DataFrame({"v": ["2026-01-31"]}))[0] == ["2026-01-31"]
    assert delivered(table("1"), schema={"fields": [{"name": "n"}, {"name": "v"}]})[0] == ["1"]
    cast = [rowmill.derive(w="CAST(v AS TEXT)"), rowmill.select("w"), rowmill.rename({"w": "v"})]
    assert delivered(table("1"), steps=cast)[0] == ["1"]


def test_cells_get_types_after_python_unless_it_has_mixed_them_with_other_values():
    assert delivered(table(" 1"), steps=[rowmill.apply(lambda row: row.update(v=row["v"].strip()))])[0] == [1]
    mixing = rowmill.apply(lambda row: row.update(v=True) if row["v"] == "x" else None)
    inputs = [table("1", name="a.csv"), table("x", name="b.csv")]
    assert delivered(inputs, steps=[mixing])[0] == ["1", "true"]


def test_a_table_that_exists_keeps_its_types_and_takes_the_next_file_in_the_same_spelling():
    rowmill.load(table("05.01.2026", "31.01.2026"), URL)
    assert not rowmill.load(table("06.02.2026", "27.02.2026", "28.02.2026", name="next.csv"), URL).rejected
    assert stored() == ["2026-01-05", "2026-01-31", "2026-02-06", "2026-02-27", "2026-02-28"]


def test_a_text_column_that_exists_gets_its_cells_as_they_are():
    rowmill.load(table("x"), URL)
    rowmill.load(table("06.02.2026", "27.02.2026", "28.02.2026", name="next.csv"), URL)
    assert stored() == ["x", "06.02.2026", "27.02.2026", "28.02.2026"]


def test_amounts_are_numbers_in_sqlite_which_would_compare_decimals_as_text():
    rowmill.load(table("9.40", "35.60"), URL)
    with closing(sqlite3.connect("out.db")) as database:
        assert database.execute("SELECT max(v) FROM t").fetchone() == (35.6,)


def test_one_input_s_decimal_comma_does_not_make_thousands_of_another_s_fractions():
    inputs = [write("de.csv", "n;v\n1;1,5\n"), write("us.csv", "n,v\n2,1.234\n")]
    assert delivered(inputs)[0] == ["1,5", "1.234"]


def add_part(path, **settings):
    return rowmill.load(path, "out/", output_format="parquet", part=str(path).partition(".")[0], **settings)


@pytest.mark.parametrize("load", [lambda path: rowmill.load(path, URL), add_part])
def test_a_point_that_may_group_thousands_is_not_guessed_for_a_column_that_exists(load):
    load(write("one.csv", "n;v\n1;1.200\n2;3,5\n"))
    report = load(write("two.csv", "n;v\n3;1.200\n4;3\n5;\n"))
    assert report.delivered == 2 and [(each.line, each.field) for each in report.reasons] == [(2, "v")]
    assert not load(write("three.csv", "n;v\n6;1.200\n7;2.5\n")).rejected


def test_a_parquet_folder_takes_the_next_file_in_the_same_spelling():
    header = "n;ok;day;at;amount;note\n"
    add_part(write("one.csv", header + "1;yes;31.01.2026;2026-01-31 10:00;1,50;a\n2;no;;;2,25;\n"))
    rows = "3;yes;01.02.2026;2026-02-01 10:00;1,5;1.10\n;;13.02.2026;;;\n007;yes;;;;\n4;;;soon;;\n"
    report = add_part(write("two.csv", header + rows))
    assert pl.read_parquet("out/part-two-0.parquet").rows() == [
        (3, True, date(2026, 2, 1), datetime(2026, 2, 1, 10), Decimal("1.50"), "1.10"),
        (None, None, date(2026, 2, 13), None, None, None),
    ]
    assert [(each.line, each.field) for each in report.reasons] == [(4, "n"), (5, "at")]


CELLS = [
    "",
    "0",
    "7",
    "-12",
    "1.5",
    "1.50",
    "2.25",
    "1.234",
    "0.125",
    "1.10",
    "1.9",
    "1,5",
    "007",
    "x",
    "1" * 19,
]
CELLS += [
    "2026-01-31",
    "2026-02-30",
    "31.01.2026",
    "2026-01-31 10:00:00",
    "2026-01-31T10:00:00Z",
    "true",
    "NA",
]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(CELLS), min_size=1, max_size=3), st.integers(0, 3), st.booleans())
def test_the_quick_path_of_the_inference_finds_what_the_exact_one_does(cells, cut, semicolons):
    quick, exact = ColumnGuess("v", semicolons), ColumnGuess("v", semicolons)
    exact._see_plain = lambda texts, may_be_numbers: None
    for part in (cells[:cut], cells[cut:]):
        for guess in (quick, exact):
            guess.see(Cells(pl.Series(part, dtype=pl.String)), strings_are_meant=False)
    assert replace(quick.field(), description=None) == replace(exact.field(), description=None)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("%m/%d/%Y %H:%M", "%m/%d/%Y %H:%M"), ("%Y-%m-%d %H:%M:%S+00", "default")],
)
def test_only_one_type_is_tried_on_a_whole_batch_of_sorted_times(pattern, expected):
    texts = pl.datetime_range(datetime(2026, 1, 1), datetime(2026, 2, 1), "5m", eager=True)
    guess, sizes = ColumnGuess("v", False), []
    reads = guess._reads
    guess._reads = lambda field, cells: sizes.append(len(cells.texts)) or reads(field, cells)
    guess.see(Cells(texts.dt.to_string(pattern)), strings_are_meant=False)
    assert (guess.field().type, guess.field().format) == ("datetime", expected)
    assert sizes.count(len(texts)) == 1


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.from_regex(r"2026-0[12]-[03]1([T ][012]4:00(:00)?(Z| UTC|\+01| PM)?)?", fullmatch=True)))
def test_iso_times_leave_the_types_that_trying_each_format_would(cells):
    def left():
        guess = ColumnGuess("v", False)
        guess.see(Cells(pl.Series(cells, dtype=pl.String)), strings_are_meant=False)
        return guess._left, guess.field()

    quick = left()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(infer, "ISO_MOMENT", "^never$")
        assert left() == quick


def test_cells_of_json_stay_text_and_are_not_parsed(monkeypatch):
    monkeypatch.setattr("rowmill.schema.casts._READERS", casts._READERS | {"array": None, "object": None})
    assert delivered(table("[1, 977]", "[]"))[0] == ["[1, 977]", "[]"]


TYPED = [[1, -3], [2**60 + 1], [1.25], [3.0, 1e20], [True], [date(2026, 3, 4)], [datetime(2026, 3, 4)]]
TYPED += [[datetime(2026, 3, 4, tzinfo=UTC)]]


@pytest.mark.parametrize("first", TYPED, ids=str)
def test_typed_values_that_are_passed_over_would_not_have_changed_the_guess(first):
    for second in TYPED:
        quick, exact = ColumnGuess("v", False), ColumnGuess("v", False)
        exact._is_settled_for = lambda column: False
        for guess in (quick, exact):
            for part in (first * 30, second):
                guess.see(Cells.of_column(pl.Series(part)), strings_are_meant=True)
        assert quick.field() == exact.field()


@pytest.mark.parametrize("room", [0, 1 << 20], ids=["on disk", "in memory"])
def test_a_late_cell_gives_a_column_that_was_cast_its_text_again(room, monkeypatch):
    monkeypatch.setattr("rowmill.support.spool.MAX_KEPT_BYTES", room)
    early = write("a.csv", "n,x,y,at\n1,1.50,7,2026-01-31 10:00:00\n2,,8,\n")
    rowmill.load([early, write("b.csv", "n,x,y,at\n3,many,0.5,soon\n")], "out.parquet")
    assert pl.read_parquet("out.parquet").to_dict(as_series=False) == {
        "n": [1, 2, 3],
        "x": ["1.50", None, "many"],
        "y": [7.0, 8.0, 0.5],
        "at": ["2026-01-31 10:00:00", None, "soon"],
    }


@pytest.mark.parametrize("step", [1, -1], ids=["CSV first", "JSON first"])
def test_cells_stay_text_in_a_column_where_json_has_strings(step):
    inputs = [
        write("a.csv", "n,id,day\n1,12,2026-01-31\n"),
        write("b.jsonl", '{"n":2,"id":"34","day":"2026-02-01"}\n'),
    ]
    rows = [{"n": 1, "id": "12", "day": "2026-01-31"}, {"n": 2, "id": "34", "day": "2026-02-01"}]
    rowmill.load(inputs[::step], "out.parquet")
    assert pq.read_table("out.parquet").to_pylist() == rows[::step]


def test_columns_seen_on_threads_remember_a_fraction_through_many_repeats(monkeypatch):
    monkeypatch.setattr(infer, "MIN_ROWS_FOR_THREADS", 0)
    monkeypatch.setattr(infer, "MAX_FRACTIONS", 4)
    monkeypatch.setattr("rowmill.formats.csv.BLOCK", 1000)
    monkeypatch.setattr("rowmill.connectors.files.stream.BLOCK", 1000)
    cells = ["2.5"] * 600 + ["7.25"] + ["2.5"] * 600
    assert delivered(table(*cells))[0] == list(map(float, cells))
    assert delivered(table(*cells, "7.250"))[0] == [*cells, "7.250"]
