"""Stores that lack some of the S3 API, played by a scripted client that stands before moto."""

import os

import pytest
from botocore.exceptions import ClientError

import rowmill
from rowmill.storage.s3 import upload
from rowmill.storage.s3.bucket import Bucket
from tests.support.running import write

ROWS = [{"a": 1}]


def refusal(status, code, **headers):
    answer = {"HTTPStatusCode": status, "HTTPHeaders": headers}
    return ClientError({"Error": {"Code": code, "Message": code}, "ResponseMetadata": answer}, "a call")


class Scripted:
    """`script` sees each call first, and may raise. A directory bucket's calls go to an ordinary one."""

    def __init__(self, client, script):
        self._client, self._script, self.meta = client, script, client.meta

    def __getattr__(self, method):
        def call(**request):
            self._script(method, request)
            return getattr(self._client, method)(
                **request | {"Bucket": request["Bucket"].removesuffix("--x-s3")}
            )

        return call


@pytest.fixture
def script(monkeypatch):
    real = Bucket._client
    return lambda rule: monkeypatch.setattr(Bucket, "_client", lambda bucket: Scripted(real(bucket), rule))


def no_conditional_writes(_method, request):
    if "IfNoneMatch" in request:
        raise refusal(501, "NotImplemented")


@pytest.mark.parametrize(("key", "made"), [("out.jsonl", "out.jsonl"), ("out/", "out/part-0.jsonl")])
def test_a_store_without_conditional_writes_takes_a_new_output(bucket, script, key, made):
    script(no_conditional_writes)
    rowmill.load(ROWS, bucket.url(key))
    assert bucket.get(made) == b'{"a":1}\n' and bucket.uploads() == []


def test_a_store_without_conditional_writes_keeps_what_another_wrote_during_the_run(bucket, script):
    def records():
        bucket.put("out.jsonl", b"theirs")
        yield from ROWS

    script(no_conditional_writes)
    with pytest.raises(rowmill.RowmillError, match="already exists"):
        rowmill.load(records(), bucket.url("out.jsonl"))
    assert bucket.all() == {"out.jsonl": b"theirs"}


def test_a_conflict_at_completion_is_not_retried_and_the_next_run_uploads_anew(bucket, script):
    completed = []

    def conflict_once(method, request):
        if method == "complete_multipart_upload":
            completed.append(request["UploadId"])
            if request["UploadId"] == completed[0]:
                raise refusal(409, "ConditionalRequestConflict")

    script(conflict_once)
    write("in.jsonl", '{"a":1}\n')
    with pytest.raises(rowmill.RowmillError, match=r"Another program wrote.*Run again"):
        rowmill.load("in.jsonl", bucket.url("out.jsonl"), resume=False)
    rowmill.load("in.jsonl", bucket.url("out.jsonl"), resume=True)
    assert len(completed) == 2 and bucket.all() == {"out.jsonl": b'{"a":1}\n'} and bucket.uploads() == []


def test_a_directory_bucket_gets_no_md5_and_only_prefixes_that_end_in_a_slash(bucket, script):
    def as_a_directory_bucket(_method, request):
        if "ContentMD5" in request or request.get("Prefix", "")[-1:] not in ("", "/"):
            raise refusal(501, "NotImplemented")

    script(as_a_directory_bucket)
    url = f"s3://{bucket.name}--x-s3"
    rowmill.load(ROWS, f"{url}/out/")
    rowmill.load(ROWS, f"{url}/out/other.jsonl")
    assert rowmill.check(f"{url}/out/part-*.jsonl").read == 1


def test_r2_is_known_by_its_endpoint(monkeypatch):
    """No request is made."""
    for endpoint, is_r2 in [
        ("https://account.eu.r2.cloudflarestorage.com", True),
        ("http://127.0.0.1:1", False),
    ]:
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        assert Bucket("any").needs_equal_parts() == is_r2


def test_a_store_that_needs_equal_parts_gets_them_past_the_thousandth(bucket, script, monkeypatch):
    assert {upload.part_size(number, equal=True) for number in (1, 1001, 10_000)} == {upload.EQUAL_PART}
    sizes = []
    script(
        lambda method, request: (
            method == "upload_part" and sizes.append(os.fstat(request["Body"].fileno()).st_size)
        )
    )
    monkeypatch.setattr(Bucket, "needs_equal_parts", lambda _: True)
    monkeypatch.setattr(upload, "EQUAL_PART", 5 << 20)
    with upload.writing(Bucket(bucket.name), "out") as file:
        file.write(bytes((10 << 20) + 1))
    assert sorted(sizes) == [1, 5 << 20, 5 << 20]


def test_a_retry_after_that_is_past_the_timeout_fails_at_once(bucket, script):
    def slow_down(_method, _request):
        raise refusal(503, "SlowDown", **{"retry-after": "600"})

    script(slow_down)
    with pytest.raises(rowmill.RowmillError, match="pause of 600 s"):
        rowmill.check(bucket.url("in.jsonl"))


def test_a_folder_whose_replacement_broke_off_is_not_read_until_it_is_whole_again(bucket, script):
    def no_deleting_parts(method, request):
        if broken and method == "delete_object" and "part-" in request["Key"]:
            raise refusal(403, "AccessDenied")

    broken, settings = True, {"partition_by": "a", "overwrite": True}
    script(no_deleting_parts)
    rowmill.load([{"a": 1}], bucket.url("out/"), **settings)
    with pytest.raises(rowmill.RowmillError, match="AccessDenied"):
        rowmill.load([{"a": 2}], bucket.url("out/"), **settings)
    with pytest.raises(rowmill.RowmillError, match="has old and new parts"):
        rowmill.check(bucket.url("out/**/*.jsonl"))
    broken = False
    rowmill.load([{"a": 2}], bucket.url("out/"), **settings)
    assert list(bucket.all()) == ["out/_SUCCESS", "out/a=2/part-0.jsonl"]
