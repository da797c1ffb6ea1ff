"""A file in another encoding gets one message, and no reader advises a flag that was given or cannot help."""

import json
from pathlib import Path

import pytest

import rowmill
from tests.support.running import write
from tests.support.tables import loaded, refusal, schema

TEXTS = {
    "in.csv": lambda names: "id,name\n" + "".join(f"1,{name}\n" for name in names),
    "in.tsv": lambda names: "id\tname\n" + "".join(f"1\t{name}\n" for name in names),
    "in.jsonl": lambda names: "".join(f'{{"name":"{name}"}}\n' for name in names),
    "in.json": lambda names: json.dumps([{"name": name} for name in names], ensure_ascii=False),
}
in_each_format = pytest.mark.parametrize("name", TEXTS)


@in_each_format
@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        (["Zoë", "Ann", "René"], "cp1252"),
        (["Ann"] * 3000 + ["Zoë"] * 10, "cp1252"),
        (["王芳", "李娜", "张伟", "刘洋"], "gbk"),
        (["Ann", "Zoë"], "utf-16"),
        (["Ann", "Zoë"], "utf-16-be"),
        (["Ann", "Zoë"], "utf-32"),
    ],
)
def test_a_file_in_another_encoding_gets_one_message(name, names, encoding):
    content = TEXTS[name](names).encode(encoding)
    assert f"--encoding {encoding if 'utf' in encoding else 'cp1252'}" in refusal(content, name)
    assert [each["name"] for each in loaded(content, name, encoding=encoding).records] == names


@in_each_format
@pytest.mark.parametrize(
    ("names", "options", "advises"),
    [
        (["Ann", "Bo~", "Cy"], {}, True),
        (["Zoë", "Bo~", "Cy~"], {}, False),
        (["Ann", "Bo~", "Cy~"], {"encoding": "UTF8"}, False),
    ],
)
def test_damaged_records_in_utf8_are_rejects(name, names, options, advises):
    content = TEXTS[name](names).encode()
    result = loaded(content.replace(b"~", b"\xff"), name, **options)
    assert ["--encoding" in reason for _, reason in result.faults] == [advises] * content.count(b"~")
    assert result.records[0]["name"] == names[0]


def test_each_small_file_of_a_glob_has_its_own_encoding():
    for number in range(3):
        write(f"{number}.csv", b"id,name\n1,Ann\n2,Bo\xff\n")
    assert len(loaded(Path("*.csv")).faults) == 3
    write("3.csv", "id,name\n1,Zoë\n")
    write("4.csv", "id,name\n1,Zoë\n2,René\n".encode("cp1252"))
    assert "4.csv is not UTF-8" in refusal(Path("*.csv"))


@pytest.mark.parametrize(
    ("content", "options", "advice"),
    [
        (b"PAR1\x15", {}, "pass --format parquet"),
        (b"PAR1\x15", {"format": "jsonl"}, "change --format to parquet"),
        (b"Rar!\x1a\x07", {}, "archive: unpack it"),
        ("a,b\n".encode("utf-16"), {"encoding": "cp1252"}, "change --encoding to utf-16"),
        ("{}\n".encode("utf-16"), {"format": "jsonl"}, "pass --encoding utf-16"),
        (b"\0\0\0a,b\n", {}, "it begins with a zero byte"),
        (b"\xe9,b\nx,y\n", {"encoding": "utf-8"}, "at line 1, is not UTF-8"),
        ("name\nAl\nBo,Day\nCy,Lee\n", {"separator": ","}, "or with 0 if there is none"),
        ("name\nAl\nBo\tDay\nCy\tLee\n", {}, "or with 0 if there is none"),
        ("a,b\n1,2\n", {"schema": schema(x="string")}, "--header-row can name another"),
        ("a,b\n1,2\n", {"schema": schema(x="string"), "header_row": 1}, "was read as a, b"),
        ("a,b\n1,2\n", {"schema": schema(x="string"), "header_row": 0}, "was read as column_1, column_2"),
    ],
)
def test_a_refusal_ends_with_what_would_help(content, options, advice):
    assert refusal(content, **options).endswith(advice)


def test_a_file_whose_columns_are_not_in_a_row_gets_no_advice_about_its_header():
    rowmill.load([{"a": 1}], "in.parquet")
    assert "--header-row" not in refusal(Path("in.parquet"), schema=schema(x="string"))


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        ('1,"C:\\"x,"3"y', {}),
        ('1,"say \\"hi"x,3', {"escape": "\\"}),
        ('1,"oops,x\n2,b,y\n3,5",z', {"multiline": True, "max_record_bytes": 15}),
        ("Total,,9,9", {"skip_footer": 0}),
    ],
)
def test_a_reject_advises_no_way_of_reading_that_would_not_deliver_it(rows, options):
    ((_, reason),) = loaded(f"a,b,c\np,q,r\n{rows}\n", **options).faults
    assert not any(flag in reason for flag in ("--escape", "--multiline", "--skip-footer"))
