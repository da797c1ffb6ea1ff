import re
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowmill.descriptors.grammars import scanning, text
from rowmill.descriptors.grammars.columns import ColumnGrammar
from rowmill.descriptors.grammars.key_value import KeyValueGrammar
from rowmill.descriptors.grammars.patterns import FreeReGrammar, ReGrammar
from rowmill.model.errors import RowmillError
from tests.descriptors.reading import read

DIGIT = r'parseRE="(?P&lt;a>\d)(?P&lt;b>x)?"'


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("kind", "attributes", "key"),
    [
        (ColumnGrammar, 'colDefs="a:1"', "a"),
        (ReGrammar, 'names="a"', "a"),
        (FreeReGrammar, DIGIT, "a"),
        (KeyValueGrammar, 'yieldPairs="True"', "key"),
    ],
)
def test_any_line_end_is_read_and_bad_bytes_cost_one_record(tmp_path, kind, attributes, key, end):
    data = b"\xef\xbb\xbf" + end.encode().join([b"1=x", b"2=\xff", b"3=x"])
    result = read(tmp_path, kind, data, attributes)
    assert ([row[key][0] for row in result.rows], result.lines) == (["1", "3"], [1, 3])
    assert "not UTF-8" in result.faults[2]


@pytest.mark.parametrize(
    ("kind", "attributes", "children", "message"),
    [
        (ColumnGrammar, "", "<colDefs>a:1, b:2</colDefs>", "it has ','"),
        (ColumnGrammar, "", '<col key="a">x</col>', "'x' is not a range"),
        (ReGrammar, "", "", "needs names"),
        (ReGrammar, 'names="a" fieldSep="("', "", "fieldSep is not a regular expression"),
        (FreeReGrammar, "", "", "needs parseRE"),
        (KeyValueGrammar, "", "<mapKeys>x:a, y:a</mapKeys>", "renames a twice"),
        (KeyValueGrammar, "", "<mapKeys>x</mapKeys>", "pairs of new:old"),
    ],
)
def test_mistake_in_the_grammar_names_its_line(tmp_path, kind, attributes, children, message):
    with pytest.raises(RowmillError, match=f"q.rd, line 1: .*{message}"):
        read(tmp_path, kind, "", attributes, children)


def test_columns_keep_their_blanks_without_strip(tmp_path):
    result = read(tmp_path, ColumnGrammar, "a b \n\n", 'strip="False" colDefs="x:-2 y:3-"')
    assert result.rows[0] == {"x": "a ", "y": "b \n"}
    assert result.notes.under("empty lines") == ["1 (first at line 2 of in)"]


def test_wrong_field_count_is_a_fault_on_its_line_below_comments(tmp_path):
    data = "title\n1 2\n/* a\nb */ 3\n\n4 5\n"
    result = read(tmp_path, ReGrammar, data, r'names="a,b" topIgnoredLines="1" commentPat="(?s)/\*.*?\*/"')
    assert (result.faults, result.lines) == ({4: "has 1 field, the grammar names 2"}, [2, 6])
    assert result.layout.header == "title"


def test_cleaner_miss_is_a_fault_but_an_empty_line_is_not(tmp_path):
    result = read(tmp_path, ReGrammar, "1x2\n\nno\n", r'names="a,b" recordCleaner="(\d)x(\d)"')
    assert (result.rows, result.faults) == ([{"a": "1", "b": "2"}], {3: "does not match recordCleaner"})


def test_pattern_that_spells_out_a_carriage_return_sees_it(tmp_path):
    result = read(tmp_path, ReGrammar, "1\n2\r\n3\n4\r\n", r'names="a,b" recordSep="\r\n"')
    assert (result.rows, result.lines) == ([{"a": "1", "b": "2"}, {"a": "3", "b": "4"}], [1, 3])


def test_source_without_a_record_separator_is_refused_at_the_limit(tmp_path):
    with pytest.raises(RowmillError, match="longer than the limit"):
        read(tmp_path, ReGrammar, ("x" * 1023 + "\n") * 20_000, 'names="a" recordSep=";"')


@given(st.lists(st.sampled_from(["a", "bc", " ", "\n", ";", "<;\n>", "<\n\nx>"]), max_size=60))
def test_records_and_lines_do_not_depend_on_where_blocks_end(tmp_path_factory, pieces):
    data = "".join(pieces)
    hidden = re.sub(r"(?s)<.*?>", lambda found: "\0" * len(found[0]), data)
    expected = [
        (data.count("\n", 0, found.start()) + 1, found[0].replace("\0", "").strip())
        for found in re.finditer(r"[a-c][^;]*", hidden)
    ]
    attributes = 'names="a" fieldSep="," recordSep=";" commentPat="(?s)&lt;.*?>"'
    with patch.object(text, "BLOCK", 4), patch.object(scanning, "AHEAD", 6):
        result = read(tmp_path_factory.getbasetemp(), ReGrammar, data, attributes)
    assert [(line, row["a"]) for line, _, row in result.items] == expected


def test_free_text_has_faults_for_junk_and_for_records_that_do_not_parse(tmp_path):
    attributes = r'rowProduction="\[.*?\]" stripTokens="True" parseRE=".(?P&lt;a>\d)(?P&lt;b>x)?"'
    result = read(tmp_path, FreeReGrammar, "[1]\n\njunk\n[z]\n [2x]\n", attributes)
    assert (result.rows, result.lines) == ([{"a": "1", "b": None}, {"a": "2", "b": "x"}], [1, 5])
    assert result.faults == {3: "does not match rowProduction", 4: "does not match parseRE"}


def test_key_value_file_is_one_record(tmp_path):
    result = read(tmp_path, KeyValueGrammar, "a=1\n b c : 2=3 # x\n\na=4\n", "", "<mapKeys>z:a</mapKeys>")
    assert result.rows == [{"z": "4", "b c": "2=3"}]
    assert result.notes.under("repeated") == ["a in in, line 4"]


def test_bad_pair_rejects_its_whole_file_at_its_line(tmp_path):
    result = read(tmp_path, KeyValueGrammar, "a=1\nnothing\n")
    assert result.faults == {2: 'not a key and a value ("nothing")'}
    assert [raw for _, raw, _ in result.items] == ["a=1\nnothing"]


def test_value_cut_at_a_line_end_is_noted(tmp_path):
    result = read(tmp_path, KeyValueGrammar, "a=1\n2;b=3", 'pairSeparators=";"')
    assert (result.rows, result.notes.under("cut")) == ([{"a": "1", "b": "3"}], ["1 (first at line 1 of in)"])


SLOW = "(?:a|aa)+$"
NEAR_MISS = "a" * 80 + "!"


@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        (FreeReGrammar, f'parseRE="{SLOW}|b"'),
        (ReGrammar, f'names="a" recordCleaner="{SLOW}|(b)"'),
        (ReGrammar, f'names="a" fieldSep="{SLOW}"'),
        (ReGrammar, f'names="a" stopPat="{SLOW}"'),
    ],
)
def test_a_record_on_which_a_pattern_backtracks_without_end_is_a_fault(tmp_path, kind, attributes):
    result = read(tmp_path, kind, f"b\n{NEAR_MISS}\nb\n", attributes)
    assert (result.lines, result.faults) == ([1, 3], {2: "takes too long to match the grammar's patterns"})


@pytest.mark.parametrize("name", ["recordSep", "commentPat"])
def test_a_source_whose_records_cannot_be_found_in_time_fails(tmp_path, name):
    with pytest.raises(RowmillError, match="takes too long to match"):
        read(tmp_path, ReGrammar, NEAR_MISS, f'names="a" {name}="{SLOW}"')
