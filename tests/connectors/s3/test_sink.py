"""Writing to S3, which is moto here."""

import gzip
import io
import json
import os
import random
from pathlib import Path

import openpyxl
import polars as pl
import pytest

import rowmill
from rowmill.collector.outputs import sink_for, try_out
from rowmill.model.protocols import Context
from rowmill.storage.s3 import upload
from rowmill.storage.s3.bucket import Bucket
from rowmill.support.retry import Transient
from tests.engine.test_resume import crash
from tests.support import logs
from tests.support.compressed import zstd
from tests.support.running import files, joined, make_sink, records, write
from tests.support.running import rowmill as command

ROWS = [{"id": "1", "land": "DE"}, {"id": "2", "land": "a/b"}]
NOISE = random.Random(1).randbytes(1 << 19).hex()


def large(count):
    """Records of 1 MiB."""
    return [{"id": number, "noise": NOISE} for number in range(count)]


def staged():
    return list(Path(os.environ["ROWMILL_HOME"], "uploads").glob("*"))


@pytest.fixture(autouse=True)
def nothing_is_left_behind(bucket, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("ROWMILL_HOME", str(tmp_path_factory.mktemp("home")))
    yield
    assert (bucket.uploads(), staged()) == ([], [])


def intercept(monkeypatch, method, instead):
    """`instead` is given the real call, as a function."""
    attempt = Bucket.attempt

    def intercepted(store, called, **request):
        return (instead if called == method else lambda real: real())(
            lambda: attempt(store, called, **request)
        )

    monkeypatch.setattr(Bucket, "attempt", intercepted)


def refuse(_real):
    raise rowmill.RowmillError("as scripted")


@pytest.mark.parametrize(
    ("ending", "read"),
    [
        ("json.gz", lambda data: json.loads(gzip.decompress(data))),
        ("csv.zst", lambda data: pl.read_csv(zstd.decompress(data), infer_schema=False).to_dicts()),
        ("parquet", lambda data: pl.read_parquet(data).to_dicts()),
        ("xlsx", lambda data: [dict(zip(ROWS[0], row, strict=True)) for row in sheet(data)[1:]]),
    ],
)
def test_each_format_can_be_read_back(bucket, ending, read):
    rowmill.load(ROWS, bucket.url(f"out.{ending}"))
    assert read(bucket.get(f"out.{ending}")) == ROWS
    assert rowmill.check(bucket.url(f"out.{ending}")).delivered == 2


def sheet(data):
    return list(openpyxl.load_workbook(io.BytesIO(data)).active.values)


def test_parts_are_sent_before_the_end_and_sent_again_after_a_failure(bucket, monkeypatch):
    calls = []

    def flaky(real):
        calls.append(reply := real())
        if len(calls) == 1:
            raise Transient("as scripted")
        return reply

    intercept(monkeypatch, "upload_part", flaky)
    data = random.Random(2).randbytes(upload.FIRST_PART + 5)
    with upload.writing(Bucket(bucket.name), "out") as file:
        file.write(data)
        file.checkpoint()
        assert len(calls) == 2 and bucket.all() == {}
    assert bucket.get("out") == data


def test_part_sizes_reach_5_tib_within_the_limits_of_s3():
    sizes = [upload.part_size(number) for number in range(1, upload.MAX_PARTS + 1)]
    assert min(sizes) >= 5 << 20 and max(sizes) <= 5 << 30 and sum(sizes) >= 5 << 40


@pytest.mark.parametrize("key", ["out.jsonl", "out.parquet", "out/"])
def test_a_part_that_is_refused_fails_the_run_and_leaves_nothing(bucket, monkeypatch, key):
    intercept(monkeypatch, "upload_part", refuse)
    with pytest.raises(rowmill.RowmillError, match="as scripted") as failure:
        rowmill.load(large(10), bucket.url(key))
    assert bucket.all() == {} and failure.value.report.delivered == 0


def test_an_object_is_replaced_only_with_overwrite(bucket):
    url = bucket.put("out.jsonl", b"old")
    with pytest.raises(rowmill.RowmillError, match="already exists: pass --overwrite"):
        rowmill.load(ROWS, url)
    assert bucket.get("out.jsonl") == b"old"
    rowmill.load(ROWS, url, overwrite=True)
    assert bucket.get("out.jsonl").count(b"\n") == 2


@pytest.mark.parametrize(("key", "theirs"), [("out.jsonl", "out.jsonl"), ("d", "d/land=DE/part-0.jsonl")])
def test_a_writer_that_comes_first_keeps_its_object(bucket, monkeypatch, key, theirs):
    intercept(monkeypatch, "complete_multipart_upload", lambda real: bucket.put(theirs, b"theirs") and real())
    with pytest.raises(rowmill.RowmillError, match="already exists"):
        rowmill.load(ROWS, bucket.url(key), **({"partition_by": "land"} if key == "d" else {}))
    assert bucket.all() == {theirs: b"theirs"}


def test_a_write_whose_answer_is_lost_knows_its_own_object(bucket, monkeypatch):
    answers = []

    def lose_the_first(real):
        answers.append(real())
        raise Transient("as scripted")

    intercept(monkeypatch, "put_object", lose_the_first)
    Bucket(bucket.name).put("out", b"mine", only_if_absent=True)
    assert len(answers) == 1 and bucket.all() == {"out": b"mine"}


def test_the_upload_of_a_living_run_is_left_alone(bucket):
    other = make_sink(bucket.url("out.jsonl"))
    other.open(Context(print, print))
    rowmill.load(ROWS, bucket.url("out.jsonl"))
    assert bucket.uploads() == ["out.jsonl"]
    other.abort()


def test_an_abort_that_does_not_get_through_is_made_by_the_next_run(bucket, monkeypatch):
    with monkeypatch.context() as patch:
        intercept(patch, "abort_multipart_upload", refuse)
        with pytest.raises(rowmill.RowmillError, match="--max-rejects"):
            rowmill.load(write("in.jsonl", [b"{}", b"bad"]), bucket.url("out.jsonl"), max_rejects=0)
    assert bucket.uploads() == ["out.jsonl"] and "in.rejects.jsonl" in files()
    rowmill.load(ROWS, bucket.url("out.jsonl"))


@pytest.mark.parametrize("key", ["out.jsonl", "out/"])
def test_a_missing_bucket_fails_before_any_record_is_read(bucket, key):
    with pytest.raises(rowmill.RowmillError, match="NoSuchBucket") as failure:
        rowmill.load(ROWS, f"s3://{bucket.name}-not/{key}")
    assert failure.value.report.read == 0


@pytest.mark.parametrize("output", ["d/part-0.jsonl", "d/"])
def test_an_output_cannot_be_an_input(bucket, output):
    bucket.put("d/part-0.jsonl", b"{}\n")
    with pytest.raises(rowmill.UsageError, match="both an input and an output"):
        rowmill.load(bucket.url("d/*"), bucket.url(output), overwrite=True)


@pytest.mark.parametrize(
    ("key", "size", "flag", "told"),
    [
        ("out.jsonl", 1 << 20, "--resume", "resuming after"),
        ("out.jsonl.zst", 5000, "--resume", "resuming after"),
        ("out.jsonl", 5000, "--restart", ""),
    ],
)
def test_the_upload_of_a_killed_run_is_carried_on_with_or_cleared(bucket, key, size, flag, told):
    lines = records(12, size)
    arguments = ["load", write("in.jsonl", lines), bucket.url(key)]
    crash("engine.checkpoint.coordinator:CheckpointCoordinator:passed:11", *arguments)
    assert (bucket.uploads(), bucket.all()) == ([key], {})
    result = command(*arguments, flag)
    assert result.returncode == 0 and told in result.stderr and "from the top" not in result.stderr
    assert (zstd.decompress if key.endswith("zst") else bytes)(bucket.get(key)) == joined(lines)


def test_a_run_killed_just_after_its_commit_is_not_repeated(bucket):
    arguments = ["load", write("in.jsonl", records(3)), bucket.url("out.jsonl")]
    crash("storage.s3.staging:UploadStaging:remove:1", *arguments)
    before = bucket.client.head_object(Bucket=bucket.name, Key="out.jsonl")["Metadata"]
    assert command(*arguments, "--resume").returncode == 0
    assert bucket.client.head_object(Bucket=bucket.name, Key="out.jsonl")["Metadata"] == before


def test_a_run_killed_just_before_its_commit_does_not_replace_a_later_object(bucket):
    arguments = ["load", write("in.jsonl", records(3)), bucket.url("out.jsonl")]
    crash("connectors.files.s3_sink:S3Sink:commit:1", *arguments)
    bucket.put("out.jsonl", b"theirs")
    assert "already exists" in command(*arguments, "--resume").stderr
    assert bucket.all() == {"out.jsonl": b"theirs"}


def test_an_upload_that_has_expired_is_not_resumed(bucket):
    sink, context = make_sink(bucket.url("out.jsonl")), Context(print, print)
    sink.open(context)
    sink._output.write(b"{}\n")
    state = json.loads(json.dumps(sink.checkpoint()))
    sink.suspend()
    (begun,) = bucket.client.list_multipart_uploads(Bucket=bucket.name)["Uploads"]
    bucket.client.abort_multipart_upload(Bucket=bucket.name, Key="out.jsonl", UploadId=begun["UploadId"])
    assert not make_sink(bucket.url("out.jsonl")).resume(context, state)
    rowmill.load(ROWS, bucket.url("out.jsonl"))


def test_a_folder_is_replaced_as_a_whole_unless_it_holds_the_objects_of_others(bucket):
    url = bucket.url("d/")
    bucket.put("d2/notes.txt", b"kept")
    rowmill.load(ROWS, url, partition_by="land")
    made = ["d/_SUCCESS", "d/land=DE/part-0.jsonl", "d/land=a%2Fb/part-0.jsonl", "d2/notes.txt"]
    assert list(bucket.all()) == made and rowmill.check(f"{url}**").delivered == 2
    with pytest.raises(rowmill.RowmillError, match="already exists"):
        rowmill.load(ROWS[:1], url, partition_by="land")
    rowmill.load(ROWS[:1], url, partition_by="land", overwrite=True)
    assert list(bucket.all()) == [*made[:2], made[3]]
    with pytest.raises(rowmill.RowmillError, match=r"did not make, such as notes\.txt"):
        rowmill.load(ROWS, bucket.url("d2/"), overwrite=True)


def test_a_folder_that_is_half_replaced_is_marked_so(bucket, monkeypatch):
    rowmill.load(ROWS, bucket.url("d/"))
    intercept(monkeypatch, "complete_multipart_upload", refuse)
    with pytest.raises(rowmill.RowmillError, match="as scripted"):
        rowmill.load(ROWS, bucket.url("d/"), overwrite=True)
    assert list(bucket.all()) == ["d/_REPLACING", "d/part-0.jsonl"]


def test_a_part_whose_name_is_taken_in_one_partition_adds_to_no_other(bucket):
    rowmill.load(ROWS[1:], bucket.url("d/"), part="x", partition_by="land")
    before = bucket.all()
    with pytest.raises(rowmill.RowmillError, match="already exists"):
        rowmill.load(ROWS, bucket.url("d/"), part="x", partition_by="land")
    assert bucket.all() == before


def test_follow_rolls_objects(bucket):
    result = command("load", "-", bucket.url("out.jsonl.gz"), "--follow", input=joined(records(3)))
    ((key, data),) = bucket.all().items()
    assert result.returncode == 0 and key.startswith("out-2") and key.endswith(".jsonl.gz")
    assert gzip.decompress(data) == joined(records(3))


def test_logs_are_tsv_lines_in_hourly_partitions_and_a_repeated_segment_adds_nothing(bucket):
    lines = [logs.server({"word": "a"})]
    rowmill.convert_logs(logs.schema(), write("in.log", lines), bucket.url("one"))
    rowmill.convert_logs(logs.schema(), "in.log", "local/")
    try_out(bucket.url("logs/"), None)
    for _ in range(2):  # as the collector does it
        sink = sink_for(bucket.url("logs/"), None, "7")
        rowmill.convert_logs(logs.schema(), "in.log", sink, overwrite=True)
    with pytest.raises(rowmill.RowmillError, match="already exists"):
        rowmill.convert_logs(logs.schema(), "in.log", sink_for(bucket.url("logs/"), None, "7"))
    (hour,) = (path.parent.relative_to("local") for path in Path("local").rglob("part-*"))
    assert bucket.all() == {"one": joined(lines), f"logs/{hour}/part-7-0.tsv": joined(lines)}


def test_a_series_of_parquet_objects_agrees_in_type(bucket):
    rowmill.load([{"a": 1}], bucket.url("out.parquet"), part="1")
    report = rowmill.load([{"a": 2.0}, {"a": 10.5}], bucket.url("out.parquet"), part="2")
    frame = pl.read_parquet(bucket.get("out-2.parquet"))
    assert (report.rejected, frame.schema["a"], frame["a"].to_list()) == (1, pl.Int64, [2])
