"""A marked name is found wherever it is, and its mark follows the copies that are made of it."""

import copy
import hashlib
import json
import re
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import msgspec
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

import rowmill
from rowmill.support.keys import KeyRing, generate_key
from tests.support import running
from tests.support.running import read_jsonl, write

RING = KeyRing([bytes(range(64))])
token = RING.encrypt
EMAIL = "Ana@Example.com"
HOLDERS = pytest.mark.parametrize("holder", [list, pl.DataFrame])


def through(source, *steps, **settings):
    rowmill.load(source, "out.jsonl", steps=steps, overwrite=True, max_rejects="100%", **settings)
    return read_jsonl("out.jsonl")


def encrypt(fields="email", **options):
    return rowmill.encrypt(fields, key_file=RING, **options)


def decrypt(fields=None):
    return rowmill.decrypt(fields, key_file=RING)


def rejected():
    return [(each["line"], each["field"]) for each in read_jsonl("out.rejects.jsonl")]


def table(name, rows):
    if name.endswith(".csv"):
        return write(name, "".join(",".join(row) + "\n" for row in rows))
    with xlsxwriter.Workbook(name) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    return name


@pytest.mark.parametrize("name", ["in.csv", "in.xlsx"])
def test_every_column_with_a_marked_header_is_encrypted_and_no_other(name, monkeypatch):
    monkeypatch.setattr("rowmill.formats.sheet_table.ROWS_A_BATCH", 1)
    header = ["email", "email_2", "email", "E-Mail", " email", "E-Mail"]
    records = through(table(name, [header, list("abcdef"), list("abcdef")]), encrypt())
    assert [list(each.values()) for each in records] == [[token("a"), "b", *map(token, "cdef")]] * 2


def test_each_file_s_own_header_says_which_columns_are_marked():
    first, second = write("a.csv", "email,email\na,b\n"), write("b.csv", "email,email_2\nc,d\n")
    assert [each["email_2"] for each in through([first, second], encrypt())] == [token("b"), "d"]


def test_a_repeated_header_stays_marked_through_other_steps():
    steps = rowmill.rename({"email_2": "spare"}), rowmill.derive(loud="upper(spare)"), encrypt()
    assert through(write("in.csv", "email,email\na,b\n"), *steps) == [
        {"email": token("a"), "spare": token("b"), "loud": token("B")}
    ]


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_exported_rejects_keep_a_repeated_header_so_that_it_is_encrypted_when_they_are_loaded(ending):
    ring = generate_key("k")
    source = table(f"in.{ending}", [["id", "email", "email"], ["x", "a", "b"]])
    through(source, rowmill.derive(n="CAST(id AS INT)"), rowmill.encrypt("email", key_file="k"))
    result = running.rowmill("rejects", "export", "out.rejects.jsonl", f"fixed.{ending}", "--key-file", "k")
    assert result.returncode == 0
    (record,) = through(f"fixed.{ending}", rowmill.encrypt("email", key_file="k"))
    assert record["email_2"] == ring.encrypt("b")


SHAPES = {
    "object": lambda value: {"contact": {"E-mail": value, "name": "x"}},
    "lists": lambda value: {"all": [[{"email": value}], [], [{"email": None}]]},
    "flattened": lambda value: {"contact.email": value, "emails": "x"},
    "string": lambda value: {"text": json.dumps({"n": float("nan"), "a": [{"email": value}]}, indent=1)},
    "string twice": lambda value: {"a": {"text": json.dumps([json.dumps({"email": value})])}},
    "quoted string": lambda value: {"text": json.dumps(json.dumps({"email": value}))},
    "among words": lambda value: {"text": f'{{x}} got {{"a": 1}} and {{"email": "{value}"}}.'},
    "repeated key": lambda value: {"text": f'{{"a": {{"email": "{value}"}}, "a": 1.10}}'},
    "escaped key": lambda value: {"text": f'{{"\\u0065mail": "{value}"}}'},
}


@HOLDERS
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_a_bare_name_is_encrypted_at_any_depth_and_decrypted_again(shape, holder):
    assert through(holder([shape(EMAIL)]), encrypt()) == [shape(token(EMAIL))]
    for fields in (None, "email"):
        assert through(holder([shape(token(EMAIL))]), decrypt(fields)) == [shape(EMAIL)]


@given(
    st.recursive(
        st.none() | st.text(),
        lambda inner: (
            st.lists(inner)
            | st.dictionaries(st.sampled_from(["email", "a", '":{']), inner)
            | inner.map(json.dumps)
        ),
        max_leaves=6,
    )
)
def test_decrypt_undoes_encrypt_at_any_depth(value):
    def decoded(item):
        if isinstance(item, dict):
            return {key: decoded(each) for key, each in item.items()}
        if isinstance(item, list):
            return list(map(decoded, item))
        try:
            return "text", decoded(json.loads(item))
        except (TypeError, ValueError):
            return item

    records = [{"email": "a", "v": value}]
    assert decoded(through(through(records, encrypt()), decrypt())) == decoded(records)


def test_a_repeated_json_key_leaves_no_value_in_clear():
    source = write(
        "in.jsonl", '{"email": "first", "email": "b", "c": {"email": "second"}, "c": 1}\n{"email": ""}'
    )
    through(source, encrypt())
    assert not any(word in Path("out.jsonl").read_text() for word in ("first", "second"))


def test_a_name_is_found_in_a_dataclass():
    @dataclass
    class Contact:
        email: str

    assert through([{"contact": Contact(EMAIL)}], encrypt()) == [{"contact": {"email": token(EMAIL)}}]


@HOLDERS
@pytest.mark.parametrize("text", ['{"email": "ana", "na', "{'email': 'ana'}", '{"a": "{\\"email\\": \\"ana'])
def test_broken_json_is_rejected_only_if_it_has_a_marked_name(text, holder):
    other = text.replace("email", "name")
    records = [{"email": "", "text": text}, {"email": "", "text": other}]
    assert through(holder(records), encrypt()) == records[1:] and rejected() == [(1, "text")]


def test_parquet_s_nested_types_are_kept_and_their_marked_parts_encrypted():
    def frame(spell):
        item = pl.Struct({"email": pl.String, "at": pl.Int64})
        items = pl.Series([[{"email": spell(EMAIL), "at": 1}, None], None, []], dtype=pl.List(item))
        items = items.cast(pl.List(pl.Struct({"email": pl.String, "at": pl.Datetime("ns")})))
        texts = [{"email": spell(EMAIL), "name": "x"}, {}, None]
        return pl.DataFrame(
            {
                "items": items,
                "first": items.list.first(),
                "map": pl.Series(texts, dtype=pl.Map(pl.String, pl.String)),
                "counts": pl.Series([{"a": 1}, None, {}], dtype=pl.Map(pl.String, pl.Int8)),
                "json": [json.dumps(texts[0]).encode(), b"\xff{", None],
            }
        )

    frame(str).write_parquet("in.parquet")
    rowmill.load("in.parquet", "out.parquet", steps=[encrypt()])
    assert pl.read_parquet("out.parquet").equals(frame(token))
    rowmill.load("out.parquet", "back.parquet", steps=[decrypt()])
    assert pl.read_parquet("back.parquet").equals(frame(str))


def test_a_marked_entry_of_a_map_of_numbers_is_rejected_unless_its_path_is_named():
    frame = pl.DataFrame({"m": pl.Series([{"a": 1}, {"a": 2, "pin": 7}], dtype=pl.Map(pl.String, pl.Int64))})
    assert through(frame, encrypt("pin")) == [{"m": {"a": 1}}] and rejected() == [(2, "m")]
    assert through(frame, encrypt("m.pin"))[1] == {"m": {"a": 2, "pin": token("7")}}


def test_the_command_finds_a_name_that_only_a_cell_s_json_has():
    ring = generate_key("k")
    source = write("in.csv", 'id,data\n1,\n2,"{""email"": ""ana""}"\n')
    result = running.rowmill("load", source, "out.jsonl", "--encrypt", "email", "--key-file", "k")
    assert result.returncode == 0
    assert json.loads(read_jsonl("out.jsonl")[1]["data"]) == {"email": ring.encrypt("ana")}


@HOLDERS
def test_decrypt_passes_a_nested_name_that_was_never_encrypted(holder):
    record = {"email": token("a"), "c": {"email": "b"}, "text": "{'email': 'c'}"}
    assert through(holder([record]), decrypt("email")) == [record | {"email": "a"}]


LOWER = token(EMAIL.lower())
PIPELINES = {
    "derive": ([rowmill.derive(a="lower(email)", b="n + 1")], {"a": LOWER, "b": 2}),
    "chain": ([rowmill.derive(a="lower(email)", b="a"), rowmill.derive(c="b")], dict.fromkeys("abc", LOWER)),
    "rename after": ([rowmill.derive(a="lower(email)"), rowmill.rename({"a": "b"})], {"b": LOWER}),
    "only the word": ([rowmill.derive(a="'email'")], {"a": "email"}),
    "after python": ([rowmill.derive(a="lower(email)"), rowmill.apply(lambda row: None)], {"a": LOWER}),
}


@HOLDERS
@pytest.mark.parametrize(("steps", "added"), PIPELINES.values(), ids=PIPELINES)
def test_a_mark_follows_sql(steps, added, holder):
    assert through(holder([{"email": EMAIL, "n": 1}]), *steps, encrypt()) == [
        {"email": token(EMAIL), "n": 1} | added
    ]


@HOLDERS
def test_a_mark_follows_a_field_under_its_earlier_and_later_names(holder):
    records, copy = holder([{"mail": EMAIL}]), rowmill.derive(a="lower(mail)")
    assert through(records, copy, rowmill.rename({"mail": "email"}), encrypt()) == [
        {"email": token(EMAIL), "a": LOWER}
    ]
    steps = rowmill.rename({"mail": "m"}), rowmill.derive(a="lower(m)"), rowmill.select("a"), encrypt("mail")
    assert through(records, *steps) == [{"a": LOWER}]


def test_a_name_that_rename_gives_to_another_field_marks_that_one():
    steps = rowmill.rename({"name": "product", "customer": "name"}), encrypt("name")
    assert through([{"name": "tea", "customer": "ana"}], *steps) == [{"product": "tea", "name": token("ana")}]


@pytest.mark.parametrize("field", ["email", "contact.email"])
def test_a_mark_follows_a_struct_s_field_and_not_its_neighbour(field):
    frame = pl.DataFrame([{"contact": {"email": EMAIL, "city": "Oslo"}}])
    steps = rowmill.derive(a="lower(contact.email)", b="contact.city"), rowmill.select("a", "b")
    assert through(frame, *steps, encrypt(field)) == [{"a": LOWER, "b": "Oslo"}]


def test_a_mark_stays_through_convert_and_the_copy_gets_a_text_column():
    pytest.importorskip("astropy")
    steps = [rowmill.derive(far="km * 2"), rowmill.convert("far", to="m", unit="km"), encrypt("km")]
    fields = [{"name": name, "type": "number"} for name in ("km", "far")]
    rowmill.load([{"km": 1}], "out.parquet", steps=steps, schema={"fields": fields})
    (row,) = pl.read_parquet("out.parquet").rows()
    assert [float(RING.decrypt(each)) for each in row] == [1, 2000]


def test_a_name_that_is_misspelt_in_derive_too_lets_no_record_out():
    steps = [rowmill.derive(a="emial"), encrypt("emial")]
    with pytest.raises(rowmill.RowmillError, match=r"encrypt: .* has no field emial"):
        through([{"email": EMAIL}] * 10_001, *steps)


def test_keep_clear_lifts_the_mark_from_a_copy_and_from_what_is_made_of_it():
    ring = generate_key("k")
    derive = {"domain": "split_part(email, '@', 2)", "loud": "upper(domain)", "login": "lower(email)"}
    steps = [{"derive": derive}, {"encrypt": {"key-file": "k", "fields": "email", "keep-clear": ["domain"]}}]
    pipeline = {"source": write("in.csv", "id,email\n1,a@b\n"), "steps": steps, "sink": "out.jsonl"}
    rowmill.read_pipeline(write("p.yaml", json.dumps(pipeline))).run()
    secret = ring.encrypt("a@b")
    assert read_jsonl("out.jsonl") == [
        {"id": "1", "email": secret, "domain": "b", "loud": "B", "login": secret}
    ]


def test_keep_clear_cannot_name_a_marked_field():
    with pytest.raises(rowmill.UsageError, match="email is itself marked"):
        through([{}], encrypt(keep_clear="email"))


@HOLDERS
def test_a_marked_value_that_sql_cuts_out_of_json_text_is_a_reject(holder):
    records = holder([{"text": json.dumps({"email": EMAIL})}, {"text": json.dumps({"city": "Oslo"})}])
    (kept,) = through(records, rowmill.derive(a="""split_part(text, '"', 4)"""), encrypt())
    assert kept["a"] == "Oslo" and rejected() == [(1, "a")]


COPIES = {
    "lower": lambda row: row | {"a": row["email"].lower()},
    "in a sentence": lambda row: row | {"a": f"write to {row['email']}."},
    "nested": lambda row: row | {"a": {"to": [row["email"]]}},
    "in place": lambda row: row.setdefault("a", []).append(row["email"]) or row,
    "moved": lambda row: row | {"a": row["email"], "email": None},
}


def domain_of(row):
    return row["email"].partition("@")[2]


def with_domain(row):
    return {**row, "a": domain_of(row)}


def through_a_variable(row):
    start = row.get("email")[:2]
    row["n"] = row["n"]
    row["a"] = start


def through_a_field(row):
    row.update(t=row["email"][:2])
    row["n"] = row["n"]
    row["a"] = row.pop("t")


def by_a_choice(row):
    if row["email"].endswith(".com"):
        row["a"] = "commercial"


PARTS = {
    "hash": lambda row: {**row, "a": hashlib.md5(row["email"].encode()).hexdigest()},
    "in a helper": lambda row: {**row, "a": domain_of(row)},
    "of a plain copy": lambda row: with_domain({**row}),
    "of a dict": lambda row: with_domain(dict(row)),
    "of a copy": lambda row: with_domain(row.copy()),
    "of a deep copy": lambda row: with_domain(copy.deepcopy(row)),
    "of keywords": lambda row: (lambda email, n: {"email": email, "a": email[:2]})(**row),
    "of its text": lambda row: row | {"a": str(row)[11:14]},
    "of its JSON": lambda row: row | {"a": json.dumps(row)[11:14]},
    "of its values": lambda row: row | {"a": next(iter(row.values()))[:2]},
    "in JSON among words": lambda row: row | {"a": f'got {{"b": "{domain_of(row)}"}}'},
    "of its JSON from C": lambda row: row | {"a": hashlib.md5(msgspec.json.encode(row)).hexdigest()},
    "of a copy's JSON from C": lambda row: {**row, "a": msgspec.json.encode(row.copy())[11:14].decode()},
    "of its items from C": lambda row: {**row, "a": str(dict.items(row))[23:26]},
    "in a comprehension": lambda row: {
        **row,
        "a": "".join(msgspec.json.encode(row)[11:14].decode() for _ in "1"),
    },
    "a variable": through_a_variable,
    "a field": through_a_field,
    "a choice": by_a_choice,
}


@pytest.mark.parametrize("part", PARTS.values(), ids=PARTS)
def test_a_part_or_a_hash_that_python_makes_is_a_reject_until_the_pipeline_names_it(part):
    def run(last):
        return through([{"email": EMAIL, "n": 1}], rowmill.apply(part), last)

    assert run(encrypt()) == [] and rejected() == [(1, "a")]
    assert "rm1." in run(encrypt(["email", "a"]))[0]["a"]
    assert "rm1." not in run(encrypt(keep_clear="a"))[0]["a"]


def test_a_rowfilter_s_part_of_a_marked_value_rejects_only_its_own_rows(monkeypatch):
    def twice(row):
        for _ in range(5):
            yield {**row, "a": row[row["from"]][:2]}

    monkeypatch.setattr("rowmill.steps.python.MAX_ADDED_ROWS", 2)
    records = [{"email": EMAIL, "city": "Oslo", "from": name} for name in ("city", "email", "city")]
    assert [each["a"] for each in through(records, rowmill.rowfilter(twice), encrypt())] == ["Os"] * 10


def test_a_row_that_is_serialised_in_c_takes_its_marks_along():
    step = rowmill.apply(lambda row: row | {"a": msgspec.json.encode(row).decode()})
    assert through([{"who": {"email": EMAIL}}], step, encrypt("who.email")) == []


def lagging(row, last):
    row["a"] = last.get("email")
    last["email"] = row["email"]


def by_attribute(row):
    row["a"] = getattr(by_attribute, "last", None)
    by_attribute.last = row["email"]


def by_closure():
    last = None

    def lag(row):
        nonlocal last
        row["a"], last = last, row["email"][:3]

    return lag


def under_a_heading(row, last):
    if row["n"] == 0:
        last["email"] = row["email"]
    else:
        yield {**row, "a": last["email"]}


def in_two_steps():
    seen = []
    return [
        rowmill.apply(lambda row, add=seen.append: add(row["email"])),
        rowmill.apply(lambda row: row | {"a": seen[0]}),
    ]


KEEPING = {
    "a parameter": lambda: [rowmill.apply(lagging, last={})],
    "an attribute": lambda: [rowmill.apply(by_attribute)],
    "a closure": lambda: [rowmill.apply(by_closure())],
    "from a dropped record": lambda: [rowmill.rowfilter(under_a_heading, last={})],
    "another step": in_two_steps,
}


@pytest.mark.parametrize("steps", KEEPING.values(), ids=KEEPING)
@pytest.mark.parametrize("a_file", [1, 3])
def test_a_marked_value_that_python_keeps_for_a_later_record_is_a_reject_until_named(steps, a_file):
    records = [{"email": f"{name}@example.com", "n": n} for n, name in enumerate(["ana", "bob", "cyd"])]
    for start in range(0, 3, a_file):
        Path(f"in{start}.jsonl").write_text("\n".join(map(json.dumps, records[start : start + a_file])))

    report = rowmill.load("in*.jsonl", "some.jsonl", steps=[*steps(), encrypt()], max_rejects=3)
    assert report.rejected >= 2 and not re.search('"(ana|bob)', Path("some.jsonl").read_text())
    report = rowmill.load("in*.jsonl", "all.jsonl", steps=[*steps(), encrypt(["email", "a"])])
    assert not report.rejected and not re.search('"(ana|bob)', Path("all.jsonl").read_text())


def test_a_kept_marked_value_that_becomes_a_later_record_s_key_is_a_reject():
    def keyed(row, last):
        if row["n"]:
            row[last[0]] = 1
        else:
            last.append(row["email"])

    records = [{"email": EMAIL, "n": 0}, {"email": "bob@example.com", "n": 1}]
    assert len(through(records, rowmill.apply(keyed, last=[]), encrypt())) == 1 and rejected() == [(2, None)]


def test_a_key_from_a_table_that_python_holds_can_be_kept_clear():
    step = rowmill.apply(lambda row, table: row.update(table[row["email"]]), table={EMAIL: {"Tier": "gold"}})
    assert through([{"email": EMAIL}], step, encrypt(keep_clear="Tier"))[0]["Tier"] == "gold"


def split_tags(row):
    for tag in row.pop("tags").split("|"):
        yield {**row, "tag": tag}


def one_by_one(row):
    row["email"] = row["email"].lower()
    row["tag"] = row["tags"][:1]


def strip_all(row):
    for name, value in row.items():
        row[name] = value.strip()
    row["tag"] = row.pop("tags")


UNRELATED = {
    "yielded": rowmill.rowfilter(split_tags),
    "listed": rowmill.rowfilter(lambda row: [{**row, "tag": tag} for tag in row["tags"].split("|")]),
    "dict": rowmill.apply(lambda row: dict(row, tag=row["tags"][:1])),
    "union": rowmill.apply(lambda row: row | {"tag": row["tags"][:1]}),
    "whole row inside": rowmill.apply(lambda row: {"tag": "x", "old": row.copy()}),
    "from a table": rowmill.apply(lambda row, table: {**row, "tag": table[row["tags"]]}, table={"x|y": "x"}),
    "by a library": rowmill.apply(lambda row: row.update(tag=msgspec.convert(row["tags"][0], str))),
    "one by one": rowmill.apply(one_by_one),
    "each stripped": rowmill.apply(strip_all),
}


@pytest.mark.parametrize("step", UNRELATED.values(), ids=UNRELATED)
def test_what_python_makes_of_other_fields_stays_clear(step):
    records = [{"email": EMAIL, "tags": "x|y", "city": " Oslo"}]
    report = rowmill.load(records, "out.parquet", steps=[step, encrypt()])
    frame = pl.read_parquet("out.parquet")
    assert not report.rejected and frame["tag"][0][0] == "x" and "ana@" not in frame.write_json().lower()


def test_marks_and_lacking_fields_are_both_followed_through_python_into_an_upsert():
    fields = [{"name": "id", "type": "integer"}, {"name": "email"}, {"name": "city"}]
    for record in {"id": 1, "email": "a", "city": "Oslo"}, {"id": 1, "email": "b"}:
        check = rowmill.validate({"fields": fields, "primaryKey": "id"})
        steps = [check, rowmill.apply(lambda row: {**row, "town": row["city"]}), encrypt()]
        rowmill.load([record], "sqlite:///shop.db?table=t&mode=upsert", steps=steps)
    with closing(sqlite3.connect("shop.db")) as database:
        assert database.execute("SELECT * FROM t").fetchall() == [(1, token("b"), "Oslo", "Oslo")]


CONTACT = {"email": EMAIL, "city": "Oslo"}


@HOLDERS
@pytest.mark.parametrize(
    "sql",
    [
        "substr(text, 12, 3)",
        "md5(words)",
        "substr(who::TEXT, 11, 3)",
        "left(every[1]::TEXT, 13)",
        "text[12:14]",
    ],
)
def test_a_part_that_sql_makes_of_a_nested_marked_value_is_a_reject(sql, holder):
    text = json.dumps(CONTACT)
    records = holder([{"text": text, "words": f"got {text}", "who": CONTACT, "every": [CONTACT]}])
    assert through(records, rowmill.derive(a=sql), encrypt()) == [] and rejected() == [(1, "a")]


@HOLDERS
@pytest.mark.parametrize(
    "sql",
    [
        "left(text ->> 'city', 2)",
        "left(every[1].city, 2)",
        "left((text::JSON).city, 2)",
        "len(every)",
        "text::JSON",
    ],
)
def test_what_sql_makes_of_a_marked_value_s_neighbour_stays_clear(sql, holder):
    records = holder([{"text": json.dumps(CONTACT), "every": [CONTACT]}])
    (record,) = through(records, rowmill.derive(a=sql), encrypt())
    assert record["a"] in ("Os", 1, CONTACT | {"email": token(EMAIL)})


@pytest.mark.parametrize("copy", COPIES.values(), ids=COPIES)
@pytest.mark.parametrize("step", [rowmill.apply, lambda copy: rowmill.rowfilter(lambda row: [copy(row)])])
def test_a_copy_that_python_makes_is_a_reject_until_the_pipeline_names_it(step, copy):
    def run(*later):
        return through([{"email": EMAIL, "a": []}], step(copy), *later)

    assert run(rowmill.rename({"a": "b"}), encrypt()) == [] and rejected() == [(1, "b")]
    assert "rm1." in json.dumps(run(encrypt(["email", "a"]))[0]["a"])
    assert "ana@" in json.dumps(run(encrypt(keep_clear="a"))[0]["a"]).lower()
    assert len(run(rowmill.select("email"), encrypt())) == 1


@pytest.mark.parametrize(
    "code",
    [
        lambda row: row | {row["email"]: 1},
        lambda row: row | {row["email"][:5]: 1},
        lambda row: row | {f"seen_{row['email'].lower()}": row["email"]},
        lambda row: row | {row["email"].split("@")[1]: None},
        lambda row: row | {"by": json.dumps({row["email"]: 1})},
        lambda row: row | {"by": [dict.fromkeys([row["email"]])]},
    ],
)
@pytest.mark.parametrize("output", ["out.jsonl", "out.csv"])
def test_a_marked_value_that_python_makes_a_key_is_a_reject(code, output):
    steps = [rowmill.apply(lambda row: code(row) if row["n"] else row), encrypt()]
    rowmill.load([{"email": EMAIL, "n": 0}, {"email": EMAIL, "n": 1}], output, steps=steps, max_rejects=1)
    assert rejected() == [(2, None)]
    assert "ana@" not in (Path(output).read_text() + Path("out.rejects.jsonl").read_text()).lower()


def test_a_marked_value_that_sql_makes_a_key_is_a_reject():
    step = rowmill.derive(a="""('{"' || CASE WHEN n = 1 THEN email ELSE 'k' END || '":1}')::JSON""")
    records = [{"email": EMAIL, "n": 0}, {"email": EMAIL, "n": 1}]
    rowmill.load(records, "out.jsonl", steps=[step, encrypt()], max_rejects=1)
    assert rejected() == [(2, None)]


def test_python_may_make_a_key_of_a_value_that_is_not_marked():
    step = rowmill.apply(lambda row: row | {row["team"]: 1, "email": row["email"].lower()})
    assert through([{"email": EMAIL, "team": "red"}], step, encrypt()) == [
        {"email": token(EMAIL.lower()), "team": "red", "red": 1}
    ]


@pytest.mark.parametrize("sql", ["list_transform(people, x -> x.{})", "[x.{} FOR x IN people]"])
def test_a_mark_is_followed_through_a_lambda(sql):
    def run(member):
        records = [{"people": [{"email": EMAIL, "team": "red"}]}]
        return through(records, rowmill.derive({"a": sql.format(member)}), encrypt())

    assert run("team") == [{"people": [{"email": token(EMAIL), "team": "red"}], "a": ["red"]}]
    assert run("email")[0]["a"] == [token(EMAIL)]


def test_python_that_copies_no_marked_value_rejects_nothing():
    def tidy(row):
        row["name"] = row["name"].strip().upper()
        row.update(team="Marketing", count=1, login=row.pop("user"), all=json.dumps({"name": row["name"]}))

    (record,) = through(
        [{"name": " Mark", "age": 1, "user": "mark"}], rowmill.apply(tidy), encrypt(["name", "age"])
    )
    assert (record["team"], record["login"], json.loads(record["all"])) == (
        "Marketing",
        "mark",
        {"name": token("MARK")},
    )


def test_enrich_s_copy_of_a_marked_key_or_name_is_encrypted():
    write("known.csv", "address,phone,tier\na@b,555,gold\n")
    step = rowmill.enrich(
        "known.csv", on="email", key="address", columns=["address", "phone", "tier"], prefix="k_"
    )
    assert through([{"email": "a@b", "phone": ""}], step, encrypt(["email", "phone"])) == [
        {
            "email": token("a@b"),
            "phone": "",
            "k_address": token("a@b"),
            "k_phone": token("555"),
            "k_tier": "gold",
        }
    ]


def test_what_match_adds_of_a_marked_field_is_encrypted():
    write("people.csv", "id,given_name,surname,email_address,tier\np1,Robert,Quill,quill@example.com,gold\n")
    contacts = write("in.csv", "first_name,last_name,email\nBob,Quill,quill@example.com\n")
    steps = [
        {"match": {"reference": "people.csv"}},
        {"encrypt": {"key-file": "k", "fields": ["email", "first_name"]}},
    ]
    ring = generate_key("k")
    rowmill.read_pipeline(
        write("p.yaml", json.dumps({"source": contacts, "steps": steps, "sink": "out.jsonl"}))
    ).run()
    (record,) = read_jsonl("out.jsonl")
    assert (record["match_id"], record["ref_surname"], record["ref_tier"]) == ("p1", "Quill", "gold")
    assert (record["ref_email_address"], record["ref_given_name"]) == (
        record["email"],
        ring.encrypt("Robert"),
    )
    assert "Bob is a nickname" in ring.decrypt(record["match_reason"])
