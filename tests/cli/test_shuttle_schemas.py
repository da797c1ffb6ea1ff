import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from rowmill.shuttle.loading import load_log_schema
from tests.support.log_schemas import FORMAT_1, FORMAT_2, changed, field, log_schema, workbook
from tests.support.running import files, rowmill, write


@pytest.mark.parametrize("tabs", [FORMAT_1, FORMAT_2], ids=["format 1", "format 2"])
def test_import_writes_yaml_that_loads_back_equal(tabs):
    result = rowmill("shuttle", "import", workbook(tabs), "--revision", 4)
    assert (result.returncode, result.stderr) == (0, "")
    assert load_log_schema(write("s.yaml", result.stdout)) == replace(
        load_log_schema("schema.xlsx"), revision=4
    )


def test_import_replaces_a_file_only_when_told_to():
    command = ["shuttle", "import", workbook(FORMAT_2), "-o", write("s.yaml", "mine")]
    assert rowmill(*command).returncode == 1 and Path("s.yaml").read_text() == "mine"
    assert rowmill(*command, "--overwrite").returncode == 0 and load_log_schema("s.yaml").id == "My Shop"


def test_import_leaves_out_an_unsupported_rule_only_when_told_to():
    book = workbook(changed(FORMAT_1, "#dictionary", "required(mdn)", "mdn.execute()"))
    refused = rowmill("shuttle", "import", book, "-o", "s.yaml")
    assert refused.returncode == 2 and "--skip-unsupported" in refused.stderr and files() == [book]
    result = rowmill("shuttle", "import", book, "-o", "s.yaml", "--skip-unsupported")
    assert result.returncode == 0 and "cell D7: mdn: left out the rule mdn.execute()" in result.stderr
    assert load_log_schema("s.yaml").fields["mdn"].rule is None


def test_each_mistake_is_printed_on_a_line_of_its_own():
    result = rowmill("shuttle", "ddl", write("s.json", json.dumps(log_schema(id="", version="a\nb"))))
    assert result.returncode == 2 and len(result.stderr.splitlines()) == 3


def test_ddl_reads_a_workbook():
    assert rowmill("shuttle", "ddl", workbook(FORMAT_2)).stdout.startswith(b"CREATE EXTERNAL TABLE `my_shop`")


def test_schema_diff_compares_log_schemas():
    old, new = write("a.json", json.dumps(log_schema())), write("b.json", json.dumps(log_schema(field("a"))))
    result = rowmill("schema", "diff", old, new)
    assert result.returncode == 1 and result.stdout.startswith(b"breaking  a: added to the header\n")


def test_load_says_what_takes_a_log_schema():
    result = rowmill("check", write("a.jsonl", "{}"), "--schema", write("s.json", json.dumps(log_schema())))
    assert result.returncode == 2 and "rowmill shuttle verify" in result.stderr
