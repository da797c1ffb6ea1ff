import random
from collections import defaultdict
from datetime import timedelta

import pytest

from rowmill.database.base import now
from rowmill.database.datasets import DatasetFile
from rowmill.datasets import locations, nightly
from rowmill.formats import csv
from rowmill.model.errors import UsageError
from tests.support.lists import BOB, HEADER, PEOPLE, WEI, as_csv, day, on_both_databases
from tests.support.loopback import wait_until
from tests.support.running import rowmill
from tests.support.server import Server

EVENTS = "person_id,type,date\n"


def by_contact(rows):
    found = defaultdict(set)
    for row in rows:
        compared = (name for name in row if name in ("match_status", "match_id") or name.startswith("ref_"))
        found[row["contact_row"]].add(frozenset((name, row[name]) for name in compared if row[name]))
    return dict(found)


@pytest.mark.parametrize("seed", range(2))
def test_the_first_download_and_the_deltas_equal_a_fresh_match(lists, monkeypatch, seed):
    chance = random.Random(seed)

    def word():
        return "".join(chance.choice("bdgklmnprst") + chance.choice("aeiou") for _ in range(4)).title()

    def street():
        return f"{chance.randint(1, 50)} Alder Road"

    everyone = [
        {"id": f"p{n}", "first_name": word(), "last_name": word(), "email": f"{word()}@example.org"}
        | {"street": street(), "zip": "97024", "segment": chance.choice(["gold", ""])}
        for n in range(80)
    ]
    own = [{name: each[name] for name in HEADER.split(",")} | {"pad": "x" * 40_000} for each in everyone[:60]]
    monkeypatch.setattr(csv, "BLOCK", 1 << 16)
    lists.people(as_csv(chance.sample(everyone, 60)))
    file = lists.matched(contacts := as_csv(own), households=True)
    first = lists.download(file)
    known = by_contact(first)
    for night in range(1, 6):
        for person in chance.sample(everyone, 10):
            person |= chance.choice([{"street": street()}, {"segment": word()}, {"segment": ""}])
        for person in everyone:
            if night == 2:
                person["wealth"] = chance.choice(["", "-5", "=1"])
            if night == 4:
                del person["wealth"]
        lists.people(as_csv([person for person in everyone if chance.random() < 0.9]))
        delta = by_contact(lists.night(file, night)[0])
        fresh = by_contact(lists.download(lists.matched(contacts, households=True)))
        assert delta == {row: answer for row, answer in fresh.items() if answer != known[row]} != {}
        known |= delta
        assert known == fresh
    assert lists.download(file) == first


def test_each_event_is_sent_once_for_a_contact_and_person(lists):
    def sent(number):
        return [(row["contact_row"], row["event_type"]) for row in lists.night(file, number)[1]]

    without_wei = "".join(line for line in PEOPLE.splitlines(True) if not line.startswith("p3"))
    lists.people(without_wei)
    file = lists.matched(f"{HEADER}\n{BOB}\n{WEI}\n", households=True)
    assert sent(1) == []
    lists.events(f"{EVENTS}p1,sale,2026-01-02\np2,housemate's,2026-01-02\np3,job,2020-01-02\n")
    assert sent(2) == [("1", "sale")]
    assert sent(3) == []
    lists.people()
    lists.events(f"{EVENTS}p1,sale,2 Jan 2026\np1,old,1999-01-02\n")
    assert sent(4) == [("1", "old"), ("2", "job")]
    lists.people(without_wei)
    lists.events(f"{EVENTS}p3,while away,2026-02-02\n")
    assert sent(5) == []
    lists.people()
    assert sent(9) == [("2", "while away")]
    assert sum(name.endswith(".frames") for name in lists.names(file)) == 3


def test_a_quiet_night_matches_nothing_and_writes_headers(lists, monkeypatch):
    lists.people()
    file = lists.matched(f"{HEADER}\n{BOB}\n")
    lists.people()
    monkeypatch.delattr("rowmill.datasets.answers.match")
    assert lists.night(file, 1) == ([], [])
    trigger = locations.file_folder(lists.store, file.id) / f"trigger-{day(1)}.csv"
    assert trigger.read_text() == f"{HEADER},contact_row,match_id,event_type,event_date\n"


def test_a_list_without_contacts_has_nights_too(lists):
    lists.people()
    file = lists.matched(f"{HEADER}\n")
    lists.people("id,wealth\np1,9\n", incremental=True)
    lists.events(f"{EVENTS}p1,sale,2026-01-02\n")
    assert (lists.download(file), *lists.night(file, 1)) == ([], [], [])


@on_both_databases
def test_a_night_is_made_once_and_nights_only_go_forward(lists):
    lists.people()
    file = lists.matched(f"{HEADER}\n{BOB}\n")
    lists.night(file, 2)
    lists.people("id,segment\np1,platinum\n", incremental=True)
    assert nightly.run(lists.store, day(2)) == nightly.Night(done_before=1)
    assert nightly.run(lists.store, day(1)) == nightly.Night(past_it=1)
    with pytest.raises(UsageError, match="days ahead"):
        nightly.run(lists.store, now().date() + timedelta(30))
    assert lists.nightly(file, "delta", 2) == []
    assert nightly.run(lists.store, day(5)) == nightly.Night(files=1, delta_rows=1)
    assert lists.nightly(file, "delta", 5)[0]["ref_segment"] == "platinum"


def test_a_file_that_fails_is_told_and_stops_no_other(lists):
    lists.people()
    broken, good = lists.matched(f"{HEADER}\n{BOB}\n"), lists.matched(f"{HEADER}\n{BOB}\n{WEI}\n")
    locations.contacts_path(lists.store, broken.id).unlink()
    lists.people("id,segment\np1,platinum\n", incremental=True)
    result = rowmill("population", "nightly", "--date", day(1))
    assert result.returncode == 1 and str(broken.id) in result.stderr
    assert len(lists.nightly(good, "delta", 1)) == 1


def test_a_server_that_starts_catches_up_for_files_that_were_finished_when_the_night_was_due(lists):
    lists.people()
    old, new = lists.matched(f"{HEADER}\n{BOB}\n"), lists.matched(f"{HEADER}\n{WEI}\n")
    with lists.store.writing() as session:
        session.get(DatasetFile, old.id).modified -= timedelta(3)
    with Server("--nightly", f"{(due := now() - timedelta(hours=2)):%H:%M}") as server:
        wait_until(lambda: "night of" in server.log.read_text())
    nights = [lists.catalog.nightly_files(slice(9), "delta", file.id)[1] for file in (old, new)]
    assert [[each.day for each in found] for found in nights] == [[due.date()], []]
