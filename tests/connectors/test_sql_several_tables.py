"""The sinks of one run that are in one database share a transaction."""

import json
from urllib.parse import urlsplit

import pytest

import rowmill
from rowmill.connectors.sql.transaction import Transaction
from tests.support.bursts import Bursts, rejected_lines
from tests.support.running import balances, read_jsonl, write

ORDERS = [{"id": 1, "item": "a"}, {"id": 2, "item": "b"}]
SCHEMA = {"fields": [{"name": "id", "type": "integer"}, {"name": "item", "type": "string"}]}


def create(db, rule=""):
    db.sql("CREATE TABLE orders (id integer PRIMARY KEY CHECK (id < 100))")
    db.sql(f"CREATE TABLE items (id integer REFERENCES orders {rule}, item text PRIMARY KEY)")


def routes(db, parent="append", child="append", child_steps=()):
    """The child comes first, so that the order of the routes would break the foreign key."""
    return [
        rowmill.route(f"{db.base}?table=items&mode={child}", "item IS NOT NULL", child_steps),
        rowmill.route(f"{db.base}?table=orders&mode={parent}", "id <> 7", [rowmill.select(["id"])]),
    ]


def stored(db):
    return db.sql("SELECT id FROM orders ORDER BY 1"), db.sql("SELECT id, item FROM items ORDER BY 2")


def lay_out(records, name="in.jsonl"):
    write(name, "".join(json.dumps(record) + "\n" for record in records))
    return name


@pytest.mark.parametrize("mode", ["append", "upsert"])
@pytest.mark.parametrize("checked", ["nothing", "the child", "both"])
def test_a_parent_is_filled_before_its_child_and_an_orphan_is_a_reject(db, mode, checked):
    create(db)
    write("schema.json", json.dumps(SCHEMA))
    check = [rowmill.validate("schema.json")]
    sinks = routes(db, mode, mode, check if checked == "the child" else [])
    source = lay_out([*ORDERS, {"id": 7, "item": "orphan"}])
    report = rowmill.load(source, sinks, steps=check if checked == "both" else [], max_rejects=1)
    assert stored(db) == ([(1,), (2,)], [(1, "a"), (2, "b")])
    assert [reject["line"] for reject in read_jsonl(report.reject_file)] == [3]
    assert all(map(balances, report.outputs))


def test_a_child_may_come_in_an_earlier_input_than_its_parent_and_grandparent(db):
    create(db)
    db.sql("CREATE TABLE notes (item text REFERENCES items)")
    write("schema.json", json.dumps({"fields": [*SCHEMA["fields"], {"name": "kind", "type": "string"}]}))
    columns = {"notes": ["item"], "items": ["id", "item"], "orders": ["id"]}
    sinks = [
        rowmill.route(f"{db.base}?table={name}", f"kind = '{name}'", [rowmill.select(names)])
        for name, names in columns.items()
    ]
    inputs = [lay_out([{"kind": name, **ORDERS[0]}], f"{name}.jsonl") for name in columns]
    assert rowmill.load(inputs, sinks, schema="schema.json").rejected == 0
    assert db.sql("SELECT * FROM notes") == [("a",)]


def test_no_table_changes_if_one_fails(db):
    create(db)
    sinks = [f"{db.base}?table=new", *routes(db)]
    with pytest.raises(rowmill.RowmillError, match="reject"):
        rowmill.load(lay_out([*ORDERS, {"id": 7, "item": "orphan"}]), sinks, max_rejects=0)
    assert stored(db) == ([], [])
    with pytest.raises(Exception, match="new"):
        db.sql("SELECT * FROM new")


def test_a_commit_that_the_database_refuses_keeps_no_table(db):
    create(db, "DEFERRABLE INITIALLY DEFERRED")
    db.sql("CREATE TABLE log (id integer, item text)")
    sinks = [f"{db.base}?table=log", *routes(db, child="replace")]
    with pytest.raises(rowmill.RowmillError, match=r"(?i)foreign key"):
        rowmill.load(lay_out([*ORDERS, {"id": 7, "item": "orphan"}]), sinks)
    assert (stored(db), db.sql("SELECT * FROM log")) == (([], []), [])


@pytest.mark.parametrize("rule", ["", "ON DELETE CASCADE", "ON DELETE RESTRICT"])
def test_a_parent_and_its_child_are_replaced_together(db, rule):
    create(db, rule)
    rowmill.load(ORDERS, routes(db))
    rowmill.load([{"id": 3, "item": "c"}], routes(db, "replace", "replace")[::-1])
    assert stored(db) == ([(3,)], [(3, "c")])


def test_replace_does_not_cascade_to_a_child_that_is_only_appended_to(db):
    create(db, "ON DELETE CASCADE")
    rowmill.load(ORDERS, routes(db))
    with pytest.raises(rowmill.RowmillError, match=r"\(table orders\) cannot be replaced.* change items"):
        rowmill.load(ORDERS, routes(db, parent="replace"))
    assert len(stored(db)[1]) == 2


def test_each_table_has_its_own_entries_in_the_ledger(db):
    sinks = [f"{db.base}?table=a", f"{db.base}?table=b"]
    rowmill.load(lay_out(ORDERS), sinks)
    db.sql("DELETE FROM b")
    report = rowmill.load(lay_out([*ORDERS, {"id": 3, "item": "c"}]), sinks)
    assert [output.delivered for output in report.outputs] == [1, 3]
    assert rowmill.load("in.jsonl", sinks).read == 0


@pytest.mark.parametrize("rule", ["", "DEFERRABLE INITIALLY DEFERRED"])
def test_each_commit_of_a_followed_queue_fills_both_tables(db, rule):
    create(db, rule)
    db.sql(f"CREATE TABLE copies (id integer REFERENCES orders {rule}, item text)")
    queue = Bursts(ORDERS[:1], [{"id": 7, "item": "orphan"}, ORDERS[1]])
    report = rowmill.load(queue, [f"{db.base}?table=copies", *routes(db)], follow=True)
    assert stored(db) == ([(1,), (2,)], [(1, "a"), (2, "b")])
    assert (rejected_lines(report), queue.acknowledged) == ([2, 2], 3)


@pytest.mark.parametrize("other", ["t&mode=upsert", "T"])
def test_one_table_cannot_be_two_sinks(db, other):
    db.sql("CREATE TABLE t (id integer PRIMARY KEY, item text)")
    with pytest.raises(rowmill.UsageError, match="only one sink"):
        rowmill.load(ORDERS, [db.url, f"{db.base}?table={other}"])
    assert db.sql("SELECT * FROM t") == []


def test_a_message_names_the_table_at_fault(pg):
    pg.sql("CREATE TABLE a (id integer, item text); CREATE VIEW b AS SELECT 1 AS id, 'x' AS item")
    with pytest.raises(rowmill.RowmillError, match=r"\(table b\): cannot insert"):
        rowmill.load(ORDERS, [f"{pg.base}?table=a", f"{pg.base}?table=b"])


@pytest.mark.parametrize("has_committed", [False, True])
def test_resume_fills_both_tables_once_after_a_commit_that_gave_no_answer(db, monkeypatch, has_committed):
    db.sql("CREATE TABLE t (id integer PRIMARY KEY, item text)")
    commit = Transaction.commit

    def unanswered(transaction):
        if has_committed:
            commit(transaction)
        raise rowmill.RowmillError("no answer")

    sinks = [f"{db.url}&mode=upsert", f"{db.base}?table=log&reload=true"]
    with monkeypatch.context() as patch, pytest.raises(rowmill.RowmillError, match="no answer"):
        patch.setattr(Transaction, "commit", unanswered)
        rowmill.load(lay_out(ORDERS), sinks, resume=True)
    report = rowmill.load("in.jsonl", sinks, resume=True)
    assert [output.delivered for output in report.outputs] == [2, 2]
    assert (
        db.sql("SELECT * FROM t ORDER BY 1") == db.sql("SELECT * FROM log ORDER BY 1") == [(1, "a"), (2, "b")]
    )


@pytest.mark.parametrize("spelling", ["host", "parameter", "variable"])
def test_urls_that_mean_one_database_share_a_transaction_however_they_are_spelt(pg, monkeypatch, spelling):
    create(pg)
    port = urlsplit(pg.base).port
    monkeypatch.setenv("PGPORT", str(port))
    other = {
        "host": f"{pg.base.replace('127.0.0.1', 'localhost')}?",
        "parameter": f"{pg.base.replace('postgresql:', 'postgres:')}?sslmode=disable&application_name=x&",
        "variable": f"{pg.base.replace(f':{port}', '')}?",
    }[spelling]
    assert other != f"{pg.base}?"
    rowmill.load(lay_out(ORDERS), [f"{other}table=items", routes(pg)[1]], timeout=5)
    assert stored(pg) == ([(1,), (2,)], [(1, "a"), (2, "b")])


def test_a_url_with_other_settings_has_its_own_transaction(pg):
    pg.sql("CREATE SCHEMA apart")
    rowmill.load(ORDERS, [f"{pg.base}?table=t", f"{pg.base}?table=t&options=-csearch_path%3Dapart"])
    assert pg.sql("SELECT count(*) FROM apart.t") == pg.sql("SELECT count(*) FROM public.t") == [(2,)]
