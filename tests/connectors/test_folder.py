import pickle
from pathlib import Path

import polars as pl
import pytest

import rowmill
from rowmill.formats.jsonl import JsonLinesWriter
from rowmill.support.spool import Spool
from tests.support import running
from tests.support.running import files, write


def tree():
    return sorted(str(path.relative_to("out")) for path in Path("out").rglob("*") if path.is_file())


def test_a_folder_is_partitioned_as_query_engines_expect():
    write("in.csv", "Country,year,n\nDE,2025,1\nFR,2026,2\nDE,2025,3\n")
    arguments = ["--partition-by", "country", "--partition-by", "year", "--output-format", "parquet"]
    assert running.rowmill("load", "in.csv", "out", *arguments).returncode == 0
    assert tree() == ["country=DE/year=2025/part-0.parquet", "country=FR/year=2026/part-0.parquet"]
    assert pl.read_parquet(f"out/{tree()[0]}", hive_partitioning=False)["n"].to_list() == [1, 3]


def test_no_value_can_leave_the_folder_or_meet_another():
    values = [
        "../../x",
        "..",
        "a/b",
        "a%2Fb",
        "a\0\n",
        "é" * 300,
        "é" * 300 + "x",
        None,
        "__HIVE_DEFAULT_PARTITION__",
        {"a": 1},
    ]
    rowmill.load([{"k": value} for value in values], "out", partition_by="k")
    assert files() == ["out"] and len(tree()) == len(values)
    assert all(name.startswith("k=") and name.count("/") == 1 and len(name) < 130 for name in tree())


def test_overwrite_replaces_only_what_rowmill_made():
    rowmill.load([{"k": "a"}], "out/", partition_by="k")
    with pytest.raises(rowmill.RowmillError, match="--overwrite"):
        rowmill.load([{"k": "b"}], "out/", partition_by="k")
    rowmill.load([{"k": "b"}], "out/", partition_by="k", overwrite=True)
    assert (files(), tree()) == (["out"], ["k=b/part-0.jsonl"])
    write("out/thesis.txt", "mine")
    with pytest.raises(rowmill.RowmillError, match=r"such as thesis\.txt"):
        rowmill.load([{"k": "c"}], "out/", overwrite=True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"partition_by": "kk"}, "field kk"), ({"partition_by": "k", "max_partitions": 2}, "--max-partitions")],
)
def test_a_failure_leaves_no_folder(settings, message):
    with pytest.raises(rowmill.RowmillError, match=message):
        rowmill.load([{"k": n} for n in range(3)], "out", **settings)
    assert files() == []


@pytest.mark.parametrize("was_there", [False, True])
def test_a_part_that_fails_leaves_the_folder_only_if_it_was_there(was_there):
    if was_there:
        Path("out").mkdir()
    with pytest.raises(rowmill.RowmillError, match="no record has a field"):
        rowmill.load([{"a": 1}], "out/", part="x", partition_by="b")
    assert list(Path().glob("out/**")) == [Path("out")] * was_there


def test_too_many_partitions_are_refused_before_any_is_encoded(monkeypatch):
    encoded = []
    monkeypatch.setattr(JsonLinesWriter, "encoder", lambda _: encoded.append)
    write("in.csv", "k\n" + "".join(f"{number}\n" for number in range(100_000)))
    with pytest.raises(rowmill.RowmillError, match="more than 10,000 partitions"):
        rowmill.load("in.csv", "out/", partition_by="k")
    assert encoded == []


def test_a_folders_records_wait_encrypted_in_a_run_that_has_secrets(monkeypatch):
    waiting, put = [], Spool.put
    monkeypatch.setattr(Spool, "put", lambda spool, value: put(spool, waiting.append(value) or value))
    running.rowmill("shuttle", "keygen", "k.key")
    rowmill.load([{"a": "canary", "b": "x"}], "out/", steps=[rowmill.encrypt(["b"], key_file="k.key")])
    assert waiting and b"canary" not in pickle.dumps(waiting)
