"""`rowmill move`: the flags, variables and configuration file of `senzing-tools move`."""

import os
import time
from typing import Any

import click
from click.core import ParameterSource

from rowmill.cli import flags
from rowmill.cli.completion import completion
from rowmill.cli.move.levels import LEVELS
from rowmill.connectors.sql.options import SqlOptions
from rowmill.formats.base import ReadOptions
from rowmill.model.errors import cannot
from rowmill.version import __version__

PURPOSE = "Move records from one location to another."
CONFIGURATION_FOLDERS = ["~/.senzing-tools", "~", "/etc/senzing-tools"]


class MoveCommand(click.Group):
    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        self._settings = {option.opts[-1][2:]: option for option in self.params if option.expose_value}
        for flag, option in self._settings.items():
            option.envvar = f"SENZING_TOOLS_{flag.upper().replace('-', '_')}"

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        self._apply_configuration(ctx)
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            # The original exits 1 for a bad flag, and 2 for a variable that it cannot parse.
            option = getattr(error, "param", None)
            if option and ctx.get_parameter_source(option.name) is ParameterSource.ENVIRONMENT:
                error.param_hint = option.envvar  # type: ignore[attr-defined]
            elif not (option and option.name == "log_level"):
                error.exit_code = 1  # type: ignore[misc]
            raise

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in self.commands:
            raise click.ClickException("move takes no arguments: pass --input-url and --output-url")
        return super().resolve_command(ctx, args)

    def _apply_configuration(self, context: click.Context) -> None:
        paths = (os.path.expanduser(f"{folder}/move.yaml") for folder in CONFIGURATION_FOLDERS)
        if (path := next(filter(os.path.isfile, paths), None)) is None:
            return
        settings = {str(key).lower(): value for key, value in _read_yaml(path).items() if value is not None}
        context.meta["configuration"] = (path, [key for key in settings if key not in self._settings])
        context.default_map = {
            option.name: str(settings[flag]) for flag, option in self._settings.items() if flag in settings
        }


def _read_yaml(path: str) -> dict[Any, Any]:
    import yaml

    try:
        with open(path, "rb") as file:
            settings = yaml.safe_load(file) or {}
    except OSError as error:
        raise click.ClickException(cannot(f"read {path}", error)) from error
    except yaml.YAMLError as error:
        # PyYAML's own message quotes the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        raise click.ClickException(
            f"{path} is not YAML{f' at line {mark.line + 1}' if mark else ''}: write one 'flag: value' a line"
        ) from None
    if not isinstance(settings, dict):
        raise click.ClickException(f"{path} must hold one 'flag: value' a line")
    return settings


@click.group(
    cls=MoveCommand,
    invoke_without_command=True,
    subcommand_metavar="",
    short_help="A drop-in for senzing-tools move.",
    epilog="Example: rowmill move --input-url in.jsonl --output-url 'amqp://localhost?queue-name=senzing'",
)
@click.option(
    "--input-url", metavar="URL", default="", help="A path, or a file or http(s) URL. Default: stdin."
)
@click.option("--input-file-type", metavar="JSONL|GZ", default="", help="For a name that does not tell.")
@click.option(
    "--output-url",
    metavar="URL",
    default="",
    help="A path, or a file, amqp(s), kafka or SQS URL. Default: stdout.",
)
@click.option("--record-min", metavar="LINE", default=0, help="The first line to move.")
@click.option("--record-max", metavar="LINE", default=0, help="The last line to move; not a count.")
@click.option(
    "--record-monitor", metavar="N", default=100_000, help="Log progress every N lines; 0 for never."
)
@click.option(
    "--monitoring-period-in-seconds", metavar="N", default=600, help="Log runtime statistics this often."
)
@click.option("--delay-in-seconds", metavar="N", default=0, help="Wait before starting.")
@click.option(
    "--json-output",
    type=bool,
    is_flag=False,
    flag_value="true",
    default=False,
    metavar="",
    help="Log JSON instead of text.",
)
@click.option(
    "--log-level",
    type=click.Choice(LEVELS, case_sensitive=False),
    metavar="LEVEL",
    default="INFO",
    help=f"{', '.join(LEVELS)}. Default: INFO.",
)
@click.option(
    "--core-instance-name",
    metavar="NAME",
    default=lambda: f"move-{int(time.time())}",
    help="Accepted, and not used.",
)
@flags.delivering
@flags.of(SqlOptions, "allow_shrink")
@flags.running
@flags.of(ReadOptions, "encoding", "max_record_bytes", "max_depth")
@click.version_option(__version__, message=f"move: {PURPOSE} - version %(version)s")
@click.pass_context
def move(context: click.Context, /, **settings: Any) -> None:
    """Move Senzing records, as JSON Lines, from a file, URL or stdin to a file, stdout, RabbitMQ or SQS.

    Each flag can also be a variable (--input-url is SENZING_TOOLS_INPUT_URL) or a key in move.yaml.

    Exit: 0 finished, even with rejects; 1 failed.
    """
    if context.invoked_subcommand is None:
        from rowmill.cli.move.run import run

        meta = context.meta
        context.exit(run(flags.given(settings), meta.get("configuration"), meta.get("notices", [])))


move.add_command(completion)  # senzing-tools has it here


@move.command(epilog="Example: rowmill move docs --dir manual")
@click.option(
    "-d", "--dir", "folder", type=click.Path(exists=True, file_okay=False), required=True, help="The folder."
)
@click.pass_context
def docs(context: click.Context, folder: str) -> None:
    """Write move's help page to move.md in a folder."""
    assert context.parent is not None
    page = f"# rowmill move\n\n```text\n{context.parent.get_help()}\n```\n"
    try:
        with open(os.path.join(folder, "move.md"), "w", encoding="utf-8") as file:
            file.write(page)
    except OSError as error:
        raise click.ClickException(cannot(f"write in {folder}", error)) from error
