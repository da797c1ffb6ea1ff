"""Text that nobody has vouched for is hidden in a run with secrets, and everyday messages stay readable."""

import json
import sqlite3
from contextlib import closing

import pytest

import rowmill
from rowmill.connectors.discard import DiscardSink
from rowmill.formats.base import Decoded
from rowmill.model.batch import Batch, Origin
from rowmill.model.protocols import Source, SourceSpec
from rowmill.model.reject import Fault, Layout
from rowmill.support.keys import generate_key
from tests.descriptors.support import lay_out, simple
from tests.engine.test_secrecy import CANARY, CSV, JSONL, SECRET, checking, leaks
from tests.support.running import write

ENCRYPT = {"encrypt": {"key-file": "k", "fields": ["email"]}}


@pytest.fixture(autouse=True)
def ring():
    return generate_key("k")


def told(source, steps=(), sinks=("out.csv",)):
    """All that a run of a pipeline file says, whether or not it fails."""
    pipeline = {"source": source, "steps": [*steps, ENCRYPT], "sinks": sinks}
    try:
        return repr(rowmill.read_pipeline(write("p.yaml", json.dumps(pipeline))).run())
    except rowmill.RowmillError as error:
        return f"{error} {error.report!r}"


class CarelessSource(Source):
    name, spec = "careless", SourceSpec()

    def open(self, context):
        self.context = context
        context.log(f"opened {self.name}")

    def splits(self):
        self.context.log(f"saw {SECRET}")
        self.context.warn(f"odd {SECRET}", [SECRET])
        self.context.add_finding(f"best {SECRET}")
        records = [{"email": SECRET}] * 3
        batch = Batch(Origin(self.name, Layout("jsonl"), [b"{}"] * 3, 1), range(3), dicts=records)
        batch.reject({0: Fault(f"{SECRET} is unknown"), 1: Fault("is stale")})
        yield Decoded(batch, None)


class CarelessSink(DiscardSink):
    def write(self, batch):
        raise rowmill.RowmillError(f"cannot take {SECRET}")


def test_a_source_s_unquoted_values_are_hidden():
    report = rowmill.load(CarelessSource(), "out.csv", steps=[rowmill.encrypt("email", key_file="k")])
    assert {each.reason for each in report.reasons} == {"(not shown)", "is stale"}
    assert report.notices == ["opened careless", "(not shown)"]
    assert report.findings == ["(not shown)"] and leaks(report) == []


def test_a_sink_s_unquoted_value_is_hidden():
    with pytest.raises(rowmill.RowmillError, match=r"^the run failed \(not shown\)"):
        rowmill.load(write("in.csv", CSV), CarelessSink(), steps=[rowmill.encrypt("email", key_file="k")])


def test_a_trigger_s_words_are_kept_only_with_the_encrypted_detail(ring):
    with closing(sqlite3.connect("in.db")) as database:
        database.execute("CREATE TABLE t (id, email)")
        database.execute(
            f"CREATE TRIGGER no BEFORE INSERT ON t BEGIN SELECT RAISE(ABORT, 'no {SECRET}'); END"
        )
    said = told(write("in.csv", CSV), sinks=["sqlite:///in.db?table=t"])
    assert "every record was rejected" in said and leaks(said) == []


def test_a_descriptor_s_own_words_are_no_reason():
    code = "raise ValueError('not known ' + @email + ': sorry')"
    source = rowmill.descriptor(lay_out(simple("id email", f"<apply><code>{code}</code></apply>"), CSV))
    steps = [rowmill.encrypt("email", key_file="k")]
    report = rowmill.load(source, "out.jsonl", steps=steps, max_rejects=2)
    assert report.rejected == 2 and leaks(report) == ["s/data/in.csv"]


def test_a_key_in_an_error_is_hidden():
    said = told(write("in.json", json.dumps({CANARY: [{"email": "a"}]})))
    assert "pass --records-key (not shown)" in said and leaks(said) == []


def test_a_lookup_s_keys_are_hidden():
    write("in.keys.csv", f"k,v\n{SECRET},1\n{SECRET.upper()},2\n")
    enrich = {"file": "in.keys.csv", "key": "k", "on": "email", "ignore-case": True}
    said = told(write("in.csv", CSV), [{"enrich": enrich}])
    assert "with ignore-case, the keys (not shown)" in said and leaks(said) == []


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ({"assert": {"short": "length(email) < 3"}}, "breaks the rule short"),
        ({"assert": {"dated": "CAST(email AS DATE) IS NULL"}}, "breaks the rule dated"),
        ({"derive": {"n": "strptime(email, '%Y')"}}, "cannot work out"),
        ({"derive": {"n": "regexp_matches('a', email || '(')"}}, "regexp_matches"),
        ({"filter": "email"}, "email"),
        ({"flatten": "email"}, "cannot be flattened"),
        ({"explode": "email"}, "cannot be exploded"),
        ({"distinct": ["email"]}, "dropped=1"),
        (checking(type="string", constraints={"enum": ["a", "b"]}), "not one of"),
        (checking(type="string", constraints={"pattern": "a'b'"}), "does not match the pattern a'b'"),
    ],
)
@pytest.mark.parametrize("sink", ["out.parquet", "sqlite:///out.db?table=t"])
def test_a_step_s_reason_is_readable_and_has_no_value(step, words, sink):
    said = told(write("in.jsonl", JSONL), [step], [sink])
    assert words in said.replace("\\", "") and leaks(said) == []


@pytest.mark.parametrize(
    ("source", "steps", "sink", "words"),
    [
        ("none.csv", [], "out.csv", "none.csv: No such file"),
        ("in.csv", [], "there.csv", "there.csv already exists: pass --overwrite"),
        ("in.csv", [], "none/out.csv", "there is no folder none"),
        ("in.json", [], "out.csv", "in.json, line 1: the JSON that begins here is cut short"),
        ("in.csv", [{"enrich": {"file": "none.csv", "on": "id"}}], "out.csv", "none.csv: No such file"),
        ("in.csv", [{"filter": "idd > 1"}], "out.csv", "did you mean id?"),
        ("in.csv", [], "out.parquet", "detected types: integer (id)"),
        ("in.csv", [], {"path": "out.csv", "where": "CAST(email AS INT) > 1"}, "cannot work out"),
    ],
)
def test_an_everyday_message_is_readable(source, steps, sink, words):
    for name, content in {"in.csv": CSV, "in.json": "[{", "there.csv": "a\n"}.items():
        write(name, content)
    said = told(source, steps, [sink])
    assert words in said and "not shown" not in said and leaks(said) == []


def test_read_shows_no_value_in_its_rejects():
    schema = checking(type="integer")["check"]["schema"]
    steps = [rowmill.encrypt("email", key_file="k")]
    result = rowmill.read(write("in.csv", CSV + "3,4\n"), steps=steps, schema=schema)
    assert len(list(result)) == 1 and [each.reason for each in result.rejects] == ["not an integer"] * 2
    assert leaks(list(result.rejects), result.report) == []
