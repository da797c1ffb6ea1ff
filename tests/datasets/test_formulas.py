"""Downloads guard what could call a function, and leave numbers and phone numbers alone."""

import polars as pl
import pytest

from rowmill.database.population import Chain
from rowmill.formats.formula_guard import guarded
from tests.support.lists import BOB, HEADER, WEI, as_csv

PHONE = "+1 202 555 0177"
PEOPLE = f"id,{HEADER},phone\np1,{BOB},{PHONE}\np2,{WEI},-5\n"


@pytest.mark.parametrize(
    "text",
    [
        *(PHONE, "+12025550177", "+1 (202) 555-0177", "+1.202.555.0177", "+44 (0)20 7946 0958"),
        *("+49 30/123456", "+(1) 202\u00a0555\u20110177", "\uff0b81 3 1234 5678", "+1-800-FLOWERS"),
        *(f"{PHONE} x12", f"{PHONE} ext. 12", f"{PHONE};ext=12", f"{PHONE} (mobile)", f"{PHONE}; {PHONE}"),
        *("+5", "-5", "+.5", " -1e+3", "-1 234,50", "-1'200", "-5%", "-$1,200.50", "-12 €", "-3 km"),
    ],
)
def test_a_number_or_phone_number_is_unchanged(text):
    assert guarded(pl.Series([text])).item() == text


@pytest.mark.parametrize(
    "text",
    [
        *("=1", "+SUM(1)", "-SUM(1)", "@SUM(1)", "+1+SUM(1)", "-1-NOW()", "-1/NOW ()", "+1 LOG10(2)"),
        *("-2+3+cmd|' /C calc'!A0", "+1-cmd|x", f"{PHONE};=NOW()", f"{PHONE},@NOW", f"{PHONE}\n=NOW()"),
        *(f"{PHONE} x1(2)", f"{PHONE}&A1", "-1-A1", "-1-'[a]b'!A1", "-1-AÑO(1)", "\t+1", "\uff1d1", " =1"),
    ],
)
def test_whatever_could_call_a_function_is_guarded(text):
    assert guarded(pl.Series([text])).item() == f"'{text}"


def test_headers_deltas_and_triggers_are_guarded_alike(lists):
    lists.people(PEOPLE)
    file = lists.matched(f"{HEADER},+1,+A1\n{BOB},{PHONE},=A1\n")
    lists.people("id,phone\np1,+1 202 555 0178\n", incremental=True)
    lists.events("person_id,type,date,change\np1,=NOW(),2026-01-02,+5%\n")
    (result,), ((delta,), (trigger,)) = lists.download(file), lists.night(file, 1)
    assert [(row["+1"], row["'+A1"]) for row in (result, delta, trigger)] == [(PHONE, "'=A1")] * 3
    assert (result["ref_phone"], delta["ref_phone"]) == (PHONE, "+1 202 555 0178")
    assert (trigger["event_type"], trigger["event_change"]) == ("'=NOW()", "+5%")


@pytest.mark.parametrize("phone", [PHONE, f"'{PHONE}"])
def test_a_result_that_is_uploaded_again_matches_alike_and_gains_no_apostrophe(lists, phone):
    lists.people(PEOPLE)
    (first,) = lists.download(lists.matched(f"first_name,last_name,phone,note\nBob,Lindqvist,{phone},=A1\n"))
    (again,) = lists.download(lists.matched(as_csv([first])))
    assert again == again | first and (again["phone"], again["note"]) == (phone, "'=A1")
    assert "phone" in again["match_reason"] and again["match_id"] == "p1"


@pytest.mark.parametrize("population_changes", [False, True])
def test_the_next_delta_resends_what_the_first_guard_altered(lists, population_changes):
    lists.people(PEOPLE)
    file = lists.matched(f"{HEADER}\n{BOB}\n{WEI}\nNo,Body,no@example.org\n")
    with lists.store.writing() as session:
        session.get_one(Chain, file.id).guard_version = 1
    if population_changes:
        lists.people("id,last_name\np9,Other\n", incremental=True)
    assert [(row["contact_row"], row["ref_phone"]) for row in lists.night(file, 1)[0]] == [("1", PHONE)]
    assert lists.night(file, 2)[0] == []
