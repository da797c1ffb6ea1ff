from pathlib import Path

import pytest

import rowmill
from tests.support.running import write
from tests.support.tables import loaded, refusal, schema

FIELDS = schema(order_id="integer", name="string")


@pytest.mark.parametrize("header", ["Name,Order ID", " NAME ,order-id", "name,OrderId"])
def test_header_names_match_in_any_case_spacing_or_order(header):
    assert loaded(f"{header}\nx,1\n", schema=FIELDS).text == '{"order_id":1,"name":"x"}'


def test_json_keys_match_in_the_same_way_and_may_be_absent():
    result = loaded('{"order_id":1}\n{"Order ID":2,"NAME":"x"}', "in.jsonl", schema=FIELDS)
    assert (result.records, result.notes) == (
        [{"order_id": 1, "name": None}, {"order_id": 2, "name": "x"}],
        "",
    )


@pytest.mark.parametrize(
    ("name", "content", "kept"),
    [
        ("in.csv", "x,order_id,name\n1.10,1,a\n", '"1.10"'),
        ("in.jsonl", '{"x":1.10,"order_id":1,"name":"a"}', "1.10"),
    ],
)
def test_a_column_outside_the_schema_is_named_kept_or_refused(name, content, kept):
    result = loaded(content, name, schema=FIELDS)
    assert (result.text, result.notes) == ('{"order_id":1,"name":"a"}', "left out, outside the schema: x")
    assert (
        loaded(content, name, schema=FIELDS, extra_columns="keep").text
        == f'{{"order_id":1,"name":"a","x":{kept}}}'
    )
    assert "outside the schema: x" in refusal(content, name, schema=FIELDS, extra_columns="fail")


def test_a_field_missing_from_the_header_fails_unless_allowed():
    message = refusal("order_id,nmae\n1,x\n", schema=FIELDS)
    assert "no column name (did you mean nmae?)" in message and "--allow-missing" in message
    assert loaded("order_id\n1\n", schema=FIELDS, allow_missing=True).records == [
        {"order_id": 1, "name": None}
    ]
    assert "--header-row" in refusal("p,q\nx,y\n", schema=FIELDS)


def test_a_record_is_rejected_once_for_its_first_fault():
    (reject,) = loaded("a,b\nx,y\n1,2\n", schema=schema(a="integer", b="integer")).rejects
    assert (reject["field"], reject["detail"], reject["raw"], reject["header"]) == ("a", '"x"', "x,y", "a,b")


def test_keys_are_unique_across_inputs_and_a_rejected_record_claims_none():
    fields = schema(
        primaryKey=["a", "b"], a="integer", b="date", c={"type": "integer", "constraints": {"unique": True}}
    )
    first = write(
        "a.csv", "a,b,c\n1,2026-01-31,x\n1,2026-01-31,1\n2,2026-01-31,1\n2,2026-01-31,\n,2026-01-31,\n"
    )
    result = loaded([first, write("b.csv", "a,b,c\n01,31.01.2026,5\n3,2026-01-31,5\n")], schema=fields)
    assert [each["a"] for each in result.records] == [1, 2, 3]
    assert [(each["line"], each["field"], each.get("detail")) for each in result.rejects[1:]] == [
        (4, "c", '"1" is also at line 3'),
        (6, "a", None),
        (2, "a, b", '"1", "2026-01-31" is also at line 3 of a.csv'),
    ]


def test_ip4_is_strict():
    result = loaded(
        "n,a\nx,10.0.0.1\nx,256.0.0.1\nx,10.0.1\nx,010.0.0.1\n",
        schema=schema(n="string", a={"format": "ip4"}),
    )
    assert result.faults == [(line, "not an IPv4 address") for line in (3, 4, 5)]


def test_yaml_words_are_taken_as_they_are_typed():
    write(
        "s.yaml",
        "fields:\n- {name: on, type: boolean, trueValues: [yes], falseValues: [no]}\n- {name: 2024, "
        "constraints: {enum: [NO, 007, 1.10]}}",
    )
    assert loaded("on,2024\nyes,NO\nno,007\nno,1.10\n", schema="s.yaml").faults == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "fields:\n- name: a\n  type: intger",
            "line 3: field a: there is no type intger: did you mean integer?",
        ),
        (
            "fields: [{name: a}]\nforeignKeys: [{fields: a}]",
            "line 2: a schema: rowmill does not support foreignKeys",
        ),
        (
            "fields:\n- name: a\n  constraints:\n    jsonSchema: {type: object}",
            "line 4: field a: rowmill does not support jsonSchema",
        ),
        ("fields:\n- name: a\n  required: true", "line 3: a field has no setting required: it belongs under"),
        ("fields:\n- name: a\n  constraints: {minlength: 1}", "did you mean minLength?"),
        ("fields:\n- name: a\n  constraints: {minimum: 1}", "minimum does not apply to the type string"),
        ("fields:\n- name: a\n  format: wkt", "line 3: field a: rowmill does not support the format wkt"),
        (
            "fields:\n- name: a\n  type: date\n  format: dd/mm/yyyy",
            "line 4: field a: the format dd/mm/yyyy is not a pattern",
        ),
        (
            "fields:\n- name: a\n  type: date\n  constraints:\n    minimum: soon",
            'line 5: field a: minimum "soon": not a date',
        ),
        ("fields:\n- name: a\n  constraints: {pattern: '('}", "not a regular expression"),
        ("fields: [{name: a}]\nprimaryKey: b", "line 2: the key b is no field"),
        ("fields: [{name: a}, {name: a}]", "two fields called a"),
        ("fields:\n- name: a\n  name: b", "line 3: name is given twice"),
        ('{\n\t"fields": [\n\t\t{"name": "a", "scale": 2}\n\t]\n}', "line 3: field a: scale does not apply"),
        ("fields: [", "not valid YAML"),
        ("", "must be a mapping"),
    ],
)
def test_what_is_not_supported_or_not_understood_is_refused_by_name(text, message):
    assert message in refusal("a\n1\n", schema=write("s.yaml", text))


def test_a_field_outside_the_schema_is_blamed_on_the_file_that_has_it():
    for number in range(6):
        Path(f"in-{number}.jsonl").write_text('{"a":1,"b":2}\n' if number == 4 else '{"a":1}\n')
    with pytest.raises(rowmill.RowmillError, match=r"in-4\.jsonl has"):
        rowmill.load("in-*.jsonl", "out.jsonl", schema=schema(a="integer"), extra_columns="fail")
