"""SFTP, Google Cloud Storage and Azure, as sources and sinks, through their real client libraries."""

import gzip
import io
import json
import os
import sqlite3
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

import rowmill
from rowmill.model.protocols import Context
from rowmill.storage import fsspec_store
from rowmill.storage.store import store_class
from rowmill.support.location import Location
from tests.support.loopback import free_port
from tests.support.running import files, write
from tests.support.web import relay

CSV = b"id,name\n1,Ann\n2,Bo\n"
ROWS = [{"id": "1", "name": "Ann"}, {"id": "2", "name": "Bo"}]
LINES = b'{"id":"1","name":"Ann"}\n{"id":"2","name":"Bo"}\n'
LARGE = b"".join(b'{"n":%d,"pad":"%s"}\n' % (number, b"x" * 200) for number in range(4000))


@pytest.fixture(params=["sftp_folder", "gcs_bucket", "azure_container"])
def place(request):
    return request.getfixturevalue(request.param)


def read(url, **options):
    return list(rowmill.read(url, **options))


def store_of(url):
    location = Location(url)
    return closing(store_class(location).at(location, Context(print, print, timeout=5))), location.key


def local_leftovers():
    return list(Path(os.environ["ROWMILL_HOME"]).glob("uploads/*"))


def test_a_file_is_read_in_its_format_and_compression(place):
    parquet = io.BytesIO()
    pl.DataFrame(ROWS).write_parquet(parquet)
    for key, data in {
        "a b/é.csv": CSV,
        "a.csv.gz": gzip.compress(CSV),
        "a.parquet": parquet.getvalue(),
    }.items():
        assert read(place.put(key, data)) == ROWS
    assert read(place.put("empty.jsonl", b"")) == []


def test_a_name_with_punctuation_is_written_and_read(place):
    key = "50% #1 [a+b&c@d] why?.csv"
    rowmill.load(ROWS, place.url(key))
    assert list(place.all()) == [key]
    assert read(place.url(key)) == read(place.url("*.csv")) == ROWS


def test_a_glob_gives_partition_columns_and_passes_over_bookkeeping(place):
    for key in ("lake/year=2026/b.csv", "lake/year=2025/a.csv", "lake/_temporary/c.csv", "lakes/d.csv"):
        place.put(key, CSV)
    expected = [row | {"year": year} for year in ("2025", "2026") for row in ROWS]
    assert read(place.url("lake/**/*.csv")) == read(place.url("lake/*/*.csv")) == expected
    for key, reason in {"lake/*.csv": "matches", "lake": "is a folder", "none.csv": "no such"}.items():
        with pytest.raises(rowmill.RowmillError, match=reason):
            read(place.url(key))


@pytest.mark.parametrize("name", ["sftp_folder", "bucket"])
def test_a_path_leads_into_archives(name, request):
    place, data = request.getfixturevalue(name), io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("orders.csv", CSV)
        archive.writestr("other.csv", b"x\n1\n")
    for key in ("drops/a.zip", "drops/b.zip"):
        place.put(key, data.getvalue())
    assert read(place.url("drops/a.zip/orders.csv")) == ROWS
    assert read(place.url("drops/*.zip/ord*.csv")) == ROWS * 2
    with pytest.raises(rowmill.RowmillError, match=r"c\.zip/orders\.csv: there is no such"):
        read(place.url("drops/c.zip/orders.csv"))


def test_a_listing_has_sizes_and_times(place):
    place.put("drop/deep/b.csv", b"")
    opened, key = store_of(place.put("drop/a.csv", CSV))
    with opened as store:
        ((stored, modified),) = store.dated_under(key.removesuffix("a.csv"), depth=0)
        assert (stored, stored.size) == (store.head(key), len(CSV))
    assert modified > os.path.getmtime(sys.executable)


def test_the_ledger_skips_what_is_loaded_and_a_reject_names_its_file(place):
    place.put("a.csv", CSV)
    assert rowmill.load(place.url("*.csv"), "sqlite:///out.db?table=t").delivered == 2
    place.put("b.csv", b"id,name\n3,Cy\n4,Di,too many\n5,Ed\n")
    assert rowmill.load(place.url("*.csv"), "sqlite:///out.db?table=t", rejects="r.jsonl").delivered == 2
    assert sqlite3.connect("out.db").execute("SELECT id FROM t").fetchall() == [(1,), (2,), (3,), (5,)]
    reject = json.loads(Path("r.jsonl").read_text().splitlines()[-1])
    assert (reject["source"], reject["line"]) == (place.url("b.csv"), 3)


@pytest.mark.parametrize("later", [LARGE + LINES, LARGE[:1000]], ids=["grown", "cut"])
def test_no_byte_is_given_of_a_file_that_has_changed(place, later):
    opened, key = store_of(place.put("a.jsonl", LARGE))
    with opened as store:
        file = store.open(store.head(key))
        assert file.read(len(LARGE)) == LARGE[: fsspec_store.MIN_RANGE]
        place.put("a.jsonl", later)
        with pytest.raises(rowmill.RowmillError, match="was changed or deleted while it was being read"):
            file.read(1)


def test_a_connection_that_breaks_is_made_again(place):
    place.put("a.jsonl", LARGE)
    passed = []

    def break_once(data):
        before = sum(passed)
        passed.append(len(data))
        return None if before < 400_000 <= sum(passed) else data

    with relay(place.port, to_client=break_once) as port:
        place.reach_at(port)
        rowmill.load(place.url("a.jsonl"), "out.jsonl")
    assert Path("out.jsonl").read_bytes() == LARGE and sum(passed) > len(LARGE)


@pytest.mark.parametrize("direction", ["to_client", "to_server"])
def test_a_transfer_that_stalls_is_given_up_and_leaves_no_output(place, direction):
    place.put("a.jsonl", LARGE)
    passed = []

    def stall(data):
        passed.append(len(data))
        return data if sum(passed) < 100_000 else b""

    with relay(place.port, **{direction: stall}) as port:
        place.reach_at(port)
        ends = (place.url("a.jsonl"), "b.jsonl")
        ends = ends if direction == "to_client" else (write("a.jsonl", LARGE), place.url("b.jsonl"))
        with pytest.raises(rowmill.RowmillError, match=r"did not answer for 0\.3 s; gave up"):
            rowmill.load(*ends, timeout=0.3)
    assert "b.jsonl" not in files()
    if not place.url("").startswith("gs:"):  # that emulator stores a body that is shorter than its length
        assert "b.jsonl" not in place.all()


def test_a_server_that_is_down_is_given_up(place):
    place.reach_at(free_port())
    with pytest.raises(rowmill.RowmillError, match=r"gave up after 0\.2 s"):
        rowmill.check(place.url("a.csv"), timeout=0.2)


def test_an_output_is_replaced_only_with_overwrite_and_never_by_nothing(place):
    url = place.put("out.jsonl", b'{"old":1}\n')
    with pytest.raises(rowmill.RowmillError, match="already exists: pass --overwrite"):
        rowmill.load(ROWS, url)
    with pytest.raises(rowmill.RowmillError, match="--allow-shrink"):
        rowmill.load(write("empty.jsonl", b""), url, overwrite=True)
    with pytest.raises(rowmill.RowmillError, match="both an input and an output"):
        rowmill.load(place.url("*.jsonl"), url, overwrite=True)
    assert place.all() == {"out.jsonl": b'{"old":1}\n'}
    rowmill.load(ROWS, url, overwrite=True)
    assert place.all() == {"out.jsonl": LINES} and not local_leftovers()


@pytest.mark.parametrize("name", ["sftp_folder", "azure_container"])
@pytest.mark.parametrize("copies", [1, 6], ids=["small", "in blocks"])
def test_a_file_that_another_writer_makes_during_the_run_is_kept(name, copies, request):
    place = request.getfixturevalue(name)

    def records():
        yield {"pad": "x" * 1_000_000 * copies}
        place.put("out.jsonl", b"theirs")

    with pytest.raises(rowmill.RowmillError, match="already exists"):
        rowmill.load(records(), place.url("out.jsonl"))
    assert place.all() == {"out.jsonl": b"theirs"} and not local_leftovers()


@pytest.mark.parametrize("overwrite", [False, True])
def test_google_is_asked_to_keep_another_writers_object(gcs_bucket, overwrite):
    """The emulator ignores the condition."""
    sent = bytearray()
    with relay(gcs_bucket.port, to_server=lambda data: sent.extend(data) or data) as port:
        gcs_bucket.reach_at(port)
        rowmill.load(ROWS, gcs_bucket.url("out.jsonl"), overwrite=overwrite)
    assert (b"ifGenerationMatch=0" in sent) != overwrite


def test_an_output_of_several_chunks_arrives_whole(place):
    rowmill.load(write("in.jsonl", LARGE * 10), place.url("out.jsonl"))
    assert place.all() == {"out.jsonl": LARGE * 10}


def test_a_series_of_parquet_files_agrees_in_type(place):
    rowmill.load([{"n": 1}], place.url("out.parquet"), part="a")
    rowmill.load([{"n": "2"}], place.url("out.parquet"), part="b")
    assert pl.read_parquet(place.all()["out-b.parquet"]).to_dicts() == [{"n": 2}]


def test_a_folder_is_written_added_to_and_replaced(place):
    url = place.url("out/")
    rowmill.load(ROWS, url, partition_by=["id"])
    assert list(place.all()) == ["out/_SUCCESS", "out/id=1/part-0.jsonl", "out/id=2/part-0.jsonl"]
    assert read(place.url("out/**/*.jsonl")) == ROWS
    with pytest.raises(rowmill.RowmillError, match="already exists"):
        rowmill.load(ROWS, url)
    rowmill.load(ROWS, url, overwrite=True)
    assert place.all() == {"out/_SUCCESS": b"", "out/part-0.jsonl": LINES}
    rowmill.load(ROWS, url, part="7")
    assert place.all() == {"out/_SUCCESS": b"", "out/part-0.jsonl": LINES, "out/part-7-0.jsonl": LINES}
    place.put("out/notes.txt", b"mine")
    with pytest.raises(rowmill.RowmillError, match=r"rowmill did not make, such as notes\.txt"):
        rowmill.load(ROWS, url, overwrite=True)


@pytest.mark.parametrize("replaces", [False, True])
def test_a_folder_whose_upload_fails_is_taken_back_or_stays_marked(place, monkeypatch, replaces):
    if replaces:
        rowmill.load(ROWS, place.url("out/"))
    kind = store_class(Location(place.url("out/")))
    publish = kind.publish

    def fail_second(store, local, key, **how):
        if "id=2" in key:
            raise rowmill.RowmillError("quota exceeded")
        publish(store, local, key, **how)

    monkeypatch.setattr(kind, "publish", fail_second)
    with pytest.raises(rowmill.RowmillError, match="quota exceeded"):
        rowmill.load(ROWS, place.url("out/"), partition_by=["id"], overwrite=True)
    if replaces:
        with pytest.raises(rowmill.RowmillError, match="has not finished"):
            read(place.url("out/**/*.jsonl"))
    else:
        assert place.all() == {}


def test_a_cluster_is_refused_by_name(place):
    cluster = f"tcp://127.0.0.1:{free_port()}"
    with pytest.raises(rowmill.RowmillError, match=r"workers cannot read .* cannot be written in parts"):
        rowmill.load(place.url("a.csv"), place.url("out/"), cluster=cluster)


@pytest.mark.parametrize("name", ["gcs_bucket", "azure_container"])
def test_a_bucket_that_does_not_exist_is_named(name, request):
    place = request.getfixturevalue(name)
    place.name += "x"
    with pytest.raises(rowmill.RowmillError, match=r"out\.csv: its (bucket|container) does not exist"):
        rowmill.load(ROWS, place.url("out.csv"))


def test_a_blob_with_a_content_encoding_is_refused(azure_container):
    from azure.storage.blob import ContentSettings

    settings = ContentSettings(content_encoding="gzip")
    azure_container.client.upload_blob("a.csv", gzip.compress(CSV), content_settings=settings)
    with pytest.raises(rowmill.RowmillError, match="has a Content-Encoding"):
        read(azure_container.url("a.csv"))


def test_azures_key_is_in_no_message(azure_container, monkeypatch):
    settings = os.environ["AZURE_STORAGE_CONNECTION_STRING"]
    for wrong, reason in {
        settings.replace("dGVzdA==", "c2VjcmV0"): "authenticate",
        "c2VjcmV0": "malformed",
    }.items():
        monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", wrong)
        with pytest.raises(rowmill.RowmillError, match=reason) as failure:
            read(azure_container.url("a.csv"))
        assert "c2VjcmV0" not in str(failure.value)


@pytest.mark.parametrize(
    ("url", "module", "library", "extra"),
    [
        ("sftp://127.0.0.1/a.csv", "sftp", "asyncssh", "sftp"),
        ("gs://b/a.csv", "gcs", "gcsfs.core", "gcs"),
        ("az://b/a.csv", "azure", "adlfs", "azure"),
    ],
)
def test_a_missing_extra_is_named(monkeypatch, url, module, library, extra):
    monkeypatch.delitem(sys.modules, f"rowmill.storage.{module}", raising=False)
    monkeypatch.setitem(sys.modules, library, None)
    for ends in [(url, "out.csv"), (ROWS, url), (ROWS, f"{url}/")]:
        with pytest.raises(rowmill.RowmillError, match=rf"install rowmill\[{extra}\]"):
            rowmill.Pipeline(*ends)
