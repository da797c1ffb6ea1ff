import io
import sqlite3
from contextlib import closing
from datetime import date, datetime, time
from math import inf, nan
from types import SimpleNamespace

import pytest

import rowmill
from rowmill.descriptors.dbapi.statements import split
from rowmill.model.tables import ForeignKey
from tests.support.declared import BAD, Declaring, table
from tests.support.running import balances, files, read_jsonl

KINDS = {"i": "smallint", "x": "real", "t": "timestamp", "c": "time", "d": "date", "b": "bytea"}
KINDS |= {"a": "double precision[]", "m": "integer[][]", "s": "text[]", "f": "boolean", "e": "text"}
ROW = (1, 0.1, datetime(2024, 1, 5, 6, 7, 8, 250000), time(1, 2), date(2024, 1, 2), b"\0a")
ROW += ([-inf, None, 0.1], [[1], [2]], ['a,"b\\', "NULL", "", None], True, "")
TO_PARENT = (ForeignKey(("id",), "sky", "parent", ("id",)),)


def in_sqlite(statement):
    with closing(sqlite3.connect("sky.db")) as connection, connection:
        return connection.execute(statement.replace("sky.", "")).fetchall()


@pytest.fixture
def lite():
    return SimpleNamespace(url="sqlite:///sky.db", sql=in_sqlite)


@pytest.fixture
def pg(postgres):
    postgres.sql("DROP SCHEMA IF EXISTS sky, public CASCADE; CREATE SCHEMA public")
    return SimpleNamespace(url=postgres.url, sql=postgres.sql)


@pytest.fixture(params=["lite", "pg"])
def db(request):
    return request.getfixturevalue(request.param)


def load(db, tables, *events, updating=False, **settings):
    report = rowmill.load(Declaring(tables, *events, updating=updating), db.url, **settings)
    assert all(map(balances, [report, *report.outputs]))
    return report


def fails(*arguments, **settings):
    with pytest.raises(rowmill.RowmillError) as failure:
        load(*arguments, **settings)
    assert "unexpected" not in str(failure.value)
    return str(failure.value)


def script(text, **settings):
    return lambda session: session.run_script(text, **settings)


def rows(db, name="t"):
    return db.sql(f"SELECT * FROM sky.{name} ORDER BY 1")


@pytest.mark.parametrize("steps", [[], [rowmill.apply(lambda row: None)]], ids=["frame", "dicts"])
class TestTypes:
    def test_postgresql_has_each_type(self, pg, steps):
        load(pg, [table("t", KINDS)], ("t", [ROW, [None] * len(ROW)]), steps=steps)
        assert rows(pg) == [ROW, (None,) * len(ROW)]
        assert pg.sql("SELECT pg_typeof(x)::text FROM sky.t LIMIT 1") == [("real",)]

    def test_sqlite_has_iso_times_and_json_arrays(self, lite, steps):
        load(lite, [table("t", KINDS)], ("t", [ROW]), steps=steps)
        times = ("2024-01-05T06:07:08.250000", "01:02:00", "2024-01-02")
        arrays = ('["-Infinity",null,0.1]', "[[1],[2]]", r'["a,\"b\\","NULL","",null]')
        assert rows(lite) == [(1, 0.1, *times, b"\0a", *arrays, 1, "")]


@pytest.mark.parametrize("required", [[], ["x"]])
def test_sqlite_rejects_nan_rather_than_store_null(lite, required):
    report = load(lite, [table("t", {"x": "real"}, required=required)], ("t", [(nan,), (inf,)]))
    assert (rows(lite), report.rejected) == ([(inf,)], 1)


def test_an_empty_input_does_not_empty_a_table_unless_that_is_allowed(db):
    tables = [table("t", {"x": "real"})]
    load(db, tables, ("t", [(1.0,)]))
    with pytest.raises(rowmill.RowmillError, match="--allow-shrink"):
        load(db, tables)
    assert rows(db) == [(1.0,)]
    load(db, tables, allow_shrink=True)
    assert rows(db) == []


def test_postgresql_has_names_in_lower_case_unless_they_are_exact(pg):
    columns = {"RA": "real", 'A "b" %s?': "text"}
    load(
        pg,
        [table("T", columns, key=["RA"], namespace="Sky", exact_names={'A "b" %s?'})],
        ("T", [(1, "x")]),
        updating=True,
    )
    assert pg.sql('SELECT RA, "A ""b"" %s?" FROM Sky.T') == [(1, "x")]


def test_a_row_that_the_database_refuses_is_a_reject(db):
    given = [(1, "a"), (None, "no key"), (2, None), (1, "again"), (3, "c")]
    report = load(db, [table("t", key=["id"], required=["name"]), table("empty")], ("t", given))
    assert rows(db) == [(1, "a"), (3, "c")] and rows(db, "empty") == []
    assert [(each["line"], each["table"]) for each in read_jsonl(report.reject_file)] == [
        (n, "t") for n in (2, 3, 4)
    ]


@pytest.mark.parametrize(
    ("policy", "second", "counts"),
    [
        ("refuse", 0.2, (1, 2, 0)),
        ("drop", 0.2, (1, 0, 2)),
        ("check", 0.2, (1, 1, 1)),
        ("replace", 0.5, (3, 0, 0)),
    ],
)
def test_a_key_from_an_earlier_run_follows_the_tables_policy(db, policy, second, counts):
    declared = table("t", {"id": "integer", "x": "real", "n": "text"}, ["id"], on_repeat=policy)
    load(db, [declared], ("t", [(1, 0.1, None), (2, 0.2, None)]))
    report = load(
        db, [declared], ("t", [(1, 0.1, None), (2, 0.5, None)]), ("t", [(3, 0.3, None)]), updating=True
    )
    assert (report.delivered, report.rejected, report.dropped) == counts
    assert [row[:2] for row in rows(db)] == [(1, 0.1), (2, second), (3, 0.3)]


@pytest.mark.parametrize(("policy", "kept"), [("drop", "first"), ("replace", "last")])
def test_a_key_twice_in_one_batch_follows_the_policy_too(db, policy, kept):
    report = load(db, [table("t", key=["id"], on_repeat=policy)], ("t", [(1, "first"), (1, "last")]))
    assert rows(db) == [(1, kept)] and report.rejected == 0


def test_rejects_are_allowed_in_a_first_import_but_not_in_rebuilding_a_live_table(db):
    assert load(db, [table("t")], ("t", [(1, "old"), BAD])).exit_code == 3
    assert "of table t was rejected, and going on" in fails(db, [table("t")], ("t", [(2, "new"), BAD]))
    assert rows(db) == [(1, "old")]
    load(db, [table("t")], ("t", [(2, "new"), BAD]), max_rejects=1)
    assert rows(db) == [(2, "new")]


def test_a_failed_run_leaves_the_database_as_it_was_whatever_its_scripts_commit(db):
    load(db, [table("t")], ("t", [(1, "old")]))
    commits = [script("BEGIN; /* now */ COMMIT; END"), lambda session: session.connection.commit()]
    error = fails(db, [table("t")], ("t", [(2, "new")]), *commits, script("SELECT nothing_here FROM sky.t"))
    assert "nothing_here" in error and rows(db) == [(1, "old")]
    assert "one transaction" in fails(db, [table("t")], script("ROLLBACK"))


def test_a_failed_first_run_leaves_no_sqlite_file(lite):
    fails(lite, [table("t")], ("t", [(1, "x")]), script("nonsense"))
    assert files() == []


def test_nothing_goes_on_after_sqlite_has_rolled_back_by_itself(lite):
    text = "INSERT OR ROLLBACK INTO t VALUES (NULL, ''); CREATE TABLE after (a)"
    assert "rolled the whole run back" in fails(lite, [table("t", key=["id"])], script(text, forgiving=True))
    assert files() == []


@pytest.mark.parametrize("workers", [1, 2])
def test_a_script_sees_every_row_that_came_before_it(db, workers):
    seen = []
    batches = [("t", [(number, "x")]) for number in range(6)]
    load(
        db,
        [table("t")],
        *batches,
        lambda session: seen.append(session.query("SELECT id FROM sky.t")),
        workers=workers,
    )
    assert seen == [(["id"], [(number,) for number in range(6)])]


def test_a_forgiving_script_goes_on_and_the_summary_names_what_failed(db):
    report = load(
        db,
        [table("t")],
        script("DROP TABLE gone; INSERT INTO sky.t VALUES (1, '5%s; sky.t?')", forgiving=True),
    )
    assert rows(db) == [(1, "5%s; sky.t?")] and report.notes[0].endswith("DROP TABLE gone")


@pytest.mark.parametrize("shape", ["CREATE VIEW sky.v AS {}", "create or replace view sky.v as\n({})"])
def test_a_declared_view_works_afterwards_and_is_made_again(db, shape):
    view = script(shape.format("SELECT sky.t.name FROM sky.t WHERE name LIKE 'a%'"))
    for name in ("a1", "a2"):
        load(db, [table("v", is_view=True), table("t")], ("t", [(1, name), (2, "b")]), view)
        assert rows(db, "v") == [(name,)]


def test_a_temporary_table_serves_scripts_and_is_gone_afterwards(db):
    fill = script("INSERT INTO sky.t SELECT * FROM sky.work UNION ALL SELECT * FROM work")
    load(db, [table("t"), table("work", temporary=True)], ("work", [(1, "x")]), fill)
    assert rows(db) == [(1, "x")] * 2
    with pytest.raises(Exception, match="work"):
        rows(db, "work")


def test_others_views_and_foreign_keys_outlive_a_rebuild_or_stop_it(db):
    load(db, [table("t", key=["id"])], ("t", [(1, "old")]))
    db.sql("CREATE VIEW names AS SELECT name FROM sky.t")
    db.sql("CREATE VIEW loud AS SELECT upper(names.name) FROM names, sky.t")
    db.sql("CREATE TABLE notes (id integer REFERENCES sky.t (id) ON DELETE CASCADE)")
    db.sql("INSERT INTO notes VALUES (1)")
    load(db, [table("t", key=["id"])], ("t", [(1, "new")]))
    assert db.sql("SELECT * FROM loud, notes") == [("NEW", 1)]
    assert "notes" in fails(db, [table("t", key=["id"])], ("t", [(2, "other")]))
    assert "the view" in fails(db, [table("t", {"id": "integer"}, ["id"])], ("t", [(1,)]))
    assert rows(db) == [(1, "new")]


def test_postgresql_puts_back_grants_and_all_that_a_view_had(pg):
    load(pg, [table("t")])
    pg.sql(
        "CREATE MATERIALIZED VIEW m AS SELECT * FROM sky.t; CREATE INDEX by_id ON m (id);"
        "CREATE VIEW v WITH (security_barrier) AS SELECT id FROM m; COMMENT ON COLUMN v.id IS '5% it''s';"
        "GRANT SELECT ON v, sky.t TO PUBLIC; GRANT UPDATE (name) ON sky.t TO PUBLIC"
    )
    state = (
        "SELECT relname, relacl::text, reloptions, col_description(c.oid, 1), attname, attacl::text "
        "FROM pg_class c JOIN pg_attribute ON attrelid = c.oid "
        "WHERE c.oid = ANY ('{m, v, sky.t, by_id}'::regclass[]) ORDER BY 1, 5"
    )
    before = pg.sql(state)
    load(pg, [table("t")], ("t", [(1, "x")]))
    assert pg.sql(state) == before and pg.sql("SELECT * FROM v") == [(1,)]


def test_postgresql_names_a_dependent_that_cannot_be_put_back(pg):
    load(pg, [table("t")])
    pg.sql("CREATE FUNCTION one() RETURNS sky.t LANGUAGE sql AS 'SELECT * FROM sky.t'")
    assert "function one()" in fails(pg, [table("t")])


def test_declared_foreign_keys_hold_whichever_table_comes_first(db):
    tables = [table("child", foreign_keys=TO_PARENT), table("parent", key=["id"])]
    for order in (tables, tables[::-1], tables):
        load(db, order, ("child", [(1, "c")]), ("parent", [(1, "p")]))
    assert "foreign key" in fails(db, tables, ("child", [(2, "c")]), ("parent", [(1, "p")]))
    assert rows(db, "child") == [(1, "c")]


def test_sqlite_keeps_one_namespace_from_replacing_anothers_table(lite):
    load(lite, [table("t")], ("t", [(1, "x")]))
    assert "has a table t from sky" in fails(lite, [table("t", namespace="sea")])
    load(
        lite,
        [table("sea", namespace="sea")],
        script("INSERT INTO sea.sea SELECT * FROM sky.t; DELETE FROM sky.t WHERE 0"),
    )
    assert rows(lite, "sea") == [(1, "x")]


def test_names_that_differ_only_in_case_are_refused(db):
    assert "takes t and T for one table" in fails(db, [table("t"), table("T")])


def test_a_url_that_names_a_table_takes_the_one_that_is_declared(lite):
    rowmill.load(Declaring([table("t")], ("t", [(1, "x")])), f"{lite.url}?table=other")
    assert rows(lite, "other") == [(1, "x")]


def test_values_from_a_step_are_cast_or_rejected_and_other_columns_refused(db):
    new = {1: {"id": "7"}, 2: {"id": 2.5}, 3: {"a": ["x"]}, 4: {"x": nan, "a": [1]}}
    declared = [table("t", {"id": "integer", "x": "real", "a": "real[]"})]
    given = ("t", [(number, 1.0, None) for number in new])
    report = load(db, declared, given, steps=[rowmill.apply(lambda row: row | new[row["id"]])])
    has_nan = not db.url.startswith("sqlite")
    assert [row[0] for row in rows(db)] == ([4, 7] if has_nan else [7])
    fields = [each["field"] for each in read_jsonl(report.reject_file)]
    assert fields == (["id", "a"] if has_nan else ["id", "a", "x"])
    assert "added y, removed x" in fails(db, declared, given, steps=[rowmill.rename({"x": "y"})])


def test_users_python_has_a_connection_like_psycopg2s(db):
    def use(session):
        with session.connection as connection, connection.cursor() as cursor:
            cursor.executemany("INSERT INTO sky.t VALUES (%s, %s)", [(1, "it's; %s"), (2, None), (3, "c")])
            assert cursor.rowcount == 3
            with pytest.raises(rowmill.RowmillError, match="missing"):
                cursor.execute("SELECT * FROM missing")
            with pytest.raises(KeyError), connection.savepoint():
                assert connection.execute("DELETE FROM sky.t") == 3
                raise KeyError
            cursor.execute(
                "SELECT id %% 2 AS odd, name FROM sky.t WHERE id IN %(ids)s", {"ids": (1, 2), "x": object()}
            )
            assert [column[0] for column in cursor.description] == ["odd", "name"]
            assert (cursor.fetchone(), cursor.fetchall(), cursor.fetchone()) == (
                (1, "it's; %s"),
                [(0, None)],
                None,
            )
            assert list(connection.queryToDicts("SELECT id FROM sky.t WHERE name LIKE 'c%'")) == [{"id": 3}]
            assert list(connection.query("SELECT 1-%s", [-1])) == [(2,)]
            with pytest.raises(rowmill.RowmillError, match="no value for %s"):
                cursor.execute("SELECT %s, %s", [1])

    load(db, [table("t")], use)
    assert len(rows(db)) == 3


def test_a_script_can_copy_a_dump_in(db):
    def use(session):
        cursor = session.connection.cursor()
        cursor.copy_from(io.StringIO("1\ta\\tb\n2\t\\N\n"), "sky.t")
        cursor.copy_from(io.BytesIO("é|3\n".encode()), "sky.t", sep="|", columns=["name", "id"])
        dump = io.StringIO('id,name\n4,""\n5,\n6,"x,""y""\nz"\n')
        cursor.copy_expert("COPY sky.t FROM STDIN WITH (FORMAT csv, HEADER)", dump)
        assert cursor.rowcount == 3
        with pytest.raises(rowmill.RowmillError, match="seven"):
            cursor.copy_from(io.StringIO("8\tx\nseven\tx\n"), "sky.t")

    load(db, [table("t")], use)
    assert [name for _, name in rows(db)] == ["a\tb", None, "é", "", None, 'x,"y"\nz']


def test_copying_out_needs_postgresql(pg, lite):
    dump = io.StringIO()
    events = (
        ("t", [(1, "é")]),
        lambda session: session.connection.cursor().copy_expert("COPY sky.t TO STDOUT", dump),
    )
    load(pg, [table("t")], *events)
    assert dump.getvalue() == "1\té\n" and "needs PostgreSQL" in fails(lite, [table("t")], *events)


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT 'a;''b', \"c;\"\"d\", E'\\';'",
        "SELECT 1 -- it's; so\n + /* ; ' */ 2",
        "DO $x$ BEGIN PERFORM $$;$$; END $x$",
        "SELECT a$b$, CASE WHEN 1 THEN $1 END",
        "CREATE RULE r AS ON INSERT TO t DO (NOTIFY a; NOTIFY b)",
        "CREATE TEMP TRIGGER g AFTER INSERT ON t BEGIN SELECT CASE WHEN 1 THEN 2 END; SELECT 3; END",
    ],
)
def test_a_script_is_split_only_between_statements(statement):
    assert list(split(f"-- first;\n{statement};; {statement} -- last")) == [statement] * 2
