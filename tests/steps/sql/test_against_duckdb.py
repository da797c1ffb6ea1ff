"""Random expressions give DuckDB's answers, and reject the rows on which DuckDB fails."""

import math
import random
import re
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import polars as pl
import pytest

from rowmill.model import frames
from rowmill.steps.sql.expression import SqlExpression

ROWS = 24
TEXTS = ["", " ", "a", "Ab, c,", " é x ", "a%b_c", "12", "-7", "x1y22", "$1\\", "a\nb", "日本語"]
MOMENTS = [
    datetime(2026, 3, 29, 2, 30),
    datetime(2026, 10, 25, 2, 30, 1, 500),
    datetime(1969, 12, 31, 23, 59, 59, 5),
]
MOMENTS += [datetime(2024, 2, 29), datetime(2021, 1, 3, 12), datetime(2026, 1, 31, 23, 0, 0, 120000)]
COLUMNS = {
    "i": (pl.Int64, [0, 1, -1, 2, 7, -15, 250, 2**31, 2**53 + 1, 2**63 - 1, -(2**63) + 1]),
    "n": (pl.Int32, [-7, -2, -1, 0, 1, 2, 3, 12]),
    "f": (pl.Float64, [0.0, 0.5, -2.5, 19.99, 0.29, 1.15, 2.675, -1e-7, 1e15, 123456.789, 1e300]),
    "m": (
        pl.Decimal(20, 2),
        list(map(Decimal, ["0.00", "19.99", "-0.05", "2.50", "-1.25", "123456789012.35"])),
    ),
    "s": (pl.String, TEXTS),
    "b": (pl.Boolean, [True, False]),
    "d": (pl.Date, [*(each.date() for each in MOMENTS), date(1900, 3, 1)]),
    "t": (pl.Datetime("us"), MOMENTS),
    "z": (frames.IN_UTC, [each.replace(tzinfo=UTC) for each in MOMENTS]),
    "l": (pl.List(pl.Int64), [[], [1], [3, None, 1, 3], [7, -15, 2], [None]]),
    "w": (pl.List(pl.String), [[], ["a"], ["b", None, "12", "a"]]),
}
# For each type, the ways to make one. A letter in braces is an operand of that type.
GRAMMAR = {
    "i": """{i} + {i}; {i} - {i}; {i} * {i}; {i} // {i}; {i} % {i}; -{i}; abs({i}); round({i}, -1)
        length({s}); CAST({f} AS BIGINT); CAST({m} AS BIGINT); CAST({i} AS INT)::BIGINT
        TRY_CAST({i} AS SMALLINT)::BIGINT; strpos({s}, {s}); {l}[{n}]; len({l}); list_min({l})
        list_max({l}); list_sum({l})::BIGINT; {d} - {d}; year({t}); dayofweek({d}); week({d})
        isoyear({d}); quarter({z}); hour({z}); extract(doy FROM {t}); date_part('second', {t})
        date_part('millisecond', {t}); date_diff('month', {d}, {d}); date_diff('day', {t}, {t})
        date_diff('year', {d}, {t}); date_diff('week', {d}, {d}); {i} & {i}; ascii({s})::BIGINT
        sign({f})::BIGINT; CAST({b} AS BIGINT); weekday({d}); weekofyear({t})
        list_first({l}); list_last({l})""",
    "f": """{f} + {f}; {f} - {i}; {f} * {m}; {i} / {i}; {m} / {m}; {f} / {f}; {f} / 100; {f} % {f}; round({f})
        round({f}, 2); round({f}, -1); floor({f}); ceil({f}); trunc({f}); abs({f}); sqrt({f}); ln({f})
        log({f}); power({f}, {n}); CAST({i} AS DOUBLE); epoch({t}); list_avg({l}); atan2({i}, {i})""",
    "m": """{m} + {m}; {m} - {n}; {m} * 1.19; {m} * {n}; {m} % 0.7; -{m}; abs({m}); round({m}, 1)
        round({m}); round({m}, -1); trunc({m}, 1); floor({m}); ceil({m}); CAST({m} AS DECIMAL(9, 1))
        CAST({i} AS DECIMAL(18, 2))""",
    "s": r"""{s} || {s}; {s} || {i}; lower({s}); upper({s}); trim({s}); ltrim({s}, {s}); rtrim({s}, 'c,')
        reverse({s}); left({s}, {n}); right({s}, {n}); substr({s}, {n}); substring({s}, abs({n}), {n})
        lpad({s}, {n}, 'xy'); rpad({s}, {n}, '.'); replace({s}, {s}, {s}); translate({s}, 'aba', 'x')
        repeat({s}, {n}); md5({s}); sha256({s}); concat({s}, {i}, {b}); concat_ws({s}, {s}, {d})
        split_part({s}, {s}, {n}); {w}[{n}]; regexp_replace({s}, '([a-c])', '<\1$1>')
        regexp_replace({s}, 'a', '$', 'gi'); regexp_extract({s}, '[0-9]+')
        regexp_extract({s}, '([a-z])([0-9]+)', 2); CAST({f} AS TEXT); CAST({t} AS TEXT)
        CAST({z} AS TEXT); strftime({t}, '%d/%m/%Y %I:%M:%S.%f %p %a %b %j'); array_to_string({w}, '-')
        {s}[{n}:{n}]; strip_accents({s} || 'Ångström øß 한 ệ हिंदी'); dayname({d}); monthname({z}); lcase({s})
        ucase({s}); nfc_normalize('e' || chr(769) || {s})
        json_extract_string('{"a": [' || {n} || ']}', '$.a[0]')""",
    "b": """{i} < {i}; {i} = {m}; {f} >= {m}; {f} <> {f}; {s} <= {s}; {d} < {t}; {t} = {z}; {b} = {b}
        NOT {b}; {d} >= '2026-01-31'; {z} > '2026-03-29 04:00:00+02'; {i} = '7'; {i} IN (1, 7, 2.0)
        {i} NOT IN (2, NULL, {n}); {s} IN ('a', '12'); {m} BETWEEN 0 AND {i}; {s} IS NULL
        {b} IS NOT TRUE; {i} IS DISTINCT FROM {i}; {b} AND {b}; {b} OR {b}; {s} LIKE {s}; {s} ILIKE 'a_%'
        {s} NOT LIKE '%!%%' ESCAPE '!'; contains({s}, {s}); starts_with({s}, {s}); ends_with({s}, {s})
        regexp_matches({s}, '^a.?b', 'i'); {i} = ANY(coalesce({l}, [])); {n} < ALL(coalesce({l}, []))
        regexp_full_match({s}, 'a|[0-9]'); {s} = ANY(coalesce({w}, []))
        list_contains({l}, coalesce({i}, 1)); list_has({w}, 'a'); isinf({f})""",
    "d": """{d} + {n}; {d} - {n}; CAST({t} AS DATE); CAST({z} AS DATE); last_day({d})
        make_date(2024, {n}, 30); CAST(CAST({t} AS TEXT) AS DATE)
        CAST({d} + INTERVAL ({n}) MONTH AS DATE); date({t}); date({d}::TEXT); date_add({d}, {n})""",
    "t": """{t} + INTERVAL ({n}) MONTH; {t} - INTERVAL '1 year 1 month 2 days'
        {d} + INTERVAL '90 minutes'; {t} + ({t} - {t}); {t} + {n} * INTERVAL '1 hour'
        date_trunc('week', {t}); date_trunc('quarter', {d}); date_trunc('minute', {t})
        {z} AT TIME ZONE 'Europe/Berlin'; CAST({z} AS TIMESTAMP); epoch_ms({n})
        strptime(strftime({t}, '%d.%m.%Y %H:%M:%S.%f'), '%d.%m.%Y %H:%M:%S.%f')
        CAST({t}::TEXT AS TIMESTAMP); date_add({t}, INTERVAL ({n}) MONTH); date_add({t}, {t} - {t})
        try_strptime({s} || strftime({d}, '%d/%m/%Y'), 'a%d/%m/%Y')
        strptime(strftime({d}, '%d/%m/%Y'), ['%m/%d/%Y', '%d/%m/%Y'])
        try_strptime(strftime({d}, '%d/%m/%Y'), ['%Y-%m-%d', '%m/%d/%Y'])""",
    "z": """{t} AT TIME ZONE 'Europe/Berlin'; {z} + INTERVAL 1 DAY; date_trunc('day', {z})
        to_timestamp({n}); CAST({t} || '-03:30' AS TIMESTAMPTZ); CAST({d} AS TIMESTAMPTZ)""",
    "l": """[{i}, {i}]; list_concat([{i}], [{i}]); list_sort({l}); list_reverse({l}); {l}[{n}:{n}]
        list_sort(list_distinct({l})); list_append({l}, {i}); list_transform({l}, lambda x: x * {i})
        list_filter({l}, lambda x: X > {n}); [x + 1 FOR x IN {l} IF x <> {n}]
        list_transform({l}, lambda x: len(list_filter({l}, lambda y: y < x)))
        list_transform({w}, lambda i1: length(i1)); list_transform([1, 2], lambda x: {i})""",
    "w": """string_split({s}, coalesce({s}, ',')); regexp_extract_all({s}, '[a-z]'); list_sort({w})
        str_split({s}, ','); regexp_split_to_array({s}, '[, ]+'); [upper(x) FOR x IN {w}]
        list_filter(list_transform(split({s}, ','), lambda x: trim(x)), lambda x: x <> '')""",
}
CHOICES = [
    "CASE WHEN {b} THEN {x} ELSE {x} END",
    "coalesce({x}, {x})",
    "nullif({x}, {x})",
    "greatest({x}, {x})",
]
FORMS = [(kind, form.strip()) for kind, forms in GRAMMAR.items() for form in re.split(r"[;\n]", forms)]
FORMS += [(kind, form.replace("{x}", f"{{{kind}}}")) for kind in "ifsdz" for form in CHOICES]


def filled(form, chance, depth):
    def operand(found):
        forms = [form for kind, form in FORMS if kind == found[1]]
        if forms and depth and chance.random() < 0.6:
            return f"({filled(chance.choice(forms), chance, depth - 1)})"
        return found[1] + chance.choice("12")

    return re.sub(r"\{(.)\}", operand, form)


@pytest.fixture(scope="module")
def database():
    chance = random.Random(0)
    table = pl.DataFrame(
        pl.Series(name + copy, chance.choices([*choices, None], k=ROWS), dtype=dtype)
        for name, (dtype, choices) in COLUMNS.items()
        for copy in "12"
    )
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute("SET TimeZone = 'UTC'")
        connection.register("given", table.with_row_index("row").to_arrow())
        connection.execute("CREATE TABLE records AS FROM given")
        yield connection, frames.columns_of(table)


def is_same(text, ours, theirs):
    """The last digit may differ in what C's library works out, and where DuckDB rounds a huge number."""
    if (
        isinstance(ours, float)
        and theirs is not None
        and re.search("ln|log|round|power|atan2|list_avg", text)
    ):
        return math.isclose(ours, theirs, rel_tol=1e-14)
    return ours == theirs


def check(text, database):
    connection, columns = database
    result, faults = SqlExpression(text).evaluate(columns, ROWS)
    ours = frames.to_values(result)
    sound = f"SELECT row, {text} FROM records WHERE NOT list_contains({list(faults)}, row)"
    try:
        answers = connection.execute(sound).fetchall()
    except duckdb.DataError:
        if re.search(" (AND|OR|IN) ", text):  # DuckDB may work out an operand that a row does not reach
            return faults
        raise
    for row, theirs in answers:
        assert is_same(text, ours[row], theirs), (text, row, ours[row], theirs)
    return faults


def check_faults(text, faults, database):
    """DuckDB fails too, or has null, NaN or infinity in place of an answer."""
    failed = f"SELECT row, TRY({text}) FROM records WHERE list_contains({list(faults)}, row)"
    for row, theirs in database[0].execute(failed).fetchall() if faults else ():
        assert theirs is None or not math.isfinite(theirs), (text, row, faults[row], theirs)


@pytest.mark.parametrize("form", [form for _, form in FORMS])
def test_an_expression_answers_as_duckdb_does(form, database):
    chance = random.Random(form)
    simple = filled(form, chance, 0)
    check_faults(simple, check(simple, database), database)
    for depth in (1, 2):
        check(filled(form, chance, depth), database)
