"""Debian's OpenSSH server on loopback, with keys of its own. It offers SFTP alone, as many servers do."""

import getpass
import os
import subprocess
from pathlib import Path

from tests.support.loopback import accepts, free_port, wait_until

SSHD = "/usr/sbin/sshd"


def installed():
    return os.path.exists(SSHD)


def new_key(path, kind="ed25519", passphrase=""):
    """Write a private key, and return its public line."""
    subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-C", "", "-f", path], check=True)
    return Path(f"{path}.pub").read_text()


class OpenSSH:
    """`folder` is where a session starts. `home` is a HOME whose key the server takes, and that knows it."""

    def __init__(self, root):
        self.root, self.folder, self.home = root, root / "served", root / "home"
        self.port, self.user = free_port(), getpass.getuser()
        self.url = f"sftp://{self.user}@127.0.0.1:{self.port}"

    def __enter__(self):
        root, client = self.root, self.home / ".ssh"
        self.folder.mkdir()
        client.mkdir(parents=True)
        (client / "known_hosts").write_text(f"[127.0.0.1]:{self.port} {new_key(root / 'host_key')}")
        (root / "authorized_keys").write_text(new_key(client / "id_ed25519"))
        settings = {
            "ListenAddress": f"127.0.0.1:{self.port}",
            "HostKey": root / "host_key",
            "AuthorizedKeysFile": root / "authorized_keys",
            "PidFile": "none",
            "StrictModes": "no",
            "PasswordAuthentication": "no",
            "KbdInteractiveAuthentication": "no",
            "Subsystem": "sftp internal-sftp",
            "ForceCommand": f"internal-sftp -d {self.folder}",
        }
        (root / "sshd_config").write_text("".join(f"{name} {value}\n" for name, value in settings.items()))
        if os.getuid() == 0:  # as root, sshd needs the empty folder that Debian's service makes
            os.makedirs("/run/sshd", exist_ok=True)
        self._process = subprocess.Popen([SSHD, "-D", "-f", root / "sshd_config", "-E", root / "log"])
        wait_until(lambda: accepts(self.port), 20)
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()
