"""MySQL as a sink. The server's defaults are lax: no strict mode, latin1, MyISAM, and a zone of +09:00."""

import json
import signal
import socket
import threading
from contextlib import closing
from datetime import date, datetime, timedelta
from decimal import Decimal

import polars as pl
import pytest
import trustme
from hypothesis import given, settings
from hypothesis import strategies as st

import rowmill
from rowmill.connectors.sql.mysql import values
from rowmill.connectors.sql.mysql.columns import Column
from tests.connectors.test_sql import EVERY_TYPE, EVERY_VALUE, KEYED, fails, load, numbered, rows
from tests.support.loopback import free_port, wait_until
from tests.support.mariadb import MariaDB
from tests.support.running import read_jsonl, start, write
from tests.support.tables import schema

LENIENT = {"max_rejects": "100%"}
STAGE = "_rowmill_new_59053f4e81f9cedb4a67cbd5c9d6b6ef"


def reasons(report):
    rejects = read_jsonl(report.reject_file) if report.rejected else []
    return {each["line"]: each["reason"] for each in rejects}


def tables(my):
    return {name for (name,) in my.sql("SHOW TABLES")} - {"_rowmill_loads"}


def test_a_new_table_has_the_schemas_types(my):
    load(EVERY_VALUE, my.url, schema=EVERY_TYPE)
    ((*flat, nested),) = rows(my)
    times = [date(2026, 1, 31), datetime(2026, 1, 31, 10), datetime(2026, 1, 31, 8)]
    assert flat == ["00123", 9007199254740993, 0.1, Decimal("12345678901234567.8"), 1, *times]
    assert json.loads(nested) == {"a": 1}
    created = my.sql("SHOW CREATE TABLE t")[0][1]
    assert "InnoDB" in created and "utf8mb4" in created and "rowmill: times in UTC" in created


def test_append_skips_what_the_table_has_had_and_adds_what_is_new(my):
    counts = [load(numbered(size), my.url).delivered for size in (3, 3, 5)]
    assert counts == [3, 0, 2] and len(rows(my)) == 5


@settings(max_examples=10)
@given(st.lists(st.text("a'\"\\%?_\0\n\r\x1a é🌾);-", min_size=1), min_size=1), st.binary())
def test_text_and_bytes_are_stored_as_they_are(my, texts, blob):
    my.sql("CREATE OR REPLACE TABLE t (n int, s text CHARSET utf8mb4, b blob)")
    rowmill.load([{"n": n, "s": text, "b": blob} for n, text in enumerate(texts)], my.url)
    assert rows(my) == [(n, text, blob) for n, text in enumerate(texts)]


CHANGED_SILENTLY = [
    ("decimal(5,2)", "1.23", Decimal("1.23"), ["1.239", "1000"]),
    ("decimal(65,2)", "9" * 60 + ".5", Decimal("9" * 60 + ".5"), ["1.239", "1x", "1." + "0" * 90 + "1"]),
    ("int", "7", 7, ["1.5", "2147483648"]),
    ("bigint unsigned", str(2**64 - 1), 2**64 - 1, ["-1", "1.5", str(2**64)]),
    ("tinyint(1)", "true", 1, ["0.5", "200", "maybe"]),
    ("tinyint(1)", "2", 2, []),
    ("bit(6)", "5", b"\x05", ["64", "-1"]),
    ("bit(1)", "false", b"\x00", ["2", "x"]),
    ("year", "1999", 1999, ["99", "1900"]),
    ("float", "0.1", 0.1, ["16777217", "1e39", "NaN"]),
    ("double", "1e-300", 1e-300, ["Infinity"]),
    ("double(6,2)", "1.25", 1.25, ["1.255"]),
    ("datetime", "2026-01-31 10:00:00", datetime(2026, 1, 31, 10), ["2026-01-31 10:00:00.5", "0000-00-00"]),
    ("datetime(3)", "2026-01-31 10:00:00.123", datetime(2026, 1, 31, 10, 0, 0, 123000),
     ["2026-01-31T10:00Z"]),
    ("timestamp NULL", "2026-01-31T10:00+02:00", datetime(2026, 1, 31, 8),
     ["2026-01-31 10:00", "1960-01-01T00:00Z"]),
    ("timestamp NOT NULL", "2026-01-31T10:00Z", datetime(2026, 1, 31, 10), [""]),
    ("date", "2026-01-31", date(2026, 1, 31), ["2026-02-30", "03/04/2024", "2026-01-31 10:00"]),
    ("time", "-100:30:00", -timedelta(hours=100.5), ["1230", "10:00:00.5", "839:00:00"]),
    ("char(3)", "ab", "ab", ["ab ", "abcd"]),
    ("varchar(3)", "ab ", "ab ", ["abc ", "abcd"]),
    ("tinytext", "a", "a", ["a" * 255 + " "]),
    ("binary(2)", "ab", b"ab", ["a"]),
    ("enum('a','it''s','b\\\\c')", "b\\c", "b\\c", ["A", "1", "a ", "z"]),
    ("set('a','b')", "a,b", "a,b", ["A", "3", "a,z", "a,a"]),
    ("text CHARSET latin1", "é", "é", ["雪"]),
    ("text CHARSET utf8mb3", "雪", "雪", ["🌾"]),
    ("json", "[1]", "[1]", ["{"]),
    ("int AUTO_INCREMENT UNIQUE", "0", 0, []),
]  # fmt: skip


@pytest.mark.parametrize(
    ("declared", "good", "stored", "bad"), CHANGED_SILENTLY, ids=lambda each: str(each)[:20]
)
def test_a_value_that_its_column_would_change_is_a_reject(my, declared, good, stored, bad):
    my.sql(f"CREATE TABLE t (n int, v {declared})")
    lines = "".join(f'{n},"{text}"\n' for n, text in enumerate([*bad, good]))
    report = load(f"n,v\n{lines}", my.url, **LENIENT)
    assert rows(my) == [(len(bad), stored)]
    assert sorted(reasons(report)) == list(range(2, len(bad) + 2))


def test_numbers_that_mysqls_own_json_would_round_are_found():
    texts = pl.Series(
        [f"[{2**64 - 1}, 0.1]", f"[{2**64 + 1}]", '"0.1234567890123456789"', "0.1234567890123456789"]
    )
    assert sorted(values.fit("j", texts, Column("json"), parses_json=True)[1]) == [1, 3]


def test_rows_that_the_table_refuses_are_rejects_and_the_rest_go_on(my):
    my.sql(
        "CREATE TABLE p (id int PRIMARY KEY)",
        "INSERT INTO p VALUES (1)",
        "CREATE TABLE t (id int PRIMARY KEY CHECK (id <> 300), p int NOT NULL, "
        "FOREIGN KEY (p) REFERENCES p (id))",
        "CREATE TRIGGER no BEFORE INSERT ON t FOR EACH ROW "
        "IF new.id = 400 THEN SIGNAL SQLSTATE '45000'; END IF",
    )
    odd = {100: "99,1", 200: "200,2", 250: "250,"}
    report = load("id,p\n" + "".join(odd.get(n, f"{n},1") + "\n" for n in range(500)), my.url, **LENIENT)
    assert {line - 2: text.partition("refused it: ")[2] for line, text in reasons(report).items()} == {
        100: "unique violation",
        200: "foreign key violation",
        250: "not null violation",
        300: "check violation",
        400: "error 1644",
    }
    assert len(rows(my)) == report.delivered == 495


def test_a_row_past_max_allowed_packet_is_a_reject(my):
    sizes = [3 << 20, 5 << 20, 3 << 20]
    report = rowmill.load([{"n": n, "s": "x" * size} for n, size in enumerate(sizes)], my.url, **LENIENT)
    assert my.sql("SELECT n, length(s) FROM t") == [(0, sizes[0]), (2, sizes[2])]
    assert "max_allowed_packet" in reasons(report)[2]


def test_a_json_record_without_a_field_gets_its_default(my):
    my.sql("CREATE TABLE t (id int, n int DEFAULT 5)")
    rowmill.load(write("in.jsonl", '{"id": 1}\n{"id": 2, "n": null}\n'), my.url)
    assert rows(my) == [(1, 5), (2, None)]


def test_upsert_never_overwrites_a_row_with_another_key(my):
    my.sql(
        "CREATE TABLE t (id varchar(9) PRIMARY KEY, mail varchar(9) UNIQUE, n int)",
        "INSERT INTO t VALUES ('a', 'x', 0), ('b', 'y', 0)",
    )
    report = load(
        'id,mail,n\nc,x,1\nA,p,2\n"a ",q,3\nb,x,4\nb,z,5\nd,w,6\n', f"{my.url}&mode=upsert", **LENIENT
    )
    assert rows(my) == [("a", "x", 0), ("b", "z", 5), ("d", "w", 6)]
    assert sorted(reasons(report)) == [2, 3, 4]
    assert all("would overwrite a row that has another key" in text for text in reasons(report).values())


def test_upsert_keeps_the_required_columns_that_the_input_lacks(my):
    my.sql(
        "CREATE TABLE t (id int PRIMARY KEY, a int NOT NULL, b int)",
        "INSERT INTO t VALUES (1, 7, 0), (2, 8, 0)",
    )
    report = load("id,b\n1,1\n2,0\n3,1\n", f"{my.url}&mode=upsert", **LENIENT)
    assert rows(my) == [(1, 7, 1), (2, 8, 0)] and list(reasons(report)) == [4]


def test_text_keys_of_a_new_table_differ_by_case_and_spaces(my):
    keys = ["a", "A", "a ", "á", "k" * 300]
    keyed = schema(primaryKey=["x", "y", "n"], x="string", y="string", n="integer")
    rowmill.load([{"x": key, "y": key, "n": 1} for key in keys], f"{my.url}&mode=upsert", schema=keyed)
    assert sorted(key for key, _, _ in rows(my)) == sorted(keys)


def test_replace_shows_the_old_rows_until_it_commits(my):
    load(numbered(2), my.url)
    assert "would shrink" in fails("id,name\n", f"{my.url}&mode=replace", schema=KEYED)
    fails("id,name\n7,a\nx,b\n", f"{my.url}&mode=replace", schema=KEYED)
    assert rows(my) == [(0, "x"), (1, "x")]
    load("id,name\n7,a\n", f"{my.url}&mode=replace")
    assert rows(my) == [(7, "a")]


def test_replace_is_refused_if_it_would_cascade(my):
    my.sql(
        "CREATE TABLE t (id int PRIMARY KEY, name text)",
        "CREATE TABLE c (id int, FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE)",
    )
    assert "would change c" in fails(numbered(1), f"{my.url}&mode=replace")


def test_replace_empties_a_table_that_refers_to_itself(my):
    my.sql(
        "CREATE TABLE t (id int PRIMARY KEY, p int, FOREIGN KEY (p) REFERENCES t (id))",
        "INSERT INTO t VALUES (2, NULL), (3, 2), (1, 3)",
    )
    load("id,p\n7,\n8,7\n", f"{my.url}&mode=replace&charset=utf8mb4")
    assert rows(my) == [(7, None), (8, 7)]


def test_a_failed_run_creates_no_table_and_commits_no_other(my):
    my.sql("CREATE TABLE a (id int, name text)")
    sinks = [f"{my.base}?table=a", f"{my.base.replace('mysql:', 'mariadb:')}?table=b"]
    fails("id,name\n1,a\nx,b\n", sinks, schema=KEYED, max_rejects=0)
    assert tables(my) == {"a"} and my.sql("SELECT * FROM a") == []
    load(numbered(2), sinks)
    assert tables(my) == {"a", "b"} and len(my.sql("SELECT * FROM a UNION ALL SELECT * FROM b")) == 4


def test_a_killed_first_load_leaves_no_table_and_the_next_clears_up(my):
    write("s.json", json.dumps(KEYED))
    with start("load", "-", f"{my.url}&mode=replace", "--format", "csv", "--schema", "s.json") as run:
        run.stdin.write(numbered(200_000).encode())
        run.stdin.flush()
        wait_until(lambda: tables(my))
        run.send_signal(signal.SIGKILL)
    assert tables(my) == {STAGE}
    load("other\n1\n", my.url)
    assert tables(my) == {"t"} and rows(my) == [(1,)]


def test_a_stopped_run_does_not_leave_its_statement_running(my):
    my.sql(
        "CREATE TABLE t (id int, name text)",
        "CREATE TRIGGER busy BEFORE INSERT ON t FOR EACH ROW LOOP DO sleep(0.1); END LOOP",
    )
    others = "SELECT info FROM information_schema.processlist WHERE db = 'test' AND id <> connection_id()"
    with start("load", write("in.csv", numbered(1)), my.url) as run:
        wait_until(lambda: ("DO sleep(0.1)",) in my.sql(others))
        run.send_signal(signal.SIGTERM)
    wait_until(lambda: not my.sql(others))
    assert rows(my) == []


def test_a_load_that_committed_before_the_server_crashed_gets_its_name(my):
    load(numbered(2), my.url)
    my.sql(f"RENAME TABLE t TO {STAGE}")
    assert load(numbered(2), my.url).delivered == 0
    assert tables(my) == {"t"} and len(rows(my)) == 2


def test_a_second_load_waits_for_its_own_table_only(my):
    for table in "tu":
        load(numbered(1), f"{my.base}?table={table}")
    my.sql("DELETE FROM u")
    is_loading, may_end = threading.Event(), threading.Event()

    def pause(row):
        is_loading.set()
        may_end.wait(30)
        yield row

    arguments = {"source": write("first.csv", "id,name\n5,y\n"), "steps": [rowmill.rowfilter(pause)]}
    first = threading.Thread(target=lambda: rowmill.load(arguments.pop("source"), my.url, **arguments))
    first.start()
    try:
        assert is_loading.wait(30)
        assert "kept it locked" in fails(numbered(3), my.url, timeout=0.2)
        assert load(numbered(3), f"{my.base}?table=u", timeout=1).delivered == 3
    finally:
        may_end.set()
        first.join()
    assert rows(my) == [(0, "x"), (5, "y")]


def test_a_column_takes_the_kind_of_its_first_time_in_a_later_run(my):
    times = schema(id="integer", at="datetime")
    load("id,at\n1,\n", my.url, schema=times)
    load("id,at\n2,2050-01-31T10:00+02:00\n", f"{my.url}&mode=append", schema=times)
    report = load("id,at\n3,2026-01-31 10:00\n", my.url, schema=times, **LENIENT)
    assert rows(my) == [(1, None), (2, datetime(2050, 1, 31, 8))] and report.rejected == 1


@pytest.mark.parametrize(
    ("made", "cause"),
    [("TABLE t (id int, name text) ENGINE = MyISAM", "cannot undo"), ("VIEW t AS SELECT 1 id", "is a view")],
)
def test_what_has_no_transactions_is_refused(my, made, cause):
    my.sql(f"CREATE {made}")
    assert cause in fails(numbered(1), my.url)


def test_names_are_quoted_and_never_cut(my):
    names = ['a"b', "c`d", "50%s?", "é" * 64, "select"]
    for mode in ("append", "upsert"):
        keyed = schema(primaryKey='a"b', **dict.fromkeys(names, "integer"))
        given = write("in.jsonl", json.dumps(dict.fromkeys(names, 1)))
        rowmill.load(given, f"{my.base}?table=x%22%60%25%3F{'y' * 59}&mode={mode}", schema=keyed)
    (table,) = tables(my)
    assert table == 'x"`%?' + "y" * 59
    assert [each[0] for each in my.sql(f"SHOW COLUMNS FROM `{table.replace('`', '``')}`")] == names
    assert "over 64 characters" in fails("x" * 65 + "\n1\n", my.url)
    assert "over 64 characters" in fails("x\n1\n", my.url + "t" * 64)


def test_a_user_who_could_not_rename_a_new_table_commits_nothing(my):
    my.sql(
        "CREATE TABLE a (id int, name text)",
        "CREATE OR REPLACE USER ann@'127.0.0.1' IDENTIFIED BY 'sécret@'",
        "GRANT SELECT, INSERT, DELETE, CREATE ON test.* TO ann@'127.0.0.1'",
    )
    base = my.base.replace("root", "ann:s%C3%A9cret%40")
    message = fails(numbered(1), [f"{base}?table=a", f"{base}?table=b"])
    assert "denied" in message and "cret" not in message
    assert tables(my) == {"a"} and my.sql("SELECT * FROM a") == []
    message = fails(numbered(1), f"{base.replace('%40', 'x')}?table=a")
    assert "Access denied" in message and "cret" not in message


def test_a_server_that_is_down_or_silent_fails_the_run():
    url = "mysql://ann:secret@127.0.0.1:{}/shop?table=t"
    assert "gave up" in fails(numbered(1), url.format(free_port()), timeout=0.2)
    with closing(socket.create_server(("127.0.0.1", 0))) as silent:
        assert "timed out" in fails(numbered(1), url.format(silent.getsockname()[1]), timeout=0.2)
    assert "names no database" in fails(numbered(1), "mysql://127.0.0.1?table=t")


def test_tls_is_verified(my, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path("ca.pem")
    trustme.CA().cert_pem.write_to_path("other.pem")
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    assert "SSL is required" in fails(numbered(1), f"{my.url}&ssl-mode=REQUIRED")
    assert "would not use ssl-ca" in fails(numbered(1), f"{my.url}&ssl-mode=required&ssl-ca=ca.pem")
    assert "cannot be read" in fails(numbered(1), f"{my.url}&ssl-ca=none.pem")
    with MariaDB(*(f"--ssl-{each}={tmp_path}/server.pem" for each in ("cert", "key"))) as server:
        server.sql("CREATE USER ann@'127.0.0.1' REQUIRE SSL", "GRANT ALL ON test.* TO ann@'127.0.0.1'")
        url = f"{server.url.replace('root', 'ann')}?table=t&reload=true"
        named = url.replace("127.0.0.1", "localhost")
        for good in (url, f"{url}&ssl-mode=verify-ca&ssl-ca=ca.pem", f"{named}&ssl-ca=ca.pem"):
            assert load(numbered(1), good).delivered == 1
        for bad in (f"{url}&ssl-ca=ca.pem", f"{named}&ssl-ca=other.pem", f"{named}&ssl-mode=verify-identity"):
            assert "certificate verify failed" in fails(numbered(1), bad)
        assert "Access denied" in fails(numbered(1), f"{url}&ssl-mode=disabled")
        assert rowmill.load(f"{named.partition('&')[0]}&ssl-ca=ca.pem", "out.csv").delivered == 3


def columns(my):
    return my.sql("SHOW CREATE TABLE t")[0][1].splitlines()[1:-1]


@pytest.mark.parametrize("mode", ["append", "upsert", "replace"])
def test_new_columns_are_added_and_narrow_ones_keep_their_definitions(my, mode):
    my.sql(
        "CREATE TABLE t (id tinyint unsigned AUTO_INCREMENT PRIMARY KEY, n smallint DEFAULT 4 CHECK (n > 0), "
        "s varchar(2) COLLATE latin1_bin NOT NULL COMMENT 'a,', d decimal(3,1), day date, at datetime)",
        "INSERT INTO t VALUES (1, 1, 'a', 1.5, '2026-01-01', '2026-01-01')",
    )
    content = "id,n,s,d,day,at,more\n300,1.5,abcd,123.25,2026-01-31 10:00,2026-01-31 10:00:00.25,7\n"
    load(content, f"{my.url}&mode={mode}&new-columns=add")
    times = datetime(2026, 1, 31, 10), datetime(2026, 1, 31, 10, 0, 0, 250000)
    assert rows(my)[-1] == (300, Decimal("1.5"), "abcd", Decimal("123.25"), *times, 7)
    assert len(rows(my)) == (1 if mode == "replace" else 2)
    assert columns(my)[:4] == [
        "  `id` smallint(5) unsigned NOT NULL AUTO_INCREMENT,",
        "  `n` decimal(6,1) DEFAULT 4.0 CHECK (`n` > 0),",
        "  `s` varchar(4) CHARACTER SET latin1 COLLATE latin1_bin NOT NULL COMMENT 'a,',",
        "  `d` decimal(5,2) DEFAULT NULL,",
    ]


def test_a_failed_run_leaves_its_new_column_empty_and_commits_no_row(my):
    my.sql("CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    fails("id,more\n2,a\n2,b\n", f"{my.url}&mode=replace&new-columns=add")
    assert rows(my) == [(1, None)]


def test_a_column_in_a_foreign_key_is_not_widened(my):
    my.sql(
        "CREATE TABLE t (id tinyint PRIMARY KEY)",
        "CREATE TABLE c (id tinyint, FOREIGN KEY (id) REFERENCES t (id))",
    )
    assert load("id\n1\n300\n", f"{my.url}&new-columns=add", **LENIENT).rejected == 1
    assert "Run ALTER TABLE" in fails("id,more\n1,a\n", f"{my.url}&mode=replace&new-columns=add")


def test_key_names_a_unique_index(my):
    my.sql(
        "CREATE TABLE t (id int PRIMARY KEY, mail varchar(9) UNIQUE, n int)",
        "INSERT INTO t VALUES (1, 'a', 0)",
    )
    report = load("id,mail,n\n1,b,1\n2,a,2\n", f"{my.url}&mode=upsert&key=mail", **LENIENT)
    assert rows(my) == [(2, "a", 2)] and list(reasons(report)) == [2]
