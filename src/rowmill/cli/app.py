"""The command group, and the one place where errors become messages and exit codes."""

import os
import sys
from collections import UserDict
from importlib import import_module
from typing import Any

import click

from rowmill import __version__
from rowmill.cli.completion import VARIABLE, offer_files
from rowmill.core.location import scrub

_NAMES = "load run schema rejects lookup rd shuttle match serve user population completion"
_NAMES += " move devo-sender aidentified"


class _Commands(UserDict[str, Any]):
    """Each is imported when it is asked for, so that one command does not pay for the start of all."""

    def __getitem__(self, name: str) -> Any:
        return getattr(import_module(f"rowmill.cli.{self.data[name]}"), name.replace("-", "_"))


@click.group(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    commands=_Commands({name: name.replace("-", "_") for name in _NAMES.split()}, check="load"),
    epilog="Example: rowmill load orders.csv 'amqp://localhost?queue-name=orders'",
)
@click.version_option(__version__, message="rowmill %(version)s")
def rowmill() -> None:
    """Every record is delivered, or is set aside with its line and the reason."""


def main() -> None:
    arguments = sys.argv[1:]
    # Senzing's container image takes its command from the environment.
    command = os.environ.get("SENZING_TOOLS_COMMAND")
    if command and not (arguments and arguments[0] in rowmill.commands):
        arguments.insert(0, command)
    if VARIABLE in os.environ:
        offer_files(rowmill)
    try:
        sys.exit(rowmill.main(arguments, "rowmill", standalone_mode=False))
    except click.ClickException as error:
        if not isinstance(error, click.exceptions.NoArgsIsHelpError):
            error.message = scrub(error.message)  # type: ignore[misc]  # it may quote a misplaced URL
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit("rowmill: stopped by Ctrl-C")
