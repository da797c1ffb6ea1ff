"""A real PostgreSQL server on loopback."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.loopback import free_port

PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin"), default=Path("/usr/bin"))


def installed():
    return (PROGRAMS / "initdb").exists()


class PostgreSQL:
    def __init__(self, fsync=False):
        self.port, self._fsync = free_port(), fsync
        self.url = f"postgresql://test@127.0.0.1:{self.port}/postgres"

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="rowmill-postgres-"))
        self._user = "postgres" if os.geteuid() == 0 else None  # it does not run as root
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "-A", "trust", "-U", "test", "-E", "UTF8", "--no-locale", "--no-sync")
        (self._folder / "data/pg_hba.conf").write_text(
            "host all test 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        )
        self.start()
        return self

    def start(self):
        settings = f"-c listen_addresses=127.0.0.1 -p {self.port} -k {self._folder} -c fsync={self._fsync}"
        self._run("pg_ctl", "start", "-w", "-l", "log", "-o", f"{settings} -c timezone=Asia/Tokyo")

    def stop(self, mode="immediate"):
        self._run("pg_ctl", "stop", "-w", "-m", mode)

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def sql(self, statement):
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def _run(self, program, *arguments):
        command = [PROGRAMS / program, "-D", "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)
