"""What an expression does where rowmill makes its own choice, or where values come as JSON."""

import re
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest

import rowmill
from rowmill import UsageError
from rowmill.model import frames
from rowmill.steps.sql.compiler import CALLABLE
from rowmill.steps.sql.expression import SqlExpression


def answers(text, **columns):
    """Each row's value, or its fault as text."""
    columns = {
        name: each if isinstance(each, pl.Series) else pl.Series(each) for name, each in columns.items()
    }
    result, faults = SqlExpression(text).evaluate(columns, max(map(len, columns.values()), default=1))
    found = enumerate(frames.to_values(result))
    return [str(faults[row]).replace(text, "it") if row in faults else each for row, each in found]


def json(*texts):
    return frames.as_json(pl.Series(texts, dtype=pl.String))


def test_each_value_of_a_json_column_is_worked_on_as_its_own_type():
    column = json("3", "1.5", "12345678901234567.89", "null", None, "true", "1e999")
    result, faults = SqlExpression("a * 2").evaluate({"a": column}, 7)
    assert frames.as_text(result).to_list() == ["6", "3.0", "24691357802469135.78", None, None, None, None]
    assert [fault.detail for fault in faults.values()] == [
        "* cannot take a boolean and an integer",
        "* cannot take a JSON object or an outsize number and an integer",
    ]


@pytest.mark.parametrize("text", ["a", "coalesce(a, 0)", "CASE WHEN true THEN a END"])
def test_a_json_value_that_is_only_passed_on_keeps_its_digits(text):
    result, _ = SqlExpression(text).evaluate({"a": json("1.10", "1e999", '{"b":1.0}')}, 3)
    assert frames.as_text(result).to_list() == ["1.10", "1e999", '{"b":1.0}']


def test_a_wrong_type_is_a_fault_of_the_rows_that_have_a_value():
    hint = "a value is text until a schema or CAST gives it a type"
    fault = f"cannot work out it (* cannot take text and an integer: {hint})"
    assert answers("a * 2", a=["1", None]) == answers("a * 2", a=json('"1"', "null")) == [fault, None]


@pytest.mark.parametrize(
    "tags", [pl.Series([["x", "y"], [], None]), json('["x","y"]', "[]", "null")], ids=["list", "json"]
)
def test_a_list_is_a_list_in_json_too(tags):
    assert answers("'x' = any(tags)", tags=tags) == answers("'x' IN tags", tags=tags) == [True, False, None]
    assert answers("length(tags)", tags=tags) == [2, 0, None]
    assert answers("tags[-1]", tags=tags) == ["y", None, None]
    assert answers("list_reverse(tags)", tags=tags) == [["y", "x"], [], None]


def test_a_json_list_of_numbers_has_one_order_and_one_of_several_types_has_none():
    lists = json("[2,1.5,10]", '["b","a"]', '[1,"a"]')
    fault = "cannot work out it (a list's items are not of one type that has an order)"
    assert answers("list_sort(a)", a=lists) == [[1.5, 2, 10], ["a", "b"], fault]
    assert answers("list_sum(a)", a=lists)[0] == 13.5


@pytest.mark.parametrize(
    "user",
    [
        pl.Series([{"ID": 1, "Home Town": {"zip": "x"}}, None]),
        json('{"ID":1,"Home Town":{"zip":"x"}}', "{}"),
        pl.Series([{"ID": 1}, {}], dtype=pl.Map(pl.String, pl.Int64)),
    ],
    ids=["struct", "json", "map"],
)
def test_a_path_leads_into_any_object_and_matches_loosely(user):
    assert answers("u.id + 1", u=user) == answers("u['id'] + 1", u=user) == [2, None]
    assert answers("u.nothing", u=user) == [None, None]
    if user.dtype != pl.Map:
        assert answers("u.home_town.zip", u=user) == ["x", None]


def test_an_exact_key_comes_before_a_loose_one_in_each_record():
    assert answers("u.id", u=json('{"ID":1,"id":2}', '{"ID":3}', '{"ID":4,"id":null}')) == [2, 3, None]


def test_an_expression_tells_what_it_reads():
    expression = SqlExpression("""lower(who.email) || "Order ID" || who['a'].b || tags[1].name""")
    assert expression.names == ["who", "Order ID", "tags"]
    assert set(expression.fields) == {
        ("who", "email"),
        ("Order ID",),
        ("who", "a", "b"),
        ("tags",),
        ("name",),
    }


def test_a_time_that_is_passed_on_keeps_its_zone():
    times = frames.as_moments(pl.Series([datetime(2026, 1, 1, 10)] * 2), pl.Series([7200, None]))
    for text in ("t", "coalesce(t, now())"):
        zoned, local = answers(text, t=times)
        assert (zoned.isoformat(), local.isoformat()) == ("2026-01-01T10:00:00+02:00", "2026-01-01T10:00:00")
    later = [datetime(2026, 1, 1, 11, tzinfo=timezone(timedelta(hours=2))), datetime(2026, 1, 1, 11)]
    assert answers("t + INTERVAL '1 hour'", t=times) == later


def test_text_in_iso_8601_is_a_time_where_one_is_needed():
    texts = ["2026-01-31", "2026-01-31 10:00", "2026-01-31T23:30:00.123456789-01:00", "31/01/2026"]
    assert answers("day(t)", t=texts)[:3] == [31, 31, 1]
    assert "strptime reads other formats" in answers("day(t)", t=texts)[3]
    later = ["2026-02-01", "2026-02-01T10:00:00", "2026-02-02T00:30:00.123456Z"]
    assert answers("t + INTERVAL '1 day'", t=texts)[:3] == later
    assert answers("b - a", a=["2026-01-01"], b=["2026-01-31"]) == [30]


def test_now_is_in_utc_and_is_read_at_each_batch():
    expression = SqlExpression("now()")
    for _ in range(2):
        before = datetime.now(UTC)
        assert before <= expression.evaluate({}, 1)[0].item() <= datetime.now(UTC)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("7 / 2", 3.5),
        ("7.5 // 2", 3),
        ("floor(log10(1000))", 3),
        (
            "substr('a', 999999999999999999999999999999999999.99)",
            "cannot work out it (a whole number is needed)",
        ),
        ("trunc(0.29e0, 2)", 0.29),
        ("CAST('12.0' AS INT)", 12),
        ("TRY_CAST('x' AS INT)", None),
        ("coalesce(try(1 / 0), -1)", -1),
        ("NULL <=> NULL", True),
        ("CAST(['a', 'b'] AS TEXT)", '["a","b"]'),
        ("[1, 'a', [2.50]]", [1, "a", [2.5]]),
        ("array_unique([2, 1, 2])", [2, 1]),
        ("DATE '2026-01-31' + INTERVAL '1 month'", date(2026, 2, 28)),
        ("DATE '2026-01-31' + INTERVAL '1.5 days'", datetime(2026, 2, 1, 12)),
        ("DATE '9999-12-31' + 1", "overflow in it"),
        ("date('31/01/26', '%d/%m/%y')", date(2026, 1, 31)),
        ("strptime('2026-01-31 10:00 +02', '%F %R %z')", datetime(2026, 1, 31, 8, tzinfo=UTC)),
        (
            "strptime('1/1/26', '%d/%m/%Y') IS NULL",
            "cannot work out it (text has no year of four digits: %y reads one of two)",
        ),
        ("99999999999999999999999999999999999999 + 1", "overflow in it"),
        (
            "0.1234567890123456789 * 0.1234567890123456789",
            Decimal("0.01524157875323883675019051998750190521"),
        ),
    ],
)
def test_an_expression_that_the_databases_do_not_settle(text, answer):
    assert answers(text) == [answer]


def test_a_setting_may_differ_from_row_to_row():
    found = answers("regexp_extract(s, p)", s=["a1", "a1", "a1", "b2"], p=["[0-9]", "(", None, "[0-9]"])
    assert (found[0], found[2], found[3]) == ("1", None, "2") and "not a regular expression" in found[1]


def test_a_result_has_its_type_even_if_no_row_takes_a_branch():
    for rows in ([1], [None], []):
        columns = {"a": pl.Series(rows, dtype=pl.Int64)}
        assert SqlExpression("coalesce(a, 0.5) * 2").evaluate(columns, len(rows))[0].dtype == pl.Decimal(
            38, 1
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("uper(a)", "there is no function uper: did you mean upper?"),
        ("read_csv('x')", "there is no function read_csv"),
        ("sum(a)", "sum(a) is not one value"),
        ("a IN (SELECT 1)", "not one value made from one record"),
        ("round(a, 1, 2)", "round does not take 3 arguments"),
        ("regexp_like(a, '(')", "not a regular expression"),
        ("a AT TIME ZONE 'Mars'", "a name such as UTC"),
        ("a AT TIME ZONE '+02:00'", "a name such as UTC"),
        ("date_trunc('fortnight', a)", "the unit must be one of"),
        ("strftime(a, '%Q')", "the format must be"),
        ("to_char(a, 'Month')", "the template's patterns"),
        ("2 * INTERVAL '1 month'", "can only be added"),
        ("a::uuid", "there is no CAST to UUID"),
        ("a COLLATE nocase", "is not supported"),
        ("a b", "not well formed near b"),
        ("a; b", "one expression"),
        ("'a", "not closed"),
        (" + ".join("a" * 1000), "nested too deeply"),
    ],
    ids=lambda each: each[:30],
)
def test_what_cannot_be_worked_out_is_refused_when_it_is_read(text, message):
    with pytest.raises(UsageError) as raised:
        SqlExpression(text)
    assert message in str(raised.value)


def test_the_manual_has_every_function_and_no_other():
    page = (Path(__file__).parents[3] / "docs/sql.md").read_text(encoding="utf-8")
    section = page.partition("\n## Functions")[2].partition("\n## ")[0]
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    written_with_keywords = {"position", "extract", "current_timestamp", "current_date"}
    written_with_keywords |= {"json_extract", "json_extract_string"}
    assert set(re.findall(r"(?:^| )`(\w+)", first_cells)) == {*CALLABLE, *written_with_keywords}


def test_a_lambda_reads_members_and_fields_and_a_bad_item_rejects_only_its_record():
    records = [{"x": 6, "l": [{"n": 2}, {"n": 1.5}, {}]}, {"x": 1, "l": [{"n": 0}]}, {"x": 1, "l": None}]
    result = rowmill.read(records, steps=[rowmill.derive({"l": "list_transform(l, each -> x / each.n)"})])
    assert [record["l"] for record in result] == [[3, 4, None], None]
    assert [reject.line for reject in result.rejects] == [2]


def test_a_template_takes_patterns_of_digits_in_lower_case():
    text = "to_char(TIMESTAMP '2026-01-31 13:05:09', 'yyyy-mm-dd hh24:mi:ss')"
    assert SqlExpression(text).evaluate({}, 1)[0].item() == "2026-01-31 13:05:09"
