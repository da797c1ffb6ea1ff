import json
from pathlib import Path

import numpy as np
import pytest

from rowmill.datasets import events, locations
from rowmill.datasets.people import PeopleSink
from rowmill.datasets.status import status
from rowmill.matching import index_file
from rowmill.matching.index_file import StoredReference
from rowmill.model.errors import RowmillError
from tests.support.lists import PEOPLE
from tests.support.running import read_jsonl, rowmill, write


def stored(lists, name):
    people = StoredReference(str(locations.people_path(lists.store)))
    every = np.arange(people.size)
    return dict(zip(people.ids(every), people.records(every)[name], strict=True))


def test_an_incremental_load_changes_only_the_people_and_columns_that_it_has(lists):
    lists.people()
    outcome = lists.people("ID;Segment;wealth\np1;;007\n p9 ;new;\n", incremental=True)
    assert outcome == "6 people: 1 added, 1 changed, 0 removed"
    assert lists.people("id\np2\np4\np5\nnobody\n", delete=True) == "3 people: 0 added, 0 changed, 3 removed"
    assert stored(lists, "segment") == {"p1": None, "p3": "gold", "p9": "new"}
    assert stored(lists, "wealth") == {"p1": "007", "p3": None, "p9": None}
    assert stored(lists, "first_name") == {"p1": "Robert", "p3": "Wei", "p9": None}


def test_in_an_incremental_load_the_last_record_of_an_id_wins(lists):
    lists.people()
    changes = ['{"id": "p1", "city": "Boise", "segment": "x"}', '{"id": "p1", "segment": "last"}']
    result = rowmill("population", "load", write("changes.jsonl", "\n".join(changes)), "--action", "inc")
    assert result.returncode == 0 and "dropped" in result.stderr
    assert (stored(lists, "city")["p1"], stored(lists, "segment")["p1"]) == ("Boise", "last")


def test_an_incremental_record_keeps_the_fields_that_it_lacks(lists):
    lists.people()
    write("changes.jsonl", '{"id": "p1", "city": "Boise"}\n{"id": "p3", "segment": null}\n')
    assert rowmill("population", "load", "changes.jsonl", "--action", "inc").returncode == 0
    assert list(stored(lists, "city").values())[:3] == ["Boise", "Fairview", "Milton"]
    assert list(stored(lists, "segment").values())[:3] == ["gold", "silver", None]


@pytest.mark.parametrize(
    ("text", "options", "told"),
    [
        (PEOPLE + "p1,,,,,,,,\n", {}, "live table"),
        (PEOPLE + ",A,B,,,,,,\n", {}, "live table"),
        ("id,email\np1,a@example.org\n", {}, "--allow-shrink"),
        ("id,email\n", {"allow_shrink": True}, "no people"),
        (PEOPLE, {"delete": True}, "nobody"),
        ("key,email\n1,a@example.org\n", {}, "--id"),
    ],
    ids=["repeated", "missing", "shrunk", "empty", "emptied", "no ids"],
)
def test_a_load_that_would_lose_people_changes_nothing(lists, text, options, told):
    lists.people()
    before = locations.edition(path := locations.people_path(lists.store))
    with pytest.raises(RowmillError, match=told):
        lists.people(text, **options)
    assert locations.edition(path) == before and list(path.parent.iterdir()) == [path]


def test_the_id_column_is_remembered_and_a_shrink_can_be_allowed(lists):
    lists.people(PEOPLE.replace("id,", "Person Key,", 1), id="person_key")
    lists.people("person key,email\np1,a@example.org\n", allow_shrink=True)
    assert stored(lists, "email") == {"p1": "a@example.org"}


def test_a_first_load_rejects_missing_and_repeated_ids_by_line():
    result = rowmill("population", "load", write("people.csv", PEOPLE + "p1,,,,,,,,\n,A,B,,,,,,\n"))
    assert result.returncode == 3
    rejects = [(each["line"], each["reason"]) for each in read_jsonl("people.rejects.jsonl")]
    assert sorted(rejects) == [(7, "not unique"), (8, "is empty")]
    assert b"people: 5," in rowmill("population", "status").stdout


def test_an_event_in_another_spelling_is_the_same_event(lists):
    lists.events("person_id,type,date,amount\np1,Sale,2026-03-04,007\np1,Sale,2026-03-04 09:30,\n")
    again = "Date;Amount;Event Type;Person ID;note\n4 March 2026;007;Sale;p1;\n"
    assert lists.events(again) == "2 events: 0 added, 1 known already"
    assert "0 added" in lists.events(again.replace("4 March ", "04/03/"), date_format="%d/%m/%Y")
    assert events.read(locations.events_path(lists.store)).rows() == [
        ("p1", "Sale", "2026-03-04", "007"),
        ("p1", "Sale", "2026-03-04T09:30:00", None),
    ]


def test_events_that_cannot_be_read_are_rejected_with_the_cause(lists):
    outcome = lists.events(
        "person_id,type,date\np1,a,03/04/2026\n,b,2026-01-02\np1,c,soon\np1,d,2026-01-02\n"
    )
    assert outcome.startswith("1 events")
    rejects = {each["line"]: each["reason"] for each in read_jsonl(Path("events.rejects.jsonl"))}
    assert "--date-format" in rejects.pop(2) and rejects == {3: "is empty", 4: "not a date"}


def test_the_status_is_told_of_a_population_that_was_indexed_by_other_rules(lists, monkeypatch):
    lists.people()
    before = status(lists.store)
    monkeypatch.setattr(index_file, "DERIVATION", index_file.DERIVATION + 1)
    assert status(lists.store) == before and before[0].startswith("people: 5,")


def test_a_key_that_a_nested_object_lacks_keeps_its_value_and_a_null_clears_it(lists):
    def load(*jobs, **options):
        people = [{"id": f"p{n}", "email": f"p{n}@example.org", "job": job} for n, job in enumerate(jobs)]
        PeopleSink(lists.store, **options).pipeline(write("people.json", json.dumps(people))).run()

    load(*[{"grade": "A", "floor": "1"}] * 3)
    load({"grade": "B"}, {"floor": "2"}, {"grade": None}, incremental=True)
    contacts = "email\np0@example.org\np1@example.org\np2@example.org\n"
    rows = lists.download(lists.matched(contacts, logic="EMAIL"))
    assert [(row["ref_job.grade"], row["ref_job.floor"]) for row in rows] == [
        ("B", "1"),
        ("A", "2"),
        ("", "1"),
    ]
