"""Where cursors are kept and when they move: sinks, crashes, two runs at once, and `rowmill state`."""

import json
import os
import shutil
import threading
from pathlib import Path

import pytest
from click.testing import CliRunner

import rowmill
from rowmill.cli.app import rowmill as cli
from rowmill.connectors.files.file_sink import FileSink
from rowmill.connectors.sql.sink import SqlSink
from rowmill.engine.cursor_files import CursorFile
from rowmill.engine.cursors import Cursors
from rowmill.engine.dry_run import dry_run
from rowmill.support.keys import generate_key
from tests.support.increments import ids, in_file, lite  # noqa: F401
from tests.support.running import read_jsonl

TABLE = "sqlite:///copy.db?table=t"


@pytest.fixture
def source(lite):  # noqa: F811
    lite.sql("CREATE TABLE s (id int PRIMARY KEY, at int)")
    lite.add = lambda *numbers: lite.sql(f"INSERT INTO s VALUES {', '.join(f'({n}, {n})' for n in numbers)}")
    lite.add(1, 2)
    return lite


def in_files(pattern):
    return sorted(record["id"] for path in Path().glob(pattern) for record in read_jsonl(path))


def in_folder():
    return in_files("out/*.jsonl")


def crash(*_):
    raise rowmill.RowmillError("crashed")


def test_each_destination_has_its_own_cursor(source):
    source.copy()
    source.add(3)
    report = source.copy(to=[TABLE, "sqlite:///copy.db?table=u", "out/"])
    assert [output.delivered for output in report.outputs] == [1, 3, 3]
    source.add(4)
    assert source.copy(to=["sqlite:///./copy.db?table=T", "out/"]).read == 1
    assert (ids(), ids("u"), in_folder()) == ([1, 2, 3, 4], [1, 2, 3], [1, 2, 3, 4])


def test_routes_with_different_cursors_each_get_their_own_rows(source):
    def run(*tables):
        wheres = {"t": "id % 2 = 1", "u": "otherwise"}
        source.copy(to=[rowmill.route(f"sqlite:///copy.db?table={each}", wheres[each]) for each in tables])

    run("t", "u")
    source.add(3, 4)
    in_file("copy.db", "DELETE FROM u")
    run("t", "u")
    assert (ids(), ids("u")) == ([1, 3], [2, 4])


def test_another_spelling_or_password_keeps_the_cursor_and_no_password_is_stored(postgres):
    postgres.sql("DROP TABLE IF EXISTS s; CREATE TABLE s (id int, at int); INSERT INTO s VALUES (1, 1)")
    first = f"{postgres.url.replace('test@', 'test:secret1@')}?table=s&cursor=at"
    second = f"postgres://test:secret2@localhost:{postgres.port}/postgres?table=public.S&cursor=AT"
    assert [rowmill.load(url, [TABLE, "out/"]).read for url in (first, second)] == [1, 0]
    stored = [Path("copy.db"), *Path(os.environ["ROWMILL_HOME"]).rglob("*.json")]
    assert not any(b"secret" in path.read_bytes() for path in stored)


def test_a_moved_database_is_named_and_can_take_up_its_cursor(source):
    source.copy(to=[TABLE, "out/"])
    shutil.copy("source.db", "moved.db")
    (entry,) = rowmill.show_state("out/")
    moved = "sqlite:///moved.db?table=s&cursor=at"
    assert rowmill.load(f"{moved}&cursor-id={entry.cursor_id}", [TABLE, "out/"]).read == 0
    for output in (TABLE, "out/"):
        with pytest.raises(rowmill.UsageError, match=f"cursor-id={entry.cursor_id} in its URL"):
            rowmill.load(moved, output)
    assert f"cursor-id={entry.cursor_id} in its URL" in rowmill.load(moved, f"{TABLE}&mode=upsert").notices[0]
    assert rowmill.load(f"{moved}&cursor-id=second", "out/").read == 2


def test_another_cursor_column_does_not_append_every_row_again(source):
    source.copy(to="out/")
    with pytest.raises(rowmill.UsageError, match="would give it every row again"):
        rowmill.load("sqlite:///source.db?table=s&cursor=id", "out/")


def test_a_run_that_encrypts_stores_no_value_in_its_cursors(source):
    def copy(*steps):
        return rowmill.load("sqlite:///source.db?table=p&cursor=email", [TABLE, "out/"], steps=steps).read

    source.sql("CREATE TABLE p (id int, email text); INSERT INTO p VALUES (1, 'ana@example.com')")
    generate_key("k.key")
    assert copy(rowmill.encrypt(["email"], key_file="k.key")) == 1
    source.sql("INSERT INTO p VALUES (2, 'ana@example.com')")
    generate_key("k.key", rotate=True)
    assert [copy(rowmill.encrypt(["email"], key_file="k.key")) for _ in range(2)] == [1, 0]
    stored = [Path("copy.db"), *Path(os.environ["ROWMILL_HOME"]).rglob("*.json")]
    assert not any(b"ana@" in path.read_bytes() for path in stored)
    assert [entry.column for entry in rowmill.show_state("out/")] == ["email"]
    with pytest.raises(rowmill.RowmillError, match="is encrypted: give this run the key file"):
        copy()


def test_each_of_several_tables_has_its_own_cursor(source):
    def run(tables, output="sqlite:///copy.db", **settings):
        return rowmill.load(f"sqlite:///source.db?table={tables}&cursor=at", output, **settings).read

    source.sql("CREATE TABLE r (id int, at int); INSERT INTO r VALUES (7, 7)")
    assert [run("s", "sqlite:///copy.db?table=s"), run("*"), run("r,s")] == [2, 1, 0]
    source.add(3)
    in_file("copy.db", "DELETE FROM r")
    assert (run("*"), ids("s"), ids("r")) == (2, [1, 2, 3], [7])
    run("*", "out/")
    with pytest.raises(rowmill.UsageError, match="Load them into a database"):
        run("*", "out/", overwrite=True)


def test_cursors_are_kept_in_a_schema_that_the_run_creates(postgres):
    name = f"cursors_{os.urandom(3).hex()}"
    postgres.sql(f"CREATE SCHEMA {name}; CREATE TABLE {name}.s AS SELECT 1 AS at")
    postgres.sql(f"CREATE DATABASE {name}")
    url, output = f"{postgres.url}?table={name}.*&cursor=at", f"{postgres.url.rpartition('/')[0]}/{name}"
    assert [rowmill.load(url, output).read, rowmill.load(url, output).read] == [1, 0]
    assert len(rowmill.reset_state(f"{output}?table={name}.*", only="cursors")) == 1


def test_a_lookup_takes_new_rows_only_as_an_increment(source):
    with pytest.raises(rowmill.UsageError, match="action=inc"):
        source.copy(to="lookup:rows?key=id")
    rowmill.load([{"id": 0, "at": 0}], "lookup:rows?key=id")
    source.copy(to="lookup:rows?key=id&action=inc")
    source.add(3)
    assert source.copy(to="lookup:rows?key=id&action=inc").delivered == 1


def test_a_query_has_a_cursor_of_its_own(source):
    url = "sqlite:///source.db?cursor=at&query=SELECT id + 10 AS id, at FROM s"
    assert [rowmill.load(url, TABLE).read, rowmill.load(url, TABLE).read] == [2, 0]
    with pytest.raises(rowmill.UsageError, match="give it a cursor-id of its own"):
        rowmill.load(url.replace("10", "20"), TABLE)
    assert rowmill.load(f"{url.replace('10', '20')}&cursor-id=twenty", TABLE).read == 2


@pytest.mark.parametrize("statement", ["DELETE FROM t", "DROP TABLE t"])
def test_a_table_that_was_emptied_or_dropped_starts_again(source, statement):
    source.copy()
    in_file("copy.db", statement)
    source.copy()
    assert ids() == [1, 2]


def test_files_that_were_removed_start_again(source):
    source.copy(to=["out/", "out.jsonl"])
    shutil.rmtree("out")
    os.remove("out.jsonl")
    source.copy(to=["out/", "out.jsonl"])
    assert in_folder() == in_files("out.jsonl") == [1, 2]


@pytest.mark.parametrize(
    ("output", "settings"),
    [
        (f"{TABLE}&mode=replace", {}),
        ("out.jsonl", {"overwrite": True}),
        ("out.jsonl", {"overwrite": True, "part": "a"}),
    ],
)
def test_new_rows_replace_the_old_only_if_that_was_asked_for(source, output, settings):
    def delivered():
        return ids() if "sqlite" in output else in_files("out*.jsonl")

    source.copy(to=output, allow_shrink=True, **settings)
    source.add(3)
    with pytest.raises(rowmill.UsageError, match="gives only its new rows"):
        source.copy(to=output, **settings)
    assert delivered() == [1, 2]
    source.copy(to=output, allow_shrink=True, **settings)
    assert delivered() == [3]


def test_looking_moves_no_cursor(source):
    source.copy()
    source.add(3)
    assert rowmill.check(source.url()).read == len(list(rowmill.read(source.url()))) == 3
    rowmill.peek(source.url())
    dry_run(rowmill.Pipeline(source.url(), TABLE))[0].run()
    assert rowmill.show_state() == []
    assert source.copy().read == 1


def test_limited_runs_deliver_each_row_once(source):
    source.sql("INSERT INTO s VALUES (3, 2), (4, 2), (5, NULL)")
    assert [source.copy(limit=2).read for _ in range(4)] == [2, 2, 1, 0]
    assert ids() == [1, 2, 3, 4, 5]


def test_a_rejected_row_stays_in_its_file_and_does_not_stop_the_cursor(source):
    steps = [rowmill.assert_that(wanted="id < 3")]
    source.copy(steps=steps)
    for number in (3, 4):
        source.add(number)
        assert source.copy(steps=steps, resume=True).exit_code == 3
    assert source.copy(steps=steps, resume=True).read == 0
    assert sorted(entry["key"]["id"] for path in Path().glob("*.rejects*") for entry in read_jsonl(path)) == [
        3,
        4,
    ]


def test_a_failed_run_moves_no_cursor(source, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(rowmill.RowmillError):
        patch.setattr(SqlSink, "commit", crash)
        source.copy(to=[TABLE, "out/"])
    source.copy(to=[TABLE, "out/"])
    assert ids() == in_folder() == [1, 2]


@pytest.mark.parametrize("failing", [(Cursors, "committed"), (FileSink, "commit")])
def test_a_crash_around_the_commit_of_files_repeats_and_loses_nothing(source, monkeypatch, failing):
    def run(part):
        series = rowmill.route("out.jsonl").remade(part=part)
        source.copy(to=["out/", series], steps=[rowmill.assert_that(wanted="id <> 4")], resume=True)

    run("a")
    source.add(3, 4)
    with monkeypatch.context() as patch, pytest.raises(rowmill.RowmillError):
        patch.setattr(*failing, crash)
        run("b")
    source.add(5)
    run("c")
    assert in_folder() == in_files("out-*.jsonl") == [1, 2, 3, 5]
    assert {entry["key"]["id"] for path in Path().glob("*.rejects*") for entry in read_jsonl(path)} == {4}


@pytest.mark.parametrize("output", [TABLE, "out/", "postgresql"])
def test_runs_at_once_repeat_no_row(source, postgres, output):
    postgres.sql("DROP TABLE IF EXISTS t")
    url, counts = f"{postgres.url}?table=t" if output == "postgresql" else output, []
    threads = [threading.Thread(target=lambda: counts.append(source.copy(to=url).read)) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(counts) == [0, 0, 2]


def test_a_cursor_is_the_only_input(source):
    with pytest.raises(rowmill.UsageError, match="must be the run's one input"):
        rowmill.load([source.url(), source.url()], TABLE)


CURSOR = (
    '{"version":1,"source":"source.db (table s)","id":"shop","column":"at","saved_at":"2027-01-01T00:00:00Z",'
    '"after":["integer","1"],"highest":["integer","2"],"lag":"","held":null,"columns":["id","at"],'
    '"window":"NOiC0ujPu/s="}'
)
KEY = "e9eaba5de573cd921e1620be9ee7612e"


def test_cursors_of_version_1_are_read(source):
    in_file(
        "copy.db",
        "CREATE TABLE t (id int, at int); INSERT INTO t VALUES (1, 1), (2, 2);"
        "CREATE TABLE _rowmill_cursors (version, table_name, cursor_key, piece, state);"
        f"INSERT INTO _rowmill_cursors VALUES (1, 't', '{KEY}', 1, '{CURSOR[9:]}'),"
        f"(1, 't', '{KEY}', 0, '{CURSOR[:9]}')",
    )
    path = Path(os.environ["ROWMILL_HOME"], "cursors", "20494d9c97850cc5032acc8de122957c", f"{KEY}.json")
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps({"version": 1, "destination": "stdout", "table": None, "cursor": CURSOR}))
    source.add(3)
    assert source.copy("&cursor-id=shop", to=[TABLE, "-"]).read == 1


def test_a_cursor_of_a_later_version_stops_the_run_and_can_be_cleared(source):
    source.copy(to=[TABLE, "out/"])
    in_file("copy.db", """UPDATE _rowmill_cursors SET state = '{"version": 2}'""")
    Path(next(CursorFile.all()).path).write_text('{"version": 2}')
    for output in (TABLE, "out/"):
        with pytest.raises(rowmill.RowmillError, match="newer rowmill"):
            source.copy(to=output)
    assert len(rowmill.reset_state(TABLE, only="cursors")) == 1


def state(*arguments):
    result = CliRunner().invoke(cli, ["state", *arguments], catch_exceptions=False)
    return json.loads(result.stdout) if "--json" in arguments else result.output


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_state_of_a_database_is_listed_and_cleared(source, postgres, kind):
    postgres.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    base = "sqlite:///copy.db" if kind == "sqlite" else postgres.url
    Path("a.csv").write_text("id\n1\n")
    rowmill.load("a.csv", f"{base}?table=u")
    source.copy(to=f"{base}?table=t")
    found = [
        (each["kind"], each["destination"][-3:], each["value"]) for each in state("show", base, "--json")
    ]
    assert found == [("cursor", " t)", "2"), ("load", " t)", None), ("load", " u)", None)]
    assert "cursor  source.db (table s): at = 2, at 20" in state("show", f"{base}?table=t")
    assert state("reset", f"{base}?table=t", "--cursor-id", "other") == "nothing to clear\n"
    assert len(state("reset", f"{base}?table=t", "--json")) == 2
    assert [entry.source for entry in rowmill.show_state(base)] == ["a.csv"]
    state("reset", base)
    assert rowmill.load("a.csv", f"{base}?table=u").delivered == 1


def test_state_of_files_is_listed_and_cleared(source):
    source.copy(to=["out/", "out.jsonl", "more.jsonl"])
    assert len(state("show", "--json")) == 3
    assert state("reset", "out").startswith(f"cleared, for {Path.cwd()}/out/")
    assert "name a destination" in state("reset")
    assert len(state("reset", "--all", "--json")) == 2
    assert state("show").startswith("no cursors in ROWMILL_HOME")
    assert state("show", "sqlite:///none.db") == "no cursors or loads\n"
    assert not os.path.exists("none.db")


def test_a_queue_gets_each_row_once_under_an_id_of_its_own(source, moto):
    url = moto.create(name := f"cursor_{os.urandom(3).hex()}")
    for number in (3, 4):
        source.copy(to=f"sqs://lookup?queue-name={name}", resume=True)
        source.add(number)
    messages = moto.drain(url)
    assert sorted(json.loads(each["Body"])["id"] for each in messages) == [1, 2, 3]
    assert len({each["MessageAttributes"]["MessageID"]["StringValue"] for each in messages}) == 3
