"""Ordinary set-ups of a database: views, row-level security, a pooler and several hosts."""

import pytest

import rowmill
from tests.conftest import missing
from tests.support import pgbouncer
from tests.support.bursts import rejected_lines
from tests.support.declared import Declaring, table
from tests.support.loopback import free_port
from tests.support.running import write
from tests.support.tables import in_sqlite, schema

KEYED = schema(primaryKey="id", id="integer", v="string")


def load(content, url, **settings):
    return rowmill.load(write("in.csv", f"id,v\n{content}"), url, **settings)


def rows(db):
    return db.sql("SELECT * FROM t ORDER BY 1")


@pytest.fixture
def pooler(postgres):
    if not pgbouncer.installed():
        missing("PgBouncer is not installed (Debian: pgbouncer)")
    with pgbouncer.PgBouncer(postgres) as server:
        yield server


def test_a_primary_key_may_include_other_columns(pg):
    pg.sql("CREATE TABLE t (v text, id integer, PRIMARY KEY (id) INCLUDE (v))")
    load("1,a\n", f"{pg.url}&mode=upsert")
    load("1,b\n", f"{pg.url}&mode=upsert")
    assert rows(pg) == [("b", 1)]


def test_an_updatable_view_is_appended_to_and_replaced(pg):
    pg.sql("CREATE TABLE base (id integer, v varchar(2), kind text DEFAULT 'new')")
    pg.sql("CREATE VIEW t AS SELECT * FROM base WHERE id > 0 WITH CHECK OPTION")
    assert rejected_lines(load('1,a\n-1,b\n2,"ab "\n3,\0\n4,d\n', pg.url)) == [3, 4, 5]
    assert rows(pg) == [(1, "a", "new"), (4, "d", "new")]
    load("5,e\n", f"{pg.url}&mode=replace")
    assert rows(pg) == [(5, "e", "new")]


def test_a_view_with_a_trigger_is_appended_to_in_sqlite():
    in_sqlite("CREATE TABLE base (id integer, v text)")
    in_sqlite("CREATE VIEW t AS SELECT * FROM base")
    in_sqlite("CREATE TRIGGER pass INSTEAD OF INSERT ON t BEGIN INSERT INTO base SELECT NEW.id, NEW.v; END")
    assert load("1,a\n2,b\n", "sqlite:///shop.db?table=t").delivered == 2
    assert in_sqlite("SELECT * FROM base") == [(1, "a"), (2, "b")]


@pytest.mark.parametrize("policy", ["USING (v = 'mine')", "FOR INSERT WITH CHECK (v = 'mine')"])
def test_row_level_security_rejects_rows_and_the_ledger_still_holds(pg, queue, policy):
    pg.sql(f"CREATE USER {queue} PASSWORD 'secret'; GRANT ALL ON SCHEMA public TO {queue}")
    pg.sql(f"CREATE TABLE t (id integer, v text); GRANT ALL ON t TO {queue}")
    pg.sql(f"ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON t {policy}")
    url = pg.url.replace("test@", f"{queue}:secret@")
    assert rejected_lines(load("1,mine\n2,theirs\n3,mine\n", url)) == [3]
    assert rowmill.load("in.csv", url).delivered == 0
    assert rows(pg) == [(1, "mine"), (3, "mine")]


def test_every_mode_works_through_pgbouncer_in_transaction_mode(pg, pooler):
    url = f"{pooler.url}?table=t"
    for number in range(3):  # each run may get a connection that an earlier one has used
        assert load(f"{number},a\n", url, schema=KEYED).delivered == 1
        assert rowmill.load("in.csv", url, schema=KEYED).read == 0
        assert load(f"{number},b\n", f"{url}&mode=upsert").delivered == 1
    assert rows(pg) == [(0, "b"), (1, "b"), (2, "b")]
    load("7,c\n8,c\n", f"{url}&mode=replace")
    assert rows(pg) == [(7, "c"), (8, "c")]


def test_declared_tables_leave_no_temporary_table_in_a_pooled_connection(pg, pooler, queue):
    for columns in ({"id": "integer", "a": "text"}, {"id": "integer", "b": "text"}):
        declared = table("t", columns, key=["id"], namespace=queue, on_repeat="replace")
        assert rowmill.load(Declaring([declared], ("t", [(1, "x")])), pooler.url).delivered == 1
    assert pg.sql(f"SELECT id, b FROM {queue}.t") == [(1, "x")]


def test_a_url_may_name_several_hosts(pg):
    url = pg.url.replace("@", f"@127.0.0.1:{free_port()},") + "&target_session_attrs=read-write"
    assert load("1,a\n", url).delivered == 1 and rows(pg) == [(1, "a")]
