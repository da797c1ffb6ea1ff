"""A real MariaDB server on loopback."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pymysql

from tests.support.loopback import free_port

PROGRAM = shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")
# The defaults are as unhelpful as real servers have them, so that a test fails if rowmill relies on one.
_SETTINGS = [
    "--sql-mode=",
    "--character-set-server=latin1",
    "--default-storage-engine=MyISAM",
    "--default-time-zone=+09:00",
    "--transaction-isolation=READ-COMMITTED",
    "--max-allowed-packet=4M",
]


def installed():
    return PROGRAM is not None


class MariaDB:
    def __init__(self, *settings, fsync=False):
        self.port = free_port()
        self.url = f"mysql://root@127.0.0.1:{self.port}/test"
        self._settings = [*_SETTINGS, f"--innodb-flush-log-at-trx-commit={1 if fsync else 2}", *settings]

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="rowmill-mariadb-"))
        self._options = ["--no-defaults", f"--datadir={self._folder}/data"]
        self._options += ["--user=root"] if os.geteuid() == 0 else []
        install = ["mariadb-install-db", *self._options, "--auth-root-authentication-method=normal"]
        subprocess.run([*install, "--skip-test-db"], check=True, capture_output=True)
        self.start()
        self.sql("CREATE DATABASE test", database=None)
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self._folder)

    def start(self):
        log = self._folder / "log"
        place = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self._folder}/socket"]
        self._process = subprocess.Popen(
            [PROGRAM, *self._options, *place, f"--log-error={log}", *self._settings],
            stderr=subprocess.DEVNULL,
        )
        while True:
            try:
                return self.sql("SELECT 1", database=None)
            except pymysql.OperationalError:
                assert self._process.poll() is None, log.read_text()
                time.sleep(0.05)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def connect(self, database="test"):
        return pymysql.connect(
            host="127.0.0.1",
            port=self.port,
            user="root",
            database=database,
            autocommit=True,
            ssl_disabled=True,
            init_command="SET time_zone = '+00:00', default_storage_engine = InnoDB",
        )

    def sql(self, *statements, database="test"):
        """Run statements in one session, and return the rows of the last."""
        with closing(self.connect(database)) as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return list(cursor.fetchall()) if cursor.description else None

    def client(self, *options):
        """Return the command of MariaDB's own client."""
        login = ["--host=127.0.0.1", f"--port={self.port}", "--user=root", "--database=test"]
        return ["mariadb", "--no-defaults", *login, "--default-character-set=utf8mb4", "--batch", *options]
