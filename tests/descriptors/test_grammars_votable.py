import gzip
import io
from unittest.mock import patch

import pytest
from astropy.io.votable import from_table
from astropy.table import Table
from hypothesis import given, settings
from hypothesis import strategies as st

from rowmill.descriptors.grammars.votable import VoTableGrammar
from rowmill.model.errors import RowmillError
from tests.descriptors.reading import read

INT = '<FIELD name="n" datatype="int"/>'


def document(fields, data):
    return f"<VOTABLE><RESOURCE><TABLE>{fields}<DATA>{data}</DATA></TABLE></RESOURCE></VOTABLE>"


def cells(*rows):
    lines = ["\n<TR>" + "".join(f"<TD>{cell}</TD>" for cell in row) + "</TR>" for row in rows]
    return f"<TABLEDATA>{''.join(lines)}</TABLEDATA>"


@pytest.mark.parametrize(
    ("field", "cell", "value"),
    [
        ('datatype="float"', "0.1", 0.1),
        ('datatype="double" arraysize="2"', "1 NaN", [1.0, None]),
        ('datatype="int" arraysize="2x*"', "1 2 3 4", [[1, 2], [3, 4]]),
        ('datatype="char" arraysize="2x*"', "abcd", ["ab", "cd"]),
        ('datatype="bit" arraysize="3"', "101", [1, 0, 1]),
        ('datatype="floatComplex"', "1 2", 1 + 2j),
        ('datatype="boolean" arraysize="*"', "T false ?", [True, False, None]),
    ],
)
def test_cell_has_its_fields_type(tmp_path, field, cell, value):
    data = document(f'<FIELD name="x" {field}/>', cells([cell]))
    assert read(tmp_path, VoTableGrammar, data).rows == [{"x": value}]


def test_names_become_the_identifiers_that_dachs_makes(tmp_path):
    names = {"_r": "_r", "B-V": "BxV", "2M": "col_2M", "ra": "ra", "RA": "RA_", "": "field5"}
    fields = "".join(f'<FIELD name="{name}" datatype="int"/>' for name in names)
    (row,) = read(tmp_path, VoTableGrammar, document(fields, cells(range(6)))).rows
    assert list(row) == list(names.values())


def test_field_in_another_spelling_finds_its_key(tmp_path):
    data = document('<FIELD name="Obs ID" datatype="int"/>', cells([7]))
    assert read(tmp_path, VoTableGrammar, data, wanted=["obs_id"]).rows[0]["obs_id"] == 7


def test_bad_cell_and_wrong_width_are_faults_on_their_lines(tmp_path):
    result = read(tmp_path, VoTableGrammar, gzip.compress(document(INT, cells(["x"], [1, 2], [3])).encode()))
    assert result.faults == {2: 'n: invalid int ("x")', 3: "has 2 cells, the table has 1"}
    assert result.items[2] == (4, {"n": "3"}, {"n": 3})


def test_later_tables_and_an_overflow_are_noted(tmp_path):
    more = f'<TABLE>{INT}<DATA>{cells([2])}</DATA></TABLE><INFO name="QUERY_STATUS" value="OVERFLOW"/>'
    result = read(tmp_path, VoTableGrammar, document(INT, cells([1])).replace("</RES", more + "</RES"))
    assert result.rows == [{"n": 1}]
    assert (result.notes.under("after"), result.notes.under("query")) == (["in, line 2"], ["OVERFLOW in in"])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (document(INT, cells([1]))[:-30], "cut short"),
        ("<html/>", "begins with <html>"),
        (document('<FIELD name="n" datatype="huge"/>', ""), "unknown datatype"),
        (document(INT, '<BINARY><STREAM encoding="base64">AAAAAQAA</STREAM></BINARY>'), "inside row 2"),
        (document(INT, '<BINARY><STREAM href="other.bin"/></BINARY>'), "only TABLEDATA"),
    ],
)
def test_unreadable_document_fails_with_its_cause(tmp_path, data, message):
    with pytest.raises(RowmillError, match=message):
        read(tmp_path, VoTableGrammar, data)


@settings(max_examples=30)
@given(
    rows=st.lists(
        st.tuples(
            st.integers(-(2**63), 2**63 - 1),
            st.floats(allow_nan=False),
            st.text("a<&é", min_size=1, max_size=5),
        ),
        min_size=1,
        max_size=5,
    ),
    form=st.sampled_from(["tabledata", "binary", "binary2"]),
)
def test_what_astropy_writes_is_read_back(tmp_path_factory, rows, form):
    from_table(Table(rows=rows, names=list("ifs"))).to_xml(out := io.BytesIO(), tabledata_format=form)
    with patch("rowmill.connectors.files.stream.BLOCK", 7):
        result = read(tmp_path_factory.getbasetemp(), VoTableGrammar, out.getvalue())
    assert [tuple(row.values()) for row in result.rows] == rows
