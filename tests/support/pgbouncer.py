"""A real PgBouncer on loopback, in transaction mode, before a test's PostgreSQL."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psycopg

from tests.support.loopback import free_port, wait_until

PROGRAM = Path("/usr/sbin/pgbouncer")


def installed():
    return PROGRAM.exists()


class PgBouncer:
    def __init__(self, postgres):
        self.port, self._server_port = free_port(), postgres.port
        self.url = f"postgresql://test@127.0.0.1:{self.port}/postgres"

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="rowmill-pgbouncer-"))
        (self._folder / "users").write_text('"test" ""\n')
        (self._folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self._server_port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 3\n"
        )
        user = "postgres" if os.geteuid() == 0 else None  # it does not run as root
        if user:
            shutil.chown(self._folder, user)
        self._process = subprocess.Popen([PROGRAM, "--quiet", "pgbouncer.ini"], user=user, cwd=self._folder)
        wait_until(self._answers)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)

    def _answers(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url):
            return True
        return False
