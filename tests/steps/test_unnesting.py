"""Dotted paths, `flatten` and `explode`, from JSON and from typed columns."""

import base64
import json

import polars as pl
import pytest

import rowmill
from rowmill.steps import unnesting
from rowmill.support.keys import generate_key
from tests.support.running import read_jsonl, write

PEOPLE = [
    {"id": 1, "who": {"name": "Ann", "home": {"city": "Oslo"}}, "tags": ["a", "b"]},
    {"id": 2, "who": {"name": None, "home": {"city": "Lima"}}, "tags": []},
]


@pytest.fixture(params=["json", "frame"])
def people(request):
    return lines(*map(json.dumps, PEOPLE)) if request.param == "json" else pl.DataFrame(PEOPLE)


def lines(*texts):
    return write("in.jsonl", "\n".join(texts))


def output(given, *steps):
    """The lines that are delivered, and the line and reason of each reject."""
    report = rowmill.load(given, "out.jsonl", steps=steps, overwrite=True)
    rejects = read_jsonl(report.reject_file) if report.rejected else []
    with open("out.jsonl") as file:
        return file.read().splitlines(), [(each["line"], each["reason"]) for each in rejects]


def test_select_takes_a_path(people):
    assert output(people, rowmill.select("Who.home.City", "id"))[0] == [
        '{"Who.home.City":"Oslo","id":1}',
        '{"Who.home.City":"Lima","id":2}',
    ]


def test_rename_moves_a_member_out_of_its_object_or_renames_it_there(people):
    step = rowmill.rename({"who.home.city": "city", "who.name": "who.first"})
    first = output(people, step)[0][0]
    assert first == '{"id":1,"who":{"first":"Ann","home":{}},"tags":["a","b"],"city":"Oslo"}'


def test_a_member_is_not_renamed_over_another(people):
    with pytest.raises(rowmill.RowmillError, match="every record was rejected"):
        output(people, rowmill.rename({"who.name": "who.home"}))


def test_a_misspelt_path_fails_the_run(people):
    with pytest.raises(rowmill.RowmillError, match=r"no record has a field who\.nmae"):
        output(people, rowmill.select("who.nmae"))


def test_a_path_keeps_digits_and_absence_and_prefers_a_key_with_dots():
    given = lines('{"a":{"b":1.10}}', '{"a":{}}', '{"a":{"b":null}}', '{"a.b":2,"a":{"b":3}}', '{"a":4}')
    assert output(given, rowmill.select("a.b"))[0] == [
        '{"a.b":1.10}',
        "{}",
        '{"a.b":null}',
        '{"a.b":2}',
        "{}",
    ]


def test_flatten_puts_members_where_their_object_was(people):
    first = output(people, rowmill.flatten("who"))[0][0]
    assert first == '{"id":1,"who_name":"Ann","who_home_city":"Oslo","tags":["a","b"]}'


def test_flatten_adds_no_key_that_a_record_lacks_and_overwrites_none():
    given = lines(
        '{"a":{"b":1.10}}', '{"x":1}', '{"a":{"b":1},"a_b":2}', '{"a":5}', '{"a":{"c_d":1,"c":{"d":2}}}'
    )
    delivered, rejects = output(given, rowmill.flatten("a"))
    assert delivered == ['{"a_b":1.10}', '{"x":1}'] and [line for line, _ in rejects] == [3, 4, 5]


def test_flatten_keeps_the_types_of_a_structs_members():
    frame = pl.DataFrame({"who": [{"age": 7}]}, schema={"who": pl.Struct({"age": pl.Int8})})
    rowmill.load(frame, "out.parquet", steps=[rowmill.flatten("who")])
    assert pl.read_parquet_schema("out.parquet") == {"who_age": pl.Int8}


def test_explode_gives_a_record_for_each_item_and_null_for_none(people):
    steps = [rowmill.explode("tags"), rowmill.select("id", "tags")]
    report = rowmill.load(people, "out.parquet", steps=steps)
    assert pl.read_parquet("out.parquet").rows() == [(1, "a"), (1, "b"), (2, None)]
    assert (report.read, report.added, report.delivered) == (2, 1, 3)


def test_explode_leaves_an_absent_field_absent_and_rejects_what_is_no_array():
    given = lines('{"t":[1.10,{"a":1}]}', "{}", '{"t":"[1]"}', '{"t":null}')
    assert output(given, rowmill.explode("t")) == (
        ['{"t":1.10}', '{"t":{"a":1}}', "{}", '{"t":null}'],
        [(3, "is not an array, so it cannot be exploded")],
    )


def test_explode_passes_long_arrays_on_in_pieces(monkeypatch):
    monkeypatch.setattr(unnesting, "MAX_ADDED_RECORDS", 2)
    sizes = [1, 0, 20, 3, 7]
    given = [{"id": number, "t": list(range(size))} for number, size in enumerate(sizes)]

    def refuse_nineteen(row):
        assert row["t"] != 19

    report = rowmill.load(given, "out.jsonl", steps=[rowmill.explode("t"), rowmill.apply(refuse_nineteen)])
    expected = [{"id": each["id"], "t": item} for each in given for item in each["t"] or [None] if item != 19]
    assert read_jsonl("out.jsonl") == expected and (report.read, report.added) == (5, 27)
    assert [(each["line"], each["parts"]) for each in read_jsonl(report.reject_file)] == [(3, 20)]


def test_a_new_table_has_no_key_that_explode_has_repeated():
    schema = {
        "fields": [{"name": "id", "type": "integer"}, {"name": "t", "type": "array"}],
        "primaryKey": "id",
    }
    steps = [rowmill.validate(schema), rowmill.explode("t")]
    assert rowmill.load([{"id": 1, "t": [1, 2]}], "sqlite:///out.db?table=t", steps=steps).delivered == 2


@pytest.mark.parametrize("mark", ["name", "who.name", "who"])
@pytest.mark.parametrize(
    "step", [rowmill.flatten("who"), rowmill.select("who.name"), rowmill.rename({"who.name": "first"})]
)
def test_encrypt_follows_a_member_out_of_its_object(people, step, mark):
    generate_key("k.key")
    delivered, _ = output(people, step, rowmill.encrypt(mark, key_file="k.key"))
    assert len(delivered) == 2 and "Ann" not in delivered[0]


def test_the_steps_have_names_in_a_pipeline_file():
    lines(*map(json.dumps, PEOPLE))
    write("p.yaml", "source: in.jsonl\nsteps:\n  - flatten: who\n  - explode: tags\nsink: out.csv\n")
    rowmill.read_pipeline("p.yaml").run()
    assert pl.read_csv("out.csv").columns == ["id", "who_name", "who_home_city", "tags"]


def test_encrypt_finds_a_name_in_bytes_that_are_inside_a_python_value():
    generate_key("k.key")
    given = [{"name": "x", "parts": [b'{"name": "Ann"}']}]
    (line,), _ = output(given, rowmill.encrypt("name", key_file="k.key"))
    assert b"Ann" not in base64.b64decode(json.loads(line)["parts"][0])


@pytest.mark.parametrize("step", [rowmill.flatten("m"), rowmill.select("m.k")])
def test_an_array_with_nan_that_leaves_a_map_does_not_become_null(step):
    frame = pl.DataFrame(
        {"m": pl.Series([{"k": [float("nan")]}], dtype=pl.Map(pl.String, pl.List(pl.Float64)))}
    )
    assert output(frame, step)[0][0].endswith(':["NaN"]}')


ORDERS = [
    {"o": {"items": [{"sku": "a"}, {"sku": "b"}], "no": 1}, "id": 1},
    {"o": {"items": [], "no": 2}, "id": 2},
    {"o": None, "id": 3},
]


@pytest.mark.parametrize("piece_size", [-2, 100])
@pytest.mark.parametrize("make", [list, pl.DataFrame])
def test_explode_puts_each_item_where_a_path_led_to_its_array(make, piece_size, monkeypatch):
    monkeypatch.setattr(unnesting, "MAX_ADDED_RECORDS", piece_size)
    assert output(make(ORDERS), rowmill.explode("o.Items"))[0] == [
        '{"o":{"items":{"sku":"a"},"no":1},"id":1}',
        '{"o":{"items":{"sku":"b"},"no":1},"id":1}',
        '{"o":{"items":null,"no":2},"id":2}',
        '{"o":null,"id":3}',
    ]


def test_flatten_takes_the_object_that_a_path_leads_to_out_of_its_own(people):
    first = output(people, rowmill.flatten("who.home"))[0][0]
    assert first == '{"id":1,"who":{"name":"Ann"},"tags":["a","b"],"who_home_city":"Oslo"}'


@pytest.mark.parametrize("step", [rowmill.flatten("who.hmoe"), rowmill.explode("who.hmoe")])
def test_a_misspelt_path_to_take_apart_fails_the_run(people, step):
    with pytest.raises(rowmill.RowmillError, match=r"no record has a field who\.hmoe"):
        output(people, step)


@pytest.mark.parametrize("mark", ["city", "home", "who", "who.home", "who.home.city"])
def test_encrypt_follows_the_members_of_a_flattened_path(people, mark):
    generate_key("k.key")
    delivered, _ = output(people, rowmill.flatten("who.home"), rowmill.encrypt(mark, key_file="k.key"))
    assert "who_home_city" in delivered[0] and "Oslo" not in delivered[0]


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (rowmill.rename({"a.b": "c"}), ['{"c":[1],"a":{"b":[2]}}', '{"a":{},"c":[3]}']),
        (rowmill.rename({"a.b": "a.c"}), ['{"a.c":[1],"a":{"b":[2]}}', '{"a":{"c":[3]}}']),
        (rowmill.explode("a.b"), ['{"a.b":1,"a":{"b":[2]}}', '{"a":{"b":3}}']),
    ],
)
def test_a_member_stays_as_it_is_when_a_key_with_dots_comes_before_it(step, expected):
    assert output(lines('{"a.b":[1],"a":{"b":[2]}}', '{"a":{"b":[3]}}'), step)[0] == expected


def test_only_the_first_of_two_members_that_a_path_spells_is_moved():
    given = lines('{"a":{"b.c":1},"a.b":{"c":2}}')
    assert output(given, rowmill.rename({"a.b.c": "x"}))[0] == ['{"a":{},"a.b":{"c":2},"x":1}']
