import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rowmill.support.locks import FileLock

HOLDER_WITH_A_FORKED_WORKER = """
import os, sys
from rowmill.support.locks import FileLock

lock = FileLock("a.lock")
if os.fork() == 0:
    print("forked", flush=True)
sys.stdin.read()
"""

IMPORT_WITHOUT_POSIX = """
import importlib, pkgutil, sys, builtins
import rowmill

POSIX_ONLY = "curses fcntl grp posix pty pwd readline resource syslog termios tty".split()
real_import = builtins.__import__

def without_posix(name, globals=None, *rest, **named):
    # Libraries choose by sys.platform, so only rowmill's own imports are refused.
    if name in POSIX_ONLY and (globals or {}).get("__name__", "").startswith("rowmill"):
        raise ModuleNotFoundError(f"{globals['__name__']} imports {name}")
    return real_import(name, globals, *rest, **named)

builtins.__import__ = without_posix
for module in pkgutil.walk_packages(rowmill.__path__, "rowmill."):
    if not module.name.endswith(("__main__", "migrations.env")):
        print(importlib.import_module(module.name).__name__)
"""


def test_a_lock_keeps_others_out_until_it_is_released():
    with FileLock("a.lock"), pytest.raises(BlockingIOError):
        FileLock("a.lock")
    FileLock("a.lock", remove=True).release()
    assert not os.path.exists("a.lock")


def test_a_lock_ends_with_its_process_though_a_forked_worker_lives():
    command = [sys.executable, "-c", HOLDER_WITH_A_FORKED_WORKER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"forked\n"
        with pytest.raises(BlockingIOError):
            FileLock("a.lock")
        holder.kill()
        holder.wait()
        FileLock("a.lock").release()


def test_holders_that_delete_the_file_still_take_turns():
    count = Path("count")
    count.write_text("0")
    # Each name is another lock to locket, as in another process, and the same file to the system.
    for number in range(4):
        os.symlink(".", f"link{number}")

    def add(number):
        for _ in range(25):
            with FileLock(f"link{number}/a.lock", wait=True, remove=True):
                before = int(count.read_text())
                time.sleep(0.001)
                count.write_text(str(before + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(4)))
    assert count.read_text() == "100"


def test_every_module_imports_without_the_modules_that_windows_lacks():
    done = subprocess.run([sys.executable, "-c", IMPORT_WITHOUT_POSIX], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert {"rowmill.database.store", "rowmill.datasets.scratch_dir"} <= set(done.stdout.split())
