import csv
import json
import os
from datetime import date, datetime, time
from math import inf, isnan, nan
from pathlib import Path

import openpyxl
import polars as pl
import pytest

import rowmill
from rowmill.cli.summary import summary
from rowmill.connectors.queues.messages import Messages
from rowmill.model.batch import Origin
from rowmill.model.protocols import EncodedBatch
from rowmill.model.reject import Fault, Layout
from rowmill.support.files import AtomicFile
from tests.support import running
from tests.support.declared import BAD, Declaring, table
from tests.support.running import balances, files, read_json, read_jsonl, write

KINDS = {"i": "smallint", "x": "real", "t": "timestamp", "c": "time", "d": "date", "b": "bytea"}
KINDS |= {"a": "real[]", "m": "integer[][]"}
ROW = (
    1,
    -inf,
    datetime(2024, 1, 5, 6, 7, 8, 250000),
    time(1, 2),
    date(987, 1, 2),
    b"\0a",
    [nan, 1.5],
    [[1], [2]],
)
SPELT = {"i": 1, "x": "-Infinity", "t": "2024-01-05T06:07:08.250000", "c": "01:02:00", "d": "0987-01-02"}
SPELT |= {"b": "0061", "a": ["NaN", 1.5], "m": [[1], [2]]}
UNCHANGED = rowmill.apply(lambda row: None)


def two(first=((1, "x"),), second=((2, "y"),), **settings):
    return Declaring([table("a", **settings), table("b")], ("a", first), ("b", second))


def fails(*arguments, **settings):
    with pytest.raises(rowmill.RowmillError) as failure:
        rowmill.load(*arguments, **settings)
    assert "unexpected" not in str(failure.value)
    return str(failure.value)


def test_each_table_has_an_output_and_all_but_views_a_file():
    tables = [table("a"), table("empty"), table("work", temporary=True), table("v", is_view=True)]
    report = rowmill.load(Declaring(tables, ("a", [(1, "x"), BAD]), ("work", [(2, "y")])), "out")
    assert sorted(os.listdir("out")) == ["a.jsonl", "empty.jsonl", "work.jsonl"]
    assert [(each.table, each.delivered, each.rejected, each.dropped) for each in report.outputs] == [
        ("a", 1, 1, 0),
        ("empty", 0, 0, 0),
        ("work", 1, 0, 0),
    ]
    assert all(map(balances, [report, *report.outputs])) and report.exit_code == 3
    assert "  delivered  1   table a (1 rejected)" in summary(report)
    assert read_jsonl("out.rejects.jsonl")[0]["table"] == "a"


@pytest.mark.parametrize("steps", [[], [UNCHANGED]], ids=["frame", "dicts"])
@pytest.mark.parametrize("finite", [False, True])
def test_json_spells_what_it_cannot_hold(steps, finite):
    row, spelt = ((1, 0.1, *ROW[2:6], [], None), {"x": 0.1, "a": [], "m": None}) if finite else (ROW, {})
    rowmill.load(Declaring([table("t", KINDS)], ("t", [row])), "out", steps=steps)
    assert read_jsonl("out/t.jsonl") == [SPELT | spelt]


@pytest.mark.parametrize("steps", [[], [UNCHANGED]], ids=["frame", "dicts"])
def test_csv_spells_values_as_json_does_and_an_empty_table_has_its_header(steps):
    source = Declaring([table("t", KINDS), table("e")], ("t", [ROW]))
    rowmill.load(source, "out", output_format="csv", steps=steps)
    (row,) = csv.DictReader(Path("out/t.csv").read_text().splitlines())
    assert row == SPELT | {"i": "1", "a": '["NaN",1.5]', "m": "[[1],[2]]"}
    assert Path("out/e.csv").read_text() == "id,name\n"


def test_parquet_keeps_the_declared_types_even_of_an_empty_table():
    rowmill.load(
        Declaring([table("t", KINDS), table("e", KINDS)], ("t", [ROW])), "out", output_format="parquet"
    )
    full, empty = pl.read_parquet("out/t.parquet"), pl.read_parquet("out/e.parquet")
    assert full.schema == empty.schema and full.schema["i"] == pl.Int16
    assert full.row(0)[:6] == ROW[:6] and isnan(full["a"][0][0])


def test_columns_that_a_step_adds_stay_with_their_own_table():
    source = Declaring([table("a"), table("b", {"n": "integer"})], ("a", [(1, "x")]), ("b", [(2,)]))
    rowmill.load(source, "out", output_format="csv", steps=[rowmill.apply(lambda row: row | {"new": 0})])
    assert [Path(f"out/{name}.csv").read_text() for name in "ab"] == ["id,name,new\n1,x,0\n", "n,new\n2,0\n"]


def test_params_are_written_as_they_are_when_the_source_ends():
    declared = table("a")
    rowmill.load(Declaring([declared], lambda _: declared.params.update(when=date(2024, 1, 2), x=nan)), "out")
    assert read_json("out/a.params.json") == {"when": "2024-01-02", "x": "NaN"}


def test_file_names_are_safe_and_differ_in_more_than_case():
    rowmill.load(Declaring([table("Main"), table("main"), table("../x")]), "out")
    assert sorted(os.listdir("out")) == ["%2E%2E%2Fx.jsonl", "Main.jsonl", "main~2.jsonl"]


def test_a_tables_file_is_replaced_only_when_asked_and_other_files_never():
    os.mkdir("out")
    write("out/b.jsonl", "old"), write("out/notes.txt", "mine")
    assert "b.jsonl already exists" in fails(two(), "out")
    assert sorted(os.listdir("out")) == ["b.jsonl", "notes.txt"]
    rowmill.load(two(), "out", overwrite=True)
    assert sorted(os.listdir("out")) == ["a.jsonl", "b.jsonl", "notes.txt"]
    assert read_jsonl("out/b.jsonl") == [{"id": 2, "name": "y"}]


def test_the_folder_may_hold_the_inputs_but_a_table_cannot_replace_one():
    source = two()
    source.paths = [write("a.csv", "kept")]
    assert "both an input and an output" in fails(source, ".", output_format="csv", overwrite=True)
    rowmill.load(source, ".")
    assert files() == ["a.csv", "a.jsonl", "b.jsonl"]


def test_a_commit_that_fails_part_way_puts_the_old_files_back(monkeypatch):
    os.mkdir("out")
    write("out/a.jsonl", "old a"), write("out/c.jsonl", "old c")
    commit, calls = AtomicFile.commit, []

    def failing(self):
        calls.append(self)
        if len(calls) == 3:
            raise OSError("disk trouble")
        commit(self)

    monkeypatch.setattr(AtomicFile, "commit", failing)
    assert "disk trouble" in fails(
        Declaring([table(name) for name in "abc"]), "out", overwrite=True, allow_shrink=True
    )
    assert {path.name: path.read_text() for path in Path("out").iterdir()} == {
        "a.jsonl": "old a",
        "c.jsonl": "old c",
    }


def test_a_table_with_only_rejects_fails_the_run_and_leaves_no_folder():
    assert "every record of table b was rejected" in fails(two(second=[BAD]), "out")
    assert files() == ["out.rejects.jsonl"]


@pytest.mark.parametrize(
    ("limit", "error"), [(1, None), (0, "of table a"), ("50%", None), ("30%", "of table b")]
)
def test_the_limit_on_rejects_holds_for_each_table(limit, error):
    source = two([BAD, *[(1, "x")] * 9], [BAD, (1, "x")])
    if error:
        assert error in fails(source, "out", max_rejects=limit)
    else:
        assert rowmill.load(source, "out", max_rejects=limit).exit_code == 0


def test_one_file_takes_one_table_and_no_more():
    assert "out.csv holds one table, and there are 2 (a, b)" in fails(two(), "out.csv")
    tables = [table("t", KINDS, params={"p": 1}), table("work", temporary=True)]
    report = rowmill.load(Declaring(tables, ("work", [(1, "x")]), ("t", [ROW])), "out.xlsx")
    assert list(openpyxl.load_workbook("out.xlsx").active.values)[1][5:7] == ("0061", '["NaN",1.5]')
    assert report.notes == ["params left out, as out.xlsx has no place for them: t"]


def test_declared_tables_cannot_be_mixed_with_other_inputs_or_share_a_name():
    assert "cannot share a pipeline" in fails([two(), write("in.csv", "a\n1\n")], "out")
    assert "two tables are called a" in fails([two(), two()], "out")


def test_stdout_names_each_rows_table(capfd):
    rowmill.load(two(params={"p": 1}), "-")
    assert list(map(json.loads, capfd.readouterr().out.splitlines())) == [
        {"table": "a", "row": {"id": 1, "name": "x"}},
        {"table": "b", "row": {"id": 2, "name": "y"}},
        {"table": "a", "params": {"p": 1}},
    ]


def test_rabbitmq_messages_name_their_table(broker, queue):
    rowmill.load(two(), f"{broker.url}?queue-name={queue}")
    assert [
        (each.message_id, each.headers, json.loads(body)["id"]) for each, body in broker.drain(queue)
    ] == [
        ("a:in.txt-1", {"table": "a"}, 1),
        ("b:in.txt-1", {"table": "b"}, 2),
    ]


def test_sqs_messages_name_their_table(moto, queue):
    rowmill.load(two(), url := moto.create(queue))
    found = [each["MessageAttributes"] for each in moto.drain(url)]
    assert {each["MessageID"]["StringValue"]: each["table"]["StringValue"] for each in found} == {
        "a:in.txt-1": "a",
        "b:in.txt-1": "b",
    }


def test_message_ids_follow_each_rows_file_and_stay_unique_where_lines_go_back():
    origin = Origin("a", Layout("text"), [], 0, 0, "t", [1, 0, 2, 0, 1], sources="aaaab")
    made = Messages()(EncodedBatch([b""] * 5, origin, range(5)))
    assert [each.id for each in made] == ["t:a-1", "t:a-1.2", "t:a-2", "t:a-2.2", "t:b-1"]


def test_a_reject_names_its_own_file_where_a_batch_spans_several():
    origin = Origin("a.fits", Layout("text"), [b"", b""], 2, lines=[0, 0], sources=["a.fits", "b.fits"])
    reject = origin.reject(1, Fault("is bad"))
    assert (reject.source, reject.line) == ("b.fits", 1)


@pytest.mark.parametrize("name", ["mend.txt", "mend.json"])
def test_a_line_rejected_for_two_tables_is_shown_twice_and_exported_once_as_it_was(name):
    rowmill.load(two([BAD, (1, "x")], [BAD, (1, "x"), BAD]), "out")
    shown = running.rowmill("rejects", "show", "out.rejects.jsonl").stdout.decode()
    assert "line 1, table a" in shown and "line 1, table b" in shown
    (warning,) = rowmill.export_rejects("out.rejects.jsonl", name).warnings
    assert Path(name).read_text() == "record 1\nrecord 3\n" and "rejected for a, b" in warning
