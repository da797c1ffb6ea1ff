"""A queue without a server, for tests of what comes after the source."""

import json

from rowmill.connectors.queues.source import Bodies
from rowmill.formats.base import ReadOptions
from rowmill.model.protocols import Source


class Bursts(Source):
    """Gives each list of records as one chunk of messages, then waits, so that a followed run commits."""

    name, needs_ack = "queue", False

    def __init__(self, *bursts):
        self._bursts, self.acknowledged = bursts, 0

    def splits(self):
        count = 0
        for burst in self._bursts:
            bodies = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in burst]
            ids = [f"m{count + number + 1}" for number in range(len(burst))]
            yield Bodies(self.name, bodies, ids, count + 1, count + len(burst), ReadOptions(), False)
            count += len(burst)
            yield None

    def ack(self, position):
        self.acknowledged = position


def rejected_lines(report):
    with open(report.reject_file or "/dev/null") as file:
        return sorted(json.loads(line)["line"] for line in file)
