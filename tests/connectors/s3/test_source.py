"""Reading from S3: moto, and a relay in front of it for the connections that break."""

import gzip
import io
import pickle
from pathlib import Path

import polars as pl
import pytest

import rowmill
from rowmill.connectors.files.remote_listing import find
from rowmill.engine.pipeline import make_source
from rowmill.model.protocols import Context
from rowmill.storage.s3.bucket import Bucket
from tests.support.compressed import zstd
from tests.support.running import files, joined, read_jsonl, records
from tests.support.web import http_server, relay

DATA = joined(records(3000, 100))
KEYS = ["a.csv", "b.csv", "b.tsv", "d/c.csv", "d/e/f.csv", "d/_id=1/g.csv", "x[1].csv", "x1.csv"]
OTHERS = ["d/", "d/_SUCCESS", "d/_temporary/h.csv", "d/.i.csv", "d/out.rejects.jsonl", "d_$folder$"]


def test_globs_match_as_they_do_for_files(bucket):
    for key in KEYS + OTHERS:
        bucket.put(key, b"" if key.endswith(("/", "$", "SUCCESS")) else b"a\n1\n")
    wanted = {
        "*.csv": ["a.csv", "b.csv", "x1.csv", "x[1].csv"],
        "b.?sv": ["b.csv", "b.tsv"],
        "[!bx].csv": ["a.csv"],
        "*/*": ["d/c.csv"],
        "d/**/*.csv": ["d/_id=1/g.csv", "d/c.csv", "d/e/f.csv"],
        "**/f.csv": ["d/e/f.csv"],
        "**": sorted(KEYS),
        "d/_t*/*": ["d/_temporary/h.csv"],
        "x[1].csv": ["x[1].csv"],
    }
    store, told = Bucket(bucket.name), []
    assert {glob: [each.key for each in find(store, glob)] for glob in wanted} == wanted
    find(store, "d/*", told.append)
    assert told == ["passing over hidden and reject files: d/.i.csv, d/out.rejects.jsonl"]


def test_every_page_of_a_listing_is_read(bucket, monkeypatch):
    attempt = Bucket.attempt
    monkeypatch.setattr(Bucket, "attempt", lambda *given, **request: attempt(*given, **request, MaxKeys=2))
    for key in "abcde":
        bucket.put(key, b"1")
    assert [each.key for each in Bucket(bucket.name).under("")] == list("abcde")


@pytest.mark.parametrize("key", ["a b+c/100%25 é.jsonl", "a#b?c=d@e.jsonl", "a//b.jsonl"])
def test_a_key_is_taken_as_it_stands(bucket, key):
    rowmill.load([{"a": 1}], bucket.url(key))
    assert list(bucket.all()) == [key]
    for url in (bucket.url(key), bucket.url(key[:-1] + "*")):
        assert rowmill.check(url).delivered == 1


def test_a_glob_reads_each_format_and_compression_and_rejects_keep_their_object(bucket):
    pl.DataFrame({"a": ["4"]}).write_parquet(parquet := io.BytesIO())
    bucket.put("in/1.csv.gz", gzip.compress(b"a\n1\n"))
    bucket.put("in/2.jsonl.zst", zstd.compress(b'{"a": "2"}\nbad\n'))
    bucket.put("in/3.json", b'[{"a": "3"}]')
    bucket.put("in/4.parquet", parquet.getvalue())
    bucket.put("in/5.jsonl", b"")
    rowmill.load(bucket.url("in/*"), "out.jsonl")
    assert read_jsonl("out.jsonl") == [{"a": number} for number in "1234"]
    (reject,) = read_jsonl("out.rejects.jsonl")
    assert (reject["source"], reject["line"]) == (bucket.url("in/2.jsonl.zst"), 2)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("s3://{}/none.csv", "no such object"),
        ("s3://{}/*.tsv", "no object matches"),
        ("s3://{}/d", r"is a folder: .* s3://\w+/d/\*\*"),
        ("s3://{}", "is a folder"),
        ("s3://{}/d/plain.jsonl.zst", "has no zstd header"),
        ("s3://{}/d/notes", "does not tell its format"),
        ("s3://{}-not/a.csv", "NoSuchBucket.*Create the bucket"),
        ("s3://id:secret/half@{}/a.csv", "credentials come from"),
    ],
)
def test_a_bad_input_says_what_is_wrong(bucket, url, message):
    bucket.put("d/plain.jsonl.zst", b"{}\n")
    bucket.put("d/notes", b"{}\n")
    with pytest.raises(rowmill.RowmillError, match=message) as failure:
        rowmill.load(url.format(bucket.name), "out.jsonl")
    assert "secret" not in str(failure.value) and files() == []


def test_missing_credentials_are_named(bucket, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(rowmill.RowmillError, match="no AWS credentials"):
        rowmill.check(bucket.url("a.csv"))


def test_slow_down_is_retried_and_a_wrong_region_is_explained(monkeypatch):
    answers = [(503, b"SlowDown"), (400, b"AuthorizationHeaderMalformed")]

    def answer(request):
        status, code = answers.pop(0)
        request.reply(b"<Error><Code>%b</Code><Message>as scripted</Message></Error>" % code, status)

    with http_server(answer) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        with pytest.raises(rowmill.RowmillError, match="Set AWS_DEFAULT_REGION"):
            list(Bucket("stub").under("in/"))
    assert answers == []


def breaking(meanwhile=lambda: None):
    """Hangs up after each 150 kB."""
    passed = 0

    def to_client(data):
        nonlocal passed
        passed += len(data)
        if passed < 150_000:
            return data
        passed = 0
        meanwhile()
        return None

    return to_client


def test_a_download_that_keeps_breaking_is_resumed(bucket, monkeypatch):
    url, breaks = bucket.put("in.jsonl", DATA), []
    with relay(bucket.port, to_client=breaking(lambda: breaks.append(1))) as port:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        rowmill.load(url, "out.jsonl")
    assert Path("out.jsonl").read_bytes() == DATA and len(breaks) > 1


def test_an_object_that_changes_between_two_requests_fails(bucket, monkeypatch):
    url = bucket.put("in.jsonl", DATA)
    with relay(bucket.port, to_client=breaking(lambda: bucket.put("in.jsonl", DATA.lower()))) as port:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        with pytest.raises(rowmill.RowmillError, match="was changed or deleted"):
            rowmill.load(url, "out.jsonl")
    assert files() == []


def test_the_version_changes_with_an_object_or_a_new_match(bucket):
    def version():
        source = make_source(bucket.url("*.jsonl"))
        source.open(Context(print, print))
        return repr(source.version())

    seen = []
    for key, data in [("a.jsonl", b"1"), ("a.jsonl", b"1"), ("a.jsonl", b"2"), ("b.jsonl", b"2")]:
        bucket.put(key, data)
        seen.append(version())
    assert seen[0] == seen[1] and len(set(seen)) == 3


def test_a_bucket_works_in_another_process(bucket):
    store = pickle.loads(pickle.dumps(Bucket(bucket.name, notify=lambda _: None)))
    store.put("a", b"0123456789", only_if_absent=True)
    with pytest.raises(rowmill.RowmillError, match="already exists"):
        store.put("a", b"other", only_if_absent=True)
    assert store.open(store.head("a"), 7).read() == b"789"
    store.delete(["a"])
    assert store.head("a") is None
