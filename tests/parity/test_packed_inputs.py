"""A file of any format gives the same records in an archive or compressed as it does alone."""

import bz2
import lzma
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.parity.inputs import INPUTS
from tests.parity.kinds import quick, records
from tests.parity.model import assert_same_values, load, new_name
from tests.support.archives import tarred, zipped
from tests.support.running import write

PACKERS = {
    "zip": lambda name, content: zipped({name: content}),
    "tar.gz": lambda name, content: tarred({name: content}, "gz"),
    "bz2": lambda name, content: bz2.compress(content),
    "xz": lambda name, content: lzma.compress(content, preset=0),
}


@pytest.mark.parametrize("source", ["jsonl", "json", "csv", "parquet", "xlsx"])
@quick
@given(data=st.data())
def test_packing_changes_no_value(source, data):
    table = INPUTS[source].held(data.draw(records(INPUTS[source].fields)))
    name = INPUTS[source].make(table, new_name())

    for ending, pack in PACKERS.items():
        result = load(write(f"{name}.{ending}", pack(name, Path(name).read_bytes())), "jsonl")

        assert result.rejects == []
        assert_same_values(result.rows, table, source, "jsonl")
