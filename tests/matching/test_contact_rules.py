import os
import re
from contextlib import nullcontext

import pytest

from rowmill.engine.pipeline import Pipeline
from rowmill.matching import contact_rules
from rowmill.matching.contact_rules import ContactRules, Faults
from rowmill.model.errors import RowmillError
from tests.support.running import read_jsonl, write

NUMBERED = [
    f"{name}{end}" for name in ("school", "email", "phone", "domain", "linkedin") for end in ("", "_10")
]


def message(logic, text):
    faults, steps = Faults(), [ContactRules(logic)]
    Pipeline(write("in.csv", text), "out.jsonl", steps=steps, rejects=os.devnull, max_rejects="100%").run(
        faults
    )
    return faults.message()


@pytest.mark.parametrize(
    ("logic", "text"),
    [
        ("OPPORTUNISTIC", "first_name,last_name,city\n"),
        ("OPPORTUNISTIC", "id,first_name,last_name,city\n,A,B,\n\n,A,B,\n \n"),
        ("OPPORTUNISTIC", "Given Name;SURNAME;E-mail\nA;B;\n"),
        ("OPPORTUNISTIC", "first_name,last_name,Full Name,city\nA,B,,\n,,A B,\n"),
        ("ADDRESS", "street_address_1,street_address_2,state\n1 Elm St,,OH\n"),
        ("ADDRESS", "Mailing Street,Zip\n1 Elm St,\n"),
        ("EMAIL", "email,email_1\na@example.com,\n"),
        ("EMAIL", "Work Email,Home Email\n,a@example.com\n"),
        *(
            ("OPPORTUNISTIC", f"first_name,last_name,{name}\nA,B,\n")
            for name in [*NUMBERED, "street_address_2", "state", "postal_code", "company", "title"]
        ),
    ],
)
def test_a_usable_list_has_no_faults(logic, text):
    assert message(logic, text) is None


def test_extra_columns_pass_through_unchanged():
    message("EMAIL", "Email,Notes,id\na@example.com,=1+1,007\n")
    assert read_jsonl("out.jsonl") == [{"Email": "a@example.com", "Notes": "=1+1", "id": "007"}]


@pytest.mark.parametrize(
    ("logic", "text", "fault"),
    [
        (
            "OPPORTUNISTIC",
            'first_name,last_name,city\n\nA," ",C\n',
            "line 3: last_name: is required but empty",
        ),
        ("ADDRESS", "street_address_1,street_address_2\n,Flat 2\n", "line 2: street_address_1: is required"),
        ("EMAIL", "email_2,email_1\na@example.com,\n", "line 2: email_1: is required"),
        ("EMAIL", "ID,email\n1,a\n01,b\n1,c\n", 'line 4: id: not unique ("1" is also at line 2)'),
        (None, "id,x\na,\na,\n", "line 3: id: not unique"),
    ],
)
def test_a_faulty_row_is_told_with_its_line(logic, text, fault):
    assert message(logic, text).startswith(f"1 row has a fault:\n{fault}")


@pytest.mark.parametrize(
    ("logic", "header", "need"),
    [
        ("OPPORTUNISTIC", "first_name,city", "first_name and last_name"),
        ("OPPORTUNISTIC", "id,first_name,last_name", "a column besides id and the names"),
        ("EMAIL", "first_name,Manager Email", "an email column"),
        ("ADDRESS", "street_address_2,city", "a street_address_1 column"),
    ],
)
def test_a_header_that_the_logic_cannot_use_says_why(logic, header, need):
    with pytest.raises(RowmillError, match=f"{logic} matching needs {need}.* The header has"):
        message(logic, f"{header}\n")


def test_an_id_is_known_again_in_a_later_batch():
    rows = "".join(f"{number}\0é,{'a' * 1000}\n" for number in [*range(3000), 7])
    assert re.fullmatch(r"1 row .*\nline 3002: id: .* at line 9\)", message("EMAIL", f"id,email\n{rows}"))


def test_the_first_faults_are_listed_and_all_are_counted():
    lines = message("EMAIL", "email,city\n" + ",Oslo\n" * 25).splitlines()
    assert (lines[0], lines[20][:8], lines[21:]) == ("25 rows have faults:", "line 21:", ["and 5 more"])


@pytest.mark.parametrize("rows", [3, 4])
def test_a_list_past_the_limit_is_refused(monkeypatch, rows):
    monkeypatch.setattr(contact_rules, "MAX_ROWS", 3)
    with pytest.raises(RowmillError, match="at most 3 rows") if rows > 3 else nullcontext():
        assert message("EMAIL", "email\n" + "a@example.com\n\n" * rows) is None


def test_an_id_is_remembered_from_one_batch_to_the_next():
    rows = "".join(f"c{number},{'x' * 200}\n" for number in range(20_000))
    assert 'line 20002: id: not unique ("c1" is also at line 3)' in message(None, f"id,x\n{rows}c1,\n")


def test_an_id_may_not_repeat_within_one_line_of_json():
    source = write("in.json", '[{"id": "a"}, {"id": "a"}]')
    report = Pipeline(source, "out.jsonl", steps=[ContactRules(None)], max_rejects="100%").run()
    assert (report.delivered, report.rejected) == (1, 1)
