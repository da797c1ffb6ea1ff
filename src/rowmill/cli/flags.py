"""The flags that several commands share."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import click

from rowmill.config.options import Options

Command = TypeVar("Command", bound=Callable[..., Any])

# For flags that are made from a part's options. A shell completes a FILE or DIR.
_METAVARS = {
    "action": "ACTION",
    "action_field": "COLUMN",
    "format": "NAME",
    "host": "ADDRESS",
    "http_header": "NAME=VALUE",
    "inputs": "DIR",
    "key": "COLUMN",
    "new_columns": "[add|reject|fail]",
    "public_url": "URL",
    "tls_cert": "FILE",
    "tls_key": "FILE",
}


def _workers(_context: click.Context, _option: click.Parameter, value: str) -> int | str:
    return int(value) if value.isdecimal() else value


def _one_or_several(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> object:
    return values[0] if len(values) == 1 else values or None


debug = click.option("--debug", is_flag=True, help="Print a traceback with an error.")
quiet = click.option("-q", "--quiet", is_flag=True, help="Print only problems.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace an output file that exists.")
detect_types = click.option(
    "--detect-types/--no-detect-types",
    default=None,
    help="Find the types of text, from all its cells. Default: for Parquet, xlsx and new tables.",
)

limit = click.option("--limit", metavar="N", type=int, help="Read only the first N records.")
timeout = click.option(
    "--timeout",
    metavar="SECONDS",
    type=float,
    default=30,
    help="How long a server may be unreachable, silent or blocked. Default: 30.",
)

_RUNNING = [
    limit,
    click.option("--rejects", metavar="FILE", help="Where rejects go. Default: NAME.rejects.jsonl."),
    click.option("--report", metavar="FILE", help="Write the run's account to this .json or .html file."),
    click.option("--max-rejects", metavar="N|P%", help="Fail past this many rejects; within it, exit 0."),
    click.option(
        "--workers",
        metavar="N",
        default="auto",
        callback=_workers,
        help="Worker processes. Default: one a core, for large inputs.",
    ),
    timeout,
    quiet,
    debug,
]

_DELIVERING = [
    overwrite,
    click.option("--rate", metavar="N", type=float, help="Deliver at most N records a second."),
    click.option(
        "--nested",
        type=click.Choice(["native", "json"]),
        help="How tables hold arrays and objects. Default: native, where the output has such types.",
    ),
    click.option("--resume", is_flag=True, help="Carry on from where this command broke off, if it did."),
    click.option("--restart", is_flag=True, help="Run from the top, even if that sends records again."),
]


def all_of(options: list[Any]) -> Callable[[Command], Command]:
    def add(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


database = click.option(
    "--database",
    metavar="URL",
    help="A postgresql:// URL, or env:NAME. Default: ROWMILL_DATABASE, or SQLite.",
)
cluster = click.option(
    "--cluster", metavar="URL", help="Spread the run over Dask: the scheduler's tcp:// or tls:// address."
)
part = click.option("--part", metavar="NAME", help="Add files of this name to a folder, beside those it has.")
max_partitions = click.option(
    "--max-partitions", metavar="N", type=int, help="More are refused. Default: 10,000."
)
output_format = click.option(
    "--output-format", metavar="NAME", help="The output's format, if its name does not tell."
)
for_spreadsheet = click.option(
    "--for-spreadsheet",
    is_flag=True,
    default=None,
    help="Write CSV or TSV with a byte-order mark, and guard text that is like a formula.",
)
schema = click.option(
    "--schema", metavar="FILE", help="A Table Schema, as YAML or JSON, to check and type by."
)
source_column = click.option(
    "--source-column", metavar="NAME", help="Add a field with each record's file, sheet, URL, queue or table."
)
running = all_of(_RUNNING)
delivering = all_of(_DELIVERING)


def of(options: type[Options], *only: str) -> Callable[[Command], Command]:
    """A flag for each field of a part's options. One that is not given arrives as None."""
    flags = []
    for name, annotation in options.__annotations__.items():
        if not only or name in only:
            kind, *_, meta = get_args(annotation)
            kinds = {
                get_args(each)[0] if get_origin(each) is Annotated else each
                for each in get_args(kind) or [kind]
            }
            how: dict[str, Any] = {"metavar": _METAVARS.get(name)}
            how = {"type": int, "metavar": "N"} if int in kinds and str not in kinds else how
            how = {"is_flag": True} if kind is bool else how
            how = {"type": click.Choice(get_args(kind))} if get_origin(kind) is Literal else how
            if any(get_origin(each) is tuple for each in kinds):
                how |= {"multiple": True, "callback": _one_or_several}
            flags.append(
                click.option(f"--{name.replace('_', '-')}", default=None, help=meta.description, **how)
            )
    return all_of(flags)


def given(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}
