"""A run that is killed and resumed ends as one that was never interrupted."""

import functools
import gzip
import itertools
import json
import operator
import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
from collections import Counter
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rowmill as library
from rowmill.connectors.files.stream import Stream
from rowmill.engine.checkpoint.skipping import ResumeSkipper
from rowmill.engine.plan import output_id
from rowmill.formats.base import Decoded
from rowmill.model.batch import Batch, Origin
from rowmill.model.reject import Fault, Layout
from rowmill.support.digest import digest_of
from tests.support.compressed import zstd
from tests.support.loopback import wait_until
from tests.support.running import files, make_sink, read_json, read_jsonl, rowmill, start, write
from tests.support.web import http_server

# The command, with a checkpoint after every batch of 4 kB, which kills itself before a method's Nth call.
CRASHING = """
import os, sys
from importlib import import_module
import rowmill.engine.executors.pool, rowmill.formats.base
rowmill.formats.base.BLOCK, rowmill.formats.base.BLOCKS_AS_COLUMNS = 4096, 1
import rowmill.formats.csv
rowmill.formats.csv.BLOCK = 4096
from rowmill.cli import main
from rowmill.engine.checkpoint import coordinator
coordinator.FIRST_SECONDS = coordinator.INTERVAL_SECONDS = 0
coordinator.MAX_SHARE = 1e9
module, kind, method, calls = sys.argv.pop(1).split(":")
owner = getattr(import_module(f"rowmill.{module}"), kind)
real, left = getattr(owner, method), iter(range(int(calls) - 1))
def dying(*arguments, **named):
    if next(left, None) is None:
        os.kill(os.getpid(), 9)
    return real(*arguments, **named)
setattr(owner, method, dying)
main()
"""
MIDWAY = "engine.checkpoint.coordinator:CheckpointCoordinator:passed:4"
COUNT = 3000
ROWS = [
    {"id": "bad" if number % 70 == 0 else number % 2900, "name": f"name {number}"} for number in range(COUNT)
]
SCHEMA = {"fields": [{"name": "id", "type": "integer"}, {"name": "name", "type": "string"}]}


def crash(where, *arguments):
    result = subprocess.run([sys.executable, "-c", CRASHING, where, *arguments], capture_output=True)
    assert result.returncode == -signal.SIGKILL, result.stderr.decode()


def lay_out(name="in.jsonl", **schema):
    lines = [json.dumps(row) for row in ROWS]
    text = {
        "in.jsonl": "\n".join(lines).replace('"name 77"}', '"name 77"\n'),
        "in.json": f"[{','.join(lines)}]",
        "in.csv": "Title\n\nid,name\n"
        + "".join(f"{row['id']},{row['name']}\n" for row in ROWS).replace(" 77\n", ",\n"),
    }[name.removesuffix(".gz")]
    write(name, gzip.compress(text.encode()) if name.endswith(".gz") else text)
    write("schema.json", json.dumps(SCHEMA | schema))
    return [name]


def content(name):
    if name.endswith(".parquet"):
        return pl.read_parquet(name).rows()
    if name.endswith(".db"):
        return sqlite3.connect(name).execute("select * from t").fetchall()
    if name.endswith("/"):
        return [path.read_bytes() for path in sorted(Path(name).rglob("part*"))]
    unpack = {".gz": gzip.decompress, ".zst": zstd.decompress}.get(Path(name).suffix, bytes)
    return unpack(Path(name).read_bytes())


def ending(command, outputs):
    """All that a run leaves, which is then cleared away."""
    before = {*files()} & {
        "in.jsonl",
        "in.json",
        "in.csv",
        "in.jsonl.gz",
        "schema.json",
        "p.yaml",
        "people.csv",
    }
    result = rowmill(*command, "--report", "report.json")
    report = read_json("report.json")
    (rejects,) = Path().glob("*rejects*")
    by_line = sorted(read_jsonl(rejects), key=lambda reject: (reject["line"], reject["raw"]))
    left = [result.returncode, files(), by_line, *map(content, outputs)]
    left += [report[key] for key in ("read", "delivered", "rejected", "outputs", "findings", "notes")]
    left.append(sorted(report["reasons"], key=lambda reason: reason["reason"]))
    subprocess.run(["rm", "-r", *set(files()) - before], check=True)
    return left, result.stderr


def same_after_crashes(command, outputs, *crashes):
    whole, _ = ending(command, outputs)
    for number, where in enumerate(crashes):
        crash(where, *command, *["--resume"] * bool(number))
    resumed, told = ending([*command, "--resume"], outputs)
    assert resumed == whole and whole[0] == 3
    assert os.listdir(Path(os.environ["ROWMILL_HOME"], "checkpoints")) == []
    return told


@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("in.jsonl", "out.jsonl"),
        ("in.jsonl.gz", "out.json.gz"),
        ("in.csv", "out.csv"),
        ("in.json", "out.jsonl.zst"),
    ],
)
def test_a_file_carries_on_through_two_crashes(name, output):
    command = ["load", *lay_out(name), output, "--schema", "schema.json", "--rate", "2000"]
    second = "engine.checkpoint.coordinator:CheckpointCoordinator:passed:1"
    assert "resuming after" in same_after_crashes(
        command, [output], "engine.checkpoint.coordinator:CheckpointCoordinator:passed:2", second
    )


@pytest.mark.parametrize("output", ["out.parquet", "out/", "sqlite:///out.db?table=t"])
def test_what_cannot_be_added_to_starts_again_and_leaves_nothing_behind(output):
    command = ["load", *lay_out(), output, "--schema", "schema.json"]
    assert "starts again" in same_after_crashes(command, ["out.db" if ":" in output else output], MIDWAY)


def pipeline(*steps, sinks=("out.jsonl",)):
    return ["run", write("p.yaml", json.dumps({"source": "in.jsonl", "steps": steps, "sinks": sinks}))]


def test_a_unique_key_still_knows_the_records_before_the_crash():
    lay_out(primaryKey=["id"])
    assert "resuming" in same_after_crashes(pipeline({"check": "schema.json"}), ["out.jsonl"], MIDWAY)


def test_steps_keep_their_counts_and_what_they_have_seen():
    lay_out()
    write("in.jsonl", '{"id": 1, "early": 1}\n' + Path("in.jsonl").read_text())
    write("people.csv", "id,colour\n1,red\n")
    doubling = {"rowfilter": {"code": "yield row\nyield row", "parallel": True}}
    steps = [doubling, {"rename": {"early": "first"}}, {"enrich": {"file": "people.csv", "on": "id"}}]
    assert "resuming" in same_after_crashes(pipeline(*steps), ["out.jsonl"], MIDWAY)


def test_a_match_learns_from_the_same_sample_again():
    people = [f"p{number},Name{number},Family{number},n{number}@example.com" for number in range(7000)]
    write("people.csv", "\n".join(["id,first_name,last_name,email", *people[::2]]))
    write("in.csv", "\n".join(["row,first_name,last_name,email", *people, "a,b,c,d,e"]))
    command = ["match", "in.csv", "out.csv", "--reference", "people.csv"]
    assert "resuming" in same_after_crashes(
        command, ["out.csv"], "engine.checkpoint.coordinator:CheckpointCoordinator:passed:65"
    )


@pytest.mark.parametrize(
    "where",
    [
        MIDWAY,
        "connectors.files.file_sink:FileSink:commit:1",
        "engine.checkpoint.coordinator:CheckpointCoordinator:committing:2",
        "connectors.sql.sink:SqlSink:commit:1",
        "engine.checkpoint.coordinator:CheckpointCoordinator:finish:1",
    ],
)
def test_a_table_starts_again_beside_a_file_that_carries_on(where):
    lay_out()
    table = "create table t (id integer check (id % 50), name text)"
    command = pipeline({"check": "schema.json"}, sinks=["out.jsonl", "sqlite:///out.db?table=t"])
    sqlite3.connect("out.db").execute(table)
    whole, _ = ending(command, ["out.jsonl", "out.db"])
    sqlite3.connect("out.db").execute(table)
    crash(where, *command)
    resumed, _ = ending([*command, "--resume"], ["out.jsonl", "out.db"])
    assert resumed == whole


@pytest.mark.parametrize(
    "sinks", [["sqlite:///out.db?table=t&reload=true"], ["sqlite:///out.db?table=t", "out.csv"]]
)
@pytest.mark.parametrize(
    "where",
    ["connectors.sql.sink:SqlSink:commit:1", "engine.checkpoint.coordinator:CheckpointCoordinator:finish:1"],
)
def test_a_table_is_appended_to_once_whichever_side_of_its_commit_the_crash_falls(sinks, where):
    lay_out()
    command = pipeline({"check": "schema.json"}, sinks=sinks)
    whole, _ = ending(command, ["out.db"])
    crash(where, *command)
    assert ending([*command, "--resume"], ["out.db"])[0] == whole


@pytest.mark.parametrize("calls", [1, 2])
def test_tables_of_one_database_are_appended_to_once_whichever_side_of_their_commit_the_crash_falls(calls):
    lay_out()
    empty = {"path": "sqlite:///out.db?table=empty", "where": "id < 0"}
    sinks = [empty, "out.csv", "sqlite:///out.db?table=t&reload=true"]
    command = pipeline({"check": "schema.json"}, sinks=sinks)
    whole, _ = ending(command, ["out.db", "out.csv"])
    crash(f"connectors.sql.sink:SqlSink:commit:{calls}", *command)
    assert ending([*command, "--resume"], ["out.db", "out.csv"])[0] == whole


def test_a_part_that_was_killed_during_its_commit_is_finished():
    command = ["load", *lay_out(), "out/", "--output-format", "jsonl", "--part", "monday"]
    crash("engine.checkpoint.coordinator:CheckpointCoordinator:finish:1", *command)
    assert rowmill(*command, "--resume").returncode == 3
    (part,) = Path("out").iterdir()
    assert len(read_jsonl(part)) == COUNT - 1


def test_a_crash_in_the_commit_is_no_leave_to_replace_another_programs_file():
    command = ["load", *lay_out(), "out.jsonl", "--resume"]
    crash("connectors.files.file_sink:FileSink:commit:1", *command)
    write("out.jsonl", "theirs")
    assert "already exists" in rowmill(*command).stderr and content("out.jsonl") == b"theirs"


def test_a_report_that_cannot_be_written_does_not_make_the_next_run_repeat_the_load():
    lay_out()
    os.mkdir("reports")
    command = ["in.jsonl", "sqlite:///out.db?table=t&reload=true"]
    with pytest.MonkeyPatch.context() as patch, pytest.raises(library.RowmillError, match="report"):
        patch.setattr("rowmill.engine.run.Run._acknowledge", lambda run: os.rmdir("reports"))
        library.load(*command, report="reports/report.json", resume=True)
    assert library.load(*command, resume=True).delivered == len(content("out.db")) == COUNT - 1


def test_the_next_run_removes_what_a_kill_left_before_any_checkpoint():
    lay_out()
    before = files()
    crash("engine.checkpoint.coordinator:CheckpointCoordinator:_save:1", "load", "in.jsonl", "out.jsonl")
    assert files() != before
    rowmill("load", "in.jsonl", "-", "--rejects", os.devnull)
    assert files() == before


def test_a_full_disk_leaves_no_half_line_in_the_reject_file():
    write("in.jsonl", [b"not JSON"] * 100)
    limit = functools.partial(resource.setrlimit, resource.RLIMIT_FSIZE, (2000, 2000))
    result = rowmill("load", "in.jsonl", "out.jsonl", "--rate", "10", preexec_fn=limit)
    assert "cannot write the reject file" in result.stderr and read_jsonl("out.rejects.jsonl")


def test_a_step_that_is_an_object_is_known_by_its_code():
    steps = [type("Step", (), {"__call__": call})() for call in (lambda self, row: 1, lambda self, row: 2)]
    assert digest_of(steps[0]) != digest_of(steps[1])


@pytest.mark.parametrize("name", ["in.jsonl", "in.json"])
def test_a_queue_loses_nothing_and_repeats_a_little_under_the_same_ids(broker, queue, name):
    command = ["load", *lay_out(name), f"{broker.url}?queue-name={queue}", "--rate", "4000"]
    rowmill(*command)
    whole = [(properties.message_id, body) for properties, body in broker.drain(queue)]
    crash("engine.checkpoint.coordinator:CheckpointCoordinator:passed:2", *command)
    refused = rowmill(*command)
    assert refused.returncode == 1 and "--resume" in refused.stderr and "--restart" in refused.stderr
    assert "resuming after" in rowmill(*command, "--resume").stderr
    got = Counter((properties.message_id, body) for properties, body in broker.drain(queue))
    assert set(got) == set(whole) and got.total() - len(whole) <= 2000
    crash("engine.checkpoint.coordinator:CheckpointCoordinator:passed:2", *command)
    broker.drain(queue)
    assert rowmill(*command, "--restart").returncode in (0, 3) and len(broker.drain(queue)) == len(whole)


@pytest.mark.parametrize("code", [{"filter": "name <> ''"}, {"apply": "row['a'] = 1"}])
def test_a_kill_just_before_the_exit_makes_resume_send_nothing_again(broker, queue, code):
    lay_out()
    command = pipeline(code, sinks=[f"{broker.url}?queue-name={queue}"])
    crash("engine.checkpoint.file:CheckpointFile:unlock:1", *command)
    sent = len(broker.drain(queue))
    for _ in range(2):
        result = rowmill(*command, "--resume")
        assert result.returncode == 3 and "nothing is sent again" in result.stderr
    assert sent == COUNT - 1 and not broker.drain(queue)
    for flags in (["--restart"], []):
        rowmill(*command, *flags)
        assert len(broker.drain(queue)) == sent
    write("in.jsonl", [b'{"name": "new"}'])
    assert rowmill(*command, "--resume").returncode == 0 and len(broker.drain(queue)) == 1


def first_release_checkpoint(*sinks):
    """Lays out what 0.1.0 left in /data when `rowmill run p.yaml` was killed, as if it had run here."""

    def name(folder, sinks):
        return (
            digest_of(f"{folder}/p.yaml", [f"{folder}/in.csv"], [(f"{folder}/out.jsonl", ""), *sinks])
            + ".json"
        )

    stored = Path(__file__).parents[1] / "stored/checkpoint-1"
    shutil.copytree(stored / "data", ".", dirs_exist_ok=True)
    checkpoint = json.loads((stored / name("/data", [])).read_text().replace("/data", os.getcwd()))
    (folder := Path(os.environ["ROWMILL_HOME"], "checkpoints")).mkdir(parents=True)
    if sinks:
        checkpoint |= {"has_sent": True, "sinks": [*checkpoint["sinks"], {"state": True}]}
    (folder / name(os.getcwd(), sinks)).write_text(json.dumps(checkpoint))
    return folder


def test_a_checkpoint_of_version_1_is_found_and_its_run_starts_again():
    folder = first_release_checkpoint()
    result = rowmill("run", "p.yaml", "--resume", "--report", "report.json")
    assert result.returncode == 3 and "starts from the top" in result.stderr
    assert [row["id"] for row in read_jsonl("out.jsonl")] == [n for n in range(200) if n % 25 and n != 7]
    rejects = read_jsonl(read_json("report.json")["reject_file"])
    assert [reject["line"] for reject in rejects] == list(range(26, 202, 25))
    assert not [*Path().glob(".*.part"), *folder.iterdir()]


def test_a_checkpoint_of_version_1_still_says_that_a_queue_has_records(broker, queue):
    sink = make_sink(url := f"{broker.url}?queue-name={queue}")
    first_release_checkpoint(output_id(sink))
    write("p.yaml", Path("p.yaml").read_text().replace("sink: out.jsonl", f"sinks: [out.jsonl, '{url}']"))
    assert "may have some of its records" in rowmill("run", "p.yaml").stderr
    assert "may get records again" in rowmill("run", "p.yaml", "--resume").stderr
    assert len(broker.drain(queue)) == len(read_jsonl("out.jsonl")) == 191


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda: write("in.jsonl", Path("in.jsonl").read_text().replace("name 1", "name 2")),
            "the input has",
        ),
        (lambda: write("schema.json", json.dumps(SCHEMA).replace("integer", "number")), "the pipeline has"),
    ],
)
def test_a_change_since_the_crash_is_refused_and_a_plain_run_clears_up(change, message):
    command = ["load", *lay_out(), "out.jsonl", "--schema", "schema.json"]
    crash(MIDWAY, *command)
    change()
    result = rowmill(*command, "--resume")
    assert result.returncode == 1 and f"{message} changed" in result.stderr
    assert rowmill(*command).returncode == 3 and not [name for name in files() if name.endswith(".part")]


@pytest.mark.parametrize("lost", [".out.jsonl.*", "out.rejects.jsonl"])
def test_a_file_that_is_lost_after_the_crash_is_made_again(lost):
    command = ["load", *lay_out(), "out.jsonl", "--schema", "schema.json"]
    whole, _ = ending(command, ["out.jsonl"])
    crash(MIDWAY, *command)
    next(Path().glob(lost)).unlink()
    assert ending([*command, "--resume"], ["out.jsonl"])[0] == whole


def test_a_second_copy_fails_at_once_and_a_stopped_run_carries_on():
    command = ["load", *lay_out(), "out.jsonl", "--resume"]
    with start(*command, "--rate", 200) as first:
        folder = Path(os.environ["ROWMILL_HOME"], "checkpoints")
        wait_until(lambda: any(read_json(path)["position"] for path in folder.glob("*.json")))
        assert "another copy" in rowmill(*command).stderr
        first.terminate()
        assert "--resume" in first.stderr.read().decode()
    assert "resuming after" in rowmill(*command).stderr and len(read_jsonl("out.jsonl")) == COUNT - 1


@pytest.mark.parametrize(
    ("tags", "message"), [("aa", "resuming"), ("ab", "has changed"), ("  ", "no telling")]
)
def test_a_download_carries_on_only_under_the_same_etag(tags, message):
    body, tags = Path(*lay_out()).read_bytes(), iter(tags)

    def answer(request):
        tag = next(tags).strip()
        request.reply(body, **{"ETag": f'"{tag}"'} if tag else {})

    with http_server(answer) as server:
        command = ["load", f"{server.url}/in.jsonl", "out.jsonl", "--rate", "4000"]
        crash(
            "engine.checkpoint.coordinator:CheckpointCoordinator:passed:2"
            if message != "no telling"
            else MIDWAY[:-1] + "1",
            *command,
        )
        assert message in rowmill(*command, "--resume").stderr
    assert message == "has changed" or len(read_jsonl("out.jsonl")) == COUNT - 1


def test_a_run_that_cannot_resume_says_why(broker, queue):
    assert "stdin cannot be read again" in rowmill("load", "-", "a.jsonl", "--resume", input=b"{}").stderr
    lay_out()
    command = pipeline({"apply": "row['a'] = 1"}, sinks=[f"{broker.url}?queue-name={queue}"])
    crash(MIDWAY, *command)
    for flags in ([], ["--resume"]):
        result = rowmill(*command, *flags)
        assert result.returncode == 1 and "may keep state" in result.stderr and "--restart" in result.stderr


def test_a_checkpoint_holds_no_password(broker, queue):
    crash(MIDWAY, "load", *lay_out(), f"{broker.url}?queue-name={queue}")
    (path,) = Path(os.environ["ROWMILL_HOME"], "checkpoints").glob("*.json")
    assert "guest" not in path.read_text()
    path.write_text("{")
    assert "damaged" in rowmill("load", "in.jsonl", f"{broker.url}?queue-name={queue}").stderr


def test_without_a_home_only_resume_fails(monkeypatch):
    monkeypatch.setenv("ROWMILL_HOME", write("a-file", ""))
    assert [rowmill("load", *lay_out(), "out.jsonl", *flags).returncode for flags in (["--resume"], [])] == [
        1,
        3,
    ]


def test_the_library_keeps_a_checkpoint_only_when_asked():
    library.load(*lay_out(), "a.jsonl")
    assert not os.path.exists(os.environ["ROWMILL_HOME"])
    assert library.load("in.jsonl", "b.jsonl", resume=True).delivered == COUNT - 1


def test_a_digest_sees_settings_and_code():
    def step(limit):
        return library.apply(lambda row: row.update(a=limit), parallel=True, b={"x", "y"})

    steps = [step(1), step(2), library.filter("a > 1"), library.filter("a > 2"), library.select("a")]
    digests = [digest_of(each.definition()) for each in steps]
    assert len(set(digests)) == len(steps) and digest_of(step(1).definition()) == digests[0]


@given(st.lists(st.booleans(), max_size=30), st.data())
def test_a_position_means_the_same_however_the_input_is_chunked(is_bad, data):
    def splits():
        ends = sorted(data.draw(st.sets(st.integers(0, len(is_bad)))) | {0, len(is_bad)})
        for first, last in itertools.pairwise(ends):
            texts = [b"%d" % number for number in range(first, last)]
            batch = Batch(
                Origin("s", Layout("json"), texts, 0, lines=[0] * len(texts)), range(len(texts)), lines=texts
            )
            batch.reject({row: Fault("bad") for row in range(len(texts)) if is_bad[first + row]})
            yield Decoded(batch)

    behind, largest = data.draw(st.integers(0, len(is_bad))), data.draw(st.integers(1, 9))
    batches = [split.decode() for split in ResumeSkipper(behind, largest, lambda: False)(splits())]
    pieces = [sorted(map(int, batch.raw_lines() + [each.raw for each in batch.rejects])) for batch in batches]
    assert functools.reduce(operator.iadd, pieces, []) == list(range(behind, len(is_bad))) and all(
        len(each) <= largest for each in pieces
    )


@pytest.mark.parametrize("steps", [[], [{"distinct": ["id"]}]], ids=["plain", "remembering"])
def test_a_resumed_glob_starts_at_the_file_that_it_had_reached_unless_a_step_remembers(monkeypatch, steps):
    names = [f"{letter}{number}.jsonl" for letter in "ab" for number in range(3)]
    for number, name in enumerate(names):
        lines = [json.dumps({"id": 200 * number + row, "pad": "x" * 20}) for row in range(200)]
        write(name, "\n".join([*lines[:150], "{broken", *lines[150:]]))
    write("p.yaml", json.dumps({"source": ["a*.jsonl", "b*.jsonl"], "steps": steps, "sink": "out.jsonl"}))
    crash("engine.checkpoint.coordinator:CheckpointCoordinator:passed:15", "run", "p.yaml")
    opened, splits = [], Stream.splits
    monkeypatch.setattr(Stream, "splits", lambda self, *rest: opened.append(self.name) or splits(self, *rest))
    report = library.read_pipeline("p.yaml", resume=True).run()
    assert opened == (names if steps else ["a2.jsonl", "b1.jsonl", "b2.jsonl"])
    assert [each["id"] for each in read_jsonl("out.jsonl")] == list(range(1200))
    rejects = [(each["source"], each["line"]) for each in read_jsonl(report.reject_file)]
    assert rejects == [(name, 151) for name in names] and (report.read, report.delivered) == (1206, 1200)
