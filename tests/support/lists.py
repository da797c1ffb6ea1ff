"""Contact lists and a population in a store, with the jobs run in the test's own process."""

import csv
import hashlib
import io
from contextlib import closing
from datetime import date
from itertools import count
from pathlib import Path

import pytest
import xlsxwriter

from rowmill.database.accounts import Account
from rowmill.database.datasets import NightlyFile
from rowmill.datasets import locations
from rowmill.datasets.catalog import Catalog
from rowmill.datasets.events import EventSink
from rowmill.datasets.first_match import advance
from rowmill.datasets.night import make_night
from rowmill.datasets.people import PeopleSink
from rowmill.datasets.uploads import Limits, Uploads
from tests.support.running import write

PEOPLE = (Path(__file__).parents[2] / "examples/match/people.csv").read_text()
HEADER = "first_name,last_name,email"
BOB, WEI = "Bob,Lindqvist,rlindqvist@example.com", "Wei,Okafor,wei@example.net"
TWO_STRAY_QUOTES = f'{HEADER}\nAnn,"Lee,a@example.org\n' + f"{BOB}\n" * 49 + 'Bo,Ek",b@example.org\n'

on_both_databases = pytest.mark.parametrize("database", ["sqlite", "postgresql"], indirect=True)


def rows_of(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def as_csv(rows):
    writer = csv.DictWriter(out := io.StringIO(), list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return out.getvalue()


def two_sheets(active=0):
    """A workbook with Bob on the sheet East, and Wei on West."""
    with xlsxwriter.Workbook(out := io.BytesIO()) as book:
        for name, contact in (("East", BOB), ("West", WEI)):
            sheet = book.add_worksheet(name)
            sheet.write_row(0, 0, HEADER.split(","))
            sheet.write_row(1, 0, contact.split(","))
        book.worksheets()[active].activate()
    return out.getvalue()


def day(number):
    return date(2026, 3, number)


class Lists:
    def __init__(self, store):
        self.store, self._names = store, count()
        with store.writing() as session:
            session.add(account := Account(email="lists@example.org", password_hash=""))
        self.catalog = Catalog(store, account.id)
        self._dataset = self.catalog.create_dataset("leads")

    def people(self, text=PEOPLE, **options):
        (sink := PeopleSink(self.store, **options)).pipeline(write("people.csv", text)).run()
        return sink.outcome

    def events(self, text, **options):
        (sink := EventSink(self.store, **options)).pipeline(write("events.csv", text)).run()
        return sink.outcome

    def upload(self, *parts, format="csv", logic="OPPORTUNISTIC", households=False, **reading):
        file = self.catalog.create_file(self._dataset.id, f"list {next(self._names)}", logic, households)
        uploads = Uploads(self.catalog, Limits(1 << 30, 1 << 30))
        uploads.start(file.id, format, reading)
        for number, given in enumerate(parts, 1):
            content = given.encode() if isinstance(given, str) else given
            part = uploads.announce(file.id, number, hashlib.md5(content).hexdigest())
            with closing(uploads.receive(part.id, len(content))) as arrival:
                arrival.write(content)
                uploads.keep(arrival)
            uploads.confirm(part.id, part.md5)
        return uploads.complete(file.id)

    def matched(self, *parts, **settings):
        advance(self.store, (file := self.upload(*parts, **settings)).id)
        return self.catalog.file(file.id)

    def download(self, file):
        assert self.catalog.file(file.id).error_message is None
        return rows_of(locations.matched_path(self.store, file.id))

    def nightly(self, file, kind, number):
        return rows_of(
            locations.nightly_path(self.store, NightlyFile(file_id=file.id, kind=kind, day=day(number)))
        )

    def night(self, file, number):
        """Its delta and its triggers."""
        make_night(self.store, file.id, day(number))
        return self.nightly(file, "delta", number), self.nightly(file, "trigger", number)

    def names(self, file):
        return sorted(path.name for path in locations.file_folder(self.store, file.id).glob("*"))
