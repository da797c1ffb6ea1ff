"""The collector without its server: batches go to the intake, and are delivered when the test says."""

from contextlib import closing
from pathlib import Path

from rowmill.collector.intake import Intake
from rowmill.collector.published import published
from rowmill.collector.publishing import publish
from rowmill.collector.spool import LogSpool
from rowmill.collector.worker import Courier
from rowmill.engine.repair import read_rejects
from tests.support.logs import schema


def batch(*logs):
    return b"[%b]" % b",".join(logs)


def rows(folder="table"):
    """The cells of each stored line."""
    files = sorted(Path(folder).glob("part_*/*.tsv"))
    return [line.split("\t") for file in files for line in file.read_text().splitlines()]


class Collector:
    def __init__(self, store):
        self.store, self.spool = store, LogSpool(store, "Shop")

    def publish(self, log_schema=None, to="table/", **settings):
        self.token = publish(self.store, log_schema or schema(), to, **settings).token
        return self.token

    def send(self, body):
        with closing(Intake(self.store)) as intake:
            return intake.take(body, "192.0.2.7", self.token).result()

    def deliver(self, *logs):
        """What waits, and these too. Gives the publication afterwards."""
        if logs:
            self.send(batch(*logs))
        Courier(self.store, "Shop").catch_up(0)
        return published(self.store)[0]

    def rejects(self, key_file=None):
        files = sorted(self.spool.rejects.glob("*.jsonl"))
        return [reject for file in files for reject, _ in read_rejects(str(file), key_file)]
