"""Records that are held by field behave as the same records do in dicts."""

import pickle
from datetime import date, datetime, time

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from rowmill.model import frames, values
from rowmill.model.batch import Batch, Origin
from rowmill.model.reject import Layout

SIZE = 3
KINDS = [
    [1, 2],
    [1, 2.5, 1e-7],
    ["a", "7"],
    [True, 1],
    [date(2026, 1, 5), "2026-01-05"],
    [datetime(2026, 1, 5, 6), datetime(1, 1, 1)],
    [time(6), 2],
]
cells = st.sampled_from(KINDS).flatmap(
    lambda kind: st.lists(st.sampled_from([None, *kind]), min_size=SIZE, max_size=SIZE)
)
names = st.sampled_from(["a", "A", "b", "c"])
EDITS = {
    "put": lambda batch, name: batch.put({name: pl.int_range(len(batch), eager=True)}),
    "read": lambda batch, name: batch.fields([name]),
    "read all": lambda batch, name: batch.fields(),
    "drop": lambda batch, name: batch.drop(range(min(len(batch), 1))),
    "select": lambda batch, name: batch.select({name: name}),
    "unshare": lambda batch, name: batch.unshare(),
}


def contents(batch):
    columns = {name: values.encode(frames.to_values(each.values)) for name, each in batch.fields().items()}
    types = [each.data_type() for each in batch.fields().values()]
    return list(columns.items()), types, batch.names(), batch.json_lines(), batch.dicts()


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.dictionaries(names, cells, max_size=3), st.lists(st.tuples(st.sampled_from(list(EDITS)), names)))
def test_records_by_field_are_like_dicts_after_any_edits(by_field, edits):
    origin = Origin("book", Layout("xlsx"), [b""] * SIZE, SIZE)
    dicts = [{name: each[row] for name, each in by_field.items()} for row in range(SIZE)]
    quick, exact = Batch(origin, range(SIZE), by_field=by_field), Batch(origin, range(SIZE), dicts=dicts)
    exact.columns = list(by_field)
    for edit, name in edits:
        EDITS[edit](quick, name)
        EDITS[edit](exact, name)
        quick = pickle.loads(pickle.dumps(quick))
    assert contents(quick) == contents(exact)
