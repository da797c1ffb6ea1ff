import pandas
import pytest

import rowmill
from tests.support.running import read_jsonl


@pytest.mark.parametrize(
    ("index", "kept"),
    [
        ([7], {}),
        (["label"], {"index": "label"}),
        (pandas.to_datetime(["2026-01-31"]), {"index": "2026-01-31T00:00:00"}),
        (pandas.MultiIndex.from_tuples([("x", 2)]), {"level_0": "x", "level_1": 2}),
    ],
)
def test_a_pandas_index_without_a_name_is_kept_unless_it_numbers_the_rows(index, kept):
    rowmill.load(pandas.DataFrame({"a": [1]}, index=index), "out.jsonl")
    assert read_jsonl("out.jsonl") == [kept | {"a": 1}]


@pytest.mark.parametrize(
    "dtype", ["datetime64[ns]", "datetime64[ns, UTC]", "timestamp[ns][pyarrow]", "category"]
)
@pytest.mark.parametrize("fraction", ["000001", "000000001"])
def test_pandas_times_keep_their_fractions_and_their_gaps(dtype, fraction):
    times = pandas.Series(pandas.to_datetime([f"2026-01-05T06:00:00.{fraction}", None], utc="UTC" in dtype))
    first, gap = (record["at"] for record in rowmill.read(times.astype(dtype).to_frame("at")))
    assert pandas.Timestamp(first) == times[0] and gap is None
