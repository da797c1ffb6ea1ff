import pytest

import rowmill
from tests.support import running
from tests.support.running import files, read_jsonl, write
from tests.support.web import http_server


@pytest.mark.parametrize(
    ("place", "option", "value", "kind"),
    [
        ("in.csv", "sheet", "Jan", "CSV"),
        ("in.tsv.gz", "records_key", "data", "TSV"),
        ("in.json", "separator", ";", "JSON"),
        ("in.jsonl", "skip_footer", 1, "JSON"),
        ("in.parquet", "header_row", 0, "Parquet"),
        ("in.xlsx", "encoding", "cp1252", "a workbook"),
        ("-", "separator", ";", "JSON"),
        ("http://127.0.0.1/in.csv?a=b", "sheet", 2, "CSV"),
        ("s3://bucket/*.parquet", "multiline", True, "Parquet"),
        ("amqp://127.0.0.1?queue-name=q", "records_key", "data", "a queue"),
        ([{"a": 1}], "skip_footer", 1, "an input that is a Python object"),
    ],
)
def test_an_option_that_the_input_cannot_use_is_refused(place, option, value, kind):
    with pytest.raises(rowmill.UsageError, match=f"--{option.replace('_', '-')} does not apply to {kind}:"):
        rowmill.Pipeline(place, "out.jsonl", **{option: value})


def test_the_format_that_is_given_decides_over_the_name():
    rowmill.load(write("in.json", "a;b\nx;y\n"), "out.jsonl", format="csv", separator=";")
    with pytest.raises(rowmill.UsageError, match="--records-key does not apply to JSON Lines"):
        rowmill.check("in.json", format="jsonl", records_key="data")


@pytest.mark.parametrize("inputs", [["in.csv", "in.json"], "in.*"])
def test_an_option_must_apply_to_one_of_several_inputs(inputs):
    write("in.csv", "a:b\nx:y\n")
    write("in.json", '{"data": [{"a": "z"}]}')
    rowmill.load(inputs, "out.jsonl", separator=":", records_key="data")
    assert read_jsonl("out.jsonl") == [{"a": "x", "b": "y"}, {"a": "z"}]
    with pytest.raises(rowmill.UsageError, match="--sheet does not apply"):
        rowmill.check(inputs, sheet="Jan")


@pytest.mark.parametrize(
    "command", ["load in.csv out.csv", "schema infer in.csv", "lookup load t in.csv --key a"]
)
def test_a_command_refuses_such_an_option_before_it_writes(command):
    write("in.csv", "a,b\nx,y\n")
    result = running.rowmill(*command.split(), "--sheet", "Jan")
    assert (result.returncode, files()) == (2, ["in.csv"])
    assert "--sheet does not apply to CSV" in result.stderr


def test_a_pipeline_file_is_refused_at_the_line_of_such_an_option():
    write("p.yaml", "source:\n  path: in.csv\n  sheet: Jan\nsink: out.jsonl\n")
    with pytest.raises(rowmill.UsageError, match=r"p\.yaml\D+3\b.*--sheet does not apply to CSV"):
        rowmill.read_pipeline("p.yaml")


def test_an_option_that_does_not_fit_the_format_that_a_server_names_is_refused():
    with http_server(lambda request: request.reply(b"a;b\n1;2\n", Content_Type="text/csv")) as server:
        assert rowmill.check(f"{server.url}/export", separator=";").delivered == 1
        with pytest.raises(rowmill.RowmillError, match="--sheet does not apply to CSV"):
            rowmill.check(f"{server.url}/export", sheet="Jan")
