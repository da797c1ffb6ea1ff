import json
import os
import re
import stat
from pathlib import Path

import openpyxl
import pytest

import rowmill
from tests.support import running
from tests.support.running import read_jsonl, write
from tests.support.tables import loaded, schema

FIELDS = schema(id="integer", name="string")


def test_show_groups_by_reason():
    report = rowmill.check(write("in.csv", "id,name\n1,a\nx,b\n3\ny,c\n"), schema=FIELDS)
    assert running.rowmill(
        "rejects", "show", report.reject_file, "--samples=1"
    ).stdout.decode().splitlines() == [
        "3 rejected from in.csv",
        "",
        "      2  id: not an integer",
        '         line 3 ("x")',
        "           x,b",
        "",
        "      1  has 1 field, the header has 2",
        "         line 4",
        "           3",
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("in.csv", 'Title\r\nName;ID;other\r\na;1;\r\n"b\nb";oops;kept\r\n'),
        ("in.jsonl", '{"id":1,"name":"a"}\n{"id":"oops","name":"b\\nb"}\n'),
        ("in.json", '[{"id":1,"name":"a"},\n{"id":"oops",\n"name":"b\\nb"}]'),
    ],
)
def test_rejects_are_exported_mended_and_loaded_again(name, content):
    first = loaded(content, name, schema=FIELDS)
    mend = Path(f"mend-{name}")
    result = running.rowmill("rejects", "export", first.report.reject_file, mend)
    assert (result.returncode, result.stderr) == (0, f"1 record -> {mend}\n")
    assert name != "in.json" or isinstance(json.loads(mend.read_text()), list)
    second = loaded(mend.read_text().replace("oops", "2"), mend.name, schema=FIELDS)
    assert first.records + second.records == [{"id": 1, "name": "a"}, {"id": 2, "name": "b\nb"}]


def test_a_workbooks_rejects_come_back_as_a_workbook():
    rowmill.load([{"id": "1", "name": "a"}, {"id": "oops", "name": "=1+1"}], "in.xlsx")
    rejects = rowmill.check("in.xlsx", schema=FIELDS).reject_file
    assert "ends in .xlsx" in running.rowmill("rejects", "export", rejects, "mend.csv").stderr
    rowmill.export_rejects(rejects, "mend.xlsx")
    sheet = openpyxl.load_workbook("mend.xlsx").active
    assert (list(sheet.values), sheet["B2"].data_type) == ([("id", "name"), ("oops", "=1+1")], "s")


def test_bytes_come_back_as_they_were_and_each_header_gets_its_file():
    inputs = [
        write("a.csv", b"id,name\n1,a\n2,caf\xe9\n"),
        write("b.csv", "name;id\nb;x\n"),
        write("c.jsonl", "bad"),
    ]
    done = rowmill.export_rejects(rowmill.check(inputs, schema=FIELDS).reject_file, "mend.csv")
    assert {name: Path(name).read_bytes() for name in done.files} == {
        "mend.csv": b"id,name\n2,caf\xe9\n",
        "mend.2.csv": b"name;id\nb;x\n",
        "mend.3.jsonl": b"bad\n",
    }


def test_export_says_when_part_of_a_record_was_delivered():
    split = rowmill.rowfilter(lambda row: ({**row, "id": part} for part in row["id"].split("|")))
    report = rowmill.check(write("in.csv", "id,name\n1|x,a\nx|y,b\n"), steps=[split], schema=FIELDS)
    assert len(read_jsonl(report.reject_file)) == 3
    result = running.rowmill("rejects", "export", report.reject_file, "-")
    assert result.stdout == b"id,name\n1|x,a\nx|y,b\n"
    assert re.search(r"part of 1 of these records was already delivered.*: line 2 of in\.csv$", result.stderr)


def test_export_says_when_another_sink_has_the_record():
    report = rowmill.load([{"a": "x"}, {"a": "x" * 40_000}], ["out.jsonl", "out.xlsx"])
    assert "already delivered" in rowmill.export_rejects(report.reject_file, "mend.jsonl").warnings[0]


def test_a_file_that_holds_no_rejects_is_refused():
    result = running.rowmill("rejects", "show", write("in.jsonl", '{"a": 1}'))
    assert result.returncode == 1 and "line 1: not a line of a reject file" in result.stderr


def test_the_page_is_whole_in_itself_and_keeps_text_as_text():
    content = "id,<b>name</b>\n1,<img src=x>\n5,<img src=x>\n<script>alert(1)</script>,b\n"
    rowmill.check(
        write("in.csv", content),
        schema={"fields": [{"name": "id", "type": "integer"}, {"name": "<b>name</b>"}]},
        report="r.html",
    )
    page = Path("r.html").read_text()
    assert not re.search(r"<(script|img|b|link)\b|https?://|url\(", page)
    words = " ".join(re.sub(r"<style>.*</style>|<[^>]*>", " ", page, flags=re.DOTALL).split())
    assert "Read 3 Delivered 2 Rejected 1" in words and "id: not an integer 4 1" in words
    assert "id integer 0 2 1 5" in words and "&lt;script&gt;alert(1)&lt;/script&gt;,b" in words
    assert stat.S_IMODE(os.stat("r.html").st_mode) == 0o600


def test_a_page_changes_no_record_and_is_written_for_a_failure_too():
    content = '{ "a": 1.10 }\n{"a": "x", "b": [1]}\n{"a": "\\ud800"}'
    assert loaded(content, "in.jsonl", report="r.html").text == content
    assert running.rowmill("check", "absent.csv", "--report", "r.html").returncode == 1
    assert "cannot read absent.csv" in Path("r.html").read_text()


def test_export_keeps_the_encoding_and_names_the_flags_to_leave_out():
    write("in.csv", "id,name\n1,a\nx,Müller\nTotal,1\n".encode("cp1252"))
    report = rowmill.check("in.csv", schema=FIELDS, encoding="cp1252", skip_footer=1)
    assert rowmill.export_rejects(report.reject_file, "mend.csv").warnings == [
        "load mend.csv without --skip-footer"
    ]
    assert Path("mend.csv").read_text("cp1252") == "id,name\nx,Müller\n"


@pytest.mark.parametrize("name", ["kept.csv.gz", "kept.json", "-"])
def test_the_blocks_of_a_pipe_are_exported_as_they_were(name):
    entry = {"version": 1, "source": "stdin", "line": 1, "field": None, "reason": "kept", "format": "bytes"}
    write(
        "r.jsonl", [json.dumps(entry | raw).encode() for raw in ({"raw": "a,b\n1"}, {"raw_base64": "/w=="})]
    )
    result = running.rowmill("rejects", "export", "r.jsonl", name)
    assert (result.stdout if name == "-" else Path(name).read_bytes()) == b"a,b\n1\xff"
