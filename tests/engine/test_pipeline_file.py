import json
import sqlite3
from pathlib import Path

import jsonschema
import pytest
import yaml

import rowmill
from tests.support import running
from tests.support.running import files, read_jsonl, write

ROOT = Path(__file__).parents[2]
WHOLE = """\
source:
  path: data/*.csv
  separator: ";"
steps:
  - rename: {Nr: id}
  - check:
      schema:
        fields:
          - {name: id, type: integer}
          - {name: tags}
          - {name: km, type: number, unit: km}
        primaryKey: id
  - filter: km > 0
  - convert: {field: km, to: m}
  - derive:
      double: km * 2
  - rowfilter:
      setup: |
        import re
        pattern = re.compile(mark)
      params: {mark: "[|]"}
      code: |
        for tag in pattern.split(row.pop("tags")):
            print("seen", tag)
            yield {**row, "tag": tag}
  - apply: {function: "tidy.py:shout", params: {suffix: "${SUFFIX}"}}
  - apply: |
      # a comment
      row["share"] = 10 // (row["id"] - 3)
  - select: [id, tag, double]
sinks:
  - "-"
  - path: out.csv
  - sqlite:///shop.db?table=t
rejects: bad.jsonl
"""


@pytest.fixture
def job(monkeypatch):
    monkeypatch.setenv("SUFFIX", "!")
    Path("job [1]/data").mkdir(parents=True)
    write("job [1]/data/in.csv", "Nr;tags;km\n1;a|b;1,5\n2;c;0\n3;d;1\n")
    write("job [1]/tidy.py", "def shout(row, suffix):\n    row['tag'] = row['tag'].upper() + suffix\n")
    return write("job [1]/p.yaml", WHOLE)


def test_a_pipeline_file_runs_with_paths_from_its_own_folder(job):
    result = running.rowmill("run", job)
    assert result.returncode == 3 and "seen a" in result.stderr
    assert result.stdout == b'{"id":1,"tag":"A!","double":3000.0}\n{"id":1,"tag":"B!","double":3000.0}\n'
    assert Path("job [1]/out.csv").read_text() == "id,tag,double\n1,A!,3000.0\n1,B!,3000.0\n"
    assert read_jsonl("job [1]/bad.jsonl")[0]["reason"] == "ZeroDivisionError at job [1]/p.yaml:29"
    assert files() == ["job [1]"]
    assert running.rowmill("run", job).returncode == 1
    assert running.rowmill("run", job, "--overwrite", "--max-rejects=5").returncode == 0


def test_a_dry_run_shows_each_steps_records_and_writes_nothing(job):
    result = running.rowmill("run", job, "--dry-run")
    shown = result.stdout.decode()
    assert result.returncode == 0 and shown.startswith(
        'source (3 records)\n  {"Nr":"1","tags":"a|b","km":"1,5"}\n'
    )
    assert 'line 13: filter (2 records)\n  {"id":1,"tags":"a|b","km":1.5}\n' in shown
    assert "rejected, line 4: ZeroDivisionError" in shown
    assert {path.name for path in Path("job [1]").iterdir()} == {"data", "p.yaml", "tidy.py"}


def test_the_json_schema_takes_good_files_and_refuses_a_typo():
    described = json.loads(running.rowmill("run", "--json-schema").stdout)
    for text in (
        WHOLE,
        (ROOT / "examples/orders.yaml").read_text(),
        "source: [a.csv]\nsteps: [senzing]\nsink: b.csv",
    ):
        jsonschema.validate(yaml.safe_load(text), described)
    for old, new in (
        ("- filter", "- filtre"),
        ("separator", "seperator"),
        ("to: m", "too: m"),
        ("sinks", "sniks"),
    ):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(yaml.safe_load(WHOLE.replace(old, new)), described)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("sinks:", "sniks:", "line 31: a pipeline has no option sniks: did you mean sinks?"),
        (
            "separator",
            "seperator",
            "line 3: job [1]/data/*.csv has no option seperator: did you mean separator?",
        ),
        ("- filter", "- filtre", "line 13: there is no step called filtre: did you mean filter?"),
        ("type: integer", "type: intger", "line 9: field id: there is no type intger"),
        ("km > 0", "km >", "line 13: cannot read the SQL"),
        ("km * 2", "sum(km)", "line 16: sum(km) is not one value"),
        ("to: m}", "to: meters}", "line 14: meters is not a unit"),
        ("import re", "import re re", "line 19: not Python"),
        ("yield {", "yield }", "line 25: not Python"),
        ("yield {", "return {", "line 17: a rowfilter must yield"),
        ("py:shout", "py:shuot", "line 26: tidy.py has no function shuot: did you mean shout?"),
        ("{suffix:", "{sufix:", "line 26: cannot call shout"),
        ("${SUFFIX}", "${ABSENT}", "line 26: the environment variable ABSENT is not set"),
        ("[id, tag, double]", "{id: 1}", "line 30: select takes a list of names"),
        ("table=t", "tabel=t", "line 34: job [1]/shop.db has no option tabel: did you mean table?"),
        ("rejects: bad.jsonl", "max-rejects: few", "line 35: --max-rejects takes a count"),
        ("  - filter: km > 0", "  - filter: km > 0\n    select: [a]", "line 13: a step is one name"),
        ("rejects: bad", "rejects: [bad", "not valid YAML"),
    ],
)
def test_a_mistake_is_found_with_its_line_before_anything_moves(job, old, new, message):
    with pytest.raises(rowmill.UsageError) as failure:
        rowmill.read_pipeline(write(job, WHOLE.replace(old, new)))
    assert message in str(failure.value).replace("[[]", "[") and str(failure.value).count("p.yaml") == 1


def test_a_failed_setup_shows_the_users_traceback(job):
    result = running.rowmill(
        "run", write(job, WHOLE.replace("re.compile(mark)", "open('absent')")), "--debug"
    )
    assert result.returncode == 1 and 'p.yaml", line 20' in result.stderr
    assert result.stderr.endswith("rowmill: error: job [1]/p.yaml, line 17: rowfilter: its set-up failed\n")
    assert not Path("job [1]/shop.db").exists()


def test_a_variable_in_a_url_stays_one_value_and_is_never_shown(monkeypatch):
    monkeypatch.setenv("SECRET", "p@ss/w#rd")
    monkeypatch.setenv("TABLE", "a&mode=replace")
    text = (
        "source: in.csv\nsinks:\n- amqp://ann:${SECRET}@localhost?queue-name=q\n- "
        "sqlite:///d.db?table=${TABLE}\n"
    )
    queue, table = rowmill.read_pipeline(write("p.yaml", text)).sinks
    assert (queue.name, table.name, table.spec.replaces) == (
        "amqp://localhost (queue q)",
        "d.db (table a&mode=replace)",
        False,
    )


def test_the_key_outlives_python_and_select():
    write("in.csv", "id,name\n1,a\n")
    steps = (
        "- check: {schema: {fields: [{name: id, type: integer}, {name: name}], primaryKey: "
        "id}}\n- apply: pass\n- select: [id]"
    )
    rowmill.read_pipeline(
        write("p.yaml", f"source: in.csv\nsteps:\n{steps}\nsink: sqlite:///d.db?table=t&mode=upsert")
    ).run()
    assert (
        'PRIMARY KEY ("id")' in sqlite3.connect("d.db").execute("SELECT sql FROM sqlite_master").fetchone()[0]
    )


def test_a_flag_that_no_sink_takes_is_refused():
    write("in.jsonl", [b"{}"])
    with pytest.raises(rowmill.UsageError, match="--reload applies to no sink"):
        rowmill.read_pipeline(write("p.yaml", "source: in.jsonl\nsink: out.jsonl\n"), reload=True)
