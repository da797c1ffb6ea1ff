"""Any bytes are read as Arrow or get a clear error, however the input is cut into blocks."""

import io

import pyarrow as pa

from rowmill.formats.arrow import ArrowReader
from tests.fuzz.typed_input import records_or_refusal

_TABLE = pa.table(
    {
        "word": pa.array(["a", None]).dictionary_encode(),
        "tags": pa.array([[("k", [1])], None], pa.map_(pa.string(), pa.list_(pa.time32("s")))),
        "at": pa.array([{"t": 1}, None], pa.struct({"t": pa.timestamp("s", "UTC")})),
        "price": pa.array([1, None], pa.decimal128(5, 2)),
        "either": pa.UnionArray.from_sparse(pa.array([0, 1], pa.int8()), [pa.array([1, 2]), pa.array("ab")]),
        "runs": pa.RunEndEncodedArray.from_arrays([2], [1.5]),
    }
)


def _seed(new, compression):
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with new(file := io.BytesIO(), _TABLE.schema, options=options) as writer:
        writer.write_table(_TABLE)
    return file.getvalue()


WORDS = [b"ARROW1", b"\xff\xff\xff\xff", bytes(8), (2**40).to_bytes(8, "little")]
SEEDS = [_seed(pa.ipc.new_stream, None), _seed(pa.ipc.new_file, None), _seed(pa.ipc.new_stream, "zstd")]


def check(data):
    assert records_or_refusal(ArrowReader, data, 1 << 20) == records_or_refusal(ArrowReader, data, 61)
