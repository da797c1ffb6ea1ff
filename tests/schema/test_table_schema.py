"""Every valid Table Schema is honoured, or refused by the name of the rule that cannot be."""

import json
from decimal import Decimal

import polars as pl
import pytest

import rowmill
from tests.support.running import write
from tests.support.tables import loaded, refusal, schema

VERSION_2 = {"$schema": "https://datapackage.org/profiles/2.0/tableschema.json"}
TWO = schema(a="integer", b="string")


def column(settings, *cells, **more):
    content = "".join(json.dumps({"a": cell}) + "\n" for cell in cells)
    result = loaded(content, "in.jsonl", schema=schema(a=settings) | more)
    return [record["a"] for record in result.records]


@pytest.mark.parametrize(
    "name", ["owner", "dc:title", "x-type", "_id", "units", "description_fr", "label", "note", "extDtype"]
)
def test_a_custom_property_is_allowed_in_a_schema_and_in_a_field(name):
    assert column({"type": "integer", name: {"any": ["thing"]}}, "1", "x", **{name: "x"}) == [1]


def test_a_setting_for_another_type_is_a_custom_property_unless_the_type_is_left_out():
    assert column({"type": "string", "bareNumber": True, "unit": "m"}, "01") == ["01"]
    assert "does not apply" in refusal("a\n1\n", schema=schema(a={"decimalChar": ","}))


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        (schema(a={"tpye": "integer"}), "did you mean type?"),
        (schema(a={"Type": "integer"}), "did you mean type?"),
        (schema(a={"constraint": {"required": True}}), "did you mean constraints?"),
        (schema(a={"contsraints": {"required": True}}), "did you mean constraints?"),
        (schema(a={"type": "number", "decimal_char": ","}), "did you mean decimalChar?"),
        (schema(a={"requried": True}), "did you mean required, under"),
        (schema(a={"primaryKey": True}), "at the top of the schema"),
        (schema(a={"constraints": {"sorted": True}}), "has no setting sorted"),
        (schema(a={"type": "duration", "constraints": {"minimum": "P1D"}}), "does not support minimum"),
        (schema(a={"categories": ["x"], "constraints": {"enum": ["y"]}}), "not among the categories"),
        (schema(a={"missingValues": [{"label": "x"}]}), "with a value and a label"),
        (TWO | {"primary_keys": "a"}, "did you mean primaryKey?"),
        (TWO | {"foreignKey": [{}]}, "did you mean foreignKeys?"),
        (TWO | {"decimalChar": ","}, "it belongs in a field"),
        (TWO | {"fieldsMatch": "equals"}, "did you mean equal?"),
        (TWO | {"uniqueKeys": ["a"]}, "a list of lists"),
        (TWO | {"uniqueKeys": [["c"]]}, "the key c is no field"),
    ],
)
def test_a_near_miss_or_a_rule_that_cannot_be_enforced_is_refused(given, advice):
    assert advice in refusal("a\n1\n", schema=given)


@pytest.mark.parametrize(("settings", "more"), [({"type": "any"}, {}), ({}, VERSION_2)])
def test_any_keeps_each_value_as_it_is(settings, more):
    cells = [1, "1", True, [1, {"b": None}], "x", None]
    assert json.dumps(column(settings, *cells, **more)) == json.dumps(cells)


def test_any_keeps_a_column_of_parquet_and_still_has_its_rules():
    pl.DataFrame({"a": [1, -9, None, 3], "b": [1.5, -9.0, 2.5, -1.0]}).write_parquet("in.parquet")
    fields = schema(
        a={"type": "any", "constraints": {"required": True}, "missingValues": ["-9"]},
        b={"type": "any", "missingValues": ["-1.0"]},
    )
    assert rowmill.load("in.parquet", "out.parquet", schema=fields).rejected == 2
    assert pl.read_parquet("out.parquet").rows() == [(1, 1.5), (3, None)]


@pytest.mark.parametrize(
    ("match", "accepted"),
    [
        ("exact", ["a,b"]),
        ("equal", ["a,b", "b,a"]),
        ("subset", ["a,b", "b,a", "a,b,c"]),
        ("superset", ["a,b", "b,a", "a"]),
        ("partial", ["a,b", "b,a", "a,b,c", "a", "a,c"]),
    ],
)
@pytest.mark.parametrize("header", ["a,b", "b,a", "a,b,c", "a", "a,c", "c,d"])
def test_fields_match_says_which_headers_fit(match, accepted, header):
    content = f"{header}\n{','.join('1' for _ in header.split(','))}\n"
    if header in accepted:
        assert loaded(content, schema=TWO | {"fieldsMatch": match}).records[0]["a"] == 1
    else:
        assert "in.csv has" in refusal(content, schema=TWO | {"fieldsMatch": match})


def test_missing_values_may_have_labels():
    labelled = [{"value": "", "label": "omitted"}, {"value": "-99", "label": "refused"}]
    assert column("integer", "-99", "", "1", missingValues=labelled) == [None, None, 1]


@pytest.mark.parametrize(
    ("more", "empty"),
    [({"missingValues": []}, ""), (VERSION_2 | {"missingValues": ["-"]}, ""), (VERSION_2, None), ({}, None)],
)
def test_empty_text_is_kept_where_the_schema_does_not_call_it_missing(more, empty):
    assert column("string", "", **more) == [empty]


def test_categories_restrict_a_field():
    assert column({"categories": ["x", "y"], "categoriesOrdered": True}, "x", "z") == ["x"]
    labelled = [{"value": 0, "label": "apple"}, {"value": 1}]
    assert column({"type": "integer", "categories": labelled}, "0", 1, 2, "apple") == [0, 1]


def test_unique_keys_reject_repeats_but_not_nulls():
    result = loaded("a,b\n1,x\n1,y\n1,x\n2,\n2,\n", schema=TWO | {"uniqueKeys": [["a", "b"]]})
    assert result.faults == [(4, result.faults[0][1])] and "not unique" in result.faults[0][1]


@pytest.mark.parametrize(
    ("kind", "low", "inside", "high"),
    [
        ("integer", 0, 1, 2),
        ("number", 0.25, 0.5, 0.75),
        ("date", "2024-01-01", "2024-01-02", "2024-01-03"),
        ("yearmonth", "2023-12", "2024-01", "2024-02"),
    ],
)
def test_an_exclusive_bound_is_itself_rejected(kind, low, inside, high):
    settings = {"type": kind, "constraints": {"exclusiveMinimum": low, "exclusiveMaximum": high}}
    assert column(settings, low, inside, high, "NaN", None) == [inside, None]


def test_a_list_is_split_and_its_items_are_read():
    assert column("list", "a,b", ["c"], {"d": 1}) == [["a", "b"], ["c"]]
    numbers = {"type": "list", "itemType": "number", "delimiter": ";", "constraints": {"maxLength": 2}}
    assert column(numbers, "1.5;2", [3], "1;x", "1;2;3") == [[Decimal("1.5"), 2], [3]]
    days = {"type": "list", "itemType": "date"}
    assert column(days, "2024-01-31", "2024-02-30") == [["2024-01-31"]]


def test_an_enum_of_objects_is_compared_by_value():
    settings = {"type": "object", "constraints": {"enum": [{"x": 1, "y": 2}]}}
    assert column(settings, {"y": 2, "x": 1}, {"x": 1}) == [{"x": 1, "y": 2}]


def test_a_format_may_have_the_old_prefix():
    assert column({"type": "date", "format": "fmt:%d/%m/%Y"}, "03/04/2024") == ["2024-04-03"]


@pytest.mark.parametrize(
    ("looser", "stricter"),
    [
        (TWO, TWO | {"uniqueKeys": [["a", "b"]]}),
        (TWO, TWO | {"fieldsMatch": "equal"}),
        (schema(a="integer"), schema(a={"type": "integer", "constraints": {"exclusiveMinimum": 0}})),
        (schema(a="integer"), schema(a={"type": "integer", "constraints": {"exclusiveMaximum": 0}})),
        (schema(a={"categories": ["x", "y"]}), schema(a={"categories": ["x"]})),
    ],
)
def test_diff_knows_these_rules(looser, stricter):
    assert [change.breaking for change in rowmill.diff_schemas(looser, stricter)] == [True]
    assert [change.breaking for change in rowmill.diff_schemas(stricter, looser)] == [False]


def test_an_inferred_schema_keeps_json_values_of_mixed_types_apart():
    content = '{"a":1}\n{"a":"1"}'
    inferred = rowmill.infer_schema(write("in.jsonl", content))
    assert loaded(content, "in.jsonl", schema=inferred).text == content
