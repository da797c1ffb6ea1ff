from datetime import date
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rowmill
from rowmill import assert_that, convert, derive, rename, select, validate
from tests.support.running import read_jsonl
from tests.support.tables import loaded, refusal, schema

TYPED = schema(a="integer", b="integer", m={"type": "number", "scale": 2}, f="number", d="date", s="string")
ROW = "a,b,m,f,d,s\n4611686018427387904,4,19.99,1e308,2026-01-31,x\n7,0,0.10,2.5,2025-01-01,12\n"


def derived(expression):
    result = loaded(ROW, steps=[validate(TYPED), derive(r=expression)])
    found = {record["a"] == 7: record["r"] for record in result.records} | {
        line == 3: reason for line, reason in result.faults
    }
    return [found[False], found[True]]


@pytest.mark.parametrize(
    ("expression", "results"),
    [
        ("a * b", ["overflow in a * b", 0]),
        ("bitxor(bitand(b, 6), bitor(b, 1))", [1, 1]),
        ("a + a", ["overflow in a + a", 14]),
        ("a * b * a * a > 0", ["overflow in a * b * a * a > 0", False]),
        ("-a - a - 1", ["overflow in -a - a - 1", -15]),
        ("power(a, 2)", [Decimal(repr(2.0**124)), 49]),
        ("(a + 1) - a", [1, 1]),
        ("a % 5", [4, 2]),
        ("f * 10", ["overflow, or no number, in f * 10", 25]),
        ("8 / b", [2, "division by zero in 8 / b"]),
        ("a % b", [0, "division by zero in a % b"]),
        ("CASE WHEN b > 0 THEN 8 / b ELSE 0 END", [2, 0]),
        ("b <> 0 AND 8 / b > 1", [True, False]),
        ("8 / NULLIF(b, 0)", [2, None]),
        ("m * 1.19", [Decimal("23.7881"), Decimal("0.1190")]),
        ("CAST(s AS INTEGER)", ["cannot work out CAST(s AS INTEGER)", 12]),
        ("d >= '2026-01-01'", [True, False]),
        ("d BETWEEN '2024-12-31' AND '2025-06-01'", [False, True]),
        ("d IN ('2026-01-31')", [True, False]),
        ("d + INTERVAL '1 day'", ["2026-02-01", "2025-01-02"]),
        ("upper(S) || '!'", ["X!", "12!"]),
        ("'fixed'", ["fixed", "fixed"]),
    ],
)
def test_a_result_is_right_or_its_record_is_rejected(expression, results):
    assert derived(expression) == results


BIG = st.sampled_from([0, 1, -1, 3, 2**31, 2**32, 2**62, 2**63 - 1, -(2**63)])


@given(
    st.lists(st.tuples(BIG, BIG), min_size=1, max_size=6),
    st.sampled_from(["a + b", "a - b", "a * b", "abs(a)", "-a"]),
)
def test_integers_never_wrap_around(pairs, expression):
    exact = [eval(expression, {"a": a, "b": b}) for a, b in pairs]
    result = loaded([{"a": a, "b": b} for a, b in pairs], steps=[derive(r=expression)])
    assert [record["r"] for record in result.records] == [each for each in exact if -(2**63) <= each < 2**63]


def test_narrow_integers_are_widened():
    frame = pl.DataFrame({"a": pl.Series([100], dtype=pl.Int8)})
    assert loaded(frame, steps=[derive(r="a * a")]).records[0]["r"] == 10_000


def test_a_filter_drops_what_is_not_true_and_leaves_raw_lines_as_they_are():
    content = '{ "a": 2, "p": 1.10 }\n{"a": 0}\n{}\n{"a": "two"}\n{"a": 2.5}'
    result = loaded(content, "in.jsonl", steps=[rowmill.filter("a > 1")])
    assert result.text == '{ "a": 2, "p": 1.10 }\n{"a": 2.5}'
    assert (result.report.dropped, result.faults) == (2, [(4, "cannot work out a > 1")])


def test_on_json_a_step_touches_only_its_own_fields():
    content = '{"a":9007199254740993,"p":12345678901234567.89,"s":null}\n{"a":1.5,"p":1.10,"s":"x"}'
    steps = [
        derive(b="a + 1", c="b * 2", s="upper(s)"),
        rename({"p": "price"}),
        select("price", "b", "c", "s"),
    ]
    assert loaded(content, "in.jsonl", steps=steps).text.splitlines() == [
        '{"price":12345678901234567.89,"b":9007199254740994,"c":18014398509481988,"s":null}',
        '{"price":1.10,"b":2.5,"c":5.0,"s":"X"}',
    ]


@pytest.mark.parametrize(
    ("name", "content"), [("in.csv", "amount,b\n1,2\n"), ("in.jsonl", '{"amount":1,"b":2}')]
)
@pytest.mark.parametrize(
    "step",
    [lambda: rowmill.filter("amuont IS NULL"), lambda: select("amuont"), lambda: rename({"amuont": "x"})],
)
def test_a_misspelt_field_fails_the_run(name, content, step):
    assert "no record has a field amuont: did you mean amount?" in refusal(content, name, steps=[step()])


def test_a_rename_never_overwrites_a_field():
    assert "already a field b" in refusal("a,b\nx,y\n", steps=[rename({"a": "b"})])
    assert loaded("a,b\nx,y\n", steps=[rename({"a": "b", "b": "a"})]).text == '{"b":"x","a":"y"}'
    assert loaded('{"a":1}\n{"a":1,"b":2}', "in.jsonl", steps=[rename({"a": "b"})]).faults[0][0] == 2


FORMATS = pytest.mark.parametrize("name", ["in.jsonl", "in.parquet"])


def run(name, records, *steps):
    """The records that are delivered from an input of that format, and each reject's line and fault."""
    frame = pl.DataFrame(records)
    (frame.write_ndjson if name == "in.jsonl" else frame.write_parquet)(name)
    rowmill.load(name, "out.jsonl", steps=steps, rejects="rejects.jsonl", max_rejects="100%", overwrite=True)
    rejects = read_jsonl("rejects.jsonl") if Path("rejects.jsonl").exists() else []
    return read_jsonl("out.jsonl"), [
        (each["line"], each["reason"], each.get("detail")) for each in rejects if "line" in each
    ]


@FORMATS
@pytest.mark.parametrize("expression", ["a > 1", "a + a", "a * 2"])
def test_text_is_not_taken_for_numbers(name, expression):
    records, [(line, reason, detail)] = run(name, [{"a": "1"}, {"a": None}], derive(r=expression))
    assert (records, line, reason) == ([{"a": None, "r": None}], 1, f"cannot work out {expression}")
    assert "until a schema or CAST" in detail


@FORMATS
def test_names_lists_and_paths_work_alike_from_every_format(name):
    records = [{"Amount": 2, "tags": ["x"], "u": {"ID": 7}}, {"Amount": 2, "tags": [], "u": {"ID": 8}}]
    steps = (
        rowmill.filter("amount > 1 AND 'x' = any(tags)"),
        derive(n="length(tags)", id="u.id"),
        select("n", "id"),
    )
    assert run(name, records, *steps) == ([{"n": 1, "id": 7}], [])


def test_an_exact_name_comes_before_a_loose_one_in_each_record():
    content = '{"Amount":1,"amount":2}\n{"Amount":3}\n{"AMOUNT":4,"amount":null}'
    assert [each["r"] for each in loaded(content, "in.jsonl", steps=[derive(r="amount")]).records] == [
        2,
        3,
        None,
    ]


@FORMATS
def test_a_path_that_no_record_has_fails_the_run(name):
    records = [{"u": {"name": None, "id": 1}}]
    assert run(name, records, rowmill.filter("u.name IS NULL")) == (records, [])
    with pytest.raises(rowmill.RowmillError, match=r"no record has a field u\.nmae"):
        run(name, records, rowmill.filter("u.nmae IS NULL"))


@FORMATS
def test_a_cast_to_an_integer_rounds(name):
    records, _ = run(name, {"price": [19.99, 0.29, 1.15]}, derive(cents="CAST(price * 100 AS INTEGER)"))
    assert [each["cents"] for each in records] == [1999, 29, 115]


@FORMATS
def test_a_record_that_breaks_a_rule_is_rejected_with_its_name(name):
    step = assert_that({"positive": "v > 0"}, small="10 / (v - 1) > 1")
    assert run(name, {"v": [2, -1, None, 1, 99]}, step) == (
        [{"v": 2}],
        [
            (2, "breaks the rule positive", "v > 0 is false"),
            (3, "breaks the rule positive", "v > 0 is null"),
            (4, "breaks the rule small", "division by zero in 10 / (v - 1) > 1"),
            (5, "breaks the rule small", "10 / (v - 1) > 1 is false"),
        ],
    )


def test_a_filter_rejects_a_value_that_is_no_condition():
    result = loaded('{"a":true}\n{"a":1}\n{"a":false}', "in.jsonl", steps=[rowmill.filter("a")])
    assert (result.text, result.faults) == ('{"a":true}', [(2, "cannot work out a")])


def test_a_derived_time_keeps_its_zone():
    steps = [validate(schema(ts="datetime")), derive(c="ts", d="date_trunc('day', ts)")]
    (record,) = loaded("ts\n2026-01-01T01:00:00+02:00\n", steps=steps).records
    assert (record["c"], record["d"]) == ("2026-01-01T01:00:00+02:00", "2025-12-31T00:00:00Z")


@pytest.mark.parametrize(
    ("expression", "first", "last", "result"),
    [("t -> 'v'", "{}", '{"v":1.5}', 1.5), ("t + INTERVAL '1 day'", None, "2026-01-01", date(2026, 1, 2))],
)
def test_a_table_takes_a_result_whose_type_shows_only_in_a_later_batch(expression, first, last, result):
    for name, text in ("1.parquet", first), ("2.parquet", last):
        pl.DataFrame({"t": [text]}, schema={"t": pl.String}).write_parquet(name)
    steps = [validate(schema(t="string")), derive(r=expression)]
    rowmill.load(["1.parquet", "2.parquet"], "out.parquet", steps=steps)
    assert pl.read_parquet("out.parquet")["r"].to_list() == [None, result]


@pytest.mark.parametrize(
    "expression",
    ["sum(a)", "count(*)", "row_number() over ()", "(select 1)", "a b", "no_such_function(s)", "a +"],
)
def test_what_is_not_a_function_of_one_record_is_refused(expression):
    with pytest.raises(rowmill.UsageError):
        derive(r=expression)


@pytest.mark.parametrize(
    ("unit", "to", "value", "result"),
    [
        ("km", "m", "1,5", "1500.0"),
        ("degF", "degC", "212", "100.0"),
        ("degF", "degC", "32", "0.0"),
        ("lb", "kg", "1", "0.45359237"),
        ("km/h", "m/s", "36", "10.0"),
    ],
)
def test_units_are_converted(unit, to, value, result):
    assert (
        loaded(f"n;a\nx;{value}\n", steps=[convert("a", unit=unit, to=to)]).text
        == f'{{"n":"x","a":{result}}}'
    )


def test_the_unit_comes_from_the_schema_and_follows_the_field():
    steps = [
        validate(schema(a={"type": "integer", "unit": "km"})),
        rename({"a": "b"}),
        convert("b", to="m"),
        convert("b", to="cm"),
    ]
    assert loaded("a\n2\n", steps=steps).records == [{"b": 200_000}]
    assert "has no unit" in refusal("a\n2\n", steps=[convert("a", to="m")])
    for unit, message in (("kg", "different things"), ("furlongs", "not a unit")):
        with pytest.raises(rowmill.UsageError, match=message):
            convert("a", unit=unit, to="m")


def test_text_can_be_cast_to_a_date():
    result = loaded("n,d\nx,2026-01-31\ny,23-02-03\n", steps=[derive(D="CAST(d AS DATE) + INTERVAL '1 day'")])
    assert (result.records, len(result.faults)) == ([{"n": "x", "d": "2026-02-01"}], 1)


def test_a_long_json_number_keeps_its_digits_in_an_expression():
    assert (
        loaded('{"a":12345678901234567.89}', "in.jsonl", steps=[derive(a="a + 1")]).text
        == '{"a":12345678901234568.89}'
    )


@pytest.mark.parametrize("neighbour", [1.5, 2, None])
def test_a_number_from_json_is_not_widened_by_its_neighbours(neighbour):
    step = rowmill.derive(g="coalesce(f, 0)", text="g::TEXT", both="[f, 0]")
    record, *_ = rowmill.read([{"f": None}, {"f": neighbour}], steps=[step])
    assert repr(record) == repr({"f": None, "g": 0, "text": "0", "both": [None, 0]})


@pytest.mark.parametrize("prices", [[1.5, None], [1.5, 2, None]])
def test_a_decimal_beside_an_integer_stays_a_decimal_from_json(prices):
    step = rowmill.derive(price="coalesce(price::DECIMAL(9, 2), 0)")
    column = rowmill.read([{"price": each} for each in prices], steps=[step]).to_polars()["price"]
    assert column.cast(str).to_list() == [f"{each or 0:.2f}" for each in prices]


@pytest.mark.parametrize("neighbour", [Decimal("0.20"), Decimal("0.5"), Decimal("1E+3"), 0, 2**70, 0.5, None])
def test_a_decimal_from_python_stays_exact_beside_any_exact_number(neighbour):
    steps = [rowmill.filter("v IS NULL OR v * 3 <> 0.3"), derive(w="v * 3", same="v")]
    given = [{"v": Decimal("1.10")}, {"v": neighbour}, {"v": Decimal("0.10")}]
    first, second = rowmill.read(given, steps=steps)
    assert (repr(first["w"]), repr(first["same"])) == ("Decimal('3.30')", "Decimal('1.10')")
    assert second["w"] == (neighbour and neighbour * 3)


@pytest.mark.parametrize("value", [Decimal("1.10"), 1, b"x"])
@pytest.mark.parametrize("neighbour", ["n/a", float("nan")])
def test_a_python_value_keeps_its_type_beside_one_of_another(value, neighbour):
    first, *_ = rowmill.read([{"v": value}, {}, {"v": neighbour}], steps=[derive(w="v")])
    assert repr(first["w"]) == repr(value)


def test_a_date_or_else_a_word_is_plain_text_from_json():
    steps = [derive(d="coalesce(d::DATE, 'none')")]
    rowmill.load([{"d": "2026-01-31"}, {"d": None}], "out.csv", steps=steps)
    assert Path("out.csv").read_text().split() == ["d", "2026-01-31", "none"]
