"""The command group, and the one place where errors become messages and exit codes."""

import os
import sys
from collections import UserDict
from importlib import import_module
from typing import Any

import click

from rowmill.cli.completion import VARIABLE, offer_files
from rowmill.cli.repeats import repeated_flags
from rowmill.support.location import scrub
from rowmill.version import __version__

_NAMES = "peek load run schema rejects state lookup rd shuttle match serve user population completion"
_DROP_INS = ("move", "devo-sender", "aidentified")


class _Commands(UserDict[str, Any]):
    """Each is imported when it is asked for, so that one command does not pay for the start of all."""

    def __getitem__(self, name: str) -> Any:
        return getattr(import_module(f"rowmill.cli.{self.data[name]}"), name.replace("-", "_"))


class _Root(click.Group):
    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None and not ctx.resilient_parsing:
            for option in repeated_flags(command, rest):
                _answer_repeat(ctx, str(name), option)
        return name, command, rest


def _answer_repeat(context: click.Context, command: str, option: click.Option) -> None:
    """Scripts for the drop-ins' originals count on the last value winning. Reading options are rowmill's."""
    from rowmill.formats.base import ReadOptions

    flag = max(option.opts, key=len)
    problem = f"{flag} takes one value, and was given several"
    if command not in _DROP_INS or option.name in ReadOptions.__struct_fields__:
        raise click.UsageError(f"{problem}: keep one, or run the command once for each")
    notice = f"{problem}: the last is used"
    if command == "move":  # its log may be JSON
        context.meta.setdefault("notices", []).append(notice)
    else:
        click.echo(f"rowmill: {notice}", err=True)


@click.group(
    cls=_Root,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    commands=_Commands(
        {name: name.replace("-", "_") for name in (*_NAMES.split(), *_DROP_INS)}, check="load"
    ),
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
