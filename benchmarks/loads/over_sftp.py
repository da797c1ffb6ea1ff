"""Loads from and to OpenSSH on loopback, beside its own client with DuckDB after it or before it."""

import atexit
import shlex
import shutil
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path

from benchmarks.loads.jobs import Side, to_file
from benchmarks.measure import ROWMILL
from tests.support.openssh import OpenSSH

OUTPUT = "out.jsonl"


@cache
def _server():
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(OpenSSH(Path(stack.enter_context(tempfile.TemporaryDirectory()))))


def _commands(setting, rowmill_ends, sftp_command):
    """Return the commands of rowmill and of OpenSSH's client."""
    server = _server()
    (setting.folder / "batch").write_text(f"{sftp_command}\n")
    scratch = ["env", "-u", "SSH_AUTH_SOCK", f"HOME={server.home}"]
    keys = server.home / ".ssh"
    sftp = [*scratch, "sftp", "-q", "-F", "none", "-i", keys / "id_ed25519", "-P", server.port]
    sftp += ["-o", f"UserKnownHostsFile={keys / 'known_hosts'}", "-b", "../batch", "127.0.0.1"]
    return [*scratch, ROWMILL, "load", *rowmill_ends], sftp


def _in_turn(*commands):
    return ["sh", "-c", " && ".join(shlex.join(map(str, command)) for command in commands)]


def download(setting):
    name, path = setting.source.path, setting.folder / setting.source.path
    ours, sftp = _commands(setting, [f"{_server().url}{path}", OUTPUT], f"@get {path} {name}")
    _, peer = to_file("jsonl")(replace(setting, source=setting.source.but(path=f"DuckDB/{name}")))
    return Side("rowmill", ours, OUTPUT), replace(peer, command=_in_turn(sftp, peer.command))


def upload(setting):
    path, uploaded = setting.folder / setting.source.path, _server().folder / OUTPUT
    ours, sftp = _commands(setting, [path, f"{_server().url}/~/{OUTPUT}"], f"@put {OUTPUT} {OUTPUT}")
    _, peer = to_file("jsonl")(setting)
    more = {
        "prepare": lambda _: uploaded.unlink(missing_ok=True),
        "export": lambda folder: shutil.copy(uploaded, folder),
    }
    return Side("rowmill", ours, OUTPUT, **more), replace(peer, command=_in_turn(peer.command, sftp), **more)
