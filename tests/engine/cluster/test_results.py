"""A run on a cluster ends as a local run does."""

import gzip
import json
import os
import threading
from pathlib import Path

import polars as pl
import pytest
from msgspec import structs

import rowmill
from benchmarks import population
from rowmill.engine.executors.dask import shards
from rowmill.support.keys import KeyRing
from tests.support import logs
from tests.support.archives import zipped
from tests.support.running import files, joined, read_jsonl, write
from tests.support.running import rowmill as command

SCHEMA = {"fields": [{"name": "id", "type": "integer"}, {"name": "kind"}, {"name": "note"}]}


def lines(count=1500):
    made = [b'{"id": %d, "kind": "k%d", "note": "%s"}' % (n, n % 3, b"x" * (n % 40)) for n in range(count)]
    made[0] = b"\xef\xbb\xbf" + made[0]
    made[7], made[700], made[701], made[-2] = b"{broken", b"", b'{"id": "seven"}', b'{"id": "\xff"}'
    return made


def contents(folder):
    """For each partition, its records in order."""
    found = {}
    for path in sorted(Path(folder).rglob("part-*")):
        read = {".parquet": pl.read_parquet, ".csv": pl.read_csv, ".json": pl.read_json}.get(path.suffix)
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        records = read(path).cast(pl.String).to_dicts() if read else data.splitlines()
        found.setdefault(str(path.parent.relative_to(folder)), []).extend(records)
    return found


def account(report):
    counts = [structs.replace(output, sink="") for output in report.outputs]
    rejects = report.reject_file and read_jsonl(report.reject_file)
    return counts, report.exit_code, report.reasons, report.notes, report.findings, report.charts, rejects


@pytest.fixture
def both(dask):
    def run(move):
        local, spread = move("local/"), move("spread/", cluster=dask.url)
        assert account(spread) == account(local)
        assert contents("spread") == contents("local") != {}
        return spread

    return run


def parts():
    return sorted(str(path.relative_to("spread")) for path in Path("spread").rglob("part-*"))


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_json_lines_are_cut_into_parts_and_rejects_keep_their_lines(both, ending):
    made = lines()
    made[900] = b'{"long": "%s"}' % (b"y" * 70_000)  # no line begins in some of the units
    write("in.jsonl", ending.join(made))
    report = both(lambda out, **how: rowmill.load("in.jsonl", out, **how))
    assert [each["line"] for each in read_jsonl(report.reject_file)] == [8, 1499]
    head, *listed = read_jsonl("spread/_manifest")
    assert head == {"version": 1, "format": "jsonl", "records": 1497, "parts": len(parts())}
    assert listed == [{"path": each, "bytes": os.path.getsize(f"spread/{each}")} for each in parts()]
    assert len(listed) > 3 and not [name for name in files() if name.startswith(".")]
    assert rowmill.check("spread/*").read == 1497


@pytest.mark.parametrize(
    "settings",
    [
        {"output_format": "csv"},
        {"output_format": "json"},
        {"output_format": "parquet", "partition_by": "kind"},
    ],
    ids=str,
)
def test_parts_come_in_any_format(both, settings):
    write("in.jsonl", lines())
    both(lambda out, **how: rowmill.load("in.jsonl", out, schema=SCHEMA, **settings, **how))


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("in.jsonl.gz", lambda made: gzip.compress(joined(made), 0)),
        ("in.jsonl", lambda made: b"\r".join(made[8:700])),
        ("in.json", lambda made: b"[\n" + b",\n".join(made[8:700]) + b"\n]"),
        ("in.csv", lambda _: b"id,note\n" + b'1,"two\nlines"\n' * 3000 + b"1,2,3\n"),
    ],
    ids=["gzip", "CR", "array", "CSV"],
)
def test_a_file_that_cannot_be_cut_is_read_whole_and_that_is_said(both, name, pack, monkeypatch):
    monkeypatch.setattr(shards, "MIN_SHARD_BYTES", 5000)
    write(name, pack(lines()))
    report = both(lambda out, **how: rowmill.load(name, out, **how))
    assert len(parts()) == 1 and f"{name} cannot be cut" in report.notices[0]


def test_each_archive_is_read_whole_by_a_worker(both):
    write("1.zip", zipped({"n=1/a.jsonl": joined(lines()), "n=1/a.pdf": "%PDF", "other.csv": "a\n1\n"}, 0))
    write("2.zip", zipped({"n=2/a.jsonl": joined(lines())}))
    report = both(lambda out, **how: rowmill.load("*.zip/n=*/*", out, **how))
    assert len(parts()) == 2 and report.notes == ["members that were not read: 1.zip/n=1/a.pdf"]


def test_parquet_is_cut_by_rows(both):
    ids = [str(number) if number != 25_000 else "none" for number in range(30_000)]
    pl.DataFrame({"id": ids}).write_parquet("in.parquet", row_group_size=4000, compression="uncompressed")
    schema = {"fields": SCHEMA["fields"][:1]}
    report = both(lambda out, **how: rowmill.load("in.parquet", out, schema=schema, **how))
    assert len(parts()) > 3 and report.reasons[0].line == 25_001


def test_files_with_one_header_need_no_schema_and_an_empty_output_keeps_its_columns(both, dask):
    for number in range(3):
        write(f"in{number}.csv", f"id,note\n{number},a\n")
    both(lambda out, **how: rowmill.load("in*.csv", out, output_format="csv", **how))
    rowmill.load(write("none.jsonl", ""), "none/", schema=SCHEMA, output_format="csv", cluster=dask.url)
    assert Path("none/part-0000000-0.csv").read_text() == "id,kind,note\n"


def test_more_rejects_than_a_page_come_back_in_order(both):
    write("in.jsonl.gz", gzip.compress(joined([b'{"id": 1}', b"{" + b"x" * 2000] * 2000)))
    assert both(lambda out, **how: rowmill.load("in.jsonl.gz", out, **how)).rejected == 2000


def test_field_steps_and_a_lookup_that_workers_lack(both):
    rowmill.load_lookup("kinds", write("kinds.csv", "kind,label\nk0,zero\nk1,one\n"), key="kind")
    write("in.jsonl", [*lines(), b'{"id": 1, "kind": "k0", "rare": true}'])

    def move(out, **how):
        steps = [
            rowmill.rename({"rare": "seldom"}),
            rowmill.filter("kind != 'k1'"),
            rowmill.enrich("kinds", on="kind"),
            rowmill.derive({"loud": "upper(kind)"}),
            rowmill.convert("id", to="m", unit="km"),
        ]
        return rowmill.load("in.jsonl", out, steps=steps, report=f"{out[:-1]}.html", **how)

    assert both(move).notes == ["not found in kinds: 499 of 1,000 records"]
    pages = [Path(f"{name}.html").read_text().replace(f"{name}.rejects", "") for name in ("local", "spread")]
    local, spread = (page.partition("Columns")[2] for page in pages)
    assert local == spread and "seldom" in spread


def test_a_field_that_no_unit_has_fails_the_run(dask):
    with pytest.raises(rowmill.RowmillError, match="no record has a field knd: did you mean kind"):
        rowmill.load(write("in.jsonl", lines()), "out/", steps=[rowmill.select("knd")], cluster=dask.url)
    assert files() == ["in.jsonl", "out.rejects.jsonl"]


def test_a_match_learns_once_from_the_same_sample(both, monkeypatch):
    monkeypatch.setattr(shards, "MIN_SHARD_BYTES", 200_000)
    population.lay_out(Path(), 2000, 5600)
    pl.read_csv("contacts.csv", infer_schema=False).write_ndjson("contacts.jsonl")
    report = both(lambda out, **how: rowmill.match("contacts.jsonl", out, reference="reference.csv", **how))
    assert len(parts()) > 3 and report.charts["Match status"]["matched"] > 100


def test_logs_are_encrypted_and_split_by_the_hour(both):
    keys = KeyRing([bytes(range(64))])
    made = [logs.client(log_time=f"20261201{10 + n % 3}3000123", device_id=f"secret{n}") for n in range(300)]
    made[250] = logs.client(log_time="late", device_id="secret")
    write("in.log", made)
    schema = logs.schema(encrypt=["device_id"])
    report = both(lambda out, **how: rowmill.convert_logs(schema, "in.log", out, key_file=keys, **how))
    assert len(contents("spread")) == 3 and "tls://" in report.notices[0]
    assert "secret" not in str(contents("spread")) + Path(report.reject_file).read_text() + str(report)


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_a_log_schema_gives_a_table_its_columns(both, form):
    unlike = [{}, {"width": 3, "ratio": 2.0}, {"ratio": 0.5, "log_time": "20261201103000123"}]
    made = [logs.client({"word": "a"}, **header) for header in unlike for _ in range(100)]
    write("in.log", [*[b"{broken" + b" " * 500] * 100, *made])
    step = rowmill.log_step(logs.schema())
    both(lambda out, **how: rowmill.load("in.log", out, steps=[step], output_format=form, **how))
    assert len(parts()) > 3


@pytest.mark.parametrize(
    "make",
    [
        rowmill.senzing,
        lambda: rowmill.apply(
            lambda row, lock: None, setup=lambda: {"lock": threading.Lock()}, parallel=True
        ),
        lambda: rowmill.encrypt("RECORD_ID", key_file=KeyRing([bytes(range(64))])),
    ],
    ids=["senzing", "apply", "encrypt"],
)
def test_a_step_that_has_run_here_can_then_be_spread(both, make):
    write("in.jsonl", [b'{"DATA_SOURCE": "A", "RECORD_ID": "1"}'])
    step = make()
    both(lambda out, **how: rowmill.load("in.jsonl", out, steps=[step], **how))


def test_a_named_field_is_encrypted_in_units_that_come_after_its_sample(both):
    keys = KeyRing([bytes(range(64))])
    write("in.jsonl", [b'{"card": "4111"}', *lines()[1:], b'{"card": "4222"}'])
    both(
        lambda out, **how: rowmill.load(
            "in.jsonl", out, steps=[rowmill.encrypt("card", key_file=keys)], **how
        )
    )
    assert b"4222" not in contents("spread")["."][-1]


def test_steps_are_prepared_once_a_worker_and_stay_on_that_thread(dask, tmp_path):
    def setup():
        with open(tmp_path / "prepared", "a") as file:
            print(os.getpid(), file=file)
        return {"thread": threading.get_ident()}

    step = rowmill.apply(
        lambda row, thread: {"pid": os.getpid(), "same": thread == threading.get_ident()},
        setup=setup,
        parallel=True,
    )
    rowmill.load(write("in.jsonl", lines(4000)), "out/", steps=[step], cluster=dask.url)
    pids = {each.pid for each in dask.alive()}
    assert sorted(map(int, Path("prepared").read_text().split())) == sorted(pids)
    made = list(map(json.loads, contents("out")["."]))
    assert all(each["same"] and each["pid"] in pids for each in made)


def test_a_pipeline_file_runs_its_python_as_it_is_now(both, dask):
    Path("job").mkdir()
    write("job/in.jsonl", lines())
    write("job/checks.py", "def number(row):\n    row['id'] + 1\n")
    write("job/marks.py", "def mark(row):\n    row['mark'] = 'old'\n")
    steps = [{"function": "checks.py:number"}, {"function": "marks:mark"}, {"code": "row['id'] *= 2"}]
    job = {"source": "in.jsonl", "steps": [{"apply": each | {"parallel": True}} for each in steps]}

    def move(out, **how):
        write("job/job.yaml", json.dumps(job | {"sink": f"../{out}"} | how))
        return rowmill.read_pipeline("job/job.yaml").run()

    assert "TypeError at job/checks.py:2" in [each.reason for each in both(move).reasons]
    write("job/marks.py", "def mark(row):\n    row['mark'] = 'edited'\n")
    assert command("run", "job/job.yaml", "--overwrite").returncode == 3
    assert {json.loads(line)["mark"] for line in contents("spread")["."]} == {"edited"}


def test_check_counts_without_an_output(dask):
    write("in.jsonl", lines())
    local, spread = (rowmill.check("in.jsonl", schema=SCHEMA, cluster=url) for url in (None, dask.url))
    assert account(spread) == account(local) and spread.rejected == 3


def test_s3_to_s3_replaces_an_earlier_output_only_when_told(dask, bucket):
    def move(key, **settings):
        return rowmill.load(bucket.url(key), bucket.url("out/"), cluster=dask.url, **settings)

    def stored():
        return {key: data for key, data in bucket.all().items() if key.startswith("out/")}

    def records():
        return b"".join(data for key, data in sorted(stored().items()) if "/part-" in key)

    bucket.put("in.jsonl", joined(lines()))
    rowmill.load(write("in.jsonl", lines()), "local.jsonl")
    assert [each["line"] for each in read_jsonl(move("in.jsonl").reject_file)] == [8, 1499]
    before = stored()
    assert records() == Path("local.jsonl").read_bytes()
    listed = [f"out/{json.loads(line)['path']}" for line in before["out/_manifest"].splitlines()[1:]]
    assert sorted(before) == ["out/_SUCCESS", "out/_manifest", *listed] and len(listed) > 2
    for settings, told in (({}, "already exists"), ({"overwrite": True, "max_rejects": 1}, "more records")):
        with pytest.raises(rowmill.RowmillError, match=told):
            move("in.jsonl", **settings)
        assert stored() == before and bucket.uploads() == []
    bucket.put("new.jsonl.gz", gzip.compress(b'{"kind": "a"}\n'))
    move("new.jsonl.gz", overwrite=True, partition_by="kind")
    assert records() == b'{"kind": "a"}\n' and len(stored()) == 3 and bucket.uploads() == []


@pytest.mark.parametrize("ending", ["jsonl", "parquet"])
def test_hive_partitions_are_columns_in_every_unit(both, ending):
    frame = pl.DataFrame({"id": range(3000), "noise": [os.urandom(12).hex() for _ in range(3000)]})
    for year in ("2025", "__HIVE_DEFAULT_PARTITION__"):
        os.makedirs(f"lake/year={year}")
        (frame.write_ndjson if ending == "jsonl" else frame.write_parquet)(f"lake/year={year}/a.{ending}")
    both(lambda out, **how: rowmill.load(f"lake/*/*.{ending}", out, output_format=ending, **how))
    rowmill.load("spread/part-*", "all.jsonl")
    assert [record["year"] for record in read_jsonl("all.jsonl")] == [2025] * 3000 + [None] * 3000
    assert len(parts()) > 2


@pytest.mark.parametrize("on_s3", [False, True])
def test_an_empty_input_does_not_replace_a_folder_that_has_records(dask, bucket, on_s3):
    folder = bucket.url("out/") if on_s3 else "out/"
    rowmill.load(write("in.jsonl", '{"a":1}'), folder, cluster=dask.url)
    with pytest.raises(rowmill.RowmillError, match="--allow-shrink"):
        rowmill.load(write("in.jsonl", ""), folder, cluster=dask.url, overwrite=True)
    assert rowmill.check(f"{folder}*.jsonl").read == 1
    rowmill.load("in.jsonl", folder, cluster=dask.url, overwrite=True, allow_shrink=True)
    assert rowmill.check(f"{folder}*.jsonl").read == 0


def test_a_rowfilter_may_give_several_batches_for_one(both):
    def multiplying(row):
        for number in range(30_000 if row["id"] == 900 else 1):
            yield {"id": row["id"], "n": number}

    write("in.jsonl", lines())
    steps = [rowmill.rowfilter(multiplying, parallel=True)]
    assert both(lambda out, **more: rowmill.load("in.jsonl", out, steps=steps, **more)).added == 29_999
