import os
import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rowmill
from rowmill import apply, rowfilter, validate
from rowmill.model import values
from tests.support.running import balances, write
from tests.support.tables import loaded, refusal, schema


def split_tags(row, mark="|"):
    for tag in filter(None, row.pop("tags").split(mark)):
        if tag == "bad":
            raise ValueError("a bad tag")
        row["tag"] = tag
        yield row


BAD_TAG_LINE = split_tags.__code__.co_firstlineno + 3


def test_a_rowfilter_yields_any_number_of_rows_and_the_counts_balance():
    result = loaded("id,tags\n1,a;b;c\n2,\n3,d;bad\n4,e\n", steps=[rowfilter(split_tags, mark=";")])
    assert [tuple(each.values()) for each in result.records] == [
        ("1", "a"),
        ("1", "b"),
        ("1", "c"),
        ("4", "e"),
    ]
    assert (result.report.added, result.report.dropped) == (2, 1) and balances(result.report.outputs[0])
    (reject,) = result.rejects
    assert (reject["line"], reject["raw"], reject["detail"]) == (4, "3,d;bad", "a bad tag")
    assert reject["reason"] == f"ValueError at {__file__}:{BAD_TAG_LINE}"


def test_rows_made_from_one_line_get_their_own_message_ids(broker, queue):
    rowmill.load(
        write("in.csv", "id,tags\n1,a|b\n2,c\n"),
        f"{broker.url}?queue-name={queue}",
        steps=[rowfilter(split_tags)],
    )
    assert [properties.message_id for properties, _ in broker.drain(queue)] == [
        "in.csv-2",
        "in.csv-2.2",
        "in.csv-3",
    ]


def test_apply_changes_a_row_in_place_or_returns_one_and_setup_runs_once():
    calls = []

    def setup():
        calls.append(1)
        return {"rates": {"x": 2}}

    steps = [
        apply(lambda row, rates, by: row.update(r=rates["x"] * by), setup=setup, by=3),
        apply(lambda row: {"r": row["r"]}),
    ]
    inputs = [write("a.csv", "a\n1\n"), write("b.csv", "a\n2\n")]
    assert (loaded(inputs, steps=steps).records, calls) == ([{"r": 6}] * 2, [1])


def test_untouched_json_keeps_its_type_and_digits():
    line = '{"a":1.10,"b":12345678901234567.89,"c":[1E5,-0.0,0.00001,1e999],"e":2.5,'
    line += '"d":123456789012345678901234567890}'
    assert loaded(line, "in.jsonl", steps=[apply(lambda row: None)]).text == line


@given(
    st.from_regex(r"-?(0|[1-9][0-9]{0,18})(\.[0-9]{1,18}|(\.[0-9]{1,3})?[eE][-+]?[0-9]{1,3})", fullmatch=True)
)
def test_any_json_number_is_written_as_it_was_read(text):
    assert values.encode(values.decode(text)).decode() == text


def test_python_sees_the_schemas_types_and_a_table_keeps_what_python_made():
    seen = []

    def halve(row):
        seen.append(dict(row))
        row["i"] = row["i"] / 2 if row["i"] % 2 else row["i"] // 2

    fields = schema(i="integer", m={"type": "number", "scale": 2}, d="date", t="datetime")
    write("in.csv", "i,m,d,t\n2,1.5,2026-01-31,2026-01-31T10:00+02:00\n3,,,\n")
    rowmill.load("in.csv", "out.parquet", steps=[validate(fields), apply(halve)])
    assert list(seen[0].values()) == [
        2,
        Decimal("1.50"),
        date(2026, 1, 31),
        datetime.fromisoformat("2026-01-31T10:00+02:00"),
    ]
    table = pl.read_parquet("out.parquet")
    assert table["i"].to_list() == [1, 1.5] and table.dtypes[1:3] == [pl.Decimal(38, 2), pl.Date]
    assert loaded(["in.csv"], steps=[validate(fields), apply(halve)], schema=fields).faults == [
        (3, "not an integer")
    ]


@pytest.mark.parametrize("output", ["out.jsonl", "out.csv"])
@pytest.mark.parametrize(
    "value", [[float("nan")], Decimal("NaN"), object(), "\ud800", {"a": {1j}}], ids=range(5)
)
def test_a_value_that_cannot_be_written_is_a_reject_not_a_null(value, output):
    steps = [apply(lambda row: row.update(b=value if row["a"] == "2" else None))]
    report = rowmill.load(write("in.csv", "a\n1\n2\n"), output, steps=steps)
    assert (report.delivered, [(each.line, each.field) for each in report.reasons]) == (1, [(3, "b")])


def test_nan_is_not_written_as_null():
    assert loaded("a\nNaN\n1\n", schema=schema(a="number")).faults == [
        (2, "cannot be written: JSON has no NaN or infinity")
    ]
    assert loaded([{"a": float("inf")}, {"a": 1}]).records == [{"a": 1}]


def test_mistakes_in_using_a_step_are_named():
    assert (
        "yielded str, not a dict" in loaded("a\n1\n", steps=[rowfilter(lambda row: row)]).rejects[0]["detail"]
    )
    with pytest.raises(rowmill.UsageError, match="unexpected keyword argument 'x'"):
        loaded("a\n1\n", steps=[apply(lambda row: None, x=1)])
    assert "wrap a function" in refusal("a\n1\n", steps=[split_tags])
    assert "a step called exit()" in refusal("a\n1\n", steps=[apply(lambda row: sys.exit(0))])


def test_python_runs_in_this_process_unless_marked_parallel():
    Path("steps_module.py").write_text("import os\ndef note(row):\n    row['process'] = os.getpid()\n")
    write("in.jsonl", [b'{"n":%d}' % n for n in range(400_000)])
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(os.getcwd())
        note = __import__("steps_module").note
        for parallel, processes in ((False, 1), (True, 2)):
            records = loaded(["in.jsonl"], steps=[apply(note, parallel=parallel)], workers=2).records
            assert [each["n"] for each in records] == list(range(400_000))
            assert len({each["process"] for each in records}) == processes


def reused_dict():
    row = {}
    for row["a"], row["b"] in ((1, "x"), (2, None)):
        yield row


@pytest.mark.parametrize(
    "make",
    [
        reused_dict,
        lambda: [{"a": 1, "b": "x"}, {"a": 2, "b": None}],
        lambda: pl.DataFrame({"a": [1, 2], "b": ["x", None]}),
        lambda: pl.LazyFrame({"a": [1, 2], "b": ["x", None]}),
        lambda: pd.DataFrame({"a": [1, 2], "b": ["x", None]}),
    ],
)
def test_a_source_can_be_dicts_or_a_data_frame(make):
    assert loaded(make()).text == '{"a":1,"b":"x"}\n{"a":2,"b":null}'
    required = schema(a="integer", b={"constraints": {"required": True}})
    assert [(each["line"], each["raw"]) for each in loaded(make(), schema=required).rejects] == [
        (2, '{"a":2,"b":null}')
    ]


def test_the_callers_dicts_are_left_alone():
    records = [{"a": 1}, "text"]
    assert loaded(records, steps=[apply(lambda row: row.clear())]).faults == [(2, "a str, not a dict")]
    assert records[0] == {"a": 1}


def test_a_pandas_frame_loses_no_key_and_no_nanosecond():
    frame = pd.DataFrame({"k": ["a"], "t": [pd.Timestamp("2026-01-31 10:00:00.000000001")]}).set_index("k")
    assert loaded(frame).records == [{"k": "a", "t": "2026-01-31T10:00:00.000000001"}]
    assert "two columns of one name" in refusal(pd.DataFrame([[1, 2]], columns=["a", "a"]))


def test_a_nested_value_that_changes_between_yields_is_delivered_as_it_was_each_time():
    def numbered(row):
        for number in (1, 2):
            row["at"]["n"] = number
            yield row

    records = rowmill.read([{"at": {}}], steps=[rowmill.rowfilter(numbered)])
    assert list(records) == [{"at": {"n": 1}}, {"at": {"n": 2}}]


@pytest.mark.parametrize(
    "split", [rowmill.explode("n"), rowmill.rowfilter(lambda row: [{**row, "n": n} for n in row["n"]])]
)
def test_records_that_were_made_of_one_share_no_nested_value(split):
    steps = [split, rowmill.apply(lambda row: row["seen"].append(row["n"]))]
    assert [each["seen"] for each in rowmill.read([{"n": [1, 2], "seen": []}], steps=steps)] == [[1], [2]]


def test_python_steps_on_json_lines_do_not_load_polars():
    write("in.jsonl", '{"n": 1}\n')
    code = (
        "import sys, rowmill; rowmill.load('in.jsonl', 'out.jsonl', steps=[rowmill.apply(lambda row: row)]); "
        "sys.exit('polars' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
