"""`--source-column` says where each record came from."""

import zipfile

import openpyxl
import polars as pl
import pytest

import rowmill
from tests.support import running
from tests.support.bursts import Bursts, rejected_lines
from tests.support.running import read_jsonl, write
from tests.support.tables import loaded, schema


@pytest.mark.parametrize(
    ("ending", "text"), [("csv", "id\n{0}\nx\n{0}\n"), ("jsonl", '{{"id":{0}}}\n{{\n{{"id":{0}}}\n')]
)
def test_small_files_that_share_a_batch_keep_their_own_names(ending, text):
    for number in range(5):
        write(f"in{number}.{ending}", text.format(number))
    records = loaded([f"in*.{ending}"], schema=schema(id="integer"), source_column="file").records
    assert records == [{"id": number // 2, "file": f"in{number // 2}.{ending}"} for number in range(10)]


def test_members_and_sheets_are_named():
    with zipfile.ZipFile("in.zip", "w") as archive:
        archive.writestr("a/one.csv", "id\n1\n")
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("Late")):
        sheet.append(["id", "n"])
        sheet.append([1, 2])
    book.save("in.xlsx")
    assert [row["at"] for row in rowmill.read("in.zip", source_column="at")] == ["in.zip/a/one.csv"]
    assert [row["at"] for row in rowmill.read("in.xlsx", sheet="*", source_column="at")] == [
        "in.xlsx sheet Sheet",
        "in.xlsx sheet Late",
    ]


def test_a_name_of_digits_stays_text():
    running.rowmill(
        "load", write("2026", "id\n1\n"), "out.parquet", "--format", "csv", "--source-column", "file"
    )
    assert pl.read_parquet("out.parquet").rows() == [(1, "2026")]


@pytest.mark.parametrize("setting", ["source-column: file", "steps: [source-column: file]"])
def test_a_pipeline_file_has_it_as_a_setting_and_as_a_step(setting):
    write("in.csv", "id\n1\n")
    rowmill.read_pipeline(write("p.yaml", f"source: in.csv\nsink: out.jsonl\n{setting}\n")).run()
    assert read_jsonl("out.jsonl") == [{"id": "1", "file": "in.csv"}]


def test_a_field_of_that_name_is_an_error_but_no_message_ends_a_run():
    with pytest.raises(rowmill.RowmillError, match=r"in\.csv already have a field file"):
        rowmill.load(write("in.csv", "id,File\n1,2\n"), "out.csv", source_column="file")
    report = rowmill.load(Bursts([{"id": 1}, {"file": None}]), "out.jsonl", source_column="file")
    assert (report.delivered, rejected_lines(report)) == (1, [2])


def test_a_schema_may_declare_the_field():
    records = loaded("id\n1\n", schema=schema(file="string", id="integer"), source_column="file").records
    assert records == [{"file": "in.csv", "id": 1}]
