"""Which rows an incremental run reads: ties, nulls, lag, late commits and stray values."""

import random
from collections import Counter
from functools import partial
from pathlib import Path

import polars as pl
import psycopg
import pytest

import rowmill
from rowmill.connectors.sql.incremental import late_commits, reading
from rowmill.connectors.sql.incremental.fingerprints import fingerprints
from rowmill.connectors.sql.reader import Cells
from rowmill.connectors.sql.sqlite import reader as sqlite_reader
from tests.support.increments import copied, ids, in_file
from tests.support.running import read_jsonl


def add(source, *rows):
    source.sql(f"INSERT INTO s VALUES {', '.join(f'({row})' for row in rows)}")


def said(report):
    return " ".join([*report.notes, *report.notices, *report.findings])


def test_each_run_reads_only_what_is_new(source):
    source.sql("CREATE TABLE s (id int PRIMARY KEY, at int, note text)")
    assert source.copy().read == 0
    add(source, "1, 1, 'a'", "2, 2, 'b'")
    assert [source.copy().read, source.copy().read] == [2, 0]
    source.sql("UPDATE s SET note = 'not read' WHERE id = 1")
    add(source, "3, 3, 'c'")
    assert source.copy().read == 1
    assert copied("id, note") == [(1, "a"), (2, "b"), (3, "c")]


@pytest.mark.parametrize(
    ("kind", "low", "high"),
    [
        ("bigint", "9007199254740992", "9007199254740993"),
        (
            "numeric",
            "1.00000000000000000000000000000000000000001",
            "1.00000000000000000000000000000000000000002",
        ),
        ("numeric(30, 20)", "1.00000000000000000001", "1.00000000000000000002"),
        ("real", "0.1", "0.10000001"),
        ("timestamp", "2024-03-31 02:30:00.000001", "2024-03-31 02:30:00.000002"),
        ("timestamptz", "2024-10-27 02:30:00.5+02", "2024-10-27 02:00:00.5+01"),
        ("date", "0044-03-15 BC", "2024-01-01"),
        ('text COLLATE "en-x-icu"', "a''%s\\?", "B"),
        ("uuid", "0" * 32, "f" * 32),
    ],
)
def test_values_are_exact_and_compared_by_the_database(post, kind, low, high):
    post.sql(f"CREATE TABLE s (id int, at {kind})")
    for number, value in enumerate([low, low, high, high]):
        add(post, f"{number}, '{value}'")
        assert post.copy(to=f"{post.base}?table=t").read == 1
    assert post.copy(to=f"{post.base}?table=t").read == 0
    assert post.sql("SELECT id FROM t ORDER BY id") == [(0,), (1,), (2,), (3,)]


@pytest.mark.parametrize(
    ("database", "kind", "low", "high"),
    [
        ("maria", "bigint unsigned", "18446744073709551614", "18446744073709551615"),
        ("maria", "decimal(40, 30)", "1.000000000000000000000000000001", "1.000000000000000000000000000002"),
        ("maria", "float", "0.1", "0.10000001"),
        ("maria", "timestamp(6) NULL", "2024-03-31 02:30:00.000001", "2024-03-31 02:30:00.000002"),
        ("maria", "datetime", "0000-00-00 00:00:00", "2024-01-01 00:00:00"),
        ("maria", "varchar(9) COLLATE utf8mb4_general_ci", "a", "B"),
        ("duck", "timestamp_ns", "2024-03-31 02:30:00.000000001", "2024-03-31 02:30:00.000000002"),
        ("duck", "timestamptz", "2024-10-27 02:30:00.5+02", "2024-10-27 02:00:00.5+01"),
        ("duck", "hugeint", "1" * 37 + "1", "1" * 37 + "2"),
        ("duck", "float", "0.1", "0.10000001"),
        ("duck", "varchar COLLATE NOCASE", "a", "B"),
    ],
)
def test_values_are_exact_in_other_databases_too(request, database, kind, low, high):
    source = request.getfixturevalue(database)
    source.sql(f"CREATE TABLE s (id int, at {kind})")
    for number, value in enumerate([low, low, high, high]):
        add(source, f"{number}, '{value}'")
        assert source.copy(to=f"{source.base}?table=t").read == 1
    assert source.sql("SELECT id FROM t ORDER BY id") == [(0,), (1,), (2,), (3,)]


def test_sqlite_compares_under_the_collation_of_the_column(lite):
    lite.sql("CREATE TABLE s (id int, at text COLLATE NOCASE)")
    for number, value in enumerate(["a", "B", "b", "c"]):
        add(lite, f"{number}, '{value}'")
        assert lite.copy().read == 1


def test_a_column_of_mixed_types_hides_no_row(lite):
    lite.sql("CREATE TABLE s (id int, at)")
    values = ["'2024-01-01'", "'2024-01-02'", "'2024-01-03'", "5", "6", "'2024-01-04'", "x'00'", "6", "7.5"]
    for number, value in enumerate(values):
        add(lite, f"{number}, {value}")
        assert lite.copy(steps=[rowmill.select("id")]).read == 1
    assert ids() == list(range(len(values)))


def test_equal_rows_that_tie_are_counted(source):
    source.sql("CREATE TABLE s (id int, at date)")
    add(source, "1, '2024-01-01'", "1, '2024-01-01'")
    source.copy()
    add(source, "1, '2024-01-01'", "2, '2024-01-01'")
    assert [source.copy().read, source.copy().read] == [2, 0]
    assert ids() == [1, 1, 1, 2]


def test_a_tying_row_that_changes_is_delivered_each_time(source):
    source.sql("CREATE TABLE s (id int PRIMARY KEY, at int, note text)")
    add(source, "1, 5, 'a'", "2, 5, 'a'")
    source.copy(to=(to := "sqlite:///copy.db?table=t&mode=upsert"))
    for note in ("'b'", "'a'", "''", "NULL"):
        source.sql(f"UPDATE s SET note = {note} WHERE id = 1")
        assert source.copy(to=to).read == 1


def test_a_change_to_the_last_row_is_no_new_row_if_the_cursor_is_the_key(source):
    source.sql("CREATE TABLE s (id int PRIMARY KEY, note text); INSERT INTO s VALUES (1, 'a')")
    source.copy(cursor="id")
    source.sql("UPDATE s SET note = 'b'")
    assert source.copy(cursor="id").read == 0


def test_many_ties_take_several_rows_of_the_cursor_table(post):
    post.sql("CREATE TABLE s AS SELECT n AS id, date '2024-01-01' AS at FROM generate_series(1, 20000) n")
    post.copy()
    assert in_file("copy.db", "SELECT count(*) FROM _rowmill_cursors") == [(4,)]
    add(post, "0, '2024-01-01'")
    assert post.copy().read == 1


def test_a_new_column_repeats_no_tie_and_a_lost_one_says_so(source):
    source.sql("CREATE TABLE s (id int, at int); INSERT INTO s VALUES (1, 1)")
    only_id = [rowmill.select("id")]
    source.copy(steps=only_id)
    source.sql("ALTER TABLE s ADD COLUMN more int DEFAULT 7")
    assert source.copy(steps=only_id).read == 0
    source.sql("ALTER TABLE s DROP COLUMN more")
    with pytest.raises(rowmill.UsageError, match="has lost a column"):
        source.copy(steps=only_id)
    in_file("copy.db", "CREATE UNIQUE INDEX by_id ON t (id)")
    upsert = "sqlite:///copy.db?table=t&mode=upsert&key=id"
    assert "has lost a column" in said(source.copy(to=upsert, steps=only_id))


def test_a_new_type_that_respells_the_ties_stops_an_append(post):
    post.sql("CREATE TABLE s (id int, at int, price numeric(6, 2)); INSERT INTO s VALUES (1, 1, 1.5)")
    post.copy()
    post.sql("ALTER TABLE s ALTER id TYPE bigint; INSERT INTO s VALUES (2, 1, 2)")
    assert post.copy().read == 1
    post.sql("ALTER TABLE s ALTER price TYPE numeric(10, 4)")
    with pytest.raises(rowmill.UsageError, match="has a new type for price"):
        post.copy()
    assert ids() == [1, 2]


@pytest.mark.parametrize("what", ["table=s", "query=SELECT at, v FROM s"])
def test_an_untyped_column_is_surveyed_in_full_only_for_new_rows(lite, monkeypatch, what):
    monkeypatch.setattr(sqlite_reader, "SAMPLE_ROWS", 2)
    lite.sql("CREATE TABLE s (at int, v); INSERT INTO s VALUES (1, 1), (2, 2), (3, 1.5), (4, 2.5)")
    copy = partial(rowmill.load, f"{lite.base}?{what}&cursor=at", "parts/", output_format="parquet")
    assert [copy(limit=2).delivered, copy(limit=2).delivered] == [2, 2]
    assert sorted(pl.read_parquet("parts/*.parquet")["v"]) == [1, 1.5, 2, 2.5]

    limits, classes = [], sqlite_reader.SqliteReader._classes

    def noted(reader, relation, names, limit):
        limits.extend([limit] if names else [])
        return classes(reader, relation, names, limit)

    monkeypatch.setattr(sqlite_reader.SqliteReader, "_classes", noted)
    assert copy().read == 0
    assert set(limits) == {2}


def test_rows_without_a_value_are_delivered_once_and_named(source):
    source.sql("CREATE TABLE s (id int, at int); INSERT INTO s VALUES (1, 1), (2, NULL)")
    assert "has rows with no at" in said(source.copy())
    add(source, "3, NULL")
    assert [source.copy().read, source.copy().read] == [1, 0]
    assert ids() == [1, 2, 3]


@pytest.mark.parametrize(
    ("kind", "lag", "values"),
    [
        ("int", "10", ["1", "89", "100", "90", "88"]),
        ("numeric(5, 2)", "0.5", ["0.1", "1.49", "2", "1.5", "1.48"]),
        ("date", "2", ["2024-01-01", "2024-02-27", "2024-03-01", "2024-02-28", "2024-02-26"]),
        (
            "timestamp",
            "1h",
            [f"2024-01-01T{time}:00.5" for time in ("01:00", "10:59", "12:00", "11:00", "10:58")],
        ),
    ],
)
def test_lag_finds_late_rows_and_repeats_none(source, kind, lag, values):
    source.sql(f"CREATE TABLE s (id int, at {kind})")
    rows = [f"{number}, '{value}'" for number, value in enumerate(values)]
    add(source, *rows[:3])
    source.copy(f"&lag={lag}")
    add(source, *rows[3:])
    assert [source.copy(f"&lag={lag}").read, source.copy(f"&lag={lag}").read] == [1, 0]
    assert ids() == [0, 1, 2, 3]


@pytest.mark.parametrize(("mode", "expected"), [("append", [1, 3, 4]), ("upsert", [1, 2, 3, 4])])
def test_a_longer_lag_reaches_back_only_for_an_upsert(source, mode, expected):
    source.sql("CREATE TABLE s (id int PRIMARY KEY, at int); INSERT INTO s VALUES (1, 1), (3, 3), (4, 4)")
    source.copy(to=(to := f"sqlite:///copy.db?table=t&mode={mode}"))
    add(source, "2, 2")
    assert source.copy("&lag=10", to=to).rejected == 0
    assert ids() == expected


@pytest.mark.parametrize(
    ("more", "cursor", "message"),
    [
        ("&lag=soon", "at", "takes a lag such as 30s"),
        ("&lag=5m", "at", "holds numbers, so give lag in their unit"),
        ("&lag=5", "note", "lag needs a cursor of numbers or times"),
        ("", "att", "has no column att for its cursor: did you mean at"),
        ("&lag=5", "", "only with cursor=COLUMN"),
    ],
)
def test_mistakes_are_named(post, more, cursor, message):
    post.sql("CREATE TABLE s (at int, note text); INSERT INTO s VALUES (1, '7')")
    with pytest.raises(rowmill.RowmillError, match=message):
        post.copy(more, cursor=cursor)


@pytest.mark.parametrize(
    ("kind", "strays", "later"),
    [
        ("timestamp", ["2999-01-01 00:00:00", "9999-12-31 23:59:59"], "2024-01-0{} 00:00:00"),
        ("date", ["2999-01-01", "infinity"], "2024-01-0{}"),
        ("bigint", ["999999998", "999999999"], "{}"),
    ],
)
def test_values_far_ahead_hide_no_later_row(source, kind, strays, later):
    source.sql(f"CREATE TABLE s (id int, at {kind})")
    add(source, f"0, '{strays[0]}'", f"1, '{strays[1]}'", f"2, '{later.format(1)}'")
    first = source.copy(steps=[rowmill.select("id")])
    assert kind != "timestamp" or "is in the future" in said(first)
    for number, day in enumerate([2, 2, 3, 3], 3):
        add(source, f"{number}, '{later.format(day)}'")
        assert source.copy(steps=[rowmill.select("id")]).read == 1


def test_a_table_that_was_filled_anew_is_named(source):
    source.sql("CREATE TABLE s (id int, at int); INSERT INTO s VALUES (1, 7), (2, 8)")
    source.copy()
    source.sql("DELETE FROM s; INSERT INTO s VALUES (3, 1)")
    assert "has fallen below its cursor" in said(source.copy())


@pytest.fixture
def no_wait(monkeypatch):
    monkeypatch.setattr(reading, "MAX_WAIT_SECONDS", 0)


@pytest.mark.usefixtures("no_wait")
@pytest.mark.parametrize("user", ["test", "outsider:pw"])
@pytest.mark.parametrize(
    "column", ["at serial", "at timestamptz DEFAULT now()", "at timestamp DEFAULT now() - interval '9h'"]
)
def test_a_transaction_that_commits_late_is_not_lost(post, user, column):
    post.sql(f"CREATE TABLE s (id int, {column}); INSERT INTO s VALUES (1)")
    post.sql(
        "DROP ROLE IF EXISTS outsider; CREATE ROLE outsider LOGIN PASSWORD 'pw' IN ROLE pg_read_all_data"
    )
    url = post.url().replace("test@", f"{user}@")
    with psycopg.connect(post.base) as slow:
        slow.execute("INSERT INTO s VALUES (2)" if "serial" in column else "SELECT 1")
        for number in (3, 4, 5):
            add(post, number)
            rowmill.load(url, "sqlite:///copy.db?table=t")
        slow.execute("SELECT 1" if "serial" in column else "INSERT INTO s VALUES (2)")
    assert rowmill.load(url, "sqlite:///copy.db?table=t").read == 1
    assert ids() == [1, 2, 3, 4, 5]
    assert rowmill.show_state("sqlite:///copy.db")[0].window_rows == 1


@pytest.mark.usefixtures("no_wait")
def test_the_cursor_moves_on_while_transactions_overlap(post):
    post.sql("CREATE TABLE s (id int, at serial)")
    writers = [psycopg.connect(post.base) for _ in range(2)]
    for number in range(0, 16, 2):
        writer = writers[number // 2 % 2]
        writer.commit()
        writer.execute(f"INSERT INTO s VALUES ({number})")
        add(post, number + 1)
        post.copy()
    assert rowmill.show_state("sqlite:///copy.db")[0].window_rows < 8
    for writer in writers:
        writer.commit()
        writer.close()
    post.copy()
    assert ids() == list(range(16))


@pytest.mark.usefixtures("no_wait")
def test_a_transaction_that_holds_too_many_rows_back_is_named(post, monkeypatch):
    monkeypatch.setattr(late_commits, "MAX_HELD_ROWS", 2)
    post.sql("CREATE TABLE s (id int, at serial); INSERT INTO s SELECT generate_series(1, 9)")
    with psycopg.connect(post.base) as slow:
        slow.execute("INSERT INTO s VALUES (0)")
        assert "has a transaction open for so long" in said(post.copy())


@pytest.mark.usefixtures("no_wait")
@pytest.mark.parametrize("column", ["at serial", "at datetime(6) DEFAULT now(6)"])
def test_a_late_commit_in_mariadb_is_not_lost(maria, mysql, column):
    maria.sql(f"CREATE TABLE s (id int, {column})")
    to = f"{maria.base}?table=t"
    with mysql.connect() as slow:
        slow.begin()
        slow.cursor().execute("INSERT INTO s (id) VALUES (1)")
        for number in (2, 3, 4):
            maria.sql(f"INSERT INTO s (id) VALUES ({number})")
            maria.copy(to=to)
        slow.commit()
    assert maria.copy(to=to).read == 1
    maria.sql("DELETE FROM t")
    assert maria.copy(to=to).read == 4
    assert rowmill.show_state(to)[0].window_rows == 1


def test_mariadb_is_read_by_a_user_who_may_not_see_transactions(maria):
    maria.sql("CREATE TABLE s (id int, at int); INSERT INTO s VALUES (1, 1)")
    maria.sql("CREATE OR REPLACE USER plain@'127.0.0.1'; GRANT SELECT ON test.s TO plain@'127.0.0.1'")
    assert rowmill.load(maria.url().replace("root@", "plain@"), "sqlite:///copy.db?table=t").read == 1


def test_a_run_with_nothing_new_reads_only_the_end_of_the_index(post):
    post.sql("CREATE TABLE s AS SELECT n AS id, n AS at FROM generate_series(1, 20000) n")
    post.sql("CREATE INDEX ON s (at); ANALYZE s")
    post.copy(to=(to := f"{post.base}?table=t"))
    post.sql(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = 'rowmill'"
    )
    post.sql("SELECT pg_stat_reset()")
    assert post.copy(to=to).read == 0
    post.sql(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = 'rowmill'"
    )
    ((read,),) = post.sql(
        "SELECT sum(pg_stat_get_tuples_returned(oid)) FROM pg_class WHERE relname IN ('s', 's_at_idx', 't')"
    )
    assert 0 < read < 200


def test_fingerprints_are_those_that_cursors_have_stored():
    frame = pl.select(
        number=pl.lit(7),
        text=pl.lit("é"),
        nothing=pl.lit(None, pl.String),
        real=pl.lit(1e-7),
        amount=pl.lit("1.50").cast(pl.Decimal(5, 2)),
        time=pl.datetime(2024, 1, 2, 3, 4, 5, 6, time_zone="UTC"),
        flag=pl.lit(True),
        data=pl.lit(b"\xff"),
        items=pl.lit([1, 2]),
    )
    assert list(fingerprints(Cells(frame.to_dict()), frame.columns)) == [14428192437839015369]


@pytest.mark.parametrize(("kind", "seed"), [("lite", 0), ("lite", 1), ("post", 3), ("maria", 2), ("duck", 5)])
def test_random_changes_and_runs_agree_with_a_plain_model(request, kind, seed):
    """Each sink gets, once, every row that the table has gained since that sink's last run."""
    source = request.getfixturevalue(kind)
    chance, lag = random.Random(seed), seed % 2 * 3
    source.sql("CREATE TABLE s (id int, at int, note int)")
    outputs = ["sqlite:///copy.db?table=t", "sqlite:///other.db?table=t", "parts.jsonl"]
    known = {output: Counter() for output in outputs}
    expected = {output: Counter() for output in outputs}
    now = 10
    for step in range(14 if kind == "lite" else 6):
        for change in range(chance.randrange(6)):
            now += chance.random() < 0.4
            at = "NULL" if chance.random() < 0.15 else now - chance.randint(0, lag)
            if chance.random() < 0.7:
                add(source, f"{chance.randrange(4)}, {at}, 0")
            else:
                source.sql(
                    f"UPDATE s SET at = {at}, note = {step}{change} + 1 WHERE id = {chance.randrange(4)}"
                )
        some = chance.sample(outputs, chance.randint(1, 3))
        part = f"p{step}" if "parts.jsonl" in some else None
        if chance.random() < 0.4:
            source.copy(f"&lag={lag}", to=some, part=part and f"{part}a", limit=chance.randint(1, 3))
        source.copy(f"&lag={lag}", to=some, part=part)
        rows = Counter(source.sql("SELECT id, at, note FROM s"))
        for output in some:
            expected[output] += rows - known[output]
            known[output] = rows
    for output in outputs[:2]:
        assert Counter(in_file(output[10:-8], "SELECT id, at, note FROM t")) == expected[output]
    records = [record for path in Path().glob("parts-*.jsonl") for record in read_jsonl(path)]
    assert Counter(tuple(record.values()) for record in records) == expected["parts.jsonl"]
