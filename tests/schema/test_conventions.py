"""A column has one decimal mark, and one order of day and month."""

from decimal import Decimal

import polars as pl
import pytest

from rowmill.model.errors import RowmillError
from rowmill.model.schema import Field
from rowmill.schema.caster import Caster
from rowmill.schema.casts import Cells
from rowmill.schema.conventions import Conventions
from tests.support.tables import loaded, schema


def read(settings, *cells):
    result = loaded("n;a\n" + "".join(f"x;{cell}\n" for cell in cells), schema=schema(a=settings))
    return [record["a"] for record in result.records], result.faults


@pytest.mark.parametrize("settings", [{}, {"scale": 3}, {"bareNumber": False}, {"floatNumber": True}])
@pytest.mark.parametrize(
    "comma", ["12,5", "1.234,50", "0,125", "1 234,567", "1.234.567", "1,5E+01", "-3,25", "12,50 €", "12,-"]
)
def test_a_decimal_comma_rejects_what_may_be_thousands_before_and_after_it(settings, comma):
    values, faults = read({"type": "number", **settings}, "2.500", comma, "(3.141)", "7")
    assert [line for line, reason in faults if "set decimalChar" in reason] == [2, 4]
    assert values[-1] == 7


@pytest.mark.parametrize("other", ["1.25", "1,234.5", "1,234,567", "1,234", "see rows 1,2"])
def test_without_a_decimal_comma_the_point_is_a_decimal_point(other):
    values, _ = read("number", "2.500", other, "3.141")
    assert (values[0], values[-1]) == (Decimal("2.5"), Decimal("3.141"))


def test_a_point_that_cannot_group_thousands_is_read_beside_a_decimal_comma():
    assert read("number", "0.500", "1234.500", "1,5") == ([0.5, 1234.5, 1.5], [])


def test_decimal_char_settles_the_column():
    assert read({"type": "number", "decimalChar": ","}, "1.234,50", "2.500") == ([1234.5, 2500], [])
    assert read({"type": "number", "decimalChar": "."}, "12,5", "2.500")[0] == [2.5]


def test_a_json_number_is_never_in_doubt():
    result = loaded('{"a":2.500}\n{"a":"12,5"}\n{"a":"2.500"}', "in.jsonl", schema=schema(a="number"))
    assert result.records == [{"a": 2.5}, {"a": 12.5}] and [line for line, _ in result.faults] == [3]


@pytest.mark.parametrize("cell", ["12,-", "12.-", "EUR 12,--"])
def test_a_dash_in_place_of_the_cents_is_not_a_minus_sign(cell):
    assert read({"type": "number", "bareNumber": False}, cell, "12-")[0] == [-12]


@pytest.mark.parametrize(("kind", "clock"), [("date", ""), ("datetime", " 10:00")])
def test_a_date_against_the_order_of_its_column_is_rejected(kind, clock):
    cells = ["25/04/2024", "04/25/2024", "4/26/2024", "04/04/2024", "2024-04-27"]
    values, faults = read(kind, *(cell + clock for cell in cells))
    assert [value[5:10] for value in values] == ["04-25", "04-26", "04-04", "04-27"]
    assert [(line, "set format" in reason) for line, reason in faults] == [(2, True)]


@pytest.mark.parametrize(
    ("kind", "first", "later"), [("number", "12,5", "2.500"), ("date", "25/04/2024", "04/25/2024")]
)
def test_what_an_earlier_batch_showed_rejects_a_later_cell(kind, first, later):
    caster, field, run = Caster(), Field("a", kind), Conventions()
    assert not caster.cast(field, Cells(pl.Series([first])), run.add)[1]
    assert caster.cast(field, Cells(pl.Series([later])), run.add)[1]


@pytest.mark.parametrize(
    ("kind", "first", "later"),
    [("number", "12,5", "2.500"), ("number", "2.500", "12,5"), ("date", "25/04/2024", "04/25/2024")],
)
def test_batches_that_were_cast_apart_and_disagree_are_an_error(kind, first, later):
    field, run = Field("a", kind), Conventions()
    Caster().cast(field, Cells(pl.Series([first])), run.add)
    with pytest.raises(RowmillError, match=r"the column a has .* set (decimalChar|format)"):
        Caster().cast(field, Cells(pl.Series([later])), run.add)
