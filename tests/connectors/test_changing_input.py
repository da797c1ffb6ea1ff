"""An input file that changes during a run fails it."""

import gzip
import os
from pathlib import Path

import polars as pl
import pytest

import rowmill
from rowmill.connectors.files.file_source import FileSource
from rowmill.model.protocols import Context
from rowmill.support.location import Location
from tests.descriptors.support import lay_out, simple
from tests.support.running import files, write

COUNT = 30_000


def content(ending, word):
    frame = pl.DataFrame({"word": [word] * COUNT, "padding": ["x" * 80] * COUNT})
    if ending == "parquet":
        frame.write_parquet("made", compression="uncompressed", row_group_size=1000)
        data = Path("made").read_bytes()
        os.unlink("made")
        return data
    text = {"csv": frame.write_csv, "json": frame.write_json}.get(ending, frame.write_ndjson)().encode()
    return gzip.compress(text, 0) if ending.endswith("gz") else text


def once(change):
    waiting = [change]

    def step(row):
        if waiting:
            waiting.pop()()

    return rowmill.apply(step)


def rewrite_in_place(name, data):
    """As `rsync --inplace --times` does: the size, the inode and the time all stay."""
    before = os.stat(name)
    with open(name, "r+b") as file:
        file.write(data)
    os.utime(name, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("ending", ["jsonl", "jsonl.gz", "json", "csv", "parquet"])
def test_a_file_that_is_rewritten_with_the_same_size_fails_the_run(ending):
    name, new = write(f"in.{ending}", content(ending, "old")), content(ending, "new")
    with pytest.raises(rowmill.RowmillError, match=f"{name} was changed"):
        rowmill.load(name, "out.jsonl", steps=[once(lambda: rewrite_in_place(name, new))])
    assert files() == [name]


def test_a_range_that_a_worker_reads_after_the_last_was_handed_out_is_checked():
    source = FileSource(Location(write("in.jsonl", content("jsonl", "old"))))
    source.open(Context(print, print))
    *_, last = source.splits()
    assert last.decode().dicts()[0]["word"] == "old"
    rewrite_in_place("in.jsonl", content("jsonl", "new"))
    with pytest.raises(rowmill.RowmillError, match="was changed"):
        last.decode()


@pytest.mark.parametrize("ending", ["jsonl", "csv"])
def test_a_file_that_grows_fails_the_run(ending):
    def grow():
        with open(name, "ab") as file:
            file.write(b"half a rec")

    name = write(f"in.{ending}", content(ending, "old"))
    with pytest.raises(rowmill.RowmillError, match=r"has grown.*load a copy"):
        rowmill.load(name, "out.jsonl", steps=[once(grow)])


def test_a_file_of_a_glob_may_go_once_it_has_been_read():
    write("a.jsonl", '{"last":false}\n')
    write("b.jsonl", '{"last":true}\n')
    tidy = rowmill.apply(lambda row: os.unlink("a.jsonl") if row["last"] else None)
    assert rowmill.check("*.jsonl", steps=[tidy]).delivered == 2


def test_a_descriptors_source_that_changes_fails_the_import():
    change = '<apply><code>open(vars["parser_"].sourceToken, "r+").write("a")</code></apply>'
    lay_out(simple("a", maker=change), "a\nx\n")
    with pytest.raises(rowmill.RowmillError, match=r"in\.csv was changed"):
        rowmill.load(rowmill.descriptor("s/q.rd"), "out/")
