from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import openpyxl
import pytest
import xlwt
from odf import opendocument, table, text

import rowmill
from tests.support.running import read_jsonl, write
from tests.support.tables import loaded, refusal, schema

TABLE = [["id", "amount"], ["007", 1.5], ["008", 2]]
RECORDS = [{"id": "007", "amount": Decimal("1.5")}, {"id": "008", "amount": 2}]


def xlsx(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("in.xlsx")
    return Path("in.xlsx")


def xls(rows):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for number, row in enumerate(rows):
        for column, value in enumerate(row):
            if value == "#DIV/0!":
                sheet.row(number).set_cell_error(column, value)
            else:
                sheet.write(number, column, value)
    book.save("in.xls")
    return Path("in.xls")


def ods(rows):
    book, sheet = opendocument.OpenDocumentSpreadsheet(), table.Table(name="data")
    for row in rows:
        sheet.addElement(line := table.TableRow())
        for value in row:
            kind = (
                {"valuetype": "string"} if isinstance(value, str) else {"valuetype": "float", "value": value}
            )
            line.addElement(cell := table.TableCell(**kind))
            cell.addElement(text.P(text=str(value)))
            if value == "#DIV/0!":  # as LibreOffice saves it
                cell.setAttribute("formula", "of:=1/0")
                cell.setAttribute("stringvalue", "")
                cell.setAttrNS(
                    "urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0",
                    "value-type",
                    "error",
                )
    book.spreadsheet.addElement(sheet)
    book.save("in.ods")
    return Path("in.ods")


@pytest.mark.parametrize("make", [lambda rows: xlsx(data=rows), xls, ods], ids=["xlsx", "xls", "ods"])
def test_each_kind_is_read_and_an_error_cell_is_a_reject(make):
    result = loaded(make([["Report"], *TABLE, ["009", "#DIV/0!"]]))
    assert result.records == RECORDS
    assert [(each["line"], each["field"], each["detail"]) for each in result.rejects] == [
        (5, "amount", "#DIV/0!")
    ]


def test_a_table_may_stand_anywhere_on_its_sheet():
    rows = [
        [],
        [None, "Report"],
        [],
        *([None, None, *row] for row in [TABLE[0], TABLE[1], [], TABLE[2], ["x", "#N/A"]]),
    ]
    result = loaded(xlsx(data=rows))
    assert (result.records, result.faults[0][0]) == (RECORDS, 8)


def test_cells_keep_their_types():
    cells = [
        True,
        date(2026, 1, 31),
        datetime(2026, 1, 31, 10, 0, 1),
        time(1, 2),
        timedelta(hours=30),
        None,
        " a ",
    ]
    (record,) = loaded(xlsx(data=[list("abcdefg"), cells])).records
    assert list(record.values()) == [
        True,
        "2026-01-31",
        "2026-01-31T10:00:01",
        "01:02:00",
        "30:00:00",
        None,
        " a ",
    ]


def test_typed_cells_ignore_how_the_schema_spells_text():
    fields = schema(
        n={"type": "number", "scale": 2, "decimalChar": ",", "groupChar": "."},
        d={"type": "date", "format": "%d/%m/%Y"},
        code="string",
    )
    rows = [
        ["n", "d", "code"],
        [19.99 * 3, date(2026, 4, 3), 12345],
        ["1.234,5", "03/04/2026", "x"],
        [1.234, None, None],
    ]
    result = loaded(xlsx(data=rows), schema=fields)
    assert result.text.splitlines()[0] == '{"n":59.97,"d":"2026-04-03","code":"12345"}'
    assert result.records[1] == {"n": Decimal("1234.50"), "d": "2026-04-03", "code": "x"}
    assert result.faults == [(4, "has more than 2 decimal places")]


def test_a_late_text_cell_in_a_column_of_numbers_is_kept():
    rowmill.load(xlsx(data=[["a", "b"], *[[1, 2]] * 6000, [3, "n/a"]]), "out.csv")
    assert Path("out.csv").read_text().endswith("1,2\n3,n/a\n")


def test_a_formula_without_a_value_is_a_reject():
    result = loaded(xlsx(data=[*TABLE, ["009", "=B2*2"]]))
    assert result.records == RECORDS and "never calculated" in result.faults[0][1]


def test_the_sheet_is_the_one_named_or_the_first_with_the_table():
    book = xlsx(cover=[["About"], ["Nothing here"]], other=[["x", "y"], [1, 2]], Data=TABLE)
    assert loaded(book, sheet="data").records == loaded(book, sheet=3).records == RECORDS
    assert loaded(book, schema=schema(id="string", amount="number")).records[0] == RECORDS[0]
    result = loaded(book)
    assert result.records == [{"x": 1, "y": 2}] and "--sheet can name another: cover, Data" in result.notes
    assert "did you mean Data?" in refusal(book, sheet="dta")


def test_totals_are_rejected_or_dropped():
    book = xlsx(data=[*TABLE, ["Total", 3.5]])
    assert "--skip-footer" in loaded(book).faults[0][1]
    result = loaded(book, skip_footer=1)
    assert (result.records, result.report.dropped) == (RECORDS, 1)


def test_what_cannot_be_read_is_refused_by_name():
    assert "--format csv" in refusal("a,b\n1,2\n", "in.xls")
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "a", "stray"
    book.save("in.xlsx")
    assert "delete its stray cells" in refusal(Path("in.xlsx"))


def test_in_xlsx_output_text_stays_text():
    texts = [
        "=1+1",
        "+1",
        "@x",
        "{=A1}",
        "00123",
        "https://example.com",
        "<r><t>x</t></r>",
        " a\r\n",
        "_x000D_",
        "\x01",
    ]
    rowmill.load([{"=head": each, "n": 1} for each in texts], "out.xlsx")
    cells = [row[0] for row in openpyxl.load_workbook("out.xlsx").active]
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None)}
    assert [each["=head"] for each in loaded(Path("out.xlsx")).records] == texts


def test_xlsx_output_changes_no_value():
    fields = schema(i="integer", f="number", d="date", t="datetime")
    content = (
        "i,f,d,t\n12,0.30000000000000004,2026-01-31,2026-01-31 "
        "10:00\n9007199254740993,1,1899-01-01,2026-01-31T10:00+02:00\n"
    )
    rowmill.load(write("in.csv", content), "out.xlsx", schema=fields)
    assert list(openpyxl.load_workbook("out.xlsx").active.values)[1:] == [
        (12, 0.30000000000000004, datetime(2026, 1, 31), datetime(2026, 1, 31, 10)),
        ("9007199254740993", 1, "1899-01-01", "2026-01-31T10:00:00+02:00"),
    ]


def test_text_too_long_for_a_cell_is_a_reject():
    report = rowmill.load([{"a": "x"}, {"a": "x" * 40_000}], "out.xlsx")
    assert [(each["line"], len(each["raw"])) for each in read_jsonl(report.reject_file)] == [(2, 40_008)]


def test_midnight_among_times_is_a_time():
    rows = [["n", "t"], ["x", datetime(2026, 1, 1)], ["y", datetime(2026, 1, 1, 10, 30)]]
    assert [each["t"] for each in loaded(xlsx(data=rows)).records] == [
        "2026-01-01T00:00:00",
        "2026-01-01T10:30:00",
    ]


def test_an_error_cell_rejects_no_row_if_the_schema_leaves_its_column_out():
    book = xlsx(
        data=[["ID", "amount", "ratio"], ["007", 1.5, "#DIV/0!"], ["008", 2, "=B3*2"], ["#N/A", 3, 1]]
    )
    fields = schema(id="string", amount="number")
    result = loaded(book, schema=fields)
    assert (result.records, [line for line, _ in result.faults]) == (RECORDS, [4])
    assert [line for line, _ in loaded(book, schema=fields, extra_columns="keep").faults] == [2, 3, 4]


def test_exported_rejects_keep_a_repeated_header_as_it_was():
    result = loaded(xlsx(data=[["email", "email", "n"], ["a", "b", "#N/A"]]))
    rowmill.export_rejects(result.report.reject_file, "again.xlsx")
    assert next(openpyxl.load_workbook("again.xlsx").active.values) == ("email", "email", "n")
