"""A batch gives the same columns from rows and from a frame, and loses nothing on the way through steps."""

from datetime import date
from decimal import Decimal

import polars as pl
import pytest

import rowmill
from rowmill.model.batch import Batch, Origin
from rowmill.model.reject import Layout


def batch_of(*lines):
    texts = [line.encode() for line in lines]
    return Batch(Origin("in", Layout("jsonl"), texts, len(texts)), range(len(texts)), lines=texts)


def test_each_record_matches_a_name_in_its_own_spelling_and_the_exact_one_first():
    batch = batch_of('{"Amount":1}', '{"AMOUNT":2,"amount":3}', '{"other":4}', '{"amount":null,"Amount":5}')
    assert batch.series(["amount"])["amount"].to_list() == [1, 3, None, None]
    assert batch.fields(["amount"])["amount"].indexes == [0, 1, 3]
    batch.put({"amount": pl.Series([10, 30, 40, 50])})
    assert batch.json_lines() == [
        b'{"Amount":10}',
        b'{"AMOUNT":2,"amount":30}',
        b'{"other":4,"amount":40}',
        b'{"amount":50,"Amount":5}',
    ]


def test_reading_columns_changes_no_line_and_rejects_what_is_no_record():
    batch = batch_of('{ "a" : 1.10, "b": "\\u00e9" }', "[1]", '{"a": 2}')
    assert batch.frame.height == 2 and [reject.line for reject in batch.rejects] == [2]
    batch.drop([1])
    assert batch.json_lines() == [b'{ "a" : 1.10, "b": "\\u00e9" }']


def test_a_part_that_is_changed_leaves_its_batch_as_it_was():
    batch = batch_of('{"a":1}')
    batch.names()
    part = batch.part()
    part.put({"b": pl.Series([2])})
    part.rename({"a": "c"})
    assert part.json_lines() == [b'{"c":1,"b":2}'] and batch.dicts() == [{"a": 1}]


def test_a_column_that_is_put_among_json_keeps_its_type():
    batch = batch_of('{"a":1}', '{"a":2}')
    batch.put({"n": pl.Series([1, None], dtype=pl.Int8)})
    batch.drop([0])
    assert batch.series(["n"])["n"].dtype == pl.Int8


TYPED = pl.DataFrame(
    {"s": [{"d": date(2024, 1, 2), "n": 1}] * 2, "l": [[Decimal("1.5")]] * 2},
    schema={"s": pl.Struct({"d": pl.Date, "n": pl.Int8}), "l": pl.List(pl.Decimal(5, 1))},
)


def change_in_place(row):
    row["s"]["n"] += 1
    row["l"].append(Decimal("2.5"))
    yield row


def test_a_value_that_python_changes_in_place_is_delivered_changed_and_in_its_type():
    rowmill.load(TYPED, "out.parquet", steps=[rowmill.rowfilter(change_in_place)])
    written = pl.read_parquet("out.parquet")
    assert written.schema == TYPED.schema
    assert written.row(1) == ({"d": date(2024, 1, 2), "n": 2}, [Decimal("1.5"), Decimal("2.5")])


@pytest.mark.parametrize("members", [{"n": 300}, {"n": 1.5}, {"new": 1}])
def test_a_value_that_its_type_cannot_hold_gets_another(members):
    rowmill.load(TYPED, "out.parquet", steps=[rowmill.apply(lambda row: row["s"].update(members))])
    assert pl.read_parquet("out.parquet")["s"][0].items() >= members.items()


@pytest.mark.parametrize("kept", [[], [2], [0, 1, 3, 4], [0, 1, 2, 3, 4]])
@pytest.mark.parametrize("as_frame", [True, False])
def test_records_that_are_kept_by_a_mask_keep_their_rows(kept, as_frame):
    batch = batch_of(*(f'{{"n":{n}}}' for n in range(5)))
    if as_frame:
        batch.replace(batch.frame)
    batch.keep_where(pl.Series([n in kept for n in range(5)]))
    assert (list(batch.rows), batch.dropped) == (kept, 5 - len(kept))
    assert batch.json_lines() == [b'{"n":%d}' % n for n in kept]
    assert not as_frame or batch.frame.columns == ["n"]
