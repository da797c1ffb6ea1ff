"""Work that runs beside the requests, each kind in a process of its own that ends when the server does."""

import logging
import os
import subprocess
import sys
import threading
from importlib import import_module

from rowmill.database.store import DATABASE_VARIABLE, Store

RESTART_PAUSE = 1.0

log = logging.getLogger("rowmill")


class Background:
    """Runs `rowmill.MODULE.work(store, *arguments)`, and starts it again if it dies."""

    def __init__(self, store: Store, module: str, *arguments: str) -> None:
        self.module = module
        self._command = [sys.executable, "-P", "-m", __name__, module, *arguments]
        self._environment = os.environ | {
            "ROWMILL_HOME": str(store.folder.parent),
            DATABASE_VARIABLE: store.database.text if store.database else "",
        }
        self._stopping = threading.Event()
        self._process = self._spawn()
        self._keeper = threading.Thread(target=self._keep, daemon=True)
        self._keeper.start()

    @property
    def is_alive(self) -> bool:
        return self._process.returncode is None

    def stop(self) -> None:
        """The work is written to survive a kill, so it gets no warning."""
        self._stopping.set()
        while self._keeper.is_alive():
            self._process.kill()
            self._keeper.join(0.1)

    def _spawn(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(self._command, stdin=subprocess.PIPE, env=self._environment, process_group=0)

    def _keep(self) -> None:
        while True:
            with self._process as process:
                code = process.wait()
            if self._stopping.wait(RESTART_PAUSE):
                return
            log.error("%s ended with %d, and is started again", self.module, code)
            self._process = self._spawn()


def start_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(logging.INFO)


def _end_with_the_server() -> None:
    """Only the server holds the pipe's other end, and even a kill closes it."""
    os.read(0, 1)
    os.killpg(0, 9)


if __name__ == "__main__":
    threading.Thread(target=_end_with_the_server, daemon=True).start()
    os.nice(10)  # requests come first
    start_logging()
    store = Store()
    with store.locked(sys.argv[1]):
        import_module(f"rowmill.{sys.argv[1]}").work(store, *sys.argv[2:])
