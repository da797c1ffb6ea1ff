"""Load ledgers and checkpoints store these digests."""

import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import rowmill
from rowmill.config import registry
from rowmill.formats.base import ReadOptions
from rowmill.model.protocols import Step
from rowmill.support.digest import digest_of
from tests.support.running import write

SCRIPT = """
import logging, re, sys
import rowmill, rules
from rowmill.support.digest import digest_of
REGION, WORD, LOG = sys.argv[1], re.compile("[a-z]+"), logging.getLogger("mine")
class Wanted:
    names = {"a", "b", "c"}
    def has(self, row): return WORD.match(row["x"]) and row["x"] in self.names
def keep(row):
    LOG.debug("one more")
    if row["region"] == REGION and Wanted().has(row) and rules.allows(row): yield row
print(digest_of(rowmill.rowfilter(keep).definition()))
"""


def digest_in_a_process(script=SCRIPT, rules="def allows(row): return True", region="EU"):
    write("rules.py", rules)
    return subprocess.check_output([sys.executable, "-B", write("script.py", script), region])


def test_a_function_is_known_by_its_code_and_all_that_it_names():
    first = digest_in_a_process()
    assert digest_in_a_process(f"# a comment\n{SCRIPT}\nunrelated = 1\n") == first
    changed = [
        digest_in_a_process(region="US"),
        digest_in_a_process(rules="def allows(row): return False"),
        digest_in_a_process(SCRIPT.replace("[a-z]", "[a-y]")),
        digest_in_a_process(SCRIPT.replace('"c"', '"d"')),
        digest_in_a_process(SCRIPT.replace("in self", "not in self")),
    ]
    assert len({first, *changed}) == 6


def test_large_parameters_count_whole():
    frames = [pl.DataFrame({"a": [*range(500), middle, *range(500)]}) for middle in (1, 1, 2)]
    assert digest_of(frames[0]) == digest_of(frames[1]) != digest_of(frames[2])


@pytest.mark.parametrize("name", registry.built_in("step"))
def test_every_built_in_step_gives_its_own_definition(name):
    assert registry.find("step", name).definition is not Step.definition


def test_stored_digests_stay_the_same_in_every_release():
    shutil.copy(Path(__file__).parents[1] / "stored/0.1.0/sample.key", ".")
    steps = """
source: in.csv
sink: out.csv
steps:
  - check: {schema: {fields: [{name: id, type: integer, constraints: {minimum: 1}}], primaryKey: id}}
  - rename: {id: key}
  - filter: key > 1
  - derive: {twice: key * 2}
  - convert: {field: twice, from: km, to: m}
  - enrich: {lookup: hosts, on: key, prefix: host_}
  - apply: {code: "row['a'] = b", params: {b: 1}}
  - select: [key, a]
  - senzing
  - encrypt: {fields: [a], key-file: sample.key}
"""
    plan = rowmill.read_pipeline(write("p.yaml", steps)).plan()
    assert plan.steps_digest(plan.routes[0]) == "df082d31e706e12163f72e18328360a7"
    assert digest_of(ReadOptions(encoding="cp1252", header_row=0)) == "6c80caf3f03fc486691fc82ad356b3bf"
