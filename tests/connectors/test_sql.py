import json
import signal
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import psycopg
import pytest

import rowmill
from tests.support.loopback import free_port, wait_until
from tests.support.running import files, read_jsonl, start, write
from tests.support.tables import in_sqlite, schema

KEYED = schema(primaryKey="id", id="integer", name="string")


def load(content, url, **settings):
    return rowmill.load(write("in.csv", content), url, **settings)


def fails(content, url, **settings):
    with pytest.raises(rowmill.RowmillError) as failure:
        load(content, url, **settings)
    assert "unexpected" not in str(failure.value)
    return str(failure.value)


def rows(db):
    return db.sql("SELECT * FROM t ORDER BY 1")


def numbered(count):
    return "id,name\n" + "".join(f"{n},x\n" for n in range(count))


EVERY_TYPE = schema(
    s="string",
    i="integer",
    f="number",
    m={"type": "number", "scale": 2},
    b="boolean",
    d="date",
    t="datetime",
    z="datetime",
    j="object",
)
EVERY_VALUE = "s,i,f,m,b,d,t,z,j\n00123,9007199254740993,0.1,12345678901234567.8,yes,"
EVERY_VALUE += '31.01.2026,2026-01-31 10:00,2026-01-31T10:00+02:00,"{""a"": 1}"\n'


def test_sqlite_gets_a_table_from_the_schema():
    load(EVERY_VALUE, "sqlite:///shop.db?table=t", schema=EVERY_TYPE)
    assert in_sqlite("SELECT * FROM t") == [
        (
            "00123",
            9007199254740993,
            0.1,
            "12345678901234567.80",
            1,
            "2026-01-31",
            "2026-01-31T10:00:00",
            "2026-01-31T10:00:00+02:00",
            '{"a":1}',
        )
    ]


def test_postgresql_gets_a_table_from_the_schema(pg):
    load(EVERY_VALUE, pg.url, schema=EVERY_TYPE)
    assert rows(pg) == [
        (
            "00123",
            9007199254740993,
            0.1,
            Decimal("12345678901234567.80"),
            True,
            date(2026, 1, 31),
            datetime(2026, 1, 31, 10),
            datetime(2026, 1, 31, 8, tzinfo=UTC),
            {"a": 1},
        )
    ]


def test_names_and_values_stay_text(db):
    names = ['a"; DROP TABLE t; --', "select", "50% ?", "é"]
    cells = ["\\.", "", "\\N", 'a\r\n"b",\t\'']
    url = f"{db.base}?table=my%20%22t%22%20%25s%3F"
    for _ in range(2):
        rowmill.load(write("in.jsonl", json.dumps(dict(zip(names, cells, strict=True)))), url)
    quoted = ", ".join('"{}"'.format(name.replace('"', '""')) for name in names)
    assert db.sql(f'SELECT {quoted} FROM "my ""t"" %s?"') == [tuple(cells)]
    rowmill.load([{"a": "\\."}, {"a": "after"}], db.url)
    assert len(rows(db)) == 2


@pytest.mark.parametrize("mode", ["append", "upsert", "replace"])
def test_an_existing_table_keeps_its_defaults_and_indexes(db, mode):
    db.sql("CREATE TABLE t (id integer PRIMARY KEY, full_name text, kind text DEFAULT 'new')")
    db.sql("CREATE UNIQUE INDEX by_name ON t (full_name)")
    report = load("Full Name,ID\na,1\na,2\n", f"{db.url}&mode={mode}", max_rejects=1)
    assert (rows(db), report.rejected) == ([(1, "a", "new")], 1)


@pytest.mark.parametrize("settings", [{}, {"rate": 20}])
def test_an_upsert_keeps_the_value_of_a_field_that_a_json_record_lacks(db, settings):
    db.sql("CREATE TABLE t (id integer PRIMARY KEY, a text, n integer DEFAULT 7)")
    load("id,a,n\n1,x,1\n2,y,2\n3,z,3\n", db.url)
    records = [{"id": 1, "A": "X"}, {"id": 2, "n": 20}, {"id": 3, "A": None}, {"id": 2, "n": "many"}]
    records += [{"id": 4, "A": "w"}, {"id": 2, "A": "Y"}, {"id": 1, "A": "XX"}]
    changes = write("in.jsonl", "\n".join(map(json.dumps, records)))
    report = rowmill.load(changes, f"{db.url}&mode=upsert", **settings)
    assert rows(db) == [(1, "XX", 1), (2, "Y", 20), (3, None, 3), (4, "w", 7)]
    assert (report.delivered, report.dropped, [each.line for each in report.reasons]) == (4, 2, [4])


def filling_n(row):
    row["n"] = row["n"] or (row["id"] == 3 and 30) or None


def with_a_twin(row):
    yield {**row, "id": row["id"] + 10}
    yield row


@pytest.mark.parametrize(
    ("settings", "n_of_3"),
    [
        ({}, 3),
        ({"extra_columns": "keep"}, 3),
        (
            {
                "steps": [
                    rowmill.rename({"a": "b"}),
                    rowmill.rename({"b": "A"}),
                    rowmill.select("id", "a", "n"),
                ]
            },
            3,
        ),
        ({"steps": [rowmill.apply(filling_n)]}, 30),
        ({"steps": [rowmill.rowfilter(with_a_twin)]}, 3),
        (
            {
                "steps": [
                    rowmill.apply(filling_n),
                    rowmill.validate(schema(id="integer", A="string", N="integer")),
                ]
            },
            30,
        ),
    ],
)
def test_a_schema_does_not_make_an_upsert_erase_what_a_record_lacks(db, settings, n_of_3):
    db.sql("CREATE TABLE t (id integer PRIMARY KEY, a text, n integer)")
    load("id,a,n\n1,x,1\n2,y,2\n3,z,3\n", db.url)
    records = [{"id": "bad"}, {"id": 1, "A": "X", "n": None}, {"id": 2, "n": 20}, {"id": 3, "a": None}]
    keeping = {"extra_columns": settings.get("extra_columns", "ignore")}
    check = rowmill.validate(schema(id="integer", a="string", n="integer"), **keeping)
    changes = write("in.jsonl", "\n".join(map(json.dumps, records)))
    report = rowmill.load(changes, f"{db.url}&mode=upsert", steps=[check, *settings.get("steps", ())])
    assert rows(db)[:3] == [(1, "X", None), (2, "y", 20), (3, None, n_of_3)] and report.rejected == 1


def test_text_is_cast_to_the_tables_types_without_guessing_or_rounding(db):
    db.sql("CREATE TABLE t (id integer, d date)")
    report = load("id,d\n1,31/01/2026\n2,03/04/2026\n1.5,\n4,\n", db.url)
    assert [(number, day and str(day)) for number, day in rows(db)] == [(1, "2026-01-31"), (4, None)]
    assert [each.line for each in report.reasons] == [3, 4]


def test_postgresql_rounds_and_shifts_nothing(pg):
    pg.sql("CREATE TABLE t (m numeric(5, 2), at timestamptz, u uuid)")
    report = load("m,at,u\n1.23,2026-01-31 10:00Z,\n1.239,,\n1234.5,,\n1,,nonsense\n", pg.url)
    assert rows(pg) == [(Decimal("1.23"), datetime(2026, 1, 31, 10, tzinfo=UTC), None)]
    assert [(each["line"], each["field"]) for each in read_jsonl(report.reject_file)] == [
        (3, "m"),
        (4, "m"),
        (5, "u"),
    ]


def test_a_row_that_the_database_refuses_is_a_reject_and_the_rest_go_on(db):
    db.sql("CREATE TABLE parents (name text PRIMARY KEY)")
    db.sql("INSERT INTO parents VALUES ('x'), ('two\nlines')")
    db.sql("CREATE TABLE t (id integer UNIQUE CHECK (id % 97 <> 50), name text NOT NULL REFERENCES parents)")
    content = numbered(1000).replace("\n3,x", '\n3,"two\nlines"').replace("\n700,x", "\n700,orphan") + "5,x\n"
    report = load(content, db.url)
    bad = [f"{n},x" for n in range(1000) if n % 97 == 50] + ["700,orphan", "5,x"]
    rejects = read_jsonl(report.reject_file)
    assert sorted(each["raw"] for each in rejects) == sorted(bad)
    assert all(content.splitlines()[each["line"] - 1] == each["raw"] for each in rejects)
    assert report.delivered == len(rows(db)) == 1001 - len(bad) and len(report.reasons) == 3


def test_a_tables_own_conflict_rule_cannot_swallow_a_row():
    in_sqlite("CREATE TABLE t (id integer UNIQUE ON CONFLICT IGNORE, name text)")
    assert load("id,name\n1,a\n1,b\n", "sqlite:///shop.db?table=t").rejected == 1
    in_sqlite("CREATE TRIGGER quiet BEFORE INSERT ON t BEGIN SELECT RAISE(IGNORE); END")
    assert "passed over 1 rows" in fails("id,name\n2,a\n", "sqlite:///shop.db?table=t")


def test_upsert_uses_the_primary_key_and_the_last_record_wins(db):
    load("id,name\n1,a\n2,b\n", f"{db.url}&mode=upsert", schema=KEYED)
    report = load("id,name\n2,c\n3,d\n2,e\n", f"{db.url}&mode=upsert")
    assert (report.delivered, report.dropped) == (2, 1)
    assert rows(db) == [(1, "a"), (2, "e"), (3, "d")]
    assert "lack id" in fails("name\nx\n", f"{db.url}&mode=upsert")
    assert "primaryKey" in fails("name\nx\n", f"{db.url}2&mode=upsert")


@pytest.mark.parametrize("emptying", ["DELETE FROM t", "DROP TABLE t"])
def test_a_table_that_was_emptied_has_had_no_input(db, emptying):
    load(numbered(2), db.url)
    db.sql(emptying)
    assert load(numbered(2), db.url).delivered == 2


def test_a_failed_run_stores_neither_rows_nor_hash(db):
    load("id,name\n9,z\n", db.url, schema=KEYED)
    content = "id,name\n1,a\nx,b\n"
    assert "--max-rejects" in fails(content, db.url, schema=KEYED, max_rejects="1%")
    assert rows(db) == [(9, "z")] and load(content, db.url, schema=KEYED).delivered == 1


def test_beside_another_sink_only_the_table_skips(db):
    load(numbered(2), db.url)
    report = load(numbered(2), [db.url, "out.jsonl"])
    assert [(each.delivered, each.dropped) for each in report.outputs] == [(0, 2), (2, 0)] and len(
        rows(db)
    ) == 2


def test_replace_refuses_to_shrink_by_more_than_half_or_to_lose_a_rejected_row(db):
    url = f"{db.url}&mode=replace"
    load(numbered(10), url, schema=KEYED)
    assert "from 10 rows to 4" in fails(numbered(4), ["out.jsonl", url]) and "out.jsonl" not in files()
    assert "--allow-shrink" in fails("", url)
    assert "would delete a row" in fails(numbered(9) + "x,y\n", url)
    assert len(rows(db)) == 10
    assert load(numbered(5), url).delivered == len(rows(db)) == 5
    assert load(numbered(1), url, allow_shrink=True).delivered == len(rows(db)) == 1


def test_replace_never_cascades_into_another_table(db):
    load(numbered(2), db.url, schema=KEYED)
    db.sql("CREATE TABLE lines (id bigint REFERENCES t ON DELETE CASCADE)")
    assert "would change lines" in fails(numbered(2), f"{db.url}&mode=replace")


def test_a_field_that_the_table_lacks_fails_the_run(db):
    db.sql("CREATE TABLE t (id integer, name text)")
    assert "no column nmae: did you mean name" in fails("id,nmae\n1,a\n", db.url)


def test_a_glob_that_matches_nothing_fails_and_makes_nothing():
    with pytest.raises(rowmill.RowmillError, match="no file matches"):
        rowmill.load("*.csv", "sqlite:///shop.db?table=t")
    fails("a,b\n1\n", "sqlite:///shop.db?table=t")
    assert files() == ["in.csv", "shop.rejects.jsonl"]


def test_two_runs_at_once_load_an_input_once(db):
    copies = [write(name, numbered(50_000)) for name in ("a.csv", "b.csv")]
    runs = [start("load", name, db.url, "--skip-loaded") for name in copies]
    assert [run.wait() for run in runs] == [0, 0] and db.sql("SELECT count(*) FROM t") == [(50_000,)]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_run_that_is_stopped_leaves_the_table_as_it_was(db, number):
    load(numbered(3), db.url, schema=KEYED)
    write("s.json", json.dumps(KEYED))
    process = start(
        "load", "-", f"{db.url}&mode=replace", "--format=csv", "--schema=s.json", "--max-rejects=1"
    )
    process.stdin.write(f"{numbered(50)}bad,x\n".encode())
    process.stdin.flush()
    wait_until(lambda: any(name.endswith("rejects.jsonl") for name in files()))
    process.send_signal(number)
    assert process.wait(20) != 0 and len(rows(db)) == 3


def test_a_locked_table_is_waited_for_but_not_for_ever(db):
    load(numbered(1), db.url)
    is_sqlite = db.base.startswith("sqlite")
    with closing(sqlite3.connect("shop.db") if is_sqlite else psycopg.connect(db.base)) as other:
        other.execute("BEGIN IMMEDIATE" if is_sqlite else "LOCK t")
        assert "locked" in fails(numbered(2), db.url, timeout=0.5)


def test_a_table_in_a_schema_keeps_its_grants_and_a_limited_user_can_load(pg, queue, monkeypatch):
    pg.sql(
        f"CREATE SCHEMA {queue}; CREATE TABLE {queue}.t (id int, name text); "
        f"CREATE USER {queue} PASSWORD 'S3/CRET'"
    )
    pg.sql(f"GRANT USAGE ON SCHEMA {queue} TO {queue}; GRANT INSERT ON {queue}.t TO {queue}")
    load(numbered(2), f"{pg.base}?table={queue}.T&mode=replace")
    url = pg.base.replace("test@", f"{queue}@") + f"?table={queue}.t&sslmode=disable"
    message = fails(numbered(3), url.replace("@", ":S3CRET@"))
    assert "password authentication failed" in message and "S3CRET" not in message
    monkeypatch.setenv("PGPASSWORD", "S3/CRET")
    assert "--reload does without" in fails(numbered(3), url)
    load(numbered(3), url, reload=True)
    assert pg.sql(f"SELECT count(*) FROM {queue}.t") == [(5,)]


def test_mistakes_in_a_url_are_named(pg):
    assert "needs table" in fails("a\n1\n", "sqlite:///shop.db")
    assert "did you mean table" in fails("a\n1\n", f"{pg.base}?tabel=t")
    assert "mode" in fails("a\n1\n", f"{pg.url}&mode=merge")
    assert "63 bytes" in fails(f"{'a' * 64}\n1\n", pg.url)
    assert "gave up" in fails("a\n1\n", f"postgresql://127.0.0.1:{free_port()}/d?table=t", timeout=0.5)
    Path("shop.db").write_text("not a database, but long enough to be read as one")
    assert "not a database" in fails("a\n1\n", "sqlite:///shop.db?table=t")


def test_upsert_takes_many_repeated_keys_and_falls_back_on_a_refusal(db):
    db.sql("CREATE TABLE t (id integer PRIMARY KEY, name text CHECK (name <> 'v7'))")
    report = load("id,name\n" + "".join(f"{n // 2},v{n}\n" for n in range(40_000)), f"{db.url}&mode=upsert")
    assert (report.delivered, report.dropped, report.rejected) == (20_000, 19_999, 1)
    assert (len(rows(db)), rows(db)[2:4]) == (20_000, [(2, "v5"), (3, "v6")])


def test_mixed_json_is_cast_to_an_existing_tables_types(db):
    db.sql("CREATE TABLE t (id integer, name text)")
    rowmill.load(write("in.jsonl", '{"id":1,"name":"a"}\n{"id":"2","name":5}'), db.url)
    assert rows(db) == [(1, "a"), (2, "5")]


def test_a_column_that_the_header_lacks_is_left_as_it_is(db):
    db.sql("CREATE TABLE t (id integer PRIMARY KEY, name text DEFAULT 'new')")
    db.sql("INSERT INTO t VALUES (1, 'old')")
    load("id\n1\n2\n", f"{db.url}&mode=upsert", schema=KEYED, allow_missing=True)
    assert rows(db) == [(1, "old"), (2, "new")]


@pytest.mark.parametrize(
    ("declared", "good", "bad"),
    [
        ("money", "1.5", "0.239"),
        ("real", "0.1", "123456.789"),
        ("timestamp(0)", "2026-01-31 10:00", "2026-01-31 23:59:59.9"),
        ("date[]", "{2026-04-03}", "{03/04/2026}"),
    ],
)
def test_postgresql_is_not_left_to_round_or_guess(pg, declared, good, bad):
    pg.sql(f"CREATE TABLE t (n text, a {declared})")
    assert load(f"n,a\nx,{good}\ny,{bad}\nz,{good}\n", pg.url).rejected == 1
    assert pg.sql("SELECT n FROM t") == [("x",), ("z",)]


def test_sqlite_is_not_left_to_make_numbers_of_text():
    in_sqlite("CREATE TABLE t (a STRING)")
    assert load("a\nx\n00123\n12\n", "sqlite:///shop.db?table=t").rejected == 1
    assert in_sqlite("SELECT a FROM t") == [("x",), (12,)]


def test_replace_lets_a_deferred_foreign_key_wait(db):
    load(numbered(2), db.url, schema=KEYED)
    db.sql("CREATE TABLE lines (id bigint REFERENCES t DEFERRABLE INITIALLY DEFERRED)")
    db.sql("INSERT INTO lines VALUES (1)")
    assert load(numbered(3), f"{db.url}&mode=replace").delivered == 3
    assert "foreign key" in fails("id,name\n5,a\n6,b\n", f"{db.url}&mode=replace").lower()


def test_the_first_loads_of_two_tables_may_overlap(pg):
    write("in.csv", numbered(20))
    first = start("load", "in.csv", pg.url, "--rate", 10)
    wait_until(lambda: pg.sql("SELECT 1 FROM pg_stat_activity WHERE backend_xid IS NOT NULL"))
    assert rowmill.load("in.csv", f"{pg.base}?table=other").delivered == 20 and first.wait() == 0


def test_the_first_run_may_load_two_tables(pg):
    assert load(numbered(3), [pg.url, f"{pg.base}?table=other"], timeout=3).delivered == 3


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("in.csv", "id,low\n1,50\n2,500\n3,0\n"),
        ("in.jsonl", '\n{"id":1,"low":50}\n{"id":2,"low":500}\n{"id":3,"low":0}\n{"id":2,"name":"b"}'),
    ],
)
def test_an_upsert_is_checked_with_the_stored_values_of_the_columns_that_it_lacks(db, name, changes):
    columns = "id integer PRIMARY KEY, name text NOT NULL, low integer, high integer DEFAULT 10"
    db.sql(f"CREATE TABLE t ({columns}, CHECK (low <= high))")
    load("id,name,low,high\n1,a,1,100\n2,b,2,100\n", db.url)
    report = rowmill.load(write(name, changes), f"{db.url}&mode=upsert")
    assert rows(db) == [(1, "a", 50, 100), (2, "b", 2, 100)]
    reasons = {each["line"]: each["reason"].lower() for each in read_jsonl(report.reject_file)}
    assert list(reasons) == [3, 4] and "check" in reasons[3] and "not null" in reasons[4]
    assert load("id,name,low\n3,c,5\n4,d,11\n", f"{db.url}&mode=upsert").rejected == 1
    assert rows(db)[2:] == [(3, "c", 5, 10)]


@pytest.mark.parametrize(
    "inputs",
    [
        {"in.jsonl": '{"name":"keyless"}\n{"id":1,"name":"a"}'},
        {"in.csv": "id,name\n,keyless\n1,a\n"},
        {"first.csv": "name\nkeyless\n", "second.csv": "id,name\n1,a\n"},
    ],
)
def test_an_upsert_rejects_a_record_without_its_key(db, inputs):
    db.sql("CREATE TABLE t (id integer PRIMARY KEY, name text)")
    report = rowmill.load([write(*each) for each in inputs.items()], f"{db.url}&mode=upsert")
    assert (rows(db), report.delivered) == ([(1, "a")], 1)
    (reject,) = read_jsonl(report.reject_file)
    assert reject["field"] == "id" and "keyless" in reject["raw"]


@pytest.mark.parametrize(
    "step", [rowmill.rename({"old_name": "label"}), rowmill.select("id", "OldName")], ids=["rename", "select"]
)
def test_a_column_that_the_header_lacks_is_left_as_it_is_under_a_new_name(db, step):
    db.sql("CREATE TABLE t (id integer PRIMARY KEY, label text, old_name text)")
    db.sql("INSERT INTO t VALUES (1, 'kept', 'kept')")
    check = rowmill.validate(schema(id="integer", old_name="string"), allow_missing=True)
    assert load("id\n1\n", f"{db.url}&mode=upsert", steps=[check, step]).delivered == 1
    assert rows(db) == [(1, "kept", "kept")]


def test_upserted_records_with_different_fields_find_the_parents_that_came_before_them(db):
    db.sql("CREATE TABLE t (id integer PRIMARY KEY, parent integer REFERENCES t (id), name text)")
    records = [{"id": n, "parent": n - 1 or None} | ({"name": "odd"} if n % 2 else {}) for n in range(1, 7)]
    report = rowmill.load([*records, {"id": 7, "parent": 99}], f"{db.url}&mode=upsert")
    assert [row[0] for row in rows(db)] == [1, 2, 3, 4, 5, 6]
    assert [(each.line, each.count) for each in report.reasons] == [(7, 1)]


def test_two_fields_for_one_column_are_both_named(db):
    db.sql("CREATE TABLE t (id integer, name text)")
    with pytest.raises(rowmill.RowmillError, match=r"id and ID are both its column id\. Spell"):
        rowmill.load([{"id": 1}, {"ID": 2}], db.url)
