"""In an upsert the last record of a key wins, and a field that a record lacks keeps its value."""

import json

import pytest

import rowmill
from tests.support.bursts import Bursts, rejected_lines
from tests.support.running import balances, read_jsonl, write
from tests.support.tables import in_sqlite, schema

UNIQUE = {"type": "string", "constraints": {"unique": True}}
KEYED = schema(primaryKey="id", id="integer", v="string")
SQLITE = "sqlite:///shop.db?table=t&mode=upsert"


def rows(db):
    return db.sql("SELECT * FROM t ORDER BY 1")


def jsonl(*records):
    return write("in.jsonl", "\n".join(map(json.dumps, records)))


@pytest.mark.parametrize(
    "checked",
    [None, KEYED, schema(id=UNIQUE | {"type": "integer"}, v="string")],
    ids=["none", "key", "unique"],
)
def test_the_last_record_wins_across_inputs_and_the_earlier_are_dropped(db, checked):
    db.sql("CREATE TABLE t (id integer PRIMARY KEY, v text)")
    inputs = [write("a.csv", "id,v\n1,10\n2,20\n1,50\n"), write("b.csv", "id,v\n01,99\n")]
    report = rowmill.load(inputs, f"{db.url}&mode=upsert", schema=checked)
    assert rows(db) == [(1, "99"), (2, "20")]
    assert (report.exit_code, report.delivered, report.dropped) == (0, 2, 2)


def test_the_last_record_wins_in_a_table_that_the_run_creates(db):
    report = rowmill.load(write("a.csv", "id,v\n1,10\n1,99\n"), f"{db.url}&mode=upsert", schema=KEYED)
    assert (rows(db), report.exit_code, report.dropped) == ([(1, "99")], 0, 1)


def test_an_update_in_a_later_commit_is_delivered(db):
    queue = Bursts([{"id": 1, "v": "a"}, {"id": 1, "v": "b"}], [{"id": 1, "v": "c"}])
    report = rowmill.load(queue, f"{db.url}&mode=upsert", schema=KEYED, follow=True)
    assert (rows(db), report.delivered, report.dropped, report.rejected) == ([(1, "c")], 2, 1, 0)


def test_a_unique_field_may_repeat_only_within_one_row(db):
    db.sql("CREATE TABLE t (id integer PRIMARY KEY, v text)")
    content = "id,v\n1,a\n1,a\n2,a\n1,b\n3,a\n"
    checked = schema(primaryKey="id", id="integer", v=UNIQUE)
    report = rowmill.load(write("a.csv", content), f"{db.url}&mode=upsert", schema=checked)
    assert (rows(db), rejected_lines(report)) == ([(1, "b"), (3, "a")], [4])
    assert report.reasons[0].detail == '"a" is also at line 3'


def test_a_followed_upsert_keeps_no_keys_from_earlier_commits():
    in_sqlite("CREATE TABLE t (id integer PRIMARY KEY, v text)")
    queue = Bursts([{"id": 1, "v": "a"}], [{"id": 2, "v": "a"}, {"id": 3, "v": "a"}])
    checked = schema(primaryKey="id", id="integer", v=UNIQUE)
    assert rejected_lines(rowmill.load(queue, SQLITE, schema=checked, follow=True)) == [3]


def test_the_other_sinks_of_an_upserting_run_get_no_repeated_key():
    outputs = [SQLITE, "out.jsonl", "sqlite:///log.db?table=t"]
    steps = [rowmill.validate(KEYED), rowmill.filter("id < 3")]
    report = rowmill.load(write("a.csv", "id,v\n3,x\n1,10\n2,20\n1,99\n"), outputs, steps=steps)
    assert in_sqlite("SELECT * FROM t") == [(1, "99"), (2, "20")]
    assert read_jsonl("out.jsonl") == [{"id": 1, "v": "10"}, {"id": 2, "v": "20"}]
    assert [(each.delivered, each.rejected) for each in report.outputs] == [(2, 0), (2, 1), (2, 1)]
    assert all(map(balances, report.outputs))


def test_a_check_that_served_an_upsert_rejects_repeats_in_the_next_run():
    steps, content = [rowmill.validate(KEYED)], write("a.csv", "id,v\n1,10\n1,99\n")
    assert rowmill.load(content, SQLITE, steps=steps).rejected == 0
    assert rowmill.load(content, "out.jsonl", steps=steps).rejected == 1


def test_the_last_record_wins_when_only_the_database_finds_the_keys_equal(pg):
    pg.sql("CREATE TABLE t (id uuid PRIMARY KEY, v text)")
    key = "abcdef00-0000-0000-0000-000000000000"
    rowmill.load(write("a.csv", f"id,v\n{key},1\n{key.upper()},2\n{key},3\n"), f"{pg.url}&mode=upsert")
    assert pg.sql("SELECT v FROM t") == [("3",)]


def popping(row):
    row["email"] = row.pop("mail")
    row["tel"] = row.pop("phone")


def cleaning(row):
    mail = row.pop("mail")
    row["email"] = mail.lower() if mail else None
    phone = row.pop("phone")
    row["tel"] = phone


def building(row):
    return {"id": row["id"], "tel": row["phone"], "email": row.get("mail")}


def renaming(row):
    return {{"mail": "email", "phone": "tel"}.get(name, name): value for name, value in row.items()}


def spreading(row):
    yield {**row, "email": row["mail"], "tel": row["phone"]}


def copying(row):
    row["email"], row["tel"] = row.pop("mail"), row.pop("phone")


KEEPING = rowmill.select("id", "email", "tel")
CHECK = rowmill.validate(schema(id="integer", mail="string", phone="string"))


@pytest.mark.parametrize(
    "steps",
    [
        *([CHECK, rowmill.apply(each)] for each in (popping, cleaning, building, renaming)),
        [CHECK, rowmill.rowfilter(spreading), KEEPING],
        [CHECK, rowmill.derive(email="lower(mail)", tel="phone"), KEEPING],
        [rowmill.derive(email="lower(mail)", tel="phone"), KEEPING],
    ],
    ids=["pop", "variables", "literal", "items", "rowfilter", "derive", "derive without a check"],
)
def test_a_lacking_field_keeps_its_value_through_steps_and_a_null_erases_it(steps):
    in_sqlite("CREATE TABLE t (id integer PRIMARY KEY, email text, tel text)")
    in_sqlite("INSERT INTO t VALUES (1, 'e', 't'), (2, 'e', 't'), (3, 'e', 't'), (4, 'e', 't')")
    changes = jsonl({"id": 1}, {"id": 2, "mail": None}, {"id": 3, "phone": None}, {"id": 4, "mail": "new"})
    assert rowmill.load(changes, SQLITE, steps=steps).rejected == 0
    assert in_sqlite("SELECT * FROM t") == [(1, "e", "t"), (2, None, "t"), (3, "e", None), (4, "new", "t")]


def erasing(row):
    row["mail"] = None


@pytest.mark.parametrize(
    "step", [rowmill.apply(erasing), rowmill.derive(mail="NULL")], ids=["apply", "derive"]
)
def test_a_null_that_a_step_spells_out_erases_a_field_that_the_record_lacked(step):
    in_sqlite("CREATE TABLE t (id integer PRIMARY KEY, mail text, phone text)")
    in_sqlite("INSERT INTO t VALUES (1, 'e', 't')")
    rowmill.load(jsonl({"id": 1}), SQLITE, steps=[CHECK, step])
    assert in_sqlite("SELECT * FROM t") == [(1, None, "t")]


def swapping(row):
    mail, phone = row.pop("mail"), row.pop("phone")
    row["tel"] = phone
    row["email"] = mail


@pytest.mark.parametrize("function", [swapping, copying])
def test_a_null_that_may_or_may_not_stand_for_a_lacking_field_is_a_reject(function):
    in_sqlite("CREATE TABLE t (id integer PRIMARY KEY, email text, tel text)")
    in_sqlite("INSERT INTO t VALUES (1, 'e', 't'), (2, 'e', 't')")
    report = rowmill.load(
        jsonl({"id": 1, "mail": "e"}, {"id": 2, "phone": None}),
        SQLITE,
        steps=[CHECK, rowmill.apply(function)],
    )
    assert (in_sqlite("SELECT * FROM t"), rejected_lines(report)) == ([(1, "e", "t"), (2, "e", "t")], [2])
    assert "before the check" in report.reasons[0].kind


def test_a_column_that_the_header_lacks_keeps_its_value_through_python():
    in_sqlite("CREATE TABLE t (id integer PRIMARY KEY, email text, tel text)")
    in_sqlite("INSERT INTO t VALUES (1, 'e', 't')")
    check = rowmill.validate(schema(id="integer", mail="string", phone="string"), allow_missing=True)
    rowmill.load(write("a.csv", "id,phone\n1,\n"), SQLITE, steps=[check, rowmill.apply(popping)])
    assert in_sqlite("SELECT * FROM t") == [(1, "e", None)]


@pytest.mark.parametrize("checked", [None, schema(v="string", kind="string")], ids=["no schema", "schema"])
def test_an_appended_record_gets_the_default_of_a_field_that_it_lacks(db, checked):
    serial = "integer PRIMARY KEY" if db.base.startswith("sqlite") else "serial"
    db.sql(f"CREATE TABLE t (n {serial}, v text CHECK (v <> 'bad'), kind text DEFAULT 'new')")
    records = [{"v": "it's \\ 50%"}, {"v": "b", "kind": None}, {"v": "c"}, {"kind": "old"}, {"v": "bad"}]
    report = rowmill.load(jsonl(*records), db.url, schema=checked)
    assert [row[1:] for row in rows(db)] == [("it's \\ 50%", "new"), ("b", None), ("c", "new"), (None, "old")]
    assert rejected_lines(report) == [5]


def test_fields_that_enrich_adds_by_a_lacking_key_keep_their_values():
    in_sqlite("CREATE TABLE t (id integer PRIMARY KEY, code text, city text)")
    in_sqlite("INSERT INTO t VALUES (1, 'a', 'Oslo'), (2, 'a', 'Oslo')")
    step = rowmill.enrich(write("cities.csv", "code,city\na,Oslo\n"), key="code", on="code")
    rowmill.load(jsonl({"id": 1}, {"id": 2, "code": None}), SQLITE, steps=[step])
    assert in_sqlite("SELECT * FROM t") == [(1, "a", "Oslo"), (2, None, None)]


def test_the_search_for_refused_rows_does_not_fill_the_stage_with_dead_ones(pg):
    """Every attempt scans the stage, so its dead rows would make the search take quadratic time."""
    pg.sql("""
        CREATE FUNCTION stage_bytes() RETURNS numeric LANGUAGE sql AS $$
            SELECT sum(pg_relation_size(oid)) FROM pg_class WHERE relnamespace = pg_my_temp_schema() $$;
        CREATE TABLE t (id integer PRIMARY KEY, v integer CHECK (v > 0), staged numeric);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$
            BEGIN IF NEW.id % 500 = 1 THEN NEW.staged = stage_bytes(); END IF; RETURN NEW; END $$;
        CREATE TRIGGER noting BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION note()""")
    content = "id,v\n" + "".join(f"{n},{n % 500}\n" for n in range(1, 4000))
    report = rowmill.load(write("a.csv", content), f"{pg.url}&mode=upsert")
    assert (report.delivered, report.rejected) == (3992, 7)
    (first,), *_, (last,) = pg.sql("SELECT staged FROM t WHERE staged IS NOT NULL ORDER BY id")
    assert last < first
