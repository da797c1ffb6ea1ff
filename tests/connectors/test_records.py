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
