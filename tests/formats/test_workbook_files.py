"""Workbook files of every kind and origin: those that are read, and those that are refused by name."""

import io
import resource
import struct
import zipfile
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path

import openpyxl
import pytest
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st
from xlwt.CompoundDoc import XlsDoc

import rowmill
from tests.formats.test_workbook import TABLE, ods, xls, xlsx
from tests.support import running
from tests.support.odd_workbooks import ODD, ROWS, SHEET, edited, parts, prefixed, zipped
from tests.support.tables import loaded, refusal
from tests.support.xlsb import xlsb

RECORDS = [
    {"name": "Åsa", "count": 12, "due": "2024-01-31"},
    {"name": "Bo", "count": Decimal("1.5"), "due": "2024-02-29"},
]


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.mark.parametrize("oddity", ODD)
def test_a_workbook_from_another_program_is_read(oddity):
    made = ODD[oddity]()
    result = loaded(made if isinstance(made, bytes) else zipped(made), "in.xlsx")
    assert (result.records, result.rejects) == (RECORDS, [])


@pytest.mark.parametrize("name", ["in.xls", "in.xltx", "in.xltm", "in.xlsb", "in.ods"])
def test_the_content_tells_the_kind_whatever_the_ending(name):
    assert loaded(zipped(parts()), name).records == RECORDS


def test_a_workbook_without_styles_has_numbers_for_dates():
    members = {name: text for name, text in parts().items() if "styles" not in name}
    assert [each["due"] for each in loaded(zipped(members), "in.xlsx").records] == [45322, 45351]


@pytest.mark.parametrize("date_1904", [False, True])
def test_xlsb_is_read(date_1904):
    sheets = {
        "old": TABLE,
        "Größe": [*ROWS, ["Cy", "#DIV/0!"]],
        "more": [["a", "b"], [True, datetime(2024, 1, 2, 3)]],
    }
    content = xlsb(sheets, date_1904=date_1904, hidden=["old"])
    result = loaded(content, "in.xlsb")
    assert (result.records, result.faults) == (RECORDS, [(4, "the cell is an error")])
    assert loaded(content, "in.xlsb", sheet=3).records == [{"a": True, "b": "2024-01-02T03:00:00"}]


@pytest.mark.parametrize(
    "spelt",
    [
        lambda members: members,
        prefixed,
        lambda members: edited(SHEET, r' r="\w+"', "", members),
        lambda members: edited(SHEET, "><", ">\n<", members),
        lambda members: edited(SHEET, "><f>", ' t="str"><f>', members),
    ],
    ids=["plain", "prefixes", "no references", "indented", "typed as text"],
)
def test_a_formula_without_a_value_is_found_however_it_is_spelt(spelt):
    result = loaded(zipped(spelt(edited(SHEET, "<v>1.5</v>", "<f>B2&lt;3</f>"))), "in.xlsx")
    assert [(each["line"], each["field"], each["detail"]) for each in result.rejects] == [
        (3, "count", "=B2<3")
    ]


def test_a_formula_that_gave_empty_text_is_null():
    members = edited(SHEET, "><v>1.5</v>", ' t="str"><f>""</f><v></v>')
    assert loaded(zipped(members), "in.xlsx").records[1]["count"] is None


def test_a_date_before_1900_does_not_become_midnight():
    result = loaded(xlsx(data=[["n", "born"], [-1, date(1890, 5, 6)], [-2, date(1990, 5, 6)]]))
    assert result.records == [{"n": -2, "born": "1990-05-06"}] and "negative date" in result.faults[0][1]


def dated_xls(rows):
    book, style = xlwt.Workbook(), xlwt.easyxf(num_format_str="YYYY-MM-DD")
    book.add_sheet("empty")
    sheet = book.add_sheet("data")
    for number, row in enumerate(rows):
        for column, value in enumerate(row):
            sheet.write(number, column, value, *[style] * isinstance(value, date | time))
    book.save("in.xls")
    return Path("in.xls").read_bytes()


@pytest.mark.parametrize("make", [dated_xls, lambda rows: xlsb({"data": rows})], ids=["xls", "xlsb"])
def test_a_date_before_1900_is_a_reject_in_a_binary_workbook(make):
    rows = [["n", "born"], [-1, date(1890, 5, 6)], [-2, time(0)], [-3, datetime(1850, 1, 2, 3, 4)]]
    rows += [["x", date(1890, 5, 6)], ["y", datetime(1890, 5, 6, 12)], [-4, date(1990, 5, 6)]]
    result = loaded(make(rows), "in.xls")
    assert result.records == [{"n": -2, "born": "00:00:00"}, {"n": -4, "born": "1990-05-06"}]
    assert [fault[0] for fault in result.faults if "negative date" in fault[1]] == [2, 4, 5, 6]


def test_a_formula_without_a_value_is_a_reject_in_xls():
    result = loaded(xls([["n", "twice"], [1, 2], [2, xlwt.Formula("A3*2")]]))
    assert result.records == [{"n": 1, "twice": 2}] and "never calculated" in result.faults[0][1]


def test_a_formula_without_a_value_is_a_reject_in_ods():
    members = members_of(ods(TABLE))
    row = b'<table:table-row><table:table-cell table:formula="of:=1+1"/></table:table-row></table:table>'
    members["content.xml"] = members["content.xml"].replace(b"</table:table>", row)
    result = loaded(zipped(members), "in.ods")
    assert len(result.records) == 2 and "never calculated" in result.faults[0][1]


def test_a_stray_cell_far_down_takes_little_memory_and_keeps_its_line():
    book = openpyxl.Workbook()
    for row in [["a", "b"], [1, '<c r="A9">'], [], [2, date(1890, 5, 6)], [3, "=1+1"], [4, "x"]]:
        book.active.append(row)
    book.active["Z1048576"] = "#N/A"
    book.save("in.xlsx")
    cap = (500 << 20,) * 2
    result = running.rowmill(
        "load", "in.xlsx", "out.jsonl", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, cap)
    )
    assert result.returncode == 3, result.stderr
    assert [(each["a"], each["b"]) for each in running.read_jsonl("out.jsonl")] == [
        (1, '<c r="A9">'),
        (4, "x"),
    ]
    assert [each["line"] for each in running.read_jsonl("out.rejects.jsonl")] == [4, 5, 1_048_576]


def encrypted_xlsx():
    """Excel puts such a workbook in a compound file, as a stream of this name."""
    file, name = io.BytesIO(), "EncryptedPackage\0".encode("utf-16-le")
    XlsDoc().save(file, bytes(range(256)) * 16)
    start = file.getvalue().index("Workbook".encode("utf-16-le"))
    file.seek(start)
    file.write(name.ljust(64, b"\0") + struct.pack("<H", len(name)))
    return file.getvalue()


def encrypted_xls():
    file = io.BytesIO()
    begin = struct.pack("<4H12x", 0x809, 16, 0x600, 5)
    XlsDoc().save(file, begin + struct.pack("<5H", 0x2F, 6, 0, 1, 2) + bytes(range(256)) * 16)
    return file.getvalue()


def encrypted_ods():
    members, manifest = members_of(ods(TABLE)), "META-INF/manifest.xml"
    entry = b"<manifest:file-entry><manifest:encryption-data/></manifest:file-entry></manifest:manifest>"
    members[manifest] = members[manifest].replace(b"</manifest:manifest>", entry)
    return zipped(members | {"content.xml": bytes(range(256))})


@pytest.mark.parametrize("make", [encrypted_xlsx, encrypted_xls, encrypted_ods])
def test_a_workbook_with_a_password_is_refused_as_such(make):
    assert refusal(make(), "in.xlsx") == "in.xlsx has a password: save a copy without one"


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: b"", "it is empty"),
        (lambda: "a\tb\n1\t2\n".encode("utf-16"), "it is text"),
        (lambda: "\ufeff\n<TABLE><tr><td>1</td></tr></TABLE>", "it is HTML"),
        (lambda: "MIME-Version: 1.0\n\n<html>", "it is HTML"),
        (lambda: '<?xml version="1.0"?><Workbook><Table>', "it is XML"),
        (lambda: zipped(parts())[:-100], "it is cut short"),
        (lambda: zipped({"word/document.xml": "<a/>"}), "another kind of document"),
        (lambda: b"\x09\x04\x06\x00\x00\x00\x10\x00", "before Excel 5.0"),
        (
            lambda: zipped({name: text for name, text in parts().items() if name != SHEET}),
            "sheet1.xml is missing",
        ),
        (lambda: zipped(edited(SHEET, "45322", "-1e300")), "in.xls is a damaged workbook"),
        (lambda: zipped(edited(SHEET, '<row r="3".*', "")), "in.xls is a damaged workbook"),
    ],
)
def test_another_kind_of_file_is_refused_with_its_kind(make, cause):
    assert cause in refusal(make(), "in.xls")


def far_xlsx():
    members = parts()
    members[SHEET] = (
        '<worksheet><sheetData><row r="1048576"><c r="XFD1048576"><v>1</v></c></row></sheetData></worksheet>'
    )
    return zipped(members)


def far_ods():
    members = members_of(ods(TABLE))
    for name, what, count in ((b"row", b"rows", 500_000), (b"cell", b"columns", 8_000)):
        tag = b"<table:table-" + name
        members["content.xml"] = members["content.xml"].replace(
            tag, tag + b' table:number-%s-repeated="%d"' % (what, count)
        )
    return zipped(members)


def bomb(declared_size=None):
    """A sheet that says it has `declared_size` bytes, and has 100 MB."""
    data = bytearray(zipped(parts() | {SHEET: b" " * 100_000_000}))
    if declared_size:
        entry = data.rindex(SHEET.encode()) - 46
        struct.pack_into("<I", data, entry + 24, declared_size)
    return bytes(data)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (far_xlsx, "delete its stray cells"),
        (lambda: zipped(edited(SHEET, 'r="C3"', 'r="XFD1048576"')), "delete its stray cells"),
        (lambda: xlsb({"a": [[1], *[[]] * 9000, [None] * 16_000 + [1]]}), "delete its stray cells"),
        (far_ods, "delete its stray cells"),
        (lambda: bomb(4_000_000_000), "inflates to more than"),
        (lambda: bomb(1000), "Bad CRC"),
    ],
    ids=["one far cell", "xlsx", "xlsb", "ods", "bomb", "bomb with a false size"],
)
def test_a_workbook_past_a_limit_is_refused_in_little_memory(make, cause):
    running.write("in.xlsx", make())
    cap = (100 << 20,) * 2
    result = running.rowmill(
        "load", "in.xlsx", "out.jsonl", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, cap)
    )
    assert result.returncode == 1 and cause in result.stderr


@pytest.mark.parametrize("kind", ["xlsx", "xlsb", "ods", "xls"])
def test_damage_anywhere_gives_records_or_one_message(kind):
    makers = {
        "xlsx": lambda: zipped(parts()),
        "xlsb": lambda: xlsb({"a": ROWS}),
        "ods": lambda: ods(TABLE).read_bytes(),
    }
    members = {"": xls(TABLE).read_bytes()} if kind == "xls" else members_of(io.BytesIO(makers[kind]()))

    # Noise in a cell's binary address gives a sheet that is within the limit, but takes gigabytes.
    names = sorted(members.keys() - {"xl/worksheets/sheet1.bin"})

    @settings(max_examples=30, derandomize=True)
    @given(st.sampled_from(names), st.integers(0, 10_000), st.binary(min_size=1, max_size=4))
    def check(name, place, noise):
        content = bytearray(members[name])
        start = place % len(content)
        content[start : start + len(noise)] = noise
        Path("damaged.xlsx").write_bytes(zipped(members | {name: bytes(content)}) if name else content)
        try:
            rowmill.load("damaged.xlsx", "out.jsonl", overwrite=True, max_rejects="100%")
        except rowmill.RowmillError as error:
            assert "unexpected" not in str(error)

    check()
