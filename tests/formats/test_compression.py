"""zstd, bzip2 and xz wherever gzip goes."""

import bz2
import gzip
import io
import lzma
import random
import zlib
from functools import partial
from pathlib import Path

import pytest

import rowmill
from rowmill.connectors.files.stream import Stream
from tests.support.compressed import zstd
from tests.support.running import files, joined, make_sink, records, write
from tests.support.running import rowmill as command

DATA = joined(records(200))
CHECKED = zstd.compress(DATA, options={zstd.CompressionParameter.checksum_flag: 1})
SKIPPABLE = b"\x5a\x2a\x4d\x18\x03\0\0\0abc"


class Trickle(io.RawIOBase):
    def __init__(self, data):
        self._data = io.BytesIO(data)

    def readinto(self, buffer):
        return self._data.readinto(memoryview(buffer)[:1])


WHOLE = {
    "one frame": CHECKED,
    "many frames": zstd.compress(DATA[:1001]) + zstd.compress(b"") + zstd.compress(DATA[1001:]),
    "skippable frames": SKIPPABLE + zstd.compress(DATA[:9]) + SKIPPABLE + zstd.compress(DATA[9:]) + SKIPPABLE,
    "gzipped by a server": gzip.compress(CHECKED),
    "gzip inside": zstd.compress(gzip.compress(DATA)),
}


@pytest.mark.parametrize("data", WHOLE.values(), ids=list(WHOLE))
def test_zstd_is_known_by_its_first_bytes_even_one_at_a_time(data):
    rowmill.load(write("in.jsonl", data), "out.jsonl")
    assert Path("out.jsonl").read_bytes() == DATA
    assert b"".join(Stream("pipe", lambda: Trickle(data), waits=False).blocks()) == DATA


@pytest.mark.parametrize(
    "text", [b"", b"P", b"P*M", b"(", b"Price,Sum\n1,2\n", b"\x1f,a\n", b"BZh9", b"BZh91,AY\n"]
)
def test_text_that_begins_like_a_header_is_text(text):
    assert b"".join(Stream("pipe", lambda: Trickle(text), waits=False).blocks()) == text


BROKEN = {
    "cut": (CHECKED[:-20], "cut short"),
    "cut in the checksum": (CHECKED[:-1], "cut short"),
    "cut in the next header": (CHECKED + CHECKED[:2], "cut short"),
    "cut in a skippable frame": (CHECKED + SKIPPABLE[:-1], "cut short"),
    "wrong checksum": (CHECKED[:-4] + b"0000", "damaged zstd"),
    "text after the end": (CHECKED + DATA, "damaged zstd"),
    "plain": (DATA, "has no zstd header"),
    "gzip": (gzip.compress(DATA), "has no zstd header"),
    "empty": (b"", "has no zstd header"),
}


@pytest.mark.parametrize(("data", "message"), BROKEN.values(), ids=list(BROKEN))
def test_broken_zstd_fails_and_leaves_no_output(data, message):
    with pytest.raises(rowmill.RowmillError, match=message):
        rowmill.load(write("in.jsonl.zst", data), "out.jsonl")
    assert files() == ["in.jsonl.zst"]


def test_an_output_has_a_checksum_that_finds_a_changed_byte():
    noise = random.Random(1).randbytes(3000).hex()
    rowmill.load([{"noise": noise}], "out.jsonl.ZST")
    data = bytearray(Path("out.jsonl.ZST").read_bytes())
    assert noise.encode() in zstd.decompress(data)
    data[2000] ^= 1
    with pytest.raises(zstd.ZstdError):
        zstd.decompress(data)


@pytest.mark.parametrize(
    ("output", "settings", "made"),
    [
        ("out.jsonl", {"compression": "zstd"}, "out.jsonl"),
        ("out/", {"compression": "zstd"}, "out/part-0.jsonl.zst"),
        ("out.jsonl.zst", {"part": "7"}, "out-7.jsonl.zst"),
    ],
)
def test_files_folders_and_rolled_files_can_be_zstd(output, settings, made):
    rowmill.load(write("in.jsonl", DATA), make_sink(output, **settings))
    assert zstd.decompress(Path(made).read_bytes()) == DATA


def test_an_empty_output_can_be_read_back():
    rowmill.load(write("in.jsonl", b""), "out.jsonl.zst")
    assert rowmill.check("out.jsonl.zst").read == 0


def test_parquet_is_not_compressed_again():
    with pytest.raises(rowmill.UsageError, match=r"leave out \.zst"):
        make_sink("out.parquet.zst")


def test_move_takes_zstd_by_name_and_names_its_reject_file_without_it():
    write("in.jsonl.zst", zstd.compress(DATA + b"bad\n"))
    assert command("move", "--input-url", "in.jsonl.zst", "--output-url", "out.jsonl.zst").returncode == 0
    assert zstd.decompress(Path("out.jsonl.zst").read_bytes()) == DATA
    assert "out.rejects.jsonl" in files()


SLOW = pytest.mark.parametrize(("ending", "name", "module"), [(".bz2", "bzip2", bz2), (".xz", "xz", lzma)])


@SLOW
def test_every_stream_of_bzip2_and_xz_is_read_even_a_byte_at_a_time(ending, name, module):
    data = (
        module.compress(b"")
        + module.compress(DATA[:1001])
        + bytes(8)
        + module.compress(DATA[1001:])
        + bytes(4)
    )
    rowmill.load(write(f"in.jsonl{ending}", data), "out.jsonl")
    assert Path("out.jsonl").read_bytes() == DATA
    assert b"".join(Stream("pipe", lambda: Trickle(data), waits=False).blocks()) == DATA


@SLOW
def test_a_cut_or_damaged_later_stream_is_not_taken_for_the_end(ending, name, module):
    first, second = module.compress(b"a\n"), module.compress(b"b\n")
    cut = [second[:size] for size in range(1, len(second))]
    changed = [second[:at] + bytes([second[at] ^ 0x80]) + second[at:][1:] for at in (0, 5, 11, 25, -3)]
    for rest in [*cut, *changed, b"\n", b"garbage" + second]:
        with pytest.raises(rowmill.RowmillError, match=f"cut short|damaged {name}"):
            list(Stream("in", partial(io.BytesIO, first + rest), waits=False).blocks())
    with pytest.raises(rowmill.RowmillError, match=f"has no {name} header"):
        rowmill.check(write(f"in.jsonl{ending}", DATA))


@SLOW
def test_bzip2_and_xz_are_written(ending, name, module):
    rowmill.load(write("in.jsonl", DATA), f"out.jsonl{ending}")
    rowmill.load("in.jsonl", make_sink("out/", compression=name))
    for made in (f"out.jsonl{ending}", f"out/part-0.jsonl{ending}"):
        assert module.decompress(Path(made).read_bytes()) == DATA
    rowmill.load(write("empty.jsonl", b""), f"empty.jsonl{ending}")
    assert rowmill.check(f"empty.jsonl{ending}").read == 0


def test_csv_that_begins_like_bzip2_is_text():
    assert list(rowmill.read(write("in.csv", "BZh9,name\nx,y\n"), header_row=1)) == [
        {"BZh9": "x", "name": "y"}
    ]


def test_move_takes_bzip2_and_xz_by_name():
    write("in.jsonl.bz2", bz2.compress(DATA))
    assert command("move", "--input-url", "in.jsonl.bz2", "--output-url", "out.jsonl.xz").returncode == 0
    assert lzma.decompress(Path("out.jsonl.xz").read_bytes()) == DATA


def test_a_dictionary_or_window_past_the_limit_is_refused_as_such():
    packed = bytearray(lzma.compress(DATA))
    packed[16] = 36  # the block header's code for a dictionary of 1 GiB
    packed[20:24] = zlib.crc32(packed[12:20]).to_bytes(4, "little")
    for data in (bytes(packed), b"\x28\xb5\x2f\xfd\x00\xa0\x01\0\0"):
        with pytest.raises(rowmill.RowmillError, match="more memory"):
            rowmill.check(write("in.jsonl", data))
