"""Each case is a descriptor, its inputs, and the rows that DaCHS 2.7 makes of them."""

from pathlib import Path

import pytest

import rowmill
from tests.descriptors.support import result_of, same
from tests.support.running import read_jsonl

CASES = Path(__file__).with_name("cases")


@pytest.mark.parametrize("name", sorted(path.name for path in CASES.iterdir()))
def test_rows_are_those_of_dachs(name):
    expected = read_jsonl(CASES / name / "expected.jsonl")
    result = result_of(rowmill.descriptor(CASES / name / "q.rd", "import"))
    assert result.rejects == []
    assert expected
    for table in {*result.rows, *(line["table"] for line in expected)}:
        rows = [line["row"] for line in expected if line["table"] == table and "row" in line]
        assert len(result.rows[table]) == len(rows)
        for ours, theirs in zip(result.rows[table], rows, strict=True):
            assert list(ours) == list(theirs)
            assert {key: (ours[key], theirs[key]) for key in ours if not same(ours[key], theirs[key])} == {}
    for line in expected:
        if "params" in line:
            assert same(result.params[line["table"]], line["params"]), result.params[line["table"]]
