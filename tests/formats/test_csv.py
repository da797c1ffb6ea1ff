import csv
import gzip
import io
import threading
from base64 import b64decode
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rowmill
from rowmill.connectors.files import stream
from rowmill.formats import csv as csv_format
from tests.support import running
from tests.support.running import start, write
from tests.support.tables import loaded, refusal, schema

CLEAN = 'id,name,amount\n00123,"Smith, A",1.50\n2,Zoë,NA\n12345678901234567890123,x^2,\n'
RECORDS = [
    {"id": "00123", "name": "Smith, A", "amount": "1.50"},
    {"id": "2", "name": "Zoë", "amount": "NA"},
    {"id": "12345678901234567890123", "name": "x^2", "amount": ""},
]
HEADER, *ROWS = CLEAN.splitlines()
TEXT_SCHEMA = schema(id="string", name="string", amount="string")


def separated(mark):
    return CLEAN.replace(",", mark).replace(f"Smith{mark}", "Smith,")


SAME = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "cr cr lf": CLEAN.replace("\n", "\r\r\n"),
    "mixed line ends": f"{HEADER}\r\n{ROWS[0]}\r{ROWS[1]}\n{ROWS[2]}",
    "byte-order mark": "\ufeff" + CLEAN,
    "end-of-file mark": CLEAN + "\x1a",
    "blank rows": f'\n,,\n{HEADER}\n\n{ROWS[0]}\n  \n,,\n"","",""\n{ROWS[1]}\n,,,,,\n{ROWS[2]}\n\n',
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "several trailing separators": CLEAN.replace("\n", ",,,\n"),
    "trailing separator in the header": CLEAN.replace("amount\n", "amount,\n"),
    "trailing separator in the rows": HEADER + "\n" + "".join(f"{row},\n" for row in ROWS),
    "empty columns in front": "".join(f",,{line}\n" for line in CLEAN.splitlines()),
    "padding": (
        ' id , name ,amount\n 00123\t, "Smith, A" , 1.50\n2 ,Zoë ,NA \n12345678901234567890123,x^2, \n'
    ),
    "all quoted": '"id","name","amount"\n'
    + "".join('"{id}","{name}","{amount}"\n'.format(**each) for each in RECORDS),
    "semicolons": separated(";"),
    "tabs": separated("\t"),
    "pipes": separated("|"),
    "sep line": "sep=:\r\n" + separated(":"),
    "title": f"Sales report\n\nJanuary\n{CLEAN}",
    "padded title": f'"Sales, all of them",,\n,,\n{CLEAN}',
    "title with a quote": f'"Best sales\n{CLEAN}',
    "title with commas above semicolons": "Sales, north, January\n" + separated(";"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_file_as_people_save_it_gives_the_same_records(content):
    result = loaded(content)
    assert (result.records, result.faults) == (RECORDS, [])
    typed = loaded(content, schema=TEXT_SCHEMA)
    assert (typed.records, typed.faults) == (loaded(CLEAN, schema=TEXT_SCHEMA).records, [])
    assert "left out" not in typed.notes


def test_text_comes_out_as_it_went_in():
    rowmill.load(write("in.csv", CLEAN), "out.csv")
    assert Path("out.csv").read_text() == CLEAN


def test_a_block_that_begins_like_zlib_is_text():
    assert loaded("a,b\nx^2,1\n").records == [{"a": "x^2", "b": "1"}]


def test_what_is_passed_over_is_printed_and_lines_stay_true():
    result = loaded(f"Sales report\n\n{CLEAN}1,2\n")
    assert 'passed over above the header: in.csv line 1 "Sales report"' in result.notes
    assert result.faults == [(7, "has 2 fields, the header has 3")]


DETAILS = [
    "Exported:,2026-01-31\nBy:,the shop\n",
    "Exported:,2026-01-31,\nBy:,the shop,\n",
    "Region,North\n\n",
]


@pytest.mark.parametrize("above", DETAILS)
def test_export_details_need_a_schema_or_the_headers_line(above):
    assert "--header-row" in refusal(above + CLEAN)
    assert loaded(above + CLEAN, header_row=3).records == RECORDS
    assert [each["id"] for each in loaded(above + CLEAN, schema=TEXT_SCHEMA).records] == [
        each["id"] for each in RECORDS
    ]


def test_a_file_without_a_header_is_not_robbed_of_its_first_record():
    content = "1,Ann,2026-01-31\n2,Bob,2026-02-01\n"
    assert "looks like a record" in refusal(content)
    assert loaded(content, header_row=0).records[0] == {
        "column_1": "1",
        "column_2": "Ann",
        "column_3": "2026-01-31",
    }
    assert (
        loaded(content, header_row=0, schema=schema(a="integer", b="string", c="date")).records[1]["a"] == 2
    )


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("country,2020,2021\nFR,1,2\nDE,3,4\n", ["country", "2020", "2021"]),
        ("name\nAnn\nBob; and Cy\nDi\n", ["name"]),
        ("a;b\n1,5;2,5\n3,5;4,5\n", ["a", "b"]),
        ("a,a,,b,a_2\n1,2,3,4,5\n", ["a", "a_2_", "column_3", "b", "a_2"]),
        (",name\n0,Ann\n1,Bob\n", ["column_1", "name"]),
        ("id,\n1,x\n2,y\n", ["id", "column_2"]),
        ("a,b,\nx,y,\nz,w,late\n", ["a", "b", "column_3"]),
        ('*,^a$,"two\nlines"\nx,y,z\n', ["*", "^a$", "two\nlines"]),
    ],
)
def test_no_column_is_lost(content, names):
    result = loaded(content)
    assert (list(result.records[-1]), result.faults) == (names, [])
    typed = loaded(content, schema={"fields": [{"name": name} for name in names]})
    assert list(typed.records[-1].values()) == list(result.records[-1].values())


def test_a_separator_of_two_characters_is_refused_with_examples():
    assert refusal("a,b\n", separator="ab").endswith(r"such as ';' or '\', not 'ab'")


def test_a_separator_that_could_be_either_must_be_given():
    assert "--separator" in refusal("a,b;c\nx,y;z\n")
    assert loaded("a,b;c\nx,y;z\n", separator=";").records == [{"a,b": "x,y", "c": "z"}]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("1,2", "has 2 fields, the header has 3"),
        ("1,2,3,4", "has 4 fields, the header has 3"),
        ("1,Smith, John,", "has 4 fields, the header has 3"),
        ('1,"oops,3', "has a stray quote"),
        ('1,"x"y,3', "has a stray quote"),
        (
            '1,"say \\"hi\\"",3',
            "has a stray quote: if the file escapes quotes with a backslash, pass --escape '\\'",
        ),
        ("a,b,c", "repeats the header"),
        ("\ufeffa,b,c", "repeats the header"),
    ],
)
@pytest.mark.parametrize("first", [True, False])
def test_a_bad_row_is_one_reject_on_its_true_line(row, reason, first):
    good = ['p,"two\nlines",q', "r,s,t", 'u,"v, w",x']
    result = loaded("\n".join(["a,b,c", row, *good] if first else ["a,b,c", good[0], row, *good[1:]]))
    assert result.faults == [(2 if first else 4, reason)] and result.rejects[0]["raw"] == row
    assert [each["b"] for each in result.records] == ["two\nlines", "s", "v, w"]


def test_a_quote_inside_a_cell_is_text():
    assert loaded("a,b\n5\" disk,it's\n").records == [{"a": '5" disk', "b": "it's"}]


def test_rows_merged_by_two_stray_quotes_are_rejected_unless_multiline():
    merged = '1,"oops,x\n2,b,y\n3,5",z'
    result = loaded(f"a,b,c\n{merged}\n4,d,w\n")
    assert [(each["line"], each["raw"]) for each in result.rejects] == [(2, merged)]
    assert "--multiline" in result.rejects[0]["reason"] and len(result.records) == 1
    assert loaded(f"a,b,c\n{merged}\n", multiline=True).records == [
        {"a": "1", "b": "oops,x\n2,b,y\n3,5", "c": "z"}
    ]


def test_two_stray_quotes_in_different_columns_cost_one_row():
    result = loaded('a,b,c\n1,"oops,x\n2,b,y\n3,c,5"\n')
    assert (result.faults, [each["a"] for each in result.records]) == ([(2, "has a stray quote")], ["2", "3"])


@pytest.mark.parametrize(
    ("content", "options", "cell"),
    [
        ("a,b\n'x,y',\"z\n", {"quote": "'"}, "x,y"),
        ('a,b\n"x,y\n', {"quote": "none"}, '"x'),
        ('a,b\n"say \\"hi\\"",z\n', {"escape": "\\"}, 'say "hi"'),
        ("a,b\nx\\,y,z\n", {"escape": "\\"}, "x,y"),
        ("a,b\n x ,z\n", {"keep_padding": True}, " x "),
        ("a\tb\nx,y\tz\n", {"separator": "tab"}, "x,y"),
        ("a,b\ncafé,z\n".encode("cp1252"), {"encoding": "cp1252"}, "café"),
        ("a\tb\r\ncafé\tz\r\n".encode("utf-16"), {"encoding": "utf-16"}, "café"),
    ],
)
def test_each_part_of_the_dialect_has_an_option(content, options, cell):
    assert [each["a"] for each in loaded(content, **options).records] == [cell]


def test_the_message_for_bad_bytes_names_encoding():
    result = loaded("a,b\nx,y\ncafé,z\n".encode("cp1252"))
    assert result.faults == [(3, "not UTF-8: --encoding can name another, such as cp1252")]
    assert "--encoding" in refusal("é,b\nx,y\n".encode("cp1252"))
    assert "--encoding utf-16" in refusal(CLEAN.encode("utf-16"))
    assert "is not ascii" in refusal(CLEAN, encoding="ascii")
    assert "no encoding called ansii" in refusal(CLEAN, encoding="ansii")


def test_a_footer_is_dropped_only_when_asked_but_totals_never_pass_unasked():
    content = f"{CLEAN}\nTotal,,1.50\n,,\n"
    assert [line for line, reason in loaded(content).faults if "--skip-footer" in reason] == [6]
    assert len(loaded(content, skip_footer=0).records) == 4
    result = loaded(content + '"3 rows\n', skip_footer=2)
    assert (result.records, result.report.dropped, result.faults) == (RECORDS, 2, [])
    assert 'in.csv line 6 "Total,,1.50"' in result.notes


def test_an_empty_file_fails_only_where_a_header_is_expected():
    assert loaded("").records == loaded("a,b\n").records == []
    assert "is empty" in refusal("\n", schema=TEXT_SCHEMA)


def test_limits_are_met_with_a_refusal():
    wide = ",".join(f"c{n}" for n in range(300)) + "\n" + 'x,"y,",' * 149 + "x,y\n" + "x," * 298 + "x\n"
    assert loaded(wide).faults == [(3, "has 299 fields, the header has 300")]
    assert "--max-columns" in refusal(wide, max_columns=299)
    assert loaded(f"a,b\n1,{'x' * 200}\n2,y\n", max_record_bytes=100).faults[0][0] == 2
    assert "line 3 is longer than" in refusal("a,b\n1,2\n" + "x" * (13 << 20), max_record_bytes=1 << 20)


def test_a_workbook_named_csv_is_named_for_what_it_is():
    rowmill.load(write("a.csv", CLEAN), "a.xlsx")
    assert "not text, but a workbook" in refusal(Path("a.xlsx").read_bytes())


def test_csv_from_a_pipe_is_delivered_as_it_comes():
    process = start("load", "-", "-", "--format", "csv")
    for sent, expected in ((b"a;b\nx;1\n", b'{"a":"x","b":"1"}\n'), (b"y;2\n", b'{"a":"y","b":"2"}\n')):
        process.stdin.write(sent)
        process.stdin.flush()
        assert process.stdout.readline() == expected
    process.stdin.close()
    assert process.wait() == 0


def test_gzip_and_stdout_take_csv_too():
    result = running.rowmill(
        "load", write("in.csv.gz", gzip.compress(CLEAN.encode())), "-", "--output-format", "tsv"
    )
    assert result.stdout.decode() == separated("\t").replace('"', "")


CELLS = st.lists(
    st.sampled_from(["x", "é", " ", ",", ";", '"', "\n", "\r\n", "\r", "\t", "\0", "\ufeff"]), max_size=4
).map("".join)
TABLES = st.lists(st.tuples(CELLS, st.just("y"), CELLS), max_size=8)


def in_blocks_of(size, patch):
    patch.setattr(csv_format, "BLOCK", size)
    patch.setattr(csv_format, "SAMPLE_ROWS", 2)
    patch.setattr(stream, "BLOCK", size)


@given(TABLES, st.sampled_from(["\n", "\r\n", "\r"]), st.integers(1, 60))
def test_what_the_csv_module_writes_is_read_at_any_block_size(table, end, size):
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator=end).writerows(
        [("a", "b", "c"), ("p", "q", "r"), *table]
    )
    with pytest.MonkeyPatch.context() as patch:
        in_blocks_of(size, patch)
        result = loaded(text.getvalue(), multiline=True, separator=",")
    assert [tuple(each.values()) for each in result.records[1:]] == table and result.faults == []


@given(TABLES, st.sampled_from(["csv", "tsv"]))
def test_what_is_written_is_read_back_by_both(table, ending):
    records = [dict(zip("abc", row, strict=True)) for row in [("p", "q", "r"), *table]]
    rowmill.load(records, f"table.{ending}", overwrite=True)
    with open(f"table.{ending}", encoding="utf-8", newline="") as file:
        assert list(csv.DictReader(file, delimiter="," if ending == "csv" else "\t")) == records
    assert loaded(Path(f"table.{ending}"), multiline=True, header_row=1).records == records


NOISE = st.lists(
    st.sampled_from([b"x,y\n", b"x,y\n", b"x", b",", b'"', b"\n", b"\r", b" ", b"\xff", b'"q",r\r\n']),
    max_size=25,
)


@settings(max_examples=300)
@given(NOISE.map(b"".join), st.integers(1, 40))
def test_no_line_vanishes_and_the_block_size_changes_nothing(noise, size):
    content = b"a,b\n" + b"p,q\n" * 400 + noise
    whole = loaded(content, encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        in_blocks_of(size + 1570, patch)
        pieces = loaded(content, encoding="utf-8")
    assert (pieces.records, pieces.rejects) == (whole.records, whole.rejects)
    raws = [
        each["raw"].encode() if "raw" in each else b64decode(each["raw_base64"]) for each in whole.rejects
    ]
    lines = content.splitlines()
    assert all(
        raw.splitlines()[0] == lines[each["line"] - 1] for raw, each in zip(raws, whole.rejects, strict=True)
    )
    cells = "".join(cell for record in whole.records for cell in record.values())
    assert cells.count("x") + b"".join(raws).count(b"x") == noise.count(b"x")


@pytest.mark.parametrize(
    "content",
    [
        "name\nSmith, John\nDoe, Jane\n",
        "Tags\na|b\nc|d\ne|f\nz\n",
        "Account,Checking,\nOwner,Jane,\nName,City,Country\nAl,Paris,FR\nBo,Rome,IT\n",
    ],
)
def test_a_record_or_a_detail_is_not_taken_for_the_header(content):
    assert "--header-row" in refusal(content)


def test_totals_above_a_closing_line_are_rejected_too():
    assert [line for line, _ in loaded("a,b\nx,1\nTotal (1 row),1\n\nMade by the shop\n").faults] == [3, 5]


def test_one_column_keeps_its_empty_cells():
    rowmill.load([{"a": "x"}, {"a": None}, {"a": "y"}], "one.csv")
    assert [each["a"] for each in loaded(["one.csv"]).records] == ["x", "", "y"]


@pytest.mark.parametrize("last", ["A,B,C,D", "A,B,C,"])
def test_an_unnamed_column_that_gets_a_value_late_is_in_the_outputs_header(monkeypatch, last):
    monkeypatch.setattr("rowmill.formats.csv.BLOCK", 1)
    rowmill.load(write("in.csv", "a,b,c,\n" + "A,B,C,\n" * 400_000 + last), "out.csv")
    header, first, *_, end = Path("out.csv").read_text().splitlines()
    assert [header, first, end] == (
        ["a,b,c,column_4", "A,B,C,", last] if last[-1] == "D" else ["a,b,c", "A,B,C", "A,B,C"]
    )


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("mark", ["\x1a", "\0"])
def test_a_control_character_at_a_lines_end_is_kept(mark, end):
    result = loaded(end.join(["a,b", f"x,y{mark}", "x,y,z", f"x{mark},y", ""]), header_row=1)
    assert result.records == [{"a": "x", "b": f"y{mark}"}, {"a": f"x{mark}", "b": "y"}]
    assert [(each["line"], each["raw"]) for each in result.rejects] == [(3, "x,y,z")]


@pytest.fixture
def many_blocks(monkeypatch):
    monkeypatch.setattr(csv_format, "BLOCK", 2000)
    monkeypatch.setattr(stream, "BLOCK", 2000)
    return "a,,b\n" + "".join(f"{number},x,y\n" for number in range(3000))


def test_notes_from_blocks_that_were_read_ahead_reach_the_summary(many_blocks):
    result = loaded(many_blocks + "the end\n", skip_footer=1)
    assert [each["a"] for each in result.records] == list(map(str, range(3000)))
    assert "repeated header: column_2" in result.notes and "footer: in.csv line 3,002" in result.notes


def test_an_error_in_a_block_that_was_read_ahead_fails_the_run(many_blocks):
    assert "cut short" in refusal(gzip.compress(many_blocks.encode())[:-20], "in.csv.gz")
    assert not Path("out.jsonl").exists()


def test_a_failed_run_stops_reading_ahead(many_blocks):
    assert "--max-rejects" in refusal(many_blocks.replace("\n900,x,y", "\n900"), max_rejects=0)
    assert not [each for each in threading.enumerate() if each.name.startswith("rowmill-csv")]


def test_an_escaped_n_is_null_and_not_a_letter():
    content = 'id,part,note\n1,"Pipe 2\\" bore",\\N\n2,\\N,""\n3,\\\\N,"N"\n\\N,\\N,\\N\n'
    assert [list(each.values()) for each in loaded(content, escape="\\").records] == [
        ["1", 'Pipe 2" bore', None],
        ["2", None, ""],
        ["3", "\\N", "N"],
        [None, None, None],
    ]
    typed = loaded(content, escape="\\", schema=schema(id="integer", part="string", note="string"))
    assert [each["id"] for each in typed.records] == [1, 2, 3, None]


@pytest.mark.parametrize(
    ("written", "cell"),
    [
        (r"x\ny\tz\r\0", "x\ny\tz\r\0"),
        (r'"x\ny"', "x\ny"),
        (r"C:\data\\new", r"C:\data\new"),
        (r'"\N"', r"\N"),
    ],
)
def test_an_escaped_letter_is_its_control_character_or_is_kept(written, cell):
    assert loaded(f"a\tb\n{written}\tz\n", escape="\\").records == [{"a": cell, "b": "z"}]
