"""Runs a suite in a language.

`drivers/<lang>.py` has `run(suite, folder) -> bytes`. The shuttle is already in `folder`; the driver
writes a program beside it, builds and runs it, and returns its stdout. For each case the program makes a new
shuttle, makes the calls, and prints three lines of UTF-8: `toString()`, `toJSONString()`, and
`getNonFiniteFields()` joined by commas.
"""

import os
import shutil
import subprocess
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from rowmill.shuttle.generation import generate_shuttle
from tests.conftest import missing

NODE_TOOLS = Path(__file__).parents[3] / "build/node_modules/.bin"


class Result(NamedTuple):
    line: str
    client_json: str
    non_finite: list[str]


def results(lang, suite, folder):
    generate_shuttle(suite.schema, lang, folder)
    printed = import_module(f"tests.shuttle.generation.drivers.{lang}").run(suite, folder)
    *lines, rest = printed.decode().split("\n")
    assert (len(lines), rest) == (3 * len(suite.cases), "")
    triples = zip(lines[::3], lines[1::3], lines[2::3], strict=True)
    return [Result(line, text, names.split(",") if names else []) for line, text, names in triples]


def tool(name):
    """The path of a compiler. Without it the test is skipped, or fails in CI."""
    path = os.pathsep.join([os.environ["PATH"], str(NODE_TOOLS)])
    return shutil.which(name, path=path) or missing(f"{name} is not installed")


def attempt(*command, cwd=None):
    return subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, timeout=170)


def output(*command, cwd=None):
    """The stdout of a command that must succeed."""
    done = attempt(*command, cwd=cwd)
    assert done.returncode == 0, (done.stdout[-2000:] + done.stderr[:4000]).decode(errors="replace")
    return done.stdout
