"""An input that the caller has opened."""

import gzip
import io
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

import rowmill

RECORDS = [{"city": "Köln", "note": "a\r\nb"}, {"city": "Oslo", "note": "c"}]


@pytest.mark.parametrize("name", ["in.csv", "in.jsonl", "in.json", "in.parquet", "in.csv.gz"])
def test_a_binary_file_is_read_by_its_name_and_left_open(name):
    rowmill.load(RECORDS, name)
    with open(name, "rb") as file:
        assert list(rowmill.read(file)) == RECORDS
        assert not file.closed


@pytest.mark.parametrize("options", [{"mode": "rb"}, {"mode": "rt", "encoding": "utf-8", "newline": ""}])
def test_a_gzip_file_is_read_by_its_name(options):
    rowmill.load(RECORDS, "in.csv.gz")
    with gzip.open("in.csv.gz", **options) as file:
        assert list(rowmill.read(file)) == RECORDS


def test_files_without_names_are_json_and_are_read_from_where_they_stand():
    with tempfile.TemporaryFile() as file:
        file.write(b'skipped\n{"n":1}\n')
        file.seek(8)
        assert list(rowmill.read([file, io.StringIO('[{"n":2}]')])) == [{"n": 1}, {"n": 2}]


def test_an_upload_is_read_by_its_filename_and_with_options():
    upload = SimpleNamespace(name="field", filename="a.csv", read=io.BytesIO(b"a;b\n\xe9;2\n").read)
    assert list(rowmill.read(upload, encoding="cp1252")) == [{"a": "é", "b": "2"}]


def test_text_whose_characters_outgrow_a_block_loses_no_byte():
    text = "€" * 1_500_000
    assert list(rowmill.read(io.StringIO(f'{{"a":"{text}"}}\n{{"a":"\udc80"}}\n'))) == [{"a": text}]


def test_a_file_that_cannot_be_read_fails_the_run():
    (closed := io.BytesIO()).close()
    cut = gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(b'{"n":1}\n' * 99)[:-9]))
    for file in (closed, cut, io.TextIOWrapper(io.BytesIO(b"\xff"), "utf-8")):
        with pytest.raises(rowmill.RowmillError, match="an open file"):
            list(rowmill.read(file))


@pytest.mark.parametrize("option", [{"encoding": "cp1252"}, {"separator": ";"}])
def test_an_option_that_does_not_apply_is_refused(option):
    with pytest.raises(rowmill.UsageError, match=next(iter(option))):
        list(rowmill.read(io.StringIO("{}"), **option))


def test_an_output_cannot_replace_the_open_file():
    Path("in.jsonl").write_text("{}\n")
    with open("in.jsonl") as file, pytest.raises(rowmill.UsageError, match="both"):
        rowmill.load(file, "in.jsonl", overwrite=True)
