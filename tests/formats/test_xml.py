"""Reading XML: which elements are records, what they become, and what is rejected or refused."""

import gzip
import io
import resource
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import permutations
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rowmill
from rowmill.formats.xml_patterns import proven_lines
from rowmill.formats.xml_records import nils_under
from rowmill.formats.xml_split import exact_lines
from rowmill.support.keys import generate_key
from tests.support import running, tables
from tests.support.running import write
from tests.support.tables import schema

XSI = "http://www.w3.org/2001/XMLSchema-instance"
FEED = """<?xml version="1.0"?>
<rss version="2.0" xmlns:dc="http://purl.org/dc/elements/1.1/">
<channel><title>News</title><image><url>logo.png</url></image>
<item><title>One</title><dc:title>Eins</dc:title></item>
<!-- <item>old</item> -->
<item>
  <title>Fish & chips</title><dc:title>Zwei</dc:title>
</item>
<item><title><![CDATA[</item> & <item>]]></title></item>
</channel></rss>
"""


def loaded(content, **settings):
    return tables.loaded(content, "in.xml", **settings)


def refusal(content, **settings):
    return tables.refusal(content, "in.xml", **settings)


def rows(*records):
    return "<rows>\n" + "".join(f"<row>{record}</row>\n" for record in records) + "</rows>"


@pytest.mark.parametrize(
    ("element", "record"),
    [
        ('<r id="1" e=""><a>x</a><b><c>y</c></b></r>', {"id": "1", "e": "", "a": "x", "b": {"c": "y"}}),
        ('<r a="1"><a>2</a></r>', {"@a": "1", "a": "2"}),
        ('<r><p unit="kg">2</p></r>', {"p": {"unit": "kg", "#text": "2"}}),
        ("<r>text</r>", {"#text": "text"}),
        ("<r/>", {}),
        ("<r><a>1</a><b/><a>2</a></r>", {"a": ["1", "2"], "b": None}),
        ("<r><p>A <b c='\"'>&lt;b</b><br/>.</p></r>", {"p": {"#xml": 'A <b c="&quot;">&lt;b</b><br/>.'}}),
        ("<r>loose<a>1</a></r>", {"a": "1", "#xml": "loose<a>1</a>"}),
        ("<r><a></a><b>\n </b><c> </c><d> x\n</d></r>", {"a": None, "b": None, "c": " ", "d": " x\n"}),
        (
            '<r><a i:nil="true"/><b i:nil="false">x</b><c i:nil="1">x</c></r>',
            {"a": None, "b": "x", "c": {"i:nil": "1", "#text": "x"}},
        ),
        ('<r><a xmlns:i="urn:other" i:nil="true"/></r>', {"a": {"i:nil": "true"}}),
        ('<r xmlns="urn:r"><a>1</a><p:a xmlns:p="urn:p">2</p:a></r>', {"a": "1", "p:a": "2"}),
        ('<r><a>1</a><a xmlns="urn:p">2</a></r>', {"a": "1", "{urn:p}a": "2"}),
        (
            "<r><a>1<!-- </r> -->2<?p </r>?><![CDATA[<&]]>&#233;&#x1F600;&amp;lt;</a></r>",
            {"a": "12<&é😀&lt;"},
        ),
        ("<r><r><r/></r><rr>1</rr></r>", {"r": {"r": None}, "rr": "1"}),
        ("<r a='>/>'\n/>", {"a": ">/>"}),
    ],
)
def test_an_element_becomes_a_record(element, record):
    assert loaded(f'<d xmlns:i="{XSI}">{element}</d>', records_key="r").records == [record]


@pytest.mark.parametrize("key", ["item", "channel/item", "channel.item", "/rss/channel/item", "//item"])
def test_a_bad_record_is_one_reject_and_the_summary_names_what_is_outside(key):
    result = loaded(FEED, records_key=key)
    assert result.records == [{"title": "One", "dc:title": "Eins"}, {"title": "</item> & <item>"}]
    (reject,) = result.rejects
    assert (reject["line"], reject["raw"]) == (6, "\n".join(FEED.splitlines()[5:8]))
    assert "& as &amp;" in reject["reason"] and "line 2, column 16" in reject["detail"]
    assert "not loaded: rss/@version, channel/title, channel/image" in result.notes


def test_exported_rejects_load_again_once_mended():
    content = f'<d xmlns:i="{XSI}"><g xmlns:p="urn:&amp;"><p:r><a>é & b</a><n i:nil="true"/></p:r></g></d>'
    report = loaded(content.encode("cp1252"), records_key="r", encoding="cp1252").report
    rowmill.export_rejects(report.reject_file, "bad.xml")
    mended = Path("bad.xml").read_bytes().replace(b" & ", b" &amp; ")
    assert b'xmlns:p="urn:&amp;"' in mended
    for key in (None, "r", "/d/g/r"):
        assert loaded(mended, records_key=key, encoding="cp1252").records == [{"a": "é & b", "n": None}]


def test_rejects_from_under_different_parents_are_exported_together():
    report = loaded("<d>" + "<from><r>&</r></from><to><r>&</r></to>" * 2 + "</d>", records_key="r").report
    assert rowmill.export_rejects(report.reject_file, "bad.xml").files == {"bad.xml": 4}


def test_a_key_may_have_dots_and_match_in_several_places_or_the_root():
    content = "<d><x.y>1</x.y><x><y>2</y></x><y>3</y></d>"
    result = loaded(content, records_key="x.y")
    assert (
        result.records == [{"#text": "1"}, {"#text": "2"}] and "several places: d/x.y, d/x/y" in result.notes
    )
    assert loaded("<d><y>3</y></d>", records_key="d").records == [{"y": "3"}]


@pytest.mark.parametrize(
    ("content", "count"),
    [
        ('<posts at="noon"><row Id="1"/><row Id="2"/></posts>', 2),
        ("<s:Envelope><s:Body><Reply><a><b>1</b></a><a><b>&</b></a><a/></Reply></s:Body></s:Envelope>", 2),
        ("<urlset><url><loc>a</loc></url></urlset>", 1),
        ("<rows>\n</rows>", 0),
    ],
)
def test_a_document_with_one_repeated_element_needs_no_key(content, count):
    assert len(loaded(content).records) == count


@pytest.mark.parametrize(
    ("content", "key", "message"),
    [
        (FEED, None, "--records-key item, or name another. It has: rss/channel/item (3)"),
        ("<d><a>1</a><b>2</b></d>", None, "does not tell"),
        ('<d><order id="1"><line/><line/></order></d>', None, "does not tell"),
        ("<d>" + '<a b="1"/>' * 30_000 + "<other/></d>", None, "d/a (30,000), d (1), d/other (1)"),
        ('<error code="7"/>', None, "error (1)"),
        (
            rows("<a/>", "<a/>"),
            "item",
            "no element item: change --records-key to row, or name another. It has: rows/row (2)",
        ),
    ],
    ids=range(6),
)
def test_records_are_not_guessed(content, key, message):
    assert message in refusal(content, records_key=key)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("<d>\n<r/>\n</x>", "line 3, column 3: not valid XML: mismatched tag"),
        ("<d><r>é</r><r>é</r>&</d>", "line 1, column 21: not valid XML"),
        ("<d>\n<r><a/>\n<r/>\n</d>", "line 4, column 3: not valid XML: mismatched tag"),
        ("<d><r/></d>\n<d><r/></d>", "line 2, column 1: more follows the root element"),
        ("<r/><r/>", "put one element around all"),
        ("<d><r/><!-- <r/></d>", "cut short"),
        ("", "no XML element"),
        (b"<d>\n<x>\xe9</x><r/></d>", "line 2, column 4: not UTF-8: --encoding"),
        ('<?xml version="1.0" encoding="klingon"?><d/>', "unknown encoding klingon"),
        ('<!DOCTYPE d [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><d><r>&b;</r></d>', "declares an entity"),
        ('<!DOCTYPE d [<!ENTITY a SYSTEM "secret.txt">]><d><r>&a;</r></d>', "declares an entity"),
        ('<!DOCTYPE d SYSTEM "d.dtd"><d>&nbsp;<r/></d>', "undefined entity"),
    ],
)
def test_a_broken_document_fails_with_its_place(content, message):
    assert message in refusal(content, records_key="r")


def test_a_document_that_is_cut_anywhere_fails():
    content = "<d><r a='1'><b>é</b></r><r/></d>".encode()
    for size in range(len(content)):
        assert "line 1, column" in refusal(content[:size], records_key="r")


def test_a_dtd_is_not_read_and_its_entities_are_not_dropped():
    write("d.dtd", '<!ENTITY nbsp "x">')
    doctype = '<!DOCTYPE d SYSTEM "d.dtd" [<!ATTLIST r w CDATA "5>]"> <!-- it\'s ]> -->]>'
    result = loaded(f'{doctype}<d><r>&nbsp;</r><r a="&nbsp;"/><r a="1"/></d>')
    assert result.records == [{"a": "1"}] and "not filled in: r/@w" in result.notes
    assert ["undefined entity" in reason for _, reason in result.faults] == [True, True]


@pytest.mark.parametrize(
    ("declared", "saved", "given"),
    [
        ("UTF-8", "utf-8-sig", None),
        ("UTF-16", "utf-16", None),
        ("UTF-16", "utf-16-be", None),
        ("utf-16", "utf-8", None),
        ("windows-1251", "cp1251", None),
        ("Shift_JIS", "shift_jis", None),
        ("UTF-8", "cp1251", "cp1251"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"], ids=repr)
def test_encodings_and_line_ends(declared, saved, given, newline):
    content = f'<?xml version="1.0" encoding="{declared}"?>\n' + rows("<a>Я\nя</a>", "&")
    result = loaded(content.replace("\n", newline).encode(saved), encoding=given)
    assert result.records == [{"a": "Я\nя"}] and result.faults[0][0] == 5


def test_another_encoding_gets_one_message_and_a_damaged_record_is_a_reject():
    content = rows("<a>é</a>", "<a>x</a>", "<a>è</a>").encode("cp1252")
    assert "is not UTF-8: pass its encoding" in refusal(content)
    result = loaded(content, encoding="utf-8")
    assert result.records == [{"a": "x"}] and [line for line, _ in result.faults] == [2, 4]


def test_a_blank_line_may_stand_above_the_declaration():
    assert loaded('\n<?xml version="1.0"?>' + rows("<a/>", "&")).faults[0][0] == 4


def test_a_large_document_keeps_its_lines_when_compressed_or_piped():
    records = [
        f"<n>{number}</n>\n<t>{'&' if number % 4000 == 7 else 'x' * 200}</t>" for number in range(9000)
    ]
    content = rows(*records).encode()
    for source in (Path(write("in.xml.gz", gzip.compress(content))), io.BytesIO(content)):
        result = loaded(source, records_key="row")
        assert [line for line, _ in result.faults] == [16, 8016, 16016]
        assert [int(each["n"]) for each in result.records] == [n for n in range(9000) if n % 4000 != 7]


def test_a_pipe_is_xml_if_it_has_a_declaration():
    assert loaded(io.BytesIO(b'<?xml version="1.0"?><rows><row a="1"/></rows>')).records == [{"a": "1"}]


VARIED = {
    "<t>a</t><p>v</p><o><k>x</k></o>": {"t": ["a"], "p": {"#text": "v", "u": None}, "o": {"k": ["x"]}},
    '<t>b</t><t>c</t><p u="g">w</p><o/>': {"t": ["b", "c"], "p": {"#text": "w", "u": "g"}, "o": None},
    "<o><k>y</k><k>z</k></o>": {"t": None, "p": None, "o": {"k": ["y", "z"]}},
}


@pytest.mark.parametrize("order", list(permutations(VARIED)), ids=range(6))
@pytest.mark.parametrize("is_cut", [False, True])
def test_a_table_gets_one_type_in_any_order_and_any_batches(order, is_cut):
    parts = [[each] for each in order] if is_cut else [order]
    report = rowmill.load([write(f"{n}.xml", rows(*part)) for n, part in enumerate(parts)], "out.parquet")
    assert pq.read_table("out.parquet").to_pylist() == [VARIED[each] for each in order]
    assert not report.notes


def test_an_inferred_schema_passes_every_record():
    given = write("in.xml", rows(*VARIED))
    rowmill.load(given, "out.parquet", schema=rowmill.infer_schema(given))
    assert pq.read_table("out.parquet").to_pylist() == list(VARIED.values())


def test_a_schema_casts_nested_text_and_makes_an_array_of_one():
    numbers = {"name": "n", "type": "array", "arrayItem": {"type": "integer"}}
    declared = schema(id="integer", o={"type": "object", "fields": [numbers]})
    content = rows("<id>1</id><o><N>5</N></o>", "<id/><o><n>6</n><n>7</n></o>", "<o><n>x</n></o>")
    result = loaded(content, schema=declared)
    assert result.records == [{"id": 1, "o": {"n": [5]}}, {"id": None, "o": {"n": [6, 7]}}]
    assert [(each["line"], each["field"], each["raw"]) for each in result.rejects] == [
        (4, "o.n[]", "<row><o><n>x</n></o></row>")
    ]


def test_types_are_detected_as_for_csv():
    rowmill.load(write("in.xml", rows("<n>1</n><z>01</z><d>2026-01-02</d>", "<n/><z>2</z>")), "out.parquet")
    expected = [{"n": 1, "z": "01", "d": date(2026, 1, 2)}, {"n": None, "z": "2", "d": None}]
    assert pq.read_table("out.parquet").to_pylist() == expected


@pytest.mark.parametrize("is_cut", [False, True])
def test_types_are_detected_inside_objects_and_arrays(is_cut):
    records = [
        '<p u="EUR">4.20</p><n>1</n><n>2</n><o z="01" d="2026-01-02" t="2026-01-02T10:00:00+02:00"/>',
        '<p>5.00</p><n>3</n><o z="2" d=""/>',
        "<n/><n>4</n>",
    ]
    parts = [[each] for each in records] if is_cut else [records]
    rowmill.load([write(f"{n}.xml", rows(*part)) for n, part in enumerate(parts)], "out.parquet")
    assert pq.read_table("out.parquet").to_pydict() == {
        "p": [{"u": "EUR", "#text": Decimal("4.20")}, {"u": None, "#text": Decimal("5.00")}, None],
        "n": [[1, 2], [3], [None, 4]],
        "o": [
            {"z": "01", "d": date(2026, 1, 2), "t": datetime(2026, 1, 2, 8, tzinfo=UTC)},
            {"z": "2", "d": None, "t": None},
            None,
        ],
    }


def test_nested_values_that_python_has_typed_are_left_alone():
    step = rowmill.apply(lambda row: row | {"o": {"a": 5, "b": "7"}, "m": [1, "2"]})
    rowmill.load(write("in.xml", rows("<n>x</n>", "<n>y</n>")), "out.parquet", steps=[step])
    assert pq.read_table("out.parquet").to_pylist()[0] == {
        "n": "x",
        "o": {"a": 5, "b": "7"},
        "m": ["1", '"2"'],
    }


def test_explode_and_flatten_take_an_element_in_any_form():
    result = loaded(rows(*VARIED), steps=[rowmill.explode("o.k"), rowmill.explode("t"), rowmill.flatten("p")])
    found = [(each.get("t"), each.get("p_#text"), (each["o"] or {}).get("k")) for each in result.records]
    assert found == [
        ("a", "v", "x"),
        ("b", "w", None),
        ("c", "w", None),
        (None, None, "y"),
        (None, None, "z"),
    ]


def test_a_marked_field_cannot_pass_in_clear_under_another_name():
    generate_key("k")
    marked = "<email>a@b.c</email>"
    hiding = [f"loose{marked}", f"<p>to {marked}</p>", f'<p email="a@b.c">{marked}</p>']
    content = rows(f'{marked}{marked}<p email="a@b.c"/><t>@x</t><t>@y</t>', *hiding)
    result = loaded(content, steps=[rowmill.encrypt("email", key_file="k")])
    assert len(result.records) == 1 and "a@b.c" not in result.text + str(result.rejects)
    assert [line for line, _ in result.faults] == [3, 4, 5]


def test_a_record_past_a_limit_is_rejected():
    content = rows("<a><b/></a>", "<a><b><c/></b></a>", f"<a>{'x' * 50}</a>")
    result = loaded(content, max_depth=2, max_record_bytes=60)
    assert result.records == [{"a": {"b": None}}]
    assert [(line, reason.split()[-2]) for line, reason in result.faults] == [
        (3, "--max-depth"),
        (4, "--max-record-bytes"),
    ]


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ([(b"<d><r>", 1), (b"x" * (1 << 20), 600)], "--max-record-bytes"),
        ([(b"<d><!--", 1), (b"x" * (1 << 20), 600)], "--max-record-bytes"),
        ([(b"<a>" * (1 << 18), 600)], "--max-depth"),
        (
            [(b"<d><r>", 1), (b"<a>" * (1 << 18), 5), (b"</a>" * (1 << 18), 5), (b"</r></d>", 1)],
            "--max-depth",
        ),
    ],
    ids=["long record", "long comment", "deep outside", "deep record"],
)
def test_input_past_a_limit_is_refused_under_a_cap_on_memory(parts, message):
    write("in.xml.gz", b"".join(gzip.compress(part, 1) * count for part, count in parts))
    result = running.rowmill(
        *["load", "in.xml.gz", "out.jsonl", "--records-key", "r", "--workers", "1"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (300 << 20, 300 << 20)),
    )
    assert result.returncode and message in result.stderr


_WORDS = [
    "x",
    "é",
    " ",
    "\n",
    "\r\n",
    "\r",
    "\t",
    '"',
    "\\",
    "%b",
    ">",
    "&amp;",
    "&quot;",
    "&#10;",
    "&#92;",
    "{,",
]
_ODD = ["&", "&no;", "&#1;", "\1", "]]>", "\uffff", "<![CDATA[x]]>", "<!---->", "<a>"]
_TEXTS = st.lists(st.sampled_from(_WORDS * 4 + _ODD), max_size=3).map("".join)
_ATTRIBUTES = st.dictionaries(
    st.sampled_from(["a", "k", "k", "xsi:nil", "xmlns"]), _TEXTS | st.just("true"), max_size=2
)


def _element(name, attributes, content):
    start = name + "".join(
        f" {key}='{text}'" if '"' in text else f' {key}="{text}"' for key, text in attributes.items()
    )
    return f"<{start}/>" if content is None else f"<{start}>{content}</{name}>"


def _children(content):
    elements = st.builds(_element, st.sampled_from(["a", "ab", "c"]), st.just({}) | _ATTRIBUTES, content)
    return st.lists(elements, min_size=1, max_size=4).map(lambda each: "\n".join(sorted(each)))


_CONTENTS = st.recursive(st.none() | _TEXTS, _children, max_leaves=6)


@settings(max_examples=100)
@given(st.lists(st.builds(_element, st.just("r"), _ATTRIBUTES, _children(_CONTENTS) | _CONTENTS), max_size=4))
def test_patterns_give_what_the_definition_does(elements):
    texts, nils = [each.encode() for each in elements], nils_under([])
    exact, faults = exact_lines(texts, nils)
    for index, line in enumerate(proven_lines(texts, "r", nils)):
        assert not line or (line == exact[index] and index not in faults)


def test_patterns_take_regular_records():
    records = [
        '<r k="&lt;"><a>"1"\n</a><a u="">2</a><b><c/></b></r>',
        '<r>\n <a>3</a> <b xsi:nil="true"/> </r>',
    ]
    texts, nils = [each.encode() for each in records], nils_under([])
    assert proven_lines(texts, "r", nils) == exact_lines(texts, nils)[0]
