"""A result depends neither on where batches end nor on the number of workers."""

import os
from itertools import pairwise

import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rowmill
from tests.parity.inputs import INPUTS
from tests.parity.kinds import RECORD_COUNT, quick
from tests.parity.model import assert_same_values, load, load_from
from tests.parity.outputs import new_name
from tests.parity.steps import STEPS, orders, typed

MIB = 1 << 20


def cells(result):
    """Each row's cells as `repr` spells them, which tells 1 from 1.0, and 1.1 from 1.10."""
    return [(name, repr(value)) for row in result.rows for name, value in row.items()]


def faults(result):
    return [(reject["field"], reject["reason"]) for reject in result.rejects]


def chain(*names):
    return [typed(), *(step for name in names for step in STEPS[name].steps())]


def write_pieces(source, table, cuts):
    """Writes a file of the records between each two of `cuts`. Parquet files all get one schema."""
    if source != "parquet":
        return [INPUTS[source].make(table[start:end], new_name()) for start, end in pairwise(cuts)]
    whole, paths = INPUTS["arrow"].make(table, new_name()), []
    for start, end in pairwise(cuts):
        paths.append(f"{new_name()}.parquet")
        pq.write_table(whole[start:end], paths[-1])
    return paths


def spread_out(table):
    """Pads the records, so that as JSON Lines they are read in several blocks."""
    return [record | {"padding": "x" * (MIB // 2)} for record in table]


@pytest.mark.parametrize("sink", ["jsonl", "csv", "parquet", "sqlite"])
@pytest.mark.parametrize("source", ["jsonl", "csv", "parquet"])
@quick
@given(data=st.data())
def test_records_cut_into_several_files_give_the_result_of_one_file(source, sink, data):
    given_as = INPUTS[source]
    table = given_as.held(data.draw(orders(given_as.fields)))
    cuts = sorted({0, 1, RECORD_COUNT} | data.draw(st.sets(st.integers(2, RECORD_COUNT), max_size=3)))
    files = write_pieces(source, table, cuts)

    whole = load_from(source, table, sink, steps=chain("derive", "filter"))
    cut = load(files, sink, steps=chain("derive", "filter"))

    assert whole.rows
    assert cells(cut) == cells(whole)
    assert faults(cut) == faults(whole)


@pytest.mark.parametrize("values", [(None, ["x"]), ([], ["x"]), ({"a": None}, {"a": 1})], ids=repr)
def test_a_parquet_file_that_has_only_nulls_in_a_place_changes_no_type(values):
    table = [{"id": 1, "v": value} for value in values]
    files = [INPUTS["parquet"].make([record], new_name()) for record in table]
    assert load(files, "parquet").rows == table


@pytest.mark.parametrize("sink", ["jsonl", "parquet"])
@quick
@given(table=orders(INPUTS["jsonl"].fields))
def test_records_in_many_blocks_give_the_result_of_one_block(sink, table):
    def run(records):
        names = ["id", "amount", "twice", "share", *INPUTS["jsonl"].fields]
        return load_from("jsonl", records, sink, steps=[*STEPS["derive"].steps(), rowmill.select(*names)])

    one, many = run(table), run(spread_out(table))

    assert cells(many) == cells(one)
    assert [reject["line"] for reject in many.rejects] == [reject["line"] for reject in one.rejects]
    assert faults(many) == faults(one)


@pytest.mark.parametrize(
    ("usual", "odd"),
    [(1, 0.5), (1, 2**70), (1, "1"), (None, True), ([], [1]), ({"a": 1}, {"b": "x"})],
    ids=repr,
)
@pytest.mark.parametrize("source", ["jsonl", "dicts"])
def test_a_column_gets_one_type_whether_its_odd_value_is_first_or_last(source, usual, odd):
    many = [{"v": usual, "padding": "x" * 300}] * 5000
    last = {"v": odd, "padding": ""}

    early = load_from(source, [last, *many], "parquet").rows
    late = load_from(source, [*many, last], "parquet").rows

    assert len(late) == len(many) + 1
    assert (late[-1], late[0]) == (early[0], early[-1])
    assert (type(late[-1]["v"]), type(late[0]["v"])) == (type(early[0]["v"]), type(early[-1]["v"]))


def test_two_workers_give_the_records_and_rejects_of_the_model():
    cities = ["Oslo", "Lima", None]
    table = [
        {"id": number, "city": cities[number % 3], "amount": number % 120 - 10, "text": "é" * 5000}
        for number in range(1, 601)
    ]
    names = ["check", "derive", "filter", "enrich", "encrypt-decrypt", "apply", "rowfilter", "rename"]
    delivered, rejected = table, []
    for name in names:
        delivered, newly_rejected = STEPS[name].expected(delivered)
        rejected += newly_rejected

    one, two = (load_from("jsonl", table, steps=chain(*names), workers=count) for count in (1, 2))

    assert_same_values(two.rows, delivered, "jsonl")
    assert sorted(reject["line"] for reject in two.rejects) == sorted(rejected)
    assert two.rows == one.rows
    assert faults(two) == faults(one)
    assert two.report.dropped == one.report.dropped


def note_process(row):
    row["process"] = os.getpid()


def test_two_workers_share_the_work_and_keep_the_order():
    table = spread_out([{"id": number} for number in range(16)])

    rows = load_from("jsonl", table, steps=[rowmill.apply(note_process, parallel=True)], workers=2).rows

    assert [row["id"] for row in rows] == list(range(16))
    assert {row["process"] for row in rows} - {os.getpid()}
