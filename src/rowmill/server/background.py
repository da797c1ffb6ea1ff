"""The work that goes on beside the requests. Its processes end when the server does, however it does."""

import logging
import os
import subprocess
import sys
import threading
from contextlib import suppress

from sqlalchemy.exc import SQLAlchemyError

from rowmill.collector.published import published
from rowmill.database.store import DATABASE_VARIABLE, Store
from rowmill.datasets import job, worker

PAUSE = 1.0

log = logging.getLogger("rowmill")


class Background:
    def __init__(self, store: Store, nightly: str) -> None:
        self._store = store
        self._stopping = threading.Event()
        self._courier: subprocess.Popen[bytes] | None = None
        self._jobs = threading.Thread(target=worker.work, args=(store, nightly, self._stopping), daemon=True)
        self._jobs.start()
        threading.Thread(target=self._keep_courier, daemon=True).start()

    @property
    def stopped_parts(self) -> list[str]:
        courier_died = self._courier is not None and self._courier.returncode is not None
        return ["matching"] * (not self._jobs.is_alive()) + ["the delivery of logs"] * courier_died

    def stop(self) -> None:
        """The work is written to survive a kill, so it gets no time to finish."""
        self._stopping.set()
        self._jobs.join()

    def _keep_courier(self) -> None:
        """A server with no log schema is spared its memory."""
        while not self._stopping.is_set():
            with suppress(SQLAlchemyError, OSError):
                if published(self._store):
                    with self._start_courier() as self._courier:
                        log.error(
                            "the delivery of logs ended with %d, and starts again", self._courier.wait()
                        )
            self._stopping.wait(PAUSE)

    def _start_courier(self) -> subprocess.Popen[bytes]:
        store = self._store
        own = {
            "ROWMILL_HOME": str(store.folder.parent),
            DATABASE_VARIABLE: store.database.text if store.database else "",
        }
        command = [sys.executable, "-P", "-m", __name__]
        return subprocess.Popen(command, stdin=subprocess.PIPE, env=os.environ | own, process_group=0)


def start_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(logging.INFO)


if __name__ == "__main__":
    from rowmill.collector.worker import work

    job.become_a_child()
    start_logging()
    with (store := Store()).locked("courier"):
        work(store)
