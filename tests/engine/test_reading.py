"""`rowmill.read`: records back in Python."""

import gc
import io
import json
import os
import subprocess
import sys
from datetime import date
from decimal import Decimal
from itertools import count, islice
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowmill
from rowmill.connectors import dict_sink
from rowmill.engine import reject_list
from rowmill.formats.base import Decoded
from rowmill.model.batch import Batch, Origin
from rowmill.model.protocols import Source
from rowmill.model.reject import Layout
from rowmill.support.keys import generate_key

SCHEMA = {"fields": [{"name": "id", "type": "integer"}, {"name": "price", "type": "number", "scale": 2}]}
ORDERS = b"id,price\n1,1.10\nx,2\n3,\n"
GOOD = [{"id": 1, "price": Decimal("1.10")}, {"id": 3, "price": None}]


def orders(**settings):
    return rowmill.read(io.BytesIO(ORDERS), format="csv", schema=SCHEMA, **settings)


class Queue(Source):
    """Three splits of two messages. It falls idle after each, which makes the run commit."""

    name = "queue"
    needs_ack = closed = False
    acked = 0

    def __init__(self, bad=None):
        self.bad = bad

    def splits(self):
        for end in (2, 4, 6):
            lines = [b"bad" if n == self.bad else b'{"n":%d}' % n for n in (end - 1, end)]
            origin = Origin("queue", Layout("jsonl"), lines, span=2, first_line=end - 1)
            yield Decoded(Batch(origin, range(2), lines=lines), end)
            yield None

    def ack(self, position):
        self.acked = position

    def close(self):
        self.closed = True


def test_records_rejects_and_report_come_back_and_no_file_is_written(tmp_path):
    before = set(tmp_path.rglob("*"))
    result = orders()
    assert list(result) == GOOD
    (reject,) = result.rejects
    assert (reject.line, reject.field, reject.raw) == (3, "id", b"x,2")
    assert "integer" in reject.reason
    report = result.report
    assert (report.status, report.delivered, report.rejected, report.reject_file) == ("rejects", 2, 1, None)
    assert set(tmp_path.rglob("*")) == before


def test_files_that_settings_name_are_written():
    result = orders(rejects="bad.jsonl", report="report.json")
    list(result)
    assert json.loads(Path("bad.jsonl").read_text())["line"] == result.rejects[0].line
    assert json.loads(Path("report.json").read_text())["delivered"] == 2


def test_dicts_keep_exact_numbers_and_absent_keys():
    text = '{"a":1.10,"b":[{"c":12345678901234567.89}],"d":1e400}\n{"a":null,"e":%d}\n{}\n' % 10**40  # noqa: UP031
    first, *rest = rowmill.read(io.StringIO(text))
    assert first == {"a": 1.1, "b": [{"c": Decimal("12345678901234567.89")}], "d": Decimal("1e400")}
    assert type(first["a"]) is float
    assert rest == [{"a": None, "e": 10**40}, {}]


def test_an_endless_input_is_read_only_as_far_as_it_is_taken():
    numbers = count()
    result = rowmill.read({"n": n} for n in numbers)
    assert [record["n"] for record in islice(result, 3)] == [0, 1, 2]
    assert next(numbers) < 10_000
    report = result.report
    assert (report.status, report.delivered) == ("failed", 3)
    assert report.read == report.delivered + report.undelivered


@pytest.mark.parametrize("taken", range(1, 7))
def test_a_queue_is_acknowledged_only_for_records_that_the_loop_is_done_with(taken):
    for record in rowmill.read(queue := Queue()):
        if record["n"] == taken:
            break
    assert (queue.acked, queue.closed) == ((taken - 1) // 2 * 2, True)


def test_a_queue_is_acknowledged_at_the_end_of_a_loop_or_a_table():
    for take in (list, pl.DataFrame):
        assert len(take(rowmill.read(queue := Queue()))) == queue.acked == 6


def test_a_rejected_message_is_not_acknowledged_unless_rejects_have_a_place():
    with pytest.raises(rowmill.RowmillError, match="rejects=PATH"):
        list(rowmill.read(queue := Queue(bad=3)))
    assert queue.acked == 2
    result = rowmill.read(queue := Queue(bad=3), rejects=os.devnull)
    assert (len(list(result)), queue.acked, result.rejects[0].raw) == (5, 6, b"bad")


def test_leaving_a_real_queue_early_loses_no_message(broker, queue):
    url = f"{broker.url}?queue-name={queue}"
    rowmill.load([{"n": n} for n in range(5)], url)
    assert list(islice(rowmill.read(url), 1)) == [{"n": 0}]
    assert sorted(record["n"] for record in rowmill.read(url)) == [0, 1, 2, 3, 4]
    assert broker.depth(queue) == 0


def test_a_with_block_ends_an_iterator_that_is_still_held():
    with rowmill.read(queue := Queue()) as result:
        next(records := iter(result))
        assert not queue.closed
    assert (queue.closed, queue.acked, list(records)) == (True, 0, [])


def test_an_iterator_that_is_held_until_the_program_ends_says_nothing():
    code = "import rowmill; records = iter(rowmill.read([{'n': 1}] * 9)); next(records)"
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert (ended.returncode, ended.stderr) == (0, b"")


@pytest.mark.parametrize("take", [list, pa.table])
def test_ctrl_c_reaches_the_caller_and_releases_the_input(take):
    def interrupt(row):
        raise KeyboardInterrupt

    result = rowmill.read(queue := Queue(), steps=[rowmill.apply(interrupt)])
    with pytest.raises(KeyboardInterrupt):
        take(result)
    assert (queue.closed, queue.acked, result.report.status) == (True, 0, "failed")


@pytest.mark.parametrize("limit", [0, "1%"])
@pytest.mark.parametrize("take", [list, pa.table])
def test_a_run_past_max_rejects_fails_at_every_use(take, limit):
    result = orders(max_rejects=limit)
    for _ in range(2):
        with pytest.raises(rowmill.RowmillError, match="max-rejects"):
            take(result)
    assert (result.report.status, len(result.rejects)) == ("failed", 1)


def test_a_result_never_looks_empty_for_being_unread_or_read_already():
    result = orders()
    for name in ("rejects", "report"):
        with pytest.raises(rowmill.UsageError):
            getattr(result, name)
    list(result)
    for take in (list, pa.table):
        with pytest.raises(rowmill.UsageError, match="has been read"):
            take(result)
    assert result.report.status == "rejects"


def test_one_table_serves_polars_pandas_pyarrow_and_duckdb():
    result = orders()
    assert duckdb.sql("SELECT * FROM result").fetchall() == [(1, Decimal("1.10")), (3, None)]
    assert pa.table(result).to_pylist() == result.to_polars().to_dicts() == GOOD
    result.to_polars().drop_in_place("id")
    assert result.to_pandas()["id"].tolist() == [1, 3]
    assert [reject.line for reject in result.rejects] == [3]


def test_the_arrow_stream_holds_one_batch_at_a_time_and_can_be_read_twice_at_once():
    pq.write_table(table := pa.table({"n": range(300_000)}), "in.parquet", row_group_size=50_000)
    result = rowmill.read("in.parquet")
    rows = 0
    for one, other in zip(*(pa.RecordBatchReader.from_stream(result) for _ in range(2)), strict=True):
        assert pa.table(one).equals(table.slice(rows, len(other)))
        rows += len(one)
    frames = [each for each in gc.get_objects() if type(each) is pl.DataFrame and each.columns == ["n"]]
    assert rows == 300_000 and sum(map(len, frames)) < rows / 2
    assert duckdb.sql("SELECT count(*) FROM result a JOIN result b USING (n)").fetchall() == [(rows,)]


def test_a_table_has_the_values_of_a_parquet_file():
    records = [
        {"id": 2**62 + 1, "big": 10**30, "who": {"tags": ["a"]}, "mixed": 1, "day": date(2024, 1, 2)},
        *[{"id": None}] * 3000,
        {"late": Decimal("0.10"), "mixed": "x", "huge": 10**50},
    ]
    rowmill.load(records, "out.parquet")
    result = rowmill.read(records)
    assert pa.table(result).to_pylist() == pq.read_table("out.parquet").to_pylist()
    assert int(result.to_pandas()["id"][0]) == 2**62 + 1


def test_a_table_gets_detected_types_and_dicts_only_when_asked():
    def read(**settings):
        return rowmill.read(io.StringIO("n,zip,day\n1,02134,2024-01-31\n"), format="csv", **settings)

    typed = [{"n": 1, "zip": "02134", "day": date(2024, 1, 31)}]
    text = [{"n": "1", "zip": "02134", "day": "2024-01-31"}]
    assert pa.table(read()).to_pylist() == list(read(detect_types=True)) == typed
    assert pa.table(read(detect_types=False)).to_pylist() == list(read()) == text


def test_an_empty_input_gives_no_records_and_keeps_its_columns():
    assert list(rowmill.read([])) == []
    assert rowmill.read([]).to_polars().shape == (0, 0)
    assert pa.table(rowmill.read(io.BytesIO(), schema=SCHEMA)).column_names == ["id", "price"]
    assert rowmill.read(io.StringIO("a,b\n"), format="csv").to_pandas().shape == (0, 2)


def test_rejects_past_a_page_are_all_kept_in_order(monkeypatch):
    monkeypatch.setattr(reject_list, "MAX_PAGE_REJECTS", 4)
    result = rowmill.read(io.BytesIO(b"{}\n" + b"bad\n" * 10))
    list(result)
    assert [reject.line for reject in result.rejects] == list(range(2, 12))
    assert [reject.line for reject in (result.rejects[-1], *result.rejects[3:5])] == [11, 5, 6]


def test_records_that_a_step_releases_at_once_keep_their_order(monkeypatch):
    monkeypatch.setattr(dict_sink, "MAX_WAITING", 1)

    def many(row):
        yield from ({"n": n} for n in range(120_000))

    result = rowmill.read([{}], steps=[rowmill.rowfilter(many)])
    assert [record["n"] for record in result] == list(range(120_000))


def test_a_reject_shows_no_value_in_a_run_that_encrypts():
    generate_key("k.key")
    records = [{"id": 1, "price": 1}, {"id": "secret", "price": 1}]
    result = rowmill.read(records, schema=SCHEMA, steps=[rowmill.encrypt(["id"], key_file="k.key")])
    assert next(iter(result))["id"] != 1
    assert "secret" not in repr(result.rejects)
    assert [(reject.line, reject.field) for reject in result.rejects] == [(2, "id")]


def test_a_result_is_an_input_whose_records_stay_as_they_are():
    rowmill.load(rowmill.read([{"a": 1}, {"b": "x"}]), "out.jsonl")
    assert Path("out.jsonl").read_text() == '{"a":1}\n{"b":"x"}\n'


@pytest.mark.parametrize("setting", [{"partition_by": "id"}, {"resume": True}, {"route": 1}, {"shema": 1}])
def test_a_setting_that_cannot_apply_is_refused_at_once(setting):
    with pytest.raises(rowmill.UsageError, match=next(iter(setting))):
        rowmill.read([], **setting)


def test_a_number_past_the_range_of_decimal_is_a_reject():
    result = rowmill.read(io.StringIO(f'{{"n":1e{"9" * 22}}}\n{{"n":1}}\n{{"n":2}}\n'))
    assert list(result) == [{"n": 1}, {"n": 2}] and [each.line for each in result.rejects] == [1]
