"""CSV whose rows are not as wide as its header, or whose cells look like something else. / ends a line."""

import csv
import io
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rowmill
from rowmill.formats import text_formulas
from rowmill.formats.base import ReadOptions
from rowmill.formats.csv import CsvReader
from rowmill.model.protocols import Context
from tests.support.running import write
from tests.support.tables import loaded, refusal, schema


def table(text, **settings):
    """The records, each as its cells with commas between them, and the lines of the rejects."""
    result = loaded(text.replace("/", "\n"), **settings)
    return "/".join(",".join(each.values()) for each in result.records), [line for line, _ in result.faults]


@pytest.mark.parametrize(
    ("text", "records", "rejects"),
    [
        ("a,b,c,d/p,q/r,s/", "p,q,,/r,s,,", []),
        ("a;b;c;d/p;1,5/r;2,5/", "p,1,5,,/r,2,5,,", []),
        ("a,b,c,d/p,q/r,s", "p,q,,/r,s,,", []),
        ('"a","b","c"/"p",""/"r","s/t"/', "p,,/r,s\nt,", []),
        ("a,b,c,d/p,q/r,s,t/u,v,w,x/y,z/", "p,q,,/r,s,t,/u,v,w,x/y,z,,", []),
        ("a,b,c,d/p,q,r/s,t/u,v,w/x,y,z/1,2,3,4,5/", "p,q,r,/u,v,w,/x,y,z,", [3, 6]),
        ("a,b,c,d/p,q,r/s,t", "p,q,r,", [3]),
        ("a,b,c/p,q", "", [2]),
        ("a,b,c/p,q,r/s,t", "p,q,r", [3]),
        ("a,b,c/p,q/r,s,t/u,v,w/", "r,s,t/u,v,w", [2]),
        ("a,b,c/p,q/r,s/t,u/v,w,/", "v,w,", [2, 3, 4]),
    ],
)
def test_rows_may_all_leave_out_their_last_cells_but_one_short_row_is_a_reject(text, records, rejects):
    assert table(text, header_row=1) == (records, rejects)
    if not rejects:
        assert table(text) == (records, [])


def test_the_summary_names_the_columns_that_rows_leave_out():
    assert loaded("a,b,c,d\np,q\nr,s\n").notes == "empty in the rows that end before them: c, d"


@pytest.mark.parametrize(
    "text",
    [
        "id,first,last,email/1,Ann Lee,a@b.org/2,Bob Day,c@d.org",
        "name,date,qty,note/Ann,3,x/Bob,4,y",
        "id,name,city,amount/1,Ann,4.5/2,Bob,5.5/3,Cy,7.25/4,Di,Rome,8.5",
        "Nr,Wer,Ort,Betrag/1,Ann,4.5/2,Bob,5.5/3,Cy,7.25/4,Di,Rom,8.5",
        "Tier,,Laut,Ort/Kuh,Muh,Hof/Eule,Huhu,Wald",
        "Tiere, Laute, Orte, Mai/Tier,Laut/Kuh,Muh/Eule,Huhu",
        "Zoo,Nord,Mai/Tier,Zahl/Kuh,1/Eule,2",
    ],
)
def test_short_rows_whose_missing_cell_may_not_be_the_last_fail_the_run(text):
    assert "--header-row" in refusal(text.replace("/", "\n"))


@pytest.mark.parametrize(
    ("top", "options"),
    [
        ("a,b,c/p,q/r,s/t,u/" + "v,w,x/" * 9, {"header_row": 1}),
        ("a,b,c/" + "p,q/" * 450 + "r,s,t/u/", {}),
        ("a,b,c/p,q,r/" + "s,t/" * 9, {"header_row": 1}),
        ('"a","b"/"1",5,6/"2",7,8/', {}),
        ("p,q/r,s,t/u,v,w/", {"header_row": 0}),
    ],
)
def test_a_pipe_that_waits_after_each_line_gives_what_the_file_does(top, options):
    def read(blocks):
        given = SimpleNamespace(name="in.csv", waits=True, blocks=lambda: iter(blocks))
        splits = CsvReader(ReadOptions(**options), Context(print, print)).splits(given)
        batches = [split.decode() for split in splits if split]
        rejects = [reject.line for batch in batches for reject in batch.rejects]
        return [record for batch in batches for record in batch.dicts()], rejects

    content = top.replace("/", "\n").encode()
    lines = content.splitlines(keepends=True)
    blocks = [block for line in lines[:12] for block in (line, b"")]
    assert read([*blocks, b"".join(lines[12:])]) == read([content])


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ('"mpg","kind"/"1",21.5,"car"/"2",22.5,"van"', {}),
        ('"mpg" "kind"/"1" 21.5 "car"/"2" 22.5 "van"', {"separator": "space"}),
        ('"mpg"\t"kind"/"1"\t21.5\t"car"/"2"\t22.5\t"van"', {"header_row": 1}),
    ],
)
def test_row_names_that_the_header_lacks_get_a_column(text, options):
    result = loaded(text.replace("/", "\n") + "\nshort\n", **options)
    assert result.records[1] == {"column_1": "2", "mpg": "22.5", "kind": "van"}
    assert next(csv.reader([result.rejects[0]["header"]], delimiter=text[5])) == ["", "mpg", "kind"]


@pytest.mark.parametrize(
    "text",
    [
        "Tierlaut,Ort/Kuh,Muh,Hof/Eule,Huhu,Wald",
        '"Tier""Laut","Ort"/"Kuh","Muh","Hof"/"Eule","Huhu","Wald"',
        '"Tier,Laut","Ort"/"Kuh","Muh","Hof"/"Eule","Huhu","Wald"',
        '"Tier","Ort"/"Kuh","Muh","Hof"/"Kuh","Mu","Wald"',
        '"id","Ort"/"1","Rom","x"/"2","Oslo","y"',
        '"name","amount"/"Ann",1,5/"Bob",2,5',
        '"A1","Lamp"/"A2","Stool","x"/"A3","Rug","y"',
    ],
)
def test_a_header_that_is_one_short_for_another_reason_fails_the_run(text):
    assert "If the header lacks a separator, or a name" in refusal(text.replace("/", "\n"))


@pytest.mark.parametrize(
    ("text", "advice", "mended", "options"),
    [
        ("x\ty/r1\t1\t2/r2\t3\t4", "put a separator before the header's first name", "\t", {}),
        ('"x" "y"/"r1" 1 2/"r2" 3 4', "pass --separator space", "", {"separator": "space"}),
    ],
)
def test_a_table_from_r_that_is_refused_loads_as_the_message_says(text, advice, mended, options):
    assert advice in refusal(text.replace("/", "\n"))
    assert table(mended + text, **options) == ("r1,1,2/r2,3,4", [])


@pytest.mark.parametrize("for_spreadsheet", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        "a,b,c/1,Ann,Rome/2,Oslo/3,Bern/4,Riga",
        "a;b;c;d/1;p;q;r/2;s/3;t;u",
        '"a","b"/"Ann","p"/"Bob","q","r"/"Cy","s","t"',
    ],
)
def test_exported_rows_of_another_width_are_not_delivered_until_mended(text, for_spreadsheet):
    first = loaded(text.replace("/", "\n"), header_row=1)
    exported = rowmill.export_rejects(first.report.reject_file, "fix.csv", for_spreadsheet=for_spreadsheet)
    assert exported.files == {"fix.csv": len(first.faults)}
    assert "keep the row of only separators" in exported.warnings[-1]
    again = loaded(Path("fix.csv"))
    assert again.records == []
    assert [reason for _, reason in again.faults] == [reason for _, reason in first.faults]


def test_a_blank_row_of_a_wider_table_does_not_make_its_title_the_header():
    assert "most lines below it have 4" in refusal("Zoo,Nord\n,,,\n1,2,3,4\n5,6,7,8\n")


@pytest.mark.parametrize("first", ["p", "p,q", "p,q,r,s"])
def test_without_a_header_a_first_row_of_another_width_is_one_reject(first):
    assert table(f"{first}/a,b,c/d,e,f/", header_row=0) == ("a,b,c/d,e,f", [1])
    fields = schema(x="string", y="string", z="string")
    assert table(f"{first}/a,b,c/", header_row=0, schema=fields) == ("a,b,c", [1])


@pytest.mark.parametrize(
    "row",
    [
        ["Ann", "Dear Bob\nthanks, again\nyours, Ann"],
        ["Oak House, Flat 2\nLeeds, UK\nEurope", "Ann"],
        ["7", "sizes\nsmall,large\n\nred,green"],
        ["7", "one\ntwo, three"],
    ],
)
def test_free_text_with_a_comma_on_each_line_is_one_cell(row):
    csv.writer(text := io.StringIO()).writerows([["a", "b"], row])
    assert loaded(text.getvalue(), header_row=1).records == [dict(zip("ab", row, strict=True))]


@pytest.mark.parametrize(
    "text",
    [
        'a,b/1,"oops/2,x/3,5"',
        'a,b/Ann,"oops/Bob,x/Cy,5"',
        'a, b/Ann, "oops/Bob, x/Cy, 5"',
        'a,b/1,"oops/NA,x/A3,5"',
        'a,b/1,"oops/2,x/3,y/none, 5"',
    ],
)
def test_rows_between_two_stray_quotes_are_still_rejected(text):
    assert "merged by two stray quotes" in loaded(text.replace("/", "\n"), header_row=1).faults[0][1]


@pytest.mark.parametrize("name", ["in.csv", "in.tsv"])
@pytest.mark.parametrize(("separator", "inner"), [",;", ";,", ",\t", "\t,", "|,", ",|"])
def test_the_other_separator_inside_quoted_cells_is_text(name, separator, inner):
    rows = [[cell.replace("_", inner) for cell in row] for row in (["a_b", "c"], ["p_q", "r"], ["s", "t_u"])]
    csv.writer(text := io.StringIO(), delimiter=separator, quoting=csv.QUOTE_ALL).writerows(rows)
    result = loaded(f'{text.getvalue()}"v{inner}w"\n', name)
    assert result.records == [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    assert len(result.faults) == 1


WRAPPED = '="code",note\n="0042",=1+1\n"=""0,7""","=""a""&""b"""\n="",="5"" disk"\n'


def test_a_text_formula_is_its_text_and_other_formulas_are_as_written():
    result = loaded(WRAPPED)
    assert result.records == [
        {"code": "0042", "note": "=1+1"},
        {"code": "0,7", "note": '="a"&"b"'},
        {"code": "", "note": '5" disk'},
    ]
    assert result.notes == 'cells such as ="0042" were read as the text inside: code, note'
    assert loaded(WRAPPED, keep_formulas=True).records[0] == {'="code"': '="0042"', "note": "=1+1"}


def test_detected_types_keep_the_zeros_of_a_text_formula():
    rowmill.load(write("in.csv", 'code,qty\n="0042",1\n="1042",2\n'), "out.parquet")
    assert pl.read_parquet("out.parquet").rows() == [("0042", 1), ("1042", 2)]


@given(st.lists(st.lists(st.sampled_from(['="', '"', "x", "é", "\n", "="]), max_size=5).map("".join)))
def test_a_column_is_unwrapped_as_each_of_its_cells_is(cells):
    column = text_formulas.unwrapped_column(pl.Series([*cells, None], dtype=pl.String))
    assert ([*cells, None] if column is None else column.to_list()) == [
        *map(text_formulas.unwrapped, cells),
        None,
    ]
