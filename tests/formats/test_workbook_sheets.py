"""Several sheets in one load, headers of merged cells, and day numbers."""

import json
from pathlib import Path

import openpyxl
import pytest
import xlsxwriter
import xlwt
from odf import opendocument, table, text

import rowmill
from tests.engine.test_resume import crash
from tests.formats.test_workbook import ods, xlsx
from tests.support import running
from tests.support.running import read_jsonl, write
from tests.support.tables import in_sqlite, loaded, refusal, schema
from tests.support.xlsb import xlsb

JAN, FEB = [["id", "amount"], [1, 10]], [["February"], [], ["id", "amount"], [2, 20]]
BOTH = [{"id": 1, "amount": 10}, {"id": 2, "amount": 20}]
DUE = schema(n="integer", due="date")


def test_named_sheets_are_read_in_their_order_and_once():
    book = xlsx(Feb=FEB, other=[["x", "y"], [1, 2]], Jan=JAN)
    assert loaded(book, sheet=["jan", 1, "Feb"]).records == BOTH
    assert "no sheet Mar" in refusal(book, sheet=["Jan", "Mar"])


def test_the_flag_repeats_and_a_pipeline_file_takes_a_list():
    xlsx(Jan=JAN, Feb=FEB)
    write("p.yaml", "source:\n  path: in.xlsx\n  sheet: [Jan, Feb]\nsink: b.jsonl\n")
    running.rowmill("load", "in.xlsx", "a.jsonl", "--sheet", "Jan", "--sheet", "2")
    running.rowmill("run", "p.yaml")
    assert read_jsonl("a.jsonl") == read_jsonl("b.jsonl") == BOTH


def test_a_star_takes_the_table_that_most_sheets_have_and_names_the_others():
    book = xlsx(About=[["Sales"]], Rates=[["x", "y"], [1, 2]], Jan=JAN, Feb=FEB, Old=JAN, Spare=[])
    opened = openpyxl.load_workbook(book)
    opened["Old"].sheet_state = "hidden"
    opened.save(book)
    result = loaded(book, sheet="*")
    assert result.records == BOTH
    assert all(
        each in result.notes for each in ("table of sheet Jan: About, Rates", "name them: Old", ": Spare")
    )
    assert loaded(book, sheet="*", schema=schema(x="integer", y="integer")).records == [{"x": 1, "y": 2}]


def test_another_order_or_letter_case_is_the_same_table():
    rowmill.load(xlsx(Jan=JAN, Feb=[["Amount", "ID"], [20, 2]]), "out.csv", sheet="*")
    assert Path("out.csv").read_text() == "id,amount\n1,10\n2,20\n"


@pytest.mark.parametrize(
    ("header", "difference"),
    [("a b c d", "also has d"), ("a b", "lacks c"), ("a b cc", "lacks c")],
)
def test_a_sheet_that_nearly_has_the_table_stops_the_run_unless_it_is_named(header, difference):
    names = header.split()
    book = xlsx(Jan=[["a", "b", "c"], [1, 2, 3]], Feb=[names, [4] * len(names)])
    assert f"sheet Feb nearly has the table of sheet Jan, but {difference}." in refusal(book, sheet="*")
    assert loaded(book, sheet=["Jan", "Feb"]).records[1] == dict.fromkeys(names, 4)


def test_a_column_that_the_schema_leaves_out_makes_no_other_table():
    book = xlsx(Jan=JAN, Feb=[["id", "note", "amount"], [2, "x", 20]])
    result = loaded(book, sheet="*", schema=schema(id="integer", amount="integer"))
    assert result.records == BOTH and "outside the schema: note" in result.notes


def test_rejects_name_their_sheet_and_row_and_are_exported_together():
    book = xlsx(Jan=[*JAN, ["x", 11]], Feb=[["Amount", "id"], [21, "y"], [20, 2]])
    result = loaded(book, sheet="*", schema=schema(id="integer", amount="integer"))
    places = [(each["source"], each["line"]) for each in result.rejects]
    assert places == [("in.xlsx sheet Jan", 3), ("in.xlsx sheet Feb", 2)]
    rowmill.export_rejects(result.report.reject_file, "again.xlsx")
    assert list(openpyxl.load_workbook("again.xlsx").active.values) == [
        ("id", "amount"),
        ("x", 11),
        ("y", 21),
    ]


def test_the_ledger_knows_which_sheets_a_table_has_had():
    book, url = xlsx(Jan=JAN, Feb=FEB, Mar=JAN, Apr=JAN), "sqlite:///shop.db?table=t"
    for sheets in (["Jan", "Feb"], ["Feb", "Jan"], "Mar"):
        rowmill.load(book, url, sheet=sheets)
    for sheets in (["Apr", "feb"], "Jan", "*"):
        with pytest.raises(rowmill.RowmillError, match="may duplicate rows"):
            rowmill.load(book, url, sheet=sheets)
    assert in_sqlite("SELECT id FROM t") == [(1,), (2,), (1,)]


def test_a_run_that_is_killed_between_sheets_is_resumed():
    xlsx(Jan=[*JAN, ["x", 11]], Feb=[*FEB, ["y", 21]], Mar=[*JAN, ["z", 31]])
    write("schema.json", json.dumps(schema(id="integer", amount="integer")))
    command = ["load", "in.xlsx", "out.jsonl", "--sheet", "*", "--schema", "schema.json"]
    crash("engine.checkpoint.coordinator:CheckpointCoordinator:passed:3", *command)
    assert "resuming" in running.rowmill(*command, "--resume").stderr
    assert read_jsonl("out.jsonl") == [*BOTH, BOTH[0]]
    assert [each["source"][-3:] for each in read_jsonl("out.rejects.jsonl")] == ["Jan", "Feb", "Mar"]


def test_each_workbook_of_a_glob_gives_its_sheets():
    xlsx(Jan=JAN, Feb=FEB).rename("a.xlsx")
    xlsx(Mar=JAN).rename("b.xlsx")
    assert loaded(Path("*.xlsx"), sheet="*").records == [*BOTH, BOTH[0]]


GROUPED = [
    ["Store", "Spring", "", "", "Autumn", ""],
    ["", "Units", "Value", "Note", "Units", "Value"],
    list("abcdef"),
]
MERGES = [(0, 0, 1, 0), (0, 1, 0, 2), (0, 4, 0, 5)]


def merged_xlsx():
    with xlsxwriter.Workbook("in.xlsx") as book:
        sheet = book.add_worksheet()
        for merge in MERGES:
            sheet.merge_range(*merge, "")
        for number, row in enumerate(GROUPED):
            sheet.write_row(number, 0, row)
    return Path("in.xlsx")


def merged_xls():
    book = xlwt.Workbook()
    sheet = book.add_sheet("data", cell_overwrite_ok=True)
    for top, left, bottom, right in MERGES:
        sheet.merge(top, bottom, left, right)
    for number, row in enumerate(GROUPED):
        for column, value in enumerate(row):
            sheet.write(number, column, value)
    book.save("in.xls")
    return Path("in.xls")


def merged_ods():
    book, sheet = opendocument.OpenDocumentSpreadsheet(), table.Table(name="data")
    spans = {
        (top, left): {"numberrowsspanned": bottom - top + 1, "numbercolumnsspanned": right - left + 1}
        for top, left, bottom, right in MERGES
    }
    for number, row in enumerate(GROUPED):
        sheet.addElement(line := table.TableRow())
        for column, value in enumerate(row):
            line.addElement(cell := table.TableCell(valuetype="string", **spans.get((number, column), {})))
            cell.addElement(text.P(text=value))
    book.spreadsheet.addElement(sheet)
    book.save("in.ods")
    return Path("in.ods")


@pytest.mark.parametrize("make", [merged_xlsx, merged_xls, merged_ods])
def test_a_group_name_is_carried_only_across_the_cells_that_it_is_merged_over(make):
    (record,) = loaded(make(), header_row="1-2").records
    assert list(record) == ["Store", "Spring Units", "Spring Value", "Note", "Autumn Units", "Autumn Value"]


def test_without_merged_cells_a_group_name_reaches_the_next():
    assert "Spring Note" in loaded(xlsx(data=GROUPED), header_row="1-2").records[0]


def due(*cells):
    return [["n", "due"], *enumerate(cells)]


def test_day_numbers_are_dates_and_other_numbers_are_not():
    cells = [45322, "2024-02-01", 20240202, 2958465, 2024, 60, 0, -1, 202401, 45322.5, "45322", True]
    result = loaded(xlsx(data=due(*cells)), schema=DUE)
    assert [each["due"] for each in result.records] == [
        "2024-01-31",
        "2024-02-01",
        "2024-02-02",
        "9999-12-31",
    ]
    assert len(result.faults) == 8 and "has a time of day" in result.faults[5][1]
    assert loaded("n,due\n1,45322\n", schema=DUE).records == []


def test_a_fraction_of_a_day_is_its_time():
    result = loaded(
        xlsx(data=due(45322, 45322.75, 45322.4270949074)), schema=schema(n="integer", due="datetime")
    )
    assert [each["due"][8:] for each in result.records] == ["31T00:00:00", "31T18:00:00", "31T10:15:01"]


@pytest.mark.parametrize(
    ("settings", "number", "expected"),
    [
        ({"format": "%d/%m/%Y"}, 45322, "2024-01-31"),
        ({"format": "%y%j"}, 24031, "2024-01-31"),
        ({"missingValues": ["99999"]}, 99999, None),
    ],
)
def test_a_field_may_have_its_own_meaning_for_a_number(settings, number, expected):
    fields = schema(n="integer", due={"type": "date", **settings})
    assert loaded(xlsx(data=due(number)), schema=fields).records == [{"n": 0, "due": expected}]


def xlsx_1904(rows):
    book = openpyxl.load_workbook(path := xlsx(data=rows))
    book.epoch = openpyxl.utils.datetime.MAC_EPOCH
    book.save(path)
    return path


def xls_1904(rows):
    book = xlwt.Workbook()
    book.dates_1904, sheet = True, book.add_sheet("data")
    for number, row in enumerate(rows):
        for column, value in enumerate(row):
            sheet.write(number, column, value)
    book.save("in.xls")
    return Path("in.xls")


def ods_1904(rows):
    book = opendocument.load(path := ods(rows))
    book.spreadsheet.insertBefore(settings := table.CalculationSettings(), book.spreadsheet.firstChild)
    settings.addElement(null_date := table.NullDate())
    null_date.attributes[table.TABLENS, "date-value"] = "1904-01-01"
    book.save(path)
    return path


def xlsb_1904(rows):
    return Path(write("in.xlsb", xlsb({"data": rows}, date_1904=True)))


@pytest.mark.parametrize("make", [xlsx_1904, xls_1904, ods_1904, xlsb_1904])
def test_a_workbook_may_count_from_1904_and_so_do_its_exported_rejects(make):
    result = loaded(make([*due(43860), ["x", 43861]]), schema=DUE)
    assert result.records == [{"n": 0, "due": "2024-01-31"}]
    rowmill.export_rejects(result.report.reject_file, "again.xlsx")
    again = loaded(Path("again.xlsx"), schema=schema(n="string", due="date"))
    assert again.records == [{"n": "x", "due": "2024-02-01"}]
