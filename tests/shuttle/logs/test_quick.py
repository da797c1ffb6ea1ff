"""Whatever the compiled code lets through, the verifier lets through alike."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowmill.shuttle import wire
from rowmill.shuttle.loading import load_log_schema
from rowmill.shuttle.logs.demands import Demands
from rowmill.shuttle.logs.quick import Quick
from rowmill.shuttle.logs.verifier import Verifier
from rowmill.shuttle.logs.writing import LogDialect
from tests.support.logs import client, envelope, schema, server

TEXT = st.text(st.sampled_from('a \t\n\v\\"/\x00\x7f\x85\xa0\u2028\uff5e😀'), max_size=4)
LONG = st.integers(-(2**63) - 1, 2**63) | st.integers(-2, 101)
DOUBLE = st.floats() | st.integers()
ODD = st.sampled_from([None, "", "1", "null", True, 1.0, [], {}])
ANY = st.recursive(
    TEXT | DOUBLE | ODD, lambda each: st.lists(each) | st.dictionaries(TEXT, each), max_leaves=5
)
BODIES = st.fixed_dictionaries(
    {},
    optional={
        "stock": st.dictionaries(TEXT, LONG | st.none(), max_size=3),
        "word": TEXT,
        "count": LONG | ODD,
        "price": DOUBLE,
        "tags": st.lists(TEXT | st.none(), max_size=2),
        "sizes": st.lists(DOUBLE | st.none(), max_size=2),
        "extra": st.dictionaries(TEXT, ANY, max_size=3),
    },
)
HEADERS = st.fixed_dictionaries({}, optional={"device_id": TEXT, "width": LONG | ODD, "ratio": DOUBLE | ODD})
ITEMS = st.tuples(
    st.fixed_dictionaries({}, optional={"product_id": LONG | ODD}),
    HEADERS.map(lambda header: header | {"page_id": "/item", "action_id": ""}),
)


@pytest.mark.parametrize("escaping", ["reversible", "sentinel"])
def test_a_proof_agrees_with_the_verdict(escaping):
    loaded = load_log_schema(schema(escaping=escaping))
    demands = Demands(loaded)
    verifier, dialect = Verifier(loaded, demands, None, loaded), LogDialect(loaded)
    to_lines, to_records = Quick(loaded, demands, True), Quick(loaded, demands, False)
    proved = set()

    @given(st.tuples(BODIES, HEADERS) | ITEMS)
    @settings(max_examples=400, derandomize=True, deadline=None)
    def agree(event):
        forms = (client, envelope, server)
        texts = [form(event[0], **event[1]) for form in forms]
        for form, text, line, record in zip(forms, texts, to_lines(texts), to_records(texts), strict=True):
            if line is not None:
                proved.add(form)
                verdict, notes = verifier.verify(text)
                assert (line, record, notes) == (dialect.line(verdict), verdict, [])

    agree()
    assert len(proved) == 3


@given(st.text(st.characters(codec="utf-8")))
@settings(derandomize=True)
def test_escaping_is_reversible_and_leaves_no_line_end(text):
    cell = wire.escape(text)
    assert wire.unescape(cell) == text and "\t" not in cell and len(f"a{cell}b".splitlines()) == 1


@given(st.floats(allow_nan=False, allow_infinity=False))
@settings(derandomize=True)
def test_a_double_reads_back_as_itself(number):
    assert float(json.loads(wire.json_text(number))) == number
