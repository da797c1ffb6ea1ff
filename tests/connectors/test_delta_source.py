"""Delta tables that other programs wrote, as a source."""

import json
import struct
import zlib
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest
from deltalake import DeltaTable, write_deltalake

import rowmill
from tests.support.delta import commits, read_delta
from tests.support.running import read_jsonl

URL = "delta:///t"
TYPED = pl.DataFrame(
    {
        "id": pl.Series([1, 2], dtype=pl.Int16),
        "day": [date(2024, 3, 4), None],
        "at": [datetime(2024, 3, 4, 5, 6, 7, 8, UTC), None],
        "local": [datetime(2024, 3, 4, 5, 6, 7, 8), None],
        "price": pl.Series([Decimal("-0.05"), None], dtype=pl.Decimal(10, 2)),
        'a "b".c': ["x/y", None],
        "bytes": [b"\xff", None],
        "nested": [{"tags": ["a", None]}, None],
    }
)


def read(url=URL, **options):
    rowmill.load(url, "out.parquet", overwrite=True, **options)
    return pl.read_parquet("out.parquet").sort("id")


def commit(*actions):
    lines = "".join(json.dumps(action) + "\n" for action in actions)
    Path("t/_delta_log", f"{len(commits('t')):020}.json").write_text(lines)


@pytest.mark.parametrize("partitions", [None, ["day", "at", "price", 'a "b".c']])
def test_columns_keep_their_types_and_order(partitions):
    write_deltalake("t", TYPED, partition_by=partitions)
    found = read()
    assert (found.schema, found.rows()) == (TYPED.schema, TYPED.rows())


def test_a_copy_to_another_delta_table_is_equal():
    write_deltalake("t", TYPED)
    rowmill.load(URL, "delta:///copy")
    found = read_delta("copy").sort("id")
    assert (found.schema, found.rows()) == (TYPED.schema, TYPED.rows())


@pytest.mark.parametrize("folder", ["a,b", "a, a", "a.*", "*", "a b", "a#b"])
def test_a_folders_name_is_no_list_or_pattern_of_tables(folder):
    url = f"delta:///{folder.replace('#', '%23')}"
    rowmill.load(pl.DataFrame({"id": [1, 2]}), url)
    assert sorted(rowmill.read(url), key=str) == [{"id": 1}, {"id": 2}]


def test_a_tables_plain_path_is_answered_with_its_url():
    write_deltalake("t", TYPED)
    with pytest.raises(rowmill.RowmillError, match=r"t is a Delta table: read it as delta:///t$"):
        read("t")


def test_version_reads_an_earlier_state():
    for number in (1, 2):
        write_deltalake("t", pl.DataFrame({"id": [number]}), mode="overwrite")
    assert [read(url).item() for url in (URL, f"{URL}?version=0")] == [2, 1]
    with pytest.raises(rowmill.RowmillError, match="has no version 2: its latest is 1"):
        read(f"{URL}?version=2")


def test_an_empty_table_has_its_columns():
    write_deltalake("t", TYPED.clear())
    assert read().schema == TYPED.schema


def test_an_empty_partition_value_is_null():
    write_deltalake("t", pl.DataFrame({"id": [1], "p": [""]}), partition_by="p")
    assert read().rows() == pl.read_delta("t").rows() == [(1, None)]


def test_rows_in_a_deletion_vector_are_gone_for_the_source_and_for_an_upsert():
    write_deltalake("t", pl.DataFrame({"id": range(5), "v": 0}))
    (add,) = (action["add"] for action in commits("t")[0] if "add" in action)
    # Delta's magic number, then a 64-bit Roaring bitmap with one array container: the rows 1 and 3.
    bitmap = struct.pack("<IQIIIHHIHH", 1681511377, 1, 0, 12346, 1, 0, 1, 16, 1, 3)
    stored = b"\1" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    Path("t/deletion_vector_00000000-0000-0000-0000-000000000000.bin").write_bytes(stored)
    vector = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1, "sizeInBytes": len(bitmap)}
    features = dict.fromkeys(["readerFeatures", "writerFeatures"], ("deletionVectors",))
    commit(
        {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7} | features},
        {"remove": {"path": add["path"], "dataChange": True}},
        {"add": add | {"deletionVector": vector | {"cardinality": 2}}},
    )
    assert read()["id"].to_list() == [0, 2, 4]
    rowmill.load([{"id": 1, "v": 1}, {"id": 2, "v": 1}], f"{URL}?mode=upsert&key=id")
    assert read().rows() == [(0, 0), (1, 1), (2, 1), (4, 0)]


def test_a_renamed_column_has_its_new_name():
    mapped = {"delta.columnMapping.mode": "name"}
    write_deltalake("t", pl.DataFrame({"id": [1], "old": [2]}), configuration=mapped)
    (about,) = (action["metaData"] for action in commits("t")[0] if "metaData" in action)
    commit({"metaData": about | {"schemaString": about["schemaString"].replace('"old"', '"new"')}})
    assert read().to_dicts() == [{"id": 1, "new": 2}]


def test_an_unknown_feature_is_refused_by_name():
    write_deltalake("t", pl.DataFrame({"id": [1]}))
    features = dict.fromkeys(["readerFeatures", "writerFeatures"], ("futureThing",))
    commit({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7} | features})
    with pytest.raises(rowmill.RowmillError, match="futureThing"):
        read()


def test_a_missing_data_file_fails_the_run():
    write_deltalake("t", pl.DataFrame({"id": [1]}))
    Path(DeltaTable("t").file_uris()[0]).unlink()
    with pytest.raises(rowmill.RowmillError, match="cannot read t: "):
        read()


def test_a_reject_names_the_table_and_the_row():
    write_deltalake("t", pl.DataFrame({"id": ["1", "x"]}))
    read(schema={"fields": [{"name": "id", "type": "integer"}]})
    (reject,) = read_jsonl("out.rejects.jsonl")
    assert (reject["source"], reject["line"]) == ("t (table t)", 2)


def test_a_table_on_s3_is_read(bucket):
    url = f"delta+{bucket.url('t')}"
    rowmill.load(TYPED, url)
    assert read(url).rows() == TYPED.rows()


def test_no_table_and_several_tables_are_explained():
    with pytest.raises(rowmill.RowmillError, match="there is no Delta table at"):
        read()
    with pytest.raises(rowmill.RowmillError, match="takes no table"):
        read(f"{URL}?table=*")


@pytest.mark.parametrize(
    "values",
    [
        [1, 2, 3],
        ["a", "it's \\", "z"],
        [date(2024, 1, day) for day in (1, 2, 3)],
        [datetime(2024, 1, 1, 0, 0, 0, micros) for micros in (1, 2, 3)],
        [datetime(2024, 1, 1, 0, 0, 0, micros, UTC) for micros in (1, 2, 3)],
        [Decimal(f"12345678901234567890.0{digit}") for digit in (1, 2, 3)],
    ],
    ids=["integer", "text", "date", "local", "zoned", "decimal"],
)
def test_a_cursor_copies_each_row_once_and_is_in_the_commit_of_the_rows(values):
    delivered = []
    for ids, chosen in (([1, 2], values[:2]), ([3], values[1:2]), ([4], values[2:])):
        write_deltalake("t", pl.DataFrame({"id": ids, "at": chosen}), mode="append")
        delivered.append(rowmill.load(f"{URL}?cursor=at", "delta:///copy").delivered)
    assert (delivered, len(commits("copy"))) == ([2, 1, 1], 3)
    assert rowmill.load(f"{URL}?cursor=at", "delta:///copy").delivered == 0
    assert sorted(read_delta("copy")["id"]) == [1, 2, 3, 4]


def test_state_shows_and_resets_a_delta_tables_cursor():
    write_deltalake("t", pl.DataFrame({"id": [1, 2]}))
    target = "delta:///copy?mode=upsert&key=id"
    rowmill.load(f"{URL}?cursor=id", target)
    assert [entry.value for entry in rowmill.show_state(target)] == ["2"]
    rowmill.reset_state(target)
    assert rowmill.load(f"{URL}?cursor=id", target).delivered == 2
