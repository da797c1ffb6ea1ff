"""Arrow and Avro files that claim far more than they hold are refused in little memory."""

import io
import random
import struct
import subprocess
import sys

import pyarrow as pa
import pytest
from zlib_ng import zlib_ng

from tests.fuzz import arrow_files, avro_files
from tests.support.avro_files import container, long, record
from tests.support.running import write

BILLIONS = 5 * 10**9
CAPPED = """
import resource, sys, rowmill
rowmill.check(["small.arrow", "small.avro"], workers=1)  # so that libraries and threads have their memory
used = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (used + (800 << 20),) * 2)
for name in sys.argv[1:]:
    try:
        print(name, "delivered", rowmill.check(name, workers=1).delivered)
    except rowmill.RowmillError as error:
        print(error)
"""


def array(items):
    return {"type": "array", "items": items}


def doubling(levels):
    """A schema in which each record has the one before it twice, and whose values take no bytes."""
    schema = record("R0", a="null")
    for level in range(1, levels):
        schema = record(f"R{level}", a=schema, b=f"R{level - 1}")
    return schema


def deflated_gigabytes():
    compressor = zlib_ng.compressobj(1, wbits=-15)
    return (compressor.compress(bytes(1 << 20)) + compressor.flush(zlib_ng.Z_FULL_FLUSH)) * 2048


def stream(column, new=pa.ipc.new_stream, **options):
    table = pa.table({"v": column})
    with new(file := io.BytesIO(), table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)
    return file.getvalue()


def claiming(content, true):
    assert struct.pack("<q", true) in content
    return content.replace(struct.pack("<q", true), struct.pack("<q", BILLIONS))


def bombs():
    text, nulls = pa.array(["x" * 54_321]), pa.array([[None] * 54_321], pa.large_list(pa.null()))
    zeros = pa.array([0] * 50_000, pa.int32())
    deep = b'{"type":"array","items":' * 50_000 + b'"int"' + b"}" * 50_000
    wide = record("Row", **{f"c{number}": "int" for number in range(200)})
    return {
        "claims.avro": (container("int") + long(1) + long(BILLIONS), "more than 256 MiB"),
        "deflate.avro": (container("int", (1, deflated_gigabytes()), codec="deflate"), "more than 256 MiB"),
        "snappy.avro": (
            container("int", (1, b"\xff\xff\xff\xff\x0f1234"), codec="snappy"),
            "more than 256 MiB",
        ),
        "header.avro": (b"Obj\1" + long(1) + long(BILLIONS), "more than 16 MiB"),
        "deep.avro": (container(deep), "nested more than 200 deep"),
        "doubling.avro": (container(doubling(40), (1, b"")), "take no bytes"),
        "items.avro": (container(array("null"), (1, long(BILLIONS) + b"\0")), "take no bytes"),
        "longs.avro": (container(array("long"), (1, long(BILLIONS) + b"\0")), "does not hold the records"),
        "text.avro": (container("string", (1, long(BILLIONS))), "does not hold the records"),
        "records.avro": (container("null", (BILLIONS, b"")), "does not hold the records"),
        "cells.avro": (container(wide, (10**6, b"\0")), "134,217,728 values"),
        "chain.avro": (
            container(record("N", n=["null", "N"]), (1, b"\2" * 10**5 + b"\0")),
            "more than 200 deep",
        ),
        "inflates.arrow": (claiming(stream(text, pa.ipc.new_file, compression="zstd"), 54_321), "1 GiB"),
        "inflates.arrows": (claiming(stream(text, compression="lz4"), 54_321), "1 GiB"),
        "body.arrows": (claiming(stream(text), 54_336), "1 GiB"),
        "items.arrows": (claiming(stream(nulls), 54_321), "1 GiB"),
        "views.arrows": (
            stream(pa.ListViewArray.from_arrays(zeros, [54_321] * len(zeros), nulls.values)),
            "1 GiB",
        ),
        "dictionary.arrows": (stream(pa.DictionaryArray.from_arrays(zeros, nulls)), "1 GiB"),
        "rows.arrows": (claiming(stream(pa.nulls(54_321)), 54_321), "1 GiB"),
    }


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_bombs_are_refused_under_a_cap_on_memory():
    write("small.arrow", stream([1]))
    write("small.avro", container("int", (1, b"\0")))
    files = bombs()
    names = [str(write(name, content)) for name, (content, _) in files.items()]
    result = subprocess.run(
        [sys.executable, "-c", CAPPED, *names], capture_output=True, text=True, check=True
    )
    for (name, (_, reason)), said in zip(files.items(), result.stdout.splitlines(), strict=True):
        assert said.startswith(f"cannot read {name}") and reason in said


@pytest.mark.parametrize("target", [arrow_files, avro_files], ids=["arrow", "avro"])
def test_a_file_with_a_changed_byte_is_read_or_gets_a_clear_error(target):
    chance = random.Random(1)
    for seed in target.SEEDS * 30:
        damaged = bytearray(seed)
        damaged[chance.randrange(len(seed))] = chance.randrange(256)
        target.check(bytes(damaged))
