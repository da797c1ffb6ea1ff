"""What is written reads back with as many records, or is rejected."""

import csv
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rowmill
from tests.support.running import read_jsonl, write
from tests.support.tables import loaded


@pytest.mark.parametrize(("ending", "separator"), [("csv", ","), ("tsv", "\t")])
@pytest.mark.parametrize("names", ["a", "abc"])
@pytest.mark.parametrize("value", ["x", 7])
def test_a_record_with_no_values_reads_back_from_csv(ending, separator, names, value):
    records = [dict.fromkeys(names, each) for each in (None, value, None, None)]
    rowmill.load(records, f"t.{ending}")
    expected = [dict.fromkeys(names, each) for each in ("", str(value), "", "")]
    assert loaded(Path(f"t.{ending}")).records == expected
    with open(f"t.{ending}", newline="") as file:
        assert list(csv.DictReader(file, delimiter=separator)) == expected


@pytest.mark.parametrize("nothing", [None, "", " \n"])
def test_a_record_with_no_values_is_rejected_by_a_workbook(nothing):
    report = rowmill.load([{"a": "x", "b": 1}, {"a": nothing, "b": None}, {"a": None, "b": 0}], "t.xlsx")
    assert [each["line"] for each in read_jsonl(report.reject_file)] == [2]
    assert len(loaded(Path("t.xlsx")).records) == report.delivered == 2


@pytest.mark.parametrize("ending", ["csv", "tsv", "xlsx", "vot"])
def test_records_with_no_fields_are_rejected_by_a_table(ending):
    report = rowmill.load(write("in.jsonl", "{}\n{}\n"), f"t.{ending}", max_rejects="100%")
    assert report.delivered == 0
    assert [(each["line"], each["raw"]) for each in read_jsonl(report.reject_file)] == [(1, "{}"), (2, "{}")]


def test_a_lone_column_without_a_name_costs_no_record():
    records = [{"": "x"}, {"": "y"}]
    rowmill.load(records, "t.csv")
    assert loaded(Path("t.csv")).records == [{"column_1": "x"}, {"column_1": "y"}]
    with pytest.raises(rowmill.RowmillError, match="no column has a name"):
        rowmill.load(records, "t.xlsx")


CELLS = st.sampled_from([None, "", " ", "\t", "\n", '"', ",", ";", "\x1a", "\xa0", "x", "a, b", "7"])


@settings(max_examples=100)
@given(st.data(), st.integers(1, 3), st.sampled_from(["csv", "tsv", "xlsx"]))
def test_every_delivered_record_is_read_again(data, width, ending):
    record = st.fixed_dictionaries(dict.fromkeys(["id", "name", "city"][:width], CELLS))
    records = data.draw(st.lists(record, min_size=1, max_size=5))
    written = rowmill.load(records, f"t.{ending}", overwrite=True, max_rejects="100%")
    assert written.delivered + written.rejected == len(records)
    assert loaded(Path(f"t.{ending}"), allow_shrink=True).report.read == written.delivered
