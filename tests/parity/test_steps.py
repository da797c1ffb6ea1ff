"""Each step gives the same records and the same rejects from every input format."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.parity.inputs import INPUTS
from tests.parity.kinds import quick
from tests.parity.model import assert_same_values, assert_types, load_from
from tests.parity.steps import STEPS, orders, typed


def steps_for(source, step):
    steps = STEPS[step].steps()
    return [typed(), *steps] if INPUTS[source].has_only_text and step != "check" else steps


def lines_of(source, table, ids):
    """The line on which each of these records begins in the input."""
    lines, line = {}, 1 + INPUTS[source].header_lines
    for record in table:
        lines[record["id"]] = line
        line += 1
        if source == "csv":
            line += sum(value.count("\n") for value in record.values() if isinstance(value, str))
    return [lines[number] for number in ids]


@pytest.mark.parametrize("source", INPUTS)
@pytest.mark.parametrize("step", STEPS)
@quick
@given(data=st.data())
def test_a_step_does_what_its_model_does_and_leaves_other_fields_alone(step, source, data):
    given_as = INPUTS[source]
    table = given_as.held(data.draw(orders(given_as.fields)))
    delivered, rejected = STEPS[step].expected(table)

    result = load_from(source, table, steps=steps_for(source, step))

    assert_same_values(result.rows, delivered, source)
    assert_types(result.rows, set(given_as.fields) - given_as.holds_as_text, "jsonl")
    assert [reject["line"] for reject in result.rejects] == lines_of(source, table, rejected)


@pytest.mark.parametrize("step", ["check", "derive", "enrich-or-reject", "apply", "rowfilter"])
def test_a_reject_has_the_same_field_and_reason_from_every_format(step):
    table = [
        {"id": 1, "city": "Oslo", "amount": 1},
        {"id": 2, "city": "Lima", "amount": 0},
        {"id": 3, "city": "Oslo", "amount": None},
        {"id": 4, "city": "Oslo", "amount": 101},
    ]
    faults = {}
    for source in INPUTS:
        rejects = load_from(source, table, steps=steps_for(source, step)).rejects
        faults[source] = [(reject["field"], reject["reason"]) for reject in rejects]

    assert faults["jsonl"]
    assert faults == dict.fromkeys(INPUTS, faults["jsonl"])
