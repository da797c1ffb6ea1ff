"""The command group, and the one place where errors become messages and exit codes."""

import os
import sys

import click

from rowmill import __version__
from rowmill.cli.aidentified import aidentified
from rowmill.cli.completion import VARIABLE, completion, offer_files
from rowmill.cli.devo_sender import devo_sender
from rowmill.cli.load import check, load
from rowmill.cli.lookup import lookup
from rowmill.cli.match import match
from rowmill.cli.move import move
from rowmill.cli.population import population
from rowmill.cli.rd import rd
from rowmill.cli.rejects import rejects
from rowmill.cli.run import run
from rowmill.cli.schema import schema
from rowmill.cli.serve import serve
from rowmill.cli.shuttle import shuttle
from rowmill.cli.user import user
from rowmill.core.location import scrub


@click.group(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    commands=[
        load,
        check,
        run,
        schema,
        rejects,
        lookup,
        rd,
        shuttle,
        match,
        serve,
        user,
        population,
        move,
        devo_sender,
        aidentified,
        completion,
    ],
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
