"""Finding the header. In these tables, / ends a line."""

import csv
from pathlib import Path

import openpyxl
import pytest

from tests.support.tables import loaded, refusal, schema


def as_csv(table):
    return table.replace("/", "\n") + "\n"


def as_workbook(table):
    book = openpyxl.Workbook()
    for cells in csv.reader(table.split("/")):
        book.active.append([cell or None for cell in cells])
    book.save("in.xlsx")
    return Path("in.xlsx")


in_both_formats = pytest.mark.parametrize("make", [as_csv, as_workbook])


@pytest.mark.parametrize(
    "table",
    [
        "name/Alice/Bob/Smith, John/Doe, Jane",
        "name/Alice//Smith, John/Doe, Jane",
        "Full Name/Smith, John/Doe, Jane",
        "Full Name/Smith,John/Doe,Jane",
        "Guests/Alice/Bob/Cy;Di/Ed;Flo",
        "Address/Oak House/1 Main St, Dover, DE/2 Elm St, Leeds, UK",
        "Home town/Kansas City, MO/Austin, TX/Reno, NV",
        "Item/Apple/Pear/Milk,whole/Eggs,12/Rolls,6",
    ],
)
def test_the_records_of_one_column_are_never_skipped_as_a_title(table):
    message = refusal(as_csv(table))
    assert "could be the header" in message and "--separator tab" in message
    name, *cells = filter(None, table.split("/"))
    assert loaded(as_csv(table), separator="tab").records == [{name: cell} for cell in cells]


@pytest.mark.parametrize(
    ("table", "fields"),
    [
        ("Alice/Bob/name/Zoe", ["name"]),
        ("1,Ann/2,Bob/id,name/3,Cy", ["id", "name"]),
        ("Ann,Paris/name,city/Zoe,Rome", ["name", "city"]),
    ],
)
@in_both_formats
def test_records_above_the_header_that_a_schema_names_are_not_skipped(make, table, fields):
    message = refusal(make(table), schema=schema(**dict.fromkeys(fields, "string")))
    assert "line 1 could be a record" in message


@pytest.mark.parametrize(
    ("table", "names"),
    [
        ("Staff/Name,City/Ann,Paris/Bob,Rome", "Name,City"),
        ("ACME Corp/Staff list/Tier,Laut/Kuh,Muh/Eule,Huhu", "Tier,Laut"),
        ("ACME//Tier,Laut/Kuh,Muh/Eule,Huhu", "Tier,Laut"),
        ("Orders/January/id,qty/1,2/2,3", "id,qty"),
        ("# made by us/# in metres/x,y/1,2/3,4", "x,y"),
        ("Population/country,2020,2021/FR,1,2/DE,3,4", "country,2020,2021"),
        ("2020,2021/1,2/3,4", "2020,2021"),
        ("country,2020,2021/FR,1999,2005/DE,2001,1987", "country,2020,2021"),
        ("0,1,2/0.5,0.6,0.7/0.1,0.2,0.3", "0,1,2"),
        ("sample,400,410/a,0.1,0.2/b,0.1,0.2", "sample,400,410"),
        ("region,2026-01-01,2026-02-01/N,1,2/S,3,4", "region,2026-01-01,2026-02-01"),
        ("name,,city/Ann,Lee,Paris/Bob,Day,Rome", "name,column_2,city"),
        ("Wort,Anzahl/Wort,3/Satz,4", "Wort,Anzahl"),
        ("x,y/x,o/o,x", "x,y"),
        ("Land,2020/FR,17/DE,300", "Land,2020"),
        ("Land,1st,2nd/FR,1,2/DE,3,4", "Land,1st,2nd"),
        ("name,score/Ann,absent/Bob,3", "name,score"),
        ("column,description/id,the order id/name,customer name", "column,description"),
    ],
)
@in_both_formats
def test_a_header_is_found_below_titles_and_may_have_odd_names(make, table, names):
    result = loaded(make(table))
    assert ([",".join(each) for each in result.records], result.faults) == ([names] * 2, [])


@pytest.mark.parametrize(
    "table",
    [
        "1.0e+00,2.5e-03/-3.1e+02,4.0e+00/5.0e-01,6.0e+00",
        "1e5,2E3/3e2,4e1",
        ".5,.25/.1,.2",
        "-1,-2/3,4",
        "0,0/0.5,0.1",
        "nan,1.5/2.5,3.5",
        "1,Ann,3",
        "2020,Ann/2021,Bob",
        "09:11,Lamp/09:12,Rug",
        "SKU-001,Lamp/SKU-002,Rug",
        "true,Ann/false,Bob",
        "1,Ann,5/2,Bob,none/3,Cy,7",
        "Ann,yes/Bob,no/Cy,yes",
        "Ann,F/Bob,M/Cy,F",
        "Ann,5 Main St/Bob,12 Elm Road",
        "Ann,31 Jan 2026/Bob,2 Feb 2026",
        "Ann,+49 30 1234/Bob,(202) 555-0177",
        "Ann,a3f9c2d1e0/Bob,9bb0c7aa12",
        "Ann,3/Bob,4.5/Cy,7.25",
        "Ann,a@b.com,none/Bob,c@d.com,3/Cy,e@f.com,4",
        "Ann,2001,2005/Bob,1999,2003",
    ],
)
@in_both_formats
def test_a_first_record_is_not_taken_for_the_header(make, table):
    assert "line 1 looks like a record" in refusal(make(table))
    assert len(loaded(make(table), header_row=0).records) == len(table.split("/"))


@pytest.mark.parametrize(
    ("table", "line"),
    [
        ("title,,note/id,name,amount/1,Ann,2/2,Bob,3", 2),
        ("title,,note/name,city,job/Ann,Paris,chef/Bob,Rome,cook", 2),
        ("Sales report,,,/Prepared by,Ann,,/,,,draft/id,name,city,amount/1,Ann,Paris,2/2,Bob,Rome,3", 4),
        ("Sales,,,/North,,,draft/Tier,Laut,Ort,Art/Kuh,Muh,Hof,a/Eule,Huhu,Wald,b", 3),
        ("Sales,/Erstellt,Ann/Ort,Menge/Rom,3/Oslo,4", 3),
        ("Sales,,/2026-01-31,,draft/id,name,amount/1,Ann,2/2,Bob,3", 3),
        ("Sales,,/Note,,draft/country,2020,2021/FR,1,2/DE,3,4", 3),
    ],
)
@in_both_formats
def test_notes_in_a_few_cells_are_not_taken_for_the_header(make, table, line):
    assert f"or line {line} could be the header" in refusal(make(table))
    assert len(loaded(make(table), header_row=line).records) == 2


@pytest.mark.parametrize(
    "table",
    [
        "daytime,qty,item,note/2025-03-01,09:11,1,Lamp,/2025-03-02,09:12,2,Lamp,",
        "idname,qty,note/1,Ann,3,/2,Bob,4,",
        "name,citycountry,note/Ann,Paris,FR,/Bob,Rome,IT,",
        "id,name,amountnote/1,Ann,3,/2,Bob,4,",
        "QtyPRODUCTID,Price,Type,Comments/2,MG-8769,$74.69,Boots,/1,RI-3895,$29.81,Jacket,",
        "stationsensor,reading,flag/A,t1,3.5,/B,t2,4.5,",
        "xy,z,w/a,b,c,/d,e,f,/g,h,i,late",
    ],
)
def test_a_header_that_lacks_a_separator_fails_the_run(table):
    assert "If the header lacks a separator" in refusal(as_csv(table))


@pytest.mark.parametrize(
    "table",
    [
        "name,city/Ann,Paris,/Bob,Rome,",
        "Tier,Laut/Kuh,Muh,/Eule,Huhu,",
        "OrderDate,UserName,Status/2026-01-01,ann,ok,/2026-01-02,bob,ok,",
        "Date,Amount/31 Jan 2026,2.50 EUR,/1 Feb 2026,3 EUR,",
        "Buchungsvorgang,Amount/Tea,-2.50,/Pay,5.00,",
    ],
)
def test_rows_that_only_end_in_a_separator_are_read(table):
    plain = [line.removesuffix(",") for line in table.split("/")]
    assert loaded(as_csv(table)).records == list(csv.DictReader(plain))


def test_a_header_with_another_separator_is_not_skipped_as_a_title():
    assert "line 1 or line 2 could be" in refusal(
        as_csv("Tier;Laut;Ort/Kuh,Muh,Hof/Eule,Huhu,Wald/Hund,Wau,Haus")
    )


def test_a_schema_or_the_headers_line_settles_that_the_header_is_whole():
    content, records = as_csv("id,note/1,5,"), [{"id": "1", "note": "5"}]
    assert "--header-row 1" in refusal(content)
    assert loaded(content, header_row=1).records == records
    assert loaded(content, schema=schema(id="string", note="string")).records == records


@pytest.mark.parametrize("header", ["a,b", '"a","b"', "a,b,", ",a,b"])
@pytest.mark.parametrize("repeat", ["a,b", '"a","b"', 'a,"b"', " a , b", '"a","b",'])
def test_a_header_repeated_with_other_quoting_is_a_reject(header, repeat):
    before, after = "," * header.startswith(","), "," * header.endswith(",")
    result = loaded(as_csv(f"{header}/{before}a,1{after}/{before}{repeat}/{before}2,b{after}"))
    assert result.records == [{"a": "a", "b": "1"}, {"a": "2", "b": "b"}]
    assert [line for line, _ in result.faults] == [3]


def test_a_quoted_header_after_a_byte_order_mark_is_a_repeat():
    assert loaded('"a","b"\n1,2\n\ufeff"a","b"\n').faults == [(3, "repeats the header")]


@in_both_formats
def test_a_repeat_of_a_header_with_renamed_columns_is_a_reject(make):
    assert loaded(make("a,a,,b/1,2,3,4/a,a,,b")).faults == [(3, "repeats the header")]


@in_both_formats
def test_skipped_blank_rows_are_counted_in_the_summary(make):
    result = loaded(make("/a,b/1,2//,/3,4/,/the end,"), skip_footer=1)
    assert len(result.records) == 2 and "blank rows skipped: 3 in in." in result.notes
    assert loaded(make("a,b/1,2")).notes == ""


@pytest.mark.parametrize(
    ("top", "lines", "names"),
    [
        (
            "Store,Spring,,Autumn,/,Units,Value,Units,Value",
            "1-2",
            "Store,Spring Units,Spring Value,Autumn Units,Autumn Value",
        ),
        (",Spring,,,Notes/Store,Units,Value,Tax,", "1-2", "Store,Spring Units,Spring Value,Spring Tax,Notes"),
        ("Store,,Size,,/,Town,Long,Wide,High", "1-2", "Store,Town,Size Long,Size Wide,Size High"),
        ("Sales/2025,,,2026,/H1,,H2,,/a,b,a,a,b", "2-4", "2025 H1 a,2025 H1 b,2025 H2 a,2026 a,2026 b"),
        ("a,b,c,d,e/,m,m,,kg", "1-2", "a,b m,c m,d,e kg"),
        ("a,b,c,d,e", "1-1", "a,b,c,d,e"),
        ("Sales/a,b,c,d,e", "2", "a,b,c,d,e"),
    ],
)
@in_both_formats
def test_a_header_of_several_rows_is_joined(make, top, lines, names):
    result = loaded(make(f"{top}/p,q,r,s,t"), header_row=lines)
    assert (result.records, result.faults) == ([dict(zip(names.split(","), "pqrst", strict=True))], [])
    assert ("passed over" in result.notes) == top.startswith("Sales")


@pytest.mark.parametrize("lines", ["2-1", "0-2", "1-", "-1", "x", "1-2-3", ""])
def test_header_lines_must_be_a_line_or_a_rising_range(lines):
    assert "such as 1-2" in refusal("a,b\n1,2\n", header_row=lines)


def test_rejects_below_a_header_of_several_rows_get_its_joined_names():
    top = '"Size, net",/Long,Wide'
    result = loaded(as_csv(f"{top}/1,2/3/{top}"), header_row="1-2")
    assert [line for line, _ in result.faults] == [4, 5, 6]
    assert result.rejects[0]["header"] == '"Size, net Long","Size, net Wide"'
