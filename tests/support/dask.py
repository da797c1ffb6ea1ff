"""A real Dask scheduler and worker processes, on loopback."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.loopback import accepts, free_port, wait_until

_SCHEDULER = """
import asyncio, sys
from distributed import Scheduler

async def main():
    async with Scheduler(
        host="127.0.0.1", port=int(sys.argv[1]), dashboard=False, dashboard_address="127.0.0.1:0"
    ) as scheduler:
        await scheduler.finished()

asyncio.run(main())
"""
_WORKER = """
import asyncio, pathlib, sys
from distributed import Worker

async def main():
    async with Worker(
        sys.argv[1], host="127.0.0.1", nthreads=int(sys.argv[2]), memory_limit=0, local_directory=".",
        dashboard=False, dashboard_address="127.0.0.1:0", death_timeout=60,
    ) as worker:
        pathlib.Path("ready").touch()
        await worker.finished()

asyncio.run(main())
"""


class Dask:
    """Each worker has a working folder and a ROWMILL_HOME of its own, as on another machine.

    No nanny restarts a worker that is killed: `add_worker` replaces it.
    """

    def __init__(self, folder, workers=2, threads=1, **environment):
        self._folder, self._count, self._threads = Path(folder), workers, threads
        # Dask's profiler can freeze a whole process on Python 3.11: python/cpython#106883.
        self._environment = os.environ | {"DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False"} | environment
        self._port = free_port()
        self.url = f"tcp://127.0.0.1:{self._port}"
        self.workers = []
        self._homes = []

    def __enter__(self):
        self.scheduler = self._start(self._folder / "scheduler", _SCHEDULER, self._port)
        try:
            for _ in range(self._count):
                self.add_worker(wait=False)
            wait_until(lambda: accepts(self._port))
            self.wait()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in [*self.workers, self.scheduler]:
            process.kill()
            process.wait()

    def add_worker(self, wait=True, **environment):
        self._homes.append(home := self._folder / f"worker{len(self._homes)}")
        self.workers.append(self._start(home, _WORKER, self.url, self._threads, **environment))
        if wait:
            self.wait()
        return self.workers[-1]

    def kill_worker(self, number=0):
        """With SIGKILL; `number` counts those that are alive."""
        worker = self.alive()[number]
        worker.kill()
        worker.wait()

    def alive(self):
        return [worker for worker in self.workers if worker.poll() is None]

    def wait(self):
        pairs = list(zip(self.workers, self._homes, strict=True))
        wait_until(lambda: all((home / "ready").exists() for each, home in pairs if each.poll() is None))

    def _start(self, home, program, *arguments, **environment):
        home.mkdir(parents=True)
        with open(home / "log", "wb") as log:
            return subprocess.Popen(
                [sys.executable, "-c", program, *map(str, arguments)],
                cwd=home,
                env=self._environment | {"ROWMILL_HOME": str(home / "rowmill")} | environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
