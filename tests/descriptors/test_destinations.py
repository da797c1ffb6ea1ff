"""The same descriptor into folders, databases and queues, through the command."""

import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

from tests.descriptors.support import columns, imported, lay_out, same, simple
from tests.descriptors.test_cases import CASES
from tests.support.running import files, read_json, read_jsonl, rowmill, write

PLAIN = simple("a:integer b:real", attributes='primary="a"')


class Sqlite:
    url = "sqlite:///a.db"

    def sql(self, statement):
        with closing(sqlite3.connect("a.db")) as connection:
            return connection.execute(statement.replace("s.", "")).fetchall()


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    if request.param == "sqlite":
        return Sqlite()
    server = request.getfixturevalue("postgres")
    server.sql("DROP SCHEMA IF EXISTS s CASCADE")
    return server


def into(destination, text, data=None, *flags):
    return rowmill("rd", "import", lay_out(text, data), "--to", destination, *flags)


def test_a_folder_gets_a_file_for_each_table_and_rejects_give_exit_3():
    result = into("tables", PLAIN, "a,b\n1,0.1\nx,2\n", "--report", "report.json")
    assert result.returncode == 3
    assert "a: not an integer (first at line 3" in result.stderr
    assert "s/q.rd, line 4" in result.stderr
    assert read_jsonl("tables/t.jsonl") == [{"a": 1, "b": 0.1}]
    assert [(each["table"], each["delivered"]) for each in read_json("report.json")["outputs"]] == [("t", 1)]
    assert into("tables", PLAIN).returncode == 1


@pytest.mark.skipif(not Path("/dev/shm").is_dir(), reason="needs a second file system")
def test_a_tables_file_may_be_a_link_to_another_file_system():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as elsewhere:
        target = Path(elsewhere, "kept.jsonl")
        target.write_text('{"a":0}\n')
        Path("tables").mkdir()
        Path("tables/t.jsonl").symlink_to(target)
        assert into("tables", PLAIN, "a,b\n1,0.5\n", "--overwrite").returncode == 0
        assert read_jsonl(target) == [{"a": 1, "b": 0.5}]
        assert list(Path(elsewhere).iterdir()) == [target]
        assert [each.is_symlink() for each in Path("tables").iterdir()] == [True]


@pytest.mark.parametrize("name", ["csv", "parquet", "votable"])
def test_each_format_holds_the_rows(name):
    assert into("tables", PLAIN, "a,b\n1,0.5\n2,\n", "--output-format", name).returncode == 0
    [path] = Path("tables").iterdir()
    if name == "votable":
        from astropy.io.votable import parse_single_table

        rows = parse_single_table(path).array.tolist()
    else:
        rows = getattr(pl, f"read_{name}")(path).rows()
    assert rows == [(1, 0.5), (2, None)]


def test_what_code_prints_stays_out_of_the_rows_on_stdout():
    result = into("-", simple("a", "<apply><code>print('hello')</code></apply>"), "a\n1\n")
    assert json.loads(result.stdout) == {"table": "t", "row": {"a": "1"}}
    assert "hello" in result.stderr


def test_a_table_is_rebuilt_unless_updating_and_a_failure_keeps_the_old_rows(database):
    def keys():
        return [key for (key,) in database.sql("SELECT a FROM s.t ORDER BY a")]

    assert into(database.url, PLAIN, "a,b\n1,0\n").returncode == 0
    assert (into(database.url, PLAIN, "a,b\n2,0\n").returncode, keys()) == (0, [2])
    assert (into(database.url, PLAIN, "a,b\n3,0\nx,0\n").returncode, keys()) == (1, [2])
    updating = PLAIN.replace("<data ", '<data updating="True" ')
    assert (into(database.url, updating, "a,b\n2,1\n4,0\n").returncode, keys()) == (3, [2, 4])


SCRIPTED = f"""
<table id="log" onDisk="True">{columns("what")}</table>
<data id="logs" auto="False"><make table="log"/></data>
<table id="t" onDisk="True">{columns("a:integer")}</table>
<table id="v" onDisk="True">{columns("n:integer")}
  <viewStatement>CREATE VIEW \\curtable AS (SELECT count(*) AS n FROM \\schema.t)</viewStatement></table>
<data id="import" %s><sources pattern="*.csv"/><csvGrammar/>
  <make table="t">
    <LOOP listItems="preImport newSource sourceDone preIndex postCreation beforeDrop"><events>
      <script lang="SQL" type="\\item">
        INSERT INTO \\schema.log SELECT '\\item ' || count(*) FROM \\curtable</script>
    </events></LOOP>
    <script lang="AC_SQL" type="postCreation">SELECT * FROM nowhere</script>
    <script lang="python" type="postCreation">
      try:
        table.connection.execute("SELECT * FROM nowhere")
      except base.DBError:
        table.connection.execute("INSERT INTO s.log VALUES (%%(what)s)", {{"what": "it's python"}})
    </script>
  </make>
  <make table="v"/>
</data>"""


def test_scripts_run_in_order_and_see_the_rows_so_far(database):
    def run(attributes, *ids):
        before = 0 if "logs" in ids else len(database.sql("SELECT * FROM s.log"))
        result = into(database.url, SCRIPTED % attributes, {"1.csv": "a\n1\n2\n", "2.csv": "a\n3\n"}, *ids)
        assert result.returncode == 0, result.stderr
        return ", ".join(what for (what,) in database.sql("SELECT what FROM s.log")[before:])

    first = "preImport 0, newSource 0, sourceDone 2, newSource 2, sourceDone 3, preIndex 3, postCreation 3"
    assert run("", "logs", "import") == f"{first}, it's python"
    assert run("") == f"beforeDrop 3, {first}, it's python"
    assert run('updating="True"') == "newSource 3, sourceDone 5, newSource 5, sourceDone 6"
    assert database.sql("SELECT n FROM s.v") == [(6,)]


def test_failing_sql_names_its_script_and_keeps_nothing(database):
    script = '<script lang="SQL" type="postCreation" name="tidy">UPDATE nowhere SET a = 1</script>'
    result = into(database.url, simple("a", make=script), "a\n1\n")
    assert result.returncode == 1
    assert "s/q.rd, line 4: the postCreation script tidy" in result.stderr
    with pytest.raises(Exception, match=r"does not exist|no such table"):
        database.sql("SELECT * FROM s.t")


def test_sources_that_the_database_has_are_not_read_again(database):
    text = simple("a file", r'<map key="file">\inputRelativePath</map>').replace(
        '<data id="import"><sources>data/in.csv</sources>',
        r'<data updating="True"><sources pattern="*.csv">'
        r'<ignoreSources fromdb="SELECT file FROM \schema.t"/></sources>',
    )
    assert into(database.url, text, {"1.csv": "a\n1\n"}).returncode == 0
    assert into(database.url, text, {"2.csv": "a\n2\n"}).returncode == 0
    assert database.sql("SELECT a FROM s.t ORDER BY a") == [("1",), ("2",)]


def test_without_a_database_the_summary_says_that_sql_was_not_run():
    script = '<script lang="SQL" type="postCreation" name="tidy">DELETE FROM t</script>'
    notes = imported(simple("a", make=script), "a\n1\n").notes
    assert (
        "SQL was not run, as no destination is a database: the postCreation script tidy (s/q.rd, line 4)"
        in notes
    )


@pytest.mark.parametrize("name", sorted(path.name for path in CASES.iterdir()))
def test_postgresql_holds_the_rows_of_each_case(name, postgres):
    import rowmill as library

    source = library.descriptor(CASES / name / "q.rd", "import")
    library.load(source, [postgres.url, "out/"])
    for table in (table for table in source.tables if table.is_stored):
        # The plain text of a real is the shortest that gives its 32 bits, so compare no more digits.
        exact = [
            name for name, kind in table.sql_types.items() if not kind.startswith(("real", "bytea", "time"))
        ]
        stored = postgres.sql(f"SELECT row_to_json(t) FROM {table.namespace}.{table.name} t")
        ours = [[row[key if key in row else key.lower()] for key in exact] for (row,) in stored]
        assert same([[row[key] for key in exact] for row in read_jsonl(f"out/{table.name}.jsonl")], ours)
    for namespace in {table.namespace for table in source.tables}:
        postgres.sql(f"DROP SCHEMA {namespace} CASCADE")


def test_a_queue_gets_each_row(broker):
    assert into(f"{broker.url}?queue-name=stars", PLAIN, "a,b\n1,2\n").returncode == 0
    assert [json.loads(body) for body in broker.bodies("stars")] == [{"a": 1, "b": 2.0}]


def test_a_pipeline_file_takes_a_descriptor_through_steps_to_several_sinks():
    lay_out(PLAIN, "a,b\n1,2\n2,3\n")
    write(
        "s/pipeline.yaml",
        "source: {path: q.rd, data: [import], authority: my.org}\n"
        "steps:\n  - filter: a > 1\nsinks: [tables/, 'sqlite:///a.db']\n",
    )
    result = rowmill("run", "s/pipeline.yaml")
    assert result.returncode == 0, result.stderr
    assert read_jsonl("s/tables/t.jsonl") == [{"a": 2, "b": 3.0}]
    with closing(sqlite3.connect("s/a.db")) as connection:
        assert connection.execute("SELECT * FROM t").fetchall() == [(2, 3.0)]


def test_a_dry_run_shows_rows_of_every_table():
    write("pipeline.yaml", f"source: {CASES / 'embedded-dispatch/q.rd'}\nsink: tables/\n")
    shown = rowmill("run", "pipeline.yaml", "--dry-run").stdout.decode()
    assert all(f"  {table}: {{" in shown for table in ("orders", "lines", "files"))
    assert files() == ["pipeline.yaml"]


def test_load_does_not_run_a_descriptor():
    result = rowmill("load", lay_out(PLAIN, "a,b\n1,2\n"), "out.jsonl")
    assert (result.returncode, files()) == (2, ["s"])
    assert "rowmill rd import" in result.stderr


def test_exported_rejects_can_be_mended_and_imported_again():
    into("first", PLAIN, "a,b\n1,2\nx,3\n")
    assert rowmill("rejects", "export", "first.rejects.jsonl", "again.csv").returncode == 0
    assert into("second", PLAIN, Path("again.csv").read_text().replace("x", "2")).returncode == 0
    assert read_jsonl("second/t.jsonl") == [{"a": 2, "b": 3.0}]


def test_a_plain_import_needs_neither_astropy_nor_numpy_nor_a_gavo_package():
    code = "from gavo import api\n@a = sorted({'astropy', 'numpy', 'gavo'} &amp; set(sys.modules))"
    result = into("-", simple("a:text[]", f"<apply><code>{code}</code></apply>"), "a\n1\n")
    assert json.loads(result.stdout)["row"] == {"a": []}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["a.db"], "write sqlite:///a.db for a database"),
        (["sqlite:///a.db", "--output-format", "csv"], "--output-format is for a folder"),
        (["out", "--authority", "ivo://org.example"], "an authority is a name"),
    ],
)
def test_a_slip_in_the_flags_is_refused(flags, message):
    result = into(flags[0], PLAIN, "a,b\n1,2\n", *flags[1:])
    assert (result.returncode, message in result.stderr) == (2, True)
