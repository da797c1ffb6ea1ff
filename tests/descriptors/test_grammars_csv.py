import csv
import gzip
import io
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowmill.descriptors.grammars import text
from rowmill.descriptors.grammars.csv import CsvGrammar
from rowmill.model.errors import RowmillError
from tests.descriptors.reading import opened, read

ROWS = [{"a": "1", "b": "é"}, {"a": "2", "b": "y"}]
PLAIN = "a,b\n1,é\n2,y\n"


@pytest.fixture
def load(tmp_path):
    return lambda *arguments, **options: read(tmp_path, CsvGrammar, *arguments, **options)


@pytest.mark.parametrize(
    ("data", "attributes"),
    [
        (PLAIN, ""),
        ("\ufeff" + PLAIN, ""),
        ("\ufeff" + PLAIN, 'enc="utf-8"'),
        (PLAIN.replace("\n", "\r\n"), ""),
        (PLAIN.replace("\n", "\r"), ""),
        (PLAIN.strip(), ""),
        (PLAIN.encode("cp1252"), 'enc="cp1252"'),
        (PLAIN.encode("utf-16"), 'enc="utf-16"'),
        (gzip.compress(PLAIN.encode(), mtime=0), ""),
        (PLAIN.replace(",", "\t"), r'delimiter="\t"'),
        (PLAIN.replace(",", ":"), 'preFilter="tr : ,"'),
    ],
)
def test_the_same_table_is_read_however_it_was_saved(load, data, attributes):
    result = load(data, attributes)
    assert (result.rows, result.lines, result.notes) == (ROWS, [2, 3], {})


def test_line_separator_and_form_feed_stay_in_their_cell(load):
    assert load("a\nx\u2028y\fz\x85\n", 'enc="utf-8"').rows == [{"a": "x\u2028y\fz\x85"}]


def test_undecodable_record_is_a_fault_that_keeps_its_bytes(load):
    result = load(b"a,b\n1,\xe9\n2,y\n")
    assert result.rows == ROWS[1:]
    assert "0xe9" in result.faults[2]
    assert result.items[0][1].encode(errors="surrogateescape") == b"1,\xe9"


@pytest.mark.parametrize("later", ["3,z", '3,"z"'])
@pytest.mark.parametrize("count", [1, 70_000])
def test_unclosed_quote_costs_only_its_own_line(load, later, count):
    result = load('a,b\n1,"x\n' + "2,y\n" * count + later)
    assert result.faults == {2: "has a quote that is not closed"}
    assert (len(result.rows), result.rows[-1], result.lines[-1]) == (
        count + 1,
        {"a": "3", "b": "z"},
        count + 3,
    )


def test_text_after_a_multiline_cell_joins_it_as_in_dachs(load):
    assert load('a,b,c\n1,"x\ny" z,3\n').rows == [{"a": "1", "b": "x\ny z", "c": "3"}]


def test_rows_between_two_stray_quotes_are_noted(load):
    assert load('a,b\n1,"x\n2,y"\n').notes.under("look like rows") == ["1 (first at line 2 of in)"]


def test_short_surplus_and_empty_rows_are_kept_and_noted(load):
    result = load("a,b\n1\n\n2,3,4\n,\n5,6,\n7\n")
    assert result.rows[:3] == [
        {"a": "1", "b": None},
        {"a": "2", "b": "3", "NOTASSIGNED": ["4"]},
        {"a": "", "b": ""},
    ]
    assert result.notes.under("short") == ["2 (first at line 2 of in)"]
    assert result.notes.under("surplus") == ["1 (first at line 4 of in)"]
    assert result.notes.under("no values") == ["1 (first at line 5 of in)"]


def test_last_of_a_repeated_name_counts_and_is_noted(load):
    result = load("a,b,a\n1,2,3\n")
    assert (result.rows, result.notes.under("repeated")) == ([{"a": "3", "b": "2"}], ["a in in"])


def test_map_keys_renames_all_at_once(load):
    assert load("a,b\n1,2\n", children="<mapKeys>b:a, a:b, x:absent</mapKeys>").rows == [{"b": "1", "a": "2"}]


@pytest.mark.parametrize("header", ["OBS_ID", " obs_id ", "Obs ID", "obs-id"])
@pytest.mark.parametrize(("key", "children"), [("obs_id", ""), ("x", "<mapKeys>x:obs_id</mapKeys>")])
def test_header_in_another_spelling_finds_its_key(load, header, key, children):
    result = load(f"{header},n\n7,8\n", children=children, wanted=[key])
    assert result.rows == [{header: "7", key: "7", "n": "8"}]
    assert result.notes.under("spelling") == [f"obs_id as {header!r}"]


def test_column_in_use_under_its_own_spelling_is_not_taken(load):
    assert load("B,n\n1,2\n", wanted=["b", "n"], mentioned=["B"]).rows == [{"B": "1", "n": "2"}]


def test_blanks_stay_where_the_descriptor_spells_them_out(load):
    assert load("a, b\n1, 2\n", wanted=["a", " b"]).rows == [{"a": "1", " b": " 2"}]


def test_key_that_spells_out_the_byte_order_mark_is_still_found(load):
    assert load("\ufeffid\n1\n", wanted=["\ufeffid"], mentioned=["id"]).rows[0]["\ufeffid"] == "1"


def test_two_candidates_are_both_named(load):
    with pytest.raises(RowmillError, match="ra could be 'RA' or 'Ra'"):
        load("RA,Ra\n1,2\n", wanted=["ra"])


@pytest.mark.parametrize(
    ("data", "first_line", "topic"),
    [
        (PLAIN.replace(",", ";"), 2, "delimiter"),
        ("sep=:\n" + PLAIN.replace(",", ":"), 3, "delimiter"),
        (PLAIN.replace(",", ", ").replace("y", '"y"'), 2, "strip"),
        ("Stars,\n,\n\n" + PLAIN, 5, "above the header"),
        ('A "title\n' + PLAIN.replace(",", "\t"), 3, "above the header"),
    ],
)
def test_header_is_recovered_and_that_is_noted(load, data, first_line, topic):
    result = load(data, wanted="ab")
    assert (result.rows, result.lines[0]) == (ROWS, first_line)
    assert result.notes.under(topic)


def test_header_without_any_key_is_accepted_where_code_computes_keys(load):
    assert load("x\n1\n", wanted="ab", computed=True).rows == [{"x": "1"}]


@pytest.mark.parametrize(
    ("data", "attributes", "message"),
    [
        ("1,2\n3,4\n", "", r"line 1: the header has none of the keys .*\(a, b\)"),
        ('a,"b\n1,2\n', "", "the header has a quote that is not closed"),
        (b"a,b,\xe9\n", "", "the header is not UTF-8"),
        (PLAIN.encode("utf-16"), "", 'enc="utf-16"'),
        (gzip.compress(PLAIN.encode(), mtime=0)[:-9], 'gunzip="True"', "cut short"),
        (PLAIN, 'preFilter="cat; echo broken &gt;&amp;2; exit 3"', "status 3: broken"),
        (PLAIN, 'enc="klingon"', "q.rd, line 1: there is no encoding called klingon"),
        (PLAIN, 'delimiter="ab"', "delimiter is one character"),
    ],
)
def test_unreadable_source_fails_with_its_cause(load, data, attributes, message):
    with pytest.raises(RowmillError, match=message):
        load(data, attributes, wanted="ab")


@pytest.mark.parametrize("piece", ["x" * 1024, "x" * 1023 + "\n"], ids=["one line", "many lines"])
def test_record_past_the_limit_is_refused(load, piece):
    with pytest.raises(RowmillError, match="line 2: a record is longer than the limit of 16 MiB"):
        load('a,b\n1,"' + piece * 17 * 1024 + '"\n')


def test_endless_filter_is_streamed_and_ends_with_the_reading(tmp_path):
    records, _, _ = opened(tmp_path, CsvGrammar, "", 'preFilter="yes 1" names="a"')
    assert next(records) == (1, "1", {"a": "1"})
    records.close()


def test_layout_has_all_that_is_above_the_records(load):
    layout = load("title\r\na;b\r\n1;2\r\n", 'topIgnoredLines="1" delimiter=";" enc="cp1252"').layout
    assert (layout.format, layout.separator, layout.encoding) == ("csv", ";", "cp1252")
    assert layout.header.splitlines() == ["title", "a;b"]


@given(
    rows=st.lists(st.lists(st.text('x,"\n\r é\f', max_size=4), max_size=4), max_size=8),
    end=st.sampled_from(["\n", "\r\n"]),
    block=st.sampled_from([4, 40, 1 << 20]),
)
def test_written_rows_come_back_with_their_lines_and_text(tmp_path_factory, rows, end, block):
    data, expected = "a,b" + end, []
    for row in rows:
        csv.writer(out := io.StringIO()).writerow(row)
        raw = out.getvalue().removesuffix("\r\n")
        if row:
            record = next(csv.DictReader([raw], "ab", restkey="NOTASSIGNED"))
            expected.append((len(data.encode().splitlines()) + 1, raw, record))
        data += raw + end
    with patch.object(text, "BLOCK", block), patch("rowmill.descriptors.grammars.csv.SAMPLE_ROWS", 1):
        assert read(tmp_path_factory.getbasetemp(), CsvGrammar, data).items == expected


@given(body=st.text('x,"\n', max_size=40), block=st.sampled_from([4, 1 << 20]))
def test_no_line_of_any_text_is_lost(tmp_path_factory, body, block):
    with patch.object(text, "BLOCK", block), patch("rowmill.descriptors.grammars.csv.SAMPLE_ROWS", 1):
        items = read(tmp_path_factory.getbasetemp(), CsvGrammar, body, 'names="a, b"').items
    seen = [(n, part) for line, raw, _ in items for n, part in enumerate(raw.split("\n"), line) if part]
    assert seen == [(n, part) for n, part in enumerate(body.split("\n"), 1) if part]


def test_a_row_that_holds_the_name_of_the_only_key_is_no_header(load):
    data = "x,y\n1,a\n2,b\n"
    assert len(load(data, wanted="a", computed=True).rows) == 2
    with pytest.raises(RowmillError, match="none of the keys"):
        load(data, wanted="a")
    assert load("Stars,\nx,a\n1,2\n", wanted="a").rows == [{"x": "1", "a": "2"}]
