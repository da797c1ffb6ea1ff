"""`table=*` and lists of tables, from each kind of database to databases and folders."""

import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest

import rowmill
from rowmill.connectors.sql import table_splits
from rowmill.engine.pipeline import make_source
from rowmill.engine.repair import export_rejects
from rowmill.model.errors import RowmillError
from tests.support.postgres import PROGRAMS
from tests.support.running import read_jsonl
from tests.support.tables import in_sqlite

SHOP = [
    "CREATE TABLE people (id int NOT NULL PRIMARY KEY, name varchar(9) NOT NULL)",
    "CREATE TABLE orders (id int NOT NULL, line int NOT NULL, person int, PRIMARY KEY (line, id))",
    "CREATE TABLE unused (day date)",
    "CREATE VIEW names AS SELECT name FROM people",
    "CREATE TABLE _rowmill_cursors_old (a int)",
    "INSERT INTO people VALUES (1, 'Ann'), (2, '')",
    "INSERT INTO orders VALUES (1, 1, 2), (1, 2, NULL), (2, 1, 1)",
]


def run(script, path="in.db"):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def dump(path):
    """Return the rows of a SQLite file, as SQLite's own dump has them."""
    with closing(sqlite3.connect(path)) as connection:
        return sorted(
            line for line in connection.iterdump() if line.startswith("INSERT") and "_rowmill_" not in line
        )


def counts(report):
    return {each.table: (each.delivered, each.rejected) for each in report.outputs}


@pytest.fixture(params=["sqlite", "pg", "my", "duckdb", "sqlite+pysqlite"])
def origin(request):
    if request.param in ("pg", "my"):
        return request.getfixturevalue(request.param)
    if request.param == "duckdb":
        import duckdb

        def sql(statement):
            with duckdb.connect("in.duckdb") as connection:
                connection.execute(statement)

        return SimpleNamespace(base="duckdb:///in.duckdb", sql=sql)
    return SimpleNamespace(base=f"{request.param}:///in.db", sql=run)


def test_every_table_is_copied_with_its_key_and_the_rest_is_named(origin):
    for statement in SHOP:
        origin.sql(statement)
    report = rowmill.load(f"{origin.base}?table=*", "sqlite:///shop.db")
    assert counts(report) == {"orders": (3, 0), "people": (2, 0), "unused": (0, 0)}
    assert sorted(report.findings) == [
        "passed over (rowmill's own): _rowmill_cursors_old",
        "passed over (view): names",
    ]
    run(";".join(SHOP), "expected.db")
    assert dump("shop.db") == dump("expected.db")
    for table in ("people", "orders", "unused"):
        layout = f"SELECT name, [notnull], pk FROM pragma_table_info('{table}')"
        with closing(sqlite3.connect("expected.db")) as expected:
            assert in_sqlite(layout) == expected.execute(layout).fetchall()


@pytest.mark.parametrize("table", ["people, NAMES,People,main.people", ["people", "names"]])
def test_a_list_takes_views_and_each_table_once(table):
    run(";".join(SHOP))
    source = make_source("sqlite:///in.db", table=table)
    assert counts(rowmill.load(source, "out")) == {"people": (2, 0), "names": (2, 0)}
    assert sorted(os.listdir("out")) == ["names.jsonl", "people.jsonl"]


def test_a_name_with_a_comma_is_given_in_quotes():
    run('CREATE TABLE "a,b" (n); INSERT INTO "a,b" VALUES (1)')
    assert rowmill.load('sqlite:///in.db?table="a,b"', "out.csv").delivered == 1


def test_sqlite_tables_of_its_own_are_passed_over():
    run(
        "CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT); CREATE VIRTUAL TABLE f USING fts5(a);"
        "CREATE TABLE f_mine (a)"
    )
    report = rowmill.check("sqlite:///in.db?table=*")
    assert list(counts(report)) == ["f", "f_mine", "t"]
    assert report.findings == [
        "passed over (part of a virtual table): f_config, f_content, f_data, f_docsize, f_idx",
        "passed over (SQLite's own): sqlite_sequence",
    ]


@pytest.fixture
def two_postgres(postgres):
    urls = [f"{postgres.url.rpartition('/')[0]}/{name}" for name in ("many_from", "many_to")]
    for name in ("many_from", "many_to"):
        postgres.sql(f"CREATE DATABASE {name}")
    yield urls
    for name in ("many_from", "many_to"):
        postgres.sql(f"DROP DATABASE {name} WITH (FORCE)")


def psql(url, script):
    command = [PROGRAMS / "psql", url, "-qAt", "--set=ON_ERROR_STOP=1", f"--command={script}"]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_postgresql_schemas_are_kept_and_no_row_comes_twice(two_postgres):
    source, destination = two_postgres
    psql(
        source,
        """
        CREATE SCHEMA "Sales";
        CREATE TABLE "Sales".t (id uuid PRIMARY KEY, n numeric(50, 5), a inet[] NOT NULL);
        INSERT INTO "Sales".t VALUES (gen_random_uuid(), 1.5, '{192.0.2.1}');
        CREATE TABLE t (at timestamptz); INSERT INTO t VALUES ('infinity');
        CREATE TABLE "T" (a interval); CREATE MATERIALIZED VIEW m AS SELECT 1 AS a;
        CREATE TABLE whole (n int) PARTITION BY LIST (n); CREATE TABLE part PARTITION OF whole DEFAULT;
        INSERT INTO whole VALUES (1);
        CREATE TABLE parent (n int); CREATE TABLE heir (more text) INHERITS (parent);
        INSERT INTO parent VALUES (1); INSERT INTO heir VALUES (2, 'x')
        """,
    )
    report = rowmill.load(f"{source}?table=*", destination)
    assert {name: delivered for name, (delivered, _) in counts(report).items()} == {
        "Sales.t": 1,
        "T": 0,
        "heir": 1,
        "parent": 1,
        "t": 1,
        "whole": 1,
    }
    assert report.findings == ["passed over (view): m", "passed over (partition, read with its table): part"]
    same = ["--no-owner", "--no-comments", '--table="Sales".t', "--table=public.t", '--table="T"']
    dumps = [subprocess.check_output([PROGRAMS / "pg_dump", url, *same], text=True) for url in two_postgres]
    first, second = ([line for line in each.splitlines() if "restrict" not in line] for each in dumps)
    assert first == second
    assert list(counts(rowmill.check(f"{source}?table=sales.*"))) == ["Sales.t"]
    assert "Sales.t" not in counts(rowmill.check(f"{source}?table=public.*"))
    with pytest.raises(RowmillError, match="no tables in a schema Sale: did you mean Sales"):
        rowmill.check(f"{source}?table=Sale.*")


@pytest.mark.parametrize("mode", ["append", "upsert", "replace"])
def test_parents_are_loaded_before_the_tables_that_refer_to_them(db, mode):
    run(
        "CREATE TABLE a (id int PRIMARY KEY, b int); CREATE TABLE b (id int PRIMARY KEY, c int);"
        "CREATE TABLE c (id int PRIMARY KEY);"
        "INSERT INTO a VALUES (1, 2); INSERT INTO b VALUES (2, 3); INSERT INTO c VALUES (3)"
    )
    db.sql("CREATE TABLE c (id int PRIMARY KEY)")
    db.sql("CREATE TABLE b (id int PRIMARY KEY, c int REFERENCES c)")
    db.sql("CREATE TABLE a (id int PRIMARY KEY, b int REFERENCES b)")
    for _ in range(1 if mode == "append" else 2):
        assert rowmill.load("sqlite:///in.db?table=*", f"{db.base}?mode={mode}").rejected == 0
    assert [db.sql(f"SELECT * FROM {name}") for name in "abc"] == [[(1, 2)], [(2, 3)], [(3,)]]


def test_all_tables_are_of_one_moment(db, monkeypatch):
    if db.base.startswith("sqlite"):
        db.sql("PRAGMA journal_mode = WAL")
    for name in "ab":
        db.sql(f"CREATE TABLE {name} AS SELECT 50 AS amount")

    def move_an_amount(width):
        db.sql("UPDATE a SET amount = amount - 1")
        db.sql("UPDATE b SET amount = amount + 1")
        return 100

    monkeypatch.setattr(table_splits, "rows_a_batch", move_an_amount)
    rowmill.load(f"{db.base}?table=*", "out")
    assert read_jsonl("out/a.jsonl") == read_jsonl("out/b.jsonl") == [{"amount": 50}]
    assert db.sql("SELECT amount FROM b") == [(52,)]


def test_a_reject_names_its_table():
    run(";".join([*SHOP, "INSERT INTO orders VALUES (3, 4, 'nobody')"]))
    report = rowmill.load("sqlite:///in.db?table=*", "out/", output_format="parquet", rejects="rejects.jsonl")
    assert counts(report)["orders"] == (3, 1)
    (reject,) = read_jsonl("rejects.jsonl")
    assert (reject["table"], reject["source"], reject["key"]) == (
        "orders",
        "in.db (table orders)",
        {"line": 4, "id": 3},
    )
    assert pl.read_parquet_schema("out/unused.parquet") == {"day": pl.Date}


def test_no_name_collides_with_another_or_leaves_the_folder(pg):
    names = ["Main", "main", "../up", "a/b", "a%2Fb", ".", "é" * 31]
    for number, name in enumerate(names):
        pg.sql(f'CREATE TABLE "{name}" AS SELECT {number} AS n')
    rowmill.load(f"{pg.base}?table=*", "out")
    assert len({name.lower() for name in os.listdir("out")}) == len(names)
    assert sorted(read_jsonl(f"out/{name}")[0]["n"] for name in os.listdir("out")) == list(range(len(names)))
    with pytest.raises(RowmillError, match=r"takes (public\.)?Main and main for one table"):
        rowmill.load(f"{pg.base}?table=Main,main", "sqlite:///shop.db")


def test_a_prefix_in_s3_gets_a_file_for_each_table(bucket):
    run(";".join(SHOP))
    url = bucket.put("shop/notes.txt", b"mine").removesuffix("notes.txt")
    rowmill.load("sqlite:///in.db?table=*", url)
    assert sorted(bucket.all()) == [
        f"shop/{name}" for name in ("notes.txt", "orders.jsonl", "people.jsonl", "unused.jsonl")
    ]
    with pytest.raises(RowmillError, match=r"orders\.jsonl already exists: pass --overwrite"):
        rowmill.load("sqlite:///in.db?table=*", url)
    run("DELETE FROM people WHERE id = 2")
    rowmill.load("sqlite:///in.db?table=*", url, overwrite=True)
    assert list(rowmill.read(f"{url}people.jsonl")) == [{"id": 1, "name": "Ann"}]


@pytest.mark.parametrize(
    ("table", "output", "settings", "message"),
    [
        ("*", "out.csv", {}, "out.csv holds one table, and there are 3"),
        ("*", "sqlite:///shop.db?table=t", {}, "holds one table"),
        ("people,peple", "out", {}, "has no table peple: did you mean people"),
        ("*", "out", {"limit": 1}, "--limit"),
        ("*", "out", {"steps": [rowmill.distinct("id")]}, "distinct"),
        ("*", "out", {"schema": {"fields": [{"name": "id"}]}}, "--schema"),
    ],
)
def test_what_suits_only_one_table_is_refused(table, output, settings, message):
    run(";".join(SHOP))
    with pytest.raises(RowmillError, match=message):
        rowmill.load(f"sqlite:///in.db?table={table}", output, **settings)
    assert not {"out", "out.csv", "shop.db"} & set(os.listdir())


def test_each_record_can_name_its_table():
    run(";".join(SHOP))
    rowmill.load("sqlite:///in.db?table=*", "out", source_column="origin")
    assert read_jsonl("out/people.jsonl")[0]["origin"] == "in.db (table people)"


def test_tables_stay_apart_in_exported_rejects_and_on_the_page_of_a_report():
    for name in "ab":
        run(f"CREATE TABLE {name} (n int); INSERT INTO {name} VALUES (1), ('{name}')")
    rowmill.load("sqlite:///in.db?table=*", "out", output_format="parquet", report="page.html")
    exported = export_rejects("out.rejects.jsonl", "fix.jsonl")
    assert [read_jsonl(name) for name in ("fix.jsonl", "fix.2.jsonl")] == [[{"n": "a"}], [{"n": "b"}]]
    assert exported.warnings == ["fix.jsonl has rows of the table a", "fix.2.jsonl has rows of the table b"]
    row = re.search(r"b\.n<.*?</tr>", Path("page.html").read_text(), re.DOTALL)[0]
    assert re.search(r'"number">([0-9]+)<', row)[1] == "1"  # unfilled: its reject, and no row of a


def test_peek_takes_one_table():
    run(";".join(SHOP))
    with pytest.raises(RowmillError, match="peek cannot tell the tables"):
        rowmill.peek("sqlite:///in.db?table=*")


@pytest.mark.parametrize("kind", ["my", "duckdb"])
def test_the_tables_of_a_schema_go_to_other_databases_and_back(request, kind):
    url = request.getfixturevalue("my").base if kind == "my" else "duckdb:///out.duckdb"
    run(
        'CREATE TABLE "sales.t" (id int PRIMARY KEY); INSERT INTO "sales.t" VALUES (1);CREATE TABLE u (a int)'
    )
    for mode in ("append", "replace"):
        rowmill.load("sqlite:///in.db?table=*", f"{url}?mode={mode}")
    assert counts(rowmill.load(f"{url}?table=*", "sqlite:///back.db")) == {"sales.t": (1, 0), "u": (0, 0)}
    assert dump("back.db") == dump("in.db")


def test_the_next_run_clears_the_hidden_folder_of_a_run_that_was_killed():
    run(";".join(SHOP))
    killed = (
        "import os, rowmill; from rowmill.connectors.files.local_folder import LocalFolder; "
        "LocalFolder.files_called = lambda *_: os._exit(9); "
        "rowmill.load('sqlite:///in.db?table=*', 'out/', resume=False)"
    )
    assert subprocess.run([sys.executable, "-c", killed]).returncode == 9 and os.listdir("out")
    rowmill.load("sqlite:///in.db?table=*", "out/", resume=False)
    assert not [name for name in os.listdir("out") if name.startswith(".")]
