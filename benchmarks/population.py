"""An invented population in households, and a contact list of which 70% is in it.

It is good for speed and for kinds of failure, and is no claim about accuracy on real people.
"""

import csv
import random
import string
from itertools import accumulate

from faker.providers.person.en_US import Provider
from nicknames import NickNamer

FIELDS = ["id", "first_name", "last_name", "email", "phone", "street", "zip", "employer"]
_STREET_TYPES = ["Street", "Avenue", "Road", "Drive", "Lane", "Court", "Way", "Boulevard"]
_MAIL = ["gmail.com", "yahoo.com", "outlook.com", "icloud.com", "aol.com"]


class Inventor:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self._names = [
            (list(each), list(accumulate(each.values())))
            for each in (Provider.first_names, Provider.last_names)
        ]
        self._nicknames = NickNamer()

    def name(self, which):
        names, weights = self._names[which]
        return self.random.choices(names, cum_weights=weights)[0]

    def phone(self):
        return "{}-{}-{:04}".format(
            *(self.random.randrange(*span) for span in [(201, 990), (200, 999), (0, 10000)])
        )

    def address(self):
        street = f"{self.random.randrange(1, 9999)} {self.name(1)} {self.random.choice(_STREET_TYPES)}"
        return {"street": street, "zip": f"{self.random.randrange(501, 99950, 5):05}"}

    def email(self, *words):
        return f"{'.'.join(words).lower()}{self.random.randrange(10000)}@{self.random.choice(_MAIL)}"

    def household(self):
        surname, address, phone, chance = self.name(1), self.address(), self.phone(), self.random.random
        family_email = self.email(surname, "family")
        for first in dict.fromkeys(self.name(0) for _ in range(self.random.randint(1, 4))):
            last, employer = (
                surname if chance() < 0.8 else self.name(1),
                f"{self.name(1)} {self.random.choice(['Inc', 'Group', 'Labs', 'Foods', 'and Sons'])}",
            )
            role, kind = f"info@{employer.split()[0].lower()}.com", chance()
            yield {
                "first_name": first,
                "last_name": last,
                "email": role if kind < 0.02 else family_email if kind < 0.1 else self.email(first, last),
                "phone": phone if chance() < 0.3 else self.phone(),
                **address,
                "employer": employer,
            }

    def typo(self, text):
        at = self.random.randrange(len(text) - 1)
        slips = ["", self.random.choice(string.ascii_lowercase), text[at] * 2]
        return text[:at] + self.random.choice(slips) + text[at + 1 :] if self.random.random() < 0.05 else text

    def as_contact(self, person):
        contact, chance = dict(person), self.random.random
        nicknames = sorted(self._nicknames.nicknames_of(person["first_name"]))
        if nicknames and chance() < 0.15:
            contact["first_name"] = self.random.choice(nicknames).title()
        contact |= self.address() if chance() < 0.15 else {}
        contact |= {"email": self.email(person["first_name"], person["last_name"])} if chance() < 0.25 else {}
        contact |= {"phone": self.phone()} if chance() < 0.2 else {}
        contact |= {name: self.typo(contact[name]) for name in ("first_name", "last_name", "street")}
        blanks = {"email": 0.3, "phone": 0.4, "street": 0.4, "zip": 0.3, "employer": 0.5}
        return contact | {name: "" for name, share in blanks.items() if chance() < share}


def lay_out(folder, listed, contacts, seed=0):
    """Those who are not listed are 30% of every household, so many of them live with someone who is."""
    inventor, inside, outside = Inventor(seed), [], []
    while len(inside) < listed:
        for person in inventor.household():
            (inside if inventor.random.random() < 0.7 and len(inside) < listed else outside).append(person)
    inventor.random.shuffle(inside)
    people = [{"id": f"p{number}", **person} for number, person in enumerate(inside)] + outside
    folder.mkdir(parents=True, exist_ok=True)
    with (
        open(folder / "reference.csv", "w", newline="") as first,
        open(folder / "contacts.csv", "w", newline="") as second,
        open(folder / "truth.csv", "w", newline="") as third,
    ):
        reference, asked, truth = (
            csv.DictWriter(first, FIELDS),
            csv.DictWriter(second, FIELDS),
            csv.writer(third),
        )
        reference.writeheader()
        reference.writerows(people[:listed])
        asked.writeheader()
        truth.writerow(["id", "match_id"])
        for number in range(contacts):
            person = inventor.random.choice(people)
            asked.writerow(inventor.as_contact(person) | {"id": f"c{number}"})
            truth.writerow([f"c{number}", person.get("id")])
    return folder
