"""No one message ends a run that follows a queue into a table, and none is acknowledged in part."""

import pytest

import rowmill
from tests.support.bursts import Bursts, rejected_lines
from tests.support.loopback import wait_until
from tests.support.queues import Rabbit
from tests.support.running import read_jsonl, start, write
from tests.support.tables import in_sqlite, schema

POISON = {
    "a new key": {"id": 9, "coupon": "x"},
    "two spellings": {"id": 9, "ID": 8},
    "no keys": {},
    "an empty key": {"": 1},
    "a key with NUL": {"id": 9, "a\0": 1},
    "many keys": {f"k{number}": 1 for number in range(2100)},
}


def ids(db):
    return [each for (each,) in db.sql("SELECT id FROM t ORDER BY 1")]


@pytest.mark.parametrize("mode", ["append", "upsert"])
@pytest.mark.parametrize("message", POISON.values(), ids=POISON)
def test_a_message_that_does_not_fit_the_table_is_a_reject_alone_or_among_others(db, message, mode):
    db.sql("CREATE TABLE t (id integer PRIMARY KEY, name text)")
    queue = Bursts([message], [{"id": 1}, message, {"ID": 2, "name": "b"}], [{"id": 3}])
    report = rowmill.load(queue, f"{db.url}&mode={mode}", follow=True)
    assert (ids(db), rejected_lines(report), queue.acknowledged) == ([1, 2, 3], [1, 3], 5)


@pytest.mark.parametrize("kind", ["no keys", "an empty key", "a key with NUL", "many keys"])
def test_a_first_message_that_can_be_no_row_does_not_shape_the_new_table(db, kind):
    report = rowmill.load(Bursts([POISON[kind]], [POISON[kind], {"id": 1}]), db.url, follow=True)
    assert (db.sql("SELECT * FROM t"), rejected_lines(report)) == ([(1,)], [1, 2])


def test_a_key_too_long_for_postgresql_or_a_value_that_it_cannot_hold_is_a_reject(pg):
    queue = Bursts([{"k" * 64: 1}, {"id": 1, "name": "a"}], [{"id": 2, "name": "\0"}, {"id": 10**30}])
    report = rowmill.load(queue, pg.url, follow=True)
    assert (pg.sql("SELECT * FROM t"), rejected_lines(report)) == ([(1, "a")], [1, 3, 4])


def test_a_message_that_names_a_generated_column_is_a_reject(db):
    db.sql("CREATE TABLE t (id integer, twice integer GENERATED ALWAYS AS (id * 2) STORED)")
    report = rowmill.load(Bursts([{"id": 1, "twice": 5}, {"id": 2}]), db.url, follow=True)
    assert (db.sql("SELECT * FROM t"), rejected_lines(report)) == ([(2, 4)], [1])


def test_a_message_that_a_trigger_discards_is_a_reject(db):
    db.sql("CREATE TABLE t (id integer)")
    if db.base.startswith("sqlite"):
        db.sql("CREATE TRIGGER quiet BEFORE INSERT ON t WHEN NEW.id = 2 BEGIN SELECT RAISE(IGNORE); END")
    else:
        db.sql("CREATE FUNCTION quiet() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'")
        db.sql(
            "CREATE TRIGGER quiet BEFORE INSERT ON t FOR EACH ROW WHEN (NEW.id = 2) EXECUTE FUNCTION quiet()"
        )
    report = rowmill.load(Bursts([{"id": 1}, {"id": 2}, {"id": 3}]), db.url, follow=True)
    assert (ids(db), rejected_lines(report)) == ([1, 3], [2])


def test_a_message_that_breaks_a_deferred_foreign_key_is_a_reject(db):
    db.sql("CREATE TABLE parents (id integer PRIMARY KEY)")
    db.sql("INSERT INTO parents VALUES (1)")
    db.sql("CREATE TABLE t (id integer, parent integer REFERENCES parents DEFERRABLE INITIALLY DEFERRED)")
    queue = Bursts([{"id": 1, "parent": 1}, {"id": 2, "parent": 7}, {"id": 3}])
    report = rowmill.load(queue, db.url, follow=True)
    assert (ids(db), rejected_lines(report)) == ([1, 3], [2])


def test_a_schemas_field_without_a_column_fails_the_run_and_leaves_the_messages(db):
    db.sql("CREATE TABLE t (id integer)")
    queue = Bursts([{"id": 1, "coupon": "x"}])
    with pytest.raises(rowmill.RowmillError, match=r"has no column coupon: its columns are id\. Add it"):
        rowmill.load(queue, db.url, follow=True, schema=schema(id="integer", coupon="string"))
    assert queue.acknowledged == 0


def test_a_service_outlives_a_message_with_a_new_key(broker, queue):
    in_sqlite("CREATE TABLE t (id integer)")
    source = Rabbit(broker, queue)
    source.put([b'{"id": 1}', b'{"id": 2, "coupon": "x"}', b'{"id": 3}'])
    service = start("load", source.url, "sqlite:///shop.db?table=t", "--follow", "--rejects", "bad.jsonl")
    try:
        wait_until(source.is_settled)
        assert service.poll() is None and in_sqlite("SELECT id FROM t") == [(1,), (3,)]
    finally:
        service.terminate()
        service.communicate()
    assert "coupon" in read_jsonl("bad.jsonl")[0]["detail"]


MESSAGES = [{"id": 1, "note": "x"}, {"ID": 1}, {"id": 2, "Id": 3}]
KEYED = schema(primaryKey="id", id="integer")


def test_a_message_with_a_key_outside_the_schema_is_a_reject():
    report = rowmill.load(Bursts(MESSAGES), "out.jsonl", schema=KEYED)
    assert (read_jsonl("out.jsonl"), rejected_lines(report)) == ([{"id": 1}], [1, 3])
    assert "--extra-columns" in report.reasons[0].kind


@pytest.mark.parametrize(("policy", "first"), [("ignore", {"id": 1}), ("keep", MESSAGES[0])])
def test_extra_columns_lets_such_a_message_through(policy, first):
    steps = [rowmill.validate(KEYED, extra_columns=policy)]
    assert rowmill.load(Bursts(MESSAGES[:1]), "out.jsonl", steps=steps).rejected == 0
    assert read_jsonl("out.jsonl") == [first]


@pytest.mark.parametrize(("setting", "rejected"), [("", 1), (", extra-columns: ignore", 0)])
def test_a_pipeline_file_rejects_such_a_message_unless_it_says_otherwise(broker, queue, setting, rejected):
    source = Rabbit(broker, queue)
    source.put([b'{"id": 1, "note": "x"}', b'{"id": 2}'])
    check = f"{{schema: {{fields: [{{name: id, type: integer}}]}}{setting}}}"
    write("p.yaml", f"source: {source.url}\nsteps:\n  - check: {check}\nsink: out.jsonl\n")
    assert rowmill.read_pipeline("p.yaml").run().rejected == rejected


def test_a_file_that_was_appended_is_known_whether_or_not_ignore_is_spelt_out():
    content, url = write("in.csv", "id,note\n1,x\n"), "sqlite:///shop.db?table=t"
    assert rowmill.load(content, url, schema=KEYED).delivered == 1
    assert rowmill.load(content, url, schema=KEYED, extra_columns="ignore").read == 0
