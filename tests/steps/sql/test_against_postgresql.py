"""Expressions as PostgreSQL's users write them give its answers, and fail where it does."""

import psycopg
import pytest

from rowmill.model import frames
from rowmill.steps.sql.expression import SqlExpression

ANSWERED = r"""
    CAST(19.99::float8 * 100 AS INTEGER); CAST(0.29::float8 * 100 AS INTEGER)
    CAST(1.15::float8 * 100 AS INTEGER); CAST(2.5 AS INTEGER); CAST(-2.5 AS INTEGER)
    CAST(2.5::float8 AS INTEGER); CAST(' 12 ' AS BIGINT); CAST(1.005::float8 AS NUMERIC(10, 2))
    CAST('-1.245' AS NUMERIC(10, 2)); CAST('1.5e2' AS NUMERIC(10, 2)); '1.234567'::numeric
    'yes'::boolean; ' OFF '::boolean; 0.1 + 0.2; 19.99 * 1.19; -7 % 2; div(-7, 2); 2 ^ 3; round(2.5)
    round(-1234.5, -2); trunc(0.29, 2); log(100::float8); log(2, 8); -9223372036854775808 + 1
    initcap('ada LOVELACE-king'); btrim('xxaxx', 'x'); trim(LEADING '0' FROM '007'); trim(chr(9) || 'a ')
    substring('hello' FROM 2 FOR 3); substring('hello' FROM 0 FOR 2); position('l' IN 'héllo'); chr(233)
    octet_length('é'); bit_length('é'); normalize('e' || chr(769), NFC); concat_ws(',', 'a', NULL, 1)
    split_part('a,b', ',', -1); string_to_array('a,b', ','); 'abc' ~ 'b'; 'ABC' ~* '^a'; 'abc' !~ 'b'
    regexp_like('abc', 'B', 'i'); regexp_substr('abc', 'x')
    regexp_replace('a1b22', '([0-9]+)', '<\1>', 'g'); 'x' = ANY(ARRAY['x', 'y']); 2 = ANY(ARRAY[1, NULL])
    3 > ALL(ARRAY[1, 2]); (ARRAY[4, 5, 6])[2]; (ARRAY[4, 5, 6])[2:3]; cardinality(ARRAY[1, 2])
    array_length(ARRAY[1, 2], 1); ARRAY[1] || ARRAY[2]; array_to_string(ARRAY[1, NULL], ',', '?')
    ARRAY[1, 2] = ARRAY[1, 2]; least(2, NULL, 1); NULL IS UNKNOWN
    '{"a": {"b": [5, "x"]}}'::json -> 'a' -> 'b' ->> 1; '{"a": null}'::json ->> 'a'
    CASE 2 WHEN 1 THEN 'a' END; DATE '2026-01-31' + 1; DATE '2026-03-01' - DATE '2026-01-31'
    DATE '2026-01-31' + TIME '10:30'; TIMESTAMP '2026-01-31 10:00' + INTERVAL '1 month 1 day'
    TIMESTAMP '2026-01-31 10:00' - TIMESTAMP '2026-01-01'
    TIMESTAMP '2024-02-29' + INTERVAL '1 year 1 month'; TIME '23:00' + INTERVAL '2 hours'
    2 * INTERVAL '1.5 hours'; TIMESTAMP '2026-03-29 02:30' AT TIME ZONE 'Europe/Berlin'
    TIMESTAMP '2026-10-25 02:30' AT TIME ZONE 'Europe/Berlin'
    TIMESTAMPTZ '2026-07-01T10:00:00+05:30' AT TIME ZONE 'America/New_York'
    '2026-01-01T01:00:00+02:00'::date; '2026-01-01T01:00:00+02:00'::timestamp
    (TIMESTAMPTZ '2026-01-01 01:00:00.50+02')::text
    date_trunc('month', TIMESTAMPTZ '2026-02-01 01:00+02'); extract(isodow FROM DATE '2026-03-29')
    extract(dow FROM DATE '2026-03-29'); extract(epoch FROM INTERVAL '1 day 1 second')
    extract(hour FROM TIME '10:30'); extract(day FROM INTERVAL '3 days 2 hours')
    extract(century FROM DATE '2000-12-31'); make_date(2024, 2, 29)
    to_char(TIMESTAMP '2026-01-02 15:04:05.678', 'Dy DD Mon YYYY "at" HH12:MI:SS.MS AM')
    to_timestamp(1.5); to_date('31/01/2026', 'DD/MM/YYYY')
    to_timestamp('31.01.2026 17:05', 'DD.MM.YYYY HH24:MI'); coalesce(NULL::date, '2026-01-01')
    now() > TIMESTAMPTZ '2020-01-01'; current_date = now()::date
    TIMESTAMP '2150-07-01' AT TIME ZONE 'Europe/Berlin'
    TIMESTAMPTZ '9999-12-01' AT TIME ZONE 'Australia/Sydney'
"""
FAILING = """
    1 / 0; 1.5 % 0; 9223372036854775807 + 1; 1e308::float8 * 10; sqrt(-1::float8); ln(0::float8)
    'x'::int; '2.5'::int; 2147483648::int; 1000.0::numeric(5, 2); '1e999'::float8; 'maybe'::boolean
    '2026-02-30'::date; '2026-01-01 25:00'::timestamp; make_date(2026, 2, 30)
    to_date('31/02/2026', 'DD/MM/YYYY'); '{'::json; upper(1); 'a'::text > 1; true = 1; 1 AND true
    chr(-1)
"""


def listed(text):
    return [each.strip() for line in text.strip().splitlines() for each in line.split("; ")]


@pytest.fixture(scope="module")
def connection(postgres):
    with psycopg.connect(postgres.url, autocommit=True, options="-c timezone=UTC") as connection:
        yield connection


@pytest.mark.parametrize("text", listed(ANSWERED))
def test_an_expression_answers_as_postgresql_does(text, connection):
    result, faults = SqlExpression(text).evaluate({}, 1)
    [(theirs,)] = connection.execute(f"SELECT {text}").fetchall()
    assert (frames.to_values(result), faults) == ([theirs], {})


@pytest.mark.parametrize("text", listed(FAILING))
def test_what_fails_in_postgresql_is_a_fault(text, connection):
    with pytest.raises((psycopg.DataError, psycopg.ProgrammingError)):
        connection.execute(f"SELECT {text}")
    result, faults = SqlExpression(text).evaluate({}, 1)
    assert (frames.to_values(result), list(faults)) == ([None], [0])
