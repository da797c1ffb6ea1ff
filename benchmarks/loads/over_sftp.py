"""Loads from and to OpenSSH on loopback, beside its own client, which only copies the bytes."""

import atexit
import shutil
import tempfile
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from benchmarks.loads.jobs import Side
from benchmarks.measure import ROWMILL
from tests.support.openssh import OpenSSH

OUTPUT = "out.jsonl"


@cache
def _server():
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(OpenSSH(Path(stack.enter_context(tempfile.TemporaryDirectory()))))


def _sides(rowmill_ends, sftp_command, setting, **more):
    server = _server()
    (setting.folder / "batch").write_text(f"{sftp_command}\n")
    scratch = ["env", "-u", "SSH_AUTH_SOCK", f"HOME={server.home}"]
    ours = [*scratch, ROWMILL, "load", *rowmill_ends]
    keys = server.home / ".ssh"
    theirs = [*scratch, "sftp", "-q", "-F", "none", "-i", keys / "id_ed25519", "-P", server.port]
    theirs += ["-o", f"UserKnownHostsFile={keys / 'known_hosts'}", "-b", "../batch", "127.0.0.1"]
    return Side("rowmill", ours, OUTPUT, **more), Side("sftp", theirs, OUTPUT, **more)


def download(setting):
    path = setting.folder / setting.source.path
    return _sides([f"{_server().url}{path}", OUTPUT], f"@get {path} {OUTPUT}", setting)


def upload(setting):
    path, uploaded = setting.folder / setting.source.path, _server().folder / OUTPUT
    return _sides(
        [path, f"{_server().url}/~/{OUTPUT}"],
        f"@put {path} {OUTPUT}",
        setting,
        prepare=lambda _: uploaded.unlink(missing_ok=True),
        export=lambda folder: shutil.copy(uploaded, folder),
    )
