"""A cut, damaged or hostile archive gives all its records or a clear error, in bounded memory."""

import bz2
import io
import struct
import subprocess
import sys
import tarfile
import zipfile
import zlib

import pytest

import rowmill
from rowmill.storage.archives import tar, zip
from tests.support.archives import tarred, zipped
from tests.support.running import write
from tests.support.tables import refusal

MEMBERS = {"a.jsonl": '{"id":1}\n{"id":2}\n', "b.jsonl": '{"id":3}\n'}
RECORDS = [{"id": 1}, {"id": 2}, {"id": 3}]


def outcome(content, name):
    """The records and notes of a run, or None if it failed with a message of its own."""
    file = io.BytesIO(content)
    file.name = name
    try:
        return list(rowmill.read(file))
    except rowmill.RowmillError as error:
        assert name in str(error) and "unexpected" not in str(error)
        return None


def test_a_zip_that_is_cut_anywhere_is_refused():
    whole = zipped(MEMBERS)
    assert outcome(whole, "in.zip") == RECORDS
    assert all(outcome(whole[:size], "in.zip") is None for size in range(len(whole)))


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_tar_that_is_cut_anywhere_before_its_end_mark_is_refused(format):
    whole = tarred({"é" * 60 + name: text for name, text in MEMBERS.items()}, format=format)
    end = -(-len(whole.rstrip(b"\0")) // 512) * 512
    assert outcome(whole[: end + 512], "in.tar") == RECORDS
    assert all(outcome(whole[:size], "in.tar") is None for size in range(0, end + 1, 128))


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA])
def test_a_changed_byte_in_a_zip_never_changes_its_records(method):
    whole = zipped(MEMBERS, method)
    for offset in range(len(whole)):
        changed = whole[:offset] + bytes([whole[offset] ^ 0x41]) + whole[offset + 1 :]
        assert outcome(changed, "in.zip") in (None, RECORDS), offset


@pytest.mark.parametrize("header", [b"\0" * 512, b"x" * 512], ids=["zeros", "text"])
def test_a_damaged_header_is_not_the_end_of_a_tar(header):
    whole = tarred(MEMBERS)
    assert "no tar header at byte" in refusal(whole[:1024] + header + whole[1536:], "in.tar")


def test_joined_tars_are_all_read_and_joined_zips_are_refused():
    first, second = ({name: text} for name, text in MEMBERS.items())
    assert outcome(tarred(first) + tarred(second), "in.tar") == RECORDS
    assert "its directory does not list" in refusal(zipped(first) + zipped(second), "in.zip")


def test_a_cut_zip_is_not_taken_for_a_zip_that_it_holds():
    whole = zipped({"a.zip": zipped(MEMBERS), "b.jsonl": "{}\n" * 100}, zipfile.ZIP_STORED)
    assert "cut short or damaged" in refusal(whole[:-250], "in.zip")


def test_a_wrong_checksum_names_the_member():
    changed = zipped(MEMBERS, zipfile.ZIP_STORED).replace(b'"id":3', b'"id":4')
    assert "in.zip/b.jsonl is damaged" in refusal(changed, "in.zip")


@pytest.mark.parametrize(("name", "pack"), [("in.zip", zipped), ("in.tar", tarred)])
def test_an_archive_without_files_is_refused(name, pack):
    assert f"{name} holds no files" in refusal(pack({}), name)
    assert f"{name} holds no files" in refusal(pack({".DS_Store": "x"}), name)


def test_a_file_is_read_inside_two_archives_and_no_more():
    twice = zipped({"b.tar": tarred(MEMBERS)})
    assert outcome(twice, "in.zip") == RECORDS
    assert "in.zip/a.zip/b.tar is an archive inside 2 others" in refusal(zipped({"a.zip": twice}), "in.zip")


def test_members_that_overlap_are_refused():
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr("a.jsonl", "{}\n")
        archive.writestr("b.jsonl", "{}\n")
        first = archive.infolist()[0]
        first.compress_size = first.file_size = len(out.getvalue()) - 37
        first.CRC = zlib.crc32(out.getvalue()[37:])
    assert "overlap" in refusal(out.getvalue(), "in.zip")


def test_a_sparse_member_is_refused():
    assert "sparse" in refusal(tarred({"a.csv": {"type": tarfile.GNUTYPE_SPARSE}}), "in.tar")


def test_a_negative_size_does_not_lead_back():
    assert "damaged" in refusal(tarred({"a.csv": "a\n1\n", "b.csv": {"size": -512}}), "in.tar")


@pytest.mark.parametrize(("module", "pack"), [(zip, zipped), (tar, tarred)])
@pytest.mark.parametrize("limit", ["MAX_MEMBERS", "MAX_LISTING_BYTES"])
def test_too_long_a_list_is_refused(module, pack, limit, monkeypatch):
    monkeypatch.setattr(module, limit, 30)
    assert "lists more than" in refusal(pack({f"{n}.csv": "" for n in range(31)}), "in.csv")


CAPPED = """
import resource, sys, rowmill
from rowmill.connectors.files import archive, file_source
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (200 << 20),) * 2)
for name in sys.argv[1:]:
    try:
        rowmill.check(name, workers=1)
    except rowmill.RowmillError as error:
        print(error)
"""


def claiming(content, method, size):
    """A zip of one member, whose stored bytes are `content` and whose directory says `method` and `size`."""
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr("a.jsonl", content)
        archive.infolist()[0].compress_type, archive.infolist()[0].file_size = method, size
    return out.getvalue()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_bombs_are_refused_under_a_cap_on_memory():
    gigabyte = 1 << 30
    write("bzip2.zip", claiming(bz2.compress(bytes(1 << 20)) * 4096, zipfile.ZIP_BZIP2, 10))
    write("lzma.zip", claiming(struct.pack("<HHBI", 0, 5, 93, gigabyte) + bytes(20), zipfile.ZIP_LZMA, 10))
    header = tarfile.TarInfo("name")
    header.type, header.size = tarfile.GNUTYPE_LONGNAME, gigabyte
    with open("name.tar", "wb") as file:
        file.write(header.tobuf(tarfile.GNU_FORMAT))
        file.truncate(2 * gigabyte)
    with open("directory.zip", "wb") as file:
        file.seek(gigabyte)
        file.write(struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, 1, 1, gigabyte, 0, 0))
    names = ["bzip2.zip", "lzma.zip", "name.tar", "directory.zip"]
    result = subprocess.run(
        [sys.executable, "-c", CAPPED, *names], capture_output=True, text=True, timeout=60
    )
    expected = ["is damaged", "is damaged", "lists more than", "lists more than"]
    lines = result.stdout.splitlines()
    assert len(lines) == 4 and all(map(str.__contains__, lines, expected)), result
