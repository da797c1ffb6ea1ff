import gzip
import io
import sys
import warnings

import numpy as np
import pytest
from astropy.io import fits

from rowmill.descriptors.grammars.fits import FitsProdGrammar, FitsTableGrammar
from rowmill.model.errors import RowmillError
from tests.descriptors.reading import opened, read
from tests.descriptors.support import imported


def file_of(*hdus):
    fits.HDUList(list(hdus)).writeto(out := io.BytesIO())
    return out.getvalue()


def table_of(*columns):
    return file_of(fits.PrimaryHDU(), fits.BinTableHDU.from_columns(list(columns)))


IMAGE = file_of(
    fits.PrimaryHDU(
        np.zeros((2, 2), "i2"), fits.Header({"DATE-OBS": "2020", "AIRMASS": 12345, "BLANKED": None})
    ),
    fits.ImageHDU(np.ones((2, 2), "i2"), name="SCI"),
)
TABLE = table_of(fits.Column("RA", "J", array=[1, -9], null=-9), fits.Column("s", "3A", array=["xyz", "b "]))


@pytest.mark.parametrize("data", [IMAGE, gzip.compress(IMAGE), IMAGE[:2880]], ids=["plain", "gzip", "header"])
def test_header_cards_are_one_record(tmp_path, data):
    (row,) = read(tmp_path, FitsProdGrammar, data).rows
    assert (row["DATE_OBS"], row["BLANKED"], row["header_"]["DATE-OBS"]) == ("2020", None, "2020")


def test_hdus_are_open_while_their_record_is_in_use(tmp_path):
    records, _, _ = opened(tmp_path, FitsProdGrammar, IMAGE, 'qnd="False" hdu="1" hdusField="all"')
    _, _, row = next(records)
    assert (row["EXTNAME"], row["all"][1].data.sum()) == ("SCI", 4)
    assert list(records) == []
    assert row["all"].fileinfo(0)["file"].closed


@pytest.mark.parametrize(
    ("data", "attributes", "detail"),
    [
        (b"", "", "does not begin with a header"),
        (IMAGE[:300], "", "has no END"),
        (gzip.compress(IMAGE)[:40], "", "ended before"),
        (b"text", 'qnd="False"', "SIMPLE"),
        (IMAGE, 'qnd="False" hdu="5"', "no HDU 5; the last is 1"),
    ],
    ids=["empty", "cut", "cut gzip", "text", "no such HDU"],
)
def test_unreadable_image_is_a_fault(tmp_path, data, attributes, detail):
    assert detail in read(tmp_path, FitsProdGrammar, data, attributes).faults[1]


@pytest.mark.parametrize(
    ("old", "new", "key", "value", "topic"),
    [
        (b"12345", b"1 x45", "AIRMASS", "1 x45", "standard"),
        (b"2020", b"20\xe40", "DATE_OBS", "20?0", "ASCII"),
    ],
)
def test_broken_card_is_mended_and_noted(tmp_path, old, new, key, value, topic):
    result = read(tmp_path, FitsProdGrammar, IMAGE.replace(old, new))
    assert result.rows[0][key] == value
    assert result.notes.under(topic)


@pytest.mark.parametrize(("mentioned", "value"), [([], 12345), (["DATE_OBS"], None)])
def test_card_finds_a_lower_case_key_unless_the_descriptor_spells_keywords(tmp_path, mentioned, value):
    (row,) = read(tmp_path, FitsProdGrammar, IMAGE, wanted=["airmass"], mentioned=mentioned).rows
    assert row.get("airmass") == value


def test_table_rows_have_numbers_plain_raw_records_and_a_note_of_tnull(tmp_path):
    result = read(tmp_path, FitsTableGrammar, TABLE, wanted=["ra"])
    assert result.items[1] == (2, {"RA": -9, "s": "b"}, {"RA": -9, "ra": -9, "s": "b"})
    assert result.notes.under("TNULL") == ["RA (-9)"]


def test_long_table_is_whole_across_slices(tmp_path):
    numbers = np.arange(300)
    data = table_of(
        fits.Column("wide", "1000D", array=np.repeat(numbers, 1000).reshape(300, 1000)),
        fits.Column("ragged", "PJ()", array=[[n] * (n % 3) for n in numbers]),
        fits.Column("unsigned", "I", bzero=32768, array=numbers.astype("u2")),
    )
    result = read(tmp_path, FitsTableGrammar, data, 'nanIsNULL="True"')
    seen = [(row["wide"][-1], list(row["ragged"]), row["unsigned"]) for row in result.rows]
    assert seen == [(n, [n] * (n % 3), n) for n in range(300)]
    assert result.lines == list(range(1, 301))


def test_undecodable_text_costs_one_row(tmp_path):
    result = read(tmp_path, FitsTableGrammar, TABLE.replace(b"xyz", b"x\xe9z"))
    assert (result.faults, result.rows) == ({1: "s: neither ASCII nor UTF-8"}, [{"RA": -9, "s": "b"}])


def test_table_without_rows_has_no_records(tmp_path):
    assert read(tmp_path, FitsTableGrammar, table_of(fits.Column("a", "J", array=[]))).items == []


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (IMAGE, "HDU 1 is not a table"),
        (TABLE[: 2 * 2880 + 8], "cut short"),
        (b"text", "in cannot be read as"),
    ],
    ids=["image", "cut", "text"],
)
def test_unreadable_table_fails_with_its_cause(tmp_path, data, message):
    with pytest.raises(RowmillError, match=message):
        read(tmp_path, FitsTableGrammar, data)


@pytest.mark.parametrize("kind", [FitsProdGrammar, FitsTableGrammar])
def test_missing_astropy_names_the_extra(tmp_path, monkeypatch, kind):
    class Absent:
        def find_spec(self, name, *_):
            if name == "astropy":
                raise ModuleNotFoundError(name, name=name)

    for name in [name for name in sys.modules if name.startswith("astropy") or name.endswith("fits_values")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setattr(sys, "meta_path", [Absent(), *sys.meta_path])
    with pytest.raises(RowmillError, match=r"install rowmill\[astro\]"):
        read(tmp_path, kind, TABLE)


def mapped(expression, kind="double precision"):
    data = table_of(
        fits.Column("e", "E", array=[0.1]),
        fits.Column("zero", "E", array=[0]),
        fits.Column("v", "2E", array=[[0.1, 0.2]]),
        fits.Column("b", "2B", array=[[200, 3]]),
        fits.Column("i", "2I", array=[[30000, 3]]),
    )
    text = f"""<table id="t"><column name="a" type="{kind}"/></table>
        <data id="import"><sources>in.fits</sources><fitsTableGrammar/>
        <make table="t"><rowmaker><map key="a">{expression}</map></rowmaker></make></data>"""
    return imported(text, {"in.fits": data})


@pytest.mark.parametrize(
    ("expression", "kind", "value"),
    [
        ("@e", "real", 0.10000000149011612),
        ("-@e", "double precision", -0.10000000149011612),
        ("@e / @e", "integer", 1),
        ("[@e, @zero]", "real[]", [0.10000000149011612, 0]),
        ("@v * 2", "real[]", [0.20000000298023224, 0.4000000059604645]),
        ("@v[0] * 3", "real", 0.30000000447034836),
        ("@v.mean() * 3", "real", 0.45000001788139343),
        ("@b[0] * 100", "integer", 20000),
        ("@b[0] - 201", "integer", -1),
        ("max(@i) * 2", "integer", 60000),
    ],
)
def test_narrow_numbers_compute_and_are_stored_as_in_dachs(expression, kind, value):
    assert mapped(expression, kind).rows == {"t": [{"a": value}]}


def test_division_by_zero_is_an_infinity_and_its_warning_is_in_the_summary(recwarn):
    before = warnings.showwarning
    result = mapped("1 / @zero")
    assert result.rows == {"t": [{"a": "Infinity"}]}
    assert "warning: divide by zero" in result.notes
    assert not recwarn
    assert warnings.showwarning is before
