import os
import stat
import time
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rowmill
from rowmill.formats.base import ReadOptions
from rowmill.formats.jsonl import decode_lines
from rowmill.model.batch import Batch
from rowmill.model.protocols import Sink, SinkSpec, Source, Step, StepSpec, WriteResult
from rowmill.model.protocols.step import KEEPS_STATE
from rowmill.model.reject import Fault
from rowmill.model.tables import MAIN_TABLE
from tests.support.declared import table
from tests.support.running import balances, files, joined, read_json, read_jsonl, record, records, write


class Piece(msgspec.Struct):
    lines: list
    table: str | None
    position: int
    continues: bool

    def decode(self):
        batch = decode_lines("memory", joined(self.lines), ReadOptions())
        batch.origin.table = self.table
        for reject in batch.rejects:
            reject.table = self.table
        return batch


class MemorySource(Source):
    needs_ack = False
    name = "memory"

    def __init__(self, pieces, tables=(None,)):
        self.pieces, self.names, self.acknowledged = pieces, tables, None
        self.tables = [table(name) if name else MAIN_TABLE for name in tables]

    def splits(self):
        for number, lines in enumerate(self.pieces):
            yield Piece(lines, self.names[number % len(self.names)], number, number > 0)

    def ack(self, position):
        self.acknowledged = position


class MemorySink(Sink):
    def __init__(self, name="memory", atomic=False, fails_at=None):
        self.name, self.atomic, self.fails_at, self.kept, self.times = name, atomic, fails_at, [], []
        self.spec = SinkSpec(
            commit="atomic" if atomic else "streaming", refuses=True, tables="all", cpu_bound=True
        )

    def encoder(self):
        return Batch.json_lines

    def write(self, encoded):
        if len(self.times) == self.fails_at:
            raise rowmill.RowmillError("the sink broke")
        self.times.append(time.monotonic())
        write_result = WriteResult()
        for row, line in zip(encoded.rows, encoded.payload, strict=True):
            if b"refuse" in line:
                write_result.refused.append(encoded.origin.reject(row, Fault("refused")))
            else:
                self.kept.append(line)
                write_result.confirmed[encoded.origin.table] += 1
        return write_result

    def commit(self):
        if self.fails_at == "commit":
            raise rowmill.RowmillError("the sink broke")

    def abort(self):
        self.kept = [] if self.atomic else self.kept
        return WriteResult()


class DropMarked(Step):
    def __init__(self, parallel=True):
        self.spec = StepSpec() if parallel else KEEPS_STATE

    def process(self, batch):
        batch.drop([index for index, line in enumerate(batch.json_lines()) if b"drop" in line])
        return batch


class DoubleTheFirst(Step):
    def process(self, batch):
        if records := batch.dicts():
            batch.expand([records[0], *records], [0, *range(len(records))], {})
        return batch


LINES = st.sampled_from([b"{}", b"{}", b"", b"bad", b"\xff", b'{"drop":1}', b'{"refuse":1}'])
SINKS = st.builds(MemorySink, atomic=st.booleans(), fails_at=st.sampled_from([None, None, 0, 2, "commit"]))


@given(
    st.lists(st.lists(LINES, max_size=6), max_size=5),
    st.lists(SINKS, min_size=1, max_size=2),
    st.lists(st.sampled_from([DropMarked(), DropMarked(False), DoubleTheFirst()]), max_size=2),
    st.sampled_from([None, 0, 3, "40%"]),
    st.sampled_from([None, 1e6]),
    st.sampled_from([[None], ["a", "b"]]),
)
def test_the_report_balances_and_is_true_however_a_run_ends(pieces, sinks, steps, limit, rate, tables):
    for number, sink in enumerate(sinks):
        sink.name = f"sink {number}"
    source = MemorySource(pieces, tables)
    try:
        report = rowmill.load(source, sinks, steps=steps, max_rejects=limit, rate=rate)
        assert report.undelivered == 0
        assert report.read == sum(len(list(filter(None, lines))) for lines in pieces)
        assert source.acknowledged == (len(pieces) - 1 if pieces else None)
    except rowmill.RowmillError as error:
        report = error.report
        assert (report.status, report.exit_code, source.acknowledged) == ("failed", 1, None)
    rejects = read_jsonl(report.reject_file) if report.rejected else []
    physical = [line for lines in pieces for line in lines]
    assert all(physical[each["line"] - 1] == each.get("raw", "\xff").encode("latin-1") for each in rejects)
    assert report.rejected == len(rejects) == sum(reason.count for reason in report.reasons)
    for sink in sinks:
        outputs = [output for output in report.outputs if output.sink == sink.name]
        assert all(balances(output) and output.undelivered >= 0 for output in outputs)
        assert sum(output.delivered for output in outputs) == len(sink.kept)
        assert sum(output.rejected for output in outputs) == sum(
            each.get("output", sink.name) == sink.name for each in rejects
        )


def test_a_step_that_loses_records_fails_the_run():
    class Careless(Step):
        def process(self, batch):
            batch.drop([0])
            batch.dropped = 0
            return batch

    with pytest.raises(rowmill.RowmillError, match="Careless lost count of 1 records"):
        rowmill.check(write("in.jsonl", records(3)), steps=[Careless()])


def test_a_sink_that_does_not_confirm_fails_the_run():
    sink = MemorySink()
    sink.write = lambda encoded: WriteResult()
    with pytest.raises(rowmill.RowmillError, match="memory did not account for 3 records"):
        rowmill.load(write("in.jsonl", records(3)), sink)


def test_a_failed_commit_names_the_sinks_already_committed():
    with pytest.raises(rowmill.RowmillError, match=r"Already committed: a\.jsonl$"):
        rowmill.load(write("in.jsonl", records(3)), ["a.jsonl", MemorySink(fails_at="commit"), "b.jsonl"])
    assert files() == ["a.jsonl", "in.jsonl"]


@pytest.mark.parametrize(
    ("limit", "exit_code"), [(None, 3), (2, 0), ("2", 0), ("20%", 0), (1, 1), ("19.9%", 1)]
)
def test_the_reject_limit_decides_the_exit_code_and_the_commit(limit, exit_code):
    write("in.jsonl", [*records(8), b"bad", b"bad"])
    try:
        report = rowmill.load("in.jsonl", "out.jsonl", max_rejects=limit, report="r.json")
    except rowmill.RowmillError as error:
        report = error.report
    assert report.exit_code == read_json("r.json")["exit_code"] == exit_code
    assert Path("out.jsonl").exists() == (exit_code != 1)
    assert len(read_jsonl("out.rejects.jsonl")) == 2


def test_a_count_of_rejects_stops_the_run_at_once():
    sink = MemorySink()
    with pytest.raises(rowmill.RowmillError):
        rowmill.load(MemorySource([[b"{}"], [b"bad", b"{}"], [b"{}"]]), sink, max_rejects=0)
    assert sink.kept == [b"{}"]


def test_the_reject_file_is_private_made_only_when_needed_and_never_replaced():
    assert rowmill.load(write("good.jsonl", records(1)), "a.jsonl").reject_file is None
    write("in.jsonl", [record(1), b"bad"])
    Path("sub").mkdir()
    made = [rowmill.load("in.jsonl", "sub/out.jsonl.gz", overwrite=True).reject_file for _ in range(2)]
    made += [
        rowmill.check("in.jsonl", rejects=name).reject_file for name in (None, "mine.jsonl", "mine.jsonl")
    ]
    assert made == [
        "sub/out.rejects.jsonl",
        "sub/out.rejects.2.jsonl",
        "in.rejects.jsonl",
        "mine.jsonl",
        "mine.2.jsonl",
    ]
    assert {stat.S_IMODE(os.stat(name).st_mode) for name in made} == {0o600}


@pytest.mark.parametrize("setting", ["rejects", "report"])
def test_a_missing_folder_is_found_before_records_move(setting):
    sink = MemorySink()
    with pytest.raises(rowmill.RowmillError, match="there is no folder absent"):
        rowmill.load(write("in.jsonl", records(1)), sink, **{setting: "absent/file.json"})
    assert sink.kept == []


def test_a_rate_is_never_exceeded():
    sink, started = MemorySink(), time.monotonic()
    rowmill.load(write("in.jsonl", records(100)), sink, rate=200)
    assert sink.kept == records(100) and len(sink.times) == 10
    assert all(moment - started >= 10 * count / 200 for count, moment in enumerate(sink.times, 1))


def test_a_bug_in_a_part_still_gives_a_report_and_no_output():
    class Buggy(Step):
        def process(self, batch):
            raise KeyError("https://ann:secret@files.test/a?sig=secret")

    with pytest.raises(rowmill.RowmillError, match="unexpected KeyError") as failure:
        rowmill.load(write("in.jsonl", records(1)), "out.jsonl", steps=[Buggy()], report="r.json")
    assert isinstance(failure.value.__cause__, KeyError)
    assert "secret" not in read_json("r.json")["error"] and files() == ["in.jsonl", "r.json"]


def test_a_change_to_a_file_that_a_step_reads_fails_the_run():
    write("sites.csv", "id,site\n1,a\n")
    steps = [
        rowmill.enrich(Path("sites.csv"), on="id"),
        rowmill.apply(lambda row: row | {"file": write("sites.csv", "id\n")}),
    ]
    with pytest.raises(rowmill.RowmillError, match=r"sites\.csv was changed"):
        rowmill.load([{"id": "1"}], "out.jsonl", steps=steps)
