from datetime import date, datetime, time
from math import inf, isnan, nan

import pytest
from astropy.io import votable
from hypothesis import given
from hypothesis import strategies as st

import rowmill
from tests.support.declared import Declaring, table
from tests.support.running import read_jsonl, write
from tests.support.tables import schema


def read(name="out.vot"):
    return votable.parse_single_table(name, verify="exception")


def written(kind, cells, **settings):
    source = Declaring([table("t", {"c": kind}, **settings)], *(("t", [(cell,)]) for cell in cells))
    report = rowmill.load(source, "out.vot", overwrite=True)
    return read(), report


@pytest.mark.parametrize(
    ("kind", "cells", "datatype", "arraysize"),
    [
        ("smallint", [0, None, -32768], "short", None),
        ("integer", [None, 2**31 - 1], "int", None),
        ("bigint", [2**63 - 1, None], "long", None),
        ("real", [0.1, None, inf, -inf, 1e-300], "double", None),
        ("boolean", [True, None, False], "boolean", None),
        ("text", ["<a> & 'b' ]]>", "two\r\nlines"], "char", "*"),
        ("text", ["plain", "雪"], "unicodeChar", "*"),
    ],
)
def test_astropy_reads_each_value_and_null_back(kind, cells, datatype, arraysize):
    found, _ = written(kind, cells)
    assert (found.fields[0].datatype, found.fields[0].arraysize) == (datatype, arraysize)
    assert found.array["c"].tolist() == cells


@pytest.mark.parametrize(
    ("kind", "cell", "text", "xtype"),
    [
        ("timestamp", datetime(2024, 1, 2, 3, 4, 5, 6), "2024-01-02T03:04:05.000006", "timestamp"),
        ("date", date(2024, 1, 2), "2024-01-02", "timestamp"),
        ("time", time(3, 4), "03:04:00", None),
    ],
)
def test_times_are_iso_text(kind, cell, text, xtype):
    found, _ = written(kind, [cell])
    assert (found.array["c"][0], found.fields[0].xtype) == (text, xtype)


@pytest.mark.parametrize(
    ("kind", "cells", "arraysize", "expected"),
    [
        ("real[]", [[1.5, -inf], [], None, [None]], "*", [[1.5, -inf], [], [], [None]]),
        ("integer[][]", [[[1, 2, 3], [4, 5, 6]], [[7, 8, 9]]], "3x*", None),
        ("boolean[]", [[True, None, False]], "*", None),
        ("bytea", [b"\0a"], "*", [[0, 97]]),
    ],
)
def test_arrays_keep_their_shape(kind, cells, arraysize, expected):
    found, _ = written(kind, cells)
    assert found.fields[0].arraysize == arraysize
    assert [cell.tolist() for cell in found.array["c"].data] == (expected or cells)


@pytest.mark.parametrize(
    ("kind", "cell", "text"),
    [
        ("text[]", ["a b", "é"], '["a b","é"]'),
        ("integer[]", [1, None], "[1,null]"),
        ("real[][]", [[nan], []], '[["NaN"],[]]'),
    ],
)
def test_arrays_that_votable_cannot_hold_are_json_and_the_summary_says_so(kind, cell, text):
    found, report = written(kind, [cell])
    assert found.array["c"][0] == text and "JSON text: c" in report.notes[0]


def test_a_point_has_its_annotations_and_fixed_size():
    annotations = {"c": {"xtype": "point", "ucd": "pos.eq"}}
    found, _ = written("double precision[]", [[10.0, 20.0], None], annotations=annotations)
    assert (found.fields[0].arraysize, found.fields[0].xtype, found.fields[0].ucd) == ("2", "point", "pos.eq")
    assert found.array["c"].tolist() == [[10.0, 20.0], [None, None]]


def test_params_are_in_the_file_and_not_beside_it(tmp_path):
    params = {"n": 3, "x": nan, "s": 'é "<', "when": datetime(2024, 1, 2), "none": None, "pos": [1, 2.5]}
    rowmill.load(Declaring([table("t", params=params)]), "out", output_format="votable")
    found = {each.name: each.value for each in read("out/t.vot").params}
    assert isnan(found.pop("x")) and found.pop("pos").tolist() == [1, 2.5]
    assert found == {"n": 3, "s": 'é "<', "when": "2024-01-02T00:00:00", "none": ""}
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["t.vot"]


def test_a_schema_gives_types_units_and_descriptions():
    fields = schema(v={"type": "number", "unit": "km/s", "description": "a < b"}, n="integer")
    rowmill.load(write("in.csv", "v,n\n1.5,\n"), "out.vot", schema=fields)
    found = read()
    assert (str(found.fields[0].unit), found.fields[0].description) == ("km / s", "a < b")
    assert found.array.tolist() == [(1.5, None)]


def test_text_that_xml_cannot_hold_is_a_reject():
    report = rowmill.load(write("in.csv", "a,b\n1,x\x01\n2,y\n"), "out.vot")
    (reject,) = read_jsonl(report.reject_file)
    assert (reject["line"], reject["field"], reject["detail"], reject["raw"]) == (2, "b", "U+0001", "1,x\x01")
    assert read().array.tolist() == [(2, "y")]


@given(st.lists(st.text(), max_size=8))
def test_any_text_is_read_back_or_rejected(texts):
    records = [{"s": f"[{text}]"} for text in ["", *texts]]
    report = rowmill.load(records, "out.vot", overwrite=True, rejects="/dev/null")
    kept = [
        each["s"]
        for each in records
        if all(c in "\t\n\r" or (c >= " " and c not in "\ufffe\uffff") for c in each["s"])
    ]
    assert read().array["s"].tolist() == kept and report.delivered == len(kept)
