"""A pipeline file with other sinks, or read back into Python."""

from pathlib import Path

import pytest
from click.testing import CliRunner

import rowmill
from rowmill.cli.run import run

RECORDS = [{"n": 1, "m": 0}, {"n": 2, "m": 0}]
PLAIN = "source: ${UNSET_IN}\nsteps: [{select: [n]}]\nsinks: ['${UNSET_OUT}', {path: b.csv, format: tsv}]\n"
ROUTED = """source: in.jsonl
sinks:
  - {path: a.jsonl, where: n = 1, steps: [{select: [n]}]}
  - {path: b.jsonl, where: otherwise}
"""


def pipeline(text, **settings):
    Path("p.yaml").write_text(text)
    return rowmill.read_pipeline("p.yaml", source=RECORDS, **settings)


def test_replaced_sinks_and_sources_are_not_built_and_their_options_go():
    pipeline(PLAIN, sink="out.jsonl").run()
    assert Path("out.jsonl").read_text() == '{"n":1}\n{"n":2}\n'
    assert list(rowmill.read(pipeline(PLAIN, sink=[]))) == [{"n": 1}, {"n": 2}]
    assert not Path("b.csv").exists()


def test_each_route_can_be_read_and_no_sink_is_written():
    assert list(rowmill.read(pipeline(ROUTED), route=0)) == [{"n": 1}]
    assert rowmill.read(pipeline(ROUTED, sink=[]), route=1).to_polars().to_dicts() == RECORDS[1:]
    assert not list(Path().glob("*.jsonl"))


def test_routes_are_never_merged_or_left_out():
    with pytest.raises(rowmill.UsageError, match="route=N"):
        rowmill.read(pipeline(ROUTED))
    with pytest.raises(rowmill.UsageError, match="2 in all"):
        pipeline(ROUTED, sink="out.jsonl")


def test_the_command_replaces_each_routed_sink_in_order():
    rowmill.load(RECORDS, "in.jsonl")
    Path("p.yaml").write_text(ROUTED)
    CliRunner().invoke(run, ["p.yaml", "--sink", "x.csv", "--sink", "y.csv"], catch_exceptions=False)
    assert (Path("x.csv").read_text(), Path("y.csv").read_text()) == ("n\n1\n", "n,m\n2,0\n")
    assert not Path("a.jsonl").exists()
