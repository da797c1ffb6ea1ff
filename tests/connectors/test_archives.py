"""A zip or tar is read like a folder, from any source."""

import bz2
import gzip
import io
import lzma
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import openpyxl
import polars as pl
import pytest

import rowmill
from rowmill.connectors.files.file_source import FileSource
from rowmill.model.protocols import Context
from rowmill.storage import compression
from rowmill.support.keys import generate_key
from rowmill.support.location import Location
from rowmill.support.scratch_file import ScratchFile
from tests.conftest import missing
from tests.engine.test_resume import MIDWAY, crash
from tests.support.archives import tarred, zipped
from tests.support.compressed import zstd
from tests.support.running import files, read_jsonl, write
from tests.support.running import rowmill as command
from tests.support.tables import in_sqlite, loaded, refusal
from tests.support.web import http_server

A, B, OTHER = "id,name\n1,a\n2,b\n", "id,name\n3,c\nshort\n4,d\n", "sku,price\nx,1\n"
TWO = {"b.csv": B, "a.csv": A}
PACKED = {
    "in.zip": zipped(TWO),
    "in.ZIP": zipped(TWO, 0),
    "in.zip.gz": gzip.compress(zipped(TWO)),
    "in.tar": tarred(TWO),
    "in.tar.gz": tarred(TWO, "gz", tarfile.PAX_FORMAT),
    "in.tgz": tarred(TWO, "gz"),
    "in.tar.bz2": tarred(TWO, "bz2"),
    "in.tar.xz": tarred(TWO, "xz"),
    "in.tar.zst": zstd.compress(tarred(TWO)),
    "really-a-tar.csv.gz": tarred(TWO, "gz"),
    "really-a-zip.csv": zipped(TWO),
}


def ids(result):
    return [int(record["id"]) for record in result.records]


def places(result):
    return [(each["source"], each["line"]) for each in result.rejects]


def ids_from(given, **settings):
    return ids(loaded(Path(given), **settings))


@pytest.mark.parametrize("name", PACKED)
def test_members_are_read_in_name_order_and_a_reject_names_its_member(name):
    result = loaded(PACKED[name], name)
    assert (ids(result), places(result), result.notes) == ([1, 2, 3, 4], [(f"{name}/b.csv", 3)], "")


def test_rejects_are_exported_under_their_header():
    rowmill.export_rejects(loaded(zipped(TWO), "in.zip").report.reject_file, "mend.csv")
    assert Path("mend.csv").read_text() == "id,name\nshort\n"


TOOLS = {
    "zip": ("in.zip", "zip -qr in.zip d"),
    "zip64": ("in.zip", "zip -qr -fz in.zip d"),
    "zip to a pipe": ("in.zip", "zip -qr - d | cat > in.zip"),
    "jar": ("in.zip", "jar cfM in.zip d"),
    **{
        f"7z {method}": ("in.zip", f"7z a -tzip -mm={method} in.zip d")
        for method in ("Deflate", "Deflate64", "BZip2", "LZMA", "XZ")
    },
    **{f"tar {form}": ("in.tar", f"tar -cf in.tar --format={form} ./d") for form in ("gnu", "pax", "v7")},
    "tar with a label": ("in.tgz", "tar -czf in.tgz -V monday d"),
}


def run_tool(line):
    if not shutil.which(program := line.split()[0]):
        missing(f"{program} is not installed")
    subprocess.run(line, shell=True, check=True, capture_output=True, timeout=60)


@pytest.mark.parametrize(("name", "line"), TOOLS.values(), ids=list(TOOLS))
def test_archives_that_other_programs_write_are_read(name, line):
    os.makedirs("d/empty")
    write("d/ä.csv", "id,name\n" + "".join(f"{n},name {n % 4000}\n" for n in range(9000)))
    write("d/none.csv", "")
    run_tool(line)
    result = loaded(Path(name))
    assert (ids(result), result.notes) == (list(range(9000)), "")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("zip -P secret in.zip a.csv", "in.zip/a.csv is encrypted"),
        ("7z a -tzip -psecret -mem=AES256 in.zip a.csv", "in.zip/a.csv is encrypted"),
        ("7z a -tzip -mm=PPMd in.zip a.csv", "a method that rowmill does not read (ppmd)"),
        ("7z a -t7z in.zip a.csv", "has no zip header"),
    ],
)
def test_what_cannot_be_unpacked_is_refused_with_the_cause(line, message):
    write("a.csv", A * 100)
    run_tool(line)
    assert message in refusal(Path("in.zip"))


def test_deflate64_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "inflate64", None)
    monkeypatch.delitem(sys.modules, "rowmill.storage.archives.deflate64", raising=False)
    write("a.csv", A * 100)
    run_tool("7z a -tzip -mm=Deflate64 in.zip a.csv")
    assert "install rowmill[deflate64]" in refusal(Path("in.zip"))


def test_members_have_any_format_and_compression():
    pl.DataFrame({"id": [4], "name": ["d"]}).write_parquet(parquet := io.BytesIO())
    book = openpyxl.Workbook()
    book.active.append(["id", "name"])
    book.active.append([5, "e"])
    book.save(xlsx := io.BytesIO())
    members = {
        "1.csv.gz": gzip.compress(b"id,name\n1,a\n"),
        "2.jsonl.bz2": bz2.compress(b'{"id": 2, "name": "b"}\n'),
        "3.json.xz": lzma.compress(b'[{"id": 3}]'),
        "4.parquet": parquet.getvalue(),
        "5.xlsx": xlsx.getvalue(),
        "6.tgz": tarred({"x.tsv": "id\tname\n6\tf\n"}, "gz"),
    }
    assert (
        ids(loaded(zipped(members), "in.zip")) == ids(loaded(tarred(members), "in.tar")) == [1, 2, 3, 4, 5, 6]
    )
    assert ids(loaded(xlsx.getvalue(), "book.bin", format="xlsx")) == [5]
    assert "but a workbook" in refusal(xlsx.getvalue(), "book.zip")


@pytest.mark.parametrize(
    ("inside", "expected"),
    [
        ("*.csv", [1]),
        ("**/x.csv", [3, 2, 1]),
        ("d/*", [4, 2]),
        ("d/**", [4, 3, 2]),
        ("d/e/x.csv", [3]),
        ("d/[1].csv", [4]),
        ("ü/*.csv", [5]),
        ("*.zip/y.csv", [7]),
        (".x.csv", [8]),
    ],
)
def test_a_glob_goes_on_inside_an_archive(inside, expected):
    names = {"x.csv": 1, "d/x.csv": 2, "d/e/x.csv": 3, "d/[1].csv": 4, "u\u0308/z.csv": 5, ".x.csv": 8}
    members = {name: f"id,name\n{number},a\n" for name, number in names.items()}
    write("in.zip", zipped(members | {"more.zip": zipped({"w.csv": OTHER, "y.csv": "id,name\n7,a\n"})}))
    assert ids_from(f"in.zip/{inside}") == ids_from("in.zip", members=inside) == expected


def test_a_glob_spans_archives_and_folders_that_are_named_like_them():
    os.makedirs("drops/3.zip")
    write("drops/1.zip", zipped({"orders1.csv": A, "prices.csv": OTHER}))
    write("drops/2.zip", zipped({"prices.csv": OTHER}))
    write("drops/3.zip/orders3.csv", B)
    result = loaded(Path("drops/*.zip/orders*.csv"))
    assert ids(result) == [1, 2, 3, 4] and "nothing in drops/2.zip matches orders*.csv" in result.notes
    assert "matches nope*: it holds prices.csv" in refusal(Path("drops/*.zip/nope*"))


def test_members_apply_only_to_an_archive_and_are_named_once():
    assert "is not a zip or tar archive" in refusal(A, members="*.csv")
    write("in.zip", zipped(TWO))
    assert "names its members already" in refusal(Path("in.zip/a.csv"), members="b.csv")


def test_clutter_is_skipped_and_every_other_member_that_is_not_read_is_named():
    clutter = [
        "__MACOSX/._a.csv",
        "d/._a.csv",
        ".DS_Store",
        "d/Thumbs.db",
        "~$a.xlsx",
        "_SUCCESS",
        ".a.csv.crc",
    ]
    others = [".old/a.csv", "README", "_temporary/0/a.csv", "a.rejects.jsonl", "b.dat", "terms.pdf"]
    result = loaded(zipped(dict.fromkeys(clutter + others, OTHER) | {"a.csv": A}), "in.zip")
    assert ids(result) == [1, 2]
    assert result.notes == "members that were not read: " + ", ".join(f"in.zip/{name}" for name in others)


def test_a_format_is_for_the_members_that_need_one():
    members = {"a.txt": A, "part-0": B, "README.txt": "Hello", "terms.pdf": "%PDF"}
    assert "has only documents" in refusal(zipped({"README.txt": "Hello"}), "in.zip")
    assert "unpack it" in refusal(b"7z", "in.7z")
    assert "pass --format" in refusal(zipped(members), "in.zip")
    result = loaded(zipped(members | {"meta.json": "{}"}), "in.zip", format="csv")
    assert ids(result) == [1, 2, 3, 4]
    assert all(name in result.notes for name in ("README.txt", "terms.pdf", "meta.json"))
    assert ids(loaded(zipped({"a.csv": A.replace(",", "\t")}), "in.zip", format="tsv")) == [1, 2]


@pytest.mark.parametrize("other", [{"b.csv": OTHER}, {"b.csv": "id,total\n1,2\n"}, {"b.jsonl": '{"sku": 1}'}])
def test_different_tables_are_mixed_only_if_they_are_chosen_and_then_that_is_said(other):
    write("in.zip", zipped({"a.csv": A, "c.csv": A, **other}))
    assert "holds different tables: a.csv and b." in refusal(Path("in.zip"))
    assert files() == ["in.zip"]
    result = loaded(Path("in.zip/*"))
    assert len(result.records) == 5 and result.notes.endswith(f"which is another table: {next(iter(other))}")


def test_a_table_whose_columns_drift_is_one_table():
    members = {"1.csv": "", "2.csv": A, "3.csv": "Name,ID,note\nc,3,x\n", "4.jsonl": '{"id": 4}'}
    assert len(loaded(zipped(members), "in.zip").records) == 4


def test_partition_folders_inside_and_outside_give_columns():
    os.mkdir("site=x")
    write(
        "site=x/in.tgz", tarred({"t/year=2025/a.jsonl": '{"id":1}', "t/year=2026/a.jsonl": '{"id":2}'}, "gz")
    )
    assert loaded(Path("site=x/in.tgz")).records == [
        {"id": 1, "year": 2025, "site": "x"},
        {"id": 2, "year": 2026, "site": "x"},
    ]


def test_links_and_devices_are_named_and_not_followed_and_nothing_is_extracted():
    outside = str(Path(write("outside.csv", B)).absolute())
    members = {
        "../up.csv": A,
        "/root.csv": A,
        "soft.csv": {"type": tarfile.SYMTYPE, "linkname": outside},
        "hard.csv": {"type": tarfile.LNKTYPE, "linkname": "outside.csv"},
        "device.csv": {"type": tarfile.CHRTYPE},
    }
    result = loaded(tarred(members), "in.tar")
    assert ids(result) == [1, 2, 1, 2] and files() == ["in.tar", "out.jsonl", "outside.csv"]
    assert result.notes.endswith("not followed: in.tar/device.csv, in.tar/hard.csv, in.tar/soft.csv")
    assert not Path("../up.csv").exists() and "links" in refusal(Path("in.tar/soft.csv"))
    os.symlink(outside, "link.csv")
    run_tool("zip -y in.zip link.csv outside.csv")
    assert loaded(Path("in.zip")).notes.endswith("not followed: in.zip/link.csv")


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_two_members_of_one_name_are_refused_unless_neither_is_read(pack):
    write("in.csv", pack([("a.csv", A), ("./a.csv", B), ("c.csv", A)]))
    assert "2 members named a.csv" in refusal(Path("in.csv"))
    assert ids_from("in.csv", members="c.csv") == [1, 2]


@pytest.mark.parametrize(
    ("content", "shown"),
    [
        (tarred({"\udcfc.csv": B}), r"\xfc.csv"),
        (tarred({"\x1b[2J\n\u202e.csv": B}), r"\x1b[2J\n\u202e.csv"),
        (zipped({"X1.csv": B}).replace(b"X1.csv", b"\x811.csv"), "ü1.csv"),
        (zipped({"XX.csv": B}).replace(b"XX.csv", "ü.csv".encode()), "ü.csv"),
        (zipped({"d\\b.csv": B}), "d/b.csv"),
    ],
    ids=["not UTF-8", "escapes", "code page 437", "unmarked UTF-8", "backslash"],
)
def test_any_name_is_shown_as_plain_text(content, shown):
    assert places(loaded(content, "in.csv")) == [(f"in.csv/{shown}", 3)]


@pytest.mark.parametrize("name", ["in.zip", "in.tgz"])
def test_an_archive_comes_from_the_web_from_s3_or_from_an_open_file(name, bucket):
    content = PACKED[name]
    with http_server(lambda request: request.reply(content)) as server:
        assert rowmill.check(f"{server.url}/{name}", separator=",", max_rejects=1).delivered == 4
        assert rowmill.check(f"{server.url}/download", members="a*").delivered == 2
    bucket.put(name, content)
    assert rowmill.check(bucket.url(name), max_rejects=1).delivered == 4
    assert rowmill.check(io.BytesIO(content), max_rejects=1).delivered == 4


def test_an_archive_comes_from_a_pipe_and_a_failed_run_keeps_it():
    result = command("load", "-", "out.jsonl", "--max-rejects", 0, input=PACKED["in.zip"])
    assert result.returncode == 1 and "line 3 of stdin/b.csv" in result.stderr
    assert Path("out.undelivered.zip").read_bytes() == PACKED["in.zip"]


def test_each_member_is_appended_once():
    def append(name, content):
        return rowmill.load(write(name, content), "sqlite:///shop.db?table=t", max_rejects=1).delivered

    assert [append("in.zip", zipped(TWO)), append("in.zip", zipped(TWO))] == [4, 0]
    assert append("in.zip", zipped(TWO | {"c.csv": "id,name\n5,e\n"})) == 1
    assert in_sqlite("select id from t") == [(1,), (2,), (3,), (4,), (5,)]


def test_a_crashed_run_resumes_inside_a_later_archive():
    def table(start):
        return "id,name\n" + "".join(f"{n},name {n}\n" for n in range(start, start + 400))

    write("1.zip", zipped({"a.csv": table(0)}))
    write("2.zip", zipped({f"{start:04}.csv": table(start) for start in range(400, 2800, 400)}))
    crash(MIDWAY, "load", "*.zip/*.csv", "out.jsonl")
    report = rowmill.load("*.zip/*.csv", "out.jsonl", resume=True)
    assert "resuming after" in report.notices[0]
    assert [int(each["id"]) for each in read_jsonl("out.jsonl")] == list(range(2800))


def test_temporary_copies_are_encrypted_in_a_run_with_secrets(monkeypatch):
    pl.DataFrame({"email": ["ann@example.com"]}).write_parquet(
        parquet := io.BytesIO(), compression="uncompressed"
    )
    os.mkdir("copies")
    monkeypatch.setattr(
        tempfile,
        "TemporaryFile",
        lambda **_: tempfile.NamedTemporaryFile(dir="copies", delete=False),  # noqa: SIM115
    )
    write("in.tgz", tarred({"a.parquet": parquet.getvalue(), "b.csv": "email\nann@example.com\n"}, "gz"))
    generate_key("k")
    assert rowmill.load("in.tgz", "out.jsonl", steps=[rowmill.encrypt("email", key_file="k")]).delivered == 2
    copies = [path.read_bytes() for path in Path("copies").iterdir()]
    assert len(copies) >= 2 and not any(b"ann@" in copy for copy in copies)


def test_a_compressed_tar_is_inflated_once_and_small_members_share_batches(monkeypatch):
    inflated, copies = [], []
    reading, start_copy = compression.GZIP.reading, ScratchFile.__init__
    monkeypatch.setattr(compression.GZIP, "reading", lambda file: inflated.append(1) or reading(file))
    monkeypatch.setattr(ScratchFile, "__init__", lambda *a, **k: copies.append(1) or start_copy(*a, **k))
    source = FileSource(Location(write("in.tgz", tarred({f"{n}.csv": A for n in range(300)}, "gz"))))
    source.open(Context(print, lambda *_: None))
    assert [len(split.decode()) for split in source.splits()] == [600]
    assert inflated == copies == [1] and source.consumed == source.size


def test_no_archive_is_written():
    with pytest.raises(rowmill.UsageError, match="writes no zip or tar"):
        rowmill.load([{"id": 1}], "out.csv.zip", output_format="csv")


def test_a_reading_option_that_fits_no_member_is_refused():
    assert "--sheet does not apply to CSV" in refusal(zipped(TWO), "in.zip", sheet="Jan")
    assert not os.path.exists("out.jsonl")
    mixed = zipped({"a.csv": A, "b.json": '{"rows": [{"id": "3", "name": "c"}]}'})
    assert len(loaded(mixed, "in.zip", records_key="rows").records) == 3
    write("other.json", '{"rows": [{"id": "3", "name": "c"}]}')
    write("in.zip", zipped({"a.csv": A}))
    assert rowmill.check(["in.zip", "other.json"], records_key="rows").delivered == 3
