"""How `append` tells what a table has had of an input."""

import gzip
import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import openpyxl
import pytest

import rowmill
from rowmill.support.keys import generate_key
from tests.support import running
from tests.support.running import read_jsonl, write
from tests.support.web import http_server

FIRST_LEDGER = Path(__file__).parents[1] / "stored/ledger-1"
REGIONS = "id,name\n1,EU\n2,US\n"


def ids(db):
    return sorted(int(row[0]) for row in db.sql("SELECT id FROM t"))


def grow(name, more):
    with open(name, "ab") as file:
        file.write(more if isinstance(more, bytes) else more.encode())


def stops(inputs, url, **settings):
    with pytest.raises(
        rowmill.RowmillError, match=r"--reload.*--skip-loaded|--skip-loaded.*--reload"
    ) as stop:
        rowmill.load(inputs, url, **settings)
    assert stop.value.report.delivered == 0
    return str(stop.value)


def only(region):
    return {"steps": [rowmill.filter(f"name = '{region}'")]}


def test_the_same_load_is_skipped_from_any_folder_and_named(db):
    rowmill.load(write("a.csv", REGIONS), db.url, **only("EU"))
    report = rowmill.load(os.path.abspath("a.csv"), db.url, **only("EU"))
    assert (report.read, report.exit_code, ids(db)) == (0, 0, [1]) and "already loaded" in report.notes[0]
    assert running.rowmill("load", "a.csv", db.url, "--reload").returncode == 0 and ids(db) == [1, 1, 2]
    assert rowmill.load("a.csv", f"{db.url}2").delivered == 2


def test_other_content_under_the_same_path_is_loaded(db):
    rowmill.load(write("a.csv", REGIONS), db.url)
    rowmill.load(write("a.csv", "id,name\n3,EU\n4,US\n5,US\n"), db.url)
    assert ids(db) == [1, 2, 3, 4, 5]


def test_other_steps_stop_the_run_until_reload_settles_it(db):
    rowmill.load(write("a.csv", REGIONS), db.url, **only("EU"))
    assert "other steps" in stops("a.csv", db.url, **only("US")) and ids(db) == [1]
    rowmill.load("a.csv", db.url, reload=True, **only("US"))
    grow("a.csv", "3,EU\n4,US\n")
    for region in ["US", "EU"] * 2:
        rowmill.load("a.csv", db.url, **only(region))
    assert ids(db) == [1, 2, 3, 4]


def test_other_reading_options_stop_the_run(db):
    assert rowmill.load(write("a.csv", b"id,name\n1,a\n2,\xe9\n"), db.url).rejected == 1
    assert "other reading options" in stops("a.csv", db.url, encoding="cp1252")


def test_equal_content_under_another_path_stops_the_run_until_skip_loaded_settles_it(db):
    rowmill.load(write("monday.csv", REGIONS), db.url)
    write("sunday.csv", "id,name\n3,EU\n")
    write("tuesday.csv.gz", gzip.compress(REGIONS.encode()))
    assert "monday.csv" in stops("*day.csv*", db.url) and ids(db) == [1, 2]
    assert running.rowmill("load", "*day.csv*", db.url, "--skip-loaded").returncode == 0
    assert rowmill.load("*day.csv*", db.url).read == 0 and ids(db) == [1, 2, 3]
    assert running.rowmill("load", "monday.csv", db.url, "--skip-loaded", "--reload").returncode == 2


@pytest.mark.parametrize(("name", "pack"), [("old.csv", bytes), ("old.csv.gz", gzip.compress)])
def test_a_file_that_grew_and_was_then_rotated_is_not_appended_twice(db, name, pack):
    rowmill.load(write("live.csv", REGIONS), db.url)
    write(name, pack(f"{REGIONS}3,EU\n".encode()))
    write("live.csv", "id,name\n4,US\n")
    assert "live.csv" in stops("*.csv*", db.url) and ids(db) == [1, 2]
    assert rowmill.load("*.csv*", db.url, skip_loaded=True).delivered == 2
    assert rowmill.load("*.csv*", db.url).read == 0 and ids(db) == [1, 2, 3, 4]


def test_a_file_that_only_begins_with_another_files_header_is_new(db):
    rowmill.load([write("a.csv", REGIONS), write("b.csv", "id,name\n")], db.url)
    report = rowmill.load(write("c.csv", "id,name\n3,EU\n"), db.url, skip_loaded=True)
    assert (report.notes, ids(db)) == ([], [1, 2, 3])


def test_a_pipeline_file_takes_skip_loaded_and_is_known_wherever_its_steps_stand(db):
    steps = "steps:\n  - apply: row['name'] += '!'\n"
    write("a.csv", REGIONS)
    write("one.yaml", f"source: a.csv\nsink: {db.url}\n{steps}")
    write("two.yaml", f"# moved\n{steps}source: a.csv\nsink: {db.url}\n")
    write("three.yaml", f"source: a.csv\nsink: {db.url}\n{steps.replace('!', '?')}")
    assert [running.rowmill("run", f"{name}.yaml").returncode for name in ("one", "two", "three")] == [
        0,
        0,
        1,
    ]
    assert running.rowmill("run", "three.yaml", "--skip-loaded").returncode == 0 and ids(db) == [1, 2]


def test_equal_files_in_two_partitions_are_different_records(db):
    for number in "12":
        os.makedirs(f"lake/id={number}")
        write(f"lake/id={number}/part-0.csv", "name,size\na,5\n")
    for _ in range(2):
        rowmill.load("lake/*/*.csv", db.url, skip_loaded=True)
    assert ids(db) == [1, 2]


def test_files_that_have_only_a_header_raise_no_question(db):
    rowmill.load(write("a.csv", REGIONS), db.url)
    for day in "123":
        assert rowmill.load(write(f"{day}.csv", "id,name\n"), db.url).exit_code == 0


@pytest.mark.parametrize(
    ("name", "first", "more", "options"),
    [
        ("a.csv", "Title\nid,name\n1,a\n2,b\nx,y,z\n", "3,c\nx,y,z\n4,d\n", {"header_row": 2}),
        ("a.csv", 'id,name\r\n1,"a\nb"\r\nbad\r\n2,b', "\r\n3,c\r\nbad\r\n4,d", {}),
        ("a.csv", "id,name\r1,a\rbad\r2,b\r", "3,c\rbad\r4,d\r", {}),
        ("a.csv", "id,name\n1,a\nbad\n2,b\n", "3,c\nbad\n4,d\n", {"encoding": "utf-16-le"}),
        ("a.jsonl", '{"id":1}\n\n{"id":2}\nbad\n', '{"id":3}\nbad\n{"id":4}\n', {}),
    ],
)
@pytest.mark.parametrize("ending", ["", ".gz"])
def test_a_file_that_has_grown_gives_only_its_new_records(db, name, first, more, options, ending):
    def packed(text):
        return (gzip.compress if ending else bytes)(text.encode(options.get("encoding", "utf-8")))

    rowmill.load(write(name + ending, packed(first)), db.url, **options)
    grow(name + ending, packed(more))
    report = rowmill.load(name + ending, db.url, **options)
    assert (report.read, report.delivered, ids(db)) == (3, 2, [1, 2, 3, 4])
    assert [each["line"] for each in read_jsonl(report.reject_file)] == [len((first + more).splitlines()) - 1]
    assert rowmill.load(name + ending, db.url, **options).read == 0


@pytest.mark.parametrize("line", ['{"id":%d,"name":"%s"}\n', "%d,%s\n"])
def test_a_file_of_many_chunks_grows(db, line):
    def lines(numbers):
        return "".join(line % (number, "x" * 2000) for number in numbers)

    name = write("a.jsonl", "") if line.startswith("{") else write("a.csv", "id,name\n")
    for numbers in (range(6000), range(6000, 7000)):
        grow(name, lines(numbers))
        assert rowmill.load(name, db.url).read == len(numbers)
    assert ids(db) == list(range(7000))


@pytest.mark.parametrize(("cut", "rest"), [("2,Lind", "qvist\n"), ('2,"two\n', 'lines"\n')])
def test_a_load_that_ended_inside_a_record_is_not_continued_unasked(db, cut, rest):
    rowmill.load(write("a.csv", f"id,name\n1,a\n{cut}"), db.url)
    before = ids(db)
    grow("a.csv", f"{rest}3,c\n")
    assert "line 3" in stops("a.csv", db.url) and ids(db) == before
    report = rowmill.load("a.csv", db.url, skip_loaded=True)
    assert ids(db) == [*before, 3] and read_jsonl(report.reject_file)[0]["raw"] == (cut + rest).strip()


def test_a_row_that_was_dropped_as_the_footer_is_loaded_once_it_is_not_the_last(db):
    rowmill.load(write("a.csv", "id,name\n1,a\n2,b\n"), db.url, skip_footer=1)
    grow("a.csv", "3,c\n4,d\n")
    rowmill.load("a.csv", db.url, skip_footer=1)
    assert ids(db) == [1, 2, 3]


def test_steps_that_took_over_a_growing_file_keep_the_earlier_ones_from_repeating_them(db):
    rowmill.load(write("a.csv", REGIONS), db.url)
    grow("a.csv", "3,EU\n")
    assert "the beginning" in stops("a.csv", db.url, **only("EU"))
    rowmill.load("a.csv", db.url, skip_loaded=True, **only("EU"))
    stops("a.csv", db.url)
    assert ids(db) == [1, 2, 3]


def test_beside_another_sink_only_the_table_leaves_out_what_it_has(db):
    rowmill.load(write("a.csv", REGIONS), db.url)
    grow("a.csv", "3,EU\n")
    report = rowmill.load("a.csv", [db.url, "out.jsonl"])
    assert [(each.delivered, each.dropped) for each in report.outputs] == [(1, 2), (3, 0)]
    assert ids(db) == [1, 2, 3]


def test_stdin_is_one_path(db):
    for content in (REGIONS, REGIONS, REGIONS + "3,EU\n"):
        assert running.rowmill("load", "-", db.url, "--format=csv", input=content.encode()).returncode == 0
    assert ids(db) == [1, 2, 3]


def test_a_query_is_part_of_a_path_and_is_not_stored(db):
    with http_server(lambda request: request.reply(REGIONS.encode())) as server:
        for _ in range(2):
            rowmill.load(f"{server.url}/a.csv?day=1&token=SECRET", db.url)
        stops(f"{server.url}/a.csv?day=2&token=SECRET", db.url)
    assert ids(db) == [1, 2] and "SECRET" not in str(db.sql("SELECT * FROM _rowmill_loads"))


def test_each_named_sheet_is_an_input_but_its_number_may_be_the_same_one(db):
    book = openpyxl.Workbook()
    for number, title in enumerate(["Jan", "Feb"]):
        sheet = book.create_sheet(title, number)
        sheet.append(["id", "name"])
        sheet.append([number, title])
    book.save("a.xlsx")
    for title in ("Jan", "Feb", "feb"):
        rowmill.load("a.xlsx", db.url, sheet=title)
    stops("a.xlsx", db.url, sheet=1)
    assert ids(db) == [0, 1]


@pytest.fixture
def first_ledger(db):
    """What 0.1.0 left after it appended orders.csv, and page.json with --records-key data."""
    shutil.copytree(FIRST_LEDGER, ".", dirs_exist_ok=True)
    if not db.url.startswith("sqlite"):
        with closing(sqlite3.connect("shop.db")) as stored:
            db.sql("".join(stored.iterdump()))
    return db


def test_an_entry_of_version_1_matches_any_options_and_steps(first_ledger):
    db = first_ledger
    assert rowmill.load(os.path.abspath("orders.csv"), db.url, encoding="cp1252", **only("a")).read == 0
    assert rowmill.load("page.json", db.url, records_key="data").read == 0
    stops(shutil.copy("orders.csv", "copy.csv"), db.url)
    grow("orders.csv", "4,d\n")
    assert rowmill.load("orders.csv", db.url).delivered == 1
    grow("orders.csv", "5,e\n")
    assert rowmill.load("orders.csv", db.url).delivered == 1 and ids(db) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("name", ["a.csv.gz", "a.parquet.gz", "a.xlsx.gz"])
def test_an_encrypting_run_keeps_its_copy_of_an_input_encrypted(db, name, monkeypatch):
    plain = name.removesuffix(".gz")
    rowmill.load([{"id": 1, "name": "canary@example.org"}], plain)
    content = Path(plain).read_bytes()
    write(name, gzip.compress(content))
    generate_key("shop.key")
    monkeypatch.setattr(
        tempfile, "TemporaryFile", partial(tempfile.NamedTemporaryFile, dir=".", delete=False)
    )
    rowmill.load(name, db.url, steps=[rowmill.encrypt("name", key_file="shop.key")])
    copies = [path.read_bytes() for path in Path().glob("rowmill-*")]
    assert len(content) in map(len, copies) and ids(db) == [1]
    assert not any(content[:12] in copy or b"canary" in copy for copy in copies)
