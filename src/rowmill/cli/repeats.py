"""Flags that take one value and were given several. Click alone would keep the last, and say nothing."""

from collections.abc import Iterator
from copy import copy

import click

from rowmill.cli.prefixes import PrefixCommand


def repeated_flags(command: click.Command, args: list[str]) -> Iterator[click.Option]:
    """The single-valued options of a command, and of its subcommands, to which `args` give several values."""
    context = click.Context(command, resilient_parsing=True, **command.context_settings)
    single = [each for each in command.params if _takes_one_value(each)]
    collecting = copy(command)
    collecting.params = [_collecting(each) if each in single else each for each in command.params]
    words = command.spell_out(context, args) if isinstance(command, PrefixCommand) else list(args)
    values, rest, _ = collecting.make_parser(context).parse_args(words)
    for option in single:
        if isinstance(option, click.Option) and len(set(values.get(option.name or "", ()))) > 1:
            yield option
    if isinstance(command, click.Group) and rest and (inner := command.get_command(context, rest[0])):
        yield from repeated_flags(inner, rest[1:])


def _takes_one_value(parameter: click.Parameter) -> bool:
    return isinstance(parameter, click.Option) and not (parameter.multiple or parameter.count)


def _collecting(parameter: click.Parameter) -> click.Parameter:
    twin = copy(parameter)
    twin.multiple = True
    return twin
