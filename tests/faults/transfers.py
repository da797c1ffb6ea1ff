"""A copy of all of a database's tables, while a writer moves amounts and accounts between them."""

import sqlite3
import threading
from contextlib import closing, contextmanager

import psycopg

from tests.faults.audit import Verdict, left_behind
from tests.faults.trial import Trial
from tests.support.running import read_json, read_jsonl

TABLES = [f"branch_{number}" for number in range(9)]
ACCOUNTS, BALANCE = 900, 100
SOURCES, SINKS = ("sqlite", "postgresql"), ("sqlite", "postgresql", "folder")
FAULTS = ("kill -9", "kill -9 at the start", "kill -9 at the commit", "SIGTERM")


class TransfersTrial(Trial):
    def audit(self):
        """Each account must be there once, and the amounts must add up, as they do at any one moment."""
        verdict = Verdict(self.struck, ACCOUNTS)
        if self.plan.sink == "folder":
            found = [
                tuple(row.values()) for name in TABLES for row in read_jsonl(self.out / f"all/{name}.jsonl")
            ]
        else:
            with closing(self._connect(self._destination)) as database:
                found = [row for name in TABLES for row in database.execute(f"SELECT * FROM {name}")]
        ids = {account for account, _ in found}
        verdict.lost, verdict.repeated = ACCOUNTS - len(ids), len(found) - len(ids)
        total, delivered = sum(amount for _, amount in found), read_json(self.report)["delivered"]
        if (len(ids), len(found), delivered, total) != (ACCOUNTS, ACCOUNTS, ACCOUNTS, ACCOUNTS * BALANCE):
            verdict.problems.append(
                f"{len(ids)} accounts in {len(found)} rows, {delivered} reported, with {total}"
            )
        if not self._writer.is_alive() or all(amount == BALANCE for _, amount in found):
            verdict.problems.append("the writer was not at work")
        if left := left_behind(self):
            verdict.problems.append(f"left behind: {', '.join(left)}")
        return verdict

    def _command(self):
        source = self._database(self.plan.source, self.folder / "in.db")
        self.enter_context(self._writing(source))
        output = ["all/", "--overwrite"]
        if self.plan.sink != "folder":
            self._destination = self._database(self.plan.sink, self.out / "out.db")
            output = [f"{self._destination}?mode=replace"]
        return ["load", f"{source}?table=*", *output, "--rate", str(self.rate)]

    def _database(self, kind, path):
        if kind == "sqlite":
            return f"sqlite:///{path}"
        server, name = self.server("postgres"), f"{self.name}_{path.stem}"
        server.sql(f"CREATE DATABASE {name}")
        return f"{server.url.rpartition('/')[0]}/{name}"

    def _connect(self, url):
        if url.startswith("sqlite"):
            return sqlite3.connect(url.removeprefix("sqlite:///"), check_same_thread=False)
        return psycopg.connect(url)

    @contextmanager
    def _writing(self, url):
        homes, stopped = [TABLES[account % len(TABLES)] for account in range(ACCOUNTS)], threading.Event()
        chance = type(self.random)(self.random.random())

        def transfer():
            while not stopped.wait(0.02):
                (giver, taker), home = chance.sample(range(ACCOUNTS), 2), chance.choice(TABLES)
                database.execute(f"UPDATE {homes[giver]} SET amount = amount - 7 WHERE id = {giver}")
                deleting = f"DELETE FROM {homes[taker]} WHERE id = {taker} RETURNING amount"
                ((amount,),) = database.execute(deleting).fetchall()
                database.execute(f"INSERT INTO {home} VALUES ({taker}, {amount + 7})")
                database.commit()
                homes[taker] = home

        with closing(self._connect(url)) as database:
            if url.startswith("sqlite"):
                database.execute("PRAGMA journal_mode = WAL")
            for name in TABLES:
                rows = ", ".join(
                    f"({account}, {BALANCE})" for account, home in enumerate(homes) if home == name
                )
                database.execute(f"CREATE TABLE {name} (id int PRIMARY KEY, amount int NOT NULL)")
                database.execute(f"INSERT INTO {name} VALUES {rows}")
            database.commit()
            self._writer = threading.Thread(target=transfer)
            self._writer.start()
            try:
                yield
            finally:
                stopped.set()
                self._writer.join()
