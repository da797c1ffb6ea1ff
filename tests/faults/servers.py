"""The campaign's servers, each started only if a run needs it."""

import threading
from contextlib import ExitStack

from tests.support.dask import Dask
from tests.support.kafka import Kafka
from tests.support.mariadb import MariaDB
from tests.support.postgres import PostgreSQL
from tests.support.rabbitmq import RabbitMQ
from tests.support.sqs import Moto

MAKERS = {
    "rabbitmq": RabbitMQ,
    "rabbitmq to break": RabbitMQ,
    "postgres": lambda folder: PostgreSQL(),
    "postgres to break": lambda folder: PostgreSQL(),
    "mysql": lambda folder: MariaDB(),
    "mysql to break": lambda folder: MariaDB(),
    "moto": lambda folder: Moto(),
    "kafka": lambda folder: Kafka(1),
    "kafka to break": lambda folder: Kafka(1),
    "dask": Dask,
    "dask to break": Dask,
}


class Servers(ExitStack):
    def __init__(self, folder, running=()):
        super().__init__()
        self._folder, self._running = folder, dict(running)
        self._starting = {name: threading.Lock() for name in MAKERS}
        self.turns = {name: threading.Lock() for name in MAKERS}
        """A run that breaks a server has it to itself."""

    def __getitem__(self, name):
        with self._starting[name]:
            if name not in self._running:
                (folder := self._folder / name.replace(" ", "-")).mkdir(exist_ok=True)
                self._running[name] = self.enter_context(MAKERS[name](folder))
        return self._running[name]
