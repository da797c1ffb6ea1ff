"""Small matches, from lists of dicts."""

import random
import string
from types import SimpleNamespace

import rowmill
from tests.support.running import balances, read_jsonl

HOME = {"street": "14 Alder Road", "city": "Fairview", "zip": "97024"}
ROBERT = {"id": "robert", "first_name": "Robert", "last_name": "Lindqvist", **HOME}


def matched(contacts, people, **settings):
    contacts = [contacts] if isinstance(contacts, dict) else contacts
    report = rowmill.match(contacts, "out.jsonl", reference=people, overwrite=True, **settings)
    assert all(map(balances, report.outputs))
    rows = read_jsonl("out.jsonl")
    return [
        SimpleNamespace(row=row, **{key[6:]: row[key] for key in row if key.startswith("match_")})
        for row in rows
    ]


def answer(contact, *people, **settings):
    """Among some others, who have the same columns."""
    [found] = matched(contact, [*people, *strangers(20, people[0])], **settings)
    return found


def strangers(count, like=ROBERT, seed=0):
    """With random values, and no two at one address."""
    chance = random.Random(seed)

    def word():
        return "".join(chance.choices(string.ascii_lowercase, k=7)).title()

    def person(number):
        values = {"id": f"s{seed}-{number}", "first_name": word(), "last_name": word(), "city": word()}
        values |= {
            "street": f"{chance.randint(1, 999)} {word()} Street",
            "zip": str(chance.randint(10000, 99998)),
        }
        values |= {"email": f"{word()}@{word()}.example", "phone": str(chance.randint(2 * 10**9, 10**10 - 1))}
        return {key: values.get(key) for key in like}

    return list(map(person, range(count)))


def without(person, *keys):
    return {key: value for key, value in person.items() if key not in ("id", *keys)}
