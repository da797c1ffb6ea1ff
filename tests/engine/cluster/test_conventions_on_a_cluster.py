import pytest

import rowmill
from tests.engine.test_conventions_of_a_run import NUMBER, far_apart
from tests.support.running import files, write


def test_a_decimal_comma_in_another_unit_fails_the_run_with_nothing_committed(dask):
    write("in.jsonl", far_apart("2.500", "12,5", padding=10))
    with pytest.raises(rowmill.RowmillError, match="set decimalChar"):
        rowmill.load("in.jsonl", "out/", schema=NUMBER, cluster=dask.url)
    assert files() == ["in.jsonl"]
