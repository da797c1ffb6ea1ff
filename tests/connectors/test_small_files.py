"""Small files of a glob share batches, and each is still read as if it were alone."""

import io
from pathlib import Path

import polars as pl
import pytest

import rowmill
from rowmill.connectors.files.file_source import FileSource
from rowmill.engine.checkpoint.skipping import ResumeSkipper
from rowmill.formats import parquet_footer
from rowmill.model.protocols import Context
from rowmill.support.location import Location
from tests.engine.test_resume import MIDWAY, crash
from tests.support.running import read_jsonl, write
from tests.support.tables import loaded, schema

ROWS = "id,name\n1,x\n2,y\n3,z\n"
FILES = [
    ROWS,
    ROWS + "4,no line end",
    ROWS + "Total,6\n",
    ROWS + '4,"never closed\n',
    ROWS + '4,5"\nbad,w\n',
    ROWS + '\n4,"two\nlines"\n5\n\n',
    "id,name\n",
    "id,name\n1,x,\n2,y,\n",
    "\ufeff" + ROWS + "4,w\r",
    ROWS + "id,name\n",
    "Sales report\n" + ROWS,
    "Sales report\n" + ROWS + "bad,w\n5,v\n",
    "name;id\nx;1\ny;bad\n",
    ROWS,
]
TYPES = schema(id="integer", name="string")


def splits(pattern):
    source = FileSource(Location(pattern))
    source.open(Context(print, lambda topic, items: None))
    return list(source.splits())


def same_as_alone(pattern, **settings):
    together = loaded([pattern], **settings)
    records, rejects, dropped = [], [], 0
    for path in sorted(Path().glob(pattern)):
        alone = loaded([str(path)], allow_shrink=True, **settings)
        records, rejects, dropped = (
            records + alone.records,
            rejects + alone.rejects,
            dropped + alone.report.dropped,
        )
        for topic, _, items in (note.partition(": ") for note in alone.report.notes):
            assert topic in together.notes and items in together.notes
    assert (together.records, together.rejects, together.report.dropped) == (records, rejects, dropped)
    assert rejects


@pytest.mark.parametrize("settings", [{}, {"skip_footer": 1}])
def test_csv_files_keep_their_own_lines_totals_footers_and_quotes(settings):
    for number, text in enumerate(FILES):
        write(f"in-{number:02}.csv", text)
    same_as_alone("in-*.csv", schema=TYPES, **settings)
    assert len(splits("in-*.csv")) == 3


def test_csv_files_of_different_partitions_share_a_batch():
    for day, name in ["1a", "1b", "2a", "3a"]:
        Path(f"day={day}").mkdir(exist_ok=True)
        write(f"day={day}/{name}.csv", ROWS + "bad,w\n")
    same_as_alone("day=*/*.csv", schema=schema(id="integer", name="string", day="integer"))
    assert len(splits("day=*/*.csv")) == 1


def test_json_lines_files_share_a_batch():
    for number, text in enumerate(
        ['{"id":1}\n\n{"id":"bad"}', '{"id":2}\n{"id":\n', '{"id":3,"name":"x"}\n']
    ):
        write(f"in-{number}.jsonl", text)
    same_as_alone("in-*.jsonl", schema=TYPES)
    assert len(splits("in-*.jsonl")) == 1


def test_parquet_files_share_a_batch_while_their_types_agree():
    for number, ids in enumerate([["1", "bad"], ["2", "3", "worse"], [4]]):
        pl.DataFrame({"id": ids, "name": "x"}).write_parquet(f"in-{number}.parquet")
    same_as_alone("in-*.parquet", schema=TYPES)
    assert len(splits("in-*.parquet")) == 2


def test_parquet_files_that_are_read_together_keep_their_lines_and_name_a_damaged_one():
    for number in range(6):
        ids = [*map(str, range(number)), "bad"]
        pl.DataFrame({"id": ids, "name": f"n{number}"}).write_parquet(f"in-{number}.parquet")
    same_as_alone("in-*.parquet", schema=TYPES)
    assert len(splits("in-*.parquet")) == 1
    whole = Path("in-3.parquet").read_bytes()
    write("in-3.parquet", whole[:4] + b"\xff" * 20 + whole[24:])
    with pytest.raises(rowmill.RowmillError, match=r"cannot read in-3\.parquet as Parquet"):
        rowmill.check("in-*.parquet")


@pytest.mark.parametrize("stated", [(10, 3, 10), (10, 30, 10), (10, 0, 10)])
def test_parquet_files_that_are_read_together_give_every_row_though_a_footer_miscounts(stated):
    pl.DataFrame({"id": range(10)}).write_parquet(whole := io.BytesIO(), row_group_size=4)
    footer = parquet_footer.Footer(whole)
    fields = parquet_footer._raw_fields(io.BytesIO(footer._data))
    for number, rows in enumerate(stated):
        count = {parquet_footer._NUM_ROWS: (parquet_footer._I64, parquet_footer._varint(rows << 1))}
        with open(f"in-{number}.parquet", "wb") as file:
            footer.copy_with(parquet_footer._struct(fields | count), file)
    assert [each["id"] for each in rowmill.read("in-*.parquet")] == list(range(10)) * 3


def test_a_checkpoint_cuts_joined_files_in_the_order_of_the_input():
    write("a.csv", ROWS + "4\n")
    write("b.csv", "id,name\n5\n6,x\n7,y\n")
    pieces = [each.decode() for each in ResumeSkipper(0, 1, lambda: False)(splits("?.csv"))]
    texts = [each.rejects[0].raw if each.rejects else each.origin.texts[each.rows[0]] for each in pieces]
    assert [text[:1] for text in texts] == [b"%d" % number for number in range(1, 8)]
    assert [each.origin.is_tail for each in pieces] == [False] + [True] * 6


def test_a_run_that_is_resumed_among_joined_files_loses_and_repeats_nothing():
    for number in range(120):
        rows = [f"{20 * number + row},some name" for row in range(20)]
        write(f"in-{number:03}.csv", "\n".join(["id,name", *rows[:5], "short", *rows[5:]]))
    command = "load", "in-*.csv", "out.jsonl", "--max-rejects", "50%"
    crash(MIDWAY, *command)
    crash(MIDWAY, *command, "--resume")
    report = rowmill.load("in-*.csv", "out.jsonl", max_rejects="50%", resume=True)
    assert [each["id"] for each in read_jsonl("out.jsonl")] == list(map(str, range(2400)))
    places = [(each["source"], each["line"]) for each in read_jsonl(report.reject_file)]
    assert places == [(f"in-{number:03}.csv", 7) for number in range(120)]
