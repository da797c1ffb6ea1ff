"""No column rounds or cuts a value, and none mixes times with a zone and local times."""

import json
import uuid
from datetime import UTC, datetime, time
from decimal import Decimal

import duckdb
import polars as pl
import pytest

import rowmill
from tests.support.bursts import Bursts, rejected_lines
from tests.support.running import read_jsonl, write
from tests.support.tables import in_sqlite, schema

TIMED = schema(n="integer", at="datetime")
ZONED, LOCAL = "2026-01-31T12:00:00+05:00", "2026-01-31T12:00:00"
TYPES = """
    CREATE DOMAIN cents AS numeric(10, 2); CREATE DOMAIN price AS cents; CREATE DOMAIN prices AS price[];
    CREATE DOMAIN code AS varchar(3); CREATE DOMAIN short AS code; CREATE TYPE cost AS (what text, sum cents)
"""


def times(*texts, name="in.csv"):
    return write(name, "n,at\n" + "".join(f"{number},{text}\n" for number, text in enumerate(texts)))


@pytest.mark.parametrize(
    ("declared", "good", "stored", "bad"),
    [
        ("numeric(50,2)", "1.230", "1.23", "1.239"),
        ("numeric(50,2)", 1.5, "1.50", "1e-9"),
        ("numeric(38,38)", "0." + "1" * 38, "0." + "1" * 38, "0." + "1" * 39),
        ("numeric(5,-2)", 12300, "12300", 12345),
        ("price", "1.5", "1.50", "1.239"),
        ("prices", "{1.5,NULL}", "{1.50,NULL}", "{1, 1.239}"),
        ("numeric(5,2)[]", [[1.5], [2]], "{{1.50},{2.00}}", [[1.239]]),
        ("name", "é" * 31, "é" * 31, "é" * 32),
        ('"char"', "a", "a", "ab"),
        ("varchar(3)", "ab ", "ab ", "abc "),
        ("char(3)", "abc", "abc", "abc  "),
        ("short", "abc", "abc", "abc "),
        ("varchar(3)[]", ['a"\\', None, "NUL"], '{"a\\"\\\\",NULL,NUL}', ["abc "]),
        ("name[]", "{ a ,b}", "{a,b}", ["x" * 64]),
        ("real", 0.5, "0.5", 16777217),
        ("real[]", "[0:1]={0.1,2}", "[0:1]={0.1,2}", "{123456.789}"),
        ("double precision", 1, "1", 2**53 + 1),
        ("bit(3)", "101", "101", "1"),
        ("varbit(3)", "1", "1", "1010"),
        ("time(1)", "10:00:00.5", "10:00:00.5", "10:00:00.55"),
        ("timetz(0)", "10:00:00+02", "10:00:00+02", "10:00:00.5+02"),
        ("timetz", "10:00:00+02", "10:00:00+02", "10:00:00"),
        ("timestamp(0)[]", [LOCAL], '{"2026-01-31 12:00:00"}', [f"{LOCAL}.5"]),
        ("timestamp[]", [LOCAL], '{"2026-01-31 12:00:00"}', [ZONED]),
        ("interval", "1.5 seconds", "00:00:01.5", "1.0000001 seconds"),
        ("interval(0)", "90 seconds", "00:01:30", "1500 milliseconds"),
        ("interval day", "2 days", "2 days", "2 days 3 hours"),
        ("interval hour", "3", "03:00:00", "soon"),
        ("date", "2026-01-31 00:00", "2026-01-31", LOCAL),
        ("date[]", ["2026-01-31"], "{2026-01-31}", [LOCAL]),
        ("daterange", "[2026-01-31,infinity)", "[2026-01-31,infinity)", f"[{LOCAL},)"),
        ("tsmultirange", "{empty}", "{}", f'{{["{ZONED}",)}}'),
        ("cost", '("a,""b",1.5)', '("a,""b",1.50)', "(,1.239)"),
        ("cost[]", '{"(a,1)"}', '{"(a,1.00)"}', '{"(a,1.239)"}'),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_value_that_its_postgresql_column_would_change_is_a_reject(pg, declared, good, stored, bad):
    pg.sql(f"{TYPES}; CREATE TABLE t (a {declared})")
    report = rowmill.load([{"a": bad}, {"a": good}], pg.url)
    assert (pg.sql("SELECT a::text FROM t"), rejected_lines(report)) == ([(stored,)], [1])


@pytest.mark.parametrize(("declared", "shape"), [("timestamptz[]", '{{"{}"}}'), ("tstzrange", '["{}",)')])
def test_local_times_inside_a_zoned_container_need_their_zone(pg, declared, shape):
    pg.sql(f"CREATE TABLE t (a {declared})")
    local, zoned = {"a": shape.format(LOCAL)}, {"a": shape.format(ZONED)}
    assert rejected_lines(rowmill.load([local, zoned], pg.url)) == [1]
    assert rejected_lines(rowmill.load([local], pg.url, max_rejects=1)) == [1]
    rowmill.load([local], f"{pg.url}&timezone=UTC")
    expected = ", ".join(f"'{shape.format(time)}'" for time in (ZONED, f"{LOCAL}Z"))
    assert pg.sql(f"SELECT count(DISTINCT a), count(*) FROM t WHERE a IN ({expected})") == [(2, 2)]


def test_nanoseconds_are_not_rounded_into_a_time_column(pg):
    pg.sql("CREATE TABLE t (a time)")
    report = rowmill.load(pl.DataFrame({"a": pl.Series([1000, 1001]).cast(pl.Time)}), pg.url)
    assert (pg.sql("SELECT a FROM t"), report.rejected) == ([(time(microsecond=1),)], 1)


def test_padding_to_a_fixed_width_is_told(pg):
    pg.sql("CREATE TABLE t (a char(3))")
    report = rowmill.load([{"a": "ab"}], pg.url)
    assert pg.sql("SELECT a::text FROM t") == [("ab",)] and "padded with spaces" in report.notes[0]


def test_a_plain_numeric_column_has_one_decimal_mark(pg):
    pg.sql("CREATE TABLE t (a numeric)")
    rowmill.load([{"a": "2.500"}, {"a": "12,5"}, {"a": "3"}], pg.url)
    assert pg.sql("SELECT a FROM t") == [(3,)]


def test_json_lists_go_into_arrays(pg):
    pg.sql("CREATE TABLE t (a text[], b integer[], c jsonb[], d boolean[])")
    record = {"a": ["x,y", "", "NULL", None, "{"], "b": [], "c": [{"k": [1]}, "s", [2]], "d": [True]}
    rowmill.load(write("in.jsonl", json.dumps(record)), pg.url)
    assert pg.sql("SELECT * FROM t") == [tuple(record.values())]


def test_strings_among_other_json_values_stay_strings_in_a_jsonb_column(pg):
    pg.sql("CREATE TABLE t (n integer, a jsonb)")
    given = [{"k": 1}, "123", 123, "abc", "true", "", None]
    rowmill.load([{"n": number, "a": value} for number, value in enumerate(given)], pg.url)
    assert [value for (value,) in pg.sql("SELECT a FROM t ORDER BY n")] == given


@pytest.mark.parametrize("container", [list, pl.DataFrame])
def test_a_field_of_strings_keeps_them_in_a_jsonb_column_unless_they_hold_objects(pg, container):
    pg.sql("CREATE TABLE t (n integer, a jsonb)")
    given = ["123", "true", "abc", None, '{"k": 1}']
    rowmill.load(container([{"n": number, "a": value} for number, value in enumerate(given)]), pg.url)
    assert [value for (value,) in pg.sql("SELECT a FROM t ORDER BY n")] == [*given[:4], {"k": 1}]


def test_a_csv_cell_is_json_text_for_a_jsonb_column_also_beside_a_json_input(pg):
    pg.sql("CREATE TABLE t (n integer, a jsonb)")
    rowmill.load([write("in.jsonl", '{"n": 1, "a": {"k": 1}}'), write("in.csv", "n,a\n2,[2]\n")], pg.url)
    assert pg.sql("SELECT a FROM t ORDER BY n") == [({"k": 1},), ([2],)]


def test_parquet_uuids_and_lists_go_into_their_types(pg):
    pg.sql("CREATE TABLE t (id uuid PRIMARY KEY, ids uuid[], tags text[])")
    key = uuid.uuid4()
    duckdb.sql(f"COPY (SELECT '{key}'::uuid AS id, [id] AS ids, ['a', 'b'] AS tags) TO 'in.parquet'")
    rowmill.load("in.parquet", f"{pg.url}&mode=upsert")
    assert pg.sql("SELECT * FROM t") == [(key, [key], ["a", "b"])]


def test_sqlite_keeps_every_digit_of_a_float_in_a_text_column():
    in_sqlite("CREATE TABLE t (a TEXT)")
    rowmill.load([{"a": 0.1 + 0.2}], "sqlite:///shop.db?table=t")
    assert in_sqlite("SELECT a FROM t") == [("0.30000000000000004",)]


@pytest.mark.parametrize(
    ("declared", "good", "stored", "bad"),
    [
        ("a ANY)", "x", "x", "00123"),
        ("a STRING)", "inf", "inf", "1e999"),
        ("a MONEY)", Decimal("1.50"), 1.5, Decimal("12345678901234567.89")),
        ("a DECIMAL(20,2))", "1.5", 1.5, "12345678901234567.89"),
        ("a REAL)", 1, 1.0, 2**53 + 1),
        ("a ANY NOT NULL) STRICT", "00123", "00123", None),
    ],
)
def test_a_value_that_its_sqlite_affinity_would_change_is_a_reject(declared, good, stored, bad):
    in_sqlite(f"CREATE TABLE t ({declared}")
    report = rowmill.load([{"a": bad}, {"a": good}], "sqlite:///shop.db?table=t")
    assert (in_sqlite("SELECT a FROM t"), rejected_lines(report)) == ([(stored,)], [1])


def stored_times(db):
    found = [at for (at,) in db.sql("SELECT at FROM t WHERE at IS NOT NULL ORDER BY n")]
    return [datetime.fromisoformat(at) if isinstance(at, str) else at for at in found]


@pytest.mark.parametrize(("first", "other"), [(LOCAL, ZONED), (ZONED, LOCAL)], ids=["local", "zoned"])
def test_a_column_takes_only_the_kind_of_time_that_came_first(db, first, other):
    mixed = rowmill.load(times("", first, other), db.url, schema=TIMED)
    later = rowmill.load(times(other, other, name="later.csv"), db.url, max_rejects=2)
    assert (mixed.rejected, later.rejected, stored_times(db)) == (1, 2, [datetime.fromisoformat(first)])
    assert "timezone" in mixed.reasons[0].kind and "timezone" in later.reasons[0].kind


@pytest.mark.parametrize(
    ("first", "other", "expected"),
    [(LOCAL, ZONED, "2026-01-31T08:00"), (ZONED, LOCAL, "2026-01-31T11:00Z")],
    ids=["local", "zoned"],
)
@pytest.mark.parametrize("place", ["url", "schema"])
def test_a_timezone_converts_the_other_kind_of_time(db, first, other, expected, place):
    rowmill.load(times(first), db.url, schema=TIMED)
    if place == "url":
        rowmill.load(times(other), f"{db.url}&timezone=Europe/Berlin")
    else:
        placed = schema(n="integer", at={"type": "datetime", "timezone": "Europe/Berlin"})
        rowmill.load(times(other), db.url, schema=placed)
    assert set(stored_times(db)) == {datetime.fromisoformat(first), datetime.fromisoformat(expected)}


def test_a_local_time_that_the_clocks_skip_or_repeat_is_a_reject(db):
    content = times(ZONED, "2026-03-29T02:30", "2026-10-25T02:30")
    assert rowmill.load(content, f"{db.url}&timezone=Europe/Berlin", schema=TIMED).rejected == 2


def test_two_instants_with_one_local_time_cannot_be_keys(db):
    db.sql("CREATE TABLE t (n integer, at timestamp PRIMARY KEY)")
    db.sql("INSERT INTO t VALUES (9, '2026-10-25T03:30:00')")
    content = times("2026-10-25T00:30Z", "2026-10-25T01:30Z", "2026-10-25T02:30Z")
    report = rowmill.load(content, f"{db.url}&mode=upsert&timezone=Europe/Berlin")
    assert (stored_times(db), report.rejected) == ([datetime(2026, 10, 25, 3, 30)], 2)


def test_an_unknown_timezone_is_refused():
    with pytest.raises(rowmill.RowmillError, match="there is no timezone Mars"):
        rowmill.load(times(LOCAL), "sqlite:///shop.db?table=t&timezone=Mars")
    with pytest.raises(rowmill.RowmillError, match="there is no timezone Mars"):
        rowmill.validate(schema(at={"type": "datetime", "timezone": "Mars"}))


def test_a_column_that_was_created_empty_takes_a_zone_from_its_first_value(db):
    queue = Bursts([{"n": 1}], [{"n": 2, "at": ZONED}], [{"n": 3, "at": LOCAL}])
    report = rowmill.load(queue, db.url, schema=TIMED, follow=True)
    assert (stored_times(db), rejected_lines(report)) == ([datetime.fromisoformat(ZONED)], [3])


def test_a_users_timestamptz_takes_local_times_only_with_their_zone(pg):
    pg.sql("CREATE TABLE t (n integer, at timestamptz)")
    with pytest.raises(rowmill.RowmillError) as failure:
        rowmill.load(times(LOCAL), pg.url)
    assert "timezone=UTC" in failure.value.report.reasons[0].kind and not stored_times(pg)
    rowmill.load(times(LOCAL), f"{pg.url}&timezone=Europe/Berlin")
    assert stored_times(pg) == [datetime(2026, 1, 31, 11, tzinfo=UTC)]


def test_a_text_column_keeps_the_zone_of_a_time(db):
    db.sql("CREATE TABLE t (n integer, at text)")
    rowmill.load(times(ZONED, LOCAL), db.url, schema=TIMED)
    assert db.sql("SELECT at FROM t ORDER BY n") == [(ZONED,), (LOCAL,)]


@pytest.mark.parametrize(("first", "other"), [(LOCAL, ZONED), (ZONED, LOCAL)], ids=["local", "zoned"])
def test_a_parquet_column_takes_only_the_kind_of_time_that_came_first(first, other):
    inputs = [times("", name="a.csv"), times("", name="b.csv"), times(first, other)]
    report = rowmill.load(inputs, "out.parquet", schema=TIMED)
    assert pl.read_parquet("out.parquet")["at"].to_list() == [None, None, datetime.fromisoformat(first)]
    assert report.rejected == 1 and "timezone" in report.reasons[0].kind


def test_a_fields_timezone_lets_both_kinds_into_parquet():
    placed = schema(n="integer", at={"type": "datetime", "timezone": "Asia/Karachi"})
    rowmill.load(times(LOCAL, ZONED), "out.parquet", schema=placed)
    assert pl.read_parquet("out.parquet")["at"].to_list() == [datetime(2026, 1, 31, 7, tzinfo=UTC)] * 2


def test_an_instant_repeats_no_local_time_in_a_key():
    content = times(ZONED, "2026-01-31T07:00", "2026-01-31T07:00Z")
    report = rowmill.load(content, "out.jsonl", schema=TIMED | {"primaryKey": "at"})
    assert (len(read_jsonl("out.jsonl")), rejected_lines(report)) == (2, [4])


def test_a_table_of_inferred_types_takes_a_later_file_as_it_took_the_first_and_no_code_as_a_number(db):
    rowmill.load(write("1.csv", "zip,note,day\n10115,,31.01.2026\n20095,x,\n"), db.url)
    later = write("2.csv", "zip,note,day\n02134,a,\n+1,b,\n0,,28.02.2026\n7,007,03.02.2026\n")
    assert rejected_lines(rowmill.load(later, db.url)) == [2, 3]
    stored = db.sql("SELECT zip, note, CAST(day AS text) FROM t WHERE zip < 10 ORDER BY zip")
    assert stored == [(0, None, "2026-02-28"), (7, "007", "2026-02-03")]
    assert rowmill.load([{"zip": "02134"}], db.url, max_rejects="100%").rejected == 1
    assert rowmill.load([{"zip": "02134"}], db.url, schema=schema(zip="integer")).delivered == 1


def test_a_users_own_integer_column_takes_padded_numbers(db):
    db.sql("CREATE TABLE t (month integer, note text)")
    rowmill.load(write("in.csv", "month,note\n01,\n"), db.url)
    assert db.sql("SELECT * FROM t") == [(1, "")]


def test_a_word_among_numbers_between_semicolons_does_not_settle_their_points(db):
    db.sql("CREATE TABLE t (n integer, amount real)")
    report = rowmill.load(write("in.csv", "n;amount\n1;1.200\n2;unknown\n3;5\n4;6\n5;7\n"), db.url)
    assert rejected_lines(report) == [2, 3]


@pytest.mark.parametrize("refused", [[], ["bad"]])
@pytest.mark.parametrize("columns", [["t"], ["t", "u"]])
def test_text_that_copy_must_escape_arrives_unchanged(db, columns, refused):
    texts = ["\\N", "\\.", "a\tb", "a\nb", "a\rb", "\r\n", "\\", "\\\\t", "", '"', "a,b", "N", None]
    db.sql(f"CREATE TABLE odd ({', '.join(f'{name} text' for name in columns)}, CHECK (t <> 'bad'))")
    given = [*texts[:6], *refused, *texts[6:]]
    report = rowmill.load([dict.fromkeys(columns, text) for text in given], f"{db.base}?table=odd")
    assert report.rejected == len(refused)
    assert db.sql("SELECT * FROM odd") == [(text,) * len(columns) for text in texts]
