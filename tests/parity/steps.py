"""Every built-in step for plain records, beside a model of it in plain Python."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hypothesis import strategies as st

import rowmill
from tests.parity.kinds import records

FIELDS = [
    {"name": "id", "type": "integer"},
    {"name": "city", "type": "string"},
    {"name": "amount", "type": "integer"},
]
SITES = {"Oslo": "north", "São Paulo": "south"}
LIMIT = 100


class Rejected(Exception):
    """A model raises this for a record that the step must reject."""


@dataclass(frozen=True)
class Case:
    steps: Callable
    """Makes the steps, which serve one run."""
    model: Callable
    """Takes a record, and returns the records that the steps make of it."""

    def expected(self, table):
        """The records to be delivered, and the ids of those to be rejected."""
        delivered, rejected = [], []
        for record in table:
            try:
                delivered += self.model(record)
            except Rejected:
                rejected.append(record["id"])
        return delivered, rejected


@st.composite
def orders(draw, fields):
    """Records with a `city` and an `amount` for the steps to use, and `fields` for them to leave alone."""
    table = draw(records(fields))
    edges = [0, None, -7, LIMIT, LIMIT + 1, 3]
    count = len(table) - len(edges)
    others = draw(st.lists(st.integers(-1000, 1000), min_size=count, max_size=count))
    cities = [*SITES, "Lima", None, "oslo"]
    return [
        {"id": record["id"], "city": cities[index % len(cities)], "amount": amount} | record
        for index, (record, amount) in enumerate(zip(table, edges + others, strict=True))
    ]


def typed():
    """The step that gives CSV's cells the types that the other formats have."""
    return rowmill.validate({"fields": FIELDS}, extra_columns="keep")


def _check():
    amount = FIELDS[2] | {"constraints": {"required": True, "maximum": LIMIT}}
    return [rowmill.validate({"fields": [*FIELDS[:2], amount]}, extra_columns="keep")]


def _checked(record):
    if record["amount"] is None or record["amount"] > LIMIT:
        raise Rejected
    return [record]


def _renamed(record):
    return [{"town" if name == "city" else name: value for name, value in record.items()}]


def _selected(record):
    return [{name: record[name] for name in ("amount", "id", "code") if name in record}]


def _filtered(record):
    return [record] if record["amount"] is not None and record["amount"] > 0 else []


def _derived(record):
    amount = record["amount"]
    if amount == 0:
        raise Rejected
    if amount is None:
        return [record | {"twice": None, "share": None}]
    return [record | {"twice": amount * 2, "share": record["id"] / amount}]


def _converted(record):
    return [record | {"amount": None if record["amount"] is None else record["amount"] * 1000.0}]


def _enrich(**settings):
    lines = ["city,site", *(f"{city},{site}" for city, site in SITES.items())]
    Path("sites.csv").write_text("\n".join(lines), encoding="utf-8")
    return [rowmill.enrich(Path("sites.csv"), on="city", **settings)]


def _enriched(record):
    return [record | {"site": SITES.get(record["city"])}]


def _enriched_or_rejected(record):
    if record["city"] not in SITES:
        raise Rejected
    return _enriched(record)


def _encrypt_and_decrypt():
    key = "env:PARITY_KEY"
    return [rowmill.encrypt(["city"], key_file=key), rowmill.decrypt(key_file=key, fields=["city"])]


def add_one(row):
    row["amount"] += 1


def _applied(record):
    if record["amount"] is None:
        raise Rejected
    return [record | {"amount": record["amount"] + 1}]


def repeat(row):
    for copy in range(row["amount"] % 3):
        yield {**row, "copy": copy}


def _repeated(record):
    if record["amount"] is None:
        raise Rejected
    return list(repeat(record))


STEPS = {
    "check": Case(_check, _checked),
    "rename": Case(lambda: [rowmill.rename({"city": "town"})], _renamed),
    "select": Case(lambda: [rowmill.select("amount", "id", "code")], _selected),
    "filter": Case(lambda: [rowmill.filter("amount > 0")], _filtered),
    "derive": Case(lambda: [rowmill.derive(twice="amount * 2", share="id / amount")], _derived),
    "convert": Case(lambda: [rowmill.convert("amount", to="m", unit="km")], _converted),
    "enrich": Case(_enrich, _enriched),
    "enrich-or-reject": Case(lambda: _enrich(on_miss="reject"), _enriched_or_rejected),
    "encrypt-decrypt": Case(_encrypt_and_decrypt, lambda record: [record]),
    "apply": Case(lambda: [rowmill.apply(add_one, parallel=True)], _applied),
    "rowfilter": Case(lambda: [rowmill.rowfilter(repeat, parallel=True)], _repeated),
}
