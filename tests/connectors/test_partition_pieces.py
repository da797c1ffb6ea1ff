"""However a folder's records are cut, held and joined, each file is what its records alone would give."""

import glob
import os
import shutil
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rowmill
from rowmill.connectors.files import pieces
from rowmill.connectors.files.pieces import Pieces, SortedFrame
from rowmill.formats import parquet_writer

TEXTS = st.none() | st.text('a",\t\n\r é', max_size=4)
RECORDS = st.lists(st.fixed_dictionaries({"k": st.sampled_from("abc"), "t": TEXTS}), min_size=1, max_size=6)


def frames_of(batches):
    return [pl.DataFrame(each, {"k": pl.String, "t": pl.String}) for each in batches if each]


def content(path):
    return pl.read_parquet(path).rows() if path.endswith("parquet") else Path(path).read_bytes()


def as_files(batches):
    paths = [f"in{number}.parquet" for number in range(len(frames_of(batches)))]
    for path, frame in zip(paths, frames_of(batches), strict=True):
        frame.write_parquet(path)
    return paths


@pytest.mark.parametrize("format", ["parquet", "csv", "tsv", "jsonl"])
@settings(max_examples=20)
@given(batches=st.lists(RECORDS, min_size=1, max_size=4), row_group=st.sampled_from([2, 100]))
def test_each_partition_has_its_records_in_order(format, batches, row_group):
    shutil.rmtree("out", ignore_errors=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pieces, "MIN_HELD_PIECES", 2)
        patch.setattr(pieces, "MAX_HELD_FRAMES", 2)
        patch.setattr(parquet_writer, "ROW_GROUP", row_group)
        rowmill.load(as_files(batches), "out/", partition_by="k", output_format=format)
    expected = pl.concat(frames_of(batches)).partition_by("k", as_dict=True)
    assert len(glob.glob("out/*/*")) == len(expected)
    for (key,), frame in expected.items():
        rowmill.load(frame, alone := f"alone.{format}", overwrite=True)
        assert content(f"out/k={key}/part-0.{format}") == content(alone)


def test_a_record_that_cannot_be_encoded_moves_no_other_to_the_wrong_partition():
    frame = pl.DataFrame({"k": ["a", "b", "a", "b"], "x": [float("nan"), 1.5, 2.5, 3.5]})
    report = rowmill.load(frame, "out/", partition_by="k")
    assert (report.delivered, report.rejected) == (3, 1)
    assert [pl.read_ndjson(f"out/k={key}/part-0.jsonl")["x"].to_list() for key in "ab"] == [[2.5], [1.5, 3.5]]


def test_a_piece_of_long_texts_waits_without_the_texts_of_the_others():
    frame = pl.DataFrame({"t": [os.urandom(500).hex() for _ in range(1000)]})
    waiting = Pieces(encrypted=False)
    waiting.add(SortedFrame(frame[[*range(999, -1, -1)]], dict.fromkeys(map(str, range(100)), 10)))
    waiting.add({})
    assert 1_000_000 < waiting._spool.put(None) < 1_500_000


def test_a_file_that_cannot_be_synced_leaves_no_folder(monkeypatch):
    def failing(_):
        raise OSError("disk trouble")

    monkeypatch.setattr(os, "fsync", failing)
    with pytest.raises(rowmill.RowmillError, match="disk trouble"):
        rowmill.load([{"k": number} for number in range(3)], "out/", partition_by="k")
    assert os.listdir() == []
