import os
import shlex
import subprocess
import sys

import click
import pytest

from rowmill.cli.app import rowmill as root
from tests.support.running import rowmill, write


def examples(command=root, path=()):
    yield pytest.param(path, command.epilog, id=" ".join(path))
    for word, inner in getattr(command, "commands", {}).items():
        yield from examples(inner, (*path, word))


@pytest.mark.parametrize(("path", "example"), list(examples()))
def test_each_example_parses_and_is_of_its_own_command(path, example):
    write("contacts.csv", [b"name"])
    os.mkdir("manual")
    words = shlex.split(example.partition("rowmill ")[2].removesuffix(')"'))
    command, context, reached = root, None, []
    while True:
        context = click.Context(command, parent=context)
        words = click.Command.parse_args(command, context, words)
        if not words:
            break
        reached.append(words.pop(0))
        command = command.commands[reached[-1]]
    assert tuple(reached[: len(path)]) == path or command is root.commands["completion"]


def test_help_imports_nothing_that_only_a_run_needs():
    code = "import sys, rowmill.cli.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"logging", "polars", "rich", "yaml", "rowmill.cli.console"} & set(loaded)


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_each_shell_has_a_completion_script(shell):
    assert f"_ROWMILL_COMPLETE={shell}_complete".encode() in rowmill("completion", shell).stdout


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("sche", "plain,schema"),
        ("load --overw", "plain,--overwrite"),
        ("load ord", "file,ord"),
        ("load a.csv b.csv --schema ord", "file,ord"),
        ("shuttle generate shop.yaml --lang sw", "plain,swift"),
        ("move --input-url in", "file,in"),
        ("lookup get ho", ""),
        ("aidentified dataset-file upload --csv x --wa", "plain,--wait"),
    ],
)
def test_commands_flags_and_files_are_completed(typed, offered):
    asked = {"COMP_WORDS": f"rowmill {typed}", "COMP_CWORD": str(len(typed.split()))}
    result = rowmill(env=os.environ | asked | {"_ROWMILL_COMPLETE": "bash_complete"})
    assert (result.stdout.decode().strip(), result.stderr) == (offered, "")
